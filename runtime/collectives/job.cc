#include "runtime/collectives/job.h"

#include <algorithm>
#include <thread>

#include "runtime/collectives/local_job.h"
#include "runtime/collectives/mpi_job.h"
#include "runtime/cpus.h"
#include "runtime/status_macros.h"

namespace modelc {

absl::Status RunOnThreads(int devices, DeviceBody body) {
  std::vector<std::unique_ptr<Communicator>> communicators = CreateLocalJob(devices);
  std::vector<absl::Status> outcomes(devices);
  // A communicator that is gone tells the others not to wait for it.
  auto run = [&](int device) {
    const std::unique_ptr<Communicator> communicator = std::move(communicators[device]);
    try {
      outcomes[device] = body(*communicator);
    } catch (const std::bad_alloc&) {
      outcomes[device] = absl::ResourceExhaustedError("out of memory");
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(devices);
  try {
    for (int device = 1; device < devices; ++device) threads.emplace_back(run, device);
    run(0);
  } catch (const std::exception&) {
    outcomes[0] = absl::ResourceExhaustedError("cannot start a thread for each device");
    communicators[0].reset();
    for (int device = std::ssize(threads) + 1; device < devices; ++device)
      communicators[device].reset();
  }
  for (std::thread& thread : threads) thread.join();
  const auto cause = std::ranges::min_element(outcomes, {}, [](const absl::Status& status) {
    return status.ok() ? 2 : absl::IsAborted(status);
  });
  return absl::IsAborted(*cause) ? *cause
                                 : About(absl::StrCat("device ", cause - outcomes.begin()), *cause);
}

absl::Status RunOnRank(std::span<const int> ranks, DeviceBody body) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Communicator> communicator,
                   JoinMpiJob({ranks.begin(), ranks.end()}));
  return body(*communicator);
}

int ThreadsForEach(int devices) {
  int cpus = AvailableCpus();
  if (const std::optional<MpiPlace> place = PlaceInMpiJob()) {
    const int machine = static_cast<int>(std::thread::hardware_concurrency());
    cpus = std::min(cpus, std::min(machine, CpuQuota().value_or(machine)) / place->ranks_here);
  }
  return std::max(1, cpus / devices);
}

}  // namespace modelc
