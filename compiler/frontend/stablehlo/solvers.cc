// Dense linear algebra: StableHLO's two ops, and the custom calls that JAX makes for the rest.
// Those of an export for "tpu" are XLA's own, and those of one for "cpu" are LAPACK's routines.

#include "compiler/expand/solvers/solvers.h"

#include "compiler/expand/limits.h"
#include "compiler/expand/solvers/tridiagonal_systems.h"
#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {
namespace {

using expand::HeightOf;
using expand::kColumns;
using expand::kRows;
using expand::Tensors;
using expand::WidthOf;

// The ops of an expansion grow with a matrix's size, and its tensors are a few times the operands.
constexpr int64_t kMaxSize = 1 << 16, kMaxElements = int64_t{1} << 40;

// The operands and the results of one op. In between they have one batch dimension, and no type
// narrower than f32.
class Batch {
 public:
  // The first operands must be floats of one type and one batch, with these further dimensions.
  Batch(Op& op, ShapeRef ranks) : op_(op) {
    const Tensor first = op.Operand(0);
    shape_ = Sizes(first.sizes().take_front(std::max<int64_t>(first.rank() - ranks[0], 0)));
    dtype_ = first.re.dtype();
    for (auto [index, rank] : llvm::enumerate(ranks)) {
      const Tensor operand = op.Operand(index);
      if (!op.ok() || !first.re.is_float() || operand.rank() != std::ssize(shape_) + rank ||
          operand.sizes().drop_back(rank) != SizesRef(shape_) || operand.re.dtype() != dtype_ ||
          operand.is_complex() != first.is_complex()) {
        op.Invalid("needs matrices of floats, and operands of one type and one batch");
        return;
      }
      const ShapeRef own = operand.sizes().take_back(rank).fixed();
      if (rank == 2) CheckSize(*llvm::min_element(own));
      expand::IsWithin(op.builder, *llvm::max_element(own), INT32_MAX, "rows in a solver's matrix");
      CheckCount(own);
      operands_.push_back(operand.Reshaped(Join(graph::Product(shape_), own)).Map([](Expr part) {
        return part.Widened();
      }));
    }
  }

  const Tensor& operator[](size_t index) const { return operands_[index]; }

  // These tell whether all is well so far.
  bool Check(bool holds, const char* needs) const {
    if (op_.ok() && !holds) op_.Invalid(llvm::Twine("needs ") + needs);
    return op_.ok();
  }
  bool IsSquare() const {
    return op_.ok() && Check(HeightOf(operands_[0]) == WidthOf(operands_[0]), "square matrices");
  }
  bool HasRoomForSquare(int64_t size) const { return CheckSize(size) && CheckCount({size, size}); }

  Values Results(llvm::ArrayRef<Tensor> results) const {
    Values parts;
    for (const Tensor& result : results) {
      const Sizes shape = Join(shape_, result.sizes().drop_front());
      parts.append(result
                       .Map([&](Expr part) {
                         return (part.is_float() ? part.To(dtype_) : part).Reshaped(shape);
                       })
                       .parts());
    }
    return parts;
  }

 private:
  bool CheckSize(int64_t size) const {
    return expand::IsWithin(op_.builder, size, kMaxSize, "rows in a solver's matrix");
  }
  // An empty dimension counts as 1, since not every result need be empty. So does an open one.
  bool CheckCount(ShapeRef sizes) const {
    Shape all(sizes);
    for (const Size size : shape_) all.push_back(size.is_open() ? 1 : size.fixed());
    llvm::erase(all, 0);
    return expand::IsWithin(op_.builder, graph::BoundedProduct(all), kMaxElements,
                            "elements in a solver's matrices");
  }

  Op& op_;
  Sizes shape_;
  DType dtype_;
  Tensors operands_;
};

// The parameters of a call through XLA's foreign function interface.
class Parameters {
 public:
  Parameters(Op& op, llvm::ArrayRef<StringRef> known) : op_(op) {
    for (const StringRef place : {"mhlo.backend_config", "backend_config"}) {
      const mlir::Attribute found = op.Find(place);
      auto text = mlir::dyn_cast_if_present<mlir::StringAttr>(found);
      if (!found || (text && text.empty())) continue;
      auto fields = mlir::dyn_cast<mlir::DictionaryAttr>(found);
      if (!fields) op.Invalid("needs a dictionary as its " + place);
      if (fields) fields_.append(fields.begin(), fields.end());
    }
    for (const mlir::NamedAttribute field : fields_) {
      if (!llvm::is_contained(known, field.getName().getValue()))
        op.Unsupported("the parameter '" + field.getName().getValue() + "'");
    }
  }

