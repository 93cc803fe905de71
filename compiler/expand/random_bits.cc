#include "compiler/expand/random_bits.h"

#include "compiler/expand/bits.h"

namespace modelc::expand {
namespace {

Expr Word(Expr state, int64_t index) { return state.Sliced(0, index, 1).Reshaped({}); }
Expr Low(Expr x) { return x.To(DType::kU32); }
Expr High(Expr x) { return (x >> 32).To(DType::kU32); }
Expr Joined(Expr low, Expr high) { return low.To(DType::kU64) | (high.To(DType::kU64) << 32); }
Expr As(Expr bits, DType dtype) { return bits.To(UnsignedLike(dtype)).BitsAs(dtype); }

Expr Counters(Expr first, Size count) {
  return Iota(*first.builder, DType::kU64, count, 0) + first;
}

// Philox-4x32 with 10 rounds.
std::array<Expr, 4> PhiloxBlock(Expr key, Expr low, Expr high) {
  std::array words = {Low(low), High(low), Low(high), High(high)};
  for (uint64_t round = 0; round < 10; ++round) {
    const Expr first = words[0].To(DType::kU64) * 0xD2511F53,
               second = words[2].To(DType::kU64) * 0xCD9E8D57;
    words = {High(second) ^ words[1] ^ (Low(key) + round * 0x9E3779B9), Low(second),
             High(first) ^ words[3] ^ (High(key) + round * 0xBB67AE85), Low(first)};
  }
  return words;
}

}  // namespace

// Threefry-2x32 with 20 rounds.
std::array<Expr, 2> ThreefryBlock(Expr key, Expr counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array keys = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1BD11BDA};
  Expr a = Low(counter) + keys[0], b = High(counter) + keys[1];
  for (int round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % 8], injection = round / 4 + 1;
    a = a + b;
    b = ((b << rotation) | (b >> (32 - rotation))) ^ a;
    if (round % 4 != 3) continue;
    a = a + keys[injection % 3];
    b = b + (keys[(injection + 1) % 3] + injection);
  }
  return {a, b};
}

RandomBits Threefry(Expr state, SizesRef shape, DType dtype) {
  const Expr key = Word(state, 0), counter = Word(state, 1);
  auto advanced = [&](Size count) { return Stack({key, counter + count}, 0); };
  if (SizeOf(dtype) == 8) {
    const auto [low, high] = ThreefryBlock(key, Counters(counter, graph::Product(shape)));
    return {advanced(graph::Product(shape)), As(Joined(low, high), dtype).Reshaped(shape)};
  }

  // A block's two words are neighbours along the first even dimension, or else along the longest.
  Sizes half = shape.empty() ? Sizes{1} : Sizes(shape);
  const auto* even =
      llvm::find_if(half, [](Size size) { return size.IsMultipleOf(2) || size.fixed() % 2 == 0; });
  auto is_shorter = [](Size a, Size b) { return a.fixed() < b.fixed(); };
  const int64_t dim =
      (even != half.end() ? even : llvm::max_element(half, is_shorter)) - half.begin();
  const Size size = half[dim];
  half[dim] = (size + 1) / 2;
  const Size blocks = graph::Product(half);
  const auto [first, second] = ThreefryBlock(key, Counters(counter, blocks));
  const Expr pairs = Stack({first.Reshaped(half), second.Reshaped(half)}, dim + 1);
  half[dim] *= 2;
  return {advanced(blocks), As(pairs.Reshaped(half).Sliced(dim, 0, size), dtype).Reshaped(shape)};
}

RandomBits Philox(Expr state, SizesRef shape, DType dtype) {
  const int64_t words = state.shape()[0], per_block = SizeOf(dtype) == 8 ? 2 : 4;
  const Size count = graph::Product(shape);
  const Size blocks = CeilDiv(count, per_block);
  const Expr key = Word(state, 0), low = Word(state, 1), high = words == 3 ? Word(state, 2) : key;
  auto carried = [&](Expr sum) { return high + (sum < low).To(DType::kU64); };
  const Expr counters = Counters(low, blocks);
  const auto [a, b, c, d] = PhiloxBlock(key, counters, carried(counters));
  const Expr bits =
      per_block == 2 ? Stack({Joined(a, b), Joined(c, d)}, 1) : Stack({a, b, c, d}, 1);
  return {Stack({key, low + blocks, carried(low + blocks)}, 0).Sliced(0, 0, words),
          As(bits.Reshaped(blocks * per_block).Sliced(0, 0, count), dtype).Reshaped(shape)};
}

}  // namespace modelc::expand
