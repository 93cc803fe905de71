"""Compares simulated time with measurements of real TPUs.

The measurements are those of Yang et al., "PyTorchSim: A Comprehensive, Fast, and Accurate NPU
Simulation Framework", MICRO 2025 (PSAL-POSTECH/PyTorchSim, MIT licence).
"""

import argparse
import csv
import json
import re
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tpu_workloads
from modelc_runtime import modelc

CHIPS = Path(__file__).parents[2] / "backends/tpu/chips"
CALIBRATION_STRIDE = 4


def simulate(program: str, chip: str | Path) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        file.write(program)
        file.flush()
        report = modelc("bench", file.name, "--target", "tpu", "--arch", chip, "--json")
    return dict(json.loads(report))


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def changed_chip(name: str, changes: list[str], folder: Path) -> Path:
    text = (CHIPS / f"{name}.textproto").read_text()
    for change in changes:
        field, value = change.split("=")
        text = re.sub(rf"^{field}: \S+", f"{field}: {value}", text, flags=re.MULTILINE)
    path = folder / "chip.textproto"
    path.write_text(text)
    return path


def summary(errors: list[float]) -> str:
    sizes = sorted(map(abs, errors))
    return (
        f"{len(errors)} rows: mean error {statistics.mean(sizes):.1%}, "
        f"median {statistics.median(sizes):.1%}, worst {sizes[-1]:.1%}, "
        f"bias {statistics.mean(errors):+.1%}"
    )


def compare_v6e(table: Path, chip: Path, rows: str, verbose: bool) -> None:
    """The chip's constants were fitted to every fourth row, which is `calibration`."""
    chosen = [
        row
        for index, row in enumerate(read_rows(table))
        if (index % CALIBRATION_STRIDE == 0) == (rows == "calibration")
    ]

    def error_of(row: dict[str, str]) -> float:
        product = tpu_workloads.product(int(row["m"]), int(row["k"]), int(row["n"]), "bf16")
        return float(1e6 * simulate(product, chip)["simulated_ms"] / int(row["latency_ns"]) - 1)

    with ThreadPoolExecutor(2) as pool:
        errors = list(pool.map(error_of, chosen))
    for row, error in zip(chosen, errors, strict=True):
        if verbose:
            print(f"{row['m']:>6} {row['k']:>6} {row['n']:>7} {row['latency_ns']:>9} {error:+7.1%}")
    print(f"v6e, {rows}, {summary(errors)}")


def compare_v3(table: Path, chip: Path) -> None:
    print(f"{'workload':28}{'measured':>10}{'simulated':>10}   error  with reductions stored")
    errors, stored_errors = [], []
    for row in read_rows(table):
        measured = int(row["measured_cycles"])
        cycles, stored = (
            simulate(tpu_workloads.named(row["workload"], stores), chip)["simulated_cycles"]
            for stores in (False, True)
        )
        errors.append(cycles / measured - 1)
        stored_errors.append(stored / measured - 1)
        other = f"{stored:10} {stored_errors[-1]:+7.1%}" if stored != cycles else ""
        print(f"{row['workload']:28}{measured:10}{cycles:10} {errors[-1]:+7.1%} {other}")
    print(f"v3, {summary(errors)}\nwith reductions stored, {summary(stored_errors)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="v6e_matmul.csv or v3_cycles.csv")
    parser.add_argument("--rows", choices=["other", "calibration"], default="other")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE")
    parser.add_argument("--verbose", action="store_true", help="print each row of the v6e table")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "latency_ns" in read_rows(args.table)[0]:
            chip = changed_chip("v6e", args.set, Path(folder))
            compare_v6e(args.table, chip, args.rows, args.verbose)
        else:
            one_core = ["cores=1", "hbm_gb=16", "hbm_gb_per_s=450"]
            compare_v3(args.table, changed_chip("v3", one_core + args.set, Path(folder)))


if __name__ == "__main__":
    main()
