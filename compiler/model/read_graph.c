/* From the records of an entry back to its graph. */
#include "model/reader.h"
#include "tensors/weights.h"

#include <string.h>

static Extent *read_extents(Reader *reader, uint32_t first, int rank, bool are_dims)
{
    Extent *extents = ARENA_NEW(reader->arena, Extent, rank);
    for (int i = 0; i < rank; i++) {
        SizeRef ref = reader->file.lists[first + (uint32_t)i];
        if (!reader_require(reader, formulas_extent(reader->formulas, ref, &extents[i]) &&
                                        extents[i].factor >= 0))
            extents[i] = extent_of(1);
        if (are_dims)
            extents[i] = extent_as_dim(extents[i]);
    }
    return extents;
}

/* Whether stored values are as large as the tensor's shape says. */
static bool has_its_bytes(const Reader *reader, const Tensor *tensor, const FileTensor *record)
{
    for (int d = 0; d < tensor->rank; d++)
        if (!extent_is_fixed(tensor->dims[d]) || !extent_is_fixed(tensor->strides[d]))
            return false;
    return !reader->malformed && weights_bytes(tensor) == reader->file.constants[record->bytes];
}

static void read_tensor(Reader *reader, int number)
{
    const FileTensor *record = &reader->file.tensors[number];
    int rank = (int)record->dims.count;
    Tensor *tensor = reader->graph->tensors[number];
    *tensor = (Tensor){
        .number = number,
        .uid = record->uid,
        .name = reader_text_at(reader, record->name),
        .kind = (TensorKind)reader_below(reader, record->kind, TENSOR_WEIGHTS + 1),
        .type = (DataType)reader_below(reader, record->type, TYPE_COUNT),
        .rank = rank,
        .dims = read_extents(reader, record->dims.first, rank, true),
        .strides = read_extents(reader, record->strides, rank, false),
        .tiling = (Tiling)reader_below(reader, record->tiling, TILING_BLOCKS_SECOND_LAST + 1),
        .alignment = reader_below(reader, record->alignment, INT_MAX),
        .is_virtual = record->is_virtual,
        .value = {record->real, record->integer},
        .is_state = record->role == HGC_STATE,
        .ragged_multiplier = record->ragged_multiplier,
    };
    if (record->ragged_offsets != FORMAT_NONE)
        tensor->ragged_offsets = reader_tensor_at(reader, record->ragged_offsets);
    reader_require(reader, tensor->tiling == TILING_NONE || rank >= 2);
    if (record->weights == UINT64_MAX ||
        !reader_require(reader, has_its_bytes(reader, tensor, record)))
        return;
    if (!reader->weights_name)
        tensor->data = reader->file.weights + record->weights;
}

static void read_states(Reader *reader)
{
    const ModelFile *file = &reader->file;
    Tensor **tensors = reader->graph->tensors;
    for (uint64_t s = 0; s < file->count[TABLE_STATES]; s++) {
        const FileState *state = &file->states[s];
        if (state->next == FORMAT_NONE)
            continue;
        Tensor *old = tensors[state->tensor], *next = tensors[state->next];
        next->updates = old;
        reader_require(reader, tensor_is_bound(next) && next->producer && next->type == old->type &&
                                   tensor_dims_equal(next, old));
    }
    for (int t = 0; t < reader->graph->tensor_count; t++)
        reader_require(reader, (tensor_is_bound(tensors[t]) && !tensors[t]->updates) ==
                                   (file->tensors[t].role != 0));
}

static void read_requirements(Reader *reader)
{
    Graph *graph = reader->graph;
    graph->requirement_count = (int)reader->file.count[TABLE_REQUIREMENTS];
    graph->requirements = ARENA_NEW(reader->arena, Requirement, graph->requirement_count);
    for (int r = 0; r < graph->requirement_count; r++) {
        const FileRequirement *record = &reader->file.requirements[r];
        Requirement *test = &graph->requirements[r];
        test->text = reader_text_at(reader, record->text);
        reader_require(reader,
                       formulas_extent(reader->formulas, record->lesser, &test->lesser) &&
                           formulas_extent(reader->formulas, record->greater, &test->greater));
    }
}

