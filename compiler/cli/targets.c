#include "cli/command.h"
#include "driver.h"
#include "inspect/grid.h"
#include "toolchain/cache.h"

static Grid chip_grid(Arena *arena)
{
    static const char *const headings[] = {"arch",     "family",        "for example", ">units",
                                           ">LDS KiB", ">fp16 TFLOP/s", ">GB/s",       NULL};
    Grid grid = {headings, arena_list(arena)};
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        for (const Target *chip = targets; chip < targets + target_count; chip++)
            if (chip->isa == isa)
                GRID_ADD(&grid, chip->arch, isa_info[isa].name, chip->product,
                         arena_printf(arena, "%d", chip->compute_units),
                         arena_printf(arena, "%d", chip->lds_bytes / 1024),
                         arena_printf(arena, "%.0f", chip->peak_f16_tflops),
                         arena_printf(arena, "%.0f", chip->peak_terabytes * 1000));
    }
    return grid;
}

static Grid tool_grid(Arena *arena)
{
    static const char *const headings[] = {"tool", "found at", NULL};
    Grid grid = {headings, arena_list(arena)};
    Tools tools = {.arena = arena};
    for (Tool tool = 0; tool < TOOL_COUNT; tool++) {
        const char *path = tool_find(&tools, tool);
        GRID_ADD(&grid, tool_info[tool].name,
                 path ? path : arena_printf(arena, "none: %s", tool_advice(arena, tool)));
    }
    const char *cache = cache_folder(arena, &(ToolchainOptions){0});
    GRID_ADD(&grid, "the cache", cache ? cache : "none: HGC_NO_CACHE is set");
    return grid;
}

static void add_device(Grid *grid, Arena *arena, const Device *device, int ordinal,
                       const char *arch)
{
    GRID_ADD(grid, device->driver->name,
             arena_printf(arena, "device %d: %s%s", ordinal, arch,
                          ordinal == device->ordinal ? " (current)" : ""));
}

static void add_hip_devices(Grid *grid, Arena *arena, const Device *device)
{
    int count = 0;
    device->api.hip_device_count(&count);
    for (int i = 0; i < count; i++) {
        char *properties = ARENA_NEW(arena, char, 2 * HIP_PROPERTIES_BYTES); /* the name is first */
        if (device->api.hip_properties(properties, i) == 0)
            add_device(grid, arena, device, i,
                       arena_printf(arena, "%s %s", properties + HIP_ARCH_OFFSET, properties));
    }
}

static Grid device_grid(Arena *arena)
{
    static const char *const headings[] = {"driver", "GPUs", NULL};
    const Driver *const drivers[] = {&hgc_hip_driver, &hgc_cuda_driver};
    Grid grid = {headings, arena_list(arena)};
    for (size_t i = 0; i < G_N_ELEMENTS(drivers); i++) {
        Device device = {.driver = drivers[i]};
        hgc_error why;
        if (drivers[i]->open(&device, &why) != HGC_OK)
            GRID_ADD(&grid, drivers[i]->name, arena_printf(arena, "none: %s", why.message));
        else if (drivers[i] == &hgc_hip_driver)
            add_hip_devices(&grid, arena, &device);
        else
            add_device(&grid, arena, &device, device.ordinal, device.arch);
    }
    return grid;
}

void targets_command(Invocation *call)
{
    gboolean names = false;
    const GOptionEntry entries[] = {
        {"names", 0, 0, G_OPTION_ARG_NONE, &names, "Print only the chips' names, one a line", NULL},
        {0}};
    if (!command_parse(call, entries))
        return;
    GString *out = arena_text(call->arena);
    if (names) {
        for (int i = 0; i < target_count; i++)
            g_string_append_printf(out, "%s\n", targets[i].arch);
    } else {
        grid_print(out, chip_grid(call->arena), 0);
        grid_print(out, tool_grid(call->arena), 0);
        grid_print(out, device_grid(call->arena), 0);
        g_string_erase(out, 0, 1); /* the first grid's blank line */
    }
    command_print(call, out);
}
