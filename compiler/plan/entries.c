#include "plan/entries.h"

#include "base/file.h"
#include "graph/names.h"

Compiled *entry_new(const char *label)
{
    Compiled *entry = g_new0(Compiled, 1);
    entry->arena = arena_new();
    entry->label = label;
    return entry;
}

/* With several entries, `used_by_any` has a flag for each --dim, and the entry keeps only those
 * that it uses. */
static bool read_entry(Compiled *entry, const GraphSource *source, const CompileOptions *options,
                       bool *used_by_any, Diag *diag)
{
    ReadOptions read = options->read;
    int dim_count = read.dims ? (int)g_strv_length((char **)read.dims) : 0;
    if (used_by_any)
        read.dims_used = ARENA_NEW(entry->arena, bool, dim_count);
    if (source->path)
        read.path = file_if_regular(source->path);
    GString *plain = arena_text(entry->arena);
    entry->graph =
        graph_read_plain(source->text, source->size, &read, options->strip ? NULL : plain, diag);
    if (used_by_any) {
        const char **own = ARENA_NEW(entry->arena, const char *, dim_count + 1);
        for (int d = 0, count = 0; d < dim_count; d++) {
            used_by_any[d] |= read.dims_used[d];
            if (read.dims_used[d])
                own[count++] = read.dims[d];
        }
        read.dims = own;
        read.dims_used = NULL;
    }
    entry->entry.graph_text = plain->str;
    entry->entry.read_options = read;
    return entry->graph != NULL;
}

/* An entry whose name is empty or is an earlier one's, or NULL. */
static const Compiled *badly_named(const Compiled *first)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (const Compiled *entry = first; entry; entry = entry->next)
        if (!*entry->graph->name || !g_hash_table_add(names, (void *)entry->graph->name))
            return entry;
    return NULL;
}

static bool name_entries(Compiled *first, const GraphSource *sources, Diag *diag)
{
    if (!badly_named(first))
        return true;
    for (Compiled *entry = first; entry; entry = entry->next, sources++) {
        g_autofree char *stem = file_stem(sources->path ? sources->path : "");
        entry->graph->name = arena_own(entry->graph->arena, g_utf8_make_valid(stem, -1), g_free);
    }
    const Compiled *repeat = badly_named(first);
    return !repeat ||
           diag_fail(diag, STATUS_BAD_INPUT,
                     "%s: two entries would be called \"%s\"; give each graph a \"name\" "
                     "of its own",
                     repeat->label, text_shown(first->arena, repeat->graph->name));
}

Compiled *entries_read(const GraphSource *sources, int count, const CompileOptions *options,
                       Diag *diag)
{
    if (count > FORMAT_MAX_ENTRIES) {
        diag_fail(diag, STATUS_USAGE, "%d graphs are given; a model has at most %d entries", count,
                  FORMAT_MAX_ENTRIES);
        return NULL;
    }
    const char *file = diag->file, *const *dims = options->read.dims;
    g_autofree bool *used =
        count > 1 ? g_new0(bool, (dims ? g_strv_length((char **)dims) : 0) + 1) : NULL;
    g_autoptr(Compiled) first = NULL;
    Compiled **place = &first;
    bool good = true;
    for (int i = 0; i < count; i++, place = &(*place)->next) {
        *place = entry_new(diag->file = sources[i].path ? file_label(sources[i].path) : file);
        good &= read_entry(*place, &sources[i], options, used, diag);
    }
    diag->file = file;
    for (int d = 0; good && used && dims && dims[d]; d++)
        if (!used[d])
            good = diag_fail(diag, STATUS_BAD_INPUT,
                             "--dim names \"%.*s\", but no size in any graph does",
                             (int)strcspn(dims[d], "="), dims[d]);
    return good && (count == 1 || name_entries(first, sources, diag)) ? g_steal_pointer(&first)
                                                                      : NULL;
}
