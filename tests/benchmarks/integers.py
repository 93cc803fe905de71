"""Times 8-bit contractions against f32. `tools/benchmark integers` runs it."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from modelc_runtime import Artifact, compile_model
from numpy.typing import NDArray
from timing import median_seconds, print_header

THREADS = 2
LAYERS = [
    ("MatMul", (128, 768), (768, 3072)),
    ("MatMul", (128, 384), (384, 384)),
    ("MatMul", (1, 4096), (4096, 4096)),
    ("Conv", (1, 128, 28, 28), (128, 128, 3, 3)),
    ("Conv", (1, 256, 56, 56), (64, 256, 1, 1)),
]


def load(folder: Path, op: str, x: NDArray[Any], w: NDArray[Any]) -> Artifact:
    pads = f"<pads = {[w.shape[-1] // 2] * 4}>" if op == "Conv" else ""
    shape = list(x.shape)
    graph = (
        f"(uint8{shape} x, uint8 zero) => (int32[] y) {{ y = {op}Integer {pads} (x, w, zero) }}"
        if x.dtype == np.uint8
        else f"(float{shape} x, uint8 zero) => (float[] y) {{ y = {op} {pads} (x, w) }}"
    )
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> layer {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, folder / "layer.onnx")
    compile_model(folder / "layer.onnx", folder / "layer.mcx")
    return Artifact(folder / "layer.mcx", THREADS)


def main() -> None:
    print_header("Layer", "f32", "8 bits", "Speed")
    random, zero = np.random.default_rng(0), np.array(101, np.uint8)
    for op, input_shape, weights_shape in LAYERS:
        x = random.integers(0, 256, input_shape, np.uint8)
        w = random.integers(-128, 128, weights_shape, np.int8)
        with tempfile.TemporaryDirectory() as scratch:
            rivals = [
                functools.partial(load(Path(scratch), op, a, b).run, [a, zero])
                for a, b in [(x.astype(np.float32), w.astype(np.float32)), (x, w)]
            ]
        wide, narrow = median_seconds(rivals, rounds=5, runs=40)
        name = f"{op} " + " by ".join("x".join(map(str, each.shape)) for each in (x, w))
        print(f"| {name} | {1e3 * wide:.2f} ms | {1e3 * narrow:.2f} ms | {wide / narrow:.2f}x |")


if __name__ == "__main__":
    main()
