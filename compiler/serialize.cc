#include "compiler/serialize.h"

#include "compiler/bounded_results.h"
#include "compiler/constants.h"
#include "compiler/diagnostics.h"
#include "compiler/indexing/access.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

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

double FlopsOf(mlir::Operation* op) {
  if (auto attention = mlir::dyn_cast<graph::AttentionOp>(op)) {
    const graph::ShapeRef keys = graph::ShapeOf(attention.getKeys()).take_back(2);
    return 2.0 * keys[0] * (graph::CountOf(attention.getQueries()) + graph::CountOf(attention));
  }
  double depth = 0;
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
    depth = graph::Product(graph::Pick(graph::ShapeOf(dot.getLhs()), dot.getLhsContracting()));
  } else if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) {
    depth = graph::Product(graph::ShapeOf(conv.getKernel()).drop_front());
  }
  return depth == 0 ? 0 : 2 * depth * graph::CountOf(op->getResult(0));
}

void Describe(plan::KernelOp op, const Code::Kernel& code, format::Kernel& kernel) {
  kernel.set_name(op.getSymName().str());
  kernel.set_entry(code.entry);
  kernel.set_work_items(code.work_items);
  kernel.set_grain(code.grain);
  for (uint32_t input : code.steering_inputs) kernel.add_steering_inputs(input);
  kernel.set_emitter(stringifyFusionKind(op.getKind()).str());
  if (auto assertion = mlir::dyn_cast<graph::AssertOp>(op.getRoot())) {
    const std::string place = modelc::Describe(assertion.getLoc());
    kernel.set_assertion((place.empty() ? "" : place + ": ") + assertion.getMessage().str());
  }
  for (mlir::Operation& inner : op.getBlock().without_terminator()) {
    if (!mlir::isa<graph::ConstantOp>(inner)) kernel.add_ops(inner.getName().stripDialect().str());
    kernel.set_flops(kernel.flops() + FlopsOf(&inner));
  }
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
}

class Serializer {
 public:
  explicit Serializer(CompiledModel& model)
      : model_(model),
        manifest_(model.writer.manifest()),
        scratch_offset_(format::AlignUp(manifest_.arena_bytes(), format::kBufferAlignment)) {}

  void AddKernel(plan::KernelOp op, const Code::Kernel& code) {
    kernels_[op.getSymNameAttr()] = manifest_.kernels_size();
    scratch_bytes_.push_back(code.scratch_bytes);
    if (code.scratch_bytes > 0) {
      manifest_.set_arena_bytes(
          std::max(manifest_.arena_bytes(), scratch_offset_ + code.scratch_bytes));
    }
    Describe(op, code, *manifest_.add_kernels());
  }

  bool ok() const { return ok_; }

  void AddSteps(mlir::Block& block) {
    for (mlir::Operation& op : block) {
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case([&](plan::InputOp input) {
            Define(input).set_input(manifest_.inputs_size());
            format::Port& port = *manifest_.add_inputs();
            Describe(input, port);
            if (input.getDonatedTo()) port.set_donated_to(*input.getDonatedTo());
          })
          .Case([&](plan::OutputOp output) {
            Define(output).set_output(manifest_.outputs_size());
            format::Port& port = *manifest_.add_outputs();
            Describe(output, port);
            if (auto shape = output->getAttrOfType<mlir::IntegerAttr>(kShapeFromAttribute)) {
              port.set_shape_from(shape.getInt());
            }
          })
          .Case([&](plan::SliceOp slice) { Define(slice).set_arena_offset(slice.getOffset()); })
          .Case(
              [&](plan::LaunchOp launch) { Add(launch, *manifest_.add_steps()->mutable_launch()); })
          .Case([&](plan::CopyOp copy) {
            format::Copy& step = *manifest_.add_steps()->mutable_copy();
            *step.mutable_source() = buffers_[copy.getSource()];
            *step.mutable_destination() = buffers_[copy.getDestination()];
          })
          .Case<plan::WeightsOp, plan::WhileOp, plan::CaseOp>([&](auto typed) { Add(typed); });
    }
  }

