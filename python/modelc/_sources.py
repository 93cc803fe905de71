"""Turns each kind of model into a file or bytes that the compiler reads.

A framework is imported only if the model is one of its objects, and so has imported it already.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from modelc._arrays import is_instance
from modelc._errors import UnsupportedError, UsageError
from modelc._model import Inputs


@dataclass(frozen=True)
class Source:
    name: str  # For messages. Without `contents`, the file's path.
    contents: bytes | None
    inputs: Inputs | None  # Those that are left for the compiler to see.


def _from_onnx(model: Any) -> bytes:
    try:
        return bytes(model.SerializeToString())
    except Exception as error:  # Each implementation of Protobuf has its own.
        raise UnsupportedError(
            f"cannot serialise the model ({error}): if it is over 2 GB, save it with external "
            "data, and compile that file"
        ) from error


def _input_shardings(exported: Any) -> list[Any]:
    if exported.nr_devices > 1:
        for aval in *exported.in_avals, *exported.out_avals:
            if aval.sharding.mesh.size == exported.nr_devices:
                return list(exported.in_shardings_jax(aval.sharding.mesh))
    return [None] * len(exported.in_avals)


def _from_jax(exported: Any) -> bytes:
    import jax

    platforms = exported.platforms
    # Such a program lacks the unused arguments, or has one that picks the platform.
    if len(exported.module_kept_var_idx) != len(exported.in_avals) or len(platforms) > 1:
        leaves = [
            jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=sharding)
            for aval, sharding in zip(exported.in_avals, _input_shardings(exported), strict=True)
        ]
        args, kwargs = exported.in_tree.unflatten(leaves)
        platform = "tpu" if "tpu" in platforms else platforms[0]
        whole = jax.export.export(jax.jit(exported.call, keep_unused=True), platforms=[platform])
        with jax.enable_x64(True):  # Or it would cut the types of the leaves to 32 bits.
            exported = whole(*args, **kwargs)
    return bytes(exported.mlir_module_serialized)


@contextmanager
def open_source(model: Any, inputs: Inputs | None) -> Iterator[Source]:
    if isinstance(model, str) and "\n" in model:
        yield Source("model", model.encode(), inputs)
    elif isinstance(model, str | os.PathLike):
        yield Source(os.fsdecode(model), None, inputs)
    elif isinstance(model, bytes | bytearray | memoryview):
        yield Source("model", bytes(model), inputs)
    elif is_instance(model, "onnx", "ModelProto"):
        yield Source("model", _from_onnx(model), inputs)
    elif is_instance(model, "jax.export", "Exported"):
        yield Source(model.fun_name, _from_jax(model), inputs)
    elif (is_module := is_instance(model, "torch.nn", "Module")) or is_instance(
        model, "torch.export", "ExportedProgram"
    ):
        from modelc._torch_export import onnx_file

        with onnx_file(model, inputs) as path:
            yield Source(str(path), None, None if is_module else inputs)
    else:
        raise UsageError(
            f"cannot compile a {type(model).__name__}: give a path, bytes, an onnx.ModelProto, "
            "a jax.export.Exported, a torch.nn.Module or a torch.export.ExportedProgram"
        )
