/* Two linear layers with pointwise nodes between them, such as a transformer's MLP. If their input
 * and output are narrow, the hidden activations are most of the traffic. Attention's kernels keep
 * those in registers: the rows are its queries, the two weights its keys and values, and the
 * pointwise nodes take the softmax's place. */
#include "ir/attention.h"
#include "ir/contract.h"
#include "ir/einsum.h"
#include "kernels/select.h"

enum {
    WIDEST = 128, /* beyond this, the two products were no slower apart */
    LEAST_HIDDEN = 128,
    LEAST_ROWS_PER_UNIT = 256,
    MOST_VALUES = 48
};

typedef struct {
    Ir *ir;
    Extent dims[ATTENTION_RANK]; /* of the hidden activations */
    const Einsum *first;
    Value *product;     /* stands for the first's sums */
    GHashTable *lifted; /* Value -> the same in `dims` */
} Chain;

static bool is_reshape(Ir *ir, const Value *view)
{
    return view->op == OP_VIEW && view->view.inverse &&
           ir_reshape(ir, view->args[0], view->rank, view->dims) == view;
}

static Value *lift(Chain *chain, Value *value);

static Value *lift_anew(Chain *chain, Value *value)
{
    Ir *ir = chain->ir;
    const Extent hidden = chain->dims[ATTENTION_COLUMN];
    if (ir_base(value)->op <= OP_SCALAR && value->spread <= hidden.max)
        return ir_reshape(ir, value, ATTENTION_RANK, chain->dims);
    if (value->buffer || value->has_many_readers ||
        !extent_equal(value->dims[value->rank - 1], hidden))
        return NULL;
    if (value->op == OP_CONTRACT && !chain->first && value->contract->linear) {
        chain->first = value->contract->linear;
        return chain->product;
    }
    if (value->op != OP_MAP)
        return is_reshape(ir, value) ? lift(chain, value->args[0]) : NULL;
    Value **args = ARENA_NEW(ir->arena, Value *, value->arg_count);
    for (int i = 0; i < value->arg_count; i++)
        if (!(args[i] = lift(chain, value->args[i])))
            return NULL;
    Value model = *value;
    model.rank = ATTENTION_RANK;
    model.dims = args[0]->dims;
    return ir_rebuild(ir, &model, args);
}

/* NULL unless it follows, element for element, from one linear layer that nothing else needs. */
static Value *lift(Chain *chain, Value *value)
{
    Value *lifted = g_hash_table_lookup(chain->lifted, value);
    if (lifted || g_hash_table_size(chain->lifted) > MOST_VALUES)
        return lifted;
    g_hash_table_insert(chain->lifted, value,
                        NULL); /* it counts from now, which bounds the depth */
    lifted = lift_anew(chain, value);
    g_hash_table_insert(chain->lifted, value, lifted);
    return lifted;
}

static Value *as_matrix(Ir *ir, Value *value)
{
    const Extent dims[] = {extent_of(1), extent_of(1), extent_product(value->dims, value->rank - 1),
                           value->dims[value->rank - 1]};
    return ir_reshape(ir, value, ATTENTION_RANK, dims);
}

static bool is_narrow(Extent width)
{
    return extent_is_fixed(width) && width.max <= WIDEST && width.max % 8 == 0;
}

/* The kernels load rows in vectors, so a matrix that lies the other way is copied. */
static Value *in_rows(Ir *ir, Value *matrix)
{
    ir_prefer_fastest(ir, matrix, ATTENTION_COLUMN);
    return attention_row_alignment(ir->pool, ir_in_memory(ir, matrix)) == 16
               ? matrix
               : ir_copy(ir, matrix, matrix->type, NULL);
}

Value *select_chained_products(Ir *ir, const Einsum *second)
{
    const Target *target = ir->target;
    Value *hidden = second->operands[0], *weights = second->operands[1];
    const DataType type = hidden->type;
    const Extent rows = extent_product(hidden->dims, hidden->rank - 1);
    const Extent width = hidden->dims[hidden->rank - 1];
    if (!second->is_linear || ir->options->no_fuse || ir->workspace_limited ||
        ir_arithmetic(ir) != TYPE_F32 || (type != TYPE_F16 && type != TYPE_BF16) ||
        !target_multiplies(target, type) || target_flushes(target, type) ||
        !is_narrow(weights->dims[weights->rank - 1]) || !extent_is_fixed(width) ||
        width.max < LEAST_HIDDEN || width.max % 16 || rows.max > MAX_POSITIONS ||
        rows.typical < LEAST_ROWS_PER_UNIT * (int64_t)target->compute_units)
        return NULL;

    g_autoptr(GHashTable) lifted = g_hash_table_new(NULL, NULL);
    Chain chain = {ir, {extent_of(1), extent_of(1), rows, width}, .lifted = lifted};
    chain.product = ir_value(ir, OP_CONSTANT, TYPE_F32, ATTENTION_RANK, chain.dims, 0, NULL);
    Value *activation = lift(&chain, hidden);
    if (!activation || !chain.first)
        return NULL;
    Value *const matrices[] = {chain.first->operands[0], chain.first->operands[1], weights};
    for (size_t i = 0; i < G_N_ELEMENTS(matrices); i++)
        if (matrices[i]->type != type || ir_base(matrices[i])->dequantized ||
            ir_base(matrices[i])->op == OP_CONSTANT || ir_base(matrices[i])->op == OP_SCALAR)
            return NULL;
    if (!is_narrow(matrices[0]->dims[matrices[0]->rank - 1]))
        return NULL;

    Attention *attention = ARENA_NEW(ir->arena, Attention, 1);
    *attention = (Attention){extent_of(1),
                             rows,
                             width,
                             .heads = 1,
                             .left_bound = -1,
                             .right_bound = -1,
                             .precision = type,
                             .product = chain.product};
    Value **operands = attention->operands;
    operands[OPERAND_Q] = in_rows(ir, as_matrix(ir, matrices[0]));
    operands[OPERAND_K] =
        in_rows(ir, ir_transpose(ir, as_matrix(ir, matrices[1]), (const int[]){0, 1, 3, 2}));
    operands[OPERAND_V] = in_rows(ir, as_matrix(ir, weights));
    operands[OPERAND_ACTIVATION] = activation;
    attention_anchor(ir, attention);
    const Extent dims[] = {extent_of(1), extent_of(1), rows, weights->dims[weights->rank - 1]};
    return ir_reshape(ir, attention_result(ir, attention, RESULT_O, dims), second->kept,
                      second->dims);
}
