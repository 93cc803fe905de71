#include <deque>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "runtime/context.h"
#include "runtime/model.h"
#include "runtime/modelc.h"
#include "runtime/status_macros.h"

// NOLINTBEGIN(readability-identifier-naming): these are the C API's names.
struct modelc_error {
  modelc_code code;
  std::string message;
};

struct modelc_model {
  std::shared_ptr<const modelc::Model> model;
  std::vector<std::vector<modelc_port>> inputs, outputs;  // Of each variant.
  modelc_device device;
};

struct modelc_context {
  std::unique_ptr<modelc::Context> context;
  modelc::DeviceTraits device;
  std::vector<modelc_buffer> inputs,
      outputs;  // For a run on tensors, so that it allocates nothing.
};

struct modelc_tensor {
  std::shared_ptr<const modelc::Model> model;
  modelc::DeviceMemory memory;
  size_t bytes;
};
// NOLINTEND(readability-identifier-naming)

namespace modelc {
namespace {

static_assert(MODELC_BOOL == static_cast<int>(DType::kBool) &&
              MODELC_C128 == static_cast<int>(DType::kC128));

// Reported when even an error cannot be allocated. The text is short enough to need no heap.
modelc_error* OutOfMemory() {
  static modelc_error error{MODELC_OUT_OF_RESOURCES, "out of memory"};
  return &error;
}

modelc_code CodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return MODELC_INVALID_ARGUMENT;
    case absl::StatusCode::kUnavailable:
      return MODELC_IO_ERROR;
    case absl::StatusCode::kDataLoss:
      return MODELC_BAD_ARTIFACT;
    case absl::StatusCode::kUnimplemented:
      return MODELC_UNSUPPORTED;
    case absl::StatusCode::kResourceExhausted:
      return MODELC_OUT_OF_RESOURCES;
    case absl::StatusCode::kFailedPrecondition:
      return MODELC_ASSERTION_FAILED;
    default:
      return MODELC_INTERNAL;
  }
}

// Turns what `call` returns or throws into an error.
modelc_error* Guarded(auto call) noexcept {
  try {
    const absl::Status status = call();
    return status.ok() ? nullptr : new modelc_error{CodeOf(status), std::string(status.message())};
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

absl::Status Require(const auto* pointer, const char* name) {
  return pointer ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrCat(name, " is NULL"));
}

std::vector<modelc_port> Describe(const google::protobuf::RepeatedPtrField<format::Port>& ports) {
  std::vector<modelc_port> described;
  for (const format::Port& port : ports) {
    described.push_back({port.name().c_str(), static_cast<modelc_dtype>(port.dtype()),
                         static_cast<size_t>(port.shape_size()), port.shape().data(), port.bytes(),
                         port.has_donated_to() ? int64_t{port.donated_to()} : -1,
                         port.has_shape_from() ? int64_t{port.shape_from()} : -1});
  }
  return described;
}

absl::StatusOr<DeviceOptions> ReadOptions(const modelc_load_options* options) {
  if (options == nullptr) return DeviceOptions();
  if (options->struct_size < offsetof(modelc_load_options, emulate) + sizeof(options->emulate)) {
    return absl::InvalidArgumentError("set options->struct_size to sizeof(modelc_load_options)");
  }
  return DeviceOptions{.emulate = options->emulate != 0};
}

absl::Status Load(Artifact artifact, const modelc_load_options* options, modelc_model** handle) {
  ASSIGN_OR_RETURN(const DeviceOptions device_options, ReadOptions(options));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                   Model::Load(std::move(artifact), device_options));
  const DeviceTraits traits = model->device().traits();
  modelc_model loaded{.model = model,
                      .device = {model->manifest().target().c_str(), traits.name, traits.emulated,
                                 traits.alignment}};
  for (size_t index = 0; index < model->artifact().variant_count(); ++index) {
    loaded.inputs.push_back(Describe(model->artifact().variant(index).inputs()));
    loaded.outputs.push_back(Describe(model->artifact().variant(index).outputs()));
  }
  *handle = new modelc_model(std::move(loaded));
  return absl::OkStatus();
}

absl::StatusOr<QueueOptions> ReadOptions(const modelc_context_options* options) {
  if (options == nullptr) return QueueOptions();
  if (options->struct_size < offsetof(modelc_context_options, threads) + sizeof(options->threads)) {
    return absl::InvalidArgumentError("set options->struct_size to sizeof(modelc_context_options)");
  }
  return QueueOptions{.threads = options->threads};
}

