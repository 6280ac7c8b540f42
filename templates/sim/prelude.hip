// Goes before an AMD kernel's source to compile it for the host: models of the builtins.
// Every simulated kernel pays for parsing this, so it is mostly macros and templates, and whatever
// takes real work is in compiler/tools/sim. It needs HGC_SIM_WAVE, and sim/link.h before it.
#define __device__
#define __global__
#define __host__
#define __launch_bounds__(...)
#define amdgpu_flat_work_group_size(...)
#define amdgpu_waves_per_eu(...)
#define amdgpu_num_vgpr(...)
#define amdgpu_num_sgpr(...)
#define __shared__ static __attribute__((used, section(".bss.hgc_lds")))

// The kernel's LDS arrays land between two guards.
#define HGC_SIM_QUOTE(text) #text
#define HGC_SIM_GUARD(bytes) ".balign 65536\n.zero " HGC_SIM_QUOTE(bytes) "\n"
asm(".pushsection .bss.hgc_lds,\"aw\",@nobits\n"
    ".globl hgc_sim_lds, hgc_sim_lds_end\n" HGC_SIM_GUARD(SIM_LDS_GUARD) "hgc_sim_lds:\n"
    ".subsection 1\n"
    "hgc_sim_lds_end:\n" HGC_SIM_GUARD(SIM_LDS_GUARD) ".popsection");

extern "C" {
__attribute__((visibility("protected"))) SimLink hgc_sim_link;
}

