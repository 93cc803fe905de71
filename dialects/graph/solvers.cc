#include "dialects/graph/solvers.h"

#include <array>

#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/Builders.h"

namespace modelc::graph {
namespace {

using llvm::StringRef;
using Routine = Solver::Routine;

// A word stands for a port. Its first letter is z for numbers that may be complex, v for those that
// need the option `vectors`, r for real ones and i for indices. The other letters are its sizes,
// where u is the number of unknowns.
struct Signature {
  StringRef name, operands, results;
};

// In the order of Routine.
constexpr Signature kSignatures[] = {
    {"cholesky", "zmm", "zmm"},
    {"triangular_solve", "zuu zmn", "zmn"},
    {"lu", "zmn", "zmn ik im"},
    {"qr", "zmn", "zmn zk"},
    {"householder_product", "zmk zk", "zmn"},
    {"eigh", "zmm", "rm zmm"},
    {"svd", "zmm", "rm zmm zmm"},
    {"tridiagonalize", "zmm", "rm rm zmm zm"},
    {"bidiagonalize", "zmm", "rm rm zmm zm zmm zm"},
    {"tridiagonal_eigh", "rm rm vmm", "rm vmm"},
    {"bidiagonal_svd", "rm rm vmm vmm", "rm vmm vmm"},
};

const Signature& SignatureOf(Routine routine) { return kSignatures[static_cast<size_t>(routine)]; }

// Each option's name, and where it is kept.
std::array<std::pair<StringRef, bool*>, 7> OptionsIn(Solver& solver) {
  return {{{"complex", &solver.is_complex},
           {"conjugated", &solver.system.conjugated},
           {"left_side", &solver.system.left_side},
           {"lower", &solver.system.lower},
           {"transposed", &solver.system.transposed},
           {"unit_diagonal", &solver.system.unit_diagonal},
           {"vectors", &solver.has_vectors}}};
}

Solver::Ports PortsOf(const Solver& solver, StringRef words) {
  Solver::Ports ports;
  for (const StringRef word : llvm::split(words, ' ')) {
    const char kind = word.front();
    if (kind == 'v' && !solver.has_vectors) continue;
    Sizes shape = {solver.batch};
    for (const char size : word.drop_front()) {
      shape.push_back(size == 'm'   ? solver.rows
                      : size == 'n' ? solver.columns
                      : size == 'k' ? solver.steps
                                    : solver.unknowns());
    }
    const mlir::Type element =
        kind == 'i' ? mlir::IntegerType::get(solver.element.getContext(), 32) : solver.element;
    ports.push_back({mlir::RankedTensorType::get(SizesRef(shape).encoded(), element),
                     solver.is_complex && (kind == 'z' || kind == 'v')});
  }
  return ports;
}

const Signature* FindSignature(mlir::Operation* op) {
  const StringRef name = op->getAttrOfType<mlir::StringAttr>("routine").getValue();
  const Signature* found =
      llvm::find_if(kSignatures, [&](const Signature& each) { return each.name == name; });
  return found == std::end(kSignatures) ? nullptr : found;
}

SizesRef DimensionsOf(mlir::Value tensor) {
  return mlir::cast<mlir::RankedTensorType>(tensor.getType()).getShape();
}

// It is 0 if the tensor has no such dimension.
Size SizeAlong(mlir::Value tensor, int64_t dim) {
  const SizesRef sizes = DimensionsOf(tensor);
  return dim < std::ssize(sizes) ? sizes[dim] : 0;
}

}  // namespace

Solver Solver::Of(mlir::Operation* op) {
  const mlir::Value first = op->getResult(0);
  Solver solver{.routine = static_cast<Routine>(FindSignature(op) - kSignatures),
                .element = mlir::cast<mlir::ShapedType>(first.getType()).getElementType(),
                .batch = SizeAlong(first, 0),
                .rows = SizeAlong(first, 1).fixed()};
  const auto options = op->getAttrOfType<mlir::DictionaryAttr>("options");
  for (auto [name, flag] : OptionsIn(solver)) *flag = options.contains(name);
  const bool is_square = !SignatureOf(solver.routine).results.starts_with("zmn");
  solver.columns = is_square ? solver.rows : SizeAlong(first, 2).fixed();
  solver.steps = solver.routine == Routine::kHouseholderProduct
                     ? SizeAlong(op->getOperand(0), 2).fixed()
                     : std::min(solver.rows, solver.columns);
  return solver;
}

mlir::LogicalResult Solver::Verify(mlir::Operation* op) {
  if (FindSignature(op) == nullptr)
    return op->emitOpError() << "has no routine " << op->getAttr("routine");
  if (op->getNumOperands() == 0 || op->getNumResults() == 0)
    return op->emitOpError("needs operands and results");
  auto has_open_matrices = [](mlir::Value tensor) {
    return !DimensionsOf(tensor).empty() && DimensionsOf(tensor).drop_front().is_open();
  };
  if (llvm::any_of(op->getOperands(), has_open_matrices) ||
      llvm::any_of(op->getResults(), has_open_matrices)) {
    return op->emitOpError("needs matrices of a fixed size");
  }
  const Solver solver = Of(op);
  if (op->getAttr("options") != solver.Options())
    return op->emitOpError() << "has unknown options: " << op->getAttr("options");
  if (solver.batch == 0 || solver.steps == 0 || !(solver.element.isF32() || solver.element.isF64()))
    return op->emitOpError("needs a batch of matrices of f32 or f64 that is not empty");
  if (solver.routine == Routine::kHouseholderProduct &&
      (solver.steps > solver.columns || solver.columns > solver.rows)) {
    return op->emitOpError() << "cannot make " << solver.columns << " columns of " << solver.rows
                             << " rows from " << solver.steps << " reflectors";
  }
  const auto wanted = mlir::FunctionType::get(op->getContext(), TypesOf(solver.Operands()),
                                              TypesOf(solver.Results()));
  if (llvm::equal(op->getOperandTypes(), wanted.getInputs()) &&
      llvm::equal(op->getResultTypes(), wanted.getResults())) {
    return mlir::success();
  }
  return op->emitOpError() << "needs the type " << wanted;
}

StringRef Solver::Name() const { return SignatureOf(routine).name; }

mlir::DictionaryAttr Solver::Options() const {
  mlir::Builder builder(element.getContext());
  llvm::SmallVector<mlir::NamedAttribute> options;
  Solver copy = *this;
  for (auto [name, flag] : OptionsIn(copy)) {
    if (*flag) options.push_back(builder.getNamedAttr(name, builder.getUnitAttr()));
  }
  return builder.getDictionaryAttr(options);
}

Solver::Ports Solver::Operands() const { return PortsOf(*this, SignatureOf(routine).operands); }
Solver::Ports Solver::Results() const { return PortsOf(*this, SignatureOf(routine).results); }

double Solver::Work() const {
  // The iterations make about one rotation for each element. Finding it takes a root and a division
  // that nothing else can overlap, and that is as long as this many operations in vectors take.
  constexpr double kPerRotation = 800;
  const double elements = static_cast<double>(rows) * columns, parts = is_complex ? 2 : 1;
  if (iterates()) {
    const double rotations = routine == Routine::kBidiagonalSvd ? 2 * elements : elements;
    return rotations * (kPerRotation + (has_vectors ? 4 * parts * rows : 0));
  }
  const bool solves = routine == Routine::kTriangularSolve;
  const bool is_reduction =
      routine == Routine::kTridiagonalize || routine == Routine::kBidiagonalize;
  return elements * (solves ? unknowns() : steps) * parts * parts * (is_reduction ? 3 : 1);
}

llvm::SmallVector<mlir::Type> TypesOf(const Solver::Ports& ports) {
  llvm::SmallVector<mlir::Type> types;
  for (const Solver::Port& port : ports) types.append(port.is_complex ? 2 : 1, port.type);
  return types;
}

}  // namespace modelc::graph
