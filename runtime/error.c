#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void __attribute__((format(printf, 3, 0))) write_at(hgc_error *why, size_t start,
                                                           const char *format, va_list args)
{
    (void)vsnprintf(why->message + start, sizeof why->message - start, format, args);
    /* Names come from the graph, and must not break the line or steer a terminal. */
    for (char *c = why->message + start; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = '?';
}

void hgc_explain(hgc_error *why, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (why)
        write_at(why, 0, format, args);
    va_end(args);
}

void hgc_explain_more(hgc_error *why, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (why)
        write_at(why, strlen(why->message), format, args);
    va_end(args);
}

const char *hgc_status_text(hgc_status status)
{
    static const char *const texts[] = {
        [HGC_OK] = "success",
        [HGC_BAD_ARGUMENT] = "bad argument",
        [HGC_IO_ERROR] = "the file cannot be read",
        [HGC_BAD_FILE] = "not a valid .hgc file",
        [HGC_UNSUPPORTED] = "a later libhgc is needed",
        [HGC_NO_DRIVER] = "no usable GPU runtime",
        [HGC_NO_DEVICE] = "no device",
        [HGC_WRONG_ARCH] = "the file has no code for this GPU",
        [HGC_WRONG_DEVICE] = "the graph belongs to another device",
        [HGC_BAD_BINDING] = "bad tensor binding",
        [HGC_BAD_WORKSPACE] = "bad workspace",
        [HGC_BAD_SYMBOL] = "bad value for a symbolic dimension",
        [HGC_OUT_OF_MEMORY] = "out of memory",
        [HGC_DEVICE_ERROR] = "the device reported an error",
        [HGC_BAD_INDEX] = "an index was out of range",
        [HGC_BAD_STATE] = "bad state",
        [HGC_BAD_WEIGHTS] = "the weights do not fit the model",
    };
    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}

const char *hgc_version(void)
{
    return HGC_VERSION;
}
