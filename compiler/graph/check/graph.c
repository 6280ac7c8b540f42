/* What must hold of the graph as a whole: one writer for each tensor, and no cycle. */
#include "graph/check/rules.h"

#include <string.h>

enum { MOST_IN_CYCLE = 8, MOST_SUGGESTIONS = 8 };

static const char *label(const Check *check, const Tensor *tensor)
{
    return tensor_label(check->graph->arena, tensor);
}

static void claim_output(Check *check, Node *node, int index, bool *written)
{
    const Port *port = &node->ports[index];
    Tensor *tensor = port->tensor;
    if (written[tensor->number]) {
        diag_error(check->diag, port->place,
                   "tensor %s is written twice, here and by the node at line %d; each result "
                   "needs a name or uid of its own",
                   label(check, tensor), tensor->producer->place->line);
    } else if (tensor->kind != TENSOR_DEVICE) {
        diag_error(check->diag, port->place, "tensor %s is %s, so no node can write it",
                   label(check, tensor),
                   tensor->kind == TENSOR_SCALAR ? "passed by value" : "a constant");
    } else {
        written[tensor->number] = true;
        tensor->producer = node;
        return;
    }
    node->state = FAULTY;
}

static void link_producers(Check *check)
{
    const Graph *graph = check->graph;
    g_autofree bool *written = g_new0(bool, graph->tensor_count + 1);
    for (int n = 0; n < graph->node_count; n++)
        for (int i = 0; i < graph->nodes[n]->port_count; i++)
            if (graph->nodes[n]->ports[i].is_output)
                claim_output(check, graph->nodes[n], i, written);
}

/* A misspelt name makes a virtual tensor that nothing writes. */
static const char *suggestion(const Check *check, const Tensor *tensor)
{
    const Graph *graph = check->graph;
    Nearest nearest = {.text = tensor->name};
    for (int i = 0; check->diag->errors < MOST_SUGGESTIONS && i < graph->tensor_count; i++) {
        const Tensor *other = graph->tensors[i];
        if (*other->name && other->kind != TENSOR_CONSTANT &&
            (other->producer || !other->is_virtual))
            nearest_offer(&nearest, other->name);
    }
    if (tensor->dims || !nearest.best || nearest.distance > 2)
        return "";
    return arena_printf(graph->arena, " (did you mean \"%s\"?)",
                        text_shown(graph->arena, nearest.best));
}

static void check_sources(Check *check)
{
    for (int i = 0; i < check->graph->tensor_count; i++) {
        Tensor *tensor = check->graph->tensors[i];
        if (tensor->producer || tensor->state == FAULTY || (tensor->dims && !tensor->is_virtual))
            continue;
        tensor->state = FAULTY;
        if (check->lacks_nodes)
            continue;
        if (tensor->is_virtual)
            diag_error(check->diag, tensor->place,
                       "virtual tensor %s is never written%s; make it a node's result, or declare "
                       "it as an input",
                       label(check, tensor), suggestion(check, tensor));
        else
            diag_error(check->diag, tensor->place,
                       "no node writes tensor %s, so it is an input and needs \"dims\"",
                       label(check, tensor));
    }
}

typedef struct {
    Node *node;
    int next_port;
} Visit;

/* `path` leads from readers to writers, and its last node reads what `first` writes. */
static void report_cycle(Check *check, const Visit *path, int depth, const Node *first)
{
    const Port *port = &path[depth - 1].node->ports[path[depth - 1].next_port - 1];
    g_autoptr(GString) text = g_string_new(label(check, port->tensor));
    for (int i = depth - 1; path[i].node != first; i--) {
        if (depth - i > MOST_IN_CYCLE) {
            g_string_append(text, " -> ...");
            break;
        }
        const Port *read = &path[i - 1].node->ports[path[i - 1].next_port - 1];
        g_string_append_printf(text, " -> %s", label(check, read->tensor));
    }
    diag_error(check->diag, port->place, "the graph has a cycle: %s -> %s", text->str,
               label(check, port->tensor));
    path[depth - 1].node->state = FAULTY;
}

