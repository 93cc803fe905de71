// Compares abi.h with XLA's own headers.
//
// In each scope, `Ours` and `Theirs` name the two structures that are being compared. Most
// functions take one of abi.h's templates, and the tests name the same one for each as plugin.cc
// does.

#include "python/pjrt/abi.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "runtime/tensor_spec.h"
#include "xla/pjrt/c/pjrt_c_api.h"
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"

namespace modelc::pjrt::abi {
namespace {

struct Field {
  size_t offset, size;
};

void ExpectSameField(Field ours, Field theirs, const char* name, int line) {
  const testing::ScopedTrace trace(__FILE__, line, name);
  EXPECT_EQ(ours.offset, theirs.offset);
  EXPECT_EQ(ours.size, theirs.size);
}

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression): these take types and fields.
#define FIELD_OF(Type, field) \
  Field { offsetof(Type, field), sizeof(std::declval<Type>().field) }
#define EXPECT_FIELD(ours, theirs) \
  ExpectSameField(FIELD_OF(Ours, ours), FIELD_OF(Theirs, theirs), #theirs, __LINE__)

// A pointer to elements.
#define EXPECT_ARRAY(ours, theirs) \
  EXPECT_FIELD(ours, theirs);      \
  static_assert(sizeof(*std::declval<Ours>().ours) == sizeof(*std::declval<Theirs>().theirs))
#define EXPECT_LIST(ours, their_data, their_size) \
  EXPECT_ARRAY(ours.data, their_data);            \
  EXPECT_FIELD(ours.size, their_size)

// Opens the comparison of two structures that begin with a Head. Ours may stop early.
#define COMPARE(TheirType, ...)                  \
  using Theirs = TheirType;                      \
  using Ours = __VA_ARGS__;                      \
  static_assert(sizeof(Ours) <= sizeof(Theirs)); \
  EXPECT_FIELD(head.bytes, struct_size);         \
  EXPECT_FIELD(head.extensions, extension_start)

// One for each template. They take the function, our result's type, and then their fields' names.
#define EXPECT_CALL_ON(function, handle)         \
  {                                              \
    COMPARE(PJRT_##function##_Args, Call<void>); \
    EXPECT_FIELD(object, handle);                \
  }
#define COMPARE_QUERY(function, Result, handle)         \
  COMPARE(PJRT_##function##_Args, Query<void, Result>); \
  EXPECT_FIELD(object, handle)
#define EXPECT_QUERY(function, Result, handle, answer) \
  {                                                    \
    COMPARE_QUERY(function, Result, handle);           \
    EXPECT_FIELD(result, answer);                      \
  }
#define EXPECT_LIST_QUERY(function, Result, handle, elements, count) \
  {                                                                  \
    COMPARE_QUERY(function, Result, handle);                         \
    EXPECT_LIST(result, elements, count);                            \
  }
#define EXPECT_LENT_QUERY(function, Result, handle, elements, count, holder, deleter) \
  {                                                                                   \
    COMPARE_QUERY(function, Result, handle);                                          \
    EXPECT_LIST(result.items, elements, count);                                       \
    EXPECT_FIELD(result.owner, holder);                                               \
    EXPECT_FIELD(result.release, deleter);                                            \
  }
#define EXPECT_RAGGED_QUERY(function, Result, number, elements, lengths) \
  {                                                                      \
    COMPARE_QUERY(function, Result, executable);                         \
    EXPECT_FIELD(result.count, number);                                  \
    EXPECT_ARRAY(result.items, elements);                                \
    EXPECT_ARRAY(result.sizes, lengths);                                 \
  }
#define EXPECT_METHOD(function, Argument, handle, given, answer)    \
  {                                                                 \
    COMPARE(PJRT_##function##_Args, Method<void, Argument, void*>); \
    EXPECT_FIELD(object, handle);                                   \
    EXPECT_FIELD(argument, given);                                  \
    EXPECT_FIELD(result, answer);                                   \
  }

#define EXPECT_VALUE(ours, theirs) EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs))

TEST(AbiTest, TheTable) {
  COMPARE(PJRT_Api, Table);
  EXPECT_FIELD(version, pjrt_api_version);
  EXPECT_FIELD(version.major, pjrt_api_version.major_version);
  EXPECT_FIELD(version.minor, pjrt_api_version.minor_version);
  EXPECT_EQ(Table().version.major, PJRT_API_MAJOR);
  EXPECT_LE(Table().version.minor, PJRT_API_MINOR) << "the headers are older than abi.h";
#define EXPECT_ENTRY(name) EXPECT_FIELD(functions[size_t{name}], PJRT_##name);
  MODELC_PJRT_FUNCTIONS(EXPECT_ENTRY)
}

TEST(AbiTest, ElementTypes) {
  EXPECT_VALUE(ElementType::kF32, PJRT_Buffer_Type_F32);
  EXPECT_VALUE(ElementType::kF64, PJRT_Buffer_Type_F64);
  EXPECT_VALUE(ElementType::kBF16, PJRT_Buffer_Type_BF16);
  EXPECT_VALUE(ElementType::kC128, PJRT_Buffer_Type_C128);
  EXPECT_VALUE(ElementType::kToken, PJRT_Buffer_Type_TOKEN);
  // The plugin casts the others.
  EXPECT_VALUE(DType::kBool, PJRT_Buffer_Type_PRED);
  EXPECT_VALUE(DType::kI8, PJRT_Buffer_Type_S8);
  EXPECT_VALUE(DType::kI16, PJRT_Buffer_Type_S16);
  EXPECT_VALUE(DType::kI32, PJRT_Buffer_Type_S32);
  EXPECT_VALUE(DType::kI64, PJRT_Buffer_Type_S64);
  EXPECT_VALUE(DType::kU8, PJRT_Buffer_Type_U8);
  EXPECT_VALUE(DType::kU16, PJRT_Buffer_Type_U16);
  EXPECT_VALUE(DType::kU32, PJRT_Buffer_Type_U32);
  EXPECT_VALUE(DType::kU64, PJRT_Buffer_Type_U64);
  EXPECT_VALUE(DType::kF16, PJRT_Buffer_Type_F16);
  EXPECT_VALUE(DType::kC64, PJRT_Buffer_Type_C64);
  EXPECT_VALUE(DType::kC128, PJRT_Buffer_Type_C128);
}

TEST(AbiTest, ErrorCodesAreAbseils) {
  using Code = absl::StatusCode;
  EXPECT_VALUE(Code::kOk, PJRT_Error_Code_OK);
  EXPECT_VALUE(Code::kCancelled, PJRT_Error_Code_CANCELLED);
  EXPECT_VALUE(Code::kUnknown, PJRT_Error_Code_UNKNOWN);
  EXPECT_VALUE(Code::kInvalidArgument, PJRT_Error_Code_INVALID_ARGUMENT);
  EXPECT_VALUE(Code::kDeadlineExceeded, PJRT_Error_Code_DEADLINE_EXCEEDED);
  EXPECT_VALUE(Code::kNotFound, PJRT_Error_Code_NOT_FOUND);
  EXPECT_VALUE(Code::kAlreadyExists, PJRT_Error_Code_ALREADY_EXISTS);
  EXPECT_VALUE(Code::kPermissionDenied, PJRT_Error_Code_PERMISSION_DENIED);
  EXPECT_VALUE(Code::kResourceExhausted, PJRT_Error_Code_RESOURCE_EXHAUSTED);
  EXPECT_VALUE(Code::kFailedPrecondition, PJRT_Error_Code_FAILED_PRECONDITION);
  EXPECT_VALUE(Code::kAborted, PJRT_Error_Code_ABORTED);
  EXPECT_VALUE(Code::kOutOfRange, PJRT_Error_Code_OUT_OF_RANGE);
  EXPECT_VALUE(Code::kUnimplemented, PJRT_Error_Code_UNIMPLEMENTED);
  EXPECT_VALUE(Code::kInternal, PJRT_Error_Code_INTERNAL);
  EXPECT_VALUE(Code::kUnavailable, PJRT_Error_Code_UNAVAILABLE);
  EXPECT_VALUE(Code::kDataLoss, PJRT_Error_Code_DATA_LOSS);
  EXPECT_VALUE(Code::kUnauthenticated, PJRT_Error_Code_UNAUTHENTICATED);
}

TEST(AbiTest, NamedValues) {
  COMPARE(PJRT_NamedValue, NamedValue);
  static_assert(sizeof(Ours) == sizeof(Theirs), "they come in arrays");
  EXPECT_LIST(name, name, name_size);
  EXPECT_FIELD(kind, type);
  EXPECT_FIELD(items, string_value);
  EXPECT_FIELD(items, int64_array_value);
  EXPECT_FIELD(real, float_value);
  EXPECT_FIELD(count, value_size);
  EXPECT_VALUE(NamedValue::kText, PJRT_NamedValue_kString);
  EXPECT_VALUE(NamedValue::kInteger, PJRT_NamedValue_kInt64);
  EXPECT_VALUE(NamedValue::kIntegers, PJRT_NamedValue_kInt64List);
  EXPECT_VALUE(NamedValue::kFloat, PJRT_NamedValue_kFloat);
}

TEST(AbiTest, Errors) {
  EXPECT_CALL_ON(Error_Destroy, error);
  EXPECT_CALL_ON(Error_ForEachPayload, error);
  EXPECT_LIST_QUERY(Error_Message, Text, error, message, message_size);
  EXPECT_QUERY(Error_GetCode, int, error, code);

  using Theirs = PJRT_Error_FunctionTable;
  using Ours = ErrorMethods;
  EXPECT_FIELD(bytes, struct_size);
  EXPECT_FIELD(object_bytes, instance_size);
  EXPECT_FIELD(extensions, extension_start);
  EXPECT_FIELD(destroy, destroy);
  EXPECT_FIELD(message, message);
  EXPECT_FIELD(code, get_code);
  EXPECT_FIELD(visit_payloads, for_each_payload);
  EXPECT_EQ(Ours().object_bytes, sizeof(PJRT_Error));
}

TEST(AbiTest, Events) {
  EXPECT_CALL_ON(Event_Destroy, event);
  EXPECT_CALL_ON(Event_Error, event);
  EXPECT_CALL_ON(Event_Await, event);
  EXPECT_QUERY(Event_IsReady, bool, event, is_ready);

  COMPARE(PJRT_Event_OnReady_Args, OnReady);
  EXPECT_FIELD(event, event);
  EXPECT_FIELD(callback, callback);
  EXPECT_FIELD(context, user_arg);
}

TEST(AbiTest, Clients) {
  EXPECT_CALL_ON(Client_Destroy, client);
  EXPECT_QUERY(Client_ProcessIndex, int, client, process_index);
  EXPECT_LIST_QUERY(Client_PlatformName, Text, client, platform_name, platform_name_size);
  EXPECT_LIST_QUERY(Client_PlatformVersion, Text, client, platform_version, platform_version_size);
  EXPECT_LIST_QUERY(Client_Devices, List<Device*>, client, devices, num_devices);
  EXPECT_LIST_QUERY(Client_AddressableDevices, List<Device*>, client, addressable_devices,
                    num_addressable_devices);
  EXPECT_LIST_QUERY(Client_AddressableMemories, List<Memory*>, client, addressable_memories,
                    num_addressable_memories);
  EXPECT_METHOD(Client_LookupDevice, unsigned, client, id, device);
  EXPECT_METHOD(Client_LookupAddressableDevice, unsigned, client, local_hardware_id,
                addressable_device);
  {
    COMPARE(PJRT_Client_Create_Args, CreateClient);
    EXPECT_LIST(options, create_options, num_options);
    EXPECT_FIELD(result, client);
  }
  {
    COMPARE(PJRT_Client_DefaultDeviceAssignment_Args, AssignDevices);
    EXPECT_FIELD(client, client);
    EXPECT_FIELD(replicas, num_replicas);
    EXPECT_FIELD(partitions, num_partitions);
    EXPECT_FIELD(room, default_assignment_size);
    EXPECT_ARRAY(ids, default_assignment);
  }
}

TEST(AbiTest, Devices) {
  EXPECT_CALL_ON(Device_ClearMemoryStats, device);
  EXPECT_QUERY(Device_GetDescription, Device*, device, device_description);
  EXPECT_QUERY(Device_LocalHardwareId, int, device, local_hardware_id);
  EXPECT_QUERY(Device_IsAddressable, bool, device, is_addressable);
  EXPECT_QUERY(Device_DefaultMemory, Memory*, device, memory);
  EXPECT_LIST_QUERY(Device_AddressableMemories, List<Memory*>, device, memories, num_memories);
  EXPECT_LENT_QUERY(Device_GetAttributes, Lent<NamedValue>, device, attributes, num_attributes,
                    device_attributes, attributes_deleter);
  EXPECT_QUERY(DeviceDescription_Id, int, device_description, id);
  EXPECT_QUERY(DeviceDescription_ProcessIndex, int, device_description, process_index);
  EXPECT_LIST_QUERY(DeviceDescription_Kind, Text, device_description, device_kind,
                    device_kind_size);
  EXPECT_LIST_QUERY(DeviceDescription_DebugString, Text, device_description, debug_string,
                    debug_string_size);
  EXPECT_LIST_QUERY(DeviceDescription_ToString, Text, device_description, to_string,
                    to_string_size);
  EXPECT_LIST_QUERY(DeviceDescription_Attributes, CountedList<NamedValue>, device_description,
                    attributes, num_attributes);
}

TEST(AbiTest, StatisticsOfMemory) {
  COMPARE_QUERY(Device_MemoryStats, MemoryStatistics, device);
  EXPECT_FIELD(result.in_use, bytes_in_use);
#define EXPECT_OPTIONAL(ours, theirs)      \
  EXPECT_FIELD(result.ours.value, theirs); \
  EXPECT_FIELD(result.ours.is_set, theirs##_is_set)
  EXPECT_OPTIONAL(peak_in_use, peak_bytes_in_use);
  EXPECT_OPTIONAL(allocations, num_allocs);
  EXPECT_OPTIONAL(largest_allocation, largest_alloc_size);
  EXPECT_OPTIONAL(limit, bytes_limit);
  EXPECT_OPTIONAL(reserved, bytes_reserved);
  EXPECT_OPTIONAL(peak_reserved, peak_bytes_reserved);
  EXPECT_OPTIONAL(reservable, bytes_reservable_limit);
  EXPECT_OPTIONAL(largest_free_block, largest_free_block_bytes);
  EXPECT_OPTIONAL(pool, pool_bytes);
  EXPECT_OPTIONAL(peak_pool, peak_pool_bytes);
}

TEST(AbiTest, Memories) {
  EXPECT_QUERY(Memory_Id, int, memory, id);
  EXPECT_QUERY(Memory_Kind_Id, int, memory, kind_id);
  EXPECT_LIST_QUERY(Memory_Kind, Text, memory, kind, kind_size);
  EXPECT_LIST_QUERY(Memory_DebugString, Text, memory, debug_string, debug_string_size);
  EXPECT_LIST_QUERY(Memory_ToString, Text, memory, to_string, to_string_size);
  EXPECT_LIST_QUERY(Memory_AddressableByDevices, List<Device*>, memory, devices, num_devices);

  COMPARE(PJRT_Memory_FunctionTable, MemoryMethods);
  EXPECT_FIELD(object_bytes, instance_struct_size);
  EXPECT_FIELD(attached, get_user_data);
  EXPECT_FIELD(attach, set_user_data);
  EXPECT_EQ(Ours().object_bytes, sizeof(PJRT_Memory));
}

TEST(AbiTest, Buffers) {
  EXPECT_CALL_ON(Buffer_Destroy, buffer);
  EXPECT_CALL_ON(Buffer_Delete, buffer);
  EXPECT_CALL_ON(Buffer_IncreaseExternalReferenceCount, buffer);
  EXPECT_CALL_ON(Buffer_DecreaseExternalReferenceCount, buffer);
  EXPECT_QUERY(Buffer_IsDeleted, bool, buffer, is_deleted);
  EXPECT_QUERY(Buffer_IsOnCpu, bool, buffer, is_on_cpu);
  EXPECT_QUERY(Buffer_ReadyEvent, EventHandle*, buffer, event);
  EXPECT_QUERY(Buffer_ElementType, ElementType, buffer, type);
  EXPECT_QUERY(Buffer_OnDeviceSizeInBytes, size_t, buffer, on_device_size_in_bytes);
  EXPECT_QUERY(Buffer_Device, Device*, buffer, device);
  EXPECT_QUERY(Buffer_Memory, Memory*, buffer, memory);
  EXPECT_QUERY(Buffer_UnsafePointer, void*, buffer, buffer_pointer);
  EXPECT_QUERY(Buffer_OpaqueDeviceMemoryDataPointer, void*, buffer, device_memory_ptr);
  EXPECT_LIST_QUERY(Buffer_Dimensions, List<int64_t>, buffer, dims, num_dims);
  EXPECT_LIST_QUERY(Buffer_UnpaddedDimensions, List<int64_t>, buffer, unpadded_dims, num_dims);
  EXPECT_LIST_QUERY(Buffer_DynamicDimensionIndices, List<size_t>, buffer, dynamic_dim_indices,
                    num_dynamic_dims);
  EXPECT_METHOD(Buffer_CopyToDevice, Device*, buffer, dst_device, dst_buffer);
  EXPECT_METHOD(Buffer_CopyToMemory, Memory*, buffer, dst_memory, dst_buffer);
}

TEST(AbiTest, LayoutsOfBuffers) {
  COMPARE(PJRT_Buffer_MemoryLayout, Layout);
  EXPECT_LIST(tiled.minor_to_major, tiled.minor_to_major, tiled.minor_to_major_size);
  EXPECT_ARRAY(tiled.tile_sizes, tiled.tile_dims);
  EXPECT_LIST(tiled.tile_ranks, tiled.tile_dim_sizes, tiled.num_tiles);
  EXPECT_LIST(strided.byte_strides, strides.byte_strides, strides.num_byte_strides);
  EXPECT_FIELD(is_strided, type);
  EXPECT_VALUE(false, PJRT_Buffer_MemoryLayout_Type_Tiled);
  EXPECT_VALUE(true, PJRT_Buffer_MemoryLayout_Type_Strides);
}

TEST(AbiTest, Transfers) {
  {
    COMPARE(PJRT_Client_BufferFromHostBuffer_Args, FromHost);
    EXPECT_FIELD(client, client);
    EXPECT_FIELD(data, data);
    EXPECT_FIELD(type, type);
    EXPECT_LIST(shape, dims, num_dims);
    EXPECT_LIST(byte_strides, byte_strides, num_byte_strides);
    EXPECT_FIELD(host_memory_promise, host_buffer_semantics);
    EXPECT_FIELD(device, device);
    EXPECT_FIELD(memory, memory);
    EXPECT_FIELD(device_layout, device_layout);
    EXPECT_FIELD(done_with_data, done_with_host_buffer);
    EXPECT_FIELD(result, buffer);
  }
  {
    COMPARE(PJRT_Buffer_ToHostBuffer_Args, ToHost);
    EXPECT_FIELD(buffer, src);
    EXPECT_FIELD(layout, host_layout);
    EXPECT_FIELD(destination, dst);
    EXPECT_FIELD(bytes, dst_size);
    EXPECT_FIELD(done, event);
  }
  {
    COMPARE(PJRT_Buffer_CopyRawToHost_Args, RawToHost);
    EXPECT_FIELD(buffer, buffer);
    EXPECT_FIELD(destination, dst);
    EXPECT_FIELD(offset, offset);
    EXPECT_FIELD(bytes, transfer_size);
    EXPECT_FIELD(done, event);
  }
}

TEST(AbiTest, CompilingAndLoading) {
  {
    COMPARE(PJRT_Program, Program);
    EXPECT_LIST(code, code, code_size);
    EXPECT_LIST(format, format, format_size);
  }
  {
    COMPARE(PJRT_Client_Compile_Args, CompileProgram);
    EXPECT_FIELD(client, client);
    EXPECT_FIELD(program, program);
    EXPECT_LIST(options, compile_options, compile_options_size);
    EXPECT_FIELD(result, executable);
  }
  {
    COMPARE(PJRT_Executable_DeserializeAndLoad_Args, LoadSerialized);
    EXPECT_FIELD(client, client);
    EXPECT_LIST(bytes, serialized_executable, serialized_executable_size);
    EXPECT_FIELD(result, loaded_executable);
    EXPECT_LIST(options, overridden_serialized_compile_options,
                overridden_serialized_compile_options_size);
  }
  EXPECT_LENT_QUERY(Executable_Serialize, Lent<char>, executable, serialized_bytes,
                    serialized_bytes_size, serialized_executable, serialized_executable_deleter);
}

TEST(AbiTest, Executing) {
  EXPECT_CALL_ON(ExecuteContext_Create, context);
  EXPECT_CALL_ON(ExecuteContext_Destroy, context);
  {
    COMPARE(PJRT_ExecuteOptions, ExecuteOptions);
    EXPECT_FIELD(send_callbacks, send_callbacks);
    EXPECT_FIELD(receive_callbacks, recv_callbacks);
    EXPECT_FIELD(sends, num_send_ops);
    EXPECT_FIELD(receives, num_recv_ops);
    EXPECT_FIELD(launch, launch_id);
    EXPECT_LIST(undonated_inputs, non_donatable_input_indices, num_non_donatable_input_indices);
  }
  {
    COMPARE(PJRT_LoadedExecutable_Execute_Args, Execute);
    EXPECT_FIELD(executable, executable);
    EXPECT_FIELD(options, options);
    EXPECT_FIELD(inputs, argument_lists);
    EXPECT_FIELD(device_count, num_devices);
    EXPECT_FIELD(input_count, num_args);
    EXPECT_FIELD(outputs, output_lists);
    EXPECT_FIELD(done, device_complete_events);
    EXPECT_FIELD(device, execute_device);
  }
}

TEST(AbiTest, LoadedExecutables) {
  EXPECT_CALL_ON(LoadedExecutable_Destroy, executable);
  EXPECT_CALL_ON(LoadedExecutable_Delete, executable);
  EXPECT_QUERY(LoadedExecutable_GetExecutable, ExecutableHandle*, loaded_executable, executable);
  EXPECT_QUERY(LoadedExecutable_IsDeleted, bool, executable, is_deleted);
  EXPECT_LIST_QUERY(LoadedExecutable_Fingerprint, Text, executable, executable_fingerprint,
                    executable_fingerprint_size);
  EXPECT_LIST_QUERY(LoadedExecutable_AddressableDevices, List<Device*>, executable,
                    addressable_devices, num_addressable_devices);
  EXPECT_LIST_QUERY(LoadedExecutable_AddressableDeviceLogicalIds, List<LogicalId>, executable,
                    addressable_device_logical_ids, num_addressable_device_logical_ids);
  EXPECT_LENT_QUERY(LoadedExecutable_GetDeviceAssignment, Lent<char>, executable, serialized_bytes,
                    serialized_bytes_size, serialized_device_assignment,
                    serialized_device_assignment_deleter);

  using Theirs = PJRT_LogicalDeviceIds;
  using Ours = LogicalId;
  EXPECT_FIELD(replica, replica);
  EXPECT_FIELD(partition, partition);
}

TEST(AbiTest, Executables) {
  EXPECT_CALL_ON(Executable_Destroy, executable);
  EXPECT_QUERY(Executable_NumReplicas, size_t, executable, num_replicas);
  EXPECT_QUERY(Executable_NumPartitions, size_t, executable, num_partitions);
  EXPECT_QUERY(Executable_NumOutputs, size_t, executable, num_outputs);
  EXPECT_QUERY(Executable_SizeOfGeneratedCodeInBytes, int64_t, executable, size_in_bytes);
  EXPECT_LIST_QUERY(Executable_Name, Text, executable, executable_name, executable_name_size);
  EXPECT_LIST_QUERY(Executable_Fingerprint, Text, executable, executable_fingerprint,
                    executable_fingerprint_size);
  EXPECT_LIST_QUERY(Executable_OutputElementTypes, List<ElementType>, executable, output_types,
                    num_output_types);
  EXPECT_LIST_QUERY(Executable_GetCostAnalysis, CountedList<NamedValue>, executable, properties,
                    num_properties);
  EXPECT_LENT_QUERY(Executable_GetCompileOptions, Lent<char>, executable, serialized_bytes,
                    serialized_bytes_size, serialized_compile_options,
                    serialized_compile_options_deleter);
  EXPECT_RAGGED_QUERY(Executable_OutputDimensions, Ragged<int64_t>, num_outputs, dims, dim_sizes);
  EXPECT_RAGGED_QUERY(Executable_OutputMemoryKinds, Ragged<const char*>, num_outputs, memory_kinds,
                      memory_kind_sizes);
  EXPECT_RAGGED_QUERY(Executable_ParameterMemoryKinds, Ragged<const char*>, num_parameters,
                      memory_kinds, memory_kind_sizes);

  COMPARE_QUERY(Executable_GetCompiledMemoryStats, CompiledMemory, executable);
  EXPECT_FIELD(result.code, generated_code_size_in_bytes);
  EXPECT_FIELD(result.inputs, argument_size_in_bytes);
  EXPECT_FIELD(result.outputs, output_size_in_bytes);
  EXPECT_FIELD(result.donated, alias_size_in_bytes);
  EXPECT_FIELD(result.temporaries, temp_size_in_bytes);
  EXPECT_FIELD(result.peak, peak_memory_in_bytes);
  EXPECT_FIELD(result.total, total_size_in_bytes);
}

TEST(AbiTest, TheShardingsExtension) {
  EXPECT_RAGGED_QUERY(Shardings_PJRT_Executable_ParameterShardings, Ragged<const char*>,
                      num_parameters, shardings, sharding_sizes);
  EXPECT_RAGGED_QUERY(Shardings_PJRT_Executable_OutputShardings, Ragged<const char*>, num_outputs,
                      shardings, sharding_sizes);

  using Theirs = PJRT_Shardings_Extension;
  using Ours = ShardingsExtension;
  EXPECT_VALUE(Ours().kind, PJRT_Extension_Type_Shardings);
  EXPECT_FIELD(bytes, base.struct_size);
  EXPECT_FIELD(kind, base.type);
  EXPECT_FIELD(next, base.next);
  EXPECT_FIELD(inputs, PJRT_Shardings_PJRT_Executable_ParameterShardings);
  EXPECT_FIELD(outputs, PJRT_Shardings_PJRT_Executable_OutputShardings);
}

TEST(AbiTest, TheLayoutsExtension) {
  using Theirs = PJRT_Layouts_Extension;
  using Ours = LayoutsExtension;
  EXPECT_VALUE(Ours().kind, PJRT_Extension_Type_Layouts);
  EXPECT_FIELD(bytes, base.struct_size);
  EXPECT_FIELD(kind, base.type);
  EXPECT_FIELD(next, base.next);
  EXPECT_FIELD(destroy, PJRT_Layouts_MemoryLayout_Destroy);
  EXPECT_FIELD(serialize, PJRT_Layouts_MemoryLayout_Serialize);
  EXPECT_FIELD(of_client, PJRT_Layouts_PJRT_Client_GetDefaultLayout);
  EXPECT_FIELD(of_buffer, PJRT_Layouts_PJRT_Buffer_MemoryLayout);
  EXPECT_FIELD(of_topology, PJRT_Layouts_PJRT_Topology_GetDefaultLayout);
  EXPECT_FIELD(outputs, PJRT_Layouts_PJRT_Executable_GetOutputLayouts);
  EXPECT_FIELD(inputs, PJRT_Layouts_PJRT_Executable_GetParameterLayouts);
}

TEST(AbiTest, TheFunctionsOfTheLayoutsExtension) {
  EXPECT_CALL_ON(Layouts_MemoryLayout_Destroy, layout);
  EXPECT_QUERY(Layouts_PJRT_Buffer_MemoryLayout, const Text*, buffer, layout);
  EXPECT_LIST_QUERY(Layouts_PJRT_Executable_GetParameterLayouts, CountedList<const Text*>,
                    executable, layouts, num_parameters);
  EXPECT_LENT_QUERY(Layouts_MemoryLayout_Serialize, Lent<char>, layout, serialized_bytes,
                    serialized_bytes_size, serialized_layout, serialized_layout_deleter);
#define EXPECT_DEFAULT_LAYOUT(function, handle)     \
  {                                                 \
    COMPARE(PJRT_##function##_Args, DefaultLayout); \
    EXPECT_FIELD(client_or_topology, handle);       \
    EXPECT_FIELD(type, type);                       \
    EXPECT_LIST(shape, dims, num_dims);             \
    EXPECT_FIELD(result, layout);                   \
  }
  EXPECT_DEFAULT_LAYOUT(Layouts_PJRT_Client_GetDefaultLayout, client);
  EXPECT_DEFAULT_LAYOUT(Layouts_PJRT_Topology_GetDefaultLayout, topology_description);
}
// NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression)

}  // namespace
}  // namespace modelc::pjrt::abi
