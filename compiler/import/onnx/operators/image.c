/* Resizing and sampling. */
#include "graph/number.h"
#include "import/onnx/operators/operators.h"

/* A scale such as 0.6 is not that as a float, and sizes and ties must come out as if it were. */
static Fraction fraction_at(const Call *c, const Value *reals, int64_t i)
{
    Fraction fraction;
    require(c, fraction_near((float)real_at(reals, i), &fraction), "found %g as a scale or a bound",
            real_at(reals, i));
    return fraction;
}

static Value *given_input(const Call *c, int i)
{
    Value *value = optional_input(c, i);
    return value && !value_is_empty(value) ? value : NULL;
}

typedef struct {
    Value *x;
    int count, axes[MAX_RANK];
    Shape sizes;
    Fraction *scales; /* for each axis; NULL if the sizes give them */
} Resizing;

static Fraction *fractions_of(const Call *c, int count, int64_t value)
{
    Fraction *fractions = ARENA_NEW(c->arena, Fraction, count);
    for (int i = 0; i < count; i++)
        fractions[i] = (Fraction){value, 1};
    return fractions;
}

static void resize_by_scales(const Call *c, Resizing *r, Value *scales)
{
    require(c, extent_is(value_count(need_known(c, scales, "the scales")), r->count),
            "need %d scales", r->count);
    r->scales = fractions_of(c, r->x->rank, 1);
    for (int i = 0; i < r->count; i++) {
        const int axis = r->axes[i];
        const Fraction scale = r->scales[axis] = fraction_at(c, scales, i);
        const Extent scaled = extent_scale(r->x->dims[axis], scale.numerator);
        require(c, scale.numerator > 0, "a scale must be positive");
        r->sizes.dims[axis] = extent_floor_div(scaled, extent_of(scale.denominator));
    }
}

static void resize_by_sizes(const Call *c, Resizing *r, Value *given)
{
    const Shape sizes = need_shape_of(c, given, "the sizes");
    const int policy =
        attribute_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    require(c, sizes.rank == r->count, "need %d sizes", r->count);
    Fraction common = {0};
    for (int i = 0; i < r->count; i++) {
        r->sizes.dims[r->axes[i]] = sizes.dims[i];
        if (!policy)
            continue;
        const Fraction own = {
            fixed_size(c, sizes.dims[i], "a size that keeps the aspect ratio"),
            fixed_size(c, r->x->dims[r->axes[i]], "a size that keeps the aspect ratio")};
        require(c,
                own.numerator > 0 && own.denominator > 0 &&
                    MAX(own.numerator, own.denominator) < 1 << 30,
                "a size is out of range");
        if (!i || (own.numerator * common.denominator < common.numerator * own.denominator) ==
                      (policy == 1))
            common = own;
    }
    r->scales = policy ? fractions_of(c, r->x->rank, 1) : NULL;
    for (int i = 0; policy && i < r->count; i++) {
        const int64_t twice = 2 * r->x->dims[r->axes[i]].factor * common.numerator;
        r->scales[r->axes[i]] = common;
        r->sizes.dims[r->axes[i]] =
            extent_of((twice + common.denominator) / (2 * common.denominator));
    }
}

static void draft_crop(Draft *draft, const Resizing *r)
{
    const Call *c = draft->call;
    Value *roi = need_known(c, given_input(c, 1), "the roi");
    require(c, extent_is(value_count(roi), 2 * (int64_t)r->count), "the roi needs %d bounds",
            2 * r->count);
    for (int side = 0; side < 2; side++) {
        Fraction *bounds = fractions_of(c, r->x->rank, side);
        for (int i = 0; i < r->count; i++)
            bounds[r->axes[i]] = fraction_at(c, roi, side * r->count + i);
        draft_option(draft, side ? OPT_CROP_END : OPT_CROP_START, r->x->rank)->fractions = bounds;
    }
    draft_input(draft, ROLE_VALUE,
                known_number(c, r->x->type, attribute_real(c, "extrapolation_value", 0)));
}

