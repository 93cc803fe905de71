// The module modelc._native. python/modelc/_native.pyi declares its types.

#include "python/pjrt/bindings.h"
#include "api/compile.h"
#include "api/executable.h"
#include "api/profile.h"
#include "api/profiling/table.h"
#include "api/shapes.h"
#include "compiler/file_kinds.h"
#include "compiler/frontend/embedding/config.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/vector.h"
#include "python/native/arrays.h"
#include "python/native/options.h"
#include "runtime/atomic_file.h"
#include "runtime/fork_delay.h"
#include "runtime/status_macros.h"

namespace modelc::python {
namespace {

using api::Executable;
using Handle = Closable<std::shared_ptr<Executable>>;
// A name, an element type, a shape and a row-major array.
using Tensor = std::tuple<nb::bytes, std::string, std::vector<int64_t>, nb::object>;

// It refers to the array, which must outlive it.
HostTensor HostTensorOf(const Tensor& tensor) {
  const auto& [name, dtype, shape, array] = tensor;
  const TensorSpec spec{DTypeCalled(dtype), shape};
  const char* data = Borrow(array, Access::kRead).data.get();
  return spec.dtype == DType::kBool ? HostTensor::CopyOf(spec, data) : HostTensor::View(spec, data);
}

// None stands for an output whose size depends on data.
std::vector<Memory> BorrowAll(const nb::list& arrays, Access access) {
  std::vector<Memory> memories;
  memories.reserve(arrays.size());
  for (const nb::handle array : arrays)
    memories.push_back(array.is_none() ? Memory::Late() : Borrow(array, access));
  return memories;
}

std::optional<std::string_view> ContentsOf(const std::optional<nb::bytes>& contents) {
  return contents ? std::optional(ViewOf(*contents)) : std::nullopt;
}

Handle CompileModel(const nb::bytes& name_bytes, const nb::dict& keywords,
                    const std::vector<Tensor>& tensors, const std::optional<nb::bytes>& bytes) {
  const std::string name(ViewOf(name_bytes));
  const std::optional<std::string_view> contents = ContentsOf(bytes);
  const api::RunOptions run = RunOptionsOf(keywords);
  api::CompileOptions options = CompileOptionsOf(keywords);
  for (const Tensor& tensor : tensors) {
    options.inputs.push_back(
        {std::string(ViewOf(std::get<0>(tensor))), "the array", HostTensorOf(tensor)});
  }
  return {CheckWithoutGil([&]() -> absl::StatusOr<std::shared_ptr<Executable>> {
    const ForkDelay delay;
    ASSIGN_OR_RETURN(CompileCache cache, CompileCache::FromEnvironment());
    ASSIGN_OR_RETURN(api::Source source, contents ? api::Source::OfBytes(name, *contents, options)
                                                  : api::Source::OfFile(name, options));
    source.files_read().Add(run.weights, "the new weights");
    ASSIGN_OR_RETURN(Artifact artifact, api::Compile(source, options, run, std::move(cache)));
    return std::make_shared<Executable>(name, std::move(artifact), run, source.files_read());
  })};
}

Handle LoadModel(const nb::bytes& name_bytes, const nb::dict& keywords,
                 const std::optional<nb::bytes>& bytes) {
  const std::string name(ViewOf(name_bytes));
  const std::optional<std::string_view> contents = ContentsOf(bytes);
  const api::RunOptions run = RunOptionsOf(keywords);
  Artifact artifact = CheckWithoutGil([&] {
    return contents ? api::CopyArtifact(*contents, run.spelling)
                    : api::ReadArtifact(name, run.spelling);
  });
  Check(run.Check(artifact.manifest().target()));
  artifact = CheckWithoutGil([&] { return api::WithWeights(std::move(artifact), run); });
  api::FilesRead sources;
  sources.Add(run.weights, "the new weights");
  if (!contents) sources.Add(name, "the model");
  return {std::make_shared<Executable>(name, std::move(artifact), run, std::move(sources))};
}

// An open dimension is its name.
nb::list ShapeOf(const format::Port& port) {
  nb::list shape;
  const TensorSpec spec = WholeSpecOf(port);
  for (auto [dim, size] : llvm::enumerate(spec.shape))
    shape.append(size == format::kOpen ? Decode(port.dimension_names(dim)) : nb::cast(size));
  return shape;
}

nb::list Describe(const google::protobuf::RepeatedPtrField<format::Port>& ports) {
  auto link = [](bool has, uint32_t index) { return has ? std::optional(index) : std::nullopt; };
  nb::list rows;
  for (const format::Port& port : ports) {
    rows.append(nb::make_tuple(Decode(port.name()), NameOf(DType{port.dtype()}), ShapeOf(port),
                               link(port.has_donated_to(), port.donated_to()),
                               link(port.has_shape_from(), port.shape_from()), port.is_late()));
  }
  return rows;
}

nb::list Signatures(const Handle& self) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  nb::list rows;
  for (size_t index = 0; index < executable->artifact().variant_count(); ++index) {
    const format::Variant& variant = executable->artifact().variant(index);
    rows.append(nb::make_tuple(Decode(variant.name()), Describe(variant.inputs()),
                               Describe(variant.outputs())));
  }
  return rows;
}

nb::list Weights(const Handle& self) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  nb::list rows;
  for (const format::NamedWeight& weight : executable->artifact().manifest().named_weights()) {
    rows.append(nb::make_tuple(Decode(weight.name()), NameOf(DType{weight.dtype()}),
                               SpecOf(weight).shape, Decode(weight.refusal())));
  }
  return rows;
}

