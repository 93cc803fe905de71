#include "api/shared_weights.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "compiler/cache.h"
#include "runtime/artifact/variants.h"
#include "runtime/fork_delay.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

// The size of each tensor that the steps read, by its offset in the weights section.
std::map<uint64_t, uint64_t> TensorsOf(const format::Manifest& manifest) {
  std::map<uint64_t, uint64_t> sizes;
  auto note = [&](const format::Buffer& buffer) {
    if (!buffer.has_weights_offset()) return;
    uint64_t& size = sizes[buffer.weights_offset()];
    size = std::max(size, WholeBytes(buffer));
  };
  ForEachStep(manifest, [&](const format::Step& step) {
    std::ranges::for_each(step.launch().buffers(), note);
    std::ranges::for_each(step.start().sources(), note);
    note(step.copy().source());
    note(step.branch().selector());
    note(step.define().source());
  });
  return sizes;
}

}  // namespace

absl::StatusOr<SharedWeights> SharedWeights::Of(const std::shared_ptr<const Model>& model) {
  const ForkDelay delay;
  static std::mutex mutex;
  static auto& by_digest =
      *new std::map<std::pair<Place, std::string>, std::weak_ptr<const Memory>>();
  const std::lock_guard lock(mutex);
  std::erase_if(by_digest, [](const auto& entry) { return entry.second.expired(); });

  SharedWeights weights;
  for (const auto& [offset, size] : TensorsOf(model->manifest())) {
    const std::string_view bytes = model->artifact().weights().substr(offset, size);
    std::weak_ptr<const Memory>& known = by_digest[{PlaceOf(model->device()), Digest(bytes)}];
    std::shared_ptr<const Memory> tensor = known.lock();
    if (tensor == nullptr) {
      ASSIGN_OR_RETURN(Memory copy, Memory::Allocate(model, size));
      RETURN_IF_ERROR(model->device().Write(bytes.data(), copy.data.get(), size));
      tensor = std::make_shared<Memory>(std::move(copy));
      known = tensor;
    }
    weights.addresses[offset] = tensor->data.get();
    weights.tensors.push_back(std::move(tensor));
  }
  return weights;
}

}  // namespace modelc::api
