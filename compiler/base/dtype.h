/* The element types, each described once. */
#ifndef HGC_BASE_DTYPE_H
#define HGC_BASE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

/* These numbers are stored in .hgc files and equal libhgc's hgc_type: only append. */
typedef enum {
    TYPE_UNSET,
    TYPE_F64,
    TYPE_F32,
    TYPE_F16,
    TYPE_BF16,
    TYPE_I64,
    TYPE_I32,
    TYPE_I8,
    TYPE_U8,
    TYPE_I4,
    TYPE_BOOL,
    TYPE_E4M3,
    TYPE_E5M2,
    TYPE_E4M3_FNUZ,
    TYPE_E5M2_FNUZ,
    TYPE_E8M0,
    TYPE_E2M3,
    TYPE_E3M2,
    TYPE_E2M1,
    TYPE_BIT, /* cuDNN's boolean: one bit an element */
    TYPE_I16,
    TYPE_U16,
    TYPE_U32,
    /* Kernels and the reference hold its bits as an int64, and so does its TypeInfo. Checking
     * rewrites or refuses the nodes for which that matters: see graph/check/composites/uint64.c. */
    TYPE_U64,
    TYPE_COUNT
} DataType;

typedef enum { CLASS_FLOAT, CLASS_INTEGER, CLASS_BOOLEAN } TypeClass;

typedef struct {
    const char *json; /* hipDNN's spelling */
    const char *hip;  /* the type in templates/core/types.hip */
    int bits;
    TypeClass kind;
    int exponent_bits, mantissa_bits, bias; /* floats only */
    double lowest, largest;                 /* finite */
} TypeInfo;

extern const TypeInfo type_info[TYPE_COUNT];

static inline bool type_is_float(DataType type)
{
    return type_info[type].kind == CLASS_FLOAT;
}

/* Whether a double cannot hold all its values. */
static inline bool type_is_integer64(DataType type)
{
    return type == TYPE_I64 || type == TYPE_U64;
}

/* Whether it is an integer, a boolean, or a float of at most 8 bits. */
static inline bool type_must_round(DataType type)
{
    return !type_is_float(type) || type_info[type].bits <= 8;
}

/* Whether every value of `narrow` is a value of `wide`. */
bool type_holds(DataType wide, DataType narrow);

/* The type that registers hold it in: f64, f32, i64 or i32. */
DataType type_arithmetic(DataType type);

/* Bytes that `count` packed elements take; saturates. */
int64_t type_bytes(DataType type, int64_t count);

#endif
