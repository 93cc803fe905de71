// graph-bundle-launches: gives kernels that do not wait for each other one launch, a *bundle*.
//
// It follows the order of the kernels. When one is due, it takes along others that are ready:
//
//   a contraction takes its siblings, which read the same operand, as q, k and v do
//   a small kernel takes other small ones, such as the conversions of all the weights
//
// A small kernel that nothing waits for, such as the update of a weight, is put off, to run with
// the others of its kind. Both moves keep temporaries alive for longer, which is allowed within a
// small part of the peak.
//
// A tiny kernel whose results only reductions of one launch read, as a norm before products with a
// vector, becomes that launch's *prelude*: each block repeats it, in less time than a launch takes.

#include <map>
#include <set>

#include "compiler/indexing/access.h"
#include "compiler/passes/dependences.h"
#include "compiler/passes/estimates.h"
#include "compiler/passes/fusion_operands.h"
#include "compiler/passes/merging/neighbours.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/split_concats.h"
#include "compiler/passes/storage.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

using graph::FusionKind;
using graph::FusionOp;
using mlir::Operation;
using mlir::Value;

// A kernel is small if it takes no longer than this many launches.
constexpr double kLaunchesOfSmall = 48;
// Of one bundle. The buffers are its parameters, which then take under 4 KiB.
constexpr size_t kMostBuffers = 480, kMostOps = 2000, kMostSiblings = 4;
// How many of the ready kernels are considered, and how many launches ahead a large one is taken.
constexpr size_t kMostCandidates = 512, kNear = 8;
// Moves may keep this share of the peak alive, and this many bytes in any case.
constexpr int64_t kPeakOverSlack = 32, kLeastSlack = 1 << 20;
// A prelude's operands, and the results of the launch, which its blocks grow with. None of them
// may be open.
constexpr int64_t kMostPreludeBytes = 96 << 10, kMostPreludeResultBytes = 32 << 10;
// With those of the parts, its buffers still fit the parameters.
constexpr size_t kMostPreludeBuffers = 24;
constexpr int64_t kMostResultsAfterPrelude = 1 << 15;

int64_t TotalBytes(mlir::ValueRange values) {
  int64_t bytes = 0;
  for (Value value : values) bytes += BytesOf(value);
  return bytes;
}

// A kernel that was cloned has to stay equal to its clone, if the order of its sums depends on
// that.
FusionOp AsPart(Operation* op) {
  auto fusion = mlir::dyn_cast<FusionOp>(op);
  const bool is_free = fusion && op->getNumResults() > 0 && !op->hasAttr(kOverwrittenAttribute) &&
                       (op->getDiscardableAttrDictionary().empty() ||
                        (fusion.getKind() == FusionKind::kLoop && !op->hasAttr(kPinsAttribute)));
  // One that fills in an empty tensor of open shape is never launched.
  return is_free && graph::ElementCount(op->getResult(0)) != 0 ? fusion : nullptr;
}

bool IsSmall(Operation* op, const Costs& costs) {
  using enum FusionKind;
  FusionOp fusion = AsPart(op);
  return fusion &&
         llvm::is_contained({kLoop, kReduction, kTranspose, kScatter}, fusion.getKind()) &&
         CostOfFusion(fusion, costs) <= kLaunchesOfSmall * CostOfLaunch(costs);
}

// The dot of a contraction fusion, if it has no prologue.
graph::DotOp PlainDotOf(Operation* op) {
  FusionOp fusion = AsPart(op);
  if (!fusion || fusion.getKind() != FusionKind::kContraction) return nullptr;
  auto dot = mlir::dyn_cast<graph::DotOp>(ContractionIn(fusion.getBody().front()));
  return dot && llvm::all_of(dot->getOperands(), llvm::IsaPred<mlir::BlockArgument>) ? dot
                                                                                     : nullptr;
}

// Whether two fusions have dots that read one tensor, and are equally deep. A bundle takes the
// resources of its largest part, and dots of different depths would want different tiles.
bool AreSiblings(Operation* first, Operation* second) {
  graph::DotOp ours = PlainDotOf(first), theirs = PlainDotOf(second);
  if (!ours || !theirs) return false;
  auto depth_of = [](graph::DotOp dot) { return FlopsOf(dot) / graph::TypicalCountOf(dot); };
  auto operands_of = [](graph::DotOp dot) {
    return llvm::map_to_vector(dot->getOperands(), [&](Value operand) {
      const unsigned number = mlir::cast<mlir::BlockArgument>(operand).getArgNumber();
      return graph::ViewedValue(dot->getParentOp()->getOperand(number));
    });
  };
  const auto read = operands_of(ours);
  return depth_of(ours) == depth_of(theirs) &&
         llvm::any_of(operands_of(theirs),
                      [&](Value operand) { return llvm::is_contained(read, operand); });
}

