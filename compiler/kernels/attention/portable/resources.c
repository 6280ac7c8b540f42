/* The LDS that a schedule of the portable main loop takes, and an estimate of its registers. */
#include "kernels/attention/matrix.h"
#include "kernels/attention/portable/portable.h"

/* For addresses, counters and the softmax's state, as counted in compiled kernels. */
enum { OVERHEAD_REGISTERS = 50 };
/* The products' share of RDNA's instruction cache, which holds 32 KiB. */
enum { PRODUCT_CODE_BYTES = 16 << 10 };

typedef struct {
    int bytes;     /* of a stage */
    int registers; /* of a lane */
} Usage;

static MatrixLayout layout_of(const PassTiling *tiling, const Stream *stream)
{
    const Pass *pass = tiling->pass;
    return matrix_layout(pass->ir->pool, pass->attention, stream->streamed, tiling->step_rows);
}

bool portable_copies(const PortableSchedule *s, const Stream *stream)
{
    const Target *target = s->tiling.pass->ir->target;
    if (!target_has(target, FEATURE_DIRECT_TO_LDS) || s->slice)
        return false;
    const MatrixLayout layout = layout_of(&s->tiling, stream);
    return layout.copyable && (layout.near || !target->family->vendor->buffer_descriptors);
}

/* Stream::dot_columns in the template: the columns that one product of rows takes. */
static int64_t dot_columns(const PortableSchedule *s, const Stream *stream)
{
    const Pass *pass = s->tiling.pass;
    const int depth = MAX(pass->ir->target->family->matrix.k_bytes / 2, 16);
    const int64_t whole = round_up(attention_width(pass->attention, stream->streamed), depth);
    if (!stream->dots)
        return 0;
    return s->slice ? MIN(whole, s->slice) : whole;
}

/* Stream::result_columns: those that a workgroup accumulates. */
static int64_t result_columns(const PassTiling *tiling, const Stream *stream)
{
    if (!stream->accumulates)
        return 0;
    if (tiling->parts > 1)
        return tiling->part_width;
    return round_up(attention_width(tiling->pass->attention, stream->streamed), 16);
}

static Usage stream_usage(const PortableSchedule *s, const Stream *stream)
{
    const PassTiling *tiling = &s->tiling;
    const Target *target = tiling->pass->ir->target;
    const int planes = pass_planes(tiling->pass);
    const int64_t dotted = dot_columns(s, stream), accumulated = result_columns(tiling, stream);
    const int64_t elements = tiling->step_rows * round_up(MAX(dotted, accumulated), 64);
    /* Without transposing reads, a tile that serves both products is stored both ways. */
    const bool transposed = stream->accumulates && !target_has(target, FEATURE_TRANSPOSING_READS);
    const int layouts = stream->dots && transposed && !s->slice ? 2 : 1;

    /* Registers: the next step on its way to LDS, the resident operands, and the sums. */
    const int64_t fetched =
        portable_copies(s, stream) && tiling->stages > 1
            ? 0
            : round_up(ceil_div(elements, tiling->threads), transposed ? 32 : 8);
    const int64_t staging = type_bytes(layout_of(tiling, stream).buffer->type, fetched) / 4;
    const int64_t resident = s->wave_tiles * dotted * planes * 8 / target->wave;
    const int64_t scores = stream->dots ? tiling->step_rows : 0;
    const int64_t sums = s->wave_tiles * (accumulated + scores) * 16 / target->wave;
    /* With slices, the two streams use their operands' registers one after the other. */
    return (Usage){.bytes = (int)(elements * 2 * planes * layouts),
                   .registers = (int)((resident + staging) / (s->slice ? 2 : 1) + sums)};
}

/* The operands that are on their way from LDS, or from another lane, to the products. */
static int operand_registers(const PortableSchedule *s)
{
    const Pass *pass = s->tiling.pass;
    const int planes = pass_planes(pass);
    /* On the vector unit a lane reads four columns, whose swizzled addresses take registers too,
     * and it widens its rows unless they are fp16. */
    if (!target_has(pass->ir->target, FEATURE_MATRIX_CORES))
        return 16 * planes + 16 + (pass->attention->precision == TYPE_F16 ? 8 : 16) * s->wave_tiles;
    if (target_has(pass->ir->target, FEATURE_DUPLICATED_OPERANDS))
        return 16 * planes + 16 + 8 * planes * s->wave_tiles;
    return 16 * planes;
}

bool portable_code_is_cached(const PortableSchedule *s)
{
    const PassTiling *tiling = &s->tiling;
    const Pass *pass = tiling->pass;
    const Target *target = pass->ir->target;
    if (target_has(target, FEATURE_MATRIX_CORES))
        return true;
    int64_t columns = 0;
    for (int i = 0; i < PASS_STREAMS; i++)
        columns += dot_columns(s, &pass->info->streams[i]) +
                   result_columns(tiling, &pass->info->streams[i]);
    const int64_t terms = 16 * s->wave_tiles * tiling->step_rows * columns / target->wave;
    /* A dot instruction has four bytes and two terms. Otherwise a term takes v_fma_mix_f32, which
     * has eight, or a multiply-add and a share of the widening. */
    const bool dots =
        target_has(target, FEATURE_DOT_PRODUCTS) && pass->attention->precision == TYPE_F16;
    return terms * (dots ? 2 : 8) <= PRODUCT_CODE_BYTES;
}

int portable_complete(PortableSchedule *s)
{
    PassTiling *tiling = &s->tiling;
    const Pass *pass = tiling->pass;
    const Target *target = pass->ir->target;
    const Attention *attention = pass->attention;
    tiling->resident_rows = 16 * s->waves * s->wave_tiles;
    tiling->threads = s->waves * target->wave;
    tiling->parts = (int)MAX(ceil_div(pass_result_width(pass), tiling->part_width), 1);
    s->read_ahead = target_has(target, FEATURE_DUPLICATED_OPERANDS) ? 2 : 4;

    const Usage first = stream_usage(s, &pass->info->streams[0]);
    const Usage second = stream_usage(s, &pass->info->streams[1]);
    s->stage_bytes = s->slice ? MAX(first.bytes, second.bytes) : first.bytes + second.bytes;
    if (pass->info->resident_keys) /* the streamed queries' statistics */
        s->stage_bytes +=
            (int)round_up((int64_t)4 * attention_saved_count(attention) * tiling->step_rows, 256);
    tiling->lds_bytes = s->stage_bytes * tiling->stages;

    /* The bias's gradient takes one more number for each score, and so does a bias or dropout. */
    const int scores = s->wave_tiles * tiling->step_rows * 16 / target->wave;
    const bool totals = pass_result_width(pass) == 0;
    const bool extras = attention_has_bias(attention) || attention->operands[OPERAND_SEED] ||
                        attention->operands[OPERAND_DROPOUT_MASK];
    const bool activates =
        attention->operands[OPERAND_ACTIVATION]; /* with temporaries of its own */
    return first.registers + second.registers + (totals + extras + activates) * scores +
           operand_registers(s) + OVERHEAD_REGISTERS + target->family->attention.lost_registers;
}
