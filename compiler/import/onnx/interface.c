/* The model's inputs and outputs, as the tensors that a caller binds. All are row-major. */
#include "import/onnx/build.h"

/* A Call for one input or output. */
typedef struct {
    Call call;
    const Onnx__ValueInfoProto *info;
    GPtrArray *unranged; /* the symbols so far that have no range */
    Value *value;
} Declaration;

/* ONNX allows any text. Here a name is letters, digits and _, with no digit first. */
static const char *symbol_name(const Call *c, const char *text)
{
    char *name = arena_printf(c->arena, "%s%.62s", g_ascii_isdigit(*text) ? "_" : "", text);
    return g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

/* A dim such as "past + length" is that expression, if it has no range of its own. */
static bool is_expression(const Call *c, const char *text)
{
    const SymbolTable *symbols = c->importer->symbols;
    bool has_name = false;
    if (!strpbrk(text, "+-*/") || symbols_has_range(symbols, symbol_name(c, text)))
        return false;
    while (*(text += strspn(text, G_CSET_DIGITS "+-*/() "))) {
        const int length = (int)strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
        if (!symbols_has_range(symbols, arena_printf(c->arena, "%.*s", length, text)))
            return false;
        text += length;
        has_name = true;
    }
    return has_name;
}

static Extent declared_size(Declaration *d, const Onnx__TensorShapeProto__Dimension *dim, int axis)
{
    const Call *c = &d->call;
    Importer *importer = c->importer;
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
        dim->dim_value >= 0)
        return extent_of(dim->dim_value);
    const bool is_named = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM &&
                          *dim->dim_param && strcmp(dim->dim_param, "?") != 0;
    const char *text =
        is_named ? dim->dim_param : arena_printf(c->arena, "%.58s_%d", c->name, axis);
    const char *name = symbol_name(c, text);
    const char *earlier = g_hash_table_lookup(importer->dim_texts, name);
    require(c, !earlier || !strcmp(earlier, text),
            "the dims \"%s\" and \"%s\" would both be called %s", shown(c, earlier), shown(c, text),
            name);
    g_hash_table_insert(importer->dim_texts, (void *)name, (void *)text);
    Extent size = ONE;
    if (is_named && is_expression(c, text)) {
        if (!symbols_parse(importer->symbols, c->place, text, &size))
            abandon(c);
    } else if (!symbols_has_range(importer->symbols, name)) {
        if (!earlier)
            g_ptr_array_add(d->unranged, (void *)name);
    } else if (!symbols_use(importer->symbols, c->place, name, &size)) {
        abandon(c);
    }
    require(c, extent_bounds(size).low >= 0, "dim %d, \"%s\", can be negative", axis,
            shown(c, text));
    return size;
}

/* A tensor of the value's shape. A scalar's has one element. */
static Tensor *bound_tensor(const Call *c, const char *name, const Value *value)
{
    Tensor *tensor = graph_add_tensor(c->importer->graph, name, c->place);
    /* A packed type needs a fixed size, which an empty axis is not. */
    tensor->type = value_is_empty(value) && type_info[value->type].bits < 8 ? TYPE_U8 : value->type;
    tensor->rank = MAX(value->rank, 1);
    tensor->layout = LAYOUT_ROW_MAJOR;
    tensor->dims = ARENA_NEW(c->arena, Extent, tensor->rank);
    for (int i = 0; i < tensor->rank; i++)
        tensor->dims[i] = value->rank ? extent_as_dim(value->dims[i]) : ONE;
    if (!check_tensor(&c->importer->check, tensor))
        abandon(c);
    g_ptr_array_add(c->importer->interface, tensor);
    return tensor;
}

static const Onnx__TypeProto__Tensor *tensor_type_of(const Onnx__ValueInfoProto *info)
{
    const bool is_tensor =
        info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    return is_tensor ? info->type->tensor_type : NULL;
}

