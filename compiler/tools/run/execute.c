#include "tools/run/buffers.h"
#include "tools/run/outputs.h"

static hgc_status launch_if_marked(const Device *device, const DeviceLaunch *launch, hgc_error *why)
{
    Executor *executor = (Executor *)device->driver;
    if (executor->only && !executor->only[launch->number])
        return HGC_OK;
    DeviceLaunch own = *launch;
    own.may_overlap &= executor->has_launched;
    executor->has_launched = true;
    return executor->device.driver->launch(&executor->device, &own, why);
}

static bool open_simulator(Executor *executor, bool watch_lds, Diag *diag)
{
    executor->sim = sim_new(executor->plan, watch_lds, &executor->tools, diag);
    if (!executor->sim)
        return false;
    executor->device = sim_device(executor->sim);
    executor->description = g_strdup_printf("%s in the simulator", executor->device.arch);
    return true;
}

static bool open_gpu(Executor *executor, Diag *diag)
{
    const Driver *driver =
        target_is_amd(executor->plan->target) ? &hgc_hip_driver : &hgc_cuda_driver;
    hgc_error why;
    if (!loader_passed(platform_open(driver, &executor->device, &executor->api, &why), &why, diag))
        return false;
    char name[256] = "";
    executor->api.device_name(name, sizeof name - 1, executor->device.ordinal);
    executor->description = g_strdup_printf("%s on the GPU (%s)", executor->device.arch, name);
    return true;
}

static bool load(Executor *executor, Diag *diag)
{
    executor->filter = *executor->device.driver;
    executor->filter.launch = launch_if_marked;
    Device filtered = executor->device;
    filtered.driver = &executor->filter;
    const Model *model = executor->model;
    hgc_load_args args = {.weights_path = model->weights_path};
    hgc_error why;
    hgc_status status =
        hgc_load_on(&filtered, file_bytes_of(model->file), &args, &executor->loaded, &why);
    executor->graph = hgc_entry_at(executor->loaded, (size_t)model->entry);
    return loader_passed(status, &why, diag);
}

Executor *executor_open(const Model *model, Placement placement, const ExecuteOptions *options,
                        Diag *diag)
{
    const ModelTarget *target = model_target(model, placement.target->arch, diag);
    if (!target)
        return NULL;
    g_autoptr(Executor) executor = g_new0(Executor, 1);
    executor->model = model;
    executor->plan = target->plan;
    if (options && options->tools)
        executor->tools = *options->tools;
    bool opened = placement.simulated
                      ? open_simulator(executor, options && options->watch_lds, diag)
                      : open_gpu(executor, diag);
    return opened && load(executor, diag) ? g_steal_pointer(&executor) : NULL;
}

void executor_free(Executor *executor)
{
    if (!executor)
        return;
    buffers_free(executor->buffers);
    hgc_unload(executor->loaded);
    sim_free(executor->sim);
    g_free(executor->description);
    g_free(executor);
}

const char *executor_device(const Executor *executor)
{
    return executor->description;
}

static bool run_once(Executor *executor, TensorSet *set, Diag *diag)
{
    executor->found_bad_index = false;
    buffers_free(executor->buffers);
    executor->buffers = buffers_new(executor, set, &executor->args, diag);
    if (!executor->buffers || (executor->sim && !sim_prepare(executor->sim, set->symbols, diag)))
        return false;
    hgc_error why;
    hgc_status status = hgc_launch(executor->graph, &executor->args, &why);
    if (status == HGC_DEVICE_ERROR && executor->sim)
        return diag_fail(diag, STATUS_BAD_INPUT, "%s", why.message);
    if (!status)
        status = hgc_check_faults(executor->graph, NULL, &why);
    if ((!status || status == HGC_BAD_INDEX) && !buffers_collect(executor->buffers, set, diag))
        return false;
    executor->found_bad_index = status == HGC_BAD_INDEX;
    if (executor->found_bad_index)
        return diag_fail(diag, STATUS_BAD_INPUT, "%s", why.message);
    return loader_passed(status, &why, diag);
}

/* Runs again, now that the waves go in the other order, which must change nothing. */
static bool check_other_order(Executor *executor, TensorSet *set, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    const HostTensor *first = outputs_copy(arena, set);
    bool passed = run_once(executor, set, diag);
    for (int t = 0; passed && t < set->count; t++) {
        const HostTensor *tensor = set->tensors[t];
        if (!outputs_equal(tensor, &first[t])) {
            g_autofree char *label = host_label(tensor);
            passed = diag_fail(diag, STATUS_BAD_INPUT,
                               "%s depends on the order in which waves run: a kernel lacks a "
                               "barrier (--watch-lds finds it)",
                               label);
        }
    }
    return passed;
}

bool executor_run(Executor *executor, TensorSet *set, Diag *diag)
{
    if (!run_once(executor, set, diag))
        return false;
    if (!executor->sim)
        return true;
    bool again = sim_missed_an_order(executor->sim);
    sim_swap_orders(executor->sim);
    return !again || check_other_order(executor, set, diag);
}

bool executor_found_bad_index(const Executor *executor)
{
    return executor->found_bad_index;
}

LdsReport executor_lds_report(const Executor *executor, int code)
{
    return executor->sim ? sim_lds_report(executor->sim, code) : (LdsReport){0};
}
