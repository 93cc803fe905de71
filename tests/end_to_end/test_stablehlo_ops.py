"""What JAX exports, in every form, against XLA:CPU."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xla
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from support import assert_close, normal

X, Y = normal(5, 12), normal(5, 12, scale=3)[::-1].copy()
IDS = np.int32([[3, 0, 3], [11, -20, 40], [1, 1, 1], [7, 2, 5], [0, 11, 4]])


def check(
    modelc, function, *inputs, forms=("lowered", "pretty", "generic", "bytecode"), **tolerances
):
    expected = jax.tree.leaves(jax.jit(function)(*inputs))
    programs = xla.forms_of(xla.export(function, *inputs))
    programs["lowered"] = xla.lower(function, *inputs)
    for form in forms:
        assert_close(modelc.run(modelc.write(programs[form]), inputs), expected, **tolerances)


def shapes(x, y):
    padded = lax.pad(x, y[0, 0], [(-1, 2, 1), (3, -4, 2)])
    mask = np.arange(360).reshape(30, 12) % 7 < 3
    return (
        padded,
        x[::-2, 1:11:3].T,
        jnp.concatenate([x, y]),
        jnp.where(mask, jnp.tile(x, (6, 1)), np.complex64(1j)),
    )


def gathers(x, ids):
    return (
        jnp.take_along_axis(x, ids, axis=1, mode="clip"),
        jnp.take(x, ids, axis=1, mode="fill"),
        jax.vmap(lambda row, start: lax.dynamic_slice(row, [start], [4]))(x, ids[:, 1]),
        lax.dynamic_update_slice(x, x[:2, :3] + 1, ids[1, :2]),
    )


def scatters(x, ids):
    rows = jax.vmap(lambda row, at: row.at[at].add(row[:3], mode="drop"))(x, ids)
    return (
        rows,
        x.at[:, ids[0]].max(1.0),
        x.at[ids[:, 0]].mul(x),
        jax.grad(lambda x: (x[ids % 5] ** 2).sum())(x),
    )


def sorts(x, ids):
    wild = x.at[1, 2].set(np.nan).at[2, :4].set(-0.0)
    tied = jnp.round(x)
    return (
        jnp.sort(wild),
        jnp.argsort(tied, axis=0),
        lax.top_k(tied, 5),
        lax.sort((tied, x), num_keys=2),
        jnp.argmax(wild, 1),
        lax.approx_max_k(x, 3),
        lax.approx_min_k(x, 2, reduction_dimension=0),
        jnp.argsort(tied, descending=True)[:, :2],
        jnp.sort(wild)[:, -3:],
    )


def windows(x, y):
    def pooled(x):
        return lax.reduce_window(jnp.round(x), -np.inf, lax.max, (2, 3), (1, 2), ((1, 1), (0, 2)))

    dilated = lax.reduce_window(x, 0.0, lax.add, (2, 2), (2, 1), ((-1, 2), (1, -2)), (2, 3), (1, 2))
    _, pull_back = jax.vjp(
        lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 3), (1, 2), "SAME"), jnp.round(x)
    )
    return (
        pooled(x),
        dilated,
        pull_back(y[:, :6]),
        jnp.cumsum(x, 1),
        lax.cummax(x, 0, reverse=True),
        lax.cumlogsumexp(x, 1),
    )


def control_flow(x, y):
    def swap(state):
        return state[0] + 1, state[2], state[1] + y

    def cell(carry, row):
        carry = lax.cond(row[0] > 0, lambda: jnp.tanh(carry + row), lambda: carry * 0.5)
        return carry, carry @ y.T

    branches = [lambda a: a, jnp.sin, lambda a: a[::-1]]
    return (
        lax.while_loop(lambda state: state[0] < 5, swap, (0, x, y)),
        jax.grad(lambda x: lax.scan(jax.checkpoint(cell), y[0], x)[1].sum())(x),
        lax.map(lambda i: lax.switch(i, branches, x), jnp.int32(y[0])),
    )


def random_numbers(x, _):
    key = jax.random.key(jnp.int32(x[0, 0] * 100))
    return (
        jax.random.bits(key, (3, 7)),
        jax.random.normal(key, (99,), np.float32),
        jax.random.permutation(key, 50),
    )


def one_device_shardings(x, y):
    mesh, rows = Mesh(jax.devices()[:1], ["data"]), PartitionSpec("data")
    total = jax.shard_map(
        lambda a: lax.psum(a, "data"), mesh=mesh, in_specs=rows, out_specs=PartitionSpec()
    )
    return total(lax.with_sharding_constraint(x * y, NamedSharding(mesh, rows)))


def composite(x, y):
    return lax.composite(lambda a, b: a * b + a, name="test.multiply_add")(x, y)


def mixed_products(x, y):
    small = jnp.int8(y * 10)
    halves = jnp.matmul(jnp.bfloat16(x), jnp.bfloat16(y).T, preferred_element_type=np.float32)
    return (
        jnp.matmul(small, small.T, preferred_element_type=np.int32),
        halves,
        (x + 1j * y) @ (y - 1j * x).T,
    )


@pytest.mark.parametrize(
    "function",
    [
        shapes,
        windows,
        control_flow,
        random_numbers,
        one_device_shardings,
        composite,
        mixed_products,
    ],
)
def test_on_floats(modelc, function):
    check(modelc, function, X, Y)


@pytest.mark.parametrize("function", [gathers, scatters, sorts])
def test_on_indices(modelc, function):
    check(modelc, function, X, IDS)


@pytest.mark.parametrize("seed", range(16))
def test_convolution_and_its_gradients(modelc, seed):
    random = np.random.default_rng(seed)
    rank, groups = random.integers(1, 3), int(random.choice([1, 1, 2, 6]))

    def each(low, high):
        return random.integers(low, high, rank).tolist()

    options = {
        "window_strides": each(1, 4),
        "padding": list(zip(each(-1, 3), each(-1, 3), strict=True)),
        "lhs_dilation": each(1, 4 if seed % 2 else 2),
        "rhs_dilation": each(1, 3),
        "batch_group_count" if seed % 5 == 0 else "feature_group_count": groups,
    }

    def function(x, kernel):
        y, pull_back = jax.vjp(lambda *args: lax.conv_general_dilated(*args, **options), x, kernel)
        return y, pull_back(jnp.sin(y))

    kernel = normal(18, 6 if seed % 5 == 0 else 6 // groups, *each(1, 4), scale=0.2)
    check(modelc, function, normal(6, 6, *each(8, 12)), kernel, forms=["pretty"], atol=2e-4)


def pool_gradient(window, strides, padding):
    def pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, window, strides, padding)

    def gradient(x):
        y, pull_back = jax.vjp(pool, jnp.round(x))  # Rounding makes ties.
        return pull_back(jnp.arange(y.size, dtype=y.dtype).reshape(y.shape))[0]

    return gradient


@pytest.mark.parametrize(
    ("shape", "window", "strides", "padding"),
    [
        ((2, 9, 12, 5), (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
        ((2, 3, 7, 7), (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
        ((11, 10), (2, 2), (3, 4), ((3, 1), (0, 5))),  # Gaps, and windows of padding alone.
        ((6, 128), (3, 3), (1, 1), "SAME"),  # One byte cannot tell the rows apart.
        ((5, 2), (3, 3), (1, 1), "SAME"),  # The window is wider than a row.
        ((4, 5, 6), (3, 3, 3), (2, 1, 2), "SAME"),
        ((9, 9), (6, 6), (2, 2), "SAME"),  # So many taps are scattered.
    ],
)
def test_the_gradient_of_max_pooling(modelc, shape, window, strides, padding):
    check(modelc, pool_gradient(window, strides, padding), normal(*shape), forms=["bytecode"])


@pytest.mark.parametrize("target", ["cpu", "cuda", "tpu"])
def test_the_gradient_of_max_pooling_stores_a_byte_for_each_window(modelc, target):
    function = pool_gradient((1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    model = modelc.write(xla.export(function, normal(8, 64, 64, 128)).mlir_module())
    kernels = json.loads(modelc("inspect", model, "--target", target, "--json").stdout)["kernels"]
    stored = [output for kernel in kernels for output in kernel["outputs"]]
    assert "u8[8x32x32x128]" in stored
    assert stored.count("f32[8x64x64x128]") == 1
    assert not any("scatter" in kernel["ops"] for kernel in kernels)


def test_a_strided_convolutions_gradients_multiply_no_zeros(modelc):
    def flops(function):
        exported = xla.export(function, normal(4, 16, 16, 16), normal(16, 16, 3, 3))
        report = json.loads(
            modelc("inspect", modelc.write(exported.mlir_module()), "--json").stdout
        )
        return sum(report["kernels"][step["kernel"]]["flops"] for step in report["steps"])

    def conv(x, kernel):
        return lax.conv(x, kernel, (2, 2), "SAME")

    assert flops(jax.grad(lambda *args: jnp.sin(conv(*args)).sum(), (0, 1))) == 3 * flops(conv)


@pytest.mark.parametrize("length", [1, 2, 30, 61, 67, 256, 289, 360, 4099])
def test_fft(modelc, length):
    def function(x):
        half = jnp.fft.rfft2(x)
        return jnp.fft.fft(x[0] + 1j * x[1]), jnp.fft.ifft2(x), half, jnp.fft.irfft2(half, x.shape)

    check(
        modelc, function, np.float64(normal(3, length)), forms=["bytecode"], rtol=1e-11, atol=1e-11
    )


@pytest.mark.parametrize("size", [1, 9, 150])
@pytest.mark.parametrize("is_complex", [False, True])
def test_solvers(modelc, size, is_complex):
    def function(a, b):
        definite = a @ a.conj().swapaxes(1, 2)
        solutions = [
            lax.linalg.triangular_solve(
                a,
                b if left else b.swapaxes(1, 2),
                left_side=left,
                lower=lower,
                transpose_a=transpose,
                conjugate_a=lower,
                unit_diagonal=left and transpose,
            )
            for left in (False, True)
            for lower in (False, True)
            for transpose in (False, True)
        ]
        return jnp.linalg.cholesky(definite), jnp.isnan(jnp.linalg.cholesky(-definite)), solutions

    a, b = normal(2, size, size, scale=0.1 / size) + np.eye(size), np.float64(normal(2, size, 3))
    if is_complex:
        a, b = a + 0.5j * a.swapaxes(1, 2), b + 1j
    check(modelc, function, a, b, forms=["bytecode"], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "algorithm",
    [
        lax.RandomAlgorithm.RNG_THREE_FRY,
        lax.RandomAlgorithm.RNG_PHILOX,
        lax.RandomAlgorithm.RNG_DEFAULT,
    ],
)
def test_random_bits(modelc, algorithm):
    def function(state):
        return [
            lax.rng_bit_generator(state, shape, dtype, algorithm)
            for shape in [(), (7,), (3, 4, 5), (3, 9, 5)]
            for dtype in (np.uint8, np.uint16, np.uint32, np.uint64)
        ]

    check(modelc, function, np.uint64([0x123456789ABCDEF, 2**64 - 3]), forms=["pretty"])


def test_symbolic_shapes(modelc):
    def function(x, start):
        rows = x.shape[0]
        window = lax.dynamic_slice_in_dim(x, start, rows // 2)
        looped = lax.fori_loop(
            0, rows, lambda i, total: total + jnp.arange(rows) * i, jnp.zeros(rows)
        )
        return x.reshape(2, -1), jnp.pad(x[1:], ((rows, 1), (0, 0))), window, looped

    shape = jax.export.symbolic_shape("2*b, 12")
    exported = xla.export(function, jax.ShapeDtypeStruct(shape, np.float32), np.int32(0))
    for program in xla.forms_of(exported).values():
        model = modelc.write(program)
        assert_close(modelc.run(model, [X[:4], np.int32(1)]), function(X[:4], 1))
        assert "f32[2x36]" in modelc("run", model, "--shape", "x=6x12").stdout
        assert "remainder 1" in modelc("run", model, "--shape", "x=5x12", status=1).stderr
        assert "--dim x_dim0=" in modelc("run", model, status=1).stderr


def test_a_scatter_into_a_donated_table_copies_nothing(modelc):
    def step(table, ids):
        def train(table, at):
            return table.at[at].add(-0.1 * table[at]), None

        return lax.scan(train, train(table, ids[0])[0], ids)[0], table[ids[1]]

    table, ids = normal(10_000, 16), abs(IDS)
    model = modelc.write(xla.export(step, table, ids, donate_argnums=0).mlir_module())
    assert_close(modelc.run(model, [table, ids]), step(jnp.asarray(table), ids))
    report = json.loads(modelc("inspect", model, "--json").stdout)
    assert report["arena_bytes"] < 2000
    # The one from the input is skipped when the caller passes one buffer for both.
    assert [step["copy"] for step in report["steps"] if step.get("bytes", 0) > 1000] == ["input 0"]
