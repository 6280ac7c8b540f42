/* Finding a device that a file has code for. */
#include "driver.h"
#include "error.h"

#include <stdio.h>
#include <string.h>

static const Driver *const drivers[] = {&hgc_hip_driver, &hgc_cuda_driver};

static const char *arch_of(const ModelFile *file, uint64_t target)
{
    return file->text + file->targets[target].arch;
}

/* The file's first target that the driver could run, or NULL. */
static const char *first_arch_for(const ModelFile *file, const Driver *driver)
{
    for (uint64_t t = 0; t < file->count[TABLE_TARGETS]; t++)
        if (strncmp(arch_of(file, t), driver->arch_prefix, strlen(driver->arch_prefix)) == 0)
            return arch_of(file, t);
    return NULL;
}

/* Whether this release of the compiler takes that --arch. */
static bool is_known_chip(const char *arch)
{
    static const char *const chips[] = {
#define CHIP(name, ...) #name,
#include "../compiler/target/chips.def"
#undef CHIP
    };
    for (size_t i = 0; i < sizeof chips / sizeof *chips; i++)
        if (strcmp(arch, chips[i]) == 0)
            return true;
    return false;
}

hgc_status hgc_choose_target(const Device *device, const ModelFile *file, const FileTarget **target,
                             hgc_error *why)
{
    for (uint64_t t = 0; t < file->count[TABLE_TARGETS]; t++) {
        if (strcmp(arch_of(file, t), device->arch) == 0) {
            *target = &file->targets[t];
            return HGC_OK;
        }
    }
    hgc_explain(why, "the device is a %s, but the file was built for", device->arch);
    for (uint64_t t = 0; t < file->count[TABLE_TARGETS]; t++)
        hgc_explain_more(why, "%s %s", t ? "," : "", arch_of(file, t));
    if (is_known_chip(device->arch))
        hgc_explain_more(why, "; compile it with --arch %s", device->arch);
    else
        hgc_explain_more(why, "; this release of hgc does not support that chip");
    return HGC_WRONG_ARCH;
}

/* Tries each driver that the file has code for. If all fail, it reports the failure that came
 * closest to working; the statuses are numbered in that order. */
hgc_status hgc_find_device(Device *device, const ModelFile *file, hgc_error *why)
{
    hgc_status furthest = HGC_OK;
    for (size_t d = 0; d < sizeof drivers / sizeof(Driver *); d++) {
        const char *arch = first_arch_for(file, drivers[d]);
        if (!arch)
            continue;
        hgc_error error;
        const FileTarget *target;
        *device = (Device){.driver = drivers[d]};
        (void)snprintf(device->arch, sizeof device->arch, "%s", arch);
        hgc_status status = drivers[d]->open(device, &error);
        if (!status)
            status = hgc_choose_target(device, file, &target, &error);
        if (!status)
            return HGC_OK;
        if (status > furthest)
            furthest = FAIL(why, status, "%s", error.message);
    }
    return furthest
               ? furthest
               : FAIL(why, HGC_UNSUPPORTED, "this libhgc has no driver for %s", arch_of(file, 0));
}
