/* Split keys (flash decoding). With few queries and many keys, the forward pass has too few tiles
 * to fill the chip. Several workgroups then divide each tile's keys, on either main loop, and a
 * second kernel merges their partial results. */
#include "kernels/attention/kernel.h"

/* The merge kernel's launch is repaid only by many keys. */
enum { LEAST_KEYS = 1024, LEAST_KEYS_EACH = 256, MOST_SPLITS = 64 };

static const ScheduleParameter splits = {.name = "splits",
                                         .min = 1,
                                         .max = 4 * MOST_SPLITS,
                                         .meaning = "the workgroups that divide a tile's keys"};

static int64_t visible_keys(const Pass *pass)
{
    const Attention *attention = pass->attention;
    const int64_t keys = shape_typical(pass->shape, attention->keys);
    if (attention->right_bound < 0 || (attention->left_bound < 0 && attention->bottom_right))
        return keys;
    return MIN(keys, shape_typical(pass->shape, attention->queries) + attention->right_bound +
                         MAX(attention->left_bound, 0));
}

/* As many as fill the chip once. */
static int choose_splits(Choices *choices, const PassTiling *tiling)
{
    const Pass *pass = tiling->pass;
    /* Rounded weights need the whole row's maximum first, and the merge kernel needs a softmax. */
    if (pass->attention->weight_type || pass->attention->operands[OPERAND_ACTIVATION] ||
        pass->ir->workspace_limited)
        return 1;
    const int64_t keys = visible_keys(pass), items = tiling_work_items(tiling);
    const int64_t slots = (int64_t)pass->ir->target->compute_units * tiling->occupancy;
    const int64_t most = keys < LEAST_KEYS ? 1 : MIN(keys / LEAST_KEYS_EACH, MOST_SPLITS);
    const int rule = (int)CLAMP(slots / items, 1, most);
    if (2 * rule <= most && items < 2 * slots)
        ADD_CANDIDATE(choices, {&splits, 2 * rule});
    if (rule > 1)
        ADD_CANDIDATE(choices, {&splits, rule / 2});
    return choose_parameter(choices, &splits, rule);
}

static const void *schedule(const Task *task)
{
    const int count = choose_splits(task->choices, task->part);
    return ARENA_COPY(task->choices->arena, int, &count, 1);
}

/* `width` floats for each query in each split. */
static const Buffer *partials(Emitter *emitter, const Pass *pass, const char *name, int64_t width)
{
    const Extent *scores = pass->attention->anchor->dims;
    const Extent dims[] = {extent_of(pass->splits), scores[ATTENTION_BATCH], scores[ATTENTION_HEAD],
                           scores[ATTENTION_ROW], extent_of(width)};
    return emitter_scratch(emitter, name, TYPE_F32, G_N_ELEMENTS(dims),
                           ARENA_COPY(emitter->arena, Extent, dims, G_N_ELEMENTS(dims)));
}

void split_keys_allocate(Emitter *emitter, Pass *pass)
{
    pass->split_totals = partials(emitter, pass, "totals", 2);
    pass->split_values =
        partials(emitter, pass, "shares", attention_width(pass->attention, OPERAND_V));
}

static void emit_merge(Emitter *emitter, const void *split_pass)
{
    const Pass *pass = split_pass;
    const AttentionKernel to = attention_begin(emitter, pass->attention, "merge");
    const int run = attention_result_run(to.attention, OPERAND_V);
    const int64_t runs = attention_width(to.attention, OPERAND_V) / run;
    kernel_include(to.kernel, "attention/merge.hip");
    attention_emit_scalar_path(to, OPERAND_V);
    kernel_constant(to.kernel, "splits", pass->splits);
    kernel_constant(to.kernel, "run", run);
    kernel_constant(to.kernel, "runs", runs);
    kernel_function(to.kernel, "const float *split_totals()", "%s",
                    kernel_reads(to.kernel, pass->split_totals));
    kernel_function(to.kernel, "const float *split_values()", "%s",
                    kernel_reads(to.kernel, pass->split_values));
    attention_emit_forward_results(to);
    attention_finish_by_query(to, size_constant(emitter->arena, runs), "attention::merge");
}

const Implementation attention_split_keys = {
    .name = "split keys",
    .family = FAMILY_ATTENTION,
    .parameters = PARAMETER_LIST(&splits),
    .prefixes = forward_prefixes,
    .schedule = schedule,
    .emit = emit_merge,
};
