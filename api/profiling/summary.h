// A profile by kernel, which the table, the trace and the report all present.

#ifndef MODELC_API_PROFILING_SUMMARY_H_
#define MODELC_API_PROFILING_SUMMARY_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "api/profiling/roofs.h"
#include "runtime/device.h"
#include "runtime/profiler.h"

namespace modelc::api {

// Goes with every figure from an emulator.
inline constexpr char kEmulatedNote[] = "emulated: these are the emulator's times, not a GPU's";

// All its text is printable. Its figures are sums over the profiler's runs.
struct ProfileSummary {
  struct Row {
    const format::Kernel* kernel =
        nullptr;  // Null for a kind of collective, and for all other steps.
    std::string name;
    std::vector<std::string> nodes;
    Cost cost;
    double flops = 0;
    // To and from HBM on a simulator. On a real device, the sizes of the buffers.
    double bytes = 0;
  };
  struct Step {
    int row = -1;  // If it ever ran.
    std::vector<std::string> nodes;
    uint64_t live_arena_bytes = 0;
  };

  std::string model;
  const format::Manifest& manifest;
  DeviceTraits device;
  const Profiler& profiler;
  std::vector<Row> rows;  // Slowest first.
  std::vector<Step> steps;
  Cost total;
  Roofs roofs;  // Summarize gives those of a simulated chip. A GPU has none.
};

ProfileSummary Summarize(const std::string& path, const format::Manifest& manifest,
                         const DeviceTraits& device, const Profiler& profiler);

// As many as fit in about `width` bytes: "conv1, relu1 and 3 more".
std::string SomeOf(std::span<const std::string> nodes, size_t width);

// A sentence for the reader if the timeline leaves steps out, and otherwise nothing.
std::string OmissionNote(const Timeline& timeline);

}  // namespace modelc::api

#endif  // MODELC_API_PROFILING_SUMMARY_H_
