/* A compiled model, and its form as a .hgc file. Reading gives back what was written. */
#ifndef HGC_MODEL_MODEL_H
#define HGC_MODEL_MODEL_H

#include "format.h"
#include "import/read.h"
#include "ir/plan.h"

typedef struct {
    const Plan *plan;
    GBytes **objects;      /* the code object of each of plan->codes */
    const char *toolchain; /* what compiled them, such as "clang 22.1.0" */
} ModelTarget;

/* One entry of a model. The first stands for the whole, and the others follow it by `next`. To
 * write one, fill in a zeroed Model on the stack.
 *
 * A model that was read has a graph with every tensor, symbol, node and port, but of the nodes'
 * attributes only a pointwise mode, and no places. Weights that no kernel reads have no `data`.
 * Nor have those in another file, until model_attach_weights. State has its initial value there,
 * unless that is zeros.
 * Its launches have no `settings` or `candidates`; if it is stripped, `graph_text` and each
 * Code.source are NULL. */
typedef struct Model {
    const Graph *graph; /* that of every plan; its name is the entry's */
    int target_count;
    ModelTarget *targets;
    const char *graph_text;   /* as the user wrote it; may be NULL */
    ReadOptions read_options; /* what the text was read with */
    const char *options;      /* for people: the flags that shaped the kernels; may be NULL */
    bool stripped;            /* without the graph's text and the kernels' sources */
    struct Model *next;

    const char *weights_name; /* of the file that holds the weights; NULL if the model does */
    const GArray *built_in;   /* of BuiltInValue, for writing; may be NULL */

    /* Set by model_read. */
    Arena *arena;
    GBytes *file;
    const ModelFile *records;
    int entry; /* from 0 */
    int format_version;
    const char *producer;     /* "hgc 0.1.0" */
    const char *weights_path; /* after model_attach_weights, unless the model's own are used */
} Model;

/* The file, in memory; see also model/image.h. The same model always gives the same bytes. NULL
 * after reporting a limit that it passes. */
GBytes *model_write(const Model *model, Diag *diag);

/* Takes a reference to `file`. `name` is for messages. NULL after reporting what is wrong. */
Model *model_read(GBytes *file, const char *name, Diag *diag);
Model *model_read_file(const char *path, Diag *diag);
void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)

/* Gives every entry's weights their data from the weights file `chosen`. If that is NULL, a model
 * that does not hold its weights takes those beside its own `path`. False after reporting why. */
bool model_attach_weights(Model *model, const char *path, const char *chosen, Diag *diag);

/* Whether a model that was read stores values for the tensor, in itself or in a weights file. */
bool model_stores(const Model *model, const Tensor *tensor);

/* Whether a launch lists it among its bindings. State, and what updates that, is not there. */
static inline bool tensor_is_binding(const Tensor *tensor)
{
    return tensor_is_bound(tensor) && !tensor->is_state && !tensor->updates;
}

/* The bytes as the loader takes them. */
FileBytes file_bytes_of(GBytes *bytes);

/* Whether the bytes start as a .hgc file does. */
bool model_has_magic(const void *data, size_t size);

/* Whether `hgc compile` was given that flag, such as "--no-fuse". */
bool model_built_with(const Model *model, const char *flag);

/* Ignores letter case. If there is none, reports it with the targets that there are. */
const ModelTarget *model_target(const Model *model, const char *arch, Diag *diag);

/* The place of `code` in plan->codes, and so in ModelTarget.objects. */
int plan_code_number(const Plan *plan, const Code *code);

/* Whether the loader makes that launch at these values of the symbols. */
bool launch_happens(const Launch *launch, const int64_t *symbols);

/* The bytes from a tensor's first element to the end of its last. */
const Size *tensor_size(Arena *arena, const Tensor *tensor);

#endif
