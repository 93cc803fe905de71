#include "backends/cpu/codegen/kernel.h"

#include <cmath>

#include "backends/cpu/codegen/blocks.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "mlir/IR/Matchers.h"
#include "runtime/device.h"

namespace modelc::cpu {
namespace {

using Parameter = KernelBuilder::Parameter;

enum : uint8_t { kBuffers, kBegin, kEnd, kStatus };

// No processor here divides vectors of integers. A quotient of floats with enough bits lies between
// the same two whole numbers as the exact one.
Val DivideAsFloats(graph::Opcode opcode, Val a, Val b) {
  const DType floats = a.bits() <= 16 ? DType::kF32 : DType::kF64;
  const Val is_zero = Equal(b, 0);
  Val is_special = is_zero;
  // The lowest integer over -1 gives itself.
  if (!IsUnsigned(a.dtype))
    is_special = is_special | (Equal(b, -1) & Equal(a, uint64_t{1} << (a.bits() - 1)));
  const Val divisor = Select(is_special, 1, b);
  const Val quotient = Cast(Cast(a, floats) / Cast(divisor, floats), a.dtype);
  return opcode == graph::Opcode::kDiv ? Select(is_zero, -1, quotient)
                                       : Select(is_zero, a, a - quotient * divisor);
}

}  // namespace

std::optional<Val> CpuBuilder::Native(graph::Opcode opcode, const Vals& operands, DType dtype) {
  // LLVM turns a division by a constant into a multiplication.
  if ((opcode == graph::Opcode::kDiv || opcode == graph::Opcode::kRem) && !IsFloat(dtype) &&
      SizeOf(dtype) <= 4 && std::max(operands[0].lanes(), operands[1].lanes()) > 1 &&
      !mlir::matchPattern(operands[1].value, mlir::m_Constant())) {
    return DivideAsFloats(opcode, operands[0], operands[1]);
  }
  if (opcode != graph::Opcode::kMax || !IsFloat(dtype)) return std::nullopt;
  for (int side = 0; side < 2; ++side) {
    const Val other = operands[1 - side];
    if (mlir::matchPattern(operands[side].value, mlir::m_PosZeroFloat()))
      return Select(other <= 0, 0, other);
  }
  return std::nullopt;
}

Kernel::Kernel(plan::KernelOp op, uint32_t index, const Description& cpu, const Schedule& schedule)
    : op_(op),
      cpu_(cpu),
      builder_(
          mlir::UnknownLoc::get(op.getContext()), op.getSymName(),
          {Parameter::kPointer, Parameter::kInteger, Parameter::kInteger, Parameter::kPointer}),
      sizes_(op, builder_),
      indices_(builder_),
      memory_(
          body(),
          [&](size_t slot, DType dtype) {
            return builder_.LoadPointer(builder_.PointerParameter(kBuffers, DType::kU64), slot,
                                        dtype);
          },
          builder_.PointerParameter(kStatus, DType::kU32), AssertionStatus(index)),
      lanes_(NativeLanes(body(), cpu)),
      streams_(StreamsOf(memory_, builder_, schedule.streamed_results, cpu)),
      launch_{.work_items = 0, .sizes = sizes_.symbols()} {
  indices_.UseMasksFrom(cpu.LeastMaskedBytes());
}

void Kernel::PrefetchEpilogue(mlir::Value source, PointRef point) {
  auto prefetch = [&](Pointer memory, const Access& access) {
    const Index offset = OffsetOf(access);
    if (offset.ConsecutiveFrom() && indices_.IsBound(offset) &&
        SurelyAtMost(graph::ElementCount(source), graph::ElementCount(access.value)))
      PrefetchLines(indices_, memory, offset);
  };
  const Point moved = EpiloguePoint(source, point);
  for (const Access& access : TraceAccesses(body(), moved, indices_.space())) {
    if (!access.value.getDefiningOp()) prefetch(MemoryOf(access.value), access);
  }
  for (auto [memory, streams] : llvm::zip(results(), streams_)) {
    auto fetch = [&] { prefetch(memory, {DomainOf(body()), moved}); };
    if (!streams) {
      fetch();
    } else if (graph::IsOpen(source)) {
      builder_.When(~*streams, fetch);
    }
  }
}

Kernel::Cost Kernel::CostOfBody(Size items) {
  Size elements = graph::ElementCount(DomainOf(body()));
  for (graph::ReduceOp reduce : body().getOps<graph::ReduceOp>())
    elements += graph::ElementCount(reduce.getInputs()[0]);
  return {TotalCost(body()), elements / items};
}

void Kernel::ForEachItem(SizesRef shape, Cost cost, llvm::function_ref<void(PointRef)> body) {
  const Size count = graph::Product(shape);
  EmitItems(count, cost, [&](Val begin, Val end) {
    indices_.For(begin, end, count, [&](const Index& item) { body(Delinearize(item, shape)); });
  });
}

void Kernel::ForEachRange(SizesRef shape, Cost cost,
                          llvm::function_ref<void(PointRef, Val, Val)> body) {
  const Size length = shape.back(), ranges = graph::Product(shape.drop_back());
  EmitItems(ranges * length, cost, [&](Val begin, Val end) {
    if (ranges == 1 && length.is_open()) return body(Point(shape.size() - 1), begin, end);
    const Val last = Select(begin < end, (end + (length - 1)) / length, 0);
    indices_.For(begin / length, last, ranges, [&](const Index& range) {
      const Val first = indices_.Emit(range * length);
      const Point outer = Delinearize(range, shape.drop_back());
      if (length == 1) return body(outer, first.Like(0), first.Like(1));
      body(outer, Max(begin - first, 0), Min(end - first, length));
    });
  });
}

Size Kernel::GrainOf(Size items, Cost cost) const {
  const double share = cpu_.grain_cost / std::max(cost.typical, 1.0);
  if (items.is_fixed() && cost.per_item.is_fixed())
    return static_cast<int64_t>(std::ceil(std::min(share, 1.0) * items.fixed()));
  // The cost of a grain, in the units of `per_item`.
  const double worth = share * items.typical() * std::max<int64_t>(cost.per_item.typical(), 1);
  const auto units = static_cast<int64_t>(std::clamp<double>(worth, 1, graph::kMaxElements));
  return (units - 1) / MaxSize(cost.per_item, 1) + 1;
}

void Kernel::EmitItems(Size count, Cost cost, llvm::function_ref<void(Val, Val)> loop) {
  launch_.work_items = count;
  launch_.grain = GrainOf(count, cost);
  loop(builder_.IntegerParameter(kBegin), builder_.IntegerParameter(kEnd));
  const auto flags =
      llvm::filter_to_vector(streams_, [](const auto& flag) { return flag.has_value(); });
  if (flags.empty()) return;
  if (!graph::IsOpen(DomainOf(body()))) return builder_.Fence();
  Val has_streamed = builder_.Zero(DType::kBool);
  for (const std::optional<Val>& flag : flags) has_streamed = has_streamed | *flag;
  builder_.When(has_streamed, [&] { builder_.Fence(); });
}

void Kernel::AddPhases(int64_t rounds, Size items, Cost cost,
                       llvm::function_ref<void(Val round, Val begin, Val end)> body) {
  const Size count = rounds * items;
  auto own = [&](int parameter) {
    return Min(Max(builder_.IntegerParameter(parameter) - launch_.work_items, 0), count);
  };
  const Val begin = own(kBegin), end = own(kEnd);
  builder_.When(begin < end, [&] {
    if (rounds == 1 && items.is_open()) return body(begin.Like(0), begin, end);
    builder_.For(begin / items, (end - 1) / items + 1, {}, [&](Val round, const Vals& none) {
      body(round, Max(begin - round * items, 0), Min(end - round * items, items));
      return none;
    });
  });
  launch_.phases.insert(launch_.phases.end(), rounds,
                        {items, GrainOf(items, cost), cost.typical / cpu_.grain_cost});
  launch_.work_items += count;
  launch_.grain = launch_.phases.front().grain;
}

void Kernel::AddPhase(Size items, Cost cost, llvm::function_ref<void(const Index&)> body) {
  AddPhases(1, items, cost,
            [&](Val, Val begin, Val end) { indices_.For(begin, end, items, body); });
}

Pointer Kernel::AllocateScratch(DType dtype, Size count) {
  const Pointer bytes =
      builder_.LoadPointer(builder_.PointerParameter(kBuffers, DType::kU64),
                           memory_.arguments.size() + memory_.results.size(), DType::kU8);
  const Pointer start = builder_.Advance(bytes, builder_.Emit(launch_.scratch_bytes));
  launch_.scratch_bytes += RoundUp(count * SizeOf(dtype), kCacheLineBytes);
  if (launch_.scratch_bytes != 0) sizes_.LeaveSlotForScratch();
  return {start.address, dtype};
}

// Each version numbers its work items from 0, since the other one then has none.
void Kernel::IfLess(Size a, Size b, llvm::function_ref<void()> if_less,
                    llvm::function_ref<void()> otherwise) {
  if (SurelyLess(a, b)) return if_less();
  if (SurelyAtMost(b, a)) return otherwise();
  const Code::Kernel before = launch_;
  Code::Kernel first, second;
  auto emit = [&](llvm::function_ref<void()> version, Code::Kernel& own) {
    version();
    own = std::exchange(launch_, before);
  };
  builder_.When(
      builder_.Emit(a) < b, [&] { emit(if_less, first); }, [&] { emit(otherwise, second); });

  auto either = [&](Size yes, Size no) { return modelc::IfLess(a, b, yes, no); };
  launch_.work_items = either(first.work_items, second.work_items);
  launch_.grain = MaxSize(either(first.grain, second.grain), 1);
  launch_.scratch_bytes = either(first.scratch_bytes, second.scratch_bytes);
  if (first.phases.empty() && second.phases.empty()) return;
  for (Code::Kernel* version : {&first, &second}) {
    if (version->phases.empty()) version->phases = {{version->work_items, version->grain}};
    for (Code::Phase phase : version->phases) {
      phase.work_items =
          version == &first ? either(phase.work_items, 0) : either(0, phase.work_items);
      launch_.phases.push_back(phase);
    }
  }
}

}  // namespace modelc::cpu
