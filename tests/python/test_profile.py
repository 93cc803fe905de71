"""Model.profile, against the command."""

import json

import modelc
import pytest
from programs import SUM_AND_DIFFERENCE, TINY_CNN, command, normal


def test_on_tpu_it_is_the_commands_profile(tmp_path):
    report, trace = tmp_path / "report.html", tmp_path / "trace.json"
    profile = modelc.compile(TINY_CNN, target="tpu").profile(report=report, trace=trace)
    written = report.read_text(), trace.read_text()
    done = command("profile", TINY_CNN, "--target=tpu", "-o", report, "--trace", trace)
    assert (str(profile), *written) == (done.stdout, report.read_text(), trace.read_text())
    bench = json.loads(command("bench", TINY_CNN, "--target=tpu", "--json").stdout)
    assert profile.cycles == bench["simulated_cycles"] == sum(k.cycles for k in profile.kernels)
    assert profile.seconds == pytest.approx(bench["simulated_ms"] / 1e3)


def test_on_the_cpu_figures_are_for_one_run():
    profile = modelc.compile(TINY_CNN).profile([normal(1, 3, 32, 32)], runs=4)
    (conv,) = [kernel for kernel in profile.kernels if kernel.name.startswith("conv")]
    assert (conv.launches, conv.flops, conv.cycles) == (1, 2 * 32 * 32 * 32 * 27, None)
    assert "conv" in conv.nodes
    assert profile.cycles is None
    assert profile.seconds == pytest.approx(sum(kernel.seconds for kernel in profile.kernels))


def test_the_inputs_pick_the_variant_and_stay_as_they_are():
    options = {"dims": {"n": [1, 4096]}, "donate": {"x": "sum"}, "target": "tpu"}
    model, x = modelc.compile(SUM_AND_DIFFERENCE, **options), normal(4096, 3)
    assert model.profile({"x": x, "y": x}).cycles > model.profile().cycles
    assert (x == normal(4096, 3)).all()


def test_it_overwrites_nothing_by_mistake(tmp_path):
    path = tmp_path / "model.mcx"
    modelc.compile(TINY_CNN).save(path)
    with pytest.raises(modelc.UsageError, match="would overwrite the model"):
        modelc.load(path).profile(report=path)
    with pytest.raises(modelc.UsageError, match="its own file"):
        modelc.load(path).profile(report=tmp_path / "a", trace=tmp_path / "a")
