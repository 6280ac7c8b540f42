/* What the emitters of a product's main loops share. */
#ifndef HGC_KERNELS_CONTRACT_EMIT_H
#define HGC_KERNELS_CONTRACT_EMIT_H

#include "codegen/body.h"
#include "kernels/contract/tiles.h"

/* What templates call the rows' operand, and each product's columns. */
extern const char *const operand_names[3];

void contract_sizes(Kernel *kernel, const Product *product);
/* Starts a kernel with the product's sizes and types. `step` is the terms that it multiplies at a
 * time, if that is known. */
Kernel *contract_kernel(Emitter *emitter, const Product *product, int threads, int step);
/* The same with its tiles: see templates/contract/work.hip. */
Kernel *contract_begin(Emitter *emitter, const Product *product, const Tiles *tiles);
/* The tiles of all batches and splits, a span's counting as one. */
const Size *contract_work(Kernel *kernel, const Product *product, const Tiles *tiles);
/* Opens the struct that describes an operand. */
void contract_operand(Kernel *kernel, const Operand *operand, const char *name);
/* Conditions are joined by " & ", which takes no branch. Each term starts with that. */
void conjoin(GString *terms, Kernel *kernel, int count, const Guard *guards);
const char *conjunction(const GString *terms);
/* Whether the last tile along a side may reach past its end. */
bool is_ragged(const Product *product, const Tiles *tiles, Dimension side);
/* Binds each product to `sums[product][element]`. */
void contract_bind(Body *body, const Product *product, const char *element);
/* Adds has_result(), load_inputs() and finish(): the epilogue, or the store of `partial` sums.
 * `tiles` is NULL for a kernel that has none. */
void contract_results(Kernel *kernel, const Product *product, const Tiles *tiles,
                      const Buffer *partial);

/* The workspace for the parts of split-K, or NULL if the schedule has no merge kernel. */
const Buffer *contract_partial_sums(Emitter *emitter, const Product *product, const Tiles *tiles);
/* Adds that kernel, unless `partial` is NULL. */
void contract_merge(Emitter *emitter, const Product *product, const Tiles *tiles,
                    const Buffer *partial);

/* Gives the launch that was just made a hint, if it is far slower than its floor. */
void hint_at_excess(Emitter *emitter, const Product *product, const Tiles *tiles,
                    bool scalar_loads);

#endif
