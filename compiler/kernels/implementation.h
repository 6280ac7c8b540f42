/* The ways to run a group. Each is an Implementation, defined in its own folder and named in the
 * table in implementations.c. The planner, --schedule, `hgc tune` and `hgc inspect` know a kernel
 * only through that table. */
#ifndef HGC_KERNELS_IMPLEMENTATION_H
#define HGC_KERNELS_IMPLEMENTATION_H

#include "codegen/kernel.h"

struct BucketPlanner;

/* The work that one implementation is chosen for: a group, or a part of one. */
typedef struct {
    const Fusion *fusion;
    const Group *group;
    /* What the family's driver has cut from the group, such as a Product; or NULL for all of it. */
    const void *part;
    const BucketShape *shape; /* the sizes to schedule for; NULL for the extents' own */
    Choices *choices;
} Task;

typedef enum {
    FIT_NEVER,
    FIT_ON_REQUEST, /* it can run the task, but does so only if its selector is given as 1 */
    FIT_IF_FASTER,  /* its cost must beat that of the row that would be taken in its place */
    FIT_PREFERRED,  /* it is taken ahead of all later rows */
    FIT_ALONE,      /* no other row can run the task, so its selector does not count */
} Fit;

/* Estimates for all the kernels of one schedule. */
typedef struct {
    double microseconds; /* to run once */
    double code_bytes, build_seconds;
} KernelCost;

typedef struct {
    const char *name; /* shown by --dump plan and `hgc inspect` */
    Family family;
    /* NULL if it runs every task that the family's earlier rows leave. */
    Fit (*fit)(const Task *task);
    /* What the select stage should do to the operands for it; may be NULL. */
    const struct OperandNeeds *needs;

    /* The parameter that rules it out with 0 and asks for it with 1; may be NULL. It is part of the
     * schedule wherever the row fits, and `selector = 0` is then a candidate. */
    const ScheduleParameter *selector;
    bool always_prints_selector;                /* as 0, where the row does not fit */
    const ScheduleParameter *const *parameters; /* its others: see PARAMETER_LIST */
    const char *const *prefixes; /* those that its driver may put before them; ends with NULL */

    /* Sets the parameters through task->choices, and adds the candidates for `hgc tune`. Returns
     * what `cost` and `emit` need, in the choices' arena, or NULL after refusing the given values.
     * If there is nothing to choose the hook is NULL, and they get the task's part. */
    const void *(*schedule)(const Task *task);
    /* At `shape`, which need not be the one that it was scheduled for. May be NULL. */
    KernelCost (*cost)(const void *schedule, const BucketShape *shape);
    /* Writes its kernels and adds their launches. */
    void (*emit)(Emitter *emitter, const void *schedule);
} Implementation;

#define PARAMETER_LIST(...) ((const ScheduleParameter *const[]){__VA_ARGS__, NULL})

/* In order of preference. It ends with NULL. */
extern const Implementation *const implementations[];

typedef struct {
    const char *name; /* as --schedule takes it, with any prefix */
    const ScheduleParameter *parameter;
    const Implementation *row;
} NamedParameter;

/* Every parameter and selector of every row, under each of its names. The arena owns the array. */
GArray *implementation_parameters(Arena *arena);

/* The first of `rows` that fits the task and that its choices allow. Records the selectors. */
const Implementation *implementation_choose(const Implementation *const *rows, const Task *task);
/* The ParameterValues, of the selectors that are always printed, that lead to `row`. A candidate
 * that lists all of a row's parameters starts with them. The caller frees the array. */
GArray *implementation_selectors(const Implementation *row);
/* NULL after refusing the given values. */
const void *implementation_schedule(const Implementation *row, const Task *task);
/* Calls the row's emitter, and puts the row's name on the launches. */
void implementation_emit(const Implementation *row, Emitter *emitter, const void *schedule);

static inline Task task_of(const Emitter *emitter, const void *part)
{
    return (Task){emitter->fusion, emitter->group, part, emitter->shape, emitter->choices};
}

/* Chooses, schedules and emits. */
void emit_task(Emitter *emitter, const void *part);
/* Emits the emitter's group: as one task, or through its family's driver if it has one. */
void emit_group(Emitter *emitter);
/* Shows the planner those of a group's tasks that it may cut into shape buckets. */
void survey_group(struct BucketPlanner *planner, const Fusion *fusion, const Group *group);

#endif
