"""A compiled model, and calling it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np

from modelc import _native
from modelc._arrays import (
    Array,
    ArrayLike,
    Buffer,
    Operand,
    Shape,
    as_input,
    as_output,
    describe,
    dtype_called,
    host_tensor,
    memory_of,
)
from modelc._errors import InputError, UsageError
from modelc._options import StrPath, as_seed, checked, encoded
from modelc._profile import KernelTime, Profile

T = TypeVar("T")
# In the model's order, or by name.
Inputs: TypeAlias = Sequence[ArrayLike] | Mapping[str, ArrayLike]


@dataclass(frozen=True, slots=True)
class Port:
    """An input or an output."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    """An open dimension is its name, or a formula such as "2*tokens + 1"."""
    donated_to: int | None = None
    """For a donated input, the index of the output that may take its memory."""
    bounded: bool = False
    """Whether this output's size depends on data, so that `shape` is only a bound."""
    depends_on_data: bool = False
    """Whether this output has open dimensions that the inputs' shapes do not decide."""

    def __str__(self) -> str:
        return f"{self.name}: {'at most ' * self.bounded}{describe(self.dtype, self.shape)}"


@dataclass(frozen=True, slots=True)
class Weight:
    """A weight, as the model's own file has it."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    refusal: str | None
    """Why the option `weights` cannot replace it, or None if it can."""


class Variant:
    """The model's signature for one set of input shapes."""

    def __init__(
        self, index: int, name: str, inputs: "list[_native.Port]", outputs: "list[_native.Port]"
    ) -> None:
        self.name = name
        self.inputs = tuple(Port(n, dtype_called(t), tuple(s), to) for n, t, s, to, *_ in inputs)
        # The model's own outputs are followed by those that hold the shapes of bounded ones.
        self._all_outputs = tuple(
            Port(n, dtype_called(t), tuple(s), bounded=link is not None, depends_on_data=is_late)
            for n, t, s, _, link, is_late in outputs
        )
        self._shape_from = {i: link for i, (*_, link, _) in enumerate(outputs) if link is not None}
        self.outputs = self._all_outputs[: min(self._shape_from.values(), default=None)]
        self._index = index
        self._open_count = sum(isinstance(size, str) for p in self.inputs for size in p.shape)
        self._positions = {port.name: i for i, port in enumerate(self.outputs)}

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.outputs))})"

    def __repr__(self) -> str:
        return f"<modelc.Variant {self.name}{self}>"


class Outputs(tuple[T, ...]):
    """A tuple of results, which their names index too."""

    _positions: Mapping[str, int]

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> T: ...
    @overload
    def __getitem__(self, key: slice, /) -> tuple[T, ...]: ...
    def __getitem__(self, key: SupportsIndex | str | slice, /) -> T | tuple[T, ...]:
        return tuple.__getitem__(self, self._positions[key] if isinstance(key, str) else key)


def _outputs(variant: Variant, values: Iterable[T]) -> Outputs[T]:
    outputs = Outputs(values)
    outputs._positions = variant._positions
    return outputs


class MemoryUse(NamedTuple):
    live_bytes: int
    peak_bytes: int


def split(inputs: Inputs) -> tuple[Sequence[ArrayLike], Mapping[str, ArrayLike]]:
    """Those by position, and those by name."""
    if isinstance(inputs, Mapping):
        return (), inputs
    if not isinstance(inputs, Sequence):
        raise UsageError(f"expected a list or a dict of arrays, but got a {type(inputs).__name__}")
    return inputs, {}


def _arrange(
    kind: str, ports: Sequence[Port], values: Sequence[T], named: Mapping[str, T]
) -> Sequence[T]:
    """As with --input, those without a name take the places that are left."""
    if not named and len(values) == len(ports):
        return values
    names = [port.name for port in ports]
    for name in named:
        if name not in names:
            known = ", ".join(names) or "none"
            raise InputError(f"there is no {kind} '{name}': the {kind}s are {known}")
    left = [name for name in names if name not in named]
    if len(values) != len(left):
        given = len(values) + len(named)
        lacking = f": '{left[len(values)]}' is missing" if given < len(names) else ""
        raise InputError(f"the model has {len(names)} {kind}(s), but {given} were given{lacking}")
    rest = iter(values)
    return [named[name] if name in named else next(rest) for name in names]


