// Turns StableHLO, or what was serialised earlier, into Programs for the target that the
// environment names.

#ifndef MODELC_PYTHON_PJRT_TOOLCHAIN_H_
#define MODELC_PYTHON_PJRT_TOOLCHAIN_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/compile.h"
#include "python/pjrt/program.h"

namespace modelc::pjrt {

// Any threads may use it at once.
class Toolchain {
 public:
  // From MODELC_TARGET, MODELC_ARCH, MODELC_PRECISION, MODELC_WINOGRAD, MODELC_EMULATE and the
  // variables of the cache.
  static absl::StatusOr<Toolchain> FromEnvironment();

  absl::StatusOr<Program> Compile(std::string_view stablehlo) const;

  // A model that does nothing. Its device gives memory that all programs can use.
  const std::shared_ptr<const Model>& empty_model() const { return empty_model_; }

  static std::string Serialize(const Program& program);
  absl::StatusOr<Program> Deserialize(std::string_view bytes) const;

  std::optional<int64_t> memory_bytes() const;
  // Changes whenever the code could.
  std::string version() const;

 private:
  // On the emulator if the empty model is.
  absl::StatusOr<std::shared_ptr<const Model>> Load(Artifact artifact) const;

  api::Toolchain compiler_;
  std::shared_ptr<const Model> empty_model_;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_TOOLCHAIN_H_
