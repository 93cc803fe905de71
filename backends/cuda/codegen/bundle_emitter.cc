// Emits a bundle. Each part is emitted as a kernel of its own, and its code then moves into a
// branch of the bundle's function, which gives every part a range of its blocks. Parts that compute
// the same share their code, and differ only in their pointers.
//
// Every block first runs the prelude, if there is one, and keeps its results in shared memory.

#include "backends/cuda/codegen/kernel.h"
#include "compiler/constants.h"
#include "dialects/assertion.h"
#include "dialects/graph/layout.h"

namespace modelc::cuda {
namespace {

using mlir::Value;

// Emits `then` for the last of the ranges whose start is not above `number`, with a few branches.
Vals Dispatch(Builder& builder, Val number, SizesRef starts, llvm::function_ref<Vals(size_t)> then,
              size_t first = 0) {
  if (starts.size() == 1) return then(first);
  const size_t half = starts.size() / 2;
  return builder.If(
      number < starts[half],
      [&] { return Dispatch(builder, number, starts.take_front(half), then, first); },
      [&] { return Dispatch(builder, number, starts.drop_front(half), then, first + half); });
}

// Emitters count on a kernel whose results are all empty not being launched.
Size OneIfAnyElement(mlir::ValueRange tensors) {
  Size elements = 0;
  for (Value tensor : tensors) elements += graph::ElementCount(tensor);
  return OneIfLess(0, elements);
}

class BundleEmitter {
 public:
  BundleEmitter(Kernel& kernel, const BundleSchedule& schedule) : kernel_(kernel) {
    int64_t shared_bytes = 0;
    Size scratch_bytes = 0;
    for (const BundleSchedule::Part& scheduled : schedule.parts) {
      for (Value result :
           scheduled.is_prelude ? scheduled.instances[0]->getResults() : mlir::ValueRange()) {
        shared_places_[result] = shared_bytes;
        shared_bytes += llvm::alignTo(graph::StorageBytes(graph::TypeOf(result)), kSharedAlignment);
      }
    }
    for (const BundleSchedule::Part& scheduled : schedule.parts) {
      Kernel& own =
          kernels_.emplace_back(kernel, scheduled.instances[0]->getRegion(0).front(), shared_bytes);
      own.OnlyIf(OneIfAnyElement(scheduled.instances[0]->getResults()), [&] {
        std::visit([&](const auto& method) { cuda::Emit(own, method); }, scheduled.schedule);
      });
      (scheduled.is_prelude ? preludes_ : parts_).push_back({&own, scheduled.instances});
      for (mlir::Operation* instance : scheduled.instances) {
        scratch_places_[instance] = scratch_bytes;
        scratch_bytes += RoundUp(own.scratch_bytes(), kAlignment);
      }
    }
    kernel.NeedScratch(scratch_bytes);
  }

  void Emit() {
    for (size_t stage = 0; !parts_.empty(); ++stage) {
      EmitStage(stage);
      llvm::erase_if(
          parts_, [&](const Part& part) { return part.kernel->functions().size() == stage + 1; });
      MODELC_ASSERT((preludes_.empty() || parts_.empty()) && "a prelude serves a single function");
    }
  }

 private:
  struct Part {
    Kernel* kernel;
    llvm::ArrayRef<mlir::Operation*> instances;
  };

  // The function that runs the functions of this number of all the parts that have one.
  void EmitStage(size_t stage) {
    Sizes starts;
    Size blocks = 0;
    int threads = 0;
    for (const Part& part : parts_) {
      const Function& own = part.kernel->functions()[stage];
      starts.push_back(blocks);
      blocks += own.launched_blocks() * std::ssize(part.instances);
      threads = std::max(threads, own.threads());
    }
    Function& function = kernel_.AddFunction(blocks, threads);
    Builder& builder = function.builder();
    for (const Part& prelude : preludes_) EmitPrelude(function, prelude);

    const Val block = function.indices().Emit(function.block(), DType::kI32);
    Dispatch(builder, block, starts, [&](size_t number) {
      const Part& part = parts_[number];
      Function& own = part.kernel->functions()[stage];
      const Size each = own.launched_blocks();
      const Val within = Bitcast(block - starts[number], DType::kU32);
      const Vals pointers = Dispatch(
          builder, within / each, graph::Sequence(0, std::ssize(part.instances)),
          [&](size_t instance) { return PointersOf(function, part, part.instances[instance]); });
      // Threads that the part has no use for end here, and its barriers then do not wait for them.
      builder.When(function.IsBelow(function.thread(), own.threads()),
                   [&] { function.Inline(own, pointers, Bitcast(within % each, DType::kI32)); });
      return Vals();
    });
  }

  void EmitPrelude(Function& function, const Part& prelude) {
    Function& own = prelude.kernel->functions().front();
    MODELC_ASSERT(prelude.kernel->functions().size() == 1 && own.threads() == function.threads() &&
                  "a prelude is a loop or a reduction, as the parts are");
    function.indices().For(own.launched_blocks(), [&](const Index& block) {
      function.Inline(own, PointersOf(function, prelude, prelude.instances[0]),
                      function.indices().Emit(block, DType::kI32));
      function.builder().Barrier();
    });
  }

  // The pointers among the parameters of a part's functions.
  Vals PointersOf(Function& function, const Part& part, mlir::Operation* instance) {
    const KernelMemory& memory = function.memory();
    auto pointer_to = [&](Value tensor) {
      if (const auto place = shared_places_.find(tensor); place != shared_places_.end())
        return function.builder().Generic(
            function.builder().Shared(DTypeOf(tensor), place->second));
      if (mlir::isa<mlir::BlockArgument>(tensor)) return memory.Of(tensor);
      return memory.results[tensor.use_begin()->getOperandNumber()];
    };
    llvm::SmallVector<Pointer> pointers;
    for (Value input : instance->getOperands())
      pointers.push_back(pointer_to(graph::ViewedValue(input)));
    for (Value result : instance->getResults()) pointers.push_back(pointer_to(result));
    if (part.kernel->scratch_bytes() != 0)
      pointers.push_back(function.Scratch(DType::kU8, scratch_places_.at(instance)));
    pointers.push_back(memory.status);
    // Branches pass on values of any type.
    return llvm::map_to_vector<2>(pointers, [&](const Pointer& pointer) {
      return Val{&function.builder(), pointer.address, DType::kU64};
    });
  }

  Kernel& kernel_;
  std::deque<Kernel> kernels_;
  llvm::SmallVector<Part> preludes_, parts_;
  llvm::DenseMap<Value, int64_t> shared_places_;           // Of the prelude's results, in bytes.
  llvm::DenseMap<mlir::Operation*, Size> scratch_places_;  // Of each instance, in bytes.
};

}  // namespace

void Emit(Kernel& kernel, const BundleSchedule& schedule) {
  BundleEmitter(kernel, schedule).Emit();
}

}  // namespace modelc::cuda
