#include "tools/run/platform.h"

#include "error.h"

#include <dlfcn.h>
#include <string.h>

hgc_status platform_open(const Driver *driver, Device *device, PlatformApi *api, hgc_error *why)
{
#define ROW(member, hip, cuda, Result, parameters) {#hip, #cuda, offsetof(PlatformApi, member)},
    static const struct {
        const char *hip, *cuda;
        size_t member;
    } rows[] = {PLATFORM_CALLS(ROW)};

    *device = (Device){.driver = driver};
    hgc_status status = driver->open(device, why);
    if (!status && device->api.sim_load)
        return FAIL(why, HGC_NO_DEVICE, "no device: HGC_HIP_LIBRARY is the simulator");
    for (size_t i = 0; !status && i < G_N_ELEMENTS(rows); i++) {
        const char *name = driver == &hgc_hip_driver ? rows[i].hip : rows[i].cuda;
        void *function = dlsym(device->library, name);
        if (!function)
            return FAIL(why, HGC_NO_DRIVER, "the %s library has no %s", driver->name, name);
        memcpy((char *)api + rows[i].member, (const void *)&function, sizeof function);
    }
    return status;
}

bool loader_passed(hgc_status status, const hgc_error *why, Diag *diag)
{
    bool bad_input = status == HGC_BAD_FILE || status == HGC_UNSUPPORTED ||
                     status == HGC_BAD_BINDING || status == HGC_BAD_SYMBOL ||
                     status == HGC_BAD_WEIGHTS;
    return !status ||
           diag_fail(diag, bad_input ? STATUS_BAD_INPUT : STATUS_ENVIRONMENT, "%s", why->message);
}

bool platform_passed(const Device *device, int result, const char *action, const char *subject,
                     Diag *diag)
{
    hgc_error why;
    return loader_passed(hgc_gpu_check(device, result, action, subject, &why), &why, diag);
}
