#include "ir/print.h"

#include "graph/names.h"
#include "graph/node_table.h"
#include "ir/attention.h"
#include "ir/contract.h"
#include "ir/conv.h"
#include "ir/einsum.h"
#include "ir/function.h"

#include <inttypes.h>

static void index_print(GString *out, const Ir *ir, const Index *index);

/* An axis of the value that is being printed is i0, i1 and so on. */
static void atom_print(GString *out, const Ir *ir, const Atom *atom)
{
    static const char *const names[] = {[ATOM_DIV] = "div",
                                        [ATOM_MOD] = "mod",
                                        [ATOM_CLAMP] = "clamp",
                                        [ATOM_LOOKUP] = "lookup",
                                        [ATOM_OUT_OF_RANGE] = "out_of_range"};
    if (atom->kind == ATOM_AXIS) {
        g_string_append_printf(out, "i%d", atom->axis);
    } else if (atom->kind == ATOM_VARIABLE) {
        g_string_append(out, atom->name);
    } else {
        g_string_append_printf(out, "%s(", names[atom->kind]);
        if (atom->buffer)
            g_string_append_printf(out, "\"%s\", ", text_shown(ir->arena, atom->buffer->name));
        index_print(out, ir, atom->inner);
        g_string_append(out, ", ");
        extent_print(out, atom->limit);
        g_string_append_c(out, ')');
    }
}

static void index_print(GString *out, const Ir *ir, const Index *index)
{
    g_string_append(out, index->count ? "" : "0");
    for (const Term *term = index->terms; term < index->terms + index->count; term++) {
        bool constant = term->atom->kind == ATOM_ONE;
        g_string_append(out, term > index->terms ? " + " : "");
        if (constant || !extent_is(term->times, 1)) {
            extent_print(out, term->times);
            g_string_append(out, constant ? "" : "*");
        }
        if (!constant)
            atom_print(out, ir, term->atom);
    }
}

static void print_constant(GString *out, G_GNUC_UNUSED const Ir *ir, const Value *value)
{
    if (type_is_float(value->type))
        g_string_append_printf(out, " %.17g", value->number.real);
    else
        g_string_append_printf(out, " %" PRId64, value->number.integer);
}

static void print_index(GString *out, const Ir *ir, const Value *value)
{
    g_string_append_c(out, ' ');
    index_print(out, ir, value->index);
}

static void print_coords(GString *out, const Ir *ir, const char *label, Coords coords, int rank)
{
    g_string_append_printf(out, " %s [", label);
    for (int axis = 0; axis < rank; axis++) {
        g_string_append(out, axis ? ", " : "");
        index_print(out, ir, coords[axis]);
    }
    g_string_append_c(out, ']');
}

static void print_guards(GString *out, const Ir *ir, const Guard *guards, int count)
{
    for (int i = 0; i < count; i++) {
        g_string_append(out, i ? " and 0 <= " : " if 0 <= ");
        index_print(out, ir, guards[i].index);
        g_string_append(out, " < ");
        extent_print(out, guards[i].limit);
    }
}

static void print_numbers(GString *out, const char *label, const int64_t *numbers, int count)
{
    g_string_append_printf(out, " %s [", label);
    for (int i = 0; i < count; i++)
        g_string_append_printf(out, "%s%" PRId64, i ? ", " : "", numbers[i]);
    g_string_append_c(out, ']');
}

static void print_flag(GString *out, bool flag, const char *text)
{
    if (flag)
        g_string_append_printf(out, ", %s", text);
}

/* Prints nothing for TYPE_UNSET. */
static void print_type(GString *out, const char *label, DataType type)
{
    if (type)
        g_string_append_printf(out, ", %s %s", label, type_info[type].json);
}

static void print_view(GString *out, const Ir *ir, const Value *value)
{
    const View *view = &value->view;
    print_coords(out, ir, "at", view->map, value->args[0]->rank);
    print_guards(out, ir, view->guards, view->guard_count);
    if (view->guard_count)
        g_string_append_printf(out, " else %g", view->fill);
}

static const char *const reducer_fields[REDUCER_COUNT][2] = {
    [REDUCER_SUM] = {"sum"},
    [REDUCER_SAFE_SUM] = {"safe_sum"},
    [REDUCER_SCALED_SUM] = {"scaled_sum"},
    [REDUCER_PRODUCT] = {"product"},
    [REDUCER_MIN] = {"min"},
    [REDUCER_MAX] = {"max"},
    [REDUCER_MOMENTS] = {"mean", "variance"},
    [REDUCER_ARG_MAX] = {"first_max", "arg_max"},
    [REDUCER_SOFTMAX] = {"softmax_max", "softmax_sum"}};

static void print_along(GString *out, G_GNUC_UNUSED const Ir *ir, const Value *value)
{
    if (value->op == OP_SCAN)
        g_string_append_printf(out, " to %s", reducer_fields[value->along.reducer][0]);
    g_string_append_printf(out, " along i%d", value->along.axis);
    print_flag(out, value->along.descending, "descending");
}

