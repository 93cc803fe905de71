// The memory that one run holds on one device.

#ifndef MODELC_PYTHON_PJRT_LAUNCH_H_
#define MODELC_PYTHON_PJRT_LAUNCH_H_

#include <span>
#include <vector>

#include "python/pjrt/buffer.h"

namespace modelc::pjrt {

struct Argument {
  Buffer* buffer;
  bool may_donate;
};

struct Launch {
  struct Donor {
    Buffer* buffer;
    Buffer::Lease lease;
  };

  // Takes an argument for each of the artifact's inputs. It needs the backlog's turn.
  static absl::StatusOr<Launch> Prepare(const format::Manifest& manifest, Device& device,
                                        std::span<const Argument> arguments,
                                        std::vector<Donor>& donors);

  std::span<const Allocation> outputs() const { return std::span(memory).subspan(first_output); }
  Buffers input_ports() const { return std::span(ports).first(first_output); }
  Buffers output_ports() const { return std::span(ports).subspan(first_output); }

  // The ports' inputs, and then their outputs.
  std::vector<Allocation> memory;
  std::vector<modelc_buffer> ports;
  size_t first_output = 0;
  Allocation arena;
  int64_t new_bytes = 0;  // Of the outputs that are not updated in place.
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_LAUNCH_H_
