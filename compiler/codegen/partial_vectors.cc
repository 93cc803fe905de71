// The part of IndexEmitter that deals with vectors of which only some lanes count.

#include "compiler/codegen/index_emitter.h"

namespace modelc {

Index IndexEmitter::PartialLanes(Val count, int lanes) {
  if (lanes == 1) return 0;
  const Val high = Cast(Min(count, lanes), DType::kI32) - 1;
  return BindRamp({builder_.Integer(0), 1, high.Like(0), high}, lanes, lanes);
}

Val IndexEmitter::IsRepeat(const Index& partial) {
  if (partial.lanes() == 1) return builder_.Zero(DType::kBool);
  return builder_.LaneNumbers(partial.lanes(), DType::kI32) > ramps_.at(partial.AsAtom()).high;
}

bool IndexEmitter::IsPartial(const Index& index) const {
  const std::optional<Index::Term> term = RisingTerm(index);
  return term && ramps_.contains(term->atom);
}

void IndexEmitter::CoverWithVectors(Size size, int lanes,
                                    llvm::function_ref<void(const Index&)> body) {
  For(size / lanes, [&](const Index& vector) { body(vector * lanes + Lane(lanes)); });
  InLastVector(size, lanes, body);
}

void IndexEmitter::CoverWithVectors(Val count, Size most, int lanes,
                                    llvm::function_ref<void(const Index&)> body) {
  const Val whole = count / lanes;
  if (most.most() >= lanes) {
    For(count.Like(0), whole, MaxSize(most / lanes, 2),
        [&](const Index& vector) { body(vector * lanes + Lane(lanes)); });
  }
  if (lanes > 1) InPartialVector(whole, most / lanes, count - whole * lanes, lanes, body);
}

void IndexEmitter::InVector(Size size, int lanes, const Index& number,
                            llvm::function_ref<void(const Index&)> body) {
  const Size whole = size / lanes;
  auto last = [&] { InLastVector(size, lanes, body); };
  if (whole == 0) return last();
  if (size % lanes == 0) return body(number * lanes + Lane(lanes));
  const Val own = Emit(number);
  builder_.When(own < whole, [&] { body(Bind(own, whole) * lanes + Lane(lanes)); }, last);
}

void IndexEmitter::InLastVector(Size size, int lanes, llvm::function_ref<void(const Index&)> body) {
  const Size whole = size / lanes, left = size % lanes;
  if (left.is_open())
    return InPartialVector(builder_.Emit(whole), whole, builder_.Emit(left), lanes, body);
  if (left != 0) body(Lane(static_cast<int>(left.fixed())) + whole * lanes);
}

void IndexEmitter::InPartialVector(Val whole, Size most_whole, Val left, int lanes,
                                   llvm::function_ref<void(const Index&)> body) {
  builder_.When(left > 0, [&] {
    body(Bind(whole, MaxSize(most_whole + 1, 2)) * lanes + PartialLanes(left, lanes));
  });
}

Index IndexEmitter::BindRamp(const Ramp& ramp, Size size, int lanes) {
  const Index variable =
      Bind(ramp.first + Cast(SourceLanes(ramp, lanes), DType::kI64) * ramp.step, size);
  if (const Atom* atom = variable.AsAtom()) ramps_[atom] = ramp;
  return variable;
}

std::optional<Index::Term> IndexEmitter::RisingTerm(const Index& index) {
  const auto varying = llvm::filter_to_vector(
      index.terms(), [](const Index::Term& term) { return term.atom->lanes > 1; });
  if (varying.size() != 1 || varying[0].factor.is_open() || varying[0].Falls()) return std::nullopt;
  return varying[0];
}

IndexEmitter::Ramp IndexEmitter::RampOf(const Index& index) {
  const Index::Term term = *RisingTerm(index);
  const int64_t factor = term.factor.fixed();
  const Val base = Emit(index - Index(term.atom) * factor);
  if (term.atom->kind == Atom::Kind::kLane) {
    return {base, factor, builder_.Integer(0, DType::kI32),
            builder_.Integer(term.atom->lanes - 1, DType::kI32)};
  }
  const Ramp ramp = ramps_.at(term.atom);
  return {base + ramp.first * factor, ramp.step * factor, ramp.low, ramp.high};
}

Val IndexEmitter::IsBetween(Val low, Val high, int lanes) {
  const Val numbers = builder_.LaneNumbers(lanes, DType::kI32);
  return (numbers >= low) & (numbers <= high);
}

Val IndexEmitter::SourceLanes(const Ramp& ramp, int lanes) {
  return Select(IsBetween(ramp.low, ramp.high, lanes), builder_.LaneNumbers(lanes, DType::kI32),
                ramp.high);
}

bool IndexEmitter::CanMask(Pointer base, const Index& offset, int64_t longest_step) const {
  if (SizeOf(base.dtype) < least_masked_bytes_ || !IsPartial(offset)) return false;
  const Index::Term term = *RisingTerm(offset);
  return term.factor.fixed() <= longest_step / ramps_.at(term.atom).step;
}

Val IndexEmitter::LoadRamp(Pointer base, const Index& offset) {
  const Ramp ramp = RampOf(offset);
  const int lanes = offset.lanes(), step = static_cast<int>(ramp.step), span = lanes * step;
  const Pointer lane_zero = builder_.Advance(base, ramp.first);
  const Val last = builder_.Load(builder_.Advance(lane_zero, ramp.high * step));
  const Val all = builder_.LoadMasked(lane_zero, IsBetween(ramp.low * step, ramp.high * step, span),
                                      Splat(last, span));
  auto pick = [&](int lane) { return lane * step; };
  return step == 1 ? all : Shuffle(all, all, llvm::map_to_vector(llvm::seq(lanes), pick));
}

void IndexEmitter::StoreRamp(Pointer base, const Index& offset, Val value) {
  const Ramp ramp = RampOf(offset);
  const int lanes = offset.lanes();
  builder_.StoreMasked(builder_.Advance(base, ramp.first), IsBetween(ramp.low, ramp.high, lanes),
                       Splat(value, lanes));
}

// The lanes in range are neighbours, so they are a ramp too, and their loads need no gather.
Vals IndexEmitter::TestRamp(const Index& index, Size size, const Vals& otherwise,
                            llvm::function_ref<Vals(const Index&)> then) {
  const int lanes = index.lanes();
  const Ramp ramp = RampOf(index);
  auto some_lanes = [&] {
    // How many lanes would be below `limit`, if the ramp took them all.
    auto lanes_below = [&](Size limit) {
      const Val count = (Max(limit - ramp.first, 0) + (ramp.step - 1)) / ramp.step;
      return Cast(Min(count, lanes), DType::kI32);
    };
    const Val low = lanes_below(0), end = lanes_below(size);
    const Ramp inside = {ramp.first, ramp.step, Max(ramp.low, low), Min(ramp.high, end - 1)};
    auto blend = [&] {
      const Val sources = SourceLanes(ramp, lanes), counts = (sources >= low) & (sources < end);
      Vals results = then(BindRamp(inside, size, lanes));
      for (auto [result, other] : llvm::zip(results, otherwise))
        result = Select(counts, result, other);
      return results;
    };
    return builder_.If(inside.low <= inside.high, blend, otherwise);
  };
  const int64_t reach = (lanes - 1) * ramp.step;
  // In a concat, most vectors miss most inputs.
  auto if_near = [&] {
    return builder_.If(Bitcast(ramp.first + reach, DType::kU64) < size + reach, some_lanes,
                       otherwise);
  };
  if (IsPartial(index) || size.most() <= reach) return if_near();
  const Size starts = size - reach;
  auto all_lanes = [&] { return then(Bind(ramp.first, starts) + Lane(lanes) * ramp.step); };
  return builder_.If(Bitcast(ramp.first, DType::kU64) < MaxSize(starts, 0), all_lanes, if_near);
}

}  // namespace modelc
