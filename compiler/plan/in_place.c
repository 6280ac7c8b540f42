#include "plan/in_place.h"

#include "graph/updates.h"
#include "plan/overwrite.h"

struct InPlace {
    Arena *arena;
    const Graph *graph;
    const Tensor **updates; /* by the output's number, while its pair is safe */
    GPtrArray **written;    /* by the old tensor's number: the outputs that have replaced it */
};

InPlace *in_place_new(Arena *arena, const Graph *graph)
{
    InPlace in_place = {arena, graph, ARENA_NEW(arena, const Tensor *, graph->tensor_count),
                        ARENA_NEW(arena, GPtrArray *, graph->tensor_count)};
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *old = tensor_updated_by(graph->tensors[t]);
        /* The caller binds neither state nor its next value. */
        in_place.updates[t] = old && !old->is_state && !graph->tensors[t]->updates ? old : NULL;
    }
    return ARENA_COPY(arena, InPlace, &in_place, 1);
}

static void note_use(InPlace *in_place, const Tensor *tensor)
{
    GPtrArray *outputs = in_place->written[tensor->number];
    for (guint i = 0; outputs && i < outputs->len; i++)
        in_place->updates[((const Tensor *)g_ptr_array_index(outputs, i))->number] = NULL;
    in_place->written[tensor->number] = NULL;
}

void in_place_observe(InPlace *in_place, const Fusion *fusion, const Group *group,
                      Launch *const *launches, int count)
{
    for (int t = 0; group->number == 0 && t < in_place->graph->tensor_count; t++)
        in_place->written[t] = NULL;
    for (int l = 0; l < count; l++)
        for (int a = 0; a < launches[l]->arg_count; a++)
            if (launches[l]->args[a].tensor)
                note_use(in_place, launches[l]->args[a].tensor);

    for (guint i = 0; i < group->stores->len; i++) {
        const Store *store = g_ptr_array_index(group->stores, i);
        const Tensor *output = store->value->buffer->tensor;
        const Tensor *old = output ? in_place->updates[output->number] : NULL;
        if (!old)
            continue;
        if (!reads_only_its_own(fusion, group, store, old))
            in_place->updates[output->number] = NULL;
        if (!in_place->written[old->number])
            in_place->written[old->number] = arena_list(in_place->arena);
        g_ptr_array_add(in_place->written[old->number], (void *)output);
    }
}

const Tensor **in_place_declared(const InPlace *in_place)
{
    return in_place->updates;
}
