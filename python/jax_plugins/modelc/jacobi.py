"""Hermitian eigenproblems and the SVD, by Jacobi's rotations.

A round rotates each index of the first half with its partner in the second, and then changes the
partners. A sweep is the n - 1 rounds in which all pairs meet. Sweeps repeat until the matrix has
converged. As with LAPACK in JAX, a matrix that does not converge gives NaN throughout.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax, vmap
from jax_plugins.modelc.householder import geqrf, householder_product, times_q
from jax_plugins.modelc.scaling import row_lengths, scale_of, squares

# Convergence is quadratic in the end, and takes 5 to 20 sweeps.
MOST_SWEEPS = 100


class Rotations(NamedTuple):
    """One for each pair of indices."""

    sine: Array
    # 1 - cosine. Rounding a small angle's cosine to 1 would lengthen the vectors in every round.
    drop: Array
    # What moves from the pair's first diagonal element to its second.
    shift: Array

    def of_rows(self, matrix: Array) -> Array:
        top, bottom = jnp.split(matrix, 2)
        sine, drop = self.sine[:, None], self.drop[:, None]
        return jnp.vstack(
            [top - (drop * top + sine * bottom), bottom + (sine.conj() * top - drop * bottom)]
        )


def diagonalising(first: Array, second: Array, coupling: Array, skip: Array) -> Rotations:
    """For the matrices [[first, coupling], [coupling*, second]]."""
    size, gap = jnp.abs(coupling), (second - first) / 2
    tangent = jnp.where(skip, 0, size / (gap + jnp.copysign(jnp.hypot(gap, size), gap)))
    cosine = 1 / jnp.sqrt(1 + tangent * tangent)
    sine = tangent * cosine
    phase = jnp.where(skip, 1, coupling / size)
    return Rotations(sine * phase, sine * sine / (1 + cosine), tangent * size)


def next_partners(size: int) -> np.ndarray:
    """As in a round-robin tournament, index 0 stays and the others move around a ring.

    After a sweep, every index is back in its place.
    """
    ring = np.r_[1 : size // 2, size - 1 : size // 2 - 1 : -1]
    order = np.arange(size)
    order[ring] = np.roll(ring, 1)
    return order


def converge(sweep: Callable[[Any], tuple[Any, Array]], state: Any) -> tuple[Any, Array]:
    """Repeats `sweep` until it says that it is done, and tells whether it did."""

    def goes_on(loop: Any) -> Any:
        sweeps, _, is_done = loop
        return (sweeps < MOST_SWEEPS) & ~is_done

    _, state, is_done = lax.while_loop(
        goes_on, lambda loop: (loop[0] + 1, *sweep(loop[1])), (0, state, jnp.bool_(False))
    )
    return state, is_done


def normalised(a: Array) -> tuple[Array, Array]:
    """The scaled matrix and its scale. One that is not finite becomes zero, and takes no time."""
    scale = scale_of(a)
    return jnp.where(jnp.isfinite(scale), a / scale, 0), scale


def two_sided_round(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
    """Takes a Hermitian matrix, and the product of the rotations so far."""
    a, product = state
    half, info = len(a) // 2, jnp.finfo(a.dtype)
    first, second = jnp.split(jnp.diagonal(a).real, 2)
    coupling = jnp.diagonal(a, half)
    rotations = diagonalising(first, second, coupling, jnp.abs(coupling) < info.tiny / info.eps)
    diagonal = jnp.concatenate([first - rotations.shift, second + rotations.shift])
    index = jnp.arange(len(a))
    a = rotations.of_rows(rotations.of_rows(a).conj().T)
    a = jnp.where(index[:, None] % half == index % half, jnp.diag(diagonal), a)
    order = next_partners(len(a))
    return a[order][:, order], rotations.of_rows(product)[order]


@functools.partial(jnp.vectorize, signature="(n,n)->(n,n),(n)")
def hermitian_eigh(a: Array) -> tuple[Array, Array]:
    """The eigenvectors and ascending eigenvalues."""
    size = len(a)
    if size == 0:
        return a, jnp.zeros(0, a.real.dtype)
    a, scale = normalised(a)
    a = jnp.pad(a, (0, size % 2))
    on_diagonal = jnp.eye(len(a), dtype=bool)

    def sweep(state: Any) -> tuple[Any, Array]:
        state = lax.fori_loop(0, len(a) - 1, two_sided_round, state)
        sizes = jnp.abs(state[0])
        tolerance = jnp.finfo(a.dtype).eps / len(a) * jnp.minimum(sizes.max(), 1)
        return state, jnp.where(on_diagonal, 0, sizes).max() <= tolerance

    (a, product), is_done = converge(sweep, (a, on_diagonal.astype(a.dtype)))
    values = jnp.diagonal(a).real[:size]
    order = jnp.argsort(values)
    is_valid = is_done & jnp.isfinite(scale)
    return (
        jnp.where(is_valid, product[order, :size].conj().T, jnp.nan),
        jnp.where(is_valid, values[order] * scale, jnp.nan),
    )


def eigh(
    a: Array, *, lower: bool, subset_by_index: tuple[int, int] | None, **_: Any
) -> tuple[Array, Array]:
    """Reads only one triangle."""
    triangle = jnp.tril(a, -1) if lower else jnp.triu(a, 1)
    diagonal = jnp.where(jnp.eye(a.shape[-1], dtype=bool), a.real, 0)
    vectors, values = hermitian_eigh(triangle + triangle.mT.conj() + diagonal)
    wanted = slice(*subset_by_index or (None,))
    return vectors[..., wanted], values[..., wanted]


def orthogonalise_rows(matrix: Array, width: int) -> tuple[Array, Array]:
    """Rotates rows until their first `width` elements are orthogonal, and tells if they are."""
    eps = float(jnp.finfo(matrix.dtype).eps)
    # Rounding leaves a cosine that grows with the root of the number of terms.
    tolerance = (4 + width**0.5) * eps

    def one_sided_round(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, largest_cosine = state
        top, bottom = jnp.split(rows[:, :width], 2)
        first, second = squares(top).sum(1), squares(bottom).sum(1)
        coupling = (top * bottom.conj()).sum(1)
        # A row that the others span shrinks for ever, and never becomes orthogonal to them.
        is_negligible = jnp.minimum(first, second) < eps**4
        cosine = jnp.where(is_negligible, 0, jnp.abs(coupling) / jnp.sqrt(first) / jnp.sqrt(second))
        rows = diagonalising(first, second, coupling, cosine <= eps).of_rows(rows)
        return rows[next_partners(len(rows))], jnp.maximum(largest_cosine, cosine.max())

    def sweep(rows: Array) -> tuple[Array, Array]:
        start = rows, jnp.zeros((), rows.real.dtype)
        rows, largest_cosine = lax.fori_loop(0, len(rows) - 1, one_sided_round, start)
        return rows, largest_cosine <= tolerance

    rows, is_done = converge(sweep, jnp.pad(matrix, ((0, len(matrix) % 2), (0, 0))))
    return rows[: len(matrix)], is_done


def tall_svd(a: Array, full_matrices: bool, compute_uv: bool) -> list[Array]:
    """The singular values, and then U and V*.

    With A = Q R, rotations J make the rows of J R orthogonal, so that J R = S V* and U = Q J*. Rows
    of no length have no direction, so V is the orthonormal factor of a second QR.
    """
    height, width = a.shape
    a, scale = normalised(a)
    # With the longest columns first, the rows of R are nearer to orthogonal from the start.
    by_length = jnp.argsort(squares(a).sum(0), descending=True)
    packed, taus = geqrf(a[:, by_length])
    rows = jnp.triu(packed[:width])
    if compute_uv:
        rows = jnp.hstack([rows, jnp.eye(width, dtype=a.dtype)])
    rows, is_done = orthogonalise_rows(rows, width)
    lengths = row_lengths(rows[:, :width])
    order = jnp.argsort(lengths, descending=True)
    results = [lengths[order] * scale]
    if compute_uv:
        scaled_right, left = jnp.split(rows[order].conj().T, 2)
        second_packed, second_taus = geqrf(scaled_right)
        right = householder_product(second_packed, second_taus)
        right = jnp.where(jnp.diagonal(second_packed).real < 0, -right, right)
        identity = jnp.eye(height, height if full_matrices else width, dtype=a.dtype)
        results.append(times_q(packed, taus, identity.at[:width, :width].set(left)))
        results.append(right[jnp.argsort(by_length)].conj().T)
    return [jnp.where(is_done & jnp.isfinite(scale), result, jnp.nan) for result in results]


def matrix_svd(a: Array, full_matrices: bool, compute_uv: bool) -> list[Array]:
    if a.size == 0:
        left, right = (jnp.eye(n, n if full_matrices else 0, dtype=a.dtype) for n in a.shape)
        return [jnp.zeros(0, a.real.dtype), *([left, right.T] if compute_uv else [])]
    if a.shape[0] >= a.shape[1]:
        return tall_svd(a, full_matrices, compute_uv)
    values, *factors = tall_svd(a.T, full_matrices, compute_uv)
    return [values, *(factor.T for factor in reversed(factors))]


def svd(
    a: Array,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    **_: Any,
) -> list[Array]:
    """The singular values in descending order, and U and V* if they are wanted."""
    batched: Callable[[Array], list[Array]] = functools.partial(
        matrix_svd, full_matrices=full_matrices, compute_uv=compute_uv
    )
    for _dimension in a.shape[:-2]:
        batched = vmap(batched)
    values, *factors = batched(a)
    if subset_by_index is None or full_matrices:
        return [values, *factors]
    wanted = slice(*subset_by_index)
    if compute_uv:
        factors = [factors[0][..., wanted], factors[1][..., wanted, :]]
    return [values[..., wanted], *factors]
