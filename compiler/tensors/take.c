/* Giving a graph's inputs their values from a tensor file, converted only where that is exact. */
#include "base/file.h"
#include "tensors/formats.h"
#include "tensors/keys.h"
#include "tensors/weights.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static bool same_shape_but_for_ones(const HostTensor *a, const HostTensor *b)
{
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->dims[i] == 1)
            i++;
        while (j < b->rank && b->dims[j] == 1)
            j++;
        if (i == a->rank || j == b->rank)
            return i == a->rank && j == b->rank;
        if (a->dims[i] != b->dims[j])
            return false;
    }
}

static const char *shape_text(Arena *arena, const HostTensor *tensor)
{
    GString *text = g_string_append_c(arena_text(arena), '[');
    for (int d = 0; d < tensor->rank; d++)
        g_string_append_printf(text, "%s%" PRId64, d ? ", " : "", tensor->dims[d]);
    return g_string_append_c(text, ']')->str;
}

/* Whether the type holds the element's value. If so, `*code` is that value's code in it. */
static bool convert_float(Element element, uint64_t stored, DataType type, uint64_t *code)
{
    double value = type_decode(element.type, stored);
    double kept = type_decode(type, *code = type_encode(type, value));
    return kept == value || (isnan(kept) && isnan(value));
}

/* As convert_exactly, for two float types. Weights are many, but take few values: any that has at
 * most half's precision is told by its top 19 bits, even in a float. So results are remembered. */
static int64_t convert_floats(Element element, const void *data, HostTensor *tensor)
{
    enum { KEY_BITS = 19, WORTH_REMEMBERING = 1 << 16 };
    int64_t count = host_count(tensor);
    int dropped = MAX(element.bits - KEY_BITS, 0), bytes = type_host_bytes(tensor->type);
    /* Each is a code plus 1, or 0. */
    g_autofree uint64_t *known =
        count > WORTH_REMEMBERING ? g_new0(uint64_t, 1U << (element.bits - dropped)) : NULL;
    for (int64_t i = 0; i < count; i++) {
        uint64_t stored = element.bits >= 8 ? code_load(data, element.bits / 8, i)
                                            : element_code(element, data, i);
        uint64_t code, key = stored >> dropped;
        uint64_t *memo = known && key << dropped == stored ? &known[key] : NULL;
        if (memo && *memo)
            code = *memo - 1;
        else if (!convert_float(element, stored, tensor->type, &code))
            return i;
        else if (memo)
            *memo = code + 1;
        code_store(tensor->data, bytes, i, code);
    }
    return -1;
}

/* Converts to the tensor's type. Returns the first element that this would change, or -1. */
static int64_t convert_exactly(Element element, const void *data, HostTensor *tensor)
{
    if (element_is_float(element) && type_is_float(tensor->type))
        return convert_floats(element, data, tensor);
    for (int64_t i = 0, count = host_count(tensor); i < count; i++) {
        long double value = element_value(element, data, i);
        if (tensor->type == TYPE_I64 && value >= -0x1p63L && value < 0x1p63L)
            host_set_integer(tensor, i, (int64_t)value);
        else if (tensor->type == TYPE_U64 && value >= 0 && value < 0x1p64L)
            host_set_integer(tensor, i, (int64_t)(uint64_t)value);
        else
            host_set(tensor, i, (double)value);
        long double stored = element_value(element_native(tensor->type), tensor->data, i);
        if (stored != value)
            return i;
    }
    return -1;
}

/* Returns the first byte that has more bits than a code of the tensor's type, or -1. */
static int64_t copy_codes(Element element, const void *data, HostTensor *tensor)
{
    int bits = type_info[tensor->type].kind == CLASS_BOOLEAN ? 1 : type_info[tensor->type].bits;
    int64_t size = host_bytes(tensor);
    uint8_t *codes = tensor->data;
    if (element.bits >= 8)
        memcpy(codes, data, size);
    for (int64_t i = 0; bits < 8 && i < size; i++) {
        codes[i] = (uint8_t)element_code(element, data, i);
        if (codes[i] >> bits)
            return i;
    }
    return -1;
}

