/* Format 1 digests a kernel's values and nodes, with the numbers that release 0.1.0 had for their
 * kinds. Those numbers are frozen here: no table of this file may be reordered or added to. */
#include "schedule/tuning_key_1.h"

#include "graph/node_table.h"

#include <inttypes.h>
#include <string.h>

/* clang-format off */
static const Op ops[] = {
    OP_INPUT, OP_CONSTANT, OP_SCALAR, OP_INDEX, OP_MAP, OP_VIEW, OP_REDUCE, OP_CONTRACT,
    OP_ATTENTION, OP_CUSTOM, OP_RESULT};
static const char *const node_types[] = {
    "pointwise", "reduction", "matmul", "conv", "conv_dgrad", "conv_wgrad", "batchnorm",
    "batchnorm_inference", "batchnorm_inference_variance", "batchnorm_bwd", "layernorm",
    "layernorm_bwd", "rmsnorm", "rmsnorm_bwd", "resample", "resample_bwd", "quantize",
    "dequantize", "sdpa", "sdpa_bwd", "custom", "contraction", "softmax", "gather", "rope",
    "reshape", "transpose", "slice", "concatenate", NULL};
static const char *const pointwise_modes[] = {
    "identity", "abs", "neg", "ceil", "floor", "exp", "log", "sqrt", "erf", "sin", "tan",
    "reciprocal", "rsqrt", "add", "sub", "mul", "div", "add_square", "max_op", "min_op", "cmp_eq",
    "cmp_neq", "cmp_gt", "cmp_ge", "cmp_lt", "cmp_le", "logical_and", "logical_or", "logical_not",
    "binary_select", "gen_index", "relu_fwd", "relu_bwd", "sigmoid_fwd", "sigmoid_bwd",
    "tanh_fwd", "tanh_bwd", "elu_fwd", "elu_bwd", "gelu_fwd", "gelu_bwd", "gelu_approx_tanh_fwd",
    "gelu_approx_tanh_bwd", "softplus_fwd", "softplus_bwd", "swish_fwd", "swish_bwd", "pow",
    "mod", "cos", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "mish",
    "soft_sign", NULL};
/* clang-format on */

/* What 0.1.0 made of a batch norm whose statistics are known, which today's graph does not tell. */
typedef enum {
    NORM_AS_BIAS, /* folded into the filters, and one addition with the convolution's own bias */
    NORM_BY_INVERSE,
    NORM_BY_VARIANCE,
    NORM_FORMS
} NormForm;

/* -1 for a name that came later. */
static int number_in(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

static bool is_type(const Node *node, const char *type)
{
    return strcmp(node_type_name(node), type) == 0;
}

/* DataType's numbers are frozen already, by the .hgc file. */
static void describe_value(GString *text, const Value *value)
{
    size_t op = 0;
    while (op < G_N_ELEMENTS(ops) && ops[op] != value->op)
        op++;
    g_string_append_printf(text, "(%zu %d", op, value->type);
    for (int i = 0; i < value->rank; i++) {
        g_string_append_c(text, ' ');
        extent_print(text, value->dims[i]);
        g_string_append_printf(text, "~%" PRId64 "/%d", value->dims[i].typical, value->order[i]);
    }
    g_string_append_c(text, ')');
}

static void describe_values(GString *text, const Group *group)
{
    for (guint i = 0; i < group->anchors->len; i++) {
        const Value *anchor = group->anchors->pdata[i];
        describe_value(text, anchor);
        for (int arg = 0; arg < anchor->arg_count; arg++) {
            describe_value(text, anchor->args[arg]);
            describe_value(text, ir_base(anchor->args[arg]));
        }
    }
    for (guint i = 0; i < group->stores->len; i++)
        describe_value(text, ((const Store *)group->stores->pdata[i])->value);
}

static void describe_type(GString *text, const char *type, int ports)
{
    int mode = number_in(pointwise_modes, type);
    g_string_append_printf(text, " %d.%d.%d", mode < 0 ? number_in(node_types, type) : 0, ports,
                           MAX(mode, 0));
}

static void describe_folded_norm(GString *text, const Node *norm, NormForm form)
{
    static const struct {
        const char *type;
        int ports;
    } forms[NORM_FORMS] = {[NORM_AS_BIAS] = {"add", 3},
                           [NORM_BY_INVERSE] = {"batchnorm_inference", 6},
                           [NORM_BY_VARIANCE] = {"batchnorm_inference_variance", 7}};
    /* The bias before it, which is described already, is the only addition. */
    const Node *before = node_tensor(norm, ROLE_X)->producer;
    if (form != NORM_AS_BIAS || !before || !is_type(before, "add"))
        describe_type(text, forms[form].type, forms[form].ports);
}

static void describe_node(GString *text, const Node *node, NormForm form)
{
    /* Folding leaves a batch norm with no scale. */
    if (is_type(node, "batchnorm_inference") && !node_tensor(node, ROLE_SCALE)) {
        describe_folded_norm(text, node, form);
        return;
    }
    /* Of the backward norms only layer norm had a port for epsilon, and only if the file gave it.
     */
    const Port *epsilon = node_port(node, ROLE_EPSILON);
    bool implied = epsilon && node_port(node, ROLE_DY) &&
                   (epsilon->place == node->place || !is_type(node, "layernorm_bwd"));
    describe_type(text, node_type_name(node), node->port_count - implied);
    if (is_type(node, "sdpa") || is_type(node, "sdpa_bwd"))
        g_string_append_printf(text, ".%" PRId64 ".%" PRId64, node->sdpa.left_bound,
                               node->sdpa.right_bound);
}

GPtrArray *format_1_keys(const Ir *ir, const Group *group)
{
    GPtrArray *keys = arena_list(ir->arena);
    g_autoptr(GString) text = g_string_new("");
    describe_values(text, group);
    size_t values_end = text->len;
    for (NormForm form = 0; form < NORM_FORMS; form++) {
        g_string_truncate(text, values_end);
        for (guint i = 0; i < group->nodes->len; i++)
            describe_node(text, group->nodes->pdata[i], form);
        g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
        char *key = arena_printf(ir->arena, "%s-%.12s", family_name(group->family), digest);
        if (!g_ptr_array_find_with_equal_func(keys, key, g_str_equal, NULL))
            g_ptr_array_add(keys, key);
    }
    return keys;
}

GPtrArray *format_1_keys_up_to(const Ir *ir, const GPtrArray *whole, int64_t size)
{
    GPtrArray *keys = arena_list(ir->arena);
    for (guint i = 0; i < whole->len; i++)
        g_ptr_array_add(keys,
                        arena_printf(ir->arena, "%s-%" PRId64, (char *)whole->pdata[i], size));
    return keys;
}
