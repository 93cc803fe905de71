// Holds equal weights once on a device, however many models of the process have them.
//
// A model that is compiled for each new shape gives many artifacts. Their weights sections seldom
// match as a whole, because some constants depend on the shape. So tensors are shared one by one.

#ifndef MODELC_API_SHARED_WEIGHTS_H_
#define MODELC_API_SHARED_WEIGHTS_H_

#include <memory>
#include <vector>

#include "api/memory.h"
#include "runtime/context.h"

namespace modelc::api {

struct SharedWeights {
  // Copies to the model's device those of its weights that are not there yet.
  static absl::StatusOr<SharedWeights> Of(const std::shared_ptr<const Model>& model);

  WeightAddresses addresses;
  std::vector<std::shared_ptr<const Memory>> tensors;  // What the addresses point to.
};

}  // namespace modelc::api

#endif  // MODELC_API_SHARED_WEIGHTS_H_
