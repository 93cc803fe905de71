// Sequences and optionals. Their lengths are known during the import, and nothing of them is left.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"
#include "third_party/onnx.pb.h"

namespace modelc::onnx {
namespace {

constexpr int64_t kMaxLength = 1 << 20;

Values Sequenced(Node& node, Values tensors) {
  return node.Give({Item::OfSequence(std::move(tensors))});
}

Values InputSequence(Node& node) {
  if (!node.ItemAt(0).sequence) return node.Invalid("needs a sequence");
  for (const Item& item : llvm::drop_begin(node.items())) {
    if (item.exists() && !item.is_plain())
      return node.Unsupported("an input that is not a tensor of a fixed size");
  }
  return *node.ItemAt(0).sequence;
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

Values SequenceInsert(Node& node) {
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

Values SplitToSequence(Node& node) {
  const Expr x = node.In(0);
  const int64_t axis = node.Axis(node.Int("axis", 0), x.rank());
  const bool drops_axis = !node.Flag("keepdims", true) && !node.Input(1);
  Shape sizes = node.IntsFrom(1).value_or(Shape{1});
  if (!node.ok()) return {};
  const int64_t total = x.shape()[axis];
  if (!node.Input(1) || node.In(1).rank() == 0) {
    const int64_t part = sizes[0];
    if (part < 1 || total / part > kMaxLength) return node.Invalid("would make too many parts");
    sizes.assign(total / part, part);
    if (total % part != 0) sizes.push_back(total % part);
  }
  Values parts;
  int64_t start = 0;
  for (int64_t size : sizes) {
    parts.push_back(drops_axis ? Row(x, axis, start) : x.Sliced(axis, start, size));
    if (node.ok()) start += size;
  }
  return start == total ? Sequenced(node, parts)
                        : node.Invalid("has sizes that do not match its input");
}

Values ConcatFromSequence(Node& node) {
  Values tensors = InputSequence(node);
  if (tensors.empty()) return node.Invalid("has an empty sequence");
  if (node.Flag("new_axis")) {
    for (Value& tensor : tensors) {
      const ShapeRef shape = ShapeOf(tensor);
      const int64_t axis = node.Axis(node.Int("axis"), shape.size() + 1);
      tensor = node.Reshape(tensor, Join(shape.take_front(axis), 1, shape.drop_front(axis)));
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
  Items sequences(node.output_count(), Item::OfSequence({}));
  for (size_t index = 0; index < first->size(); ++index) {
    Items arguments = inputs;
    for (Item& argument : arguments) {
      if (!argument.sequence) continue;
      if (argument.sequence->size() != first->size())
        return node.Invalid("has sequences of different lengths");
      argument = Item((*argument.sequence)[index]);
    }
    const std::optional<Items> results = node.surroundings().Inline(*body, arguments);
    if (!results) {
      node.MarkFailed();
      return Values();
    }
    for (auto [sequence, result] : llvm::zip(sequences, *results)) {
      if (!result.is_plain())
        return node.Unsupported("a result that is not a tensor of a fixed size");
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
    {"SequenceLength", 1,
     [](Node& n) { return Values{n.Number(InputSequence(n).size(), DType::kI64)}; }, kAnything},
    {"SequenceMap", 1, SequenceMap, kAnything},
    {"SplitToSequence", 1, SplitToSequence},
};

}  // namespace

Operators SequenceOperators() { return kOperators; }

}  // namespace modelc::onnx
