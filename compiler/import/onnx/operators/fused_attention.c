/* ONNX Runtime's attention operators. */
#include "import/onnx/operators/operators.h"

static void refuse_inputs(const Call *c, int first, const char *what)
{
    for (int i = first; i < c->input_count; i++)
        require(c, !optional_input(c, i), "input %d is not supported: %s", i, what);
}

/* A mask is each batch entry's length, or has a 1 for each key that is seen. */
static Value *with_key_mask(const Call *c, Value *bias, Value *mask, const Attend *a)
{
    if (!mask)
        return bias;
    require(c,
            mask->rank == 2 || mask->rank == 3 ||
                (mask->rank == 1 && extent_equal(mask->dims[0], a->q->dims[0])),
            "a mask of %s is not supported", shown_dims(c, mask));
    Value *visible;
    if (mask->rank == 1)
        visible = op_map(c, PW_CMP_LT, op_positions(c, a->k->dims[2], 0), op_along(c, mask, 0, 4));
    else
        visible = op_regroup(c, op_scalar(c, PW_CMP_GT, mask, 0), 1, 1,
                             mask->rank == 2 ? SHAPE(ONE, ONE) : SHAPE(ONE));
    return with_mask(c, bias, visible, attribute_real(c, "mask_filter_value", -10000));
}

static Attend attend_as_set(const Call *c, Value *q, Value *k, Value *v)
{
    return (Attend){q,
                    k,
                    v,
                    .scale = attribute_real(c, "scale", 0),
                    .causal = attribute_integer(c, "unidirectional", 0),
                    .past = extent_of(0)};
}

static void projected_attention(Call *c)
{
    refuse_inputs(c, 6, "a past that shares its buffer");
    require(c,
            !attribute_integer(c, "do_rotary", 0) &&
                !attribute_integer(c, "past_present_share_buffer", 0),
            "do_rotary and past_present_share_buffer are not supported");
    Value *x = input_of_rank(c, 0, 3, 3), *past = optional_input(c, 4), *parts[3];
    Value *all = op_matmul(c, x, input_of_rank(c, 1, 2, 2), type_arithmetic(x->type));
    all = op_convert(c, op_add(c, all, optional_input(c, 2)), x->type);
    int64_t sizes[3], start = 0;
    attribute_list(c, "qkv_hidden_sizes", 3, 0, sizes);
    for (int i = 0; i < 3; start += sizes[i++]) {
        Value *part = sizes[i] ? op_slice(c, all, 2, extent_of(start), extent_of(sizes[i]))
                               : op_part(c, all, 2, i, 3);
        parts[i] = split_heads(c, part, attribute_count(c, "num_heads", 0));
    }
    Attend a = attend_as_set(c, parts[0], parts[1], parts[2]);
    if (past)
        attend_to_past(c, &a, op_pick(c, past, 0, 0), op_pick(c, past, 0, 1));
    a.bias = with_key_mask(c, optional_input(c, 5), optional_input(c, 3), &a);
    set_output(c, 0, merge_heads(c, attend(c, a)));
    if (wants_output(c, 1))
        set_output(c, 1, op_stack(c, (Value *[]){a.k, a.v}, 2, 0));
}

static void multi_head_attention(Call *c)
{
    refuse_inputs(c, 8, "a past that shares its buffer");
    const int64_t heads = attribute_count(c, "num_heads", 0);
    Value *bias = optional_input(c, 3), *parts[3];
    Extent start = extent_of(0);
    for (int i = 0; i < 3; i++) {
        /* [batch, length, heads, parts, size] packs this input with the later ones. */
        const int holder = input(c, 0)->rank == 5 ? 0 : i && input(c, 1)->rank == 5 ? 1 : i;
        Value *part = input(c, holder);
        if (part->rank == 5)
            part = op_flatten(c, op_pick(c, part, 3, i - holder), 2, 4);
        if (part->rank == 3 && bias) {
            Value *own = op_slice(c, bias, 0, start, part->dims[2]);
            start = extent_add(start, part->dims[2]);
            part = op_add(c, part, own);
        }
        parts[i] = part->rank == 4 ? part : split_heads(c, part, heads);
    }
    Attend a = attend_as_set(c, parts[0], parts[1], parts[2]);
    attend_to_past(c, &a, optional_input(c, 6), optional_input(c, 7));
    a.bias = with_key_mask(c, optional_input(c, 5), optional_input(c, 4), &a);
    set_output(c, 0, merge_heads(c, attend(c, a)));
    set_output(c, 1, a.k);
    set_output(c, 2, a.v);
}

/* A cache of `length` rows: the past up to each batch entry's `start`, then the new rows, then what
 * the past had there, or zeros. */
