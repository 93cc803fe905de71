// A Loop becomes a graph.while, whose state may change its sizes. It is unrolled instead if
// constants decide its turns, and that keeps sizes fixed which would otherwise be open.

#include "compiler/frontend/onnx/loop.h"

#include "compiler/bounded_results.h"
#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/counts.h"
#include "compiler/frontend/onnx/loop_state.h"
#include "dialects/graph/symbols.h"
#include "third_party/onnx.pb.h"

namespace modelc::onnx {
namespace {

using ::onnx::GraphProto;
using Types = llvm::SmallVector<mlir::Type>;

constexpr int64_t kMaxUnrolledTurns = 10'000;
// Exporters write the largest integer as the count of a loop that only its condition ends.
constexpr int64_t kMaxRealCount = 1 << 24;
// Scan outputs of up to this many elements get room for all turns, even if the loop may stop early.
constexpr int64_t kSmallStack = 1 << 16;
constexpr int64_t kFirstCapacity = 16;

bool HaveBounds(ItemsRef items) {
  return llvm::all_of(Flatten(items), [](Value value) { return HasBound(graph::TypeOf(value)); });
}

class LoopImporter {
 public:
  LoopImporter(Node& node, const GraphProto& body)
      : node_(node),
        body_(body),
        initial_(ItemsRef(node.AllItems()).drop_front(2)),
        first_(node.Input(1) ? AsCondition(node, node.ItemAt(1)) : node.Number(1, DType::kBool)),
        count_(node.Scalar(0, node.Element(DType::kI64), INFINITY)),
        heeds_condition_(node.Input(1) || !node.Input(0)),
        outside_(node),
        state_(node, initial_, outside_) {}

  Values Run() {
    if (!node_.ok()) return {};
    const int64_t most_turns = std::max<int64_t>(node_.sizes().Follow(count_)[0].most(), 0);
    do {
      Items arguments = Arguments(count_, state_.held());
      arguments[0] = node_.surroundings().Opaque(arguments[0].tensor.getType());
      std::optional<Draft> draft = DraftWith(arguments);
      if (!draft) return CanUnroll() || (!draft_ && AwaitsInputs()) ? Unroll() : Explain(arguments);
      draft_ = std::move(draft);
    } while (state_.Widen(StateIn(draft_->results), most_turns));
    if (!node_.ok()) return {};
    const bool keeps_form = HaveSameForm(StateIn(draft_->results), state_.held());
    const bool can_roll = keeps_form && CanStack(RowsIn(draft_->results), outside_);
    if ((!can_roll || GainsByUnrolling()) && CanUnroll()) return Unroll();
    if (!can_roll && AwaitsInputs()) return Unroll();  // This asks for them.
    return keeps_form ? Roll()
                      : node_.Unsupported(
                            "a state that changes its rank or its type, in turns "
                            "whose number depends on data");
  }

 private:
  struct Draft {
    Items results;
    int64_t new_symbols;
  };

  std::optional<Draft> DraftWith(const Items& arguments) {
    const SymbolsSoFar before(node_);
    std::optional<Items> results = node_.surroundings().Draft(body_, arguments);
    if (!results) return std::nullopt;
    return Draft{std::move(*results), SymbolsSoFar(node_).count() - before.count()};
  }
  std::optional<Draft> DraftFirstTurn() { return DraftWith(Arguments(count_.Like(0), initial_)); }

  ItemsRef StateIn(ItemsRef results) const { return results.slice(1, initial_.size()); }
  ItemsRef RowsIn(ItemsRef results) const { return results.drop_front(1 + initial_.size()); }
  bool HasRows() const { return body_.output_size() > 1 + std::ssize(initial_); }

  // Whether it is only for want of some inputs' values that the turns cannot be counted.
  bool AwaitsInputs() const {
    return std::max(node_.known().SourceOf(count_), node_.known().SourceOf(first_)) ==
           KnownValues::Source::kMissingInputs;
  }

  Items Arguments(Expr turn, Items state) {
    // A body may declare these two as vectors of one element.
    auto as_declared = [&](int index, Expr scalar) {
      const bool is_vector = body_.input(index).type().tensor_type().shape().dim_size() == 1;
      return Item(is_vector ? scalar.Reshaped({1}) : scalar);
    };
    state.insert(state.begin(),
                 {as_declared(0, turn), as_declared(1, node_.Number(1, DType::kBool))});
    return state;
  }

  // Reports why the body cannot take these arguments.
  Values Explain(const Items& arguments) {
    Inline(node_, body_, arguments);
    return node_.Unsupported("a body that cannot take the state of its later turns");
  }

