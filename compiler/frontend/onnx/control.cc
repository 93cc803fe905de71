// If, Loop and Scan.
//
// They stay control flow if every branch and every round gives the same shapes. Otherwise their
// condition or count decides a shape: only the branch that it picks is imported, and loops unroll.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"
#include "third_party/onnx.pb.h"

namespace modelc::onnx {
namespace {

using ::onnx::GraphProto;
using ItemsRef = llvm::ArrayRef<Item>;

constexpr int64_t kMaxUnrolledRounds = 10'000;
// Exporters write the largest integer as the count of a loop that only its condition ends.
constexpr int64_t kMaxStackedRounds = 1 << 24;

Values Flatten(ItemsRef items) {
  Values values;
  for (const Item& item : items) {
    if (item.tensor) values.push_back(item.tensor);
    if (item.bound) values.push_back(item.bound->size);
    if (item.sequence) values.append(*item.sequence);
  }
  return values;
}

// Items like `models`, made of the leading `values`.
Items Unflatten(ItemsRef models, ValueRange values) {
  Items items = models;
  auto next = values.begin();
  for (Item& item : items) {
    item.quantised.reset();
    if (item.tensor) item.tensor = *next++;
    if (item.bound) item.bound->size = *next++;
    if (item.sequence) llvm::for_each(*item.sequence, [&](Value& tensor) { tensor = *next++; });
  }
  return items;
}

bool AreAlike(ItemsRef first, ItemsRef second) {
  auto kind = [](const Item& item) {
    return std::tuple(item.sequence.has_value(), item.bound ? item.bound->dim : -1,
                      llvm::to_vector(ValueRange(Flatten(item)).getTypes()));
  };
  return std::ranges::equal(first, second, {}, kind, kind);
}

Items Opaque(Node& node, ItemsRef models) {
  return Unflatten(models, llvm::map_to_vector(Flatten(models), [&](Value value) {
                     return node.surroundings().Opaque(value.getType());
                   }));
}

// After a failure it gives `fallback`, so that a region still has something to yield.
Items Inline(Node& node, const GraphProto& graph, const Items& arguments, ItemsRef fallback = {}) {
  const auto results = node.ok() ? node.surroundings().Inline(graph, arguments) : std::nullopt;
  if (!results) node.MarkFailed();
  return results.value_or(fallback);
}

// Builds what a draft has shown to fit. Within another draft it only repeats what that one gave, or
// each level of nesting would double the work.
Items InlineDrafted(Node& node, const GraphProto& graph, const Items& arguments, ItemsRef draft) {
  return node.surroundings().is_drafting() ? Items(draft) : Inline(node, graph, arguments, draft);
}

Expr AsCondition(Node& node, const Item& item) {
  if (!item.is_plain()) node.Invalid("needs a tensor as its condition");
  return node.ok() ? node.Wrap(item.tensor).Reshaped({}).To(DType::kBool)
                   : node.Number(0, DType::kBool);
}

bool IsTrue(Node& node, Value condition) { return node.Known(condition).IntegerAt(0) != 0; }

Values If(Node& node) {
  const GraphProto* branches[] = {node.Graph("else_branch"), node.Graph("then_branch")};
  const Expr condition = AsCondition(node, node.ItemAt(0));
  if (!node.ok()) return {};
  if (node.HasOutputsFrom(std::min(branches[0]->output_size(), branches[1]->output_size())))
    return node.Invalid("has more outputs than its branches");
  if (!node.IsConstant(condition)) {
    const auto no = node.surroundings().Draft(*branches[0], {}),
               yes = node.surroundings().Draft(*branches[1], {});
    if (no && yes && AreAlike(*no, *yes)) {
      return node.Give(Unflatten(*no, node.Case(condition.To(DType::kI32), 2, [&](size_t index) {
        return Flatten(InlineDrafted(node, *branches[index], {}, index == 0 ? *no : *yes));
      })));
    }
    if (node.known().SourceOf(condition) == KnownValues::Source::kData) {
      if (no && yes)
        return node.Unsupported(
            "branches of different shapes, and a condition that depends on data");
      return node.Give(Inline(node, *branches[no ? 1 : 0], {}));  // This reports why it fails.
    }
  }
  return node.Give(Inline(node, *branches[IsTrue(node, condition)], {}));
}

// Room for `rounds` of each tensor.
Values StacksFor(Node& node, ItemsRef rows, int64_t rounds) {
  Values stacks;
  for (const Item& row : rows) {
    if (!row.is_plain())
      return node.Unsupported("a scan output that is not a tensor of a fixed size");
    stacks.push_back(node.Splat(0, ElementOf(row.tensor), Join(rounds, ShapeOf(row.tensor))));
  }
  return stacks;
}

class LoopImporter {
 public:
  LoopImporter(Node& node, const GraphProto& body)
      : node_(node),
        body_(body),
        state_(ItemsRef(node.AllItems()).drop_front(2)),
        first_(node.Input(1) ? AsCondition(node, node.ItemAt(1)) : node.Number(1, DType::kBool)),
        count_(node.Scalar(0, node.Element(DType::kI64), INFINITY)),
        heeds_condition_(node.Input(1) || !node.Input(0)) {}

