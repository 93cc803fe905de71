"""Reductions with any associative combiner: the initial value counts once, and order is kept."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
import xla
from jax import lax
from support import TARGETS, assert_close

# A map x -> ax + b of wrapping integers, which is no identity.
START = (np.uint32(3), np.uint32(1000))


def compose(first, second):
    """It is associative, but not commutative."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def maps(*shape):
    a, b = np.random.default_rng(shape).integers(0, 2**32, (2, *shape), np.uint32)
    return a | 1, b


def run(modelc, target, function, *inputs):
    return modelc.run(modelc.write(xla.lower(function, *inputs)), inputs, *TARGETS[target])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("length", [0, 1, 5, 2999])
def test_reduce(modelc, target, length):
    def function(a, b):
        return [lax.reduce((a, b), START, compose, dims) for dims in [(1,), (2, 1)]]

    def fold(a, b):
        start = [np.full(a.shape[1:], value) for value in START]
        return functools.reduce(compose, zip(a, b, strict=True), start)

    inputs = maps(2, length, 3)
    expected = [
        *fold(*(x.swapaxes(0, 1) for x in inputs)),
        *fold(*(x.reshape(2, -1).T for x in inputs)),
    ]
    assert_close(run(modelc, target, function, *inputs), expected)


def by_definition(a, b, window, strides, padding, gaps=(1, 1), dilations=(1, 1)):
    """Holes and padding are the identity. XLA:CPU repeats the initial value of a long scan."""
    config = [(*amounts, gap - 1) for amounts, gap in zip(padding, gaps, strict=True)]
    padded = [np.asarray(lax.pad(x, np.uint32(fill), config)) for x, fill in [(a, 1), (b, 0)]]
    spans = np.maximum(padded[0].shape - (np.array(window) - 1) * dilations, 0)
    result = START
    for place in np.ndindex(window):
        cuts = map(
            slice, np.multiply(place, dilations), np.multiply(place, dilations) + spans, strides
        )
        index = tuple(cuts)
        result = compose(result, [x[index] for x in padded])
    return result


WINDOWS = [
    ((2, 3), (1, 2), ((3, -1), (0, 2)), (2, 3), (1, 2)),
    ((3, 17), (1, 5), ((1, 1), (0, 0))),
    ((1, 1), (1, 1), ((0, 0), (0, 0))),
    ((4, 1), (1, 1), ((0, 0), (0, 0))),
    ((1, 5000), (1, 1), ((0, 0), (4999, 0))),
    ((1, 5000), (1, 1), ((0, 0), (0, 4999))),
    ((5, 1), (1, 1), ((0, 4), (0, 0)), (2, 1)),
]


@pytest.mark.parametrize("target", TARGETS)
def test_windows_and_scans(modelc, target):
    def function(a, b):
        return [lax.reduce_window((a, b), START, compose, *window) for window in WINDOWS]

    inputs = maps(3, 5000)
    expected = [part for window in WINDOWS for part in by_definition(*inputs, *window)]
    assert_close(run(modelc, target, function, *inputs), expected)


def test_an_initial_value_that_is_given_at_run_time(modelc):
    def function(x, start):
        return (
            lax.reduce(x, start, lambda a, b: jnp.where(b > 0, a + b, a), (0,)),
            lax.reduce(x + 1j, start + 2j, lambda a, b: a + b, (0,)),
        )

    outputs = run(modelc, "cpu", function, np.ones(100_000, np.float32), np.float32(7))
    assert_close(outputs, [np.float32(100_007), np.complex64(100_007 + 100_002j)], 0, 0)


@pytest.mark.parametrize("target", TARGETS)
def test_argmax_finds_the_first_nan(modelc, target):
    x = np.zeros((40, 5000), np.float32)
    for row in range(40):
        x[row, 3 * row + 1 :: 7] = np.nan
    outputs = run(modelc, target, lambda x: (jnp.argmax(x, 1), jnp.argmin(x.T, 0)), x)
    assert_close(outputs, [x.argmax(1)] * 2)
