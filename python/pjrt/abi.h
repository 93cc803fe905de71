// The memory layouts of the PJRT C API, version 0.112, as far as the plugin uses them.
//
// The API is a table of functions. Each takes one structure, which holds its arguments and then its
// results. Later versions only add to the end of a structure, so these stop at the last field that
// the plugin needs. Most have one of a few shapes, which are templates here.
// abi_test.cc compares them with XLA's headers.

#ifndef MODELC_PYTHON_PJRT_ABI_H_
#define MODELC_PYTHON_PJRT_ABI_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

// The functions, in the order of the table.
// clang-format off
#define MODELC_PJRT_FUNCTIONS(F)                                                                    \
  F(Error_Destroy) F(Error_Message) F(Error_GetCode) F(Plugin_Initialize) F(Plugin_Attributes)      \
  F(Event_Destroy) F(Event_IsReady) F(Event_Error) F(Event_Await) F(Event_OnReady)                  \
  F(Client_Create) F(Client_Destroy) F(Client_PlatformName) F(Client_ProcessIndex)                  \
  F(Client_PlatformVersion) F(Client_Devices) F(Client_AddressableDevices) F(Client_LookupDevice)   \
  F(Client_LookupAddressableDevice) F(Client_AddressableMemories) F(Client_Compile)                 \
  F(Client_DefaultDeviceAssignment) F(Client_BufferFromHostBuffer) F(DeviceDescription_Id)          \
  F(DeviceDescription_ProcessIndex) F(DeviceDescription_Attributes) F(DeviceDescription_Kind)       \
  F(DeviceDescription_DebugString) F(DeviceDescription_ToString) F(Device_GetDescription)           \
  F(Device_IsAddressable) F(Device_LocalHardwareId) F(Device_AddressableMemories)                   \
  F(Device_DefaultMemory) F(Device_MemoryStats) F(Memory_Id) F(Memory_Kind) F(Memory_DebugString)   \
  F(Memory_ToString) F(Memory_AddressableByDevices) F(Executable_Destroy) F(Executable_Name)        \
  F(Executable_NumReplicas) F(Executable_NumPartitions) F(Executable_NumOutputs)                    \
  F(Executable_SizeOfGeneratedCodeInBytes) F(Executable_GetCostAnalysis)                            \
  F(Executable_OutputMemoryKinds) F(Executable_OptimizedProgram) F(Executable_Serialize)            \
  F(LoadedExecutable_Destroy) F(LoadedExecutable_GetExecutable)                                     \
  F(LoadedExecutable_AddressableDevices) F(LoadedExecutable_Delete) F(LoadedExecutable_IsDeleted)   \
  F(LoadedExecutable_Execute) F(Executable_DeserializeAndLoad) F(LoadedExecutable_Fingerprint)      \
  F(Buffer_Destroy) F(Buffer_ElementType) F(Buffer_Dimensions) F(Buffer_UnpaddedDimensions)         \
  F(Buffer_DynamicDimensionIndices) F(Buffer_GetMemoryLayout) F(Buffer_OnDeviceSizeInBytes)         \
  F(Buffer_Device) F(Buffer_Memory) F(Buffer_Delete) F(Buffer_IsDeleted) F(Buffer_CopyToDevice)     \
  F(Buffer_ToHostBuffer) F(Buffer_IsOnCpu) F(Buffer_ReadyEvent) F(Buffer_UnsafePointer)             \
  F(Buffer_IncreaseExternalReferenceCount) F(Buffer_DecreaseExternalReferenceCount)                 \
  F(Buffer_OpaqueDeviceMemoryDataPointer) F(CopyToDeviceStream_Destroy)                             \
  F(CopyToDeviceStream_AddChunk) F(CopyToDeviceStream_TotalBytes) F(CopyToDeviceStream_GranuleSize) \
  F(CopyToDeviceStream_CurrentBytes) F(TopologyDescription_Create) F(TopologyDescription_Destroy)   \
  F(TopologyDescription_PlatformName) F(TopologyDescription_PlatformVersion)                        \
  F(TopologyDescription_GetDeviceDescriptions) F(TopologyDescription_Serialize)                     \
  F(TopologyDescription_Attributes) F(Compile) F(Executable_OutputElementTypes)                     \
  F(Executable_OutputDimensions) F(Buffer_CopyToMemory) F(Client_CreateViewOfDeviceBuffer)          \
  F(Executable_Fingerprint) F(Client_TopologyDescription) F(Executable_GetCompiledMemoryStats)      \
  F(Memory_Kind_Id) F(ExecuteContext_Create) F(ExecuteContext_Destroy) F(Buffer_CopyRawToHost)      \
  F(AsyncHostToDeviceTransferManager_Destroy) F(AsyncHostToDeviceTransferManager_TransferData)      \
  F(Client_CreateBuffersForAsyncHostToDevice) F(AsyncHostToDeviceTransferManager_RetrieveBuffer)    \
  F(AsyncHostToDeviceTransferManager_Device) F(AsyncHostToDeviceTransferManager_BufferCount)        \
  F(AsyncHostToDeviceTransferManager_BufferSize) F(AsyncHostToDeviceTransferManager_SetBufferError) \
  F(AsyncHostToDeviceTransferManager_AddMetadata) F(Client_DmaMap) F(Client_DmaUnmap)               \
  F(Client_CreateUninitializedBuffer) F(Client_UpdateGlobalProcessInfo)                             \
  F(TopologyDescription_Deserialize) F(Client_CreateAliasBuffer) F(Client_FulfillAliasBuffer)       \
  F(LoadedExecutable_GetDeviceAssignment) F(Client_CreateErrorBuffer)                               \
  F(AsyncHostToDeviceTransferManager_TransferLiteral) F(Buffer_CopyRawToHostFuture)                 \
  F(Device_PoisonExecution) F(Device_CreateAsyncTrackingEvent) F(AsyncTrackingEvent_Destroy)        \
  F(Executable_GetCompileOptions) F(Buffer_DonateWithControlDependency) F(Event_Create)             \
  F(Event_Set) F(Device_GetAttributes) F(Client_Load)                                               \
  F(LoadedExecutable_AddressableDeviceLogicalIds) F(Buffer_Bitcast) F(Error_ForEachPayload)         \
  F(TopologyDescription_Fingerprint) F(Executable_ParameterMemoryKinds) F(Device_ClearMemoryStats)  \
  F(TopologyDescription_MakeCanonicalShapeForMemorySpace)                                           \
  F(TopologyDescription_GetMemorySpaceKindIds)
