// If and Scan. An If stays control flow if its branches give the same ranks, unless an input that
// was given decides between different shapes. Otherwise only the branch that it picks is imported.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/loop.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/subgraphs.h"
#include "third_party/onnx.pb.h"

namespace modelc::onnx {
namespace {

using ::onnx::GraphProto;

constexpr int64_t kMaxSeparateScans = 10'000;

Values If(Node& node) {
  const GraphProto* branches[] = {node.Graph("else_branch"), node.Graph("then_branch")};
  const Expr condition = AsCondition(node, node.ItemAt(0));
  if (!node.ok()) return {};
  if (node.HasOutputsFrom(std::min(branches[0]->output_size(), branches[1]->output_size())))
    return node.Invalid("has more outputs than its branches");
  if (!node.IsConstant(condition)) {
    const auto no = node.surroundings().Draft(*branches[0], {}),
               yes = node.surroundings().Draft(*branches[1], {});
    const KnownValues::Source source = node.known().SourceOf(condition);
    const bool is_given = source == KnownValues::Source::kGivenInputs;
    if (no && yes && (is_given ? HaveSameFixedSizes(*no, *yes) : HaveSameForm(*no, *yes))) {
      return node.Give(Unflatten(*no, node.Case(condition.To(DType::kI32), 2, [&](size_t index) {
        return Flatten(InlineDrafted(node, *branches[index], {}, index == 0 ? *no : *yes));
      })));
    }
    if (source == KnownValues::Source::kData) {
      if (no && yes)
        return node.Unsupported(
            "branches of different ranks or types, and a condition that depends on data or on an "
            "open size");
      return node.Give(Inline(node, *branches[no ? 1 : 0], {}));  // This reports why it fails.
    }
  }
  return node.Give(Inline(node, *branches[IsTrue(node, condition)], {}));
}

// An attribute with an entry for each scanned input or output.
Shape EntriesFor(Node& node, std::string_view name, size_t count) {
  Shape entries = node.Ints(name, Shape(count, 0));
  if (entries.size() != count) node.Invalid("has the wrong number of " + llvm::Twine(name));
  entries.resize(count);
  return entries;
}

bool MayBeEqual(ItemsRef first, ItemsRef second) {
  auto may_agree = [](Value a, Value b) {
    return std::ranges::equal(SizesOf(a), SizesOf(b), std::not_fn(SurelyDiffer));
  };
  return HaveSameForm(first, second) &&
         std::ranges::equal(Flatten(first), Flatten(second), may_agree);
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
    if (!node.ok() || SurelyDiffer(sources.back().sizes()[0], sources[0].sizes()[0]))
      return node.Invalid("scans inputs of different lengths");
    node.RequireEqual(sources.back().sizes()[0], sources[0].sizes()[0],
                      "the scanned inputs have different lengths");
  }
  const Size length = sources[0].sizes()[0];
  const Expr count = node.Wrap(node.SizeValue(length));
  const SymbolsSoFar outside(node);
  auto arguments = [&](Expr round, Items now) {
    for (Expr source : sources) now.emplace_back(Row(source, 0, round));
    return now;
  };
  Items opaque = Opaque(node, state);
  for (Expr source : sources) {
    const mlir::Type row = graph::TensorOf(source.sizes().drop_front(), ElementOf(source));
    opaque.emplace_back(node.surroundings().Opaque(row));
  }
  const auto draft = node.surroundings().Draft(*body, opaque);
  if (!draft) return node.Give(Inline(node, *body, opaque));
  if (!MayBeEqual(ItemsRef(*draft).take_front(kept), state))
    return node.Invalid("has a state that changes its shape");
  Values results = Flatten(state);
  results.append(StacksFor(node, ItemsRef(*draft).drop_front(kept), length, outside));
  if (!node.ok()) return {};
  if (length != 0) {
    results = Repeat(count, results, [&](Expr round, ValueRange now) {
      const Turn turn(node, round);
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
    return item.tensor && RankOf(item.tensor) > 0 && ElementCount(item.tensor) != 0;
  };
  if (node.items().size() < 2 || !llvm::all_of(llvm::drop_begin(node.items()), has_batch))
    return node.Invalid("needs inputs with a batch");
  const int64_t batch = node.In(1).sizes()[0].fixed();
  if (batch > kMaxSeparateScans)
    return node.Unsupported("a batch of more than " + llvm::Twine(kMaxSeparateScans));
  for (int64_t index = 0; index < batch && node.ok(); ++index) {
    const Turn turn(node, node.Number(index, DType::kI64));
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
