#include "reference/evaluate.h"

#include "reference/rounding.h"
#include "tensors/layout.h"

#include <inttypes.h>

static const struct {
    Evaluator *evaluate;
    Evaluator *save; /* of a backward node: what overwrites `saved` */
    Role saved[2];
} evaluators[NODE_FIRST_COMPOSITE] = {
    [NODE_POINTWISE] = {.evaluate = evaluate_pointwise},
    [NODE_REDUCTION] = {.evaluate = evaluate_reduction},
    [NODE_MATMUL] = {.evaluate = evaluate_matmul},
    [NODE_CONV] = {.evaluate = evaluate_conv},
    [NODE_CONV_DGRAD] = {.evaluate = evaluate_conv},
    [NODE_CONV_WGRAD] = {.evaluate = evaluate_conv},
    [NODE_BATCHNORM] = {.evaluate = evaluate_norm},
    [NODE_BATCHNORM_INFERENCE] = {.evaluate = evaluate_norm},
    [NODE_BATCHNORM_INFERENCE_VARIANCE] = {.evaluate = evaluate_norm},
    [NODE_BATCHNORM_BWD] = {evaluate_norm_bwd,
                            save_norm_statistics,
                            {ROLE_MEAN, ROLE_INV_VARIANCE}},
    [NODE_LAYERNORM] = {.evaluate = evaluate_norm},
    [NODE_LAYERNORM_BWD] = {evaluate_norm_bwd,
                            save_norm_statistics,
                            {ROLE_MEAN, ROLE_INV_VARIANCE}},
    [NODE_RMSNORM] = {.evaluate = evaluate_norm},
    [NODE_RMSNORM_BWD] = {evaluate_norm_bwd, save_norm_statistics, {ROLE_INV_RMS, ROLE_INV_RMS}},
    [NODE_RESAMPLE] = {.evaluate = evaluate_resample},
    [NODE_RESAMPLE_BWD] = {evaluate_resample_bwd, save_pooling_index, {ROLE_INDEX, ROLE_INDEX}},
    [NODE_QUANTIZE] = {.evaluate = evaluate_quantize},
    [NODE_DEQUANTIZE] = {.evaluate = evaluate_dequantize},
    [NODE_SDPA] = {.evaluate = evaluate_sdpa},
    [NODE_SDPA_BWD] = {evaluate_sdpa_bwd, evaluate_sdpa, {ROLE_O, ROLE_STATS}},
    [NODE_CONTRACTION] = {.evaluate = evaluate_contraction},
    [NODE_SOFTMAX] = {.evaluate = evaluate_softmax},
    [NODE_GATHER] = {.evaluate = evaluate_gather},
    [NODE_ROPE] = {.evaluate = evaluate_rope},
    [NODE_RESHAPE] = {.evaluate = evaluate_reshape},
    [NODE_TRANSPOSE] = {.evaluate = evaluate_transpose},
    [NODE_SLICE] = {.evaluate = evaluate_slice},
    [NODE_CONCATENATE] = {.evaluate = evaluate_concatenate},
    [NODE_PAD] = {.evaluate = evaluate_pad},
    [NODE_SIZE] = {.evaluate = evaluate_size},
    [NODE_SCATTER] = {.evaluate = evaluate_scatter},
    [NODE_INDEX_COPY] = {.evaluate = evaluate_scatter},
    [NODE_SCAN] = {.evaluate = evaluate_scan},
    [NODE_SORT] = {.evaluate = evaluate_sort},
    [NODE_NMS] = {.evaluate = evaluate_nms},
};

typedef struct {
    const Graph *graph;
    const TensorSet *set;
    EvaluateOptions options;
    Diag *diag;
    GPtrArray *list, *results; /* `list` owns `arrays` */
    Array **arrays;
    Arena *scratch; /* what the current step owns */
    int *last_use;  /* by tensor number: the node after which its array is not needed */
} Evaluation;

int64_t step_ragged_rows(const Step *step, const Tensor *tensor, int64_t batch)
{
    HostTensor offsets = array_view(step->arrays[tensor->ragged_offsets->number]);
    HostTensor host = host_describe(tensor, step->symbols);
    host.ragged_offsets = &offsets;
    return MAX(layout_ragged_rows(&host, batch), 0);
}

void step_check_range(const Step *step, Role role, int64_t lowest, int64_t highest)
{
    const Array *array = step->role[role];
    for (int64_t i = 0; array && i < array->count; i++) {
        int64_t value = array_whole(array, i);
        if (value >= lowest && value <= highest)
            continue;
        HostTensor host = host_describe(node_tensor(step->node, role), step->symbols);
        g_autofree char *label = host_label(&host);
        diag_fail(step->diag, STATUS_BAD_INPUT,
                  "element %" PRId64 " of %s is %" PRId64 "; need %" PRId64 " to %" PRId64, i,
                  label, value, lowest, highest);
        return;
    }
}

static bool is_followed(const Evaluation *e, const Tensor *tensor)
{
    return e->options.follows_run && tensor_is_output(tensor);
}

