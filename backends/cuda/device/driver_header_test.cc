// Compares driver.h with the toolkit's cuda.h, where that is installed.

#include <gtest/gtest.h>

#include <bit>

#include "backends/cuda/device/driver.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace modelc::cuda {
namespace {

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12000

// The toolkit's type for one of ours.
template <typename T>
struct Translate : std::type_identity<T> {};
template <typename T>
using Theirs = Translate<T>::type;
template <typename T>
struct Translate<T*> : std::type_identity<Theirs<T>*> {};
template <typename T>
struct Translate<const T> : std::type_identity<const Theirs<T>> {};
template <typename R, typename... Parameters>
struct Translate<R(Parameters...)> : std::type_identity<Theirs<R>(Theirs<Parameters>...)> {};

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression): these take types.
#define STANDS_FOR(ours, theirs)                          \
  template <>                                             \
  struct Translate<ours> : std::type_identity<theirs> {}; \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))

STANDS_FOR(Result, CUresult);
STANDS_FOR(DeviceAttribute, CUdevice_attribute);
STANDS_FOR(FunctionAttribute, CUfunction_attribute);
STANDS_FOR(JitOption, CUjit_option);
STANDS_FOR(MemoryType, CUmemorytype);
STANDS_FOR(TensorElement, CUtensorMapDataType);
STANDS_FOR(TensorInterleave, CUtensorMapInterleave);
STANDS_FOR(TensorSwizzle, CUtensorMapSwizzle);
STANDS_FOR(TensorPromotion, CUtensorMapL2promotion);
STANDS_FOR(TensorFill, CUtensorMapFloatOOBfill);
STANDS_FOR(ContextHandle, CUcontext);
STANDS_FOR(ModuleHandle, CUmodule);
STANDS_FOR(FunctionHandle, CUfunction);
STANDS_FOR(StreamHandle, CUstream);
STANDS_FOR(EventHandle, CUevent);
STANDS_FOR(GraphHandle, CUgraph);
STANDS_FOR(NodeHandle, CUgraphNode);
STANDS_FOR(ExecutableHandle, CUgraphExec);
STANDS_FOR(KernelNode, CUDA_KERNEL_NODE_PARAMS);
STANDS_FOR(CopyNode, CUDA_MEMCPY3D);
// NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression)

template <>
struct Translate<EncodedTensorMap> : std::type_identity<CUtensorMap> {};
static_assert(sizeof(EncodedTensorMap) == sizeof(CUtensorMap) &&
              alignof(EncodedTensorMap) >= alignof(CUtensorMap));

#define SPELLING(name) #name
#define EXPANSION(name) SPELLING(name)

