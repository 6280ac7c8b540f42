#include "kernels/contract/select.h"

#include "kernels/contract/prologue.h"

enum {
    /* From this many multiply-adds, a product outlasts the launch of a kernel that repacks. */
    LARGE_TERMS = 1 << 29,
    /* A repacked element must also take part in this many multiply-adds. */
    REPACK_REUSE = 32,
    /* And a dequantised one, whose copy is several times its size, in this many. */
    CONVERSION_REUSE = 512,
    /* From this length, a computed operand's rows are written padded. */
    PADDED_ROW = 64,
    /* No sum of this many products of two int8 can overflow. */
    LONGEST_INT8_K = (1 << 17) - 1
};

static bool is_half(DataType type)
{
    return type == TYPE_F16 || type == TYPE_BF16;
}

static bool multiplies_fp8(const Target *target, DataType type)
{
    return type_is_float(type) && type_info[type].bits == 8 && target_multiplies(target, type);
}

/* Whether it is a float that the graph never shows, which --allow-narrowing may round. */
static bool is_float_intermediate(const Value *value)
{
    const Value *base = ir_base((Value *)value);
    return value->exact == TYPE_F32 && base->node && !(base->buffer && base->buffer->tensor);
}

/* The 16-bit type that narrowing would give both operands, or TYPE_UNSET. */
static DataType narrowed_type(const Ir *ir, const Value *a, const Value *b)
{
    if (is_float_intermediate(a) != is_float_intermediate(b)) {
        DataType other = is_float_intermediate(a) ? b->exact : a->exact;
        if (is_half(other) || type_holds(TYPE_BF16, other))
            return is_half(other) ? other : TYPE_BF16;
    }
    for (int i = 0;
         is_float_intermediate(a) && is_float_intermediate(b) && i < ir->graph->tensor_count; i++) {
        const Tensor *tensor = ir->graph->tensors[i];
        if (!tensor->producer && is_half(tensor->type))
            return tensor->type;
    }
    return TYPE_UNSET;
}

static bool holds_both(DataType type, const Value *a, const Value *b)
{
    return type_holds(type, a->exact) && type_holds(type, b->exact);
}

/* The type of the quickest instruction that holds both operands. */
static DataType common_type(const Ir *ir, const Value *a, const Value *b, Extent k)
{
    DataType arithmetic = ir_arithmetic(ir);
    if (holds_both(TYPE_I8, a, b) && (arithmetic == TYPE_I32 || k.max <= LONGEST_INT8_K))
        return TYPE_I8;
    if (arithmetic != TYPE_F32)
        return arithmetic;
    /* Where subnormal operands need care, bf16 is better: no narrower type has any there. */
    if (target_flushes(ir->target, TYPE_F16) && holds_both(TYPE_BF16, a, b))
        return TYPE_BF16;
    if (holds_both(TYPE_F16, a, b))
        return TYPE_F16;
    return holds_both(TYPE_BF16, a, b) ? TYPE_BF16 : TYPE_F32;
}

static bool some_row_widens_fp8(const Draft *draft, double reuse)
{
    for (const Implementation *const *row = implementations; *row; row++)
        if ((*row)->needs && (*row)->needs->widens_fp8 && (*row)->needs->widens_fp8(draft, reuse))
            return true;
    return false;
}

Draft draft_new(Ir *ir, const Value *a, const Value *b, double terms, Extent k)
{
    Contract *contract = ARENA_NEW(ir->arena, Contract, 1);
    const Draft draft = {
        .ir = ir, .contract = contract, .may_copy = terms >= LARGE_TERMS && !ir->workspace_limited};
    contract->seen_bits = ir->options->allow_tf32
                              ? MIN(ir->seen_bits, type_info[TYPE_F16].mantissa_bits)
                              : ir->seen_bits;
    DataType type = common_type(ir, a, b, k);
    DataType narrowed = type == TYPE_F32 ? narrowed_type(ir, a, b) : TYPE_UNSET;
    if (narrowed && ir->options->allow_narrowing)
        type = narrowed;
    else if (narrowed)
        contract->hint = arena_printf(
            ir->arena,
            "multiplies in float; with --allow-narrowing it would use %s, which is faster",
            type_info[narrowed].json);

    bool fp8 = ir_arithmetic(ir) == TYPE_F32 && multiplies_fp8(ir->target, a->exact) &&
               multiplies_fp8(ir->target, b->exact) &&
               !some_row_widens_fp8(&draft, terms / (double)MAX(MAX(a->spread, b->spread), 1));
    contract->types[0] = fp8 ? a->exact : type;
    contract->types[1] = fp8 ? b->exact : type;
    contract->sum = type_arithmetic(type);
    if (contract->types[0] == TYPE_F32 && ir->options->allow_tf32)
        contract->tf32 = target_with_tf32(ir->arena, ir->target);
    contract->pieces = arena_list(ir->arena);
    return draft;
}

