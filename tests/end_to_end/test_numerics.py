"""What docs/numerics.md promises, in programs as users write them."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xla
from support import TARGETS, assert_close, normal, parse

on_every_target = pytest.mark.parametrize("target", TARGETS)


def run(modelc, target, function, *arguments):
    model = modelc.write(xla.export(function, *arguments).mlir_module())
    return modelc.run(model, arguments, *TARGETS[target])


@on_every_target
def test_the_gradient_of_a_maximum_of_sums_reaches_the_largest(modelc, target):
    x = normal(32, 6, 32)
    (gradient,) = run(modelc, target, jax.grad(lambda x: x.sum(2).max(1).sum()), x)
    sums = x.sum(2, dtype=np.float64, keepdims=True)
    np.testing.assert_array_equal(
        gradient, np.broadcast_to(sums == sums.max(1, keepdims=True), x.shape)
    )


@on_every_target
def test_one_query_with_huge_scores_takes_the_best_value(modelc, target):
    def attend(query, keys, values):
        shares = jax.nn.softmax(jnp.einsum("hd,hkd->hk", query, keys))
        return jnp.einsum("hk,hkv->hv", shares, values)

    query, keys, values = normal(24, 32, scale=1e5), normal(24, 2, 32, scale=1e5), normal(24, 2, 8)
    best = np.einsum("hd,hkd->hk", np.float64(query), keys).argmax(1)
    assert_close(run(modelc, target, attend, query, keys, values), [values[np.arange(24), best]])


@on_every_target
def test_a_long_sum_of_complex_numbers_does_not_drift(modelc, target):
    x = np.full(200_000, 0.1 + 0.3j, np.complex64)
    got = run(modelc, target, lambda x: (jnp.cumsum(x), jnp.sum(x)), x)
    exact = np.cumsum(x, dtype=np.complex128).astype(np.complex64)
    assert_close(got, [exact, exact[-1]], rtol=3e-5, atol=0)


@pytest.mark.parametrize(
    ("flags", "is_used"),
    [
        ([], False),
        (["--winograd"], True),
        (["--no-winograd"], False),
        (["--winograd", "--no-winograd"], False),
    ],
)
def test_winograd_has_to_be_asked_for(modelc, flags, is_used):
    graph = "(float[1,64,32,32] x) => (float[1,64,30,30] y) { y = Conv(x, w) }"
    model = modelc.save(parse(graph, w=normal(64, 64, 3, 3)))
    report = json.loads(modelc("inspect", model, "--json", "--arch=x86-64-v3", *flags).stdout)
    assert any(kernel["emitter"] == "tiles" for kernel in report["kernels"]) == is_used
