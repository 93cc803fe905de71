"""A benchmark's description and its seeded inputs. Only NumPy is needed to read one."""

import dataclasses
import functools
import json
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BUNDLE = Path(__file__).resolve().parent
ARCHS = ("sm_90a", "sm_90", "sm_80")  # The best first.
SAMPLE_SIZE = 1 << 20


@dataclass(frozen=True)
class Port:
    """Floats are normal, and integers uniform from 0 to below `scale`."""

    shape: tuple[int, ...]
    dtype: str  # f32, f16, bf16 or i32.
    scale: float = 1
    mean: float = 0

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * (2 if self.dtype.endswith("16") else 4)


@dataclass(frozen=True)
class Case:
    """A function from (state, inputs) to (state, outputs). An artifact has each in sorted order."""

    name: str
    model: str  # The function, which each framework has its own version of.
    inputs: dict[str, Port]
    tolerance: float
    small: bool
    precision: str = "f32"
    flops: float = 0
    memory_bound: bool = False
    uses_tma: bool = False  # Whether its artifact for sm_90a is compiled as sm_90a+tma.
    state: dict[str, Port] = dataclasses.field(default_factory=dict)
    outputs: dict[str, Port] = dataclasses.field(default_factory=dict)

    @property
    def bytes(self) -> int:
        return sum(port.bytes for port in [*self.inputs.values(), *self.outputs.values()])

    def artifact(self, arch: str, bundle: Path = BUNDLE) -> Path:
        return folder_of(self.small, bundle) / f"{self.name}.{arch}.mcx"


@dataclass(frozen=True)
class Contender:
    """A case with its inputs on a device."""

    device: str  # A GPU's name, "cpu" or "emulator".
    run: Callable[[], None]
    """Returns when the device has finished."""
    results: Callable[[], Mapping[str, Array]]
    """The state and the outputs, as f32."""


def folder_of(small: bool, bundle: Path = BUNDLE) -> Path:
    return bundle / ("small" if small else "full")


def save_cases(cases: list[Case], folder: Path) -> None:
    (folder / "cases.json").write_text(json.dumps([dataclasses.asdict(case) for case in cases]))


def load_cases(small: bool) -> dict[str, Case]:
    cases = json.loads((folder_of(small) / "cases.json").read_text())
    for case in cases:
        for kind in ("state", "inputs", "outputs"):
            case[kind] = {
                name: Port(**port | {"shape": tuple(port["shape"])})
                for name, port in sorted(case[kind].items())
            }
    return {case["name"]: Case(**case) for case in cases}


def encode(values: Array, dtype: str) -> Array:
    """As the device holds them. NumPy has no bf16, so that is f32's upper half."""
    if dtype == "bf16":
        return (values.view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(np.float16) if dtype == "f16" else values


def decode(data: Array, dtype: str) -> Array:
    if dtype == "bf16":
        return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return data.view(np.float16 if dtype == "f16" else np.float32).astype(np.float32, copy=False)


@functools.cache
def noise() -> Array:
    """Large tensors repeat it. Its length is prime, so their rows and tiles all differ."""
    return np.random.default_rng(0).standard_normal(4_194_301, np.float32)


def make_input(name: str, port: Port) -> Array:
    """As i32 or f32, with values that the port's own type holds exactly."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    if port.dtype == "i32":
        return random.integers(int(port.scale), size=port.shape, dtype=np.int32)
    count = min(math.prod(port.shape), len(noise()))
    drawn = noise().take(np.arange(count) + random.integers(len(noise())), mode="wrap")
    values = (drawn * port.scale + port.mean).astype(np.float32)
    return np.resize(decode(encode(values, port.dtype), port.dtype), port.shape)


def sample(results: Mapping[str, Array]) -> dict[str, Array]:
    """Joins the results whose names agree up to a "/", and thins out long ones."""
    groups: dict[str, list[Array]] = {}
    for name in sorted(results):
        groups.setdefault(name.split("/")[0], []).append(results[name].ravel())
    samples = {}
    for name, parts in groups.items():
        whole = np.concatenate(parts)
        samples[name] = whole[:: len(whole) // SAMPLE_SIZE | 1].copy()
        if not np.isfinite(whole).all():
            samples[name][0] = np.nan
    return samples


def error_of(got: Mapping[str, Array], wanted: Mapping[str, Array]) -> float:
    """The largest ‖got - wanted‖ / ‖wanted‖ of the samples. It is NaN if a value is."""
    return float(
        np.max(
            [
                np.linalg.norm(got[name] - value.astype(np.float64)) / np.linalg.norm(value)
                for name, value in wanted.items()
            ]
        )
    )
