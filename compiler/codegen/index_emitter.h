// Ties symbolic indices to a kernel's loops, and turns them into addresses and bounds tests.
//
// A row of open length ends in a *partial* vector, whose spare lanes repeat its last element. With
// 3 elements left and 8 lanes, those lanes are first + {0, 1, 2, 2, 2, 2, 2, 2}. So any code is as
// safe and as right for it as for a whole vector, unless it combines lanes with each other. Masks
// only make its loads and stores faster.

#ifndef MODELC_COMPILER_CODEGEN_INDEX_EMITTER_H_
#define MODELC_COMPILER_CODEGEN_INDEX_EMITTER_H_

#include "compiler/codegen/kernel_builder.h"
#include "compiler/indexing/index.h"

namespace modelc {

// Whether an open size occurs in it, or bounds one of its variables.
bool HasOpenSizes(const Index& index);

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
  // Declares that the device can mask its accesses to elements of at least this size.
  void UseMasksFrom(int64_t element_bytes) { least_masked_bytes_ = element_bytes; }

  // A variable for an integer from 0 to size - 1. It lives in the current block.
  Index Bind(Val value, Size size);
  // The same for any integer, which is clamped into that range.
  Index BindClamped(Val value, Size size);
  Index Lane(int lanes) { return space_.Lane(lanes); }
  // The lanes of a partial vector of `count` elements, which is at least 1. Whatever is added to
  // them should live in the current block too, so that no load moves to where there are none.
  Index PartialLanes(Val count, int lanes);
  // For a result of PartialLanes: whether each lane only repeats an earlier one.
  Val IsRepeat(const Index& partial);
  // Whether it varies only with a partial vector, by a fixed step.
  bool IsPartial(const Index& index) const;
  Val Emit(const Index& index, DType dtype = DType::kI64);
  // The fastest type that holds it.
  virtual DType TypeFor(const Index& index) const;
  // One that holds `size` too.
  DType TypeForBoth(const Index& index, Size size) const;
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
  // The same, but what is left of an open size is one partial vector.
  void CoverWithVectors(Size size, int lanes, llvm::function_ref<void(const Index&)> body);
  // The same from 0 to count - 1, where `count` is an i64 of at most `most`.
  void CoverWithVectors(Val count, Size most, int lanes,
                        llvm::function_ref<void(const Index&)> body);
  // Emits `body` for the vector of this number, among those that CoverWithVectors would visit.
  void InVector(Size size, int lanes, const Index& number,
                llvm::function_ref<void(const Index&)> body);
  // Emits it for the narrower or partial vector after the whole ones, if there is any.
  void InLastVector(Size size, int lanes, llvm::function_ref<void(const Index&)> body);

  // `row` is a quotient or a remainder of consecutive lanes. Where they all have one quotient,
  // `within` gets the point in terms that no lane needs to divide for.
  Vals IfWithinRow(const Atom* row, PointRef point, llvm::function_ref<Vals(PointRef)> within,
                   llvm::function_ref<Vals()> otherwise);

  // then(index) in the lanes where 0 <= index < size, and `otherwise` in the rest. Whatever `then`
  // loads with the index that it receives is safe.
  Vals IfInRange(const Index& index, Size size, const Vals& otherwise,
                 llvm::function_ref<Vals(const Index&)> then);

 protected:
  Val Emit(const Atom* atom);
  // The quotient of an unsigned scalar or vector that is below 2^50. The divisor may be 0.
  virtual Val DivideByOpen(Val dividend, Size divisor);
  // The same for an index that may or may not be in range. Here `then` gets one that is.
  virtual Vals TestRange(const Index& index, Size size, const Vals& otherwise,
                         llvm::function_ref<Vals(const Index&)> then);

 private:
  struct Binding {
    Val value;
    mlir::Block* block;
  };

  // A vector whose lanes from `low` to `high` are first + step·lane. All others repeat lane `high`.
  struct Ramp {
    Val first;  // An i64.
    int64_t step;
    Val low, high;  // Both are i32.
  };

  void InPartialVector(Val whole, Size most_whole, Val left, int lanes,
                       llvm::function_ref<void(const Index&)> body);
  Index BindRamp(const Ramp& ramp, Size size, int lanes);
  // The index's only term with lanes, if its factor is fixed and positive.
  static std::optional<Index::Term> RisingTerm(const Index& index);
  // The index must have a rising term, of a lane or of a ramp.
  Ramp RampOf(const Index& index);
  // Whether each of `lanes` lanes is from `low` to `high`.
  Val IsBetween(Val low, Val high, int lanes);
  // The number of the lane whose value each lane has.
  Val SourceLanes(const Ramp& ramp, int lanes);
  // Whether masks can serve an access with at most this step.
  bool CanMask(Pointer base, const Index& offset, int64_t longest_step) const;
  Val LoadRamp(Pointer base, const Index& offset);
  void StoreRamp(Pointer base, const Index& offset, Val value);
  Vals TestRamp(const Index& index, Size size, const Vals& otherwise,
                llvm::function_ref<Vals(const Index&)> then);

  Val Gather(Pointer base, const Index& offset);
  // The offset's lanes, in the narrowest type, and the base advanced by the rest.
  std::pair<Pointer, Val> SplitLanes(Pointer base, const Index& offset);

  KernelBuilder& builder_;
  bool narrows_scalars_;
  IndexSpace space_;
  llvm::DenseMap<const Atom*, Binding> bindings_;
  llvm::DenseMap<const Atom*, Ramp> ramps_;
  int64_t least_masked_bytes_ = INT64_MAX;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_INDEX_EMITTER_H_
