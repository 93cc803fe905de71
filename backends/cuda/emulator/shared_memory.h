// A block's shared memory, which finds races and reads of bytes that hold nothing yet.
//
// The time between two barriers of the whole block is an epoch. For each granule (the kernel's
// narrowest access) it keeps who last wrote and who has read. Recording readers would be most of a
// matrix product's time, and is needless unless the same epoch also writes there. So reads only
// mark their 16-byte cells and go into a log, which is replayed if a write meets such a mark.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_SHARED_MEMORY_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_SHARED_MEMORY_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/emulator/program.h"

namespace modelc::cuda::emulator {

enum class Access : uint8_t {
  kRead,
  kMatrixRead,  // Other lanes receive what a lane points at.
  kGroupRead,   // The same by wgmma, which goes on until it is waited for.
  kWrite,
  kAsyncWrite,
  kAtomic,
};

inline bool IsRead(Access kind) { return kind <= Access::kGroupRead; }
inline bool ReadsForWarp(Access kind) { return IsRead(kind) && kind != Access::kRead; }

// One instruction's accesses, in bounds and aligned.
struct SharedAccess {
  Access kind;
  int warp;
  LaneMask lanes;
  uint32_t size;
  int line;
  uint32_t offsets[kLanes];
};

struct Hazard {
  int lane;
  std::string description;
};

using ThreadSet = std::array<LaneMask, 32>;  // By warp.

class SharedMemory {
 public:
  SharedMemory(uint32_t size, uint32_t granule);

  char* data() { return data_.data(); }
  uint32_t size() const { return data_.size(); }

  void StartBlock();
  std::optional<Hazard> Read(const SharedAccess& access);
  std::optional<Hazard> Write(const SharedAccess& access);
  // The copies of an earlier kAsyncWrite have been waited for.
  void Complete(const SharedAccess& access, LaneMask lanes);

  void SynchroniseBlock();
  void SynchroniseWarp(int warp);
  void Synchronise(const ThreadSet& threads);

 private:
  struct Cell {
    uint32_t written_in = 0, read_in = 0;  // Epochs. A chance match only costs time.
    uint16_t ready = 0, in_flight = 0;     // A bit a byte.
  };
  // The given lanes of each of the given warps, no later than `time`.
  struct Accessors {
    uint64_t time : 39, atomic : 1, line : 24;
    uint32_t warps;
    LaneMask lanes;
  };
  struct PartialBarrier {
    uint64_t time;
    ThreadSet threads;
  };

  uint32_t epoch() const { return epoch_start_; }
  bool Precede(const Accessors& earlier, int warp, int lane) const;
  bool PrecedeThroughPartialBarriers(const Accessors& earlier, int warp, int lane) const;
  const Accessors* Unordered(const std::vector<Accessors>& table, const SharedAccess& access,
                             int lane) const;
  Accessors Accessor(const SharedAccess& access, int lane) const;
  void Join(std::vector<Accessors>& table, const SharedAccess& access, int lane);
  void RecordWrite(const SharedAccess& access, int lane);
  void ReplayReads();
  static Hazard Race(const Accessors& earlier, const char* verb, const SharedAccess& access,
                     int lane);

  std::vector<char> data_;
  int granule_shift_;
  std::vector<Cell> cells_;
  std::vector<Accessors> writers_, readers_;
  std::vector<SharedAccess> read_log_;
  uint64_t now_ = 0;  // Advances at every barrier of any kind.
  uint64_t epoch_start_ = 0;
  std::array<uint64_t, 32> warp_synchronised_ = {};
  std::vector<PartialBarrier> partial_barriers_;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_SHARED_MEMORY_H_
