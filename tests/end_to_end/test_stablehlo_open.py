"""JAX's symbolic exports, compiled once and run at several sizes, against XLA:CPU."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xla
from jax import lax
from support import TARGETS, UNSUPPORTED, assert_close, normal

WEIGHTS, FILTERS = normal(16, 16, scale=0.3), normal(3, 3, 3, 4, scale=0.3)


def shapes(x):
    rows = x.shape[0]
    return (
        jnp.concatenate([x, x[::-1] * rows]).reshape(-1, 4),
        jnp.pad(x[1:], ((rows, 1), (0, 0))),
        lax.pad(x, np.float32(2), [(0, 1, 2), (0, 0, 0)]),
        x[::2] - x[-1],
        jnp.roll(x, 1, 0),
        jnp.eye(rows, dtype=np.float32),
        x.mean(0),
    )


def indexing(x):
    rows = x.shape[0]
    order = jnp.argsort(x[:, 0])
    return (
        x[order],
        jnp.zeros_like(x).at[order // 2].add(x),
        lax.dynamic_update_slice(x, x[:1] + 1, (order[0], 0 * order[0])),
        *lax.top_k(x.T, (rows + 1) // 2),
        jnp.argmax(x, 0),
        jnp.cumsum(x, 0),
        lax.cummax(x, 0, reverse=True),
        lax.reduce(x, np.float32(0), lambda a, b: jnp.where(abs(a) > abs(b), a, b), [0]),
    )


def control(x):
    def step(state, row):
        state = jnp.tanh(state @ WEIGHTS + row)
        return state, state

    last, states = lax.scan(step, jnp.zeros(16, np.float32), x)
    return last, states, lax.cond(x[0, 0] > 0, lambda: x * 2, lambda: x[::-1])


def draws(x):
    key = jax.random.key(7)
    return (
        jax.random.normal(key, x.shape, np.float32),
        jax.random.bits(jax.random.key(7, impl="rbg"), x.shape, np.uint32),
    )


def attention(queries, keys):
    def loss(queries, keys):
        shares = jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", queries @ WEIGHTS, keys))
        return jnp.square(shares @ keys).mean()

    return jax.value_and_grad(loss, (0, 1))(queries, keys)


def image(x):
    def pooled(x, filters):
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, filters, (2, 1), "SAME", dimension_numbers=layout)
        return lax.reduce_window(y, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")

    return pooled(x, FILTERS), jax.image.resize(x, (x.shape[0], 2 * x.shape[1], 5, 3), "linear")


def training(x):
    def loss(filters):
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, filters, (1, 1), "SAME", dimension_numbers=layout)
        y = lax.reduce_window(y, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return jnp.square(y).mean()

    return jax.value_and_grad(loss)(FILTERS)


def statistics(x):
    """On cuda, the product's own kernel takes the sums of its columns."""
    y = x @ WEIGHTS
    return y - y.mean((0, 1))


def training_on_any_image(x):
    def loss(x, filters):
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, filters, (2, 1), "SAME", dimension_numbers=layout)
        return jnp.tanh(y).mean()

    return jax.grad(loss, (0, 1))(x, FILTERS)


ROWS = (["n, 16"], [[(1, 16)], [(2, 16)], [(37, 16)]])
CASES = {
    shapes: ROWS,
    indexing: ROWS,
    control: ROWS,
    draws: ROWS,
    attention: (["b, q, 16", "b, k, 16"], [[(1, 1, 16), (1, 9, 16)], [(3, 21, 16), (3, 70, 16)]]),
    image: (["b, h, w, 3"], [[(1, 1, 1, 3)], [(2, 9, 12, 3)], [(1, 14, 7, 3)]]),
    training: (["b, 8, 6, 3"], [[(1, 8, 6, 3)], [(5, 8, 6, 3)]]),
    statistics: (["b, n, 16"], [[(1, 1, 16)], [(3, 70, 16)]]),
    training_on_any_image: (["b, 2*h, w, 3"], [[(1, 2, 1, 3)], [(3, 10, 13, 3)]]),
}


def export(modelc, function, *specifications):
    scope = jax.export.SymbolicScope()
    inputs = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(each, scope=scope), np.float32)
        for each in specifications
    ]
    return modelc.write(xla.export(function, *inputs).mlir_module_serialized)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("function", CASES)
def test_one_artifact_serves_every_size(modelc, function, target):
    specifications, all_shapes = CASES[function]
    modelc("compile", export(modelc, function, *specifications), "--target", target, "-o", "a.mcx")
    for each in all_shapes:
        inputs = [normal(*shape) for shape in each]
        expected = jax.tree.leaves(jax.jit(function)(*inputs))
        assert_close(modelc.run("a.mcx", inputs, *TARGETS[target][1:]), expected)


def test_dimensions_that_jax_asserts_equal_are_one_size(modelc):
    def attend(queries, keys):
        return jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", queries, keys)) @ keys

    model = export(modelc, attend, "b, q, 16", "b, k, 16")
    report = json.loads(modelc("inspect", model, "--json").stdout)
    assert "attention" in [kernel["emitter"] for kernel in report["kernels"]]


def test_attention_over_millions_of_keys_does_not_drift(modelc):
    def attend(queries, keys, values):
        return jax.nn.softmax(queries @ keys.T) @ values

    modelc("compile", export(modelc, attend, "q, 2", "k, 2", "k, 2"), "-o", "a.mcx")
    # Equal terms drift the most. Later keys score higher, so the earlier sums have to fade.
    for query_count, third in [(1, 1_000_000), (35, 30_000)]:
        scores, values = np.float32([0, 0.5, 1]), np.float32([0.123, 0.777, 0.314])
        inputs = [np.full((query_count, 2), 0.5, np.float32)]
        inputs += [each.repeat(2 * third).reshape(-1, 2) for each in (scores, values)]
        (result,) = modelc.run("a.mcx", inputs)
        np.testing.assert_allclose(result, np.average(values, weights=np.exp(scores)), rtol=1e-5)


@pytest.mark.parametrize(
    ("given", "message"),
    [([(5, 4), (2,)], "remainder"), ([(4, 4), (3,)], "y"), ([(0, 4), (0,)], "Expected value >= 1")],
)
def test_sizes_that_break_the_export_s_constraints_are_errors(modelc, given, message):
    model = export(modelc, lambda x, y: x.reshape(2, -1, 4) * y[:, None], "2*b, 4", "b")
    modelc("compile", model, "-o", "a.mcx")
    flags = modelc.input_flags([normal(*shape) for shape in given])
    assert message in modelc("run", "a.mcx", *flags, status=1).stderr


def test_the_tpu_names_the_flag_that_fixes_a_size(modelc):
    model = export(modelc, lambda x: x + 1, "n, 16")
    done = modelc("compile", model, "--target", "tpu", "-o", "a.mcx", status=UNSUPPORTED)
    assert "--shape x=" in done.stderr
