#include "tools/verify/rebuild.h"

#include "graph/names.h"
#include "graph/node_table.h"

unsigned run_allowances(const Execution *run)
{
    return (run->options.plan.allow_narrowing ? MAY_NARROW : 0) |
           (run->options.plan.allow_tf32 ? MAY_USE_TF32 : 0) |
           (run->model->read_options.from_format_1 ? MAY_KEEP_WIDE : 0);
}

Rebuild *rebuild_new(const Execution *run, const bool *outputs)
{
    Rebuild *rebuild = g_new0(Rebuild, 1);
    Graph *graph = rebuild->graph = graph_copy(run->graph);
    for (int t = 0; t < graph->tensor_count; t++) {
        Tensor *tensor = graph->tensors[t];
        if (tensor->producer)
            tensor->is_virtual = !outputs[t];
        if (tensor->is_virtual)
            tensor->updates = NULL;
    }
    TensorSet *set = rebuild->set = tensor_set_of_graph(graph, run->set->symbols);
    for (int i = 0; i < set->count; i++)
        if (!set->tensors[i]->is_output)
            set->tensors[i]->data = tensor_set_find(run->set, set->tensors[i]->uid)->data;
    return rebuild;
}

void rebuild_free(Rebuild *rebuild)
{
    if (rebuild) {
        g_clear_pointer(&rebuild->verdicts, g_array_unref);
        tensor_set_free(rebuild->set);
        graph_free(rebuild->graph);
        g_free(rebuild);
    }
}

bool rebuild_run(Rebuild *rebuild, const Execution *run, Diag *diag)
{
    CompileOptions options = run->options;
    options.target_count = 1;
    options.targets[0] = run->placement.target;
    g_autoptr(Compiled) compiled =
        pipeline_compile_graph(graph_copy(rebuild->graph), &options, diag);
    g_autoptr(Model) model = compiled ? model_read(compiled->model, "model", diag) : NULL;
    ExecuteOptions execute = {.tools = &options.toolchain};
    g_autoptr(Executor) executor =
        model ? executor_open(model, run->placement, &execute, diag) : NULL;
    if (!executor ||
        (!executor_run(executor, rebuild->set, diag) && !executor_found_bad_index(executor)))
        return false;
    rebuild->verdicts = compare_with_reference(rebuild->graph, rebuild->set,
                                               run_allowances(run) & ~MAY_KEEP_WIDE, diag);
    return rebuild->verdicts != NULL;
}

char *result_label(const Tensor *tensor)
{
    g_autofree char *own = host_label(&(HostTensor){.uid = tensor->uid, .name = tensor->name});
    g_autofree char *node = name_label(tensor->producer->name);
    return g_strdup_printf("%s, from the %s node %s", own, node_type_name(tensor->producer), node);
}

void rebuild_describe(GString *out, const Rebuild *rebuild, const char *lead,
                      const Verdict *verdict)
{
    Tensor *const *tensor = rebuild->graph->tensors;
    while ((*tensor)->uid != verdict->tensor->uid)
        tensor++;
    g_autofree char *label = result_label(*tensor);
    g_string_append_printf(out, "%s %s:\n", lead, label);
    verdict_print(out, verdict);
}
