"""Checks pretrained models on the simulated TPU and on emulated CUDA against the CPU.

Where ptxas is installed, it also assembles their kernels. `tools/benchmark targets` runs it.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import ptxas
from inference_cases import CASES
from modelc_runtime import modelc
from numpy.typing import NDArray
from timing import print_header

# Of the largest output.
TOLERANCES = {"f32": 1e-4, "bf16": 5e-2}
TARGETS = {"tpu": (), "cuda": ("--emulate",)}


def first_output(model: Path, scratch: Path, *flags: str) -> NDArray[Any]:
    modelc("run", model, "--input", scratch / "inputs.npz", "--output-dir", scratch, *flags)
    return np.asarray(np.load(scratch / "output_0.npy"))


def matches_the_cpu(model: Path, scratch: Path) -> bool:
    wanted, agrees = first_output(model, scratch), True
    for target, flags in TARGETS.items():
        for precision, tolerance in TOLERANCES.items():
            got = first_output(model, scratch, "--target", target, "--precision", precision, *flags)
            error = np.abs(got - wanted).max() / np.abs(wanted).max()
            same = got.argmax() == wanted.argmax()
            print(f"| {model.stem} | {target} | {precision} | {error:.0e} | {same} |", flush=True)
            agrees &= bool(error <= tolerance)
    return agrees


def assembles(model: Path, scratch: Path) -> bool:
    faults: list[str] = []
    for arch in ptxas.ARCHITECTURES:
        for precision in TOLERANCES:
            flags = "--target=cuda", f"--arch={arch}", f"--precision={precision}", "--json"
            files = "--input", scratch / "inputs.npz", "--dump-ir", scratch / "ir"
            report = json.loads(modelc("inspect", model, *flags, *files))
            found = list(ptxas.faults(report, scratch / "ir", arch, precision))
            print(
                f"{model.stem}, {arch}, {precision}: "
                f"{len(report['kernels'])} kernels assembled, {len(found)} faults",
                *found,
                sep="\n",
                file=sys.stderr,
            )
            faults += found
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("--models", nargs="+", choices=list(CASES), default=["resnet50", "minilm"])
    args = parser.parse_args()
    print_header("Model", "Target", "Precision", "Error", "Same top element")
    passed = True
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            model, scratch = args.folder / f"{CASES[name].model}.onnx", Path(folder)
            np.savez(scratch / "inputs.npz", allow_pickle=False, **CASES[name].inputs())
            passed &= matches_the_cpu(model, scratch)
            passed &= not ptxas.PTXAS or assembles(model, scratch)
    sys.exit(0 if passed else "a check failed")


if __name__ == "__main__":
    main()
