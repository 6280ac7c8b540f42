#include "graph/names.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_COMPARED = 48, MOST_SHOWN = 120, MOST_SUGGESTIONS = 64, SLIP = 2, SHORTEST_WORD = 3 };

#define POINTWISE_NAME(constant, json, operands) {json, PW_##constant},
#define POINTWISE_OPERANDS(constant, json, operands) operands,
#define ROLE_NAME(constant, json) json,

/* clang-format off */
const Name pointwise_names[] = {
    POINTWISE_MODES(POINTWISE_NAME)
    /* cuDNN's and cuTENSOR's spellings, and the activations without "_fwd". */
    {"max", PW_MAX}, {"min", PW_MIN}, {"rcp", PW_RECIPROCAL}, {"conj", PW_IDENTITY},
    {"relu", PW_RELU_FWD}, {"sigmoid", PW_SIGMOID_FWD}, {"tanh", PW_TANH_FWD}, {"elu", PW_ELU_FWD},
    {"gelu", PW_GELU_FWD}, {"gelu_approx_tanh", PW_GELU_APPROX_TANH_FWD}, {"swish", PW_SWISH_FWD},
    {"softplus", PW_SOFTPLUS_FWD}, {"soft_plus", PW_SOFTPLUS_FWD}, {0}};

const Name reduction_names[] = {
    {"add", REDUCE_ADD}, {"mul", REDUCE_MUL}, {"min", REDUCE_MIN}, {"max", REDUCE_MAX},
    {"amax", REDUCE_AMAX}, {"avg", REDUCE_AVG}, {"norm1", REDUCE_NORM1}, {"norm2", REDUCE_NORM2},
    {"mul_no_zeros", REDUCE_MUL_NO_ZEROS}, {0}};

const Name resample_names[] = {
    {"maxpool", RESAMPLE_MAXPOOL},
    {"avgpool_include_padding", RESAMPLE_AVGPOOL_INCLUDE_PADDING},
    {"avgpool_exclude_padding", RESAMPLE_AVGPOOL_EXCLUDE_PADDING},
    {"nearest", RESAMPLE_NEAREST}, {"bilinear", RESAMPLE_BILINEAR}, {0}};

const Name padding_names[] = {
    {"zero_pad", PAD_ZERO}, {"neg_inf_pad", PAD_NEG_INF}, {"edge_val_pad", PAD_EDGE},
    {"padding_not_set", PAD_ZERO}, {0}};

const Name combine_names[] = {
    {"replace", COMBINE_REPLACE}, {"add", COMBINE_ADD}, {"mul", COMBINE_MUL}, {"min", COMBINE_MIN},
    {"max", COMBINE_MAX}, {0}};

const Name interpolation_names[] = {
    {"nearest", INTERPOLATE_NEAREST}, {"linear", INTERPOLATE_LINEAR}, {"cubic", INTERPOLATE_CUBIC},
    {0}};

const Name coordinates_names[] = {
    {"half_pixel", COORDINATES_HALF_PIXEL},
    {"half_pixel_symmetric", COORDINATES_HALF_PIXEL_SYMMETRIC},
    {"pytorch_half_pixel", COORDINATES_PYTORCH_HALF_PIXEL},
    {"align_corners", COORDINATES_ALIGN_CORNERS}, {"asymmetric", COORDINATES_ASYMMETRIC}, {0}};

const Name nearest_names[] = {
    {"round_prefer_floor", NEAREST_PREFER_FLOOR}, {"round_prefer_ceil", NEAREST_PREFER_CEIL},
    {"floor", NEAREST_FLOOR}, {"ceil", NEAREST_CEIL}, {0}};

const Name grid_padding_names[] = {
    {"zeros", GRID_ZEROS}, {"border", GRID_BORDER}, {"reflection", GRID_REFLECTION}, {0}};

const Name roi_names[] = {{"avg", REDUCE_AVG}, {"max", REDUCE_MAX}, {0}};
const Name conv_mode_names[] = {{"cross_correlation", 0}, {"convolution", 1}, {"unset", 0}, {0}};
const Name diagonal_names[] = {{"top_left", 0}, {"bottom_right", 1}, {0}};
const Name reshape_mode_names[] = {{"logical", 0}, {0}};