static Value *present(const Call *c, Value *past, Value *fresh, Value *start, Extent length)
{
    Value *zero = known_number(c, fresh->type, 0), *count = size_scalar(c, fresh->dims[2]);
    if (!past || value_is_empty(past))
        return op_pad(c, fresh, 2, extent_of(0), extent_sub(length, fresh->dims[2]), zero);
    Value *row = op_sub(c, op_positions(c, length, 1), start);
    Value *nearest = op_clamp(c, row, known_integer(c, 0), op_scalar(c, PW_SUB, count, 1));
    Value *is_fresh = op_map(c, PW_CMP_EQ, row, nearest);
    /* Rows are taken from all batch entries as one, so that the heads share the indices. */
    nearest = op_add(c, nearest, op_mul(c, op_positions(c, fresh->dims[0], 3), count));
    fresh = op_gather(c, op_flatten(c, op_move_axis(c, fresh, 1, 2), 0, 2), 0,
                      op_squeeze(c, nearest, 0xa));
    past = op_pad(c, past, 2, extent_of(0), extent_sub(length, past->dims[2]), zero);
    return op_select(c, is_fresh, op_move_axis(c, fresh, 2, 1), past);
}

static Attend grouped_operands(const Call *c)
{
    const int64_t heads = attribute_count(c, "num_heads", 0),
                  shared = attribute_count(c, "kv_num_heads", 0);
    Attend a = {.scale = attribute_real(c, "scale", 0),
                .softcap = attribute_real(c, "softcap", 0),
                .caps_first = true,
                .past = extent_of(0)};
    if (optional_input(c, 1)) {
        a.q = split_heads(c, input(c, 0), heads);
        a.k = split_heads(c, input(c, 1), shared);
        a.v = split_heads(c, input(c, 2), shared);
    } else {
        Value *all = split_heads(c, input(c, 0), heads + 2 * shared);
        a.q = op_slice(c, all, 1, extent_of(0), extent_of(heads));
        a.k = op_slice(c, all, 1, extent_of(heads), extent_of(shared));
        a.v = op_slice(c, all, 1, extent_of(heads + shared), extent_of(shared));
    }
    return a;
}

static void group_query_attention(Call *c)
{
    refuse_inputs(c, 11, "a sink, or a quantised cache");
    require(c, attribute_integer(c, "smooth_softmax", 0) <= 0, "smooth_softmax is not supported");
    Attend a = grouped_operands(c);
    Value *past = optional_input(c, 3) ? input_of_rank(c, 3, 4, 4) : NULL;
    const Extent total = need_size(c, input(c, 6), "total_sequence_length");
    const Extent length = past ? extent_greatest(past->dims[2], total) : total;

    /* A first prompt may be padded at its end, and starts at 0 all the same. */
    Value *last = op_along(c, op_convert(c, input(c, 5), TYPE_I64), 0, 4);
    Value *start =
        op_scalar(c, PW_MAX, op_sub(c, last, size_scalar(c, extent_plus(a.q->dims[2], -1))), 0);
    Value *own = op_add(c, start, op_positions(c, a.q->dims[2], 1));
    if (attribute_integer(c, "do_rotary", 0)) {
        Value *positions = optional_input(c, 9) ? input(c, 9) : op_squeeze(c, own, 0xa);
        Value *cosines = op_unsqueeze(c, op_gather(c, input(c, 7), 0, positions), 1);
        Value *sines = op_unsqueeze(c, op_gather(c, input(c, 8), 0, positions), 1);
        a.q = rotate(c, a.q, cosines, sines, attribute_integer(c, "rotary_interleaved", 0));
        a.k = rotate(c, a.k, cosines, sines, attribute_integer(c, "rotary_interleaved", 0));
    }
    set_output(c, 1, a.k = present(c, past, a.k, start, length));
    set_output(c, 2, a.v = present(c, past ? input_of_rank(c, 4, 4, 4) : NULL, a.v, start, length));
    a.k = op_slice(c, a.k, 2, extent_of(0), total);
    a.v = op_slice(c, a.v, 2, extent_of(0), total);

    Value *back = op_sub(c, own, op_positions(c, total, 0));
    Value *visible = op_scalar(c, PW_CMP_GE, back, 0);
    const int64_t window = attribute_integer(c, "local_window_size", -1);
    if (window >= 0)
        visible = op_map(c, PW_LOGICAL_AND, visible,
                         op_map(c, PW_CMP_LT, back, known_integer(c, window)));
    a.bias = with_mask(c, optional_input(c, 10), visible, -INFINITY);
    set_output(c, 0, merge_heads(c, attend(c, a)));
}

const Operator fused_attention_operators[] = {
    {"com.microsoft.Attention", projected_attention, 2, 7,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale "
     "unidirectional",
     0, "No rotation, and no shared buffer"},
    {"com.microsoft.MultiHeadAttention", multi_head_attention, 1, 10,
     "mask_filter_value num_heads scale unidirectional", 0, "No shared buffer"},
    {"com.microsoft.GroupQueryAttention", group_query_attention, 7, 14,
     "do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax "
     "softcap",
     0, "Known total_sequence_length, as from the mask's shape. No sink or smooth softmax"},
    {0}};
