// Builds one kernel: a function of scf loops around LLVM-dialect instructions.

#ifndef MODELC_COMPILER_CODEGEN_KERNEL_BUILDER_H_
#define MODELC_COMPILER_CODEGEN_KERNEL_BUILDER_H_

#include <optional>

#include "compiler/codegen/val.h"
#include "compiler/host_tensor.h"
#include "dialects/graph/size.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace modelc {

namespace graph {
enum class Opcode;
}

// The address of an element. It is aligned to the element, and need not be valid until it is used.
struct Pointer {
  mlir::Value address;
  DType dtype;
  int64_t alignment = 1;  // In bytes, where more is known.
};

class KernelBuilder {
 public:
  enum class Parameter { kPointer, kInteger };
  using Body = llvm::function_ref<Vals(Val counter, const Vals& carried)>;
  using Step = llvm::function_ref<Vals(const Vals&)>;

  // Call this before kernels are built in parallel.
  static void LoadDialects(mlir::MLIRContext* context);

  KernelBuilder(mlir::Location location, llvm::StringRef name,
                llvm::ArrayRef<Parameter> parameters);
  virtual ~KernelBuilder() = default;
  mlir::OwningOpRef<mlir::ModuleOp> Finish();

  // A device's own instruction for an element-wise op with a result of `dtype`, if it has one.
  virtual std::optional<Val> Native(graph::Opcode, const Vals& operands, DType dtype) {
    return std::nullopt;
  }

  mlir::OpBuilder& ops() { return ops_; }
  mlir::MLIRContext* context() const { return ops_.getContext(); }
  mlir::Location location() const { return location_; }
  mlir::Block* entry() const { return entry_; }
  mlir::Block* block() const { return ops_.getBlock(); }

  Val IntegerParameter(int index) { return {this, entry_->getArgument(index), DType::kI64}; }
  Pointer PointerParameter(int index, DType dtype) { return {entry_->getArgument(index), dtype}; }

  Val Integer(int64_t value, DType dtype = DType::kI64);
  // The kernel must give each of its symbols a value, an i64 of the entry block, before it is used.
  void BindSymbol(Size symbol, Val value);
  // An open size is computed once, in the entry block.
  Val Emit(Size size, DType dtype = DType::kI64);
  Val Float(double value, DType dtype);
  // The first element, bit for bit.
  Val Constant(const HostTensor& scalar);
  Val Zero(DType dtype, int lanes = 1);
  // 0, 1, 2, ...
  Val LaneNumbers(int lanes, DType dtype);
  // One of LLVM's that MLIR has no op for.
  Val Intrinsic(llvm::StringRef name, mlir::ValueRange operands, DType dtype, int lanes = 1);

  Pointer Advance(Pointer pointer, Val elements);
  Pointer Choose(Val condition, Pointer yes, Pointer no);
  // Element `index` of an array of pointers.
  Pointer LoadPointer(Pointer array, int64_t index, DType dtype);
  Val Load(Pointer pointer, int lanes = 1);
  void Store(Pointer pointer, Val value);
  // These touch no memory for the lanes outside `mask`. A load gives those of `rest` there.
  Val LoadMasked(Pointer pointer, Val mask, Val rest);
  void StoreMasked(Pointer pointer, Val mask, Val vector);
  Val Gather(Pointer base, Val offsets);
  // Of lanes with the same offset, the last wins.
  void Scatter(Pointer base, Val offsets, Val values);
  // Asks for the cache line to be brought near, but not into the first level.
  void Prefetch(Pointer pointer);
  // Past the caches. It needs an alignment of 16. Other threads see it after a Fence.
  void StoreStreaming(Pointer pointer, Val vector);
  void Fence();
  Val AddressOf(Pointer pointer);
  // Atomically.
  void StoreIfZero(Pointer word, Val value);

  // Memory that is private to one call, read-only data, and read-only zeros.
  Pointer Scratch(DType dtype, int64_t count);
  Pointer Table(llvm::ArrayRef<double> values);
  Pointer TableOf(const HostTensor& values);
  Pointer Zeros(DType dtype, int64_t count);

  // A body may return scalars where the carried values are vectors.
  Vals For(Val begin, Val end, const Vals& initial, Body body);
  Vals While(const Vals& initial, llvm::function_ref<Val(const Vals&)> test, Step step);
  // condition ? then() : otherwise(). The first may return scalars for the second's vectors.
  Vals If(Val condition, llvm::function_ref<Vals()> then, llvm::function_ref<Vals()> otherwise);
  Vals If(Val condition, llvm::function_ref<Vals()> then, const Vals& otherwise) {
    return If(condition, then, [&] { return otherwise; });
  }
  void When(Val condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise = nullptr);

  // While it lives, code goes into `block`, just before the construct that is being built.
  class Hoist {
   public:
    Hoist(KernelBuilder& builder, mlir::Block* block);

   private:
    mlir::OpBuilder::InsertionGuard guard_;
  };

 private:
  Val Emit(const SizeFactor& factor);
  Vals Wrap(mlir::ValueRange values, const Vals& like);
  llvm::SmallVector<mlir::Value> Unwrap(const Vals& values, const Vals& like);
  Pointer Global(DType dtype, int64_t count, mlir::Attribute contents);

  mlir::Location location_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  mlir::OpBuilder ops_;
  mlir::Block* entry_;
  llvm::DenseMap<int64_t, Val> sizes_;  // By their encodings.
  llvm::DenseMap<const SizeFactor*, Val> factors_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_KERNEL_BUILDER_H_