absl::Status CheckTransfer(const modelc_tensor* tensor, const void* data, size_t bytes) {
  RETURN_IF_ERROR(Require(tensor, "tensor"));
  if (bytes != tensor->bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the tensor has ", tensor->bytes, " bytes, not ", bytes));
  }
  return bytes > 0 ? Require(data, "data") : absl::OkStatus();
}

absl::Status CheckRun(const modelc_context* context, const modelc_buffer* inputs,
                      size_t input_count, const modelc_buffer* outputs, size_t output_count) {
  RETURN_IF_ERROR(Require(context, "context"));
  if (input_count > 0) RETURN_IF_ERROR(Require(inputs, "inputs"));
  return output_count > 0 ? Require(outputs, "outputs") : absl::OkStatus();
}

absl::Status PointAt(const char* kind, modelc_tensor* const* tensors, size_t count,
                     const DeviceTraits& device, std::span<modelc_buffer> buffers) {
  if (count != buffers.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the model has ", buffers.size(), " ", kind,
                                                   ", but got ", count, " tensor(s)"));
  }
  for (size_t i = 0; i < count; ++i) {
    RETURN_IF_ERROR(Require(tensors ? tensors[i] : nullptr, "a tensor"));
    const DeviceTraits home = tensors[i]->model->device().traits();
    if (home.has_own_memory != device.has_own_memory || home.emulated != device.emulated) {
      return absl::InvalidArgumentError("a tensor is on another device than the context's model");
    }
    buffers[i] = {tensors[i]->memory.get(), tensors[i]->bytes};
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace modelc

using modelc::Guarded;
using modelc::Require;

modelc_code modelc_error_code(const modelc_error* error) { return error ? error->code : MODELC_OK; }

const char* modelc_error_message(const modelc_error* error) {
  return error ? error->message.c_str() : "";
}

void modelc_error_release(modelc_error* error) {
  if (error != modelc::OutOfMemory()) delete error;
}

modelc_error* modelc_model_load(const char* path, modelc_model** model) {
  return modelc_model_load_with_options(path, nullptr, model);
}

modelc_error* modelc_model_load_with_options(const char* path, const modelc_load_options* options,
                                             modelc_model** model) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(model, "model"));
    *model = nullptr;
    RETURN_IF_ERROR(Require(path, "path"));
    ASSIGN_OR_RETURN(modelc::Artifact artifact, modelc::Artifact::Open(path));
    return modelc::About(path, modelc::Load(std::move(artifact), options, model));
  });
}

modelc_error* modelc_model_load_bytes(const void* data, size_t bytes, modelc_model** model) {
  return modelc_model_load_bytes_with_options(data, bytes, nullptr, model);
}

modelc_error* modelc_model_load_bytes_with_options(const void* data, size_t bytes,
                                                   const modelc_load_options* options,
                                                   modelc_model** model) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(model, "model"));
    *model = nullptr;
    RETURN_IF_ERROR(Require(data, "data"));
    const std::string_view whole(static_cast<const char*>(data), bytes);
    ASSIGN_OR_RETURN(modelc::Artifact artifact, modelc::Artifact::CopyOf({&whole, 1}));
    return modelc::Load(std::move(artifact), options, model);
  });
}

void modelc_model_release(modelc_model* model) { delete model; }

size_t modelc_model_input_count(const modelc_model* model) {
  return model ? model->inputs[0].size() : 0;
}

size_t modelc_model_output_count(const modelc_model* model) {
  return model ? model->outputs[0].size() : 0;
}

const modelc_port* modelc_model_input(const modelc_model* model, size_t index) {
  return modelc_variant_input(model, 0, index);
}

const modelc_port* modelc_model_output(const modelc_model* model, size_t index) {
  return modelc_variant_output(model, 0, index);
}

size_t modelc_model_variant_count(const modelc_model* model) {
  return model ? model->inputs.size() : 0;
}

const char* modelc_variant_name(const modelc_model* model, size_t variant) {
  if (variant >= modelc_model_variant_count(model)) return nullptr;
  return model->model->artifact().variant(variant).name().c_str();
}

const modelc_port* modelc_variant_input(const modelc_model* model, size_t variant, size_t index) {
  if (variant >= modelc_model_variant_count(model)) return nullptr;
  return index < modelc_model_input_count(model) ? &model->inputs[variant][index] : nullptr;
}

