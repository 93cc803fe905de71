// The module modelc._native. python/modelc/_native.pyi declares its types.

#include "python/pjrt/bindings.h"
#include "nanobind/nanobind.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "tools/cli/commands.h"

NB_MODULE(_native, module) {
  module.def("main", &modelc::cli::Main);
  modelc::pjrt::BindRecording(module);
}
