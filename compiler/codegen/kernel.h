/* One kernel being written. An emitter includes a template and gives it the members that it needs.
 * The graph's own code then reads:
 *
 *     struct Fused {
 *         using Index = u32;      // u64 if a span needs it; always unsigned
 *         ...arguments...         // pointers, scalars, symbols and tensor maps, as first used
 *         ...members...           // constants and functions, from the emitter
 *     };
 *     HGC_KERNEL(threads, resident) name(arguments) { HGC_LDS(lds, n); run(Fused{...}, lds); }
 */
#ifndef HGC_CODEGEN_KERNEL_H
#define HGC_CODEGEN_KERNEL_H

#include "codegen/emitter.h"
#include "ir/lookup.h"

typedef struct {
    Emitter *emitter;
    GString *members; /* the struct's body, as bare lines */

    /* Set these before kernel_finish. */
    int threads;  /* in a workgroup, along x */
    int resident; /* workgroups that should fit on a compute unit; 0 for no demand */
    int lds_bytes;
    const Size *grid[3]; /* NULL is 1; see kernel_grid */
    bool wide;           /* 64-bit indices; set for you by the buffers, extents and indices used */
    const char *attributes; /* more for the entry, such as a cluster's size; or NULL */
    bool awaits_itself;     /* the template calls await_inputs(), and the entry does not */
    const char *hint;
    double operations;
    DataType matrix_type;

    struct KernelState *state;
} Kernel;

/* `part` tells a group's several kernels apart ("partial", "merge"), or is NULL. */
Kernel *kernel_begin(Emitter *emitter, const char *part);
/* Appends the launch to the plan. `run` is the template function that the entry calls. */
void kernel_finish(Kernel *kernel, const char *run);

/* `path` is relative to templates/. Each `#include "path"` line in it is expanded too, once.
 * "hardware.hip", "lanes.hip" and "matrix.hip" stand for the target's own files: see
 * codegen/source.c. */
void kernel_include(Kernel *kernel, const char *path);

/* Members. Emitters write no indentation and no comments: codegen/format.h adds both. */
void kernel_constant(Kernel *kernel, const char *name, int64_t value);
void kernel_flag(Kernel *kernel, const char *name, bool value);
/* An Index. It is constexpr only if the extent is fixed, so templates read it as `k.name`. */
void kernel_extent(Kernel *kernel, const char *name, Extent value);
/* `using name = ...;` */
void kernel_type(Kernel *kernel, const char *name, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* `HGC_FN signature const { return ...; }` */
void kernel_function(Kernel *kernel, const char *signature, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* A longer function and a nested struct. What is added between the two calls goes inside. */
void kernel_open_function(Kernel *kernel, const char *signature);
void kernel_close_function(Kernel *kernel);
void kernel_open_struct(Kernel *kernel, const char *name);
void kernel_close_struct(Kernel *kernel);
/* Any other member, or a statement. */
void kernel_line(Kernel *kernel, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Says that the arguments so far serve only a rare path, so that their bytes do not count as the
 * kernel's memory traffic. */
void kernel_discount_arguments(Kernel *kernel);

/* Arguments. Each returns its member's name, which never starts with a capital, is not a name that
 * templates or emitters use (those of index variables, say) and is safe whatever the graph says. */
const char *kernel_reads(Kernel *kernel, const Buffer *buffer);
const char *kernel_writes(Kernel *kernel, const Buffer *buffer);
const char *kernel_scalar(Kernel *kernel, const Tensor *tensor);
/* A number if the size is one; else an argument that is called after `name`. */
const char *kernel_size(Kernel *kernel, const Size *size, const char *name);
/* An argument even though it is a number, so that launches which differ in it share their code. */
const char *kernel_argument(Kernel *kernel, const Size *size, const char *name);
/* A `u32 *` member for record_fault(), to report that an index in `tensor` is out of range. */
const char *kernel_fault(Kernel *kernel, const Tensor *tensor);
/* Has the kernel make the check when its work is done. Printing a guard that names one does too. */
void kernel_check(Kernel *kernel, const IndexCheck *check);
/* A `const TensorMap *` member. `map` is copied. */
const char *kernel_tensor_map(Kernel *kernel, const Buffer *buffer, const TensorMap *map,
                              bool writes);

/* Source text, valid in the struct's functions. */
const char *kernel_extent_text(Kernel *kernel, Extent value);
/* An Index, or its signed type if the value may be negative. */
const char *kernel_index_text(Kernel *kernel, const Index *index);
/* An Index, for a place where it is not negative, such as under an access's guards. */
const char *kernel_offset_text(Kernel *kernel, const Index *index);
/* The guards joined by &&, or "true". */
const char *kernel_guards_text(Kernel *kernel, int count, const Guard *guards);

/* ceil(extent / tile). */
const Size *kernel_tiles(Kernel *kernel, Extent extent, int64_t tile);
/* Asks for `count` workgroups that the template numbers with workgroup_number(). If that many pass
 * a launch limit they are spread over x and y, and a few more may start: templates check. */
void kernel_grid(Kernel *kernel, const Size *count);

#endif
