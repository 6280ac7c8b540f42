/* What the files that write a kernel share. */
#ifndef HGC_CODEGEN_KERNEL_STATE_H
#define HGC_CODEGEN_KERNEL_STATE_H

#include "codegen/kernel.h"

typedef struct {
    const char *name;
    const void *source;  /* the Buffer, Tensor, variable or Size; NULL for a tensor map */
    const char *formula; /* of a size that is worked out from the symbols; else NULL */
    const Buffer *buffer;
    bool written;
    bool is_reciprocal; /* a size that takes 64 bits, whatever Index has */
    Arg arg;
} Parameter;

typedef struct KernelState {
    const char *part; /* as given to kernel_begin */
    GPtrArray *parameters;
    int discounted; /* how many of them, from the first, count for no traffic */
    GPtrArray *includes;
    GPtrArray *checks;         /* IndexCheck */
    GHashTable *names;         /* of the parameters */
    GHashTable *from_graph;    /* every identifier that derives from a graph's name */
    int64_t grid_width;        /* workgroups along x, if the grid is folded over x and y; else 0 */
    const char *custom_source; /* a custom op's text, which follows the templates; or NULL */
} KernelState;

/* Notes a number that Index must hold. */
void kernel_reaches(Kernel *kernel, int64_t magnitude);
/* The argument for one of an extent's variables. */
const char *kernel_variable(Kernel *kernel, Extent variable);
/* The argument that divided() of core/memory.hip takes; NULL if the divisor needs none or may be
 * too large. */
const char *kernel_reciprocal(Kernel *kernel, Extent divisor);
/* For a comment: the buffer's name and dims. */
const char *kernel_buffer_text(const Kernel *kernel, const Buffer *buffer);
/* The text of the grid's width. */
const char *kernel_workgroups(Kernel *kernel);
/* Adds the member report_faults(), if the kernel has checks. */
void kernel_print_checks(Kernel *kernel);

#endif