  Values Run() {
    Items arguments = Arguments(count_, Opaque(node_, state_));
    arguments[0] = node_.surroundings().Opaque(arguments[0].tensor.getType());
    draft_ = node_.surroundings().Draft(body_, arguments);
    if (!draft_ || !AreAlike(StateIn(*draft_), state_)) return Unroll();
    if (RowsIn(*draft_).empty()) return Roll(0);
    const Shape most = node_.Input(0) ? node_.ExtentsFrom(0).sizes : Shape();
    return most.size() == 1 && most[0] <= kMaxStackedRounds ? Roll(std::max<int64_t>(most[0], 0))
                                                            : Unroll();
  }

 private:
  ItemsRef StateIn(ItemsRef results) const { return results.slice(1, state_.size()); }
  ItemsRef RowsIn(ItemsRef results) const { return results.drop_front(1 + state_.size()); }

  Items Arguments(Expr round, Items state) {
    // A body may declare these two as vectors of one element.
    auto as_declared = [&](int index, Expr scalar) {
      const bool is_vector = body_.input(index).type().tensor_type().shape().dim_size() == 1;
      return Item(is_vector ? scalar.Reshaped(1) : scalar);
    };
    state.insert(state.begin(),
                 {as_declared(0, round), as_declared(1, node_.Number(1, DType::kBool))});
    return state;
  }

  // The graph's state is the round, the condition, the model's state, and then the stacks.
  Values Roll(int64_t room) {
    const Values stacks = StacksFor(node_, RowsIn(*draft_), room);
    Values start = {count_.Like(0), first_};
    start.append(Flatten(state_));
    start.append(stacks);
    bool may_stop = false;
    auto goes_on = [&](ValueRange now) {
      return Values{(node_.Wrap(now[0]) < count_) & node_.Wrap(now[1])};
    };
    auto step = [&](ValueRange now) {
      const Expr round = node_.Wrap(now[0]);
      const Items results = InlineDrafted(
          node_, body_, Arguments(round, Unflatten(state_, now.drop_front(2))), *draft_);
      if (!node_.ok()) return Values(now);
      const Expr condition = heeds_condition_ ? AsCondition(node_, results[0]) : node_.Wrap(now[1]);
      may_stop = heeds_condition_ && !(node_.IsConstant(condition) && IsTrue(node_, condition));
      Values next = {round + 1, condition};
      next.append(Flatten(StateIn(results)));
      for (auto [stack, row] : llvm::zip(now.take_back(stacks.size()), RowsIn(results)))
        next.push_back(
            room == 0 ? stack : WithRow(node_.Wrap(stack), 0, round, node_.Wrap(row.tensor)).value);
      return next;
    };
    const Values end = node_.While(start, goes_on, step);
    Items results = Unflatten(state_, ValueRange(end).drop_front(2));
    const Bound rounds{0, may_stop ? end[0] : Select(first_, Max(count_, 0), 0).value};
    for (Value stack : ValueRange(end).take_back(stacks.size()))
      results.emplace_back(stack, rounds);
    return node_.Give(results);
  }

