// Runs the blocks of one launch, one at a time: starts their warps and lets them through barriers.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_BLOCK_RUNNER_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_BLOCK_RUNNER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "backends/cuda/emulator/barriers.h"
#include "backends/cuda/emulator/machine.h"

namespace modelc::cuda::emulator {

using Extents = std::array<uint32_t, 3>;

// What the host threads of a launch share.
struct Grid {
  const Program& program;
  const GlobalMemory& memory;
  Extents blocks, threads;
  uint32_t dynamic_shared_bytes;
  std::vector<char> parameters;
  bool count_traffic;
  // Blocks after a faulty one give up, since they may be waiting for it.
  std::atomic<uint64_t> first_faulty_block = UINT64_MAX;
};

class BlockRunner {
 public:
  explicit BlockRunner(const Grid& grid);

  absl::Status Run(uint64_t block_index);

  // Its counts are of all blocks so far.
  const Block& block() const { return block_; }

 private:
  void StartWarp(Warp& warp);
  uint32_t SpecialValue(const SpecialRegister& special, uint32_t thread) const;
  bool CheckEnd() const;
  void FailForDeadlock() const;
  absl::Status Report() const;

  const Grid& grid_;
  const uint32_t thread_count_;
  Block block_;
  std::vector<Warp> warps_;
  Barriers barriers_;
  std::unique_ptr<Row[]> registers_;
  std::vector<Extents> thread_positions_;
  Extents position_ = {};
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_BLOCK_RUNNER_H_
