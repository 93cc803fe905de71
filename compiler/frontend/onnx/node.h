// One ONNX node while it is imported: its inputs and attributes, and a builder at its location.
//
// As with the builder, the first error sticks, and later calls give harmless placeholders.
// An input or an attribute that the expansion never asks for is refused, as unread.h says.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_NODE_H_
#define MODELC_COMPILER_FRONTEND_ONNX_NODE_H_

#include <map>
#include <string>
#include <variant>

#include "compiler/frontend/known_sizes.h"
#include "compiler/frontend/onnx/item.h"
#include "compiler/frontend/unread.h"

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
}  // namespace onnx

namespace modelc::onnx {

using Attributes = std::map<std::string, const ::onnx::AttributeProto*, std::less<>>;

// What sets the numbers of one random operator apart from those of the others.
struct Draws {
  // The i64 number of the current turn in each loop around the node, the outermost first.
  Values turns;
  // How many nodes of each name have drawn so far.
  std::map<std::string, int64_t> nodes;
};

// The graph around a node.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  virtual int64_t opset() const = 0;
  virtual KnownValues& known() = 0;
  virtual KnownSizes& sizes() = 0;
  virtual Draws& draws() = 0;
  // Where the graph keeps the result of its NonZero of this tensor. It is null until there is one.
  virtual Value& NonZeroOf(Value tensor) = 0;
  // Of an attribute that is a dense or a sparse tensor.
  virtual absl::StatusOr<HostTensor> Read(const ::onnx::AttributeProto& attribute) = 0;
  // Builds a subgraph at the insertion point. It gives nothing if it fails, which fails the import.
  virtual std::optional<Items> Inline(const ::onnx::GraphProto& graph, const Items& arguments) = 0;
  // The same, but aside, to learn what it would give. A failure then does no harm.
  virtual std::optional<Items> Draft(const ::onnx::GraphProto& graph, const Items& arguments) = 0;
  virtual bool is_drafting() const = 0;
  // An argument for a draft, about which nothing can be known. No op outside a draft may use it.
  virtual Value Opaque(mlir::Type type) = 0;
};

class Node : public graph::Builder {
 public:
  using Settings = std::map<std::string_view, std::variant<double, std::string>>;

  Node(const ::onnx::NodeProto& proto, Attributes attributes, Items inputs,
       Surroundings& surroundings, mlir::OpBuilder& builder, mlir::Location location);
  Node(const Node&) = delete;

  Surroundings& surroundings() { return surroundings_; }
  KnownValues& known() { return surroundings_.known(); }
  KnownSizes& sizes() { return surroundings_.sizes(); }
  int64_t opset() const { return surroundings_.opset(); }
  // Outputs that are named "" are absent, but they count, since they hold a place.
  int output_count() const;
  bool HasOutputsFrom(int first) const;

  // For checks alone: it marks no input as read.
  const Items& items() const { return inputs_; }
  // For an operator that uses every input.
  const Items& AllItems();
  Item ItemAt(size_t index);
  // A missing input is null.
  Value Input(size_t index) { return ItemAt(index).tensor; }
  Expr In(size_t index) { return {this, Input(index)}; }
  // An input of one element, as a scalar of type `element`.
  Expr Scalar(size_t index, mlir::Type element, double fallback = 0);
  // For an operator that takes any number, none of which may be missing.
  Values AllInputs();
  // Whether the leading inputs that exist have these ranks, where -1 is any. If not, it fails.
  bool HasRanks(ShapeRef ranks);

  // Attributes.
  bool Has(std::string_view name) { return Find(name) != nullptr; }
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool Flag(std::string_view name, bool fallback = false) { return Int(name, fallback) != 0; }
  double Float(std::string_view name, double fallback);
  std::string String(std::string_view name, const std::string& fallback);
  // One of `choices`, of which the first is the default.
  std::string Choice(std::string_view name, llvm::ArrayRef<std::string_view> choices);
  Shape Ints(std::string_view name, ShapeRef fallback = {});
  std::vector<double> Floats(std::string_view name);
  std::vector<std::string> Strings(std::string_view name);
  // A number, a list of numbers or a tensor.
  HostTensor Tensor(std::string_view name);
  // Null after an error.
  const ::onnx::GraphProto* Graph(std::string_view name);

