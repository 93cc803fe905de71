#include "compiler/codegen/index_emitter.h"

#include <bit>
#include <limits>
#include <numeric>

namespace modelc {
namespace {

Val AsUnsigned(Val value) { return Bitcast(value, UnsignedLike(value.dtype)); }

// Whether 0 <= value < size.
Val IsBelow(Val value, Size size) {
  return AsUnsigned(value) < value.builder->Emit(size, UnsignedLike(value.dtype));
}

// Replaces each division of lanes, from the innermost on. `divide` gives {quotient, remainder}.
Index WithDivisions(const Index& index,
                    llvm::function_ref<std::pair<Index, Index>(const Index&, Size)> divide) {
  Index sum = index.constant();
  for (auto [atom, factor] : index.terms()) {
    Index value(atom);
    if (!atom->IsLeaf() && atom->lanes > 1) {
      const auto [quotient, remainder] =
          divide(WithDivisions(atom->dividend, divide), atom->divisor);
      value = atom->kind == Atom::Kind::kQuotient ? quotient : remainder;
    }
    sum = sum + value * factor;
  }
  return sum;
}

// Of the index's divisions of consecutive lanes by an open size, that with the least divisor.
const Atom* OpenRowOf(const Index& index) {
  const Atom* row = nullptr;
  for (auto [atom, factor] : index.terms()) {
    const bool is_row = atom->divisor.is_open() && atom->dividend.ConsecutiveFrom();
    const Atom* found = is_row ? atom : OpenRowOf(atom->dividend);
    if (found && (!row || ExactQuotient(row->divisor, found->divisor))) row = found;
  }
  return row;
}

}  // namespace

bool HasOpenSizes(const Index& index) {
  return index.constant().is_open() || llvm::any_of(index.terms(), [](const Index::Term& term) {
           return term.factor.is_open() || term.atom->size.is_open() ||
                  term.atom->divisor.is_open() || HasOpenSizes(term.atom->dividend);
         });
}

DType IndexEmitter::TypeFor(const Index& index) const {
  using Limits = std::numeric_limits<int32_t>;
  const bool fits = index.min().least() >= Limits::min() && index.max().most() <= Limits::max();
  return (index.lanes() > 1 || narrows_scalars_) && fits ? DType::kI32 : DType::kI64;
}

DType IndexEmitter::TypeForBoth(const Index& index, Size size) const {
  return size.most() <= INT32_MAX || TypeFor(size) == DType::kI32 ? TypeFor(index) : DType::kI64;
}

Index IndexEmitter::Bind(Val value, Size size) {
  Index variable = space_.Variable(size, /*trips=*/1, value.lanes());
  if (const Atom* atom = variable.AsAtom())
    bindings_[atom] = {Cast(value, TypeFor(variable)), builder_.block()};
  return variable;
}

Index IndexEmitter::BindClamped(Val value, Size size) {
  // No more of an open size can be reached, and vectors of narrow offsets are faster.
  if (size.is_open() && value.bits() <= 32 && !IsUnsigned(value.dtype) &&
      TypeFor(size) != DType::kI32) {
    const Size reach = MinSize(size, int64_t{INT32_MAX} + 1);
    return Bind(Min(Max(Cast(value, DType::kI32), 0), reach - 1), reach);
  }
  const bool narrow =
      value.bits() <= 32 && (size.most() <= INT32_MAX || TypeFor(size) == DType::kI32);
  const DType wide = narrow ? DType::kI32 : DType::kI64;
  value = Cast(value, IsUnsigned(value.dtype) ? UnsignedLike(wide) : wide);
  return Bind(Min(Max(value, 0), size - 1), size);
}

Val IndexEmitter::Emit(const Atom* atom) {
  if (atom->kind == Atom::Kind::kLane) return builder_.LaneNumbers(atom->lanes, DType::kI32);
  if (auto found = bindings_.find(atom); found != bindings_.end()) return found->second.value;
  mlir::Block* scope = ScopeOf(atom->dividend, builder_.entry());
  const KernelBuilder::Hoist hoist(builder_, scope);
  const Size divisor = atom->divisor;
  const Val dividend =
      AsUnsigned(Emit(atom->dividend, divisor.is_open() ? TypeForBoth(atom->dividend, divisor)
                                                        : TypeFor(atom->dividend)));
  const bool is_quotient = atom->kind == Atom::Kind::kQuotient;
  // LLVM divides a vector of 64-bit integers lane by lane, even by a constant.
  const bool is_slow =
      divisor.is_open() || (dividend.lanes() > 1 && dividend.bits() == 64 &&
                            HasOpenSizes(atom->dividend) && !llvm::isPowerOf2_64(divisor.fixed()));
  Val value;
  if (is_slow) {
    const Val quotient = DivideByOpen(dividend, divisor);
    value = is_quotient ? quotient : dividend - quotient * divisor;
  } else {
    value = is_quotient ? dividend / divisor : dividend % divisor;
  }
  return (bindings_[atom] = {value, scope}).value;
}

// (x + 1/2) / d is at least 1 / 2d from every whole number, which is more than two roundings in f64
// can move it. The reciprocal is computed once.
Val IndexEmitter::DivideByOpen(Val dividend, Size divisor) {
  const Val reciprocal = [&] {
    const KernelBuilder::Hoist hoist(builder_, builder_.entry());
    return 1.0 / Cast(Max(builder_.Emit(divisor), 1), DType::kF64);
  }();
  if (dividend.lanes() == 1 || dividend.bits() == 32) {
    const DType as_signed = dividend.bits() == 32 ? DType::kI32 : DType::kI64;
    const Val quotient = (Cast(Bitcast(dividend, as_signed), DType::kF64) + 0.5) * reciprocal;
    return AsUnsigned(Cast(quotient, as_signed));
  }
  // Few processors convert vectors of 64-bit integers. But the low bits of 2^52 + x are x.
  constexpr double kShift = 0x1p52;
  constexpr auto kShiftBits = std::bit_cast<uint64_t>(kShift);
  const Val quotient = (Bitcast(dividend | kShiftBits, DType::kF64) - (kShift - 0.5)) * reciprocal;
  return Bitcast(Floor(quotient) + kShift, DType::kU64) ^ kShiftBits;
}

Val IndexEmitter::Emit(const Index& index, DType dtype) {
  // Outer variables come first, and scalars before vectors, so partial sums are invariant in loops.
  std::optional<Val> sum;
  auto add = [&](Val term) { sum = sum ? *sum + term : term; };
  for (bool vectors : {false, true}) {
    for (auto [atom, factor] : index.terms()) {
      if ((atom->lanes > 1) != vectors) continue;
      const Val value = Cast(Emit(atom), dtype);
      add(factor == 1 ? value : value * builder_.Emit(factor, dtype));
    }
  }
  if (!sum || index.constant() != 0) add(builder_.Emit(index.constant(), dtype));
  return *sum;
}

bool IndexEmitter::IsBound(const Index& index) const {
  return llvm::all_of(index.terms(), [&](const Index::Term& term) {
    return term.atom->kind == Atom::Kind::kVariable ? bindings_.contains(term.atom)
                                                    : IsBound(term.atom->dividend);
  });
}

mlir::Block* IndexEmitter::ScopeOf(PointRef point, mlir::Block* floor) const {
  for (const Index& index : point) {
    for (auto [atom, factor] : index.terms()) {
      auto found = bindings_.find(atom);
      mlir::Block* block =
          found != bindings_.end() ? found->second.block : ScopeOf(atom->dividend, floor);
      if (floor->getParent()->isProperAncestor(block->getParent())) floor = block;
    }
  }
  return floor;
}

std::pair<Pointer, Val> IndexEmitter::SplitLanes(Pointer base, const Index& offset) {
  Index varying;
  for (auto [atom, factor] : offset.terms()) {
    if (atom->lanes > 1) varying = varying + Index(atom) * factor;
  }
  return {Advance(base, offset - varying), EmitNarrow(varying)};
}

Pointer IndexEmitter::Advance(Pointer base, const Index& offset) {
  Pointer advanced = builder_.Advance(base, EmitNarrow(offset));
  advanced.alignment = std::gcd(base.alignment, offset.Multiple() * SizeOf(base.dtype));
  return advanced;
}

Val IndexEmitter::Gather(Pointer base, const Index& offset) {
  if (CanMask(base, offset, /*longest_step=*/2)) return LoadRamp(base, offset);
  auto each_lane = [&] {
    const auto [start, offsets] = SplitLanes(base, offset);
    return Vals{builder_.Gather(start, offsets)};
  };
  const Atom* row = OpenRowOf(offset);
  if (!row) return each_lane()[0];
  // Copies of the atoms keep the lanes' divisions within the branch that needs them.
  auto across_rows = [&] {
    const Index lanes = Bind(Emit(row->dividend), row->dividend.max() + 1);
    const auto [start, offsets] =
        SplitLanes(base, WithDivisions(offset, [&](const Index& dividend, Size divisor) {
                     const Index& own = dividend == row->dividend ? lanes : dividend;
                     return std::pair(own / divisor, own % divisor);
                   }));
    return Vals{builder_.Gather(start, offsets)};
  };
  auto within_row = [&](PointRef simple) { return Vals{Load(base, simple[0])}; };
  return IfWithinRow(row, offset, within_row, across_rows)[0];
}

Val IndexEmitter::Load(Pointer base, const Index& offset) {
  const int lanes = offset.lanes();
  if (lanes == 1) return builder_.Load(Advance(base, offset));
  const Size step = offset.FactorOf(Lane(lanes).AsAtom()).value_or(0);
  const Index first = offset - Lane(lanes) * step;
  if (first.lanes() > 1) return Gather(base, offset);
  if (step.is_open() || std::abs(step.fixed()) > 2) {
    return FromLanes(llvm::map_to_vector(
        llvm::seq(lanes), [&](int number) { return Load(base, first + number * step); }));
  }
  const int64_t stride = step.fixed();
  // Loads everything from the lowest element to the highest, and picks from that.
  const int span = (lanes - 1) * std::abs(stride), below = stride < 0 ? span : 0;
  const Val all = builder_.Load(Advance(base, first - below), span + 1);
  auto pick = [&](int number) { return below + number * static_cast<int>(stride); };
  return stride == 1 ? all : Shuffle(all, all, llvm::map_to_vector(llvm::seq(lanes), pick));
}

void IndexEmitter::Store(Pointer base, const Index& offset, Val value) {
  const std::optional<Index> first = offset.lanes() == 1 ? offset : offset.ConsecutiveFrom();
  if (first) return builder_.Store(Advance(base, *first), Splat(value, offset.lanes()));
  if (CanMask(base, offset, /*longest_step=*/1)) return StoreRamp(base, offset, value);
  const auto [start, offsets] = SplitLanes(base, offset);
  builder_.Scatter(start, offsets, value);
}

Vals IndexEmitter::For(Size size, const Vals& initial, Body body) {
  if (size == 0) return initial;
  const DType counter = TypeFor(size);
  if (size != 1)
    return For(builder_.Integer(0, counter), builder_.Emit(size, counter), size, initial, body);
  Vals results = body(0, initial);
  for (auto [result, like] : llvm::zip(results, initial)) result = Splat(result, like.lanes());
  return results;
}

Vals IndexEmitter::For(Val begin, Val end, Size size, const Vals& initial, Body body) {
  return builder_.For(begin, end, initial, [&](Val counter, const Vals& carried) {
    return body(Bind(counter, size), carried);
  });
}

void IndexEmitter::For(Size size, llvm::function_ref<void(const Index&)> body) {
  For(size, {}, [&](const Index& index, const Vals& none) {
    body(index);
    return none;
  });
}

void IndexEmitter::For(Val begin, Val end, Size size, llvm::function_ref<void(const Index&)> body) {
  For(begin, end, size, {}, [&](const Index& index, const Vals& none) {
    body(index);
    return none;
  });
}

Vals IndexEmitter::ForBlocks(Size size, int length, const Vals& initial, BlockBody body) {
  const Vals carried = For(size / length, initial, [&](const Index& block, const Vals& values) {
    return body(block * length, length, values);
  });
  const Size left = size % length;
  if (left.is_open()) {
    return For(left, carried, [&](const Index& index, const Vals& values) {
      return body(index + (size - left), 1, values);
    });
  }
  return left == 0 ? carried : body(size - left, left.fixed(), carried);
}

void IndexEmitter::ForBlocks(Size size, int length, PlainBlockBody body) {
  ForBlocks(size, length, {}, [&](const Index& first, int own, const Vals& none) {
    body(first, own);
    return none;
  });
}

Vals IndexEmitter::ForVectors(Size size, int lanes, const Vals& initial, Body body) {
  return ForBlocks(size, lanes, initial, [&](const Index& first, int own, const Vals& carried) {
    return body(first + Lane(own), carried);
  });
}

void IndexEmitter::ForVectors(Size size, int lanes, llvm::function_ref<void(const Index&)> body) {
  ForVectors(size, lanes, {}, [&](const Index& index, const Vals& none) {
    body(index);
    return none;
  });
}

Vals IndexEmitter::IfWithinRow(const Atom* row, PointRef point,
                               llvm::function_ref<Vals(PointRef)> within,
                               llvm::function_ref<Vals()> otherwise) {
  const Index first = *row->dividend.ConsecutiveFrom();
  const Size starts = row->divisor - row->lanes + 1;
  const Val column = Emit(first % row->divisor, TypeForBoth(first % row->divisor, row->divisor));
  auto simplified = [&] {
    const Index columns = Bind(column, starts) + Lane(row->lanes);
    auto divide = [&](const Index& dividend, Size divisor) -> std::pair<Index, Index> {
      if (dividend != row->dividend || !ExactQuotient(divisor, row->divisor))
        return {dividend / divisor, dividend % divisor};
      const Index rows = first / row->divisor % (divisor / row->divisor);
      return {first / divisor, rows * row->divisor + columns};
    };
    return within(llvm::map_to_vector<4>(
        point, [&](const Index& index) { return WithDivisions(index, divide); }));
  };
  return builder_.If(column < starts, simplified, otherwise);
}

Vals IndexEmitter::IfInRange(const Index& index, Size size, const Vals& otherwise,
                             llvm::function_ref<Vals(const Index&)> then) {
  if (index.max().most() < 0 || SurelyAtMost(size, index.min())) return otherwise;
  if (index.min().least() >= 0 && SurelyLess(index.max(), size)) {
    Vals results = then(index);
    for (auto [result, like] : llvm::zip(results, otherwise)) result = Splat(result, like.lanes());
    return results;
  }
  return TestRange(index, size, otherwise, then);
}

Vals IndexEmitter::TestRange(const Index& index, Size size, const Vals& otherwise,
                             llvm::function_ref<Vals(const Index&)> then) {
  const int lanes = index.lanes();
  if (lanes == 1) {
    const Val value = Emit(index, TypeForBoth(index, size));
    return builder_.If(IsBelow(value, size), [&] { return then(Bind(value, size)); }, otherwise);
  }

  // Where the bounds fall between vectors, one test serves all lanes.
  if (const auto parts = index.SplitAt(lanes);
      parts && size % lanes == 0 && parts->first.lanes() == 1) {
    return IfInRange(parts->first, size / lanes, otherwise,
                     [&](const Index& vector) { return then(vector * lanes + parts->second); });
  }

  if (const std::optional<Index::Term> term = RisingTerm(index)) {
    const bool is_open_row =
        term->atom->kind == Atom::Kind::kLane && (size.is_open() || HasOpenSizes(index));
    if (is_open_row || IsPartial(index)) return TestRamp(index, size, otherwise, then);
  }

  auto each_lane = [&] {
    const Val value = Emit(index, TypeForBoth(index, size));
    const Val inside = IsBelow(value, size);
    auto blend = [&] {
      Vals results = then(BindClamped(value, size));
      for (auto [result, other] : llvm::zip(results, otherwise))
        result = Select(inside, result, other);
      return results;
    };
    return builder_.If(Any(inside), blend, otherwise);
  };
  const std::optional<Index> first = index.ConsecutiveFrom();
  if (!first || first->terms().empty() || size.most() < lanes) return each_lane();
  const Size starts = size - lanes + 1;
  const Val start = Emit(*first);
  return builder_.If(
      IsBelow(start, starts), [&] { return then(Bind(start, starts) + Lane(lanes)); }, each_lane);
}

}  // namespace modelc
