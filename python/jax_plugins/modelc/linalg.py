"""The factorisations for which JAX calls LAPACK, or a routine inside XLA, written in JAX.

JAX builds the others that it has on a TPU, such as the SVD, out of these. Each takes a batch.
"""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MOST_SWEEPS = 40


def reflect(matrix: Array, vector: Array, tau: Array) -> Array:
    """(I - tau v v*) matrix. It has no matrix product, which a TPU would round to bf16."""
    return matrix - (tau * vector)[:, None] * (vector.conj()[:, None] * matrix).sum(0)


def largest(a: Array) -> Array:
    """Dividing by this keeps squares from overflowing and from vanishing."""
    most = jnp.abs(a).max(initial=0)
    return jnp.where(most > 0, most, 1)


@functools.partial(jnp.vectorize, signature="(m,n)->(m,n),(k)")
def geqrf(a: Array) -> tuple[Array, Array]:
    """Householder's QR in LAPACK's form, and with its signs."""
    rows, columns = (jnp.arange(size) for size in a.shape)

    def step(a: Array, j: Array) -> tuple[Array, Array]:
        column = jnp.where(rows >= j, a[:, j], 0)
        scale, pivot = largest(column), column[j]
        length = scale * jnp.sqrt((jnp.abs(column / scale) ** 2).sum())
        is_done = (jnp.where(rows > j, column, 0) == 0).all() & (pivot.imag == 0)
        diagonal = jnp.where(is_done, pivot, jnp.where(jnp.signbit(pivot.real), length, -length))
        tau = jnp.where(is_done, 0, (diagonal - pivot) / diagonal)
        vector = jnp.where(rows == j, 1, column / jnp.where(is_done, 1, pivot - diagonal))
        packed = jnp.where(rows > j, vector, jnp.where(rows == j, diagonal, a[:, j]))
        a = jnp.where(columns > j, reflect(a, vector, tau.conj()), a)
        return jnp.where(columns == j, packed[:, None], a), tau

    if a.size == 0:
        return a, jnp.zeros(0, a.dtype)
    return lax.scan(step, a, jnp.arange(min(a.shape)))


@functools.partial(jnp.vectorize, signature="(m,n),(k)->(m,n)")
def householder_product(a: Array, taus: Array) -> Array:
    """The Q that geqrf's results stand for."""
    rows = jnp.arange(len(a))

    def step(q: Array, j: Array) -> tuple[Array, None]:
        return reflect(q, jnp.where(rows > j, a[:, j], rows == j), taus[j]), None

    identity = jnp.eye(len(a), a.shape[1], dtype=a.dtype)
    if taus.size == 0:
        return identity
    return lax.scan(step, identity, jnp.arange(len(taus)), reverse=True)[0]


def jacobi_round(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
    """Rotates each index of the first half with its partner in the second, and changes partners.

    As in a round-robin tournament, index 0 stays and the others move around a ring, so that after
    n - 1 rounds all pairs have met and every index is back in its place.
    """
    a, vectors = state
    half = len(a) // 2
    first, second = jnp.split(jnp.diagonal(a).real, 2)
    coupling = jnp.diagonal(a, half)
    size, gap = jnp.abs(coupling), (second - first) / 2
    is_zero = size < jnp.finfo(a.dtype).tiny / jnp.finfo(a.dtype).eps
    tangent = jnp.where(is_zero, 0, size / (gap + jnp.copysign(jnp.hypot(gap, size), gap)))
    cosine = 1 / jnp.sqrt(1 + tangent * tangent)
    sine = tangent * cosine * jnp.where(is_zero, 1, coupling / size)
    # Rounding the cosine of a small angle to 1 would lengthen the vectors a little in every round.
    drop = (tangent * cosine) ** 2 / (1 + cosine)

    def rotate_columns(m: Array) -> Array:
        left, right = jnp.split(m, 2, axis=1)
        return jnp.hstack(
            [left - (drop * left + sine.conj() * right), right + (sine * left - drop * right)]
        )

    diagonal = jnp.concatenate([first - tangent * size, second + tangent * size])
    index = jnp.arange(len(a))
    a = rotate_columns(rotate_columns(a).conj().T)
    a = jnp.where(index[:, None] % half == index % half, jnp.diag(diagonal), a)
    ring = np.r_[1:half, len(a) - 1 : half - 1 : -1]
    order = np.arange(len(a))
    order[ring] = np.roll(ring, 1)
    return a[order][:, order], rotate_columns(vectors)[:, order]


@functools.partial(jnp.vectorize, signature="(n,n)->(n,n),(n)")
def jacobi(a: Array) -> tuple[Array, Array]:
    """The eigenvectors and ascending eigenvalues of a Hermitian matrix."""
    size, scale = len(a), largest(a)
    if size == 0:
        return a, jnp.zeros(0, a.real.dtype)
    a = jnp.pad(a / scale, (0, size % 2))
    tolerance = jnp.finfo(a.dtype).eps / len(a)
    identity = jnp.eye(len(a), dtype=a.dtype)

    def is_coupled(state: Any) -> Any:
        sweeps, (a, _) = state
        return (sweeps < MOST_SWEEPS) & (jnp.abs(a * (1 - identity)).max() > tolerance)

    def sweep(state: Any) -> Any:
        return state[0] + 1, lax.fori_loop(0, len(a) - 1, jacobi_round, state[1])

    _, (diagonal, vectors) = lax.while_loop(is_coupled, sweep, (0, (a, identity)))
    poison = jnp.where(jnp.isfinite(a).all(), 0, jnp.nan)
    values = jnp.diagonal(diagonal).real[:size] * scale + poison
    order = jnp.argsort(values)
    return vectors[:size, order] + poison, values[order]


def eigh(
    a: Array, *, lower: bool, subset_by_index: tuple[int, int] | None, **_: Any
) -> tuple[Array, Array]:
    """Reads only one triangle."""
    triangle = jnp.tril(a, -1) if lower else jnp.triu(a, 1)
    diagonal = jnp.where(jnp.eye(a.shape[-1], dtype=bool), a.real, 0)
    vectors, values = jacobi(triangle + triangle.mT.conj() + diagonal)
    wanted = slice(*subset_by_index or (None,))
    return vectors[..., wanted], values[..., wanted]
