"""Runs examples/tiny_cnn.onnx where only the package is installed. Run by tools/test_wheel."""

import re
import shutil
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import modelc
import numpy as np

assert Path(modelc.__file__).is_relative_to(sys.prefix)
assert not any(map(shutil.which, ["bazel", "clang", "cc", "ld", "llc", "mlir-opt"]))
assert (resources.files(modelc) / "py.typed").is_file()
assert "Redistribution" in (resources.files(modelc) / "licenses/libzip.copyright").read_text()
assert len([file for file in metadata.files("modelc") if file.suffix == ".so"]) == 1

image = np.random.default_rng(0).normal(size=(1, 3, 32, 32)).astype("f4")
np.save("image.npy", image)
# The interpreter vouches for the command, and the command for the package.
for command in ["check"], ["run", "--output-dir", "results"]:
    subprocess.run(["modelc", *command, "tiny_cnn.onnx", "--input", "image.npy"], check=True)
misused = subprocess.run(["modelc", "run", "--bogus"], capture_output=True, text=True)
assert misused.returncode == 2
assert misused.stderr.startswith("modelc: run has no flag --bogus")
subprocess.run(
    [sys.executable, "-m", "modelc", "run", "\udcff.onnx", "--help"],
    check=True,
    stdout=subprocess.DEVNULL,
)
for target in "cpu", "cuda", "tpu":
    model = modelc.compile(
        "tiny_cnn.onnx", target=target, precision="f32", emulate=target == "cuda"
    )
    np.testing.assert_allclose(model(image)[0], np.load("results/output_0.npy"), rtol=1e-4)
assert not re.findall(r"lib(LLVM|MLIR|absl|protobuf|zip)", Path("/proc/self/maps").read_text())
