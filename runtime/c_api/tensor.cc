#include "runtime/c_api/handles.h"

namespace modelc {
namespace {

absl::Status PrepareTransfer(const modelc_tensor* tensor, const void* data, size_t bytes) {
  RETURN_IF_ERROR(Require(tensor, "tensor"));
  if (bytes != tensor->bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the tensor has ", tensor->bytes, " bytes, not ", bytes));
  }
  if (bytes > 0) RETURN_IF_ERROR(Require(data, "data"));
  return tensor->is_lent ? tensor->model->device().Synchronize() : absl::OkStatus();
}

}  // namespace
}  // namespace modelc

using modelc::Guarded;
using modelc::Require;

modelc_error* modelc_tensor_create(const modelc_model* model, const void* data, size_t bytes,
                                   modelc_tensor** tensor) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(tensor, "tensor"));
    *tensor = nullptr;
    RETURN_IF_ERROR(Require(model, "model"));
    ASSIGN_OR_RETURN(modelc::DeviceMemory memory, model->model->Allocate(bytes));
    if (data) RETURN_IF_ERROR(model->model->device().Write(data, memory.get(), bytes));
    *tensor = new modelc_tensor{model->model, std::move(memory), bytes};
    return absl::OkStatus();
  });
}

void modelc_tensor_release(modelc_tensor* tensor) { delete tensor; }

void* modelc_tensor_data(const modelc_tensor* tensor) {
  if (tensor == nullptr) return nullptr;
  tensor->is_lent = true;
  return tensor->memory.get();
}

modelc_error* modelc_tensor_read(const modelc_tensor* tensor, void* data, size_t bytes) {
  return Guarded([&] {
    RETURN_IF_ERROR(modelc::PrepareTransfer(tensor, data, bytes));
    return tensor->model->device().Read(tensor->memory.get(), data, bytes);
  });
}

modelc_error* modelc_tensor_write(modelc_tensor* tensor, const void* data, size_t bytes) {
  return Guarded([&] {
    RETURN_IF_ERROR(modelc::PrepareTransfer(tensor, data, bytes));
    return tensor->model->device().Write(data, tensor->memory.get(), bytes);
  });
}
