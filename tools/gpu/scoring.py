"""Judges the contenders' outputs, and turns their times into ratios."""

import math
from dataclasses import dataclass

from cases import Case, error_of
from supervision import Outcome

PEERS = ("torch", "torch.compile", "jax")


@dataclass(frozen=True)
class Score:
    problem: str = ""
    error: float | None = None  # Against the reference, if there is one.
    gpu_ms: float | None = None  # Only if it ran on a GPU, and was not wrong.


@dataclass(frozen=True)
class Row:
    case: Case
    scores: dict[str, Score]  # Of modelc and of each peer.

    def speedup(self, peer: str) -> float | None:
        ours, theirs = self.scores["modelc"].gpu_ms, self.scores[peer].gpu_ms
        return theirs / ours if ours and theirs else None

    def bandwidth(self) -> float | None:
        ms = self.scores["modelc"].gpu_ms
        return 1e3 * self.case.bytes / ms if ms and self.case.memory_bound else None


def score(case: Case, outcome: Outcome, reference: Outcome) -> Score:
    if outcome.problem:
        return Score(outcome.problem)
    error = None if reference.problem else error_of(outcome.samples(), reference.samples())
    if error is not None and not error <= case.tolerance:
        problem = f"wrong: its error is {error:.2g}, and {case.tolerance:g} is allowed"
        return Score(problem, error if math.isfinite(error) else None)
    return Score("", error, None if outcome.device in ("cpu", "emulator") else outcome.ms)


def shares_of_copy(rows: dict[str, Row]) -> dict[str, float | None]:
    """The "copy" case is the driver's own copy from device to device."""
    copy = rows["copy"].bandwidth() if "copy" in rows else None
    rates = {n: row.bandwidth() for n, row in rows.items() if row.case.memory_bound and n != "copy"}
    return {name: rate / copy if rate and copy else None for name, rate in rates.items()}


def targets(rows: dict[str, Row]) -> list[str]:
    def line(what: str, ratio: float | None, goal: float) -> str:
        if ratio is None:
            return f"{what}: not measured (the target is {goal})"
        return f"{what}: {ratio:.2f}, which {'meets' if ratio >= goal else 'misses'} {goal}"

    def against_torch(name: str) -> float | None:
        return rows[name].speedup("torch") if name in rows else None

    shares = [share or 0 for share in shares_of_copy(rows).values()]
    return [
        line("bf16 product against cuBLAS", against_torch("gemm_bf16"), 0.6),
        line("slowest memory-bound kernel against a copy", min(shares, default=0) or None, 0.85),
        line("ResNet-50 inference against eager PyTorch", against_torch("resnet50"), 1),
    ]


def table(rows: dict[str, Row]) -> list[str]:
    shares = shares_of_copy(rows)

    def rate(row: Row) -> str:
        if (ms := row.scores["modelc"].gpu_ms) and row.case.flops:
            return f"{row.case.flops / ms / 1e9:.1f} TFLOP/s"
        if bandwidth := row.bandwidth():
            share = shares.get(row.case.name)
            return f"{bandwidth / 1e9:.0f} GB/s" + (f", {share:.0%}" if share else "")
        return "-"

    def cell(score: Score, figure: float | None, form: str) -> str:
        if score.problem:
            return score.problem.split(":")[0]
        return form.format(figure) if figure else "ran" if score.error is None else "right"

    lines = [["case", "error", "modelc ms", "rate", *(f"/ {peer}" for peer in PEERS)]]
    for name, row in rows.items():
        ours = row.scores["modelc"]
        error = "-" if ours.error is None else f"{ours.error:.1e}"
        peers = [cell(row.scores[peer], row.speedup(peer), "{:.2f}x") for peer in PEERS]
        lines.append([name, error, cell(ours, ours.gpu_ms, "{:.3f}"), rate(row), *peers])
    return [f"{line[0]:<22}" + "".join(f"{text:>16}" for text in line[1:]) for line in lines]
