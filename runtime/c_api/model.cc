#include "runtime/c_api/handles.h"
#include "runtime/weights/replace.h"

namespace modelc {
namespace {

static_assert(MODELC_BOOL == static_cast<int>(DType::kBool) &&
              MODELC_C128 == static_cast<int>(DType::kC128));

static_assert(MODELC_OPEN == format::kOpen);

const char* const* DimensionNames(const format::Port& port, modelc_model& owner) {
  if (!IsOpen(port)) return nullptr;
  std::vector<const char*>& names = owner.dimension_names.emplace_back(port.shape_size());
  for (int dim = 0; dim < port.shape_size(); ++dim) {
    if (port.shape(dim) == format::kOpen) names[dim] = port.dimension_names(dim).c_str();
  }
  return names.data();
}

std::vector<modelc_port> Describe(const google::protobuf::RepeatedPtrField<format::Port>& ports,
                                  modelc_model& owner) {
  std::vector<modelc_port> described;
  for (const format::Port& port : ports) {
    described.push_back({port.name().c_str(), static_cast<modelc_dtype>(port.dtype()),
                         static_cast<size_t>(port.shape_size()), port.shape().data(), port.bytes(),
                         port.has_donated_to() ? int64_t{port.donated_to()} : -1,
                         port.has_shape_from() ? int64_t{port.shape_from()} : -1,
                         port.has_sharding() ? port.sharding().pieces().data() : nullptr,
                         port.has_sharding() ? port.sharding().devices().data() : nullptr,
                         DimensionNames(port, owner), port.is_late()});
  }
  return described;
}

modelc_weight Describe(const format::NamedWeight& weight) {
  return {weight.name().c_str(), static_cast<modelc_dtype>(weight.dtype()),
          static_cast<size_t>(weight.shape_size()), weight.shape().data(),
          weight.refusal().empty() ? nullptr : weight.refusal().c_str()};
}

absl::Status Load(Artifact artifact, const modelc_load_options* given, modelc_model** handle) {
  ASSIGN_OR_RETURN(const modelc_load_options options,
                   ReadOptions(given, offsetof(modelc_load_options, emulate) + sizeof(int32_t),
                               "modelc_load_options"));
  if (options.weights != nullptr) {
    ASSIGN_OR_RETURN(artifact, ReplaceWeights(artifact, options.weights));
  }
  MemoryOptions memory;
  if (options.memory_limit > 0) memory.limit = options.memory_limit;
  if (options.allocator != nullptr) memory.allocator = *options.allocator;
  const DeviceOptions device = {.emulate = options.emulate != 0, .ordinal = options.ordinal};
  ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                   Model::Load(std::move(artifact), device, memory));
  const DeviceTraits traits = model->device().traits();
  modelc_model loaded{.model = model,
                      .device = {model->manifest().target().c_str(), traits.name, traits.emulated,
                                 traits.alignment, traits.ordinal}};
  for (size_t index = 0; index < model->artifact().variant_count(); ++index) {
    loaded.inputs.push_back(Describe(model->artifact().variant(index).inputs(), loaded));
    loaded.outputs.push_back(Describe(model->artifact().variant(index).outputs(), loaded));
  }
  for (const format::NamedWeight& weight : model->manifest().named_weights())
    loaded.weights.push_back(Describe(weight));
  *handle = new modelc_model(std::move(loaded));
  return absl::OkStatus();
}

// `open` makes the artifact of the caller's bytes.
modelc_error* LoadBytes(const void* data, size_t bytes, const modelc_load_options* options,
                        modelc_model** model, absl::StatusOr<Artifact> (*open)(std::string_view)) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(model, "model"));
    *model = nullptr;
    RETURN_IF_ERROR(Require(data, "data"));
    ASSIGN_OR_RETURN(Artifact artifact, open({static_cast<const char*>(data), bytes}));
    return Load(std::move(artifact), options, model);
  });
}

}  // namespace
}  // namespace modelc

using modelc::Guarded;
using modelc::Require;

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
  return modelc::LoadBytes(data, bytes, options, model, [](std::string_view whole) {
    return modelc::Artifact::CopyOf({&whole, 1});
  });
}

modelc_error* modelc_model_load_in_place(const void* data, size_t bytes,
                                         const modelc_load_options* options, modelc_model** model) {
  return modelc::LoadBytes(data, bytes, options, model, modelc::Artifact::Borrow);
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
    std::vector<std::vector<int64_t>> shapes;
    RETURN_IF_ERROR(modelc::ReadShapes(inputs, input_count, shapes));
    ASSIGN_OR_RETURN(*variant, model->model->artifact().FindVariant(shapes));
    return absl::OkStatus();
  });
}

size_t modelc_model_weight_count(const modelc_model* model) {
  return model ? model->weights.size() : 0;
}

const modelc_weight* modelc_model_weight(const modelc_model* model, size_t index) {
  return index < modelc_model_weight_count(model) ? &model->weights[index] : nullptr;
}

size_t modelc_model_device_count(const modelc_model* model) {
  return model ? DeviceCount(model->model->manifest()) : 0;
}

const modelc_device* modelc_model_device(const modelc_model* model) {
  return model ? &model->device : nullptr;
}

modelc_memory modelc_model_memory(const modelc_model* model) {
  const modelc::MemoryUse use = model ? model->model->memory_use() : modelc::MemoryUse();
  return {use.live_bytes, use.peak_bytes};
}