// cuda.h turns each plain name into the symbol of its current version.
TEST(DriverHeaderTest, SymbolsAndSignatures) {
#define COMPARE(name, symbol, ...)            \
  EXPECT_STREQ(EXPANSION(cu##name), #symbol); \
  EXPECT_TRUE((std::is_same_v<Theirs<decltype(Driver::name)>, decltype(&::cu##name)>)) << #name;
  MODELC_CUDA_FUNCTIONS(COMPARE)
}

TEST(DriverHeaderTest, Constants) {
#define EXPECT_VALUE(ours, theirs) EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs))
  EXPECT_VALUE(Result::kSuccess, CUDA_SUCCESS);
  EXPECT_VALUE(Result::kInvalidValue, CUDA_ERROR_INVALID_VALUE);
  EXPECT_VALUE(Result::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_VALUE(Result::kNotInitialized, CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_VALUE(Result::kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
  EXPECT_VALUE(Result::kNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_VALUE(Result::kInvalidDevice, CUDA_ERROR_INVALID_DEVICE);
  EXPECT_VALUE(Result::kInvalidContext, CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_VALUE(Result::kInvalidPtx, CUDA_ERROR_INVALID_PTX);
  EXPECT_VALUE(Result::kJitCompilerNotFound, CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
  EXPECT_VALUE(Result::kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_VALUE(Result::kInvalidHandle, CUDA_ERROR_INVALID_HANDLE);
  EXPECT_VALUE(Result::kNotFound, CUDA_ERROR_NOT_FOUND);
  EXPECT_VALUE(Result::kNotReady, CUDA_ERROR_NOT_READY);
  EXPECT_VALUE(Result::kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_VALUE(Result::kSystemDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_VALUE(DeviceAttribute::kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_VALUE(DeviceAttribute::kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_VALUE(DeviceAttribute::kMaxSharedBytesOptIn,
               CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_VALUE(FunctionAttribute::kMaxDynamicSharedBytes,
               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_VALUE(JitOption::kErrorLog, CU_JIT_ERROR_LOG_BUFFER);
  EXPECT_VALUE(JitOption::kErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  EXPECT_VALUE(MemoryType::kDevice, CU_MEMORYTYPE_DEVICE);
  EXPECT_VALUE(TensorElement::kU8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_VALUE(TensorElement::kU16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_VALUE(TensorElement::kU32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
  EXPECT_VALUE(TensorElement::kU64, CU_TENSOR_MAP_DATA_TYPE_UINT64);
  EXPECT_VALUE(TensorInterleave::kNone, CU_TENSOR_MAP_INTERLEAVE_NONE);
  EXPECT_VALUE(TensorSwizzle::kNone, CU_TENSOR_MAP_SWIZZLE_NONE);
  EXPECT_VALUE(TensorSwizzle::k32Bytes, CU_TENSOR_MAP_SWIZZLE_32B);
  EXPECT_VALUE(TensorSwizzle::k64Bytes, CU_TENSOR_MAP_SWIZZLE_64B);
  EXPECT_VALUE(TensorSwizzle::k128Bytes, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_VALUE(TensorPromotion::kNone, CU_TENSOR_MAP_L2_PROMOTION_NONE);
  EXPECT_VALUE(TensorPromotion::k128Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  EXPECT_VALUE(TensorPromotion::k256Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  EXPECT_VALUE(TensorFill::kZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  EXPECT_VALUE(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  EXPECT_VALUE(kEventDisableTiming, CU_EVENT_DISABLE_TIMING);
}

#if CUDA_VERSION >= 12030
TEST(DriverHeaderTest, TheEdgeOfAnEarlyStart) {
  const auto edge = std::bit_cast<CUgraphEdgeData>(EarlyStartEdge());
  EXPECT_EQ(edge.type, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
  EXPECT_EQ(edge.from_port, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
  EXPECT_EQ(edge.to_port, CU_GRAPH_KERNEL_NODE_PORT_DEFAULT);
}
#endif

TEST(DriverHeaderTest, Layouts) {
#define EXPECT_FIELD(type, ours, theirs) \
  EXPECT_EQ(offsetof(type, ours), offsetof(Theirs<type>, theirs))
  EXPECT_FIELD(KernelNode, function, func);
  EXPECT_FIELD(KernelNode, grid, gridDimX);
  EXPECT_FIELD(KernelNode, block, blockDimX);
  EXPECT_FIELD(KernelNode, shared_bytes, sharedMemBytes);
  EXPECT_FIELD(KernelNode, parameters, kernelParams);
  EXPECT_FIELD(KernelNode, extra, extra);
  EXPECT_FIELD(KernelNode, library_kernel, kern);
  EXPECT_FIELD(KernelNode, context, ctx);
  EXPECT_FIELD(CopyNode, source.type, srcMemoryType);
  EXPECT_FIELD(CopyNode, source.device, srcDevice);
  EXPECT_FIELD(CopyNode, source.height, srcHeight);
  EXPECT_FIELD(CopyNode, destination.type, dstMemoryType);
  EXPECT_FIELD(CopyNode, destination.device, dstDevice);
  EXPECT_FIELD(CopyNode, destination.height, dstHeight);
  EXPECT_FIELD(CopyNode, width_bytes, WidthInBytes);
  EXPECT_FIELD(CopyNode, height, Height);
  EXPECT_FIELD(CopyNode, depth, Depth);
}

#else

TEST(DriverHeaderTest, NeedsTheToolkit) { GTEST_SKIP() << "cuda.h 12 or later is not installed"; }

#endif

}  // namespace
}  // namespace modelc::cuda