  // Of a count that is known. It specialises no input.
  bool HasRealCount() { return node_.known().Peek(count_)->IntegerAt(0) <= kMaxRealCount; }

  // Whether the draft's condition may ever be false.
  bool MayStop() {
    const Value condition = draft_->results[0].tensor;
    return heeds_condition_ && !(condition && graph::ElementCount(condition) == 1 &&
                                 node_.IsConstant(condition) && IsTrue(node_, condition));
  }

  bool GainsByUnrolling() {
    if (!HaveSameForm(initial_, state_.held())) return true;
    if (!HaveBounds(initial_)) return false;
    if (!HaveSameFixedSizes(initial_, state_.held()) || !HaveBounds(state_.held())) return true;
    if (!node_.IsKnown(count_)) return false;
    if (HasRows() && !HasRealCount()) return true;
    // The turn's number, or a state that constants decide, may be what sizes depend on.
    const std::optional<Draft> first = draft_->new_symbols > 0 ? DraftFirstTurn() : std::nullopt;
    return first && first->new_symbols < draft_->new_symbols;
  }

  // The first turn has to speak for the others.
  bool CanUnroll() {
    if (!node_.IsKnown(count_) || !node_.IsKnown(first_)) return false;
    if (draft_ && !MayStop()) return node_.known().Peek(count_)->IntegerAt(0) <= kMaxUnrolledTurns;
    const std::optional<Draft> draft = DraftFirstTurn();
    return !draft || !draft->results[0].tensor || node_.IsKnown(draft->results[0].tensor);
  }

  // The most turns that scan outputs need room for.
  Size MostRows() {
    if (node_.IsKnown(count_))
      return std::clamp<int64_t>(node_.Known(count_).IntegerAt(0), 0, limits::kElements);
    const Size count = MaxSize(node_.sizes().Follow(count_)[0], 0);
    if (MayStop()) return std::min(count.most(), limits::kElements);
    return node_.sizes().Define(count, node_);
  }

  // The state of the graph's loops is the turn, the condition, the model's state, and then a stack
  // for each scan output.
  Values Roll() {
    const ItemsRef rows = RowsIn(draft_->results);
    if (!CanStack(rows, outside_)) return StacksFor(node_, rows, 0, outside_);
    const Size most = rows.empty() ? 0 : MostRows();
    auto is_small = [&](const Item& row) {
      return (most * ElementCount(row.tensor).typical()).most() <= kSmallStack;
    };
    const bool fills_room = !MayStop() && (most.is_open() || most.fixed() <= kMaxRealCount);
    const bool grows = !fills_room && !llvm::all_of(rows, is_small);
    Values start = {count_.Like(0), first_};
    start.append(Flatten(state_.initial()));
    start.append(StacksFor(node_, rows, grows ? 0 : most, outside_));
    if (!node_.ok()) return {};
    const Values end = grows ? RunWithGrowingStacks(start, most) : RunTurns(start, count_);
    if (!node_.ok()) return {};

    Items results = Unflatten(state_.held(), ValueRange(end).drop_front(2));
    if (rows.empty()) return node_.Give(results);
    const bool takes_all = fills_room && node_.IsConstant(first_);
    const Size turns =
        takes_all ? (IsTrue(node_, first_) ? most : 0) : Counted(node_, end[0], most, "turns");
    for (const Value stack : ValueRange(end).take_back(rows.size()))
      results.emplace_back(node_.SliceDim(stack, 0, 0, turns));
    return node_.Give(results);
  }

  Types StateTypes(ValueRange start) {
    Types types(start.getTypes());
    llvm::copy(ValueRange(Flatten(state_.held())).getTypes(), types.begin() + 2);
    return types;
  }

  Values GoesOn(ValueRange now, Expr end) {
    return {(node_.Wrap(now[0]) < end) & node_.Wrap(now[1])};
  }

  // Runs the body until it stops, or the turn is `end`.
  Values RunTurns(ValueRange start, Expr end) {
    auto step = [&](ValueRange now) {
      const Expr number = node_.Wrap(now[0]);
      const Turn turn(node_, number);
      const Items results = InlineDrafted(
          node_, body_, Arguments(number, Unflatten(state_.held(), now.drop_front(2))),
          draft_->results);
      if (!node_.ok()) return Values(now);
      const Expr condition = heeds_condition_ ? AsCondition(node_, results[0]) : node_.Wrap(now[1]);
      Values next = {number + 1, condition};
      next.append(Flatten(StateIn(results)));
      for (auto [stack, row] : llvm::zip(now.drop_front(next.size()), RowsIn(results))) {
        const bool has_room = SizesOf(stack)[0] != 0;
        next.push_back(
            has_room ? WithRow(node_.Wrap(stack), 0, number, node_.Wrap(row.tensor)).value : stack);
      }
      return next;
    };
    return node_.While(
        start, StateTypes(start), [&](ValueRange now) { return GoesOn(now, end); }, step);
  }

