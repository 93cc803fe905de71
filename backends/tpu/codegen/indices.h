// Symbolic indices on a TPU, where a vector has two axes, and a variable of its own for each.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_INDICES_H_
#define MODELC_BACKENDS_TPU_CODEGEN_INDICES_H_

#include <array>

#include "backends/tpu/codegen/builder.h"
#include "backends/tpu/codegen/grid.h"
#include "compiler/codegen/index_emitter.h"

namespace modelc::tpu {

// How an offset varies within a vector.
struct Footprint {
  Index base;       // What does not vary.
  Pattern pattern;  // If it is irregular, a lane stride of 1 means whole rows, and others nothing.
  bool is_regular = true;
};

class Indices : public IndexEmitter {
 public:
  // How many rows and lanes of a vector matter. Along an axis with 1, all hold the same.
  using Coverage = std::array<int64_t, 2>;
  using Visit = llvm::function_ref<Vals(const Vals& carried)>;

  explicit Indices(Builder& builder) : IndexEmitter(builder), builder_(builder) {}

  // A variable that says which step, or which core, this is.
  Index BindPosition(Val value, int64_t size);
  // Whether the variable keeps its value for a whole step, and is known before the step begins.
  bool IsFixed(const Atom* variable) const;

  // The places on one axis of a vector. Those from `size` on are of no use, and hold anything.
  Index Along(Axis axis, int64_t size);
  Coverage CoverageOf(PointRef point);
  // For a value whose operands do not show it.
  void SetCoverage(Val value, Coverage coverage) { coverages_[value.value] = coverage; }
  Footprint FootprintOf(const Index& offset);

  // Visits the vectors of the grid's block at `origin` along `axes`, and sets those of `point`.
  Vals ForEachVector(const Grid& grid, PointRef origin, graph::ShapeRef axes, Point& point,
                     const Vals& initial, Visit visit);
  void ForEachVector(const Grid& grid, PointRef origin, graph::ShapeRef axes, Point& point,
                     llvm::function_ref<void()> visit);
  // Which elements of such a vector are inside the grid, unless all are.
  std::optional<Val> Inside(const Grid& grid, PointRef point);

 private:
  // `then` gets the index as it is, so that its windows stay tight. They reach beyond the tensor.
  Vals TestRange(const Index& index, Size limit, const Vals& otherwise,
                 llvm::function_ref<Vals(const Index&)> then) override;
  Coverage CoverageOf(mlir::Value value);

  Builder& builder_;
  llvm::DenseSet<const Atom*> positions_;
  llvm::DenseMap<std::pair<Axis, int64_t>, Index> places_;
  llvm::DenseMap<mlir::Value, Coverage> coverages_;
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_INDICES_H_
