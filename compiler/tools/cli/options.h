/* The options that several commands share. */
#ifndef HGC_TOOLS_CLI_OPTIONS_H
#define HGC_TOOLS_CLI_OPTIONS_H

#include "tools/cli/command.h"

/* As the command line gives them. */
typedef struct {
    char **arch, **dims, **custom_ops, **weights, **tuning, **schedule, **entry, **weights_file;
    char *workspace_limit, *toolchain, *cache_dir, *save_dir, *jobs, *compute_units;
    int earlier_sdpa, cudnn_sdpa, werror, no_fuse, allow_narrowing, allow_tf32, no_cache;
} GivenOptions;

/* Appends the poptOptions that store the SharedOptions in `shared` to `given`. */
void options_offer(GArray *table, unsigned shared, GivenOptions *given);

/* Checks them, reads the files that they name, and fills `call->options`, which then points into
 * `given`. */
bool options_apply(Invocation *call, const GivenOptions *given);

/* Frees `given` too. */
void options_free(GivenOptions *given);

#endif
