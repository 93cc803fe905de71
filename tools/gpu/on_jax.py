"""Runs a case with JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from cases import Case, Contender, Port, make_input
from jax_models import DTYPES, Arrays, jitted


def prepare(case: Case, exact: bool) -> Contender:
    """If `exact`, all arithmetic is f32."""

    def upload(ports: dict[str, Port]) -> Arrays:
        arrays = {name: jnp.asarray(make_input(name, port)) for name, port in ports.items()}
        return arrays if exact else {n: a.astype(DTYPES[ports[n].dtype]) for n, a in arrays.items()}

    is_f32 = case.precision == "f32" and any(p.dtype == "f32" for p in case.inputs.values())
    function, state, inputs = jitted(case), upload(case.state), upload(case.inputs)
    with jax.default_matmul_precision("highest" if exact or is_f32 else "default"):
        compiled = function.lower(state, inputs).compile()
    outputs: Arrays = {}

    def run() -> None:
        nonlocal state, outputs
        state, outputs = compiled(state, inputs)
        for output in outputs.values():
            output.block_until_ready()

    return Contender(
        jax.devices()[0].device_kind,
        run,
        lambda: {name: np.array(value, np.float32) for name, value in (state | outputs).items()},
    )