static void print_store(GString *out, const Ir *ir, const Value *value)
{
    const Scattering *scattering = value->buffer->scattering;
    print_coords(out, ir, "at", scattering->view.map, scattering->target->rank);
    print_guards(out, ir, scattering->view.guards, scattering->view.guard_count);
}

static void print_reduce(GString *out, const Ir *ir, const Value *value)
{
    const Reduce *reduce = &value->reduce;
    g_string_append_printf(out, " to %s over", reducer_fields[reduce->reducer][reduce->field]);
    for (int axis = 0; axis < value->rank; axis++)
        if (reduce->axes >> axis & 1)
            g_string_append_printf(out, " i%d", axis);
    static const char *const methods[] = {
        [ROWS_STREAMED] = "streamed rows", [ROWS_HELD] = "held rows", [ROWS_SPLIT] = "split rows"};
    print_flag(out, reduce->window, "window");
    print_flag(out, ir->target && !reduce->window,
               reduce->inlined ? "inlined" : methods[reduce->method]);
}

static void print_einsum(GString *out, const Ir *ir, const Value *value)
{
    const Einsum *sum = value->einsum;
    for (int i = 0; i < 2; i++)
        print_coords(out, ir, i ? "and" : "at", sum->maps[i], value->args[i]->rank);
    for (int label = sum->kept; label < sum->count; label++) {
        g_string_append_printf(out, "%s i%d < ", label == sum->kept ? " over" : ",", label);
        extent_print(out, sum->dims[label]);
    }
}

static void print_conv(GString *out, G_GNUC_UNUSED const Ir *ir, const Value *value)
{
    static const char *const directions[] = {[CONV_FORWARD] = "forward",
                                             [CONV_DATA_GRADIENT] = "data gradient",
                                             [CONV_WEIGHT_GRADIENT] = "weight gradient"};
    const ConvAttributes *options = &value->conv->options;
    g_string_append_printf(out, " %s, groups %" PRId64, directions[value->conv->direction],
                           options->groups);
    print_numbers(out, "stride", options->stride, options->spatial);
    print_numbers(out, "dilation", options->dilation, options->spatial);
    print_numbers(out, "padding", options->pre, options->spatial);
    print_numbers(out, "and", options->post, options->spatial);
    print_flag(out, options->flip, "flipped");
}

static void print_piece(GString *out, const Ir *ir, const Piece *piece, int rank)
{
    Extent sizes[PART_COUNT];
    for (Part part = 0; part < PART_COUNT; part++)
        sizes[part] = piece_extent(piece, part);
    g_string_append_printf(out, " with [batch, m, n, k] = %s",
                           extents_text(ir->graph, sizes, PART_COUNT));
    print_coords(out, ir, "into", piece->result, rank);
    print_guards(out, ir, piece->guards, piece->guard_count);
    if (piece->im2col)
        g_string_append_printf(out, ", %c is im2col of %%%d", "AB"[piece->im2col->operand],
                               piece->im2col->image->id);
    print_flag(out, piece->padded[0], "A is padded");
    print_flag(out, piece->padded[1], "B is padded");
    if (piece->claimed_by)
        g_string_append_printf(out, ", for %s", piece->claimed_by);
}

static void print_contract(GString *out, const Ir *ir, const Value *value)
{
    const Contract *contract = value->contract;
    g_string_append_printf(out, " as %s by %s", type_info[contract->types[0]].json,
                           type_info[contract->types[1]].json);
    for (guint i = 0; i < contract->pieces->len; i++) {
        g_string_append(out, i ? "; and" : "");
        print_piece(out, ir, g_ptr_array_index(contract->pieces, i), value->rank);
    }
    print_flag(out, contract->avoids_split_k, "avoids split-K");
}