nb::tuple TargetOf(const Handle& self) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  const format::Manifest& manifest = executable->artifact().manifest();
  return nb::make_tuple(manifest.target(), manifest.arch(),
                        manifest.precision().empty() ? "f32" : manifest.precision());
}

// The shape and the bytes of each.
using Outputs = std::vector<std::tuple<std::vector<int64_t>, MemoryHandle>>;

Outputs LateOutputsOf(const api::Call& call) {
  Outputs outputs;
  for (const HostTensor& tensor : call.late_outputs) {
    const Memory memory{.data = {std::make_shared<HostTensor>(tensor), tensor.data()},
                        .bytes = tensor.bytes().size()};
    outputs.emplace_back(tensor.shape(), MemoryHandle{memory});
  }
  return outputs;
}

api::Shapes OutputShapes(const Handle& self, size_t variant, const api::Shapes& inputs) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  api::Shapes shapes;
  for (TensorSpec& spec : Check(api::OutputSpecs(executable->artifact(), variant, inputs)))
    shapes.push_back(std::move(spec.shape));
  return shapes;
}

// Gives the outputs whose sizes depend on data.
Outputs Run(const Handle& self, size_t variant, const api::Shapes& shapes, const nb::list& inputs,
            const nb::list& outputs) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  const std::vector<Memory> sources = BorrowAll(inputs, Access::kRead);
  const std::vector<Memory> results = BorrowAll(outputs, Access::kWrite);
  api::Call call{variant, shapes, sources, results};
  CheckWithoutGil([&] { return executable->Run(call); });
  return LateOutputsOf(call);
}

absl::StatusOr<Memory> CopyToDevice(const std::shared_ptr<const Model>& model,
                                    std::string_view bytes) {
  ASSIGN_OR_RETURN(Memory copy, Memory::Allocate(model, bytes.size()));
  RETURN_IF_ERROR(model->device().Write(bytes.data(), copy.data.get(), bytes.size()));
  return copy;
}

