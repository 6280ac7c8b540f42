// The hardware layer for AMD GPUs: threads, barriers, lane exchange and scalar arithmetic.
// The compiler defines HGC_WAVE and the other macros that describe the chip.
#ifndef __device__
#define __device__ __attribute__((device))
#endif
#ifndef __global__
#define __global__ __attribute__((global))
#endif
#ifndef __shared__
#define __shared__ __attribute__((shared))
#endif

#define HGC_FN __device__ __attribute__((always_inline)) inline
#define HGC_LAMBDA __attribute__((always_inline))
#define HGC_UNSHARED __restrict__
#define HGC_LDS(name, bytes) __shared__ __attribute__((aligned(256))) char name[bytes]
// `resident` workgroups should fit on a compute unit, whose waves are spread over four SIMDs.
#define HGC_KERNEL(threads, resident)                                                              \
    extern "C" __global__                                                                          \
        __attribute__((amdgpu_flat_work_group_size(threads, threads),                              \
                       amdgpu_waves_per_eu(((threads) / HGC_WAVE * (resident) - 1) / 4 + 1))) void

// A multiply and an add become one fma only within an expression. Across statements, whether they
// did would depend on the kernel, and two readers of a product would see different numbers.
#pragma clang fp contract(on)

#include "core/base.hip"

// From ROCm's device library.
#define HGC_LIBM_NAME(name, bits) __ocml_##name##_f##bits
#define HGC_LIBM_DECLARE(name, ...)                                                                \
    extern "C" __device__ float __ocml_##name##_f32(float __VA_OPT__(, float));                    \
    extern "C" __device__ double __ocml_##name##_f64(double __VA_OPT__(, double));

namespace hgc {

constexpr int wave_size = HGC_WAVE;
// Whether a load under a condition needs no branch.
constexpr bool predicated_loads = false;

HGC_FN u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
HGC_FN u32 workgroup_x() { return __builtin_amdgcn_workgroup_id_x(); }
HGC_FN u32 workgroup_y() { return __builtin_amdgcn_workgroup_id_y(); }
HGC_FN u32 workgroup_z() { return __builtin_amdgcn_workgroup_id_z(); }

// A kernel starts only when the one before it has ended.
HGC_FN void await_inputs() {}

// Tells the compiler that the whole wave holds this value, so that it can use a scalar register.
HGC_FN u32 wave_uniform(u32 x) { return __builtin_amdgcn_readfirstlane(x); }

// The whole wave must call it.
HGC_FN bool any_lane(bool condition)
{
#if HGC_WAVE == 64
    return __builtin_amdgcn_ballot_w64(condition) != 0;
#else
    return __builtin_amdgcn_ballot_w32(condition) != 0;
#endif
}

// Keeps the sum out of a v_pk_add_f32, which cannot issue while a matrix instruction runs.
HGC_FN float add_unpacked(float a, float b)
{
    float sum = a + b;
#ifdef __AMDGCN__
    asm("" : "+v"(sum));
#endif
    return sum;
}

// Where only the low byte of a sum of products is kept, clang 22 narrows the products to bytes, and
// then crashes in making a v_dot4 of them.
template <class T> HGC_FN T whole_product(T product)
{
#ifdef __AMDGCN__
    if constexpr (sizeof(T) == 4)
        if (!__builtin_constant_p(product))
            asm("" : "+v"(product));
#endif
    return product;
}

// A pointer that the whole wave holds. If clang loses sight of that, it wraps each load through a
// descriptor of it in a loop over the lanes' values.
template <class T> HGC_FN const T *uniform_pointer(const T *pointer)
{
    const u64 bits = reinterpret_cast<u64>(pointer);
    return reinterpret_cast<const T *>(u64(wave_uniform(bits >> 32)) << 32 | wave_uniform(u32(bits)));
}

// An offset whose terms must all be summed before it is widened, as clang does anyway.
template <class Index> HGC_FN Index whole_offset(Index offset) { return offset; }

// selected_offset(guard ? offset : no_offset<Index>) is the offset, or else 0.
template <class Index> constexpr Index no_offset = 0;
template <class Index> HGC_FN Index selected_offset(Index offset) { return offset; }

#if __clang_major__ >= 19
#define HGC_LDS_SCOPE "workgroup", "local"
#else
#define HGC_LDS_SCOPE "workgroup"
#endif

// Orders the workgroup's LDS accesses. Loads from global memory stay in flight across it.
HGC_FN void barrier()
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, HGC_LDS_SCOPE);
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, HGC_LDS_SCOPE);
}

