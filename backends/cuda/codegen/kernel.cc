#include "backends/cuda/codegen/kernel.h"

#include "compiler/constants.h"
#include "dialects/assertion.h"
#include "llvm/Support/SaveAndRestore.h"
#include "runtime/device.h"

namespace modelc::cuda {

Function::Function(const Kernel& kernel, const std::string& name, Size blocks, Size condition,
                   int threads)
    : launched_blocks_(blocks * condition),
      symbols_(kernel.symbols_),
      builder_(kernel.body_.getParent()->getContext(), name,
               kernel.body_.getNumArguments() + kernel.body_.back().getNumOperands() +
                   (kernel.scratch_bytes_ != 0),
               symbols_, threads),
      indices_(builder_, graph::Join(kernel.counts(), SizesRef(blocks))),
      memory_(
          kernel.body_, [&](size_t slot, DType dtype) { return Parameter(slot, dtype); },
          builder_.PointerParameter(builder_.entry()->getNumArguments() - 1, DType::kU32),
          AssertionStatus(kernel.index_)),
      thread_(indices_.Bind(builder_.ThreadId(), threads)),
      block_(indices_.Bind(builder_.BlockId(), blocks)),
      threads_(threads),
      first_shared_byte_(kernel.first_shared_byte_),
      shared_mark_(first_shared_byte_) {
  entry_.set_name(name);
  entry_.set_threads(threads);
  entry_.set_shared_bytes(first_shared_byte_);
}

Pointer Function::Scratch(DType dtype, Size byte) {
  const Pointer start = Parameter(memory_.arguments.size() + memory_.results.size(), DType::kU8);
  return {indices_.Advance(start, byte).address, dtype, kAlignment};
}

void Function::Inline(Function& part, Vals pointers, Val block) {
  const Val status = pointers.pop_back_val();
  for (const Size symbol : symbols_) pointers.push_back(builder_.Emit(symbol, DType::kI64));
  pointers.push_back(status);
  builder_.Inline(part.builder_, pointers, block);
  entry_.set_shared_bytes(std::max(entry_.shared_bytes(), part.entry_.shared_bytes()));
}

Pointer Function::AllocateShared(DType dtype, int64_t count) {
  constexpr int64_t kAllBanks = 128;
  const Pointer memory = builder_.Shared(dtype, shared_mark_);
  shared_mark_ += llvm::alignTo(count * SizeOf(dtype), kAllBanks);
  MODELC_ASSERT(shared_mark_ <= shared_limit_ && "a crew stays within its own shared memory");
  entry_.set_shared_bytes(
      std::max<int64_t>(entry_.shared_bytes(), shared_mark_ + crew_offset_.max().fixed()));
  return crew_offset_ == 0 ? memory : indices_.Advance(memory, crew_offset_ / SizeOf(dtype));
}

Pointer Function::ReserveShared(DType dtype, int64_t count) {
  MODELC_ASSERT(shared_mark_ == first_shared_byte_ && "nothing has been allocated yet");
  const Pointer memory = AllocateShared(dtype, count);
  first_shared_byte_ = shared_mark_;
  return memory;
}

Index Function::UniformWarp() {
  return indices_.Bind(builder_.FromFirstLane(indices_.Emit(thread_ / kWarpSize, DType::kI32)),
                       threads_ / kWarpSize);
}

void Function::AsCrew(const Index& number, int threads, int64_t shared_bytes,
                      llvm::function_ref<void()> body) {
  const llvm::SaveAndRestore own_thread(
      thread_, indices_.Bind(indices_.EmitNarrow(thread_ % threads), threads));
  const llvm::SaveAndRestore own_threads(threads_, threads);
  const llvm::SaveAndRestore own_offset(crew_offset_, number * shared_bytes);
  const llvm::SaveAndRestore own_limit(shared_limit_, shared_mark_ + shared_bytes);
  // Barrier 0 is the block's.
  builder_.SetCrew(Builder::Crew{indices_.Emit(number + 1, DType::kI32), threads});
  body();
  builder_.SetCrew(std::nullopt);
}

Val Function::TensorMapParameter(const TensorMap& map) {
  for (auto [known, address] : llvm::zip_equal(entry_.tensor_maps(), tensor_maps_)) {
    if (known.SerializeAsString() == map.SerializeAsString()) return address;
  }
  *entry_.add_tensor_maps() = map;
  return tensor_maps_.emplace_back(builder_.AddTensorMapParameter());
}

Vals Function::ForShare(const Index& member, int64_t members, Size size, const Vals& initial,
                        IndexEmitter::Body body) {
  const Val first = indices_.Emit(member, indices_.TypeFor(size + members));
  const Val own = size.IsMultipleOf(members) ? first.Like(size / members)
                                             : (size + members - 1 - first) / members;
  return builder_.For(first.Like(0), own, initial, [&](Val round, const Vals& carried) {
    return body(indices_.Bind(round * members + first, size), carried);
  });
}

void Function::ForShare(const Index& member, int64_t members, Size size,
                        llvm::function_ref<void(const Index&)> body) {
  ForShare(member, members, size, {}, [&](const Index& index, const Vals& none) {
    body(index);
    return none;
  });
}

void Function::IfBelow(const Index& index, Size size, llvm::function_ref<void(const Index&)> body) {
  indices_.IfInRange(index, size, {}, [&](const Index& inside) {
    body(inside);
    return Vals();
  });
}

Val Function::IsBelow(const Index& index, Size size) {
  return SurelyLess(index.max(), size) ? builder_.Integer(1, DType::kBool)
                                       : EmitBeside(index, size) < size;
}

Index Function::Limited(const Index& index, Size size) {
  return SurelyLess(index.max(), size)
             ? index
             : indices_.Bind(Min(EmitBeside(index, size), size - 1), size);
}

void Function::ByWhetherSeveral(Size count, llvm::function_ref<void(bool several)> body) {
  if (count.least() > 1 || count.most() <= 1) return body(count.least() > 1);
  builder_.When(indices_.EmitNarrow(count) > 1, [&] { body(true); }, [&] { body(false); });
}

void Kernel::OnlyIf(Size condition, llvm::function_ref<void()> add) {
  if (condition == 0) return;
  const llvm::SaveAndRestore both(condition_, condition_ * condition);
  add();
}

void Kernel::AddCounts(SizesRef sizes) {
  for (const Size size : sizes) {
    if (size.is_open() && !llvm::is_contained(*counts_, size)) counts_->push_back(size);
  }
}

Function& Kernel::AddFunction(Size blocks, int threads) {
  std::string name = name_;
  for (size_t earlier = 0; earlier < functions_.size(); ++earlier) name += "_then";
  Function& function = functions_.emplace_back(*this, name, blocks, condition_, threads);
  AddCounts(function.launched_blocks());
  if (starts_early_) function.builder().AwaitEarlierLaunch();
  if (is_guarded_) {
    Builder& builder = function.builder();
    builder.When(~builder.Load(function.memory().arguments.back()),
                 [&] { builder.Assembly("exit;"); });
  }
  return function;
}

}  // namespace modelc::cuda
