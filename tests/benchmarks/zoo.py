"""Checks exported models against ONNX Runtime: at full size on the CPU, and small on every target.

Some also go through ONNX Runtime's quantiser or its optimizer. `tools/benchmark zoo` runs it.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from modelc_runtime import modelc
from numpy.typing import NDArray
from onnxruntime import quantization
from timing import print_header

Arrays = dict[str, NDArray[Any]]

MOST_ERROR = 1e-3  # Of the largest output.
LEAST_COSINE = 0.99
TARGETS = {"cpu": (), "tpu": (), "cuda": ("--emulate",)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: Arrays) -> None:
        self.batches = iter([inputs])

    def get_next(self) -> Arrays | None:
        return next(self.batches, None)


def session(model: Path, optimised: Path | None = None) -> Any:
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level = 3
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if optimised:
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(optimised)
    return onnxruntime.InferenceSession(model, options)


def optimise(model: Path, result: Path, _: Arrays) -> None:
    session(model, result)


def quantise_dynamically(model: Path, result: Path, _: Arrays) -> None:
    quantization.quantize_dynamic(model, result, per_channel=True, reduce_range=True)


def quantise_as(form: Any) -> Callable[[Path, Path, Arrays], None]:
    # With a reduced range, ONNX Runtime's own sums do not saturate on a CPU without VNNI.
    return lambda model, result, inputs: quantization.quantize_static(
        model,
        result,
        Calibration(inputs),
        quant_format=form,
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )


DERIVED: dict[str, dict[str, Callable[[Path, Path, Arrays], None]]] = {
    "bert": {"optimised": optimise},
    "gpt2": {"optimised": optimise},
    "minilm": {"optimised": optimise, "int8-dynamic": quantise_dynamically},
    "mobilenet_v2": {
        "optimised": optimise,
        "int8-qdq": quantise_as(quantization.QuantFormat.QDQ),
        "int8-qlinear": quantise_as(quantization.QuantFormat.QOperator),
    },
}


def files_of(folder: Path, inputs: Arrays) -> list[Path]:
    for name, derive in DERIVED.get(folder.name, {}).items():
        if not (folder / f"{name}.onnx").exists():
            derive(folder / "torchscript.onnx", folder / f"{name}.onnx", inputs)
    return sorted(folder.glob("*.onnx"))


def verdict(model: Path, inputs: Arrays, wanted: list[NDArray[Any]], target: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        np.savez(scratch / "inputs.npz", allow_pickle=False, **inputs)
        flags = f"--target={target}", "--precision=f32", *TARGETS[target]
        try:
            modelc("run", model, "--input", scratch / "inputs.npz", "--output-dir", scratch, *flags)
        except subprocess.CalledProcessError as error:
            return f"FAILS with status {error.returncode}"
        pairs = [(np.load(scratch / f"output_{i}.npy"), w) for i, w in enumerate(wanted)]
    if any(got.shape != want.shape for got, want in pairs):
        return "FAILS on a shape"
    if "int8" in model.stem:
        cosine = np.min([np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs])
        return f"{'' if cosine >= LEAST_COSINE else 'FAILS with '}cosine {cosine:.4f}"
    worst = np.max([np.abs(got - want).max() / np.abs(want).max() for got, want in pairs])
    return f"{'' if worst <= MOST_ERROR else 'FAILS with '}{worst:.0e}"


def check(folder: Path, targets: list[str]) -> bool:
    stored, passed = dict(np.load(folder / "inputs.npz")), True
    weights = (folder / "weights.txt").read_text()
    for model in files_of(folder, stored):
        peer = session(model)
        # A published file also takes token types.
        unset = np.zeros_like(next(iter(stored.values())))
        inputs = {port.name: stored.get(port.name, unset) for port in peer.get_inputs()}
        wanted = peer.run(None, inputs)
        cells = [f"{target} {verdict(model, inputs, wanted, target)}" for target in targets]
        print(f"| {folder.name} | {weights} | {model.stem} | {', '.join(cells)} |", flush=True)
        passed &= not any("FAILS" in cell for cell in cells)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_zoo.py wrote the models")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--sizes", nargs="+", choices=["small", "full"], default=["small", "full"])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print_header("Model", "Weights", "File", "Error")
    results = [
        check(folder, list(TARGETS) if size == "small" else ["cpu"])
        for size in args.sizes
        for folder in sorted((args.folder / size).iterdir())
        if not args.models or folder.name in args.models
    ]
    sys.exit(0 if all(results) else "a check failed")


if __name__ == "__main__":
    main()
