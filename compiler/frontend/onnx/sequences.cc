// Sequences and optionals. Only tensors are left of them after the import.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/open_sequences.h"
#include "compiler/frontend/onnx/operators.h"
#include "third_party/onnx.pb.h"

namespace modelc::onnx {
namespace {

constexpr int64_t kMaxLength = 1 << 20;

Values Sequenced(Node& node, Values tensors) {
  return node.Give({Item::OfSequence(std::move(tensors))});
}

// Whether input 0 is a sequence of open length. It fails unless that is a sequence, and the other
// inputs are not.
bool TakesOpenSequence(Node& node) {
  if (!node.ItemAt(0).sequence) node.Invalid("needs a sequence");
  for (const Item& item : llvm::drop_begin(node.items())) {
    if (item.sequence) node.Invalid("needs a tensor, not a second sequence");
  }
  return node.ok() && node.ItemAt(0).joined_dim;
}

// The tensors of input 0.
Values InputSequence(Node& node) {
  if (TakesOpenSequence(node)) node.Unsupported("a sequence of open length");
  return node.ok() ? *node.ItemAt(0).sequence : Values();
}

// Of `places`, where a negative one counts from the end of `length`.
int64_t Position(Node& node, size_t input, int64_t length, int64_t places) {
  int64_t position = node.Input(input) ? node.KnownInteger(input) : places - 1;
  if (position < 0) position += length;
  if (position < 0 || position >= places)
    node.Invalid("has a position outside its sequence of " + llvm::Twine(length));
  return position;
}

Values SequenceAt(Node& node) {
  if (TakesOpenSequence(node)) return {TensorAt(node, node.ItemAt(0), node.Input(1))};
  const Values tensors = InputSequence(node);
  const int64_t length = std::ssize(tensors);
  if (length > 0 && llvm::all_equal(ValueRange(tensors).getTypes()) &&
      !node.IsConstant(node.Input(1))) {
    const auto rows = llvm::map_to_vector(tensors, [&](Value tensor) { return node.Wrap(tensor); });
    return {Row(Stack(rows, 0), 0, CheckedIndices(node, node.In(1).Reshaped({}), length))};
  }
  const int64_t position = node.ok() ? Position(node, 1, length, length) : 0;
  return node.ok() ? Values{tensors[position]} : Values();
}

Values SequenceLength(Node& node) {
  TakesOpenSequence(node);
  return node.ok() ? Values{node.SizeValue(LengthOf(node.ItemAt(0)))} : Values();
}

Values SequenceInsert(Node& node) {
  if (TakesOpenSequence(node) && !node.Input(2))
    return node.Give({Appended(node, node.ItemAt(0), node.Input(1))});
  Values tensors = InputSequence(node);
  const int64_t position = Position(node, 2, tensors.size(), tensors.size() + 1);
  if (node.ok()) tensors.insert(tensors.begin() + position, node.Input(1));
  return Sequenced(node, tensors);
}

Values SequenceErase(Node& node) {
  Values tensors = InputSequence(node);
  const int64_t position = Position(node, 1, tensors.size(), tensors.size());
  if (node.ok()) tensors.erase(tensors.begin() + position);
  return Sequenced(node, tensors);
}

// Into an open number of parts of size 1.
Values SplitIntoRows(Node& node, int64_t axis, bool drops_axis) {
  const Expr x = node.In(0);
  const Sizes part = Replaced(x.sizes(), axis, drops_axis ? Sizes() : Sizes{1});
  return node.Give({StackedSequence(Moved(x, axis, 0).Reshaped(Join(x.sizes()[axis], part)))});
}

// Into parts whose sizes are a vector of open length.
Values SplitByOpenList(Node& node, int64_t axis) {
  const Size total = node.In(0).sizes()[axis];
  const Expr sizes = node.In(1).To(DType::kI64);
  const char* const message = "the sizes of the parts do not match the input";
  if (IsSplatOf(node.Input(1), 1)) {
    node.RequireEqual(ElementCount(sizes), total, message);
    return SplitIntoRows(node, axis, false);
  }
  node.Assert((sizes >= 0) & (sizes <= total), message);
  node.Assert(Equal(Sum(sizes, 0), total), message);
  const Value starts =
      node.Concat({node.Number(0, DType::kI64, {1}), Accumulated<graph::AddOp>(sizes, 0)}, 0);
  return node.Give({RaggedSequence(node.Input(0), axis, starts)});
}

Values SplitToSequence(Node& node) {
  const Expr x = node.In(0);
  const int64_t axis = node.Axis(node.Int("axis", 0), x.rank());
  const bool drops_axis = !node.Flag("keepdims", true) && !node.Input(1);
  const bool has_list = node.Input(1) && node.In(1).rank() > 0;
  if (!node.ok() || (has_list && !node.HasRanks({-1, 1}))) return {};
  if (has_list && graph::IsOpen(node.Input(1))) return SplitByOpenList(node, axis);
  const Size total = x.sizes()[axis];
  Sizes sizes;
  if (has_list) {
    sizes = node.SizesFrom(1);
  } else {
    const int64_t part = node.IntsFrom(1).value_or(Shape{1})[0];
    if (!node.ok() || part < 1 || total.least() / part > kMaxLength)
      return node.Invalid("would make too many parts");
    if (total.is_open() && part == 1) return SplitIntoRows(node, axis, drops_axis);
    if (total.is_open()) {
      const Expr numbers = expand::Iota(node, DType::kI64, CeilDiv(total, part) + 1, 0);
      return node.Give({RaggedSequence(x, axis, Min(numbers * part, total))});
    }
    sizes.assign(total.fixed() / part, part);
    if (total % part != 0) sizes.push_back(total % part);
  }
  Values parts;
  Size start = 0;
  for (const Size size : sizes) {
    parts.push_back(drops_axis ? Row(x, axis, start) : x.Sliced(axis, start, size));
    if (node.ok()) start += size;
  }
  if (SurelyDiffer(start, total)) return node.Invalid("has sizes that do not match its input");
  node.RequireEqual(start, total, "the sizes of the parts do not match the input");
  return Sequenced(node, parts);
}

Values ConcatFromSequence(Node& node) {
  if (TakesOpenSequence(node))
    return Concatenated(node, node.ItemAt(0), node.Int("axis"), node.Flag("new_axis"));
  Values tensors = InputSequence(node);
  if (tensors.empty()) return node.Invalid("has an empty sequence");
  if (node.Flag("new_axis")) {
    for (Value& tensor : tensors) {
      const SizesRef shape = SizesOf(tensor);
      const int64_t axis = node.Axis(node.Int("axis"), shape.size() + 1);
      tensor = node.Reshape(tensor, Join(shape.take_front(axis), Size(1), shape.drop_front(axis)));
    }
  }
  return {Apply(node, "Concat", tensors)};
}

Values SequenceMap(Node& node) {
  const ::onnx::GraphProto* body = node.Graph("body");
  const std::optional<Values> first = node.ItemAt(0).sequence;
  if (!body || !first) return node.Invalid("needs a sequence");
  if (node.HasOutputsFrom(body->output_size()))
    return node.Invalid("has more outputs than its body");
  const Items& inputs = node.AllItems();
  if (llvm::any_of(inputs, [](const Item& input) { return input.joined_dim.has_value(); }))
    return node.Unsupported("a sequence of open length");
  Items sequences(node.output_count(), Item::OfSequence({}));
  for (size_t index = 0; index < first->size(); ++index) {
    Items arguments = inputs;
    for (Item& argument : arguments) {
      if (!argument.sequence) continue;
      if (argument.sequence->size() != first->size())
        return node.Invalid("has sequences of different lengths");
      argument = Item((*argument.sequence)[index]);
    }
    const Turn turn(node, node.Number(index, DType::kI64));
    const std::optional<Items> results = node.surroundings().Inline(*body, arguments);
    if (!results) {
      node.MarkFailed();
      return Values();
    }
    for (auto [sequence, result] : llvm::zip(sequences, *results)) {
      if (!result.tensor) return node.Unsupported("a result that is no tensor");
      sequence.sequence->push_back(result.tensor);
    }
  }
  return node.Give(sequences);
}

Values Same(Node& node) { return node.Give({node.ItemAt(0)}); }

constexpr Operator::Takes kAnything = Operator::kAnything;

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", 1, ConcatFromSequence, kAnything},
    {"Identity", 0, Same, kAnything},
    {"Optional", 0,
     [](Node& n) {
       n.Ignore("type");
       return Same(n);
     },
     kAnything},
    {"OptionalGetElement", 1, Same, kAnything},
    {"OptionalHasElement", 0,
     [](Node& n) { return Values{n.Number(n.ItemAt(0).exists(), DType::kBool)}; }, kAnything},
    {"SequenceAt", 2, SequenceAt, kAnything},
    {"SequenceConstruct", 1, [](Node& n) { return Sequenced(n, n.AllInputs()); }},
    {"SequenceEmpty", 0,
     [](Node& n) {
       n.Ignore("dtype");
       return Sequenced(n, {});
     }},
    {"SequenceErase", 1, SequenceErase, kAnything},
    {"SequenceInsert", 2, SequenceInsert, kAnything},
    {"SequenceLength", 1, SequenceLength, kAnything},
    {"SequenceMap", 1, SequenceMap, kAnything},
    {"SplitToSequence", 1, SplitToSequence},
};

}  // namespace

Operators SequenceOperators() { return kOperators; }

}  // namespace modelc::onnx
