#include "tools/inspect/excess.h"

/* A load or a store takes at least as long to issue as this many vector instructions. */
enum { ACCESS_COST = 4 };

/* A kernel without loops runs each instruction once, unless it branches past some. Products have
 * the cost model for this: see kernels/contract/excess.c. */
const char *excess_work(Arena *arena, const Target *target, const KernelReport *kernel)
{
    const Launch *launch = kernel->launch;
    if (!kernel->code->assembly || kernel->code->main_loop.total || !kernel->is_typical ||
        launch->matrix_type != TYPE_UNSET)
        return NULL;
    const Mix mix = assembly_mix(target, kernel->code->assembly);
    const int accesses =
        mix.count[MIX_GLOBAL_LOAD] + mix.count[MIX_GLOBAL_STORE] + mix.count[MIX_SCRATCH];
    double threads = 1;
    for (size_t axis = 0; axis < G_N_ELEMENTS(launch->grid); axis++)
        threads *= (double)launch->grid[axis]->typical * launch->block[axis];
    const double microseconds = threads * (mix.count[MIX_VECTOR] + ACCESS_COST * accesses) /
                                (target_peak_rate(target, TYPE_UNSET) / 2) * 1e6;
    if (!is_far_above_floor(microseconds, kernel->floor_us))
        return NULL;
    return arena_printf(arena,
                        "its instructions alone take an estimated %.0f times its floor: %d vector "
                        "ones and %d accesses for each thread's %.0f bytes",
                        microseconds / kernel->floor_us, mix.count[MIX_VECTOR], accesses,
                        launch->bytes / threads);
}