void draft_offer_conv(Draft *draft, const Conv *conv, const Value *image)
{
    for (const Implementation *const *row = implementations; *row && !draft->claimed_by; row++)
        if ((*row)->needs && (*row)->needs->claims_conv &&
            (*row)->needs->claims_conv(draft, conv, image))
            draft->claimed_by = *row;
}

Value *draft_place(const Draft *draft, int operand, Value *value, int fastest)
{
    Ir *ir = draft->ir;
    if (!type_holds(ir_arithmetic(ir), value->exact) && !type_is_float(ir_arithmetic(ir)))
        value = ir_map(ir, PW_IDENTITY, value, NULL, NULL);
    Value *base = ir_base(value);
    if (base->buffer || is_usual_prologue(draft, base))
        return value;
    ir_prefer_fastest(ir, value, fastest);
    DataType type = draft->contract->types[operand];
    if (type_info[base->type].bits <= type_info[type].bits)
        return ir_in_memory(ir, value);

    int order[MAX_IR_RANK], count = 0;
    for (int i = 0; i < value->rank; i++)
        if (value->order[i] != fastest)
            order[count++] = value->order[i];
    order[count] = fastest;
    return ir_copy(ir, value, type, order);
}

/* `whole` is the length of the axes, which may be rounded up. */
static bool has_aligned_runs(const Ir *ir, const Value *value, DataType type, int first, int count,
                             Extent whole, Access *access)
{
    Extent width = extent_of(vector_elements(type));
    const Index *lane = index_variable(ir->pool, "lane", width);
    const Index *vector = index_variable(ir->pool, "vector", extent_div(whole, width));
    const Index **at = coords_axes(ir->pool, value->rank, value->dims);
    coords_unflatten(index_add(index_mul(vector, width), lane), NULL, count, &value->dims[first],
                     &at[first]);
    return access_of(ir->pool, value, at, access) && access->buffer->type == type &&
           access_run(access, lane) == RUN_CONTIGUOUS &&
           access_alignment(access, lane) == VECTOR_BYTES;
}

bool lies_in_vectors(const Ir *ir, const Value *value, DataType type, int first, int count)
{
    const Extent whole = extent_product(&value->dims[first], count);
    Access access;
    return extent_divides(extent_of(vector_elements(type)), whole) &&
           has_aligned_runs(ir, value, type, first, count, whole, &access);
}

bool draft_may_repack(const Draft *draft, Value *value)
{
    return draft->may_copy && ir_base(value)->buffer;
}

bool draft_converts_once(const Draft *draft, const Piece *piece, int operand)
{
    return draft->may_copy && ir_base(piece->operands[operand])->dequantized &&
           piece_extent(piece, operand ? PART_M : PART_N).typical >= CONVERSION_REUSE;
}

/* A row-major copy in which `count` last axes, taken as one, are padded to whole vectors. */
static Value *padded_copy(Ir *ir, Value *value, DataType type, int count)
{
    int last = value->rank - count;
    Extent dims[MAX_IR_RANK], run = extent_product(&value->dims[last], count);
    for (int i = 0; i < last; i++)
        dims[i] = value->dims[i];
    dims[last] = run;
    int vector = vector_elements(type);
    if (run.factor % vector == 0)
        return ir_copy(ir, value, type, NULL);
    Value *flat = ir_reshape(ir, value, last + 1, dims);
    dims[last] = extent_of(round_up(run.max, vector));
    const Index **at = coords_axes(ir->pool, last + 1, dims);
    Value *padded = ir_padded_view(ir, flat, last + 1, dims, at, 1, &(Guard){at[last], run}, 0);

    at = coords_axes(ir->pool, value->rank, value->dims);
    at[last] = coords_flatten(ir->pool, &at[last], count, &value->dims[last]);
    return ir_view(ir, ir_copy(ir, padded, type, NULL), value->rank, value->dims, at);
}

/* The same views as `value`, of `other` in place of its base. */
static Value *with_base(Ir *ir, Value *value, Value *other)
{
    if (value == ir_base(value))
        return other;
    Value **args = ARENA_COPY(ir->arena, Value *, value->args, value->arg_count);
    args[0] = with_base(ir, args[0], other);
    return ir_rebuild(ir, value, args);
}

Value *draft_place_padded(const Draft *draft, int operand, Value *value, Extent reuse)
{
    Ir *ir = draft->ir;
    Value *base = ir_base(value);
    const DataType type = draft->contract->types[operand];
    const Extent length = value->dims[value->order[value->rank - 1]];
    if (!draft->may_copy || reuse.typical < REPACK_REUSE || base->buffer ||
        is_usual_prologue(draft, base) || base->type != type || !is_half(type) ||
        !extent_is_fixed(length) || length.max < PADDED_ROW ||
        length.max % vector_elements(type) == 0 || base->order[base->rank - 1] != base->rank - 1 ||
        !extent_equal(base->dims[base->rank - 1], length))
        return NULL;
    if (!base->padded) {
        base->padded = padded_copy(ir, base, type, 1);
        ir_base(base->padded)->real_length = length.max;
    }
    return with_base(ir, value, base->padded);
}

