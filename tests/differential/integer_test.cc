// Contractions of 8-bit integers must give the interpreter's very bits, on every target.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "compiler/constants.h"
#include "tests/differential/expectations.h"
#include "tests/differential/processors.h"
#include "tests/differential/random_contraction.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeRef;
using mlir::Value;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

class QuantisedGraph {
 public:
  QuantisedGraph(uint32_t seed, TestModel& model)
      : random_(seed), model_(model), builder_(model.builder()) {}

  void Build() {
    model_.Return(
        RandomContraction(random_, builder_, std::bind_front(&QuantisedGraph::Operand, this)));
  }

  // In i32. A quarter of the tensors have only extremes, whose sums would saturate 16 bits.
  Value Bytes(DType dtype, ShapeRef shape, bool is_constant) {
    const HostTensor tensor = HostTensor::Zeros({dtype, shape.vec()});
    const bool extremes = random_.Chance(0.25);
    const bool is_small = dtype == DType::kI8 && is_constant && random_.Chance(0.5);
    for (uint8_t& byte : tensor.elements<uint8_t>()) {
      byte = extremes ? random_.OneOf(std::array{0, 127, 128, 255}) : random_.Between(0, 255);
      if (is_small) byte = extremes ? random_.OneOf(std::array{-64, 64}) : random_.Between(-64, 64);
    }
    return builder_.Convert(is_constant ? builder_.Constant(ToAttribute(model_.context(), tensor))
                                        : model_.AddInput(tensor),
                            builder_.op_builder().getI32Type());
  }

 private:
  // Its zero point may vary along `dim`, and now and then along one that forbids narrowing.
  Value Operand(ShapeRef shape, int64_t dim, double constant_share) {
    DType dtype = random_.OneOf(std::array{DType::kI8, DType::kU8});
    const Value elements = Bytes(dtype, shape, random_.Chance(constant_share));
    if (random_.Chance(0.3)) return elements;
    if (random_.Chance(0.1)) dtype = dtype == DType::kI8 ? DType::kU8 : DType::kI8;
    if (random_.Chance(0.05)) dim = random_.Between(0, std::ssize(shape) - 1);
    const Shape dims = dim != graph::kNoDim && random_.Chance(0.5) ? Shape{dim} : Shape();
    Value zero = Bytes(dtype, graph::Pick(shape, dims), random_.Chance(0.6));
    if (random_.Chance(0.05)) zero = builder_.Mul(zero, 12345678);
    return builder_.Sub(elements, builder_.Broadcast(zero, shape, dims));
  }

  RandomTensors random_;
  TestModel& model_;
  graph::Builder& builder_;
};

void ExpectExact(uint32_t seed, const Target& target) {
  TestModel model;
  QuantisedGraph(seed, model).Build();
  SCOPED_TRACE("seed " + std::to_string(seed) + " on " + target.arch());
  ExpectAsInterpreted(model, model.Run(target));
}

TEST(IntegerTest, EveryInstructionSetIsExact) {
  constexpr const char* kArchs[] = {"x86-64-v3",      "x86-64-v3+vnni", "x86-64-v4",
                                    "x86-64-v4+vnni", "aarch64",        "aarch64+i8mm"};
  for (uint32_t seed : Seeds(240)) {
    const cpu::Description cpu = Runnable(kArchs[seed % std::size(kArchs)], seed);
    ExpectExact(seed, *cpu::CreateTarget(cpu, {.schedule_seed = ScheduleSeed(seed)}));
  }
}

TEST(IntegerTest, OtherTargetsAreExact) {
  for (uint32_t seed : Seeds(40)) {
    const TargetOptions options{.name = seed % 2 ? "tpu" : "cuda",
                                .schedule_seed = ScheduleSeed(seed)};
    ExpectExact(seed, **CreateTarget(options));
  }
}

struct Layer {
  explicit Layer(const TargetOptions& options, int64_t columns = 128) {
    TestModel model;
    QuantisedGraph graph(0, model);
    const Value x = graph.Bytes(DType::kU8, {12, 256}, false),
                w = graph.Bytes(DType::kU8, {256, columns}, true);
    model.Return(model.builder().Dot(x, w, {.lhs_contracting = {1}, .rhs_contracting = {0}}));
    auto dump = [&](const std::string& name, std::string_view text) {
      if (name.starts_with("dot") && name.ends_with(".s")) assembly = text;
    };
    manifest = model.Compile(**CreateTarget(options), {.dump = dump})->manifest();
  }

  std::string assembly;
  format::Manifest manifest;
};

TEST(IntegerTest, WeightsStayEightBits) {
  for (const char* target : {"cpu", "cuda", "tpu"}) {
    EXPECT_LT(Layer({.name = target}).manifest.weights().bytes(), 256 * 128 + 2048) << target;
  }
}

TEST(IntegerTest, EachInstructionSetHasItsInstructionAndRequiresIt) {
  for (const int64_t columns : {128, 3}) {
    for (const auto& [arch, instruction, feature] :
         {std::tuple("x86-64-v3", "vpmaddwd", "avx2"),
          {"x86-64-v4", "vpmaddwd", "avx512bw"},
          {"x86-64-v3+vnni", "{vex}\tvpdpbusd\t", "avxvnni"},
          {"x86-64-v4+vnni", "vpdpbusd\t", "avx512vnni"},
          {"aarch64", "smlal", "neon"},
          {"aarch64+i8mm", "usdot", "i8mm"}}) {
      const Layer layer({.arch = arch}, columns);
      EXPECT_THAT(layer.assembly, HasSubstr(instruction)) << arch;
      EXPECT_THAT(layer.manifest.required_features(), Contains(feature));
    }
  }
}

TEST(IntegerTest, OnlyWeightsThatCannotSaturateTakeTheFasterInstruction) {
  for (const int weight : {-65, -64, 64, 65}) {
    TestModel model;
    graph::Builder& b = model.builder();
    const mlir::Type i32 = b.op_builder().getI32Type();
    const HostTensor x = HostTensor::Zeros({DType::kU8, {6, 64}});
    std::ranges::fill(x.elements<uint8_t>(), 255);
    model.Return(b.Dot(b.Convert(model.AddInput(x), i32), b.Splat(weight, i32, {64, 16}),
                       {.lhs_contracting = {1}, .rhs_contracting = {0}}));
    std::atomic<bool> is_used = false;
    auto dump = [&](const std::string&, std::string_view text) {
      if (llvm::StringRef(text).contains("vpmaddubsw")) is_used = true;
    };
    ExpectAsInterpreted(model, model.Run(**CreateTarget({.arch = "x86-64-v3"}), 1, {.dump = dump}));
    EXPECT_EQ(is_used, std::abs(weight) <= 64);
  }
}

TEST(IntegerTest, OtherModelsDoNotRequireVnni) {
  TestModel model;
  const Value x = model.AddInput(HostTensor::Zeros({DType::kF32, {8, 8}}));
  model.Return(model.builder().Dot(x, x, {.lhs_contracting = {1}, .rhs_contracting = {0}}));
  EXPECT_THAT(
      model.Compile(**CreateTarget({.arch = "x86-64-v3+vnni"}))->manifest().required_features(),
      Not(Contains("avxvnni")));
}

}  // namespace
}  // namespace modelc
