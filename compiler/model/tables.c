#include "model/tables.h"

#include <string.h>

_Static_assert((int)SIZE_SYMBOL == OP_SYMBOL && (int)SIZE_GREATEST == OP_GREATEST,
               "a size's kind is its formula's operator");

typedef struct {
    const void *data;
    Slice slice;
} Run;

struct Tables {
    Arena *arena;
    const Symbol *symbols;
    Tables *first;
    GHashTable *blobs[TABLE_COUNT]; /* GBytes -> Slice */
    GArray *records[TABLE_COUNT];   /* Runs, for a blob table */
    uint64_t bulk_bytes[TABLE_COUNT];
    GArray *intervals; /* of each formula */
    GHashTable *texts, *constants, *formulas, *sizes_seen;
};

static guint formula_hash(const void *key)
{
    const FileFormula *formula = key;
    return (formula->a * 2654435761U + formula->b) * 31 + formula->op;
}

static gboolean formula_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(FileFormula)) == 0;
}

Tables *tables_new(Arena *arena, const Symbol *symbols, Tables *first)
{
    Tables *tables = ARENA_NEW(arena, Tables, 1);
    tables->arena = arena;
    tables->symbols = symbols;
    tables->first = first ? first : tables;
    for (int t = 0; t < TABLE_COUNT; t++)
        tables->records[t] =
            arena_array(arena, !table_is_blob(t) ? hgc_record_bytes[t] : sizeof(Run));
    tables->intervals = arena_array(arena, sizeof(Interval));
    tables->texts = arena_table(arena, g_str_hash, g_str_equal);
    tables->constants = arena_table(arena, g_int64_hash, g_int64_equal);
    tables->formulas = arena_table(arena, formula_hash, formula_equal);
    tables->sizes_seen = arena_table(arena, NULL, NULL);
    /* Adding these first makes a zeroed reference mean "" or 0. */
    tables_text(tables, "");
    tables_size(tables, size_constant(arena, 0));
    return tables;
}

uint32_t tables_count(const Tables *tables, TableId table)
{
    return tables->records[table]->len;
}

uint32_t tables_add(Tables *tables, TableId table, const void *record)
{
    return g_array_append_vals(tables->records[table], record, 1)->len - 1;
}

void *tables_at(Tables *tables, TableId table, uint32_t number)
{
    return tables->records[table]->data + (size_t)number * hgc_record_bytes[table];
}

Slice tables_add_blob(Tables *tables, TableId table, const void *data, size_t size)
{
    tables = tables->first;
    if (!tables->blobs[table])
        tables->blobs[table] = arena_table(tables->arena, g_bytes_hash, g_bytes_equal);
    GBytes *bytes =
        arena_own(tables->arena, g_bytes_new_static(data, size), (GDestroyNotify)g_bytes_unref);
    const Slice *known = g_hash_table_lookup(tables->blobs[table], bytes);
    if (known)
        return *known;
    Run run = {data, {(uint64_t)round_up((int64_t)tables->bulk_bytes[table], 8), size}};
    tables->bulk_bytes[table] = run.slice.offset + size;
    tables_add(tables, table, &run);
    g_hash_table_insert(tables->blobs[table], bytes,
                        ARENA_COPY(tables->arena, Slice, &run.slice, 1));
    return run.slice;
}

static bool recall(GHashTable *table, const void *key, uint32_t *number)
{
    void *value;
    if (!g_hash_table_lookup_extended(table, key, NULL, &value))
        return false;
    *number = GPOINTER_TO_UINT(value);
    return true;
}

static uint32_t remember(GHashTable *table, const void *key, uint32_t number)
{
    g_hash_table_insert(table, (void *)key, GUINT_TO_POINTER(number));
    return number;
}

TextRef tables_text(Tables *tables, const char *text)
{
    TextRef ref = FORMAT_NONE;
    if (!text || recall(tables->texts, text, &ref))
        return ref;
    ref = tables_count(tables, TABLE_TEXT);
    g_array_append_vals(tables->records[TABLE_TEXT], text, (guint)strlen(text) + 1);
    return remember(tables->texts, text, ref);
}

