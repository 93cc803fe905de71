#include "tests/differential/random_graph.h"

#include "compiler/constants.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace): this uses the whole dialect.
using mlir::Value;
using mlir::ValueRange;
using Values = Builder::Values;

struct Node {
  Value value;
  bool exact = true;
  bool small = false;  // Integers from -3 to 3, or NaN.
};

class Generator : private RandomTensors {
 public:
  Generator(uint32_t seed, TestModel& model, bool has_f64)
      : RandomTensors(seed, has_f64), model_(model), b_(model.builder()) {}

  std::vector<bool> Run() {
    const DType dtype = Chance(0.5) ? DType::kF32 : RealType();
    nodes_.push_back(Fresh(dtype, RandomShape(Between(0, 4)), Chance(0.5)));
    for (int count = Between(1, 12); count > 0; --count) {
      const Node x = Chance(0.7) ? nodes_.back() : OneOf(nodes_);
      const Node y = x.exact && Chance(0.65) ? Compute(x) : Node{Move(x.value), x.exact, x.small};
      if (CountOf(y.value) <= kMaxCount) nodes_.push_back(y);
    }
    llvm::SmallVector<Value> results;
    std::vector<bool> exact;
    for (const Node& node : nodes_) {
      if (!node.value.use_empty() && !Chance(0.15) && &node != &nodes_.back()) continue;
      results.push_back(node.value);
      exact.push_back(node.exact);
    }
    model_.Return(results);
    Donate();
    return exact;
  }

 private:
  Shape Each(size_t count, auto make) { return llvm::map_to_vector<6>(Sequence(0, count), make); }

  // An input or a constant, perhaps stored in another order.
  Node Fresh(DType dtype, ShapeRef shape, bool small, double constant_share = 0) {
    const Shape order = Chance(0.2) ? Permutation(shape.size()) : Sequence(0, shape.size());
    const HostTensor tensor = RandomTensor(dtype, Pick(shape, order), small);
    const Value value = Chance(constant_share) ? b_.Constant(ToAttribute(model_.context(), tensor))
                                               : model_.AddInput(tensor);
    return {b_.Transpose(value, InversePermutation(order)), true, small};
  }

  // Another operand of the same type: an earlier value, or a new one that may be broadcast.
  Value Partner(Value x, DType dtype, double constant_share = 0.4) {
    const mlir::Type type = TypeOf(x).clone(ElementType(model_.context(), dtype));
    const auto alike = llvm::filter_to_vector(
        nodes_, [&](const Node& n) { return n.exact && n.value.getType() == type; });
    if (!alike.empty() && constant_share > 0 && Chance(0.4)) return OneOf(alike).value;
    const Shape dims = SomeDims(RankOf(x));
    // Constants are small, so that folding them into weights is exact.
    const bool constant = Chance(constant_share);
    return b_.Broadcast(Fresh(dtype, Pick(ShapeOf(x), dims), constant, constant).value, ShapeOf(x),
                        dims);
  }

  Value Small(const Node& x) {
    if (DTypeOf(x.value) == DType::kBool) return b_.Convert(x.value, b_.op_builder().getF32Type());
    if (x.small || !IsFloat(x.value)) return x.value;
    return b_.Unary<RoundOp>(b_.Max(b_.Min(x.value, 3.0), -3.0));
  }

  Value Move(Value x) {
    const ShapeRef shape = ShapeOf(x);
    const int64_t rank = RankOf(x);
    switch (rank == 0 ? Between(0, 1) : Between(0, 6)) {
      case 0: {
        const Shape wider = Join(shape, Between(1, 9)), order = Permutation(rank + 1);
        return b_.Broadcast(x, Pick(wider, order), ShapeRef(InversePermutation(order)).drop_back());
      }
      case 1:
        return Reshape(x);
      case 2:
        return b_.Transpose(x, Permutation(rank));
      case 3: {
        const int64_t dim = Between(0, rank - 1), size = shape[dim],
                      stride = OneOf(Shape{1, 1, 2, 3, -1, -2});
        if (size == 0) return x;
        const int64_t start = Between(0, size - 1), room = stride < 0 ? start : size - 1 - start;
        return b_.SliceDim(x, dim, start, room / std::abs(stride) + 1, stride);
      }
      case 4: {
        auto amount = [&](int64_t) { return Chance(0.5) ? 0 : OneOf(Shape{1, 1, 2, 3, 8}); };
        const Shape low = Each(rank, amount), high = Each(rank, amount);
        return b_.Pad(x, Fresh(DTypeOf(x), {}, true, 0.7).value, low, high);
      }
      case 5: {
        const int64_t dim = Between(0, rank - 1);
        Shape other(shape);
        other[dim] = std::min<int64_t>(Size(), 16);
        const Value parts[] = {x, Fresh(DTypeOf(x), other, true, 0.3).value, x};
        return b_.Concat(llvm::ArrayRef(parts).drop_front(Between(0, 1)), dim);
      }
      default:
        return CountOf(x) == 0 ? x : Gather(x);
    }
  }

