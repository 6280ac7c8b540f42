/* Compiling and running a graph in a test. Any step that goes wrong fails the test, with the
 * compiler's messages.
 *
 *     verify_graph(JSON({"io_data_type": "half", "tensors": [...], "nodes": [...]}), "gfx942");
 *
 *     g_autoptr(Trial) t = trial_new(graph, .arch = "gfx1100", .options.no_fuse = true);
 *     cr_assert_eq(t->plan->launch_count, 2);
 *     TRIAL_SET(t, "x", 1, 2, 3);
 *     trial_run(t);
 *     TRIAL_EXPECT(t, "y", 0, 2, 4, 6);
 *
 * Kernels run in the simulator. With HGC_TEST_DEVICE=gpu they run on the GPU, and are then compiled
 * for it whatever `arch` says. */
#ifndef HGC_TESTS_SUPPORT_TRIAL_H
#define HGC_TESTS_SUPPORT_TRIAL_H

#include "ir/options.h"
#include "ir/plan.h"
#include "tensors/host.h"

#include <criterion/criterion.h>
#include <math.h>

/* JSON with no escaped quotes. It can serve as a format: "dims": [%d, %d]. */
#define JSON(...) #__VA_ARGS__

/* printf into memory that lasts for the rest of the test. */
const char *textf(const char *format, ...) G_GNUC_PRINTF(1, 2);

typedef struct {
    int defaults;      /* lets trial_new() go without options */
    const char *arch;  /* default gfx942 */
    int compute_units; /* as --compute-units: with few, small tensors count as large */
    PlanOptions options;
    const char *schedule; /* as for --schedule */
    const char *dims; /* ranges, as for --dim, with spaces between: "batch=1:64 length=1:512:128" */
    bool earlier_sdpa, cudnn_sdpa;
    bool watch_lds; /* the simulator looks for races and counts bank conflicts */
    bool unplanned; /* for trial_evaluate() alone */
    uint64_t seed;
} TrialSetup;

typedef struct {
    TrialSetup setup;
    Graph *graph;       /* as read */
    const Plan *plan;   /* launch_count, workspace_bytes->typical, codes[i]->source, ... */
    TensorSet *tensors; /* at the symbols' typical values, until trial_resize() */
    const char *json;
    struct Runner *runner; /* support/runner.h; set by the first run */
    Arena *arena;
} Trial;

/* Reads and plans a graph. No toolchain runs until trial_run(). */
#define trial_new(...) TRIAL_NEW(__VA_ARGS__, )
#define TRIAL_NEW(json, ...) trial_start(json, (TrialSetup){.defaults = 0, __VA_ARGS__})
Trial *trial_start(const char *json, TrialSetup setup);
void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

/* Drops all values and chooses the symbolic dimensions for the next run: "batch=3 length=77". */
void trial_resize(Trial *trial, const char *values);

/* The tensor of that name, with data: for host_get() and host_set(). */
HostTensor *trial_tensor(Trial *trial, const char *name);
/* Sets an input in row-major order, repeating the values until it is full. */
#define TRIAL_SET(trial, name, ...) trial_set(trial, name, VALUES(__VA_ARGS__))
void trial_set(Trial *trial, const char *name, const double *values, size_t count);

/* Gives the other inputs random values, compiles the first time, and runs. */
void trial_run(Trial *trial);
/* Runs, and compares every output with the float64 reference. */
void trial_verify(Trial *trial);
/* Fills the outputs from the reference, in place of a run. */
void trial_evaluate(Trial *trial);

/* Heads a block that is entered after trial_evaluate(), and again after trial_run(). */
#define BY_REFERENCE_AND_KERNELS(trial)                                                            \
    for (int way = 0; way < 2 && ((way ? trial_run : trial_evaluate)(trial), true); way++)

/* Checks an output against values that repeat as for TRIAL_SET. `within` is absolute. */
#define TRIAL_EXPECT(trial, name, within, ...)                                                     \
    trial_expect(trial, name, within, VALUES(__VA_ARGS__))
void trial_expect(Trial *trial, const char *name, double within, const double *values,
                  size_t count);

#define VALUES(...) (const double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)

/* trial_new() and trial_verify(). Returns the number of launches. */
int verify_graph(const char *json, const char *arch);

/* Heads a block that is entered with `arch` as a chip of each AMD family, or once on a GPU. */
extern const char *const amd_families[];
#define ON_AMD_FAMILIES(arch)                                                                      \
    for (const char *const *next = amd_families, *(arch); ((arch) = *next);                        \
         next = testing_on_gpu() ? amd_families + AMD_FAMILY_COUNT : next + 1)
enum { AMD_FAMILY_COUNT = 8 };
/* trial_verify(), and then that no AMD kernel has spilled. */
void trial_verify_without_scratch(Trial *trial);
/* How many launches have that text in their kernel's name. */
int trial_launches(const Trial *trial, const char *name);

bool testing_on_gpu(void);
/* Skips the test, saying so, unless it runs on a GPU. */
void needs_gpu(void);
/* The path of something in ../shared. Skips the test, saying so, if it is absent. */
const char *shared_path(const char *relative);

#endif