static bool may_stay_wide(const Evaluation *e, const Tensor *tensor)
{
    if (e->options.variant)
        return e->options.licences[tensor->number].may_stay_wide;
    return e->options.wide && !type_must_round(tensor->type);
}

/* Makes a tensor's array when it is first needed, with its values if it is an input. */
static bool prepare(Evaluation *e, const Tensor *tensor, bool is_read)
{
    if (e->arrays[tensor->number])
        return true;
    if (tensor->ragged_offsets && !prepare(e, tensor->ragged_offsets, true))
        return false;
    HostTensor host = host_describe(tensor, e->set->symbols);
    Array *array = e->arrays[tensor->number] = array_try_new(host.dims, host.rank);
    if (!array) {
        g_autofree char *label = host_label(&host);
        return diag_fail(e->diag, STATUS_ENVIRONMENT, "out of memory for %s in float64", label);
    }
    if (tensor->kind == TENSOR_CONSTANT && type_is_integer64(tensor->type)) {
        array_keep_whole(array);
        array_set_whole(array, 0, tensor->value.integer);
    } else if (tensor->kind == TENSOR_CONSTANT) {
        array->real[0] = tensor->value.real;
    } else if (tensor->kind == TENSOR_WEIGHTS) {
        g_autofree void *data = host.data = g_malloc_n(array->count, type_host_bytes(host.type));
        layout_gather(&host, tensor->data);
        array_load(array, &host);
    } else if (!tensor->producer || (is_read && is_followed(e, tensor))) {
        array_load(array, tensor_set_find(e->set, tensor->uid));
    }
    return true;
}

static Array *operand_at(const Evaluation *e, const Node *node, const Port *port)
{
    Array *array = e->arrays[port->tensor->number];
    DataType type = operand_type(node, port);
    bool stays_wide = node_only_moves(node) ? may_stay_wide(e, moved_result(node))
                                            : e->options.wide && type_is_float(type) &&
                                                  type_is_float(port->tensor->type);
    if (type_holds(type, port->tensor->type) || stays_wide)
        return array;
    Array *converted = arena_own(e->scratch, array_copy(array), (GDestroyNotify)array_free);
    array_convert(converted, type);
    return converted;
}

static bool begin_step(Evaluation *e, const Node *node, Step *step)
{
    g_clear_pointer(&e->scratch, arena_free);
    e->scratch = arena_new();
    *step = (Step){.node = node,
                   .symbols = e->set->symbols,
                   .arrays = e->arrays,
                   .ports = ARENA_NEW(e->scratch, Array *, node->port_count),
                   .variant = e->options.variant,
                   .licences = e->options.licences,
                   .diag = e->diag};
    for (int p = 0; p < node->port_count; p++) {
        const Port *port = &node->ports[p];
        if (!prepare(e, port->tensor, !port->is_output))
            return false;
        bool as_it_is = port->is_output || node->kind == NODE_CUSTOM;
        step->role[port->role] = step->ports[p] =
            as_it_is ? e->arrays[port->tensor->number] : operand_at(e, node, port);
    }
    return true;
}

/* Rows that a ragged tensor lacks read as 0. */
static void clear_absent_rows(const Step *step, const Tensor *tensor, Array *array)
{
    int64_t row = array_stride(array, 2), rows = array->dims[2];
    for (int64_t head = 0; head < array->dims[0] * array->dims[1]; head++) {
        int64_t present = step_ragged_rows(step, tensor, head / array->dims[1]);
        memset(array->real + (head * rows + present) * row, 0,
               (rows - present) * row * sizeof(double));
    }
}

static void finish_result(Evaluation *e, const Step *step, const Port *port)
{
    const Tensor *tensor = port->tensor;
    Array **result = &e->arrays[tensor->number];
    if (step->variant)
        vary_result(step, port, *result);
    if (tensor->ragged_offsets)
        clear_absent_rows(step, tensor, *result);
    bool wide = may_stay_wide(e, tensor);
    array_convert(*result, wide ? TYPE_F64 : unrounded_type(step->node, port));
    if (tensor_is_output(tensor) && e->options.unrounded)
        e->results->pdata[tensor->number] =
            is_followed(e, tensor) ? g_steal_pointer(result) : array_copy(*result);
    if (!*result)
        return;
    if (!wide && unrounded_type(step->node, port) != tensor->type)
        array_convert(*result, tensor->type);
    else if (wide && step->variant)
        vary_storage(step, tensor, *result);
    if (tensor_is_output(tensor) && !e->options.unrounded)
        e->results->pdata[tensor->number] = array_copy(*result);
}

static bool run_step(Evaluation *e, Step *step)
{
    const Node *node = step->node;
    if (!evaluators[node->kind].evaluate) {
        g_autofree char *name = name_label(node->name);
        return diag_error(e->diag, node->place,
                          "the custom node %s has no reference result to compare with; use "
                          "`hgc run`, and check its outputs yourself",
                          name);
    }
    if (step->variant)
        vary_operands(step, e->scratch);
    if (!evaluate_if_empty(step) && !evaluators[node->kind].evaluate(step))
        return false;
    for (int p = 0; p < node->port_count; p++)
        if (node->ports[p].is_output)
            finish_result(e, step, &node->ports[p]);
    for (int p = 0; p < node->port_count; p++)
        if (e->last_use[node->ports[p].tensor->number] == node->number)
            g_clear_pointer(&e->arrays[node->ports[p].tensor->number], array_free);
    return true;
}