static Role role_named(Reader *reader, const char *name)
{
#define ROLE_NAME(constant, json) json,
    static const char *const names[] = {ROLES(ROLE_NAME)};
    uint32_t role = 0;
    while (role < ROLE_COUNT && strcmp(names[role], name) != 0)
        role++;
    return (Role)reader_below(reader, role, ROLE_COUNT);
}

static Node *read_node(Reader *reader, int number, uint32_t *next_port)
{
    const FileNode *record = &reader->file.nodes[number];
    Node *node = ARENA_NEW(reader->arena, Node, 1);
    node->number = number;
    node->kind = (NodeKind)reader_below(reader, record->kind, NODE_FIRST_COMPOSITE);
    node->name = reader_text_at(reader, record->name);
    node->compute = (DataType)reader_below(reader, record->compute, TYPE_COUNT);
    if (node->kind == NODE_POINTWISE)
        node->pointwise.mode = (PointwiseMode)reader_below(reader, record->mode, PW_COUNT);
    node->port_count = reader_claim(reader, TABLE_PORTS, record->ports, next_port);
    node->ports = ARENA_NEW(reader->arena, Port, node->port_count);
    for (int p = 0; p < node->port_count; p++) {
        const FilePort *port = &reader->file.ports[record->ports.first + (uint32_t)p];
        Tensor *tensor = reader_tensor_at(reader, port->tensor);
        node->ports[p] = (Port){role_named(reader, reader_text_at(reader, port->role)),
                                port->is_output, tensor, NULL};
        if (tensor && port->is_output)
            tensor->producer = node;
        uint32_t old = hgc_updated_tensor(&reader->file, record, (uint32_t)p);
        if (tensor && old != FORMAT_NONE && tensor_is_bound(tensor) &&
            tensor_is_bound(reader->graph->tensors[old]))
            reader->updates[tensor->number] = reader->graph->tensors[old];
    }
    return node;
}

void reader_read_graph(Reader *reader)
{
    const ModelFile *file = &reader->file;
    Graph *graph = reader->graph = ARENA_NEW(reader->arena, Graph, 1);
    graph->arena = reader->arena;
    graph->name = reader_text_at(reader, file->header->graph_name);
    if (!reader_require(reader, file->count[TABLE_SYMBOLS] <= MAX_SYMBOLS))
        return;
    graph->symbol_count = (int)file->count[TABLE_SYMBOLS];
    for (int s = 0; s < graph->symbol_count; s++) {
        const FileSymbol *symbol = &file->symbols[s];
        graph->symbols[s] = (Symbol){reader_text_at(reader, symbol->name), symbol->min, symbol->max,
                                     symbol->typical};
    }
    if (!reader_require(reader,
                        (reader->formulas = formulas_read(reader->arena, file, graph->symbols))))
        return;

    graph->tensor_count = (int)file->count[TABLE_TENSORS];
    graph->tensors = ARENA_NEW(reader->arena, Tensor *, graph->tensor_count);
    for (int t = 0; t < graph->tensor_count; t++)
        graph->tensors[t] = ARENA_NEW(reader->arena, Tensor, 1);
    for (int t = 0; t < graph->tensor_count; t++)
        read_tensor(reader, t);

    graph->node_count = (int)file->count[TABLE_NODES];
    graph->nodes = ARENA_NEW(reader->arena, Node *, graph->node_count);
    reader->updates = ARENA_NEW(reader->arena, const Tensor *, graph->tensor_count);
    uint32_t next_port = 0;
    for (int n = 0; n < graph->node_count; n++)
        graph->nodes[n] = read_node(reader, n, &next_port);
    read_states(reader);
    read_requirements(reader);
}