static void declare_input(Call *c)
{
    Declaration *d = (Declaration *)c;
    const Onnx__TypeProto__Tensor *type = tensor_type_of(d->info);
    require(c, type, "an input that is a sequence, an optional or a map is not supported");
    require(c, type->shape, "it has no shape; export the model with one, whose dims may be names");
    const ElementType *element = element_type(c, type->elem_type);
    Shape shape = {0};
    for (size_t i = 0; i < type->shape->n_dim; i++)
        shape_append(c, &shape, declared_size(d, type->shape->dim[i], (int)i));
    Value *value = value_new(c, element->type, shape);
    value->held = element->bits != type_info[element->type].bits ? element : NULL;
    Tensor *tensor = bound_tensor(c, c->name, value);
    g_hash_table_add(c->importer->variable, tensor);
    value->tensor = value_is_empty(value) ? NULL : tensor;
    d->value = value;
}

/* Returns whether there are any. */
static bool report_unranged(const Call *c, const GPtrArray *names)
{
    GString *flags = arena_text(c->arena);
    for (guint i = 0; i < MIN(names->len, 4 * MAX_SYMBOLS); i++)
        g_string_append_printf(flags, " --dim %s=MIN:MAX", (const char *)names->pdata[i]);
    if (names->len)
        diag_error(c->importer->diag, NULL,
                   "ONNX gives no range for a symbolic dimension; add%s, or NAME=N to fix one",
                   flags->str);
    return names->len;
}

void declare_inputs(Call *c, const Scope *scope)
{
    const Onnx__GraphProto *graph = c->importer->model->graph;
    GPtrArray *unranged = arena_list(c->arena), *added = arena_list(c->arena);
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name ? graph->input[i]->name : "";
        /* An initializer may be listed as an input too. */
        if (g_hash_table_contains(scope->values, name))
            continue;
        Declaration d = {call_outside(c->importer, "input", name), graph->input[i], unranged, NULL};
        attempt(&d.call, declare_input);
        scope_bind(c, scope, name, d.value);
        g_ptr_array_add(added, (void *)name);
    }
    /* The nodes are still looked at, so that this run also lists the operators that are missing. */
    for (guint i = report_unranged(c, unranged) ? 0 : added->len; i < added->len; i++)
        scope_fail(scope, added->pdata[i]);
}

/* An intermediate that lies as the output does can be the output. */
static bool can_become_output(const Tensor *tensor)
{
    return tensor->is_virtual &&
           tensor_is_packed(tensor, layout_order(LAYOUT_ROW_MAJOR, tensor->rank));
}

static void write_output(const Call *c, const char *name, Value *value)
{
    Value *source = value_is_empty(value) ? known_number(c, value->type, 0) : value;
    Tensor *tensor = value_tensor(c, source);
    if (can_become_output(tensor)) {
        tensor->is_virtual = false;
        tensor->name = name;
        g_ptr_array_add(c->importer->interface, tensor);
        return;
    }
    const Composer composer = {&c->importer->check, name, c->place, type_arithmetic(value->type)};
    if (compose_pointwise(&composer, PW_IDENTITY, tensor, NULL, bound_tensor(c, name, value))
            ->producer->state != CHECKED)
        abandon(c);
}

static void declare_output(Call *c)
{
    const Declaration *d = (Declaration *)c;
    Value *value = scope_find(c, c->scope, d->info->name);
    const Onnx__TypeProto__Tensor *type = tensor_type_of(d->info);
    require(c, value->form != FORM_NONE, "an optional that holds nothing cannot be an output");
    if (type && type->elem_type && value->form == FORM_TENSOR) {
        const ElementType *element = element_type(c, type->elem_type);
        require(c, element->type == value->type, "it is declared as %s, but its node gives %s",
                element->name, type_info[value->type].json);
    }
    if (value->form == FORM_TENSOR)
        write_output(c, c->name, value);
    for (int i = 0; i < value->count; i++) {
        spend(c, 2000 + (int64_t)strlen(c->name));
        write_output(c, arena_printf(c->arena, "%s.%d", c->name, i), value->items[i]);
    }
}

void declare_outputs(Call *c, const Scope *scope)
{
    const Onnx__GraphProto *graph = c->importer->model->graph;
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = graph->output[i]->name ? graph->output[i]->name : "";
        Declaration d = {call_outside(c->importer, "output", name), .info = graph->output[i]};
        d.call.scope = scope;
        spend(c, 2000);
        attempt(&d.call, declare_output);
    }
}
