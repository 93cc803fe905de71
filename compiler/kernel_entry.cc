#include "compiler/kernel_entry.h"

#include "compiler/constants.h"
#include "compiler/diagnostics.h"
#include "compiler/indexing/access.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

// "f32[1x64x56x56]", followed by "{d0, d2, d3, d1}" if it has a layout.
std::string TypeText(mlir::Type type) {
  auto tensor = mlir::cast<mlir::RankedTensorType>(type);
  std::string text = graph::IsOpen(tensor) ? NameOf(DTypeOf(tensor.getElementType())) +
                                                 graph::Show(graph::SizesOf(tensor))
                                           : SpecOf(type).ToString();
  if (!tensor.getEncoding()) return text;
  const graph::Layout layout = graph::LayoutOf(tensor);
  llvm::SmallVector<std::string> parts;
  for (int64_t dim : layout.order) parts.push_back("d" + std::to_string(dim));
  for (auto [dim, size] : llvm::zip(layout.tiled_dims, layout.tile_sizes)) {
    parts.push_back("d" + std::to_string(dim) + ":" + std::to_string(size));
  }
  return text + "{" + llvm::join(parts, ", ") + "}";
}

// Those of a bundle or a control fusion are the ops of its parts. Returns their flops.
Size AddOps(mlir::Block& body, format::Kernel& kernel) {
  Size flops = 0;
  for (mlir::Operation& op : body.without_terminator()) {
    if (!mlir::isa<graph::ConstantOp, graph::FusionOp>(op)) {
      kernel.add_ops(op.getName().stripDialect().str());
      flops += ExactFlopsOf(&op);
    }
    if (!mlir::isa<graph::FusionOp>(op) && !graph::IsControlFlow(&op)) continue;
    for (mlir::Region& region : op.getRegions()) flops += AddOps(region.front(), kernel);
  }
  return flops;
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

void AddPhases(const Code::Kernel& code, format::Kernel& kernel) {
  for (const Code::Phase& phase : code.phases) {
    format::Phase& added = *kernel.add_phases();
    added.set_work_items(phase.work_items.fixed());
    added.set_grain(phase.grain.fixed());
    added.set_cost(phase.cost);
  }
}

void DescribeOpen(const Code::Kernel& code, Size flops, ExpressionTable& expressions,
                  format::OpenKernel& open) {
  for (const Size size : code.sizes) open.add_sizes(expressions.Add(size));
  auto add_phase = [&](Size work_items, Size grain) {
    format::OpenKernel::Phase& added = *open.add_phases();
    added.set_work_items(expressions.Add(work_items));
    added.set_grain(expressions.Add(grain));
  };
  for (const Code::Phase& phase : code.phases) add_phase(phase.work_items, phase.grain);
  if (code.phases.empty()) add_phase(code.work_items, code.grain);
  open.set_flops(expressions.Add(flops));
}

}  // namespace

format::Kernel KernelEntry(plan::KernelOp op, const Code::Kernel& code,
                           ExpressionTable& expressions) {
  format::Kernel kernel;
  kernel.set_name(op.getSymName().str());
  kernel.set_entry(code.entry);
  kernel.set_work_items(code.work_items.typical());
  kernel.set_grain(std::max<int64_t>(code.grain.typical(), 1));
  const Size flops = AddOps(op.getBlock(), kernel);
  kernel.set_flops(flops.typical());
  if (!code.sizes.empty() || graph::HasOpenSizes(op)) {
    DescribeOpen(code, flops, expressions, *kernel.mutable_open());
  } else {
    AddPhases(code, kernel);
  }
  for (uint32_t input : code.steering_inputs) kernel.add_steering_inputs(input);
  kernel.set_emitter(stringifyFusionKind(op.getKind()).str());
  for (const mlir::NamedAttribute chosen : op.getScheduleAttr())
    Describe(chosen, *kernel.add_schedule());
  if (auto assertion = mlir::dyn_cast<graph::AssertOp>(op.getRoot())) {
    const std::string place = modelc::Describe(assertion.getLoc());
    kernel.set_assertion((place.empty() ? "" : place + ": ") + assertion.getMessage().str());
  }
  for (mlir::Type type : op.getBlock().getArgumentTypes()) kernel.add_input_types(TypeText(type));
  for (mlir::Type type : op.getYielded().getTypes()) kernel.add_output_types(TypeText(type));
  return kernel;
}

}  // namespace modelc
