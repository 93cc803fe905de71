"""Fused attention and its gradient, as frameworks spell them, against the same program in f64."""

import functools
import json

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import ptxas
import pytest
import xla
from support import TARGETS, normal
from transformer_xl import relative_shift

BF16 = ml_dtypes.bfloat16
QUERIES, KEYS = 75, 203  # Neither is a whole number of any block.
ERRORS = {np.float32: 3e-6, np.float16: 4e-3, BF16: 3e-2}


def wide(x):
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def attend(q, k, v, score=lambda s: s, weigh=lambda p: p, softmax=jax.nn.softmax):
    """On [batch, position, head, feature], with scores of [batch, head, query, key]."""
    scores = jnp.einsum("bihd,bjhd->bhij", q, k, preferred_element_type=wide(q).dtype)
    weights = weigh(softmax(score(scores / q.shape[-1] ** 0.5)))
    return jnp.einsum("bhij,bjhd->bihd", weights.astype(v.dtype), v)


def ahead(scores):
    """How far each key is ahead of its query. The last query is at the last key."""
    queries, keys = scores.shape[-2:]
    return jnp.arange(keys) - jnp.arange(queries)[:, None] - (keys - queries)


def plain(q, k, v, _):
    return attend(q, k, v)


def causal(q, k, v, _):
    return attend(q, k, v, lambda s: jnp.where(ahead(s) <= 0, s, -jnp.inf))


def windowed(q, k, v, _):
    return attend(q, k, v, lambda s: jnp.where((ahead(s) > 0) | (ahead(s) < -20), -1e30, s))


def lengths(extra):
    """They are known only at run time, and the first is 0."""
    return (jnp.arange(len(extra)) * (40 + (extra[:, 0, 0, 0] > 9)))[:, None, None, None]


def padded(q, k, v, extra):
    """Queries that see no key take the mean of all the values."""
    return attend(q, k, v, lambda s: jnp.where(jnp.arange(s.shape[-1]) < lengths(extra), s, -1e30))


def weakly_masked(q, k, v, _):
    """Some visible scores are lower than the hidden ones."""

    def score(s):
        sunk = s - 2000 * (jnp.arange(s.shape[-2]) % 50 == 7)[:, None].astype(s.dtype)
        return jnp.where(ahead(s) <= -70, sunk, -1500)

    return attend(q, k, v, score)


def added(q, k, v, extra):
    hidden = jnp.arange(k.shape[1]) < lengths(extra) * 3
    mask = jnp.where(hidden, jnp.finfo(jnp.float32).min, 0).astype(jnp.float32)
    return attend(q, k, v, lambda s: s + mask)


def biased(q, k, v, extra):
    return attend(q, k, v, lambda s: jnp.where(ahead(s) <= 0, s + extra[:1], -1e30))


def shifted(q, k, v, _):
    positions = jnp.einsum("bihd,jhd->bhij", wide(q), wide(v[0]) / 8)
    return attend(q, k, v, lambda s: jnp.where(ahead(s) <= 0, s + relative_shift(positions), -1e30))


def dropped(q, k, v, extra):
    return attend(q, k, v, weigh=lambda p: jnp.where(extra > -1, p / 0.84, 0))


def dropped_by_a_product(q, k, v, extra):
    return attend(q, k, v, weigh=lambda p: p * ((extra[:1, :1] > -1).astype(p.dtype) / 0.84))


def capped(q, k, v, _):
    return attend(q, k, v, lambda s: jnp.where(ahead(s) <= 0, 2 * jnp.tanh(s / 2), -jnp.inf))


def grouped(q, k, v, _):
    scores = jnp.einsum("bigd,bjd->bgij", q, k[:, :, 0], preferred_element_type=wide(q).dtype)
    weights = jax.nn.softmax(jnp.where(ahead(scores) <= 0, scores / 4, -1e30))
    return jnp.einsum("bgij,bjd->bigd", weights.astype(v.dtype), v[:, :, 0])


def repeated(q, k, v, extra):
    return causal(q, *(jnp.repeat(x[:, :, :1], q.shape[2], 2) for x in (k, v)), extra)


@jax.custom_vjp
def torch_softmax(scores):
    return jax.nn.softmax(scores)


torch_softmax.defvjp(
    lambda scores: (jax.nn.softmax(scores),) * 2,
    lambda p, gradient: (gradient * p - p * (gradient * p).sum(-1, keepdims=True),),
)


def as_in_torch(q, k, v, _):
    """Its products have the batch and the heads as one dimension, but its softmax does not."""
    batch, queries, heads, _ = q.shape
    q, k, v = (x.swapaxes(1, 2).reshape(batch * heads, -1, x.shape[-1]) for x in (q, k, v))
    scores = wide(q @ k.swapaxes(1, 2)).reshape(batch, heads, queries, -1) * 0.25
    weights = torch_softmax(
        scores + jnp.where(ahead(scores) <= 0, 0, -jnp.inf).astype(scores.dtype)
    )
    mixed = weights.astype(v.dtype).reshape(batch * heads, queries, -1) @ v
    return mixed.reshape(batch, heads, queries, -1).swapaxes(1, 2)


