// Compares the simulated TPU with the interpreter, on real chips and on odd and cramped ones.

#include <gtest/gtest.h>

#include "backends/tpu/codegen/tpu_target.h"
#include "compiler/constants.h"
#include "runtime/profiler.h"
#include "runtime/status_macros.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_graph.h"
#include "tests/differential/random_tensors.h"
#include "tools/cli/runner.h"

namespace modelc {
namespace {

using graph::Join;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;

// Most have so little VMEM that small tensors take several steps, or find no window at all.
std::unique_ptr<Target> RandomChip(uint32_t seed) {
  RandomTensors random(~seed);
  tpu::ChipFile file = *tpu::ChipFile::Of(random.OneOf(std::array{"v2", "v3", "v4", "v5p", "v6e"}));
  tpu::Chip& chip = file.chip;
  if (random.Chance(0.8)) {
    const Shape sides = {8, 24, 100, 128, 160};
    chip.set_cores(random.Between(1, 3));
    chip.set_matrix_units(random.Between(1, 4));
    chip.set_array_rows(random.OneOf(sides));
    chip.set_array_columns(random.OneOf(sides));
    chip.set_vmem_mib(random.OneOf(std::array{0.25, 0.25, 0.5, 1.0}));
    chip.set_dma_latency_ns(random.OneOf(Shape{0, 20, 500}));
  }
  const TargetOptions options{.precision = random.Chance(0.5) ? "f32" : "bf16",
                              .fusion = random.Chance(0.9),
                              .double_buffering = random.Chance(0.8)};
  return *tpu::CreateTarget(file, options);
}

struct Simulated {
  HostTensors outputs;
  int64_t cycles;
};

absl::StatusOr<Simulated> Simulate(TestModel& model, const Target& target, cli::Purpose purpose) {
  ASSIGN_OR_RETURN(Artifact artifact, model.Compile(target));
  ASSIGN_OR_RETURN(cli::Runner runner, cli::Runner::Open(std::move(artifact), 1, purpose));
  RETURN_IF_ERROR(runner.SetInputs(model.inputs()));
  Profiler profiler = Profiler::TotalsOnly(runner.manifest(), runner.simulation());
  RETURN_IF_ERROR(runner.Run(&profiler));
  return Simulated{runner.outputs(), profiler.Total().ticks};
}

// The values are the interpreter's, and the cycles are the same without them.
void ExpectRight(TestModel& model, uint32_t seed, const std::vector<bool>& exact = {}) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  const std::unique_ptr<Target> target = RandomChip(seed);
  const auto whole = Simulate(model, *target, cli::Purpose::kValues),
             timed = Simulate(model, *target, cli::Purpose::kTime);
  ASSERT_TRUE(whole.ok() && timed.ok()) << whole.status() << ", " << timed.status() << "\n"
                                        << model.ToString();
  ExpectAsInterpreted(model, whole->outputs, exact);
  EXPECT_EQ(timed->cycles, whole->cycles) << model.ToString();
}

// Graphs of one large op, whose tensors hold small integers.
class LargeOps : public RandomTensors {
 public:
  explicit LargeOps(uint32_t seed) : RandomTensors(seed), seed_(seed) {}

  int64_t Long() { return Chance(0.3) ? 128 * Between(1, 3) : Between(2, 400); }

  // In any order in memory.
  Value Operand(ShapeRef shape, DType dtype = DType::kF32) {
    const Shape order = Chance(0.4) ? Permutation(shape.size()) : graph::Sequence(0, shape.size());
    const HostTensor tensor = RandomTensor(dtype, graph::Pick(shape, order), /*small=*/true);
    return b().Transpose(
        Chance(0.2) ? b().Constant(ToAttribute(model_.context(), tensor)) : model_.AddInput(tensor),
        graph::InversePermutation(order));
  }

  Value Starts(int64_t count, int64_t limit) {
    const HostTensor starts = HostTensor::Zeros({DType::kI32, {count}});
    for (int32_t& start : starts.elements<int32_t>()) start = Between(-1, limit);
    return model_.AddInput(starts);
  }

  // With a bias, a residual, or a reshape that joins or splits the axes of its tiles.
  void CheckWithEpilogue(Value x) {
    const Shape shape(ShapeOf(x));
    if (Chance(0.5))
      x = b().Max(b().Add(x, b().Convert(Operand(shape.back()), graph::ElementOf(x))), 0.0);
    if (Chance(0.3)) x = b().Sub(x, Operand(shape, DTypeOf(x)));
    if (Chance(0.2)) x = b().Reshape(x, Join(shape[0] * shape[1], ShapeRef(shape).drop_front(2)));
    if (const ShapeRef now = ShapeOf(x); now.back() % 4 == 0 && Chance(0.3))
      x = b().Reshape(x, Join(now.drop_back(), 4, now.back() / 4));
    if (const int64_t rank = graph::RankOf(x); Chance(0.3) && DTypeOf(x) == DType::kF32) {
      x = b().Dot(x, Operand({ShapeOf(x).back(), 3}), {{}, {}, {rank - 1}, {0}}, {.highest = true});
    }
    Check(x);
  }