  Values Unroll() {
    std::vector<llvm::SmallVector<Expr>> rows(body_.output_size() - 1 - state_.size());
    Expr condition = first_;
    for (int64_t round = 0; node_.ok() && IsTrue(node_, condition & (count_ > round)); ++round) {
      if (round == kMaxUnrolledRounds)
        return node_.Unsupported("shapes that change over more than " + llvm::Twine(round) +
                                 " rounds");
      const Items results = Inline(node_, body_, Arguments(count_.Like(round), state_));
      StacksFor(node_, node_.ok() ? RowsIn(results) : ItemsRef(), 1);
      if (!node_.ok()) return {};
      if (heeds_condition_) condition = AsCondition(node_, results[0]);
      state_ = StateIn(results);
      for (auto [list, row] : llvm::zip(rows, RowsIn(results)))
        list.push_back(node_.Wrap(row.tensor).Reshaped(Join(1, ShapeOf(row.tensor))));
    }
    Items results = state_;
    if (rows.empty() || !node_.ok()) return node_.Give(results);
    if (rows[0].empty() && !draft_)
      return node_.Unsupported("no round that tells the shapes of its outputs");
    if (rows[0].empty()) llvm::append_range(results, StacksFor(node_, RowsIn(*draft_), 0));
    for (const auto& list : rows) {
      if (!list.empty()) results.emplace_back(node_.Concat(Values(list.begin(), list.end()), 0));
    }
    return node_.Give(results);
  }

