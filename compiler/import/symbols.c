/* The table of symbols and their ranges. */
#include "import/symbol_table.h"

#include "graph/names.h"
#include "graph/sizes.h"

#include <string.h>

typedef struct {
    Symbol symbol;
    int number;             /* in the graph, once a size uses it; else -1 */
    int override;           /* which --dim names it, if one does */
    const char *definition; /* a size, if --dim makes the name stand for one */
    bool is_used, is_overridden, is_faulty, is_being_read;
} DeclaredSymbol;

SymbolTable *symbols_new(Graph *graph, Diag *diag)
{
    SymbolTable table = {graph, diag, arena_table(graph->arena, g_str_hash, g_str_equal),
                         arena_array(graph->arena, sizeof(Requirement))};
    return ARENA_COPY(graph->arena, SymbolTable, &table, 1);
}

bool symbol_name_is_valid(const char *name)
{
    enum { LONGEST = 63 };
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
    return length && length <= LONGEST && !name[length] && !g_ascii_isdigit(*name);
}

static DeclaredSymbol *declare(SymbolTable *table, const char *name)
{
    DeclaredSymbol *declared = g_hash_table_lookup(table->declared, name);
    if (!declared) {
        declared = ARENA_NEW(table->graph->arena, DeclaredSymbol, 1);
        declared->symbol.name = arena_printf(table->graph->arena, "%s", name);
        declared->number = -1;
        g_hash_table_insert(table->declared, (void *)declared->symbol.name, declared);
    }
    return declared;
}

void symbols_declare(SymbolTable *table, const char *name, const Symbol *range)
{
    DeclaredSymbol *declared = declare(table, name);
    declared->is_faulty = !range;
    if (range)
        declared->symbol =
            (Symbol){declared->symbol.name, range->min, range->max, MAX(range->typical, 1)};
}

/* Whether the text is a size of other symbols, such as "past + length". */
static bool is_definition(const char *text)
{
    return !strchr(text, ':') && strpbrk(text, G_CSET_a_2_z G_CSET_A_2_Z) &&
           (!g_ascii_isdigit(*text) || strpbrk(text, "+-*/"));
}

/* NAME=VALUE, NAME=MIN:MAX, NAME=MIN:MAX:TYPICAL or NAME=SIZE. */
static bool apply_override(SymbolTable *table, const char *text, int number)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_auto(GStrv) sides = g_strsplit(valid, "=", 2);
    g_auto(GStrv) parts = g_strsplit(g_strv_length(sides) == 2 ? sides[1] : "", ":", -1);
    int count = (int)g_strv_length(parts);
    int64_t values[3] = {0};
    bool good = count >= 1 && count <= 3 && symbol_name_is_valid(sides[0]);
    const bool defines = good && is_definition(sides[1]);
    for (int i = 0; good && !defines && i < count; i++)
        good = g_ascii_string_to_signed(parts[i], 10, 0, INT32_MAX, &values[i], NULL);
    int64_t min = values[0], max = count > 1 ? values[1] : min;
    if (!good || min > max || (count == 3 && (values[2] < min || values[2] > max)))
        return diag_fail(table->diag, STATUS_USAGE,
                         "--dim %s: need NAME=VALUE, NAME=MIN:MAX or NAME=MIN:MAX:TYPICAL, with "
                         "0 <= MIN <= TYPICAL <= MAX < 2^31",
                         text_shown(table->graph->arena, valid));
    DeclaredSymbol *declared = declare(table, sides[0]);
    if (declared->is_overridden)
        return diag_fail(table->diag, STATUS_USAGE,
                         "--dim gives \"%s\" twice; for a range and a size within it, write "
                         "%s=MIN:MAX:TYPICAL",
                         sides[0], sides[0]);
    int64_t typical = declared->symbol.typical ? declared->symbol.typical : max;
    declared->symbol = (Symbol){declared->symbol.name, min, max,
                                MAX(count == 3 ? values[2] : CLAMP(typical, min, max), 1)};
    declared->definition = defines ? arena_printf(table->graph->arena, "%s", sides[1]) : NULL;
    declared->is_overridden = true;
    declared->override = number;
    return true;
}

bool symbols_override(SymbolTable *table, const char *const *dims)
{
    for (int i = 0; dims && dims[i]; i++)
        if (!apply_override(table, dims[i], i))
            return false;
    return true;
}

bool symbols_has_range(const SymbolTable *table, const char *name)
{
    const DeclaredSymbol *declared = g_hash_table_lookup(table->declared, name);
    return declared && !declared->is_faulty;
}

bool symbols_is_used(const SymbolTable *table, const char *name)
{
    const DeclaredSymbol *declared = g_hash_table_lookup(table->declared, name);
    return declared && declared->is_used;
}

void symbols_check_overrides(const SymbolTable *table, bool *used)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->declared);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const DeclaredSymbol *declared = value;
        if (declared->is_overridden && used)
            used[declared->override] |= declared->is_used;
        else if (declared->is_overridden && !declared->is_used)
            diag_error(table->diag, NULL, "--dim names \"%s\", but no size in the graph does",
                       declared->symbol.name);
    }
}

static bool use_definition(SymbolTable *table, const Place *place, DeclaredSymbol *declared,
                           Extent *size)
{
    if (declared->is_being_read)
        return diag_fail(table->diag, STATUS_USAGE, "--dim defines \"%s\" by itself",
                         declared->symbol.name);
    declared->is_being_read = true;
    declared->is_faulty = !symbols_parse(table, place, declared->definition, size);
    declared->is_being_read = false;
    return !declared->is_faulty;
}

bool symbols_use(SymbolTable *table, const Place *place, const char *name, Extent *size)
{
    Graph *graph = table->graph;
    DeclaredSymbol *declared = g_hash_table_lookup(table->declared, name);
    if (!declared) {
        symbols_declare(table, name, NULL);
        return diag_error(table->diag, place,
                          "\"%s\" has no range; give it one under \"symbols\", or with --dim "
                          "%s=MIN:MAX",
                          name, name);
    }
    if (declared->is_faulty)
        return false;
    declared->is_used = true;
    if (declared->definition)
        return use_definition(table, place, declared, size);
    if (declared->symbol.min == declared->symbol.max) {
        *size = extent_of(declared->symbol.min);
        return true;
    }
    if (declared->number < 0) {
        if (graph->symbol_count == MAX_SYMBOLS)
            return diag_error(table->diag, place, "\"%s\" is past the limit of %d symbolic dims",
                              name, MAX_SYMBOLS);
        declared->number = graph->symbol_count++;
        graph->symbols[declared->number] = declared->symbol;
    }
    *size = extent_symbol(declared->number, &declared->symbol);
    return true;
}

bool symbols_settle_typical(SymbolTable *table)
{
    Graph *graph = table->graph;
    Symbol symbols[MAX_SYMBOLS];
    int64_t typical[MAX_SYMBOLS] = {0};
    if (!graph->requirement_count)
        return true;
    for (int s = 0; s < graph->symbol_count; s++)
        typical[s] = (symbols[s] = graph->symbols[s]).typical;
    const Requirement *broken = graph_meet_requirements(graph, typical);
    if (broken)
        return diag_error(table->diag, NULL,
                          "the symbols' typical values break \"%s\"; give some that meet it",
                          broken->text);
    for (int s = 0; s < graph->symbol_count; s++)
        symbols[s].typical = typical[s];
    graph_set_symbols(graph, symbols);
    return true;
}