/* Depth first, on a stack of its own. Nodes that are in order already stay so. */
static void sort_nodes(Check *check)
{
    enum { NEW, OPEN, DONE };
    Graph *graph = check->graph;
    int count = graph->node_count, placed = 0;
    g_autofree Node **unsorted = (Node **)g_memdup2((void *)graph->nodes, count * sizeof(Node *));
    g_autofree uint8_t *marks = g_new0(uint8_t, count);
    g_autofree Visit *path = g_new0(Visit, count);
    for (int root = 0; root < count; root++) {
        int depth = 0;
        if (marks[root] == NEW)
            path[depth++] = (Visit){unsorted[root], 0};
        while (depth) {
            Visit *top = &path[depth - 1];
            marks[top->node->number] = OPEN;
            if (top->next_port == top->node->port_count) {
                marks[top->node->number] = DONE;
                graph->nodes[placed++] = top->node;
                depth--;
                continue;
            }
            const Port *port = &top->node->ports[top->next_port++];
            Node *writer = port->is_output ? NULL : port->tensor->producer;
            if (writer && marks[writer->number] == NEW)
                path[depth++] = (Visit){writer, 0};
            else if (writer && marks[writer->number] == OPEN && top->node->state != FAULTY)
                report_cycle(check, path, depth, writer);
        }
    }
    for (int i = 0; i < count; i++)
        graph->nodes[i]->number = i;
}

/* A misspelt result makes a virtual tensor that nothing reads, and leaves the output that was meant
 * looking like an input that nothing uses. */
static const Tensor *misspelling_of(const Check *check, const Tensor *unused)
{
    const Graph *graph = check->graph;
    g_autofree bool *is_read = g_new0(bool, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++)
        for (const Port *port = graph->nodes[n]->ports;
             port < graph->nodes[n]->ports + graph->nodes[n]->port_count; port++)
            is_read[port->tensor->number] |= !port->is_output;
    for (int i = 0; i < graph->tensor_count; i++) {
        const Tensor *other = graph->tensors[i];
        if (!other->is_virtual || is_read[i] || other->state != CHECKED ||
            g_ascii_tolower(*other->name) != g_ascii_tolower(*unused->name) ||
            !shape_equal(shape_of(other), shape_of(unused)))
            continue;
        Nearest nearest = {.text = unused->name};
        nearest_offer(&nearest, other->name);
        if (nearest.distance <= 2 && 2 * nearest.distance < (int)strlen(other->name))
            return other;
    }
    return NULL;
}

static void report_unused(Check *check, const Tensor *tensor, int earlier)
{
    bool may_be_output = tensor->kind == TENSOR_DEVICE && !check->from_format_1;
    const Tensor *other =
        may_be_output && earlier < MOST_SUGGESTIONS ? misspelling_of(check, tensor) : NULL;
    if (other)
        diag_error(
            check->diag, other->place,
            "nothing reads the result %s, and no node uses tensor %s; if they are one, spell "
            "them alike",
            label(check, other), label(check, tensor));
    else
        diag_warning(check->diag, tensor->place, "no node uses tensor %s", label(check, tensor));
}

static void finish_tensors(Check *check)
{
    Graph *graph = check->graph;
    int unused = 0, errors = check->diag->errors;
    bool has_output = false, has_faults = check->lacks_nodes;
    for (int i = 0; i < graph->node_count; i++)
        has_faults = has_faults || graph->nodes[i]->state == FAULTY;
    for (int i = 0; i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        has_output = has_output || tensor_is_output(tensor);
        if (tensor->state == UNCHECKED && !has_faults) {
            report_unused(check, tensor, unused++);
            if (!tensor->type && tensor->kind == TENSOR_CONSTANT)
                tensor->type = TYPE_F32;
            check_tensor(check, tensor);
        }
        if (tensor->state != CHECKED || !tensor->is_virtual)
            continue;
        tensor->tiling = TILING_NONE;
        DimOrder order = tensor_order(tensor);
        if (!tensor_is_packed(tensor, order))
            tensor_pack(graph, tensor, order);
    }
    if (!has_output && !has_faults && check->diag->errors == errors)
        diag_error(check->diag, graph->nodes[graph->node_count - 1]->place,
                   "the graph has no output; declare a result in \"tensors\", and not as virtual");
}

/* A composite appends the nodes that stand for it, which then take its place in the order. */
static void check_nodes(Check *check)
{
    Graph *graph = check->graph;
    g_autoptr(GPtrArray) checked = g_ptr_array_new();
    for (int i = 0, count = graph->node_count; i < count; i++) {
        Node *node = graph->nodes[i];
        const int first_added = graph->node_count;
        if (!check_node(check, node) || !node->is_expanded)
            g_ptr_array_add(checked, node);
        for (int added = first_added; added < graph->node_count; added++)
            g_ptr_array_add(checked, graph->nodes[added]);
    }
    graph->node_count = (int)checked->len;
    for (int i = 0; i < graph->node_count; i++) {
        graph->nodes[i] = g_ptr_array_index(checked, i);
        graph->nodes[i]->number = i;
    }
}

void check_graph(Check *check)
{
    Graph *graph = check->graph;
    if (!graph->node_count)
        return;
    link_producers(check);
    check_sources(check);
    check_states(check);
    sort_nodes(check);
    check_nodes(check);
    finish_tensors(check);
    graph->work_symbols = graph_work_symbols(graph);
}