const Name layout_names[] = {
    {"row_major", LAYOUT_ROW_MAJOR}, {"column_major", LAYOUT_COLUMN_MAJOR},
    {"channels_last", LAYOUT_CHANNELS_LAST}, {"bshd", LAYOUT_TOKEN_MAJOR},
    {"bhsd", LAYOUT_ROW_MAJOR}, {"ncw", LAYOUT_ROW_MAJOR}, {"ncl", LAYOUT_ROW_MAJOR},
    {"nchw", LAYOUT_ROW_MAJOR}, {"ncdhw", LAYOUT_ROW_MAJOR}, {"nwc", LAYOUT_CHANNELS_LAST},
    {"nlc", LAYOUT_CHANNELS_LAST}, {"nhwc", LAYOUT_CHANNELS_LAST}, {"ndhwc", LAYOUT_CHANNELS_LAST},
    {0}};

const Name type_aliases[] = {
    {"float16", TYPE_F16}, {"float32", TYPE_F32}, {"float64", TYPE_F64}, {"bool", TYPE_BOOL}, {0}};
/* clang-format on */

const char *const role_names[ROLE_COUNT] = {ROLES(ROLE_NAME)};
const int pointwise_operands[PW_COUNT] = {POINTWISE_MODES(POINTWISE_OPERANDS)};

const char *name_of(const Name *names, int value)
{
    while (names->name && names->value != value)
        names++;
    return names->name;
}

const Name *name_find(const Name *names, const char *text)
{
    for (; names->name; names++)
        if (!g_ascii_strcasecmp(names->name, text))
            return names;
    return NULL;
}

bool type_find(const char *text, DataType *type)
{
    for (int t = 0; t < TYPE_COUNT; t++) {
        if (!g_ascii_strcasecmp(type_info[t].json, text)) {
            *type = (DataType)t;
            return true;
        }
    }
    const Name *alias = name_find(type_aliases, text);
    if (alias)
        *type = (DataType)alias->value;
    return alias;
}

static int edit_distance(const char *a, const char *b)
{
    int a_size = (int)strnlen(a, MOST_COMPARED), b_size = (int)strnlen(b, MOST_COMPARED);
    int row[MOST_COMPARED + 1];
    for (int j = 0; j <= MOST_COMPARED; j++)
        row[j] = j;
    for (int i = 1; i <= a_size; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= b_size; j++) {
            int replace = diagonal + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_size];
}

static int longest_shared_run(const char *a, const char *b)
{
    int longest = 0, a_size = (int)strnlen(a, MOST_COMPARED);
    for (int i = 0; i < a_size; i++)
        for (const char *at = b; at < b + MOST_COMPARED && *at; at++)
            while (i + longest < a_size && !g_ascii_strncasecmp(a + i, at, (gsize)longest + 1))
                longest++;
    return longest;
}

void nearest_offer(Nearest *nearest, const char *name)
{
    if (nearest->best && nearest->reported > MOST_SUGGESTIONS)
        return;
    int distance = edit_distance(nearest->text, name);
    int shared = longest_shared_run(nearest->text, name);
    int rank = distance - (shared >= SHORTEST_WORD ? 2 * shared : 0);
    if (distance <= SLIP && 2 * distance < (int)strnlen(name, MOST_COMPARED) + SLIP)
        rank = distance - 3 * MOST_COMPARED;
    if (!nearest->best || rank < nearest->rank) {
        nearest->best = name;
        nearest->distance = distance;
        nearest->rank = rank;
    }
}

/* Format characters include those that reverse the direction of text. */
static bool must_escape(gunichar c)
{
    if (c < 0x7f)
        return c < ' ';
    GUnicodeType type = g_unichar_type(c);
    return type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
           type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

const char *text_shown(Arena *arena, const char *text)
{
    g_autoptr(GString) out = g_string_new("");
    for (int count = 0; *text && count < MOST_SHOWN; text = g_utf8_next_char(text), count++) {
        gunichar c = g_utf8_get_char(text);
        if (must_escape(c))
            g_string_append_printf(out, "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
    }
    return arena_printf(arena, "%s%s", out->str, *text ? "..." : "");
}

const char *tensor_label(Arena *arena, const Tensor *tensor)
{
    if (*tensor->name)
        return arena_printf(arena, "\"%s\"", text_shown(arena, tensor->name));
    return arena_printf(arena, "uid %" PRId64, tensor->uid);
}

const char *extents_text(const Graph *graph, const Extent *extents, int count)
{
    g_autoptr(GString) out = g_string_new("");
    for (int i = 0; i < count; i++) {
        g_string_append(out, i ? ", " : "");
        extent_print(out, extents[i]);
    }
    return arena_printf(graph->arena, "[%s]", out->str);
}