  bool Flag(StringRef name) const { return Integer(name) != 0; }
  // LAPACK's options are letters.
  char Letter(StringRef name, StringRef letters) const {
    const uint64_t letter = Integer(name);
    if (letter < 128 && letters.contains(static_cast<char>(letter)))
      return static_cast<char>(letter);
    op_.Unsupported("a '" + name + "' that is none of the letters " + letters);
    return letters.front();
  }
  bool IsLower() const { return Letter("uplo", "LU") == 'L'; }

 private:
  uint64_t Integer(StringRef name) const {
    if (auto number = mlir::dyn_cast_if_present<mlir::IntegerAttr>(fields_.get(name)))
      return number.getValue().getLimitedValue();
    op_.Invalid("needs the parameter '" + name + "'");
    return 0;
  }

  Op& op_;
  mlir::NamedAttrList fields_;
};

// LAPACK's `info` for a routine that has failed if the first element of this result is NaN.
Expr InfoFrom(const Tensor& result) {
  const Size batch = result.sizes()[0], count = graph::Product(result.sizes().drop_front());
  if (count == 0) return expand::ZerosLike(result.re, {}).re.To(DType::kI32);
  return IsNan(result.re.Reshaped({batch, count}).Sliced(1, 0, 1).Reshaped(batch)).To(DType::kI32);
}

Values Cholesky(Op& op) {
  const Batch a(op, {2});
  return a.IsSquare() ? a.Results(expand::Cholesky(a[0], op.Bool("lower"))) : Values();
}

// The other triangle stays as it was.
Values Potrf(Op& op) {
  const Batch a(op, {2});
  const bool lower = Parameters(op, {"uplo"}).IsLower();
  if (!a.IsSquare()) return {};
  const Tensor factor = expand::Cholesky(a[0], lower);
  const Expr row = Position(factor, kRows), column = Position(factor, kColumns);
  return a.Results({Select(lower ? row >= column : row <= column, factor, a[0]), InfoFrom(factor)});
}

Values Solve(Op& op, expand::TriangularSystem system) {
  const Batch given(op, {2, 2});
  if (!given.IsSquare() ||
      !given.Check(
          HeightOf(given[0]) == given[1].sizes()[system.left_side ? kRows : kColumns].fixed(),
          "right-hand sides that fit its matrices")) {
    return {};
  }
  return given.Results(expand::TriangularSolve(given[0], given[1], system));
}

Values TriangularSolve(Op& op) {
  const StringRef transpose =
      op.Choice("transpose_a", {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}, "NO_TRANSPOSE");
  return Solve(op, {op.Bool("left_side"), op.Bool("lower"), op.Bool("unit_diagonal"),
                    transpose != "NO_TRANSPOSE", transpose == "ADJOINT"});
}

Values Trsm(Op& op) {
  const Parameters given(op, {"diag", "side", "trans_x", "uplo"});
  const char transpose = given.Letter("trans_x", "NTC");
  return Solve(op, {given.Letter("side", "LR") == 'L', given.IsLower(),
                    given.Letter("diag", "NU") == 'U', transpose != 'N', transpose == 'C'});
}

Values LuDecomposition(Op& op) {
  const Batch a(op, {2});
  if (!op.ok()) return {};
  const expand::LuFactors lu = expand::Lu(a[0]);
  return a.Results({lu.packed, lu.pivots, lu.permutation});
}

// LAPACK counts from 1, and `info` is the first pivot that is zero, if any.
Values Getrf(Op& op) {
  const Batch a(op, {2});
  if (!op.ok()) return {};
  const expand::LuFactors lu = expand::Lu(a[0]);
  if (graph::ElementCount(lu.pivots) == 0)
    return a.Results({lu.packed, lu.pivots, InfoFrom(lu.packed)});
  const Tensor pivots = Diagonal(lu.packed);
  const int64_t none = HeightOf(pivots) + 1;
  const Expr is_zero = Compare(graph::Predicate::kEq, pivots, pivots.re.Like(0));
  const Expr first =
      expand::Reduced<graph::MinOp>(Select(is_zero, Position(pivots, kRows) + 1, none), kRows);
  return a.Results({lu.packed, lu.pivots + 1, (first % none).Reshaped(pivots.sizes()[0])});
}

Values Qr(Op& op) {
  const Batch a(op, {2});
  if (!op.ok()) return {};
  const expand::Reflectors qr = expand::Qr(a[0]);
  return a.Results({qr.packed, qr.taus});
}

Values HouseholderProduct(Op& op) {
  const Batch given(op, {2, 1});
  if (!op.ok() || !given.Check(given[1].sizes()[1].fixed() <= WidthOf(given[0]) &&
                                   WidthOf(given[0]) <= HeightOf(given[0]),
                               "no more reflectors than columns, and no more columns than rows")) {
    return {};
  }
  return given.Results(expand::HouseholderProduct({given[0], given[1]}, WidthOf(given[0])));
}

// c·Q is the adjoint of Qᴴ·cᴴ.
Values Ormqr(Op& op) {
  const Batch given(op, {2, 1, 2});
  const Parameters parameters(op, {"left", "transpose"});
  const bool left = parameters.Flag("left"), adjoint = parameters.Flag("transpose") == left;
  if (!op.ok()) return {};
  auto sided = [&](const Tensor& matrix) { return left ? matrix : Adjoint(matrix); };
  const Tensor c = sided(given[2]);
  if (!given.Check(given[1].sizes()[1].fixed() <= std::min(HeightOf(given[0]), WidthOf(given[0])) &&
                       HeightOf(c) == HeightOf(given[0]),
                   "reflectors that fit its matrices")) {
    return {};
  }
  return given.Results(sided(expand::MultiplyByQ({given[0], given[1]}, c, adjoint)));
}

// Its configuration is "lower,sorted,sweeps,tolerance". The values are sorted in any case, and
// converge as far as their type allows.
Values Eigh(Op& op) {
  const Batch a(op, {2});
  const StringRef config = op.Text("backend_config");
  const StringRef lower = config.split(',').first;
  if (!a.IsSquare() || !a.Check(config.count(',') == 3 && (lower == "0" || lower == "1"),
                                "a backend_config such as \"1,1,100,1e-6\"")) {
    return {};
  }
  const expand::Eigensystem system = expand::Eigh(a[0], lower == "1");
  return a.Results({system.vectors, system.values});
}

Values Syevd(Op& op) {
  const Batch a(op, {2});
  const Parameters given(op, {"mode", "uplo"});
  const bool has_vectors = given.Letter("mode", "VN") == 'V', lower = given.IsLower();
  if (!a.IsSquare()) return {};
  const expand::Eigensystem system = expand::Eigh(a[0], lower);
  return a.Results({has_vectors ? system.vectors : a[0], system.values, InfoFrom(system.values)});
}

std::optional<expand::SingularSystem> SvdOf(Op& op, const Batch& a, bool full_matrices) {
  if (!op.ok() || (full_matrices && !a.HasRoomForSquare(std::max(HeightOf(a[0]), WidthOf(a[0])))))
    return std::nullopt;
  return expand::Svd(a[0], full_matrices);
}

// XLA has no call for it, so the JAX plugin makes this one.
Values Svd(Op& op) {
  const Batch a(op, {2});
  const auto svd = SvdOf(op, a, Parameters(op, {"full_matrices"}).Flag("full_matrices"));
  return svd ? a.Results({svd->values, svd->left, svd->right_adjoint}) : Values();
}

// The first result is LAPACK's workspace. So are the vectors in mode N, in either of their shapes.
Values Gesdd(Op& op) {
  const Batch a(op, {2});
  const char mode = Parameters(op, {"mode"}).Letter("mode", "ASN");
  const auto svd = SvdOf(op, a, mode == 'A');
  if (!svd) return {};
  if (mode != 'N')
    return a.Results({a[0], svd->values, svd->left, svd->right_adjoint, InfoFrom(svd->values)});
  auto unspecified = [&](unsigned result, const Tensor& reduced) {
    Shape sizes(reduced.sizes().drop_front().fixed());
    auto declared =
        result < op.source->getNumResults()
            ? mlir::dyn_cast<mlir::RankedTensorType>(op.source->getResultTypes()[result])
            : nullptr;
    for (int64_t dim = 0; declared && declared.getRank() >= 2 && dim < 2; ++dim) {
      const int64_t size = declared.getShape().take_back(2)[dim];
      if (size == HeightOf(a[0]) || size == WidthOf(a[0])) sizes[dim] = size;
    }
    return expand::ZerosLike(a[0], sizes);
  };
  return a.Results({a[0], svd->values, unspecified(2, svd->left),
                    unspecified(3, svd->right_adjoint), InfoFrom(svd->values)});
}

std::optional<Tensor> SolveTridiagonal(Op& op, const Batch& given, bool perturbs) {
  if (!op.ok() ||
      !given.Check(llvm::all_equal({given[0].sizes()[1].fixed(), given[1].sizes()[1].fixed(),
                                    given[2].sizes()[1].fixed(), HeightOf(given[3])}),
                   "diagonals that fit its right-hand sides")) {
    return std::nullopt;
  }
  return expand::TridiagonalSolve({given[0], given[1], given[2]}, given[3], perturbs);
}

// The first three results are LAPACK's workspace.
Values Gtsv(Op& op) {
  const Batch given(op, {1, 1, 1, 2});
  const auto solution = SolveTridiagonal(op, given, /*perturbs=*/false);
  return solution ? given.Results({given[0], given[1], given[2], *solution, InfoFrom(*solution)})
                  : Values();
}

template <bool kPerturbs>
Values SolveTridiagonalAlone(Op& op) {
  const Batch given(op, {1, 1, 1, 2});
  const auto solution = SolveTridiagonal(op, given, kPerturbs);
  return solution ? given.Results(*solution) : Values();
}

// A routine for f32 and f64, and its counterpart for the two complex types.
// clang-format off
#define MODELC_LAPACK(real, complex, ...)                                             \
  {"@lapack_s" real "_ffi", __VA_ARGS__}, {"@lapack_d" real "_ffi", __VA_ARGS__},     \
  {"@lapack_c" complex "_ffi", __VA_ARGS__}, {"@lapack_z" complex "_ffi", __VA_ARGS__}
// clang-format on

constexpr Expansion kOps[] = {
    {"cholesky", 1, Cholesky},
    {"triangular_solve", 2, TriangularSolve},
    {"@Eigh", 1, Eigh},
    {"@LuDecomposition", 1, LuDecomposition},
    {"@ProductOfElementaryHouseholderReflectors", 2, HouseholderProduct},
    {"@Qr", 1, Qr},
    {"@modelc.svd", 1, Svd},
    {"@modelc.tridiagonal_solve", 4, SolveTridiagonalAlone<false>},
    {"@tridiagonal_solve_perturbed_ffi", 4, SolveTridiagonalAlone<true>},
    MODELC_LAPACK("geqrf", "geqrf", 1, Qr),
    MODELC_LAPACK("gesdd", "gesdd", 1, Gesdd),
    MODELC_LAPACK("gesvd", "gesvd", 1, Gesdd),
    MODELC_LAPACK("getrf", "getrf", 1, Getrf),
    MODELC_LAPACK("gtsv", "gtsv", 4, Gtsv),
    MODELC_LAPACK("orgqr", "ungqr", 2, HouseholderProduct),
    MODELC_LAPACK("ormqr", "unmqr", 3, Ormqr),
    MODELC_LAPACK("potrf", "potrf", 1, Potrf),
    MODELC_LAPACK("syevd", "heevd", 1, Syevd),
    MODELC_LAPACK("trsm", "trsm", 2, Trsm),
};

#undef MODELC_LAPACK

}  // namespace

std::span<const Expansion> SolverOps() { return kOps; }

}  // namespace modelc::stablehlo
