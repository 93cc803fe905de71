// A block's shared memory, which finds races and reads of bytes that hold nothing yet.
//
// For each granule (the kernel's narrowest access) it keeps who last wrote, and for each 16-byte
// cell who has read. Recording readers would be most of a matrix product's time, and is needless
// unless the same epoch (see ordering.h) also writes there. So reads only mark their cells and go
// into a log, which is replayed if a write meets such a mark.
//
// An asynchronous access moves its bytes at once, but holds them until it is completed.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_SHARED_MEMORY_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_SHARED_MEMORY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/emulator/ordering.h"
#include "backends/cuda/emulator/program.h"

namespace modelc::cuda::emulator {

enum class Access : uint8_t {
  kRead,
  kMatrixRead,  // Other lanes receive what a lane points at.
  kGroupRead,   // The same by wgmma, which is asynchronous.
  kBulkRead,    // By cp.async.bulk, of which one thread makes all the lanes' accesses.
  kWrite,
  kMatrixWrite,
  kAsyncWrite,  // By cp.async.
  kBulkWrite,
  kMbarrier,  // Holds the bytes until the mbarrier is invalidated.
  kAtomic,
};

inline bool IsRead(Access kind) { return kind <= Access::kBulkRead; }

// One instruction's accesses, in bounds and aligned.
struct SharedAccess {
  Access kind;
  uint8_t issuer;  // The lane that asked for a bulk copy.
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

class SharedMemory {
 public:
  SharedMemory(uint32_t size, uint32_t granule, uint32_t warps);

  char* data() { return data_.data(); }
  uint32_t size() const { return data_.size(); }
  Ordering& ordering() { return ordering_; }

  void StartBlock();
  void SynchroniseBlock();
  std::optional<Hazard> Read(const SharedAccess& access);
  std::optional<Hazard> Write(const SharedAccess& access);

  // Its own threads have waited for an earlier kGroupRead or kBulkRead, or for lanes of a
  // kAsyncWrite.
  void CompleteRead(const SharedAccess& access);
  void CompleteWrite(const SharedAccess& access, LaneMask lanes);
  // An mbarrier has signalled that an earlier kAsyncWrite or kBulkWrite is done.
  void CompleteWrite(const SharedAccess& access, const Event& signal);
  void FreeMbarrier(uint32_t offset);

 private:
  struct Cell {
    uint32_t written_in = 0, read_in = 0;  // Epochs. A chance match only costs time.
    uint16_t ready = 0, held = 0;          // A bit a byte.
    Access holder = Access::kAsyncWrite;
    bool has_one_writer = false;
    uint16_t async_readers = 0;
  };
  struct Accessor {
    Event event() const { return {time, warp, lanes}; }

    uint64_t time : 40, line : 24;
    LaneMask lanes;
    uint16_t bytes;  // Of its cell.
    uint16_t warp : 12;
    Access kind : 4;
  };
  struct LoggedRead {
    SharedAccess access;
    uint64_t time;
  };

  uint32_t epoch() const { return ordering_.epoch_start(); }
  static Accessor AccessorOf(const SharedAccess& access, int lane, uint64_t time);
  bool Precedes(const Accessor& earlier, const SharedAccess& access, int lane) const;
  std::optional<Hazard> CheckWriters(const SharedAccess& access, int lane) const;
  std::optional<Hazard> CheckReaders(const SharedAccess& access, int lane) const;
  std::optional<Hazard> StartAsyncRead(const SharedAccess& access);
  void LogRead(const SharedAccess& access);
  void AddReader(uint32_t offset, const Accessor& reader);
  void RecordWrite(uint32_t offset, uint32_t size, const Accessor& writer);
  void ReplayReads();
  static Hazard NotReady(const Cell& cell, const SharedAccess& access, int lane);
  Hazard Race(const Accessor& earlier, const SharedAccess& access, int lane) const;

  std::vector<char> data_;
  int granule_shift_;
  Ordering ordering_;
  std::vector<Cell> cells_;
  std::vector<Accessor> writers_;
  // By cell, once there are any. Atomics are among them, since several may be unordered too.
  std::vector<std::vector<Accessor>> readers_;
  std::vector<LoggedRead> read_log_;
  bool epoch_has_atomics_ = false;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_SHARED_MEMORY_H_
