// Holds libhgc's and hgc's declarations of the GPU runtimes against the real headers.
// With -DCHECK_HIP they are HIP's headers, and otherwise the CUDA driver's.
#ifdef CHECK_HIP
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#else
#include <cuda.h>
#endif

#include <cstdio>
#include <type_traits>

#define _Alignas alignas
#include "tools/run/calls.h"

// What the calling convention sees of a type. A CUdeviceptr travels as a pointer does.
template <class T> struct Passed {
    static constexpr bool is_word =
        std::is_pointer_v<T> || (std::is_integral_v<T> && sizeof(T) == 8);
    using Type = std::conditional_t<is_word, void *, std::conditional_t<std::is_enum_v<T>, int, T>>;
};

template <class T> constexpr size_t pointee_bytes()
{
    using Pointee = std::remove_pointer_t<T>;
    if constexpr (std::is_pointer_v<T> &&
                  (std::is_arithmetic_v<Pointee> || std::is_pointer_v<Pointee>))
        return sizeof(Pointee);
    else
        return 0;
}

template <class Ours, class Real>
constexpr bool fits = std::is_same_v<typename Passed<Ours>::Type, typename Passed<Real>::Type> &&
                      pointee_bytes<Ours>() == pointee_bytes<Real>();

template <class R, class... A, class RealR, class... RealA>
constexpr bool matches(R (*)(A...), RealR (*)(RealA...))
{
    return fits<R, RealR> && (fits<A, RealA> && ...);
}

#define CHECK(member, name, Result, parameters)                                                    \
    static_assert(matches(static_cast<Result(*) parameters>(nullptr), &name), #name);
#define SAME(ours, real) static_assert(long(ours) == long(real), #ours);

#ifdef CHECK_HIP

#define CHECK_SHARED(member, hip, cuda, Result, parameters) CHECK(member, hip, Result, parameters)
GPU_HIP_CALLS(CHECK)
static_assert(HIP_VERSION_MAJOR >= 6, "these headers are older than HIP 6");
SAME(HIP_VERSION_MAJOR, HIP_VERSION / (HIP_FIRST_VERSION / 6))
SAME(HIP_ARCH_OFFSET, offsetof(hipDeviceProp_tR0600, gcnArchName))
SAME(HIP_PROPERTIES_BYTES, sizeof(hipDeviceProp_tR0600))
SAME(GPU_OUT_OF_MEMORY, hipErrorOutOfMemory)
SAME(GPU_NO_DEVICE, hipErrorNoDevice)
SAME(GPU_STREAM_NON_BLOCKING, hipStreamNonBlocking)
SAME(GPU_CAPTURE_THIS_THREAD, hipStreamCaptureModeThreadLocal)
SAME(HIP_MULTIPROCESSORS, hipDeviceAttributeMultiprocessorCount)
SAME(HIP_EVENT_WITHOUT_FENCE, hipEventDisableSystemFence)

// With an argument, it lists the functions that the library must have.
int main(int argc, char **)
{
#define NAME(member, name, ...) #name "\n"
    if (argc > 1)
        std::fputs(GPU_HIP_CALLS(NAME) GPU_SHARED_CALLS(NAME) GPU_OPTIONAL_CALLS(NAME)
                       PLATFORM_CALLS(NAME),
                   stdout);
    // These are pointers, which no constant expression can compare.
    return HIP_LAUNCH_PARAM_BUFFER_POINTER != (void *)HIP_EXTRA_BUFFER ||
           HIP_LAUNCH_PARAM_BUFFER_SIZE != (void *)HIP_EXTRA_SIZE ||
           HIP_LAUNCH_PARAM_END != (void *)HIP_EXTRA_END;
}

#else

#define CHECK_SHARED(member, hip, cuda, Result, parameters) CHECK(member, cuda, Result, parameters)
GPU_CUDA_CALLS(CHECK)
SAME(GPU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY)
SAME(GPU_NO_DEVICE, CUDA_ERROR_NO_DEVICE)
SAME(GPU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING)
SAME(GPU_CAPTURE_THIS_THREAD, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
SAME(CUDA_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
SAME(CUDA_CAPABILITY_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
SAME(CUDA_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
SAME(CUDA_MAX_DYNAMIC_LDS, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
SAME(CUDA_PROGRAMMATIC_SERIALIZATION, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
SAME(CUDA_MAP_U8, CU_TENSOR_MAP_DATA_TYPE_UINT8)
SAME(CUDA_MAP_U16, CU_TENSOR_MAP_DATA_TYPE_UINT16)
SAME(CUDA_MAP_U32, CU_TENSOR_MAP_DATA_TYPE_UINT32)
SAME(CUDA_MAP_U64, CU_TENSOR_MAP_DATA_TYPE_UINT64)
SAME(0, CU_TENSOR_MAP_INTERLEAVE_NONE)
SAME(0, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
SAME(1, CU_TENSOR_MAP_SWIZZLE_32B)
SAME(3, CU_TENSOR_MAP_SWIZZLE_128B)
SAME(1, CU_TENSOR_MAP_L2_PROMOTION_L2_64B)
SAME(3, CU_TENSOR_MAP_L2_PROMOTION_L2_256B)
SAME(128, sizeof(CUtensorMap))
SAME(sizeof(CudaAttribute), sizeof(CUlaunchAttribute))
SAME(offsetof(CudaAttribute, value),
     offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed))
SAME(sizeof(CudaLaunch), sizeof(CUlaunchConfig))
SAME(offsetof(CudaLaunch, block), offsetof(CUlaunchConfig, blockDimX))
SAME(offsetof(CudaLaunch, dynamic_lds), offsetof(CUlaunchConfig, sharedMemBytes))
SAME(offsetof(CudaLaunch, stream), offsetof(CUlaunchConfig, hStream))
SAME(offsetof(CudaLaunch, attributes), offsetof(CUlaunchConfig, attrs))
SAME(offsetof(CudaLaunch, attribute_count), offsetof(CUlaunchConfig, numAttrs))

int main() {}

#endif

GPU_SHARED_CALLS(CHECK_SHARED)
GPU_OPTIONAL_CALLS(CHECK_SHARED)
PLATFORM_CALLS(CHECK_SHARED)
