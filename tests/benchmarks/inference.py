"""Compares modelc with five peers on real models. `tools/benchmark inference` runs it.

Flags that are not listed here, such as --arch or --precision, go to `modelc compile`.
"""

import argparse
import functools
import hashlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from pathlib import Path

import docs_page
import inference_results
import machine
import numpy as np
import reference
import turns
from inference_cases import CASES, Case
from inference_results import Results, Row
from modelc_runtime import BIN, Artifact, compile_model
from runners import PEERS, RUNNERS, Compiler, Job
from turns import Refusal, Worker

TOLERANCE = 1e-3
ROUGH_TOLERANCE = 0.15  # For 8-bit integers, and for modelc with a lower --precision.
CRASH = "its process crashed"


def kept(folder: Path, key: object, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` has filled, now or in an earlier run."""
    done = folder.with_name(f"{folder.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}")
    if not done.exists():
        print(f"preparing {done}", file=sys.stderr)
        done.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=done.parent) as scratch:
            fill(Path(scratch))
            if not done.exists():  # Another run may have been quicker.
                Path(scratch).rename(done)
    return done


def compile_apart(peer: Compiler, cpus: int, case: Case, model: Path, folder: Path) -> None:
    with closing(Worker(machine.cpus(cpus))) as worker:
        worker.call(peer.compile, Job(case, model, folder))


def peak_memory(folder: Path, threads: int) -> int:
    """The most resident bytes of a whole `modelc run`."""
    run = [BIN / "tools/modelc", "run", folder / "model.mcx", "--input", folder / "inputs.npz"]
    command = ["/usr/bin/time", "-f", "%M", *map(str, run), f"--threads={threads}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return 1024 * int(done.stderr.split()[-1])


class Contest:
    """One case, with everything compiled."""

    def __init__(self, name: str, args: argparse.Namespace, scratch: Path) -> None:
        self.name, self.case, self.args, self.scratch = name, CASES[name], args, scratch
        self.model = args.folder / f"{self.case.model}.onnx"
        if not self.model.exists():
            exporter = Path(__file__).with_name("export_models.py")
            subprocess.check_call(
                [sys.executable, "-Wignore", exporter, args.folder, self.case.model]
            )
        np.savez(scratch / "inputs.npz", allow_pickle=False, **self.case.inputs())
        write = functools.partial(reference.write, self.case, self.model)
        self.reference = self.kept("reference", (), write)
        flags = [f"--input={scratch / 'inputs.npz'}", *args.flags]
        self.compile_seconds = compile_model(self.model, scratch / "model.mcx", *flags)
        artifact = Artifact(scratch / "model.mcx", max(args.threads))
        self.load_seconds = artifact.load_seconds
        self.extra = peak_memory(scratch, max(args.threads)) - artifact.report["weights_bytes"]

    def kept(self, owner: str, key: object, fill: Callable[[Path], None]) -> Path:
        inputs = hashlib.sha256(b"".join(x.tobytes() for x in self.case.inputs().values()))
        key = key, self.model.stat().st_mtime_ns, inputs.digest(), sorted(machine.cpu_features())
        return kept(self.args.folder / "prepared" / self.name / owner, key, fill)

    def job(self, name: str, threads: int) -> Job:
        runner = RUNNERS[name]
        if not isinstance(runner, Compiler):
            return Job(self.case, self.model, self.scratch)
        cpus = len(os.sched_getaffinity(0))
        if runner.compiles_for_threads and threads < cpus:
            name, cpus = f"{name}-on-{threads}", threads
        fill = functools.partial(compile_apart, runner, cpus, self.case, self.model)
        return Job(
            self.case, self.model, self.kept(name, (runner.version(), runner.settings), fill)
        )

    def tolerance(self, name: str) -> float:
        narrow = name == "modelc" and any("bf16" in flag for flag in self.args.flags)
        return ROUGH_TOLERANCE if narrow or self.case.quantised else TOLERANCE

    def measure(self, workers: dict[str, Worker], threads: int, peak: float) -> Row:
        flops = float((self.reference / "flops.txt").read_text())
        costs = self.compile_seconds, self.load_seconds, self.extra
        row = Row(self.name, threads, flops, peak, *costs)
        for name, worker in workers.items():
            try:
                outputs = worker.call(turns.load, RUNNERS[name], self.job(name, threads), threads)
                row.errors[name] = error = reference.error(self.case, outputs, self.reference)
                if error > self.tolerance(name):
                    raise Refusal(f"its outputs are wrong, with an error of {error:.0e}")
            except (Refusal, BrokenProcessPool) as failure:
                row.failures[name] = str(failure) if isinstance(failure, Refusal) else CRASH
        if able := {name: worker for name, worker in workers.items() if name not in row.failures}:
            for name, times in turns.take_turns(able, self.args.seconds, self.args.rounds).items():
                row.seconds[name], row.runs[name] = statistics.median(times), len(times)
        for worker in workers.values():
            worker.call(turns.unload)
        return row


def measure(args: argparse.Namespace, results: Results) -> None:
    results.versions |= {name: PEERS[name].version() for name in args.peers}
    peaks = {threads: machine.roofs(threads, args.flags).flops for threads in args.threads}
    names = ["modelc", *(name for name in PEERS if name in args.peers)]
    teams = {n: {name: Worker(machine.cpus(n)) for name in names} for n in args.threads}
    for case in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            contest = Contest(case, args, Path(scratch))
            for threads, workers in teams.items():
                row = contest.measure(workers, threads, peaks[threads])
                results.add(row)
                results.write(args.results)
                print(threads, *inference_results.cells(row, names), sep=" | ", file=sys.stderr)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    option = parser.add_argument
    option("folder", type=Path, help="for the models, and for what the peers compile")
    option("--models", nargs="+", choices=list(CASES), default=list(CASES))
    option("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    option("--threads", nargs="+", type=int, default=[2, 1])
    option("--seconds", type=float, default=2, help="the least that modelc runs each case for")
    option("--rounds", type=int, default=3, help="the least number of turns that modelc takes")
    option("--results", type=Path, help="the JSON file to write, with the chart beside it")
    option("--update", action="store_true", help="keep that file's rows for the other cases")
    option("--draw", action="store_true", help="measure nothing, and report what that file has")
    docs_page.add_option(parser)
    args, flags = parser.parse_known_args()
    args.flags, args.results = flags, args.results or args.folder / "inference.json"
    available = len(os.sched_getaffinity(0))
    if not all(0 < threads <= available for threads in args.threads):
        parser.error(f"--threads must be from 1 to {available}, the number of CPUs")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if (args.draw or args.update) and not args.results.exists():
        parser.error(f"there are no results in {args.results}")
    return args


def main() -> None:
    args = parse_arguments()
    fresh = Results(machine.description(), args.flags)
    results = Results.read(args.results) if args.draw or args.update else fresh
    if not args.draw:
        if (results.machine, results.flags) != (fresh.machine, fresh.flags):
            sys.exit(f"{args.results} is from another machine, or from other flags")
        args.results.parent.mkdir(parents=True, exist_ok=True)
        measure(args, results)
    report = inference_results.markdown(results)
    print(report)
    inference_results.draw(results, args.results.with_suffix(".svg"))
    print(f"\nwrote {args.results.with_suffix('.svg')}, from {args.results}", file=sys.stderr)
    if any("modelc" in row.failures for row in results.rows):
        sys.exit("modelc failed a case")
    if args.write_docs:
        chart = docs_page.PAGE.with_name("inference.svg")
        shutil.copyfile(args.results.with_suffix(".svg"), chart)
        picture = f"![modelc's speed against the fastest peer of each model]({chart.name})"
        docs_page.replace("inference", f"{picture}\n\n{report}")


if __name__ == "__main__":
    main()
