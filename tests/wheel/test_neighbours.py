"""The installed package beside others with their own LLVM, Protobuf and Abseil."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

MODEL = Path(__file__).parents[2] / "examples/tiny_cnn.onnx"
NEIGHBOURS = "jax, onnx, onnxruntime, torch"
WORK = f"""
import numpy as np
image = np.ones((1, 3, 32, 32), "f4")
wanted = onnxruntime.InferenceSession("{MODEL}").run(None, {{"image": image}})
for target in "cpu", "tpu":
    model = modelc.compile(onnx.load("{MODEL}"), target=target, precision="f32")
    np.testing.assert_allclose(model(torch.tensor(image)), wanted, rtol=1e-4)
function = jax.jit(jax.numpy.tanh)
assert jax.default_backend() == "cpu"
model = modelc.compile(jax.export.export(function)(image))
np.testing.assert_allclose(model(jax.numpy.array(image))[0], function(image), rtol=1e-6)
"""


def test_jax_finds_the_plugin():
    script = (
        "import jax; y = jax.numpy.arange(4) @ jax.numpy.arange(4); print(y, y.device.platform)"
    )
    environment = os.environ | {"JAX_PLATFORMS": "modelc"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "14 modelc\n"


@pytest.mark.parametrize("order", [f"modelc, {NEIGHBOURS}", f"{NEIGHBOURS}, modelc"])
def test_all_work_in_one_process(order):
    subprocess.run([sys.executable, "-c", f"import {order}\n{WORK}"], check=True)