static bool entry_fits(const TensorFile *file, const HostTensor *entry, TensorSet *set,
                       const HostTensor *tensor, Diag *diag)
{
    g_autofree char *key = name_label(entry->name), *label = host_label(tensor);
    g_autofree char *doubt = key_ambiguity(set, false, entry->name);
    const char *type = type_info[tensor->type].json;
    Element element = file->elements[entry - file->tensors];
    if (doubt)
        return tensor_file_fail(file, diag, "%s", doubt);
    if (!element.bits)
        return tensor_file_fail(file, diag, "%s has a dtype that hgc does not read; %s is %s", key,
                                label, type);
    if (file->is_npy && element.type == TYPE_U8 && type_is_float(tensor->type) &&
        !type_spelling[tensor->type].safetensors)
        return tensor_file_fail(file, diag,
                                "%s is uint8, which could hold the values or the codes of %s; save "
                                "values as float32, or codes as U8 in a safetensors file",
                                key, type);
    return same_shape_but_for_ones(entry, tensor) ||
           tensor_file_fail(file, diag, "%s has shape %s; %s needs %s", key,
                            shape_text(set->arena, entry), label, shape_text(set->arena, tensor));
}

/* Whether the file's elements are codes of that type, and not values to convert. */
static bool holds_codes(const TensorFile *file, Element element, DataType type)
{
    return element.type == type ||
           (element.type == TYPE_U8 && !file->is_npy && !type_spelling[type].safetensors);
}

/* Gives `part` the entry's elements from number `first` on, which is a multiple of 8. */
static bool convert_part(const TensorFile *file, const HostTensor *entry, int64_t first,
                         HostTensor *part, Diag *diag)
{
    Element element = file->elements[entry - file->tensors];
    bool as_codes = holds_codes(file, element, part->type);
    const char *data = (const char *)entry->data + element_bytes(element, first);
    int64_t bad = (as_codes ? copy_codes : convert_exactly)(element, data, part);
    file_release_pages(data, (size_t)element_bytes(element, host_count(part)));
    if (bad < 0)
        return true;
    bad += first;
    g_autofree char *key = name_label(entry->name), *label = host_label(part);
    const char *type = type_info[part->type].json;
    long double value = element_value(element, entry->data, bad);
    if (as_codes)
        return tensor_file_fail(file, diag, "element %" PRId64 " of %s is %Lg, which is no %s code",
                                bad, key, value, type);
    int digits = element.bits == 64 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
    return tensor_file_fail(file, diag,
                            "%s is %s, but %s is %s, which cannot hold element %" PRId64
                            " (%.*Lg); convert it before saving",
                            key, element.name, label, type, bad,
                            element_is_float(element) ? digits : LDBL_DECIMAL_DIG, value);
}

bool tensor_file_take(const TensorFile *file, const HostTensor *entry, TensorSet *set,
                      HostTensor *tensor, Diag *diag)
{
    return entry_fits(file, entry, set, tensor, diag) && host_allocate(set, tensor, diag) &&
           convert_part(file, entry, 0, tensor, diag);
}

static bool converts_exactly(const TensorFile *file, const HostTensor *entry,
                             const HostTensor *tensor, Diag *diag)
{
    HostTensor part = *tensor;
    int64_t count = host_count(tensor);
    g_autofree void *values = part.data =
        g_malloc_n((size_t)MIN(count, RECIPE_ELEMENTS), (size_t)type_host_bytes(part.type));
    part.rank = 1;
    for (int64_t first = 0; first < count; first += RECIPE_ELEMENTS) {
        part.dims[0] = MIN(count - first, RECIPE_ELEMENTS);
        if (!convert_part(file, entry, first, &part, diag))
            return false;
    }
    return true;
}

