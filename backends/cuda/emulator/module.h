// A PTX file, decoded and ready to run.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_MODULE_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_MODULE_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace modelc::cuda::emulator {

struct Program;

// A kernel. It lives as long as its module.
struct Function {
  std::string name;
  std::vector<size_t> parameter_sizes;
  size_t static_shared_bytes = 0;
  std::shared_ptr<const Program> program;
};

class Module {
 public:
  // An unknown instruction, modifier or directive is Unimplemented, and malformed text is
  // InvalidArgument. Both name the line. The module does not refer to `ptx` afterwards.
  static absl::StatusOr<std::unique_ptr<Module>> Parse(std::string_view ptx);

  // Null if there is no such kernel.
  const Function* Find(std::string_view name) const;

  const std::vector<Function>& functions() const { return functions_; }
  const std::string& target() const { return target_; }    // Such as "sm_80".
  const std::string& version() const { return version_; }  // Such as "7.8".

 private:
  std::string target_;
  std::string version_;
  std::vector<Function> functions_;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_MODULE_H_
