/* The whole compiler in one call: from a graph's text to the bytes of a .hgc file. */
#ifndef HGC_PLAN_PIPELINE_H
#define HGC_PLAN_PIPELINE_H

#include "codegen/toolchain/toolchain.h"
#include "import/read.h"
#include "ir/options.h"
#include "model/model.h"

enum { MAX_TARGETS = 32 };

/* Zeroed, it gives the defaults, and needs only a target. */
typedef struct {
    ReadOptions read;
    PlanOptions plan;
    ToolchainOptions toolchain;
    const char *const *weights; /* --weights: NULL-terminated paths, or NULL */
    const char *weights_name;   /* of --weights-file, without its folder; NULL keeps them inside */
    bool streamed; /* leave the model to be written from its image, as it may not fit in memory */
    const char *tuning; /* --tuning: the path of a file that gives each target its plan.tuning */
    bool strip;         /* --strip */
    bool plan_only;     /* stop before the toolchain: the result has no objects and no model */
    int compute_units;  /* --compute-units: replaces each target's own, unless it is 0 */
    int target_count;
    const Target *targets[MAX_TARGETS];
} CompileOptions;

/* Everything that compiling made of one entry. The first owns the others. */
typedef struct Compiled {
    Arena *arena; /* owns the plans and objects */
    Graph *graph; /* as planned: with weights, and after the whole-graph passes */
    int target_count;
    Plan *plans[MAX_TARGETS];
    GBytes **objects[MAX_TARGETS]; /* objects[t][c] was built from plans[t]->codes[c] */
    const char *label;             /* of its file, for messages */
    Model entry;
    struct Compiled *next;
    /* Of the first only. */
    struct ModelImage *image;
    GBytes *model; /* the .hgc file, unless it is streamed */
} Compiled;

/* A graph's file. */
typedef struct {
    const char *text;
    size_t size;
    const char *path; /* as the user gave it */
} GraphSource;

/* One model with an entry for each graph. Returns NULL after reporting why. */
Compiled *pipeline_compile_entries(const GraphSource *sources, int count,
                                   const CompileOptions *options, Diag *diag);

/* The same for one graph. */
Compiled *pipeline_compile(const char *text, size_t size, const CompileOptions *options,
                           Diag *diag);

/* The same for a graph that is already read, which this takes over, also on failure. The model
 * holds no text, and keys that the graph does not use are not reported. */
Compiled *pipeline_compile_graph(Graph *graph, const CompileOptions *options, Diag *diag);

/* Its first step alone: the graph that would be planned. Returns NULL after reporting why. */
Graph *pipeline_graph(const char *text, size_t size, const CompileOptions *options, Diag *diag);

void compiled_free(Compiled *compiled);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Compiled, compiled_free)

#endif
