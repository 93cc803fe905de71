// Builds one entry of a PTX module: the shared emitters' code, among ops of the NVVM dialect.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_BUILDER_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_BUILDER_H_

#include "backends/cuda/abi.h"
#include "compiler/codegen/kernel_builder.h"

namespace modelc::cuda {

// wgmma's swizzle repeats after so many bytes.
inline constexpr int64_t kSharedAlignment = 1024;

// Moves the globals of one module to another. They all share the one that is shared memory.
void MoveGlobals(mlir::ModuleOp from, mlir::ModuleOp to);

class Builder : public KernelBuilder {
 public:
  // Call this before entries are built in parallel.
  static void LoadDialects(mlir::MLIRContext* context);

  // Its parameters are the pointers, the value of each symbol, and the address of the status word.
  Builder(mlir::MLIRContext* context, llvm::StringRef name, size_t pointers, SizesRef symbols,
          int threads);

  std::optional<Val> Native(graph::Opcode opcode, const Vals& operands, DType dtype) override;

  // Gives ptxas a budget of registers. Without one it spills a few, to fit one more block.
  void ExpectResidentBlocks(int blocks);

  // Moves the code of another entry here, with these for its parameters and its block's number.
  void Inline(Builder& other, const Vals& parameters, Val block);

  Val ThreadId();
  Val BlockId();
  // For all threads of the block, or for those of the crew that has been set.
  void Barrier();
  struct Crew {
    Val barrier;  // Its number, from 1 to 15.
    int threads;
  };
  void SetCrew(std::optional<Crew> crew) { crew_ = crew; }
  void WarpBarrier();
  // A barrier that tells whether the condition holds in any thread of the block.
  Val BarrierAny(Val condition);
  // Waits until the launch before this one has ended, and then lets the next one get ready.
  void AwaitEarlierLaunch();
  // From the thread of the warp whose lane differs by these bits, or is this much lower. All of the
  // warp's threads must take part.
  Val ExchangeWith(Val value, int lane_bits);
  Val FromLowerLane(Val value, int distance);
  // A word of the warp's first thread. ptxas then knows that all of the warp's threads agree on it.
  Val FromFirstLane(Val word);

  // All threads of a warp group change how many registers each may use. To raise that, they wait
  // for other groups to lower theirs.
  void RaiseRegisterLimit(int registers);
  void LowerRegisterLimit(int registers);

  // Adds a parameter for a tensor map, and gives its address.
  Val AddTensorMapParameter();
  // Adds integer parameters after the symbols, for sizes that only the device reads.
  void AddUnusedSizes(size_t count);

  // The block's shared memory, from this byte on.
  Pointer Shared(DType dtype, int64_t byte);
  // The same address, of the kind that a parameter has.
  Pointer Generic(Pointer shared);
  // The same as the 32 bits that instructions in Assembly take.
  Val SharedAddress(Pointer shared) { return Cast(AddressOf(shared), DType::kU32); }
  // Orders this thread's writes to shared memory before later uses of it by wgmma or TMA.
  void PublishShared() { Assembly("fence.proxy.async.shared::cta;"); }

  // Starts a copy of 4, 8 or 16 bytes to shared memory. Unless `reads`, it writes zeros.
  void CopyAsync(Pointer shared, Pointer global, int bytes, Val reads);
  void CommitCopies();
  // Until at most this many groups of this thread's copies are under way.
  void WaitForCopies(int pending);

  // Four matrices of 8 rows of 16 bytes. Each thread points at a row, and gets a word of each.
  Vals LoadMatrices(Pointer row, bool transposed);
  // Two lanes of 16 bits as one word.
  Val Pair(Val halves);
  // For a register whose value does not matter.
  Val Unspecified(DType dtype);
  Val RoundToTf32(Val single);
  // 2^x to within 2 ulp, by the special function unit. What would be subnormal is 0.
  Val FastExp2(Val single);
  // One 16×8 product over 32 bytes of depth. `a` is four words and `b` two; f32 stands for tf32.
  Vals Mma(DType dtype, llvm::ArrayRef<Val> a, llvm::ArrayRef<Val> b, llvm::ArrayRef<Val> sums);

  // An instruction that the NVVM dialect lacks, as text. It changes the `updated` values, which are
  // $0 onwards, and then reads the `inputs`. It keeps its place among memory accesses.
  Vals Assembly(const std::string& text, llvm::ArrayRef<Val> updated = {},
                llvm::ArrayRef<Val> inputs = {});
  // The same for one that sets a predicate named `holds`. Its inputs are $1 onwards.
  Val Test(const std::string& text, llvm::ArrayRef<Val> inputs = {});

 private:
  mlir::Value InsertParameter(size_t position, mlir::Type type, mlir::DictionaryAttr attributes);
  mlir::Value InlineAssembly(const std::string& text, mlir::TypeRange results,
                             const std::string& constraints, mlir::ValueRange operands);
  Val Exchange(Val value, bool by_bits, int distance);
  Vals Members(mlir::Value structure, DType dtype, int64_t count = 4);

  int threads_;
  size_t end_of_symbols_;  // Among the parameters.
  std::optional<Crew> crew_;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_BUILDER_H_
