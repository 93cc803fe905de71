"""Checks modelc on this machine's GPU, and times it beside PyTorch and JAX."""

import argparse
import dataclasses
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scoring
from cases import BUNDLE, Case, error_of, folder_of, load_cases
from supervision import OUT_OF_TIME, Command, Outcome, Supervisor

# Seconds out of 600. What a part does not use goes to the next.
BUDGETS = {
    "conformance": 30,
    "emulator": 60,
    "sanitizer": 60,
    "modelc": 90,
    "reference": 45,
    "torch": 50,
    "jax": 110,
    "torch.compile": 135,
}
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output-dir", type=Path, default=Path("gpu-results"))
    parser.add_argument("--emulate", action="store_true", help="rehearse: small, and with no GPU")
    parser.add_argument("--small", action="store_true", help="benchmark the small sizes")
    parser.add_argument("--parts", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--minutes", type=float, default=10, help="shared among the parts")
    parser.add_argument("--torch-python", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--jax-python", default=sys.executable, metavar="PYTHON")
    args = parser.parse_args()
    args.small |= args.emulate
    if not folder_of(args.small).exists():
        parser.error("this bundle has only the small sizes: give --small or --emulate")
    known = list(load_cases(args.small))
    args.cases = args.cases or known
    if unknown := set(args.cases) - set(known):
        parser.error(f"there is no case {min(unknown)}: choose from {', '.join(known)}")
    return args


def environment(rehearsal: bool) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name != "MODELC_EMULATE"}
    libraries = [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")]
    variables |= {"LD_LIBRARY_PATH": ":".join(filter(None, libraries)), "DO_NOT_TRACK": "1"}
    return variables | ({"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"} if rehearsal else {})


class Session:
    """Each part gives a verdict, which starts with "passed", "skipped", "done" or "FAILED"."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self._args, self._scratch = args, scratch
        self._supervisor = Supervisor(
            args.output_dir / "log.txt", BUNDLE, environment(args.emulate)
        )
        self._pythons = {
            "modelc": sys.executable,
            "torch": args.torch_python,
            "jax": args.jax_python,
        }
        self._size = ["--small"] if args.small else []
        self._card = ["--emulate"] if args.emulate else []
        self.outcomes: dict[str, dict[str, Outcome]] = {}
        self.parts: dict[str, Callable[[float], str]] = {
            "conformance": self._conformance,
            "emulator": self._emulator,
            "sanitizer": self._sanitizer,
            "modelc": lambda end: self._contend("modelc", ["modelc", "--time", *self._card], end),
            "reference": self._reference,
            "torch": lambda end: self._contend("torch", ["torch", "--time"], end),
            "jax": lambda end: self._contend("jax", ["jax", "--time"], end),
            "torch.compile": lambda end: self._contend(
                "torch.compile", ["torch", "--time", "--compile"], end
            ),
        }

    def _worker(self, arguments: list[str], folder: Path, names: list[str]) -> Command:
        framework, *flags = arguments
        return [self._pythons[framework], BUNDLE / "worker.py", framework, folder, *names, *flags]

    def _run_cases(self, arguments: list[str], deadline: float) -> dict[str, Outcome]:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        return self._supervisor.run_cases(
            lambda names: self._worker(arguments, folder, names), self._args.cases, folder, deadline
        )

    def _has(self, framework: str, deadline: float) -> bool:
        probe = f"import importlib.util as u; raise SystemExit(not u.find_spec('{framework}'))"
        python = self._pythons[framework]
        if not shutil.which(python):
            return False
        return self._supervisor.run([python, "-c", probe], deadline)[0] == 0

    def _conformance(self, deadline: float) -> str:
        report = self._scratch / "conformance.json"
        command = [str(BUNDLE / "bin/conformance_test"), f"--gtest_output=json:{report}"]
        status, _ = self._supervisor.run(command, deadline)
        if not report.exists():
            return f"FAILED: {OUT_OF_TIME if status is None else f'it ended with status {status}'}"
        tests = [t for s in json.loads(report.read_text())["testsuites"] for t in s["testsuite"]]
        if failed := [test["name"] for test in tests if "failures" in test]:
            return f"FAILED: {', '.join(failed)}"
        ran = [test["name"] for test in tests if test["result"] != "SKIPPED"]
        if not self._args.emulate and not any(name.endswith("/cuda_card") for name in ran):
            return "FAILED: it found no GPU. To rehearse without one, give --emulate"
        return f"passed: {len(ran)} tests, and {len(tests) - len(ran)} skipped"

    def _emulator(self, deadline: float) -> str:
        cases = load_cases(small=True)
        card = self._run_cases(["modelc", "--small", *self._card], deadline)
        emulator = self._run_cases(["modelc", "--small", "--emulate"], deadline)
        problems, errors, identical = [], [0.0], 0
        for name in self._args.cases:
            if (problem := emulator[name].problem and f"emulating {emulator[name].problem}") or (
                problem := scoring.score(cases[name], card[name], emulator[name]).problem
            ):
                problems.append(f"{name}: {problem}")
            else:
                got, wanted = card[name].samples(), emulator[name].samples()
                identical += all(np.array_equal(got[group], wanted[group]) for group in wanted)
                errors.append(error_of(got, wanted))
        if problems:
            return "\n  ".join(["FAILED:", *problems])
        return (
            f"passed: {'the emulator stood in for the card, and ' if self._card else ''}"
            f"{identical} of {len(card)} cases are identical; the worst error is {max(errors):.1e}"
        )

    def _sanitizer(self, deadline: float) -> str:
        if self._args.emulate:
            return "skipped: compute-sanitizer needs a GPU"
        folders = os.environ.get("PATH", "") + ":/usr/local/cuda/bin"
        if not (sanitizer := shutil.which("compute-sanitizer", path=folders)):
            return "skipped: compute-sanitizer is not installed"
        worker = self._worker(["modelc", "--small"], self._scratch, self._args.cases)
        problems = []
        for index, tool in enumerate(SANITIZER_TOOLS):
            now = time.monotonic()
            limit = now + (deadline - now) / min(2, len(SANITIZER_TOOLS) - index)
            command = [sanitizer, "--tool", tool, "--error-exitcode", "9", *worker]
            status, output = self._supervisor.run(command, limit)
            if "Device not supported" in output:
                return "skipped: compute-sanitizer does not support this machine"
            if status != 0:
                problems.append(f"{tool}: {OUT_OF_TIME if status is None else f'status {status}'}")
        if problems:
            return f"FAILED: {', '.join(problems)}"
        return f"passed: {', '.join(SANITIZER_TOOLS)}"

    def _reference(self, deadline: float) -> str:
        framework = "torch" if self._has("torch", deadline) else "jax"
        return self._contend("reference", [framework, "--exact"], deadline)

    def _contend(self, name: str, arguments: list[str], deadline: float) -> str:
        if arguments[0] != "modelc" and not self._has(arguments[0], deadline):
            return f"skipped: {arguments[0]} is not installed"
        outcomes = self.outcomes[name] = self._run_cases([*arguments, *self._size], deadline)
        devices = {outcome.device for outcome in outcomes.values() if not outcome.problem}
        problems = [f"{n}: {o.problem.splitlines()[0]}" for n, o in outcomes.items() if o.problem]
        summary = f"{len(outcomes) - len(problems)} of {len(outcomes)} cases ran"
        summary += "".join(f" with {arguments[0]} on {device}" for device in devices)
        verdict = "FAILED" if problems and name in ("modelc", "reference") else "done"
        return "\n  ".join([f"{verdict}: {summary}", *problems])

    def row(self, case: Case) -> scoring.Row:
        def outcome(contender: str) -> Outcome:
            return self.outcomes.get(contender, {}).get(case.name, Outcome("skipped"))

        contenders = ("modelc", *scoring.PEERS)
        scores = {c: scoring.score(case, outcome(c), outcome("reference")) for c in contenders}
        return scoring.Row(case, scores)


def verdict_on_outputs(rows: dict[str, scoring.Row]) -> str:
    ours = {name: row.scores["modelc"] for name, row in rows.items()}
    if wrong := [f"{n}: {s.problem}" for n, s in ours.items() if s.problem.startswith("wrong")]:
        return "\n  ".join(["FAILED:", *wrong])
    checked = sum(score.error is not None for score in ours.values())
    return f"{'passed' if checked else 'skipped'}: {checked} of {len(ours)} met a reference"


def main() -> int:
    args = parse_arguments()
    args.output_dir.mkdir(parents=True, exist_ok=True)
    for name in ("log.txt", "report.txt"):
        (args.output_dir / name).write_text("")

    def say(*lines: str) -> None:
        print(*lines, sep="\n", flush=True)
        with (args.output_dir / "report.txt").open("a") as report:
            print(*lines, sep="\n", file=report)

    if args.emulate:
        say("A rehearsal: modelc is emulated and the peers are on the CPU, so no time is shown.")
    verdicts = {}
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(args, Path(scratch))
        parts = [part for part in BUDGETS if part in args.parts]
        scale = args.minutes / 10 * sum(BUDGETS.values()) / sum(BUDGETS[part] for part in parts)
        deadline = time.monotonic()
        for part in parts:
            start, deadline = time.monotonic(), deadline + scale * BUDGETS[part]
            try:
                verdicts[part] = session.parts[part](deadline)
            except Exception as error:
                verdicts[part] = f"FAILED: {type(error).__name__}: {error}"
            say(f"{part} ({time.monotonic() - start:.0f} s) {verdicts[part]}")
        cases = load_cases(args.small)
        rows = {name: session.row(cases[name]) for name in args.cases}
    verdicts["outputs"] = verdict_on_outputs(rows)
    say(f"outputs {verdicts['outputs']}", "", *scoring.table(rows))
    if not args.small:
        say("", *scoring.targets(rows))
    scores = {
        name: {contender: dataclasses.asdict(score) for contender, score in row.scores.items()}
        for name, row in rows.items()
    }
    results = {"emulated": args.emulate, "small": args.small, "parts": verdicts, "cases": scores}
    (args.output_dir / "results.json").write_text(json.dumps(results, indent=1))
    failed = [part for part, verdict in verdicts.items() if verdict.startswith("FAILED")]
    say("", f"FAILED: {', '.join(failed)}. See log.txt." if failed else "PASSED")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