static void print_attention(GString *out, G_GNUC_UNUSED const Ir *ir, const Value *value)
{
    static const char *const names[OPERAND_COUNT] = {[OPERAND_Q] = "q",
                                                     [OPERAND_K] = "k",
                                                     [OPERAND_V] = "v",
                                                     [OPERAND_DO] = "do",
                                                     [OPERAND_PAGES_K] = "pages_k",
                                                     [OPERAND_PAGES_V] = "pages_v",
                                                     [OPERAND_QUERY_LENGTH] = "query_length",
                                                     [OPERAND_KEY_LENGTH] = "key_length",
                                                     [OPERAND_SCALE] = "scale",
                                                     [OPERAND_BIAS] = "bias",
                                                     [OPERAND_BLOCK_MASK] = "block_mask",
                                                     [OPERAND_SINK] = "sink",
                                                     [OPERAND_WEIGHT_SCALE] = "weight_scale",
                                                     [OPERAND_DROPOUT_MASK] = "dropout_mask",
                                                     [OPERAND_DROPOUT_SCALE] = "dropout_scale",
                                                     [OPERAND_SEED] = "seed",
                                                     [OPERAND_OFFSET] = "offset",
                                                     [OPERAND_STATS] = "stats",
                                                     [OPERAND_DELTA] = "delta",
                                                     [OPERAND_ACTIVATION] = "activation"};
    const Attention *attention = value->attention;
    g_string_append(out, " as");
    for (int i = 0; i < OPERAND_COUNT; i++)
        if (attention->operands[i])
            g_string_append_printf(out, " %s", names[i]);
    print_type(out, "scores in", attention->product_type);
    for (int i = 0; i < attention->step_count; i++)
        g_string_append_printf(out, ", then %s in %s", function_name(attention->steps[i].mode),
                               type_info[attention->steps[i].type].json);
    if (attention->left_bound >= 0)
        g_string_append_printf(out, ", left bound %" PRId64, attention->left_bound);
    if (attention->right_bound >= 0)
        g_string_append_printf(out, ", right bound %" PRId64, attention->right_bound);
    print_flag(out, attention->bottom_right, "bottom right");
    print_flag(out, attention->alibi, "alibi");
    print_flag(out, attention->empty_is_nan, "NaN for empty rows");
    if (attention->drop_threshold)
        g_string_append_printf(out, ", drops %g", (double)attention->drop_threshold / 0x1p32);
    print_type(out, "weights in", attention->weight_type);
    print_type(out, "multiplies in", attention->precision);
    if (attention->summed_heads)
        g_string_append_printf(out, ", sums %d heads", attention->summed_heads);
}

static void print_result(GString *out, G_GNUC_UNUSED const Ir *ir, const Value *value)
{
    static const char *const of_attention[RESULT_COUNT] = {
        [RESULT_O] = "o",        [RESULT_STATS] = "stats",
        [RESULT_MAX] = "max",    [RESULT_SUM_EXP] = "sum_exp",
        [RESULT_PEAK] = "peak",  [RESULT_RANDOM] = "random",
        [RESULT_DQ] = "dq",      [RESULT_DK] = "dk",
        [RESULT_DV] = "dv",      [RESULT_DBIAS] = "dbias",
        [RESULT_DSINK] = "dsink"};
    if (value->args[0]->op == OP_ATTENTION)
        g_string_append_printf(out, " %s", of_attention[value->result]);
    else
        g_string_append_printf(out, " number %d", value->result);
}

static const struct {
    const char *name; /* NULL for a map, which goes by its function's */
    void (*print_details)(GString *out, const Ir *ir, const Value *value);
} ops[OP_COUNT] = {
    [OP_INPUT] = {"input", NULL},
    [OP_CONSTANT] = {"constant", print_constant},
    [OP_SCALAR] = {"scalar", NULL},
    [OP_INDEX] = {"index", print_index},
    [OP_MAP] = {NULL, NULL},
    [OP_VIEW] = {"view", print_view},
    [OP_REDUCE] = {"reduce", print_reduce},
    [OP_CONTRACT] = {"contract", print_contract},
    [OP_ATTENTION] = {"attention", print_attention},
    [OP_CUSTOM] = {"custom", NULL},
    [OP_RESULT] = {"result", print_result},
    [OP_EINSUM] = {"einsum", print_einsum},
    [OP_CONV] = {"conv", print_conv},
    [OP_SCAN] = {"scan", print_along},
    [OP_SORT] = {"sort", print_along},
    [OP_NMS] = {"nms", print_along},
    [OP_STORE] = {"store", print_store},
    [OP_STORED] = {"stored", NULL},
};

static void value_print(GString *out, const Ir *ir, const Value *value)
{
    const char *name = ops[value->op].name;
    g_string_append_printf(out, "  %%%d = %s", value->id,
                           name ? name : function_name(value->function));
    for (int i = 0; i < value->arg_count; i++)
        g_string_append_printf(out, " %%%d", value->args[i]->id);
    if (ops[value->op].print_details)
        ops[value->op].print_details(out, ir, value);
    g_string_append_printf(out, " : %s%s", type_info[value->type].json,
                           extents_text(ir->graph, value->dims, value->rank));
    if (value->name && *value->name)
        g_string_append_printf(out, " \"%s\"", text_shown(ir->arena, value->name));
    print_flag(out, value->dequantized, "dequantized");
    print_flag(out, value->worth_storing, "worth storing");
    print_flag(out, value->late, "late");
    if (value->buffer && !value->buffer->scattering)
        g_string_append_printf(
            out, ", in %s with strides %s", value->buffer->tensor ? "memory" : "the workspace",
            extents_text(ir->graph, value->buffer->strides, value->buffer->rank));
    g_string_append_c(out, '\n');
}

void ir_print(GString *out, const Ir *ir)
{
    const Node *node = NULL;
    for (guint i = 0; i < ir->values->len; i++) {
        const Value *value = g_ptr_array_index(ir->values, i);
        if (value->node && value->node != node) {
            node = value->node;
            g_string_append_printf(out, "%s \"%s\":\n", node_type_name(node),
                                   text_shown(ir->arena, node->name));
        }
        value_print(out, ir, value);
    }
}
