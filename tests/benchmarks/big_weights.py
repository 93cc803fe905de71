"""Peak memory for ONNX models with gigabytes of weights. `tools/benchmark big_weights` runs it."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from modelc_runtime import BIN
from numpy.typing import NDArray
from timing import print_header

WIDTH = 2048
BLOCK_BYTES = 4 * WIDTH * WIDTH
LIMIT = 1.5
KINDS = ("matrices", "matrix", "transposed", "table")
# A child's peak starts at its parent's, so a small process stands between.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def write_weights(folder: Path, blocks: int) -> NDArray[np.float32]:
    random = np.random.default_rng(0)
    with (folder / "weights").open("wb") as file:
        for _ in range(blocks):
            block = random.random((WIDTH, WIDTH), np.float32) - np.float32(0.5)
            (block * np.float32((12 / WIDTH) ** 0.5)).tofile(file)
    return np.memmap(folder / "weights", np.float32, "r", shape=(blocks, WIDTH, WIDTH))


def write_model(folder: Path, kind: str, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Also writes the input, and returns the output that it should give."""
    rows = weights.reshape(-1, WIDTH)
    x: NDArray[Any] = np.random.default_rng(1).standard_normal((2, WIDTH), np.float32)
    shapes, signature = [rows.shape], f"float[2, {WIDTH}] x0"
    if kind == "matrices":
        shapes = [(WIDTH, WIDTH)] * len(weights)
        nodes = "scale = Constant <value_float = -1.0> () " + " ".join(
            f"y{i} = MatMul (x{i}, w{i}) x{i + 1} = Mul (y{i}, scale)" for i in range(len(weights))
        )
        wanted = x
        for matrix in weights:
            wanted = -(wanted @ matrix)
    elif kind == "matrix":
        shapes, nodes = [(WIDTH, len(rows))], "x1 = MatMul (x0, w0)"
        wanted = x @ weights.reshape(shapes[0])
    elif kind == "transposed":
        nodes, wanted = "flipped = Transpose (w0) x1 = MatMul (x0, flipped)", x @ rows.T
    else:
        x = np.array([0, len(rows) // 2, len(rows) - 1])
        signature, nodes, wanted = "int64[3] x0", "x1 = Gather (w0, x0)", rows[x]
    header = '<ir_version: 10, opset_import: ["" : 17]>'
    model = onnx.parser.parse_model(
        f"{header} big ({signature}) => (float[] x{len(shapes)}) {{ {nodes} }}"
    )
    for index, shape in enumerate(shapes):
        tensor = model.graph.initializer.add(name=f"w{index}", dims=shape)
        tensor.data_type, tensor.data_location = tensor.FLOAT, tensor.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        tensor.external_data.add(key="offset", value=str(index * BLOCK_BYTES))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "x.npy", x)
    return wanted


def peaks(folder: Path, kind: str, weights: NDArray[np.float32]) -> list[float]:
    """Of compiling, running the model and running the artifact, as multiples of the weights."""
    wanted = write_model(folder, kind, weights)

    def peak(*arguments: str) -> float:
        command = [sys.executable, "-c", MEASURE, str(BIN / "tools/modelc"), *arguments]
        return 1024 * int(subprocess.check_output(command, cwd=folder)) / weights.nbytes

    found = [peak("compile", "model.onnx", "-o", "model.mcx")]
    for model in ("model.onnx", "model.mcx"):
        found.append(peak("run", model, "--input", "x.npy", "--output-dir", "."))
        got = np.load(folder / "output_0.npy")
        np.testing.assert_allclose(got, wanted, atol=1e-3 * np.abs(wanted).max())
    (folder / "model.mcx").unlink()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=3, help="of weights; it needs twice the disk")
    blocks = int(parser.parse_args().gib * 2**30 / BLOCK_BYTES)
    print_header("Weights", "compile", "run .onnx", "run .mcx")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        weights = write_weights(Path(scratch), blocks)
        for kind in KINDS:
            found = peaks(Path(scratch), kind, weights)
            print(f"| {kind} |", " | ".join(f"{peak:.2f}x" for peak in found), "|", flush=True)
            worst = max(worst, *found)
    if worst > LIMIT:
        sys.exit(f"a peak exceeds {LIMIT} times the weights")


if __name__ == "__main__":
    main()
