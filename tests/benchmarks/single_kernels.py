"""Times single kernels against the machine's roofs, and BERT in bf16 against f32.

`tools/benchmark kernels` runs it. Flags that are not listed here go to `modelc compile`.
"""

import argparse
import functools
import math
import mmap
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import docs_page
import machine
import numpy as np
import onnx
from inference_cases import CASES
from modelc_runtime import Artifact, compile_model
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator
from timing import median_seconds, table

Run = Callable[[], object]
Shapes = dict[str, tuple[int, ...]]
TOLERANCE, BF16_TOLERANCE = 1e-4, 0.15
CHECKED_ROWS = 16


@dataclass(frozen=True)
class Kernel:
    """ONNX nodes that compute each row of `y` from that row of `x`, and of `z` if there is one."""

    title: str
    nodes: str
    inputs: Shapes
    weights: Shapes = field(default_factory=dict)


def product(rows: int, depth: int, columns: int, constant: bool = True) -> Kernel:
    title = f"{rows}x{depth} by {depth}x{columns}" + ("" if constant else ", both inputs")
    x, w = {"x": (rows, depth)}, {"w": (depth, columns)}
    return Kernel(title, "y = MatMul(x, w)", *((x, w) if constant else ({**x, **w},)))


PRODUCTS = [
    product(1024, 1024, 1024),
    product(2048, 2048, 2048),
    product(4096, 4096, 4096),
    product(512, 768, 3072),
    product(2048, 2048, 2048, constant=False),
]
ROWS = (65536, 1024)  # 256 MiB.
STREAMS = [
    Kernel(
        "relu(x * z + bias) - x",
        "p = Mul(x, z) s = Add(p, bias) r = Relu(s) y = Sub(r, x)",
        {"x": ROWS, "z": ROWS},
        {"bias": ROWS[1:]},
    ),
    Kernel(
        "Residual sum and layer norm",
        "s = Add(x, z) y = LayerNormalization(s, scale, bias)",
        {"x": ROWS, "z": ROWS},
        {"scale": ROWS[1:], "bias": ROWS[1:]},
    ),
    Kernel("Softmax", "y = Softmax(x)", {"x": ROWS}),
    Kernel("Vector by weights", "y = MatMul(x, w)", {"x": (1, 8192)}, {"w": (8192, 8192)}),
    Kernel("Vector by an input", "y = MatMul(x, w)", {"x": (1, 8192), "w": (8192, 8192)}),
    Kernel("Matrix by vector", "y = MatMul(x, w)", {"x": (8192, 8192), "w": (8192, 1)}),
]


