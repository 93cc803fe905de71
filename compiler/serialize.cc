#include "compiler/serialize.h"

#include "compiler/bounded_results.h"
#include "compiler/constants.h"
#include "compiler/diagnostics.h"
#include "compiler/indexing/access.h"
#include "compiler/mapped_file.h"
#include "compiler/sharding.h"
#include "compiler/weights.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "runtime/artifact/variants.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

// "f32[1x64x56x56]", followed by "{d0, d2, d3, d1}" if it has a layout.
std::string TypeText(mlir::Type type) {
  std::string text = SpecOf(type).ToString();
  auto tensor = mlir::cast<mlir::RankedTensorType>(type);
  if (!tensor.getEncoding()) return text;
  const graph::Layout layout = graph::LayoutOf(tensor);
  llvm::SmallVector<std::string> parts;
  for (int64_t dim : layout.order) parts.push_back("d" + std::to_string(dim));
  for (auto [dim, size] : llvm::zip(layout.tiled_dims, layout.tile_sizes)) {
    parts.push_back("d" + std::to_string(dim) + ":" + std::to_string(size));
  }
  return text + "{" + llvm::join(parts, ", ") + "}";
}

// Those of a bundle or a control fusion are the ops of its parts.
void AddOps(mlir::Block& body, format::Kernel& kernel) {
  for (mlir::Operation& op : body.without_terminator()) {
    if (!mlir::isa<graph::ConstantOp, graph::FusionOp>(op)) {
      kernel.add_ops(op.getName().stripDialect().str());
      kernel.set_flops(kernel.flops() + FlopsOf(&op));
    }
    if (!mlir::isa<graph::FusionOp>(op) && !graph::IsControlFlow(&op)) continue;
    for (mlir::Region& region : op.getRegions()) AddOps(region.front(), kernel);
  }
}

void Describe(mlir::NamedAttribute chosen, format::Choice& choice) {
  const mlir::Attribute value = chosen.getValue();
  choice.set_name(chosen.getName().str());
  if (auto flag = mlir::dyn_cast<mlir::BoolAttr>(value)) {
    choice.set_flag(flag.getValue());
  } else if (auto number = mlir::dyn_cast<mlir::IntegerAttr>(value)) {
    choice.set_number(number.getInt());
  } else if (auto word = mlir::dyn_cast<mlir::StringAttr>(value)) {
    choice.set_word(word.str());
  } else {
    format::Choice::Numbers& numbers = *choice.mutable_numbers();
    for (auto element : mlir::cast<mlir::ArrayAttr>(value).getAsRange<mlir::IntegerAttr>())
      numbers.add_values(element.getInt());
  }
}

void Describe(plan::KernelOp op, const Code::Kernel& code, format::Kernel& kernel) {
  kernel.set_name(op.getSymName().str());
  kernel.set_entry(code.entry);
  kernel.set_work_items(code.work_items);
  kernel.set_grain(code.grain);
  for (const Code::Phase& phase : code.phases) {
    format::Phase& added = *kernel.add_phases();
    added.set_work_items(phase.work_items);
    added.set_grain(phase.grain);
    added.set_cost(phase.cost);
  }
  for (uint32_t input : code.steering_inputs) kernel.add_steering_inputs(input);
  kernel.set_emitter(stringifyFusionKind(op.getKind()).str());
  for (const mlir::NamedAttribute chosen : op.getScheduleAttr())
    Describe(chosen, *kernel.add_schedule());
  if (auto assertion = mlir::dyn_cast<graph::AssertOp>(op.getRoot())) {
    const std::string place = modelc::Describe(assertion.getLoc());
    kernel.set_assertion((place.empty() ? "" : place + ": ") + assertion.getMessage().str());
  }
  AddOps(op.getBlock(), kernel);
  for (mlir::Type type : op.getBlock().getArgumentTypes()) kernel.add_input_types(TypeText(type));
  for (mlir::Type type : op.getYielded().getTypes()) kernel.add_output_types(TypeText(type));
}

void Describe(auto op, format::Port& port) {
  const TensorSpec spec =
      op.getComplex() ? SpecOf(op.getTensor()).AsComplex() : SpecOf(op.getTensor());
  port.set_name(op.getName().str());
  port.set_dtype(static_cast<uint32_t>(spec.dtype));
  port.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  port.set_bytes(spec.bytes());
  if (const std::optional sharding = Sharding::FromAttribute(op->getAttr(kShardingAttribute))) {
    port.mutable_sharding()->mutable_pieces()->Add(sharding->pieces.begin(),
                                                   sharding->pieces.end());
    for (const int64_t device : sharding->devices) port.mutable_sharding()->add_devices(device);
  }
}

