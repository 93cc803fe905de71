"""The parts of the GPU script that a rehearsal leaves out: ratios, wrong results and deadlines."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scoring
from cases import Array, Case, Port, decode, encode, make_input, sample
from supervision import OUT_OF_TIME, Outcome, Supervisor

WORKER = """
import os, pathlib, sys, time
for name in sys.argv[2:]:
    if name == "crashes":
        os._exit(5)
    if name == "hangs":
        time.sleep(1000)
    pathlib.Path(sys.argv[1], "record").write_text('{"device": "card"}')
    os.rename(sys.argv[1] + "/record", f"{sys.argv[1]}/{name}.json")
"""
X = Port((1000,), "f32")


def test_a_crash_or_a_hang_loses_only_its_case(tmp_path: Path) -> None:
    supervisor = Supervisor(tmp_path / "log", tmp_path, dict(os.environ))
    outcomes = supervisor.run_cases(
        lambda names: [sys.executable, "-c", WORKER, tmp_path, *names],
        ["first", "crashes", "second", "hangs", "third"],
        tmp_path,
        time.monotonic() + 16,
    )
    problems = [outcome.problem for outcome in outcomes.values()]
    assert problems == ["", "failed: its process ended with status 5", "", OUT_OF_TIME, ""]


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_inputs_are_seeded_and_exact_in_their_type(dtype: str) -> None:
    values = make_input("x", Port((50, 40), dtype, 2, mean=10))
    assert np.array_equal(values, decode(encode(values, dtype), dtype))
    assert np.array_equal(values, make_input("x", Port((50, 40), dtype, 2, mean=10)))
    assert not np.array_equal(values, make_input("y", Port((50, 40), dtype, 2, mean=10)))
    assert (values.mean(), values.std()) == pytest.approx((10, 2), abs=0.2)


def test_only_right_results_on_a_gpu_keep_their_time(tmp_path: Path) -> None:
    def outcome(name: str, values: Array, device: str = "card") -> Outcome:
        np.savez(tmp_path / name, result=sample({"result": values})["result"])
        return Outcome(device=device, ms=2, sample_file=tmp_path / f"{name}.npz")

    case, ones = Case("case", "", {}, 1e-3, True), np.ones(3 << 20, np.float32)
    reference = outcome("reference", ones)
    assert scoring.score(case, outcome("right", ones), reference) == scoring.Score("", 0, 2)
    assert scoring.score(case, outcome("host", ones, "cpu"), reference).gpu_ms is None
    holed = ones.copy()
    holed[1] = np.nan  # The sample steps over it.
    for values in (ones * 1.01, holed):
        score = scoring.score(case, outcome("wrong", values), reference)
        assert score.problem.startswith("wrong")
        assert score.gpu_ms is None


def test_ratios_and_targets() -> None:
    def row(case: Case, ours: float, torch: float) -> scoring.Row:
        scores = {"modelc": scoring.Score("", 0, ours), "torch": scoring.Score("", 0, torch)}
        skipped = dict.fromkeys(["torch.compile", "jax"], scoring.Score("skipped"))
        return scoring.Row(case, scores | skipped)

    def moving(name: str, inputs: str) -> Case:
        return Case(
            name, "", dict.fromkeys(inputs, X), 0, False, memory_bound=True, outputs={"y": X}
        )

    rows = {
        "gemm_bf16": row(Case("gemm_bf16", "", {}, 0, False, flops=8e9), 4, 2),
        "copy": row(moving("copy", "a"), 0.9, 1),
        "add": row(moving("add", "ab"), 1.5, 1),
    }
    assert [line.split(": ")[1] for line in scoring.targets(rows)] == [
        "0.50, which misses 0.6",
        "0.90, which meets 0.85",
        "not measured (the target is 1)",
    ]
    assert scoring.table(rows)[1].split()[2:] == [
        *("4.000", "2.0", "TFLOP/s", "0.50x", "skipped", "skipped")
    ]
