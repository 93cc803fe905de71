"""Tridiagonal systems. JAX's own rule for a platform without LAPACK does not pivot."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

# A step is a few scalar operations, which cost less than the loop around them.
UNROLL = 4


def eliminate(row: Array, below: Array) -> tuple[Array, Array]:
    """Gives the next row to work on, and a finished row of U.

    A row is its three coefficients from the current column on, and then its right-hand sides.
    """
    swaps = jnp.abs(below[0]) > jnp.abs(row[0])
    pivot, other = jnp.where(swaps, below, row), jnp.where(swaps, row, below)
    rest = other - jnp.where(other[0] == 0, 0, other[0] / pivot[0]) * pivot
    return jnp.concatenate([rest[1:3], jnp.zeros(1, rest.dtype), rest[3:]]), pivot


def substitute(later: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], Array]:
    """Takes the two unknowns that follow the row's own."""
    unknown = (row[3:] - row[1] * later[0] - row[2] * later[1]) / row[0]
    return (unknown, later[0]), unknown


def perturbed(upper: Array) -> Array:
    """Raises the pivots that are lost in rounding, as inverse iteration needs."""
    info, pivots = jnp.finfo(upper.dtype), upper[:, 0]
    least = jnp.maximum(info.eps * jnp.abs(upper[:, :3]).max(), info.tiny)
    raised = jnp.where(pivots.real < 0, -least, least)
    return upper.at[:, 0].set(jnp.where(jnp.abs(pivots) < least, raised, pivots))


def tridiagonal_solve(*operands: Array, perturb_singular: bool, **_: Any) -> Array:
    """Gaussian elimination with partial pivoting. A singular matrix gives NaN."""

    @functools.partial(jnp.vectorize, signature="(m),(m),(m),(m,n)->(m,n)")
    def solve(left: Array, diagonal: Array, right: Array, sides: Array) -> Array:
        if sides.size == 0:
            return sides
        rows = jnp.column_stack([left, diagonal, right.at[-1].set(0), sides])
        first = jnp.concatenate([rows[0, 1:3], jnp.zeros(1, rows.dtype), sides[0]])
        last, finished = lax.scan(eliminate, first, rows[1:], unroll=UNROLL)
        upper = jnp.vstack([finished, last])
        if perturb_singular:
            upper = perturbed(upper)
        zeros = jnp.zeros_like(sides[0])
        _, solution = lax.scan(substitute, (zeros, zeros), upper, reverse=True, unroll=UNROLL)
        return jnp.where((upper[:, 0] == 0).any(), jnp.nan, solution)

    solutions: Array = solve(*operands)
    return solutions
