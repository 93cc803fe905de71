"""Arrays from anywhere, as memory that a model can run on."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Sequence
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from modelc import _native
from modelc._errors import InputError, UsageError

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...


ArrayLike: TypeAlias = npt.ArrayLike | SupportsDLPack

# From NumPy's names to those of the native module and the command.
_NAMES = {
    "bool": "bool",
    "bfloat16": "bf16",
    **{f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"complex{bits}": f"c{bits}" for bits in (64, 128)},
}

_DLPACK_CUDA = 2
_DEFAULT_STREAM = 1


@functools.cache
def dtype_called(name: str) -> np.dtype[Any]:
    if name == "bf16":  # This teaches it to NumPy, but takes longer than all other imports.
        importlib.import_module("ml_dtypes")
    return np.dtype(next(long for long, short in _NAMES.items() if short == name))


def describe(dtype: np.dtype[Any], shape: Sequence[int | str]) -> str:
    """As in f32[1x3x224x224], or f32[batch, 128]."""
    separator = ", " if any(isinstance(size, str) for size in shape) else "x"
    return f"{_NAMES.get(dtype.name, dtype)}[{separator.join(map(str, shape))}]"


class Buffer:
    """A tensor on a model's device, which serves as an input without a transfer.

    Its memory is returned when it is closed or dropped, or, if a run or a DLPack view is still
    using it then, as soon as that ends.
    """

    __slots__ = ("_dtype", "_memory", "_shape")

    def __init__(self, memory: _native.Memory, dtype: np.dtype[Any], shape: Shape) -> None:
        """Use Model.buffer or Model.on_device instead."""
        self._memory, self._dtype, self._shape = memory, dtype, shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def closed(self) -> bool:
        return self._memory.closed

    def close(self) -> None:
        self._memory.close()

    def numpy(self) -> Array:
        """A copy in the host's memory."""
        array = np.empty(self._shape, self._dtype)
        self._memory.read(array)
        return array

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise UsageError("this copies the buffer: for a view, use numpy.from_dlpack")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        options.pop("stream", None)  # Runs have finished by the time that they return.
        return self._memory.export(_NAMES[self._dtype.name], self._shape).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, index = self._memory.export(_NAMES[self._dtype.name], self._shape).__dlpack_device__()
        return kind, index

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<modelc.Buffer {describe(self._dtype, self._shape)}{' closed' * self.closed}>"


Operand: TypeAlias = Array | Buffer


def is_instance(value: object, module: str, kind: str) -> bool:
    """Imports nothing: if the value is one of the module's objects, that is imported already."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _from_dlpack(value: Any) -> Operand:
    """A GPU's array that kernels cannot take as it lies gives a read-only copy on the host."""
    stream = {"stream": _DEFAULT_STREAM} if value.__dlpack_device__()[0] == _DLPACK_CUDA else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # It predates versions.
        capsule = value.__dlpack__(**stream)
    memory, name, shape, strides, offset, suits_a_gpu = _native.from_dlpack(capsule)
    if not stream:
        span = memory.export("u8", [memory.size])
    elif suits_a_gpu:
        return Buffer(memory, dtype_called(name), tuple(shape))
    else:
        span = Buffer(memory, dtype_called("u8"), (memory.size,)).numpy()
        span.flags.writeable = False
    return np.ndarray(shape, dtype_called(name), span, offset, strides)


def _view_of(value: Any, what: str, *, to_write: bool = False) -> Operand:
    """The array's own memory wherever that can be had, with whatever strides it has."""
    if type(value) is np.ndarray or isinstance(value, Buffer):
        return value
    try:
        if is_instance(value, "torch", "Tensor"):
            from modelc._torch_tensors import readable, writable

            return _from_dlpack(writable(value) if to_write else readable(value))
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return _from_dlpack(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"cannot use a {type(value).__name__} as {what}: {error}") from error


def _from_numbers(value: Any, dtype: np.dtype[Any], what: str) -> Operand:
    """They may be rounded to a float type. If they do not fit `dtype`, they keep their own."""
    array = np.asarray(_view_of(value, what))
    if array.dtype.kind not in "biufc" or (array.dtype.kind == "c" and dtype.kind != "c"):
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind not in "biu":
        fits = np.array_equal(np.isinf(converted), np.isinf(array))
    elif array.dtype.kind in "biu":
        fits = np.array_equal(converted, array)
    else:
        # NumPy makes floats of a list such as [2**63, 1] or [2**53 + 1, 1.0], and so rounds it.
        exact = np.array(value, object)
        with contextlib.suppress(OverflowError, ValueError):
            converted = exact.astype(dtype)
        fits = np.array_equal(converted.astype(object), exact)
    return converted if fits else array


def as_input(value: Any, what: str, dtype: np.dtype[Any] | None = None) -> Operand:
    """A row-major array, copied only if it was not one. Python's numbers take on `dtype`."""
    if dtype is not None and type(value) in (bool, int, float, complex, list, tuple):
        return _from_numbers(value, dtype, what)
    array = _view_of(value, what)
    if isinstance(array, Buffer):
        return array
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def as_output(value: Any, what: str) -> Operand:
    array = _view_of(value, what, to_write=True)
    if isinstance(array, Buffer):
        return array
    if not (hasattr(value, "__dlpack__") and array.flags.carray):
        raise InputError(f"the array for {what} must be writable, aligned and row-major")
    return array


def memory_of(operand: Operand) -> Array | _native.Memory:
    return operand._memory if isinstance(operand, Buffer) else operand


def host_tensor(name: str, value: Any) -> "_native.Tensor":
    what = f"input '{name}'" if name else "an input"
    array = np.asarray(as_input(value, what))
    if array.dtype.name not in _NAMES:
        raise InputError(f"{what} has the element type {array.dtype}, which modelc lacks")
    return name.encode(errors="surrogateescape"), _NAMES[array.dtype.name], array.shape, array
