#include "tools/sim/engine.h"

#include "error.h"
#include "tools/sim/machine.h"
#include "tools/sim/signals.h"

/* A launch that costs less stays on the calling thread. */
static const double worth_sharing = 1e8;

typedef struct {
    Machine *machine;
    Module *module;
    Grid *grid;
    LdsReport *report;
    GThread *thread;
    bool passed;
} Worker;

void engine_clear(Engine *engine)
{
    for (int w = 0; w < MAX_WORKERS; w++)
        machine_free(engine->machines[w]);
    memory_free(engine->memory);
}

bool engine_compile(const Engine *engine, HostKernel *const *kernels, int count, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    Job *jobs = ARENA_NEW(arena, Job, count);
    HostKernel **wanted = ARENA_NEW(arena, HostKernel *, count);
    int job_count = 0;
    for (int k = 0; k < count; k++) {
        HostKernel *kernel = wanted[job_count] = kernels[k];
        if (!kernel->image)
            jobs[job_count++] =
                module_job(arena, kernel->target, &kernel->code, kernel->cost, engine->watch_lds);
    }
    if (job_count && !toolchain_build(jobs, job_count, engine->tools, diag))
        return false;
    for (int j = 0; j < job_count; j++)
        wanted[j]->image = jobs[j].object;
    return true;
}

static void explain_access(const Engine *engine, const Machine *machine, GString *out)
{
    const char *address = machine->signal_info.si_addr;
    const Module *module = machine->module;
    ptrdiff_t in_lds = (ptrdiff_t)((uintptr_t)address - (uintptr_t)module->lds);
    if (machine->signal_info.si_code == SI_KERNEL || !address) {
        g_string_append(out,
                        "it makes a wide access that is not aligned, or follows a wild pointer");
    } else if (machine->lane->fiber && fiber_overflowed(machine->lane->fiber, address)) {
        g_string_append(out, "it overflows its stack");
    } else {
        g_string_append(out, machine->signal_on_write ? "it writes " : "it accesses ");
        if (in_lds >= -SIM_LDS_GUARD && in_lds < (ptrdiff_t)module->lds_bytes + SIM_LDS_GUARD)
            g_string_append_printf(out, "byte %td of LDS, which has %zu bytes", in_lds,
                                   module->lds_bytes);
        else
            memory_explain(engine->memory, address, out);
    }
}

static hgc_status report_fault(const Engine *engine, const Machine *machine, hgc_error *why)
{
    g_autoptr(GString) text = g_string_new("");
    g_string_printf(text, "kernel %.100s", machine->grid->launch->kernel->name);
    const unsigned *workgroup = machine->link->workgroup;
    if (machine->lane)
        g_string_append_printf(text, ", workgroup (%u, %u, %u), thread %td", workgroup[0],
                               workgroup[1], workgroup[2], machine->lane - machine->lanes);
    g_string_append(text, ": ");
    if (machine->fault)
        g_string_append(text, machine->fault);
    else if (machine->signal == SIGFPE)
        g_string_append(text, "an integer division is by zero, or overflows");
    else if (machine->signal == SIGILL || machine->signal == SIGTRAP)
        g_string_append(text, "it traps");
    else
        explain_access(engine, machine, text);
    return FAIL(why, HGC_DEVICE_ERROR, "%s", text->str);
}

static void *work(void *data)
{
    Worker *worker = data;
    worker->passed = machine_run(worker->machine, worker->grid, worker->module, worker->report);
    return NULL;
}

static hgc_status run_workers(Engine *engine, Worker *workers, int count, hgc_error *why)
{
    signals_catch();
    for (int w = count - 1; w >= 0; w--) {
        if (!engine->machines[w])
            engine->machines[w] = machine_new();
        workers[w].machine = engine->machines[w];
        if (w)
            workers[w].thread = g_thread_new("simulator", work, &workers[w]);
    }
    work(&workers[0]);
    hgc_status status = HGC_OK;
    for (int w = 0; w < count; w++) {
        if (w)
            g_thread_join(workers[w].thread);
        if (workers[w].passed)
            continue;
        if (!status)
            status = report_fault(engine, engine->machines[w], why);
        g_clear_pointer(&engine->machines[w], machine_free);
    }
    signals_release();
    return status;
}

static hgc_status load_module(Worker *worker, const HostKernel *kernel, hgc_error *why)
{
    const DeviceLaunch *launch = worker->grid->launch;
    const char *name = kernel->code.name;
    g_autofree char *error = NULL;
    if (!(worker->module = module_load(kernel->image, &error)))
        return FAIL(why, HGC_DEVICE_ERROR, "cannot load kernel %s: %s", name, error);
    if (worker->module->argument_bytes != launch->arg_bytes)
        return FAIL(why, HGC_DEVICE_ERROR, "kernel %s takes %zu bytes of arguments, but gets %zu",
                    name, worker->module->argument_bytes, launch->arg_bytes);
    if (launch->dynamic_lds)
        return FAIL(why, HGC_DEVICE_ERROR, "kernel %s: the simulator has no dynamic LDS", name);
    return HGC_OK;
}

/* Modules are loaded for one launch at a time, since each holds a file descriptor. */
hgc_status engine_run(Engine *engine, HostKernel *kernel, const DeviceLaunch *launch,
                      hgc_error *why)
{
    Grid grid = {kernel->target,
                 launch,
                 (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
                 engine->swap_orders,
                 engine->watch_lds,
                 0};
    int64_t processors = MIN(g_get_num_processors(), MAX_WORKERS);
    int count = kernel->cost < worth_sharing ? 1 : (int)CLAMP(grid.workgroups, 1, processors);
    Worker workers[MAX_WORKERS] = {0};
    hgc_status status = HGC_OK;
    for (int w = 0; !status && w < count; w++) {
        workers[w] = (Worker){.grid = &grid, .report = &kernel->report};
        status = load_module(&workers[w], kernel, why);
    }
    if (!status) {
        engine->missed_an_order |= grid.workgroups == 1 && workers[0].module->lds_bytes;
        status = run_workers(engine, workers, count, why);
    }
    for (int w = 0; w < count; w++)
        module_free(workers[w].module);
    return status;
}
