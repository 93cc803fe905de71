"""The keywords of the package. This checks their types, and the library checks their values."""

import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

from modelc._errors import UsageError

StrPath: TypeAlias = str | os.PathLike[str]
# Takes the option's name and a value, and returns the value as the native module takes it.
_Converter: TypeAlias = Callable[[str, Any], object]


class Sizes(TypedDict, total=False):
    """What fixes a model's open shapes."""

    shapes: Mapping[str, Sequence[int]]
    """By input."""
    dims: Mapping[str, int | Sequence[int]]
    """By named dimension. Several sizes give a variant for each."""


class RunOptions(TypedDict, total=False):
    threads: int | None
    """For each run, on the CPU. By default, one for each available CPU."""
    emulate: bool
    """Run cuda kernels without a GPU, as MODELC_EMULATE=1 does."""
    seed: int | None
    """What the model's random operators draw from. By default 0."""
    weights: StrPath | None
    """A .safetensors file, whose tensors replace the weights of their names."""


class Options(Sizes, RunOptions, total=False):
    """Each means the same as the command's flag of its name."""

    target: str | None
    """cpu, cuda or tpu. By default MODELC_TARGET, or else cpu."""
    arch: StrPath | None
    """If `target` is not given either, MODELC_ARCH."""
    precision: str | None
    """f32, tf32 or bf16."""
    winograd: bool
    """On cpu, allows Winograd's convolution, which is faster and less exact."""
    donate: Mapping[str, str]
    """Inputs by name, each with the output that may take over its memory."""
    variants: Mapping[str, Sizes]
    """By name. `shapes` and `dims` hold for all of them."""
    dump_ir: StrPath | None


def encoded(text: StrPath) -> bytes:
    raw = os.fsencode(text)
    if b"\0" in raw:
        raise UsageError(f"{text!r} holds a null character")
    return raw


def _wrong_type(option: str, wanted: str, value: object) -> UsageError:
    return UsageError(f"`{option}` takes {wanted}, but got a {type(value).__name__}")


def _text(option: str, value: Any) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise _wrong_type(option, "text", value)
    if not os.fspath(value):
        raise UsageError(f"`{option}` cannot take empty text")
    return encoded(value)


def _switch(_: str, value: Any) -> bool:
    return bool(value)


def _integer(option: str, value: Any) -> int:
    try:
        integer = operator.index(value)
    except TypeError:
        raise _wrong_type(option, "whole numbers", value) from None
    if abs(integer) >= 2**63:
        raise UsageError(f"`{option}` cannot take {integer}, which has more than 64 bits")
    return integer


def as_seed(option: str, value: Any) -> int:
    try:
        seed = operator.index(value)
    except TypeError:
        raise _wrong_type(option, "a whole number", value) from None
    if not 0 <= seed < 2**64:
        raise UsageError(f"`{option}` must be from 0 to 2**64 - 1, but is {seed}")
    return seed


def _integers(option: str, value: Any) -> list[int]:
    return [_integer(option, item) for item in (value if isinstance(value, Iterable) else [value])]


def _sizes(option: str, value: Any) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise _wrong_type(option, "a dict of `dims` and `shapes` for each name", value)
    return checked(value, Sizes.__optional_keys__)


def _by_name(convert: _Converter) -> _Converter:
    def convert_each(option: str, value: Any) -> dict[bytes, object]:
        if not isinstance(value, Mapping):
            raise UsageError(f"`{option}` must be a dict by name, but is a {type(value).__name__}")
        return {encoded(str(key)): convert(option, item) for key, item in value.items()}

    return convert_each


_CONVERTERS: dict[str, _Converter] = {
    "target": _text,
    "arch": _text,
    "precision": _text,
    "winograd": _switch,
    "shapes": _by_name(_integers),
    "dims": _by_name(_integers),
    "variants": _by_name(_sizes),
    "donate": _by_name(_text),
    "dump_ir": _text,
    "threads": _integer,
    "emulate": _switch,
    "seed": as_seed,
    "weights": _text,
    "runs": _integer,
    "report": _text,
    "trace": _text,
}


def checked(options: Mapping[str, Any], known: Collection[str]) -> dict[str, object]:
    """The options as the native module takes them. One that is None counts as not given."""
    for name in options:
        if name not in known:
            raise UsageError(f"there is no option '{name}': there are {', '.join(sorted(known))}")
    return {
        name: _CONVERTERS[name](name, value) for name, value in options.items() if value is not None
    }
