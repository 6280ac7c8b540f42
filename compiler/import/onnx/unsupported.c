/* The table of operators: looking one up, listing all that a model needs and it lacks, and printing
 * it for the manual. */
#include "import/onnx/operators/operators.h"

enum { MOST_NAMED = 3 };

static const Operator *const families[] = {elementwise_operators,
                                           activation_operators,
                                           cast_operators,
                                           constant_operators,
                                           shape_operators,
                                           slicing_operators,
                                           indexing_operators,
                                           reduction_operators,
                                           product_operators,
                                           conv_operators,
                                           pool_operators,
                                           norm_operators,
                                           image_operators,
                                           detection_operators,
                                           attention_operators,
                                           quantize_operators,
                                           recurrent_operators,
                                           loss_operators,
                                           signal_operators,
                                           control_operators,
                                           sequence_operators,
                                           fused_operators,
                                           fused_attention_operators,
                                           quantized_product_operators};

/* The nodes that one message is for. */
typedef struct {
    const char *message;
    GHashTable *nodes;
    GString *names;
} Lack;

void index_operators(Importer *importer)
{
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        for (const Operator *row = families[i]; row->name; row++)
            g_hash_table_insert(importer->operators, (void *)row->name, (void *)row);
}

static const Operator *note_lack(const Call *c, const char *message)
{
    Importer *importer = c->importer;
    Lack *lack = g_hash_table_lookup(importer->unsupported, message);
    if (!lack) {
        lack = ARENA_NEW(c->arena, Lack, 1);
        *lack = (Lack){message, arena_table(c->arena, NULL, NULL), arena_text(c->arena)};
        g_hash_table_insert(importer->unsupported, (void *)message, lack);
        g_ptr_array_add(importer->unsupported_order, lack);
    }
    if (g_hash_table_add(lack->nodes, (void *)c->node) &&
        g_hash_table_size(lack->nodes) <= MOST_NAMED)
        g_string_append_printf(lack->names, "%s\"%s\"", lack->names->len ? ", " : "",
                               shown(c, c->name));
    return NULL;
}

/* The name with its opset, such as "Det (opset 22)". */
static const char *describe(const Call *c, const char *name)
{
    const Onnx__ModelProto *model = c->importer->model;
    int64_t version = c->opset;
    for (size_t i = 0; name != c->node->op_type && i < MIN(model->n_opset_import, 64); i++)
        if (!g_strcmp0(model->opset_import[i]->domain, c->node->domain))
            version = model->opset_import[i]->version;
    return arena_printf(c->arena, "%s (opset %" PRId64 ")", shown(c, name), version);
}

const Operator *operator_for(const Call *c)
{
    const char *name = qualified_name(c->arena, c->node->domain, c->node->op_type);
    const Operator *row = g_hash_table_lookup(c->importer->operators, name);
    /* Before opset 7 these did not broadcast as NumPy does. Their attributes show other changes. */
    const bool is_old = c->opset < OLDEST_OPSET && word_place("PRelu Upsample", name) >= 0;
    if (!row || is_old)
        return note_lack(
            c, arena_printf(c->arena, "the operator %s is not supported", describe(c, name)));
    for (int i = 0; i < c->attribute_count; i++) {
        const char *key = c->node->attribute[i]->name;
        if (!key || (word_place(row->attributes, key) < 0 && !g_str_has_prefix(key, "__")))
            return note_lack(c,
                             arena_printf(c->arena, "the attribute \"%s\" of %s is not supported",
                                          shown(c, key), describe(c, name)));
    }
    return row;
}

static void survey_nodes(const Call *c, Onnx__NodeProto *const *nodes, size_t count)
{
    descend(c);
    for (size_t i = 0; i < count; i++) {
        Call inner = call_of_node(c, c->scope, nodes[i]);
        resolve_attributes(&inner);
        survey_node(&inner);
    }
    c->importer->depth--;
}

void survey_node(Call *c)
{
    if (!g_hash_table_add(c->importer->surveyed, (void *)c->node))
        return;
    const Function *function = function_for(c);
    if (!function)
        operator_for(c);
    else if (g_hash_table_add(c->importer->surveyed, (void *)function))
        survey_nodes(c, function->proto->node, function->proto->n_node);
    for (int i = 0; i < c->attribute_count; i++) {
        const Onnx__GraphProto *graph = c->node->attribute[i]->g;
        if (graph)
            survey_nodes(c, graph->node, graph->n_node);
    }
}

/* One error, so that the limit on errors hides none of them. */
void report_unsupported(Importer *importer)
{
    enum { MOST_LINES = 500 };
    const GPtrArray *lacks = importer->unsupported_order;
    GString *text = arena_text(importer->arena);
    if (lacks->len > 1)
        g_string_append_printf(text, "the model needs %u things that hgc lacks:", lacks->len);
    for (guint i = 0; i < MIN(lacks->len, MOST_LINES); i++) {
        const Lack *lack = lacks->pdata[i];
        const guint count = g_hash_table_size(lack->nodes);
        g_string_append_printf(text, "%s%s: node%s %s", lacks->len > 1 ? "\n  " : "", lack->message,
                               count > 1 ? "s" : "", lack->names->str);
        if (count > MOST_NAMED)
            g_string_append_printf(text, " and %u more", count - MOST_NAMED);
    }
    if (lacks->len)
        diag_error(importer->diag, NULL, "%s", text->str);
}

/* The default domain's come first. */
static int compare_rows(const void *a, const void *b)
{
    const char *x = (*(const Operator *const *)a)->name, *y = (*(const Operator *const *)b)->name;
    const int domains = !!strchr(x, '.') - !!strchr(y, '.');
    return domains ? domains : g_ascii_strcasecmp(x, y);
}

void onnx_describe_operators(GString *out)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        for (const Operator *row = families[i]; row->name; row++)
            g_ptr_array_add(rows, (void *)row);
    g_ptr_array_sort(rows, compare_rows);
    g_string_append(out, "| Operator | Attributes | Notes |\n|---|---|---|\n");
    for (guint i = 0; i < rows->len; i++) {
        const Operator *row = rows->pdata[i];
        g_auto(GStrv) words = g_strsplit(row->attributes, " ", -1);
        g_autofree char *attributes = g_strjoinv(", ", words);
        g_string_append_printf(out, "| `%s` | %s | %s |\n", row->name, attributes, row->note);
    }
}
