/* A node's inputs and attributes, and the way out when they will not do. */
#include "import/onnx/build.h"

#define MAX_WORK (INT64_C(2) << 30)

void abandon(const Call *c)
{
    longjmp(*c->importer->escape, 1);
}

void reject(const Call *c, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(c->arena, format, args);
    va_end(args);
    diag_error(c->importer->diag, c->place, "%s", message);
    abandon(c);
}

bool attempt(Call *c, Translate *body)
{
    Importer *const importer = c->importer;
    jmp_buf here, *const outer = importer->escape;
    const int depth = importer->depth;
    volatile bool done = false;
    importer->escape = &here;
    if (!setjmp(here)) {
        body(c);
        done = true;
    }
    importer->escape = outer;
    importer->depth = depth;
    return done;
}

void spend(const Call *c, int64_t bytes)
{
    Importer *importer = c->importer;
    if (importer->gave_up)
        abandon(c);
    importer->work = saturating_add(importer->work, bytes);
    importer->gave_up = importer->work > MAX_WORK;
    require(c, !importer->gave_up,
            "with its loops unrolled, its functions inlined and its constants worked out, the "
            "model is too large");
}

const char *valid_text(Arena *arena, const char *text)
{
    if (!text || g_utf8_validate(text, -1, NULL))
        return text ? text : "";
    return arena_own(arena, g_utf8_make_valid(text, -1), g_free);
}

const char *shown(const Call *c, const char *text)
{
    return text_shown(c->arena, valid_text(c->arena, text));
}

const char *shown_dims(const Call *c, const Value *value)
{
    return extents_text(c->importer->graph, value->dims, value->rank);
}

Call call_outside(Importer *importer, const char *what, const char *name)
{
    Call c = {.importer = importer, .arena = importer->arena};
    Place *place = ARENA_NEW(c.arena, Place, 1);
    place->key = name ? arena_printf(c.arena, "%s \"%s\"", what, shown(&c, name)) : what;
    c.name = valid_text(c.arena, name ? name : what);
    c.place = place;
    return c;
}

Value *optional_input(const Call *c, int i)
{
    Value *value = i < c->input_count ? c->inputs[i] : NULL;
    require(c, !value || value->form == FORM_TENSOR, "input %d is no tensor", i);
    require(c, !value || !value->is_padded,
            "the size of input %d depends on the data; end the model at \"%s\"", i,
            shown(c, value->name));
    return value;
}

Value *input(const Call *c, int i)
{
    Value *value = optional_input(c, i);
    require(c, value, "input %d is missing", i);
    return value;
}

Value *real_input(const Call *c, int i)
{
    Value *value = input(c, i);
    require(c, type_is_float(value->type), "input %d is %s; need a floating-point type", i,
            type_info[value->type].json);
    return value;
}

Value *input_of_rank(const Call *c, int i, int least, int most)
{
    Value *value = input(c, i);
    if (value->rank >= least && value->rank <= most)
        return value;
    if (least == most)
        reject(c, "input %d is %s; need %d dims", i, shown_dims(c, value), least);
    reject(c, "input %d is %s; need %d to %d dims", i, shown_dims(c, value), least, most);
}

bool wants_output(const Call *c, int i)
{
    return i < c->output_count && *c->node->output[i];
}

void set_output(const Call *c, int i, Value *value)
{
    if (i < c->output_count)
        c->outputs[i] = value;
}

const Onnx__AttributeProto *attribute(const Call *c, const char *name)
{
    for (int i = 0; i < c->attribute_count; i++)
        if (c->attributes[i] && !g_strcmp0(c->node->attribute[i]->name, name))
            return c->attributes[i];
    return NULL;
}

#define TYPED_ATTRIBUTE(c, name, type, words)                                                      \
    typed_attribute(c, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type, words)

static const Onnx__AttributeProto *typed_attribute(const Call *c, const char *name,
                                                   Onnx__AttributeProto__AttributeType type,
                                                   const char *words)
{
    const Onnx__AttributeProto *found = attribute(c, name);
    require(c, !found || found->type == type, "the attribute \"%s\" must be %s", name, words);
    return found;
}