def allocate(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """On huge pages and whole cache lines, as the memory is whose bandwidth is the roof."""
    memory = mmap.mmap(-1, 4 * math.prod(shape), mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(shape)


def filled(shapes: Shapes, random: np.random.Generator) -> dict[str, NDArray[Any]]:
    arrays = {name: allocate(shape) for name, shape in shapes.items()}
    for array in arrays.values():
        random.random(dtype=np.float32, out=array)
        array -= 0.5
    return arrays


def prepare(kernel: Kernel, scratch: Path, args: argparse.Namespace) -> tuple[Run, int]:
    """A run whose output has been checked, and the bytes of all its tensors."""
    random = np.random.default_rng(0)
    inputs, weights = filled(kernel.inputs, random), filled(kernel.weights, random)
    ports = ", ".join(f"float{list(shape)} {name}" for name, shape in kernel.inputs.items())
    graph = f"kernel ({ports}) => (float[] y) {{ {kernel.nodes} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    onnx.save(model, scratch / "kernel.onnx")
    compile_model(scratch / "kernel.onnx", scratch / "kernel.mcx", *args.flags)
    artifact = Artifact(scratch / "kernel.mcx", args.threads)
    artifact.outputs = [y := allocate(artifact.outputs[0].shape)]
    run = functools.partial(artifact.run, list(inputs.values()))
    run()

    rows = np.unique(np.linspace(0, len(y) - 1, CHECKED_ROWS, dtype=int))
    sample = {name: array if name == "w" else array[rows] for name, array in inputs.items()}
    (wanted,) = ReferenceEvaluator(model).run(None, sample)
    if not np.abs(y[rows] - wanted).max() <= TOLERANCE * np.abs(wanted).max():
        sys.exit(f"{kernel.title}: the output is wrong")
    return run, sum(array.nbytes for array in (*inputs.values(), *weights.values(), y))


def rows_of(
    kernels: list[Kernel], runs: Sequence[Run], amounts: Sequence[float], roof: float, count: int
) -> Iterator[list[str]]:
    """The kernels take turns, so that a slow spell of the machine does not fall on one alone."""
    turns = [[timeit.timeit(run, number=1) for run in runs] for _ in range(count)]
    for kernel, amount, *seconds in zip(kernels, amounts, *turns, strict=True):
        best = min(seconds)
        shares = (f"{amount / own / roof:.0%}" for own in (best, statistics.median(seconds)))
        yield [kernel.title, f"{1e3 * best:.1f} ms", f"{amount / best / 1e9:.1f}", *shares]


def products(scratch: Path, args: argparse.Namespace, peak: float) -> str:
    runs = [prepare(kernel, scratch, args)[0] for kernel in PRODUCTS]
    shapes = (kernel.inputs | kernel.weights for kernel in PRODUCTS)
    flops = [2 * math.prod(own["x"]) * own["w"][1] for own in shapes]
    rows = rows_of(PRODUCTS, runs, flops, peak, args.runs)
    return table(["Product", "Time", "GFLOP/s", "Of peak", "Median run"], rows)


def streams(scratch: Path, args: argparse.Namespace, bandwidth: float) -> str:
    runs, sizes = zip(*(prepare(kernel, scratch, args) for kernel in STREAMS), strict=True)
    rows = rows_of(STREAMS, runs, sizes, bandwidth, args.runs)
    return table(["Kernel", "Time", "GB/s", "Of bandwidth", "Median run"], rows)


def bf16(scratch: Path, args: argparse.Namespace) -> str:
    case = CASES["bert128"]
    feeds = case.inputs()
    np.savez(scratch / "inputs.npz", allow_pickle=False, **feeds)

    def load(precision: str) -> Callable[[], list[NDArray[Any]]]:
        flags = f"--input={scratch / 'inputs.npz'}", f"--precision={precision}", *args.flags
        compile_model(args.folder / f"{case.model}.onnx", scratch / f"{precision}.mcx", *flags)
        artifact = Artifact(scratch / f"{precision}.mcx", args.threads)
        return functools.partial(artifact.run, list(feeds.values()))

    rivals = [load("f32"), load("bf16")]
    wanted, got = (run()[0] for run in rivals)
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    if not error <= BF16_TOLERANCE:
        sys.exit(f"BERT in bf16 differs from f32 by {error:.0e} of its norm")
    wide, narrow = median_seconds(rivals, rounds=4, runs=args.runs)
    times = f"{1e3 * wide:.1f} ms", f"{1e3 * narrow:.1f} ms", f"{wide / narrow:.2f}x"
    return table(["Model", "f32", "bf16", "Speed", "Error"], [[case.title, *times, f"{error:.0e}"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote BERT")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=15, help="how many of each")
    docs_page.add_option(parser)
    args, flags = parser.parse_known_args()
    args.flags = flags
    if min(args.threads, args.runs) < 1:
        parser.error("--threads and --runs must be at least 1")

    roofs = machine.roofs(args.threads, flags, tries=8)
    has_bf16 = machine.cpu_features() & {"avx512_bf16", "bf16"}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        parts = [
            f"On {args.threads} thread{'s' * (args.threads > 1)}, the FMA peak is "
            f"{roofs.flops / 1e9:.0f} GFLOP/s and the bandwidth {roofs.bandwidth / 1e9:.1f} GB/s."
            + (f" modelc had `{' '.join(flags)}`." if flags else ""),
            products(scratch, args, roofs.flops),
            streams(scratch, args, roofs.bandwidth),
            bf16(scratch, args)
            if has_bf16
            else "This CPU has no bf16 instructions, so BERT in bf16 is not timed.",
        ]
    docs_page.show(args, "kernels", "\n\n".join(parts))


if __name__ == "__main__":
    main()
