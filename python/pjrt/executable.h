// A program on its devices, with the signature that the caller sees.

#ifndef MODELC_PYTHON_PJRT_EXECUTABLE_H_
#define MODELC_PYTHON_PJRT_EXECUTABLE_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "python/pjrt/buffer.h"

namespace modelc::pjrt {

// Any threads may use it at once.
class Executable {
 public:
  Executable(Program program, Device& device);
  Executable(const Executable&) = delete;
  ~Executable();

  const Program& program() const { return program_; }
  std::span<Device* const> devices() const { return devices_; }

  // These have an entry for each output, tokens included.
  std::span<const abi::ElementType> output_types() const { return output_types_; }
  abi::Ragged<int64_t> output_shapes() const;
  abi::Ragged<const char*> output_memories() const { return Memories(outputs_.size()); }
  abi::Ragged<const char*> input_memories() const { return Memories(inputs_.size()); }

  // Of its contractions, and what its kernels read and write. A loop's body counts once.
  std::span<const abi::NamedValue> costs() const { return costs_; }
  abi::CompiledMemory memory() const;

  // Runs to the end, and stores new buffers in `outputs`. It deletes the inputs that the program
  // donates, other than those `undonated`, unless it fails before the run begins.
  absl::Status Execute(std::span<Buffer* const> inputs, std::span<const int64_t> undonated,
                       Buffer** outputs) const;

 private:
  using Signature = std::vector<std::optional<TensorSpec>>;  // Nothing for a token.

  abi::Ragged<const char*> Memories(size_t count) const;
  absl::Status Check(std::span<Buffer* const> inputs) const;

  Program program_;
  std::vector<Device*> devices_;
  Signature inputs_, outputs_;
  std::vector<abi::ElementType> output_types_;
  std::vector<int64_t> output_sizes_;
  std::vector<size_t> output_ranks_;
  std::vector<const char*> memory_kinds_;
  std::vector<size_t> memory_kind_sizes_;
  std::vector<abi::NamedValue> costs_;
};

// The API has both executables and loaded ones. Either is one of these.
struct ExecutableHandle {
  std::shared_ptr<const Executable> executable;
  bool is_deleted = false;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_EXECUTABLE_H_