  Value Reshape(Value x) {
    Shape shape;
    int64_t left = CountOf(x);
    for (int dims = Between(0, 3); dims > 0; --dims) {
      int64_t size = Between(1, 16);
      while (left % size != 0) --size;
      shape.push_back(size);
      left /= size;
    }
    shape.insert(shape.begin() + Between(0, shape.size()), left);
    return b_.Reshape(x, shape);
  }

  // Windows at `count` starts along one dimension.
  Value Gather(Value x) {
    const int64_t dim = Between(0, RankOf(x) - 1), count = Between(1, 9);
    const bool starts_last = Chance(0.3);
    Shape sizes(ShapeOf(x));
    sizes[dim] = Chance(0.5) ? 1 : Between(1, sizes[dim]);
    const Shape shape = starts_last ? Join(sizes, count) : Join(count, sizes);
    const DType dtype =
        OneOf(std::array{DType::kI64, DType::kI32, DType::kU8, DType::kU64, DType::kI16});
    const Value starts =
        b_.Broadcast(Fresh(dtype, count, false, 0.2).value, shape, starts_last ? RankOf(x) : 0);
    return b_.Gather(x, starts, dim, Sequence(!starts_last, RankOf(x) + !starts_last));
  }

  Node Compute(const Node& x) {
    const int64_t rank = RankOf(x.value);
    switch (Between(0, 17)) {
      case 12:
        return rank == 0 ? x : Node{Scan(x)};
      case 13:
        return rank == 0 || CountOf(x.value) > 4000 ? x : Node{Sort(Small(x))};
      case 14:
        return rank == 0 || CountOf(x.value) == 0 ? x : Node{Scatter(b_.Widen(Small(x)))};
      case 15:
        return depth_ > 1 ? x : Node{While(x.value)};
      case 16:
        return depth_ > 1 ? x : Node{Case(x.value)};
      case 17:  // A NaN's bits are not defined.
        if (IsFloat(x.value) || DTypeOf(x.value) == DType::kBool) return x;
        return {b_.Bitcast(x.value, ElementType(model_.context(), UnsignedLike(DTypeOf(x.value))))};
      case 0:
        return {b_.Convert(x.value, ElementType(model_.context(), RealType()))};
      case 1: {
        const Value test =
            b_.Compare(Predicate(Between(0, 5)), x.value, Partner(x.value, DTypeOf(x.value)));
        return {Chance(0.3) ? test : b_.Select(test, x.value, Partner(x.value, DTypeOf(x.value)))};
      }
      case 2:
      case 3:
        return Reduce(x);
      case 4:
        return rank == 0 ? x : Node{Window(x)};
      case 5:
      case 6:
        return {Dot(Small(x))};
      case 7:
      case 8:
        return rank < 2 ? x : Node{Conv(Small(x))};
      default:
        return Elementwise(x.value);
    }
  }

  template <typename... Ops>
  Value AnyUnary(Value x) {
    return (b_.*OneOf(std::array{&Builder::Unary<Ops>...}))(x);
  }

  template <typename... Ops>
  Value AnyBinary(Value x, double constant_share = 0.4) {
    using Function = Value (Builder::*)(Value, Value);
    const Value y = Partner(x, DTypeOf(x), constant_share);
    const Function function = OneOf(std::array<Function, sizeof...(Ops)>{&Builder::Binary<Ops>...});
    return Chance(0.7) ? (b_.*function)(x, y) : (b_.*function)(y, x);
  }

