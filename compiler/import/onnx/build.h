/* The steps that operators are made of. Each has NumPy's meaning, takes scalars and empty tensors,
 * and gives a known result for small known operands. */
#ifndef HGC_IMPORT_ONNX_BUILD_H
#define HGC_IMPORT_ONNX_BUILD_H

#include "import/onnx/importer.h"

#define ONE extent_of(1)

/* value.c */

Value *value_new(const Call *c, DataType type, Shape shape);
Value *value_copy(const Call *c, const Value *value);
Shape value_shape(const Value *value);
/* Refuses a shape of too many dims. */
void shape_append(const Call *c, Shape *shape, Extent size);
/* Dims `first` up to `end`. */
Shape value_dims(const Value *value, int first, int end);
Extent value_count(const Value *value);
bool value_is_empty(const Value *value);
/* What a node takes. */
Tensor *value_tensor(const Call *c, Value *value);

/* Known scalars, rounded to the type, and a known vector. */
Value *known_number(const Call *c, DataType type, double number);
Value *known_integer(const Call *c, int64_t integer);
Value *known_vector(const Call *c, Integers integers);

/* Whether `data` is there, or can be worked out now. */
bool value_is_known(const Call *c, Value *value);
/* Refuses one that is not. `what` names it. */
Value *need_known(const Call *c, Value *value, const char *what);
/* Elements of a known value. */
double real_at(const Value *value, int64_t i);
int64_t integer_at(const Value *value, int64_t i);
bool is_known_to_be(const Value *value, double number);
/* These refuse what is not known. A NULL `value` gives no integers. */
double need_real(const Call *c, Value *value, const char *what);
int64_t need_integer(const Call *c, Value *value, const char *what);
Integers need_integers(const Call *c, Value *value, const char *what);

/* tensors.c */

/* Packed codes of 2, 4 or 8 bits as known int4 or int8 values. They are signed if `offset` is 0,
 * and are otherwise unsigned and have it subtracted. At 8 bits it must be 128. */
Value *op_recode(const Call *c, const void *codes, int bits, int offset, Shape shape);

/* draft.c: a node while it is filled in. */

typedef struct {
    const Call *call;
    Composer composer;
    Node *node;
    int result_count;
    Value *results[5];
} Draft;

/* It computes in the registers that hold `type`. */
Draft draft_node(const Call *c, NodeKind kind, DataType type);
/* NULL is passed over. */
void draft_input(Draft *draft, Role role, Value *value);
void draft_integer(Draft *draft, OptionKey key, int64_t integer);
void draft_integers(Draft *draft, OptionKey key, const int64_t *integers, int count);
/* For the caller to fill in. A list has `count` entries. */
Option *draft_option(Draft *draft, OptionKey key, int count);
void draft_dims(Draft *draft, OptionKey key, Shape shape);
/* The result has its dims once the node is finished. */
Value *draft_output(Draft *draft, Role role, DataType type);
/* The same, with dims that the node cannot infer. */
Value *draft_shaped_output(Draft *draft, Role role, DataType type, Shape shape);
void draft_commit(Draft *draft);
/* The last two steps for a node with one result. */
Value *draft_result(Draft *draft, Role role, DataType type);

/* fold.c */

/* Evaluates the small nodes from number `first` on whose inputs are known. */
void fold_new_nodes(const Call *c, int first);
/* Evaluates a tensor that depends on no input, if that is not too much work. */
void fold_on_demand(const Call *c, Tensor *tensor);

/* sizes.c: integers that depend on symbols alone. */

/* An int64 value, which is known if the sizes are fixed. */
Value *sizes_value(const Call *c, const Extent *sizes, Shape shape);
Value *size_scalar(const Call *c, Extent size);
/* Whether size_at() can read it. */
bool has_sizes(const Value *value);
Extent size_at(const Call *c, const Value *value, int64_t i);
/* These refuse what is not known at build time as sizes. */
Shape need_shape_of(const Call *c, Value *value, const char *what);
Extent need_size(const Call *c, Value *value, const char *what);
/* From a value that has sizes to their places, and back. */
Value *places_of(const Call *c, Value *value);
Value *sizes_at_places(const Call *c, Value *places, DataType type);
/* NULL if the result is no sizes. `b` may be NULL. */
Value *map_sizes(const Call *c, PointwiseMode mode, Value *a, Value *b, DataType type);
/* A real `result` of that map learns its `numerators`, if it has any. Rounding such a value gives
 * sizes again, which are then returned in its place. */
