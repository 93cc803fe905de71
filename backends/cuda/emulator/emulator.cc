#include "backends/cuda/emulator/emulator.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <future>
#include <mutex>
#include <vector>

#include "backends/cuda/emulator/block_runner.h"
#include "runtime/cpus.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

constexpr Extents kMaxGrid = {0x7fffffff, 65535, 65535};
constexpr Extents kMaxBlock = {1024, 1024, 64};
constexpr uint64_t kMaxThreads = 1024;
constexpr uint64_t kMaxSharedBytes = 227 << 10;  // sm_90's. A device knows its own.
// Warp instructions that take a few times as long as starting a thread.
constexpr double kStepsPerThread = 20000;

uint64_t Volume(const Extents& extents) { return uint64_t{extents[0]} * extents[1] * extents[2]; }

absl::Status CheckShape(const Grid& grid) {
  const auto refuse = [](const char* what, const Extents& extents, const char* why) {
    return absl::InvalidArgumentError(
        Format("a %s of (%d,%d,%d) %s", what, extents[0], extents[1], extents[2], why));
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (grid.blocks[axis] - 1 >= kMaxGrid[axis])
      return refuse("grid", grid.blocks, "is empty or too large");
    if (grid.threads[axis] - 1 >= kMaxBlock[axis] || Volume(grid.threads) > kMaxThreads) {
      return refuse("block", grid.threads, "is empty or too large");
    }
  }
  const Program& program = grid.program;
  if (program.max_threads && Volume(grid.threads) > Volume(*program.max_threads)) {
    return refuse("block", grid.threads, "exceeds .maxntid");
  }
  if (program.required_threads && grid.threads != *program.required_threads) {
    return refuse("block", grid.threads, "differs from .reqntid");
  }
  const uint64_t shared_bytes = uint64_t{program.static_shared_bytes} + grid.dynamic_shared_bytes;
  if (shared_bytes > kMaxSharedBytes) {
    return absl::InvalidArgumentError(
        Format("%d bytes of shared memory are more than a block can have", shared_bytes));
  }
  return absl::OkStatus();
}

absl::Status Prepare(const Program& program, Counters& counters) {
  if (counters.memory_instructions.empty()) {
    for (const uint32_t pc : program.memory_instructions) {
      const Annotation& annotation = program.annotations[pc];
      counters.memory_instructions.push_back(
          {{}, program.instructions[pc].line, annotation.text, annotation.in_loop});
    }
  }
  if (counters.memory_instructions.size() == program.memory_instructions.size())
    return absl::OkStatus();
  return absl::InvalidArgumentError("the counters are another kernel's");
}

void Add(const Block& block, Counters& counters) {
  for (size_t i = 0; i < block.traffic.size(); ++i) {
    counters.memory_instructions[i] += block.traffic[i];
    counters.total += block.traffic[i];
  }
  counters.warp_instructions += block.warp_instructions;
  counters.mma_instructions += block.mma_instructions;
}

// Blocks are begun in order and only later ones give up, so the first faulty block is always found.
absl::Status RunGrid(Grid& grid, Counters* counters) {
  const uint64_t blocks = Volume(grid.blocks);
  std::atomic<uint64_t> next_block = 0;
  std::mutex mutex;
  absl::Status first_fault;
  const auto work = [&] {
    BlockRunner runner(grid);
    for (uint64_t block = next_block++; block < std::min<uint64_t>(blocks, grid.first_faulty_block);
         block = next_block++) {
      const absl::Status status = runner.Run(block);
      if (status.ok()) continue;
      std::lock_guard lock(mutex);
      if (block > grid.first_faulty_block) break;
      grid.first_faulty_block = block;
      first_fault = status;
    }
    std::lock_guard lock(mutex);
    if (counters) Add(runner.block(), *counters);
  };
  const uint64_t warps = (Volume(grid.threads) + kLanes - 1) / kLanes;
  const double worthwhile =
      blocks * std::min(1.0, warps * grid.program.estimated_steps / kStepsPerThread);
  const int threads = worthwhile < 2 ? 1 : std::min<double>(worthwhile, AvailableCpus());
  // A future brings its thread's exception here, and waits for the thread on destruction. One that
  // cannot have a thread runs when it is asked, and finds no block left.
  std::vector<std::future<void>> others;
  others.reserve(threads - 1);
  for (int i = 1; i < threads; ++i) {
    others.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  work();
  for (std::future<void>& other : others) other.get();
  return first_fault;
}

// The caller may flush subnormals or round otherwise. New threads inherit the environment.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace

absl::Status Launch(const Function& function, const LaunchShape& shape, void** parameters,
                    GlobalMemory& memory, Counters* counters) {
  const Program& program = *function.program;
  Grid grid{program,
            memory,
            std::to_array(shape.grid),
            std::to_array(shape.block),
            shape.shared_bytes,
            std::vector<char>(program.parameter_bytes),
            counters != nullptr};
  for (size_t i = 0; i < function.parameter_sizes.size(); ++i) {
    std::memcpy(grid.parameters.data() + program.parameter_offsets[i], parameters[i],
                function.parameter_sizes[i]);
  }
  absl::Status status = CheckShape(grid);
  if (status.ok() && counters) status = Prepare(program, *counters);
  if (status.ok()) {
    DefaultFloatEnvironment environment;
    status = RunGrid(grid, counters);
  }
  return status.ok() ? status : About("kernel " + function.name, status);
}

}  // namespace modelc::cuda::emulator
