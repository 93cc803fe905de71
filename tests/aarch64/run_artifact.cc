// run_artifact ARTIFACT THREADS [guarded]: runs it once through the C API, with the command's exit
// statuses, and then between guard pages if asked.
//
// Standard input has the inputs, and standard output gets the outputs. Each is a line of numbers
// (its modelc_dtype, its bytes, then its shape), followed by its elements.

#include <cfenv>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <sstream>
#include <vector>

#include "backends/cpu/device/cpu_device.h"
#include "runtime/modelc.h"
#include "tests/differential/guard_pages.h"

// The other devices would triple the time of the cross build.
absl::StatusOr<std::unique_ptr<modelc::Device>> modelc::OpenDevice(const Artifact& artifact,
                                                                   const DeviceOptions&) {
  return cpu::OpenDevice(artifact, {});
}

namespace {

struct Tensor {
  std::vector<int64_t> shape;
  std::vector<char> bytes;
};

void Check(modelc_error* error) {
  if (error == nullptr) return;
  std::cerr << modelc_error_message(error) << '\n';
  std::_Exit(modelc_error_code(error) == MODELC_UNSUPPORTED ? 3 : 1);
}

std::vector<Tensor> ReadTensors() {
  std::vector<Tensor> tensors;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream numbers(line);
    int64_t dtype = 0, bytes = 0;
    numbers >> dtype >> bytes;
    tensors.push_back({{std::istream_iterator<int64_t>(numbers), {}}, std::vector<char>(bytes)});
    std::cin.read(tensors.back().bytes.data(), bytes);
  }
  return tensors;
}

void Write(const modelc::TensorSpec& spec, const Tensor& tensor) {
  std::cout << static_cast<int>(spec.dtype) << ' ' << spec.bytes();
  for (const int64_t size : spec.shape) std::cout << ' ' << size;
  (std::cout << '\n').write(tensor.bytes.data(), spec.bytes());
}

std::vector<modelc_buffer> BuffersOf(std::vector<Tensor>& tensors) {
  std::vector<modelc_buffer> buffers;
  buffers.reserve(tensors.size());
  for (Tensor& tensor : tensors) buffers.push_back({tensor.bytes.data(), tensor.bytes.size()});
  return buffers;
}

// The caller's floating-point environment must not reach the kernels, and must be kept.
void RunInOddEnvironment(modelc_context* context, std::vector<modelc_buffer> inputs,
                         std::vector<modelc_buffer> outputs) {
  std::fesetround(FE_UPWARD);
#ifdef __aarch64__
  constexpr uint64_t kFlushToZero = 1 << 24;
  __builtin_arm_wsr64("fpcr", __builtin_arm_rsr64("fpcr") | kFlushToZero);
#endif
  Check(modelc_context_run(context, inputs.data(), inputs.size(), outputs.data(), outputs.size()));
  if (std::fegetround() != FE_UPWARD) std::abort();
}

Tensor HeldOutput(modelc_context* context, size_t index) {
  modelc_shape shape = {};
  modelc_buffer buffer = {};
  Check(modelc_context_output(context, index, &shape, &buffer));
  const auto* data = static_cast<const char*>(buffer.data);
  return {{shape.sizes, shape.sizes + shape.rank}, {data, data + buffer.bytes}};
}

void RunGuarded(const char* path, const std::vector<Tensor>& inputs,
                const std::vector<Tensor>& outputs) {
  auto bytes = [](const std::vector<Tensor>& tensors) {
    std::vector<std::string_view> views;
    views.reserve(tensors.size());
    for (const Tensor& tensor : tensors)
      views.emplace_back(tensor.bytes.begin(), tensor.bytes.end());
    return views;
  };
  std::vector<std::vector<int64_t>> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.shape);
  const absl::Status status =
      RunBetweenGuardPages(*modelc::Artifact::Open(path), bytes(inputs), bytes(outputs), shapes);
  if (status.ok()) return;
  std::cerr << status.message() << '\n';
  std::_Exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) return 2;
  modelc_model* model = nullptr;
  Check(modelc_model_load(argv[1], &model));
  const modelc_context_options options = {sizeof(options), std::stoi(argv[2])};
  modelc_context* context = nullptr;
  Check(modelc_context_create(model, &options, &context));

  std::vector<Tensor> inputs = ReadTensors(), outputs(modelc_model_output_count(model));
  std::vector<modelc_shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back({input.shape.size(), input.shape.data()});
  size_t variant = 0;
  Check(modelc_model_find_variant(model, shapes.data(), shapes.size(), &variant));
  Check(modelc_context_select_variant(context, variant));
  Check(modelc_context_set_input_shapes(context, shapes.data(), shapes.size()));
  RunInOddEnvironment(context, BuffersOf(inputs), {outputs.size(), {nullptr, MODELC_HELD}});
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = HeldOutput(context, i);
  if (argc == 4) RunGuarded(argv[1], inputs, outputs);

  size_t own_outputs = outputs.size();  // The rest hold the real shapes of bounded ones.
  for (size_t i = 0; i < own_outputs; ++i) {
    const modelc_port& port = *modelc_variant_output(model, variant, i);
    const int64_t* shape = outputs[i].shape.data();
    if (port.shape_from >= 0) {
      shape = reinterpret_cast<const int64_t*>(outputs[port.shape_from].bytes.data());
      own_outputs = std::min<size_t>(own_outputs, port.shape_from);
    }
    Write({static_cast<modelc::DType>(port.dtype), {shape, shape + port.rank}}, outputs[i]);
  }
  modelc_context_release(context);
  modelc_model_release(model);
}
