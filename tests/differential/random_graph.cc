#include "tests/differential/random_graph.h"

#include "compiler/constants.h"
#include "dialects/graph/symbols.h"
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

  // Gives the values that they will take.
  std::vector<Shape> AddSymbols() {
    std::vector<Shape> all_values(5);
    for (const char* name : {"a", "b", "c"}) {
      const int64_t most = symbols_.empty() && Chance(0.15) ? Between(100, 5000) : Between(2, 40);
      symbols_.push_back(model_.AddSymbol(name, OneOf(Shape{1, 1, 8, 128, 128, 5000})));
      largest_[symbols_.back().encoded()] = most;
      all_values[0].push_back(most);
      all_values[1].push_back(Between(1, most));
      all_values[2].push_back(Chance(0.6) ? 1 : Between(1, most));
      all_values[3].push_back(Chance(0.5) ? 0 : Between(1, most));
      all_values[4].push_back(Between(std::min<int64_t>(most, 4), std::min<int64_t>(most, 17)));
    }
    return all_values;
  }

  std::vector<bool> Run() {
    const DType dtype = Chance(0.5) ? DType::kF32 : RealType();
    const Sizes first = RandomSizes(Between(is_open(), 4));
    nodes_.push_back(Fresh(dtype, first, Chance(0.5)));
    for (int count = Between(1, 12); count > 0; --count) {
      const Node x = Chance(0.7) ? nodes_.back() : OneOf(nodes_);
      const Node y = x.exact && Chance(0.65) ? Compute(x) : Node{Move(x.value), x.exact, x.small};
      if (Count(y.value) <= kMaxCount) nodes_.push_back(y);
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
  auto Each(size_t count, auto make) { return llvm::map_to_vector<6>(Sequence(0, count), make); }

  bool is_open() const { return !symbols_.empty(); }

  // In any of the runs.
  int64_t Largest(Size size) {
    return size
        .Substitute(
            [&](Size symbol) { return largest_.lookup_or(symbol.encoded(), symbol.most()); })
        .fixed();
  }
  int64_t Count(Value x) { return Largest(ElementCount(x)); }

  Sizes RandomSizes(int64_t rank) {
    for (;;) {
      const Shape shape = RandomShape(rank);
      Sizes sizes = Sizes(ShapeRef(shape));
      for (Size& size : sizes) {
        if (is_open() && Chance(0.45)) size = OneOf(symbols_);
      }
      if (Largest(Product(sizes)) <= kMaxCount / 2) return sizes;
    }
  }

  static bool DependsOnData(SizesRef sizes) {
    Sizes symbols;
    for (const Size size : sizes) size.AddSymbolsTo(symbols);
    return llvm::any_of(symbols, [](Size symbol) { return symbol.AsSymbol()->number != 0; });
  }

  // An input, or else a pattern where no input can have the sizes.
  Value FreshOpen(DType dtype, SizesRef sizes, bool small) {
    if (DependsOnData(sizes) || depth_ > 0) {
      const Value numbers = b_.Iota(b_.op_builder().getI32Type(), Product(sizes), 0);
      const Value pattern = b_.Sub(b_.Binary<RemOp>(b_.Mul(numbers, Between(1, 6)), 7), 3);
      return b_.Convert(b_.Reshape(pattern, sizes), ElementType(model_.context(), dtype));
    }
    return model_.AddInput(dtype, sizes, [=, seed = Between(0, INT32_MAX)](ShapeRef shape) {
      return RandomTensors(seed).RandomTensor(dtype, shape, small);
    });
  }

  // An input or a constant, perhaps stored in another order.
  Node Fresh(DType dtype, SizesRef shape, bool small, double constant_share = 0) {
    const Shape order = Chance(0.2) ? Permutation(shape.size()) : Sequence(0, shape.size());
    if (shape.is_open()) {
      const Value stored = FreshOpen(dtype, Pick(shape, order), small);
      return {b_.Transpose(stored, InversePermutation(order)), true, small};
    }
    const HostTensor tensor = RandomTensor(dtype, Pick(shape.fixed(), order), small);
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
    return b_.Broadcast(Fresh(dtype, Pick(SizesOf(x), dims), constant, constant).value, SizesOf(x),
                        dims);
  }

  Value Small(const Node& x) {
    if (DTypeOf(x.value) == DType::kBool) return b_.Convert(x.value, b_.op_builder().getF32Type());
    if (x.small || !IsFloat(x.value)) return x.value;
    return b_.Unary<RoundOp>(b_.Max(b_.Min(x.value, 3.0), -3.0));
  }

  Value Move(Value x) {
    const SizesRef shape = SizesOf(x);
    const int64_t rank = RankOf(x);
    if (is_open() && rank > 0 && Chance(0.2)) return Resize(x);
    switch (rank == 0 ? Between(0, 1) : Between(0, 6)) {
      case 0: {
        const Sizes wider = Join(shape, is_open() && Chance(0.3) ? OneOf(symbols_) : Between(1, 9));
        const Shape order = Permutation(rank + 1);
        return b_.Broadcast(x, Pick(wider, order), ShapeRef(InversePermutation(order)).drop_back());
      }
      case 1:
        return Reshape(x);
      case 2:
        return b_.Transpose(x, Permutation(rank));
      case 3: {
        const int64_t dim = Between(0, rank - 1), stride = OneOf(Shape{1, 1, 2, 3, -1, -2});
        if (shape[dim].is_open()) return OpenSlice(x, dim, stride);
        const int64_t size = shape[dim].fixed();
        if (size == 0) return x;
        const int64_t start = Between(0, size - 1), room = stride < 0 ? start : size - 1 - start;
        return b_.SliceDim(x, dim, start, room / std::abs(stride) + 1, stride);
      }
      case 4: {
        auto amount = [&](int64_t) -> Size {
          if (is_open() && Chance(0.1)) return OneOf(symbols_);
          return Chance(0.5) ? 0 : OneOf(Shape{1, 1, 2, 3, 8});
        };
        const Sizes low = Each(rank, amount), high = Each(rank, amount);
        return b_.Pad(x, Fresh(DTypeOf(x), {}, true, 0.7).value, low, high);
      }
      case 5: {
        const int64_t dim = Between(0, rank - 1);
        Sizes other(shape);
        other[dim] = is_open() && Chance(0.5) ? OneOf(symbols_) : std::min<int64_t>(AnySize(), 16);
        const Value parts[] = {x, Fresh(DTypeOf(x), other, true, 0.3).value, x};
        return b_.Concat(llvm::ArrayRef(parts).drop_front(Between(0, 1)), dim);
      }
      default:
        return Count(x) == 0 ? x : Gather(x);
    }
  }

  // It leaves out a few elements, or half of them, at one end.
  Value OpenSlice(Value x, int64_t dim, int64_t stride) {
    const Size size = SizesOf(x)[dim];
    const Size skipped = Chance(0.3) ? size / 2 : MinSize(Between(0, 2), MaxSize(size, 0));
    return b_.SliceDim(x, dim, stride > 0 ? skipped : size - 1 - skipped,
                       CeilDiv(size - skipped, std::abs(stride)), stride);
  }

  // Changes a dimension to a size that depends on data.
  Value Resize(Value x) {
    const int64_t dim = Between(0, RankOf(x) - 1);
    const Size size = SizesOf(x)[dim];
    const int64_t largest = std::max<int64_t>(Largest(size), 0);
    auto doubled = [&](Value part) { return b_.Concat({part, x}, dim); };
    auto computed = [&](Size symbol, int64_t most) {
      largest_[symbol.encoded()] = most;
      return symbol;
    };
    const Symbol like = {.name = "n", .typical = OneOf(Shape{1, 128})};
    if (Chance(0.4)) {
      const Value wanted = b_.Convert(b_.Max(Counter(largest), 0), b_.op_builder().getI64Type());
      const Size count = b_.DefineSize(b_.Min(wanted, b_.SizeValue(size)), like);
      return b_.SliceDim(x, dim, 0, computed(count, largest));
    }
    if (Chance(0.5)) {
      const Value either = b_.Case(
          Counter(2), 2, [&](size_t branch) { return Values{branch == 0 ? x : doubled(x)}; })[0];
      computed(SizesOf(either)[dim], 2 * largest);
      return either;
    }
    Sizes grown(SizesOf(x));
    grown[dim] = computed(FreshSymbol(model_.context(), like), 4 * largest);
    const Value turns = Counter(3);
    return b_.While(
        {turns, x}, {turns.getType(), WithSizes(TypeOf(x), grown)},
        [&](ValueRange state) { return Values{b_.Compare(Predicate::kGt, state[0], 0)}; },
        [&](ValueRange state) { return Values{b_.Sub(state[0], 1), doubled(state[1])}; })[1];
  }

  Value Reshape(Value x) {
    Sizes shape;
    Size left = ElementCount(x);
    for (int dims = Between(0, 3); dims > 0; --dims) {
      Size size = IsOpen(x) && Chance(0.5) ? OneOf(SizesOf(x)) : Between(1, 16);
      while (!ExactQuotient(left, size)) size = size.is_open() || size == 0 ? 1 : size - 1;
      shape.push_back(size);
      left = *ExactQuotient(left, size);
    }
    shape.insert(shape.begin() + Between(0, shape.size()), left);
    return b_.Reshape(x, shape);
  }

  // Windows at `count` starts along one dimension.
  Value Gather(Value x) {
    const int64_t dim = Between(0, RankOf(x) - 1);
    const Size count = is_open() && Chance(0.4) ? OneOf(symbols_) : Between(1, 9);
    const bool starts_last = Chance(0.3);
    Sizes sizes(SizesOf(x));
    Size& window = sizes[dim];
    window = Chance(0.5) ? 1 : window.is_open() ? CeilDiv(window, 2) : Between(1, window.fixed());
    const Sizes shape = starts_last ? Join(sizes, count) : Join(count, sizes);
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
        return rank == 0 || Count(x.value) > 4000 ? x : Node{Sort(Small(x))};
      case 14:
        return rank == 0 || Count(x.value) == 0 ? x : Node{Scatter(b_.Widen(Small(x)))};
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
      return {b_.Add(x, b_.Iota(ElementOf(x), SizesOf(x), Between(0, RankOf(x) - 1)))};
    if (IsOpen(x) && Chance(0.1))
      return {b_.Add(x, b_.Convert(b_.SizeValue(OneOf(SizesOf(x)) % 50), ElementOf(x)))};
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
    const Value spread = b_.Broadcast(result, SizesOf(input), OtherDims(RankOf(input), dims));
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
    const Sizes sizes = Join(Pick(SizesOf(x), shared), RandomSizes(Between(0, 2)));
    const int64_t others = Largest(Product(SizesRef(sizes).drop_front(shared.size())));
    if (others * Count(x) > 50 * kMaxCount) return x;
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
    const SizesRef shape = SizesOf(x);
    const int64_t channels = shape[1].is_open() ? 1 : shape[1].fixed();
    int64_t groups = Chance(0.6) ? 1 : Chance(0.5) ? std::max<int64_t>(channels, 1) : Between(2, 4);
    while (channels % groups != 0) --groups;
    const bool is_gradient = Chance(0.2);  // Its window is nearly the whole image.
    const Shape window = Each(shape.size() - 2, [&](int64_t dim) {
      const Size size = shape[dim + 2];
      return is_gradient && size.is_fixed() ? std::max<int64_t>(size.fixed() / Between(1, 2), 1)
                                            : Between(1, 3);
    });
    const int64_t features =
        groups * (groups > 4 ? Between(1, 2) : std::min<int64_t>(AnySize(), 70));
    const Sizes kernel = Join(features, shape[1] / groups, window);
    if (features * Count(x) > 20 * kMaxCount) return x;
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
    const int64_t dim = Between(0, RankOf(x) - 1);
    const Size size = SizesOf(x)[dim];
    const Value key = b_.Convert(x, b_.op_builder().getI16Type());  // NaN has no order.
    return b_.Sort(
        key, dim,
        Chance(0.5) ? size : MinSize(Between(0, std::max<int64_t>(Largest(size), 0)), size),
        [&](ValueRange a, ValueRange b) { return Values{b_.Compare(Predicate::kGt, a[0], b[0])}; });
  }

  // The updates are new, or are taken from the tensor that they update.
  Value Scatter(Value x) {
    const Value gathered = Gather(x);
    auto windows = gathered.getDefiningOp<GatherOp>();
    if (Count(gathered) > kMaxCount) return x;
    const Value updates = Chance(0.5) ? gathered : Fresh(DTypeOf(x), SizesOf(gathered), true).value;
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

  Sizes symbols_;                             // Of the inputs.
  llvm::DenseMap<int64_t, int64_t> largest_;  // The value of each symbol, by its encoding.
  int depth_ = 0;                             // Of loops and branches.
  TestModel& model_;
  Builder& b_;
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<bool> BuildRandomGraph(uint32_t seed, TestModel& model, bool has_f64) {
  return Generator(seed, model, has_f64).Run();
}

OpenGraph BuildOpenGraph(uint32_t seed, TestModel& model) {
  Generator generator(seed, model, /*has_f64=*/true);
  std::vector<Shape> all_values = generator.AddSymbols();
  return {generator.Run(), std::move(all_values)};
}

}  // namespace modelc
