/* The files of templates/, built into the program. */
#ifndef HGC_BASE_EMBEDDED_H
#define HGC_BASE_EMBEDDED_H

typedef struct {
    const char *path, *text;
} EmbeddedFile;

/* Ends with a NULL path. */
extern const EmbeddedFile embedded_files[];

/* `path` is relative to templates/, and the file must exist. */
const char *embedded_text(const char *path);

#endif
