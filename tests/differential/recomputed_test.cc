// Random training steps keep their results when as much as possible of them is computed twice.

#include <gtest/gtest.h>

#include "compiler/passes/passes.h"
#include "tests/differential/expectations.h"
#include "tests/differential/processors.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using mlir::Value;
using mlir::ValueRange;

// The CPU, but it recomputes as if it had less and less memory.
class CrampedTarget : public Target {
 public:
  std::string name() const override { return cpu_->name(); }
  std::string arch() const override { return cpu_->arch(); }
  std::string precision() const override { return cpu_->precision(); }

  Pipeline Passes() const override {
    Pipeline passes;
    for (const Pass& pass : cpu_->Passes()) {
      passes.push_back(pass);
      if (std::string_view(pass.name) != Rematerialize({}).name) continue;
      for (int64_t bytes = 1 << 15; bytes > 1000; bytes -= bytes / 8)
        passes.push_back(Rematerialize({.per_byte = 1, .per_launch = 1, .memory_bytes = bytes}));
    }
    return passes;
  }

  mlir::FailureOr<Code> Generate(llvm::ArrayRef<plan::KernelOp> kernels,
                                 const CodegenOptions& options) const override {
    return cpu_->Generate(kernels, options);
  }

 private:
  // Without fusion, a graph has many more temporaries.
  std::unique_ptr<Target> cpu_ = cpu::CreateTarget(Runnable("x86-64-v3", 1), {.fusion = false});
};

// Like a training step, it reads the values of a chain of layers again in reverse. Its first input
// is donated. Integers make every result exact.
void BuildRandomStep(uint32_t seed, TestModel& model) {
  using Values = graph::Builder::Values;
  constexpr int64_t kSide = 16;
  RandomTensors random(seed);
  graph::Builder& b = model.builder();
  auto input = [&](graph::ShapeRef shape, bool small) {
    return model.AddInput(random.RandomTensor(DType::kI32, shape, small));
  };
  const Value state = input({kSide, kSide}, false), ids = input({2, kSide}, true);
  const Value choice = input({}, true);
  auto layer = [&](Value x, Value y) {
    auto add = [&](ValueRange old, ValueRange fresh) { return Values{b.Add(old[0], fresh[0])}; };
    auto twice = [&](ValueRange s) { return Values{b.Compare(graph::Predicate::kLt, s[0], 2)}; };
    auto step = [&](ValueRange s) { return Values{b.Add(s[0], 1), b.Add(b.Mul(s[1], y), x)}; };
    auto branch = [&](size_t taken) { return Values{taken ? b.Sub(x, y) : y}; };
    switch (random.Between(0, 9)) {
      case 0:
        return b.Scatter(x, b.SliceDim(y, 0, 0, 2), ids, 0, {graph::kNoDim, 1}, add)[0];
      case 1:
        return b.While({b.SplatLike(0, choice), x}, twice, step)[1];
      case 2:
        return b.Case(choice, 2, branch)[0];
      case 3:
        return b.Dot(x, y, {{}, {}, {1}, {0}});
      case 4:
        return b.Transpose(b.Add(x, y), {1, 0});
      default:
        return b.Binary<graph::XorOp>(b.Mul(x, random.Between(3, 99)), y);
    }
  };
  std::vector<Value> kept = {state};
  for (int i = 0; i < 8; ++i) kept.push_back(layer(kept.back(), random.OneOf(kept)));
  Value gradient = kept.back();
  for (Value activation : llvm::reverse(kept)) gradient = b.Add(layer(gradient, activation), 1);
  model.Return({random.Chance(0.5) ? gradient : random.OneOf(kept), gradient});
  mlir::cast<mlir::func::FuncOp>(model.block().getParentOp())
      .setArgAttr(0, graph::kDonatedAttribute, b.op_builder().getI64IntegerAttr(0));
}

TEST(RecomputedTest, RandomStepsMatchTheInterpreter) {
  int with_clones = 0;
  for (uint32_t seed : Seeds(16)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    TestModel model;
    BuildRandomStep(seed, model);
    bool has_clones = false;
    auto look = [&](const std::string& name, std::string_view text) {
      if (name.ends_with("graph-overlap-collectives.mlir"))
        has_clones = llvm::StringRef(text).contains(kRecomputedAttribute);
    };
    ExpectAsInterpreted(model, model.Run(CrampedTarget(), /*threads=*/2, {.dump = look}));
    with_clones += has_clones;
  }
  EXPECT_GT(with_clones, 10);
}

}  // namespace
}  // namespace modelc
