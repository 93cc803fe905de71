#include "compiler/codegen/fft_emitter.h"

#include "compiler/expand/fft_limits.h"
#include "compiler/roots_of_unity.h"

namespace modelc {
namespace {

using graph::ShapeRef;

// The pairs of results of a looped stage that share the loads of their terms.
constexpr int64_t kPairsTogether = 4;

bool IsInverse(graph::FftOp op) { return op.getInverse(); }

// a[0], b[0], a[1], b[1], ...
Val Interleaved(Val a, Val b) {
  const int lanes = a.lanes();
  if (lanes == 1) return FromLanes({a, b});
  auto pick = [&](int lane) { return lane / 2 + lane % 2 * lanes; };
  return Shuffle(a, b, llvm::map_to_vector(llvm::seq(2 * lanes), pick));
}

Val EveryOther(Val pairs, int first) {
  auto pick = [&](int lane) { return 2 * lane + first; };
  return Shuffle(pairs, pairs, llvm::map_to_vector(llvm::seq(pairs.lanes() / 2), pick));
}

// The point of the real numbers that make up the packed one at `point`. `part` says which.
Point Unpacked(PointRef point, int64_t dim, const Index& part) {
  Point real(point);
  real[dim] = point[dim].ConsecutiveFrom().value_or(point[dim]) * 2 + part;
  return real;
}

}  // namespace

ComplexVal FftEmitter::Take(PointRef point) {
  graph::FftOp op = lines_.op;
  const std::unique_ptr<PointerElements> elements = NewElements();
  const int lanes = LanesOf(point);
  if (op.getNumOperands() == 2 || !lines_.is_packed) {
    const Vals parts = elements->EvaluateAll(op.getInputs(), point, lanes);
    return {parts[0], parts.size() == 2 ? parts[1] : builder_.Zero(lines_.dtype, lanes)};
  }
  auto signal = [&](const Index& part, int width) {
    return Splat(elements->Evaluate(op.getOperand(0), Unpacked(point, op.getDim(), part)), width);
  };
  if (!lines_.reads_rows) return {signal(0, lanes), signal(1, lanes)};
  const Val pairs = signal(indices_.Lane(2 * lanes), 2 * lanes);
  return {EveryOther(pairs, 0), EveryOther(pairs, 1)};
}

void FftEmitter::Give(PointRef point, ComplexVal value) {
  graph::FftOp op = lines_.op;
  if (op.getInverse()) value = value * (1.0 / op.getLength());
  if (op.getNumResults() == 2) return Finish(point, {value.re, value.im});
  if (!lines_.is_packed) return Finish(point, {value.re});
  if (lines_.writes_rows) {
    const Val pairs = Interleaved(value.re, value.im);
    return Finish(Unpacked(point, op.getDim(), indices_.Lane(pairs.lanes())), {pairs});
  }
  Finish(Unpacked(point, op.getDim(), 0), {value.re});
  Finish(Unpacked(point, op.getDim(), 1), {value.im});
}

void FftEmitter::Finish(PointRef point, const Vals& results) {
  const std::unique_ptr<PointerElements> elements = NewElements();
  for (auto [result, value] : llvm::zip_equal(lines_.op->getResults(), results))
    elements->ProvideEverywhere(result, value);
  Point moved = lines_.DomainPoint(point);
  graph::ConcatOp pairing = lines_.pairing;
  if (!pairing) return elements->Finish(moved);

  const int lanes = LanesOf(point);
  const Vals pair = elements->EvaluateAll(pairing.getInputs(), moved, lanes);
  const Index first = OffsetOf(pairing.getType(), moved);
  moved[pairing.getDim()] = 1;
  const Index second = OffsetOf(pairing.getType(), moved), lane = indices_.Lane(lanes);
  const bool are_neighbours = lanes == 1 || first.FactorOf(lane.AsAtom()) == Size(2);
  const Index start = are_neighbours ? first - lane * 2 : first;
  if (second - first == 1 && start.lanes() == 1) {
    indices_.Store(result_, start + indices_.Lane(2 * lanes), Interleaved(pair[0], pair[1]));
  } else {
    indices_.Store(result_, first, pair[0]);
    indices_.Store(result_, second, pair[1]);
  }
}

int FftEmitter::Transform() {
  const bool inverse = IsInverse(lines_.op);
  if (inverse && lines_.is_packed) {
    Untangle();
  } else if (lines_.taken < lines_.points) {
    Mirror();
  }
  for (auto [stage, radix] : llvm::enumerate(places_.radices)) {
    if (radix > kLargestUnrolledPrime && LargestPrimeFactor(radix) == radix) {
      EmitLoopedStage(stage);
    } else if (radix > 1) {
      EmitStage(stage);
    }
  }
  if (!inverse && lines_.is_packed) Untangle();
  return copy_;
}

// A butterfly takes the places that differ only in the stage's digit. Its point is the number that
// the digits before that make in the spectrum, and the number that those after it make in the
// signal.
void FftEmitter::EmitStage(size_t stage) {
  const ShapeRef radices = places_.radices;
  const int64_t radix = radices[stage], inner = graph::Product(radices.drop_front(stage + 1));
  const std::optional<Pointer> twiddles = Twiddles(radix, inner);
  ForEach({graph::Product(radices.take_front(stage)), inner}, [&](const Index& line, PointRef at) {
    const Index first = places_.After(at[0]) + places_.Before(at[1]);
    auto slot = [&](int64_t k) { return Slot{copy_, line, first + k * places_.strides[stage]}; };
    ComplexVals elements;
    for (int64_t j = 0; j < radix; ++j) elements.push_back(Directed(Load(slot(j))));
    elements = Butterfly(elements);
    for (int64_t k = 0; k < radix; ++k) {
      if (k > 0 && twiddles) elements[k] = elements[k] * Lookup(*twiddles, at[1] + k * inner);
      Store(slot(k), Directed(elements[k]));
    }
  });
}

// The sums of OddButterfly in butterfly.cc, as a loop over their terms. Each trip serves a block of
// results k, and their opposites. The last block may repeat a result.
void FftEmitter::EmitLoopedStage(size_t stage) {
  const ShapeRef radices = places_.radices;
  const int64_t radix = radices[stage], inner = graph::Product(radices.drop_front(stage + 1));
  const int64_t half = radix / 2, blocks = llvm::divideCeil(half + 1, kPairsTogether);
  const int64_t together = llvm::divideCeil(half + 1, blocks);
  const std::optional<Pointer> twiddles = Twiddles(radix, inner);
  const Pointer roots = Table(blocks * half * together, [&](int64_t entry) {
    const int64_t k = entry / (half * together) * together + entry % together;
    return RootOfUnity((entry / together % half + 1) * std::min(k, half), radix);
  });
  const graph::Shape shape = {blocks, graph::Product(radices.take_front(stage)), inner};
  ForEach(shape, [&](const Index& line, PointRef at) {
    const Index first = places_.After(at[1]) + places_.Before(at[2]);
    auto place = [&](const Index& k) { return first + k * places_.strides[stage]; };
    auto element = [&](const Index& j) { return Directed(Load({copy_, line, place(j)})); };
    const ComplexVal start = element(0);
    const Val zero = builder_.Zero(lines_.dtype, start.re.lanes());
    Vals sums;  // For each k, the parts of the sum with the cosines, and of that with the sines.
    for (int64_t i = 0; i < together; ++i) sums.append({start.re, start.im, zero, zero});
    sums = indices_.For(half, sums, [&](const Index& j, const Vals& before) {
      const ComplexVal low = element(j + 1), high = element(radix - 1 - j);
      const ComplexVal sum = low + high, difference = low - high;
      Vals after;
      for (int64_t i = 0; i < together; ++i) {
        const ComplexVal root = Lookup(roots, (at[0] * half + j) * together + i);
        const ComplexVal even = Fma(sum, root.re, {before[4 * i], before[4 * i + 1]});
        const ComplexVal odd = Fma(difference, root.im, {before[4 * i + 2], before[4 * i + 3]});
        after.append({even.re, even.im, odd.re, odd.im});
      }
      return after;
    });
    auto store = [&](const Index& k, ComplexVal value) {
      if (twiddles) value = value * Lookup(*twiddles, k * inner + at[2]);
      Store({1 - copy_, line, place(k)}, Directed(value));
    };
    for (int64_t i = 0; i < together; ++i) {
      Index k = at[0] * together + i;
      if (k.max().fixed() > half) k = indices_.BindClamped(indices_.EmitNarrow(k), half + 1);
      const ComplexVal even{sums[4 * i], sums[4 * i + 1]}, odd{sums[4 * i + 2], sums[4 * i + 3]};
      store((radix - k) % radix, even + Turned(odd));
      store(k, even - Turned(odd));
    }
  });
  copy_ = 1 - copy_;
}

// Between the spectrum of a real signal, and that of the m complex numbers that it is packed in.
// Elements k and m - k of either make those of the other. The packed spectrum repeats after m.
void FftEmitter::Untangle() {
  const bool inverse = IsInverse(lines_.op);
  const int64_t points = lines_.points, pairs = points / 2 + 1;
  // Both ways halve their results, but Give does that for the inverse.
  const Pointer turns = Table(pairs, [&](int64_t k) {
    const std::complex<double> root = RootOfUnity(2 * k + points, 4 * points);
    return inverse ? std::conj(root) : root / 2.0;
  });
  ForEach(pairs, [&](const Index& line, PointRef at) {
    auto slot = [&](const Index& k) {
      return Slot{copy_, line, inverse ? places_.Before(k) : places_.After(k)};
    };
    const Index &k = at[0], other = points - k;
    ComplexVal own = Load(slot(k)),
               opposite = Conjugate(Load(slot(inverse ? other : other % points)));
    if (inverse) {
      const Val is_real = Equal(indices_.EmitNarrow(k), 0);
      own.im = Select(is_real, 0, own.im);
      opposite.im = Select(is_real, 0, opposite.im);
    }
    const ComplexVal even = inverse ? own + opposite : (own + opposite) * 0.5;
    const ComplexVal odd = (own - opposite) * Lookup(turns, k);
    Store(slot(other), Conjugate(even - odd));
    Store(slot(k), even + odd);
  });
}

// Makes the whole spectrum of a real signal of odd length from its first half.
void FftEmitter::Mirror() {
  ForEach(lines_.taken, [&](const Index& line, PointRef at) {
    ComplexVal own = Load({copy_, line, places_.Before(at[0])});
    own.im = Select(Equal(indices_.EmitNarrow(at[0]), 0), 0, own.im);
    Store({copy_, line, places_.Before((lines_.points - at[0]) % lines_.points)}, Conjugate(own));
  });
}

Pointer FftEmitter::Table(int64_t count,
                          const std::function<std::complex<double>(int64_t)>& entry) {
  Pointer table = builder_.TableOf(ComplexTable(lines_.dtype, count, entry));
  table.alignment = 2 * SizeOf(lines_.dtype);
  return table;
}

std::optional<Pointer> FftEmitter::Twiddles(int64_t radix, int64_t inner) {
  if (inner == 1) return std::nullopt;  // All are 1.
  return Table(radix * inner, [&](int64_t entry) {
    return RootOfUnity(entry / inner * (entry % inner), radix * inner);
  });
}

ComplexVal FftEmitter::Directed(ComplexVal z) const {
  return IsInverse(lines_.op) ? ComplexVal{z.im, z.re} : z;
}

}  // namespace modelc