// The model's nodes that a step computes.
void AddNodes(mlir::Location location, auto& step) {
  llvm::SetVector<llvm::StringRef> nodes;
  location->walk([&](mlir::Location part) {
    auto name = mlir::dyn_cast<mlir::NameLoc>(part);
    if (name) nodes.insert(name.getName());
    return name ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  for (llvm::StringRef node : nodes) step.add_nodes(node.str());
}

// Of one variant.
class Serializer {
 public:
  Serializer(format::Variant& variant, WeightsSection& weights)
      : variant_(variant),
        weights_(weights),
        scratch_offset_(format::AlignUp(variant.arena_bytes(), format::kBufferAlignment)) {}

  void AddKernel(plan::KernelOp op, uint32_t index, int64_t scratch_bytes) {
    kernels_[op.getSymNameAttr()] = index;
    if (scratch_bytes == 0) return;
    scratch_bytes_[index] = scratch_bytes;
    variant_.set_arena_bytes(std::max(variant_.arena_bytes(), scratch_offset_ + scratch_bytes));
  }

  bool ok() const { return ok_; }

  void AddSteps(mlir::Block& block) {
    for (mlir::Operation& op : block) {
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case([&](plan::InputOp input) {
            Define(input).set_input(variant_.inputs_size());
            format::Port& port = *variant_.add_inputs();
            Describe(input, port);
            if (input.getDonatedTo()) port.set_donated_to(*input.getDonatedTo());
          })
          .Case([&](plan::OutputOp output) {
            Define(output).set_output(variant_.outputs_size());
            format::Port& port = *variant_.add_outputs();
            Describe(output, port);
            if (auto shape = output->getAttrOfType<mlir::IntegerAttr>(kShapeFromAttribute)) {
              port.set_shape_from(shape.getInt());
            }
          })
          .Case([&](plan::SliceOp slice) { Define(slice).set_arena_offset(slice.getOffset()); })
          .Case(
              [&](plan::LaunchOp launch) { Add(launch, *variant_.add_steps()->mutable_launch()); })
          .Case([&](plan::CopyOp copy) {
            format::Copy& step = *variant_.add_steps()->mutable_copy();
            *step.mutable_source() = buffers_[copy.getSource()];
            *step.mutable_destination() = buffers_[copy.getDestination()];
          })
          .Case([&](plan::DeviceIdOp id) {
            *variant_.add_steps()->mutable_device_id() = buffers_[id.getDestination()];
          })
          .Case<plan::WeightsOp, plan::PartOp, plan::WhileOp, plan::ForOp, plan::CaseOp,
                plan::StartOp, plan::FinishOp>([&](auto typed) { Add(typed); });
    }
  }

 private:
  format::Buffer& Define(mlir::Value value) {
    format::Buffer& buffer = buffers_[value];
    buffer.set_bytes(plan::BytesOf(value));
    return buffer;
  }

  void Add(plan::WeightsOp op) {
    if (const std::optional<uint64_t> offset = weights_.Add(op)) {
      Define(op).set_weights_offset(*offset);
    } else {
      op.emitError("this constant's data was left out of the file");
      ok_ = false;
    }
  }

  format::Branch& AddBranch(mlir::Value selector = nullptr) {
    format::Branch& branch = *variant_.add_steps()->mutable_branch();
    if (selector) *branch.mutable_selector() = buffers_[selector];
    return branch;
  }

  void Add(plan::WhileOp op) {
    const int start = variant_.steps_size();
    AddSteps(op.getCondition().front());
    format::Branch& test = AddBranch(op.getPredicate());
    const int body = variant_.steps_size();
    AddSteps(op.getBodySteps().front());
    AddBranch().add_targets(start);
    test.add_targets(variant_.steps_size());
    test.add_targets(body);
  }

  // A loop's counter is the number of counted loops around it.
  static format::Count CountOf(plan::ForOp loop) {
    format::Count count;
    count.set_turns(loop.getTurns());
    while ((loop = loop->getParentOfType<plan::ForOp>())) count.set_counter(count.counter() + 1);
    return count;
  }

  void Add(plan::ForOp op) {
    const int start = variant_.steps_size();
    AddSteps(*op.getBody());
    format::Branch& end = AddBranch();
    *end.mutable_count() = CountOf(op);
    end.add_targets(variant_.steps_size());
    end.add_targets(start);
  }

  void Add(plan::PartOp op) {
    format::Buffer buffer = buffers_[op.getWhole()];
    const uint64_t whole_bytes = WholeBytes(buffer);
    format::Part& part = *buffer.mutable_part();
    part.set_whole_bytes(whole_bytes);
    part.set_offset(part.offset() + op.getOffset());
    format::Part::Stride& stride = *part.add_strides();
    *stride.mutable_count() = CountOf(op->getParentOfType<plan::ForOp>());
    stride.set_bytes(op.getStride());
    buffer.set_bytes(plan::BytesOf(op));
    buffers_[op] = std::move(buffer);
  }

  void Add(plan::CaseOp op) {
    format::Branch& choice = AddBranch(op.getIndex());
    llvm::SmallVector<format::Branch*> exits;
    for (mlir::Region& branch : op.getBranches()) {
      choice.add_targets(variant_.steps_size());
      AddSteps(branch.front());
      exits.push_back(&AddBranch());
    }
    for (format::Branch* exit : exits) exit->add_targets(variant_.steps_size());
  }

  void Add(plan::LaunchOp op, format::Launch& launch) {
    launch.set_kernel(kernels_.lookup(op.getKernelAttr().getAttr()));
    for (mlir::Value buffer : op.getOperands()) *launch.add_buffers() = buffers_[buffer];
    if (const int64_t bytes = scratch_bytes_.lookup(launch.kernel()); bytes > 0) {
      format::Buffer& scratch = *launch.add_buffers();
      scratch.set_arena_offset(scratch_offset_);
      scratch.set_bytes(bytes);
    }
    launch.set_refusal(op.getRefusal().value_or("").str());
    AddNodes(op.getLoc(), launch);
  }

  void Add(plan::StartOp op) {
    format::Collective& start = *variant_.add_steps()->mutable_start();
    start.set_kind(static_cast<format::Collective::Kind>(op.getKind()));
    for (const int64_t device : op.getDevices()) start.add_devices(device);
    start.set_group_size(op.getGroupSize());
    if (op.getElement()) start.set_dtype(static_cast<uint32_t>(DTypeOf(*op.getElement())));
    for (mlir::Value source : op.getSources()) *start.add_sources() = buffers_[source];
    *start.mutable_transfer() = buffers_[op.getTransfer()];
    AddNodes(op.getLoc(), start);
    started_[op.getTransfer()] = &start;
  }

  void Add(plan::FinishOp op) {
    format::Collective& start = *started_.lookup(op.getTransfer());
    for (mlir::Value output : op.getOutputs()) *start.add_results() = buffers_[output];
    (*variant_.add_steps()->mutable_finish() = start).clear_nodes();
  }

  format::Variant& variant_;
  WeightsSection& weights_;
  uint64_t scratch_offset_;  // All kernels share the end of the arena.
  llvm::DenseMap<uint32_t, int64_t> scratch_bytes_;
  llvm::DenseMap<mlir::StringAttr, uint32_t> kernels_;
  llvm::DenseMap<mlir::Value, format::Buffer> buffers_;
  llvm::DenseMap<mlir::Value, format::Collective*> started_;  // By transfer.
  bool ok_ = true;
};

}  // namespace

absl::StatusOr<Artifact> CompiledModel::ToArtifact() && {
  const std::vector<std::string_view> pieces = writer.Finish();
  size_t bytes = 0;
  for (std::string_view piece : pieces) bytes += piece.size();
  ASSIGN_OR_RETURN(Mapping file, Mapping::Allocate(bytes));
  char* next = file.data();
  for (std::string_view piece : pieces) {
    for (size_t start = 0; start < piece.size(); start += kSlabBytes) {
      next += piece.copy(next, kSlabBytes, start);
      if (piece.data() == weights.data()) weights.Discard(piece.substr(start, kSlabBytes));
    }
  }
  return Artifact::FromMapping(std::move(file));
}

mlir::FailureOr<CompiledModel> Serialize(llvm::ArrayRef<Plan> plans, const Target& target,
                                         Code code) {
  CompiledModel model;
  format::Manifest& manifest = model.writer.manifest();
  manifest.set_target(target.name());
  manifest.set_arch(target.arch());
  manifest.set_precision(target.precision());
  if (const int64_t devices = graph::DeviceCountOf(plans[0].module); devices > 1)
    manifest.set_devices(devices);
  for (const std::string& feature : code.required_features) manifest.add_required_features(feature);
  model.writer.SetCode(std::move(code.image));

  WeightsSection weights;
  for (Plan each : plans) {
    plan::ProgramOp program = *each.module.getOps<plan::ProgramOp>().begin();
    format::Variant& variant = *manifest.add_more_variants();
    variant.set_name(each.name);
    variant.set_arena_bytes(program.getArenaBytes());
    Serializer serializer(variant, weights);
    for (plan::KernelOp op : each.module.getOps<plan::KernelOp>()) {
      const int index = manifest.kernels_size();
      Describe(op, code.kernels[index], *manifest.add_kernels());
      serializer.AddKernel(op, index, code.kernels[index].scratch_bytes);
    }
    serializer.AddSteps(*program.getBody());
    if (!serializer.ok()) return mlir::failure();
  }
  format::SetFirstVariant(manifest.more_variants(0), manifest);
  manifest.mutable_more_variants()->DeleteSubrange(0, 1);
  weights.ListNamed(mlir::ModuleOp(plans[0].module).getContext(), manifest);

  absl::StatusOr<Mapping> section = Mapping::Allocate(weights.bytes());
  if (!section.ok()) throw std::bad_alloc();
  model.weights = *std::move(section);
  weights.WriteTo(model.weights.data());
  model.writer.AddWeights(model.weights.bytes());
  return model;
}

}  // namespace modelc