static Interval interval_of(const Tables *tables, SizeRef size)
{
    if (size & FORMULA_BIT)
        return g_array_index(tables->intervals, Interval, size & ~FORMULA_BIT);
    int64_t value = g_array_index(tables->records[TABLE_CONSTANTS], int64_t, size);
    return (Interval){value, value};
}

static Interval formula_interval(const Tables *tables, const FileFormula *formula)
{
    if (formula->op == OP_SYMBOL)
        return (Interval){tables->symbols[formula->a].min, tables->symbols[formula->a].max};
    return hgc_formula_bounds(formula->op, interval_of(tables, formula->a),
                              interval_of(tables, formula->b));
}

static SizeRef add_formula(Tables *tables, FileFormula formula)
{
    SizeRef ref;
    if (recall(tables->formulas, &formula, &ref))
        return ref;
    Interval interval = formula_interval(tables, &formula);
    g_array_append_val(tables->intervals, interval);
    return remember(tables->formulas, ARENA_COPY(tables->arena, FileFormula, &formula, 1),
                    tables_add(tables, TABLE_FORMULAS, &formula) | FORMULA_BIT);
}

SizeRef tables_size(Tables *tables, const Size *size)
{
    SizeRef ref = 0;
    if (!size)
        return ref;
    if (size->kind == SIZE_CONSTANT)
        return recall(tables->constants, &size->value, &ref)
                   ? ref
                   : remember(tables->constants, &size->value,
                              tables_add(tables, TABLE_CONSTANTS, &size->value));
    if (recall(tables->sizes_seen, size, &ref))
        return ref;
    FileFormula formula = {.op = size->kind};
    formula.a = size->kind == SIZE_SYMBOL ? (SizeRef)size->value : tables_size(tables, size->a);
    formula.b = tables_size(tables, size->b);
    return remember(tables->sizes_seen, size, add_formula(tables, formula));
}

int64_t tables_bound(const Tables *tables, SizeRef size)
{
    return interval_of(tables, size).high;
}

static void copy_table(char *to, const GArray *records, const FileTable *table, bool blob)
{
    if (!blob && table->count)
        memcpy(to, records->data, table->count * table->record_bytes);
    for (guint i = 0; blob && i < records->len; i++) {
        const Run *run = &g_array_index(records, Run, i);
        memcpy(to + run->slice.offset, run->data, run->slice.size);
    }
}

static void place_table(FileTable *directory, int table, uint64_t count, uint64_t *end)
{
    directory[table] =
        (FileTable){(uint64_t)round_up((int64_t)*end, 8), count, hgc_record_bytes[table]};
    *end = directory[table].offset + count * hgc_record_bytes[table];
}

GBytes *tables_finish(Tables *tables, FileHeader header, uint64_t weight_bytes)
{
    FileTable directory[TABLE_COUNT];
    uint64_t end = sizeof header + sizeof directory;
    for (int t = 0; t < TABLE_COUNT; t++)
        if (!table_is_blob(t))
            place_table(directory, t, tables->records[t]->len, &end);
    header.plan_bytes = (uint64_t)round_up((int64_t)end, 8);
    for (int t = 0; t < TABLE_COUNT; t++)
        if (table_is_blob(t) && t != TABLE_WEIGHTS)
            place_table(directory, t, tables->bulk_bytes[t], &end);
    place_table(directory, TABLE_WEIGHTS, weight_bytes, &end);
    memcpy(header.magic, FORMAT_MAGIC, sizeof header.magic);
    header.version = FORMAT_VERSION;
    header.table_count = TABLE_COUNT;
    header.file_bytes = end;

    char *file = g_malloc0(end - weight_bytes);
    memcpy(file, &header, sizeof header);
    memcpy(file + sizeof header, directory, sizeof directory);
    for (int t = 0; t < TABLE_COUNT; t++)
        copy_table(file + directory[t].offset, tables->records[t], &directory[t], table_is_blob(t));
    return g_bytes_new_take(file, end - weight_bytes);
}
