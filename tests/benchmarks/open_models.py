"""Checks models with open sizes against ONNX Runtime, with one artifact for all sizes.

`tools/benchmark open_models` runs it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from modelc_runtime import compile_model, modelc
from numpy.typing import NDArray
from timing import print_header

Inputs = dict[str, NDArray[Any]]
Outputs = list[NDArray[Any]]
Verdict = tuple[bool, str]

MOST_ERROR = 1e-3  # Of the largest output.
# In a quantised model, rounding moves values by whole steps. On 512 random tokens, ONNX Runtime's
# own results with and without its optimisations have a cosine of 0.9896.
LEAST_COSINE = 0.98
# Rounding may move a box across a threshold, or change which of two overlapping boxes wins.
LEAST_SHARE_OF_BOXES = 0.97
MOST_PIXELS, MOST_SCORE_ERROR = 0.1, 1e-3


def phonemes(random: np.random.Generator) -> Iterator[Inputs]:
    for lengths, slowness in (([1], 1.0), ([7], 1.3), ([61], 1.0), ([23, 12], 0.9)):
        yield {
            "input": random.integers(3, 120, (len(lengths), max(lengths))),
            "input_lengths": np.array(lengths),
            "scales": np.array([0, slowness, 0], np.float32),
        }


def tokens(random: np.random.Generator) -> Iterator[Inputs]:
    for length, speed in ((3, 1.0), (9, 1.4), (26, 1.0)):
        yield {
            "input_ids": np.pad(random.integers(43, 150, (1, length - 2)), ((0, 0), (1, 1))),
            "style": random.normal(0, 0.15, (1, 256)).astype(np.float32),
            "speed": np.array([speed], np.float32),
        }


def pictures(random: np.random.Generator) -> Iterator[Inputs]:
    for height, width in ((200, 260), (333, 217), (64, 301)):
        yield {"image": random.random((1, 3, height, width), np.float32)}


def sentences(random: np.random.Generator) -> Iterator[Inputs]:
    for batch, length in ((1, 1), (1, 7), (3, 33), (8, 19), (2, 130), (1, 512)):
        ends = random.integers(length // 2 + 1, length + 1, (batch, 1))
        yield {
            "input_ids": random.integers(1000, 30000, (batch, length)),
            "attention_mask": (np.arange(length) < ends).astype(np.int64),
            "token_type_ids": np.zeros((batch, length), np.int64),
        }


def decoder_steps(random: np.random.Generator) -> Iterator[Inputs]:
    for batch, fresh, past, sound in (
        (1, 4, 0, 1500),
        (1, 1, 4, 1500),
        (3, 1, 77, 90),
        (2, 5, 443, 1),
    ):
        yield {
            "input_ids": random.integers(0, 50000, (batch, fresh)),
            **{
                f"{kind}_{index}": random.standard_normal((batch, 6, length, 64), np.float32)
                for kind, length in (("past", past), ("sound", sound))
                for index in range(8)
            },
        }


def same_length(got: Outputs, wanted: Outputs) -> Verdict:
    return got[0].shape == wanted[0].shape and bool(np.isfinite(got[0]).all()), str(got[0].shape)


def same_values(got: Outputs, wanted: Outputs) -> Verdict:
    if got[0].shape != wanted[0].shape:
        return False, f"{got[0].shape}, not {wanted[0].shape}"
    error = np.abs(got[0] - wanted[0]).max() / np.abs(wanted[0]).max()
    return error <= MOST_ERROR, f"{got[0].shape}, error {error:.0e}"


def same_direction(got: Outputs, wanted: Outputs) -> Verdict:
    if got[0].shape != wanted[0].shape:
        return same_values(got, wanted)
    cosine = np.vdot(got[0], wanted[0]) / np.linalg.norm(got[0]) / np.linalg.norm(wanted[0])
    return bool(cosine >= LEAST_COSINE), f"{got[0].shape}, cosine {cosine:.4f}"


def same_boxes(got: Outputs, wanted: Outputs) -> Verdict:
    def parts(outputs: Outputs) -> Outputs:  # The models order their labels and scores differently.
        return [outputs[0], *sorted(outputs[1:], key=lambda array: array.dtype.kind)]

    (boxes, scores, labels), (peer_boxes, peer_scores, peer_labels) = parts(got), parts(wanted)
    agree = (
        (np.abs(boxes[:, None] - peer_boxes).max(axis=2) <= MOST_PIXELS)
        & (np.abs(scores[:, None] - peer_scores) <= MOST_SCORE_ERROR)
        & (labels[:, None] == peer_labels)
    )
    found, count = agree.any(axis=0).sum(), max(len(boxes), len(peer_boxes))
    return count > 0 and found >= LEAST_SHARE_OF_BOXES * count, f"{found} of {count} boxes agree"


def write_durations(kokoro: Path, path: Path) -> None:
    """Kokoro up to the frames of each token, which the published file does not give out."""
    model = onnx.load(kokoro)
    end = next(i for i, node in enumerate(model.graph.node) if node.op_type == "Round")
    name = model.graph.node[end].output[0]
    del model.graph.node[end + 1 :], model.graph.output[:]
    model.graph.output.append(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
    )
    onnx.save(model, path)


CASES: dict[
    str,
    tuple[Callable[[np.random.Generator], Iterator[Inputs]], Callable[[Outputs, Outputs], Verdict]],
] = {
    "piper": (phonemes, same_values),
    # ONNX Runtime's own waveforms differ between its optimisation levels.
    "kokoro": (tokens, same_length),
    "kokoro_durations": (tokens, same_values),
    "faster_rcnn": (pictures, same_boxes),
    "retinanet": (pictures, same_boxes),
    "ssdlite": (pictures, same_boxes),
    "minilm": (sentences, same_values),
    "minilm_int8": (sentences, same_direction),
    "whisper": (decoder_steps, same_values),
}


def check(model: Path, scratch: Path, threads: int, is_timed: bool) -> bool:
    make_inputs, compare = CASES[model.stem]
    artifact, stored = scratch / "model.mcx", scratch / "inputs.npz"
    print(f"| {model.stem} | | compiled in {compile_model(model, artifact):.1f} s | |", flush=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    peer, passed = onnxruntime.InferenceSession(model, options), True
    for inputs in make_inputs(np.random.default_rng(0)):
        np.savez(stored, allow_pickle=False, **inputs)
        flags = artifact, "--input", stored, f"--threads={threads}"
        wanted = peer.run(None, inputs)
        modelc("run", *flags, "--output-dir", scratch)
        got = [np.load(scratch / f"output_{index}.npy") for index in range(len(wanted))]
        agrees, remark = compare(got, wanted)
        times = ""
        if is_timed:
            start = time.perf_counter()
            peer.run(None, inputs)
            peer_ms = (time.perf_counter() - start) * 1000
            report = json.loads(modelc("bench", *flags, "--runs=3", "--json"))
            times = f"{report['median_ms']:.0f} ms against {peer_ms:.0f}"
        shape = next(iter(inputs.values())).shape
        print(f"| | {shape} | {'' if agrees else 'FAILS: '}{remark} | {times} |", flush=True)
        passed &= agrees
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_open_models.py wrote the models")
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--time", action="store_true", help="also time both")
    args = parser.parse_args()
    print_header("Model", "Input", "Result", "Time")
    passed = True
    for name in args.models:
        model = args.folder / f"{name}.onnx"
        if name == "kokoro_durations" and not model.exists():
            write_durations(args.folder / "kokoro.onnx", model)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                passed &= check(model, Path(scratch), args.threads, args.time)
            except subprocess.CalledProcessError as error:
                print(f"| {name} | | FAILS with status {error.returncode} | |", flush=True)
                passed = False
    sys.exit(0 if passed else "a check failed")


if __name__ == "__main__":
    main()
