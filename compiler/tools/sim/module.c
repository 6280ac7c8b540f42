#include "tools/sim/module.h"

#include "base/embedded.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LDS_PAGE = 65536 };

/* Below this cost, optimising takes longer than it saves. */
static const double worth_optimising = 5e7;

static const char *host_source(Arena *arena, const Target *target, const Code *code, bool watch_lds)
{
    bool has_matrix = strstr(code->source, "mfma") || strstr(code->source, "wmma");
    return arena_printf(
        arena, "#define HGC_SIM_WAVE %d\n%s%s%s%s#line 1 \"%s.hip\"\n%s\nHGC_SIM_ENTRY(%s)\n",
        target->wave, embedded_text("sim/link.h"), embedded_text("sim/prelude.hip"),
        has_matrix ? embedded_text("sim/matrix.hip") : "",
        watch_lds ? embedded_text("sim/watch.hip") : "", code->name, code->source, code->name);
}

static const char *const *host_flags(Arena *arena, bool optimise, bool watch_lds)
{
    /* Contraction by expression gives the same bits at every optimisation level. */
    GString *flags = g_string_append(arena_text(arena),
                                     "-w -fno-math-errno -ffp-contract=on -fno-threadsafe-statics "
                                     "-fno-asynchronous-unwind-tables -fno-semantic-interposition");
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        g_string_append(flags, " -march=x86-64-v3");
    /* Unoptimised code compiles sooner if it is not inlined either. */
    g_string_append(flags, optimise || watch_lds ? " -O1" : " -O0 -Dalways_inline=__unused__");
    /* Each access must stay as wide as the source has it, and be reported. */
    if (watch_lds)
        g_string_append(flags, " -fsanitize=kernel-address -mllvm -asan-stack=0 "
                               "-mllvm -asan-globals=0 -mllvm -asan-opt=0 "
                               "-mllvm -asan-instrumentation-with-call-threshold=0 "
                               "-mllvm -asan-kernel-mem-intrinsic-prefix "
                               "-mllvm -disable-vector-combine -mllvm -disable-loop-idiom-all");
    return arena_own(arena, g_strsplit(flags->str, " ", -1), (GDestroyNotify)g_strfreev);
}

Job module_job(Arena *arena, const Target *target, const Code *code, double cost, bool watch_lds)
{
    return (Job){.name = code->name,
                 .source = host_source(arena, target, code, watch_lds),
                 .flags = host_flags(arena, cost > worth_optimising, watch_lds)};
}

/* The descriptor stays open, because the dynamic linker tells libraries apart by their paths. */
static bool open_image(Module *module, GBytes *image, char **error)
{
    size_t size = g_bytes_get_size(image);
    module->fd = memfd_create("hgc-kernel", MFD_CLOEXEC);
    if (module->fd < 0 || write(module->fd, g_bytes_get_data(image, NULL), size) != (ssize_t)size) {
        *error = g_strdup(g_strerror(errno));
        return false;
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", module->fd);
    /* Kernels call the math library but do not name it, and a user's program may lack it. */
    static void *_Atomic math;
    if (!math)
        math = dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL);
    module->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module->library)
        *error = g_strdup(dlerror());
    return module->library != NULL;
}

Module *module_load(GBytes *image, char **error)
{
    Module *module = g_new0(Module, 1);
    if (!open_image(module, image, error)) {
        module_free(module);
        return NULL;
    }
    void *entry = dlsym(module->library, "hgc_sim_entry");
    memcpy((void *)&module->entry, (const void *)&entry, sizeof entry);
    module->link = dlsym(module->library, "hgc_sim_link");
    module->argument_bytes = *(const unsigned *)dlsym(module->library, "hgc_sim_argument_bytes");
    module->lds = dlsym(module->library, "hgc_sim_lds");
    module->lds_bytes = (size_t)((char *)dlsym(module->library, "hgc_sim_lds_end") - module->lds);

    int64_t bytes = (int64_t)module->lds_bytes, usable = round_up(bytes, getpagesize());
    module->lds_slack = (size_t)(usable - bytes);
    mprotect(module->lds - SIM_LDS_GUARD, SIM_LDS_GUARD, PROT_NONE);
    mprotect(module->lds + usable, (size_t)(round_up(bytes, LDS_PAGE) - usable + SIM_LDS_GUARD),
             PROT_NONE);
    return module;
}

void module_free(Module *module)
{
    if (!module)
        return;
    if (module->library)
        dlclose(module->library);
    if (module->fd >= 0)
        close(module->fd);
    g_free(module);
}
