"""Checkpoints: whole tensors in one safetensors file, by the names of an artifact's ports."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from modelc._errors import ArtifactError, FileError, InputError
from modelc.embedding._tables import Embeddings, State

FORMAT, VERSION = "modelc.embedding", 1
StrPath = str | os.PathLike[str]


def _named(state: State, extra: Any) -> dict[str, Any]:
    """No table's name begins with a slash."""
    leaves = jax.tree.leaves_with_path(extra)
    others = {"/" + jax.tree_util.keystr(path): leaf for path, leaf in leaves}
    return {"step": state.step, **state.tensors, **others}


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def save(path: StrPath, state: State, extra: Any = None) -> None:
    """Replaces the file once all is written. `extra` is any tree of arrays."""
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    tensors = {name: np.asarray(leaf, order="C") for name, leaf in _named(state, extra).items()}
    try:
        metadata = {"format": FORMAT, "version": str(VERSION)}
        # The library would make a file that only its owner can read.
        partial.touch()
        mode = (path if path.exists() else partial).stat().st_mode
        safetensors.numpy.save_file(tensors, partial, metadata)
        partial.chmod(mode)
        _sync(partial)
        partial.replace(path)
        _sync(path.parent)
    except (OSError, safetensors.SafetensorError) as error:
        raise FileError(f"{path}: cannot write it: {error}") from error
    finally:
        partial.unlink(missing_ok=True)


def _check_format(path: StrPath, metadata: dict[str, str]) -> None:
    version = metadata.get("version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal():
        raise ArtifactError(f"{path}: this is not a checkpoint of embedding tables")
    if int(version) > VERSION:
        raise ArtifactError(
            f"{path}: the checkpoint has format version {version}, but this modelc reads up to "
            f"{VERSION}: upgrade modelc"
        )


def _read(path: StrPath, file: Any, name: str, like: Any) -> jax.Array:
    if name not in file.keys():  # noqa: SIM118 (it is no dict)
        raise InputError(f"{path}: the checkpoint has no '{name}'")
    array = file.get_tensor(name)
    like = like if hasattr(like, "dtype") else np.asarray(like)
    if (array.dtype, array.shape) != (like.dtype, like.shape):
        raise InputError(
            f"{path}: '{name}' is {array.dtype}{list(array.shape)} in the checkpoint, but must be "
            f"{like.dtype}{list(like.shape)}"
        )
    return jax.numpy.asarray(array)


def restore(path: StrPath, tables: Embeddings, extra: Any = None) -> tuple[State, Any]:
    """Gives the state, and a tree like `extra`, of which only the shapes and types are used."""
    wanted = _named(tables.state_shapes(), extra)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            _check_format(path, file.metadata() or {})
            for name in sorted(set(file.keys()) - set(wanted)):
                if not name.startswith("/"):
                    raise InputError(f"{path}: the checkpoint has '{name}', which the tables lack")
            arrays = {name: _read(path, file, name, like) for name, like in wanted.items()}
    except safetensors.SafetensorError as error:
        raise ArtifactError(f"{path}: this is damaged, or not a checkpoint: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: cannot read it: {error}") from error
    others = [arrays.pop(name) for name in wanted if name.startswith("/")]
    return State(arrays.pop("step"), arrays), jax.tree.unflatten(jax.tree.structure(extra), others)
