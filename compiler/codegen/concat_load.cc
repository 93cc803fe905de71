#include "compiler/codegen/concat_load.h"

#include <numeric>

#include "compiler/codegen/concat.h"
#include "compiler/constants.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::SizesOf;

// The memory of each input, if all are arguments or views of them, and lie as the result does.
llvm::SmallVector<Pointer> MemoryOfInputs(graph::ConcatOp concat, const KernelMemory& memory) {
  const graph::Layout layout = graph::LayoutOf(concat.getType());
  llvm::SmallVector<Pointer> inputs;
  for (mlir::Value input : concat.getInputs()) {
    const mlir::Value source = graph::ViewedValue(input);
    if (!mlir::isa<mlir::BlockArgument>(source) || !layout.tiled_dims.empty() ||
        graph::IterationOrder(graph::WithLayout(graph::TypeOf(input), layout)) !=
            graph::IterationOrder(graph::TypeOf(input)) ||
        !graph::LayoutOf(graph::TypeOf(input)).tiled_dims.empty()) {
      return {};
    }
    inputs.push_back(memory.Of(source));
    if (inputs.back().address.getType() != inputs.front().address.getType()) return {};
  }
  return inputs;
}

// In memory, each input is [rows, its size along the concat's dimension, columns].
class Loader {
 public:
  Loader(IndexEmitter& indices, graph::ConcatOp concat, PointRef point,
         llvm::ArrayRef<Pointer> inputs)
      : indices_(indices),
        builder_(indices.builder()),
        inputs_(inputs),
        position_(point[concat.getDim()]),
        integer_(indices.TypeFor(graph::ElementCount(concat))) {
    const Shape order = graph::LayoutOf(concat.getType()).order;
    const size_t place = llvm::find(order, static_cast<int64_t>(concat.getDim())) - order.begin();
    const graph::ShapeRef major = llvm::ArrayRef(order).take_front(place);
    const graph::ShapeRef minor = llvm::ArrayRef(order).drop_front(place + 1);
    row_ = Linearize(graph::Pick(point, major), graph::Pick(SizesOf(concat), major));
    column_ = Linearize(graph::Pick(point, minor), graph::Pick(SizesOf(concat), minor));
    columns_ = graph::Product(graph::Pick(SizesOf(concat), minor));
    for (mlir::Value input : concat.getInputs()) {
      starts_.push_back(starts_.back() + SizesOf(input)[concat.getDim()]);
      common_size_ = std::gcd(common_size_, starts_.back().Multiple());
    }
  }

  std::optional<Val> Load(bool has_stack) {
    if (row_.lanes() > 1) return std::nullopt;
    const int lanes = position_.lanes();
    if (lanes == 1) return LoadFromOne(position_, column_);
    const std::optional<Index> first = position_.ConsecutiveFrom();
    // For inputs of single elements, a broadcast and a blend are quicker than a search each.
    if (!first || columns_ != 1 || starts_.back() == std::ssize(inputs_) ||
        (starts_.back().is_fixed() && starts_.back().fixed() > INT32_MAX))
      return std::nullopt;
    if (std::gcd(common_size_, first->Multiple()) % lanes == 0)
      return LoadFromOne(*first, indices_.Lane(lanes));
    if (SizesRef(starts_).is_open()) return std::nullopt;
    return has_stack ? LoadAcross(*first, lanes) : LoadEachLane(*first, lanes);
  }

 private:
  // Gives the address, the start and the size of the input that has the position.
  Vals Search(Val position, size_t first, size_t end) {
    if (first + 1 == end) {
      // Branches pass on values of any type.
      return {{&builder_, inputs_[first].address, DType::kU64},
              builder_.Emit(starts_[first], integer_),
              builder_.Emit(starts_[end] - starts_[first], integer_)};
    }
    const size_t middle = (first + end) / 2;
    auto lower = [&] { return Search(position, first, middle); };
    auto upper = [&] { return Search(position, middle, end); };
    if (SurelyLess(position_.max(), starts_[middle])) return lower();
    if (SurelyAtMost(starts_[middle], position_.min())) return upper();
    return builder_.If(position < starts_[middle], lower, upper);
  }

  // The first element at the position, in the point's row of an input.
  Pointer ElementAt(Val position, Pointer input, Val start, Val size) {
    const Val row = indices_.Emit(row_, integer_);
    return builder_.Advance(input, (row * size + position - start) * columns_);
  }

  // The outermost block that has the addresses of all the inputs.
  mlir::Block* ScopeOfInputs() const {
    mlir::Block* scope = builder_.entry();
    for (Pointer input : inputs_) {
      mlir::Block* block = input.address.getParentBlock();
      if (scope->getParent()->isProperAncestor(block->getParent())) scope = block;
    }
    return scope;
  }