// The word held by lane `lane_id() ^ Mask`. The whole wave must call it.
template <int Mask> HGC_FN u32 exchange_word(u32 x)
{
    if constexpr (Mask == 1)
        return __builtin_amdgcn_mov_dpp(x, 0xb1, 0xf, 0xf, true); // quad_perm [1,0,3,2]
    else if constexpr (Mask == 2)
        return __builtin_amdgcn_mov_dpp(x, 0x4e, 0xf, 0xf, true); // quad_perm [2,3,0,1]
    else if constexpr (Mask < 32)
        return __builtin_amdgcn_ds_swizzle(x, Mask << 10 | 0x1f);
    else
        return __builtin_amdgcn_ds_bpermute((thread_id() % wave_size ^ Mask) * 4, x);
}

// Within about one unit in the last place; subnormal results are 0.
HGC_FN float quick_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
HGC_FN float quick_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
HGC_FN float quick_rsqrt(float x) { return __builtin_amdgcn_rsqf(x); }

HGC_FN float abs(float x) { return __builtin_fabsf(x); }
HGC_FN double abs(double x) { return __builtin_fabs(x); }
HGC_FN float floor(float x) { return __builtin_floorf(x); }
HGC_FN double floor(double x) { return __builtin_floor(x); }
HGC_FN float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
HGC_FN double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
HGC_FN float sqrt(float x) { return __builtin_sqrtf(x); }
HGC_FN double sqrt(double x) { return __builtin_sqrt(x); }
HGC_FN float rint(float x) { return __builtin_rintf(x); }
HGC_FN double rint(double x) { return __builtin_rint(x); }
HGC_FN float ceil(float x) { return __builtin_ceilf(x); }
HGC_FN double ceil(double x) { return __builtin_ceil(x); }
// The first ignores a NaN operand; the other two pass it on.
HGC_FN float max_number(float a, float b) { return __builtin_fmaxf(a, b); }
#if __has_builtin(__builtin_elementwise_maximum)
HGC_FN float max(float a, float b) { return __builtin_elementwise_maximum(a, b); }
HGC_FN float min(float a, float b) { return __builtin_elementwise_minimum(a, b); }
#else // ROCm 6's clang
HGC_FN float max(float a, float b) { return a > b || a != a ? a : b; }
HGC_FN float min(float a, float b) { return a < b || a != a ? a : b; }
#endif

HGC_FN float from_f16(u16 bits) { return bit_cast<_Float16>(bits); }
HGC_FN u16 to_f16(float x) { return bit_cast<u16>(_Float16(x)); }
#if __clang_major__ >= 19
HGC_FN u16 to_bf16(float x) { return bit_cast<u16>(__bf16(x)); }
#else // Earlier AMDGPU back ends truncate, so round to nearest even on the bits.
HGC_FN u16 to_bf16(float x)
{
    const u32 word = bit_cast<u32>(x);
    return u16((x != x ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16);
}
#endif

HGC_FN float round_to_f16(float x) { return from_f16(to_f16(x)); }

// Two conversions into one word, `low` first.
HGC_FN u32 to_f16_pair(float low, float high)
{
    using Pair = _Float16 __attribute__((ext_vector_type(2)));
    return bit_cast<u32>(Pair{_Float16(low), _Float16(high)});
}

HGC_FN u32 to_bf16_pair(float low, float high)
{
    using Pair = __bf16 __attribute__((ext_vector_type(2)));
    if constexpr (__clang_major__ < 19)
        return to_bf16(low) | u32(to_bf16(high)) << 16;
    return bit_cast<u32>(Pair{__bf16(low), __bf16(high)});
}

// What one access of that many bytes moves.
template <int Bytes> struct Chunk {
    using Type __attribute__((may_alias)) = u32 __attribute__((ext_vector_type(Bytes / 4)));
};

} // namespace hgc
