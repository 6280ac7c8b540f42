/* What can be told about a model without running it. The table, the JSON and the page show it. */
#ifndef HGC_TOOLS_INSPECT_REPORT_H
#define HGC_TOOLS_INSPECT_REPORT_H

#include "codegen/toolchain/assembly.h"
#include "codegen/toolchain/object.h"
#include "model/model.h"

typedef struct {
    const Code *code;
    GBytes *object;
    Resources resources;
    const char *assembly; /* NULL until report_disassemble */
    Mix main_loop;
} CodeReport;

typedef struct {
    const Launch *launch;
    const CodeReport *code;
    bool is_typical; /* it is launched at the symbols' typical values */
    int lds_bytes;   /* the kernel's own, and what the launch adds */
    double occupancy;
    /* The issue model's estimate of the main loop's use of the matrix pipe, up to 1. It is 0 until
     * report_disassemble, and where there is none. */
    double matrix_use;
    const char
        *hint; /* the launch's, or after report_disassemble that its code does too much; or NULL */
    double peak_rate; /* operations a second, of the instructions that it multiplies with */
    /* Lower bounds on its time, from the chip's peak rates. */
    double compute_us, memory_us, floor_us;
} KernelReport;

typedef struct {
    const Plan *plan;
    const char *toolchain;
    CodeReport *codes;     /* as plan->codes */
    KernelReport *kernels; /* as plan->launches */
    int typical_count;
    double floor_us; /* of those typical kernels */
} TargetReport;

typedef struct {
    Arena *arena;
    const Model *model;
    int target_count;
    TargetReport *targets;
} Report;

/* Covers the `wanted` targets, or all if there are none. NULL after reporting why. */
Report *report_new(Arena *arena, const Model *model, const Target *const *wanted, int wanted_count,
                   Diag *diag);

/* Fills in the assembly and main loop of each of the target's codes, or of `only` that one. Returns
 * NULL, or why it could not. */
const char *report_disassemble(const Report *report, TargetReport *target, const Code *only);

/* Which of its two bounds is the floor. */
static inline const char *report_limit(const KernelReport *kernel)
{
    return kernel->compute_us > kernel->memory_us ? "compute" : "memory";
}

/* "input", "output", "scalar", "state" or "weights"; NULL for a tensor that only the kernels know
 * of, or that is the next value of state. */
const char *report_role(const Report *report, const Tensor *tensor);

/* The three forms, of which two can show several entries. The page needs report_disassemble first,
 * and fails only if Graphviz does. */
void report_table(GString *out, const Report *const *reports, int count);
void report_json(GString *out, const Report *const *reports, int count);
bool report_page(GString *out, const Report *report, Diag *diag);

/* Where `hgc extract` puts things, relative to its folder. */
const char *report_object_path(const Report *report, const Target *target, const Code *code);
const char *report_source_path(const Report *report, const Target *target, const Code *code);
const char *report_weights_path(const Report *report, const Tensor *tensor);

#endif
