/* A node's options, each read as the node table says. */
#include "import/json/reader.h"

#include <math.h>
#include <string.h>

/* Reads one item of a list into `to`. */
typedef bool ItemReader(Reader *reader, const OptionInfo *info, const Json *json, void *to);

static bool read_integer_item(Reader *reader, const OptionInfo *info, const Json *json, void *to)
{
    return read_integer(reader, json, info->min, info->max, to);
}

static bool read_byte(Reader *reader, const OptionInfo *info, const Json *json, void *to)
{
    int64_t value = 0;
    bool good = read_integer_item(reader, info, json, &value);
    *(uint8_t *)to = (uint8_t)value;
    return good;
}

static bool read_fraction(Reader *reader, const OptionInfo *info, const Json *json, void *to)
{
    Fraction *fraction = to;
    fraction->denominator = 1;
    if (json->kind == JSON_NUMBER &&
        json_digits(json->text, &fraction->numerator) != DIGITS_FRACTIONAL)
        return read_integer_item(reader, info, json, &fraction->numerator);
    if (json->kind != JSON_ARRAY || json->count != 2)
        return wrong_value(reader, json, "a whole number, or [numerator, denominator]");
    if (!read_integer_item(reader, info, &json->items[0], &fraction->numerator) ||
        !read_integer(reader, &json->items[1], 1, info->max, &fraction->denominator))
        return false;
    int64_t common = gcd(fraction->numerator, fraction->denominator);
    *fraction = (Fraction){fraction->numerator / common, fraction->denominator / common};
    return true;
}

static bool read_dim(Reader *reader, const OptionInfo *info, const Json *json, void *to)
{
    (void)info;
    return read_extent(reader, json, -1, to);
}

static bool read_size(Reader *reader, const OptionInfo *info, const Json *json, void *to)
{
    (void)info;
    return read_extent(reader, json, -MAX_TENSOR_SIZE, to);
}

static bool read_range(Reader *reader, const OptionInfo *info, const Json *json, void *to)
{
    (void)info;
    Extent *range = to;
    range[0] = extent_of(0);
    range[1] = extent_of(-1);
    if (json->kind == JSON_NULL)
        return true;
    if (json->kind != JSON_ARRAY || json->count != 2)
        return wrong_value(reader, json, "[start, end], or null for the whole dim");
    return read_extent(reader, &json->items[0], 0, &range[0]) &&
           (json->items[1].kind == JSON_NULL || read_extent(reader, &json->items[1], 0, &range[1]));
}

static bool read_list(Reader *reader, const OptionInfo *info, const Json *json, Option *option)
{
    static const struct {
        ItemReader *read;
        size_t size;
        int most;
        bool may_be_single;
    } lists[] = {
        [VALUE_INTEGERS] = {read_integer_item, sizeof(int64_t), MAX_RANK, true},
        [VALUE_FRACTIONS] = {read_fraction, sizeof(Fraction), MAX_RANK, true},
        [VALUE_DIMS] = {read_dim, sizeof(Extent), MAX_RANK, false},
        [VALUE_SIZES] = {read_size, sizeof(Extent), MAX_RANK, true},
        [VALUE_RANGES] = {read_range, 2 * sizeof(Extent), MAX_RANK, false},
        [VALUE_BYTES] = {read_byte, 1, INT32_MAX, false},
    };
    const bool is_one =
        json->kind == JSON_NUMBER || (json->kind == JSON_STRING && info->kind == VALUE_SIZES);
    option->is_list = !is_one || !lists[info->kind].may_be_single;
    if (option->is_list && !need_list(reader, json, lists[info->kind].most, "on rank"))
        return false;
    option->count = option->is_list ? json->count : 1;
    uint8_t *items = arena_alloc(reader->arena, (size_t)option->count + 1, lists[info->kind].size);
    option->bytes = items; /* this sets every pointer in the union */
    for (int i = 0; i < option->count; i++, items += lists[info->kind].size)
        if (!lists[info->kind].read(reader, info, option->is_list ? &json->items[i] : json, items))
            return false;
    return true;
}

static bool read_real(Reader *reader, const Json *json, Option *option)
{
    Number number = {0};
    if (!read_number(reader, json, &number))
        return false;
    option->real = number.real;
    bool is_clip = option->key == OPT_LOWER_CLIP || option->key == OPT_UPPER_CLIP;
    return (is_clip ? !isnan(number.real) : isfinite(number.real)) ||
           wrong_value(reader, json, "a finite number");
}

bool read_option(Reader *reader, Node *node, OptionKey key, const Json *json)
{
    const OptionInfo *info = &option_info[key];
    if (info->kind == VALUE_IGNORED)
        return true;
    Option *option = node_add_option(reader->graph, node, (int)key, &json->place);
    bool flag = false, good;
    int value = 0;
    switch (info->kind) {
    case VALUE_FLAG:
        good = read_flag(reader, json, &flag);
        option->integer = flag;
        return good;
    case VALUE_ENUM:
        good = read_enum(reader, json, info->names, &value);
        option->integer = value;
        return good;
    case VALUE_INTEGER:
        return read_integer(reader, json, info->min, info->max, &option->integer);
    case VALUE_REAL:
        return read_real(reader, json, option);
    case VALUE_TEXT:
        return read_text(reader, json, &option->text);
    case VALUE_NO_PEERS:
        return (json->kind == JSON_ARRAY && !json->count) ||
               diag_error(reader->diag, &json->place,
                          "statistics across devices are not supported; peer_stats must be []");
    default:
        return read_list(reader, info, json, option);
    }
}

OptionKey find_option(NodeKind kind, const char *name)
{
    const OptionKey *key = node_info[kind].options;
    while (*key && strcmp(option_info[*key].key, name) != 0 &&
           g_strcmp0(option_info[*key].alias, name) != 0)
        key++;
    return *key;
}