  void Check(Value result) {
    model_.Return(result);
    ExpectRight(model_, seed_);
  }

  graph::Builder& b() { return model_.builder(); }

 private:
  uint32_t seed_;
  TestModel model_;
};

TEST(TpuTest, RandomGraphs) {
  for (uint32_t seed : Seeds(1500)) {
    TestModel model;
    ExpectRight(model, seed, BuildRandomGraph(seed, model, /*has_f64=*/false));
  }
}

TEST(TpuTest, LargeProducts) {
  for (uint32_t seed : Seeds(100)) {
    LargeOps ops(seed);
    const DType dtype =
        ops.OneOf(std::array{DType::kF32, DType::kF32, DType::kBF16, DType::kF16, DType::kI32});
    const int64_t batch = ops.Between(1, 3), depth = ops.Long(), shared = ops.Chance(0.5);
    const Value a = ops.Operand({batch, ops.Long(), depth}, dtype);
    const Value b = ops.Operand(Join(Shape(shared ? 0 : 1, batch), depth, ops.Long()), dtype);
    ops.CheckWithEpilogue(ops.b().Dot(
        a, b, shared ? graph::DotDims{{}, {}, {2}, {0}} : graph::DotDims{{0}, {0}, {2}, {1}},
        {.widens = SizeOf(dtype) == 2}));
  }
}

TEST(TpuTest, LargeConvolutions) {
  for (uint32_t seed : Seeds(100)) {
    LargeOps ops(seed);
    const bool is_gradient = ops.Chance(0.25);
    const int64_t groups = ops.Chance(0.7) ? 1 : ops.Between(2, 3), side = ops.Between(5, 20);
    const int64_t channels = ops.Between(1, is_gradient ? 20 : 200 / groups),
                  taps = is_gradient ? side - 2 : ops.Between(1, 3);
    const Value image =
        ops.Operand({ops.Between(1, is_gradient ? 150 : 9), groups * channels, side, side + 1});
    const Value kernel = ops.Operand({groups * ops.Between(1, 200 / groups), channels, taps, taps});
    auto each = [&](int64_t low, int64_t high) {
      return Shape{ops.Between(low, high), ops.Between(low, high)};
    };
    ops.CheckWithEpilogue(ops.b().Conv(
        image, kernel, {each(1, 2), each(1, is_gradient ? 1 : 2), each(0, 2), each(0, 2)}, groups));
  }
}

TEST(TpuTest, TablesLargerThanVmem) {
  for (uint32_t seed : Seeds(40)) {
    LargeOps ops(seed);
    graph::Builder& b = ops.b();
    const int64_t rows = 2000, width = ops.Long(), count = ops.Long();
    const Value table = ops.Operand({rows, width}),
                ids = b.Broadcast(ops.Starts(count, rows), {count, width}, 0);
    if (seed % 2 == 0) {
      ops.Check(b.Gather(table, ids, 0, {graph::kNoDim, 1}));
      continue;
    }
    auto add = [&](mlir::ValueRange old, mlir::ValueRange fresh) {
      return graph::Builder::Values{b.Add(old[0], fresh[0])};
    };
    ops.Check(b.Scatter(table, ops.Operand({count, width}), ids, 0, {graph::kNoDim, 1}, add)[0]);
  }
}

TEST(TpuTest, LongScansAndReductions) {
  for (uint32_t seed : Seeds(60)) {
    LargeOps ops(seed);
    graph::Builder& b = ops.b();
    const Value x = ops.Operand({ops.Between(1, 40), ops.Between(3000, 9000)});
    if (seed % 2 == 0) {
      ops.Check(b.Sub(x, b.Broadcast(b.Reduce<graph::AddOp>(x, 1), ShapeOf(x), 0)));
      continue;
    }
    auto add = [&](mlir::ValueRange sum, mlir::ValueRange next) {
      return graph::Builder::Values{b.Add(sum[0], next[0])};
    };
    ops.Check(b.Scan(x, b.Splat(0, graph::ElementOf(x)), 1, add)[0]);
  }
}

}  // namespace
}  // namespace modelc
