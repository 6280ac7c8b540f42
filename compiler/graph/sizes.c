#include "graph/sizes.h"

#include "graph/layout.h"

bool graph_proves_at_most(const Graph *graph, Extent a, Extent b)
{
    bool proven = extent_at_most(a, b);
    for (int i = 0; !proven && i < graph->requirement_count; i++) {
        const Requirement *known = &graph->requirements[i];
        proven = extent_at_most(extent_add(a, known->greater), extent_add(b, known->lesser));
    }
    return proven;
}

static int64_t excess(const Requirement *requirement, const int64_t *values)
{
    return saturating_add(extent_value(requirement->lesser, values),
                          -extent_value(requirement->greater, values));
}

static const Requirement *first_broken(const Graph *graph, const int64_t *values)
{
    for (int i = 0; i < graph->requirement_count; i++)
        if (excess(&graph->requirements[i], values) > 0)
            return &graph->requirements[i];
    return NULL;
}

const Requirement *graph_meet_requirements(const Graph *graph, int64_t *values)
{
    /* Each round halves the symbol that helps most. */
    for (const Requirement *broken; (broken = first_broken(graph, values));) {
        int64_t least = excess(broken, values), best_value = 0;
        int best = -1;
        for (int s = 0; s < graph->symbol_count; s++) {
            const int64_t before = values[s];
            values[s] = MAX(before / 2, MAX(graph->symbols[s].min, 1));
            if (values[s] < before && excess(broken, values) < least)
                least = excess(broken, values), best = s, best_value = values[s];
            values[s] = before;
        }
        if (best < 0)
            return broken;
        values[best] = best_value;
    }
    return NULL;
}

static void move_extents(Extent *extents, int count, const Symbol *symbols)
{
    for (int i = 0; extents && i < count; i++)
        if (!extent_is_fixed(extents[i]))
            extents[i] = extent_over(extents[i], symbols);
}

void graph_set_symbols(Graph *graph, const Symbol *symbols)
{
    for (int s = 0; s < graph->symbol_count; s++)
        graph->symbols[s] = symbols[s];
    for (int i = 0; i < graph->tensor_count; i++) {
        move_extents(graph->tensors[i]->dims, graph->tensors[i]->rank, symbols);
        move_extents(graph->tensors[i]->strides, graph->tensors[i]->rank, symbols);
    }
    for (int i = 0; i < graph->node_count; i++) {
        int count;
        Extent *extents = node_extents(graph->nodes[i], &count);
        move_extents(extents, count, symbols);
    }
    for (int i = 0; i < graph->requirement_count; i++) {
        move_extents(&graph->requirements[i].lesser, 1, symbols);
        move_extents(&graph->requirements[i].greater, 1, symbols);
    }
}

static bool is_product(const Node *node)
{
    return node->kind == NODE_MATMUL || node->kind == NODE_CONTRACTION || node->kind == NODE_CONV ||
           node->kind == NODE_CONV_DGRAD || node->kind == NODE_CONV_WGRAD;
}

SymbolSet graph_work_symbols(const Graph *graph)
{
    SymbolSet symbols = 0;
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        for (int p = 0; is_product(node) && node->state == CHECKED && p < node->port_count; p++)
            symbols |= extent_symbols(tensor_elements(node->ports[p].tensor));
    }
    if (!symbols)
        symbols = (1U << graph->symbol_count) - 1;
    int64_t volume = 1;
    for (int s = 0; s < graph->symbol_count; s++) {
        const int64_t with = saturating_mul(volume, graph->symbols[s].max);
        if (with > INT64_MAX / 2)
            symbols &= ~(1U << s);
        else if (symbols >> s & 1)
            volume = with;
    }
    return symbols;
}
