/* The statements of one generated function. It evaluates fused expressions for a small block of
 * neighbouring elements, in two unrolled loops whose counters are `e` and `f`. A load that is
 * contiguous along a counter becomes a vector load before the loops, and a store a vector store
 * after them.
 *
 *     Body *body = body_new(kernel, 8, 1);
 *     at[1] = index_add(index_times(index_variable(pool, "n8", eighths), 8), body_e(body));
 *     body_bind(body, product, "acc[e]");
 *     body_epilogue(body, product, at);
 *     body_function(body, "void finish(Index m, Index n8, const Vec<float, 8> &acc)");
 *
 * The whole block must lie inside the tensor. A ragged edge needs a body of one element. */
#ifndef HGC_CODEGEN_BODY_H
#define HGC_CODEGEN_BODY_H

#include "codegen/kernel.h"

typedef struct Body Body;

Body *body_new(Kernel *kernel, int e_count, int f_count);
/* The counters as index variables. In text, `e` and `f` are defined even for a count of 1. */
const Index *body_e(const Body *body);
const Index *body_f(const Body *body);

/* Says that `variable` is the counter of an unrolled loop, so that it may index registers. */
void body_unrolled(Body *body, const Index *variable);

/* Says that the template supplies `value`, as `text` of the value's arithmetic type. */
void body_bind(Body *body, const Value *value, const char *text);
/* Says that the template holds the elements of `values`, which the body would load. It then reads
 * that of value i at an offset as `<call>(i, offset)`, in the value's arithmetic type. */
void body_hold(Body *body, const GPtrArray *values, const char *call);
/* Evaluates one element. Returns a name or literal of the value's arithmetic type. */
const char *body_value(Body *body, const Value *value, Coords at);
/* The same for a template that goes on to round it to `type`: a last cast to that is left out. */
const char *body_operand(Body *body, const Value *value, Coords at, DataType type);
/* If `value` is a product that a sum should take in with an fma, its factors as "a, b"; else NULL.
 */
const char *body_factors(Body *body, const Value *value, Coords at);
/* Adds a statement to the loops, such as "out[e] = %s;". */
void body_line(Body *body, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Writes `text` to an element of `buffer`, rounding it to the buffer's type. */
void body_write(Body *body, const Buffer *buffer, Coords at, const char *text);
/* Evaluates and writes one of the group's stores, for element `at` of its root. */
void body_store(Body *body, const Store *store, Coords at);
/* Evaluates and writes all the group's stores that follow from element `at` of `root`. */
void body_epilogue(Body *body, const Value *root, Coords at);

/* Adds it to the kernel's members as `HGC_FN <signature> const { ... }`. */
void body_function(Body *body, const char *signature);
/* The same in three members, so that a template can issue the loads early:
 *     struct <type> { ...what is loaded... };
 *     HGC_FN <type> <load> const { ... }         as in "load(Index m, Index n8)"
 *     HGC_FN <signature> const { ... }           which must take `const <type> &in`
 */
void body_split(Body *body, const char *type, const char *load, const char *signature);
/* Lets `body` use what the split body `earlier` has loaded. Its function must then take `in`. */
void body_reuse(Body *body, const Body *earlier);
/* Has `earlier`, which is yet to be split, load all that `body` does. */
void body_load_early(Body *body, Body *earlier);
/* Lets `body` take what the `count` bodies before it have computed, where that is costly. They
 * leave it in the `in` that the first one loads, so no function may take that as const. */
void body_carry(Body *body, Body *const *before, int count);

#endif
