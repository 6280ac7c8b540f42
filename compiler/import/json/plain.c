/* Writes a graph's JSON without comments and private keys, to be stored in a model. */
#include "import/cudnn/cudnn.h"
#include "import/json/write.h"

/* The graph's keys each get a line, and so does each tensor and node. */
enum { DEEPEST_LINE = 2 };

typedef struct {
    const Reader *reader;
    const Json *symbols, *tensors; /* their keys are names, and so never private */
    const char *space;
    GString *out;
} Writer;

static bool is_kept(const Writer *writer, const Json *parent, const Json *item)
{
    if (parent->kind == JSON_ARRAY || !key_is_private(item->key))
        return true;
    if (parent == writer->symbols)
        return symbols_is_used(writer->reader->symbols, item->key);
    return parent == writer->tensors && cudnn_is_tensor(item);
}

static void put_value(const Writer *writer, const Json *json, int depth);

static void put_items(const Writer *writer, const Json *json, int depth)
{
    GString *out = writer->out;
    bool has_lines = depth < DEEPEST_LINE && *writer->space, is_first = true;
    g_string_append_c(out, json->kind == JSON_ARRAY ? '[' : '{');
    JSON_EACH (item, json) {
        if (!is_kept(writer, json, item))
            continue;
        g_string_append(out, is_first ? "" : ",");
        if (has_lines)
            g_string_append(out, depth ? "\n    " : "\n  ");
        else if (!is_first)
            g_string_append(out, writer->space);
        if (json->kind == JSON_OBJECT) {
            json_put_string(out, item->key);
            g_string_append(g_string_append_c(out, ':'), writer->space);
        }
        put_value(writer, item, depth + 1);
        is_first = false;
    }
    if (has_lines && !is_first)
        g_string_append(out, depth ? "\n  " : "\n");
    g_string_append_c(out, json->kind == JSON_ARRAY ? ']' : '}');
}

static void put_value(const Writer *writer, const Json *json, int depth)
{
    if (json->kind >= JSON_ARRAY)
        put_items(writer, json, depth);
    else if (json->kind == JSON_STRING)
        json_put_string(writer->out, json->text);
    else if (json->kind == JSON_NUMBER)
        g_string_append(writer->out, json->text); /* its digits, so nothing is rounded */
    else
        g_string_append(writer->out, json->kind == JSON_NULL ? "null"
                                     : json->count           ? "true"
                                                             : "false");
}

bool write_plain(const Reader *reader, const Json *root, GString *out)
{
    Writer writer = {reader, json_get(root, "symbols"), json_get(root, "tensors"), " ", out};
    put_value(&writer, root, 0);
    /* The text must stay within the reader's size limit, so a very large graph is written without
     * white space. */
    if (out->len >= JSON_MAX_BYTES) {
        writer.space = "";
        g_string_truncate(out, 0);
        put_value(&writer, root, 0);
    }
    g_string_append(out, *writer.space ? "\n" : "");
    return out->len <= JSON_MAX_BYTES ||
           diag_error(reader->diag, &root->place,
                      "as UTF-8, the graph is larger than the limit of 64 MiB");
}
