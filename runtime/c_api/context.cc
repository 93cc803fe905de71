#include <chrono>

#include "absl/cleanup/cleanup.h"
#include "runtime/c_api/handles.h"

namespace modelc {
namespace {

// Like Guarded, but it refuses a context that another thread is using.
modelc_error* Exclusively(modelc_context* context, absl::FunctionRef<absl::Status()> call) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(context, "context"));
    if (context->in_use.exchange(true)) {
      return absl::InvalidArgumentError(
          "this context is already running, or was when the process forked: give each thread its "
          "own");
    }
    const absl::Cleanup done = [&] { context->in_use = false; };
    return call();
  });
}

absl::Status RequireLists(const modelc_buffer* inputs, size_t input_count,
                          const modelc_buffer* outputs, size_t output_count) {
  if (input_count > 0) RETURN_IF_ERROR(Require(inputs, "inputs"));
  return output_count > 0 ? Require(outputs, "outputs") : absl::OkStatus();
}

// How much of a tensor an input uses.
size_t UsedBytes(const RunSizes* sizes, int input, size_t bytes) {
  if (sizes == nullptr || !IsOpen(sizes->variant().inputs(input))) return bytes;
  return std::min<size_t>(bytes, *sizes->BytesOf(sizes->variant().inputs(input)));
}

