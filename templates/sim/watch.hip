// Shows the simulator each LDS access. The compiler's address sanitizer calls these before every
// load and store, and in place of memcpy and its kin.
extern "C" {

extern char hgc_sim_lds[], hgc_sim_lds_end[];

#define HGC_SIM_HOOK __attribute__((disable_sanitizer_instrumentation, noinline, visibility("hidden")))
#define HGC_SIM_WATCH(address, bytes, writes)                                                      \
    if (sim::u64(address) - sim::u64(hgc_sim_lds) <                                                \
        sim::u64(hgc_sim_lds_end) - sim::u64(hgc_sim_lds) + 65536)                                 \
    HGC_SIM_CALL.watch((const char *)address, bytes, writes, __builtin_return_address(0))
#define HGC_SIM_HOOKS(suffix, bytes, ...)                                                          \
    HGC_SIM_HOOK void __asan_load##suffix##_noabort(void *at __VA_OPT__(, ) __VA_ARGS__)           \
    {                                                                                              \
        HGC_SIM_WATCH(at, bytes, false);                                                           \
    }                                                                                              \
    HGC_SIM_HOOK void __asan_store##suffix##_noabort(void *at __VA_OPT__(, ) __VA_ARGS__)          \
    {                                                                                              \
        HGC_SIM_WATCH(at, bytes, true);                                                            \
    }

// clang-format off
HGC_SIM_HOOKS(1, 1) HGC_SIM_HOOKS(2, 2) HGC_SIM_HOOKS(4, 4) HGC_SIM_HOOKS(8, 8) HGC_SIM_HOOKS(16, 16)
HGC_SIM_HOOKS(N, size, unsigned long size)
// clang-format on

HGC_SIM_HOOK void *__asan_memmove(void *to, const void *from, unsigned long size)
{
    HGC_SIM_WATCH(from, size, false);
    HGC_SIM_WATCH(to, size, true);
    return __builtin_memmove(to, from, size);
}

void *__asan_memcpy(void *, const void *, unsigned long)
    __attribute__((alias("__asan_memmove"), visibility("hidden")));

HGC_SIM_HOOK void *__asan_memset(void *to, int byte, unsigned long size)
{
    HGC_SIM_WATCH(to, size, true);
    return __builtin_memset(to, byte, size);
}

HGC_SIM_HOOK void __asan_handle_no_return() {}
}

// An atomic races with plain stores and not with other atomics, so it counts as a load.
template <class T> HGC_SIM_HOOK T hgc_sim_atomic_add(T *at, T x)
{
    HGC_SIM_WATCH(at, sizeof(T), false);
    return __atomic_fetch_add(at, x, __ATOMIC_RELAXED);
}
#undef __hip_atomic_fetch_add
#define __hip_atomic_fetch_add(pointer, x, order, scope) hgc_sim_atomic_add(pointer, decltype(+*(pointer))(x))
