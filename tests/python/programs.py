"""Small models, and ways to run things, that the package's tests share."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx

TINY_CNN = "examples/tiny_cnn.onnx"


def parse(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> model {graph}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


SUM_AND_DIFFERENCE = parse(
    "(float[n, 3] x, float[n, 3] y) => (float[n, 3] sum, float[n, 3] difference)"
    "{ sum = Add(x, y) difference = Sub(x, y) }"
)
ACCUMULATE = parse("(float[n] state, float[n] x) => (float[n] next) { next = Add(state, x) }")
LOOKUP = parse("(float[4] table, int64[2] at) => (float[2] y) { y = Gather(table, at) }")


def identity(tensor):
    return "func.func @main(%x: T) -> T {\n return %x : T }".replace("T", f"tensor<{tensor}>")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


class Foreign:
    """An array of some other library, which offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def run_script(text, **variables):
    """In a process of its own, which can import this module."""
    path = os.environ["PYTHONPATH"] + ":tests/python"
    done = python("-c", textwrap.dedent(text), PYTHONPATH=path, **variables)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
