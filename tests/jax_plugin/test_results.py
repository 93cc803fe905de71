"""JAX programs give XLA:CPU's results on every target."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax, random
from jax.experimental import checkify
from platforms import TARGETS, assert_like_xla, normal, python

X, Y, V, SQUARE = normal(5, 7), normal(7, 5).T, normal(7), normal(6, 6)
Z, UNIT = X + 1j * Y, np.abs(np.tanh(X)) * 0.9 + 0.05
ODD = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 30, np.inf, -np.inf, np.nan])
INTS = np.random.default_rng(0).integers(-9, 10, (5, 7), np.int32)
INDICES = np.int32([3, 0, 3, 4])
TALL, POSITIVE = normal(2, 7, 4), SQUARE @ SQUARE.T + np.eye(6, dtype=np.float32)


def a(array):
    return jnp.asarray(array)


def key():
    return random.key(7)


def each(module, names, *arguments, **options):
    """A case for each of the module's functions."""
    return {
        f"{module.__name__}.{name}": lambda name=name: getattr(module, name)(
            *(argument() if callable(argument) else argument for argument in arguments), **options
        )
        for name in names.split()
    }


def collatz(n):
    return lax.while_loop(
        lambda s: s[0] != 1,
        lambda s: (jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1),
        (n, 0),
    )[1]


def recurrence(weights):
    return lax.scan(lambda h, x: (jnp.tanh(weights @ h + x), h.sum()), SQUARE[0], SQUARE)[1].sum()


def rebuilt_from_eigh(matrix):
    values, vectors = jnp.linalg.eigh(matrix)
    return values, vectors * values[..., None, :] @ vectors.mT.conj()


def rebuilt_from_svd(matrix):
    left, values, right = jnp.linalg.svd(matrix, full_matrices=False)
    return values, left * values[..., None, :] @ right


