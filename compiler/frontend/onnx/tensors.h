// ONNX's element types and TensorProto.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_TENSORS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_TENSORS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "compiler/frontend/onnx/external_data.h"

namespace onnx {
class SparseTensorProto;
}  // namespace onnx

namespace modelc::onnx {

absl::StatusOr<DType> DTypeFromOnnx(int64_t data_type);

// Reads the tensors of one model. It takes their data out of the protos, to spare a copy, so only
// the same reader can read them again.
class TensorReader {
 public:
  explicit TensorReader(std::string model_path) : external_(std::move(model_path)) {}

  absl::StatusOr<HostTensor> Read(const ::onnx::TensorProto& proto);
  absl::StatusOr<HostTensor> Read(const ::onnx::SparseTensorProto& proto);

 private:
  ExternalData external_;
  std::map<const ::onnx::TensorProto*, HostTensor> taken_;
};

// A .pb file's tensor.
absl::StatusOr<HostTensor> ParseTensor(std::string_view bytes);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_TENSORS_H_