typedef struct {
    Recipe recipe;
    const Recipe *stored;
    Element element;
    DataType type;
} Conversion;

static int64_t conversion_needs(const Recipe *recipe, const Box *box)
{
    return box_elements(box, recipe->rank);
}

static void read_converted(const Recipe *recipe, const Box *box, const Strided *to)
{
    const Conversion *own = (const Conversion *)recipe;
    g_autofree void *stored = recipe_load(own->stored, box);
    HostTensor part = {.type = own->type, .rank = 1, .dims = {box_elements(box, recipe->rank)}};
    g_autofree void *values = part.data = g_malloc((size_t)host_bytes(&part));
    convert_exactly(own->element, stored, &part);
    Strided from = strided_row_major(values, box->count, recipe->rank);
    strided_copy(to, &from, box->count, recipe->rank, recipe->bytes);
}

const Recipe *tensor_file_recipe(Arena *arena, const TensorFile *file, const HostTensor *entry,
                                 TensorSet *set, const HostTensor *tensor, Diag *diag)
{
    Element element = file->elements[entry - file->tensors];
    bool needs_no_check = element.type == tensor->type && tensor->type != TYPE_BOOL;
    if (!entry_fits(file, entry, set, tensor, diag) ||
        (!needs_no_check && !converts_exactly(file, entry, tensor, diag)))
        return NULL;
    bool by_name = key_is_name(entry->name, tensor->name);
    Hash key = weights_input_key(by_name ? tensor->name : NULL, tensor->uid, tensor->type);
    Strided from = strided_row_major(entry->data, tensor->dims, tensor->rank);
    const Recipe *stored =
        recipe_of_memory(arena, key, element.bits, tensor->dims, tensor->rank, &from);
    if (holds_codes(file, element, tensor->type))
        return stored;
    element.bits = 8 * stored->bytes;
    Conversion own = {*stored, stored, element, tensor->type};
    own.recipe.bytes = type_host_bytes(tensor->type);
    own.recipe.needs = conversion_needs;
    own.recipe.read = read_converted;
    return &ARENA_COPY(arena, Conversion, &own, 1)->recipe;
}

void tensor_file_warn_unused(const TensorFile *file, const HostTensor *entry, Diag *diag)
{
    const char *graph_file = diag->file;
    diag->file = file->path;
    g_autofree char *key = name_label(entry->name);
    diag_warning(diag, NULL, "the key %s is not used: it is not the name or uid of an input", key);
    diag->file = graph_file;
}

bool tensor_file_repeats(const TensorFile *file, const HostTensor *tensor, Diag *diag)
{
    g_autofree char *label = host_label(tensor);
    return tensor_file_fail(file, diag, "%s already has values from another file or key", label);
}

bool tensor_set_read(TensorSet *set, const TensorFile *file, Diag *diag)
{
    bool ok = true;
    for (const HostTensor *entry = file->tensors; entry < file->tensors + file->count; entry++) {
        HostTensor *tensor = key_find(set, false, entry->name);
        if (!tensor)
            tensor_file_warn_unused(file, entry, diag);
        else if (!entry_fits(file, entry, set, tensor, diag))
            ok = false;
        else if (tensor->data)
            ok = tensor_file_repeats(file, tensor, diag);
        else
            ok &= tensor_file_take(file, entry, set, tensor, diag);
    }
    return ok;
}

bool tensor_set_complete(const TensorSet *set, Diag *diag)
{
    bool ok = true;
    for (int i = 0; i < set->count; i++) {
        const HostTensor *tensor = set->tensors[i];
        if (tensor->is_output || tensor->data)
            continue;
        g_autofree char *label = host_label(tensor);
        ok = diag_fail(diag, STATUS_BAD_INPUT,
                       "the input %s has no values; need %s %s under its name or uid", label,
                       type_info[tensor->type].json, shape_text(set->arena, tensor));
    }
    return ok;
}
