/* Writing a weights file. */
#ifndef HGC_MODEL_WEIGHTS_OUTPUT_H
#define HGC_MODEL_WEIGHTS_OUTPUT_H

#include "base/file.h"
#include "model/pieces.h"

/* These set `*output`, whose subject the arena owns. They fail, after reporting why, if something
 * other than a weights file is at `path`. */

/* For a compile. The pieces in the file at `path` are kept, unless it has other values for one of
 * the new ones. If it has all of those already, `output->produce` is NULL. The caller holds
 * file_lock_folder until the output is written. */
bool weights_output_merged(Arena *arena, const Pieces *pieces, const char *path, Output *output,
                           Diag *diag);

/* For `hgc weights`: only these pieces, which may stand in for those that a model was built with.
 */
bool weights_output_replacing(Arena *arena, const Pieces *pieces, const char *path, Output *output,
                              Diag *diag);

#endif