  // For lanes that all lie in one input, at `offset` from the position.
  Val LoadFromOne(const Index& position, const Index& offset) {
    const DType dtype = inputs_[0].dtype;
    Pointer element;
    {
      const KernelBuilder::Hoist hoist(builder_,
                                       indices_.ScopeOf({position, row_}, ScopeOfInputs()));
      const Val at = indices_.Emit(position, integer_);
      const Vals found = Search(at, 0, inputs_.size());
      element = ElementAt(at, {found[0].value, dtype}, found[1], found[2]);
    }
    element.alignment =
        std::gcd(common_size_, position.Multiple()) * columns_.Multiple() * SizeOf(dtype);
    for (Pointer input : inputs_) element.alignment = std::gcd(element.alignment, input.alignment);
    return indices_.Load(element, offset);
  }

  // For consecutive positions. A loop over the lanes keeps the code to one search.
  Val LoadEachLane(const Index& first, int lanes) {
    auto fill = [&](const Index& lane, const Vals& vector) {
      const Val is_due =
          Equal(builder_.LaneNumbers(lanes, DType::kI32), indices_.Emit(lane, DType::kI32));
      return Vals{Select(is_due, LoadFromOne(first + lane, 0), vector[0])};
    };
    return indices_.For(lanes, {builder_.Zero(inputs_[0].dtype, lanes)}, fill)[0];
  }

  Pointer TableOf(graph::ShapeRef numbers) {
    return builder_.TableOf(
        HostTensor::CopyOf({DType::kI64, {std::ssize(numbers)}}, numbers.data()));
  }

  Val LookUp(Pointer table, Val entry) {
    return Cast(builder_.Load(builder_.Advance(table, entry)), integer_);
  }

  Pointer TableOfAddresses() {
    const KernelBuilder::Hoist hoist(builder_, ScopeOfInputs());
    const Pointer table = builder_.Scratch(DType::kU64, std::ssize(inputs_));
    for (auto [number, input] : llvm::enumerate(inputs_))
      builder_.Store(indices_.Advance(table, static_cast<int64_t>(number)),
                     builder_.AddressOf(input));
    return table;
  }

  // The number of the input that has the position, or of one that ends shortly before it.
  Val InputNear(const Index& position, int lanes) {
    constexpr int64_t kMostEntries = 256;
    const graph::ShapeRef starts = SizesRef(starts_).fixed();
    const int64_t step = std::max<int64_t>(lanes, llvm::PowerOf2Ceil(starts.back() / kMostEntries));
    Shape numbers;
    for (int64_t at = 0; at < starts.back(); at += step)
      numbers.push_back(llvm::upper_bound(starts, at) - starts.begin() - 1);
    return LookUp(TableOf(numbers), indices_.Emit(position / step, integer_));
  }

  // For consecutive positions. One input after another fills in its own lanes.
  Val LoadAcross(const Index& first, int lanes) {
    const DType dtype = inputs_[0].dtype;
    const Pointer addresses = TableOfAddresses(), starts = TableOf(SizesRef(starts_).fixed());
    const Val begin = indices_.Emit(first, integer_);
    // The state is the number of the next input, and the vector.
    auto has_more = [&](const Vals& state) { return LookUp(starts, state[0]) < begin + lanes; };
    auto fill = [&](const Vals& state) {
      const Val number = state[0], start = LookUp(starts, number), end = LookUp(starts, number + 1);
      const Pointer input = builder_.LoadPointer(builder_.Advance(addresses, number), 0, dtype);
      const Pointer lane_zero = ElementAt(begin, input, start, end - start);
      auto whole = [&] { return Vals{builder_.Load(lane_zero, lanes)}; };
      auto part = [&] {
        const Val lane =
            builder_.LaneNumbers(lanes, DType::kI32) + Cast(begin - start, DType::kI32);
        const Val mask = Bitcast(lane, DType::kU32) < Cast(end - start, DType::kU32);
        return Vals{builder_.LoadMasked(lane_zero, mask, state[1])};
      };
      return Vals{number + 1,
                  builder_.If((start <= begin) & (begin + lanes <= end), whole, part)[0]};
    };
    return builder_.While({InputNear(first, lanes), builder_.Zero(dtype, lanes)}, has_more,
                          fill)[1];
  }

  IndexEmitter& indices_;
  KernelBuilder& builder_;
  llvm::ArrayRef<Pointer> inputs_;
  Index row_, position_, column_;
  Size columns_ = 1;
  Sizes starts_ = {0};       // Of each input, and then the end of the last.
  int64_t common_size_ = 0;  // It divides the size of every input.
  DType integer_;
};

}  // namespace

std::optional<Val> LoadConcat(IndexEmitter& indices, const KernelMemory& memory,
                              graph::ConcatOp concat, PointRef point, bool has_stack) {
  if (concat->getNumOperands() <= kFewConcatInputs) return std::nullopt;
  const llvm::SmallVector<Pointer> inputs = MemoryOfInputs(concat, memory);
  if (inputs.empty()) return std::nullopt;
  return Loader(indices, concat, point, inputs).Load(has_stack);
}

}  // namespace modelc