namespace sim {

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
template <class T, int N> using V __attribute__((ext_vector_type(N))) = T;

#define HGC_SIM_FN static inline __attribute__((__always_inline__))
#define HGC_SIM_CALL hgc_sim_link.calls
#define HGC_SIM_LANE hgc_sim_link.thread->lane
#define HGC_SIM_IN(space) __attribute__((address_space(space)))

// Threads and synchronisation.

#define __builtin_amdgcn_workitem_id_x() (+hgc_sim_link.thread->id[0])
#define __builtin_amdgcn_workitem_id_y() (+hgc_sim_link.thread->id[1])
#define __builtin_amdgcn_workitem_id_z() (+hgc_sim_link.thread->id[2])
#define __builtin_amdgcn_workgroup_id_x() (+hgc_sim_link.workgroup[0])
#define __builtin_amdgcn_workgroup_id_y() (+hgc_sim_link.workgroup[1])
#define __builtin_amdgcn_workgroup_id_z() (+hgc_sim_link.workgroup[2])
#define __builtin_amdgcn_wavefrontsize() unsigned(HGC_SIM_WAVE)
#define __builtin_amdgcn_s_barrier HGC_SIM_CALL.barrier
#define __builtin_amdgcn_wave_barrier HGC_SIM_CALL.wave_barrier
#define __builtin_amdgcn_s_waitcnt HGC_SIM_CALL.wait
#define __builtin_amdgcn_fence(order, ...) __atomic_thread_fence(order)
#define __builtin_amdgcn_s_setprio(...) void()
#define __builtin_amdgcn_s_sleep(...) void()
#define __builtin_amdgcn_s_nop(...) void()
#define __builtin_amdgcn_iglp_opt(...) void()
#define __builtin_amdgcn_sched_barrier(...) void()
#define __builtin_amdgcn_sched_group_barrier(...) void()

#define __hip_atomic_load(pointer, order, scope) __scoped_atomic_load_n(pointer, order, 0)
#define __hip_atomic_store(pointer, x, order, scope) __scoped_atomic_store_n(pointer, x, order, 0)
#define __hip_atomic_exchange(pointer, x, order, scope) __atomic_exchange_n(pointer, x, order)
#define __hip_atomic_fetch_add(pointer, x, order, scope) __atomic_fetch_add(pointer, x, order)
#define __hip_atomic_fetch_and(pointer, x, order, scope) __atomic_fetch_and(pointer, x, order)
#define __hip_atomic_fetch_or(pointer, x, order, scope) __atomic_fetch_or(pointer, x, order)
#define __hip_atomic_fetch_xor(pointer, x, order, scope) __atomic_fetch_xor(pointer, x, order)
#define __hip_atomic_fetch_min(pointer, x, order, scope) __atomic_fetch_min(pointer, x, order)
#define __hip_atomic_fetch_max(pointer, x, order, scope) __atomic_fetch_max(pointer, x, order)
#define __hip_atomic_compare_exchange_strong(pointer, old, x, order, failure, scope)               \
    __atomic_compare_exchange_n(pointer, old, x, false, order, failure)

// Lane exchange.

// Lanes run one after another, so this cannot know the first lane's value. It returns the lane's
// own, and the simulator checks later that the wave agreed.
template <class = void> HGC_SIM_FN u32 uniform(u32 x)
{
    SimThread *thread = hgc_sim_link.thread;
    thread->uniform_count++;
    thread->uniform_hash = thread->uniform_hash * 0x9e3779b1 + x;
    return x;
}

template <class T> HGC_SIM_FN T dpp(T old, T x, int control, int rows, int banks, bool zero)
{
    return __builtin_bit_cast(T, HGC_SIM_CALL.dpp(__builtin_bit_cast(u32, old),
                                                  __builtin_bit_cast(u32, x), control, rows, banks,
                                                  zero));
}

template <class T> HGC_SIM_FN T move_dpp(T x, int control, int rows, int banks, bool zero)
{
    return dpp(__builtin_bit_cast(T, ~0u), x, control, rows, banks, zero);
}

template <class = void> HGC_SIM_FN int swizzle(int x, u32 pattern)
{
    const u32 lane = HGC_SIM_LANE;
    if (pattern >> 8 > 0x80)
        HGC_SIM_CALL.unmodelled("ds_swizzle in its rotate and FFT modes");
    const u32 in_quad = (lane & ~3) | (pattern >> lane % 4 * 2 & 3);
    const u32 by_masks = (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
    return HGC_SIM_CALL.fetch(x, pattern >> 15 ? in_quad : by_masks);
}

template <int OtherRow> HGC_SIM_FN u32 permute_row(u32, u32 x, u32 low, u32 high, bool, bool)
{
    const u32 lane = HGC_SIM_LANE;
    return HGC_SIM_CALL.fetch(x, ((lane & ~15) ^ OtherRow) |
                                     ((lane & 8 ? high : low) >> lane % 8 * 4 & 15));
}

template <int Bit> HGC_SIM_FN V<u32, 2> swap_rows(u32 first, u32 second, bool, bool)
{
    const u32 lane = HGC_SIM_LANE;
    const u32 other = HGC_SIM_CALL.fetch(lane & Bit ? first : second, lane ^ Bit);
    return lane & Bit ? V<u32, 2>{other, second} : V<u32, 2>{first, other};
}

template <int Shift> HGC_SIM_FN u32 count_below(u32 mask, u32 sum)
{
    return sum + __builtin_popcountll(u64(mask) << Shift & ((1ull << HGC_SIM_LANE) - 1));
}

#define __builtin_amdgcn_readfirstlane(...) int(sim::uniform(__VA_ARGS__))
#define __builtin_amdgcn_readlane(...) int(HGC_SIM_CALL.fetch(__VA_ARGS__))
#define __builtin_amdgcn_ds_bpermute(address, ...)                                                 \
    int(HGC_SIM_CALL.fetch(__VA_ARGS__, unsigned(address) / 4))
#define __builtin_amdgcn_ds_swizzle sim::swizzle
#define __builtin_amdgcn_mov_dpp sim::move_dpp
#define __builtin_amdgcn_update_dpp(old, x, ...) sim::dpp<decltype(+(x))>(old, x, __VA_ARGS__)
#define __builtin_amdgcn_permlane16 sim::permute_row<0>
#define __builtin_amdgcn_permlanex16 sim::permute_row<16>
#define __builtin_amdgcn_permlane16_swap sim::swap_rows<16>
#define __builtin_amdgcn_permlane32_swap sim::swap_rows<32>
#define __builtin_amdgcn_ballot_w32(...) unsigned(HGC_SIM_CALL.ballot(bool(__VA_ARGS__)))
#define __builtin_amdgcn_ballot_w64(...) HGC_SIM_CALL.ballot(bool(__VA_ARGS__))
#define __builtin_amdgcn_mbcnt_lo sim::count_below<0>
#define __builtin_amdgcn_mbcnt_hi sim::count_below<32>

// Buffers, and LDS.

struct Buffer {
    char *base;
    u32 size;
};

template <class = void> HGC_SIM_FN Buffer buffer(void *base, short stride, u32 size, int)
{
    if (stride)
        HGC_SIM_CALL.unmodelled("a buffer descriptor with a stride");
    return {(char *)base, size};
}

template <class = void>
__attribute__((noinline)) void move_near_end(Buffer buffer, u32 offset, u32 scalar, char *value,
                                             u32 bytes, bool stores)
{
    const u32 step = bytes < 4 ? bytes : 4;
    for (u32 i = 0; i < bytes; i += step) {
        char *memory = buffer.base + offset + scalar + i;
        if (HGC_SIM_CALL.in_buffer(buffer.size, offset + i, scalar, step))
            __builtin_memcpy(stores ? memory : value + i, stores ? value + i : memory, step);
    }
}

template <class T, u32 Bytes> HGC_SIM_FN T load(Buffer buffer, u32 offset, u32 scalar, int)
{
    T value{};
    if (u64(offset) + scalar + Bytes <= buffer.size) {
        __builtin_memcpy(&value, buffer.base + offset + scalar, Bytes);
    } else if (offset < buffer.size) {
        T part{};
        move_near_end(buffer, offset, scalar, (char *)&part, Bytes, false);
        value = part;
    }
    return value;
}

template <class T, u32 Bytes>
HGC_SIM_FN void store(T value, Buffer buffer, u32 offset, u32 scalar, int)
{
    if (offset < buffer.size)
        move_near_end(buffer, offset, scalar, (char *)&value, Bytes, true);
}

template <class = void>
void buffer_to_lds(Buffer buffer, HGC_SIM_IN(3) void *lds, int bytes, u32 offset, u32 scalar,
                   int both, int)
{
    const V<u32, 4> value = bytes == 16 ? load<V<u32, 4>, 16>(buffer, offset + both, scalar, 0)
                                        : load<u32, 4>(buffer, offset + both, scalar, 0);
    uniform(u32(u64(lds)));
    HGC_SIM_CALL.copy_to_lds((char *)u64(lds) + both, &value, bytes);
}

template <class From>
void global_to_lds(From *from, HGC_SIM_IN(3) void *lds, int bytes, int both, int)
{
    uniform(u32(u64(lds)));
    HGC_SIM_CALL.copy_to_lds((char *)u64(lds) + both, (const char *)u64(from) + both, bytes);
}

template <class T> HGC_SIM_FN V<T, 4> read_transposed(HGC_SIM_IN(3) V<T, 4> *lds)
{
    using Word __attribute__((may_alias)) = u64;
    if (u64(lds) % 8)
        HGC_SIM_CALL.unmodelled("ds_read_tr16_b64 from an address that is not a multiple of 8");
    return __builtin_bit_cast(V<T, 4>, HGC_SIM_CALL.transpose(*(const Word *)u64(lds)));
}

#define __amdgpu_buffer_rsrc_t sim::Buffer
#define __builtin_amdgcn_make_buffer_rsrc sim::buffer
#define __builtin_amdgcn_raw_buffer_load_b8 sim::load<unsigned char, 1>
#define __builtin_amdgcn_raw_buffer_load_b16 sim::load<sim::u16, 2>
#define __builtin_amdgcn_raw_buffer_load_b32 sim::load<unsigned, 4>
#define __builtin_amdgcn_raw_buffer_load_b64 sim::load<sim::V<unsigned, 2>, 8>
#define __builtin_amdgcn_raw_buffer_load_b96 sim::load<sim::V<unsigned, 3>, 12>
#define __builtin_amdgcn_raw_buffer_load_b128 sim::load<sim::V<unsigned, 4>, 16>
#define __builtin_amdgcn_raw_buffer_store_b8 sim::store<unsigned char, 1>
#define __builtin_amdgcn_raw_buffer_store_b16 sim::store<sim::u16, 2>
#define __builtin_amdgcn_raw_buffer_store_b32 sim::store<unsigned, 4>
#define __builtin_amdgcn_raw_buffer_store_b64 sim::store<sim::V<unsigned, 2>, 8>
#define __builtin_amdgcn_raw_buffer_store_b96 sim::store<sim::V<unsigned, 3>, 12>
#define __builtin_amdgcn_raw_buffer_store_b128 sim::store<sim::V<unsigned, 4>, 16>
#define __builtin_amdgcn_raw_ptr_buffer_load_lds sim::buffer_to_lds
#define __builtin_amdgcn_global_load_lds sim::global_to_lds
#define __builtin_amdgcn_ds_read_tr16_b64_v4i16 sim::read_transposed<short>
#define __builtin_amdgcn_ds_read_tr16_b64_v4f16 sim::read_transposed<__fp16>
#define __builtin_amdgcn_ds_read_tr16_b64_v4bf16 sim::read_transposed<__bf16>

// Arithmetic.

// The approximate instructions take and give no subnormal numbers.
template <class = void> HGC_SIM_FN float flush(float x)
{
    return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x;
}

template <class = void> HGC_SIM_FN u32 permute_bytes(u32 high, u32 low, u32 selectors)
{
    const u64 bytes = u64(high) << 32 | low;
    u32 out = 0;
    for (int i = 0; i < 32; i += 8) {
        const u32 s = selectors >> i & 0xff;
        // Past the eight bytes come the signs of the odd ones, then zero, then all ones.
        const bool ones = s > 12 || (s >= 8 && s < 12 && bytes >> (16 * (s - 8) + 15) & 1);
        out |= (s < 8 ? u32(bytes >> 8 * s & 0xff) : ones * 0xffu) << i;
    }
    return out;
}

template <int Type> HGC_SIM_FN float decode(u32 bytes, int which)
{
    return HGC_SIM_CALL.decode(Type, bytes >> 8 * which & 0xff);
}

template <int Type> HGC_SIM_FN V<float, 2> decode_pair(u32 bytes, bool high)
{
    return {decode<Type>(bytes, 2 * high), decode<Type>(bytes, 2 * high + 1)};
}

template <int Type> HGC_SIM_FN int encode_pair(float first, float second, u32 old, bool high)
{
    const u32 pair = HGC_SIM_CALL.encode(Type, first) | HGC_SIM_CALL.encode(Type, second) << 8;
    return high ? (old & 0xffff) | pair << 16 : (old & 0xffff0000) | pair;
}

template <class = void> HGC_SIM_FN float median(float a, float b, float c)
{
    if (a != a || b != b || c != c)
        return __builtin_fminf(__builtin_fminf(a, b), c);
    return __builtin_fmaxf(__builtin_fminf(a, b), __builtin_fminf(__builtin_fmaxf(a, b), c));
}

// The ISA guides add the two products to the sum in turn. Subnormal halves are kept, as on every
// chip but gfx90a, where hgc does not use the instruction. Sources differ on a subnormal sum, so it
// is flushed.
template <class = void>
HGC_SIM_FN float dot_halves(V<_Float16, 2> a, V<_Float16, 2> b, float sum, bool clamp)
{
    if (clamp)
        HGC_SIM_CALL.unmodelled("a dot instruction that clamps");
    return flush(sum) + float(a[0]) * float(b[0]) + float(a[1]) * float(b[1]);
}

template <class = void> HGC_SIM_FN int dot_bytes(int a, int b, int sum, bool clamp)
{
    if (clamp)
        HGC_SIM_CALL.unmodelled("a dot instruction that clamps");
    u32 total = sum;
    for (int i = 0; i < 32; i += 8)
        total += (signed char)(a >> i) * (signed char)(b >> i);
    return total;
}

#define __builtin_amdgcn_fdot2 sim::dot_halves
#define __builtin_amdgcn_sdot4 sim::dot_bytes
#define __builtin_amdgcn_exp2f(...) sim::flush(__builtin_exp2f(__VA_ARGS__))
#define __builtin_amdgcn_logf(...) __builtin_log2f(sim::flush(__VA_ARGS__))
#define __builtin_amdgcn_rcpf(...) sim::flush(1 / sim::flush(__VA_ARGS__))
#define __builtin_amdgcn_sqrtf(...) __builtin_sqrtf(sim::flush(__VA_ARGS__))
#define __builtin_amdgcn_rsqf(...) (1 / __builtin_amdgcn_sqrtf(__VA_ARGS__))
#define __builtin_amdgcn_fmed3f sim::median
#define __builtin_amdgcn_perm sim::permute_bytes
#define __builtin_amdgcn_alignbit(high, low, bits)                                                 \
    unsigned((sim::u64(high) << 32 | unsigned(low)) >> (bits) % 32)
#define __builtin_amdgcn_cvt_f32_fp8 sim::decode<SIM_FP8>
#define __builtin_amdgcn_cvt_f32_bf8 sim::decode<SIM_BF8>
#define __builtin_amdgcn_cvt_pk_f32_fp8 sim::decode_pair<SIM_FP8>
#define __builtin_amdgcn_cvt_pk_f32_bf8 sim::decode_pair<SIM_BF8>
#define __builtin_amdgcn_cvt_pk_fp8_f32 sim::encode_pair<SIM_FP8>
#define __builtin_amdgcn_cvt_pk_bf8_f32 sim::encode_pair<SIM_BF8>

// The entry point.

template <class T> HGC_SIM_FN T take(const char *block, u32 &offset)
{
    offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
    return *(const T *)(block + offset - sizeof(T));
}

template <class... A> HGC_SIM_FN void call(void (*kernel)(A...), const char *block)
{
    // Braces, because they take their arguments in order.
    struct Call {
        __attribute__((__always_inline__)) Call(void (*kernel)(A...), A... args) { kernel(args...); }
    };
    u32 offset = 0;
    Call{kernel, take<A>(block, offset)...};
}

template <class... A> constexpr u32 argument_bytes(void (*)(A...))
{
    u32 end = 0;
    ((end = (end + alignof(A) - 1) / alignof(A) * alignof(A) + sizeof(A)), ...);
    return end;
}

#define HGC_SIM_ENTRY(kernel)                                                                      \
    namespace hgc {                                                                                \
    extern "C" void hgc_sim_entry(const char *block) { sim::call(kernel, block); }                 \
    extern "C" const unsigned hgc_sim_argument_bytes = sim::argument_bytes(kernel);                \
    }

} // namespace sim

// ROCm's device library, from the host's.
#define HGC_SIM_LIBM(name, ...)                                                                    \
    extern "C" float __ocml_##name##_f32(float __VA_OPT__(, float)) asm(#name "f");                \
    extern "C" double __ocml_##name##_f64(double __VA_OPT__(, double)) asm(#name);
// clang-format off
HGC_SIM_LIBM(exp) HGC_SIM_LIBM(exp2) HGC_SIM_LIBM(exp10) HGC_SIM_LIBM(expm1) HGC_SIM_LIBM(log)
HGC_SIM_LIBM(log2) HGC_SIM_LIBM(log10) HGC_SIM_LIBM(log1p) HGC_SIM_LIBM(sqrt) HGC_SIM_LIBM(cbrt)
HGC_SIM_LIBM(sin) HGC_SIM_LIBM(cos) HGC_SIM_LIBM(tan) HGC_SIM_LIBM(asin) HGC_SIM_LIBM(acos)
HGC_SIM_LIBM(atan) HGC_SIM_LIBM(sinh) HGC_SIM_LIBM(cosh) HGC_SIM_LIBM(tanh) HGC_SIM_LIBM(asinh)
HGC_SIM_LIBM(acosh) HGC_SIM_LIBM(atanh) HGC_SIM_LIBM(erf) HGC_SIM_LIBM(erfc) HGC_SIM_LIBM(tgamma)
HGC_SIM_LIBM(lgamma) HGC_SIM_LIBM(floor) HGC_SIM_LIBM(ceil) HGC_SIM_LIBM(trunc) HGC_SIM_LIBM(round)
HGC_SIM_LIBM(rint) HGC_SIM_LIBM(fabs) HGC_SIM_LIBM(pow, 2) HGC_SIM_LIBM(fmod, 2)
HGC_SIM_LIBM(atan2, 2) HGC_SIM_LIBM(hypot, 2) HGC_SIM_LIBM(fmax, 2) HGC_SIM_LIBM(fmin, 2)
HGC_SIM_LIBM(copysign, 2) HGC_SIM_LIBM(remainder, 2) HGC_SIM_LIBM(nextafter, 2)
// clang-format on
// The host has no erfinv. Newton's steps from 0 approach it from one side.
extern "C" inline double __ocml_erfinv_f64(double y)
{
    const double size = __builtin_fabs(y);
    double x = size < 1 ? 0 : size == 1 ? __builtin_inf() : __builtin_nan("");
    for (int step = 0; size < 1 && step < 60; step++)
        x += (size < 0.5 ? size - __ocml_erf_f64(x) : __ocml_erfc_f64(x) - (1 - size)) *
             __ocml_exp_f64(x * x) * 0.88622692545275801;
    return __builtin_copysign(x, y);
}
extern "C" inline float __ocml_erfinv_f32(float y) { return float(__ocml_erfinv_f64(y)); }
extern "C" inline float __ocml_rsqrt_f32(float x) { return float(1 / __builtin_sqrt(x)); }
extern "C" inline double __ocml_rsqrt_f64(double x) { return 1 / __builtin_sqrt(x); }
