/* Diagnostics, and the exit status that they add up to. */
#ifndef HGC_BASE_DIAG_H
#define HGC_BASE_DIAG_H

#include <glib.h>
#include <stdbool.h>

typedef enum {
    STATUS_OK = 0,
    STATUS_BAD_INPUT = 1, /* also a failed comparison with the reference */
    STATUS_USAGE = 2,
    STATUS_ENVIRONMENT = 3
} Status;

/* Where a JSON value stands: its path from the root, and its position in the text. In a binary file
 * `line` is 0, and `key` says all. */
typedef struct Place {
    const struct Place *parent; /* NULL at the root */
    const char *key;            /* NULL for an array's element */
    int index;
    int line, column; /* from 1 */
} Place;

/* Zeroed, it is ready for use and prints to stderr. */
typedef struct {
    const char *file; /* the name of the file that Places refer to */
    GString *log;     /* if set, receives the text in place of stderr */
    /* If set, file_read lists each file here, and no output may then overwrite one. */
    GPtrArray *inputs;
    bool warnings_are_errors;
    int errors, warnings;
    Status status; /* the exit status for the first error */
} Diag;

/* Bad input: "file:line:col: error: $.path: message". `place` may be NULL. Returns false. */
bool diag_error(Diag *diag, const Place *place, const char *format, ...) G_GNUC_PRINTF(3, 4);
void diag_warning(Diag *diag, const Place *place, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* A failure with no place in the graph: "hgc: error: message". Returns false. */
bool diag_fail(Diag *diag, Status status, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Something that the user should know, and that no option makes an error: "hgc: note: message". */
void diag_note(Diag *diag, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