/* ONNX's tests align the corners of the unrounded size, and ONNX Runtime those of the rounded. */
static void check_whole_sizes(const Call *c, const Resizing *r)
{
    for (int i = 0; r->scales && i < r->x->rank; i++)
        require(c,
                extent_equal(extent_scale(r->x->dims[i], r->scales[i].numerator),
                             extent_scale(r->sizes.dims[i], r->scales[i].denominator)),
                "with aligned corners, a scale must give a whole size, as runtimes disagree on any "
                "other; export the model with sizes");
}

static Resizing resizing_of(const Call *c)
{
    const Integers axes = attribute_integers(c, "axes");
    Resizing r = {.x = input_of_rank(c, 0, 1, MAX_RANK), .sizes = value_shape(input(c, 0))};
    axes_within(c, axes, r.x->rank);
    r.count = axes.count ? axes.count : r.x->rank;
    for (int i = 0; i < r.count; i++)
        r.axes[i] = axes.count ? axis_within(c, axes.at[i], r.x->rank) : i;
    if (c->row->variant || c->opset < 11)
        resize_by_scales(c, &r, attribute_or_input(c, "scales", 9, 1));
    else if (given_input(c, 3))
        resize_by_sizes(c, &r, given_input(c, 3));
    else
        resize_by_scales(c, &r, given_input(c, 2));
    return r;
}

