"""Generated PTX: on the emulator against the CPU and XLA, and through ptxas."""

import itertools
import json

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import ptxas
import pytest
import resnet
import transformer_xl
import xla
from onnx_models import encoder_layer, residual_block
from support import assert_close, normal, reference
from workload import export

CUDA = ("--target", "cuda")
EMULATED = (*CUDA, "--emulate")


def program(modelc, function, *arguments):
    return modelc.write(xla.export(function, *arguments).mlir_module())


def emitters(modelc, model, *flags):
    report = json.loads(modelc("inspect", model, *CUDA, "--json", *flags).stdout)
    return [kernel["emitter"] for kernel in report["kernels"]]


def training_step(modelc, example, dtype=np.float32):
    workload = example.create(small=True)
    arguments = jax.tree.map(
        lambda a: dtype(a) if a.dtype == np.float32 else a, (workload.state, workload.batch(0))
    )
    with jax.enable_x64(dtype == np.float64):
        return modelc.write(export(workload.jitted_step(), *arguments)), jax.tree.leaves(arguments)


def onnx_model(modelc, build):
    model, inputs = build()
    return modelc.save(model), inputs


@pytest.mark.parametrize("build", [residual_block, encoder_layer])
def test_onnx_models_match_onnx_runtime(modelc, build):
    model, inputs = build()
    got = modelc.run(modelc.save(model), inputs, *EMULATED)
    assert_close(got, reference(model, inputs), atol=1e-4)


@pytest.mark.parametrize("example", [resnet, transformer_xl])
def test_a_training_step_matches_the_cpu(modelc, example):
    # The CPU computes in f64: in f32, a ReLU that rounds the other way can move a gradient by 3%.
    exact = modelc.run(*training_step(modelc, example, np.float64))
    ours = modelc.run(*training_step(modelc, example), *EMULATED)
    for got, wanted in zip(ours, exact, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-3 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("f32", 0, 1e-6), ("tf32", 1e-5, 1e-3), ("bf16", 1e-3, 1e-2)]
)
def test_precision_drops_only_on_request(modelc, precision, least, most):
    a, b = normal(70, 300), normal(300, 200)
    exact = np.float64(a) @ b
    model = program(modelc, lambda a, b: (a @ b, jnp.matmul(a, b, precision="highest")), a, b)
    plain, highest = (
        np.abs(got - exact).max() / np.abs(exact).max()
        for got in modelc.run(model, [a, b], *EMULATED, "--precision", precision)
    )
    assert least <= plain <= most
    assert highest <= 1e-6


# For each request, the units that multiply, and the least and the most error.
REQUESTS = {
    "BF16_BF16_F32": ("mma", 1e-3, 1e-2),
    "tensorfloat32": ("mma", 1e-5, 1e-3),
    "TF32_TF32_F32": ("mma", 1e-5, 1e-3),
    "TF32_TF32_F32_X3": ("split_mma", 0, 1e-6),
    "BF16_BF16_F32_X3": ("split_mma", 0, 1e-6),
    "BF16_BF16_F32_X6": ("fma", 0, 1e-6),
    "F32_F32_F32": ("fma", 0, 1e-6),
    "float32": ("fma", 0, 1e-6),
}


def units_of(modelc, model, *flags):
    report = json.loads(modelc("inspect", model, *CUDA, "--json", *flags).stdout)
    return [k["schedule"]["units"] for k in report["kernels"] if k["emitter"] == "contraction"]


@pytest.mark.parametrize("asked", REQUESTS)
def test_a_model_gets_the_precision_that_it_asks_for(modelc, asked):
    a, b = normal(130, 200), normal(200, 140)
    exact = np.float64(a) @ b
    with jax.default_matmul_precision(asked):
        model = program(modelc, lambda a, b: a @ b, a, b)
    units, least, most = REQUESTS[asked]
    for precision in ["f32", "bf16"]:
        assert units_of(modelc, model, "--precision", precision) == [units]
        [got] = modelc.run(model, [a, b], *EMULATED, "--precision", precision)
        assert least <= np.abs(got - exact).max() / np.abs(exact).max() <= most
    [on_cpu] = modelc.run(model, [a, b], "--precision", "bf16")
    assert np.abs(on_cpu - exact).max() / np.abs(exact).max() <= most
    modelc("check", model, *EMULATED)


