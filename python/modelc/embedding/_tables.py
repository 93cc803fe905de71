"""The tables in JAX. Each method is one custom call, which the compiler expands and fuses."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from modelc import _native
from modelc._errors import InputError
from modelc.embedding._config import Feature, Optimizer, Table, text_of

Arrays = Mapping[str, jax.typing.ArrayLike]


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


class Embeddings:
    """Features by name, with their tables. `optimizer` serves the tables that have none."""

    def __init__(self, features: Mapping[str, Feature], optimizer: Optimizer | None = None) -> None:
        self.features = dict(features)
        tables: list[Table] = []
        for feature in self.features.values():
            tables += [] if feature.table in tables else [feature.table]
        self.tables = {table.name: table for table in tables}
        self._tables_text = "".join(_table_text(table, optimizer) for table in tables)
        self._config = self.text_proto()
        self._shapes = {
            name: jax.ShapeDtypeStruct((rows, width), jnp.float32)
            for name, rows, width in _native.embedding_state(self._config.encode())
        }

    def text_proto(
        self,
        batch_size: int | None = None,
        bag_sizes: Mapping[str, int] | None = None,
        seed: int | None = None,
    ) -> str:
        """For `modelc compile`. Sizes that are left out stay open."""
        fields: list[tuple[str, Any]] = [("batch_size", batch_size), ("seed", seed)]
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

    def state_shapes(self) -> State:
        """The shapes and types of a state, as `restore` takes them."""
        step: Any = jax.ShapeDtypeStruct((), jnp.int32)
        return State(step, dict[str, Any](self._shapes))

    def initialise(self, seed: int = 0) -> State:
        return self._state_from("initialise", [np.uint32(seed)])

    def lookup(
        self, state: State, ids: Arrays, weights: Arrays | None = None
    ) -> dict[str, jax.Array]:
        """Takes each feature's ids [examples, bag] or [examples], of which padding is negative."""
        operands = self._operands(state, ids, weights or {})
        shapes = [
            jax.ShapeDtypeStruct(feature.activation_shape(np.shape(ids[name])[0]), jnp.float32)
            for name, feature in self.features.items()
        ]
        return dict(zip(self.features, self._call("lookup", shapes, operands), strict=True))

    def update(
        self, state: State, ids: Arrays, gradients: Arrays, weights: Arrays | None = None
    ) -> State:
        """Takes the gradient of each feature's activations. A donated state changes in place."""
        _check_names("gradients", gradients, self.features)
        operands = self._operands(state, ids, weights or {})
        operands += [jnp.asarray(gradients[name], jnp.float32) for name in self.features]
        return self._state_from("update", operands)

    def _operands(self, state: State, ids: Arrays, weights: Arrays) -> list[Any]:
        _check_names("the state's tensors", state.tensors, self._shapes)
        _check_names("ids", ids, self.features)
        _check_names("weights", weights, [n for n, f in self.features.items() if f.weighted])
        operands = [state.step, *(state.tensors[name] for name in self._shapes)]
        for name, feature in self.features.items():
            if np.ndim(ids[name]) not in (1, 2):
                raise InputError(f"the ids of feature '{name}' must be [examples, bag]")
            own = [jnp.asarray(ids[name])]
            own += [jnp.asarray(weights[name], jnp.float32)] if feature.weighted else []
            operands += [array[:, None] if array.ndim == 1 else array for array in own]
        return operands

    def _state_from(self, program: str, operands: list[Any]) -> State:
        shapes = [self.state_shapes().step, *self._shapes.values()]
        step, *tensors = self._call(program, shapes, operands)
        return State(step, dict(zip(self._shapes, tensors, strict=True)))

    def _call(self, program: str, shapes: list[Any], operands: list[Any]) -> list[jax.Array]:
        call = jax.ffi.ffi_call(
            f"modelc.embedding.{program}",
            shapes,
            custom_call_api_version=2,
            legacy_backend_config=self._config,
        )
        return list(call(*operands))
