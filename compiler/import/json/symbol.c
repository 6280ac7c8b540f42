/* "symbols" and "requires", and sizes. */
#include "import/json/reader.h"

static bool read_range(Reader *reader, const Json *json, Symbol *symbol)
{
    static const char *const keys[] = {"min", "max", "typical", NULL};
    if (!symbol_name_is_valid(json->key))
        return diag_error(reader->diag, &json->place,
                          "a symbol's name is up to 63 letters, digits and _, and no digit first");
    if (!json_get(json, "max"))
        return wrong_value(reader, json, "a range, such as {\"min\": 1, \"max\": 256}");
    if (!check_keys(reader, json, keys))
        return false;
    symbol->min = 1;
    if (!read_integer(reader, json_get(json, "min"), 0, INT32_MAX, &symbol->min) ||
        !read_integer(reader, json_get(json, "max"), symbol->min, INT32_MAX, &symbol->max))
        return false;
    symbol->typical = symbol->max;
    return read_integer(reader, json_get(json, "typical"), symbol->min, symbol->max,
                        &symbol->typical);
}

bool declare_symbols(Reader *reader, const Json *symbols, const char *const *overrides)
{
    if (symbols && !need_kind(reader, symbols, JSON_OBJECT))
        return false;
    for (int i = 0; symbols && i < symbols->count; i++) {
        const Json *json = &symbols->items[i];
        Symbol range = {0};
        /* A symbol's name may start with _ too. */
        if (!member_is_ignored(json) || (symbol_name_is_valid(json->key) && json_get(json, "max")))
            symbols_declare(reader->symbols, json->key,
                            read_range(reader, json, &range) ? &range : NULL);
    }
    return symbols_override(reader->symbols, overrides);
}

void read_requirements(Reader *reader, const Json *list)
{
    if (!list || !need_kind(reader, list, JSON_ARRAY))
        return;
    JSON_EACH (item, list)
        if (need_kind(reader, item, JSON_STRING))
            symbols_require(reader->symbols, &item->place, item->text);
}

bool read_extent(Reader *reader, const Json *json, int64_t min, Extent *extent)
{
    int64_t value = 0;
    if (json->kind != JSON_STRING || reader->is_cudnn) {
        if (!read_integer(reader, json, min, MAX_TENSOR_SIZE, &value))
            return false;
        *extent = extent_of(value);
        return true;
    }
    /* Where a negative number has a meaning of its own, a formula must not come to one. */
    return symbols_parse(reader->symbols, &json->place, json->text, extent) &&
           (min < -1 || extent->factor >= 0 ||
            wrong_value(reader, json, "a size that is not negative"));
}
