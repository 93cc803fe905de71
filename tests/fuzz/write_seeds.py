"""write_seeds.py FOLDER: the seeds that no test gives to the command as a file."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import node_cases
import numpy as np
import xla
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

MOST_BYTES = 1 << 16
Seeds = Iterator[tuple[str, str | bytes]]

COLLECTIVES: dict[str, Callable[[Any], Any]] = {
    "sum": lambda x: lax.psum(x, "a"),
    "max": lambda x: lax.pmax(x.astype(np.int32), "a"),
    "gather": lambda x: lax.all_gather(x, "a", tiled=True),
    "scatter": lambda x: lax.psum_scatter(x, "a", tiled=True),
    "exchange": lambda x: lax.all_to_all(x, "a", 0, 1, tiled=True),
    "permute": lambda x: lax.ppermute(x, "a", [(0, 1)]) + lax.axis_index("a"),
    "loop": lambda x: lax.fori_loop(0, 3, lambda _, y: lax.psum(y, "a"), x),
}


def operator_tests() -> Seeds:
    """Their small inputs become weights, so that those that decide shapes are known."""
    for case in node_cases.load():
        model = case.model
        if len(case.inputs) == len(model.graph.input):
            for port, tensor in list(zip(model.graph.input, case.inputs, strict=True))[1:]:
                if tensor.ByteSize() < 256:
                    model.graph.initializer.append(tensor)
                    model.graph.initializer[-1].name = port.name
        yield case.name, model.SerializeToString()


def programs_for_several_devices() -> Seeds:
    mesh = Mesh(np.reshape(jax.devices(), (2, 2))[::-1], ("a", "b"))
    spec = PartitionSpec("a", "b")
    x = jax.ShapeDtypeStruct((8, 4), np.float32, sharding=NamedSharding(mesh, spec))
    for name, collective in COLLECTIVES.items():
        mapped = jax.shard_map(
            collective, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
        )

        def function(x: Any, mapped: Any = mapped) -> Any:
            whole = NamedSharding(mesh, PartitionSpec())
            return mapped(x), lax.with_sharding_constraint(x, whole) + 1

        for form, program in xla.forms_of(xla.export(function, x)).items():
            yield f"devices_{name}.{form}", program
    yield "devices_tables.textproto", "devices: 4\n" + Path("examples/tables.textproto").read_text()


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    for name, seed in (*operator_tests(), *programs_for_several_devices()):
        if len(seed) <= MOST_BYTES:
            Path(sys.argv[1], name).write_bytes(seed.encode() if isinstance(seed, str) else seed)