MASKS = [plain, causal, windowed, padded, weakly_masked, added]
KINDS = [
    *MASKS,
    biased,
    shifted,
    dropped,
    dropped_by_a_product,
    capped,
    grouped,
    repeated,
    as_in_torch,
]


def operands(dtype, width=20, value_width=20, queries=QUERIES, keys=KEYS, batch=2, heads=2):
    """The queries, the keys, the values, something as large as the scores, and a cotangent."""
    q, k = normal(batch, queries, heads, width), normal(batch, keys, heads, width)
    v = normal(batch, keys, heads, value_width + 1)[..., 1:]
    cotangent = normal(batch, queries, heads, value_width + 1)[..., 1:]
    extra = normal(batch, heads, queries, keys)
    return [*(x.astype(dtype) for x in (q, k, v)), extra, cotangent.astype(dtype)]


def with_gradients(kind, of=(0, 1, 2)):
    def both(*inputs):
        def chosen(*varied):
            return kind(*(dict(zip(of, varied, strict=True)).get(i, inputs[i]) for i in range(4)))

        output, pull_back = jax.vjp(chosen, *(inputs[i] for i in of))
        return output, *pull_back(inputs[4])

    return both


def kernels(modelc, model, *flags):
    flags = [flag for flag in flags if flag != "--emulate"]
    return json.loads(modelc("inspect", model, "--json", *flags).stdout)["kernels"]


def check(modelc, function, inputs, *flags, fused=("attention", "attention_gradient"), error=None):
    model = modelc.write(xla.export(function, *inputs).mlir_module())
    ops = [op for kernel in kernels(modelc, model, *flags) for op in kernel["ops"]]
    assert [op for op in ops if op.startswith("attention")] == list(fused)
    exact = jax.tree.leaves(jax.jit(function)(*(np.float64(x) for x in inputs)))
    for got, wanted in zip(modelc.run(model, inputs, *flags), exact, strict=True):
        bound = (error or ERRORS[inputs[0].dtype.type]) * np.abs(wanted).max()
        np.testing.assert_allclose(np.float64(got), wanted, rtol=0, atol=bound)
    return ops


def cuda(arch):
    return (*TARGETS["cuda"], "--arch", arch)


