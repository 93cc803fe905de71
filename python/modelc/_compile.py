"""Makes models. The keywords become flags of the command, which checks them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

from modelc import _native
from modelc._arrays import host_tensor
from modelc._errors import UsageError
from modelc._model import Inputs, Model, StrPath, encoded, flag, split
from modelc._sources import open_source

Bytes: TypeAlias = bytes | bytearray | memoryview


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


def _joined(sizes: int | Iterable[int], separator: str) -> str:
    return separator.join(map(str, sizes)) if isinstance(sizes, Iterable) else str(sizes)


def _flags(options: Mapping[str, Any], known: frozenset[str]) -> list[bytes]:
    flags, variants = [], []
    for name, value in options.items():
        if name not in known:
            raise UsageError(f"there is no option '{name}': there are {', '.join(sorted(known))}")
        if value is None:
            continue
        if name in ("shapes", "dims", "donate", "variants") and not isinstance(value, Mapping):
            raise UsageError(f"{name} must be a dict by name, but is a {type(value).__name__}")
        match name:
            case "shapes":
                flags += [flag("--shape", f"{k}={_joined(v, 'x')}") for k, v in value.items()]
            case "dims":
                flags += [flag("--dim", f"{k}={_joined(v, ',')}") for k, v in value.items()]
            case "donate":
                flags += [flag("--donate", f"{k}={v}") for k, v in value.items()]
            case "variants":
                for key, sizes in value.items():
                    variants += [flag("--variant", key), *_flags(sizes, Sizes.__optional_keys__)]
            case "emulate" | "winograd":
                flags += [f"--{name}".encode()] if value else []
            case _:
                flags.append(flag("--" + name.replace("_", "-"), value))
    return flags + variants


def _with_environment(options: Mapping[str, Any]) -> Mapping[str, Any]:
    if options.get("target") is not None:
        return options
    arch = options.get("arch") or os.environ.get("MODELC_ARCH") or None
    return {**options, "target": os.environ.get("MODELC_TARGET") or None, "arch": arch}


def compile(model: object, inputs: Inputs | None = None, **options: Unpack[Options]) -> Model:
    """Compiles a model, or takes the result from the cache on disk.

    `model` is the path or the bytes of an ONNX or StableHLO model, StableHLO's text, an
    onnx.ModelProto, a jax.export.Exported, a torch.nn.Module or a torch.export.ExportedProgram.
    `inputs` are examples, in order or by name. They fix open shapes, and any values that decide
    shapes. A PyTorch module needs them.
    """
    flags = _flags(_with_environment(options), Options.__optional_keys__)
    with open_source(model, inputs) as source:
        values, named = split(() if source.inputs is None else source.inputs)
        tensors = [host_tensor(*pair) for pair in (*(("", v) for v in values), *named.items())]
        return Model(_native.compile(encoded(source.name), flags, tensors, source.contents))


def load(artifact: StrPath | Bytes, **options: Unpack[RunOptions]) -> Model:
    """Opens an .mcx artifact. It holds machine code, so trust it as you would a library."""
    flags = _flags(options, RunOptions.__optional_keys__)
    if isinstance(artifact, Bytes):
        return Model(_native.load(b"model", flags, bytes(artifact)))
    return Model(_native.load(encoded(artifact), flags, None))
