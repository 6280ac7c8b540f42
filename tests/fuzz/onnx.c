/* Any bytes give either diagnostics or a checked graph, whose JSON can be read back. */
#include "fuzzer.h"

#include "checked_graph.h"
#include "graph/passes/optimize.h"
#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const dims[] = {"batch=1:4", "n=0:9", "length=2:7", NULL};
    if (!onnx_is_model(data, size))
        return -1;
    g_autoptr(GString) text = g_string_new(""), plain = g_string_new("");
    Diag diag = {.file = "model.onnx", .log = text};
    const ReadOptions options = {.dims = dims, .dims_used = (bool[G_N_ELEMENTS(dims)]){0}};
    g_autoptr(Graph) graph = graph_read_plain((const char *)data, size, &options, plain, &diag);
    require(!graph == (diag.errors > 0));
    if (graph) {
        require_checked(graph);
        g_autoptr(Graph) again = graph_read(plain->str, plain->len, NULL, &diag);
        if (!again)
            g_error("%s%s", plain->str, text->str);
        if (graph_optimize(graph, &(OptimizeOptions){0}, &diag))
            require_checked(graph);
    }
    require(g_utf8_validate_len(text->str, text->len, NULL) && !strpbrk(text->str, "\033\r\b"));
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* The members of a model that a mutation may change, by kind. */
typedef struct {
    GPtrArray *integers, *types, *names, *counts;
} Members;

static void add_member(Members *members, const ProtobufCFieldDescriptor *field, void *member);

static void find_members(Members *members, ProtobufCMessage *message)
{
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        char *member = (char *)message + field->offset;
        void *quantifier = (char *)message + field->quantifier_offset;
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
                *(uint32_t *)quantifier == field->id)
                add_member(members, field, member);
            continue;
        }
        if (*(size_t *)quantifier)
            g_ptr_array_add(members->counts, quantifier);
        /* Pointers and int64s are as wide, and no other items are looked at. */
        for (size_t i = 0; field->type != PROTOBUF_C_TYPE_INT32 && i < *(size_t *)quantifier; i++)
            add_member(members, field, *(char **)member + i * sizeof(int64_t));
    }
}

static void add_member(Members *members, const ProtobufCFieldDescriptor *field, void *member)
{
    const ProtobufCBinaryData *bytes = member;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE && *(void **)member)
        find_members(members, *(void **)member);
    else if (field->type == PROTOBUF_C_TYPE_STRING && *(char **)member)
        g_ptr_array_add(members->names, member);
    else if (field->type == PROTOBUF_C_TYPE_INT64)
        g_ptr_array_add(members->integers, member);
    else if (field->type == PROTOBUF_C_TYPE_INT32)
        g_ptr_array_add(members->types, member);
    else if (!strcmp(field->name, "raw_data"))
        for (size_t at = 0; bytes->len <= 64 && at + 8 <= bytes->len; at += 8)
            g_ptr_array_add(members->integers, bytes->data + at);
}

static void *pick(GRand *random, const GPtrArray *list)
{
    return list->len ? list->pdata[g_rand_int_range(random, 0, (int)list->len)] : NULL;
}

static void restore_count(void *count)
{
    ++*(size_t *)count;
}

static void mutate_model(GRand *random, Arena *arena, ProtobufCMessage *model)
{
    static const int64_t extremes[] = {INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 1 << 20, 16, 17};
    Members members = {arena_list(arena), arena_list(arena), arena_list(arena), arena_list(arena)};
    find_members(&members, model);
    const int choice = g_rand_int_range(random, 0, 8);
    int64_t *integer = pick(random, members.integers);
    int32_t *type = pick(random, members.types);
    char **name = pick(random, members.names), **other = pick(random, members.names);
    size_t *count = pick(random, members.counts);
    if (choice < 4 && integer) {
        *integer = choice ? g_rand_int_range(random, -2, 6)
                          : extremes[g_rand_int_range(random, 0, G_N_ELEMENTS(extremes))];
    } else if (choice == 4 && type) {
        *type = g_rand_int_range(random, 0, 27);
    } else if (choice == 5 && name && *name != *other) {
        free(*name);
        *name = strdup(*other);
    } else if (count) {
        /* The last item comes back before the model is freed. */
        --*count;
        arena_own(arena, count, restore_count);
    }
}

/* Changed bytes rarely leave a valid message, so most mutations change one of its members. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(Arena) arena = arena_new();
    const char *why;
    ProtobufCMessage *model =
        proto_unpack(arena, &onnx__model_proto__descriptor, (Span){data, size}, &why);
    if (!model || seed % 4 == 0)
        return LLVMFuzzerMutate(data, size, most);
    mutate_model(random, arena, model);
    return protobuf_c_message_get_packed_size(model) <= most ? protobuf_c_message_pack(model, data)
                                                             : size;
}
