"""Small models, and ways to run things, that the package's tests share."""

import contextlib
import ctypes
import os
import resource
import subprocess
import sys
import textwrap
from pathlib import Path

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


class GpuView:
    """Another library's view of `buffer` on a GPU, which lies in it as `view` does in `whole`."""

    def __init__(self, buffer, whole, view):
        self.buffer, self.offset = buffer, view.ctypes.data - whole.ctypes.data
        self.template = np.lib.stride_tricks.as_strided(whole, view.shape, view.strides)

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, stream=None):
        """NumPy describes the layout. A DLTensor begins with the address, and then the device."""
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        capsules = self.template.__dlpack__(), self.buffer.__dlpack__()
        view, whole = (
            (ctypes.c_uint64 * 2).from_address(pointer_in(each, b"dltensor")) for each in capsules
        )
        view[:] = whole[0] + self.offset, whole[1]
        return capsules[0]


def _bytes_in_statm(column):
    return int(Path("/proc/self/statm").read_text().split()[column]) * resource.getpagesize()


def resident_bytes():
    return _bytes_in_statm(1)


@contextlib.contextmanager
def memory_limit(more):
    """Lets the process have only so many more bytes of address space."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (_bytes_in_statm(0) + more, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def command(*arguments):
    return subprocess.run(["tools/modelc", *arguments], capture_output=True, text=True)


def run_script(text, **variables):
    """In a process of its own, which can import this module."""
    path = os.environ["PYTHONPATH"] + ":tests/python"
    done = python("-c", textwrap.dedent(text), PYTHONPATH=path, **variables)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
