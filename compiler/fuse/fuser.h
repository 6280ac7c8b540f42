/* The state that the steps of fusion share. */
#ifndef HGC_FUSE_FUSER_H
#define HGC_FUSE_FUSER_H

#include "fuse/fuse.h"

/* Where a value can be computed.
 *
 * A group owns a map or a view if that follows element for element from the group's anchor, and
 * everything else that it needs is ready before the group runs. Owned values can be the group's
 * epilogue. Any other map or view has no owner: it is a function of what lies in memory, and each
 * consumer inlines it as a prologue. */
typedef struct {
    bool live;
    int latest;          /* the last group that it depends on, or -1 */
    int cost;            /* about how many values inlining it evaluates */
    int nesting;         /* how many of the views in it, one inside another, divide indices */
    bool irregular;      /* inlining it brings in guards or lookups */
    bool reduces;        /* inlining it brings in an inlined reduction */
    Group *owner;        /* or NULL */
    Store store;         /* if it has an owner: which element goes with each of the anchor's */
    bool needed_outside; /* by another group than its owner */
    GPtrArray *users;    /* NULL if none */
    int visit;           /* the last search that reached it */
} ValueState;

typedef struct {
    Ir *ir;
    Fusion *fusion;
    ValueState *states; /* by Value.id */
    GArray *costs;      /* int by Group.number: about how many values its kernel evaluates */
    int visit;          /* counts searches */
    int first_late;     /* the number of the first group of late values, or -1 */
} Fuser;

/* These keep a kernel's compile time, registers and argument block within bounds. */
enum { MOST_VALUES = 600, STORE_COST = 10, MOST_NESTING = 6 };

static inline ValueState *state_of(const Fuser *fuser, const Value *value)
{
    return &fuser->states[value->id];
}

static inline Group *group_at(const Fuser *fuser, int number)
{
    return g_ptr_array_index(fuser->fusion->groups, (guint)number);
}

static inline int *cost_of(const Fuser *fuser, const Group *group)
{
    return &g_array_index(fuser->costs, int, (guint)group->number);
}

Group *group_new(Fuser *fuser, Family family, const Value *domain);
/* Makes `group` the owner of `value`, which is `root` or lies over it as `at` says. */
void adopt(Fuser *fuser, Group *group, const Value *value, const Value *root, Coords at);
bool same_dims(const Value *a, const Value *b);
bool same_coords(Coords a, Coords b, int rank);
/* How many of the most recent groups a value is offered to. */
enum { LOOK_BACK = 8 };

void place_reduction(Fuser *fuser, Value *value);
void place_contract(Fuser *fuser, Value *value);
void place_elementwise(Fuser *fuser, Value *value);
/* Gives buffers to the owned values that other groups need, and lists each group's stores. */
void choose_stores(Fuser *fuser);
/* Lists each group's values and nodes, and why neighbouring nodes are apart. */
void explain_groups(Fuser *fuser);
/* Has small maps run in the kernel of the one-row product before them. */
void choose_riders(Fuser *fuser);
/* Has products gather the statistics of their columns. */
void choose_statistics(Fuser *fuser);
/* Joins small map groups that do not depend on each other. It renumbers the groups, so it is last.
 */
void bundle_small_maps(Fuser *fuser);

#endif