// clang-format on

namespace modelc::pjrt {

// The API's handles point to these.
class Buffer;
class Client;
class Device;
struct Error;
struct EventHandle;
struct ExecutableHandle;
class Memory;

namespace abi {

enum Function : uint8_t {
#define MODELC_PJRT_ENUMERATOR(name) name,
  MODELC_PJRT_FUNCTIONS(MODELC_PJRT_ENUMERATOR)
#undef MODELC_PJRT_ENUMERATOR
      kFunctionCount
};

struct Head {
  size_t bytes = 0;  // Of the whole structure, as its writer knows it.
  void* extensions = nullptr;
};

using Entry = Error* (*)(void* call);

struct Table {
  Head head = {sizeof(Table)};
  struct Version {
    Head head = {sizeof(Version)};
    int major = 0, minor = 112;
  } version;
  Entry functions[kFunctionCount] = {};
};
static_assert(sizeof(Table) == 143 * sizeof(void*));

// Tells how an executable's arrays lie on its devices, where the program left that open.
struct ShardingsExtension {
  size_t bytes = sizeof(ShardingsExtension);
  int32_t kind = 19;
  void* next = nullptr;
  Entry inputs, outputs;
};

// Tells the order of arrays' dimensions. Without it, JAX crashes as it stores an executable that
// has shardings.
struct LayoutsExtension {
  size_t bytes = sizeof(LayoutsExtension);
  int32_t kind = 4;
  void* next = nullptr;
  Entry destroy, serialize, of_client, of_buffer, of_topology, outputs, inputs;
};

template <typename T>
struct List {
  List() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): it is a span with a known layout.
  List(const auto& items) : data(std::data(items)), size(std::size(items)) {}

  std::span<const T> span() const { return {data, size}; }
  std::basic_string_view<T> view() const { return {data, size}; }

  const T* data = nullptr;
  size_t size = 0;
};
using Text = List<char>;

// In a few places, the count comes first.
template <typename T>
struct CountedList {
  size_t size;
  const T* data;
};

template <typename Object>
struct Call {
  Head head;
  Object* object;
};

template <typename Object, typename Result>
struct Query {
  Head head;
  Object* object;
  Result result;
};

template <typename Object, typename Argument, typename Result>
struct Method {
  Head head;
  Object* object;
  Argument argument;
  Result result;
};

// A result that lives until the caller passes `owner` to `release`.
template <typename T>
struct Lent {
  List<T> items;
  void* owner;
  void (*release)(void* owner);
};

struct NamedValue {
  enum Kind : int32_t { kText, kInteger, kIntegers, kFloat };

