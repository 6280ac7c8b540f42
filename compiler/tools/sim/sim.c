/* The simulator as a driver. */
#include "tools/sim/sim.h"

#include "error.h"
#include "model/model.h"
#include "tools/sim/engine.h"

#include <math.h>
#include <string.h>

struct Simulator {
    const Plan *plan;
    HostKernel *kernels; /* as plan->codes */
    Engine engine;
};

Simulator *sim_new(const Plan *plan, bool watch_lds, const ToolchainOptions *tools, Diag *diag)
{
    if (plan->code_count && !plan->codes[0]->source) {
        diag_fail(diag, STATUS_BAD_INPUT,
                  "the simulator needs the kernels' sources; compile without --strip");
        return NULL;
    }
    Simulator *sim = g_new0(Simulator, 1);
    *sim = (Simulator){plan,
                       g_new0(HostKernel, plan->code_count + 1),
                       {.memory = memory_new(), .tools = tools, .watch_lds = watch_lds}};
    for (int c = 0; c < plan->code_count; c++)
        sim->kernels[c] = (HostKernel){.target = plan->target, .code = *plan->codes[c]};
    return sim;
}

/* A rough count of host instructions. */
static double launch_cost(const Target *target, const Launch *launch, const int64_t *symbols)
{
    double threads = 1;
    for (int i = 0; i < 3; i++)
        threads *= (double)launch->block[i] * (double)size_value(launch->grid[i], symbols);
    bool on_matrix_cores =
        launch->matrix_type != TYPE_UNSET && target_has(target, FEATURE_MATRIX_CORES);
    return threads * (on_matrix_cores ? 2000 : 100) + fabs(launch->bytes) * 4 +
           fabs(launch->operations) * (on_matrix_cores ? 0.5 : 4);
}

bool sim_prepare(Simulator *sim, const int64_t *symbols, Diag *diag)
{
    const Plan *plan = sim->plan;
    g_autoptr(GHashTable) by_code = g_hash_table_new(NULL, NULL);
    for (int c = 0; c < plan->code_count; c++) {
        sim->kernels[c].cost = 0;
        sim->kernels[c].report = (LdsReport){0};
        g_hash_table_insert(by_code, plan->codes[c], &sim->kernels[c]);
    }
    for (int l = 0; l < plan->launch_count; l++) {
        HostKernel *kernel = g_hash_table_lookup(by_code, plan->launches[l]->code);
        if (launch_happens(plan->launches[l], symbols))
            kernel->cost += launch_cost(plan->target, plan->launches[l], symbols);
    }
    g_autoptr(GPtrArray) needed = g_ptr_array_new();
    for (int c = 0; c < plan->code_count; c++)
        if (sim->kernels[c].cost != 0)
            g_ptr_array_add(needed, &sim->kernels[c]);
    return engine_compile(&sim->engine, (HostKernel *const *)needed->pdata, (int)needed->len, diag);
}

void sim_free(Simulator *sim)
{
    if (!sim)
        return;
    for (int c = 0; c < sim->plan->code_count; c++)
        g_bytes_unref(sim->kernels[c].image);
    engine_clear(&sim->engine);
    g_free(sim->kernels);
    g_free(sim);
}

/* The loader loads the kernels of all entries, and the simulator has those of one. */
static hgc_status sim_launch(const Device *device, const DeviceLaunch *launch, hgc_error *why)
{
    Simulator *sim = device->context;
    uint32_t number = launch->kernel->number;
    if (number >= (uint32_t)sim->plan->code_count ||
        strcmp(launch->kernel->name, sim->kernels[number].code.name) != 0)
        return FAIL(why, HGC_BAD_FILE, "the simulator was not given kernel %s",
                    launch->kernel->name);
    HostKernel *kernel = &sim->kernels[number];
    g_autoptr(GString) log = g_string_new("");
    if (!engine_compile(&sim->engine, &kernel, 1, &(Diag){.log = log}))
        return FAIL(why, HGC_DEVICE_ERROR, "%s", log->str);
    return engine_run(&sim->engine, kernel, launch, why);
}

static hgc_status sim_enter(const Device *device G_GNUC_UNUSED, hgc_error *why G_GNUC_UNUSED)
{
    return HGC_OK;
}

static hgc_status sim_wait(const Device *device G_GNUC_UNUSED, void *stream G_GNUC_UNUSED,
                           hgc_error *why G_GNUC_UNUSED)
{
    return HGC_OK;
}

static hgc_status sim_load(const Device *device G_GNUC_UNUSED, DeviceKernel *kernel G_GNUC_UNUSED,
                           hgc_error *why G_GNUC_UNUSED)
{
    return HGC_OK;
}

static hgc_status sim_alloc(const Device *device, size_t bytes, void **memory, hgc_error *why)
{
    *memory = memory_allocate(((Simulator *)device->context)->engine.memory, bytes);
    return *memory ? HGC_OK : FAIL(why, HGC_OUT_OF_MEMORY, "cannot allocate %zu bytes", bytes);
}

static void sim_release(const Device *device, void *memory)
{
    memory_release(((Simulator *)device->context)->engine.memory, memory);
}

static hgc_status sim_copy(const Device *device G_GNUC_UNUSED, void *to, const void *from,
                           size_t bytes, hgc_error *why G_GNUC_UNUSED)
{
    memcpy(to, from, bytes);
    return HGC_OK;
}

Device sim_device(Simulator *sim)
{
    static const Driver driver = {.name = "simulator",
                                  .arch_prefix = "gfx",
                                  .most_threads = UINT32_MAX,
                                  .enter = sim_enter,
                                  .load = sim_load,
                                  .launch = sim_launch,
                                  .wait = sim_wait,
                                  .alloc = sim_alloc,
                                  .free = sim_release,
                                  .upload = sim_copy,
                                  .download = sim_copy};
    Device device = {.driver = &driver, .context = sim};
    g_strlcpy(device.arch, sim->plan->target->arch, sizeof device.arch);
    return device;
}

void sim_describe(Simulator *sim, void *start, size_t bytes, const char *label, bool read_only)
{
    memory_describe(sim->engine.memory, start, bytes, label, read_only);
}

bool sim_missed_an_order(const Simulator *sim)
{
    return sim->engine.missed_an_order;
}

void sim_swap_orders(Simulator *sim)
{
    sim->engine.swap_orders = !sim->engine.swap_orders;
    sim->engine.missed_an_order = false;
}

LdsReport sim_lds_report(const Simulator *sim, int code)
{
    return sim->kernels[code].report;
}
