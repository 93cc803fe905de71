// Ties symbolic indices to a kernel's loops, and turns them into addresses and bounds tests.

#ifndef MODELC_COMPILER_CODEGEN_INDEX_EMITTER_H_
#define MODELC_COMPILER_CODEGEN_INDEX_EMITTER_H_

#include "compiler/codegen/kernel_builder.h"
#include "compiler/indexing/index.h"

namespace modelc {

class IndexEmitter {
 public:
  using Body = llvm::function_ref<Vals(const Index&, const Vals& carried)>;
  // Each length is a constant of the code, so the body is emitted once for each.
  using BlockBody = llvm::function_ref<Vals(const Index& first, int length, const Vals& carried)>;
  using PlainBlockBody = llvm::function_ref<void(const Index& first, int length)>;

  // `narrows_scalars` is for devices on which all 32-bit integers are faster, not only vectors.
  explicit IndexEmitter(KernelBuilder& builder, bool narrows_scalars = false)
      : builder_(builder), narrows_scalars_(narrows_scalars) {}
  virtual ~IndexEmitter() = default;

  KernelBuilder& builder() { return builder_; }
  IndexSpace& space() { return space_; }

  // A variable for an integer from 0 to size - 1. It lives in the current block.
  Index Bind(Val value, Size size);
  // The same for any integer, which is clamped into that range.
  Index BindClamped(Val value, Size size);
  Index Lane(int lanes) { return space_.Lane(lanes); }
  Val Emit(const Index& index, DType dtype = DType::kI64);
  // The fastest type that holds it.
  DType TypeFor(const Index& index) const;
  Val EmitNarrow(const Index& index) { return Emit(index, TypeFor(index)); }
  // Keeps as much of the alignment as the offset does.
  Pointer Advance(Pointer base, const Index& offset);

  // Whether each of its variables came from Bind.
  bool IsBound(const Index& index) const;
  // The outermost block, from `floor` inwards, in which every variable of the point lives.
  mlir::Block* ScopeOf(PointRef point, mlir::Block* floor) const;

  // These choose between scalar, consecutive, strided and gathered accesses.
  Val Load(Pointer base, const Index& offset);
  void Store(Pointer base, const Index& offset, Val value);

  // Loops from 0 to size - 1, or over the part of that from `begin` to `end`.
  Vals For(Size size, const Vals& initial, Body body);
  Vals For(Val begin, Val end, Size size, const Vals& initial, Body body);
  void For(Size size, llvm::function_ref<void(const Index&)> body);
  void For(Val begin, Val end, Size size, llvm::function_ref<void(const Index&)> body);
  // Covers 0 to size - 1 with blocks of `length`, and a shorter one for what is left. If
  // that is open, blocks of 1 cover it.
  Vals ForBlocks(Size size, int length, const Vals& initial, BlockBody body);
  void ForBlocks(Size size, int length, PlainBlockBody body);
  // The same with each block as one vector.
  Vals ForVectors(Size size, int lanes, const Vals& initial, Body body);
  void ForVectors(Size size, int lanes, llvm::function_ref<void(const Index&)> body);

  // then(index) in the lanes where 0 <= index < size, and `otherwise` in the rest. Whatever `then`
  // loads with the index that it receives is safe.
  Vals IfInRange(const Index& index, Size size, const Vals& otherwise,
                 llvm::function_ref<Vals(const Index&)> then);

 protected:
  Val Emit(const Atom* atom);
  // The same for an index that may or may not be in range. Here `then` gets one that is.
  virtual Vals TestRange(const Index& index, Size size, const Vals& otherwise,
                         llvm::function_ref<Vals(const Index&)> then);

 private:
  struct Binding {
    Val value;
    mlir::Block* block;
  };

  // The offset's lanes, in the narrowest type, and the base advanced by the rest.
  std::pair<Pointer, Val> SplitLanes(Pointer base, const Index& offset);

  KernelBuilder& builder_;
  bool narrows_scalars_;
  IndexSpace space_;
  llvm::DenseMap<const Atom*, Binding> bindings_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_INDEX_EMITTER_H_
