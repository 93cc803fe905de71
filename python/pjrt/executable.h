// A program on its devices, with the signature that the caller sees.

#ifndef MODELC_PYTHON_PJRT_EXECUTABLE_H_
#define MODELC_PYTHON_PJRT_EXECUTABLE_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "python/pjrt/launcher.h"

namespace modelc::pjrt {

// Any threads may use it at once.
class Executable {
 public:
  Executable(Program loaded, Assignment devices);
  Executable(const Executable&) = delete;

  const Program& program() const { return launcher_->program(); }
  const Assignment& assignment() const { return launcher_->assignment(); }

  // These have an entry for each output, tokens included.
  std::span<const abi::ElementType> output_types() const { return output_types_; }
  abi::Ragged<int64_t> output_shapes() const;
  abi::Ragged<const char*> output_memories() const { return Memories(outputs_.size()); }
  abi::Ragged<const char*> input_memories() const { return Memories(inputs_.size()); }
  std::span<const abi::Text* const> input_layouts() const { return input_layouts_; }
  // Nothing for one device.
  abi::Ragged<const char*> output_shardings() const { return output_shardings_.view(); }
  abi::Ragged<const char*> input_shardings() const { return input_shardings_.view(); }

  // Of its contractions, and what its kernels read and write. A loop's body counts once.
  std::span<const abi::NamedValue> costs() const { return costs_; }
  abi::CompiledMemory memory() const;

  // Submits a run, stores new buffers in the call's outputs, and returns the run's event. It
  // deletes the inputs that the program donates, unless the call excepts them or it fails before it
  // has changed any.
  absl::StatusOr<std::shared_ptr<HostEvent>> Execute(const abi::Execute& call) const;

 private:
  using Signature = std::vector<std::optional<TensorSpec>>;  // Nothing for a token.
  struct Texts {
    void Add(std::string text);
    abi::Ragged<const char*> view() const { return {sizes.size(), starts.data(), sizes.data()}; }

    std::list<std::string> owned;
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
  };

  abi::Ragged<const char*> Memories(size_t count) const;
  absl::Status Check(std::span<Buffer* const> inputs, const Device& device) const;
  absl::StatusOr<std::vector<Launcher::Arguments>> ArgumentsOf(const abi::Execute& call) const;

  std::shared_ptr<const Launcher> launcher_;
  Texts input_shardings_, output_shardings_;
  Signature inputs_, outputs_;
  std::vector<const abi::Text*> input_layouts_;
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