def test_a_padded_convolution_and_its_gradient_keep_their_precision(modelc):
    def loss(image, kernel):
        padded = jnp.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
        return (jax.lax.conv(padded, kernel, (2, 2), "VALID", precision="high") ** 2).sum()

    model = program(modelc, jax.grad(loss), normal(2, 16, 12, 12), normal(24, 16, 3, 3))
    assert set(units_of(modelc, model)) == {"mma"}


def test_a_skinny_product_splits_its_depth(modelc):
    a, b = normal(20, 5003), normal(5003, 30)
    got = modelc.run(program(modelc, jnp.matmul, a, b), [a, b], *EMULATED, "--dump-ir", "ir")
    assert_close(got, [np.float32(np.float64(a) @ b)], atol=5e-4)
    assert next(modelc.folder.glob("ir/dot*.ptx")).read_text().count(".entry") == 2


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_a_stem_of_three_channels_is_padded_for_whole_copies(modelc, arch):
    def stem(images, kernel):
        layouts = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(images, kernel, (2, 2), "SAME", None, None, layouts)

    inputs = [np.round(normal(2, 160, 160, 3)), np.round(normal(7, 7, 3, 64))]
    flags = ("--arch", arch, "--precision", "bf16", "--dump-ir", "ir")
    [got] = modelc.run(program(modelc, stem, *inputs), inputs, *EMULATED, *flags)
    np.testing.assert_array_equal(got, stem(*inputs))
    assert "ld.global" not in next(modelc.folder.glob("ir/conv*.ptx")).read_text()


def causal(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def padded(q, k, v):
    """Whole blocks of keys are masked with -inf, and the heads come first."""
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    bias = jnp.where(jnp.arange(k.shape[2]) < 70, -jnp.inf, 0).astype(q.dtype)
    return jax.nn.softmax(q @ k.swapaxes(2, 3) / 4 + bias) @ v


def capped(q, k, v):
    scores = 5 * jnp.tanh(jnp.einsum("bihd,bjhd->bhji", q, k) / 5)
    return jnp.einsum("bhji,bjhd->bihd", jax.nn.softmax(scores, axis=2), v[..., :9])


def grouped(q, k, v):
    return jax.nn.dot_product_attention(q, k[:, :, :1], v[:, :, :1])


@pytest.mark.parametrize("attend", [causal, padded, capped, grouped])
@pytest.mark.parametrize(
    ("dtype", "precision", "keys", "width", "error"),
    [
        (np.float32, "f32", 131, 20, 2e-5),
        (np.float32, "tf32", 192, 64, 1e-2),
        (np.float32, "bf16", 100, 33, 8e-2),
        (np.float16, "f32", 128, 128, 1e-2),
        (ml_dtypes.bfloat16, "f32", 150, 64, 8e-2),
    ],
)
def test_attention_is_one_kernel(modelc, attend, dtype, precision, keys, width, error):
    queries = normal(2, 77, 2, width, scale=0.5)
    inputs = [x.astype(dtype) for x in (queries, *normal(2, 2, keys, 2, width))]
    model = program(modelc, attend, *inputs)
    kinds = emitters(modelc, model, "--precision", precision)
    assert kinds.count("attention") == 1
    # One reduction finds the keys that each query sees, for a mask that is too large to fold.
    assert "contraction" not in kinds
    assert kinds.count("reduction") <= (attend is causal)
    [got] = modelc.run(model, inputs, *EMULATED, "--precision", precision)
    wanted = attend(*(np.float32(x) for x in inputs))
    np.testing.assert_allclose(np.float32(got), wanted, rtol=0, atol=error)


def test_a_row_with_no_keys_is_nan_as_written(modelc):
    def attend(q, k, mask):
        return jax.nn.softmax(jnp.where(mask, q @ k.T, -jnp.inf)) @ k

    inputs = [normal(5, 8), normal(70, 8), np.arange(5)[:, None] * 20 > np.arange(70)]
    model = program(modelc, attend, *inputs)
    assert emitters(modelc, model) == ["attention"]
    assert_close(modelc.run(model, inputs, *EMULATED), [attend(*inputs)])


def test_an_exported_encoder_has_fused_attention(modelc):
    model, inputs = onnx_model(modelc, encoder_layer)
    assert "attention" in emitters(modelc, model, *modelc.input_flags(inputs))


@pytest.mark.parametrize("shape", [(64, 300), (3, 5000)])
def test_softmax_and_layer_norm_are_one_kernel_each(modelc, shape):
    x = normal(*shape)
    for function in [jax.nn.softmax, jax.nn.standardize]:
        model = program(modelc, function, x)
        assert shape[0] < 8 or emitters(modelc, model) == ["reduction"]
        assert_close(modelc.run(model, [x], *EMULATED), [function(x)])


def test_a_row_too_long_for_shared_memory_is_sorted(modelc):
    x = np.random.default_rng(0).integers(5000, size=(2, 40_000), dtype=np.int32)
    got = modelc.run(program(modelc, lambda x: jnp.argsort(x, stable=True), x), [x], *EMULATED)
    np.testing.assert_array_equal(got[0], np.argsort(x, kind="stable"))


def resnet50(modelc, batch):
    weights, images = resnet.create(small=False).state["weights"], normal(batch, 224, 224, 3)
    return program(modelc, lambda *a: resnet.forward(*a)[0], weights, images), []


def large_layers(modelc, dtype):
    """They have the largest tiles, in every order, with long epilogues and with summaries."""

    def loss(weights, x):
        hidden = jax.nn.gelu(x @ weights["in"] + weights["bias"])
        return ((hidden @ weights["out"] + x) ** 2).astype(np.float32).sum()

    shapes = {"in": (512, 2048), "bias": (2048,), "out": (2048, 512)}
    weights = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape in shapes.items()}
    return program(modelc, jax.grad(loss), weights, jax.ShapeDtypeStruct((8192, 512), dtype)), []


