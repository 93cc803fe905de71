#include "compiler/frontend/onnx/node.h"

#include "compiler/diagnostics.h"
#include "compiler/frontend/onnx/tensors.h"
#include "dialects/limits.h"
#include "llvm/Support/SaveAndRestore.h"
#include "third_party/onnx.pb.h"

namespace modelc::onnx {
namespace {

using Attribute = ::onnx::AttributeProto;

Unread UnreadInputs(const Items& inputs) {
  Unread unread;
  for (auto [index, item] : llvm::enumerate(inputs)) {
    if (item.exists()) unread.AddInput(index);
  }
  return unread;
}

}  // namespace

Node::Node(const ::onnx::NodeProto& proto, Attributes attributes, Items inputs,
           Surroundings& surroundings, mlir::OpBuilder& builder, mlir::Location location)
    : Builder(builder, location),
      proto_(proto),
      attributes_(std::move(attributes)),
      inputs_(std::move(inputs)),
      surroundings_(surroundings),
      unread_(UnreadInputs(inputs_)) {
  for (const auto& [name, attribute] : attributes_) unread_.AddAttribute(name);
}

int Node::output_count() const { return proto_.output_size(); }

bool Node::HasOutputsFrom(int first) const {
  for (int index = first; index < output_count(); ++index) {
    if (!proto_.output(index).empty()) return true;
  }
  return false;
}

const Items& Node::AllItems() {
  for (size_t index = 0; index < inputs_.size(); ++index) unread_inputs_->MarkInput(index);
  return inputs_;
}

Item Node::ItemAt(size_t index) {
  unread_inputs_->MarkInput(index);
  return index < inputs_.size() ? inputs_[index] : Item();
}

Expr Node::Scalar(size_t index, mlir::Type element, double fallback) {
  return Wrap(Input(index) ? Convert(Reshape(Input(index), {}), element)
                           : Splat(fallback, element));
}

Values Node::AllInputs() {
  Values all;
  for (const Item& item : AllItems()) {
    if (!item.tensor) Invalid("lacks an input");
    all.push_back(item.tensor ? item.tensor : Input(0));
  }
  return all;
}

bool Node::HasRanks(ShapeRef ranks) {
  for (auto [index, rank, item] : llvm::zip(Sequence(0, ranks.size()), ranks, inputs_)) {
    if (rank < 0 || !item.tensor || RankOf(item.tensor) == rank) continue;
    Invalid("needs rank " + llvm::Twine(rank) + " for its input " + llvm::Twine(index) + ", not " +
            graph::Show(SizesOf(item.tensor)));
  }
  return ok();
}

Values Node::Invalid(const llvm::Twine& message) {
  Fail(proto_.op_type() + " " + message);
  return {};
}

Values Node::Unsupported(const llvm::Twine& what) {
  if (ok()) EmitUnsupported(location()) << proto_.op_type() << " with " << what;
  MarkFailed();
  return {};
}

Items Node::Results(const Values& returned) {
  return returned.empty() ? std::exchange(given_, {}) : ItemsOf(returned);
}

void Node::Report(const absl::Status& status) { Fail(std::string(status.message())); }

const Attribute* Node::Find(std::string_view name) {
  auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  unread_.MarkAttribute(name);
  return found->second;
}

const Attribute* Node::Find(std::string_view name, int type) {
  const Attribute* attribute = Find(name);
  if (attribute == nullptr || attribute->type() == type) return attribute;
  Invalid("needs its attribute '" + llvm::Twine(name) + "' to be of type " +
          Attribute::AttributeType_Name(type));
  return nullptr;
}

void Node::Refuse(const Unread& unread) {
  if (const std::optional<std::string> part = unread.First("input")) Unsupported(*part);
}

void Node::RequireDefault(std::string_view name, int64_t value) {
  if (const int64_t given = Int(name, value); given != value)
    Unsupported(llvm::Twine(name) + " = " + llvm::Twine(given));
}

void Node::RequireDefault(std::string_view name, const std::string& value) {
  if (const std::string given = String(name, value); given != value)
    Unsupported(llvm::Twine(name) + " = '" + given + "'");
}

Values Node::With(Items inputs, Settings settings, Values (*expand)(Node&)) {
  settings.insert(settings_.begin(), settings_.end());
  Unread unread = UnreadInputs(inputs);
  const llvm::SaveAndRestore record(unread_inputs_, &unread);
  const llvm::SaveAndRestore other_inputs(inputs_, std::move(inputs));
  const llvm::SaveAndRestore other_settings(settings_, std::move(settings));
  Values results = expand(*this);
  Refuse(unread);
  return results;
}

int64_t Node::Int(std::string_view name, std::optional<int64_t> fallback) {
  if (settings_.contains(name)) return static_cast<int64_t>(Float(name, 0));
  if (const Attribute* attribute = Find(name, Attribute::INT)) return attribute->i();
  if (!fallback) Invalid("needs the attribute '" + llvm::Twine(name) + "'");
  return fallback.value_or(0);
}

double Node::Float(std::string_view name, double fallback) {
  if (settings_.contains(name)) return std::get<double>(settings_[name]);
  const Attribute* attribute = Find(name, Attribute::FLOAT);
  return attribute ? attribute->f() : fallback;
}

std::string Node::String(std::string_view name, const std::string& fallback) {
  if (settings_.contains(name)) return std::get<std::string>(settings_[name]);
  const Attribute* attribute = Find(name, Attribute::STRING);
  return attribute ? attribute->s() : fallback;
}

std::string Node::Choice(std::string_view name, llvm::ArrayRef<std::string_view> choices) {
  std::string choice = String(name, "");
  if (llvm::is_contained(choices, choice)) return choice;
  if (!choice.empty()) Invalid("has no " + llvm::Twine(name) + " '" + choice + "'");
  return std::string(choices[0]);
}

Shape Node::Ints(std::string_view name, ShapeRef fallback) {
  const Attribute* attribute = Find(name, Attribute::INTS);
  return attribute ? Shape(attribute->ints().begin(), attribute->ints().end()) : Shape(fallback);
}

std::vector<double> Node::Floats(std::string_view name) {
  const Attribute* attribute = Find(name, Attribute::FLOATS);
  if (attribute == nullptr) return {};
  return {attribute->floats().begin(), attribute->floats().end()};
}

std::vector<std::string> Node::Strings(std::string_view name) {
  const Attribute* attribute = Find(name, Attribute::STRINGS);
  if (attribute == nullptr) return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

HostTensor Node::Tensor(std::string_view name) {
  const Attribute& attribute = *Find(name);
  const float number = attribute.f();
  const int64_t integer = attribute.i();
  switch (attribute.type()) {
    case Attribute::FLOAT:
      return HostTensor::CopyOf({DType::kF32}, &number);
    case Attribute::INT:
      return HostTensor::CopyOf({DType::kI64}, &integer);
    case Attribute::FLOATS:
      return HostTensor::CopyOf({DType::kF32, {attribute.floats_size()}},
                                attribute.floats().data());
    case Attribute::INTS:
      return HostTensor::CopyOf({DType::kI64, {attribute.ints_size()}}, attribute.ints().data());
    default:
      const absl::StatusOr<HostTensor> tensor = surroundings_.Read(attribute);
      if (tensor.ok()) return *tensor;
      Report(tensor.status());
      return HostTensor::Zeros({});
  }
}

const ::onnx::GraphProto* Node::Graph(std::string_view name) {
  const Attribute* attribute = Find(name, Attribute::GRAPH);
  if (attribute == nullptr) Invalid("needs the attribute '" + llvm::Twine(name) + "'");
  return ok() ? &attribute->g() : nullptr;
}

HostTensor Node::Known(Value value) {
  // A list may be fixed although it was taken from one with open sizes.
  if (ok() && !IsKnown(value) && !graph::IsFloat(value) && !graph::IsOpen(value) &&
      CountOf(value) <= limits::kListSize) {
    if (const Sizes list = sizes().Follow(value); llvm::none_of(list, KnownSizes::HasUnknowns))
      return HostTensor::CopyOf({DType::kI64, ShapeOf(value).vec()}, SizesRef(list).fixed().data());
  }
  if (ok()) {
    if (const auto tensor = known().Get(value, *this); succeeded(tensor)) return *tensor;
    lacks_value_ = true;
  }
  MarkFailed();
  return HostTensor::Zeros({DType::kI64});
}

int64_t Node::KnownInteger(size_t index) {
  return Known(Scalar(index, Element(DType::kI64))).IntegerAt(0);
}

void Node::CheckList(size_t index) {
  if (graph::IsFloat(Input(index))) Invalid("needs integers as input " + llvm::Twine(index));
  if (CountOf(Input(index)) > limits::kListSize)
    Unsupported("a list of more than " + llvm::Twine(limits::kListSize) + " integers");
}

std::optional<Shape> Node::IntsFrom(size_t index, std::string_view attribute) {
  if (!Input(index)) return Has(attribute) ? std::optional(Ints(attribute)) : std::nullopt;
  CheckList(index);
  return Shape(ShapeRef(Known(index).Integers()));
}

Sizes Node::FollowInput(size_t index) {
  CheckList(index);
  if (!ok() || IsKnown(Input(index))) {
    const std::vector<int64_t> integers = Known(index).Integers();
    return {integers.begin(), integers.end()};
  }
  Sizes list = sizes().Follow(Input(index));
  for (Size& size : list) size = sizes().Specialise(size, *this);
  return list;
}

Sizes Node::SizesFrom(size_t index) {
  Sizes list = FollowInput(index);
  for (Size& size : list) size = sizes().DefineCount(size, *this);
  if (llvm::any_of(list, [](Size size) { return size.most() < 0; }))
    Fail("a dimension has a negative size: " + graph::Show(list));
  return list;
}

Size Node::SizeIn(Value value) {
  const Value scalar = Convert(Reshape(value, {}), Element(DType::kI64));
  const Size size = ok() ? sizes().Counts(scalar, *this)[0] : 0;
  if (size.most() < 0) Fail("a dimension has a negative size: " + size.ToString());
  return ok() ? size : 0;
}

bool Node::ExpectAtMost(Size a, Size b, const llvm::Twine& message) {
  if (ok()) Require(b - a, proto_.op_type() + " " + message);
  return ok();
}

bool Node::ExpectEqual(SizesRef a, SizesRef b, const llvm::Twine& message) {
  if (a.size() != b.size()) Invalid(message);
  for (auto [first, second] : llvm::zip(a, b)) {
    if (ok()) RequireEqual(first, second, proto_.op_type() + " " + message);
  }
  return ok();
}

Expr Node::Number(Size size, DType dtype, SizesRef shape) {
  if (size.is_fixed()) return Number(static_cast<double>(size.fixed()), dtype, shape);
  return Wrap(BroadcastTo(Convert(SizeValue(size), Element(dtype)), shape));
}

int64_t Node::Axis(int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  Invalid("has axis " + llvm::Twine(axis) + ", but only " + llvm::Twine(rank) + " to choose from");
  return 0;
}

Shape Node::Axes(ShapeRef axes, int64_t rank) {
  Shape dims;
  for (int64_t axis : axes) {
    if (!ok()) break;
    const int64_t dim = Axis(axis, rank);
    if (llvm::is_contained(dims, dim)) Invalid("names an axis twice: " + graph::Show(axes));
    dims.push_back(dim);
  }
  return ok() ? dims : Shape();
}

mlir::Type Node::OnnxElement(int64_t data_type) {
  const absl::StatusOr<DType> dtype = DTypeFromOnnx(data_type);
  if (!dtype.ok()) Report(dtype.status());
  return Element(dtype.value_or(DType::kF32));
}

mlir::Type Node::ElementOr(std::string_view name, mlir::Type fallback) {
  const int64_t data_type = Int(name, 0);
  return data_type == 0 ? fallback : OnnxElement(data_type);
}

DType Node::FloatTypeOr(std::string_view name, DType fallback) {
  const mlir::Type element = ElementOr(name, Element(fallback));
  if (element.isFloat()) return DTypeOf(element);
  Invalid("needs a floating-point type as its " + llvm::Twine(name));
  return fallback;
}

Expr Node::Stashed(Expr x) {
  return FloatTypeOr("stash_type", DType::kF32) == DType::kF64 ? x.To(DType::kF64) : x.Widened();
}

Value Node::IntegerList(ShapeRef integers) {
  return Literal(HostTensor::CopyOf({DType::kI64, {std::ssize(integers)}}, integers.data()));
}

}  // namespace modelc::onnx