CASES = {
    **each(
        jnp,
        """abs arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh exp exp2 expm1 frexp
        isfinite isinf isnan log log1p log2 modf nan_to_num nanargmax nanmax nansum reciprocal rint
        sign signbit sin sinc sinh sort sqrt tan tanh trunc unique""",
        ODD,
    ),
    **each(
        jnp,
        """arctan2 copysign divmod fmax fmod heaviside hypot isclose less logaddexp maximum
        nextafter power""",
        ODD[:, None],
        ODD,
    ),
    **each(
        jnp,
        """argmax argmin argsort cumprod cumsum flip mean median prod ptp std sum var diff""",
        X,
        axis=1,
    ),
    **each(
        jnp, "corrcoef cov diag gradient nonzero ravel rot90 trace transpose tril triu unwrap", X
    ),
    **each(jnp, "all any argwhere bitwise_count count_nonzero invert packbits", INTS),
    **each(jnp, "bitwise_xor floor_divide gcd isin left_shift remainder union1d", INTS, INTS[0]),
    **each(jnp, "append inner kron tensordot vdot", X, Y),
    **each(jnp, "convolve correlate outer polyval polymul", V, V[:3]),
    **each(jnp, "angle conjugate sort_complex square", Z),
    **each(jnp.fft, "fft fft2 fftshift ifft irfft", Z),
    **each(jnp.linalg, "cholesky det eigvalsh inv matrix_rank norm pinv slogdet", POSITIVE / 4),
    **each(jax.nn, "elu gelu glu log_softmax logsumexp mish sigmoid softmax softplus", SQUARE),
    **each(jsp.special, "digamma entr erf erfc erfinv gammaln i0e i1e log_ndtr logit ndtri", UNIT),
    **each(jsp.special, "betaln gammainc xlogy", UNIT + 1, UNIT),
    **each(random, "bits cauchy exponential gumbel laplace normal uniform", key, (3, 5)),
    **each(random, "dirichlet gamma", key, UNIT[0] * 20),
    # With rates on both sides of 10, JAX's draws hang on the last bit of lgamma(100000).
    "poisson": lambda: [random.poisson(key(), least + 10 * UNIT) for least in (0, 10)],
    **each(random, "categorical choice permutation", key, V),
    "randint": lambda: random.randint(random.fold_in(key(), 3), (9,), -5, 1000),
    "split": lambda: random.key_data(random.split(key(), 3)),
    "truncated_normal": lambda: random.truncated_normal(key(), -1, 2, (9,)),
    "orthogonal": lambda: jax.nn.initializers.orthogonal()(key(), (5, 8)),
    "rbg": lambda: random.uniform(random.key(1, impl="rbg"), (9,)),
    "creation": lambda: (jnp.arange(3, 20, 4), jnp.linspace(0, 1, 7), jnp.eye(3, 4), jnp.ones(0)),
    "slices": lambda: (a(X)[1:, ::-2], a(X)[-1], a(X)[None, ..., 2], a(X)[:0]),
    "gathers": lambda: (a(X)[INDICES], a(X)[INDICES, INDICES], a(X)[X > 0], jnp.take(X, a(99))),
    "updates": lambda: (a(X).at[INDICES].add(V), a(X).at[1:3, 2].set(0), a(X).at[INDICES].max(0)),
    "histograms": lambda: (jnp.histogram(X, 4), jnp.bincount(INDICES), jnp.digitize(X, np.sort(V))),
    "padding": lambda: [jnp.pad(X, 2, mode) for mode in ("constant", "edge", "reflect", "wrap")],
    "repeats": lambda: (jnp.repeat(V[:4], INDICES), jnp.tile(X, (2, 1)), jnp.roll(X, a(3), 1)),
    "interp": lambda: (jnp.interp(X, np.sort(V), V), jnp.percentile(X, a([10, 55.5]))),
    "einsum": lambda: jnp.einsum("ij,kj,bjl->bikl", X, Y, TALL),
    "types": lambda: [(a(X) * 9).astype(t) + 1 for t in ("int8", "int16", "float16", "bfloat16")],
    "views": lambda: (a(X).view(jnp.uint8), a(INTS).view(jnp.uint32) >> 3),
    "top_k": lambda: (lax.top_k(X, 3), lax.approx_max_k(X, 2), lax.approx_min_k(X, 2, 0)),
    "resize": lambda: jax.image.resize(X, (8, 4), "cubic"),
    "attention": lambda: jax.nn.dot_product_attention(TALL, TALL, TALL, is_causal=True),
    "solve": lambda: (jnp.linalg.solve(POSITIVE, SQUARE), jsp.linalg.lu(SQUARE)),
    "expm": lambda: jsp.linalg.expm(SQUARE / 2),
    "qr": lambda: (jnp.linalg.qr(TALL, "complete"), jnp.linalg.qr(Z), jnp.linalg.qr(np.eye(3))),
    "eigh": lambda: (rebuilt_from_eigh(TALL @ TALL.mT), rebuilt_from_eigh(Z @ Z.conj().T / 9)),
    "eigh_of_nan": lambda: jnp.linalg.eigvalsh(np.full((3, 3), np.nan, np.float32)),
    "svd": lambda: rebuilt_from_svd(X),
    "vmap": lambda: jax.vmap(lambda row, i: row[i] * row, (0, 0))(X[:4], INDICES),
    "scan": lambda: jax.value_and_grad(recurrence)(SQUARE / 3),
    "while_loop": lambda: (collatz(a(27)), jax.vmap(collatz)(jnp.arange(1, 9))),
    "fori_loop": lambda: lax.fori_loop(0, a(5), lambda i, x: x.at[i].multiply(x[i - 1]), a(V)),
    "cond": lambda: [lax.switch(a(i), [jnp.sin, jnp.cos, jnp.negative], V) for i in (-1, 1, 9)],
    "associative_scan": lambda: lax.associative_scan(jnp.maximum, a(X), axis=1),
    "hessian": lambda: jax.jit(jax.hessian(lambda v: jax.checkpoint(jax.nn.logsumexp)(v * v)))(V),
    "named_axis": lambda: jax.jit(jax.vmap(lambda x: x - lax.pmean(x, "i"), axis_name="i"))(X),
    "checkify": lambda: jax.jit(checkify.checkify(jnp.log, checkify.nan_checks))(UNIT)[1],
}


@pytest.mark.parametrize("name", CASES)
def test_eager_and_transformed_code(name):
    assert_like_xla(CASES[name])


def test_64_bit_types():
    with jax.enable_x64():
        assert_like_xla(lambda: (a(np.int64(INTS)) << 40) // 7)
        assert_like_xla(
            lambda: (jnp.sin(np.float64(X)), rebuilt_from_eigh(np.float64(POSITIVE))),
            ["cpu", "cuda"],
            tolerance=1e-13,
        )


def test_flax_and_optax_train_with_only_the_environment_changed():
    def train(**variables):
        script = Path(__file__).with_name("flax_loops.py")
        result = python(script, JAX_DEFAULT_MATMUL_PRECISION="highest", **variables)
        assert result.stderr == ""
        return json.loads(result.stdout)

    expected = train(JAX_PLATFORMS="cpu")["losses"]
    assert all(losses[-1] < 0.8 * losses[0] for losses in expected)
    for target in TARGETS:
        got = train(MODELC_TARGET=target)
        assert f"ModelcDevice(id=0, {target}" in got["on"]
        np.testing.assert_allclose(got["losses"], expected, rtol=2e-4)
