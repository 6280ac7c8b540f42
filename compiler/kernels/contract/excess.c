/* The hint for a product whose estimate is far above its floor. */
#include "kernels/contract/emit.h"

#include "codegen/launches.h"

#include <math.h>

void hint_at_excess(Emitter *emitter, const Product *product, const Tiles *tiles, bool scalar_loads)
{
    const GPtrArray *launches = emitter->launches->launches;
    Launch *launch = launches->pdata[launches->len - 1];
    const Target *target = product->target;
    const double floor =
        1e6 * fmax(launch->operations / target_peak_rate(target, launch->matrix_type),
                   launch->bytes / (target->peak_terabytes * 1e12));
    if (launch->hint || product->shape || product->contract->pieces->len > 1 ||
        !is_far_above_floor(tiles->microseconds, floor))
        return;
    const double count = tiles_count(product, tiles);
    const double filled = product_size(product, BATCHES) * product_size(product, ROWS) *
                          product_size(product, COLS) / (count * tiles->m * tiles->n);
    const char *cause = NULL;
    if (scalar_loads)
        cause = "an operand has no aligned runs, so its elements are loaded one by one";
    else if (2 * count * tiles->split_k < target->compute_units)
        cause = "it has too few tiles to fill the chip";
    else if (filled < 0.5)
        cause = "its matrices are so small that most of each tile is padding";
    if (cause)
        launch->hint =
            arena_printf(emitter->arena, "it takes an estimated %.0f times its floor: %s",
                         tiles->microseconds / floor, cause);
}