static void resize(Call *c)
{
    enum { CROP = COORDINATES_ASYMMETRIC + 1 };
    const Resizing r = resizing_of(c);
    const bool is_old = c->row->variant || c->opset < 11;
    const int mode = attribute_choice(c, "mode", "nearest linear cubic");
    int coordinates = attribute_choice(c, "coordinate_transformation_mode",
                                       "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                       "align_corners asymmetric tf_crop_and_resize");
    int rounding =
        attribute_choice(c, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    for (int i = 0; is_old && i < r.x->rank; i++) {
        coordinates = COORDINATES_ASYMMETRIC;
        rounding = NEAREST_FLOOR;
        require(c, mode || r.scales[i].numerator >= r.scales[i].denominator,
                "before opset 11, it is not defined which pixel is nearest when shrinking");
    }
    set_output(c, 0, value_new(c, r.x->type, r.sizes));
    if (value_is_empty(value_new(c, r.x->type, r.sizes)))
        return;
    Draft draft = draft_node(c, NODE_RESIZE, r.x->type);
    draft_input(&draft, ROLE_X, r.x);
    draft_dims(&draft, OPT_DIM, r.sizes);
    draft_integer(&draft, OPT_INTERPOLATION, mode);
    if (coordinates == COORDINATES_ALIGN_CORNERS || coordinates == CROP)
        check_whole_sizes(c, &r);
    else if (r.scales)
        draft_option(&draft, OPT_SCALES, r.x->rank)->fractions = r.scales;
    if (coordinates == CROP)
        draft_crop(&draft, &r);
    else
        draft_integer(&draft, OPT_COORDINATES, coordinates);
    if (mode == INTERPOLATE_NEAREST) {
        draft_integer(&draft, OPT_NEAREST_MODE, rounding);
    } else {
        draft_integer(&draft, OPT_ANTIALIAS, attribute_integer(c, "antialias", 0) != 0);
        draft_integer(&draft, OPT_EXCLUDE_OUTSIDE, attribute_integer(c, "exclude_outside", 0) != 0);
    }
    if (mode == INTERPOLATE_CUBIC)
        draft_option(&draft, OPT_CUBIC_COEFFICIENT, 0)->real =
            attribute_real(c, "cubic_coeff_a", -0.75);
    set_output(c, 0, draft_result(&draft, ROLE_Y, r.x->type));
}

static void grid_sample(Call *c)
{
    static const Interpolation modes[] = {INTERPOLATE_LINEAR, INTERPOLATE_LINEAR,
                                          INTERPOLATE_NEAREST, INTERPOLATE_CUBIC,
                                          INTERPOLATE_CUBIC};
    Draft draft = draft_node(c, NODE_GRID_SAMPLE, real_input(c, 1)->type);
    draft_input(&draft, ROLE_X, input(c, 0));
    draft_input(&draft, ROLE_GRID, input(c, 1));
    draft_integer(&draft, OPT_INTERPOLATION,
                  modes[attribute_choice(c, "mode", "linear bilinear nearest cubic bicubic")]);
    draft_integer(&draft, OPT_GRID_PADDING,
                  attribute_choice(c, "padding_mode", "zeros border reflection"));
    draft_integer(&draft, OPT_ALIGN_CORNERS, attribute_integer(c, "align_corners", 0) != 0);
    set_output(c, 0, draft_result(&draft, ROLE_Y, input(c, 0)->type));
}

static void affine_grid(Call *c)
{
    Value *theta = op_widen(c, input_of_rank(c, 0, 3, 3));
    const Shape size = need_shape_of(c, input(c, 1), "the size");
    const int spatial = size.rank - 2;
    const bool aligns = attribute_integer(c, "align_corners", 0);
    require(c,
            spatial >= 1 && extent_is(theta->dims[1], spatial) &&
                extent_is(theta->dims[2], spatial + 1),
            "theta is %s, which does not suit the size", shown_dims(c, theta));
    for (int i = 0; i < spatial; i++)
        theta = op_unsqueeze(c, theta, 1);
    Value *grid = op_pick(c, theta, spatial + 2, spatial);
    for (int i = 0; i < spatial; i++) {
        const Extent count = size.dims[size.rank - 1 - i];
        Value *place = op_convert(c, op_positions(c, count, i + 1), theta->type);
        Value *span = op_convert(
            c, size_scalar(c, extent_greatest(extent_plus(count, -aligns), ONE)), theta->type);
        place =
            op_map(c, PW_DIV, op_scalar(c, PW_ADD, op_scalar(c, PW_MUL, place, 2), !aligns), span);
        grid = op_add(c, grid,
                      op_mul(c, op_scalar(c, PW_SUB, place, 1), op_pick(c, theta, spatial + 2, i)));
    }
    set_output(c, 0, op_convert(c, grid, input(c, 0)->type));
}

static void roi_align(Call *c)
{
    const char *modes =
        c->opset < 16 ? "output_half_pixel half_pixel" : "half_pixel output_half_pixel";
    const int64_t size[] = {attribute_count(c, "output_height", 1),
                            attribute_count(c, "output_width", 1)};
    Draft draft = draft_node(c, NODE_ROI_ALIGN, real_input(c, 0)->type);
    draft_input(&draft, ROLE_X, input(c, 0));
    draft_input(&draft, ROLE_BOXES, input(c, 1));
    draft_input(&draft, ROLE_INDICES, input(c, 2));
    draft_integers(&draft, OPT_OUTPUT_SIZE, size, 2);
    draft_integer(&draft, OPT_ROI_MODE,
                  attribute_choice(c, "mode", "avg max") ? REDUCE_MAX : REDUCE_AVG);
    draft_integer(&draft, OPT_SAMPLING_RATIO, MAX(attribute_integer(c, "sampling_ratio", 0), 0));
    draft_integer(&draft, OPT_ALIGNED,
                  attribute_choice(c, "coordinate_transformation_mode", modes) == (c->opset < 16));
    draft_option(&draft, OPT_SPATIAL_SCALE, 0)->real = attribute_real(c, "spatial_scale", 1);
    set_output(c, 0, draft_result(&draft, ROLE_Y, input(c, 0)->type));
}

const Operator image_operators[] = {
    {"Resize", resize, 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     false, "Known roi, scales and sizes. With aligned corners, scales must give whole sizes"},
    {"Upsample", resize, 1, 2, "mode scales", true, "Known scales"},
    {"GridSample", grid_sample, 2, 2, "align_corners mode padding_mode", 0, ""},
    {"com.microsoft.GridSample", grid_sample, 2, 2, "align_corners mode padding_mode", 0, ""},
    {"AffineGrid", affine_grid, 2, 2, "align_corners", 0, "Known size"},
    {"RoiAlign", roi_align, 3, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     0, "Mode max needs a sampling_ratio"},
    {0}};
