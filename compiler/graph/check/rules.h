/* Each node type's rule, and what rules are made of. A rule fills in `check->node`'s attributes and
 * the dims of its results. Everything here that returns false has reported why. */
#ifndef HGC_GRAPH_CHECK_RULES_H
#define HGC_GRAPH_CHECK_RULES_H

#include "graph/check/check.h"
#include "graph/layout.h"
#include "graph/node_table.h"
#include "graph/sizes.h"

#include <inttypes.h>

typedef bool Rule(Check *check);

Rule rule_pointwise, rule_reduction, rule_softmax, rule_rope, rule_custom, rule_quantize,
    rule_dequantize, rule_matmul, rule_contraction, rule_conv, rule_conv_dgrad, rule_conv_wgrad,
    rule_batchnorm, rule_layernorm, rule_rmsnorm, rule_resample, rule_resample_bwd, rule_sdpa,
    rule_gather, rule_reshape, rule_transpose, rule_slice, rule_concatenate, rule_pad, rule_size,
    rule_scatter, rule_index_copy, rule_scan, rule_sort, rule_nms;

/* Before the rule: gives the node the compute type that its file states, or TYPE_UNSET. */
bool state_compute(Check *check);
/* After it: makes that type final, and rounds the options and untyped constants to it. */
bool settle_compute(Check *check);
/* After the rule, too: refuses a key that the node would otherwise ignore. */
bool check_keys_take_effect(Check *check);
/* After the rule, too: refuses an axis that may be empty where the node has no result for that. */
bool check_empty_axes(Check *check);
/* Before the nodes: checks each state, and gives its next value its shape, type and strides. */
void check_states(Check *check);
/* Whether no two elements share a place; reports it if they may. */
bool check_elements_apart(Check *check, const Tensor *tensor);
/* Rounds a constant to its type, which must hold it. */
bool check_constant(Check *check, Tensor *tensor);

typedef struct {
    int rank;
    Extent dims[MAX_RANK];
} Shape;

#define SHAPE(...) ((Shape){sizeof((Extent[]){__VA_ARGS__}) / sizeof(Extent), {__VA_ARGS__}})

Shape shape_of(const Tensor *tensor);
/* The tensor's dims, with 1s in front up to `rank`. */
Shape shape_padded(const Tensor *tensor, int rank);
Shape shape_reduced(Shape shape, Axes axes);
bool shape_equal(Shape a, Shape b);
/* The dims of `x`, with those of `indices` in place of one axis. */
bool shape_gathered(Check *check, int axis, Shape *shape);
const char *shape_text(const Check *check, Shape shape);
const char *size_text(const Check *check, Extent size);

static inline Tensor *tensor_in(const Check *check, Role role)
{
    return node_tensor(check->node, role);
}

/* `x "image" is [1, 3, 8, 8]; ` and then the message, at the port. */
bool port_error(Check *check, const Port *port, const char *format, ...) G_GNUC_PRINTF(3, 4);
#define role_error(check, role, ...) port_error(check, node_port((check)->node, role), __VA_ARGS__)
/* At the option, or at the node if the file left it out. */
bool option_error(Check *check, OptionKey key, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The tensor in that role, if there is one, has this shape: a result without dims is given it.
 * Without strides, a result takes the dim order of `like`, or row-major for NULL. */
bool need_shape(Check *check, Role role, Shape shape, const Tensor *like);
/* The same, but dims of size 1 may be left out or added. */
bool need_elements(Check *check, Role role, Shape shape);
bool need_broadcast(Check *check, Role role, Shape shape);
bool need_rank(Check *check, Role role, int least, int most);
bool need_fixed(Check *check, Role role, int axis, const char *what);
/* Kernels count the places in a row that they sort in 32 bits. */
enum { MAX_SORTED = 1 << 30 };
bool need_countable(Check *check, Role role, Extent length);
/* Both or neither. */
bool need_together(Check *check, Role a, Role b);
/* If there is an `a`, there is a `b`. */
bool need_with(Check *check, Role a, Role b);
const Option *need_option(Check *check, OptionKey key);

int64_t option_integer(const Check *check, OptionKey key, int64_t otherwise);
double option_real(const Check *check, OptionKey key, double otherwise);
/* Negative axes count from the end. */
bool option_axis(Check *check, OptionKey key, int rank, int otherwise, int *axis);
bool option_axes(Check *check, int rank, Axes *axes);
/* The option, if given, is one value or a list with one for each spatial dim. */
bool need_spatial_count(Check *check, OptionKey key, int spatial);

#endif