Value *follow_ratios(const Call *c, PointwiseMode mode, Value *a, Value *b, Value *result);
Value *reduce_sizes(const Call *c, ReductionMode mode, Value *x);
Tensor *sizes_tensor(const Call *c, const Value *value);
/* a / b, which must be whole. */
Extent exact_quotient(const Call *c, Extent a, Extent b, const char *what);

/* arithmetic.c. Results have the type of the first operand, or are boolean. */

Shape broadcast_shapes(const Call *c, Shape a, Shape b);
Value *op_map(const Call *c, PointwiseMode mode, Value *a, Value *b);
Value *op_map_to(const Call *c, PointwiseMode mode, Value *a, Value *b, DataType type);
Value *op_unary(const Call *c, PointwiseMode mode, Value *a);
/* `b` is taken in the registers that hold `a`. */
Value *op_scalar(const Call *c, PointwiseMode mode, Value *a, double b);
/* An activation with one option. */
Value *op_activation(const Call *c, PointwiseMode mode, Value *x, OptionKey key, double option);
Value *op_select(const Call *c, Value *condition, Value *a, Value *b);
/* `a` where the condition holds, and else a number. */
Value *op_keep(const Call *c, Value *condition, Value *a, double otherwise);
/* A NULL `b` gives `a`. */
Value *op_add(const Call *c, Value *a, Value *b);
Value *op_mul(const Call *c, Value *a, Value *b);
Value *op_sub(const Call *c, Value *a, Value *b);
Value *op_clamp(const Call *c, Value *x, Value *low, Value *high);
/* op_convert rounds and saturates, and op_cast truncates and wraps. NULL gives NULL. */
Value *op_convert(const Call *c, Value *x, DataType type);
Value *op_cast(const Call *c, Value *x, DataType type);
/* To the type of its registers, so that the steps which follow are not rounded. */
Value *op_widen(const Call *c, Value *x);
/* A composite from x to y, with an axis unless that is negative. */
Value *op_composite(const Call *c, NodeKind kind, Value *x, int axis, DataType type);
/* The axes stay, with size 1. */
Value *op_reduce(const Call *c, ReductionMode mode, Value *x, Axes axes);
Value *op_sum(const Call *c, Value *x, Axes axes, DataType type);
Value *op_matmul(const Call *c, Value *a, Value *b, DataType type);
/* 0, 1, 2 and so on in int64, along an axis that has `later_axes` after it. */
Value *op_positions(const Call *c, Extent size, int later_axes);
Value *op_fill(const Call *c, DataType type, double number, Shape shape);

/* views.c */

Value *op_reshape(const Call *c, Value *x, Shape shape);
Value *op_expand(const Call *c, Value *x, Shape shape);
Value *op_transpose(const Call *c, Value *x, const int *permutation);
Value *op_move_axis(const Call *c, Value *x, int from, int to);
Value *op_squeeze(const Call *c, Value *x, Axes axes);
Value *op_unsqueeze(const Call *c, Value *x, int axis);
/* With 1s in front, up to that rank. */
Value *op_raise(const Call *c, Value *x, int rank);
/* A vector, laid along `axis` of a tensor of that rank. NULL gives NULL. */
Value *op_along(const Call *c, Value *vector, int axis, int rank);
/* Replaces dims `first` up to `end` with those. */
Value *op_regroup(const Call *c, Value *x, int first, int end, Shape dims);
/* Makes those dims one. */
Value *op_flatten(const Call *c, Value *x, int first, int end);
/* `count` elements from `start` on, which must all lie inside. The step may be negative. */
Value *op_stride(const Call *c, Value *x, int axis, Extent start, Extent count, int64_t step);
Value *op_slice(const Call *c, Value *x, int axis, Extent start, Extent count);
/* Part `i` of `parts` equal ones. */
Value *op_part(const Call *c, Value *x, int axis, int64_t i, int64_t parts);
/* One position, without the axis. */
Value *op_pick(const Call *c, Value *x, int axis, int64_t position);
Value *op_concat(const Call *c, Value *const *parts, int count, int axis);
Value *op_join(const Call *c, Value *first, Value *second, int axis);
/* Along a new axis. */
Value *op_stack(const Call *c, Value *const *parts, int count, int axis);
/* Negative padding crops. */
Value *op_pad(const Call *c, Value *x, int axis, Extent before, Extent after, Value *fill);
/* No index may be negative. */
Value *op_gather(const Call *c, Value *x, int axis, Value *indices);
/* Counts negative indices from the end. */
Value *op_wrap_indices(const Call *c, Value *indices, Extent size);

#endif
