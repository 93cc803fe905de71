// The files beside an ONNX model that hold its weights.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_EXTERNAL_DATA_H_
#define MODELC_COMPILER_FRONTEND_ONNX_EXTERNAL_DATA_H_

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/host_tensor.h"
#include "compiler/mapped_file.h"

namespace onnx {
class TensorProto;
}  // namespace onnx

namespace modelc::onnx {

class ExternalData {
 public:
  // `model_path` is empty for a model that came from memory, which can then have no such files.
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  // The result keeps its file mapped.
  absl::StatusOr<HostTensor> Read(const ::onnx::TensorProto& proto, const TensorSpec& spec);

 private:
  absl::StatusOr<std::shared_ptr<const MappedFile>> Open(const std::string& location);

  std::string model_path_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

// The paths of all such files that the model names and that exist, whether or not an output depends
// on them. There are none if `model` is not valid ONNX.
std::set<std::string> ExternalFilesOf(std::string_view model, const std::string& model_path);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_EXTERNAL_DATA_H_
