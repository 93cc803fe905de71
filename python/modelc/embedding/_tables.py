"""The tables in JAX. Each method is one custom call, which the compiler expands and fuses."""

import functools
import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from modelc import _native
from modelc._errors import InputError
from modelc.embedding._config import Feature, Optimizer, Table, text_of
from modelc.embedding._shards import ShardedTensors, by_rows

Arrays = Mapping[str, jax.typing.ArrayLike]
_GREATEST_ID = np.iinfo(np.int32).max


class State(NamedTuple):
    step: jax.Array
    """The number of updates so far."""
    tensors: dict[str, jax.Array]
    """Each table by its name, and each of its optimizer's slots as "table/slot"."""


def _table_text(table: Table, default: Optimizer | None) -> str:
    try:
        return text_of([("table", list(table.fields(default)))])
    except InputError as error:
        raise InputError(f"table '{table.name}': {error}") from None


def _check_names(what: str, given: Iterable[str], wanted: Iterable[str]) -> None:
    if set(given) != set(wanted):
        raise InputError(f"{what} must be given for {sorted(wanted)}, but are for {sorted(given)}")


def _checked(results: list[jax.Array]) -> list[jax.Array]:
    """Outside a traced function, raises for a bad id now, before the caller drops its old state."""
    jax.block_until_ready([array for array in results if not isinstance(array, jax.core.Tracer)])
    return results


def _uncut(ids: Any) -> Any:
    """Outside 64-bit mode JAX keeps the low 32 bits of an id, which may name a row.

    So ids are clamped instead. Padding stays padding, and the greatest is beyond any vocabulary.
    """
    if isinstance(ids, int) and not isinstance(ids, bool):
        return min(max(ids, -1), _GREATEST_ID)
    if isinstance(ids, jax.Array) and jax.dtypes.canonicalize_dtype(ids.dtype) == ids.dtype:
        return ids
    array = np.asarray(ids)
    if array.dtype.kind not in "iu" or np.can_cast(array.dtype, np.int32):
        return array
    return np.clip(array, -1 if array.dtype.kind == "i" else 0, _GREATEST_ID).astype(np.int32)