absl::Status PointAt(modelc_context& context, bool are_outputs, modelc_tensor* const* tensors,
                     size_t count) {
  const DeviceTraits& device = context.device;
  std::vector<modelc_buffer>& buffers = are_outputs ? context.outputs : context.inputs;
  if (count != buffers.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the model has ", buffers.size(),
                                                   are_outputs ? " output(s)" : " input(s)",
                                                   ", but got ", count, " tensor(s)"));
  }
  for (size_t i = 0; i < count; ++i) {
    if (are_outputs && tensors && !tensors[i] && context.has_open_ports) {
      buffers[i] = kHeld;
      continue;
    }
    RETURN_IF_ERROR(Require(tensors ? tensors[i] : nullptr, "a tensor"));
    const DeviceTraits home = tensors[i]->model->device().traits();
    if (home.has_own_memory != device.has_own_memory || home.emulated != device.emulated ||
        home.ordinal != device.ordinal) {
      return absl::InvalidArgumentError("a tensor is on another device than the context's model");
    }
    if (tensors[i]->is_lent) RETURN_IF_ERROR(tensors[i]->model->device().Synchronize());
    buffers[i] = {tensors[i]->memory.get(), tensors[i]->bytes};
    if (!are_outputs)
      buffers[i].bytes = UsedBytes(context.context->input_sizes(), i, buffers[i].bytes);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace modelc

using modelc::Exclusively;
using modelc::Guarded;
using modelc::Require;

modelc_error* modelc_context_create(const modelc_model* model,
                                    const modelc_context_options* options,
                                    modelc_context** context) {
  return Guarded([&] {
    RETURN_IF_ERROR(Require(context, "context"));
    *context = nullptr;
    RETURN_IF_ERROR(Require(model, "model"));
    constexpr size_t kLeastBytes = offsetof(modelc_context_options, threads) + sizeof(int32_t);
    ASSIGN_OR_RETURN(const modelc_context_options read,
                     modelc::ReadOptions(options, kLeastBytes, "modelc_context_options"));
    ASSIGN_OR_RETURN(auto created,
                     modelc::Context::Create(model->model, {.threads = read.threads}));
    *context = new modelc_context{.context = std::move(created),
                                  .device = model->model->device().traits(),
                                  .has_open_ports = !model->dimension_names.empty(),
                                  .inputs = std::vector<modelc_buffer>(model->inputs[0].size()),
                                  .outputs = std::vector<modelc_buffer>(model->outputs[0].size())};
    return absl::OkStatus();
  });
}

void modelc_context_release(modelc_context* context) { delete context; }

modelc_error* modelc_context_select_variant(modelc_context* context, size_t variant) {
  return Exclusively(context, [&] {
    return context->context->SelectVariant(variant == MODELC_ANY_VARIANT ? std::nullopt
                                                                         : std::optional(variant));
  });
}

modelc_error* modelc_context_set_input_shapes(modelc_context* context, const modelc_shape* inputs,
                                              size_t input_count) {
  return Exclusively(context, [&] {
    context->context->ForgetInputShapes();
    RETURN_IF_ERROR(modelc::ReadShapes(inputs, input_count, context->shapes));
    return context->context->SetInputShapes(context->shapes);
  });
}

modelc_error* modelc_context_set_seed(modelc_context* context, uint64_t seed) {
  return Exclusively(context, [&] {
    context->context->set_seed(seed);
    return absl::OkStatus();
  });
}

modelc_error* modelc_context_output(modelc_context* context, size_t index, modelc_shape* shape,
                                    modelc_buffer* buffer) {
  return Exclusively(context, [&] {
    ASSIGN_OR_RETURN(const modelc::Context::Output output, context->context->GetOutput(index));
    if (shape != nullptr) *shape = {output.shape.size(), output.shape.data()};
    if (buffer != nullptr) *buffer = output.buffer;
    return absl::OkStatus();
  });
}

modelc_error* modelc_context_join(modelc_context* context, modelc_job* job, size_t device) {
  return Exclusively(context, [&] {
    RETURN_IF_ERROR(Require(job, "job"));
    if (device >= job->devices.size() || job->devices[device] == nullptr)
      return absl::InvalidArgumentError(
          absl::StrCat("the job has no device ", device, " in this process"));
    // Runs that were submitted use the old one until Join has waited for them.
    const auto old = std::exchange(context->joined, job->devices[device]);
    return context->context->Join(context->joined.get());
  });
}

modelc_error* modelc_context_run(modelc_context* context, const modelc_buffer* inputs,
                                 size_t input_count, const modelc_buffer* outputs,
                                 size_t output_count) {
  return Exclusively(context, [&] {
    RETURN_IF_ERROR(modelc::RequireLists(inputs, input_count, outputs, output_count));
    return context->context->Run({inputs, input_count}, {outputs, output_count});
  });
}

modelc_error* modelc_context_run_tensors(modelc_context* context, modelc_tensor* const* inputs,
                                         size_t input_count, modelc_tensor* const* outputs,
                                         size_t output_count) {
  return Exclusively(context, [&] {
    RETURN_IF_ERROR(modelc::PointAt(*context, /*are_outputs=*/false, inputs, input_count));
    RETURN_IF_ERROR(modelc::PointAt(*context, /*are_outputs=*/true, outputs, output_count));
    return context->context->RunOnDevice(context->inputs, context->outputs);
  });
}

modelc_error* modelc_context_run_device(modelc_context* context, const modelc_buffer* inputs,
                                        size_t input_count, const modelc_buffer* outputs,
                                        size_t output_count, void* stream) {
  return Exclusively(context, [&] {
    RETURN_IF_ERROR(modelc::RequireLists(inputs, input_count, outputs, output_count));
    return context->context->RunOnDevice({inputs, input_count}, {outputs, output_count}, nullptr,
                                         stream);
  });
}

modelc_error* modelc_context_submit(modelc_context* context, const modelc_buffer* inputs,
                                    size_t input_count, const modelc_buffer* outputs,
                                    size_t output_count, void* stream, modelc_event** event) {
  if (event != nullptr) *event = nullptr;
  return Exclusively(context, [&] {
    RETURN_IF_ERROR(Require(event, "event"));
    RETURN_IF_ERROR(modelc::RequireLists(inputs, input_count, outputs, output_count));
    auto handle = std::make_unique<modelc_event>();
    ASSIGN_OR_RETURN(handle->event, context->context->Submit({inputs, input_count},
                                                             {outputs, output_count}, stream));
    *event = handle.release();
    return absl::OkStatus();
  });
}

void modelc_context_cancel(modelc_context* context) {
  if (context) context->context->interrupt().set_requested(true);
}

void modelc_context_withdraw_cancel(modelc_context* context) {
  if (context) context->context->interrupt().set_requested(false);
}

void modelc_context_set_deadline(modelc_context* context, int64_t nanoseconds) {
  if (context == nullptr) return;
  using Clock = modelc::Interrupt::Clock;
  const Clock::time_point now = Clock::now();
  context->context->interrupt().set_deadline(
      now + std::clamp(Clock::duration(std::chrono::nanoseconds(nanoseconds)),
                       Clock::duration::zero(), Clock::time_point::max() - now));
}