// Puts the ops, which are in order, into a bundle in the place of the last. It yields the results
// of `parts`.
FusionOp MakeBundle(llvm::ArrayRef<Operation*> ops, llvm::ArrayRef<Operation*> parts) {
  auto body = std::make_unique<mlir::Block>();
  FusionOperands inputs(*body);
  llvm::SmallVector<Value> results;
  llvm::SmallVector<mlir::Location> locations;
  for (Operation* op : ops) {
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (llvm::is_contained(ops, operand.get().getDefiningOp())) continue;
      const bool is_updated = llvm::any_of(op->getOpResults(), [&](mlir::OpResult result) {
        return InitialValueOf(result) == &operand;
      });
      inputs.Capture(operand, is_updated);
    }
    locations.push_back(op->getLoc());
  }
  for (Operation* part : parts) llvm::append_range(results, part->getResults());

  mlir::OpBuilder builder(ops.back());
  auto bundle = FusionOp::create(builder, builder.getFusedLoc(locations),
                                 mlir::ValueRange(results).getTypes(), FusionKind::kBundle,
                                 inputs.values(), mlir::cast<FusionOp>(parts[0]).getRefusalAttr());
  for (auto [old, result] : llvm::zip(results, bundle.getResults())) old.replaceAllUsesWith(result);
  for (Operation* op : ops) op->moveBefore(body.get(), body->end());
  builder.setInsertionPointToEnd(body.get());
  graph::YieldOp::create(builder, bundle.getLoc(), results);
  bundle.getBody().push_back(body.release());
  return bundle;
}

// The ops of one launch. Any other op is a launch by itself here.
using Launch = llvm::SmallVector<Operation*, 1>;

class Planner {
 public:
  Planner(mlir::Block& block, const Costs& costs) : graph_(block), progress_(graph_) {
    Progress base(graph_);
    size_t launches = 0;
    for (auto [position, node] : llvm::enumerate(graph_.nodes)) {
      base.Run(position);
      is_small_.push_back(IsSmall(node.op, costs));
      launches_before_.push_back(launches);
      launches += mlir::isa<FusionOp>(node.op);
      if (progress_.IsReady(position)) ready_.insert(position);
    }
    peak_ = base.peak();
    slack_ = std::max(peak_ / kPeakOverSlack, kLeastSlack);

    // Only the end of the block waits for a sink, perhaps by way of views.
    is_sink_.resize(graph_.nodes.size());
    for (size_t node = graph_.nodes.size(); node-- > 0;) {
      is_sink_[node] = llvm::all_of(graph_.nodes[node].consumers, [&](size_t next) {
        return next + 1 == graph_.nodes.size() ||
               (graph::IsView(graph_.nodes[next].op) && is_sink_[next]);
      });
    }
  }

  std::vector<Launch> Plan() {
    RunFreeOps(llvm::to_vector(ready_));
    const size_t terminator = graph_.nodes.size() - 1;
    while (!progress_.HasRun(terminator)) {
      if (ready_.empty() || *ready_.begin() == terminator) Flush();
      const size_t due = *ready_.begin();
      while (!taken_early_.empty() && taken_early_.begin()->first < due)
        early_bytes_ -= taken_early_.extract(taken_early_.begin()).mapped();
      if (is_small_[due] && is_sink_[due]) {
        PutOff(due);
      } else {
        Run(Gather(due));
      }
    }
    return std::move(launches_);
  }

 private:
  using Nodes = llvm::SmallVector<size_t>;

  // Counts the size of a growing bundle.
  struct BundleSize {
    bool Add(Operation* op) {
      const size_t more_buffers = op->getNumOperands() + op->getNumResults();
      const size_t more_ops = op->getRegion(0).front().getOperations().size();
      if (buffers > 0 && (buffers + more_buffers > kMostBuffers || ops + more_ops > kMostOps))
        return false;
      buffers += more_buffers;
      ops += more_ops;
      return true;
    }

    size_t buffers = 0, ops = 0;
  };

  Nodes Gather(size_t due) {
    Nodes nodes = {due};
    Operation* leader = graph_.nodes[due].op;
    if (!AsPart(leader)) return nodes;
    BundleSize size;
    size.Add(leader);
    int64_t live = progress_.live() + graph_.nodes[due].allocates;
    size_t considered = 0;
    for (auto next = ready_.upper_bound(due);
         next != ready_.end() && ++considered <= kMostCandidates; ++next) {
      const Dependences::Node& node = graph_.nodes[*next];
      const bool suits = is_small_[due]
                             ? is_small_[*next] && !is_sink_[*next]
                             : nodes.size() < kMostSiblings && AreSiblings(leader, node.op);
      const bool is_near = launches_before_[*next] <= launches_before_[due] + kNear;
      const bool has_room = early_bytes_ + node.allocates <= slack_;
      if (!suits || !(has_room || (is_near && live + node.allocates <= peak_ + slack_)) ||
          !size.Add(node.op))
        continue;
      if (has_room) early_bytes_ += taken_early_[*next] = node.allocates;
      live += node.allocates;
      nodes.push_back(*next);
    }
    return nodes;
  }

