// Walks the functions and regions of a StableHLO program, and expands each op. Calls are inlined.
//
// A value of the program becomes a list of graph values, its parts: one for a real tensor, two for
// a complex one, none for a token, and for a tuple those of its elements. Shapes come from the
// operands, not from the program's types, so symbolic sizes need nothing more.

#ifndef MODELC_COMPILER_FRONTEND_STABLEHLO_TRANSLATOR_H_
#define MODELC_COMPILER_FRONTEND_STABLEHLO_TRANSLATOR_H_

#include <map>
#include <string>

#include "compiler/expand/complex.h"
#include "compiler/frontend/known_sizes.h"
#include "compiler/frontend/op_budget.h"
#include "compiler/frontend/stablehlo/placement.h"
#include "mlir/IR/BuiltinOps.h"

namespace modelc::stablehlo {

using Values = graph::Builder::Values;

// Nothing for an element type that modelc lacks.
std::optional<DType> PortDType(mlir::Type element);
llvm::SmallVector<mlir::RankedTensorType, 1> TensorsIn(mlir::Type type);
size_t PartCount(mlir::Type type);

class Translator {
 public:
  Translator(mlir::ModuleOp source, graph::Builder& builder);

  graph::Builder& builder() { return builder_; }
  KnownValues& known() { return known_; }
  KnownSizes& sizes() { return sizes_; }
  Placement& placement() { return placement_; }

  // `main`, or else the only function. These give null if there is none.
  mlir::Operation* EntryFunction() const;
  mlir::Operation* Function(llvm::StringRef name) const { return functions_.lookup(name); }

  // The ops and types that modelc lacks, in `function` and in all that it calls, with a place of
  // each.
  std::map<std::string, mlir::Location> FindUnsupported(mlir::Operation* function) const;

  // These take and give parts. After an error they give nothing.
  Values Call(mlir::Operation* function, mlir::ValueRange arguments);
  Values Run(mlir::Region& region, mlir::ValueRange arguments);
  // The same for a region of scalar ops that is given whole tensors.
  Values RunOnEach(mlir::Region& region, mlir::ValueRange arguments);
  Values PartsOf(mlir::Value value);

 private:
  // With those of its callees, and at most one past the limit.
  int64_t InlinedOps(mlir::Operation* function, int64_t depth = 0);
  void Unsupported(const llvm::Twine& what);
  void Translate(mlir::Operation* op);
  // Where only a run can tell, it has the run check.
  bool FitsDeclaration(mlir::Value part, mlir::RankedTensorType declared);
  // Also checks the parts against the values' types.
  void Define(mlir::ValueRange values, mlir::ValueRange parts, const llvm::Twine& what);

  graph::Builder& builder_;
  KnownValues known_;
  KnownSizes sizes_{known_};
  Placement placement_;
  OpBudget budget_;
  llvm::StringMap<mlir::Operation*> functions_;
  llvm::DenseMap<mlir::Value, Values> parts_;
  llvm::SmallPtrSet<mlir::Operation*, 8> running_;
  llvm::DenseMap<mlir::Operation*, int64_t> inlined_ops_;
  int64_t depth_ = 0;
  bool checks_shapes_ = true;
};

// Expands another program's entry function in the builder's place.
Values CallProgram(graph::Builder& builder, std::string_view program, mlir::ValueRange arguments);

}  // namespace modelc::stablehlo

#endif  // MODELC_COMPILER_FRONTEND_STABLEHLO_TRANSLATOR_H_