// Allocates the outputs, and gives each with its shape. A donated buffer is closed, and serves as
// its output unless anything else can still see it, such as a DLPack view or another run.
Outputs RunOnDevice(const Handle& self, size_t index, const api::Shapes& shapes,
                    const nb::list& inputs) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  const std::shared_ptr<const Model> model = CheckWithoutGil([&] { return executable->Open(); });
  const format::Variant& variant = model->artifact().variant(index);
  const std::vector<TensorSpec> specs = Check(api::OutputSpecs(model->artifact(), index, shapes));
  const std::vector<Memory> sources = BorrowAll(inputs, Access::kRead);
  std::vector<Memory> results(variant.outputs_size());
  std::vector<std::pair<MemoryHandle*, Memory>> donated;
  for (auto [i, port, source] : llvm::enumerate(variant.inputs(), sources)) {
    if (!port.has_donated_to() || source.home == nullptr) continue;
    // The handle and `sources` are the two.
    if (source.data.use_count() == 2 && source.place == PlaceOf(model->device())) {
      results[port.donated_to()] = source;
    }
    donated.emplace_back(&nb::cast<MemoryHandle&>(inputs[i]), source);
  }
  for (auto [port, spec, result] : llvm::zip(variant.outputs(), specs, results)) {
    if (result.home != nullptr) continue;
    result = port.is_late() ? Memory::Late() : Check(Memory::Allocate(model, spec.bytes()));
  }

  for (auto& [handle, memory] : donated) handle->value.reset();
  api::Call call{index, shapes, sources, results};
  const absl::Status status = WithoutGil([&] { return executable->Run(call); });
  // The compiler puts all assertions before such writes, but an older artifact may not.
  if (!status.ok() && !call.reached_donated) {
    for (auto& [handle, memory] : donated) handle->value = memory;
  }
  Check(status);
  Outputs outputs;
  auto late = call.late_outputs.begin();
  for (auto [spec, result] : llvm::zip(specs, results)) {
    if (result.is_late()) {
      const HostTensor& tensor = *late++;
      outputs.emplace_back(
          tensor.shape(),
          MemoryHandle{CheckWithoutGil([&] { return CopyToDevice(model, tensor.bytes()); })});
    } else {
      outputs.emplace_back(spec.shape, MemoryHandle{result});
    }
  }
  return outputs;
}

MemoryHandle Upload(const Handle& self, nb::handle array) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  const Memory source = Borrow(array, Access::kRead);
  return {CheckWithoutGil([&]() -> absl::StatusOr<Memory> {
    ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, executable->Open());
    return CopyToDevice(model, {source.data.get(), source.bytes});
  })};
}

// Its name and nodes, then for one run its launches, seconds, cycles, FLOP and bytes.
using KernelRow = std::tuple<std::string, std::vector<std::string>, double, double,
                             std::optional<int64_t>, double, double>;
// The table, the seconds and the cycles.
using Report = std::tuple<std::string, double, std::optional<int64_t>, std::vector<KernelRow>>;

Report ReportOf(const api::ProfileSummary& summary) {
  const Profiler& profiler = summary.profiler;
  const auto runs = static_cast<double>(profiler.runs());
  auto seconds = [&](const Cost& cost) { return cost.ticks / profiler.ticks_per_second() / runs; };
  auto cycles = [&](const Cost& cost) {
    return profiler.chip() ? std::optional(cost.ticks) : std::nullopt;
  };
  std::vector<KernelRow> rows;
  rows.reserve(summary.rows.size());
  for (const api::ProfileSummary::Row& row : summary.rows) {
    rows.emplace_back(row.name, row.nodes, row.cost.count / runs, seconds(row.cost),
                      cycles(row.cost), row.flops / runs, row.bytes / runs);
  }
  return {KernelTable(summary), seconds(summary.total), cycles(summary.total), rows};
}

