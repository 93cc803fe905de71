#include "backends/cpu/codegen/sort_schedule.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/near_choice.h"

namespace modelc::cpu {
namespace {

using Method = SortSchedule::Method;

constexpr llvm::StringRef kMethodNames[] = {"network", "selection", "radix", "merge"};
// What one work item may keep of a selection, and may walk in each lane of a network.
constexpr int64_t kMostSelected = 1 << 16, kLongestInNetwork = 1 << 16;
// Of an open length, a network takes rows up to the first. Other methods are chosen for the second,
// and for the third where threads share a row.
constexpr int64_t kShortRow = 256, kMediumRow = 4096, kLongRow = 1 << 20;
// With 11 bits, a word takes three passes, and the lines that a pass writes to still fit level 2.
constexpr int kLeastDigitBits = 4, kMostDigitBits = 11;

double ComparisonCost(graph::SortOp sort, const SortRecords& records) {
  const double fields = records.fields().size();
  if (records.has_words()) return fields == 1 ? 1 : 4 * fields;
  double cost = 4 * fields;
  for (mlir::Operation& op : sort.getComparator().front().without_terminator())
    cost += ElementCost(&op);
  return cost;
}

// Gives 0 if the method cannot do this sort.
int MostLanes(const SortShape& shape, Method method, int native_lanes, int64_t stack_bytes) {
  auto up_to = [](int64_t most) { return static_cast<int>(llvm::bit_floor<uint64_t>(most)); };
  const int64_t length = shape.length.most();
  switch (method) {
    case Method::kNetwork: {
      if (length > kLongestInNetwork) return 0;
      const int64_t fit =
          shape.FitsRegisters() ? native_lanes : stack_bytes / (length * shape.records.bytes());
      return up_to(std::min<int64_t>({native_lanes, shape.rows.size.most(), fit}));
    }
    case Method::kSelection:
      if (shape.count == shape.length || shape.count.least() > kMostSelected) return 0;
      return up_to(std::min<int64_t>(4 * native_lanes, length));
    case Method::kRadix:
      if (!shape.records.has_words()) return 0;
      [[fallthrough]];
    case Method::kMerge:
      return up_to(std::min<int64_t>(native_lanes, length));
  }
}

int BestDigitBits(const SortShape& shape, SortSchedule schedule) {
  auto cycles = [&](int bits) {
    schedule.digit_bits = bits;
    return shape.Cycles(schedule);
  };
  return std::ranges::min(std::views::iota(kLeastDigitBits, kMostDigitBits + 1), {}, cycles);
}

// A shorter part would spend much of its time on offsets, or on finding a threshold of its own.
int64_t ShortestPart(Method method) {
  return method == Method::kMerge ? 4096 : method == Method::kRadix ? 16384 : 32768;
}

// How many parts of at least `shortest` elements it takes to keep the threads busy.
Size PartsForThreads(const SortShape& shape, Method method, int64_t shortest,
                     const Description& cpu) {
  // At the best `shortest`, a selection drops 255 of every 256 elements.
  const Size least = method == Method::kSelection
                         ? MaxSize(shortest, std::max<int64_t>(shortest / 128, 1) * shape.count)
                         : shortest;
  return MinSize(CeilDiv(cpu.many_threads, shape.rows.size), shape.length / least);
}

int64_t ChooseParts(const SortShape& shape, Method method, const Description& cpu,
                    Chooser& chooser) {
  const int64_t length = shape.length.fixed();
  const int64_t least = llvm::bit_ceil<uint64_t>(llvm::divideCeil(length, kMostSortedAtOnce));
  const int64_t most = std::min(
      cpu.many_threads, method == Method::kSelection ? length / shape.count.fixed() : length);
  return ChooseNear(chooser, "parts", LegalValues::Doublings(least, most),
                    PartsForThreads(shape, method, ShortestPart(method), cpu).fixed());
}

// Gives no lanes if the method cannot do this sort.
SortSchedule BestWith(const SortShape& shape, Method method, int native_lanes,
                      int64_t stack_bytes) {
  SortSchedule schedule{.method = method,
                        .lanes = MostLanes(shape, method, native_lanes, stack_bytes)};
  if (schedule.lanes > 0 && method == Method::kRadix)
    schedule.digit_bits = BestDigitBits(shape, schedule);
  return schedule;
}

// Chooses a method and its lanes.
SortSchedule ChooseAmong(llvm::ArrayRef<Method> methods, const SortShape& shape, int native_lanes,
                         Chooser& chooser) {
  llvm::SmallVector<SortSchedule> legal;
  for (const Method method : methods) {
    const SortSchedule schedule = BestWith(shape, method, native_lanes, kSortStackBytes);
    if (schedule.lanes > 0) legal.push_back(schedule);
  }
  auto name_of = [](const SortSchedule& each) {
    return kMethodNames[static_cast<int>(each.method)];
  };
  auto cycles = [&](const SortSchedule& each) { return shape.Cycles(each); };
  const llvm::StringRef name = chooser.Word("method", llvm::map_to_vector(legal, name_of),
                                            name_of(std::ranges::min(legal, {}, cycles)));

  SortSchedule schedule = *std::ranges::find(legal, name, name_of);
  schedule.lanes =
      chooser.Number("lanes", LegalValues::Doublings(1, schedule.lanes), schedule.lanes);
  return schedule;
}

int ChooseDigitBits(llvm::StringRef name, const SortShape& shape, const SortSchedule& schedule,
                    Chooser& chooser) {
  if (schedule.method != Method::kRadix) return schedule.digit_bits;
  return chooser.Number(name, LegalValues::Range(kLeastDigitBits, kMostDigitBits),
                        BestDigitBits(shape, schedule));
}

// The same sort, if its rows had this fixed length in place of an open one.
SortShape WithLength(graph::SortOp sort, int64_t length) {
  SortShape shape(sort);
  if (shape.length.is_fixed()) return shape;
  const bool takes_all = shape.count == shape.length;
  shape.length = std::min(length, shape.length.most());
  if (takes_all) shape.count = shape.length;
  return shape;
}

// Up to where the network beats `other`, and fits the stack.
void ChooseNetwork(graph::SortOp sort, const SortSchedule& other, int native_lanes,
                   OpenSortSchedule& schedule, Chooser& chooser) {
  const int64_t fitting = kOpenSortStackBytes / (native_lanes * SortRecords(sort).bytes());
  SortShape shape = WithLength(sort, std::clamp<int64_t>(fitting, 1, kShortRow));
  if (SortShape(sort).count.is_open()) shape.count = SortShape(sort).count;
  SortSchedule network = BestWith(shape, Method::kNetwork, native_lanes, kOpenSortStackBytes);
  const int64_t length = shape.length.fixed();
  if (network.lanes == 0 || shape.count.least() > length) return;
  const bool is_faster = shape.Cycles(network) <= shape.Cycles(other);
  schedule.longest_in_network =
      chooser.Number("longest_in_network", LegalValues::OneOf({0, length}), is_faster ? length : 0);
  if (schedule.longest_in_network > 0) schedule.network = network;
}

}  // namespace

SortShape::SortShape(graph::SortOp sort)
    : records(sort),
      rows(LoopRun::Across(sort.getType(), sort.getDim())),
      length(graph::SizesOf(sort.getKeys()[0])[sort.getDim()]),
      count(graph::SizesOf(sort)[sort.getDim()]),
      comparison_cost(ComparisonCost(sort, records)) {}

bool SortShape::FitsRegisters() const {
  constexpr int64_t kMostBytes = 64;
  return count.is_fixed() && count.fixed() * records.bytes() <= kMostBytes;
}

double SortShape::Cycles(const SortSchedule& schedule) const {
  const double n = length.typical(), k = std::min(count.typical(), length.typical());
  const double merge_step = 9 + comparison_cost;  // Each waits for the one before it.
  switch (schedule.method) {
    case Method::kNetwork: {
      const double exchanges = FitsRegisters() ? k / 2 : std::pow(std::log2(n), 2) / 4;
      const double each = (2 + comparison_cost) * std::max(1.0 / schedule.lanes, 0.15);
      return n * (2 + exchanges * each) + 4 * k;
    }
    case Method::kSelection: {
      const double candidates = std::min(std::max(k, 8.0) * std::log2(2 * n / k), n);
      return 200 + n * (2 + comparison_cost) / 16 + candidates * (35 + 6 * comparison_cost) +
             k * std::log2(k) * merge_step;
    }
    case Method::kRadix: {
      double cycles = 0;
      for (const RadixPass& pass : RadixPasses(records, schedule.digit_bits))
        cycles += 7 * n + 3.0 * schedule.parts.typical() * pass.digits() + 50;
      return cycles;
    }
    case Method::kMerge:
      return n * (2 + std::log2(n) * merge_step);
  }
}

SortSchedule ChooseForSort(graph::SortOp sort, int native_lanes, const Description& cpu,
                           Chooser& chooser) {
  const SortShape shape(sort);
  SortSchedule schedule =
      ChooseAmong({Method::kNetwork, Method::kSelection, Method::kRadix, Method::kMerge}, shape,
                  native_lanes, chooser);
  if (schedule.method != Method::kNetwork)
    schedule.parts = ChooseParts(shape, schedule.method, cpu, chooser);
  schedule.digit_bits = ChooseDigitBits("digit_bits", shape, schedule, chooser);
  return schedule;
}

OpenSortSchedule ChooseForOpenSort(graph::SortOp sort, int native_lanes, const Description& cpu,
                                   Chooser& chooser) {
  const SortShape shape(sort);
  const int64_t likely = shape.count == shape.length ? 0 : 16 * shape.count.typical();
  const SortShape medium = WithLength(sort, std::max(kMediumRow, likely));
  SortSchedule chosen = ChooseAmong({Method::kSelection, Method::kRadix, Method::kMerge}, medium,
                                    native_lanes, chooser);
  OpenSortSchedule schedule;
  ChooseNetwork(sort, chosen, native_lanes, schedule, chooser);

  const int64_t best = ShortestPart(chosen.method);
  const int64_t shortest = chooser.Number("shortest_part", LegalValues::Doublings(1, best), best);
  const Size for_deadlines = CeilDiv(shape.length, kMostSortedAtOnce);
  auto parts_for = [&](Method method, Size least) {
    return MaxSize(MaxSize(PartsForThreads(shape, method, shortest, cpu), least), 1);
  };
  if (chosen.method == Method::kSelection) {
    chosen.parts = parts_for(chosen.method, MinSize(for_deadlines, shape.length / shape.count));
    schedule.selection = chosen;
    // To keep much of a long row, it is faster to sort all of it.
    schedule.most_selected = MinSize(MaxSize(shape.length / 16, kMediumRow), kMostSelected);
    if (shape.count.is_fixed()) schedule.most_selected = shape.count;
    if (SurelyAtMost(shape.count, schedule.most_selected)) return schedule;
    chosen = BestWith(medium, shape.records.has_words() ? Method::kRadix : Method::kMerge,
                      native_lanes, kOpenSortStackBytes);
  }

  schedule.useful_parts = parts_for(chosen.method, for_deadlines);
  if (schedule.useful_parts == 1 || !schedule.selection) {
    schedule.whole = chosen;
    schedule.whole->digit_bits = ChooseDigitBits("digit_bits", medium, chosen, chooser);
  }
  if (schedule.useful_parts == 1) return schedule;
  chosen.digit_bits =
      ChooseDigitBits("long_digit_bits", WithLength(sort, kLongRow), chosen, chooser);
  // Each round of merging is a phase, and the number of those is fixed.
  const int64_t most = std::min(schedule.useful_parts.most(), cpu.many_threads);
  chosen.parts = chosen.method == Method::kMerge ? Size(llvm::bit_ceil<uint64_t>(most))
                                                 : schedule.useful_parts;
  schedule.in_parts = chosen;
  return schedule;
}

}  // namespace modelc::cpu
