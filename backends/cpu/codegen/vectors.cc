#include "backends/cpu/codegen/vectors.h"

#include "dialects/assertion.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace modelc::cpu {
namespace {

bool HasMaskedLoads(DType dtype, const Description& cpu) {
  return dtype != DType::kBool && SizeOf(dtype) >= cpu.LeastMaskedBytes();
}

// A lane of one of several vectors.
struct Place {
  int vector, lane;
};

// A vector of the lanes at `places`, by one shuffle for each of the `vectors` that it draws on.
// They have the same number of lanes, which is at least the number of places.
Val Picked(const Vals& vectors, llvm::ArrayRef<Place> places) {
  const int lanes = vectors[0].lanes();
  Val picked = vectors[places[0].vector];
  // Where each of the wanted lanes now is in `picked`, or -1.
  llvm::SmallVector<int> picks(lanes, -1);
  for (auto [position, place] : llvm::enumerate(places)) {
    if (place.vector == places[0].vector) picks[position] = place.lane;
  }
  for (const int vector : llvm::seq<int>(vectors.size())) {
    for (auto [position, place] : llvm::enumerate(places)) {
      if (place.vector == vector && picks[position] < 0) picks[position] = lanes + place.lane;
    }
    if (*llvm::max_element(picks) < lanes) continue;
    picked = Shuffle(picked, vectors[vector], picks);
    for (auto [position, pick] : llvm::enumerate(picks)) {
      if (pick >= 0) pick = static_cast<int>(position);
    }
  }
  picks.truncate(places.size());
  return Shuffle(picked, picked, picks);
}

}  // namespace

Index AtLane(const Index& index, int lane) {
  return index.Substitute([&](const Atom* atom) {
    return atom->kind == Atom::Kind::kLane ? Index(lane) : Index(atom);
  });
}

Val LoadPadded(IndexEmitter& indices, Pointer memory, const Index& offset, int lanes,
               const Description& cpu) {
  KernelBuilder& builder = indices.builder();
  if (offset.lanes() == lanes) return indices.Load(memory, offset);
  const std::optional<Index> first = offset.ConsecutiveFrom();
  if (!first || !HasMaskedLoads(memory.dtype, cpu))
    return Extend(indices.Load(memory, offset), lanes, builder.Zero(memory.dtype));
  const Val mask = builder.LaneNumbers(lanes, DType::kI32) < offset.lanes();
  const Val zeros = builder.Zero(memory.dtype, lanes);
  return builder.LoadMasked(indices.Advance(memory, *first), mask, zeros);
}

Val LoadStrided(IndexEmitter& indices, Pointer memory, const Index& first, int stride, int lanes) {
  const int width = static_cast<int>(llvm::bit_ceil<unsigned>(lanes));
  const int span = (lanes - 1) * stride + 1;
  MODELC_ASSERT(lanes > 1 && span >= width && "the elements span a whole vector");
  // The last piece overlaps the one before it, so that it ends with the last element.
  auto start_of = [&](int piece) { return std::min(piece * width, span - width); };
  Vals pieces;
  for (int piece = 0; piece * width < span; ++piece)
    pieces.push_back(indices.Load(memory, first + start_of(piece) + indices.Lane(width)));
  llvm::SmallVector<Place> places;
  for (int at = 0; at < span; at += stride)
    places.push_back({at / width, at - start_of(at / width)});
  return Picked(pieces, places);
}

std::optional<Val> LoadNearby(IndexEmitter& indices, Pointer memory, const Index& offset) {
  const int lanes = offset.lanes();
  const Index first = AtLane(offset, 0);
  if (first.lanes() > 1) return std::nullopt;
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes; ++lane) {
    const Index distance = AtLane(offset, lane) - first;
    if (!distance.terms().empty() || distance.constant().is_open()) return std::nullopt;
    const int64_t pick = distance.constant().fixed();
    if (pick < 0 || pick >= lanes) return std::nullopt;
    picks.push_back(static_cast<int>(pick));
  }
  const Val span = indices.Load(memory, first + indices.Lane(*llvm::max_element(picks) + 1));
  return span.lanes() == 1 ? span : Shuffle(span, span, picks);
}

