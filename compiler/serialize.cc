#include "compiler/serialize.h"

#include "compiler/bounded_results.h"
#include "compiler/constants.h"
#include "compiler/diagnostics.h"
#include "compiler/kernel_entry.h"
#include "compiler/mapped_file.h"
#include "compiler/sharding.h"
#include "compiler/weights.h"
#include "dialects/graph/symbols.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "runtime/artifact/variants.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

// A bounded output shows its bounds, and any other port its open sizes.
void Describe(auto op, ExpressionTable& expressions, format::Port& port) {
  const SizesRef sizes = graph::SizesOf(op.getTensor()).drop_back(op.getComplex());
  DType dtype = DTypeOf(op.getTensor().getElementType());
  if (op.getComplex()) dtype = TensorSpec{dtype, {2}}.AsComplex().dtype;
  port.set_name(op.getName().str());
  port.set_dtype(static_cast<uint32_t>(dtype));
  if (auto shape = op->template getAttrOfType<mlir::IntegerAttr>(kShapeFromAttribute))
    port.set_shape_from(shape.getInt());
  if (sizes.is_open() && !port.has_shape_from()) {
    for (const Size size : sizes) {
      port.add_shape(size.is_open() ? format::kOpen : size.fixed());
      port.add_sizes(expressions.Add(size));
      port.add_dimension_names(size.is_open() ? size.ToString() : "");
      port.set_is_late(port.is_late() || graph::IsComputed(size));
    }
    return;
  }
  for (const Size size : sizes) port.add_shape(size.most());
  port.set_bytes(SpecOf(port).bytes());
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
  Serializer(format::Variant& variant, WeightsSection& weights, ExpressionTable& expressions)
      : variant_(variant),
        weights_(weights),
        expressions_(expressions),
        scratch_offset_(format::AlignUp(variant.arena_bytes(), format::kBufferAlignment)) {}

  void AddKernel(plan::KernelOp op, uint32_t index, Size scratch_bytes, bool is_open) {
    kernels_[op.getSymNameAttr()] = {index, scratch_bytes, is_open};
    if (scratch_bytes == 0 || scratch_bytes.is_open()) return;
    variant_.set_arena_bytes(
        std::max(variant_.arena_bytes(), scratch_offset_ + scratch_bytes.fixed()));
  }

  bool ok() const { return ok_; }

  void AddSteps(mlir::Block& block) {
    for (mlir::Operation& op : block) {
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case([&](plan::InputOp input) {
            Define(input).set_input(variant_.inputs_size());
            format::Port& port = *variant_.add_inputs();
            Describe(input, expressions_, port);
            if (input.getDonatedTo()) port.set_donated_to(*input.getDonatedTo());
          })
          .Case([&](plan::OutputOp output) {
            Define(output).set_output(variant_.outputs_size());
            Describe(output, expressions_, *variant_.add_outputs());
          })
          .Case([&](plan::SliceOp slice) { Define(slice).set_arena_offset(slice.getOffset()); })
          .Case([&](plan::ViewOp view) {
            format::Buffer buffer = buffers_[view.getSource()];
            SetSize(plan::SizeOf(view), buffer);
            buffers_[view] = std::move(buffer);
          })
          .Case([&](plan::CopyOp copy) {
            format::Copy& step = *variant_.add_steps()->mutable_copy();
            *step.mutable_source() = buffers_[copy.getSource()];
            *step.mutable_destination() = buffers_[copy.getDestination()];
          })
          .Case([&](plan::DeviceIdOp id) {
            *variant_.add_steps()->mutable_device_id() = buffers_[id.getDestination()];
          })
          .Case([&](plan::SeedOp seed) {
            *variant_.add_steps()->mutable_seed() = buffers_[seed.getDestination()];
          })
          .Case([&](plan::ReleaseOp release) {
            variant_.add_steps()->set_release(buffers_[release.getBlock()].block());
          })
          .Case([&](plan::MoveOp move) {
            format::Move& step = *variant_.add_steps()->mutable_move();
            step.set_source(buffers_[move.getSource()].block());
            step.set_destination(buffers_[move.getDestination()].block());
          })
          .Case<plan::WeightsOp, plan::BlockOp, plan::PartOp, plan::LaunchOp, plan::RequireOp,
                plan::DefineOp, plan::AssignOp, plan::PlaceOp, plan::WhileOp, plan::ForOp,
                plan::CaseOp, plan::StartOp, plan::FinishOp>([&](auto typed) { Add(typed); });
    }
  }

 private:
  struct Kernel {
    uint32_t index = 0;
    Size scratch_bytes;
    bool is_open = false;
  };

  void SetSize(Size bytes, format::Buffer& buffer) {
    buffer.set_bytes(bytes.typical());
    buffer.clear_open_bytes();
    if (bytes.is_open()) buffer.set_open_bytes(expressions_.Add(bytes));
  }

  format::Buffer& Define(mlir::Value value) {
    format::Buffer& buffer = buffers_[value];
    SetSize(plan::SizeOf(value), buffer);
    return buffer;
  }

  uint32_t AddBlock(Size bytes, bool is_late, mlir::Location location) {
    format::Block& block = *variant_.add_blocks();
    block.set_bytes(expressions_.Add(bytes));
    block.set_is_late(is_late);
    if (is_late) block.set_node(modelc::Describe(location));
    return variant_.blocks_size() - 1;
  }

  void Add(plan::BlockOp op) {
    const uint32_t block = AddBlock(plan::SizeOf(op), op.getLate(), op.getLoc());
    for (mlir::Value below : op.getAbove())
      variant_.mutable_blocks(block)->add_above(buffers_[below].block());
    Define(op).set_block(block);
  }

  void Add(plan::RequireOp op) {
    format::Require& step = *variant_.add_steps()->mutable_require();
    step.set_size(expressions_.Add(op.getSize()));
    step.set_message(op.getMessage().str());
    step.set_node(modelc::Describe(op.getLoc()));
  }

  void Add(plan::DefineOp op) {
    format::Define& step = *variant_.add_steps()->mutable_define();
    step.set_symbol(expressions_.Define(op.getSymbol(), modelc::Describe(op.getLoc())));
    *step.mutable_source() = buffers_[op.getSource()];
  }

  void Add(plan::AssignOp op) {
    format::Assign& step = *variant_.add_steps()->mutable_assign();
    for (auto [symbol, size] : llvm::zip_equal(op.getSymbols(), op.getSizes())) {
      step.add_symbols(expressions_.Define(symbol, modelc::Describe(op.getLoc())));
      step.add_sizes(expressions_.Add(size));
    }
  }

  // A bounded output has the caller's memory from the start.
  void Add(plan::PlaceOp op) {
    const format::Buffer& buffer = buffers_[op.getBuffer()];
    if (buffer.has_block()) {
      variant_.add_steps()->set_place(buffer.block());
    } else if (variant_.outputs(buffer.output()).is_late()) {
      variant_.add_steps()->set_size_output(buffer.output());
    }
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

  // A part of a part has the offsets and the strides of both.
  void Add(plan::PartOp op) {
    llvm::SmallVector<plan::PartOp> nest = {op};
    while (auto outer = nest[0].getWhole().getDefiningOp<plan::PartOp>())
      nest.insert(nest.begin(), outer);
    const mlir::Value whole = nest[0].getWhole();
    const bool is_open = plan::SizeOf(whole).is_open() || llvm::any_of(nest, [](plan::PartOp each) {
                           return plan::SizeOf(each).is_open();
                         });
    format::Buffer buffer = buffers_[whole];
    format::Part& part = *buffer.mutable_part();
    part.set_whole_bytes(buffer.bytes());
    Size offset = 0;
    for (plan::PartOp each : nest) {
      offset += each.getOffset();
      format::Part::Stride& stride = *part.add_strides();
      *stride.mutable_count() = CountOf(each->getParentOfType<plan::ForOp>());
      if (is_open) {
        stride.set_open_bytes(expressions_.Add(each.getStride()));
      } else {
        stride.set_bytes(each.getStride().fixed());
      }
    }
    if (is_open) {
      part.set_open_offset(expressions_.Add(offset));
    } else {
      part.set_offset(offset.fixed());
    }
    SetSize(plan::SizeOf(op), buffer);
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

  // Open scratch memory that is not late lies above all other blocks, which the plan declares
  // first.
  uint32_t ScratchBlock(Size bytes, mlir::Location location) {
    if (graph::IsComputed(bytes)) return AddBlock(bytes, /*is_late=*/true, location);
    if (!ceiling_) {
      ceiling_ = AddBlock(0, /*is_late=*/false, location);
      for (uint32_t below = 0; below < *ceiling_; ++below) {
        if (!variant_.blocks(below).is_late()) variant_.mutable_blocks(*ceiling_)->add_above(below);
      }
    }
    const uint32_t block = AddBlock(bytes, /*is_late=*/false, location);
    variant_.mutable_blocks(block)->add_above(*ceiling_);
    return block;
  }

  void Add(plan::LaunchOp op) {
    const Kernel kernel = kernels_.lookup(op.getKernelAttr().getAttr());
    format::Buffer scratch;
    SetSize(kernel.scratch_bytes, scratch);
    if (kernel.scratch_bytes.is_open()) {
      scratch.set_block(ScratchBlock(kernel.scratch_bytes, op.getLoc()));
    } else {
      scratch.set_arena_offset(scratch_offset_);
    }
    const bool is_late = graph::IsComputed(kernel.scratch_bytes);
    if (is_late) variant_.add_steps()->set_place(scratch.block());
    format::Launch& launch = *variant_.add_steps()->mutable_launch();
    launch.set_kernel(kernel.index);
    for (mlir::Value buffer : op.getOperands()) *launch.add_buffers() = buffers_[buffer];
    if (kernel.scratch_bytes != 0) *launch.add_buffers() = scratch;
    launch.set_refusal(op.getRefusal().value_or("").str());
    AddNodes(op.getLoc(), launch);
    if (kernel.is_open) launch.set_location(modelc::Describe(op.getLoc()));
    if (is_late) variant_.add_steps()->set_release(scratch.block());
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
  ExpressionTable& expressions_;
  uint64_t scratch_offset_;          // All kernels share the end of the arena.
  std::optional<uint32_t> ceiling_;  // An empty block, above those of the plan.
  llvm::DenseMap<mlir::StringAttr, Kernel> kernels_;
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
  ExpressionTable expressions(manifest);
  for (Plan each : plans) {
    plan::ProgramOp program = *each.module.getOps<plan::ProgramOp>().begin();
    format::Variant& variant = *manifest.add_more_variants();
    variant.set_name(each.name);
    variant.set_arena_bytes(program.getArenaBytes());
    Serializer serializer(variant, weights, expressions);
    for (plan::KernelOp op : each.module.getOps<plan::KernelOp>()) {
      const int index = manifest.kernels_size();
      *manifest.add_kernels() = KernelEntry(op, code.kernels[index], expressions);
      serializer.AddKernel(op, index, code.kernels[index].scratch_bytes,
                           manifest.kernels(index).has_open());
    }
    serializer.AddSteps(*program.getBody());
    if (!serializer.ok()) return mlir::failure();
  }
  const bool is_sharded = manifest.devices() > 1 && !manifest.expressions().empty();
  if (is_sharded || expressions.is_too_deep()) {
    EmitUnsupported(mlir::ModuleOp(plans[0].module).getLoc())
        << (is_sharded ? "a model for several devices cannot have open sizes"
                       : "an open size has too long a formula")
        << ": compile the model for fixed sizes";
    return mlir::failure();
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
