"""The configuration as Python objects, and as the text that the compiler reads and checks."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.interpreters import mlir

from modelc._errors import InputError

Rate = float | Mapping[int, float] | Callable[[jax.Array], jax.typing.ArrayLike]
Range = tuple[float | None, float | None]
Slots = dict[str, jax.Array]
Fields = Iterable[tuple[str, Any]]

_RATE, _STEP = jax.ShapeDtypeStruct((), jnp.float32), jax.ShapeDtypeStruct((), jnp.int32)


class _Enum(str):
    """Text without quotes."""


def text_of(fields: Fields, indent: str = "") -> str:
    """Protobuf's text format. A value that is a list is a message, and None is left out."""
    lines = []
    for name, value in fields:
        if value is None:
            continue
        if isinstance(value, list):
            lines.append(f"{indent}{name} {{\n{text_of(value, indent + '  ')}{indent}}}\n")
        elif isinstance(value, _Enum | numbers.Real):
            lines.append(f"{indent}{name}: {value}\n")
        elif isinstance(value, str):
            escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            lines.append(f'{indent}{name}: "{escaped}"\n')
        else:
            raise InputError(f"{name} cannot be a {type(value).__name__}")
    return "".join(lines)


def _stablehlo(function: Callable[..., Any], *arguments: jax.ShapeDtypeStruct) -> str:
    """Without the places in source files, which have no business in a stored configuration."""
    exported = jax.export.export(jax.jit(function, keep_unused=True), platforms=["tpu"])
    with mlir.make_ir_context():
        return str(exported(*arguments).mlir_module(serialized=False))


@dataclass(frozen=True)
class Optimizer:
    learning_rate: Rate | None = None
    """A number, rates by step that lines join, or a JAX function of the step."""
    _: KW_ONLY
    clip_gradient: Range | None = None
    clip_weight: Range | None = None

    def fields(self, width: int) -> Iterator[tuple[str, Any]]:
        yield type(self).__name__.lower(), list(self._own_fields(width))
        rate = self.learning_rate
        if callable(rate):
            function = _stablehlo(lambda step: jnp.asarray(rate(step), jnp.float32), _STEP)
            yield "schedule", [("function", function)]
        elif isinstance(rate, Mapping):
            points = ([("step", step), ("learning_rate", rate[step])] for step in sorted(rate))
            yield "schedule", [("point", point) for point in points]
        else:
            yield "learning_rate", rate
        for name in ("clip_gradient", "clip_weight"):
            if (bounds := getattr(self, name)) is not None:
                yield name, list(zip(("min", "max"), bounds, strict=True))

    def _own_fields(self, width: int) -> Fields:
        own = dataclasses.fields(self)[len(dataclasses.fields(Optimizer)) :]
        return ((each.name, getattr(self, each.name)) for each in own)


@dataclass(frozen=True)
class SGD(Optimizer):
    pass


@dataclass(frozen=True, kw_only=True)
class Adagrad(Optimizer):
    initial_accumulator: float = 0.1


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """It changes only the rows that a batch touches, and leaves bias correction to the rate."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7


@dataclass(frozen=True, kw_only=True)
class Ftrl(Optimizer):
    power: float = -0.5
    l1: float = 0
    l2: float = 0
    beta: float = 0
    initial_accumulator: float = 0.1


@dataclass(frozen=True)
class Slot:
    initial_value: float = 0
    width: int | None = None
    """By default the table's."""


@dataclass(frozen=True, kw_only=True)
class Custom(Optimizer):
    function: Callable[[jax.Array, Slots, jax.Array, jax.Array, jax.Array], tuple[jax.Array, Slots]]
    """(rows, slots, gradients, rate, step) -> (rows, slots). It must treat each row on its own."""
    slots: Mapping[str, Slot] = field(default_factory=dict)

    def _own_fields(self, width: int) -> Fields:
        def on_arrays(rows: jax.Array, *others: jax.Array) -> list[jax.Array]:
            *old, gradients, rate, step = others
            slots = dict(zip(self.slots, old, strict=True))
            rows, slots = self.function(rows, slots, gradients, rate, step)
            if slots.keys() != self.slots.keys():
                raise InputError(f"its function gives the slots {[*slots]}, not {[*self.slots]}")
            return [rows, *(slots[name] for name in self.slots)]

        for name, slot in self.slots.items():
            yield "slot", [("name", name), *dataclasses.asdict(slot).items()]
        (count,) = jax.export.symbolic_shape("count")
        widths = [width, *(slot.width or width for slot in self.slots.values()), width]
        matrices = (jax.ShapeDtypeStruct((count, max(own, 1)), jnp.float32) for own in widths)
        yield "function", _stablehlo(on_arrays, *matrices, _RATE, _STEP)


@dataclass(frozen=True)
class Table:
    name: str
    vocabulary_size: int
    width: int
    _: KW_ONLY
    combiner: Literal["mean", "sum", "sqrtn"] = "mean"
    optimizer: Optimizer | None = None
    """It overrides the global one."""
    initial_deviation: float | None = None
    """Of the truncated normal distribution. By default 1 / √width."""

    def fields(self, default: Optimizer | None) -> Iterator[tuple[str, Any]]:
        if self.combiner not in ("mean", "sum", "sqrtn"):
            raise InputError(f"there is no combiner {self.combiner!r}: use mean, sum or sqrtn")
        for name in ("vocabulary_size", "width"):
            if not isinstance(getattr(self, name), numbers.Integral):
                raise InputError(f"{name} must be an integer, but is {getattr(self, name)!r}")
        for name in ("name", "vocabulary_size", "width", "initial_deviation"):
            yield name, getattr(self, name)
        yield "combiner", _Enum(self.combiner.upper())
        if optimizer := self.optimizer or default:
            yield "optimizer", list(optimizer.fields(self.width))


@dataclass(frozen=True)
class Feature:
    table: Table
    _: KW_ONLY
    weighted: bool = False
    sequence_length: int | None = None
    """If set, the rows are not combined, but cut or padded to this many."""

    def activation_shape(self, examples: int) -> tuple[int, ...]:
        between = () if self.sequence_length is None else (self.sequence_length,)
        return (examples, *between, self.table.width)