 private:
  format::Buffer& Define(mlir::Value value) {
    format::Buffer& buffer = buffers_[value];
    buffer.set_bytes(plan::BytesOf(value));
    return buffer;
  }

  void Add(plan::WeightsOp op) {
    if (const std::optional<HostTensor> tensor = ToTensor(op.getValue())) {
      Define(op).set_weights_offset(
          model_.writer.AddWeights(model_.weights.emplace_back(*tensor).bytes()));
    } else {
      op.emitError("this constant's data was left out of the file");
      ok_ = false;
    }
  }

  format::Branch& AddBranch(mlir::Value selector = nullptr) {
    format::Branch& branch = *manifest_.add_steps()->mutable_branch();
    if (selector) *branch.mutable_selector() = buffers_[selector];
    return branch;
  }

  void Add(plan::WhileOp op) {
    const int start = manifest_.steps_size();
    AddSteps(op.getCondition().front());
    format::Branch& test = AddBranch(op.getPredicate());
    const int body = manifest_.steps_size();
    AddSteps(op.getBodySteps().front());
    AddBranch().add_targets(start);
    test.add_targets(manifest_.steps_size());
    test.add_targets(body);
  }

  void Add(plan::CaseOp op) {
    format::Branch& choice = AddBranch(op.getIndex());
    llvm::SmallVector<format::Branch*> exits;
    for (mlir::Region& branch : op.getBranches()) {
      choice.add_targets(manifest_.steps_size());
      AddSteps(branch.front());
      exits.push_back(&AddBranch());
    }
    for (format::Branch* exit : exits) exit->add_targets(manifest_.steps_size());
  }

  void Add(plan::LaunchOp op, format::Launch& launch) {
    launch.set_kernel(kernels_.lookup(op.getKernelAttr().getAttr()));
    for (mlir::Value buffer : op.getOperands()) *launch.add_buffers() = buffers_[buffer];
    if (const int64_t bytes = scratch_bytes_[launch.kernel()]; bytes > 0) {
      format::Buffer& scratch = *launch.add_buffers();
      scratch.set_arena_offset(scratch_offset_);
      scratch.set_bytes(bytes);
    }
    launch.set_refusal(op.getRefusal().value_or("").str());
    llvm::SetVector<llvm::StringRef> nodes;
    op.getLoc()->walk([&](mlir::Location location) {
      auto name = mlir::dyn_cast<mlir::NameLoc>(location);
      if (name) nodes.insert(name.getName());
      return name ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
    });
    for (llvm::StringRef node : nodes) launch.add_nodes(node.str());
  }

  CompiledModel& model_;
  format::Manifest& manifest_;
  uint64_t scratch_offset_;  // All kernels share the end of the arena.
  std::vector<int64_t> scratch_bytes_;
  llvm::DenseMap<mlir::StringAttr, uint32_t> kernels_;
  llvm::DenseMap<mlir::Value, format::Buffer> buffers_;
  bool ok_ = true;
};

}  // namespace

mlir::FailureOr<CompiledModel> Serialize(mlir::ModuleOp module, const Target& target, Code code) {
  CompiledModel model;
  plan::ProgramOp program = *module.getOps<plan::ProgramOp>().begin();
  format::Manifest& manifest = model.writer.manifest();
  manifest.set_target(target.name());
  manifest.set_arch(target.arch());
  manifest.set_precision(target.precision());
  for (const std::string& feature : code.required_features) manifest.add_required_features(feature);
  manifest.set_arena_bytes(program.getArenaBytes());
  model.writer.SetCode(std::move(code.image));

  Serializer serializer(model);
  for (auto [op, kernel] : llvm::zip_equal(module.getOps<plan::KernelOp>(), code.kernels)) {
    serializer.AddKernel(op, kernel);
  }
  serializer.AddSteps(*program.getBody());
  if (!serializer.ok()) return mlir::failure();
  return model;
}

}  // namespace modelc