static bool some_row_wants_copy(const Draft *draft, const VectorOperand *operand)
{
    for (const Implementation *const *row = implementations; *row; row++)
        if ((*row)->needs && (*row)->needs->wants_copy && (*row)->needs->wants_copy(draft, operand))
            return true;
    return false;
}

static int axis_count(const Piece *piece, Part part)
{
    return piece->first[part + 1] - piece->first[part];
}

/* Whether the kernels can load the operand at full speed as it lies. A vector along k must stay
 * within the last `run` axes. */
static bool loads_well(const Draft *draft, const Piece *piece, int operand, int run)
{
    const Value *value = piece->operands[operand];
    const DataType type = draft->contract->types[operand];
    const VectorOperand vectors = {piece, operand,
                                   lies_in_vectors(draft->ir, value, type, value->rank - run, run)};
    if (!vectors.along_k && !lies_in_vectors(draft->ir, value, type, axis_count(piece, PART_BATCH),
                                             axis_count(piece, operand ? PART_N : PART_M)))
        return false;
    return !some_row_wants_copy(draft, &vectors);
}

/* Whether the operand's only axis in that part is a row that draft_place_padded() wrote. */
static bool takes_padded_rows(const Draft *draft, const Piece *piece, int operand, Part part)
{
    Value *value = piece->operands[operand];
    const DataType type = draft->contract->types[operand];
    const int64_t length = ir_base(value)->real_length;
    const int axis = part == PART_K ? value->rank - 1 : axis_count(piece, PART_BATCH);
    Access access;
    return length && !piece->im2col && axis_count(piece, part) == 1 &&
           extent_is(value->dims[axis], length) &&
           has_aligned_runs(draft->ir, value, type, axis, 1,
                            extent_of(round_up(length, vector_elements(type))), &access) &&
           !access.guard_count &&
           !some_row_wants_copy(draft, &(VectorOperand){piece, operand, part == PART_K});
}

static void repack(const Draft *draft, Piece *piece, int operand)
{
    piece->padded[operand] = takes_padded_rows(draft, piece, operand, PART_K);
    piece->padded_lines[operand] =
        takes_padded_rows(draft, piece, operand, operand ? PART_N : PART_M);
    if (piece->padded[operand] || piece->padded_lines[operand])
        return;
    Value *value = piece->operands[operand];
    const DataType type = draft->contract->types[operand];
    const int k_axes = axis_count(piece, PART_K);
    /* A filter meets the im2col matrix one tap at a time, so each tap's channels start a vector. */
    const int run = piece->im2col && piece->im2col->pixels != PART_K ? 1 : k_axes;
    const Extent length = extent_product(&value->dims[value->rank - run], run);
    const bool can_pad = extent_is_fixed(length) || length.factor % vector_elements(type) == 0;
    /* A copy of an im2col matrix would be many times the size of its image. */
    const bool is_im2col = piece->im2col && piece->im2col->operand == operand;
    if (loads_well(draft, piece, operand, run) || !can_pad || piece->claimed_by || is_im2col ||
        !(draft_may_repack(draft, value) || draft_converts_once(draft, piece, operand)) ||
        piece_extent(piece, operand ? PART_M : PART_N).typical < REPACK_REUSE)
        return;
    piece->operands[operand] = padded_copy(draft->ir, value, type, run);
    piece->padded[operand] = run == k_axes && extent_is_fixed(length);
}

static bool some_row_takes_scales(const Draft *draft, Piece *piece)
{
    if (!piece->operands[0] || piece->claimed_by ||
        !(ir_base(piece->operands[0])->dequantized || ir_base(piece->operands[1])->dequantized))
        return false;
    for (const Implementation *const *row = implementations; *row; row++)
        if ((*row)->needs && (*row)->needs->takes_scales &&
            (*row)->needs->takes_scales(draft, piece))
            return true;
    return false;
}

Value *draft_finish(const Draft *draft, int rank, const Extent *dims, const int *order)
{
    Ir *ir = draft->ir;
    const Contract *contract = draft->contract;
    g_autoptr(GPtrArray) args = g_ptr_array_new();
    for (guint i = 0; i < contract->pieces->len; i++) {
        Piece *piece = contract->pieces->pdata[i];
        if (draft->claimed_by && draft->claimed_by->needs->claims_piece(piece))
            piece->claimed_by = draft->claimed_by->name;
        const bool is_settled = contract->matvec_run || some_row_takes_scales(draft, piece);
        for (int operand = 0; operand < 2 && piece->operands[operand]; operand++) {
            if (!is_settled)
                repack(draft, piece, operand);
            g_ptr_array_add(args, piece->operands[operand]);
            if (piece->scales[operand])
                g_ptr_array_add(args, piece->scales[operand]);
        }
    }
    Value *value = ir_value(ir, OP_CONTRACT, contract->sum, rank, dims, (int)args->len,
                            (Value *const *)args->pdata);
    value->contract = contract;
    value->order = ARENA_COPY(ir->arena, int, order, rank);
    return ir_map(ir, PW_IDENTITY, value, NULL, NULL);
}
