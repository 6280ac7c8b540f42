// The hardware layer for NVIDIA GPUs: threads, barriers, lane exchange and scalar arithmetic.
#define HGC_FN __device__ __forceinline__
#define HGC_LAMBDA
// Inputs are not __restrict__: that would let their loads move above await_inputs().
#define HGC_UNSHARED
#define HGC_LDS(name, bytes) extern __shared__ __align__(1024) char name[]
#define HGC_KERNEL(threads, resident)                                                              \
    extern "C" __global__ void __launch_bounds__(threads, resident)

#include "core/base.hip"

// From CUDA's built-in math library, which overloads on the operand's type.
#define HGC_LIBM_NAME(name, bits) ::name
#define HGC_LIBM_DECLARE(name, ...)

namespace hgc {

constexpr int wave_size = 32;
constexpr bool predicated_loads = true;

HGC_FN u32 thread_id() { return threadIdx.x; }
HGC_FN u32 workgroup_x() { return blockIdx.x; }
HGC_FN u32 workgroup_y() { return blockIdx.y; }
HGC_FN u32 workgroup_z() { return blockIdx.z; }

// A kernel may start while the one before it is ending, which hides the launch. It must call this
// before it touches global memory.
//
// Letting the next kernel start halves the rate at which workgroups start, and ending does it too.
// So unless workgroups are few, only those that may be the last ones running do so.
template <bool FewWorkgroups = false> HGC_FN void await_inputs()
{
    constexpr u32 most_resident = 132 * 32;
    if (FewWorkgroups || blockIdx.x + most_resident >= gridDim.x)
        asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
    asm volatile("griddepcontrol.wait;" ::: "memory");
}

// Tells the compiler that the whole wave holds this value, so that it can use a uniform register.
HGC_FN u32 wave_uniform(u32 x) { return __shfl_sync(~0u, x, 0); }

HGC_FN bool any_lane(bool condition) { return __any_sync(~0u, condition); }
HGC_FN float add_unpacked(float a, float b) { return a + b; }
template <class T> HGC_FN T whole_product(T product) { return product; }
template <class T> HGC_FN const T *uniform_pointer(const T *pointer) { return pointer; }

// An offset whose terms must all be summed before it is widened. Given x + 2 - tap, NVRTC 13.0 may
// widen x - tap, which has wrapped, and add the 2 to the address.
HGC_FN u32 whole_offset(u32 offset)
{
    asm("" : "+r"(offset));
    return offset;
}
HGC_FN u64 whole_offset(u64 offset) { return offset; }

// selected_offset(guard ? offset : no_offset<Index>) is the offset, or else 0. Written plainly, that
// becomes a 64-bit zero which a predicated instruction overwrites, and ptxas 13.0 may read such a
// pair of registers before the zero has arrived. So the select stays 32-bit, or is not with zero.
template <class Index> constexpr Index no_offset = Index(1ull << 63);
HGC_FN u32 selected_offset(u32 offset) { return whole_offset(offset); }
HGC_FN u64 selected_offset(u64 offset)
{
    asm("" : "+l"(offset));
    return offset & ~no_offset<u64>;
}

// Orders the workgroup's LDS accesses.
HGC_FN void barrier() { __syncthreads(); }

// The word held by lane `lane_id() ^ Mask`. The whole wave must call it.
template <int Mask> HGC_FN u32 exchange_word(u32 x) { return __shfl_xor_sync(~0u, x, Mask); }

#define HGC_PTX(Result, name, operands, instruction, ...)                                          \
    HGC_FN Result name operands                                                                    \
    {                                                                                              \
        Result y;                                                                                  \
        asm(instruction : __VA_ARGS__);                                                            \
        return y;                                                                                  \
    }

// Within about one unit in the last place; subnormal results are 0.
HGC_PTX(float, quick_exp2, (float x), "ex2.approx.ftz.f32 %0, %1;", "=f"(y) : "f"(x))
HGC_PTX(float, quick_reciprocal, (float x), "rcp.approx.ftz.f32 %0, %1;", "=f"(y) : "f"(x))
HGC_PTX(float, quick_rsqrt, (float x), "rsqrt.approx.ftz.f32 %0, %1;", "=f"(y) : "f"(x))

HGC_FN float abs(float x) { return ::fabsf(x); }
HGC_FN double abs(double x) { return ::fabs(x); }
HGC_FN float floor(float x) { return ::floorf(x); }
HGC_FN double floor(double x) { return ::floor(x); }
HGC_FN float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
HGC_FN double fma(double a, double b, double c) { return ::fma(a, b, c); }
HGC_FN float sqrt(float x) { return ::sqrtf(x); }
HGC_FN double sqrt(double x) { return ::sqrt(x); }
HGC_FN float rint(float x) { return ::rintf(x); }
HGC_FN double rint(double x) { return ::rint(x); }
HGC_FN float ceil(float x) { return ::ceilf(x); }
HGC_FN double ceil(double x) { return ::ceil(x); }
// The first ignores a NaN operand; the other two pass it on.
HGC_FN float max_number(float a, float b) { return ::fmaxf(a, b); }
HGC_PTX(float, max, (float a, float b), "max.NaN.f32 %0, %1, %2;", "=f"(y) : "f"(a), "f"(b))
HGC_PTX(float, min, (float a, float b), "min.NaN.f32 %0, %1, %2;", "=f"(y) : "f"(a), "f"(b))

HGC_PTX(float, from_f16, (u16 bits), "cvt.f32.f16 %0, %1;", "=f"(y) : "h"(bits))
HGC_PTX(u16, to_f16, (float x), "cvt.rn.f16.f32 %0, %1;", "=h"(y) : "f"(x))
HGC_PTX(u16, to_bf16, (float x), "cvt.rn.bf16.f32 %0, %1;", "=h"(y) : "f"(x))

// Two conversions into one word, `low` first.
HGC_PTX(u32, to_f16_pair, (float low, float high), "cvt.rn.f16x2.f32 %0, %2, %1;",
        "=r"(y) : "f"(low), "f"(high))
// By way of a word's lower half, ptxas takes this for a read of a wgmma's sums in flight, and then
// waits after every wgmma of the main loop (its message C7514).
HGC_FN float round_to_f16(float x) { return from_f16(u16(to_f16_pair(0, x) >> 16)); }
HGC_PTX(u32, to_bf16_pair, (float low, float high), "cvt.rn.bf16x2.f32 %0, %2, %1;",
        "=r"(y) : "f"(low), "f"(high))

// What one access of that many bytes moves.
template <int Bytes> struct Chunk;
template <> struct Chunk<8> { using Type = uint2; };
template <> struct Chunk<16> { using Type = uint4; };

// TMA's descriptor of a tensor; the loader fills it in.
struct alignas(64) TensorMap {
    u64 opaque[16];
};

} // namespace hgc
