/* The table of implementations. A new one is a line here, and a folder of its own. */
#include "kernels/implementation.h"

#include "kernels/attention/driver.h"
#include "kernels/contract/driver.h"

/* Within a family, the first row that fits is taken. */
/* clang-format off */
#define IMPLEMENTATIONS(ROW)                                                                       \
    /* map */                                                                                      \
    ROW(bundled_maps) \
    ROW(layout_change)                                                                             \
    ROW(flat_map)                                                                                  \
    /* reduce */                                                                                   \
    ROW(merged_column_sums)                                                                        \
    ROW(held_rows)                                                                                 \
    ROW(streamed_rows)                                                                             \
    /* window */                                                                                   \
    ROW(window_taps)                                                                               \
    /* contract */                                                                                 \
    ROW(empty_product)                                                                             \
    ROW(matvec_product)                                                                            \
    ROW(halo_product)                                                                              \
    ROW(stem_product) \
    ROW(scaled_product)                                                                            \
    ROW(hopper_product)                                                                            \
    ROW(tiled_product)                                                                             \
    /* attention */                                                                                \
    ROW(attention_hopper_forward)                                                                  \
    ROW(attention_hopper_backward)                                                                 \
    ROW(attention_portable_forward)                                                                \
    ROW(attention_portable_backward)                                                               \
    ROW(attention_bias_gradient)                                                                   \
    /* attention's driver asks for these by name */                                                \
    ROW(attention_split_keys)                                                                      \
    ROW(attention_normalisers)                                                                     \
    ROW(attention_dropout_mask)                                                                    \
    /* scan */                                                                                     \
    ROW(scan_tiles)                                                                                \
    /* sort */                                                                                     \
    ROW(top_queue)                                                                                 \
    ROW(bitonic_sort)                                                                              \
    ROW(radix_sort)                                                                                \
    /* nms */                                                                                      \
    ROW(greedy_suppression)                                                                        \
    /* custom */                                                                                   \
    ROW(custom_op)
/* clang-format on */

#define DECLARE(row) extern const Implementation row;
IMPLEMENTATIONS(DECLARE)

#define ADDRESS(row) &(row),
const Implementation *const implementations[] = {IMPLEMENTATIONS(ADDRESS) NULL};

/* A family whose groups are several tasks has a driver, which cuts them up. */
static const struct {
    void (*emit)(Emitter *emitter);
    void (*survey)(BucketPlanner *planner, const Fusion *fusion, const Group *group);
} drivers[FAMILY_COUNT] = {
    [FAMILY_CONTRACT] = {emit_contract, survey_contract},
    [FAMILY_ATTENTION] = {emit_attention, NULL},
};

void emit_group(Emitter *emitter)
{
    if (drivers[emitter->group->family].emit)
        drivers[emitter->group->family].emit(emitter);
    else
        emit_task(emitter, NULL);
}

void survey_group(BucketPlanner *planner, const Fusion *fusion, const Group *group)
{
    if (drivers[group->family].survey)
        drivers[group->family].survey(planner, fusion, group);
}
