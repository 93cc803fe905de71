// The part of the CUDA driver API that the device uses, as a table of functions. NVIDIA's library
// or the emulated driver fills it, so that the same device code runs on both.
//
// It is declared here so that building needs no toolkit. driver_header_test.cc compares it with
// cuda.h wherever that is installed.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_DRIVER_H_
#define MODELC_BACKENDS_CUDA_DEVICE_DRIVER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace modelc::cuda {

// NOLINTBEGIN(performance-enum-size): the driver's enumerations are as wide as an int.
enum class Result : unsigned {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kStubLibrary = 34,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidPtx = 218,
  kJitCompilerNotFound = 221,
  kUnsupportedPtxVersion = 222,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kLaunchFailed = 719,
  kSystemDriverMismatch = 803,
};

enum class DeviceAttribute : unsigned {
  kCapabilityMajor = 75,
  kCapabilityMinor = 76,
  kMaxSharedBytesOptIn = 97,
};
enum class FunctionAttribute : unsigned { kMaxDynamicSharedBytes = 8 };
enum class JitOption : unsigned { kErrorLog = 5, kErrorLogBytes = 6 };
enum class MemoryType : unsigned { kDevice = 2 };
enum class TensorElement : unsigned { kU8 = 0, kU16 = 1, kU32 = 2, kU64 = 4 };
enum class TensorInterleave : unsigned { kNone = 0 };
enum class TensorSwizzle : unsigned { kNone = 0, k32Bytes = 1, k64Bytes = 2, k128Bytes = 3 };
enum class TensorPromotion : unsigned { kNone = 0, k128Bytes = 2, k256Bytes = 3 };  // Into L2.
enum class TensorFill : unsigned { kZeros = 0 };
// NOLINTEND(performance-enum-size)

// Such a stream does not wait for the default stream, which is null.
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;

using DevicePointer = unsigned long long;
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using GraphHandle = struct OpaqueGraph*;
using NodeHandle = struct OpaqueNode*;
using ExecutableHandle = struct OpaqueExecutable*;

// CUDA_KERNEL_NODE_PARAMS_v2
struct KernelNode {
  FunctionHandle function = nullptr;
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* library_kernel = nullptr;
  ContextHandle context = nullptr;
};

// CUDA_MEMCPY3D_v2
struct CopyNode {
  struct Side {
    size_t x = 0, y = 0, z = 0, level = 0;
    MemoryType type = MemoryType::kDevice;
    void* host = nullptr;
    DevicePointer device = 0;
    void* array = nullptr;
    void* reserved = nullptr;
    size_t pitch = 0, height = 0;
  };

  Side source, destination;
  size_t width_bytes = 0, height = 1, depth = 1;
};

// CUgraphEdgeData, for a kernel that starts once all blocks of the one before have allowed it.
struct EarlyStartEdge {
  unsigned char from_port = 1, to_port = 0, type = 1, reserved[5] = {};
};

// CUtensorMap. Toolkits differ in how they align it, and this is the stricter.
struct alignas(128) EncodedTensorMap {
  uint64_t opaque[16];
};

