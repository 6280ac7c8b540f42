#include "model/header.h"

#include <inttypes.h>
#include <string.h>

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

enum { LONGEST_NAME = 200 };

typedef struct {
    Arena *arena;
    GString *out;
    const char *prefix; /* in capitals */
    GHashTable *taken;  /* the tensors' C names so far */
} Header;

/* The name's letters and digits. Each run of other characters becomes one underscore, except at the
 * ends. */
static char *words_of(const char *name)
{
    GString *words = g_string_new(NULL);
    for (const char *c = name; *c && words->len < LONGEST_NAME; c++) {
        if (!g_ascii_isalnum(*c))
            continue;
        if (words->len > 0 && !g_ascii_isalnum(c[-1]))
            g_string_append_c(words, '_');
        g_string_append_c(words, *c);
    }
    return g_string_free(words, false);
}

char *header_prefix(const char *name)
{
    if (g_ascii_isalpha(*name) && !name[strspn(name, NAME_CHARACTERS)])
        return g_strdup(name);
    g_autofree char *words = words_of(name);
    return g_strconcat(g_ascii_isalpha(*words) ? "" : *words ? "graph_" : "graph", words, NULL);
}

/* As a C string would spell it, in ASCII, with nothing that could end a comment or a line. */
static void append_quoted(GString *out, const char *name)
{
    g_string_append_c(out, '"');
    for (const char *c = name; *c; c++) {
        if (g_ascii_isprint(*c) && !strchr("\"\\*?", *c))
            g_string_append_c(out, *c);
        else
            g_string_append_printf(out, "\\%03o", (unsigned char)*c);
    }
    g_string_append_c(out, '"');
}

/* The name in capitals; if that is empty or taken, the uid follows it. */
static const char *unique_name(Header *header, const char *name, int64_t uid)
{
    g_autofree char *words = words_of(name);
    char *unique = arena_own(header->arena, g_ascii_strup(words, -1), g_free);
    while (!*unique || g_hash_table_contains(header->taken, unique))
        unique =
            arena_printf(header->arena, "%s%s%" PRIu64, unique, *unique ? "_" : "", (uint64_t)uid);
    g_hash_table_add(header->taken, unique);
    return unique;
}

static void define_list(Header *header, const char *what, const char *name, const Extent *list,
                        int count)
{
    g_string_append_printf(header->out, "#define %s_%s_%s {", header->prefix, what, name);
    for (int i = 0; i < count; i++)
        g_string_append_printf(header->out, "%s%" PRId64, i ? ", " : "", list[i].max);
    g_string_append(header->out, "}\n");
}

static void define_tensor(Header *header, const Tensor *tensor)
{
    GString *out = header->out;
    const char *prefix = header->prefix, *name = unique_name(header, tensor->name, tensor->uid);
    const char *role = tensor_is_output(tensor) ? "output" : "input";
    g_string_append(out, "\n/* ");
    append_quoted(out, tensor->name);
    g_string_append_printf(out, ": %s, %s */\n", tensor->kind == TENSOR_SCALAR ? "scalar" : role,
                           type_info[tensor->type].json);

    g_string_append_printf(out, "#define %s_UID_%s ", prefix, name);
    if (tensor->uid == INT64_MIN) /* which has no literal */
        g_string_append(out, "INT64_MIN\n");
    else
        g_string_append_printf(out, "INT64_C(%" PRId64 ")\n", tensor->uid);
    g_string_append_printf(out, "#define %s_BYTES_%s ((size_t)%" PRId64 ")\n", prefix, name,
                           tensor_size(header->arena, tensor)->max);
    g_string_append_printf(out, "#define %s_RANK_%s %d\n", prefix, name, tensor->rank);
    define_list(header, "DIMS", name, tensor->dims, tensor->rank);
    define_list(header, "STRIDES", name, tensor->strides, tensor->rank);
}

static void define_symbols(Header *header, const Graph *graph)
{
    GString *out = header->out;
    if (graph->symbol_count > 0)
        g_string_append(out, "\n/* Places in hgc_launch_args.symbols. The sizes above are the "
                             "largest. */\n");
    g_hash_table_remove_all(header->taken);
    for (int s = 0; s < graph->symbol_count; s++) {
        const Symbol *symbol = &graph->symbols[s];
        g_string_append_printf(out, "#define %s_SYMBOL_%s %d /* %" PRId64 " to %" PRId64 " */\n",
                               header->prefix, unique_name(header, symbol->name, s), s, symbol->min,
                               symbol->max);
    }
}

