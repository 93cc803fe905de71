#include "compiler/frontend/onnx/loop_state.h"

#include "compiler/frontend/onnx/open_sequences.h"
#include "dialects/graph/symbols.h"

namespace modelc::onnx {
namespace {

// The bound to try for a size that is `held` before a turn and `next` after it. The first guess
// suits a state that shrinks. If a draft then exceeds it, only a steady growth still has a bound.
int64_t BoundToTry(Size initial, Size held, Size next, int64_t turns) {
  Size most = limits::kElements;
  if (held == initial || next.most() <= held.most()) {
    most = std::max(held.most(), next.most());
  } else if (const Size growth = next - held; growth.is_fixed()) {
    most = MaxSize(growth * turns + initial.most(), held.most());
  }
  return std::clamp<int64_t>(most.fixed(), 0, limits::kElements);
}

// Chooses the sizes of the next draft. Sizes that start equal and change alike share a symbol, as
// the lengths of a decoder's caches do.
class Widening {
 public:
  Widening(mlir::MLIRContext* context, int64_t turns) : context_(context), turns_(turns) {}

  Size Of(Size initial, Size held, Size next) {
    bool is_taken = false;  // By a size that changes otherwise.
    for (const Choice& choice : choices_) {
      if (choice.held == held && choice.next == next) return choice.chosen;
      is_taken |= choice.held == held && held != initial;
    }
    const int64_t most = BoundToTry(initial, held, next, turns_);
    Size chosen = held;
    if (is_taken || (next != held && (held == initial || most != held.most()))) {
      const int64_t typical = std::min(most, std::max(initial.typical(), Symbol().typical));
      chosen = graph::FreshSymbol(context_, {.name = "state", .most = most, .typical = typical});
    }
    choices_.push_back({held, next, chosen});
    return chosen;
  }

 private:
  struct Choice {
    Size held, next, chosen;
  };

  mlir::MLIRContext* context_;
  int64_t turns_;
  std::vector<Choice> choices_;
};

}  // namespace

LoopState::LoopState(Node& node, const Items& initial, const SymbolsSoFar& outside)
    : node_(node), outside_(outside), initial_(initial), held_(Opaque(node, initial)) {}

bool LoopState::Widen(ItemsRef next, int64_t turns) {
  bool has_changed = false;
  Widening widening(node_.location().getContext(), turns);
  for (auto [held, initial, later] : llvm::zip_equal(held_, initial_, next)) {
    if (!HaveSameForm(held, later)) continue;
    Values tensors = Flatten(held);
    for (auto [tensor, first, then] : llvm::zip_equal(tensors, Flatten(initial), Flatten(later))) {
      Sizes sizes;
      for (int64_t dim = 0; dim < RankOf(tensor); ++dim)
        sizes.push_back(widening.Of(SizesOf(first)[dim], SizesOf(tensor)[dim], SizesOf(then)[dim]));
      if (SizesRef(sizes) == SizesOf(tensor)) continue;
      tensor = node_.surroundings().Opaque(graph::TensorOf(sizes, ElementOf(tensor)));
      has_changed = true;
    }
    held = Unflatten(held, tensors)[0];
  }
  if (has_changed) return true;
  // Only now do the new elements of a sequence show which of their sizes vary.
  for (auto [index, later] : llvm::enumerate(next)) has_changed |= OpenSequence(index, later);
  return has_changed;
}

bool LoopState::OpenSequence(size_t index, const Item& next) {
  Item& initial = initial_[index];
  if (!initial.sequence || initial.joined_dim || !next.sequence || next.joined_dim ||
      next.sequence->size() <= initial.sequence->size()) {
    return false;
  }
  const Value last = next.sequence->back();
  if (!llvm::all_of(*next.sequence,
                    [&](Value other) { return HaveSameForm(Item(other), Item(last)); }))
    return false;
  Sizes sizes(SizesOf(last));
  int64_t ragged_dim = graph::kNoDim;
  for (int64_t dim = RankOf(last) - 1; dim >= 0; --dim) {
    auto agrees = [&](Value other) { return SizesOf(other)[dim] == SizesOf(last)[dim]; };
    if (outside_.Suffice(sizes[dim]) && llvm::all_of(*next.sequence, agrees)) continue;
    sizes[dim] = 0;
    ragged_dim = dim;
  }
  Item open = EmptySequence(node_, ElementOf(last), sizes, ragged_dim);
  for (const Value tensor : *initial.sequence) open = Appended(node_, open, tensor);
  initial = open;
  held_[index] = Opaque(node_, initial)[0];
  return node_.ok();
}

}  // namespace modelc::onnx
