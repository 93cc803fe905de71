"""The QR factorisation, for which JAX calls LAPACK or a routine inside XLA."""

import functools

import jax.numpy as jnp
from jax import Array, lax
from jax_plugins.modelc.scaling import scale_of, squares

# A reflection's sums exceed its elements by less than this factor.
HEADROOM = 2.0**24


def reflect(matrix: Array, vector: Array, tau: Array) -> Array:
    """(I - tau v v*) matrix. It has no matrix product, which a TPU would round to bf16."""
    return matrix - (tau * vector)[:, None] * (vector.conj()[:, None] * matrix).sum(0)


def reflector(column: Array, j: Array) -> tuple[Array, Array, Array]:
    """The v and tau that clear a column below row j, and what they leave in that row.

    They come from the scaled column alone. What remains of a matrix of low rank shrinks into the
    subnormals, which have too few digits to give an orthogonal reflection.
    """
    rows = jnp.arange(len(column))
    column = jnp.where(rows >= j, column, 0)
    scale = scale_of(column)
    scaled = column / scale
    pivot, length = scaled[j], jnp.sqrt(squares(scaled).sum())
    is_done = (jnp.where(rows > j, column, 0) == 0).all() & (column[j].imag == 0)
    diagonal = jnp.where(jnp.signbit(pivot.real), length, -length)
    vector = jnp.where(is_done, 0, scaled / (pivot - diagonal))
    tau = jnp.where(is_done, 0, (diagonal - pivot) / diagonal)
    return jnp.where(rows == j, 1, vector), tau, jnp.where(is_done, column[j], diagonal * scale)


@functools.partial(jnp.vectorize, signature="(m,n)->(m,n),(k)")
def geqrf(a: Array) -> tuple[Array, Array]:
    """Householder's QR in LAPACK's form, and with its signs."""
    rows, columns = (jnp.arange(size) for size in a.shape)

    def step(a: Array, j: Array) -> tuple[Array, Array]:
        vector, tau, diagonal = reflector(a[:, j], j)
        packed = jnp.where(rows > j, vector, jnp.where(rows == j, diagonal, a[:, j]))
        a = jnp.where(columns > j, reflect(a, vector, tau.conj()), a)
        return jnp.where(columns == j, packed[:, None], a), tau

    if a.size == 0:
        return a, jnp.zeros(0, a.dtype)
    # Scaling a column changes only that column of R.
    is_huge = scale_of(a, axis=0) > jnp.finfo(a.dtype).max / HEADROOM
    scales = jnp.where(is_huge, jnp.full(is_huge.shape, HEADROOM, a.real.dtype), 1)
    packed, taus = lax.scan(step, a / scales, jnp.arange(min(a.shape)))
    return jnp.where(rows[:, None] <= columns, packed * scales, packed), taus


def times_q(packed: Array, taus: Array, matrix: Array) -> Array:
    """Multiplies a matrix by the square Q that geqrf's results stand for."""
    rows = jnp.arange(len(packed))

    def step(matrix: Array, j: Array) -> tuple[Array, None]:
        return reflect(matrix, jnp.where(rows > j, packed[:, j], rows == j), taus[j]), None

    if taus.size == 0:
        return matrix
    return lax.scan(step, matrix, jnp.arange(len(taus)), reverse=True)[0]


@functools.partial(jnp.vectorize, signature="(m,n),(k)->(m,n)")
def householder_product(packed: Array, taus: Array) -> Array:
    """The first columns of that Q."""
    return times_q(packed, taus, jnp.eye(len(packed), packed.shape[1], dtype=packed.dtype))
