// What all the bindings share: errors, text, the GIL, and objects that close.

#ifndef MODELC_PYTHON_NATIVE_GLUE_H_
#define MODELC_PYTHON_NATIVE_GLUE_H_

#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "nanobind/nanobind.h"

namespace modelc::python {

namespace nb = nanobind;

// Throws the exception of modelc._errors that goes with the status's code.
[[noreturn]] void Raise(const absl::Status& status);

inline void Check(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Unlike nanobind's, it survives a daemon thread's return while Python is exiting.
class GilRelease {
 public:
  ~GilRelease();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Lets other threads run meanwhile. `work` returns a Status or a StatusOr.
auto WithoutGil(auto work) -> decltype(work()) {
  const GilRelease release;
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

auto CheckWithoutGil(auto work) { return Check(WithoutGil(work)); }

// Names and paths need not be UTF-8. `errors` is as for bytes.decode.
nb::object Decode(std::string_view text, const char* errors = "surrogateescape");

inline std::string_view ViewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Only the GIL guards `value`, so work without it takes a copy, which outlives a close.
template <typename T>
struct Closable {
  T Get(const char* what) const {
    if (!value) Raise(absl::NotFoundError(std::string("the ") + what + " is closed"));
    return *value;
  }

  static nb::class_<Closable> Bind(nb::module_& module, const char* name) {
    return nb::class_<Closable>(module, name)
        .def("close", [](Closable& self) { std::exchange(self.value, std::nullopt); })
        .def_prop_ro("closed", [](const Closable& self) { return !self.value; });
  }

  std::optional<T> value;
};

}  // namespace modelc::python

#endif  // MODELC_PYTHON_NATIVE_GLUE_H_
