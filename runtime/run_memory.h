// The memory of a context's runs, and where in it each of the manifest's buffers is.
//
// The arena holds the temporaries of fixed size, and above them the blocks whose sizes the inputs'
// shapes decide. Late blocks are in a heap. Outputs are the caller's, unless it asks to have them
// *held*. All of this memory is kept for later runs.

#ifndef MODELC_RUNTIME_RUN_MEMORY_H_
#define MODELC_RUNTIME_RUN_MEMORY_H_

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/artifact/sizes.h"
#include "runtime/artifact/turns.h"
#include "runtime/block_heap.h"
#include "runtime/port_checks.h"

namespace modelc {

// Where on the device the tensor at each offset of the weights section is.
using WeightAddresses = std::unordered_map<uint64_t, DeviceAddress>;

struct Extent {
  DeviceAddress address = nullptr;
  uint64_t bytes = 0;
};

class RunMemory {
 public:
  // Each run is at the sizes that `sizes` has at the time.
  RunMemory(const Model& model, const RunSizes& sizes, WaitForQueue wait);

  // Enough for the temporaries of fixed size of any variant.
  absl::Status ReserveArena();
  // In place of its own, for a model with no open sizes.
  void UseArena(DeviceAddress arena) { lent_arena_ = arena; }
  void UseWeights(const WeightAddresses& weights) { weights_ = &weights; }

  // Gets all the memory whose size the inputs' shapes decide.
  absl::Status Begin(Buffers inputs, Buffers outputs);
  absl::Status End() { return heap_.End(); }
  // These need an idle queue. The first follows a run that failed. The second frees all memory but
  // the held outputs that are among the inputs.
  void Abandon() { heap_.FreeSpills(); }
  void Free(Buffers inputs);

  // Nothing if its size is not valid in this run, or it does not fit its place.
  std::optional<Extent> Find(const format::Buffer& buffer) const;
  absl::StatusOr<Extent> FindOrExplain(const format::Buffer& buffer, std::string_view node) const;
  format::Turns& turns() { return turns_; }
  // With their real sizes. A late one is empty until it is sized.
  Buffers outputs() const { return outputs_; }

  // The steps of the same names.
  absl::Status Place(uint32_t block);
  void Release(uint32_t block);
  void Move(uint32_t source, uint32_t destination);
  absl::Status SizeOutput(uint32_t output);

 private:
  absl::Status ReservePlanned();
  absl::Status Reserve(GrowingMemory& memory, uint64_t bytes);
  // From its start to the end of what holds it.
  Extent PlaceOf(const format::Buffer& buffer) const;
  std::optional<uint64_t> OffsetOf(const format::Buffer& buffer) const;

  const Model& model_;
  const RunSizes& sizes_;
  WaitForQueue wait_;
  GrowingMemory arena_;
  std::optional<DeviceAddress> lent_arena_;
  const WeightAddresses* weights_ = nullptr;  // Null if they are the device's own.
  std::vector<BlockPlace> planned_;
  BlockHeap heap_;
  std::vector<Extent> blocks_;
  Buffers inputs_, given_outputs_;
  std::vector<modelc_buffer> outputs_;
  // A run writes the first of each pair. The second lets it read what the run before has left.
  std::vector<std::array<GrowingMemory, 2>> held_;
  format::Turns turns_ = {};
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_RUN_MEMORY_H_
