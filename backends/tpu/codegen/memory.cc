#include "backends/tpu/codegen/memory.h"

#include "compiler/constants.h"
#include "compiler/indexing/access.h"

namespace modelc::tpu {
namespace {

using Use = Pipeline::Use;

// Where a vector lies in the staging buffer.
Pattern Staged(const Pattern& pattern) { return {pattern.counts, {kLanes, 1}}; }

}  // namespace

std::optional<Place> Memory::Find(Use use, int64_t buffer, PointRef point,
                                  std::optional<int64_t> vectors) {
  const mlir::RankedTensorType type = kernel_.TypeOfBuffer(buffer);
  if (const Resident* resident = kernel_.ResidentOf(buffer)) {
    const bool overhangs = llvm::any_of(llvm::zip(point, type.getShape()), [](const auto& along) {
      const auto& [index, size] = along;
      return index.min().fixed() < 0 || index.max().fixed() >= size;
    });
    const int64_t size = graph::Product(graph::PhysicalShape(type));
    const Index offset = OffsetOf(type, point);
    // The load of a scalar may be hoisted out of the test that guards it.
    if (overhangs && LanesOf(point) == 1)
      return Place{resident->memory, 0, indices_.BindClamped(indices_.Emit(offset), size), size};
    return Place{resident->memory, 0, offset, size, overhangs};
  }
  int64_t most_bytes = std::min(kernel_.schedule().window_bytes, INT64_MAX - 1);
  if (vectors && LanesOf(point) > 1) {
    // As much as could be moved while those vectors waited, and what they would move themselves.
    const Chip& chip = kernel_.chip();
    const double each =
        DmaLatency(chip) * DmaBytesPerCycle(chip) + builder_.rows() * kLanes * sizeof(int64_t);
    if (*vectors * each < most_bytes) most_bytes = *vectors * each;
  }
  // A reshape may wrap around a dimension, which makes its box far larger than its range of
  // offsets.
  const View box = View::Of(type), flat = View::Flat(type);
  const Index offset = OffsetOf(type, point);
  if (use == Use::kRead &&
      2 * pipeline_.WindowSize(flat, offset) < pipeline_.WindowSize(box, point)) {
    return pipeline_.Locate(use, buffer, flat, offset, most_bytes);
  }
  return pipeline_.Locate(use, buffer, box, point, most_bytes);
}

Val Memory::Load(int64_t buffer, PointRef point, std::optional<int64_t> vectors) {
  Val value;
  if (const Resident* resident = kernel_.ResidentOf(buffer); resident && resident->variable) {
    value = builder_.Get(*resident->variable);
    indices_.SetCoverage(value, indices_.CoverageOf(point));
  } else {
    const std::optional<Place> place = Find(Use::kRead, buffer, point, vectors);
    value = place ? Load(*place) : LoadDirectly(buffer, point);
  }
  return LanesOf(point) > 1 ? builder_.Vector(value) : value;
}

void Memory::Store(size_t result, PointRef point, Val value, PointMap to_result) {
  const int64_t buffer = kernel_.ResultBuffer(result);
  const Grid& grid = pipeline_.grid();
  auto moved = [&](PointRef from) { return to_result ? to_result(from) : Point(from); };
  if (const Resident* resident = kernel_.ResidentOf(buffer)) {
    if (resident->variable) return builder_.Set(*resident->variable, value);
    return Store(*Find(Use::kWrite, buffer, moved(point), std::nullopt), value,
                 indices_.Inside(grid, point));
  }
  const std::optional<View> view = View::Of(grid.sizes, [&](PointRef from) {
    return OffsetOf(kernel_.TypeOfBuffer(buffer), moved(from));
  });
  if (view) return Store(*pipeline_.Locate(Use::kWrite, buffer, *view, point), value);
  StoreDirectly(buffer, moved(point), value, indices_.Inside(grid, point));
}

void Memory::Update(PointRef point, Val valid, int64_t vectors,
                    llvm::function_ref<Vals(const Vals&)> combine) {
  llvm::SmallVector<std::optional<Place>> places;
  Vals before;
  for (size_t result = 0; result < kernel_.results().size(); ++result) {
    const int64_t buffer = kernel_.ResultBuffer(result);
    const auto& place = places.emplace_back(Find(Use::kUpdate, buffer, point, 2 * vectors));
    before.push_back(place ? Load(*place) : LoadDirectly(buffer, point));
  }
  for (auto [result, place, old, fresh] : llvm::enumerate(places, before, combine(before))) {
    if (place) {
      Store(*place, Select(valid, fresh, old), valid);
    } else {
      StoreDirectly(kernel_.ResultBuffer(result), point, fresh, valid);
    }
  }
}

Val Memory::Places(const Index& offset, std::optional<Val> valid) {
  const Val places = builder_.Vector(indices_.EmitNarrow(offset));
  return valid ? Select(*valid, places, -1) : places;
}

Val Memory::Load(const Place& place) {
  const auto [base, pattern, is_regular] = indices_.FootprintOf(place.offset);
  if (is_regular && !place.overhangs)
    return builder_.Read(place.memory, indices_.Emit(place.slot + base), pattern);
  const Val slot = indices_.Emit(place.slot), places = Places(place.offset, std::nullopt);
  return builder_.Make<GatherOp>(place.memory.dtype, true, place.memory.value, slot.value,
                                 places.value, place.window_size, pattern.counts, pattern.strides);
}

void Memory::Store(const Place& place, Val value, std::optional<Val> valid) {
  const auto [base, pattern, is_regular] = indices_.FootprintOf(place.offset);
  if (is_regular && !place.overhangs)
    return builder_.Write(place.memory, indices_.Emit(place.slot + base), pattern, value);
  const Val slot = indices_.Emit(place.slot), places = Places(place.offset, valid);
  builder_.Do<ScatterOp>(place.memory.value, slot.value, places.value, builder_.Vector(value).value,
                         place.window_size, pattern.counts, pattern.strides);
}

void Memory::MoveDirectly(Direction direction, int64_t buffer, const Index& offset,
                          std::optional<Val> valid) {
  const mlir::RankedTensorType type = kernel_.TypeOfBuffer(buffer);
  const auto [staging, semaphore] = kernel_.Staging(DTypeOf(type.getElementType()));
  const Pattern pattern = indices_.FootprintOf(offset).pattern;
  builder_.Do<IndirectDmaOp>(staging.value, semaphore.value, Places(offset, valid).value, direction,
                             buffer, graph::Product(graph::PhysicalShape(type)), pattern.counts,
                             pattern.strides);
  builder_.Wait(semaphore);
}

Val Memory::LoadDirectly(int64_t buffer, PointRef point) {
  const mlir::RankedTensorType type = kernel_.TypeOfBuffer(buffer);
  const Index offset = OffsetOf(type, point);
  MoveDirectly(Direction::in_, buffer, offset, std::nullopt);
  return builder_.Read(kernel_.Staging(DTypeOf(type.getElementType())).first, builder_.Integer(0),
                       Staged(indices_.FootprintOf(offset).pattern));
}

void Memory::StoreDirectly(int64_t buffer, PointRef point, Val value, std::optional<Val> valid) {
  const Index offset = OffsetOf(kernel_.TypeOfBuffer(buffer), point);
  builder_.Write(kernel_.Staging(value.dtype).first, builder_.Integer(0),
                 Staged(indices_.FootprintOf(offset).pattern), value);
  MoveDirectly(Direction::out_, buffer, offset, valid);
}

}  // namespace modelc::tpu
