// The C API of modelc.h for C++17: handles that release themselves, and errors as exceptions.
//
// The rules are that header's. Each class moves but does not copy, and its `get` gives the C handle
// for any function that is not wrapped here: `modelc::Check(modelc_...(model.get(), ...))`.

#ifndef MODELC_RUNTIME_MODELC_HPP_
#define MODELC_RUNTIME_MODELC_HPP_

#include <chrono>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "modelc.h"

namespace modelc {
inline namespace host {  // The runtime has classes of these names too.

class Error : public std::runtime_error {
 public:
  Error(modelc_code code, const char* message) : std::runtime_error(message), code_(code) {}

  modelc_code code() const { return code_; }

 private:
  modelc_code code_;
};

template <typename T, void (*kRelease)(T*)>
class Handle {
 public:
  explicit Handle(T* handle = nullptr) : handle_(handle) {}

  T* get() const { return handle_.get(); }

 private:
  struct Release {
    void operator()(T* handle) const { kRelease(handle); }
  };
  std::unique_ptr<T, Release> handle_;
};

// Releases the error, if there is one, and throws it.
inline void Check(modelc_error* error) {
  const Handle<modelc_error, modelc_error_release> owner(error);
  if (error != nullptr) throw Error(modelc_error_code(error), modelc_error_message(error));
}

// The memory of a vector, an array or a span. A constant one may only be an input.
template <typename Range>
modelc_buffer Buffer(Range& values) {
  return {const_cast<void*>(static_cast<const void*>(std::data(values))),
          std::size(values) * sizeof(*std::data(values))};
}

// In place of an output's buffer: the context holds that output. See Context::OutputBuffer.
inline constexpr modelc_buffer kHeld = {nullptr, MODELC_HELD};

using Shape = std::vector<int64_t>;

// An argument that is a list in braces, or a vector or an array.
template <typename T>
class List {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  List(std::initializer_list<T> items) : List(items.begin(), items.size()) {}
  template <typename Range, typename = std::enable_if_t<std::is_convertible_v<
                                decltype(std::data(std::declval<const Range&>())), const T*>>>
  List(const Range& items) : List(std::data(items), std::size(items)) {}
  // NOLINTEND(google-explicit-constructor)

  const T* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  List(const T* data, size_t size) : data_(data), size_(size) {}

  const T* data_;
  size_t size_;
};

class Model : public Handle<modelc_model, modelc_model_release> {
 public:
  using Handle::Handle;

  static Model Load(const std::string& path, const modelc_load_options* options = nullptr) {
    modelc_model* model = nullptr;
    Check(modelc_model_load_with_options(path.c_str(), options, &model));
    return Model(model);
  }

  // A model that is linked into the program. `load` is the NAME_load of its header.
  static Model Load(modelc_error* (*load)(const modelc_load_options*, modelc_model**),
                    const modelc_load_options* options = nullptr) {
    modelc_model* model = nullptr;
    Check(load(options, &model));
    return Model(model);
  }

  size_t input_count() const { return modelc_model_input_count(get()); }
  size_t output_count() const { return modelc_model_output_count(get()); }
  const modelc_port& input(size_t index, size_t variant = 0) const {
    return Found(modelc_variant_input(get(), variant, index));
  }
  const modelc_port& output(size_t index, size_t variant = 0) const {
    return Found(modelc_variant_output(get(), variant, index));
  }
  size_t weight_count() const { return modelc_model_weight_count(get()); }
  const modelc_weight& weight(size_t index) const {
    const modelc_weight* weight = modelc_model_weight(get(), index);
    if (weight == nullptr) throw Error(MODELC_INVALID_ARGUMENT, "the model has no such weight");
    return *weight;
  }
  modelc_memory memory() const { return modelc_model_memory(get()); }

 private:
  static const modelc_port& Found(const modelc_port* port) {
    if (port == nullptr) throw Error(MODELC_INVALID_ARGUMENT, "the model has no such port");
    return *port;
  }
};

class Tensor : public Handle<modelc_tensor, modelc_tensor_release> {
 public:
  // Its contents are unspecified.
  Tensor(const Model& model, size_t bytes) : Tensor(model, modelc_buffer{nullptr, bytes}) {}
  Tensor(const Model& model, modelc_buffer contents) : Handle(Create(model, contents)) {}

  void Read(modelc_buffer to) const { Check(modelc_tensor_read(get(), to.data, to.bytes)); }
  void Write(modelc_buffer from) { Check(modelc_tensor_write(get(), from.data, from.bytes)); }

 private:
  static modelc_tensor* Create(const Model& model, modelc_buffer contents) {
    modelc_tensor* tensor = nullptr;
    Check(modelc_tensor_create(model.get(), contents.data, contents.bytes, &tensor));
    return tensor;
  }
};

class Event : public Handle<modelc_event, modelc_event_release> {
 public:
  using Handle::Handle;

  bool IsReady() const { return modelc_event_is_ready(get()) != 0; }
  // Throws the run's error.
  void Wait() const { Check(modelc_event_wait(get())); }
};

class Context : public Handle<modelc_context, modelc_context_release> {
 public:
  // 0 threads means one for each available CPU.
  explicit Context(const Model& model, int32_t threads = 0) : Handle(Create(model, threads)) {}

  void SelectVariant(size_t variant) { Check(modelc_context_select_variant(get(), variant)); }
  void SetSeed(uint64_t seed) { Check(modelc_context_set_seed(get(), seed)); }
  void SetInputShapes(const std::vector<Shape>& shapes) {
    std::vector<modelc_shape> list;
    list.reserve(shapes.size());
    for (const Shape& shape : shapes) list.push_back({shape.size(), shape.data()});
    Check(modelc_context_set_input_shapes(get(), list.data(), list.size()));
  }

  // Of the last run, or of the next one if shapes were set since.
  Shape OutputShape(size_t index) {
    modelc_shape shape = {};
    Check(modelc_context_output(get(), index, &shape, nullptr));
    return {shape.sizes, shape.sizes + shape.rank};
  }
  modelc_buffer OutputBuffer(size_t index) {
    modelc_buffer buffer = {};
    Check(modelc_context_output(get(), index, nullptr, &buffer));
    return buffer;
  }

  void Run(List<modelc_buffer> inputs, List<modelc_buffer> outputs) {
    Check(modelc_context_run(get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
  }
  void RunTensors(List<modelc_tensor*> inputs, List<modelc_tensor*> outputs) {
    Check(modelc_context_run_tensors(get(), inputs.data(), inputs.size(), outputs.data(),
                                     outputs.size()));
  }
  Event Submit(List<modelc_buffer> inputs, List<modelc_buffer> outputs, void* stream = nullptr) {
    modelc_event* event = nullptr;
    Check(modelc_context_submit(get(), inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                                stream, &event));
    return Event(event);
  }

  // Any thread may call these. nanoseconds::max() removes the deadline.
  void Cancel() { modelc_context_cancel(get()); }
  void WithdrawCancel() { modelc_context_withdraw_cancel(get()); }
  void SetDeadline(std::chrono::nanoseconds from_now) {
    modelc_context_set_deadline(get(), from_now.count());
  }

 private:
  static modelc_context* Create(const Model& model, int32_t threads) {
    const modelc_context_options options = {sizeof(options), threads};
    modelc_context* context = nullptr;
    Check(modelc_context_create(model.get(), &options, &context));
    return context;
  }
};

}  // namespace host
}  // namespace modelc

#endif  // MODELC_RUNTIME_MODELC_HPP_