static GPtrArray *array_list(int count)
{
    GPtrArray *list = g_ptr_array_new_with_free_func((GDestroyNotify)array_free);
    g_ptr_array_set_size(list, count);
    return list;
}

static Evaluation evaluation_start(const Graph *graph, const TensorSet *set,
                                   const EvaluateOptions *options, Diag *diag)
{
    Evaluation e = {.graph = graph, .set = set, .diag = diag};
    if (options)
        e.options = *options;
    e.list = array_list(graph->tensor_count);
    e.results = array_list(graph->tensor_count);
    e.arrays = (Array **)e.list->pdata;
    e.last_use = g_new0(int, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++)
        for (int p = 0; p < graph->nodes[n]->port_count; p++)
            e.last_use[graph->nodes[n]->ports[p].tensor->number] = n;
    return e;
}

static void evaluation_end(Evaluation *e)
{
    g_clear_pointer(&e->list, g_ptr_array_unref);
    g_clear_pointer(&e->results, g_ptr_array_unref);
    g_clear_pointer(&e->scratch, arena_free);
    g_free(e->last_use);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Evaluation, evaluation_end)

/* By node number. */
static bool *needed_nodes(const Evaluation *e)
{
    bool *needed = g_new0(bool, e->graph->node_count);
    for (int n = e->graph->node_count - 1; n >= 0; n--) {
        const Node *node = e->graph->nodes[n];
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
            needed[n] |= port->is_output && tensor_is_output(port->tensor) &&
                         (!e->options.wanted || e->options.wanted[port->tensor->number]);
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
            if (needed[n] && port->tensor->producer && !is_followed(e, port->tensor))
                needed[port->tensor->producer->number] = true;
    }
    return needed;
}

GPtrArray *evaluate_graph(const Graph *graph, const TensorSet *set, const EvaluateOptions *options,
                          Diag *diag)
{
    g_auto(Evaluation) e = evaluation_start(graph, set, options, diag);
    g_autofree bool *needed = needed_nodes(&e);
    for (int n = 0; n < graph->node_count; n++) {
        Step step;
        if (needed[n] && (!begin_step(&e, graph->nodes[n], &step) || !run_step(&e, &step)))
            return NULL;
    }
    return g_steal_pointer(&e.results);
}

/* The node's `which`th saved input, if it may be replaced. */
static const Tensor *saved_input(const Node *node, int which, const bool *replaceable)
{
    if (!evaluators[node->kind].save)
        return NULL;
    const Tensor *tensor = node_tensor(node, evaluators[node->kind].saved[which]);
    return tensor && replaceable[tensor->number] ? tensor : NULL;
}

static bool save_inputs(const Evaluation *e, const Step *backward, const bool *replaceable)
{
    const Node *node = backward->node;
    const Role *roles = evaluators[node->kind].saved;
    Step forward = *backward;
    g_autoptr(GPtrArray) scratch = g_ptr_array_new_with_free_func((GDestroyNotify)array_free);
    for (int i = 0; i < 2; i++)
        if (backward->role[roles[i]])
            g_ptr_array_add(scratch, forward.role[roles[i]] = array_like(backward->role[roles[i]]));
    if (!evaluate_if_empty(&forward) && !evaluators[node->kind].save(&forward))
        return false;
    for (int i = 0; i < 2; i++) {
        const Tensor *tensor = saved_input(node, i, replaceable);
        if (!tensor)
            continue;
        HostTensor *host = tensor_set_find(e->set, tensor->uid);
        Array *saved = forward.role[roles[i]];
        if (tensor->ragged_offsets)
            clear_absent_rows(backward, tensor, saved);
        for (int64_t j = 0; j < saved->count; j++)
            host_set(host, j, saved->real[j]);
        array_load(backward->role[roles[i]], host);
    }
    return true;
}

static bool wants_saving(const Node *node, const bool *replaceable)
{
    return saved_input(node, 0, replaceable) || saved_input(node, 1, replaceable);
}

bool evaluate_saved_inputs(const Graph *graph, TensorSet *set, const bool *replaceable, Diag *diag)
{
    int last = graph->node_count - 1;
    while (last >= 0 && !wants_saving(graph->nodes[last], replaceable))
        last--;
    g_auto(Evaluation) e = evaluation_start(graph, set, NULL, diag);
    for (int n = 0; n <= last; n++) {
        Step step;
        if (!begin_step(&e, graph->nodes[n], &step))
            return false;
        if (wants_saving(step.node, replaceable) && !save_inputs(&e, &step, replaceable))
            return false;
        if (n < last && !run_step(&e, &step))
            return false;
    }
    return true;
}
