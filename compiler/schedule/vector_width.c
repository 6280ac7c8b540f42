#include "schedule/vector_width.h"

enum { WIDEST_ACCESS = 16, FEW_SHARED_LOADS = 4 };

const ScheduleParameter vector_width_parameter = {"lanes", 1, MOST_VECTOR_WIDTH,
                                                  .meaning = "the vector width, in elements"};
const ScheduleParameter workgroup_threads_parameter = {"threads", 1, MOST_WORKGROUP_THREADS,
                                                       .meaning = "the threads in a workgroup",
                                                       .power_of_two = true};

bool access_is_heavy(const Access *access, int64_t elements)
{
    return extent_product(access->buffer->dims, access->buffer->rank).typical > elements / 8;
}

Extent whole_vectors(Extent length, int width)
{
    return extent_is_fixed(length) ? extent_of(length.factor / width)
                                   : extent_div(length, extent_of(width));
}

const Index *vector_position(const char *name, Extent vectors, int width, const Index *inside)
{
    return index_add(index_times(index_variable(inside->pool, name, vectors), width), inside);
}

/* Many narrow ones count double, as they do not coalesce. That matters little if neighbours read
 * each element many times over, since the first cache then has it. */
static double instructions_per_element(const Access *access, const Index *inside, int width,
                                       bool is_reread)
{
    Run run = access_run(access, inside);
    int64_t pieces = run == RUN_SAME ? 1 : width;
    if (run == RUN_CONTIGUOUS)
        pieces =
            ceil_div(type_bytes(access->buffer->type, width), access_alignment(access, inside));
    return (double)(pieces > 2 && !is_reread ? 2 * pieces : pieces) / width;
}

int best_vector_width(const GArray *accesses, const Index *position, Extent length,
                      int64_t elements, bool may_leave_tail)
{
    int best = 1, shared_before = 0;
    double least = G_MAXDOUBLE;
    may_leave_tail &= extent_is_fixed(length);
    for (int width = 1; width <= MOST_VECTOR_WIDTH && width <= length.factor; width *= 2) {
        if (length.factor % width && !may_leave_tail)
            break;
        Extent vectors = whole_vectors(length, width);
        const Index *inside = index_variable(position->pool, "e", extent_of(width));
        const Index *at = vector_position("i", vectors, width, inside);
        double cost = 0;
        int shared = 0;
        for (guint i = 0; i < accesses->len; i++) {
            Access access = access_replace(&g_array_index(accesses, Access, i), position, at);
            bool heavy = access_is_heavy(&access, elements);
            if (heavy && type_bytes(access.buffer->type, width) > 2 * (int64_t)WIDEST_ACCESS)
                return best;
            const bool is_reread =
                heavy &&
                extent_product(access.buffer->dims, access.buffer->rank).typical < elements / 4;
            cost += instructions_per_element(&access, inside, width, is_reread) *
                    (heavy ? 1 : 1.0 / 64);
            shared += !heavy && access_run(&access, inside) == RUN_SAME;
        }
        if (shared < shared_before && shared_before > FEW_SHARED_LOADS)
            break;
        shared_before = width > 1 ? shared : 0;
        /* What a vector's elements share is loaded and worked on once for each vector. */
        cost += (double)MAX(shared - FEW_SHARED_LOADS, 0) / MIN(width, 8);
        /* A wider vector takes more registers, so it must save something real. */
        if (cost < 0.95 * least) {
            least = cost;
            best = width;
        }
    }
    return best;
}

int choose_divisor(Choices *choices, const ScheduleParameter *parameter, int rule, Extent length)
{
    int value = choose_parameter(choices, parameter, rule);
    if (length.factor % value == 0)
        return value;
    choices_refuse(choices, "%s is %d; need a divisor of %" G_GINT64_FORMAT, parameter->name, value,
                   length.factor);
    return rule;
}

int choose_threads(Choices *choices, const Target *target, int rule)
{
    return choose_within(choices, &workgroup_threads_parameter, rule, target->wave,
                         MOST_WORKGROUP_THREADS);
}

int threads_worth_starting(const Target *target, int threads, int64_t total, int64_t each)
{
    /* An H100 starts a workgroup about every nanosecond, in which it could move 3 KB. */
    enum { LEAST_ELEMENTS = 3072, MOST_THREADS = 512, FEW_WORKGROUPS = 16 };
    while (threads < MOST_THREADS && threads * each < LEAST_ELEMENTS &&
           total / threads > FEW_WORKGROUPS * (int64_t)target->compute_units)
        threads *= 2;
    return threads;
}

int power_at_least(int64_t n, int most)
{
    int power = 1;
    while (power < n && power < most)
        power *= 2;
    return power;
}
