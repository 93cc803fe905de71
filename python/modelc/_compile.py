"""Makes models."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias, Unpack

from modelc import _native
from modelc._arrays import host_tensor
from modelc._model import Inputs, Model, split
from modelc._options import Options, RunOptions, StrPath, checked, encoded
from modelc._sources import open_source

Bytes: TypeAlias = bytes | bytearray | memoryview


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
    shapes. A PyTorch module needs them. Dimensions that nothing fixes stay open.
    """
    keywords = checked(_with_environment(options), Options.__optional_keys__)
    with open_source(model, inputs) as source:
        values, named = split(() if source.inputs is None else source.inputs)
        tensors = [host_tensor(*pair) for pair in (*(("", v) for v in values), *named.items())]
        return Model(_native.compile(encoded(source.name), keywords, tensors, source.contents))


def load(artifact: StrPath | Bytes, **options: Unpack[RunOptions]) -> Model:
    """Opens an .mcx artifact. It holds machine code, so trust it as you would a library."""
    keywords = checked(options, RunOptions.__optional_keys__)
    if isinstance(artifact, Bytes):
        return Model(_native.load(b"model", keywords, bytes(artifact)))
    return Model(_native.load(encoded(artifact), keywords, None))
