/* Choosing among implementations, and running the one that is chosen. */
#include "kernels/implementation.h"

#include <math.h>

static void add_names(Arena *arena, GArray *all, const Implementation *row,
                      const ScheduleParameter *parameter)
{
    NamedParameter named = {parameter->name, parameter, row};
    if (!row->prefixes)
        g_array_append_val(all, named);
    for (const char *const *prefix = row->prefixes; prefix && *prefix; prefix++) {
        named.name = arena_printf(arena, "%s_%s", *prefix, parameter->name);
        g_array_append_val(all, named);
    }
}

GArray *implementation_parameters(Arena *arena)
{
    GArray *all = arena_array(arena, sizeof(NamedParameter));
    for (const Implementation *const *row = implementations; *row; row++) {
        if ((*row)->selector)
            add_names(arena, all, *row, (*row)->selector);
        for (const ScheduleParameter *const *each = (*row)->parameters; each && *each; each++)
            add_names(arena, all, *row, *each);
    }
    return all;
}

/* The time of the schedule that the rules give the task, on the first of `rows` that they take. */
static double default_microseconds(const Implementation *row, const Implementation *const *others,
                                   Task task)
{
    g_autoptr(Arena) arena = arena_new();
    Choices rules = choices_of_rules(task.fusion->ir, arena);
    task.choices = &rules;
    if (!row)
        row = implementation_choose(others, &task);
    const void *schedule = row->cost ? implementation_schedule(row, &task) : NULL;
    return schedule ? row->cost(schedule, task.shape).microseconds : INFINITY;
}

/* Whether the first of `rows`, which fits the task in that way, should run it. */
static bool is_taken(const Implementation *const *rows, Fit fit, const Task *task)
{
    const ScheduleParameter *selector = rows[0]->selector;
    int given = selector ? choices_given(task->choices, selector) : NOT_GIVEN;
    if (given != NOT_GIVEN)
        return given;
    if (fit == FIT_IF_FASTER)
        return default_microseconds(rows[0], NULL, *task) <
               default_microseconds(NULL, rows + 1, *task);
    return fit == FIT_PREFERRED;
}

const Implementation *implementation_choose(const Implementation *const *rows, const Task *task)
{
    for (; *rows; rows++) {
        const Implementation *row = *rows;
        if (row->family != task->group->family)
            continue;
        Fit fit = row->fit ? row->fit(task) : FIT_PREFERRED;
        if (fit == FIT_ALONE)
            return row;
        bool taken = fit != FIT_NEVER && is_taken(rows, fit, task);
        if (row->selector && (fit != FIT_NEVER || row->always_prints_selector))
            choices_record(task->choices, row->selector, taken);
        if (row->selector && taken)
            ADD_CANDIDATE(task->choices, {row->selector, 0});
        if (taken)
            return row;
    }
    g_error("no implementation of the family %s fits", family_name(task->group->family));
}

GArray *implementation_selectors(const Implementation *row)
{
    GArray *values = g_array_new(FALSE, FALSE, sizeof(ParameterValue));
    for (const Implementation *const *other = implementations; *other; other++)
        if ((*other)->family == row->family && (*other)->always_prints_selector)
            g_array_append_vals(values, &(ParameterValue){(*other)->selector, *other == row}, 1);
    return values;
}

const void *implementation_schedule(const Implementation *row, const Task *task)
{
    return row->schedule ? row->schedule(task) : task->part;
}

void implementation_emit(const Implementation *row, Emitter *emitter, const void *schedule)
{
    emitter->implementation = row->name;
    row->emit(emitter, schedule);
}

void emit_task(Emitter *emitter, const void *part)
{
    const Task task = task_of(emitter, part);
    const Implementation *row = implementation_choose(implementations, &task);
    const void *schedule = implementation_schedule(row, &task);
    if (schedule || !row->schedule)
        implementation_emit(row, emitter, schedule);
}
