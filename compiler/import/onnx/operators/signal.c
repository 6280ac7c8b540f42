/* Windows and Fourier transforms. A transform is a product with its matrix, which suits the few
 * hundred points of an audio frame. Its sums are long and cancel, so they are taken in double. */
#include "import/onnx/operators/operators.h"

enum { HANN, HAMMING, BLACKMAN };

static void cosine_window(Call *c)
{
    static const double terms[][3] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    const int64_t size = need_integer(c, input(c, 0), "the size");
    Value *angle =
        op_scalar(c, PW_MUL, op_convert(c, op_positions(c, extent_of(size), 0), TYPE_F64),
                  2 * G_PI / ((double)size - !attribute_integer(c, "periodic", 1)));
    Value *y = known_number(c, TYPE_F64, terms[c->row->variant][0]);
    for (int i = 1; i < 3; i++)
        y = op_add(c, y,
                   op_scalar(c, PW_MUL, op_unary(c, PW_COS, op_scalar(c, PW_MUL, angle, i)),
                             terms[c->row->variant][i]));
    set_output(c, 0, cast_to(c, y, element_type(c, attribute_integer(c, "output_datatype", 1))));
}

/* x is [..., points, 1 or 2], of which `length` would make a period. Gives [..., bins, 2]. */
static Value *transform(const Call *c, Value *x, int64_t length, int64_t bins, bool inverse)
{
    const int last = x->rank - 1;
    require(c, extent_is(x->dims[last], 1) || extent_is(x->dims[last], 2),
            "the signal is %s; need a last dim of 1 or 2", shown_dims(c, x));
    /* The turns are reduced exactly, so that the angles stay small. */
    Value *turns =
        op_mul(c, op_positions(c, x->dims[last - 1], 1), op_positions(c, extent_of(bins), 0));
    turns = op_convert(c, op_map(c, PW_MOD, turns, known_integer(c, length)), TYPE_F64);
    Value *angle = op_scalar(c, PW_MUL, turns, (inverse ? 2 : -2) * G_PI / (double)length);
    Value *cosine = op_unary(c, PW_COS, angle), *sine = op_unary(c, PW_SIN, angle);
    Value *rows[] = {op_stack(c, (Value *[]){cosine, sine}, 2, 2),
                     op_stack(c, (Value *[]){op_unary(c, PW_NEG, sine), cosine}, 2, 2)};
    Value *matrix =
        op_flatten(c, op_flatten(c, op_stack(c, rows, (int)x->dims[last].max, 1), 2, 4), 0, 2);
    Value *y = op_matmul(c, op_flatten(c, x, last - 1, last + 1), matrix, TYPE_F64);
    y = op_regroup(c, y, last - 1, last, SHAPE(extent_of(bins), extent_of(2)));
    return op_convert(c, op_scalar(c, PW_DIV, y, inverse ? (double)length : 1), x->type);
}

static int64_t checked_length(const Call *c, int64_t length)
{
    require(c, length >= 1 && length <= 1 << 14, "found %" PRId64 " points; need 1 to 16,384",
            length);
    return length;
}

static void dft(Call *c)
{
    Value *x = input_of_rank(c, 0, 2, MAX_RANK), *given = attribute_or_input(c, "axis", 20, 2);
    const int axis = axis_within(c,
                                 given           ? need_integer(c, given, "the axis")
                                 : c->opset < 20 ? 1
                                                 : -2,
                                 real_input(c, 0)->rank);
    const bool inverse = attribute_integer(c, "inverse", 0),
               is_half = attribute_integer(c, "onesided", 0);
    const bool gives_reals = inverse && is_half;
    require(c, axis < x->rank - 1, "the last axis holds the real and imaginary parts");
    x = op_move_axis(c, x, axis, x->rank - 2);
    int64_t points = fixed_size(c, x->dims[x->rank - 2], "the signal's length");
    const int64_t length =
        checked_length(c, optional_input(c, 1) ? need_integer(c, input(c, 1), "dft_length")
                          : gives_reals        ? 2 * (points - 1)
                                               : points);
    points = MIN(points, gives_reals ? length / 2 + 1 : length);
    x = op_slice(c, x, x->rank - 2, extent_of(0), extent_of(points));
    if (gives_reals) { /* each bin but the first and the middle one stands for its mirror image too
                        */
        Value *twice = op_scalar(c, PW_MUL, op_positions(c, extent_of(points), 1), 2);
        x = op_select(c, op_map(c, PW_MOD, twice, known_integer(c, length)), op_add(c, x, x), x);
    }
    Value *y = transform(c, x, length, is_half && !inverse ? length / 2 + 1 : length, inverse);
    y = gives_reals ? op_part(c, y, y->rank - 1, 0, 2) : y;
    set_output(c, 0, op_move_axis(c, y, y->rank - 2, axis));
}

static void stft(Call *c)
{
    Value *x = input_of_rank(c, 0, 2, 3), *taper = optional_input(c, 2);
    x = real_input(c, 0)->rank == 2 ? op_unsqueeze(c, x, 2) : x;
    const int64_t step = need_integer(c, input(c, 1), "frame_step");
    const int64_t length = checked_length(
        c, optional_input(c, 3)
               ? need_integer(c, input(c, 3), "frame_length")
               : fixed_size(c, taper ? value_count(taper) : x->dims[1], "a frame's length"));
    require(c, step >= 1 && step <= INT32_MAX, "found a frame_step of %" PRId64, step);
    const Window window = {1, {length}, {step}, {1}, {extent_of(0)}, {extent_of(0)}};
    Value *frames =
        op_gather(c, x, 1, tap_places(c, &window, 0, window_count(c, &window, 0, x->dims[1])));
    set_output(c, 0,
               transform(c, op_mul(c, frames, op_along(c, taper, 2, 4)), length,
                         attribute_integer(c, "onesided", 1) ? length / 2 + 1 : length, false));
}

const Operator signal_operators[] = {
    {"HannWindow", cosine_window, 1, 1, "output_datatype periodic", HANN, "Known size"},
    {"HammingWindow", cosine_window, 1, 1, "output_datatype periodic", HAMMING, "Known size"},
    {"BlackmanWindow", cosine_window, 1, 1, "output_datatype periodic", BLACKMAN, "Known size"},
    {"DFT", dft, 1, 3, "axis inverse onesided", 0,
     "Known axis, and a known length of up to 16,384. Takes quadratic time, in double"},
    {"STFT", stft, 2, 4, "onesided", 0, "Known step and length. As DFT"},
    {0}};