DEVICES = {"cpu": ((), np.float32), "split_mma": (cuda("sm_80"), np.float32)} | {
    "mma": (cuda("sm_90"), np.float16),
    "wgmma": (cuda("sm_90a"), BF16),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_match_f64(modelc, kind, device):
    flags, dtype = DEVICES[device]
    of = (0, 1, 2, 3) if kind is biased else (0, 1, 2)
    ops = check(modelc, with_gradients(kind, of), operands(dtype), *flags)
    assert ("dot" in ops) == (kind is shifted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("width", "value_width"), [(16, 16), (128, 72), (256, 256)])
def test_heads_of_any_width(modelc, width, value_width, device):
    flags, dtype = DEVICES[device]
    if device == "split_mma":
        flags = cuda("sm_90")  # Wide heads of f32 do not fit the shared memory of all sm_80.
    inputs = operands(dtype, width, value_width, queries=70, keys=130, batch=1, heads=1)
    check(modelc, with_gradients(causal), inputs, *flags)


@pytest.mark.parametrize(
    ("kind", "width", "value_width", "queries"),
    [
        (causal, 128, 72, 75),
        (weakly_masked, 24, 24, 75),
        (grouped, 64, 64, 64),
        (dropped, 256, 8, 75),
    ],
)
def test_every_pass_can_load_by_tma(modelc, kind, width, value_width, queries):
    flags = cuda("sm_90a+tma")
    check(modelc, with_gradients(kind), operands(BF16, width, value_width, queries), *flags)
    fused = [k["schedule"] for k in kernels(modelc, "model", *flags) if k["emitter"] == "attention"]
    loads = [schedule[name] for schedule in fused for name in schedule if name.endswith("loads")]
    assert len(loads) >= 3
    assert set(loads) == {"tma"}


@pytest.mark.parametrize("device", ["cpu", "wgmma"])
@pytest.mark.parametrize("of", [(0,), (1,), (2,), (1, 2)])
def test_some_of_the_gradients(modelc, of, device):
    flags, dtype = DEVICES[device]
    check(modelc, with_gradients(causal, of), operands(dtype, batch=4), *flags)


@pytest.mark.parametrize("device", ["cpu", "wgmma"])
def test_the_attention_of_jax(modelc, device):
    def kind(q, k, v, _):
        options = {"is_causal": True, "local_window_size": (40, 0)}
        return jax.nn.dot_product_attention(q, k[:, :, :2], v[:, :, :2], **options)

    flags, dtype = DEVICES[device]
    check(modelc, with_gradients(kind), operands(dtype, queries=130, keys=130, heads=4), *flags)


@pytest.mark.parametrize(
    ("precision", "units", "error"),
    [
        (None, "split_mma", None),
        ("highest", "fma", None),
        ("tensorfloat32", "mma", ERRORS[np.float16]),
        ("TF32_TF32_F32", "mma", ERRORS[np.float16]),
        ("TF32_TF32_F32_X3", "split_mma", None),
        ("BF16_BF16_F32", "mma", ERRORS[BF16]),
    ],
)
def test_the_precision_of_its_products_is_honoured(modelc, precision, units, error):
    def kind(q, k, v, extra):
        is_reference = q.dtype == np.float64
        with jax.default_matmul_precision(None if is_reference else precision):
            return causal(q, k, v, extra)

    check(modelc, with_gradients(kind), operands(np.float32), *cuda("sm_80"), error=error)
    fused = [k for k in kernels(modelc, "model", *cuda("sm_80")) if k["emitter"] == "attention"]
    assert [kernel["schedule"]["units"] for kernel in fused] == [units, units]


def test_a_gradient_through_the_maximum_keeps_its_scores(modelc):
    def softmax(scores):
        powers = jnp.exp(scores - scores.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def kind(q, k, v, _):
        return attend(q, k, v, softmax=softmax)

    check(modelc, with_gradients(kind), operands(np.float32), fused=())


def test_a_loss_on_the_weights_keeps_them(modelc):
    def kind(q, k, v, _):
        weights = jax.nn.softmax(jnp.einsum("bihd,bjhd->bhij", q, k) / 4)
        return jnp.einsum("bhij,bjhd->bihd", weights, v) * (weights**2).mean()

    check(modelc, with_gradients(kind), operands(np.float32), fused=())


@pytest.mark.parametrize("device", ["cpu", "split_mma"])
def test_the_statistics_of_the_softmax_can_be_read(modelc, device):
    def both(q, k, v, *_):
        scores = jnp.einsum("bihd,bjhd->bhij", q, k)
        largest = scores.max(-1, keepdims=True)
        powers = jnp.exp(scores - largest)
        total = powers.sum(-1, keepdims=True)
        return jnp.einsum("bhij,bjhd->bihd", powers / total, v), largest + jnp.log(total)

    check(modelc, both, operands(np.float32), *DEVICES[device][0], fused=["attention"])


@pytest.mark.parametrize("device", ["cpu", "wgmma"])
@pytest.mark.parametrize("zeroed", ["nan", "hidden", "row"])
def test_weights_that_are_set_to_zero_give_zeros_for_a_query_with_no_keys(modelc, zeroed, device):
    def kind(q, k, v, extra):
        sees = jnp.arange(k.shape[1]) < lengths(extra)
        tests = {"nan": jnp.isnan, "hidden": lambda _: ~sees, "row": lambda _: lengths(extra) == 0}
        return attend(
            q,
            k,
            v,
            lambda s: jnp.where(sees, s, -jnp.inf),
            lambda p: jnp.where(tests[zeroed](p), 0, p),
        )

    flags, dtype = DEVICES[device]
    check(modelc, kind, operands(dtype)[:4], *flags, fused=["attention"])


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_90a+tma"])
@pytest.mark.parametrize("kind", [plain, padded, windowed, repeated])
def test_one_query_splits_its_keys(modelc, kind, arch):
    inputs = operands(BF16, 64, 64, queries=1, keys=1000)[:4]
    check(modelc, kind, inputs, *cuda(arch), fused=["attention"])
    [kernel] = (k for k in kernels(modelc, "model", *cuda(arch)) if k["emitter"] == "attention")
    assert kernel["schedule"]["key_splits"] == 8
    # Repeated heads are read once.
    assert kernel["work_items"] == (16 if kind is repeated else 32)


def test_a_sweep_finds_that_the_schedules_of_masked_attention_agree(modelc):
    inputs = operands(np.float32, 16, 16, queries=4, batch=1, heads=1)
    model = modelc.write(xla.export(causal, *inputs[:4]).mlir_module())
    modelc("sweep", model, "--seconds", 600, "-o", "table.json")
    table = json.loads((modelc.folder / "table.json").read_text())
    [kernel] = (k for k in table["kernels"] if k["emitter"] == "attention")
    assert len({candidate["schedule"]["block_keys"] for candidate in kernel["candidates"]}) > 1


@pytest.mark.skipif(not ptxas.PTXAS, reason="needs ptxas")
@pytest.mark.parametrize(
    ("arch", "dtype"), [*((arch, BF16) for arch in ptxas.ARCHITECTURES), ("sm_90", np.float32)]
)
def test_no_width_spills(modelc, arch, dtype):
    def every_width(*groups):
        return [with_gradients(causal)(*group) for group in groups]

    shapes = functools.partial(jax.tree.map, lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype))
    groups = [shapes(operands(dtype, width, width, 512, 512, 1, 1)) for width in (64, 128, 256)]
    model = modelc.write(xla.export(every_width, *groups).mlir_module())
    done = modelc("inspect", model, "--json", "--target=cuda", "--arch", arch, "--dump-ir", "ir")
    precision = "bf16" if dtype is BF16 else "f32"
    assert not list(ptxas.faults(json.loads(done.stdout), modelc.folder / "ir", arch, precision))
