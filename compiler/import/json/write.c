#include "import/json/write.h"

#include "graph/layout.h"
#include "graph/node_table.h"
#include "import/json/json.h"

#include <inttypes.h>
#include <math.h>

void json_put_string(GString *out, const char *text)
{
    g_string_append_c(out, '"');
    for (; *text; text++) {
        if ((unsigned char)*text < ' ')
            g_string_append_printf(out, "\\u%04x", (unsigned)*text);
        else if (*text == '"' || *text == '\\')
            g_string_append_c(g_string_append_c(out, '\\'), *text);
        else
            g_string_append_c(out, *text);
    }
    g_string_append_c(out, '"');
}

static void put_real(GString *out, double real)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (!isfinite(real))
        json_put_string(out, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
    else
        g_string_append(
            out, real == 0 && signbit(real) ? "-0.0" : g_ascii_dtostr(digits, sizeof digits, real));
}

static void put_extent(GString *out, Extent extent)
{
    const bool is_number = extent_is_fixed(extent) || extent_is_empty(extent);
    if (is_number) {
        g_string_append_printf(out, "%" PRId64, extent_is_fixed(extent) ? extent.factor : 0);
        return;
    }
    extent_print(g_string_append_c(out, '"'), extent);
    g_string_append_c(out, '"');
}

static void put_extents(GString *out, const char *key, const Extent *extents, int count)
{
    g_string_append_printf(out, ", \"%s\": [", key);
    for (int i = 0; i < count; i++)
        put_extent(g_string_append(out, i ? ", " : ""), extents[i]);
    g_string_append_c(out, ']');
}

static void put_tensor(GString *out, const Tensor *tensor)
{
    g_string_append_printf(out, "{\"uid\": %" PRId64 ", \"name\": ", tensor->uid);
    json_put_string(out, tensor->name);
    g_string_append_printf(out, ", \"data_type\": \"%s\"", type_info[tensor->type].json);
    put_extents(out, "dims", tensor->dims, tensor->rank);
    if (tensor_is_packed(tensor, layout_order(LAYOUT_ROW_MAJOR, tensor->rank)))
        g_string_append(out, tensor->producer ? ", \"layout\": \"row_major\"" : "");
    else
        put_extents(out, "strides", tensor->strides, tensor->rank);
    if (tensor->is_virtual)
        g_string_append(out, ", \"virtual\": true");
    if (tensor->kind == TENSOR_CONSTANT && type_is_float(tensor->type))
        put_real(g_string_append(out, ", \"value\": "), tensor->value.real);
    else if (tensor->kind == TENSOR_CONSTANT)
        g_string_append_printf(out, ", \"value\": %" PRId64, tensor->value.integer);
    g_string_append_c(out, '}');
}

static void put_item(GString *out, const Option *option, ptrdiff_t i)
{
    switch (option_info[option->key].kind) {
    case VALUE_INTEGERS:
        g_string_append_printf(out, "%" PRId64, option->integers[i]);
        break;
    case VALUE_FRACTIONS:
        g_string_append_printf(out, "[%" PRId64 ", %" PRId64 "]", option->fractions[i].numerator,
                               option->fractions[i].denominator);
        break;
    case VALUE_RANGES:
        put_extent(g_string_append_c(out, '['), option->extents[2 * i]);
        if (extent_is(option->extents[2 * i + 1], -1))
            g_string_append(out, ", null");
        else
            put_extent(g_string_append(out, ", "), option->extents[2 * i + 1]);
        g_string_append_c(out, ']');
        break;
    case VALUE_BYTES:
        g_string_append_printf(out, "%d", option->bytes[i]);
        break;
    default:
        put_extent(out, option->extents[i]);
    }
}

static void put_option(GString *out, const Option *option)
{
    const OptionInfo *info = &option_info[option->key];
    g_string_append_printf(out, ", \"%s\": ", info->key);
    switch (info->kind) {
    case VALUE_FLAG:
        g_string_append(out, option->integer ? "true" : "false");
        break;
    case VALUE_INTEGER:
        g_string_append_printf(out, "%" PRId64, option->integer);
        break;
    case VALUE_ENUM:
        json_put_string(out, name_of(info->names, (int)option->integer));
        break;
    case VALUE_REAL:
        put_real(out, option->real);
        break;
    case VALUE_TEXT:
        json_put_string(out, option->text);
        break;
    default:
        g_string_append_c(out, '[');
        for (int i = 0; i < option->count; i++)
            put_item(g_string_append(out, i ? ", " : ""), option, i);
        g_string_append_c(out, ']');
    }
}

static void put_ports(GString *out, const Node *node, const PortInfo *info)
{
    const bool is_list = info->flags & PORT_LIST;
    int count = 0;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (port->role != info->role)
            continue;
        g_string_append(out, ", ");
        if (!count++)
            g_string_append_printf(out, "\"%s_tensor_uid%s", role_names[info->role],
                                   is_list ? "s\": [" : "\": ");
        g_string_append_printf(out, "%" PRId64, port->tensor->uid);
    }
    g_string_append(out, is_list && count ? "]" : "");
}

static void put_node(GString *out, const Node *node)
{
    g_string_append_printf(out, "{\"type\": \"%s\", \"name\": ", node_type_name(node));
    json_put_string(out, node->name);
    g_string_append_printf(out, ", \"compute_data_type\": \"%s\"", type_info[node->compute].json);
    for (const PortInfo *info = node_info[node->kind].ports; info->flags; info++)
        put_ports(out, node, info);
    for (int i = 0; i < node->option_count; i++)
        if (node->options[i].key != OPT_OPERATION)
            put_option(out, &node->options[i]);
    g_string_append_c(out, '}');
}

bool graph_write_json(const Graph *graph, GString *out, Diag *diag)
{
    json_put_string(g_string_append(out, "{\n  \"name\": "), graph->name);
    g_string_append(out, ",\n  \"symbols\": {");
    for (int s = 0; s < graph->symbol_count; s++) {
        const Symbol *symbol = &graph->symbols[s];
        g_string_append_printf(
            out, "%s\"%s\": {\"min\": %" PRId64 ", \"max\": %" PRId64 ", \"typical\": %" PRId64 "}",
            s ? ", " : "", symbol->name, symbol->min, symbol->max, symbol->typical);
    }
    g_string_append(out, "},\n  \"tensors\": [");
    for (int i = 0; i < graph->tensor_count && out->len <= JSON_MAX_BYTES; i++)
        put_tensor(g_string_append(out, i ? ",\n    " : "\n    "), graph->tensors[i]);
    g_string_append(out, "\n  ],\n  \"nodes\": [");
    for (int i = 0; i < graph->node_count && out->len <= JSON_MAX_BYTES; i++)
        put_node(g_string_append(out, i ? ",\n    " : "\n    "), graph->nodes[i]);
    g_string_append(out, "\n  ]\n}\n");
    return out->len <= JSON_MAX_BYTES ||
           diag_error(
               diag, NULL,
               "as JSON, the graph is larger than the 64 MiB that a model can store; use --strip");
}
