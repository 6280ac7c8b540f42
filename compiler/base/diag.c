#include "base/diag.h"

#include <stdio.h>

enum { MOST_SHOWN = 50 };

static void print_path(GString *out, const Place *place)
{
    if (!place->parent) {
        g_string_append_c(out, '$');
        return;
    }
    print_path(out, place->parent);
    if (place->key)
        g_string_append_printf(out, ".%s", place->key);
    else
        g_string_append_printf(out, "[%d]", place->index);
}

static void print_line(Diag *diag, const GString *line)
{
    if (diag->log)
        g_string_append_printf(diag->log, "%s\n", line->str);
    else
        (void)fprintf(stderr, "%s\n", line->str);
}

static void G_GNUC_PRINTF(5, 0) report(Diag *diag, const char *file, const Place *place,
                                       Status status, const char *format, va_list args)
{
    int count = status ? ++diag->errors : ++diag->warnings;
    if (!diag->status)
        diag->status = status;
    if (count > MOST_SHOWN + 1)
        return;

    const char *severity = status ? "error" : "warning";
    g_autoptr(GString) line = g_string_new(file ? file : "hgc");
    if (count > MOST_SHOWN) {
        g_string_append_printf(line, ": note: further %ss are not shown", severity);
    } else if (place && !place->line) {
        g_string_append_printf(line, ": %s: %s: ", severity, place->key ? place->key : "$");
        g_string_append_vprintf(line, format, args);
    } else if (place) {
        g_string_append_printf(line, ":%d:%d: %s: ", place->line, place->column, severity);
        print_path(line, place);
        g_string_append(line, ": ");
        g_string_append_vprintf(line, format, args);
    } else {
        g_string_append_printf(line, ": %s: ", severity);
        g_string_append_vprintf(line, format, args);
    }
    print_line(diag, line);
}

bool diag_error(Diag *diag, const Place *place, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(diag, diag->file, place, STATUS_BAD_INPUT, format, args);
    va_end(args);
    return false;
}

void diag_warning(Diag *diag, const Place *place, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(diag, diag->file, place, diag->warnings_are_errors ? STATUS_BAD_INPUT : STATUS_OK,
           format, args);
    va_end(args);
}

bool diag_fail(Diag *diag, Status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(diag, NULL, NULL, status, format, args);
    va_end(args);
    return false;
}

void diag_note(Diag *diag, const char *format, ...)
{
    g_autoptr(GString) line = g_string_new("hgc: note: ");
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(line, format, args);
    va_end(args);
    print_line(diag, line);
}
