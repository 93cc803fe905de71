// Every schedule that `modelc sweep` would time for a few small kernels, on the CUDA emulator and
// against the interpreter.

#include <gtest/gtest.h>

#include <set>

#include "backends/cuda/codegen/cuda_target.h"
#include "compiler/schedule_search.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::ShapeRef;
using mlir::Value;

// Another target, with one more step for each kernel once it has its schedule.
class Amended : public Target {
 public:
  Amended(const Target& target, std::function<void(plan::KernelOp)> step)
      : target_(target), step_(std::move(step)) {}

  std::string name() const override { return target_.name(); }
  std::string arch() const override { return target_.arch(); }
  std::string precision() const override { return target_.precision(); }
  Pipeline Passes() const override { return target_.Passes(); }
  mlir::FailureOr<Code> Generate(llvm::ArrayRef<plan::KernelOp> kernels,
                                 const CodegenOptions& options) const override {
    llvm::for_each(kernels, step_);
    return target_.Generate(kernels, options);
  }

 private:
  const Target& target_;
  std::function<void(plan::KernelOp)> step_;
};

struct Case {
  const char* name;
  const char* arch;
  Value (*build)(TestModel&);
  // Choices that some candidate must change.
  std::vector<std::string> varied;
  double error = 0;  // As a share of the largest element.
};

Value Input(TestModel& model, DType dtype, ShapeRef shape) {
  return model.AddInput(
      RandomTensors(model.inputs().size()).RandomTensor(dtype, shape, /*small=*/true));
}

Value Product(TestModel& model, DType dtype, int64_t rows, int64_t depth, int64_t columns) {
  const Value a = Input(model, dtype, {rows, depth}), b = Input(model, dtype, {depth, columns});
  return model.builder().Dot(a, b, {{}, {}, {1}, {0}}, {.widens = dtype != DType::kF32});
}

Value Convolution(TestModel& model) {
  Builder& b = model.builder();
  const Value image = b.Transpose(Input(model, DType::kF32, {1, 9, 8, 4}), {0, 3, 1, 2});
  const Value filter = b.Transpose(Input(model, DType::kF32, {3, 3, 4, 12}), {3, 2, 0, 1});
  return b.Transpose(b.Max(b.Conv(image, filter, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}), 0.0),
                     {0, 2, 3, 1});
}

Value Attention(TestModel& model, DType dtype) {
  Builder& b = model.builder();
  const graph::Summing summing{.widens = dtype != DType::kF32};
  const Value q = Input(model, dtype, {1, 136, 16}), k = Input(model, dtype, {1, 136, 16}),
              v = Input(model, dtype, {1, 136, 16});
  const Value scores = b.Mul(b.Dot(q, k, {{0}, {0}, {2}, {2}}, summing), 0.0625);
  auto spread = [&](Value rows) { return b.Broadcast(rows, graph::ShapeOf(scores), {0, 1}); };
  const Value powers =
      b.Unary<graph::ExpOp>(b.Sub(scores, spread(b.Reduce<graph::MaxOp>(scores, 2))));
  const Value shares = b.Div(powers, spread(b.Reduce<graph::AddOp>(powers, 2)));
  return b.Dot(b.Convert(shares, graph::ElementOf(v)), v, {{0}, {0}, {2}, {1}}, summing);
}

Value CentredRows(TestModel& model) {
  Builder& b = model.builder();
  const Value x = Input(model, DType::kF32, {5, 300});
  return b.Sub(x, b.Broadcast(b.Reduce<graph::AddOp>(x, 1), {5, 300}, 0));
}

Value DepthwiseFilterGradient(TestModel& model) {
  Builder& b = model.builder();
  const Value images = b.Transpose(Input(model, DType::kF32, {1, 35, 30, 2}), {0, 3, 1, 2});
  const Value gradients = b.Transpose(Input(model, DType::kF32, {35, 30, 1, 2}), {3, 2, 0, 1});
  return b.Transpose(b.Conv(images, gradients, {{1, 1}, {1, 1}, {1, 1}, {0, 0}}, 2), {0, 2, 3, 1});
}

std::vector<Case> Cases() {
  return {
      {"ProductOfHalves",
       "sm_90a",
       [](TestModel& model) { return Product(model, DType::kBF16, 40, 72, 72); },
       {"units", "tile_rows", "tile_columns", "steps_per_split", "stages"}},
      {"ProductByTma",
       "sm_90a+tma",
       [](TestModel& model) { return Product(model, DType::kBF16, 16, 16, 16); },
       {"loads", "tile_rows", "tile_columns", "stages"}},
      {"Convolution", "sm_80", Convolution, {"tile_rows", "steps_per_split", "stages", "band"}},
      {"AttentionOfHalves",
       "sm_90a",
       [](TestModel& model) { return Attention(model, DType::kBF16); },
       {"units"},
       1e-2},
      {"AttentionByWarps",
       "sm_80",
       [](TestModel& model) { return Attention(model, DType::kF16); },
       {},
       1e-3},
      {"Rows", "sm_80", CentredRows, {"lanes", "team_threads", "rounds_at_once"}},
      {"VectorByMatrix",
       "sm_80",
       [](TestModel& model) { return Product(model, DType::kF32, 1, 75, 36); },
       {"lanes", "team_threads", "rounds_at_once"}},
      {"Depthwise", "sm_80", DepthwiseFilterGradient, {"method", "strip", "taps_per_step"}},
  };
}

using CandidatesTest = testing::TestWithParam<Case>;

TEST_P(CandidatesTest, AllMatchTheInterpreter) {
  const Case& test = GetParam();
  TestModel model;
  model.Return(test.build(model));
  const auto gpu = cuda::CreateTarget(*cuda::Description::Of(test.arch), {});

  std::vector<std::pair<mlir::StringAttr, Candidate>> candidates;
  auto list = [&](plan::KernelOp kernel) {
    ScheduleSearch search(kernel, gpu->Passes());
    while (const std::optional<Candidate> next = search.Next())
      candidates.emplace_back(kernel.getSymNameAttr(), *next);
  };
  ASSERT_TRUE(model.Compile(Amended(*gpu, list)).ok());
  EXPECT_GT(candidates.size(), 1);
  RecordProperty("candidates", static_cast<int>(candidates.size()));

  std::set<std::string> varied;
  for (const auto& [name, candidate] : candidates) {
    std::string text;
    llvm::raw_string_ostream(text) << name << " with " << candidate.schedule;
    SCOPED_TRACE(text);
    varied.insert(candidate.changed.begin(), candidate.changed.end());
    const auto got = model.Run(Amended(*gpu, [&](plan::KernelOp kernel) {
      if (kernel.getSymNameAttr() == name) kernel.setScheduleAttr(candidate.schedule);
    }));
    if (test.error == 0) {
      ExpectAsInterpreted(model, got);
    } else {
      ExpectNearInterpreted(model, got, test.error);
    }
  }
  for (const std::string& choice : test.varied) EXPECT_TRUE(varied.contains(choice)) << choice;
}

INSTANTIATE_TEST_SUITE_P(Cuda, CandidatesTest, testing::ValuesIn(Cases()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace modelc
