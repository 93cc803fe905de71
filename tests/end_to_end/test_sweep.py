"""modelc sweep, and the script that fits the cost model to its tables."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import TARGETS, TINY_CNN

FIT = Path("tools/fit_costs.py").absolute()
# One kernel with few schedules, and one that updates its operand in place.
SMALL = """
func.func @main(%x: tensor<6x8xf32>, %row: tensor<1x8xf32>, %at: tensor<i32>) -> tensor<6x8xf32> {
  %0 = stablehlo.exponential %x : tensor<6x8xf32>
  %1 = stablehlo.dynamic_update_slice %0, %row, %at, %at
      : (tensor<6x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<6x8xf32>
  return %1 : tensor<6x8xf32>
}"""
# The order of a sum decides its integer result.
LAST_BITS = """
func.func @main(%x: tensor<256xf32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.sine %x : tensor<256xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<256xf32>, tensor<f32>) -> tensor<f32>
  %2 = stablehlo.bitcast_convert %1 : (tensor<f32>) -> tensor<i32>
  return %2 : tensor<i32>
}"""


def product(rows, depth, columns):
    a, b, c = (
        f"tensor<{m}x{n}xf32>" for m, n in [(rows, depth), (depth, columns), (rows, columns)]
    )
    return f"""
    func.func @main(%a: {a}, %b: {b}, %x: tensor<4xf32>) -> (tensor<4xf32>, {c}) {{
      %0 = stablehlo.negate %x : tensor<4xf32>
      %1 = stablehlo.dot %a, %b : ({a}, {b}) -> {c}
      return %0, %1 : tensor<4xf32>, {c}
    }}"""


def sweep(modelc, model, *flags):
    done = modelc("sweep", model, "-o", "table.json", *flags)
    return json.loads((modelc.folder / "table.json").read_text()), done.stdout


def fit(*tables, status=0):
    command = [sys.executable, FIT, *tables]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_every_kernel_starts_with_its_default(modelc, target):
    model = modelc.write(SMALL)
    table, summary = sweep(modelc, model, *TARGETS[target], "--seconds=600")
    flags = [flag for flag in TARGETS[target] if flag != "--emulate"]
    compiled = json.loads(modelc("inspect", model, "--json", *flags).stdout)["kernels"]
    for kernel, usual in zip(table["kernels"], compiled, strict=True):
        for key in ("name", "emitter", "ops", "inputs", "outputs", "flops"):
            assert kernel[key] == usual[key]
        first, *others = candidates = kernel["candidates"]
        assert (first["schedule"], first["default"]) == (usual["schedule"], True)
        assert all(other["changed"] and not other["default"] for other in others)
        assert len({json.dumps(each["schedule"]) for each in candidates}) == len(candidates)
        assert all(("ms" in each) == (target != "cuda") for each in candidates)
        assert kernel["complete"]
        assert kernel["name"] in summary
    assert len(table["kernels"][0]["candidates"]) > 1
    assert table["emulated"] == (target == "cuda") == ("no GPU was timed" in summary)


def test_a_kernel_alone_takes_the_cycles_that_it_takes_in_its_model(modelc):
    model = modelc.write(LAST_BITS)
    table, _ = sweep(modelc, model, "--target=tpu", "--seconds=1e-9")
    whole = json.loads(modelc("bench", model, "--target=tpu", "--json").stdout)
    assert table["kernels"][0]["candidates"][0]["ms"] == pytest.approx(whole["simulated_ms"])


def test_a_candidate_with_other_results_fails_the_sweep(modelc):
    done = modelc("sweep", modelc.write(LAST_BITS), *TARGETS["cuda"], "-o", "table", status=1)
    assert re.search(r"reduce_0 with \w+=.* is not the default schedule's", done.stderr)
    first, *others = json.loads((modelc.folder / "table").read_text())["kernels"][0]["candidates"]
    assert "error" not in first
    assert any("error" in other for other in others)


def test_out_of_time_it_keeps_the_default_of_the_largest_kernel(modelc):
    table, summary = sweep(modelc, modelc.write(product(40, 50, 16)), "--seconds=1e-9")
    (kernel,) = table["kernels"]
    assert (kernel["emitter"], kernel["complete"]) == ("contraction", False)
    assert [each["default"] for each in kernel["candidates"]] == [True]
    assert "tried 1 schedules of 1 of the" in summary


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "soon"])
def test_the_time_limit_is_a_positive_number(modelc, seconds):
    assert "--seconds" in modelc("sweep", TINY_CNN, f"--seconds={seconds}", status=2).stderr


def test_it_needs_a_model_and_a_device(modelc, monkeypatch):
    modelc("compile", TINY_CNN, "-o", "model.mcx")
    assert "compiled already" in modelc("sweep", "model.mcx", status=1).stderr
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    modelc("sweep", TINY_CNN, "--target=cuda", "-o", "table.json", status=3)
    assert not (modelc.folder / "table.json").exists()


def test_the_fit_reads_the_estimates_of_a_sweep(modelc):
    table, _ = sweep(modelc, modelc.write(product(70, 8, 70)), *TARGETS["cuda"], "--seconds=600")
    assert "from the emulator" in fit(modelc.folder / "table.json", status=1)

    for candidate in (each for kernel in table["kernels"] for each in kernel["candidates"]):
        if "terms" in candidate:
            terms = candidate["terms"]
            assert candidate["estimate"] == sum(t["constant"] * t["amount"] for t in terms)
            candidate["ms"] = terms[0]["amount"] + 20 * terms[1]["amount"]
    path = modelc.folder / modelc.write(json.dumps(table | {"emulated": False}))
    assert re.search(r"4 tiles of 1 kernels\nproducts_per_fetch: \d+ -> 20\n", fit(path))


def test_the_fit_finds_known_constants_through_noise(tmp_path):
    noise = random.Random(0)
    present, real = (1, 4, 100), (1, 200, 3000)

    def candidate(size, rows, columns, scale, changed):
        waves = -(-(size // rows) * (size // columns) // 132)
        amounts = (waves * rows * columns, waves * (rows + columns), waves)
        time = sum(constant * amount for constant, amount in zip(real, amounts, strict=True))
        terms = zip(("products", "fetch", "wave"), present, amounts, strict=True)
        return {
            "changed": changed,
            "terms": [{"name": n, "constant": c, "amount": a} for n, c, a in terms],
            "ms": scale * time * noise.uniform(0.999, 1.001),
        }

    def kernel(size):
        scale, sides = noise.uniform(1e-6, 1e-4), (16, 32, 64, 128, 256)
        tiles = [candidate(size, r, c, scale, ["tile_rows"]) for r in sides for c in sides]
        slow = candidate(size, 64, 64, 9 * scale, ["stages"])  # It must be left out.
        return {"name": "dot", "launches": 2, "candidates": [*tiles, slow]}

    kernels = [kernel(size) for size in range(512, 8192, 768)]
    (tmp_path / "table").write_text(json.dumps({"emulated": False, "kernels": kernels}))
    pairs = re.findall(r"(\w+): ([\d.]+)%? -> ([\d.]+)", fit(tmp_path / "table"))
    found = {name: (float(before), float(after)) for name, before, after in pairs}
    assert found["fetch"] == pytest.approx((4, 200), rel=0.03)
    assert found["wave"] == pytest.approx((100, 3000), rel=0.03)
    assert found["regret"][0] > 10
    assert found["regret"][1] < 0.2


@pytest.mark.parametrize(
    ("text", "message"),
    [("[1", "not a table"), ("[]", "not a table"), ('{"emulated": false, "kernels": []}', "tiles")],
)
def test_the_fit_refuses_what_it_cannot_use(tmp_path, text, message):
    (tmp_path / "table").write_text(text)
    assert message in fit(tmp_path / "table", status=1)
