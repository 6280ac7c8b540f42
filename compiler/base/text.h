/* Reading text that a person wrote. */
#ifndef HGC_BASE_TEXT_H
#define HGC_BASE_TEXT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Undoes what editors vary: UTF-16 becomes UTF-8, a byte order mark goes, and CRLF becomes LF. Any
 * other bytes stay as they are, unchecked. NULL if it starts like UTF-16 but is not. */
GString *text_decode(const void *bytes, size_t size);

/* Reads a count of bytes, such as "4096" or "64M". */
bool text_to_bytes(const char *text, int64_t *bytes);

#endif
