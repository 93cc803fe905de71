// The simulated time of all the programs that run while a block of Python does.
//
// The programs' manifests are joined end to end, and their runs into one. So the profile of a block
// is that of one model, and the command's table, trace and report can present it.

#ifndef MODELC_PYTHON_PJRT_RECORDING_H_
#define MODELC_PYTHON_PJRT_RECORDING_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "python/pjrt/program.h"
#include "runtime/context.h"
#include "runtime/profiler.h"

namespace modelc::pjrt {

// It hears of the runs that any thread submits, from its construction until Stop. Recordings may
// nest.
class Recording {
 public:
  struct Share {
    std::string name;
    int64_t calls = 0, cycles = 0;
  };

  static bool IsAnyActive();

  // For simulated devices: calls `run` with a profiler for each, of which the slowest counts.
  static absl::Status Observe(const Program& program, std::span<Context* const> contexts,
                              absl::FunctionRef<absl::Status(std::span<Profiler>)> run);

  Recording();
  Recording(const Recording&) = delete;
  ~Recording() { Stop(); }

  void Stop();

  // In the order of their first runs.
  std::vector<Share> programs() const;
  double clock_hz() const;  // 0 until something has run.

  // After Stop, and only if something ran.
  enum class Format { kTable, kHtml, kTrace };
  absl::StatusOr<std::string> Render(Format format) const;

 private:
  // All that a finished profile needs of a simulation.
  class Chip : public Simulation {
   public:
    explicit Chip(SimulatedChip chip) : chip_(std::move(chip)) {}
    const SimulatedChip& chip() const override { return chip_; }
    void set_computes_values(bool) override {}
    void set_records_spans(bool) override {}
    const Activity& last_step() const override { return nothing_; }

   private:
    SimulatedChip chip_;
    Activity nothing_;
  };
  struct Place {
    size_t share;
    int first_step;
  };

  // Every program's first run is on the timeline, and later ones while there is room.
  bool WantsTimeline(const Program& program) const;
  void Add(const Program& program, const Profiler& run);
  Place Join(const Program& program);

  format::Manifest joined_;
  std::optional<Chip> chip_;
  std::optional<Profiler> profiler_;
  std::map<std::string, Place> places_;  // By fingerprint.
  std::vector<Share> shares_;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_RECORDING_H_
