"""Arrays from anywhere, as memory that a model can run on."""

import functools
import importlib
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


def describe(dtype: np.dtype[Any], shape: Sequence[int]) -> str:
    """As in f32[1x3x224x224]."""
    return f"{_NAMES.get(dtype.name, dtype)}[{'x'.join(map(str, shape))}]"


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


def _from_dlpack(value: Any) -> Operand:
    if getattr(value, "requires_grad", False):
        value = value.detach()
    stream = {"stream": _DEFAULT_STREAM} if value.__dlpack_device__()[0] == _DLPACK_CUDA else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # It predates versions.
        capsule = value.__dlpack__(**stream)
    memory, name, shape, strides, offset = _native.from_dlpack(capsule)
    if stream:
        return Buffer(memory, dtype_called(name), tuple(shape))
    return np.ndarray(
        shape, dtype_called(name), memory.export("u8", [memory.size]), offset, strides
    )


def view_of(value: Any, what: str) -> Operand:
    """The array's own memory wherever that can be had, with whatever strides it has."""
    if type(value) is np.ndarray or isinstance(value, Buffer):
        return value
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return _from_dlpack(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"cannot use a {type(value).__name__} as {what}: {error}") from error


def _from_numbers(value: Any, dtype: np.dtype[Any], what: str) -> Operand:
    array = np.asarray(view_of(value, what))
    if array.dtype.kind not in "biufc":
        return array
    with np.errstate(all="ignore"):
        converted = (array if dtype.kind == "c" else array.real).astype(dtype)
    rounds = dtype.kind not in "biu" and (array.dtype.kind != "c" or dtype.kind == "c")
    return converted if rounds or np.array_equal(converted, array) else array


def as_input(value: Any, what: str, dtype: np.dtype[Any] | None = None) -> Operand:
    """A row-major array, copied only if it was not one. Python's numbers take on `dtype`."""
    if dtype is not None and type(value) in (bool, int, float, complex, list, tuple):
        return _from_numbers(value, dtype, what)
    array = view_of(value, what)
    if isinstance(array, Buffer):
        return array
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def as_output(value: Any, what: str) -> Operand:
    array = view_of(value, what)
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
