#include "backends/tpu/device/recorder.h"

#include <cmath>
#include <string>
#include <utility>

namespace modelc::tpu {

SimulatedChip Describe(const Chip& chip) {
  const double clock_hz = chip.clock_mhz() * 1e6;
  SimulatedChip described{.name = chip.name(),
                          .clock_hz = clock_hz,
                          .peak_flops = 2 * clock_hz * chip.cores() * chip.matrix_units() *
                                        chip.array_rows() * chip.array_columns(),
                          .hbm_bytes_per_second = chip.hbm_gb_per_s() * 1e9,
                          .hbm_bytes = HbmBytes(chip),
                          .vmem_bytes = VmemBytes(chip)};
  for (int core = 0; core < chip.cores(); ++core) {
    for (const char* name :
         {"scalar", "vector", "transcendental", "cross-lane", "load", "store", "DMA"}) {
      described.units.push_back({name, core});
    }
    for (int unit = 0; unit < chip.matrix_units(); ++unit) {
      described.units.push_back({"matrix " + std::to_string(unit), core, /*is_matrix=*/true});
    }
  }
  return described;
}

Recorder::Recorder(const Chip& chip)
    : matrix_units_(chip.matrix_units()), tracks_(chip.cores() * (kMatrixUnit + matrix_units_)) {}

void Recorder::Start(Activity& activity) {
  activity_ = &activity;
  activity = {.busy = std::move(activity.busy)};
  for (Track& track : tracks_) track = {.gap = kSublanes};
}

void Recorder::Extend(Track& track, const Span& span) {
  constexpr size_t kMaxSpans = 48;
  if (!track.spans.empty() && span.begin - track.spans.back().end <= track.gap) {
    track.spans.back().end = span.end;
    track.spans.back().busy += span.busy;
    return;
  }
  track.spans.push_back(span);
  if (track.spans.size() <= kMaxSpans) return;
  track.gap *= 2;
  for (const Span& old : std::exchange(track.spans, {})) Extend(track, old);
}

void Recorder::Finish(double cycles) {
  activity_->cycles = std::ceil(cycles);
  activity_->busy.clear();
  for (const Track& track : tracks_) {
    const uint32_t unit = activity_->busy.size();
    activity_->busy.push_back(std::llround(track.busy));
    for (const auto& [begin, end, busy] : track.spans) {
      activity_->spans.push_back({unit, static_cast<int64_t>(begin),
                                  static_cast<int64_t>(std::ceil(end)), std::llround(busy)});
    }
  }
}

}  // namespace modelc::tpu
