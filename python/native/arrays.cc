#include "python/native/arrays.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "backends/cuda/device/cuda_device.h"
#include "nanobind/ndarray.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "runtime/status_macros.h"

namespace modelc::python {
namespace {

nb::dlpack::dtype DlpackType(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const nb::dlpack::dtype_code code = dtype == DType::kBool   ? Bool
                                      : dtype == DType::kBF16 ? Bfloat
                                      : IsComplex(dtype)      ? Complex
                                      : IsFloat(dtype)        ? Float
                                      : IsUnsigned(dtype)     ? UInt
                                                              : Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DType FindDType(auto matches, const std::string& description) {
  const DType* found = std::ranges::find_if(kAllDTypes, matches);
  if (found == std::end(kAllDTypes)) {
    Raise(absl::InvalidArgumentError("modelc lacks the element type " + description));
  }
  return *found;
}

// The bytes from its lowest element to its highest, its element type, its shape, its strides in
// bytes, where among those bytes its first element is, and whether a GPU's kernels can take it.
template <typename... Options>
nb::tuple Describe(const nb::ndarray<Options...>& array) {
  const DType dtype = FindDType(
      [&](DType each) { return DlpackType(each) == array.dtype(); },
      absl::StrFormat("of DLPack's code %d with %d bits", array.dtype().code, array.dtype().bits));
  std::vector<int64_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), strides = shape;
  int64_t below = 0, above = SizeOf(dtype), dense = SizeOf(dtype);
  bool is_row_major = true;
  for (size_t dim = shape.size(); dim-- > 0; dense *= shape[dim]) {
    strides[dim] = array.stride(dim) * SizeOf(dtype);
    (strides[dim] < 0 ? below : above) += std::abs(strides[dim]) * (shape[dim] - 1);
    is_row_major &= shape[dim] == 1 || strides[dim] == dense;
  }
  if (dense == 0) {
    below = above = 0;
    is_row_major = true;
  }

  const bool on_gpu = array.device_type() == nb::device::cuda::value;
  if (on_gpu ? array.device_id() != 0
             : array.device_type() != nb::device::cpu::value &&
                   array.device_type() != nb::device::cuda_host::value) {
    Raise(absl::InvalidArgumentError("it is neither on the host nor on the first CUDA GPU"));
  }
  char* start = const_cast<char*>(static_cast<const char*>(array.data())) - below;
  const Memory memory{.data = {std::make_shared<nb::ndarray<Options...>>(array), start},
                      .bytes = static_cast<size_t>(below + above),
                      .place = on_gpu ? Place::kGpu : Place::kHost,
                      .writable = !nb::ndarray<Options...>::ReadOnly};
  const bool is_aligned = dense == 0 || reinterpret_cast<uintptr_t>(start) % cuda::kAlignment == 0;
  return nb::make_tuple(MemoryHandle{memory}, NameOf(dtype), shape, strides, below,
                        is_row_major && is_aligned);
}

nb::tuple FromDlpack(nb::handle capsule) {
  if (nb::ndarray<> array; nb::try_cast(capsule, array, false)) return Describe(array);
  if (nb::ndarray<nb::ro> array; nb::try_cast(capsule, array, false)) return Describe(array);
  Raise(absl::InvalidArgumentError("__dlpack__ gave no DLPack capsule"));
}

// An object with DLPack's two methods and, on the host, the buffer protocol.
nb::object Export(const MemoryHandle& handle, const std::string& dtype,
                  const std::vector<size_t>& shape) {
  const Memory memory = handle.Get("buffer");
  if (memory.place == Place::kEmulatedGpu) {
    throw nb::buffer_error("no other library can reach an emulated GPU's memory: use numpy()");
  }
  if (memory.place == Place::kGpu && memory.is_lent) {
    CheckWithoutGil([&] { return memory.WaitForBorrowers(); });
    *memory.is_lent = true;
  }
  alignas(format::kBufferAlignment) static char nothing;  // Consumers expect an address.
  auto as = [&]<typename... Options>() {
    return nb::cast(nb::ndarray<nb::array_api, Options...>(
        memory.data ? memory.data.get() : &nothing, shape.size(), shape.data(),
        nb::cast(MemoryHandle{memory}), nullptr, DlpackType(DTypeCalled(dtype)),
        memory.place == Place::kGpu ? nb::device::cuda::value : nb::device::cpu::value));
  };
  return memory.writable ? as.template operator()<>() : as.template operator()<nb::ro>();
}

void Truncate(MemoryHandle& handle, size_t bytes) {
  Memory memory = handle.Get("buffer");
  if (bytes > memory.bytes) Raise(absl::InternalError("an output exceeds its bound"));
  memory.bytes = bytes;
  handle.value = memory;
}

void Read(const MemoryHandle& handle, nb::handle array) {
  const Memory source = handle.Get("buffer"), destination = Borrow(array, Access::kWrite);
  const size_t bytes = std::min(source.bytes, destination.bytes);
  CheckWithoutGil([&] {
    // Only on a GPU is another library's memory read in this way.
    if (!source.home) return cuda::ReadFromGpu(source.data.get(), destination.data.get(), bytes);
    RETURN_IF_ERROR(source.WaitForBorrowers());
    return source.home->device().Read(source.data.get(), destination.data.get(), bytes);
  });
}

}  // namespace

Memory Borrow(nb::handle array, Access access) {
  if (nb::isinstance<MemoryHandle>(array)) {
    Memory memory = nb::cast<const MemoryHandle&>(array).Get("buffer");
    if (access == Access::kWrite && !memory.writable) {
      Raise(absl::InvalidArgumentError("the array for an output is read-only"));
    }
    return memory;
  }
  // With no request for a format, NumPy also lends the types that have none, such as bfloat16.
  struct Loan {
    ~Loan() { PyBuffer_Release(&view); }
    Py_buffer view{};
  };
  const auto loan = std::make_shared<Loan>();
  const int request = access == Access::kWrite ? PyBUF_WRITABLE : PyBUF_SIMPLE;
  if (PyObject_GetBuffer(array.ptr(), &loan->view, request) != 0) throw nb::python_error();
  return {{loan, static_cast<char*>(loan->view.buf)}, static_cast<size_t>(loan->view.len)};
}

DType DTypeCalled(const std::string& name) {
  return FindDType([&](DType each) { return name == NameOf(each); }, name);
}

void BindArrays(nb::module_& module) {
  MemoryHandle::Bind(module, "Memory")
      .def_prop_ro("size", [](const MemoryHandle& self) { return self.Get("buffer").bytes; })
      .def("truncate", Truncate)
      .def("export", Export)
      .def("read", Read);
  module.def("from_dlpack", FromDlpack);
}

}  // namespace modelc::python
