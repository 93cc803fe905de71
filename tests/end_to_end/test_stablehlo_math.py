"""Element-wise functions, against XLA:CPU and, where they are more exact, NumPy and SciPy."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import xla
from jax import lax
from scipy import special
from support import TARGETS, assert_close

RANDOM = np.random.default_rng(0)
ORDINARY = np.concatenate([RANDOM.uniform(-size, size, 500) for size in (1e-4, 1, 4, 9, 80, 1e4)])
SPECIAL = np.array([0, -0.0, 0.5, 1, -1, 2, 2.5, -2.5, 1e30, -1e30, np.inf, -np.inf, np.nan])


def run(modelc, function, *inputs):
    # jax.export would replace the ops of chlo with expansions of its own.
    return modelc.run(modelc.write(xla.lower(function, *inputs)), inputs)


# SciPy loses digits near the poles.
def digamma(x):
    reflected = special.digamma(1 - x) - np.pi / np.tan(np.pi * (x - np.round(x)))
    return np.where(x > 0, special.digamma(x), np.where(x == np.round(x), np.nan, reflected))


# With each is the size below which its error is absolute: near a zero, it cannot be relative.
REAL_FUNCTIONS = [
    (lax.cbrt, np.cbrt, 0),
    (lax.tan, np.tan, 0),
    (lax.asin, np.arcsin, 0),
    (lax.acos, np.arccos, 0),
    (lax.atan, np.arctan, 0),
    (lax.sinh, np.sinh, 0),
    (lax.cosh, np.cosh, 0),
    (lax.asinh, np.arcsinh, 0),
    (lax.acosh, np.arccosh, 0),
    (lax.atanh, np.arctanh, 0),
    (lax.erfc, special.erfc, 1e-3),
    (lax.erf_inv, special.erfinv, 0),
    (lax.bessel_i1e, special.i1e, 0),
    (lax.lgamma, lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)), 1),
    (lax.digamma, digamma, 5),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 2e-14)])
@pytest.mark.parametrize(
    ("function", "exact", "floor"), REAL_FUNCTIONS, ids=[row[0].__name__ for row in REAL_FUNCTIONS]
)
def test_real_function(modelc, function, exact, floor, dtype, tolerance):
    x = np.concatenate([ORDINARY, SPECIAL, 1 - np.logspace(-16, -1, 50)]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = exact(np.float64(x)).astype(dtype)
    assert_close(run(modelc, function, x), [expected], tolerance, tolerance * floor)


COMPLEX_NAMES = (
    "abs sqrt exp expm1 log log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh sign"
)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 3e-6), (np.complex128, 1e-14)])
def test_complex_functions(modelc, dtype, tolerance):
    names = COMPLEX_NAMES.split()
    parts = ORDINARY[500:2000]
    z = np.concatenate([parts + 1j * RANDOM.permutation(parts), [0.5, -2, 3, 2j, -3j]]).astype(
        dtype
    )
    outputs = run(modelc, lambda z: [getattr(lax, name)(z) for name in names], z)
    for name, got in zip(names, outputs, strict=True):
        expected = getattr(np, name)(np.complex128(z))
        np.testing.assert_allclose(got, expected, tolerance, tolerance / 10, err_msg=name)


def edge_grid(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.tiny, 1e-25, 1e-6, 0.5, 1, 3, 89, 1e9, 1e20, info.max, np.inf, np.nan]
    parts = np.array([*sizes, *np.negative(sizes)], info.dtype)
    return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()


def assert_same_parts(got, wanted, z, tolerance, name):
    """Finite parts are near, and the others equal. NaN has no sign, and gives its zeros none."""
    parts = [np.stack([x.real, x.imag]) for x in (got, wanted)]
    finite = np.where(np.isfinite(parts[1]), abs(parts[1]), 0)
    error = tolerance * finite.max(0) + np.finfo(wanted.dtype).tiny / 1000
    agrees = (abs(parts[0] - parts[1]) <= error) | (parts[0] == parts[1])
    agrees &= (np.signbit(parts[0]) == np.signbit(parts[1])) | (parts[1] != 0) | ~np.isfinite(z)
    agrees |= np.isnan(parts[0]) & np.isnan(parts[1])
    # Where an argument leaves a part undefined, C leaves the sign of an infinity beside it open.
    agrees |= np.isnan(wanted) & (abs(parts[0]) == abs(parts[1]))
    wrong = ~agrees.all(0)
    assert not wrong.any(), (name, z[wrong], got[wrong], wanted[wrong])


@pytest.mark.parametrize(
    ("target", "dtype", "tolerance"),
    [("cpu", np.complex64, 3e-6), ("tpu", np.complex64, 3e-6), ("cpu", np.complex128, 1e-14)],
)
def test_complex_functions_at_the_edges(modelc, target, dtype, tolerance):
    z, names = edge_grid(dtype), COMPLEX_NAMES.split()
    # JAX has formulas of its own for these two, so other ops stand in for them while it lowers.
    stand_ins = {"sin": lax.neg, "cos": lax.rsqrt}
    program = xla.lower(lambda z: [stand_ins.get(name, getattr(lax, name))(z) for name in names], z)
    program = program.replace("hlo.negate", "hlo.sine").replace("hlo.rsqrt", "hlo.cosine")
    outputs = modelc.run(modelc.write(program), [z], *TARGETS[target])
    for name, got in zip(names, outputs, strict=True):
        # NumPy's own formulas for these three neither follow C's rules nor keep small parts.
        is_exact = np.isfinite(z) if name in ("expm1", "log1p", "sign") else np.full(z.shape, True)
        if name in ("expm1", "log1p"):
            is_exact &= (abs(z) > 0.1) & (z.imag != 0) & (z.real < 1e3)
        with np.errstate(all="ignore"):
            wanted = getattr(np, name)(np.clongdouble(z)).astype(got.dtype)
            assert_same_parts(got[is_exact], wanted[is_exact], z[is_exact], tolerance, name)


def test_complex_quotients_and_roots_at_the_edges(modelc):
    def function(z):
        return z / z.conj(), lax.rsqrt(z), lax.logistic(z), 1 / (z * 0 + complex(np.inf, np.inf))

    z = edge_grid(np.complex64)
    z = z[np.isfinite(z) & (z != 0)]
    exact = np.clongdouble(z)
    with np.errstate(all="ignore"):
        logistic = np.where(z.real < -1e3, 0, 1 / (1 + np.exp(-exact)))
    expected = exact / exact.conj(), 1 / np.sqrt(exact), logistic, 0 * exact
    assert_close(run(modelc, function, z), [np.complex64(x) for x in expected], 3e-6, 1e-37)


def binary_functions(x, y, order, positive):
    return [
        lax.atan2(x, y),
        lax.nextafter(x, y),
        lax.round(x),
        lax.is_finite(x),
        lax.reduce_precision(x, 4, 3),
        lax.zeta(order, positive),
        lax.polygamma(order, positive),
    ]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(ml_dtypes.bfloat16, 1e-2), (np.float32, 2e-5), (np.float64, 1e-11)]
)
def test_binary_functions(modelc, dtype, tolerance):
    values = np.concatenate([SPECIAL, ORDINARY[500:2500:50]])
    x, y = np.meshgrid(values, values)
    inputs = [
        a.astype(dtype)
        for a in (x, y, RANDOM.integers(0, 6, x.shape), RANDOM.uniform(2, 9, x.shape))
    ]
    # XLA flushes the subnormal that follows zero.
    assert_close(
        run(modelc, binary_functions, *inputs), jax.jit(binary_functions)(*inputs), tolerance, 1e-37
    )


def test_complex_arithmetic(modelc):
    def function(z, w):
        return (
            z * w,
            z / w,
            z**w,
            lax.rsqrt(z),
            lax.logistic(z),
            z == w,
            jnp.sort(z),
            jnp.prod(z / abs(z)),
            jnp.cumsum(z),
        )

    z, w = np.complex64(RANDOM.normal(size=(2, 50)) + 1j * RANDOM.normal(size=(2, 50)))
    assert_close(run(modelc, function, z, w), jax.jit(function)(z, w))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integer_functions(modelc, dtype):
    def function(a, b):
        shifts = [
            shift(a, b)
            for shift in (lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical)
        ]
        as_bytes = lax.bitcast_convert_type(a, np.uint8)
        whole = lax.bitcast_convert_type(as_bytes, dtype)
        return (
            shifts,
            lax.clz(a),
            lax.population_count(a),
            lax.div(a, b),
            lax.rem(a, b),
            lax.mulhi(a, b),
            as_bytes,
            whole,
        )

    limits = np.iinfo(dtype)
    edges = np.array([0, 1, 7, 8, 63, 64, limits.min, limits.max], dtype)
    values = np.concatenate([edges, ~edges, RANDOM.integers(limits.min, limits.max, 20, dtype)])
    a, b = np.meshgrid(values, values)
    assert_close(run(modelc, function, a, b), jax.tree.leaves(jax.jit(function)(a, b)))


def test_a_sign_that_is_copied_under_a_condition(modelc):
    """With AVX-512, LLVM would make this one masked instruction, and get it wrong."""
    x = np.linspace(-9, 9, 400).astype(ml_dtypes.bfloat16)
    expected = np.cbrt(np.float32(x)).astype(x.dtype)
    assert_close(run(modelc, lax.cbrt, x), [expected], 1e-2, 0)
