#include "python/pjrt/launch.h"

#include "runtime/status_macros.h"

namespace modelc::pjrt {

absl::StatusOr<Launch> Launch::Prepare(const format::Manifest& manifest, Device& device,
                                       std::span<const Argument> arguments,
                                       std::vector<Donor>& donors) {
  Launch launch{.first_output = arguments.size()};
  std::vector<Allocation>& memory = launch.memory;
  memory.resize(arguments.size() + manifest.outputs_size());
  std::vector<Buffer::Lease> leases(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    ASSIGN_OR_RETURN(leases[i], arguments[i].buffer->Hold());
    memory[i] = *leases[i];
  }

  for (size_t i = 0; i < arguments.size(); ++i) {
    const format::Port& port = manifest.inputs(i);
    if (!arguments[i].may_donate || !port.has_donated_to()) continue;
    // The buffer has one lease and this call another. With any more, something may still read the
    // old value, so the program copies it. Earlier runs have no lease, since they finish first.
    const bool is_exclusive = leases[i].use_count() == 2;
    if (is_exclusive) memory[launch.first_output + port.donated_to()] = memory[i];
    donors.push_back({arguments[i].buffer, std::move(leases[i])});
  }

  launch.ports.resize(memory.size());
  for (size_t i = 0; i < memory.size(); ++i) {
    const format::Port& port =
        i < arguments.size() ? manifest.inputs(i) : manifest.outputs(i - arguments.size());
    if (memory[i] == nullptr) {
      ASSIGN_OR_RETURN(memory[i], device.allocator().Allocate(port.bytes()));
      launch.new_bytes += port.bytes();
    }
    launch.ports[i] = {memory[i].get(), port.bytes()};
  }
  if (manifest.arena_bytes() > 0) {
    ASSIGN_OR_RETURN(launch.arena, device.ArenaOf(manifest.arena_bytes()));
  }
  return launch;
}

}  // namespace modelc::pjrt