// F(name without "cu", exported symbol, parameters...). Each returns a Result.
// clang-format off
#define MODELC_CUDA_FUNCTIONS(F) \
  F(DriverGetVersion, cuDriverGetVersion, int*) \
  F(GetErrorName, cuGetErrorName, Result, const char**) \
  F(Init, cuInit, unsigned) \
  F(DeviceGet, cuDeviceGet, int*, int) \
  F(DeviceGetCount, cuDeviceGetCount, int*) \
  F(DeviceGetName, cuDeviceGetName, char*, int, int) \
  F(DeviceGetAttribute, cuDeviceGetAttribute, int*, DeviceAttribute, int) \
  F(DevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, ContextHandle*, int) \
  F(DevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, int) \
  F(CtxPushCurrent, cuCtxPushCurrent_v2, ContextHandle) \
  F(CtxPopCurrent, cuCtxPopCurrent_v2, ContextHandle*) \
  F(CtxSynchronize, cuCtxSynchronize, void) \
  F(MemGetInfo, cuMemGetInfo_v2, size_t*, size_t*) \
  F(MemAlloc, cuMemAlloc_v2, DevicePointer*, size_t) \
  F(MemFree, cuMemFree_v2, DevicePointer) \
  F(MemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, DevicePointer, const void*, size_t, StreamHandle) \
  F(MemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, void*, DevicePointer, size_t, StreamHandle) \
  F(MemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, DevicePointer, DevicePointer, size_t, StreamHandle) \
  F(StreamCreate, cuStreamCreate, StreamHandle*, unsigned) \
  F(StreamSynchronize, cuStreamSynchronize, StreamHandle) \
  F(StreamDestroy, cuStreamDestroy_v2, StreamHandle) \
  F(StreamWaitEvent, cuStreamWaitEvent, StreamHandle, EventHandle, unsigned) \
  F(EventCreate, cuEventCreate, EventHandle*, unsigned) \
  F(EventRecord, cuEventRecord, EventHandle, StreamHandle) \
  F(EventQuery, cuEventQuery, EventHandle) \
  F(EventSynchronize, cuEventSynchronize, EventHandle) \
  F(EventDestroy, cuEventDestroy_v2, EventHandle) \
  F(ModuleLoadDataEx, cuModuleLoadDataEx, ModuleHandle*, const void*, unsigned, JitOption*, void**) \
  F(ModuleGetFunction, cuModuleGetFunction, FunctionHandle*, ModuleHandle, const char*) \
  F(ModuleUnload, cuModuleUnload, ModuleHandle) \
  F(FuncSetAttribute, cuFuncSetAttribute, FunctionHandle, FunctionAttribute, int) \
  F(TensorMapEncodeTiled, cuTensorMapEncodeTiled, EncodedTensorMap*, TensorElement, uint32_t, void*, \
    const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*, TensorInterleave, \
    TensorSwizzle, TensorPromotion, TensorFill) \
  F(LaunchKernel, cuLaunchKernel, FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, StreamHandle, void**, void**) \
  F(GraphCreate, cuGraphCreate, GraphHandle*, unsigned) \
  F(GraphAddKernelNode, cuGraphAddKernelNode_v2, NodeHandle*, GraphHandle, const NodeHandle*, \
    size_t, const KernelNode*) \
  F(GraphAddMemcpyNode, cuGraphAddMemcpyNode, NodeHandle*, GraphHandle, const NodeHandle*, size_t, \
    const CopyNode*, ContextHandle) \
  F(GraphDestroy, cuGraphDestroy, GraphHandle) \
  F(GraphInstantiate, cuGraphInstantiateWithFlags, ExecutableHandle*, GraphHandle, \
    unsigned long long) \
  F(GraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams_v2, ExecutableHandle, NodeHandle, \
    const KernelNode*) \
  F(GraphExecMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams, ExecutableHandle, NodeHandle, \
    const CopyNode*, ContextHandle) \
  F(GraphLaunch, cuGraphLaunch, ExecutableHandle, StreamHandle) \
  F(GraphExecDestroy, cuGraphExecDestroy, ExecutableHandle)
// clang-format on

struct Driver {
  // An error names the `call`.
  absl::Status Check(Result result, const char* call) const;

#define MODELC_CUDA_FIELD(name, symbol, ...) Result (*name)(__VA_ARGS__) = nullptr;
  MODELC_CUDA_FUNCTIONS(MODELC_CUDA_FIELD)
#undef MODELC_CUDA_FIELD

  // cuGraphAddDependencies_v2. It is null before CUDA 12.3.
  Result (*GraphAddDependencies)(GraphHandle, const NodeHandle*, const NodeHandle*,
                                 const EarlyStartEdge*, size_t) = nullptr;

  // Only the emulated driver has this: why this thread's latest failed call did.
  std::string (*explain)() = nullptr;
};

// A driver does not survive a fork: its threads are gone, and its locks may be held. Once a process
// has claimed it, the claim fails in its children, and they must make no call to it.
absl::Status ClaimDriver();
bool DriverIsInherited();

// NVIDIA's. Unimplemented if it is missing or too old. The library is never unloaded.
absl::StatusOr<Driver> LoadDriver();

// Unimplemented, unless the driver is at least of version `least`.
absl::Status RequireVersion(const Driver& driver, int least);

// Says that this machine cannot run CUDA code, and what to do about it.
absl::Status CannotRunHere(const std::string& problem, const std::string& remedy);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_DRIVER_H_
