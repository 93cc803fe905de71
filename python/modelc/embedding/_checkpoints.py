"""Checkpoints: a state and any further tree, as whole tensors by the names of an artifact's ports.

The file is the same on any number of devices.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from modelc._arrays import Array
from modelc._errors import InputError
from modelc._options import StrPath
from modelc.embedding._checkpoint_file import Reader, bytes_of, open_checkpoint, write
from modelc.embedding._shards import from_rows, is_spread, on_host
from modelc.embedding._tables import Embeddings, State

# What safetensors holds in all of its versions. Any other type is stored as bytes, under a label.
_PLAIN_TYPES = {
    "bool",
    "bfloat16",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
}
# The label of a random key's data is this, and then the name of its generator.
_KEY = "key:"
_PYTHON_NUMBERS = {
    bool: jnp.bool_,
    int: jnp.integer,
    float: jnp.floating,
    complex: jnp.complexfloating,
}


def _named(state: State, extra: Any) -> dict[str, Any]:
    """No table's name begins with a slash."""
    leaves = jax.tree.leaves_with_path(extra)
    others = {"/" + jax.tree_util.keystr(path): leaf for path, leaf in leaves}
    return {"step": state.step, **state.tensors, **others}


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _encoded(name: str, leaf: Any) -> tuple[Array, str | None]:
    """The tensor to store, and its label if it needs one."""
    if _is_key(leaf):
        return on_host(jax.random.key_data(leaf)), f"{_KEY}{jax.random.key_impl(leaf)}"
    array = on_host(leaf)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.name in _PLAIN_TYPES:
        return array, None
    if not jnp.issubdtype(array.dtype, jnp.number):
        raise InputError(
            f"cannot save '{name}', a {type(leaf).__name__} of the type {array.dtype}: a "
            "checkpoint holds arrays of numbers, random keys, and Python's numbers of up to 64 bits"
        )
    return bytes_of(array).reshape(*array.shape, array.itemsize), array.dtype.name


def save(path: StrPath, state: State, extra: Any = None) -> None:
    """Replaces the file once all is written. `extra` is any tree of arrays, keys and numbers.

    If the state is sharded over several processes, all of them call this, and the first writes.
    """
    tensors, labels = {}, {}
    for name, leaf in _named(state, extra).items():
        tensors[name], label = _encoded(name, leaf)
        if label:
            labels[name] = label
    for name, rows in getattr(state.tensors, "rows", {}).items():
        tensors[name] = tensors[name][:rows]
    if not is_spread(state.step) or jax.process_index() == 0:
        write(path, tensors, labels)
    if is_spread(state.step):
        multihost_utils.sync_global_devices("modelc.embedding.save")


def _decoded(file: Reader, name: str) -> Any:
    array, label = file.read(name), file.labels.get(name)
    if label is None:
        return array
    if label.startswith(_KEY):
        return jax.random.wrap_key_data(jnp.asarray(array), impl=label.removeprefix(_KEY))
    return array.view(label)[..., 0]


def _misfit(file: Reader, name: str, found: str, wanted: str) -> InputError:
    return InputError(f"{file.path}: '{name}' is {found} in the checkpoint, but must be {wanted}")


def _type_of(array: Any) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def _placed(array: Any, like: Any, everywhere: Any) -> Any:
    if jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True) != array.dtype:
        # Outside 64-bit mode, JAX would cut it to 32 bits.
        return array[()] if isinstance(like, np.generic) else array
    if everywhere is None:
        return jnp.asarray(array)
    own = getattr(like, "sharding", None)
    sharding = own if own and own.device_set == everywhere.device_set else everywhere
    if _is_key(array):
        data = _placed(np.asarray(jax.random.key_data(array)), like, everywhere)
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(array))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def _whole(file: Reader, name: str, like: Any, everywhere: Any) -> Any:
    array = _decoded(file, name)
    if kind := _PYTHON_NUMBERS.get(type(like)):
        # Any width will do: a jitted function makes an array of 32 bits of a number.
        if array.shape or not jnp.issubdtype(array.dtype, kind):
            raise _misfit(file, name, _type_of(array), f"one {type(like).__name__}")
        return array.item()
    wanted = _type_of(like if hasattr(like, "dtype") else np.asarray(like))
    if _type_of(array) != wanted:
        raise _misfit(file, name, _type_of(array), wanted)
    return _placed(array, like, everywhere)


def _sharded(file: Reader, name: str, like: Any, rows: int) -> jax.Array:
    """`rows` are those of the tensor without its padding."""
    shape = [rows, *like.shape[1:]]
    if file.shape(name) != shape:
        raise _misfit(file, name, f"of the shape {file.shape(name)}", str(shape))
    if file.dtype(name) != like.dtype:
        raise _misfit(file, name, file.dtype(name).name, like.dtype.name)
    return from_rows(file.pieces(name), like)


def restore(path: StrPath, tables: Embeddings, extra: Any = None) -> tuple[State, Any]:
    """Gives the state, and a tree like `extra`, of whose leaves only the types are used.

    Python's numbers come back as such. Arrays come back as JAX's, or as NumPy's if JAX would cut
    them to 32 bits. If the tables have a mesh, JAX's are replicated on it, unless they are sharded
    already.
    """
    shapes = tables.state_shapes()
    wanted, rows = _named(shapes, extra), getattr(shapes.tensors, "rows", {})
    leaves = {}
    with open_checkpoint(path) as file:
        for name in sorted(file.names - wanted.keys()):
            if not name.startswith("/"):
                raise InputError(f"{path}: the checkpoint has '{name}', which the tables lack")
            file.read(name)  # Damage anywhere casts doubt on the file.
        for name, like in wanted.items():
            if name not in file.names:
                raise InputError(f"{path}: the checkpoint has no '{name}'")
            if name in rows:
                leaves[name] = _sharded(file, name, like, rows[name])
            else:
                leaves[name] = _whole(file, name, like, shapes.step.sharding)
    state = shapes._replace(step=leaves.pop("step"))
    state.tensors.update({name: leaves.pop(name) for name in shapes.tensors})
    return state, jax.tree.unflatten(jax.tree.structure(extra), leaves.values())
