#include "tests/differential/assembly.h"

#include <mutex>

#include "llvm/ADT/StringExtras.h"

namespace modelc {

CompiledLayer::CompiledLayer(const TargetOptions& options, bool is_convolution, DType dtype,
                             graph::Summing summing) {
  TestModel model;
  graph::Builder& builder = model.builder();
  auto operand = [&](const std::vector<int64_t>& shape) {
    const mlir::Value input = model.AddInput(HostTensor::Zeros({dtype, shape}));
    return IsFloat(dtype) ? input : builder.Convert(input, builder.op_builder().getI32Type());
  };
  if (is_convolution) {
    const mlir::Value image = operand({1, 128, 28, 28}), kernel = operand({128, 128, 3, 3});
    model.Return(builder.Conv(image, kernel, {{2, 2}, {1, 1}, {1, 1}, {1, 1}}, 1, summing));
  } else {
    const mlir::Value lhs = operand({384, 768}), rhs = operand({768, 768});
    model.Return(builder.Dot(lhs, rhs, {.lhs_contracting = {1}, .rhs_contracting = {0}}, summing));
  }
  std::mutex dumping;
  auto dump = [&](const std::string& name, std::string_view text) {
    const std::lock_guard lock(dumping);
    if (name.ends_with(".s")) assembly += text;
  };
  const Artifact artifact = model.Compile(**CreateTarget(options), {.dump = dump}).value();
  llvm::append_range(features, artifact.manifest().required_features());
}

std::string CompiledLayer::LoopOf(llvm::StringRef instruction) const {
  llvm::StringRef best;
  for (const llvm::StringRef block : llvm::split(assembly, "\n.LBB")) {
    const size_t end = block.find(".LBB" + block.split(':').first.str() + "\n");
    if (end != llvm::StringRef::npos &&
        block.take_front(end).count(instruction) > best.count(instruction)) {
      best = block.take_front(end);
    }
  }
  return best.str();
}

}  // namespace modelc
