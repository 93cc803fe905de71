#include "python/native/glue.h"

#include <unistd.h>

namespace modelc::python {
namespace {

const char* ExceptionFor(absl::StatusCode code) {
  switch (code) {
      // clang-format off
    case absl::StatusCode::kInvalidArgument: return "InputError";
    case absl::StatusCode::kNotFound: return "UsageError";
    case absl::StatusCode::kUnimplemented: return "UnsupportedError";
    case absl::StatusCode::kUnavailable: return "FileError";
    case absl::StatusCode::kDataLoss: return "ArtifactError";
    case absl::StatusCode::kFailedPrecondition: return "RejectedError";
    case absl::StatusCode::kResourceExhausted: return "OutOfMemoryError";
    default: return "Error";
      // clang-format on
  }
}

}  // namespace

GilRelease::~GilRelease() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Before 3.14, Python ends such a thread by unwinding it, which would free objects with no GIL.
    while (true) pause();
  }
}

nb::object Decode(std::string_view text, const char* errors) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), errors);
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

void Raise(const absl::Status& status) {
  const nb::object type = nb::module_::import_("modelc._errors").attr(ExceptionFor(status.code()));
  PyErr_SetObject(type.ptr(), Decode(std::string(status.message()), "backslashreplace").ptr());
  throw nb::python_error();
}

}  // namespace modelc::python