  Node Elementwise(Value x) {
    if (DTypeOf(x) == DType::kBool)
      return {Chance(0.2) ? AnyUnary<NotOp>(x) : AnyBinary<AndOp, OrOp, XorOp, MaxOp, MinOp>(x)};
    if (RankOf(x) > 0 && Chance(0.1))
      return {b_.Add(x, b_.Iota(ElementOf(x), ShapeOf(x), Between(0, RankOf(x) - 1)))};
    if (Chance(0.5)) return {AnyBinary<AddOp, SubOp, MulOp, MaxOp, MinOp>(x)};
    if (!IsFloat(x)) {
      return {Chance(0.3) ? AnyUnary<NegOp, AbsOp, SignOp, NotOp>(x)
                          : AnyBinary<DivOp, RemOp, PowOp, AndOp, OrOp, XorOp, ShlOp, ShrOp>(x)};
    }
    if (Chance(0.5)) return {AnyUnary<NegOp, AbsOp, SignOp, FloorOp, CeilOp, RoundOp, SqrtOp>(x)};
    if (Chance(0.5)) return {AnyBinary<DivOp, RemOp>(x, 0)};
    return {
        Chance(0.2)
            ? AnyBinary<PowOp>(x)
            : AnyUnary<ExpOp, Expm1Op, LogOp, Log1pOp, TanhOp, LogisticOp, ErfOp, SinOp, CosOp>(x),
        false};
  }

  Node Reduce(const Node& x) {
    const Shape dims = SomeDims(RankOf(x.value));
    const bool sums = Chance(0.5);
    const Value input = sums ? b_.Widen(Small(x)) : x.value;
    const Value result = sums          ? b_.Reduce<AddOp>(input, dims)
                         : Chance(0.5) ? b_.Reduce<MaxOp>(input, dims)
                                       : b_.Reduce<MinOp>(input, dims);
    if (Chance(0.5)) return {result};
    // As in softmax, the result meets the input again.
    const Value spread = b_.Broadcast(result, ShapeOf(input), OtherDims(RankOf(input), dims));
    return {sums ? b_.Sub(input, spread) : b_.Compare(Predicate::kEq, input, spread)};
  }

  Sliding RandomSliding(size_t rank) {
    auto up_to = [&](int64_t least, int64_t most) {
      return Each(rank, [&](int64_t) { return Chance(0.6) ? least : Between(least, most); });
    };
    Sliding sliding{up_to(1, 3), up_to(1, 2), up_to(0, 3), up_to(0, 3)};
    if (rank > 0 && Chance(0.2)) (Chance(0.5) ? sliding.low : sliding.high).back() = -1;
    return sliding;
  }

  Value Window(const Node& x) {
    const Shape window = Each(RankOf(x.value), [&](int64_t) { return Between(1, 3); });
    const Sliding sliding = RandomSliding(window.size());
    return Chance(0.5) ? b_.ReduceWindow<MaxOp>(x.value, window, sliding)
                       : b_.ReduceWindow<AddOp>(b_.Widen(Small(x)), window, sliding);
  }

  Summing AnySumming(Value x) {
    return {.highest = Chance(0.2), .widens = IsFloat(x) && SizeOf(DTypeOf(x)) == 2 && Chance(0.5)};
  }

  Value Dot(Value x) {
    const Shape own = Permutation(RankOf(x));
    const int64_t batch = Between(0, own.size() / 2),
                  depth = std::min<int64_t>(Between(1, 2), own.size() - batch);
    const ShapeRef shared = ShapeRef(own).take_front(batch + depth);
    const Shape sizes = Join(Pick(ShapeOf(x), shared), RandomShape(Between(0, 2)));
    const int64_t others = Product(ShapeRef(sizes).drop_front(shared.size()));
    if (others * CountOf(x) > 50 * kMaxCount) return x;
    const Shape order = Permutation(sizes.size()), theirs = InversePermutation(order);
    const Value y = Fresh(DTypeOf(x), Pick(sizes, order), true, 0.5).value;
    const DotDims dims{Shape(shared.take_front(batch)), Shape(ShapeRef(theirs).take_front(batch)),
                       Shape(shared.drop_front(batch)),
                       Shape(ShapeRef(theirs).slice(batch, depth))};
    return Chance(0.7) ? b_.Dot(x, y, dims, AnySumming(x))
                       : b_.Dot(y, x,
                                {dims.rhs_batch, dims.lhs_batch, dims.rhs_contracting,
                                 dims.lhs_contracting},
                                AnySumming(x));
  }

  Value Conv(Value x) {
    const ShapeRef shape = ShapeOf(x);
    int64_t groups = Chance(0.6) ? 1 : Chance(0.5) ? std::max<int64_t>(shape[1], 1) : Between(2, 4);
    while (shape[1] % groups != 0) --groups;
    const bool is_gradient = Chance(0.2);  // Its window is nearly the whole image.
    const Shape window = Each(shape.size() - 2, [&](int64_t dim) {
      return is_gradient ? std::max<int64_t>(shape[dim + 2] / Between(1, 2), 1) : Between(1, 3);
    });
    const int64_t features = groups * (groups > 4 ? Between(1, 2) : std::min<int64_t>(Size(), 70));
    const Shape kernel = Join(features, shape[1] / groups, window);
    if (features * CountOf(x) > 20 * kMaxCount) return x;
    return b_.Conv(x, Fresh(DTypeOf(x), kernel, true, 0.6).value, RandomSliding(window.size()),
                   groups, AnySumming(x));
  }