  // These are only for what the operator's definition gives no effect in this node.
  void Ignore(std::string_view name) { Find(name); }
  void IgnoreInput(size_t index) { unread_inputs_->MarkInput(index); }
  // For an attribute of which modelc supports only the default.
  void RequireDefault(std::string_view name, int64_t value);
  void RequireDefault(std::string_view name, const std::string& value);
  void RefuseUnread() { Refuse(unread_); }

  // Calls `expand` as if the node had these inputs, and `settings` in place of those attributes.
  // It has to read these inputs in turn.
  Values With(Items inputs, Settings settings, Values (*expand)(Node&));

  // The value of an input that has to be known now, such as an axis.
  HostTensor Known(size_t index) { return Known(Input(index)); }
  HostTensor Known(Value value);
  // The same for one integer.
  int64_t KnownInteger(size_t index);
  // Integers that moved from an attribute to an input in a later opset.
  std::optional<Shape> IntsFrom(size_t index, std::string_view attribute = "");
  bool IsConstant(Value value) {
    return ok() && known().SourceOf(value) == KnownValues::Source::kConstants;
  }

  // Whether it is a constant, or would be if the inputs that were given were specialised.
  bool IsKnown(Value value) {
    return ok() && known().SourceOf(value) <= KnownValues::Source::kGivenInputs;
  }
  // Whether the node has failed because a value was not known.
  bool lacks_value() const { return lacks_value_; }

  // The integers of an input, which may be negative, and may hold unknowns (see known_sizes.h).
  Sizes FollowInput(size_t index);
  // The same as sizes that a type can hold. A negative one fails the import or the run.
  Sizes SizesFrom(size_t index);
  Size SizeFrom(size_t index) { return SizeIn(Input(index)); }
  // Of a tensor with one element. A float is rounded towards zero.
  Size SizeIn(Value value);

  // These fail as Invalid() does if what they expect is never so, and otherwise have the run check
  // it. They return ok().
  bool ExpectAtMost(Size a, Size b, const llvm::Twine& message);
  bool ExpectEqual(SizesRef a, SizesRef b, const llvm::Twine& message);

  // These count negative axes from the end. The axes of a list must differ.
  int64_t Axis(int64_t axis, int64_t rank);
  Shape Axes(ShapeRef axes, int64_t rank);

  mlir::Type Element(DType dtype) { return ElementType(op_builder().getContext(), dtype); }
  mlir::Type OnnxElement(int64_t data_type);
  // From an attribute that names an ONNX type.
  mlir::Type ElementOr(std::string_view name, mlir::Type fallback);
  // The same for an attribute that has to name a float.
  DType FloatTypeOr(std::string_view name, DType fallback);
  // `x` in f32 at least, or in f64 if the attribute stash_type asks for that.
  Expr Stashed(Expr x);
  Expr Wrap(Value value) { return {this, value}; }
  Expr Number(double value, DType dtype, SizesRef shape = {}) {
    return Wrap(Splat(value, Element(dtype), shape));
  }
  Expr Number(Size size, DType dtype, SizesRef shape = {});
  Value Literal(const HostTensor& tensor) {
    return Constant(ToAttribute(op_builder().getContext(), tensor));
  }
  Value IntegerList(ShapeRef integers);

  // These give no results, for the caller to return.
  Values Give(Items results) {
    given_ = std::move(results);
    return Values();
  }
  Values Invalid(const llvm::Twine& message);
  Values Unsupported(const llvm::Twine& what);
  // What an expansion returned, or gave instead because it is more than plain tensors.
  Items Results(const Values& returned);

 private:
  const ::onnx::AttributeProto* Find(std::string_view name);
  // Null if it is missing, or after an error if it has another type.
  const ::onnx::AttributeProto* Find(std::string_view name, int type);
  void Report(const absl::Status& status);
  void Refuse(const Unread& unread);
  void CheckList(size_t index);

  const ::onnx::NodeProto& proto_;
  Attributes attributes_;
  Settings settings_;
  Items inputs_;
  Surroundings& surroundings_;
  Unread unread_;
  // Where the reads of `inputs_` are marked. With() gives its inputs a record of their own.
  Unread* unread_inputs_ = &unread_;
  Items given_;
  bool lacks_value_ = false;
};

// While it lives, what is imported is the body of a loop, in the turn of this i64 number.
class Turn {
 public:
  Turn(Node& node, Value number) : turns_(node.surroundings().draws().turns) {
    turns_.push_back(number);
  }
  Turn(const Turn&) = delete;
  ~Turn() { turns_.pop_back(); }

 private:
  Values& turns_;
};

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_NODE_H_
