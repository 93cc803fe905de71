"""Runs the modelc command as a user would."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime

MODELC = Path("tools/modelc").absolute()
TINY_CNN = Path("examples/tiny_cnn.onnx").absolute()
UNSUPPORTED = 3
# The flags that run a model on each target, at full precision.
TARGETS = {
    "cpu": (),
    "tpu": ("--target=tpu", "--precision=f32"),
    "cuda": ("--target=cuda", "--emulate"),
}

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


class Modelc:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0):
        if seeds := os.environ.get("MODELC_KEEP_FILES"):
            self.keep_files(arguments, Path(seeds))
        done = self.execute(*map(str, arguments))
        assert status is None or done.returncode == status, done.stderr
        return done

    def keep_files(self, arguments, seeds):
        """Copies the small files among `arguments`, for tools/fuzz."""
        for argument in arguments:
            path = self.folder / str(argument).rpartition("=")[2]
            if len(path.name) < 256 and path.is_file() and path.stat().st_size <= 1 << 16:
                shutil.copyfile(path, seeds / hashlib.sha256(path.read_bytes()).hexdigest())

    def execute(self, *arguments):
        command = [MODELC, *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def limited(self, limit, *arguments):
        """Runs it under one of prlimit's flags. LLVM then compiles every kernel."""
        command = ["env", "-u", "MODELC_KERNEL_CACHE", "prlimit", "--core=0", *limit.split()]
        command += [MODELC, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def save(self, model, name="model.onnx"):
        onnx.save(model, self.folder / name)
        return name

    def write(self, program, name="model"):
        (self.folder / name).write_bytes(program.encode() if isinstance(program, str) else program)
        return name

    def input_flags(self, inputs):
        flags = []
        for index, value in enumerate(inputs):
            array = np.asarray(value)
            stored = array.view("V2") if array.dtype == ml_dtypes.bfloat16 else array
            np.save(self.folder / f"input_{index}.npy", stored)
            flags += ["--input", f"input_{index}.npy"]
        return flags

    def outputs(self):
        count = len(list(self.folder.glob("out/*.npy")))
        arrays = [np.load(self.folder / f"out/output_{index}.npy") for index in range(count)]
        return [a.view(ml_dtypes.bfloat16) if a.dtype.kind == "V" else a for a in arrays]

    def run(self, path, inputs, *flags):
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        self("run", path, *self.input_flags(inputs), "--output-dir", "out", *flags)
        return self.outputs()


def parse(graph, opset=17, **weights):
    """A model from ONNX's text syntax, with `weights` as its initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "custom" : 1]>'
    model = onnx.parser.parse_model(f"{header} model {graph}")
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_close(outputs, expected, rtol=1e-4, atol=1e-5):
    for got, wanted in zip(outputs, map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
        else:
            wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(got.astype(wide), wanted.astype(wide), rtol, atol)


def assert_matches(modelc, model, *runs, target="cpu"):
    """One artifact, compiled for the first inputs, gives ONNX Runtime's outputs for all of them."""
    flags = [flag for flag in TARGETS[target] if flag != "--emulate"]
    modelc("compile", modelc.save(model), *modelc.input_flags(runs[0]), *flags, "-o", "model.mcx")
    for inputs in runs:
        assert_close(modelc.run("model.mcx", inputs, *TARGETS[target]), reference(model, inputs))


def normal(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float32)