  Value Scan(const Node& x) {
    const bool sums = Chance(0.5);
    const Value input = sums ? b_.Widen(Small(x)) : x.value;
    const Value init = b_.Identity(sums ? Opcode::kAdd : Opcode::kMax, ElementOf(input));
    return b_.Scan(input, init, Between(0, RankOf(input) - 1),
                   [&](ValueRange sum, ValueRange next) {
                     return Values{sums ? b_.Add(sum[0], next[0]) : b_.Max(sum[0], next[0])};
                   })[0];
  }

  Value Sort(Value x) {
    const int64_t dim = Between(0, RankOf(x) - 1), size = ShapeOf(x)[dim];
    const Value key = b_.Convert(x, b_.op_builder().getI16Type());  // NaN has no order.
    return b_.Sort(
        key, dim, Chance(0.5) ? size : Between(0, size),
        [&](ValueRange a, ValueRange b) { return Values{b_.Compare(Predicate::kGt, a[0], b[0])}; });
  }

  // The updates are new, or are taken from the tensor that they update.
  Value Scatter(Value x) {
    const Value gathered = Gather(x);
    auto windows = gathered.getDefiningOp<GatherOp>();
    if (CountOf(gathered) > kMaxCount) return x;
    const Value updates = Chance(0.5) ? gathered : Fresh(DTypeOf(x), ShapeOf(gathered), true).value;
    return b_.Scatter(
        x, updates, windows.getIndices(), windows.getIndexed(), windows.getWindow(),
        [&](ValueRange old, ValueRange fresh) { return Values{b_.Add(old[0], fresh[0])}; })[0];
  }

  // Some exact ops inside a region, which end with a value of the same type as they start from.
  Value Nested(ValueRange arguments, Value start) {
    const size_t outside = nodes_.size();
    ++depth_;
    for (Value argument : arguments) nodes_.push_back({argument});
    Node x{start};
    for (int steps = Between(0, 4); steps > 0; --steps) {
      const Node y = RankOf(start) > 0 && Chance(0.2) ? Node{b_.Reverse(x.value, 0)} : Compute(x);
      if (y.exact && y.value.getType() == start.getType()) x = nodes_.emplace_back(y);
    }
    --depth_;
    nodes_.resize(outside);
    return x.value;
  }

  Value Counter(int64_t most) {
    const auto count = static_cast<int32_t>(Between(-1, most));
    return model_.AddInput(HostTensor::CopyOf({DType::kI32}, &count));
  }

  Value While(Value x) {
    const Values initial = {Counter(3), x, Chance(0.3) ? x : Partner(x, DTypeOf(x))};
    auto has_trips = [&](ValueRange state) {
      return Values{b_.Compare(Predicate::kGt, state[0], 0)};
    };
    auto step = [&](ValueRange state) {
      Values next = {b_.Sub(state[0], 1)};
      while (next.size() < state.size())
        next.push_back(Nested(state, OneOf(Values{state[1], state[2], state[2], x})));
      return next;
    };
    const Values results = b_.While(initial, has_trips, step);
    nodes_.push_back({results[2]});
    return results[1];
  }

  Value Case(Value x) {
    return b_.Case(Counter(3), Between(1, 3), [&](size_t) { return Values{Nested({}, x)}; })[0];
  }

  void Donate() {
    auto function = mlir::cast<mlir::func::FuncOp>(model_.block().getParentOp());
    llvm::SmallVector<mlir::Type> free(function.getResultTypes());
    for (mlir::BlockArgument argument : function.getArguments()) {
      auto* result = llvm::find(free, argument.getType());
      if (result == free.end() || Chance(0.3)) continue;
      function.setArgAttr(argument.getArgNumber(), kDonatedAttribute,
                          b_.op_builder().getI64IntegerAttr(result - free.begin()));
      *result = nullptr;
    }
  }

  int depth_ = 0;  // Of loops and branches.
  TestModel& model_;
  Builder& b_;
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<bool> BuildRandomGraph(uint32_t seed, TestModel& model, bool has_f64) {
  return Generator(seed, model, has_f64).Run();
}

}  // namespace modelc
