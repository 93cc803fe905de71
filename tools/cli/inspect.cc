// modelc inspect.

#include <iostream>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "api/printable.h"
#include "api/shapes.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "runtime/artifact/devices.h"
#include "runtime/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/loading.h"

namespace modelc::cli {
namespace {

namespace json = llvm::json;
using api::Printable;

std::string PlaceOfWhole(const format::Buffer& buffer) {
  if (buffer.has_input()) return absl::StrCat("input ", buffer.input());
  if (buffer.has_output()) return absl::StrCat("output ", buffer.output());
  if (buffer.has_block()) return absl::StrCat("block ", buffer.block());
  return buffer.has_weights_offset() ? "weights" : absl::StrCat("arena+", buffer.arena_offset());
}

std::string PlaceOf(const format::Buffer& buffer) {
  return (buffer.has_part() ? "this turn's part of " : "") + PlaceOfWhole(buffer);
}

// Names come from the model's file, and need not be UTF-8.
json::Value Text(const std::string& text) {
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

json::Array Each(const auto& items, auto convert) {
  return json::Array(llvm::map_range(items, convert));
}

// An open dimension is its name.
json::Array ShapeJson(const format::Port& port) {
  json::Array shape;
  for (auto [dim, size] : llvm::enumerate(port.shape()))
    shape.push_back(size == format::kOpen ? Text(port.dimension_names(dim)) : json::Value(size));
  return shape;
}

// What a step does that only serves open sizes or random numbers. Empty for any other.
std::string SizeStepText(const format::Manifest& manifest, const format::Step& step) {
  auto name = [&](uint32_t symbol) { return Printable(manifest.symbols(symbol).name()); };
  switch (step.action_case()) {
    case format::Step::kSeed:
      return "write the seed at " + PlaceOf(step.seed());
    case format::Step::kRequire:
      return "check the sizes, or fail with: " + Printable(step.require().message());
    case format::Step::kDefine:
      return "read the size " + name(step.define().symbol()) + " at " +
             PlaceOf(step.define().source());
    case format::Step::kAssign:
      return "set the size(s) " + llvm::join(llvm::map_range(step.assign().symbols(), name), ", ");
    case format::Step::kPlace:
      return absl::StrCat("find memory for block ", step.place());
    case format::Step::kRelease:
      return absl::StrCat("release block ", step.release());
    case format::Step::kMove:
      return absl::StrCat("give the memory of block ", step.move().source(), " to block ",
                          step.move().destination());
    case format::Step::kSizeOutput:
      return absl::StrCat("find memory for output ", step.size_output());
    default:
      return "";
  }
}

json::Value PortJson(const format::Port& port) {
  json::Object object{{"name", Text(port.name())},
                      {"dtype", NameOf(DType{port.dtype()})},
                      {"shape", ShapeJson(port)}};
  if (port.is_late()) object["depends_on_data"] = true;
  if (port.has_donated_to()) object["donated_to"] = port.donated_to();
  if (port.has_shape_from()) object["bounded"] = true;
  if (port.has_sharding()) {
    object["sharding"] = json::Object{{"pieces", json::Array(port.sharding().pieces())},
                                      {"devices", json::Array(port.sharding().devices())}};
  }
  return object;
}

json::Value WeightJson(const format::NamedWeight& weight) {
  json::Object object{{"name", Text(weight.name())},
                      {"dtype", NameOf(DType{weight.dtype()})},
                      {"shape", json::Array(weight.shape())},
                      {"replaceable", weight.refusal().empty()}};
  if (!weight.refusal().empty()) object["not_replaceable_because"] = Text(weight.refusal());
  return object;
}

json::Value ChoiceJson(const format::Choice& choice) {
  if (choice.has_number()) return choice.number();
  if (choice.has_flag()) return choice.flag();
  if (choice.has_word()) return Text(choice.word());
  return json::Array(choice.numbers().values());
}

json::Object ScheduleJson(const format::Kernel& kernel) {
  json::Object object;
  for (const format::Choice& choice : kernel.schedule())
    object[json::ObjectKey(choice.name())] = ChoiceJson(choice);
  return object;
}

json::Value KernelJson(const format::Kernel& kernel) {
  return json::Object{{"name", Text(kernel.name())},
                      {"emitter", Text(kernel.emitter())},
                      {"ops", Each(kernel.ops(), Text)},
                      {"inputs", Each(kernel.input_types(), Text)},
                      {"outputs", Each(kernel.output_types(), Text)},
                      {"work_items", kernel.work_items()},
                      {"schedule", ScheduleJson(kernel)},
                      {"flops", kernel.flops()}};
}

json::Value StepJson(const format::Manifest& manifest, const format::Step& step) {
  if (std::string text = SizeStepText(manifest, step); !text.empty())
    return json::Object{{"host", std::move(text)}};
  if (step.has_copy()) {
    return json::Object{{"copy", PlaceOf(step.copy().source())},
                        {"to", PlaceOf(step.copy().destination())},
                        {"bytes", step.copy().source().bytes()}};
  }
  if (step.has_branch()) {
    json::Object object{{"go_to", json::Array(step.branch().targets())}};
    if (step.branch().has_selector()) object["by"] = PlaceOf(step.branch().selector());
    if (step.branch().has_count()) object["turns"] = step.branch().count().turns();
    return object;
  }
  if (step.has_device_id()) return json::Object{{"device_id", PlaceOf(step.device_id())}};
  if (const format::Collective* collective = CollectiveOf(step)) {
    return json::Object{
        {step.has_start() ? "start" : "finish", NameOf(*collective)},
        {"devices", json::Array(collective->devices())},
        {"group_size", collective->group_size()},
        {"buffers",
         Each(step.has_start() ? collective->sources() : collective->results(), PlaceOf)},
        {"transfer", PlaceOf(collective->transfer())},
        {"bytes", collective->transfer().bytes()},
        {"nodes", Each(collective->nodes(), Text)}};
  }
  const format::Launch& launch = step.launch();
  return json::Object{{"kernel", launch.kernel()},
                      {"buffers", Each(launch.buffers(), PlaceOf)},
                      {"nodes", Each(launch.nodes(), Text)},
                      {"not_fused_because", Text(launch.refusal())}};
}

auto OwnOutputPorts(const format::Manifest& manifest) {
  return llvm::drop_end(manifest.outputs(),
                        manifest.outputs_size() - format::OwnOutputCount(manifest));
}

json::Object VariantJson(const format::Manifest& manifest) {
  auto step_json = [&](const format::Step& step) { return StepJson(manifest, step); };
  json::Object object{{"inputs", Each(manifest.inputs(), PortJson)},
                      {"outputs", Each(OwnOutputPorts(manifest), PortJson)},
                      {"arena_bytes", manifest.arena_bytes()},
                      {"steps", Each(manifest.steps(), step_json)}};
  if (!manifest.variant_name().empty()) object["variant"] = Text(manifest.variant_name());
  return object;
}

void PrintJson(llvm::ArrayRef<format::Manifest> variants) {
  const format::Manifest& manifest = variants[0];
  json::Object report = VariantJson(manifest);
  report["target"] = Text(manifest.target());
  report["arch"] = Text(manifest.arch());
  report["devices"] = DeviceCount(manifest);
  report["required_features"] = Each(manifest.required_features(), Text);
  report["weights_bytes"] = manifest.weights().bytes();
  report["weights"] = Each(manifest.named_weights(), WeightJson);
  report["code_bytes"] = manifest.code().bytes();
  report["kernels"] = Each(manifest.kernels(), KernelJson);
  if (variants.size() > 1) {
    report["variants"] =
        Each(variants, [](const auto& each) -> json::Value { return VariantJson(each); });
  }
  std::cout << llvm::formatv("{0:2}\n", json::Value(std::move(report))).str();
}

std::string BytesText(uint64_t bytes) {
  if (bytes < 1000) return absl::StrCat(bytes, " B");
  return bytes < 1'000'000 ? absl::StrFormat("%.1f kB", bytes / 1e3)
                           : absl::StrFormat("%.1f MB", bytes / 1e6);
}

void PrintLaunch(const format::Launch& launch, const format::Kernel& kernel) {
  std::cout << kernel.name() << " (" << kernel.emitter() << "): " << llvm::join(kernel.ops(), ", ")
            << '\n';
  if (!launch.nodes().empty())
    std::cout << "      nodes  " << Printable(llvm::join(launch.nodes(), ", ")) << '\n';
  const auto types = llvm::concat<const std::string>(kernel.input_types(), kernel.output_types());
  int index = 0;
  for (auto [type, buffer] : llvm::zip(types, launch.buffers())) {
    std::cout << (index++ < kernel.input_types_size() ? "      reads  " : "      writes ") << type
              << " at " << PlaceOf(buffer) << '\n';
  }
  for (const format::Buffer& scratch : llvm::drop_begin(launch.buffers(), index)) {
    std::cout << "      uses   " << BytesText(scratch.bytes()) << " of scratch at "
              << PlaceOf(scratch) << '\n';
  }
  if (!launch.refusal().empty()) std::cout << "      stored because " << launch.refusal() << '\n';
}

void PrintCollective(const format::Collective& collective, bool starts) {
  const auto& buffers = starts ? collective.sources() : collective.results();
  std::cout << (starts ? "start " : "finish ") << NameOf(collective) << " of " << buffers.size()
            << " tensor(s) among " << collective.group_size() << " devices, through "
            << BytesText(collective.transfer().bytes()) << " at " << PlaceOf(collective.transfer())
            << '\n';
  for (const format::Buffer& buffer : buffers)
    std::cout << (starts ? "      reads  " : "      writes ") << BytesText(buffer.bytes()) << " at "
              << PlaceOf(buffer) << '\n';
}

std::string TypeOf(const format::Port& port) {
  const std::string own = Printable(TypeText(port));
  return port.has_sharding() ? own + ", a shard of " + WholeSpecOf(port).ToString() : own;
}

size_t LaunchedKernels(const format::Manifest& manifest) {
  std::set<uint32_t> kernels;
  for (const format::Step& step : manifest.steps()) {
    if (step.has_launch()) kernels.insert(step.launch().kernel());
  }
  return kernels.size();
}

void PrintText(const format::Manifest& manifest) {
  if (!manifest.variant_name().empty()) {
    std::cout << "variant " << Printable(manifest.variant_name()) << '\n';
  }
  std::cout << "target  " << manifest.target() << ", " << manifest.arch()
            << (DeviceCount(manifest) > 1
                    ? absl::StrCat(", on each of ", manifest.devices(), " devices")
                    : "")
            << '\n';
  for (const format::Port& port : manifest.inputs()) {
    std::cout << "input   " << Printable(port.name()) << ": " << TypeOf(port)
              << (port.has_donated_to() ? absl::StrCat(", donated to output ", port.donated_to())
                                        : "")
              << '\n';
  }
  for (const format::Port& port : OwnOutputPorts(manifest)) {
    std::cout << "output  " << Printable(port.name()) << ": "
              << (port.has_shape_from() ? "at most " : "") << TypeOf(port)
              << (port.is_late() ? ", whose size depends on data" : "") << '\n';
  }
  std::cout << absl::StrFormat(
      "memory  %s of weights, %s of arena%s, %s of code\n\n%d steps, of %d distinct kernels\n",
      BytesText(manifest.weights().bytes()), BytesText(manifest.arena_bytes()),
      api::HasOpenInputs(manifest) ? " at typical sizes" : "", BytesText(manifest.code().bytes()),
      manifest.steps_size(), LaunchedKernels(manifest));
  for (const auto& [index, step] : llvm::enumerate(manifest.steps())) {
    std::cout << absl::StrFormat("%4d  ", index);
    if (step.has_launch()) {
      PrintLaunch(step.launch(), manifest.kernels(step.launch().kernel()));
    } else if (const std::string text = SizeStepText(manifest, step); !text.empty()) {
      std::cout << text << '\n';
    } else if (CollectiveOf(step)) {
      PrintCollective(*CollectiveOf(step), step.has_start());
    } else if (step.has_device_id()) {
      std::cout << "write the device's number at " << PlaceOf(step.device_id()) << '\n';
    } else if (step.branch().has_count()) {
      std::cout << "go to " << *step.branch().targets().rbegin() << ", for "
                << step.branch().count().turns() << " turns in all\n";
    } else if (step.has_branch()) {
      const format::Branch& branch = step.branch();
      std::cout << "go to " << absl::StrJoin(branch.targets(), " or ")
                << (branch.has_selector() ? ", by the value at " + PlaceOf(branch.selector()) : "")
                << '\n';
    } else {
      std::cout << "copy " << BytesText(step.copy().source().bytes()) << " from "
                << PlaceOf(step.copy().source()) << " to " << PlaceOf(step.copy().destination())
                << '\n';
    }
  }
}

void PrintWeights(const format::Manifest& manifest) {
  const auto& weights = manifest.named_weights();
  if (weights.empty()) return;
  const auto replaceable =
      llvm::count_if(weights, [](const auto& weight) { return weight.refusal().empty(); });
  std::cout << absl::StrFormat("\n%d named weights, of which --weights can replace %d\n",
                               weights.size(), replaceable);
  for (const format::NamedWeight& weight : weights) {
    std::cout << "      " << Printable(weight.name()) << ": " << SpecOf(weight).ToString()
              << (weight.refusal().empty() ? "" : ", cannot be replaced because ")
              << Printable(weight.refusal()) << '\n';
  }
}

// Its figures are those of a run at the shapes that the flags give. Without any, they are those at
// typical sizes, and its ports stay open.
absl::StatusOr<format::Manifest> Described(const Artifact& artifact, size_t index,
                                           const Loader& loader) {
  format::Manifest manifest = artifact.ManifestOf(index);
  if (manifest.expressions().empty()) return manifest;
  const format::Variant& variant = artifact.variant(index);
  RunSizes sizes(artifact.manifest());
  if (loader.source().is_artifact() && loader.gives_shapes()) {
    ASSIGN_OR_RETURN(const std::vector<TensorSpec> specs, loader.InputSpecs(manifest));
    api::Shapes shapes;
    for (const TensorSpec& spec : specs) shapes.push_back(spec.shape);
    RETURN_IF_ERROR(About(loader.source().name(), sizes.Start(variant, shapes)));
    DescribeAt(sizes, manifest);
    return manifest;
  }
  // Typical sizes are guesses, which need not meet the model's constraints.
  sizes.Start(variant, TypicalShapes(artifact.manifest(), variant)).IgnoreError();
  DescribeAt(sizes, manifest);
  *manifest.mutable_inputs() = variant.inputs();
  *manifest.mutable_outputs() = variant.outputs();
  return manifest;
}

}  // namespace

absl::Status Inspect(const Flags& flags) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Loader> loader, Loader::Open(flags));
  ASSIGN_OR_RETURN(const Artifact artifact, loader->TakeArtifact());
  ASSIGN_OR_RETURN(const std::optional<size_t> picked, loader->PickVariant(artifact));
  std::vector<format::Manifest> variants;
  for (size_t index = 0; index < artifact.variant_count(); ++index) {
    if (picked.value_or(index) != index) continue;
    ASSIGN_OR_RETURN(variants.emplace_back(), Described(artifact, index, *loader));
  }
  if (flags.json) {
    PrintJson(variants);
  } else {
    llvm::interleave(variants, PrintText, [] { std::cout << '\n'; });
    PrintWeights(artifact.manifest());
  }
  return absl::OkStatus();
}

}  // namespace modelc::cli
