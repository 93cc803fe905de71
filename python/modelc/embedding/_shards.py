"""A state whose tensors are cut by row over a mesh, and how it reaches the host of a checkpoint."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec


@jax.tree_util.register_pytree_with_keys_class
class ShardedTensors(dict[str, Any]):
    """Each tensor is padded to a multiple of the devices. `rows` has their sizes without that."""

    def __init__(self, rows: Mapping[str, int], tensors: Iterable[Any]) -> None:
        super().__init__(zip(rows, tensors, strict=True))
        self.rows = dict(rows)

    def tree_flatten_with_keys(self) -> tuple[list[Any], Any]:
        keyed = [(jax.tree_util.DictKey(name), self[name]) for name in self.rows]
        return keyed, tuple(self.rows.items())

    @classmethod
    def tree_unflatten(cls, rows: Any, tensors: Iterable[Any]) -> "ShardedTensors":
        return cls(dict(rows), tensors)


def by_rows(mesh: Mesh) -> PartitionSpec:
    return PartitionSpec(mesh.axis_names)


def is_spread(array: Any) -> bool:
    """Whether other processes have a part in it."""
    return isinstance(array, jax.Array) and not array.is_fully_addressable


@functools.cache
def _pass_round(mesh: Mesh) -> Any:
    pairs = [(device, (device - 1) % mesh.size) for device in range(mesh.size)]
    shift = functools.partial(jax.lax.ppermute, axis_name=mesh.axis_names, perm=pairs)
    return jax.jit(jax.shard_map(shift, mesh=mesh, in_specs=by_rows(mesh), out_specs=by_rows(mesh)))


def on_host(array: Any) -> Any:
    """Every process calls it, but only the first is sure to get the array."""
    if not is_spread(array) or array.is_fully_replicated:
        return np.asarray(array, order="C")
    mesh = getattr(array.sharding, "mesh", None)
    if not mesh or not array.sharding.is_equivalent_to(
        NamedSharding(mesh, by_rows(mesh)), array.ndim
    ):
        return multihost_utils.process_allgather(array, tiled=True)
    # No device has room for a whole table, so the shards pass by one at a time.
    whole = np.empty(array.shape if jax.process_index() == 0 else 0, array.dtype)
    for turn in range(mesh.size):
        array = _pass_round(mesh)(array) if turn else array
        for shard in array.addressable_shards if whole.size else ():
            rows = len(shard.data)
            first = (shard.index[0].start + turn * rows) % len(whole)
            whole[first : first + rows] = shard.data
    return whole


def _start(index: Any) -> int:
    return int(index[0].start or 0)


def from_rows(pieces: Iterable[Any], like: jax.ShapeDtypeStruct) -> jax.Array:
    """The pieces are all rows in order, without padding. Each process keeps only its own shards."""
    rows, *rest = like.sharding.shard_shape(like.shape)
    own = like.sharding.addressable_devices_indices_map(like.shape).values()
    shards = {_start(index): np.zeros((rows, *rest), like.dtype) for index in own}
    first = 0
    for piece in pieces:
        for start, shard in shards.items():
            low, high = max(first, start), min(first + len(piece), start + rows)
            if low < high:
                shard[low - start : high - start] = piece[low - first : high - first]
        first += len(piece)
    return jax.make_array_from_callback(like.shape, like.sharding, lambda at: shards[_start(at)])
