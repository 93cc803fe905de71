"""What a case should compute, and how much arithmetic that nominally takes."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from inference_cases import Case, symbolic_axes
from numpy.typing import NDArray

onnxruntime.disable_telemetry_events()


def session(case: Case, model: Path, options: Any) -> Any:
    """ONNX Runtime on `model`, with its symbolic sizes fixed to those of the case."""
    inputs = case.inputs()
    for name, axes in symbolic_axes(inputs).items():
        for axis, symbol in axes.items():
            options.add_free_dimension_override_by_name(symbol, inputs[name].shape[axis])
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def write_static_model(case: Case, model: Path, static: Path) -> Any:
    """Folds the arithmetic on shapes, keeping to standard operators. Returns a session of it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(static)
    return session(case, model, options)


def nominal_flops(static: Path) -> int:
    """Two for each f32 product in the definitions of the contractions, whatever computes them."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(static), data_prop=True).graph
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer} | {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    products = 0
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul"):
            x, w, y = (shapes[name] for name in (*node.input[:2], node.output[0]))
            if 0 in (*x, *w, *y):
                raise ValueError(f"the shapes of {node.name} are not known")
            depths = {"Conv": math.prod(w[1:]), "Gemm": math.prod(w) // y[-1], "MatMul": x[-1]}
            products += math.prod(y) * depths[node.op_type]
    return 2 * products


def write(case: Case, model: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        static = Path(scratch) / "static.onnx"
        outputs = write_static_model(case, model, static).run(None, case.inputs())
        (folder / "flops.txt").write_text(str(nominal_flops(static)))
    np.savez(folder / "outputs.npz", *outputs)


def error(case: Case, outputs: Sequence[NDArray[Any]], folder: Path) -> float:
    """Of the worst output. One rounding that differs moves a quantised value by a whole step, so
    there it compares the norms of the difference and the output, and elsewhere their maxima."""
    expected = list(np.load(folder / "outputs.npz").values())
    if [each.shape for each in outputs] != [each.shape for each in expected]:
        return math.inf
    order = 2 if case.quantised else np.inf
    shares = [
        np.linalg.norm((got - wanted).ravel(), order) / np.linalg.norm(wanted.ravel(), order)
        for got, wanted in zip(outputs, expected, strict=True)
    ]
    return float(np.nan_to_num(np.max(shares), nan=math.inf, posinf=math.inf))
