#include "backends/cuda/device/kernels.h"

#include <algorithm>
#include <new>
#include <system_error>

#include "absl/strings/ascii.h"
#include "runtime/cpus.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"
#include "runtime/thread_pool.h"

namespace modelc::cuda {
namespace {

absl::StatusOr<Owned<ModuleHandle>> LoadModule(const Gpu& gpu, const std::string& ptx) {
  char log[4096] = {};
  JitOption options[] = {JitOption::kErrorLog, JitOption::kErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a number takes the place of the pointer.
  void* values[] = {log, reinterpret_cast<void*>(sizeof(log) - 1)};
  ModuleHandle module = nullptr;
  const absl::Status status =
      CUDA_CALL(gpu, ModuleLoadDataEx, &module, ptx.c_str(), std::size(options), options, values);
  if (status.ok()) return gpu.Own(module, gpu.driver().ModuleUnload);
  if (log[0] == '\0') return status;
  return absl::Status(status.code(),
                      absl::StrCat(status.message(), "\n", absl::StripAsciiWhitespace(log)));
}

bool TakesOnly(uint32_t size_count, const Routine& routine) {
  auto is_given = [&](uint32_t size) { return size < size_count; };
  return std::ranges::all_of(routine.counts(), is_given) &&
         std::all_of(routine.entries().begin(), routine.entries().end(), [&](const Entry& entry) {
           return !entry.has_blocks_from() || is_given(entry.blocks_from());
         });
}

absl::StatusOr<LoadedKernel> LoadKernel(const Gpu& gpu, const Routine& routine, bool starts_early,
                                        uint32_t size_count) {
  if (!TakesOnly(size_count, routine))
    return absl::DataLossError("the artifact is malformed: it names a size that it is not given");
  const Gpu::Scope scope(gpu);
  LoadedKernel kernel{.starts_early = starts_early,
                      .counts = {routine.counts().begin(), routine.counts().end()}};
  ASSIGN_OR_RETURN(kernel.module, LoadModule(gpu, routine.ptx()));
  for (const Entry& entry : routine.entries()) {
    if (entry.blocks() == 0 && !entry.has_blocks_from()) continue;
    if (entry.shared_bytes() > static_cast<uint32_t>(gpu.max_shared_bytes())) {
      return CannotRunHere(Format("it needs %d bytes of shared memory a block, but %s has %d",
                                  entry.shared_bytes(), gpu.name(), gpu.max_shared_bytes()),
                           "use a GPU that has more");
    }
    FunctionHandle function = nullptr;
    RETURN_IF_ERROR(About(entry.name(), CUDA_CALL(gpu, ModuleGetFunction, &function,
                                                  kernel.module.get(), entry.name().c_str())));
    const KernelNode node{.function = function,
                          .grid = {entry.blocks(), 1, 1},
                          .block = {entry.threads(), 1, 1},
                          .shared_bytes = entry.shared_bytes()};
    kernel.launches.push_back({node, {entry.tensor_maps().begin(), entry.tensor_maps().end()}});
    if (entry.has_blocks_from()) kernel.launches.back().blocks_from = entry.blocks_from();
  }
  // Static memory counts towards the 48 KiB that need no opt-in, so any dynamic memory asks. A
  // function that is launched twice keeps its last limit, which must be the larger.
  std::vector<KernelNode> by_size(kernel.launches.size());
  std::ranges::transform(kernel.launches, by_size.begin(), &LoadedEntry::node);
  std::ranges::sort(by_size, {}, &KernelNode::shared_bytes);
  for (const KernelNode& launch : by_size) {
    if (launch.shared_bytes == 0) continue;
    const Result result = gpu.driver().FuncSetAttribute(
        launch.function, FunctionAttribute::kMaxDynamicSharedBytes, launch.shared_bytes);
    if (result == Result::kInvalidValue) {
      return CannotRunHere(Format("its static shared memory and %d bytes more do not fit in %s",
                                  launch.shared_bytes, gpu.name()),
                           "use a GPU that has more");
    }
    RETURN_IF_ERROR(gpu.driver().Check(result, "cuFuncSetAttribute"));
  }
  return kernel;
}

}  // namespace

// Compiling PTX is nearly all of the time that loading takes, so modules load on several threads.
absl::StatusOr<std::vector<LoadedKernel>> LoadKernels(const Gpu& gpu, const Program& program,
                                                      const format::Manifest& manifest) {
  constexpr int kModulesWorthAThread = 4;
  const int count = program.routines_size();
  std::vector<absl::StatusOr<LoadedKernel>> loaded(count);
  auto load = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        loaded[i] = LoadKernel(gpu, program.routines(i), program.starts_early(),
                               manifest.kernels(i).open().sizes_size());
      } catch (const std::bad_alloc&) {
        loaded[i] = absl::ResourceExhaustedError("");  // A message would need memory too.
      }
    }
  };
  try {
    ThreadPool(std::clamp(count / kModulesWorthAThread, 1, AvailableCpus()))
        .ParallelFor(count, 1, load);
  } catch (const std::system_error&) {
    load(0, count);
  }
  std::vector<LoadedKernel> kernels;
  for (int i = 0; i < count; ++i) {
    if (loaded[i].status() == absl::ResourceExhaustedError("")) throw std::bad_alloc();
    ASSIGN_OR_RETURN(kernels.emplace_back(),
                     About("kernel " + manifest.kernels(i).name(), std::move(loaded[i])));
  }
  return kernels;
}

}  // namespace modelc::cuda