const modelc_port* modelc_variant_output(const modelc_model* model, size_t variant, size_t index) {
  if (variant >= modelc_model_variant_count(model)) return nullptr;
  return index < modelc_model_output_count(model) ? &model->outputs[variant][index] : nullptr;
}

modelc_error* modelc_model_find_variant(const modelc_model* model, const modelc_shape* inputs,
                                        size_t input_count, size_t* variant) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(model, "model"));
    RETURN_IF_ERROR(Require(variant, "variant"));
    if (input_count > 0) RETURN_IF_ERROR(Require(inputs, "inputs"));
    std::deque<std::vector<int64_t>> copies;
    std::vector<const std::vector<int64_t>*> shapes;
    for (const auto& [rank, sizes] : std::span(inputs, input_count)) {
      if (rank > 0) RETURN_IF_ERROR(Require(sizes, "sizes"));
      shapes.push_back(&copies.emplace_back(sizes, sizes + rank));
    }
    ASSIGN_OR_RETURN(*variant, model->model->artifact().FindVariant(shapes));
    return absl::OkStatus();
  });
}

const modelc_device* modelc_model_device(const modelc_model* model) {
  return model ? &model->device : nullptr;
}

modelc_memory modelc_model_memory(const modelc_model* model) {
  const modelc::MemoryUse use = model ? model->model->memory_use() : modelc::MemoryUse();
  return {use.live_bytes, use.peak_bytes};
}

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
  return tensor ? tensor->memory.get() : nullptr;
}

modelc_error* modelc_tensor_read(const modelc_tensor* tensor, void* data, size_t bytes) {
  return Guarded([&] {
    RETURN_IF_ERROR(modelc::CheckTransfer(tensor, data, bytes));
    return tensor->model->device().Read(tensor->memory.get(), data, bytes);
  });
}

modelc_error* modelc_tensor_write(modelc_tensor* tensor, const void* data, size_t bytes) {
  return Guarded([&] {
    RETURN_IF_ERROR(modelc::CheckTransfer(tensor, data, bytes));
    return tensor->model->device().Write(data, tensor->memory.get(), bytes);
  });
}

modelc_error* modelc_context_create(const modelc_model* model,
                                    const modelc_context_options* options,
                                    modelc_context** context) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(context, "context"));
    *context = nullptr;
    RETURN_IF_ERROR(Require(model, "model"));
    ASSIGN_OR_RETURN(const modelc::QueueOptions queue_options, modelc::ReadOptions(options));
    ASSIGN_OR_RETURN(auto created, modelc::Context::Create(model->model, queue_options));
    *context = new modelc_context{std::move(created), model->model->device().traits(),
                                  std::vector<modelc_buffer>(model->inputs[0].size()),
                                  std::vector<modelc_buffer>(model->outputs[0].size())};
    return absl::OkStatus();
  });
}

void modelc_context_release(modelc_context* context) { delete context; }

modelc_error* modelc_context_select_variant(modelc_context* context, size_t variant) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(context, "context"));
    return context->context->SelectVariant(variant == MODELC_ANY_VARIANT ? std::nullopt
                                                                         : std::optional(variant));
  });
}

modelc_error* modelc_context_run(modelc_context* context, const modelc_buffer* inputs,
                                 size_t input_count, const modelc_buffer* outputs,
                                 size_t output_count) {
  return Guarded([&] {
    RETURN_IF_ERROR(modelc::CheckRun(context, inputs, input_count, outputs, output_count));
    return context->context->Run({inputs, input_count}, {outputs, output_count});
  });
}

modelc_error* modelc_context_run_tensors(modelc_context* context, modelc_tensor* const* inputs,
                                         size_t input_count, modelc_tensor* const* outputs,
                                         size_t output_count) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(context, "context"));
    RETURN_IF_ERROR(
        modelc::PointAt("input(s)", inputs, input_count, context->device, context->inputs));
    RETURN_IF_ERROR(
        modelc::PointAt("output(s)", outputs, output_count, context->device, context->outputs));
    return context->context->RunOnDevice(context->inputs, context->outputs);
  });
}

modelc_error* modelc_context_run_device(modelc_context* context, const modelc_buffer* inputs,
                                        size_t input_count, const modelc_buffer* outputs,
                                        size_t output_count, void* stream) {
  return Guarded([&] {
    RETURN_IF_ERROR(modelc::CheckRun(context, inputs, input_count, outputs, output_count));
    return context->context->RunOnDevice({inputs, input_count}, {outputs, output_count}, nullptr,
                                         stream);
  });
}
