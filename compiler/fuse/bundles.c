/* Small maps that do not depend on each other share one launch, whatever their shapes. Each keeps
 * its own workgroups there: see kernels/map/bundle.c. */
#include "fuse/fuser.h"

#include "graph/updates.h"

enum { LARGEST_PART = 1 << 17, MOST_PARTS = 16 };

/* What overwrites a tensor keeps its place in the order. */
static bool may_move(const Group *group)
{
    if (group->family != FAMILY_MAP || group->host)
        return false;
    for (guint i = 0; i < group->stores->len; i++) {
        const Value *value = ((const Store *)group->stores->pdata[i])->value;
        const Tensor *tensor = value->buffer->tensor;
        if (value->late || value->buffer->scattering ||
            (tensor && (tensor->is_state || tensor_updated_by(tensor))))
            return false;
    }
    const Extent elements = extent_product(group->domain->dims, group->domain->rank);
    return extent_is_fixed(elements) && elements.max <= LARGEST_PART;
}

/* The last group whose results it needs, or -1. Moving a group only makes that too late. */
static int last_needed(const Fuser *fuser, const Group *group)
{
    int last = -1;
    for (guint v = 0; v < group->values->len; v++) {
        const Value *value = group->values->pdata[v];
        for (int i = 0; i < value->arg_count; i++)
            if (group_loads_value(fuser->fusion, group, value->args[i]))
                last = MAX(last, state_of(fuser, value->args[i])->latest);
    }
    return last;
}

static void add_new(GPtrArray *to, const GPtrArray *from)
{
    for (guint i = 0; i < from->len; i++)
        if (!g_ptr_array_find(to, from->pdata[i], NULL))
            g_ptr_array_add(to, from->pdata[i]);
}

static void move_into(Fuser *fuser, Group *bundle, const Group *group)
{
    if (!bundle->parts) {
        bundle->parts = arena_list(fuser->ir->arena);
        g_ptr_array_add(bundle->parts, (void *)bundle->domain);
    }
    g_ptr_array_add(bundle->parts, (void *)group->domain);
    for (guint i = 0; i < group->stores->len; i++)
        fuser->fusion->writer[((const Store *)group->stores->pdata[i])->value->id] = bundle;
    add_new(bundle->stores, group->stores);
    add_new(bundle->values, group->values);
    add_new(bundle->nodes, group->nodes);
    *cost_of(fuser, bundle) += *cost_of(fuser, group);
}

void bundle_small_maps(Fuser *fuser)
{
    if (fuser->ir->options->no_fuse || fuser->ir->workspace_limited)
        return;
    GPtrArray *groups = fuser->fusion->groups;
    Group *bundle = NULL;
    guint kept = 0;
    for (guint n = 0; n < groups->len; n++) {
        Group *group = groups->pdata[n];
        if (may_move(group) && bundle && last_needed(fuser, group) < bundle->number &&
            (!bundle->parts || bundle->parts->len < MOST_PARTS) &&
            *cost_of(fuser, bundle) + *cost_of(fuser, group) <= MOST_VALUES) {
            move_into(fuser, bundle, group);
            continue;
        }
        bundle = may_move(group) ? group : bundle;
        groups->pdata[kept++] = group;
    }
    g_ptr_array_set_size(groups, (gint)kept);
    for (guint n = 0; n < kept; n++)
        ((Group *)groups->pdata[n])->number = (int)n;
}
