"""Measures artifacts whose sizes are open. `tools/benchmark open_sizes` runs it.

`sentences` serves MiniLM batches of changing shapes, beside ONNX Runtime. `models` times each case
of the inference benchmark on an open artifact and on a fixed one.
"""

import argparse
import functools
import multiprocessing
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import docs_page
import numpy as np
from inference_cases import CASES, Inputs
from modelc_runtime import compile_model
from numpy.typing import NDArray
from timing import median_seconds, speed_cell, table

SENTENCES, MOST_IN_A_BATCH, PASSES = 200, 8, 3
TOLERANCE, ROUGH_TOLERANCE = 1e-3, 0.15  # The second is for 8-bit integers.
COLD, LOADED, PEER = "modelc, compiling", "modelc, from an artifact", "ONNX Runtime"


def batches() -> list[Inputs]:
    """Made-up sentences, most of them of 8 to 50 tokens, each batch padded to its longest."""
    random, made = np.random.default_rng(0), []
    lengths = random.lognormal(3, 0.55, SENTENCES).astype(int).clip(3, 128)
    while len(lengths):
        own, lengths = np.split(lengths, [random.integers(1, MOST_IN_A_BATCH + 1)])
        mask = (np.arange(own.max()) < own[:, None]).astype(np.int64)
        ids = random.integers(1000, 30000, mask.shape) * mask
        made.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask})
    return made


def start(who: str, model: Path, threads: int) -> Callable[[Inputs], Any]:
    if who == PEER:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return functools.partial(onnxruntime.InferenceSession(model, options).run, None)
    import modelc

    ready = (modelc.compile if who == COLD else modelc.load)(model, threads=threads)
    return lambda inputs: ready(**inputs)


class Service(NamedTuple):
    first_seconds: float
    """From before the library is imported."""
    pass_seconds: list[float]
    peak_bytes: int
    outputs: NDArray[Any]


def serve(who: str, model: Path, threads: int) -> Service:
    """Runs in a fresh process."""
    work = batches()
    with tempfile.TemporaryDirectory() as empty:
        os.environ["MODELC_COMPILE_CACHE"] = empty
        os.environ.pop("MODELC_KERNEL_CACHE", None)
        began = time.perf_counter()
        run = start(who, model, threads)
        run(work[0])
        first = time.perf_counter() - began
    passes = []
    for _ in range(PASSES):
        began = time.perf_counter()
        for inputs in work:
            run(inputs)
        passes.append(time.perf_counter() - began)
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    outputs = np.concatenate([run(inputs)[0].ravel() for inputs in work])
    return Service(first, passes, 1024 * int(kilobytes), outputs)


def check(what: str, got: NDArray[Any], wanted: NDArray[Any], tolerance: float) -> None:
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    if not error <= tolerance:
        raise SystemExit(f"{what}: the outputs differ by {error:.0e}")


def sentences(args: argparse.Namespace, scratch: Path) -> str:
    model, artifact = args.folder / "minilm.onnx", scratch / "open.mcx"
    compile_model(model, artifact)
    services: dict[str, list[Service]] = {COLD: [], LOADED: [], PEER: []}
    for _ in range(args.rounds):
        for who, own in services.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                path = artifact if who == LOADED else model
                own.append(fresh.submit(serve, who, path, args.threads).result())
    seconds = {
        who: statistics.median(each for service in own for each in service.pass_seconds)
        for who, own in services.items()
    }
    rows = []
    for who, own in services.items():
        check(who, own[0].outputs, services[PEER][0].outputs, TOLERANCE)
        first = statistics.median(service.first_seconds for service in own)
        peak = max(service.peak_bytes for service in own)
        figures = f"{first:.3f} s", f"{peak / 1e6:.0f} MB", f"{seconds[who]:.3f} s"
        rows.append([who, *figures, speed_cell(seconds[PEER] / seconds[who])])
    return table(["", "First result", "Peak memory", f"{SENTENCES} sentences", "Speed"], rows)


def compare(name: str, args: argparse.Namespace, scratch: Path) -> list[str]:
    import modelc

    case = CASES[name]
    model, inputs = args.folder / f"{case.model}.onnx", case.inputs()
    np.savez(scratch / "inputs.npz", allow_pickle=False, **inputs)
    fixing = f"--input={scratch / 'inputs.npz'}"
    paths = [scratch / "open.mcx", scratch / "fixed.mcx"]
    compiling = compile_model(model, paths[0])
    compile_model(model, paths[1], fixing)
    if args.before:
        paths.append(scratch / "before.mcx")
        subprocess.check_call([args.before, "compile", model, fixing, "-o", paths[2]])
    loaded = [modelc.load(path, threads=args.threads) for path in paths]
    outputs = [each(**inputs) for each in loaded]
    for got, wanted in zip(outputs[0], outputs[1], strict=True):
        check(name, got, wanted, ROUGH_TOLERANCE if case.quantised else TOLERANCE)
    rivals = [functools.partial(each.run_into, outputs[0], **inputs) for each in loaded]
    (once,) = median_seconds(rivals[1:2], rounds=1, runs=1)
    seconds = median_seconds(rivals, args.rounds, runs=max(2, round(0.3 / once)))
    times = [f"{1e3 * each:.2f} ms" for each in seconds]
    return [case.title, f"{compiling:.1f} s", f"{seconds[0] / seconds[1] - 1:+.1%}", *times]


def models(args: argparse.Namespace, scratch: Path) -> str:
    columns = ["Model", "Compiling it open", "Its extra time", "Open", "Fixed"]
    rows = [compare(name, args, scratch) for name in args.models]
    return table([*columns, "Fixed, before"] if args.before else columns, rows)


def main() -> None:
    parts = {"sentences": sentences, "models": models}
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("folder", type=Path, help="which holds the models")
    option("--parts", nargs="+", choices=list(parts), default=list(parts))
    option("--models", nargs="+", choices=list(CASES), default=list(CASES))
    option("--threads", type=int, default=2)
    option("--rounds", type=int, default=5, help="how many turns each rival takes")
    option("--before", type=Path, help="an earlier modelc, whose fixed artifacts are timed too")
    docs_page.add_option(parser)
    args = parser.parse_args()
    for part in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            docs_page.show(args, f"open {part}", parts[part](args, Path(scratch)))


if __name__ == "__main__":
    main()
