"""Keeps the solvers' squares and quotients away from overflow and from the subnormals."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def scale_of(a: Array, axis: int | None = None) -> Array:
    """A power of two near the largest element, so that dividing by it rounds nothing.

    It is a normal number even for zeros and subnormals, and infinite if an element is not finite.
    """
    largest = jnp.maximum(jnp.abs(a.real), jnp.abs(a.imag)).max(axis, initial=0)
    integer = np.dtype(f"int{8 * largest.dtype.itemsize}")
    exponent_mask = np.array(np.inf, largest.dtype).view(integer)
    exponent = lax.bitcast_convert_type(largest, integer) & exponent_mask
    return jnp.maximum(lax.bitcast_convert_type(exponent, largest.dtype), jnp.finfo(a.dtype).tiny)


def squares(a: Array) -> Array:
    """Of the elements' sizes."""
    return (a * a.conj()).real


def row_lengths(a: Array) -> Array:
    scale = scale_of(a, axis=1)
    return scale * jnp.sqrt(squares(a / scale[:, None]).sum(1))
