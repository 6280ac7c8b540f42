/* Filling in an hgc_error. */
#ifndef HGC_ERROR_H
#define HGC_ERROR_H

#include "hgc.h"

/* Sets the message, unless `why` is NULL. */
void hgc_explain(hgc_error *why, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Adds to the message. */
void hgc_explain_more(hgc_error *why, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define FAIL(why, status, ...) (hgc_explain(why, __VA_ARGS__), status)

#endif
