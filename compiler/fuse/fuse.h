/* Fusion: which values each kernel computes, and which it stores. */
#ifndef HGC_FUSE_FUSE_H
#define HGC_FUSE_FUSE_H

#include "lower/access.h"

typedef enum {
    FAMILY_MAP,
    FAMILY_REDUCE,
    FAMILY_WINDOW,
    FAMILY_CONTRACT,
    FAMILY_ATTENTION,
    FAMILY_CUSTOM,
    FAMILY_COUNT
} Family;

/* A value that a group writes to its buffer. */
typedef struct {
    const Value *value;
    const Value *root; /* the contract or result that it follows from, element for element */
    Coords at;         /* its coordinates, over the axes of `root` */
} Store;

/* An anchor with its prologue and epilogue. It becomes one kernel, or a few. */
typedef struct {
    int number; /* groups run in this order */
    Family family;
    GPtrArray *anchors;  /* Value */
    GPtrArray *stores;   /* Store */
    GPtrArray *nodes;    /* Node: those with a part in it, in graph order */
    const Value *domain; /* map, reduce and window: has the shape that the kernel walks */
    uint64_t axes;       /* reduce and window: the reduced axes of `domain` */
} Group;

typedef struct {
    const Ir *ir;
    GPtrArray *groups;     /* Group */
    GPtrArray *boundaries; /* Boundary */
    const Group **writer;  /* by Value.id: the group that stores it, or NULL */
} Fusion;

Fusion *fuse(Ir *ir);

/* Whether `group` stores anything that follows from `root`. */
bool group_needs(const Group *group, const Value *root);

/* The Accesses that `group` makes to evaluate `value` at `at`. The array is the IR arena's. */
GArray *group_loads(const Fusion *fusion, const Group *group, const Value *value, Coords at);
/* Those of its epilogue for element `at` of `root`: the stores first, then the loads. */
GArray *group_epilogue(const Fusion *fusion, const Group *group, const Value *root, Coords at);

#endif
