#include "compiler/passes/attention/labels.h"

namespace modelc::attention {
namespace {

using graph::Shape;
using mlir::Value;

int64_t PositionOf(const Index& variable, PointRef variables) {
  return llvm::find(variables, variable) - variables.begin();
}

Access Behind(Access access, llvm::function_ref<bool(int64_t from, int64_t to)> passes_bytes) {
  while (true) {
    access = BehindMoves(access);
    auto convert = access.value.getDefiningOp<graph::ConvertOp>();
    if (!convert || !graph::IsFloat(convert) || !graph::IsFloat(convert.getInput()) ||
        !passes_bytes(graph::ElementBytes(graph::ElementOf(convert.getInput())),
                      graph::ElementBytes(graph::ElementOf(convert)))) {
      return access;
    }
    access.value = convert.getInput();
  }
}

}  // namespace

Sizes SizesOf(PointRef variables) {
  return llvm::map_to_vector<6>(variables,
                                [](const Index& variable) { return variable.max() + 1; });
}

bool AreSame(PointRef a, PointRef b) { return std::ranges::is_permutation(a, b); }

std::optional<Point> VariablesOf(PointRef point, SizesRef shape) {
  Point variables;
  for (auto [index, size] : llvm::zip_equal(point, shape)) {
    Size unit = size;
    for (size_t digits = 0; digits < index.terms().size(); ++digits) {
      const Index::Term* digit = llvm::find_if(index.terms(), [&](const Index::Term& term) {
        return term.factor * term.atom->size == unit;
      });
      if (digit == index.terms().end() || digit->atom->kind != Atom::Kind::kVariable ||
          llvm::is_contained(variables, Index(digit->atom))) {
        return std::nullopt;
      }
      variables.emplace_back(digit->atom);
      unit = digit->factor;
    }
    if (unit != 1 || index.constant() != 0) return std::nullopt;
  }
  return variables;
}

bool Has(const Access& access, PointRef variables) {
  const std::optional<Point> own = VariablesOf(access);
  return own && AreSame(*own, variables);
}

std::optional<Access> BeforeMove(const Access& access) {
  mlir::Operation* op = access.value.getDefiningOp();
  if (!mlir::isa_and_present<graph::ReshapeOp, graph::TransposeOp, graph::BroadcastOp>(op))
    return std::nullopt;
  return Access{op->getOperand(0), MovedFrom(op, access.point)};
}

Access BehindMoves(Access access) {
  while (const std::optional<Access> before = BeforeMove(access)) {
    if (!VariablesOf(*before)) break;
    access = *before;
  }
  return access;
}

Access BehindConversions(Access access) {
  return Behind(std::move(access), [](int64_t, int64_t) { return true; });
}

Access BehindWidening(Access access) { return Behind(std::move(access), std::less()); }

Value Arrange(graph::Builder& builder, const Access& access, PointRef variables) {
  const Point own = *VariablesOf(access);
  Shape order, dims;
  for (auto [dim, variable] : llvm::enumerate(variables)) {
    if (!llvm::is_contained(own, variable)) continue;
    order.push_back(PositionOf(variable, own));
    dims.push_back(dim);
  }
  const Value ordered = builder.Transpose(builder.Reshape(access.value, SizesOf(own)), order);
  const Sizes shape = SizesOf(variables);
  return graph::Product(shape) == graph::ElementCount(ordered)
             ? builder.Reshape(ordered, shape)
             : builder.Broadcast(ordered, shape, dims);
}

Value ArrangeLike(graph::Builder& builder, Value tensor, PointRef variables, const Access& like) {
  const Value ordered = Arrange(builder, {tensor, Point(variables)}, *VariablesOf(like));
  return builder.Convert(builder.Reshape(ordered, graph::SizesOf(like.value)),
                         graph::ElementOf(like.value));
}

}  // namespace modelc::attention
