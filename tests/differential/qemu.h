// Runs an AArch64 artifact under qemu. A test that does so has //tests/aarch64 in its data.

#ifndef MODELC_TESTS_DIFFERENTIAL_QEMU_H_
#define MODELC_TESTS_DIFFERENTIAL_QEMU_H_

#include <span>

#include "absl/status/statusor.h"
#include "compiler/host_tensor.h"

namespace modelc {

// The processor has what `arch` names. `artifact` is the pieces of the file.
absl::StatusOr<HostTensors> RunOnQemu(const std::string& arch,
                                      std::span<const std::string_view> artifact,
                                      const HostTensors& inputs, int threads);

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_QEMU_H_
