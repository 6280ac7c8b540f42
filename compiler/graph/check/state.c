/* State: inputs that last between launches, and the results that replace them. */
#include "graph/check/rules.h"

static bool refuse(Check *check, Tensor *tensor, const char *what)
{
    tensor->state = FAULTY;
    return diag_error(check->diag, tensor->place, "tensor %s %s",
                      tensor_label(check->graph->arena, tensor), what);
}

static bool check_state(Check *check, Tensor *state)
{
    if (state->producer)
        return refuse(check, state,
                      "is state, so no node can write it; give the node's result a name of its "
                      "own, and declare that with \"updates\"");
    if (state->kind != TENSOR_DEVICE || state->is_virtual || state->ragged_offsets || state->tiling)
        return refuse(check, state, "is state, so it must be a plain tensor in device memory");
    if (!check_tensor(check, state))
        return false;
    if (type_info[state->type].bits < 8)
        return refuse(check, state, "is state, so its type needs 8 bits or more");
    /* With other strides at the next launch, its elements would be other ones. */
    for (int i = 0; i < state->rank; i++)
        if (!extent_is_fixed(state->dims[i]) || !extent_is_fixed(state->strides[i]))
            return refuse(check, state,
                          "is state, so its sizes must be fixed and positive; declare the largest, "
                          "and slice it");
    return check_elements_apart(check, state);
}

static bool check_update(Check *check, Tensor *next, bool *is_updated)
{
    const Tensor *state = next->updates;
    Arena *arena = check->graph->arena;
    if (state->state != CHECKED)
        return !(next->state = FAULTY);
    if (!next->producer)
        return refuse(check, next, "updates a state, but no node writes it");
    if (next->is_virtual || next->ragged_offsets || next->tiling)
        return refuse(check, next, "updates a state, so it cannot be virtual, ragged or tiled");
    if (is_updated[state->number])
        return refuse(check, next,
                      arena_printf(arena, "updates %s, which an earlier result does already",
                                   tensor_label(arena, state)));
    is_updated[state->number] = true;
    const bool has_own_order = next->strides || (next->layout && next->layout != state->layout);
    if ((next->type && next->type != state->type) || (next->rank && next->rank != state->rank) ||
        (next->dims && !tensor_dims_equal(next, state)) ||
        (has_own_order &&
         !(next->strides && extents_equal(next->strides, state->strides, state->rank))))
        return refuse(
            check, next,
            arena_printf(arena, "updates %s, and has other dims, strides or type; leave them out",
                         tensor_label(arena, state)));
    next->type = state->type;
    next->rank = state->rank;
    next->dims = ARENA_COPY(arena, Extent, state->dims, state->rank);
    next->strides = ARENA_COPY(arena, Extent, state->strides, state->rank);
    next->alignment = state->alignment;
    return true;
}

void check_states(Check *check)
{
    const Graph *graph = check->graph;
    g_autofree bool *is_updated = g_new0(bool, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        if (tensor->is_state && tensor->state == UNCHECKED && !check_state(check, tensor))
            tensor->state = FAULTY;
    }
    for (int i = 0; i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        if (tensor->updates && tensor->state == UNCHECKED && !check->lacks_nodes)
            check_update(check, tensor, is_updated);
    }
}
