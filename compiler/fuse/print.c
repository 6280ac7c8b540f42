/* The selected IR and its groups as text, for `hgc compile --dump`. */
#include "ir/print.h"
#include "fuse/fuse.h"
#include "graph/names.h"
#include "ir/plan.h"

const char *family_name(Family family)
{
    static const char *const names[FAMILY_COUNT] = {[FAMILY_MAP] = "map",
                                                    [FAMILY_REDUCE] = "reduce",
                                                    [FAMILY_WINDOW] = "window",
                                                    [FAMILY_CONTRACT] = "contract",
                                                    [FAMILY_ATTENTION] = "attention",
                                                    [FAMILY_CUSTOM] = "custom",
                                                    [FAMILY_SCAN] = "scan",
                                                    [FAMILY_SORT] = "sort",
                                                    [FAMILY_NMS] = "nms"};
    return names[family];
}

static void print_group(GString *out, const Ir *ir, const Group *group)
{
    g_string_append_printf(out, "group %d, %s, of", group->number, family_name(group->family));
    for (guint i = 0; i < group->nodes->len; i++) {
        const Node *node = g_ptr_array_index(group->nodes, i);
        g_string_append_printf(out, " \"%s\"", text_shown(ir->arena, node->name));
    }
    g_string_append(out, group->anchors->len ? ": anchors" : ":");
    for (guint i = 0; i < group->anchors->len; i++)
        g_string_append_printf(out, " %%%d", ((const Value *)group->anchors->pdata[i])->id);
    g_string_append(out, group->anchors->len ? ", stores" : " stores");
    for (guint i = 0; i < group->stores->len; i++)
        g_string_append_printf(out, " %%%d", ((const Store *)group->stores->pdata[i])->value->id);
    if (group->host)
        g_string_append_printf(out, ", in the kernel of group %d", group->host->number);
    g_string_append_c(out, '\n');
}

void fusion_print(GString *out, const Fusion *fusion)
{
    Arena *arena = fusion->ir->arena;
    ir_print(out, fusion->ir);
    for (guint i = 0; i < fusion->groups->len; i++)
        print_group(out, fusion->ir, g_ptr_array_index(fusion->groups, i));
    for (guint i = 0; i < fusion->boundaries->len; i++) {
        const Boundary *boundary = g_ptr_array_index(fusion->boundaries, i);
        g_string_append_printf(out, "not fused: \"%s\" into \"%s\": %s\n",
                               text_shown(arena, boundary->producer->name),
                               text_shown(arena, boundary->consumer->name), boundary->reason);
    }
}
