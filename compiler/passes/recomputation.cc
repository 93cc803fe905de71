#include "compiler/passes/recomputation.h"

#include <queue>

#include "compiler/passes/estimates.h"

namespace modelc {
namespace {

// How many fusions deep the inputs of a clone may be computed again. Each is tried in turn.
constexpr int kDepths[] = {0, 1, 2, 4, 8};
constexpr size_t kMostClonesForATensor = 16;
// An input that is this many times smaller than the dropped tensor is kept, not computed again.
constexpr int64_t kMuchSmaller = 8;
// These find the lowest limit to within 0.4% of the peak.
constexpr int kBisections = 8;

// The clones that let one tensor be dropped.
struct Recipe {
  // Moving a fusion costs nothing.
  double BytesPerCost() const { return freed / (cost + 1); }

  size_t before;  // The op that they precede.
  llvm::SmallVector<size_t, 4> cloned;
  double cost = 0;
  int64_t freed = 0;
};

// A tensor that might be dropped. Of two that are as good, the earlier goes first: it waits longer.
struct Candidate {
  bool operator<(const Candidate& other) const {
    return std::tie(bytes_per_cost, other.tensor) < std::tie(other.bytes_per_cost, tensor);
  }

  double bytes_per_cost;  // When it was last looked at.
  size_t tensor;
  int postponements_left = 3;
};

class Search {
 public:
  Search(const Lifetimes& start, const RecomputationGoal& goal, const Costs& costs)
      : start_(start), lifetimes_(start) {
    double total = 1;
    for (const Lifetimes::Node& node : start.nodes()) {
      auto fusion = mlir::dyn_cast<graph::FusionOp>(node.op);
      total += costs_.emplace_back(fusion ? CostOfFusion(fusion, costs) : 0);
    }
    budget_ = goal.share_of_time * total;
    least_bytes_per_cost_ = goal.least_return * start.peak() / total;
    for (auto [number, tensor] : llvm::enumerate(start.tensors())) {
      if (const std::optional<Recipe> recipe = BestRecipe(number, goal.peak))
        candidates_.push({recipe->BytesPerCost(), number});
    }
  }

  // Starts afresh, and drops tensors until the peak is at most `limit`, if it can.
  std::optional<Lifetimes> Meet(int64_t limit) {
    lifetimes_ = start_;
    double budget = budget_;
    for (auto queue = candidates_; lifetimes_.peak() > limit;) {
      if (queue.empty()) return std::nullopt;
      const Candidate candidate = queue.top();
      queue.pop();
      const std::optional<Recipe> recipe = BestRecipe(candidate.tensor, limit);
      if (!recipe || recipe->cost > budget) continue;
      // Dropping others has made it dearer.
      if (recipe->BytesPerCost() < candidate.bytes_per_cost && candidate.postponements_left > 0) {
        queue.push({recipe->BytesPerCost(), candidate.tensor, candidate.postponements_left - 1});
      } else if (lifetimes_.TryToClone(recipe->cloned, recipe->before)) {
        budget -= recipe->cost;
      }
    }
    return lifetimes_;
  }

 private:
  // Nothing if the tensor does not wait while more than `limit` is alive, or is not worth dropping.
  std::optional<Recipe> BestRecipe(size_t number, int64_t limit) {
    const Lifetimes::Tensor& tensor = lifetimes_.tensors()[number];
    if (!tensor.producer) return std::nullopt;
    const Lifetimes::Node& producer = lifetimes_.nodes()[*tensor.producer];
    if (!producer.may_be_cloned || producer.clone_before) return std::nullopt;
    const std::optional<Lifetimes::Gap> gap = lifetimes_.FullestGap(number);
    if (!gap || gap->peak.value <= limit) return std::nullopt;

    std::optional<Recipe> best;
    for (int depth : kDepths) {
      Recipe recipe{.before = gap->end};
      if (!AddClone(*tensor.producer, depth, tensor.bytes / kMuchSmaller, recipe)) continue;
      recipe.freed = lifetimes_.FreedBy(recipe.cloned, recipe.before, gap->peak.position);
      if (recipe.BytesPerCost() > (best ? best->BytesPerCost() : least_bytes_per_cost_))
        best = recipe;
      if (recipe.freed >= tensor.bytes) break;
    }
    return best;
  }

  // Adds the op, and those that make its inputs of more than `small_bytes`, `depth` levels down.
  // Other inputs are kept alive. Gives false if one cannot be.
  bool AddClone(size_t position, int depth, int64_t small_bytes, Recipe& recipe) const {
    if (recipe.cloned.size() == kMostClonesForATensor) return false;
    const Lifetimes::Node& node = lifetimes_.nodes()[position];
    recipe.cloned.push_back(position);
    // A clone that it has already moves up. If nothing reads the original, that goes away.
    if (!node.clone_before && IsReadBefore(node, recipe.before)) recipe.cost += costs_[position];
    return llvm::all_of(node.reads, [&](size_t number) {
      if (lifetimes_.IsAtHand(number, recipe.before)) return true;
      const Lifetimes::Tensor& input = lifetimes_.tensors()[number];
      if (recipe.before > input.deadline) return false;
      const Lifetimes::Node& producer = lifetimes_.nodes()[*input.producer];
      const bool is_kept = depth == 0 || input.bytes <= small_bytes || !producer.may_be_cloned ||
                           producer.clone_before.value_or(SIZE_MAX) <= recipe.before;
      return is_kept || llvm::is_contained(recipe.cloned, *input.producer) ||
             AddClone(*input.producer, depth - 1, small_bytes, recipe);
    });
  }

  bool IsReadBefore(const Lifetimes::Node& node, size_t position) const {
    return llvm::any_of(node.writes, [&](size_t number) {
      const auto& readers = lifetimes_.tensors()[number].readers;
      return !readers.empty() && readers.front() < position;
    });
  }

  const Lifetimes& start_;
  Lifetimes lifetimes_;
  std::vector<double> costs_;  // Of each op.
  double budget_, least_bytes_per_cost_;
  std::priority_queue<Candidate> candidates_;
};

}  // namespace

std::optional<Lifetimes> ChooseClones(const Lifetimes& lifetimes, const RecomputationGoal& goal,
                                      const Costs& costs) {
  if (lifetimes.peak() <= goal.peak) return std::nullopt;
  Search search(lifetimes, goal, costs);
  std::optional<Lifetimes> best = search.Meet(goal.peak);
  int64_t too_low = goal.peak, met = best ? goal.peak : lifetimes.peak();
  for (int round = 0; round < kBisections && too_low + 1 < met; ++round) {
    const int64_t limit = (too_low + met) / 2;
    if (std::optional<Lifetimes> lower = search.Meet(limit)) {
      met = lower->peak();
      best = std::move(lower);
    } else {
      too_low = limit;
    }
  }
  return best;
}

}  // namespace modelc
