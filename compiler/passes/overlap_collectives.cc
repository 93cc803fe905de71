// graph-overlap-collectives: combines small collectives, and lets others' time pass in computing.
//
// It follows the schedule, but puts collectives off while anything else can run. A start waits in a
// bucket for others of its kind until the bucket is full, and a finish waits until nothing else is
// ready. For the gradients a, b and c of a backward pass, of which only c is large:
//
//   a  start  finish  update   b  start  finish  update   c  start  finish  update   ...
//   a  b  c  start(a, b, c)   ...   finish  update  update  update
//
// Putting off keeps tensors alive, so it ends early where the arena would grow by much.

#include <deque>
#include <set>

#include "compiler/passes/dependences.h"
#include "compiler/passes/passes.h"

namespace modelc {
namespace {

using graph::FinishOp;
using graph::StartOp;

// Sending this much takes several times the latency of a link or a network.
constexpr int64_t kBucketBytes = 4 << 20;
// The arena may grow by an eighth, and by this much.
constexpr int64_t kSpareBytes = 8 * kBucketBytes;

// The nodes of starts that will be one.
using Bucket = llvm::SmallVector<size_t>;

class Overlapper {
 public:
  explicit Overlapper(mlir::Block& block) : block_(block), graph_(block), progress_(graph_) {}

  void Run() {
    const int64_t most = Allowance();
    for (size_t node = 0; node < graph_.nodes.size(); ++node) Offer(node);
    while (!ready_.empty() || !filling_.empty() || !in_flight_.empty()) {
      const size_t next = ready_.empty() ? 0 : ready_.begin()->second;
      const bool must_wait =
          ready_.empty() || progress_.live() + graph_.nodes[next].allocates > most;
      if (must_wait && !filling_.empty()) {
        Start(filling_.begin());
      } else if (must_wait && !in_flight_.empty()) {
        FinishOldest();
      } else {
        ready_.erase(ready_.begin());
        mlir::isa<StartOp>(graph_.nodes[next].op) ? Fill(next) : Emit(next);
      }
    }
    graph_.nodes.back().op->moveBefore(&block_, block_.end());
    for (const Bucket& bucket : started_) Merge(bucket);
  }

 private:
  int64_t Allowance() const {
    Progress plain(graph_);
    for (size_t node = 0; node < graph_.nodes.size(); ++node) plain.Run(node);
    return plain.peak() + plain.peak() / 8 + kSpareBytes;
  }

  StartOp StartAt(size_t node) const { return mlir::cast<StartOp>(graph_.nodes[node].op); }

  // A sum needs no more memory than its input, so it goes first.
  void Offer(size_t node) {
    mlir::Operation* op = graph_.nodes[node].op;
    if (!progress_.IsReady(node) || mlir::isa<FinishOp>(op) || node + 1 == graph_.nodes.size())
      return;
    auto start = mlir::dyn_cast<StartOp>(op);
    const bool is_urgent = graph::IsView(op) || (start && start.sums());
    ready_.emplace(is_urgent ? 0 : node, node);
  }

  void Emit(size_t node) {
    graph_.nodes[node].op->moveBefore(&block_, block_.end());
    progress_.Run(node);
    for (size_t consumer : graph_.nodes[node].consumers) Offer(consumer);
  }

  // Starts that are ready at the same time cannot depend on each other.
  void Fill(size_t node) {
    auto bucket = llvm::find_if(filling_, [&](const Bucket& other) {
      return GoTogether(StartAt(other[0]), StartAt(node));
    });
    if (bucket == filling_.end()) bucket = filling_.emplace(bucket);
    bucket->push_back(node);
    int64_t bytes = 0;
    for (size_t member : *bucket) bytes += graph_.nodes[member].allocates;
    if (bytes >= kBucketBytes) Start(bucket);
  }

  static bool GoTogether(StartOp a, StartOp b) {
    return a.getKind() == b.getKind() && a.getGroups() == b.getGroups() &&
           (!a.sums() || graph::ElementOf(a.getInputs()[0]) == graph::ElementOf(b.getInputs()[0]));
  }

  void Start(const std::deque<Bucket>::iterator& bucket) {
    for (size_t node : *bucket) Emit(node);
    in_flight_.push_back(started_.emplace_back(std::move(*bucket)));
    filling_.erase(bucket);
  }

  void FinishOldest() {
    for (size_t node : in_flight_.front()) Emit(FinishOf(node));
    in_flight_.pop_front();
  }

  size_t FinishOf(size_t start) const {
    return *llvm::find_if(graph_.nodes[start].consumers, [&](size_t consumer) {
      return graph_.nodes[consumer].op == *StartAt(start)->user_begin();
    });
  }

  // Its starts are neighbours by now, and so are their finishes.
  void Merge(const Bucket& bucket) {
    if (bucket.size() == 1) return;
    const auto starts = llvm::map_to_vector(bucket, [&](size_t node) { return StartAt(node); });
    llvm::SmallVector<mlir::Value> inputs;
    llvm::SmallVector<mlir::Location> locations;
    for (StartOp start : starts) {
      llvm::append_range(inputs, start.getInputs());
      locations.push_back(start.getLoc());
    }
    StartOp first = starts[0];
    mlir::OpBuilder builder(first);
    auto all = StartOp::create(builder, builder.getFusedLoc(locations), first.getKind(), inputs,
                               first.getGroups());
    builder.setInsertionPoint(*first->user_begin());
    mlir::ValueRange results =
        FinishOp::create(builder, all.getLoc(), all.getReceivedTypes(), all).getResults();
    for (StartOp start : starts) {
      mlir::Operation* finish = *start->user_begin();
      finish->replaceAllUsesWith(results.take_front(finish->getNumResults()));
      results = results.drop_front(finish->getNumResults());
      finish->erase();
      start.erase();
    }
  }

  mlir::Block& block_;
  const Dependences graph_;
  Progress progress_;
  std::set<std::pair<size_t, size_t>> ready_;  // A priority and a node.
  std::deque<Bucket> filling_, in_flight_, started_;
};

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  graph::ForEachBlock(function.front(), [](mlir::Block& block) {
    if (!block.getOps<StartOp>().empty()) Overlapper(block).Run();
  });
  return mlir::success();
}

}  // namespace

Pass OverlapCollectives() {
  return {"graph-overlap-collectives", "Combines small collectives, and computes while they travel",
          RunOn};
}

}  // namespace modelc