int64_t attribute_integer(const Call *c, const char *name, int64_t otherwise)
{
    const Onnx__AttributeProto *found = TYPED_ATTRIBUTE(c, name, INT, "an integer");
    return found ? found->i : otherwise;
}

int64_t attribute_count(const Call *c, const char *name, int64_t otherwise)
{
    const int64_t count = attribute_integer(c, name, otherwise);
    require(c, count >= 1 && count <= INT32_MAX, "need an attribute \"%s\" from 1 to 2^31 - 1",
            name);
    return count;
}

double attribute_real(const Call *c, const char *name, double otherwise)
{
    const Onnx__AttributeProto *found = TYPED_ATTRIBUTE(c, name, FLOAT, "a float");
    return found ? found->f : otherwise;
}

Integers attribute_integers(const Call *c, const char *name)
{
    const Onnx__AttributeProto *found = TYPED_ATTRIBUTE(c, name, INTS, "a list of integers");
    return found ? (Integers){(int)found->n_ints, found->ints} : (Integers){0};
}

const char *bytes_text(const Call *c, ProtobufCBinaryData bytes)
{
    spend(c, (int64_t)bytes.len);
    return bytes.len ? arena_printf(c->arena, "%.*s", (int)bytes.len, bytes.data) : "";
}

const char *attribute_text(const Call *c, const char *name, const char *otherwise)
{
    const Onnx__AttributeProto *found = TYPED_ATTRIBUTE(c, name, STRING, "a string");
    return found ? bytes_text(c, found->s) : otherwise;
}

int word_place(const char *words, const char *word)
{
    for (int place = 0; *words; place++) {
        const size_t length = strcspn(words, " ");
        if (!strncmp(words, word, length) && !word[length])
            return place;
        words += length + (words[length] == ' ');
    }
    return -1;
}

int attribute_choice(const Call *c, const char *name, const char *choices)
{
    const char *text = attribute_text(c, name, "");
    const int place = *text ? word_place(choices, text) : 0;
    require(c, place >= 0, "%s \"%s\" is not supported; need one of: %s", name, shown(c, text),
            choices);
    return place;
}

Value *attribute_or_input(const Call *c, const char *name, int since, int i)
{
    const Onnx__AttributeProto *found = attribute(c, name);
    if (c->opset >= since) {
        require(c, !found, "from opset %d on, \"%s\" is an input and no attribute", since, name);
        return optional_input(c, i);
    }
    require(c, !optional_input(c, i), "before opset %d, \"%s\" is an attribute and no input", since,
            name);
    if (!found)
        return NULL;
    if (found->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT)
        return known_number(c, TYPE_F32, found->f);
    if (found->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT)
        return known_integer(c, found->i);
    if (found->type != ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS)
        return known_vector(c, attribute_integers(c, name));
    Value *reals = value_new(c, TYPE_F32, SHAPE(extent_of((int64_t)found->n_floats)));
    reals->data = found->floats;
    return reals;
}

int axis_within(const Call *c, int64_t axis, int rank)
{
    require(c, axis >= -rank && axis < rank, "found axis %" PRId64 " for a tensor of %d dims", axis,
            rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

int attribute_axis(const Call *c, int otherwise, int rank)
{
    return axis_within(c, attribute_integer(c, "axis", otherwise), rank);
}

Axes axes_within(const Call *c, Integers axes, int rank)
{
    Axes set = 0;
    for (int i = 0; i < axes.count; i++) {
        const int axis = axis_within(c, axes.at[i], rank);
        require(c, !(set >> axis & 1), "axis %d is given twice", axis);
        set |= 1U << axis;
    }
    return set;
}

int64_t fixed_size(const Call *c, Extent size, const char *what)
{
    require(c, extent_is_fixed(size), "%s is %s, and cannot be symbolic; fix it with --dim NAME=N",
            what, size_text(&c->importer->check, size));
    return size.factor;
}
