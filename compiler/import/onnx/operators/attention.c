/* Attention and rotary embeddings. */
#include "import/onnx/operators/operators.h"

enum { LARGEST_HEAD = 512 };

Value *split_heads(const Call *c, Value *x, int64_t heads)
{
    require(c, x->rank == 3, "an input is %s; need [batch, length, hidden]", shown_dims(c, x));
    const Extent size = exact_quotient(c, x->dims[2], extent_of(heads), "the hidden size");
    return op_move_axis(c, op_regroup(c, x, 2, 3, SHAPE(extent_of(heads), size)), 2, 1);
}

Value *merge_heads(const Call *c, Value *x)
{
    return op_flatten(c, op_move_axis(c, x, 1, 2), 2, 4);
}

Value *with_mask(const Call *c, Value *bias, Value *visible, double hidden)
{
    const DataType type = bias ? type_arithmetic(bias->type) : TYPE_F32;
    return op_add(c, op_keep(c, visible, known_number(c, type, 0), hidden), bias);
}

static Value *repeat_heads(const Call *c, Value *x, Extent heads)
{
    x = op_unsqueeze(c, x, 2);
    Shape shape = value_shape(x);
    shape.dims[2] = exact_quotient(c, heads, x->dims[1], "the query heads");
    return op_flatten(c, op_expand(c, x, shape), 1, 3);
}

/* For what an sdpa node cannot do. */
static Value *attend_in_steps(const Call *c, const Attend *a)
{
    Value *own[4], **stages = a->stages ? a->stages : own;
    Value *k = repeat_heads(c, a->k, a->q->dims[1]), *v = repeat_heads(c, a->v, a->q->dims[1]);
    const DataType wide = type_arithmetic(a->q->type);
    Value *scores = op_matmul(c, a->q, op_move_axis(c, k, 3, 2), wide);
    scores = stages[0] = op_scalar(c, PW_MUL, scores, a->scale);
    scores = stages[1] = a->caps_first ? scores : op_add(c, scores, a->bias);
    if (a->softcap > 0)
        scores =
            op_scalar(c, PW_MUL, op_unary(c, PW_TANH_FWD, op_scalar(c, PW_DIV, scores, a->softcap)),
                      a->softcap);
    stages[2] = scores;
    Draft draft = draft_node(c, NODE_SOFTMAX, wide);
    draft_input(&draft, ROLE_P, a->caps_first ? op_add(c, scores, a->bias) : scores);
    stages[3] = draft_result(&draft, ROLE_S, wide);
    return op_matmul(c, stages[3], v, a->q->type);
}

Value *attend(const Call *c, Attend a)
{
    require(c, a.q->rank == 4 && a.k->rank == 4 && a.v->rank == 4 && type_is_float(a.q->type),
            "need real queries, keys and values of 4 dims");
    const Extent queries = a.q->dims[2], keys = a.k->dims[2];
    const int64_t size = fixed_size(c, a.q->dims[3], "a head's size");
    a.scale = a.scale != 0 ? a.scale : 1 / sqrt((double)size);
    require(c, isfinite(a.scale), "the scale must be finite");
    const bool is_fused = !a.stages && !(a.softcap > 0) && a.q->type != TYPE_F64 &&
                          MAX(size, a.v->dims[3].max) <= LARGEST_HEAD &&
                          extent_equal(a.q->dims[0], a.k->dims[0]);
    const bool ends_align = extent_equal(extent_add(a.past, queries), keys);
    if (a.causal && !(is_fused && (ends_align || extent_is(a.past, 0)))) {
        Value *last = op_add(c, op_positions(c, queries, 1), size_scalar(c, a.past));
        a.bias =
            with_mask(c, a.bias, op_map(c, PW_CMP_LE, op_positions(c, keys, 0), last), -INFINITY);
        a.causal = false;
    }
    if (!is_fused)
        return attend_in_steps(c, &a);
    Draft draft = draft_node(c, NODE_SDPA, a.q->type);
    draft_input(&draft, ROLE_Q, a.q);
    draft_input(&draft, ROLE_K, a.k);
    draft_input(&draft, ROLE_V, a.v);
    draft_input(&draft, ROLE_ATTN_MASK, a.bias ? op_raise(c, a.bias, 4) : NULL);
    draft_option(&draft, OPT_ATTN_SCALE, 0)->real = a.scale;
    if (a.causal)
        draft_integer(&draft, extent_is(a.past, 0) ? OPT_CAUSAL : OPT_CAUSAL_BOTTOM_RIGHT, true);
    return draft_result(&draft, ROLE_O, a.q->type);
}

void attend_to_past(const Call *c, Attend *a, Value *past_keys, Value *past_values)
{
    require(c, !past_keys == !past_values, "need both past keys and past values, or neither");
    if (!past_keys)
        return;
    a->k = op_join(c, past_keys, a->k, 2);
    a->v = op_join(c, past_values, a->v, 2);
    a->past = past_keys->dims[2];
}

static Value *attention_bias(const Call *c, Extent keys)
{
    Value *bias = optional_input(c, 3), *lengths = op_along(c, optional_input(c, 6), 0, 4);
    if (bias && bias->type == TYPE_BOOL)
        bias = with_mask(c, NULL, bias, -INFINITY);
    else if (bias && !type_is_float(bias->type))
        bias = op_convert(c, bias, TYPE_F32);
    /* From opset 24 on, a mask may leave out the last keys, which it then hides. */
    if (bias && bias->rank && !(c->opset < 24 && extent_is(bias->dims[bias->rank - 1], 1)))
        bias = op_pad(c, bias, bias->rank - 1, extent_of(0),
                      extent_sub(keys, bias->dims[bias->rank - 1]),
                      known_number(c, bias->type, -INFINITY));
    if (lengths)
        bias =
            with_mask(c, bias, op_map(c, PW_CMP_LT, op_positions(c, keys, 0), lengths), -INFINITY);
    return bias;
}