def _admits(port: Port, shape: Shape) -> bool:
    return shape == port.shape or (
        len(shape) == len(port.shape)
        and all(
            own == size or isinstance(own, str) for own, size in zip(port.shape, shape, strict=True)
        )
    )


def _shapes_of(variant: Variant, inputs: Sequence[Operand]) -> list[Shape]:
    """As the native module takes them."""
    return [operand.shape for operand in inputs] if variant._open_count else []


def _mismatch(kind: str, ports: Sequence[Port], operands: Sequence[Operand]) -> str | None:
    for port, operand in zip(ports, operands, strict=True):
        if not _admits(port, operand.shape) or operand.dtype != port.dtype:
            wanted, got = describe(port.dtype, port.shape), describe(operand.dtype, operand.shape)
            return f"{kind} '{port.name}' is {wanted}, but the array is {got}"
    return None


class Model:
    """What modelc.compile and modelc.load return. Any number of threads may call it at once.

    The device is opened by the first run, so a model can be compiled and saved for another machine.
    """

    def __init__(self, executable: _native.Executable) -> None:
        self._executable = executable
        self.target, self.arch, self.precision = executable.target()
        self.variants = tuple(Variant(i, *s) for i, s in enumerate(executable.signatures()))
        self.inputs, self.outputs = self.variants[0].inputs, self.variants[0].outputs
        # Fixed sizes have the better kernels, so they are tried first.
        self._by_preference = sorted(self.variants, key=lambda variant: variant._open_count)
        self._labels = [f"input '{port.name}'" for port in self.inputs]

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Outputs[Array]:
        """Runs the model, and returns new NumPy arrays. No input changes, donated or not."""
        variant, operands = self._bind(inputs, named)
        shapes, ports = _shapes_of(variant, operands), variant._all_outputs
        arrays: list[Any] = [
            None if port.depends_on_data else np.empty(shape, port.dtype)
            for port, shape in zip(ports, self._output_shapes(variant, shapes), strict=True)
        ]
        late = self._executable.run(variant._index, shapes, list(map(memory_of, operands)), arrays)
        if late:
            places = (index for index, port in enumerate(ports) if port.depends_on_data)
            for index, (shape, memory) in zip(places, late, strict=True):
                span = memory.export("u8", [memory.size])
                arrays[index] = np.ndarray(shape, ports[index].dtype, span)
        for index, source in variant._shape_from.items():
            shape = arrays[source].tolist()
            arrays[index] = arrays[index].ravel()[: math.prod(shape)].reshape(shape)
        return _outputs(variant, arrays[: len(variant.outputs)])

    def on_device(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Outputs[Buffer]:
        """Runs the model, and leaves the results on the device.

        A Buffer that is given for a donated input is closed, and its memory becomes the output's.
        """
        variant, operands = self._bind(inputs, named)
        results = self._executable.run_on_device(
            variant._index, _shapes_of(variant, operands), list(map(memory_of, operands))
        )
        buffers = [
            Buffer(memory, port.dtype, tuple(shape))
            for port, (shape, memory) in zip(variant._all_outputs, results, strict=True)
        ]
        for index, source in variant._shape_from.items():
            dtype, shape = buffers[index].dtype, tuple(buffers[source].numpy().tolist())
            _, memory = results[index]
            memory.truncate(math.prod(shape) * dtype.itemsize)
            buffers[index] = Buffer(memory, dtype, shape)
        return _outputs(variant, buffers[: len(variant.outputs)])

    def run_into(self, outputs: Inputs, /, *inputs: ArrayLike, **named: ArrayLike) -> None:
        """Runs the model, and writes the results to the given arrays or buffers.

        An output may be the very array of the input that is donated to it, which is then updated
        in place. Otherwise it may overlap no other.
        """
        variant, operands = self._bind(inputs, named)
        shapes, ports = _shapes_of(variant, operands), variant.outputs
        for port in ports:
            if port.bounded or port.depends_on_data:
                raise UsageError(
                    f"the size of output '{port.name}' depends on data: call the model"
                )
        if shapes:
            sized = zip(ports, self._output_shapes(variant, shapes), strict=True)
            ports = tuple(Port(port.name, port.dtype, tuple(shape)) for port, shape in sized)
        given = _arrange("output", ports, *split(outputs))
        results = [as_output(v, f"output '{p.name}'") for p, v in zip(ports, given, strict=True)]
        if fault := _mismatch("output", ports, results):
            raise InputError(fault)
        self._executable.run(
            variant._index, shapes, list(map(memory_of, operands)), list(map(memory_of, results))
        )

    def buffer(self, value: ArrayLike) -> Buffer:
        """A copy of an array on the model's device. It serves other models on that device too."""
        _, name, shape, array = host_tensor("", value)
        return Buffer(self._executable.upload(array), dtype_called(name), tuple(shape))

    def profile(
        self,
        inputs: Inputs | None = None,
        *,
        runs: int | None = None,
        report: StrPath | None = None,
        trace: StrPath | None = None,
    ) -> Profile:
        """Times each kernel as `modelc profile` does, and can write its HTML report and its trace.

        Without `inputs`, they are seeded random numbers. On tpu, the times are simulated.
        """
        variant, tensors = self.variants[0], None
        if inputs is not None:
            variant, operands = self._bind(*split(inputs))
            tensors = [host_tensor("", operand) for operand in operands]
        elif variant._open_count:
            raise UsageError("the model has open dimensions, so profiling it needs `inputs`")
        given = {"runs": runs, "report": report, "trace": trace}
        options = checked(given, given.keys())
        table, seconds, cycles, rows = self._executable.profile(variant._index, options, tensors)
        kernels = tuple(KernelTime(row[0], tuple(row[1]), *row[2:]) for row in rows)
        return Profile(seconds, cycles, kernels, table)

    @property
    def seed(self) -> int:
        """What its random operators draw from. Runs with one seed give the same results."""
        return self._executable.seed()

    @seed.setter
    def seed(self, seed: int) -> None:
        self._executable.set_seed(as_seed("seed", seed))

    @property
    def weights(self) -> tuple[Weight, ...]:
        return tuple(
            Weight(name, dtype_called(dtype), tuple(shape), refusal or None)
            for name, dtype, shape, refusal in self._executable.weights()
        )

    @property
    def memory(self) -> MemoryUse:
        """What the model's buffers and temporaries hold on its device, without the weights."""
        return MemoryUse(*self._executable.memory_use())

    def save(self, path: StrPath) -> None:
        """Writes an .mcx artifact, which is either whole or not there."""
        self._executable.save(encoded(path))

    def to_bytes(self) -> bytes:
        return self._executable.to_bytes()

    @property
    def closed(self) -> bool:
        return self._executable.closed

    def close(self) -> None:
        """Frees its threads and memory, once runs in progress end. Buffers stay valid."""
        self._executable.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<modelc.Model for {self.target} {self.arch}: {self.variants[0]}>"

    def _output_shapes(self, variant: Variant, shapes: list[Shape]) -> Sequence[Any]:
        """Those of outputs that depend on data are of no use."""
        if shapes:
            return self._executable.output_shapes(variant._index, shapes)
        return [port.shape for port in variant._all_outputs]

    def _bind(
        self, values: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
    ) -> tuple[Variant, list[Operand]]:
        values = _arrange("input", self.inputs, values, named)
        operands = [
            as_input(value, label, port.dtype)
            for value, label, port in zip(values, self._labels, self.inputs, strict=True)
        ]
        faults = []
        for variant in self._by_preference:
            fault = _mismatch("input", variant.inputs, operands)
            if fault is None:
                return variant, operands
            faults.append(f"in {variant.name}, {fault}" if len(self.variants) > 1 else fault)
        raise InputError("; ".join(faults))