static void define_entry(Header *header, const Model *entry)
{
    const Graph *graph = entry->graph;
    int bound = 0;
    g_hash_table_remove_all(header->taken);
    for (int i = 0; i < graph->tensor_count; i++) {
        if (tensor_is_binding(graph->tensors[i])) {
            define_tensor(header, graph->tensors[i]);
            bound++;
        }
    }
    define_symbols(header, graph);
    int64_t workspace = 0;
    for (int t = 0; t < entry->target_count; t++)
        workspace = MAX(workspace, entry->targets[t].plan->workspace_bytes->max);
    g_string_append_printf(header->out,
                           "\n#define %s_TENSOR_COUNT %d\n"
                           "#define %s_WORKSPACE_BYTES ((size_t)%" PRId64
                           ") /* enough on every target */\n",
                           header->prefix, bound, header->prefix, workspace);
}

/* With several entries, each one's names start with its own. */
static void define_entries(Header *header, const Model *model)
{
    Header own = *header;
    own.taken = arena_table(header->arena, g_str_hash, g_str_equal);
    int number = 0;
    for (const Model *entry = model; entry; entry = entry->next, number++) {
        if (model->next) {
            const char *name = unique_name(header, entry->graph->name, number);
            g_string_append(header->out, "\n/* The entry ");
            append_quoted(header->out, entry->graph->name);
            g_string_append_printf(header->out, ", for hgc_entry_at. */\n#define %s_ENTRY_%s %d\n",
                                   header->prefix, name, number);
            own.prefix = arena_printf(header->arena, "%s_%s", header->prefix, name);
        }
        define_entry(&own, entry);
    }
}

static void define_shared(Header *header, const ModelImage *image)
{
    GString *out = header->out;
    const GPtrArray *states = image->states->list;
    if (states->len)
        g_string_append(out, "\n/* Places for hgc_state_memory, and sizes. */\n");
    g_hash_table_remove_all(header->taken);
    for (guint s = 0; s < states->len; s++) {
        const Tensor *tensor = ((const SharedState *)states->pdata[s])->tensor;
        const char *name = unique_name(header, tensor->name, s);
        g_string_append_printf(out,
                               "#define %s_STATE_INDEX_%s %u\n"
                               "#define %s_STATE_BYTES_%s ((size_t)%" PRId64 ")\n",
                               header->prefix, name, s, header->prefix, name,
                               weights_bytes(tensor));
    }
    if (image->pieces->bytes)
        g_string_append_printf(out, "\n#define %s_WEIGHTS_BYTES ((size_t)%" PRIu64 ")\n",
                               header->prefix, image->pieces->bytes);
}

static void declare_model(GString *out, const char *prefix, bool has_weights_file)
{
    g_string_append_printf(out,
                           "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n"
                           "extern const unsigned char %s_model[];\n"
                           "extern const size_t %s_model_size;\n"
                           "#ifdef __cplusplus\n}\n#endif\n\n"
                           "static inline hgc_status %s_load(",
                           prefix, prefix, prefix);
    if (has_weights_file)
        g_string_append_printf(out,
                               "const char *weights_path, hgc_graph **graph, hgc_error *why)\n{\n"
                               "    hgc_load_args args;\n"
                               "    memset(&args, 0, sizeof args);\n"
                               "    args.struct_size = sizeof args;\n"
                               "    args.data = %s_model;\n"
                               "    args.size = %s_model_size;\n"
                               "    args.weights_path = weights_path;\n"
                               "    return hgc_load(&args, graph, why);\n}\n",
                               prefix, prefix);
    else
        g_string_append_printf(
            out,
            "hgc_graph **graph, hgc_error *why)\n"
            "{\n    return hgc_load_memory(%s_model, %s_model_size, graph, why);\n}\n",
            prefix, prefix);
}

GBytes *header_text(const ModelImage *image, const char *prefix, bool linked)
{
    const Model *model = image->model;
    g_autoptr(Arena) arena = arena_new();
    g_autofree char *capitals = g_ascii_strup(prefix, -1);
    GString *out = g_string_new("/* Written by hgc from the graph");
    Header header = {arena, out, capitals, arena_table(arena, g_str_hash, g_str_equal)};
    for (const Model *entry = model; entry; entry = entry->next) {
        g_string_append(out, entry != model ? ", " : model->next ? "s " : " ");
        append_quoted(out, entry->graph->name);
    }
    g_string_append_printf(out, ". */\n#ifndef %s_HGC_H\n#define %s_HGC_H\n\n#include <hgc.h>\n%s",
                           capitals, capitals,
                           linked && model->weights_name ? "#include <string.h>\n" : "");
    define_entries(&header, model);
    define_shared(&header, image);
    if (linked)
        declare_model(out, prefix, model->weights_name);
    g_string_append(out, "\n#endif\n");
    return g_string_free_to_bytes(out);
}
