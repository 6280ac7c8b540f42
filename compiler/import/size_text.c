/* Sizes that are written as text:
 *
 *     sum     = product {("+" | "-") product}
 *     product = factor {("*" | "/" | "%") factor}
 *     factor  = number | symbol | "-" factor | "(" sum ")" | ("min" | "max") "(" sum {"," sum} ")"
 *
 * As in Python, a quotient rounds down, and "//" is the same as "/". */
#include "import/symbol_table.h"

#include "graph/names.h"

#include <string.h>

enum { MOST_NESTING = 64, MOST_REQUIREMENTS = 64, MOST_CHARACTERS = 1 << 16 };

typedef struct {
    SymbolTable *table;
    const Place *place;
    const char *text, *next;
    int nesting;
} Parser;

static bool refuse(const Parser *p, const char *need)
{
    return diag_error(p->table->diag, p->place, "found \"%s\"; need %s",
                      text_shown(p->table->graph->arena, p->text), need);
}

static bool malformed(const Parser *p)
{
    return refuse(p, "a size, a name, or a formula such as \"4*batch\" or \"(height + 1)/2\"");
}

static bool take(Parser *p, const char *token)
{
    p->next += strspn(p->next, " \t");
    if (!g_str_has_prefix(p->next, token))
        return false;
    p->next += strlen(token);
    return true;
}

static bool within_limits(const Parser *p, Extent size)
{
    const Bounds bounds = extent_bounds(size);
    if (bounds.high > MAX_TENSOR_SIZE || bounds.low < -MAX_TENSOR_SIZE)
        return refuse(p, "a size that does not overflow: at most 2^60");
    return (extent_length(size) <= MAX_EXTENT_LENGTH && p->next - p->text <= MOST_CHARACTERS) ||
           refuse(p, "a shorter formula");
}

static bool parse_sum(Parser *p, Extent *size);

static bool parse_extreme(Parser *p, Extent (*pick)(Extent, Extent), Extent *size)
{
    if (!parse_sum(p, size))
        return false;
    for (Extent other = {0}; take(p, ",");)
        if (!parse_sum(p, &other) || !within_limits(p, *size = pick(*size, other)))
            return false;
    return take(p, ")") || malformed(p);
}

static bool parse_factor(Parser *p, Extent *size)
{
    const bool negated = take(p, "-");
    bool good;
    if (take(p, "(")) {
        good = parse_sum(p, size) && (take(p, ")") || malformed(p));
    } else {
        g_autofree char *word =
            g_strndup(p->next, strspn(p->next, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"));
        const bool least = g_ascii_strcasecmp(word, "min") == 0;
        gint64 number;
        p->next += strlen(word);
        if ((least || g_ascii_strcasecmp(word, "max") == 0) && take(p, "("))
            good = parse_extreme(p, least ? extent_least : extent_greatest, size);
        else if ((good = g_ascii_string_to_signed(word, 10, 0, INT64_MAX, &number, NULL)))
            *size = extent_of(number);
        else
            good = symbol_name_is_valid(word) ? symbols_use(p->table, p->place, word, size)
                                              : malformed(p);
    }
    if (good && negated)
        *size = extent_sub(extent_of(0), *size);
    return good && within_limits(p, *size);
}

static bool parse_product(Parser *p, Extent *size)
{
    if (!parse_factor(p, size))
        return false;
    while (take(p, "*") || take(p, "//") || take(p, "/") || take(p, "%")) {
        const char sign = p->next[-1];
        Extent other = {0};
        if (!parse_factor(p, &other))
            return false;
        if (sign != '*' && (other.factor < 1 || extent_bounds(other).low < 1))
            return refuse(p, "a divisor that is always at least 1");
        if (sign == '*')
            *size = extent_mul(*size, other);
        else if (sign == '/')
            *size = extent_floor_div(*size, other);
        else
            *size = extent_mod(*size, other);
        if (!within_limits(p, *size))
            return false;
    }
    return true;
}

static bool parse_sum(Parser *p, Extent *size)
{
    if (++p->nesting > MOST_NESTING)
        return refuse(p, "a formula with fewer brackets inside each other");
    if (!parse_product(p, size))
        return false;
    while (take(p, "+") || take(p, "-")) {
        const int sign = p->next[-1] == '+' ? 1 : -1;
        Extent other = {0};
        if (!parse_product(p, &other) ||
            !within_limits(p, *size = extent_add(*size, extent_scale(other, sign))))
            return false;
    }
    p->nesting--;
    return true;
}

bool symbols_parse(SymbolTable *table, const Place *place, const char *text, Extent *size)
{
    Parser parser = {table, place, text, text, 0};
    return parse_sum(&parser, size) && (!*parser.next || malformed(&parser));
}

bool symbols_require(SymbolTable *table, const Place *place, const char *text)
{
    static const struct {
        const char *sign;
        bool reversed, strict;
    } signs[] = {{"<=", false, false}, {">=", true, false}, {"<", false, true}, {">", true, true}};
    Graph *graph = table->graph;
    Parser parser = {table, place, text, text, 0}, *p = &parser;
    const int symbol_count = graph->symbol_count;
    Extent sides[2] = {0};
    size_t i = 0;
    if (!parse_sum(p, &sides[0]))
        return false;
    while (i < G_N_ELEMENTS(signs) && !take(p, signs[i].sign))
        i++;
    if (i < G_N_ELEMENTS(signs) && !parse_sum(p, &sides[1]))
        return false;
    if (i == G_N_ELEMENTS(signs) || *p->next)
        return refuse(p, "one comparison by <=, <, >= or >, such as \"past + length <= 4096\"");
    if (graph->symbol_count > symbol_count)
        return refuse(p, "a comparison of symbols that the graph's sizes use");

    const Requirement made = {extent_plus(sides[signs[i].reversed], signs[i].strict),
                              sides[!signs[i].reversed], arena_printf(graph->arena, "%s", text)};
    if (extent_at_most(extent_plus(made.greater, 1), made.lesser))
        return refuse(p, "a comparison that some sizes in range meet");
    if (extent_at_most(made.lesser, made.greater))
        return true;
    if (graph->requirement_count == MOST_REQUIREMENTS)
        return diag_error(table->diag, place, "this is past the limit of %d requirements",
                          MOST_REQUIREMENTS);
    graph->requirements = (void *)g_array_append_val(table->requirements, made)->data;
    graph->requirement_count++;
    return true;
}
