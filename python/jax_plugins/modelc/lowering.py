"""Rules for the primitives that JAX can lower only for platforms that it knows."""

from collections.abc import Callable
from typing import Any, NoReturn

import jax.numpy as jnp
from jax import Array, lax
from jax._src import callback, checkify, debugging
from jax._src.interpreters import mlir
from jax._src.lax.linalg import geqrf_p
from jax_plugins.modelc import linalg


def exact_top_k(
    operand: Array, *, shape: tuple[int, ...], reduction_dimension: int, is_max_k: bool, **_: Any
) -> list[Array]:
    indices = jnp.argsort(operand, axis=reduction_dimension, descending=is_max_k).astype(jnp.int32)
    indices = lax.slice(indices, (0,) * len(shape), shape)
    return [jnp.take_along_axis(operand, indices, reduction_dimension), indices]


def lower_approx_top_k(context: Any, operand: Any, **parameters: Any) -> Any:
    return mlir.lower_fun(exact_top_k)(
        context, operand, shape=context.avals_out[0].shape, **parameters
    )


def refusal(function: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"modelc does not support host callbacks, such as {function}, inside a compiled "
            "function: return the values, and use them outside it"
        )

    return refuse


def register(platform: str) -> None:
    rules: dict[Any, Any] = {
        geqrf_p: mlir.lower_fun(linalg.geqrf),
        lax.linalg.householder_product_p: mlir.lower_fun(linalg.householder_product, False),
        lax.linalg.eigh_p: mlir.lower_fun(linalg.eigh),
        lax.approx_top_k_p: lower_approx_top_k,
        checkify.check_p: checkify.check_lowering_rule_unsupported,
        callback.pure_callback_p: refusal("jax.pure_callback"),
        callback.io_callback_p: refusal("jax.experimental.io_callback"),
        debugging.debug_callback_p: refusal("jax.debug.callback"),
        debugging.debug_print_p: refusal("jax.debug.print"),
    }
    # Since JAX 0.12. It may round twice, which here is much the faster.
    if fmuladd := getattr(lax, "fmuladd_p", None):
        rules[fmuladd] = mlir.lower_fun(lambda a, b, c: a * b + c, False)
    for primitive, rule in rules.items():
        mlir.register_lowering(primitive, rule, platform=platform)
    # JAX drops the donations of a platform that is not in this list.
    mlir._platforms_with_donation.append(platform)
