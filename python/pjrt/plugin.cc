// Fills in the table of the PJRT C API.

#include <algorithm>
#include <exception>
#include <new>
#include <string>
#include <utility>

#include "python/pjrt/abi.h"
#include "python/pjrt/executable.h"
#include "python/pjrt/layouts.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {

struct Error {
  const abi::ErrorMethods* methods;
  absl::Status status;
};

struct EventHandle {
  std::shared_ptr<HostEvent> event = Origin::AlreadyDone();
};

namespace {

using namespace abi;  // NOLINT(google-build-using-namespace): this file is about nothing else.

// The range of portable bytecode that dialects/stablehlo reads.
constexpr int64_t kOldestStableHlo[] = {1, 0, 0}, kNewestStableHlo[] = {1, 27, 4};

constexpr ErrorMethods kErrorMethods = {
    .destroy = [](Error* error) { delete error; },
    .message =
        [](const Error* error, const char** text, size_t* size) {
          *text = error->status.message().data();
          *size = error->status.message().size();
        },
    .code = [](const Error* error) { return error->status.raw_code(); },
    .visit_payloads = [](const Error*, void*, void*) {}};

Error* ErrorOf(const absl::Status& status) {
  return status.ok() ? nullptr : new Error{&kErrorMethods, status};
}

// `Body` is a lambda that takes the call's structure, and returns a status or nothing.
template <typename Body, typename Result, typename Arguments>
Error* Invoke(Result (Body::*)(Arguments&) const, void* call) {
  try {
    if constexpr (std::is_void_v<Result>) {
      Body()(*static_cast<Arguments*>(call));
      return nullptr;
    } else {
      return ErrorOf(Body()(*static_cast<Arguments*>(call)));
    }
  } catch (const std::bad_alloc&) {
    return ErrorOf(absl::ResourceExhaustedError("out of memory"));
  } catch (const std::exception& error) {
    return ErrorOf(absl::InternalError(error.what()));
  }
}

template <typename Body>
Entry EntryOf(Body) {
  return [](void* call) { return Invoke(&Body::operator(), call); };
}

void Define(Table& table, std::initializer_list<Function> functions, auto body) {
  for (const Function function : functions) table.functions[function] = EntryOf(body);
}

Lent<char> Lend(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  return {*owner, owner, [](void* owned) { delete static_cast<std::string*>(owned); }};
}

template <typename T>
absl::Status Give(absl::StatusOr<std::unique_ptr<T>> object, T*& handle) {
  if (object.ok()) handle = object->release();
  return object.status();
}

absl::Status Give(Buffer::Transfer transfer, EventHandle*& handle) {
  if (transfer.ok()) handle = new EventHandle{*transfer};
  return transfer.status();
}

void DefineErrorsAndEvents(Table& t) {
  Define(t, {Error_Destroy}, [](Call<Error>& c) { delete c.object; });
  Define(t, {Error_Message}, [](Query<Error, Text>& c) { c.result = c.object->status.message(); });
  Define(t, {Error_GetCode}, [](Query<Error, int>& c) { c.result = c.object->status.raw_code(); });
  Define(t, {Error_ForEachPayload}, [](Call<Error>&) {});

  Define(t, {Event_Destroy}, [](Call<EventHandle>& c) { delete c.object; });
  Define(t, {Event_IsReady},
         [](Query<EventHandle, bool>& c) { c.result = c.object->event->IsReady(); });
  Define(t, {Event_Error, Event_Await},
         [](Call<EventHandle>& c) { return c.object->event->Wait(); });
  Define(t, {Event_OnReady}, [](OnReady& c) {
    // The callback may destroy the handle.
    const std::shared_ptr<HostEvent> event = c.event->event;
    event->OnReady([callback = c.callback, context = c.context](const absl::Status& outcome) {
      callback(ErrorOf(outcome), context);
    });
  });
}

void DefineClients(Table& t) {
  Define(t, {Plugin_Initialize, Client_UpdateGlobalProcessInfo}, [](Head&) {});
  struct PluginAttributes {
    Head head;
    List<NamedValue> result;
  };
  Define(t, {Plugin_Attributes}, [](PluginAttributes& c) {
    auto version = [](std::string_view name, const int64_t* numbers) {
      return NamedValue{.name = name, .kind = NamedValue::kIntegers, .items = numbers, .count = 3};
    };
    static const NamedValue kAttributes[] = {
        version("stablehlo_minimum_version", kOldestStableHlo),
        version("stablehlo_current_version", kNewestStableHlo)};
    c.result = kAttributes;
  });

  Define(t, {Client_Create}, [](CreateClient& c) { return Give(Client::Create(), c.result); });
  Define(t, {Client_Destroy}, [](Call<Client>& c) { delete c.object; });
  Define(t, {Client_PlatformName}, [](Query<Client, Text>& c) { c.result = Client::kPlatform; });
  Define(t, {Client_PlatformVersion},
         [](Query<Client, Text>& c) { c.result = c.object->version(); });
  Define(t, {Client_ProcessIndex}, [](Query<Client, int>& c) { c.result = c.object->process(); });
  Define(t, {Client_Devices},
         [](Query<Client, List<Device*>>& c) { c.result = c.object->devices(); });
  Define(t, {Client_AddressableDevices},
         [](Query<Client, List<Device*>>& c) { c.result = c.object->addressable_devices(); });
  Define(t, {Client_AddressableMemories},
         [](Query<Client, List<Memory*>>& c) { c.result = c.object->memories(); });
  Define(t, {Client_LookupDevice, Client_LookupAddressableDevice},
         [](Method<Client, unsigned, Device*>& c) {
           if (c.argument >= c.object->devices().size()) {
             return absl::NotFoundError(absl::StrCat("there is no device ", c.argument));
           }
           c.result = c.object->devices()[c.argument];
           return absl::OkStatus();
         });
  Define(t, {Client_DefaultDeviceAssignment}, [](AssignDevices& c) {
    const size_t count = int64_t{c.replicas} * c.partitions;
    if (count > std::min(c.room, c.client->devices().size())) {
      return absl::InvalidArgumentError(absl::StrCat("there are not ", count, " devices"));
    }
    for (size_t i = 0; i < count; ++i) c.ids[i] = c.client->devices()[i]->id();
    return absl::OkStatus();
  });
}

// A device is its own description.
void DefineDevices(Table& t) {
  Define(t, {Device_GetDescription}, [](Query<Device, Device*>& c) { c.result = c.object; });
  Define(t, {DeviceDescription_Id, Device_LocalHardwareId},
         [](Query<Device, int>& c) { c.result = c.object->id(); });
  Define(t, {DeviceDescription_ProcessIndex},
         [](Query<Device, int>& c) { c.result = c.object->process(); });
  Define(t, {DeviceDescription_Kind}, [](Query<Device, Text>& c) { c.result = c.object->kind(); });
  Define(t, {DeviceDescription_DebugString, DeviceDescription_ToString},
         [](Query<Device, Text>& c) { c.result = c.object->name(); });
  Define(t, {DeviceDescription_Attributes}, [](Query<Device, CountedList<NamedValue>>& c) {
    c.result = {c.object->attributes().size(), c.object->attributes().data()};
  });
  Define(t, {Device_GetAttributes}, [](Query<Device, Lent<NamedValue>>& c) {
    c.result = {c.object->attributes(), c.object, [](void*) {}};
  });
  Define(t, {Device_IsAddressable},
         [](Query<Device, bool>& c) { c.result = c.object->is_addressable(); });
  Define(t, {Device_AddressableMemories},
         [](Query<Device, List<Memory*>>& c) { c.result = c.object->memories(); });
  Define(t, {Device_DefaultMemory},
         [](Query<Device, Memory*>& c) { c.result = c.object->memories()[0]; });
  Define(t, {Device_MemoryStats}, [](Query<Device, MemoryStatistics>& c) {
    const Allocator::Statistics now = c.object->allocator().statistics();
    c.result = {.in_use = now.in_use,
                .peak_in_use = {now.peak, true},
                .allocations = {now.allocations, true},
                .largest_allocation = {now.largest, true},
                .limit = {now.limit.value_or(0), now.limit.has_value()},
                .pool = {now.in_use + now.idle, true}};
  });
  Define(t, {Device_ClearMemoryStats}, [](Call<Device>& c) { c.object->allocator().ResetPeak(); });

  Define(t, {Memory_Id}, [](Query<Memory, int>& c) { c.result = c.object->device().id(); });
  Define(t, {Memory_Kind_Id}, [](Query<Memory, int>& c) { c.result = 0; });
  Define(t, {Memory_Kind}, [](Query<Memory, Text>& c) { c.result = Memory::kKind; });
  Define(t, {Memory_DebugString, Memory_ToString},
         [](Query<Memory, Text>& c) { c.result = c.object->device().name(); });
  Define(t, {Memory_AddressableByDevices},
         [](Query<Memory, List<Device*>>& c) { c.result = c.object->devices(); });
}

absl::StatusOr<std::unique_ptr<Buffer>> BufferOf(const FromHost& c) {
  Device& device = c.memory != nullptr ? c.memory->device() : *c.device;
  if (c.type == ElementType::kToken) return Buffer::Token(device);
  ASSIGN_OR_RETURN(const DType dtype, DTypeOf(c.type));
  TensorSpec spec{dtype, {c.shape.span().begin(), c.shape.span().end()}};
  if (!spec.IsValid()) return absl::InvalidArgumentError("there can be no " + spec.ToString());
  ASSIGN_OR_RETURN(Strides strides, StridesOf(c.device_layout, spec));
  if (c.device_layout != nullptr && strides != RowMajor(spec)) {
    return absl::UnimplementedError("modelc does not support layouts other than row-major");
  }
  const std::span given = c.byte_strides.span();
  if (!given.empty()) strides.assign(given.begin(), given.end());
  return Buffer::FromHost(device, std::move(spec), c.data, strides);
}

void DefineTransfers(Table& t) {
  Define(t, {Client_BufferFromHostBuffer}, [](FromHost& c) {
    RETURN_IF_ERROR(Give(BufferOf(c), c.result));
    c.done_with_data = new EventHandle();
    return absl::OkStatus();
  });
  Define(t, {Buffer_ToHostBuffer}, [](ToHost& c) {
    const TensorSpec& spec = c.buffer->spec();
    if (c.destination == nullptr) {
      c.bytes = spec.bytes();
      c.done = new EventHandle{c.buffer->origin().done};
      return absl::OkStatus();
    }
    if (std::cmp_less(c.bytes, spec.bytes())) {
      return absl::InvalidArgumentError(
          absl::StrCat(spec.ToString(), " does not fit in ", c.bytes, " bytes"));
    }
    ASSIGN_OR_RETURN(Strides strides, StridesOf(spec.bytes() > 0 ? c.layout : nullptr, spec));
    return Give(c.buffer->ToHost(c.destination, std::move(strides)), c.done);
  });
  Define(t, {Buffer_CopyRawToHost}, [](RawToHost& c) {
    return Give(c.buffer->BytesToHost(c.offset, c.bytes, c.destination), c.done);
  });
  Define(t, {Buffer_CopyToDevice}, [](Method<Buffer, Device*, Buffer*>& c) {
    return Give(c.object->CopyTo(*c.argument), c.result);
  });
  Define(t, {Buffer_CopyToMemory}, [](Method<Buffer, Memory*, Buffer*>& c) {
    return Give(c.object->CopyTo(c.argument->device()), c.result);
  });
}

void DefineBuffers(Table& t) {
  Define(t, {Buffer_Destroy}, [](Call<Buffer>& c) { delete c.object; });
  Define(t, {Buffer_Delete}, [](Call<Buffer>& c) { c.object->Delete(); });
  Define(t, {Buffer_IsDeleted}, [](Query<Buffer, bool>& c) { c.result = c.object->is_deleted(); });
  Define(t, {Buffer_ReadyEvent}, [](Query<Buffer, EventHandle*>& c) {
    const absl::Status is_held = c.object->Hold().status();
    c.result =
        new EventHandle{is_held.ok() ? c.object->origin().done : HostEvent::Finished(is_held)};
  });
  Define(t, {Buffer_ElementType}, [](Query<Buffer, ElementType>& c) {
    c.result = c.object->is_token() ? ElementType::kToken : ElementTypeOf(c.object->spec().dtype);
  });
  Define(t, {Buffer_Dimensions, Buffer_UnpaddedDimensions},
         [](Query<Buffer, List<int64_t>>& c) { c.result = c.object->shape(); });
  Define(t, {Buffer_DynamicDimensionIndices},
         [](Query<Buffer, List<size_t>>& c) { c.result = {}; });
  Define(t, {Buffer_OnDeviceSizeInBytes},
         [](Query<Buffer, size_t>& c) { c.result = c.object->spec().bytes(); });
  Define(t, {Buffer_Device}, [](Query<Buffer, Device*>& c) { c.result = &c.object->device(); });
  Define(t, {Buffer_Memory},
         [](Query<Buffer, Memory*>& c) { c.result = c.object->device().memories()[0]; });
  // Then NumPy views the memory instead of copying it.
  Define(t, {Buffer_IsOnCpu}, [](Query<Buffer, bool>& c) {
    c.result = !c.object->device().hardware().traits().has_own_memory;
  });
  Define(t, {Buffer_UnsafePointer, Buffer_OpaqueDeviceMemoryDataPointer},
         [](Query<Buffer, void*>& c) {
           ASSIGN_OR_RETURN(const Buffer::Lease memory, c.object->HoldComplete());
           c.result = memory->get();
           return absl::OkStatus();
         });
  Define(t, {Buffer_IncreaseExternalReferenceCount},
         [](Call<Buffer>& c) { return c.object->AddViewer(); });
  Define(t, {Buffer_DecreaseExternalReferenceCount},
         [](Call<Buffer>& c) { return c.object->RemoveViewer(); });
}

absl::Status Load(pjrt::Program program, const Client& client, ExecutableHandle*& handle) {
  ASSIGN_OR_RETURN(Assignment assignment, Assignment::For(program, client));
  handle =
      new ExecutableHandle{std::make_shared<Executable>(std::move(program), std::move(assignment))};
  return absl::OkStatus();
}

absl::Status Run(const Execute& c) {
  const Executable& executable = *c.executable->executable;
  if (c.executable->is_deleted) {
    return absl::InvalidArgumentError(executable.program().facts.name() +
                                      ": the executable was deleted");
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<HostEvent> done, executable.Execute(c));
  if (c.done != nullptr)
    std::generate_n(c.done, c.device_count, [&] { return new EventHandle{done}; });
  return absl::OkStatus();
}

void DefineExecution(Table& t) {
  Define(t, {Client_Compile}, [](CompileProgram& c) {
    if (const std::string format(c.program->format.view()); format != "mlir") {
      return absl::UnimplementedError("modelc compiles StableHLO, not the format " + format);
    }
    ASSIGN_OR_RETURN(pjrt::Program program, c.client->toolchain().Compile(c.program->code.view()));
    program.facts.set_compile_options(c.options.data, c.options.size);
    return Load(std::move(program), *c.client, c.result);
  });
  Define(t, {Executable_Serialize}, [](Query<ExecutableHandle, Lent<char>>& c) {
    c.result = Lend(Toolchain::Serialize(c.object->executable->program()));
  });
  Define(t, {Executable_DeserializeAndLoad}, [](LoadSerialized& c) {
    ASSIGN_OR_RETURN(pjrt::Program program, c.client->toolchain().Deserialize(c.bytes.view()));
    if (c.options.size > 0) program.facts.set_compile_options(c.options.data, c.options.size);
    return Load(std::move(program), *c.client, c.result);
  });
  Define(t, {LoadedExecutable_Execute}, [](Execute& c) { return Run(c); });
  // It would carry the data of custom calls, of which modelc has none.
  Define(t, {ExecuteContext_Create}, [](Call<void>& c) { c.object = nullptr; });
  Define(t, {ExecuteContext_Destroy}, [](Call<void>&) {});
}

template <typename Result>
using Ask = Query<ExecutableHandle, Result>;

void DefineExecutables(Table& t) {
  Define(t, {Executable_Destroy, LoadedExecutable_Destroy},
         [](Call<ExecutableHandle>& c) { delete c.object; });
  Define(t, {LoadedExecutable_GetExecutable},
         [](Ask<ExecutableHandle*>& c) { c.result = new ExecutableHandle{c.object->executable}; });
  Define(t, {LoadedExecutable_Delete},
         [](Call<ExecutableHandle>& c) { c.object->is_deleted = true; });
  Define(t, {LoadedExecutable_IsDeleted}, [](Ask<bool>& c) { c.result = c.object->is_deleted; });
  Define(t, {LoadedExecutable_AddressableDevices},
         [](Ask<List<Device*>>& c) { c.result = c.object->executable->assignment().devices; });
  Define(t, {LoadedExecutable_AddressableDeviceLogicalIds}, [](Ask<List<LogicalId>>& c) {
    c.result = c.object->executable->assignment().logical_ids;
  });
  Define(t, {LoadedExecutable_GetDeviceAssignment}, [](Ask<Lent<char>>& c) {
    c.result = Lend(c.object->executable->assignment().Serialize());
  });
  Define(t, {Executable_NumReplicas},
         [](Ask<size_t>& c) { c.result = c.object->executable->assignment().replicas; });
  Define(t, {Executable_NumPartitions},
         [](Ask<size_t>& c) { c.result = c.object->executable->assignment().partitions(); });

  Define(t, {Executable_Name},
         [](Ask<Text>& c) { c.result = c.object->executable->program().facts.name(); });
  Define(t, {Executable_Fingerprint, LoadedExecutable_Fingerprint},
         [](Ask<Text>& c) { c.result = c.object->executable->program().facts.fingerprint(); });
  Define(t, {Executable_GetCompileOptions}, [](Ask<Lent<char>>& c) {
    c.result = Lend(c.object->executable->program().facts.compile_options());
  });
  Define(t, {Executable_NumOutputs},
         [](Ask<size_t>& c) { c.result = c.object->executable->output_types().size(); });
  Define(t, {Executable_OutputElementTypes},
         [](Ask<List<ElementType>>& c) { c.result = c.object->executable->output_types(); });
  Define(t, {Executable_OutputDimensions},
         [](Ask<Ragged<int64_t>>& c) { c.result = c.object->executable->output_shapes(); });
  Define(t, {Executable_OutputMemoryKinds},
         [](Ask<Ragged<const char*>>& c) { c.result = c.object->executable->output_memories(); });
  Define(t, {Executable_ParameterMemoryKinds},
         [](Ask<Ragged<const char*>>& c) { c.result = c.object->executable->input_memories(); });
  Define(t, {Executable_SizeOfGeneratedCodeInBytes},
         [](Ask<int64_t>& c) { c.result = c.object->executable->memory().code; });
  Define(t, {Executable_GetCompiledMemoryStats},
         [](Ask<CompiledMemory>& c) { c.result = c.object->executable->memory(); });
  Define(t, {Executable_GetCostAnalysis}, [](Ask<CountedList<NamedValue>>& c) {
    c.result = {c.object->executable->costs().size(), c.object->executable->costs().data()};
  });
}

void DefineShardings(Table& t) {
  static ShardingsExtension extension{.inputs = EntryOf([](Ask<Ragged<const char*>>& c) {
                                        c.result = c.object->executable->input_shardings();
                                      }),
                                      .outputs = EntryOf([](Ask<Ragged<const char*>>& c) {
                                        c.result = c.object->executable->output_shardings();
                                      })};
  extension.next = std::exchange(t.head.extensions, &extension);
}

Error* Absent(const char* function) {
  return ErrorOf(absl::UnimplementedError(absl::StrCat("modelc does not support PJRT_", function)));
}

void DefineLayouts(Table& t) {
  const Entry by_default = EntryOf([](DefaultLayout& c) { c.result = LayoutOfRank(c.shape.size); });
  static LayoutsExtension extension{
      .destroy = EntryOf([](Call<const Text>&) {}),
      .serialize = EntryOf(
          [](Query<Text, Lent<char>>& c) { c.result = {*c.object, c.object, [](void*) {}}; }),
      .of_client = by_default,
      .of_buffer = EntryOf(
          [](Query<Buffer, const Text*>& c) { c.result = LayoutOfRank(c.object->shape().size()); }),
      .of_topology = by_default,
      // If JAX knew these, it would refuse a program that merely prefers another layout.
      .outputs = [](void*) { return Absent("Executable_GetOutputLayouts"); },
      .inputs = EntryOf([](Ask<CountedList<const Text*>>& c) {
        const auto layouts = c.object->executable->input_layouts();
        c.result = {layouts.size(), layouts.data()};
      })};
  extension.next = std::exchange(t.head.extensions, &extension);
}

Table MakeTable() {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): it is an item of a list.
#define MODELC_PJRT_ABSENT(name) [](void*) { return Absent(#name); },
  Table table{.functions = {MODELC_PJRT_FUNCTIONS(MODELC_PJRT_ABSENT)}};
#undef MODELC_PJRT_ABSENT
  for (auto define :
       {DefineErrorsAndEvents, DefineClients, DefineDevices, DefineTransfers, DefineBuffers,
        DefineExecution, DefineExecutables, DefineShardings, DefineLayouts}) {
    define(table);
  }
  return table;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const abi::Table* GetPjrtApi() {
  static const abi::Table kTable = MakeTable();
  return &kTable;
}

}  // namespace modelc::pjrt
