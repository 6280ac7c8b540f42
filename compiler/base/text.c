#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Not g_convert, which would need the system's iconv modules wherever hgc is copied to. */
static GString *from_utf16(const uint8_t *bytes, size_t size, bool big_endian)
{
    g_autofree gunichar2 *units = g_new(gunichar2, size / 2 + 1);
    for (size_t i = 0; i < size / 2; i++)
        units[i] = (gunichar2)(bytes[2 * i + big_endian] | bytes[2 * i + !big_endian] << 8);
    long read = 0;
    g_autofree char *text = g_utf16_to_utf8(units, (long)size / 2, &read, NULL, NULL);
    return text && 2 * (size_t)read == size ? g_string_new(text) : NULL;
}

/* Without a byte order mark, UTF-16 shows by the zero byte of its first character. */
static GString *to_utf8(const uint8_t *bytes, size_t size)
{
    if (size >= 2 && ((bytes[0] == 0xfe && bytes[1] == 0xff) || !bytes[0]))
        return from_utf16(bytes, size, true);
    if (size >= 2 && ((bytes[0] == 0xff && bytes[1] == 0xfe) || !bytes[1]))
        return from_utf16(bytes, size, false);
    return g_string_new_len((const char *)bytes, (gssize)size);
}

GString *text_decode(const void *bytes, size_t size)
{
    static const char mark[] = "\xef\xbb\xbf";
    GString *text = to_utf8(bytes, size);
    if (!text)
        return NULL;
    /* One pass: g_string_replace would move the rest of the text at every line. */
    size_t length = 0;
    for (size_t at = g_str_has_prefix(text->str, mark) ? strlen(mark) : 0; at < text->len; at++)
        if (text->str[at] != '\r' || text->str[at + 1] != '\n')
            text->str[length++] = text->str[at];
    return g_string_truncate(text, length);
}

bool text_to_bytes(const char *text, int64_t *bytes)
{
    static const char *const units[] = {"", "K", "M", "G", "B", "KiB", "MiB", "GiB"};
    g_autofree char *digits = g_strndup(text, strspn(text, "0123456789"));
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        int shift = 10 * (int)(i % 4);
        gint64 count;
        if (g_ascii_strcasecmp(text + strlen(digits), units[i]) == 0 &&
            g_ascii_string_to_signed(digits, 10, 0, INT64_MAX >> shift, &count, NULL)) {
            *bytes = count << shift;
            return true;
        }
    }
    return false;
}