Val Opaque(Val a, char register_class, bool keeps_order) {
  mlir::OpBuilder& ops = a.builder->ops();
  const mlir::NamedAttribute text[] = {
      {"asm_string", ops.getStringAttr("")},
      {"constraints", ops.getStringAttr("=" + llvm::Twine(register_class) + ",0")}};
  auto assembly = mlir::LLVM::InlineAsmOp::create(ops, a.builder->location(),
                                                  mlir::TypeRange(a.value.getType()),
                                                  mlir::ValueRange(a.value), text);
  assembly.setHasSideEffects(keeps_order);
  a.value = assembly.getRes();
  return a;
}

Val LookUp(IndexEmitter& indices, Pointer memory, const Index& offset) {
  KernelBuilder& builder = indices.builder();
  Index varying;
  for (auto [atom, factor] : offset.terms()) {
    if (atom->lanes > 1) varying = varying + Index(atom) * factor;
  }
  varying = varying - varying.min();
  const Pointer base = indices.Advance(memory, offset - varying);
  Val places = indices.EmitNarrow(varying);
  const int lanes = places.lanes();
  // Moving a place out of a vector costs more than the load, so two move at a time.
  const bool in_pairs = places.bits() == 32 && lanes % 2 == 0;
  if (in_pairs) {
    places.dtype = DType::kU64;
    places.value = mlir::LLVM::BitcastOp::create(
        builder.ops(), builder.location(), RegisterType(builder.context(), places.dtype, lanes / 2),
        places.value);
  }
  Vals elements;
  auto load = [&](Val place) { elements.push_back(builder.Load(builder.Advance(base, place))); };
  for (int lane = 0; lane < places.lanes(); ++lane) {
    const Val place = LanesOf(places, lane, 1);
    if (!in_pairs) {
      load(place);
      continue;
    }
    // Where LLVM 22 knows some bits of a pair, it may drop the mask from the address.
    const Val pair = Opaque(place, 'r');
    load(pair & UINT32_MAX);
    load(pair >> 32);
  }
  return FromLanes(elements);
}

Vals Interleaved(const Vals& vectors) {
  const int count = static_cast<int>(vectors.size()), lanes = vectors[0].lanes();
  if (lanes == 1) return vectors;
  Vals interleaved;
  for (int first = 0; first < count * lanes; first += lanes) {
    llvm::SmallVector<Place> places;
    for (int at = first; at < first + lanes; ++at) places.push_back({at % count, at / count});
    interleaved.push_back(Picked(vectors, places));
  }
  return interleaved;
}

// Each round halves the terms of every sum, and puts the sums of two vectors into one:
//
//   [a0 a1 a2 a3] [b0 b1 b2 b3]  →  [a0+a2 a1+a3 b0+b2 b1+b3]  →  [a b]
Val SumsOfLanes(Vals vectors) {
  const int count = static_cast<int>(vectors.size());
  int terms = vectors[0].lanes();
  MODELC_ASSERT(llvm::has_single_bit<unsigned>(terms) && count <= terms &&
                "the sums fit one vector");
  const Val last = vectors.back();
  vectors.resize(llvm::bit_ceil<unsigned>(count), last);
  for (; terms > 1; terms /= 2) {
    const int joined = vectors.size() > 1 ? 2 : 1;
    llvm::SmallVector<int> low, high;
    for (int lane = 0; lane < joined * vectors[0].lanes(); ++lane)
      (lane % terms < terms / 2 ? low : high).push_back(lane);
    Vals halved;
    for (size_t first = 0; first < vectors.size(); first += joined) {
      const Val left = vectors[first], right = vectors[first + joined - 1];
      halved.push_back(Shuffle(left, right, low) + Shuffle(left, right, high));
    }
    vectors = halved;
  }
  return LanesOf(vectors[0], 0, count);
}

}  // namespace modelc::cpu
