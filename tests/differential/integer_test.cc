// Contractions of 8-bit integers must give the interpreter's very bits, on every target.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cpu/codegen/cpu_target.h"
#include "backends/cpu/host_features.h"
#include "compiler/constants.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Join;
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

  void Build() { model_.Return(random_.Chance(0.5) ? Dot() : Conv()); }

  // In i32. A quarter of the tensors have only extremes, whose sums would saturate 16 bits.
  Value Bytes(DType dtype, ShapeRef shape, bool is_constant) {
    const HostTensor tensor = HostTensor::Zeros({dtype, shape.vec()});
    const bool extremes = random_.Chance(0.25);
    for (uint8_t& byte : tensor.elements<uint8_t>()) {
      byte = extremes ? random_.OneOf(std::array{0, 127, 128, 255}) : random_.Between(0, 255);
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

  Value Dot() {
    const Shape batch(random_.Between(0, 1), random_.Between(1, 3));
    Shape depth(random_.Chance(0.2) ? 1 : 0, random_.Between(1, 5));
    depth.push_back(random_.OneOf(std::array{1, 2, 3, 4, 7, 16, 33, 64, 300, 1024}));
    graph::DotDims dims;
    auto side = [&](int64_t lines, double constant_share, Shape& batch_dims, Shape& depth_dims) {
      const Shape shape = Join(batch, lines, depth), order = random_.Permutation(std::ssize(shape));
      const Shape places = graph::InversePermutation(order);
      batch_dims = Shape(ShapeRef(places).take_front(batch.size()));
      depth_dims = Shape(ShapeRef(places).take_back(depth.size()));
      return random_.Chance(0.3)
                 ? builder_.Transpose(Operand(shape, std::ssize(batch), constant_share), order)
                 : Operand(graph::Pick(shape, order), places[batch.size()], constant_share);
    };
    const Value lhs = side(random_.Between(1, 20), 0.1, dims.lhs_batch, dims.lhs_contracting);
    const Value rhs = side(random_.OneOf(std::array{1, 2, 7, 16, 17, 40, 64, 97}), 0.7,
                           dims.rhs_batch, dims.rhs_contracting);
    return builder_.Dot(lhs, rhs, dims);
  }

  Value Conv() {
    const int64_t groups = random_.OneOf(std::array{1, 1, 2, 3});
    const int64_t channels = random_.OneOf(std::array{1, 2, 3, 4, 6, 16, 35});
    Shape image = {random_.Between(1, 2), groups * channels};
    Shape kernel = {groups * random_.OneOf(std::array{1, 2, 5, 16, 24, 70}), channels};
    graph::Sliding sliding;
    for (int64_t left = random_.Between(1, 2); left > 0; --left) {
      image.push_back(random_.Between(7, 12));
      kernel.push_back(random_.Between(1, 3));
      sliding.strides.push_back(random_.Between(1, 2));
      sliding.dilations.push_back(random_.Between(1, 2));
      sliding.low.push_back(random_.Between(-1, 2));
      sliding.high.push_back(random_.Between(-1, 2));
    }
    const Value input = Operand(image, graph::kNoDim, 0);
    return builder_.Conv(input, Operand(kernel, 0, 0.8), sliding, groups);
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

// What the host cannot run keeps its packing and its tiles, with its products spelled out.
TEST(IntegerTest, EveryInstructionSetIsExact) {
  constexpr const char* kArchs[] = {"x86-64-v3", "x86-64-v3+vnni", "x86-64-v4", "x86-64-v4+vnni"};
  for (uint32_t seed : Seeds(160)) {
    cpu::Description cpu = *cpu::Description::Of(kArchs[seed % 4]);
    if (!llvm::all_of(cpu.features, cpu::HostHas) ||
        (!cpu.vnni.empty() && !cpu::HostHas(cpu.vnni))) {
      cpu.features = cpu::Description::Of("x86-64-v3")->features;
      cpu.spells_out_products = true;
    }
    if (seed % 3 == 1) cpu.l2_bytes = 4096;
    ExpectExact(seed, *cpu::CreateTarget(cpu));
  }
}

TEST(IntegerTest, OtherTargetsAreExact) {
  for (uint32_t seed : Seeds(40))
    ExpectExact(seed, **CreateTarget({.name = seed % 2 ? "tpu" : "cuda"}));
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
          {"x86-64-v4+vnni", "vpdpbusd\t", "avx512vnni"}}) {
      const Layer layer({.arch = arch}, columns);
      EXPECT_THAT(layer.assembly, HasSubstr(instruction)) << arch;
      EXPECT_THAT(layer.manifest.required_features(), Contains(feature));
    }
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
