/* The kernels that run on Hopper's main loops. */
#include "kernels/attention/hopper/hopper.h"

void hopper_emit_pass(Emitter *emitter, const void *schedule)
{
    const HopperSchedule *s = schedule;
    const PassTiling *tiling = &s->tiling;
    const bool forward = tiling->pass->kind == PASS_FORWARD;
    const AttentionKernel to =
        pass_begin(emitter, tiling,
                   forward ? "attention/hopper_forward.hip" : "attention/hopper_backward.hip");
    Kernel *kernel = to.kernel;
    kernel_constant(kernel, "order", s->order);
    kernel_constant(kernel, "resident_stages", s->resident_stages);
    kernel_constant(kernel, "lds_bytes", tiling->lds_bytes);
    kernel_constant(kernel, "producer_registers", s->producer_registers);
    kernel_constant(kernel, "consumer_registers", s->consumer_registers);
    if (forward) {
        kernel_flag(kernel, "early_bias", s->early_bias);
        kernel_flag(kernel, "overlaps", s->overlaps);
        kernel_flag(kernel, "ping_pong", s->ping_pong);
    }

    /* Workgroups loop over the work, so a grid of any size does all of it. */
    const Size *count = pass_work_count(kernel, tiling);
    const int64_t most =
        s->persistent ? (int64_t)emitter->target->compute_units * tiling->occupancy : INT32_MAX;
    kernel->awaits_itself = true;
    kernel->wide = kernel->wide || count->max > INT32_MAX / 2;
    kernel->grid[0] = size_with(emitter->arena, SIZE_LEAST, count, most);
    pass_finish(to, tiling, hopper_emit_map,
                forward ? "attention::forward" : "attention::backward");
}
