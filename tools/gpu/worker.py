"""Runs cases with one framework, in a process of its own. It writes two files for each case: a
sample of its first run's results, and then a record of its time or of its error."""

import argparse
import contextlib
import json
import statistics
import time
import traceback
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case, Contender, load_cases, sample

WARM_UP_RUNS, LEAST_RUNS, TIMED_SECONDS = 3, 10, 0.5


def prepare(case: Case, args: argparse.Namespace, handles: contextlib.ExitStack) -> Contender:
    """Each Python need have only the framework that it is asked for."""
    if args.framework == "modelc":
        import on_modelc

        return on_modelc.prepare(case, args.emulate, handles)
    if args.framework == "jax":
        import on_jax

        return on_jax.prepare(case, args.exact)
    import on_torch

    return on_torch.prepare(case, args.exact, args.compile)


def median_ms(contender: Contender) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + TIMED_SECONDS
    while len(times) < WARM_UP_RUNS + LEAST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        contender.run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UP_RUNS:])


def measure(case: Case, args: argparse.Namespace) -> dict[str, Any]:
    with contextlib.ExitStack() as handles:
        contender = prepare(case, args, handles)
        contender.run()
        samples: dict[str, Any] = sample(contender.results())
        np.savez(args.folder / f"{case.name}.npz", **samples)
        timed = args.time and contender.device != "emulator"
        return {"device": contender.device, "ms": median_ms(contender) if timed else None}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["modelc", "torch", "jax"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+")
    for switch in ("--small", "--emulate", "--exact", "--compile", "--time"):
        parser.add_argument(switch, action="store_true")
    args = parser.parse_args()
    cases = load_cases(args.small)
    for name in args.cases:
        try:
            record = measure(cases[name], args)
        except Exception as error:
            traceback.print_exc()
            record = {"problem": f"failed: {type(error).__name__}: {error}"}
        (args.folder / "record").write_text(json.dumps(record))
        (args.folder / "record").rename(args.folder / f"{name}.json")
        if "problem" in record:
            return 1  # A fault spoils a GPU's context, so the next case needs a new process.
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
