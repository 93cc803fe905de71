// The units of a chip, and the tally of what they do during a step.

#ifndef MODELC_BACKENDS_TPU_DEVICE_RECORDER_H_
#define MODELC_BACKENDS_TPU_DEVICE_RECORDER_H_

#include <cstdint>
#include <vector>

#include "backends/tpu/chip.h"
#include "runtime/simulation.h"

namespace modelc::tpu {

// Within a core. The matrix units have the numbers from kMatrixUnit on.
enum Unit : uint8_t {
  kScalarUnit,
  kVectorUnit,
  kTranscendentalUnit,
  kCrossLaneUnit,
  kLoadUnit,
  kStoreUnit,
  kDmaUnit,
  kMatrixUnit
};

SimulatedChip Describe(const Chip& chip);

class Recorder {
 public:
  explicit Recorder(const Chip& chip);

  void set_records_spans(bool records) { records_spans_ = records; }
  bool records_spans() const { return records_spans_; }

  // Clears `activity`, which takes what follows.
  void Start(Activity& activity);
  void SwitchTo(int core) { first_ = core * (kMatrixUnit + matrix_units_); }
  Activity& activity() { return *activity_; }

  // A unit's calls come in the order of time.
  void Occupy(int unit, double begin, double end, double busy) {
    Track& track = tracks_[first_ + unit];
    track.busy += busy;
    if (records_spans_) Extend(track, {begin, end, busy});
  }
  void Finish(double cycles);

 private:
  struct Span {
    double begin, end, busy;
  };
  struct Track {
    double busy = 0;
    double gap = 0;  // Spans that are no further apart are joined.
    std::vector<Span> spans;
  };

  static void Extend(Track& track, const Span& span);

  int matrix_units_, first_ = 0;
  bool records_spans_ = false;
  std::vector<Track> tracks_;
  Activity* activity_ = nullptr;
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_RECORDER_H_
