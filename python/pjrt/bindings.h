// What Python needs of the plugin besides the PJRT API. python/modelc/jax.py wraps it.

#ifndef MODELC_PYTHON_PJRT_BINDINGS_H_
#define MODELC_PYTHON_PJRT_BINDINGS_H_

#include "nanobind/nanobind.h"

namespace modelc::pjrt {

void BindRecording(nanobind::module_& module);

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_BINDINGS_H_