static void attention(Call *c)
{
    Value *stages[4];
    Attend a = {input_of_rank(c, 0, 3, 4),
                input(c, 1),
                input(c, 2),
                .scale = attribute_real(c, "scale", 0),
                .softcap = attribute_real(c, "softcap", 0),
                .causal = attribute_integer(c, "is_causal", 0),
                .past = extent_of(0),
                .stages = wants_output(c, 3) ? stages : NULL};
    require(c, a.scale != 0 || !attribute(c, "scale"), "a scale of 0 is not supported");
    const bool is_packed = a.q->rank == 3;
    if (is_packed) {
        a.q = split_heads(c, a.q, attribute_count(c, "q_num_heads", 0));
        a.k = split_heads(c, a.k, attribute_count(c, "kv_num_heads", 0));
        a.v = split_heads(c, a.v, attribute_count(c, "kv_num_heads", 0));
    }
    attend_to_past(c, &a, optional_input(c, 4), optional_input(c, 5));
    require(c, a.k->rank == 4, "the keys need as many dims as the queries");
    a.bias = attention_bias(c, a.k->dims[2]);
    Value *y = attend(c, a);
    set_output(c, 0, is_packed ? merge_heads(c, y) : y);
    set_output(c, 1, a.k);
    set_output(c, 2, a.v);
    const int64_t stage = attribute_integer(c, "qk_matmul_output_mode", 0);
    require(c, stage >= 0 && stage <= 3, "qk_matmul_output_mode must be 0 to 3");
    if (a.stages)
        set_output(c, 3, op_convert(c, stages[stage], y->type));
}

Value *rotate(const Call *c, Value *x, Value *cosines, Value *sines, bool interleaved)
{
    const int last = x->rank - 1;
    require(c, cosines->rank, "the cosines need a last dim");
    const Extent half = cosines->dims[cosines->rank - 1], whole = extent_scale(half, 2);
    Value *pairs = op_slice(c, op_widen(c, x), last, extent_of(0), whole);
    pairs = op_regroup(c, pairs, last, last + 1,
                       interleaved ? SHAPE(half, extent_of(2)) : SHAPE(extent_of(2), half));
    const int side = last + interleaved;
    Value *first = op_pick(c, pairs, side, 0), *second = op_pick(c, pairs, side, 1);
    Value *turned[] = {op_sub(c, op_mul(c, first, cosines), op_mul(c, second, sines)),
                       op_add(c, op_mul(c, first, sines), op_mul(c, second, cosines))};
    Value *y = op_convert(c, op_flatten(c, op_stack(c, turned, 2, side), last, last + 2), x->type);
    return op_join(c, y, op_slice(c, x, last, whole, extent_sub(x->dims[last], whole)), last);
}

/* ONNX Runtime's takes its inputs in another order, and a single position as that of the first. */
static void rotary_embedding(Call *c)
{
    const bool is_runtimes = c->row->variant;
    Value *x = input_of_rank(c, 0, 3, 4), *positions = optional_input(c, is_runtimes ? 1 : 3);
    Value *tables[] = {input_of_rank(c, 1 + is_runtimes, 2, 3),
                       input_of_rank(c, 2 + is_runtimes, 2, 3)};
    const int64_t turning = attribute_integer(c, "rotary_embedding_dim", 0);
    require(c,
            turning >= 0 && turning <= INT32_MAX && attribute_real(c, "scale", 1) == 1 &&
                !attribute_integer(c, "is_packed_batching", 0),
            "scale and is_packed_batching are not supported");
    Value *heads = x;
    if (x->rank == 3 && attribute_integer(c, "num_heads", 0))
        heads = split_heads(c, x, attribute_count(c, "num_heads", 0));
    else if (x->rank == 3)
        heads = split_heads(c, x,
                            exact_quotient(c, x->dims[2],
                                           extent_scale(tables[0]->dims[tables[0]->rank - 1], 2),
                                           "the hidden size")
                                .max);
    if (is_runtimes && positions && positions->rank < 2)
        positions = op_add(c, op_raise(c, op_positions(c, heads->dims[2], 0), 2), positions);
    for (int i = 0; i < 2; i++) {
        Value *rows = positions ? op_gather(c, tables[i], 0, positions) : tables[i];
        const Extent half =
            turning ? extent_of(turning / 2) : extent_floor_div(heads->dims[3], extent_of(2));
        tables[i] = op_unsqueeze(c, op_slice(c, rows, 2, extent_of(0), half), 1);
    }
    Value *y = rotate(c, heads, tables[0], tables[1], attribute_integer(c, "interleaved", 0));
    set_output(c, 0, x->rank == 3 ? merge_heads(c, y) : y);
}

const Operator attention_operators[] = {
    {"Attention", attention, 3, 7,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision", 0,
     "A query that sees no key gives 0"},
    {"RotaryEmbedding", rotary_embedding, 3, 4, "interleaved num_heads rotary_embedding_dim", false,
     ""},
    {"com.microsoft.RotaryEmbedding", rotary_embedding, 4, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", true,
     "No scale or packed batches"},
    {0}};
