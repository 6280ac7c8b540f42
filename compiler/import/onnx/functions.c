/* Functions that a model defines, which are inlined. */
#include "import/onnx/importer.h"

/* Fields that came with IR versions 9 and 10. Debian 12's schema is older. */
enum { NODE_OVERLOAD = 8, FUNCTION_DEFAULTS = 11, FUNCTION_OVERLOAD = 13, MOST_ATTRIBUTES = 256 };

static bool is_default_domain(const char *domain)
{
    return !domain || !*domain || !strcmp(domain, "ai.onnx");
}

const char *qualified_name(Arena *arena, const char *domain, const char *name)
{
    name = name ? name : "";
    return is_default_domain(domain) ? name : arena_printf(arena, "%s.%s", domain, name);
}

int default_opset(const Call *c, Onnx__OperatorSetIdProto *const *sets, size_t count, int otherwise)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_default_domain(sets[i]->domain))
            continue;
        require(c, sets[i]->version >= 1 && sets[i]->version <= NEWEST_OPSET,
                "opset %" PRId64 " is not supported; need %d to %d", sets[i]->version, OLDEST_OPSET,
                NEWEST_OPSET);
        return (int)sets[i]->version;
    }
    return otherwise;
}

/* The member for a field, if the schema that hgc was built with has that field. */
static const void *known_field(const ProtobufCMessage *message, unsigned number, size_t *count)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    if (field && count)
        memcpy(count, (const char *)message + field->quantifier_offset, sizeof *count);
    return field ? *(const void *const *)((const char *)message + field->offset) : NULL;
}

static const char *key_of(const Call *c, const char *domain, const char *name,
                          const ProtobufCMessage *message, unsigned overload_field)
{
    const char *overload = known_field(message, overload_field, NULL);
    Span span;
    if (proto_newer_field(message, overload_field, &(unsigned){0}, &span))
        overload = bytes_text(c, (ProtobufCBinaryData){span.size, (uint8_t *)span.bytes});
    const char *key = qualified_name(c->arena, domain, name);
    spend(c, (int64_t)strlen(key) + (overload ? (int64_t)strlen(overload) : 0));
    return overload && *overload ? arena_printf(c->arena, "%s:%s", key, overload) : key;
}

static GPtrArray *defaults_of(const Call *c, const Onnx__FunctionProto *proto)
{
    GPtrArray *defaults = arena_list(c->arena);
    size_t count = 0;
    void *const *known = (void *const *)known_field(&proto->base, FUNCTION_DEFAULTS, &count);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(defaults, known[i]);
    Span span;
    for (unsigned next = 0; proto_newer_field(&proto->base, FUNCTION_DEFAULTS, &next, &span);) {
        const char *why;
        spend(c, 128 * (int64_t)span.size);
        void *unpacked = proto_unpack(c->arena, &onnx__attribute_proto__descriptor, span, &why);
        require(c, unpacked, "cannot read a default of the function \"%s\": %s",
                shown(c, proto->name), why);
        g_ptr_array_add(defaults, unpacked);
    }
    require(c, defaults->len <= MOST_ATTRIBUTES, "the function \"%s\" has over %d attributes",
            shown(c, proto->name), MOST_ATTRIBUTES);
    return defaults;
}

void index_functions(const Call *c)
{
    const Onnx__ModelProto *model = c->importer->model;
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__FunctionProto *proto = model->functions[i];
        const char *key = key_of(c, proto->domain, proto->name, &proto->base, FUNCTION_OVERLOAD);
        const Function function = {proto, defaults_of(c, proto)};
        g_hash_table_insert(c->importer->functions, (void *)key,
                            ARENA_COPY(c->arena, Function, &function, 1));
    }
}

const Function *function_for(const Call *c)
{
    const char *key = key_of(c, c->node->domain, c->node->op_type, &c->node->base, NODE_OVERLOAD);
    return g_hash_table_contains(c->importer->operators, key)
               ? NULL
               : g_hash_table_lookup(c->importer->functions, key);
}

void inline_function(Call *c, const Function *function)
{
    const Onnx__FunctionProto *proto = function->proto;
    require(c,
            (size_t)c->input_count <= proto->n_input && (size_t)c->output_count <= proto->n_output,
            "the function has only %zu inputs and %zu outputs", proto->n_input, proto->n_output);
    Scope *scope = scope_new(c, NULL);
    scope->opset = default_opset(c, proto->opset_import, proto->n_opset_import, c->opset);
    scope->caller = c;
    scope->function = function;
    for (int i = 0; i < (int)proto->n_input; i++)
        scope_bind(c, scope, proto->input[i],
                   i < c->input_count && c->inputs[i] ? c->inputs[i] : value_none(c));
    descend(c);
    translate_nodes(c, scope, proto->node, proto->n_node);
    for (int i = 0; i < c->output_count; i++)
        if (wants_output(c, i))
            set_output(c, i, scope_find(c, scope, proto->output[i]));
}

static const Onnx__AttributeProto *referred_to(const Scope *scope, const char *name)
{
    const Onnx__AttributeProto *found = scope->caller ? attribute(scope->caller, name) : NULL;
    for (guint i = 0; !found && scope->function && i < scope->function->defaults->len; i++) {
        const Onnx__AttributeProto *usual = scope->function->defaults->pdata[i];
        found = g_strcmp0(usual->name, name) ? NULL : usual;
    }
    return found;
}

static bool is_reference(const Onnx__AttributeProto *proto)
{
    return proto->ref_attr_name && *proto->ref_attr_name;
}

void resolve_attributes(Call *c)
{
    require(c, c->node->n_attribute <= MOST_ATTRIBUTES, "it has over %d attributes",
            MOST_ATTRIBUTES);
    spend(c, 256 * (int64_t)c->node->n_attribute);
    c->attribute_count = (int)c->node->n_attribute;
    c->attributes = ARENA_NEW(c->arena, const Onnx__AttributeProto *, c->attribute_count);
    for (int i = 0; i < c->attribute_count; i++) {
        const Onnx__AttributeProto *own = c->node->attribute[i];
        c->attributes[i] = is_reference(own) ? referred_to(c->scope, own->ref_attr_name) : own;
    }
}

const Scope *attribute_scope(const Call *c, const char *name)
{
    const Call *caller = c->scope->caller;
    for (int i = 0; i < c->attribute_count; i++) {
        const Onnx__AttributeProto *own = c->node->attribute[i];
        if (!g_strcmp0(own->name, name) && is_reference(own) && caller &&
            attribute(caller, own->ref_attr_name))
            return attribute_scope(caller, own->ref_attr_name);
    }
    return c->scope;
}