  // An outer loop doubles the room of the stacks whenever the turns have filled it. So each row is
  // written in place, and copied about once.
  Values RunWithGrowingStacks(ValueRange start, Size most) {
    mlir::MLIRContext* context = node_.location().getContext();
    const Size capacity = graph::FreshSymbol(
        context, {.name = "capacity", .most = std::min(most.most(), limits::kElements)});
    const size_t first_stack = start.size() - RowsIn(draft_->results).size();
    Types types = StateTypes(start);
    std::map<int64_t, Size> outer_symbols;  // Each loop defines symbols of its own.
    for (auto [index, type, value] : llvm::enumerate(types, start)) {
      Sizes sizes(SizesOf(mlir::cast<mlir::RankedTensorType>(type)));
      for (auto [size, at_first] : llvm::zip_equal(sizes, SizesOf(value))) {
        if (size == at_first) continue;
        Size& outer = outer_symbols[size.encoded()];
        if (outer.is_fixed()) outer = graph::FreshSymbol(context, *size.AsSymbol());
        size = outer;
      }
      if (index >= first_stack) sizes[0] = capacity;
      type = graph::TensorOf(sizes, ElementOf(value));
    }
    auto grow_and_fill = [&](ValueRange now) {
      const Size room = MinSize(capacity * 2 + kFirstCapacity, most);
      Values grown = now;
      for (Value& stack : llvm::drop_begin(grown, first_stack))
        stack = Resized(node_.Wrap(stack), 0, room);
      return RunTurns(grown, Min(count_, room));
    };
    return node_.While(
        start, types, [&](ValueRange now) { return GoesOn(now, count_); }, grow_and_fill);
  }

  Values Unroll() {
    std::vector<llvm::SmallVector<Expr>> rows(body_.output_size() - 1 - initial_.size());
    Items state = initial_;
    Expr condition = first_;
    for (int64_t number = 0; node_.ok() && IsTrue(node_, condition & (count_ > number)); ++number) {
      if (number == kMaxUnrolledTurns)
        return node_.Unsupported("shapes that change over more than " + llvm::Twine(number) +
                                 " rounds");
      const Turn turn(node_, count_.Like(number));
      const Items results = Inline(node_, body_, Arguments(count_.Like(number), state));
      if (!node_.ok()) return {};
      if (heeds_condition_) condition = AsCondition(node_, results[0]);
      state = StateIn(results);
      for (auto [list, row] : llvm::zip(rows, RowsIn(results))) {
        if (!row.tensor) return node_.Invalid("has a scan output that is no tensor");
        list.push_back(node_.Wrap(row.tensor));
      }
    }
    if (rows.empty() || !node_.ok()) return node_.Give(state);
    if (rows[0].empty() && !draft_)
      return node_.Unsupported("no round that tells the shapes of its outputs");
    if (rows[0].empty())
      llvm::append_range(state, StacksFor(node_, RowsIn(draft_->results), 0, outside_));
    for (const auto& list : rows) {
      Values stacked;
      for (const Expr row : list) stacked.push_back(row.Reshaped(Join(Size(1), row.sizes())));
      if (!list.empty()) state.emplace_back(node_.Concat(stacked, 0));
    }
    return node_.Give(state);
  }

  Node& node_;
  const GraphProto& body_;
  const Items initial_;
  const Expr first_, count_;
  const bool heeds_condition_;
  const SymbolsSoFar outside_;
  LoopState state_;
  std::optional<Draft> draft_;  // The last that succeeded.
};

}  // namespace

Values Loop(Node& node) {
  const GraphProto* body = node.Graph("body");
  const int inputs = static_cast<int>(node.items().size());
  if (!body || inputs < 2 || body->input_size() < inputs || body->output_size() < inputs - 1)
    return node.Invalid("has a body that does not fit its inputs");
  if (node.HasOutputsFrom(body->output_size() - 1))
    return node.Invalid("has more outputs than its body");
  return LoopImporter(node, *body).Run();
}

}  // namespace modelc::onnx
