"""Times one model on variants of a TPU, and plots time and matrix-unit use.

Each variant is a copy of a chip file with another array size and HBM bandwidth. Flags that are not
listed here, such as --dim batch_size=1, go to modelc.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).absolute().parent.parent


@dataclass(frozen=True)
class Point:
    size: int
    gb_per_s: int
    milliseconds: float
    utilization: float


def with_fields(chip: str, **fields: int) -> str:
    for name, value in fields.items():
        chip, count = re.subn(rf"^(\s*{name}\s*:\s*)[^\s#]+", rf"\g<1>{value}", chip, flags=re.M)
        if count != 1:
            sys.exit(f"the chip file must set {name} once, on a line of its own")
    return chip


def measure(bench: list[str], chip: str, size: int, gb_per_s: int) -> Point | None:
    """None if modelc refuses the variant, for which it has printed the reason."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{size}x{size}_{gb_per_s}.textproto")
        path.write_text(
            with_fields(chip, array_rows=size, array_columns=size, hbm_gb_per_s=gb_per_s)
        )
        done = subprocess.run([*bench, "--arch", path], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        return None
    result = json.loads(done.stdout)
    return Point(size, gb_per_s, result["simulated_ms"], result["matrix_utilization"])


def plot(points: list[Point], title: str) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    time, use = figure.subplots(1, 2)
    for size in sorted({point.size for point in points}):
        line = [point for point in points if point.size == size]
        speeds = [point.gb_per_s for point in line]
        time.plot(speeds, [point.milliseconds for point in line], "o-", label=f"{size} x {size}")
        use.plot(speeds, [100 * point.utilization for point in line], "o-")
    marks = sorted({point.gb_per_s for point in points})
    for axes, label in ((time, "Simulated time, ms"), (use, "Matrix units busy, %")):
        axes.set(xscale="log", xlabel="HBM bandwidth, GB/s", ylabel=label, ylim=(0, None))
        axes.set_xticks(marks, labels=[str(mark) for mark in marks])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(title="Array size", loc="outside right center")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("-o", dest="output", type=Path, default="sweep.png", help="the plot")
    parser.add_argument("--chip", type=Path, default=ROOT / "backends/tpu/chips/v6e.textproto")
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 64, 128, 256])
    parser.add_argument("--gb-per-s", type=int, nargs="+", default=[400, 800, 1600, 3200, 6400])
    parser.add_argument("--modelc", default=str(ROOT / "bazel-bin/tools/modelc"))
    options, flags = parser.parse_known_args()

    bench = [options.modelc, "bench", str(options.model), "--target", "tpu", "--json", *flags]
    chip = options.chip.read_text()
    points = []
    print("array    GB/s         ms  matrix busy")
    for size in options.sizes:
        for gb_per_s in sorted(options.gb_per_s):
            if point := measure(bench, chip, size, gb_per_s):
                points.append(point)
                row = f"{size:5} {gb_per_s:7} {point.milliseconds:10.4g} {point.utilization:12.1%}"
                print(row, flush=True)
    if not points:
        sys.exit("no variant ran")
    title = f"{options.model.name} on variants of {options.chip.stem}"
    plot(points, title).savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
