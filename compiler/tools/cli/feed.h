/* The tensors for one run, from a command's --dim and -i options. */
#ifndef HGC_TOOLS_CLI_FEED_H
#define HGC_TOOLS_CLI_FEED_H

#include "tensors/host.h"
#include "tools/cli/command.h"

/* `dims` holds "batch=8" and `files` the paths of tensor files; each is NULL-terminated, or NULL.
 * Inputs that no file has are left without data. The arena owns the result; NULL after reporting
 * why. */
TensorSet *feed_tensors(Invocation *call, const Graph *graph, const char *const *dims,
                        char *const *files);

/* Whether a NAME=N of --dim is for one of the graph's symbols. */
bool feed_has_dim(const Graph *graph, const char *given);

/* Gives its initial value to each state tensor of a model's graph that has no values yet. */
bool feed_state(const Graph *graph, TensorSet *set, Diag *diag);
/* The same for one of them. */
bool feed_initial_value(const Tensor *state, TensorSet *set, Diag *diag);

#endif