  Node& node_;
  const GraphProto& body_;
  Items state_;
  const Expr first_, count_;
  const bool heeds_condition_;
  std::optional<Items> draft_;
};

Values Loop(Node& node) {
  const GraphProto* body = node.Graph("body");
  const int inputs = static_cast<int>(node.items().size());
  if (!body || inputs < 2 || body->input_size() < inputs || body->output_size() < inputs - 1)
    return node.Invalid("has a body that does not fit its inputs");
  if (node.HasOutputsFrom(body->output_size() - 1))
    return node.Invalid("has more outputs than its body");
  return LoopImporter(node, *body).Run();
}

// An attribute with an entry for each scanned input or output.
Shape EntriesFor(Node& node, std::string_view name, size_t count) {
  Shape entries = node.Ints(name, Shape(count, 0));
  if (entries.size() != count) node.Invalid("has the wrong number of " + llvm::Twine(name));
  entries.resize(count);
  return entries;
}

Values ScanOnce(Node& node) {
  const GraphProto* body = node.Graph("body");
  const Values inputs = node.AllInputs();
  const int64_t scanned = std::max<int64_t>(node.Int("num_scan_inputs"), 0),
                kept = std::ssize(inputs) - scanned;
  if (!node.ok() || scanned < 1 || kept < 0 || body->output_size() < kept)
    return node.Invalid("has a body or a num_scan_inputs that does not fit its inputs");
  if (node.HasOutputsFrom(body->output_size()))
    return node.Invalid("has more outputs than its body");
  auto turned = [&](Expr x, int64_t backwards) {
    return backwards != 0 ? x.With(node.Reverse(x, 0)) : x;
  };
  const Shape axes = EntriesFor(node, "scan_input_axes", scanned);
  const Shape directions =
      EntriesFor(node, node.opset() < 9 ? "directions" : "scan_input_directions", scanned);
  const Items state = ItemsOf(ValueRange(inputs).take_front(kept));
  llvm::SmallVector<Expr> sources;
  for (auto [input, axis, direction] :
       llvm::zip(llvm::drop_begin(inputs, kept), axes, directions)) {
    sources.push_back(
        turned(Moved(node.Wrap(input), node.Axis(axis, RankOf(input)), 0), direction));
    if (!node.ok() || sources.back().shape()[0] != sources[0].shape()[0])
      return node.Invalid("scans inputs of different lengths");
  }
  const Expr count = node.Number(sources[0].shape()[0], DType::kI64);
  auto arguments = [&](Expr round, Items now) {
    for (Expr source : sources) now.emplace_back(Row(source, 0, round));
    return now;
  };
  const auto draft = node.surroundings().Draft(*body, Opaque(node, arguments(count, state)));
  if (!draft) return node.Give(Inline(node, *body, Opaque(node, arguments(count, state))));
  if (!AreAlike(ItemsRef(*draft).take_front(kept), state))
    return node.Invalid("has a state that changes its shape");
  Values results = Flatten(state);
  results.append(StacksFor(node, ItemsRef(*draft).drop_front(kept), sources[0].shape()[0]));
  if (sources[0].shape()[0] > 0) {
    results = Repeat(count, results, [&](Expr round, ValueRange now) {
      Values next = Flatten(
          InlineDrafted(node, *body, arguments(round, ItemsOf(now.take_front(kept))), *draft));
      if (!node.ok()) return Values(now);
      for (size_t i = kept; i < now.size(); ++i)
        next[i] = WithRow(node.Wrap(now[i]), 0, round, node.Wrap(next[i]));
      return next;
    });
  }
  const Shape output_axes = EntriesFor(node, "scan_output_axes", results.size() - kept);
  const Shape output_directions = EntriesFor(node, "scan_output_directions", results.size() - kept);
  for (auto [stack, axis, direction] :
       llvm::zip(llvm::drop_begin(results, kept), output_axes, output_directions))
    stack = Moved(turned(node.Wrap(stack), direction), 0, node.Axis(axis, RankOf(stack)));
  return results;
}

// In opset 8, everything has a leading dimension of separate scans.
Values Scan(Node& node) {
  if (node.opset() > 8) return node.Input(0) ? ScanOnce(node) : node.Invalid("lacks its input 0");
  if (node.Input(0)) return node.Unsupported("sequence_lens");
  std::vector<llvm::SmallVector<Expr>> parts(node.output_count());
  auto has_batch = [&](const Item& item) {
    return item.tensor && RankOf(item.tensor) > 0 && CountOf(item.tensor) > 0;
  };
  if (node.items().size() < 2 || !llvm::all_of(llvm::drop_begin(node.items()), has_batch))
    return node.Invalid("needs inputs with a batch");
  if (node.In(1).shape()[0] > kMaxUnrolledRounds)
    return node.Unsupported("a batch of more than " + llvm::Twine(kMaxUnrolledRounds));
  for (int64_t index = 0; index < node.In(1).shape()[0] && node.ok(); ++index) {
    Items inputs;
    for (const Item& item : llvm::drop_begin(node.AllItems()))
      inputs.emplace_back(Row(node.Wrap(item.tensor), 0, index));
    const Values results = node.With(inputs, {}, ScanOnce);
    parts.resize(std::min(parts.size(), results.size()));
    for (auto [part, result] : llvm::zip(parts, results)) part.push_back(node.Wrap(result));
  }
  return llvm::map_to_vector<2>(parts, [](const auto& part) { return Stack(part, 0).value; });
}

constexpr Operator kOperators[] = {
    {"If", 1, If},
    {"Loop", 0, Loop, Operator::kAnything},
    {"Scan", 0, Scan},
};

}  // namespace

Operators ControlOperators() { return kOperators; }

}  // namespace modelc::onnx
