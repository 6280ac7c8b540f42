#include "tools/inspect/report.h"

#include "tensors/parallel.h"
#include "tools/inspect/excess.h"
#include "tools/inspect/issue_model.h"

#include <inttypes.h>
#include <math.h>

static bool is_typical(const Launch *launch)
{
    for (const Condition *when = launch->when; when < launch->when + LAUNCH_CONDITIONS; when++)
        if (when->value && (when->value->typical < when->min || when->value->typical > when->max))
            return false;
    return true;
}

static double peak_rate(const Report *report, const Target *target, const Launch *launch)
{
    const Target *tf32 = g_str_equal(launch->family, "contract") &&
                                 launch->matrix_type == TYPE_F32 &&
                                 model_built_with(report->model, "--allow-tf32")
                             ? target_with_tf32(report->arena, target)
                             : NULL;
    return target_peak_rate(tf32 ? tf32 : target, launch->matrix_type);
}

static KernelReport report_kernel(const Report *report, const Target *target, const Launch *launch,
                                  const CodeReport *code)
{
    int64_t threads = (int64_t)launch->block[0] * launch->block[1] * launch->block[2];
    int64_t lds = (int64_t)code->resources.lds_bytes + launch->dynamic_lds_bytes;
    KernelReport kernel = {.launch = launch,
                           .code = code,
                           .hint = launch->hint,
                           .is_typical = is_typical(launch),
                           .lds_bytes = (int)MIN(lds, INT_MAX),
                           .occupancy = object_occupancy(target, &code->resources,
                                                         (int)MIN(threads, INT_MAX),
                                                         launch->dynamic_lds_bytes),
                           .peak_rate = peak_rate(report, target, launch),
                           .memory_us = launch->bytes / (target->peak_terabytes * 1e12) * 1e6};
    kernel.compute_us = launch->operations / kernel.peak_rate * 1e6;
    kernel.floor_us = MAX(kernel.compute_us, kernel.memory_us);
    return kernel;
}

static bool report_target(const Report *whole, TargetReport *report, const ModelTarget *from,
                          Diag *diag)
{
    Arena *arena = whole->arena;
    const Plan *plan = from->plan;
    *report = (TargetReport){.plan = plan,
                             .toolchain = from->toolchain,
                             .codes = ARENA_NEW(arena, CodeReport, plan->code_count),
                             .kernels = ARENA_NEW(arena, KernelReport, plan->launch_count)};
    g_autoptr(GHashTable) codes = g_hash_table_new(NULL, NULL);
    for (int c = 0; c < plan->code_count; c++) {
        CodeReport *code = &report->codes[c];
        *code = (CodeReport){.code = plan->codes[c], .object = from->objects[c]};
        if (!object_resources(arena, code->object, &code->resources))
            return diag_fail(diag, STATUS_BAD_INPUT, "the %s code object of %s is malformed",
                             plan->target->arch, code->code->name);
        g_hash_table_insert(codes, plan->codes[c], code);
    }
    for (int k = 0; k < plan->launch_count; k++) {
        const Launch *launch = plan->launches[k];
        report->kernels[k] =
            report_kernel(whole, plan->target, launch, g_hash_table_lookup(codes, launch->code));
        if (report->kernels[k].is_typical) {
            report->typical_count++;
            report->floor_us += report->kernels[k].floor_us;
        }
    }
    return true;
}

Report *report_new(Arena *arena, const Model *model, const Target *const *wanted, int wanted_count,
                   Diag *diag)
{
    int count = wanted_count ? wanted_count : model->target_count;
    Report report = {arena, model, count, ARENA_NEW(arena, TargetReport, count)};
    for (int t = 0; t < count; t++) {
        const ModelTarget *from =
            wanted_count ? model_target(model, wanted[t]->arch, diag) : &model->targets[t];
        if (!from || !report_target(&report, &report.targets[t], from, diag))
            return NULL;
    }
    return ARENA_COPY(arena, Report, &report, 1);
}

typedef struct {
    TargetReport *target;
    const Code *only;
    char *complaint; /* the first; atomic */
} Disassembly;

static void disassemble_range(void *context, int64_t begin, int64_t end)
{
    Disassembly *work = context;
    const Target *target = work->target->plan->target;
    for (int64_t c = begin; c < end && !g_atomic_pointer_get(&work->complaint); c++) {
        CodeReport *code = &work->target->codes[c];
        if (work->only && work->only != code->code)
            continue;
        char *complaint = NULL;
        code->assembly = assembly_try(target, code->object, &complaint);
        if (code->assembly)
            code->main_loop = assembly_main_loop(target, code->assembly);
        else if (!g_atomic_pointer_compare_and_exchange(&work->complaint, NULL, complaint))
            g_free(complaint);
    }
}

/* As many workgroups share a compute unit as fit there and the grid supplies. */
static void estimate_use(const Target *target, KernelReport *kernel)
{
    enum { SIMDS = 4 };
    const Launch *launch = kernel->launch;
    const int waves = (int)ceil_div((int64_t)launch->block[0] * launch->block[1] * launch->block[2],
                                    target->wave);
    double workgroups = 1;
    for (size_t axis = 0; axis < G_N_ELEMENTS(launch->grid); axis++)
        workgroups *= (double)launch->grid[axis]->typical;
    workgroups =
        fmin(ceil(workgroups / target->compute_units), floor(kernel->occupancy * SIMDS / waves));
    if (kernel->code->assembly && kernel->code->main_loop.count[MIX_MATRIX] > 0)
        kernel->matrix_use =
            estimate_matrix_use(target, kernel->code->assembly, waves, (int)workgroups);
}

const char *report_disassemble(const Report *report, TargetReport *target, const Code *only)
{
    const double cost_of_a_process = 1e8;
    Disassembly work = {.target = target, .only = only};
    parallel_for(target->plan->code_count, cost_of_a_process, disassemble_range, &work);
    for (int c = 0; c < target->plan->code_count; c++)
        arena_own(report->arena, (void *)target->codes[c].assembly, g_free);
    for (int k = 0; !only && k < target->plan->launch_count; k++) {
        KernelReport *kernel = &target->kernels[k];
        estimate_use(target->plan->target, kernel);
        if (!kernel->hint)
            kernel->hint = excess_work(report->arena, target->plan->target, kernel);
    }
    return arena_own(report->arena, work.complaint, g_free);
}

const char *report_role(const Report *report, const Tensor *tensor)
{
    if (tensor->kind == TENSOR_WEIGHTS)
        return model_stores(report->model, tensor) ? "weights" : NULL;
    if (!tensor_is_binding(tensor))
        return tensor->is_state ? "state" : NULL;
    if (tensor->kind == TENSOR_SCALAR)
        return "scalar";
    return tensor_is_output(tensor) ? "output" : "input";
}

const char *report_object_path(const Report *report, const Target *target, const Code *code)
{
    return arena_printf(report->arena, "%s/%s.%s", target->arch, code->name,
                        target->family->vendor->object_suffix);
}

const char *report_source_path(const Report *report, const Target *target, const Code *code)
{
    return arena_printf(report->arena, "%s/%s.hip", target->arch, code->name);
}

const char *report_weights_path(const Report *report, const Tensor *tensor)
{
    return arena_printf(report->arena, "weights/%" PRId64 ".bin", tensor->uid);
}
