"""Each command, on a model and on an artifact whose dimensions are open."""

import json

import numpy as np
import pytest
from support import TARGETS, UNSUPPORTED, assert_close, normal, parse, reference

MODEL = parse(
    """(float[batch, ?, 6] x, float[batch, 1, 1] scale, int64 stop) => (float[] y, int64[] z) {
        both = Concat<axis = 1>(x, x)
        hidden = MatMul(both, w)
        shares = Softmax(hidden)
        y = Mul(shares, scale)
        z = Range(zero, stop, one)
    }""",
    w=normal(6, 5),
    zero=0,
    one=1,
)
SIZES = "--dim=batch=3", "--dim=x_dim1=7"


@pytest.fixture
def artifact(modelc):
    modelc("compile", modelc.save(MODEL), "-o", "model.mcx")
    return "model.mcx"


def report(modelc, *arguments):
    return json.loads(modelc(*arguments, "--json").stdout)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_one_artifact_runs_and_is_timed_at_any_sizes(modelc, target):
    modelc("compile", modelc.save(MODEL), f"--target={target}", "-o", "model.mcx")
    for batch, length, stop in (2, 5, 3), (1, 1, 0), (3, 40, 70):
        inputs = [normal(batch, length, 6), normal(batch, 1, 1), np.array(stop)]
        assert_close(modelc.run("model.mcx", inputs, *TARGETS[target]), reference(MODEL, inputs))
    flags = "--runs=2", *TARGETS[target]
    small = report(modelc, "bench", "model.mcx", *SIZES, *flags)
    large = report(modelc, "bench", "model.mcx", "--shape=x=3x70x6", *flags)
    assert small["arena_bytes"] < large["arena_bytes"]
    files = "-o", "report.html", "--trace=trace.json"
    assert "hidden" in modelc("profile", "model.mcx", *SIZES, *flags, *files).stdout
    assert json.loads((modelc.folder / "trace.json").read_text())["traceEvents"]


def test_inspect_names_the_dimensions_or_takes_their_sizes(modelc, artifact):
    text = modelc("inspect", artifact).stdout
    assert "input   x: f32[batch, x_dim1, 6]" in text
    assert "output  y: f32[batch, 2*x_dim1, 5]" in text
    assert "whose size depends on data" in text
    y, z = report(modelc, "inspect", artifact)["outputs"]
    assert (y["shape"], z["depends_on_data"]) == (["batch", "2*x_dim1", 5], True)
    sized = report(modelc, "inspect", artifact, *SIZES)
    assert sized["outputs"][0]["shape"] == [3, 14, 5]
    assert sum(kernel["flops"] for kernel in sized["kernels"]) == 2 * 3 * 14 * 6 * 5
    partly = report(modelc, "inspect", "model.onnx", "--dim=batch=2")
    assert partly["inputs"][0]["shape"] == [2, "x_dim1", 6]


def test_check_compares_sizes_that_depend_on_data(modelc):
    assert modelc("check", modelc.save(MODEL), *SIZES).stdout.count("matches") == 2


def test_errors_say_what_to_give(modelc, artifact):
    np.save(modelc.folder / "x.npy", normal(2, 4, 6))
    for arguments, status, message in [
        ("run model.mcx", 1, "give --dim batch=N --dim x_dim1=N"),
        ("bench model.mcx --dim batch=2", 1, "give --dim x_dim1=N"),
        ("run model.mcx --dim rows=2", 1, "the named dimensions are batch, x_dim1"),
        ("run model.mcx --dim batch=1,2", 2, "takes one size"),
        ("run model.mcx --dim batch=3 --input x.npy", 1, "with batch = 3, but x.npy gives"),
        ("run model.mcx --input x.npy", 1, "input 'scale' is f32[2x1x1], but no --input"),
        ("compile model.onnx --target tpu -o new", UNSUPPORTED, "--dim batch=N --shape x=AxB"),
        ("sweep model.onnx --dim batch=1", UNSUPPORTED, "give --shape x=AxB"),
    ]:
        assert message in modelc(*arguments.split(), status=status).stderr, arguments


def test_the_seed_decides_the_random_numbers(modelc):
    path = modelc.save(parse("(float[n] x) => (float[n] y) { y = RandomUniformLike(x) }"))
    flags = [], ["--seed=0"], [f"--seed={2**64 - 1}"]
    usual, zero, other = (modelc.run(path, [normal(9)], *each)[0] for each in flags)
    assert np.array_equal(usual, zero)
    assert not np.any(usual == other)
    assert "matches" in modelc("check", path, "--dim=n=9", "--seed=5").stdout
    assert "cannot use '-1'" in modelc("run", path, "--seed=-1", status=2).stderr
