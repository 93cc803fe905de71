// Memory to and from Python, by the buffer protocol and by DLPack, without copies.

#ifndef MODELC_PYTHON_NATIVE_ARRAYS_H_
#define MODELC_PYTHON_NATIVE_ARRAYS_H_

#include <string>

#include "api/memory.h"
#include "python/native/glue.h"
#include "runtime/tensor_spec.h"

namespace modelc::python {

using api::Memory;
using api::Place;
using api::PlaceOf;

// The class _native.Memory.
using MemoryHandle = Closable<Memory>;

enum class Access : uint8_t { kRead, kWrite };

// Of a _native.Memory, or of a row-major array. Destroy the result while holding the GIL.
Memory Borrow(nb::handle array, Access access);

// The inverse of NameOf.
DType DTypeCalled(const std::string& name);

void BindArrays(nb::module_& module);

}  // namespace modelc::python

#endif  // MODELC_PYTHON_NATIVE_ARRAYS_H_