  void PutOff(size_t node) {
    int64_t kept = 0;
    for (size_t read : graph_.nodes[node].reads) kept += graph_.temporaries[read].bytes;
    if (!put_off_size_.Add(graph_.nodes[node].op)) {
      Flush();
      put_off_size_.Add(graph_.nodes[node].op);
    }
    ready_.erase(node);
    put_off_.push_back(node);
    put_off_bytes_ += kept;
    if (put_off_bytes_ > slack_) Flush();
  }

  void Flush() {
    if (!put_off_.empty()) Run(std::exchange(put_off_, {}));
    put_off_size_ = {};
    put_off_bytes_ = 0;
  }

  void Run(const Nodes& nodes) {
    Launch& launch = launches_.emplace_back();
    Nodes freed;
    for (size_t node : nodes) {
      launch.push_back(graph_.nodes[node].op);
      progress_.Run(node);
      ready_.erase(node);
    }
    for (size_t node : nodes) {
      for (size_t next : graph_.nodes[node].consumers) {
        if (progress_.IsReady(next) && ready_.insert(next).second) freed.push_back(next);
      }
    }
    RunFreeOps(freed);
  }

  // Constants and views come as soon as they can, so that they hold no kernel back.
  void RunFreeOps(const Nodes& nodes) {
    for (size_t node : nodes) {
      Operation* op = graph_.nodes[node].op;
      if (mlir::isa<graph::ConstantOp>(op) || graph::IsView(op)) Run({node});
    }
  }

  const Dependences graph_;
  Progress progress_;
  std::vector<bool> is_small_, is_sink_;
  std::vector<size_t> launches_before_;
  std::set<size_t> ready_;
  int64_t peak_ = 0, slack_ = 0;

  // The bytes of the kernels that were taken early, until each would have been due.
  std::map<size_t, int64_t> taken_early_;
  int64_t early_bytes_ = 0;

  Nodes put_off_;
  BundleSize put_off_size_;
  int64_t put_off_bytes_ = 0;

  std::vector<Launch> launches_;
};

// The tiny fusion that only this launch reads, and then the views of its results. Empty if none.
Launch PreludeOf(const Launch& launch, const llvm::DenseSet<Operation*>& lone) {
  int64_t results = 0;
  for (Operation* part : launch) {
    if (!AsPart(part) || AsPart(part).getKind() != FusionKind::kReduction ||
        graph::IsOpen(part->getResult(0)))
      return {};
    results += graph::TypicalCountOf(part->getResult(0));
  }
  for (Value input : launch[0]->getOperands()) {
    Operation* op = graph::ViewedValue(input).getDefiningOp();
    if (results > kMostResultsAfterPrelude || !lone.contains(op) || graph::HasOpenSizes(op) ||
        (AsPart(op).getKind() != FusionKind::kLoop &&
         AsPart(op).getKind() != FusionKind::kReduction) ||
        op->getNumOperands() + op->getNumResults() > kMostPreludeBuffers ||
        TotalBytes(op->getOperands()) > kMostPreludeBytes ||
        TotalBytes(op->getResults()) > kMostPreludeResultBytes ||
        !merging::IsSoonAfter(launch.back(), op) || merging::ReadsUpdatedInput(AsPart(op))) {
      continue;
    }
    Launch prelude = {op};
    bool is_private = true;
    for (size_t i = 0; i < prelude.size(); ++i) {
      for (Operation* user : prelude[i]->getUsers()) {
        if (graph::IsView(user) && user->getBlock() == op->getBlock()) {
          prelude.push_back(user);
        } else {
          is_private &= llvm::is_contained(launch, user);
        }
      }
    }
    if (is_private) return prelude;
  }
  return {};
}

void BundleBlock(mlir::Block& block, const Costs& costs) {
  const std::vector<Launch> launches = Planner(block, costs).Plan();
  for (const Launch& launch : launches) {
    for (Operation* op : launch) op->moveBefore(&block, block.end());
  }
  llvm::DenseSet<Operation*> lone;  // The parts that have a launch to themselves.
  for (const Launch& launch : launches) {
    Launch ops = PreludeOf(launch, lone);
    if (!ops.empty()) lone.erase(ops[0]);
    ops.append(launch);
    if (ops.size() > 1) {
      MakeBundle(ops, launch);
    } else if (AsPart(ops[0])) {
      lone.insert(ops[0]);
    }
  }
}

}  // namespace

Pass BundleLaunches(const Costs& costs) {
  auto run = [costs](mlir::func::FuncOp function) {
    graph::ForEachBlock(function.front(), [&](mlir::Block& block) { BundleBlock(block, costs); });
    return mlir::success();
  };
  return {"graph-bundle-launches", "Gives independent kernels one launch", run};
}

}  // namespace modelc
