// The two limits of a roofline.

#ifndef MODELC_API_PROFILING_ROOFS_H_
#define MODELC_API_PROFILING_ROOFS_H_

#include "absl/status/statusor.h"
#include "runtime/artifact/format.h"

namespace modelc::api {

struct Roofs {
  double flops_per_second = 0, bytes_per_second = 0;
};

// Times f32 FMAs as wide as the model's code has, and reads of main memory, in a fraction of a
// second. This CPU must be able to run that code.
absl::StatusOr<Roofs> MeasureCpuRoofs(const format::Manifest& manifest, int threads);

}  // namespace modelc::api

#endif  // MODELC_API_PROFILING_ROOFS_H_
