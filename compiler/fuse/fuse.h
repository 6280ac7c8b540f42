/* Fusion: which values of the selected IR each kernel computes, and which it stores. */
#ifndef HGC_FUSE_FUSE_H
#define HGC_FUSE_FUSE_H

#include "ir/access.h"
#include "ir/rows.h"

typedef enum {
    FAMILY_MAP,
    FAMILY_REDUCE,
    FAMILY_WINDOW,
    FAMILY_CONTRACT,
    FAMILY_ATTENTION,
    FAMILY_CUSTOM,
    FAMILY_SCAN,
    FAMILY_SORT,
    FAMILY_NMS,
    FAMILY_COUNT
} Family;

/* A value that a group writes to its buffer. */
typedef struct {
    const Value *value;
    const Value *root;    /* the contract or result that it follows from, element for element */
    Coords at;            /* its coordinates, over the axes of `root` */
    int pass;             /* reduce: how many rounds of reduction it waits for */
    bool per_row;         /* reduce: it has an element for each row */
    int64_t first_column; /* of a rider: the column that its first element goes with */
} Store;

/* An anchor with its prologue and epilogue. It becomes one kernel, or a few. */
typedef struct Group {
    int number; /* groups run in this order */
    Family family;
    GPtrArray *anchors;  /* Value */
    GPtrArray *stores;   /* Store */
    GPtrArray *values;   /* Value: all that it computes, in prologue, anchors and epilogue */
    GPtrArray *nodes;    /* Node: those with a part in it, in graph order */
    const Value *domain; /* has the shape that the kernel walks; NULL if it has several */
    uint64_t axes;       /* those of `domain` that are reduced, scanned or sorted */
    Rows rows;           /* their shape */
    /* A sum down the columns can ride along with a group that holds the rows in registers, or with
     * the product that makes them. That group's kernel adds up the columns as it goes, and the
     * sum's own only merges what it left. */
    const struct Group *row_group;   /* for such a sum: the group that holds the rows */
    const struct Group *column_sums; /* for that group: the sum */
    /* Value: the domains of a bundle of small maps, each the root of its own stores; else NULL. */
    GPtrArray *parts;
    /* A map group can run at the end of a one-row product's kernel: see riders.c. */
    const struct Group *host; /* for such a rider: the product's group */
    GPtrArray *riders;        /* for the host: Group. NULL if it has none */
    GPtrArray *kept;          /* for the host: the Values of its stores that riders read */
    int64_t partner; /* for the host: if not 0, riders also read the column that is this far away */
} Group;

typedef struct {
    const Ir *ir;
    GPtrArray *groups;     /* Group */
    GPtrArray *boundaries; /* Boundary */
    const Group **writer;  /* by Value.id: the group that stores it, or NULL */
    const int *pass;       /* by Value.id: for a reduction, the round that computes it */
} Fusion;

Fusion *fuse(Ir *ir);

/* Appends the selected IR, the groups, and the reasons why neighbouring nodes are in different
 * ones. */
void fusion_print(GString *out, const Fusion *fusion);

const char *family_name(Family family);

/* Whether `group` stores anything that follows from `root`. */
bool group_needs(const Group *group, const Value *root);

/* Whether `group` reads `value` from memory, and does not compute it. */
static inline bool group_loads_value(const Fusion *fusion, const Group *group, const Value *value)
{
    return value->buffer && fusion->writer[value->id] != group;
}

/* For walks over an expression. `context` holds the guards of the views above the element. The key,
 * which the caller frees, tells elements apart. */
char *element_key(const Value *value, Coords at, const Access *context);

/* The Accesses that `group` makes to evaluate `value` at `at`. The array is the IR arena's. */
GArray *group_loads(const Fusion *fusion, const Group *group, const Value *value, Coords at);
/* The same, but each keeps all the guards of the views above it. */
GArray *group_guarded_loads(const Fusion *fusion, const Group *group, const Value *value,
                            Coords at);
/* Those of its epilogue for element `at` of `root`: the stores first, then the loads. */
GArray *group_epilogue(const Fusion *fusion, const Group *group, const Value *root, Coords at);

#endif
