// The API's options, from the dict that modelc._options.checked makes of a caller's keywords.
//
// In that, text is bytes, sizes are lists of ints, and an option that was not given has no entry.

#ifndef MODELC_PYTHON_NATIVE_OPTIONS_H_
#define MODELC_PYTHON_NATIVE_OPTIONS_H_

#include "api/options.h"
#include "python/native/glue.h"

namespace modelc::python {

api::CompileOptions CompileOptionsOf(const nb::dict& keywords);
api::RunOptions RunOptionsOf(const nb::dict& keywords);
api::ProfileOptions ProfileOptionsOf(const nb::dict& keywords);

}  // namespace modelc::python

#endif  // MODELC_PYTHON_NATIVE_OPTIONS_H_
