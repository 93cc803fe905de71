"""The state of a run as one .npz file, which is replaced only by a complete one."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from workload import Tree

Settings = dict[str, Any]  # What a later run has to agree with, as JSON.


def named_leaves(state: Tree) -> dict[str, Any]:
    return {
        "state/" + jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def save(path: Path, state: Tree, step: int, settings: Settings) -> None:
    path = path.resolve()  # A symbolic link stays one.
    partial = path.with_name(f"{path.name}.partial-{os.getpid()}")
    try:
        with partial.open("wb") as file:
            np.savez(file, step=step, settings=json.dumps(settings), **named_leaves(state))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_leaf(file: Any, name: str, like: Any) -> Any:
    array = file[name]
    # NumPy stores the types that it lacks, such as bfloat16, as plain bytes.
    array = array.view(like.dtype) if array.dtype.kind == "V" else array
    if (array.dtype, array.shape) != (like.dtype, like.shape):
        raise ValueError(f"{name} is {array.dtype}{array.shape}, not {like.dtype}{like.shape}")
    return array


def load(path: Path, like: Tree, settings: Settings) -> tuple[Tree, int]:
    """Gives the parts of the state that `like` has, and the number of steps taken."""
    try:
        with np.load(path) as file:
            # NumPy alone would miss a checksum, where a damaged header makes it read too little.
            if damaged := file.zip.testzip():
                raise ValueError(f"{damaged} does not match its checksum")
            saved = json.loads(str(file["settings"]))
            for name, ours in settings.items():
                if saved.get(name) != ours:
                    raise SystemExit(
                        f"{path}: it was trained with {name} = {saved.get(name)!s:.200}, and this "
                        f"run has {ours!s:.200}: use the same settings, or another --checkpoint"
                    )
            leaves = [read_leaf(file, name, leaf) for name, leaf in named_leaves(like).items()]
            step = int(file["step"])
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise SystemExit(f"{path}: it is damaged, or is no checkpoint of this program") from error
    return jax.tree.unflatten(jax.tree.structure(like), leaves), step