@pytest.mark.parametrize("arch", ["sm_90a", "sm_90a+tma"])
def test_only_the_suffix_brings_instructions_that_no_card_has_run(modelc, arch):
    def layer(q, k, v, w):
        return causal(q, k, v), w @ w

    inputs = [*ml_dtypes.bfloat16(normal(3, 1, 128, 2, 64)), normal(256, 256)]
    flags = ("--arch", arch, "--precision", "tf32", "--dump-ir", "ir")
    modelc("inspect", program(modelc, layer, *inputs), *CUDA, *flags)
    code = "".join(path.read_text() for path in modelc.folder.glob("ir/*.ptx"))
    for family in ["cp.async.bulk", "mbarrier", "setmaxnreg", "elect", "k8.f32.tf32"]:
        assert (family in code) == arch.endswith("+tma"), family


# In f32, sm_90a has the contractions of sm_90.
SETTINGS = [*itertools.product(["sm_80", "sm_90"], ["f32", "bf16"]), ("sm_90a", "bf16")]


@pytest.mark.skipif(not ptxas.PTXAS, reason="ptxas is not installed")
@pytest.mark.parametrize(
    ("make", "what", "arch", "precision"),
    [
        *(
            (onnx_model, build, *setting)
            for build in (residual_block, encoder_layer)
            for setting in SETTINGS
        ),
        # These have hundreds of kernels, so they share the settings.
        (resnet50, 1, "sm_80", "f32"),
        (resnet50, 1, "sm_90a", "bf16"),
        (training_step, resnet, "sm_90", "f32"),
        (training_step, resnet, "sm_90a", "bf16"),
        (training_step, transformer_xl, "sm_80", "bf16"),
        (large_layers, np.float32, "sm_90a+tma", "tf32"),
        (large_layers, ml_dtypes.bfloat16, "sm_90a+tma", "bf16"),
        (large_layers, np.float32, "sm_80", "f32"),
    ],
)
def test_every_kernel_assembles_and_no_contraction_spills(modelc, make, what, arch, precision):
    model, inputs = make(modelc, what)
    flags = ("--arch", arch, "--precision", precision, *modelc.input_flags(inputs))
    report = json.loads(modelc("inspect", model, *CUDA, *flags, "--json", "--dump-ir", "ir").stdout)
    assert "contraction" in [kernel["emitter"] for kernel in report["kernels"]]
    assert list(ptxas.faults(report, modelc.folder / "ir", arch, precision)) == []
