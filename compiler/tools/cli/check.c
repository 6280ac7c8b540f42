#include "graph/check/check.h"
#include "graph/passes/optimize.h"
#include "tools/cli/command.h"

void check_command(Invocation *call)
{
    int quiet = false;
    const struct poptOption options[] = {
        {"quiet", 'q', POPT_ARG_NONE, &quiet, 0, "Print only errors and warnings", NULL}, {0}};
    GBytes *input = command_parse(call, options) ? command_input(call) : NULL;
    size_t size;
    const char *text = input ? command_graph_text(call, input, &size) : NULL;
    if (!text)
        return;
    g_autoptr(Graph) graph = graph_read(text, size, &call->options.read, call->diag);
    if (graph && call->options.weights)
        graph_bind_weight_paths(graph, call->options.weights, call->diag);
    if (graph && !call->diag->errors)
        graph_check_limits(graph, false, call->diag);
    if (!graph || quiet || call->diag->errors)
        return;
    GString *out = arena_text(call->arena);
    graph_describe(graph, out);
    command_print(call, out);
}