Report Profile(const Handle& self, size_t variant, const nb::dict& keywords,
               const std::optional<std::vector<Tensor>>& tensors) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  const api::ProfileOptions options = ProfileOptionsOf(keywords);
  Check(options.Check());
  HostTensors inputs;
  if (tensors) std::ranges::transform(*tensors, std::back_inserter(inputs), HostTensorOf);
  return CheckWithoutGil([&]() -> absl::StatusOr<Report> {
    RETURN_IF_ERROR(executable->sources().CheckDestinations(api::DestinationsOf(options)));
    api::RunOptions run = executable->options();
    run.seed = executable->seed();
    ASSIGN_OR_RETURN(api::Runner runner,
                     About(executable->name(), api::Runner::Open(executable->artifact(), run,
                                                                 api::Purpose::kTime, variant)));
    if (!tensors) {
      ASSIGN_OR_RETURN(const auto specs, api::InputSpecs(runner.manifest(), {}, {}, run.spelling));
      inputs = api::RandomInputs(specs, runner.instance().needed_inputs());
    }
    RETURN_IF_ERROR(runner.SetInputs(std::move(inputs)));
    Report report;
    RETURN_IF_ERROR(
        api::Profile(executable->name(), runner, options,
                     [&](const api::ProfileSummary& summary) { report = ReportOf(summary); }));
    return report;
  });
}

std::tuple<size_t, size_t> MemoryUseOf(const Handle& self) {
  const MemoryUse use = self.Get("model")->memory_use();
  return {use.live_bytes, use.peak_bytes};
}

void Save(const Handle& self, const nb::bytes& path) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  const std::string destination(ViewOf(path));
  CheckWithoutGil([&] { return executable->Save(destination); });
}

nb::bytes ToBytes(const Handle& self) {
  const std::shared_ptr<Executable> executable = self.Get("model");
  const std::string_view bytes = executable->artifact().bytes();
  return nb::bytes(bytes.data(), bytes.size());
}

// Checks the configuration. Gives the name, the rows and the width of each tensor of its state.
auto EmbeddingState(const nb::bytes& text) {
  std::vector<std::tuple<std::string, int64_t, int64_t>> tensors;
  const embedding::Config config = Check(embedding::ParseConfig(ViewOf(text)));
  for (const embedding::Table& table : config.table()) {
    for (const auto& tensor : StateOf(table))
      tensors.emplace_back(NameOf(table, tensor), table.vocabulary_size(), tensor.width);
  }
  return tensors;
}

std::optional<std::string> WrongCheckpoint(const nb::bytes& path) {
  const Mapping file = Check(Mapping::OfEndsOfFile(std::string(ViewOf(path))));
  return WrongFile(file.bytes(), FileUse::kCheckpoint);
}

void WriteWhole(const nb::bytes& path, const nb::bytes& contents) {
  Check(WriteFile(std::string(ViewOf(path)), ViewOf(contents)));
}

void Bind(nb::module_& module) {
  BindArrays(module);
  pjrt::BindRecording(module);
  Handle::Bind(module, "Executable")
      .def("target", TargetOf)
      .def("signatures", Signatures)
      .def("weights", Weights)
      .def("seed", [](const Handle& self) { return self.Get("model")->seed(); })
      .def("set_seed", [](const Handle& self, uint64_t seed) { self.Get("model")->set_seed(seed); })
      .def("output_shapes", OutputShapes)
      .def("run", Run)
      .def("run_on_device", RunOnDevice)
      .def("upload", Upload)
      .def("profile", Profile, nb::arg(), nb::arg(), nb::arg().none())
      .def("memory_use", MemoryUseOf)
      .def("share_weights", [](const Handle& self) { self.Get("model")->ShareWeights(); })
      .def("drop_contexts", [](const Handle& self) { self.Get("model")->DropContexts(); })
      .def("save", Save)
      .def("to_bytes", ToBytes);
  module.def("compile", CompileModel, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("load", LoadModel, nb::arg(), nb::arg(), nb::arg().none());
  module.def("embedding_state", EmbeddingState);
  module.def("wrong_checkpoint", WrongCheckpoint);
  module.def("write_file", WriteWhole);
}

}  // namespace
}  // namespace modelc::python

NB_MODULE(_native, module) {
  // Objects that are alive at exit, as in a daemon thread, are no fault.
  nanobind::set_leak_warnings(false);
  modelc::python::Bind(module);
}