  Head head = {sizeof(NamedValue)};
  Text name;
  Kind kind;
  union {
    const void* items;
    float real;
  };
  size_t count = 1;
};

// An Error begins with a pointer to this. Its codes are Abseil's.
struct ErrorMethods {
  size_t bytes = sizeof(ErrorMethods), object_bytes = sizeof(void*);
  void* extensions = nullptr;
  void (*destroy)(Error*);
  void (*message)(const Error*, const char** text, size_t* size);
  int32_t (*code)(const Error*);
  void (*visit_payloads)(const Error*, void* visitor, void* context);
};

// A Memory begins with a pointer to this, through which the caller attaches objects of its own.
struct MemoryMethods {
  Head head = {sizeof(MemoryMethods)};
  size_t object_bytes = sizeof(void*);
  void* (*attached)(Memory*, const void* key);
  void (*attach)(Memory*, const void* key, void* object, void (*destroy)(void*));
};

struct OnReady {
  Head head;
  EventHandle* event;
  void (*callback)(Error* owned, void* context);
  void* context;
};

struct CreateClient {
  Head head;
  List<NamedValue> options;
  void* key_value_store[4];
  Client* result;
};

struct AssignDevices {
  Head head;
  Client* client;
  int replicas, partitions;
  size_t room;
  int* ids;
};

struct MemoryStatistics {
  struct Optional {
    int64_t value = 0;
    bool is_set = false;
  };

  int64_t in_use;
  Optional peak_in_use, allocations, largest_allocation, limit;
  Optional reserved, peak_reserved, reservable, largest_free_block, pool, peak_pool;
};

// From kBool to kC128 but for the place of bf16, these are the numbers of DType.
enum class ElementType : int32_t { kF32 = 11, kF64 = 12, kBF16 = 13, kC128 = 15, kToken = 23 };

struct Layout {
  struct Tiled {
    Head head;
    List<int64_t> minor_to_major;
    const int64_t* tile_sizes;
    List<size_t> tile_ranks;
  };
  struct Strided {
    Head head;
    List<int64_t> byte_strides;
  };

  Head head;
  union {
    Tiled tiled;
    Strided strided;
  };
  int32_t is_strided;
};

struct FromHost {
  Head head;
  Client* client;
  const char* data;
  ElementType type;
  List<int64_t> shape, byte_strides;  // No strides mean row-major.
  int32_t host_memory_promise;
  Device* device;
  Memory* memory;  // If it is set, it decides the device.
  const Layout* device_layout;
  EventHandle* done_with_data;
  Buffer* result;
};

struct ToHost {
  Head head;
  Buffer* buffer;
  const Layout* layout;
  char* destination;  // If it is null, `bytes` receives the size.
  size_t bytes;
  EventHandle* done;
};

struct RawToHost {
  Head head;
  Buffer* buffer;
  char* destination;
  int64_t offset, bytes;
  EventHandle* done;
};

struct Program {
  Head head;
  Text code, format;
};

struct CompileProgram {
  Head head;
  Client* client;
  const Program* program;
  Text options;
  ExecutableHandle* result;
};

struct LoadSerialized {
  Head head;
  Client* client;
  Text bytes;
  ExecutableHandle* result;
  Text options;  // If there are any, they replace those that it was compiled with.
};

struct ExecuteOptions {
  Head head;
  void *send_callbacks, *receive_callbacks;
  size_t sends, receives;
  int launch;
  List<int64_t> undonated_inputs;
};

// The lists have an entry for each device.
struct Execute {
  Head head;
  ExecutableHandle* executable;
  const ExecuteOptions* options;
  Buffer* const* const* inputs;
  size_t device_count, input_count;
  Buffer** const* outputs;
  EventHandle** done;  // May be null.
  Device* device;      // If it is set, it replaces the executable's.
};

// Several lists or texts, with the size of each.
template <typename T>
struct Ragged {
  size_t count;
  const T* items;
  const size_t* sizes;
};

struct DefaultLayout {
  Head head;
  void* client_or_topology;
  ElementType type;
  List<int64_t> shape;
  const Text* result;
};

struct LogicalId {
  int replica, partition;
};

struct CompiledMemory {
  int64_t code, inputs, outputs, donated, temporaries;
  int64_t same_on_host[5];
  int64_t peak, total;
};

}  // namespace abi
}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_ABI_H_
