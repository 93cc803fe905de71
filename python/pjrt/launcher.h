// Submits the runs of one program to its devices in this process.
//
// A call allocates the results and returns. The run then waits on its first device's dispatcher for
// its arguments, and for the runs that were submitted to any of its devices before. If an argument
// has failed, so do the results.
//
// In two cases the calling thread does the run itself. One is a run that takes less time than
// handing it over would. The other is a call that must wait anyway, and so returns the run's error.

#ifndef MODELC_PYTHON_PJRT_LAUNCHER_H_
#define MODELC_PYTHON_PJRT_LAUNCHER_H_

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "python/pjrt/assignment.h"
#include "python/pjrt/launch.h"

namespace modelc::pjrt {

// Any threads may use it at once. Its unfinished runs keep it alive.
class Launcher : public std::enable_shared_from_this<Launcher> {
 public:
  using Arguments = std::vector<Argument>;
  struct Results {
    Origin origin;
    std::vector<Allocation> memory;  // The outputs of the first device, then those of the next.
  };

  Launcher(Program program, Assignment assignment);
  Launcher(const Launcher&) = delete;
  ~Launcher();

  const Program& program() const { return program_; }
  const Assignment& assignment() const { return assignment_; }

  // Takes the arguments of each device. It deletes those that the program donates, unless it fails
  // before any device has changed one.
  absl::StatusOr<Results> Submit(std::span<const Arguments> arguments) const;

 private:
  struct Run;

  bool spans_ranks() const { return assignment_.ids.size() > assignment_.devices.size(); }
  // Gives the run the unfinished work that it must follow, and returns whether any may be rejected.
  absl::StatusOr<bool> FindArguments(std::span<const Arguments> arguments, Run& run) const;
  absl::Status Allocate(std::span<const Arguments> arguments, Run& run,
                        std::vector<Launch::Donor>& donors) const;
  absl::Status Perform(const Run& run, std::atomic<bool>& reached_donated) const;
  absl::Status RunOnDevices(const Run& run, std::atomic<bool>& reached_donated) const;

  Program program_;
  Assignment assignment_;
  bool asserts_ = false, donates_ = false;
  bool takes_fixed_time_ = false;  // It has no branch or loop, and waits for no other device.
  mutable std::atomic<bool> was_quick_ = false;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_LAUNCHER_H_