class Embeddings:
    """Features by name, with their tables. `optimizer` serves the tables that have none.

    With a `mesh`, each table is cut by row over all of its devices, and each batch by example.
    """

    def __init__(
        self,
        features: Mapping[str, Feature],
        optimizer: Optimizer | None = None,
        mesh: Mesh | None = None,
    ) -> None:
        self.mesh = mesh
        self._devices = mesh.size if mesh else 1
        self.features = dict(features)
        tables: list[Table] = []
        for feature in self.features.values():
            tables += [] if feature.table in tables else [feature.table]
        self.tables = {table.name: table for table in tables}
        self._tables_text = "".join(_table_text(table, optimizer) for table in tables)
        self._config = self.text_proto()
        tensors = _native.embedding_state(self._config.encode())
        self._rows = {name: rows for name, rows, _ in tensors}
        self._shards = [(-(-rows // self._devices), width) for _, rows, width in tensors]

    def text_proto(
        self,
        batch_size: int | None = None,
        bag_sizes: Mapping[str, int] | None = None,
        seed: int | None = None,
    ) -> str:
        """For `modelc compile`. Sizes that are left out stay open."""
        fields: list[tuple[str, Any]] = [("batch_size", batch_size), ("seed", seed)]
        fields.append(("devices", self._devices if self._devices > 1 else None))
        for name, feature in self.features.items():
            own = {
                "name": name,
                "table": feature.table.name,
                "bag_size": (bag_sizes or {}).get(name),
                "weighted": feature.weighted or None,
                "sequence_length": feature.sequence_length,
            }
            fields.append(("feature", list(own.items())))
        return self._tables_text + text_of(fields)

    @property
    def state_specs(self) -> State:
        """How a state is sharded, for the `in_specs` and `out_specs` of `jax.shard_map`."""
        specs: Any = PartitionSpec(), by_rows(self.mesh) if self.mesh else PartitionSpec()
        return State(*specs)

    def state_shapes(self) -> State:
        """The shapes, types and shardings of a state's arrays."""
        specs: Any = self.state_specs
        step, tensor = (NamedSharding(self.mesh, spec) if self.mesh else None for spec in specs)
        return self._state_of(
            jax.ShapeDtypeStruct((), jnp.int32, sharding=step),
            *(
                jax.ShapeDtypeStruct((rows * self._devices, width), jnp.float32, sharding=tensor)
                for rows, width in self._shards
            ),
        )

    def initialise(self, seed: int = 0) -> State:
        """The rows are the same on any number of devices."""
        if not 0 <= operator.index(seed) < 2**32:
            raise InputError(f"the seed must be from 0 to {2**32 - 1}, but is {seed}")
        return self._state_of(*self._call("initialise", np.uint32(seed), []))

    def lookup(
        self, state: State, ids: Arrays, weights: Arrays | None = None
    ) -> dict[str, jax.Array]:
        """Takes each feature's ids [examples, bag] or [examples], of which padding is negative."""
        activations = self._call("lookup", state.step, self._operands(state, ids, weights or {}))
        return dict(zip(self.features, _checked(activations), strict=True))

    def update(
        self, state: State, ids: Arrays, gradients: Arrays, weights: Arrays | None = None
    ) -> State:
        """Takes the gradient of each feature's activations. A donated state changes in place."""
        _check_names("gradients", gradients, self.features)
        operands = self._operands(state, ids, weights or {})
        operands += [jnp.asarray(gradients[name], jnp.float32) for name in self.features]
        return self._state_of(*_checked(self._call("update", state.step, operands)))

    def _operands(self, state: State, ids: Arrays, weights: Arrays) -> list[Any]:
        _check_names("the state's tensors", state.tensors, self._rows)
        _check_names("ids", ids, self.features)
        _check_names("weights", weights, [n for n, f in self.features.items() if f.weighted])
        operands = [state.tensors[name] for name in self._rows]
        for name, feature in self.features.items():
            bags = jnp.asarray(jax.tree.map(_uncut, ids[name]))
            if bags.ndim not in (1, 2):
                raise InputError(f"the ids of feature '{name}' must be [examples, bag]")
            operands.append(bags)
            operands += [jnp.asarray(weights[name], jnp.float32)] if feature.weighted else []
        return operands

    def _state_of(self, step: Any, *tensors: Any) -> State:
        if self.mesh:
            return State(step, ShardedTensors(self._rows, tensors))
        return State(step, dict(zip(self._rows, tensors, strict=True)))

    def _call(self, program: str, scalar: Any, operands: list[Any]) -> list[jax.Array]:
        """All operands but the scalar are cut along their first dimension."""
        if not self.mesh:
            return self._on_each_device(program, scalar, operands)
        if jax.sharding.get_abstract_mesh().manual_axes:
            results = self._on_each_device(program, scalar, operands)
            # JAX takes a custom call's results to be the same on all devices, and would sum their
            # gradients. Only the step is.
            same = 0 if program == "lookup" else 1
            own = jax.lax.pcast(results[same:], self.mesh.axis_names, to="varying")
            return [*results[:same], *own]
        for operand in operands:
            if len(operand) % self._devices:
                raise InputError(
                    f"{len(operand)} rows cannot be cut evenly over {self._devices} devices"
                )
        return list(self._over_the_mesh[program](scalar, operands))

    @functools.cached_property
    def _over_the_mesh(self) -> dict[str, Any]:
        def spread(program: str, results: list[Any]) -> Any:
            return jax.jit(
                jax.shard_map(
                    functools.partial(self._on_each_device, program),
                    mesh=self.mesh,
                    in_specs=(step, rows),
                    out_specs=results,
                    check_vma=False,
                )
            )

        step, rows = self.state_specs
        state: list[Any] = [step] + [rows] * len(self._rows)
        activations: list[Any] = [rows] * len(self.features)
        results = {"initialise": state, "update": state, "lookup": activations}
        return {program: spread(program, specs) for program, specs in results.items()}

    def _on_each_device(self, program: str, scalar: Any, operands: list[Any]) -> list[jax.Array]:
        operands = [array[:, None] if np.ndim(array) == 1 else array for array in operands]
        shapes = [jax.ShapeDtypeStruct((), jnp.int32)]
        shapes += [jax.ShapeDtypeStruct(shard, jnp.float32) for shard in self._shards]
        if program == "lookup":
            shapes, batch = [], iter(operands[len(self._shards) :])
            for feature in self.features.values():
                ids, *_ = itertools.islice(batch, 1 + feature.weighted)
                shapes.append(jax.ShapeDtypeStruct(feature.activation_shape(len(ids)), jnp.float32))
        call = jax.ffi.ffi_call(
            f"modelc.embedding.{program}",
            shapes,
            custom_call_api_version=2,
            legacy_backend_config=self._config,
        )
        return list(call(scalar, *operands))
