"""--precision bf16 on the CPU: on this one, and with and without bfdot on AArch64."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
import xla
from onnx_models import encoder_layer, residual_block
from support import assert_close, normal, parse, reference

BF16 = ("--precision", "bf16")


def rounded(array):
    return np.float64(array.astype(jnp.bfloat16))


@pytest.mark.parametrize("depth", [300, 301])
def test_operands_are_rounded_unless_the_highest_precision_is_asked_for(modelc, depth):
    a, b = normal(70, depth), normal(depth, 50)
    both = xla.export(lambda a, b: (a @ b, jnp.matmul(a, b, precision="highest")), a, b)
    model, exact = modelc.write(both.mlir_module()), np.float32(np.float64(a) @ b)
    assert_close(modelc.run(model, [a, b]), [exact, exact], atol=1e-4)
    wanted = [np.float32(rounded(a) @ rounded(b)), exact]
    assert_close(modelc.run(model, [a, b], *BF16), wanted, atol=1e-4)


@pytest.mark.parametrize("build", [residual_block, encoder_layer])
def test_models_stay_near_onnx_runtime_on_any_number_of_threads(modelc, build):
    model, inputs = build()
    [got] = modelc.run(modelc.save(model), inputs, *BF16, "--threads", 1)
    [wanted] = reference(model, inputs)
    assert 1e-5 < np.abs(got - wanted).max() / np.abs(wanted).max() < 2e-2
    assert modelc.run("model.onnx", inputs, *BF16, "--threads", 5)[0].tobytes() == got.tobytes()


def test_weights_take_half_the_bytes(modelc):
    graph = "(float[4, 256] x) => (float[] y) { y = MatMul (x, w) }"
    modelc("compile", modelc.save(parse(graph, w=normal(256, 128))), *BF16, "-o", "model.mcx")
    report = json.loads(modelc("inspect", "model.mcx", "--json").stdout)
    assert report["weights_bytes"] == 256 * 128 * 2
