/* The element types of tensor files, which are more than hgc's own. */
#ifndef HGC_TENSORS_ELEMENT_H
#define HGC_TENSORS_ELEMENT_H

#include "base/dtype.h"

/* How the formats spell a type; NULL if one has no spelling for it. */
typedef struct {
    const char *safetensors, *npy;
} Spelling;

/* The spellings that hgc writes. */
extern const Spelling type_spelling[TYPE_COUNT];

typedef struct {
    const char *name; /* for messages */
    int bits;         /* below 8 they are packed, lowest bits first; 0 if hgc cannot read it */
    DataType type;
} Element;

Element element_spelled(const char *text, bool in_npy);
/* The Element in which a HostTensor stores that type. */
Element element_native(DataType type);
/* The reverse. TYPE_UNSET if a HostTensor cannot use such elements without converting them. */
DataType element_host_type(Element element);

static inline bool element_is_float(Element element)
{
    return element.type && type_is_float(element.type);
}

/* Bytes that `count` of them take; saturates. */
int64_t element_bytes(Element element, int64_t count);

/* The bits of element `i` of an array, and its value: a long double holds any 64-bit integer. */
uint64_t element_code(Element element, const void *array, int64_t i);
long double element_value(Element element, const void *array, int64_t i);

#endif
