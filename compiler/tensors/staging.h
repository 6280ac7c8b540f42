/* Transposing a huge tensor by way of a scratch file.
 *
 * Each chunk of the result needs a little of every row of the source, so a source that the page
 * cache cannot hold would be read from disk once for each chunk. Instead it is read once, a band of
 * rows at a time, and each band goes to the scratch file in the result's order. A chunk then finds
 * its share of a band in one piece. */
#ifndef HGC_TENSORS_STAGING_H
#define HGC_TENSORS_STAGING_H

#include "base/sink.h"
#include "tensors/recipe.h"

/* A recipe for the same values, which is quick to read in the order of `strides`. The arena owns it
 * and its file. That is `recipe` itself if it is quick already, or if there is no room on disk.
 * `buffer` has room for `buffer_bytes`. NULL if `sink`, which is only polled, asks to stop. */
const Recipe *recipe_staged(Arena *arena, const Recipe *recipe, const int64_t *strides,
                            void *buffer, int64_t buffer_bytes, Sink *sink);

#endif
