"""Shape variants and --donate, through the command."""

import json
import subprocess
import sys

import big_weights
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import MODELC, assert_close, normal, parse, reference

TARGETS = [
    ["--target", "cpu"],
    ["--target", "tpu", "--precision", "f32"],
    ["--target", "cuda", "--emulate"],
]
MODEL = parse(
    """(float[batch, length, 64] x) => (float[] y) {
        flipped = Transpose (w1)
        hidden = MatMul (x, flipped)
        active = Relu (hidden)
        y = MatMul (active, w2)
    }""",
    w1=normal(200, 64, scale=0.1),
    w2=normal(200, 48, scale=0.1),
)
PHASES = ["--dim", "batch=1", "--variant", "prefill", "--dim", "length=16"]
PHASES += ["--variant", "decode", "--shape", "x=1x1x64"]
STEP = parse(
    "(float[4] state, float[4] x, float[2] z) => (float[4] next, float[4] y) "
    "{ next = Add (state, x) y = Mul (state, x) }"
)


def inspect(modelc, *arguments):
    return json.loads(modelc("inspect", *arguments, "--json").stdout)


@pytest.mark.parametrize("target", TARGETS)
def test_variants_share_their_weights_and_are_picked_by_the_inputs(modelc, target):
    path, compiling = modelc.save(MODEL), [flag for flag in target if flag != "--emulate"]
    modelc("compile", path, "--dim", "batch=1,2", "--dim", "length=1,2,40", *compiling, "-o", "all")
    one = inspect(modelc, path, "--shape", "x=2x40x64", *compiling)
    assert inspect(modelc, "all")["weights_bytes"] <= one["weights_bytes"] + 1024
    for shape in [(1, 1), (1, 2), (2, 1), (2, 40)]:
        inputs = [normal(*shape, 64)]
        assert_close(modelc.run("all", inputs, *target), reference(MODEL, inputs))
    refused = modelc("run", "all", *modelc.input_flags([normal(3, 1, 64)]), *target, status=1)
    assert "[3x1x64]" in refused.stderr
    assert "batch=2,length=40: x f32[2x40x64]" in refused.stderr
    timed = modelc("bench", "all", "--variant", "batch=2,length=1", "--runs=1", "--json", *target)
    assert json.loads(timed.stdout)["variant"] == "batch=2,length=1"
    profile = modelc("profile", "all", "--variant", "batch=2,length=1", "--runs=1", *target).stdout
    assert "_v3" in profile
    assert "_v0" not in profile


def test_named_variants(modelc):
    modelc("compile", modelc.save(MODEL), *PHASES, "-o", "both")
    variants = inspect(modelc, "both")["variants"]
    assert [(v["variant"], v["outputs"][0]["shape"]) for v in variants] == [
        ("prefill", [1, 16, 48]),
        ("decode", [1, 1, 48]),
    ]
    assert "variant decode\n" in modelc("inspect", "both").stdout
    assert "prefill" not in modelc("inspect", "both", "--variant", "decode").stdout
    assert "y: f32[1x1x48]" in modelc("run", "both", "--variant", "decode").stdout
    assert "the first, prefill" in modelc("run", "both").stderr
    assert "decode: x f32[1x1x64]" in modelc("run", "both", "--variant", "other", status=1).stderr


def test_a_model_with_variants_runs_and_is_checked(modelc):
    path, inputs = modelc.save(MODEL), [normal(1, 1, 64)]
    assert_close(modelc.run(path, inputs, *PHASES), reference(MODEL, inputs))
    assert modelc("check", path, *PHASES).stdout.count("y: matches") == 2
    picked = modelc("check", path, *PHASES, *modelc.input_flags(inputs)).stdout
    assert picked.startswith("variant decode\ny: matches")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--dim batch=1,1 --dim length=1", 1, "two variants are called 'batch=1'"),
        ("--dim batch=1, --dim length=1", 2, "cannot use 'batch=1,'"),
        ("--dim batch=1,2 --target tpu", 3, "variant batch=1: some sizes of the inputs are open"),
        ("--dim batch=1 --dim length=1 --variant a", 2, "needs a --dim or a --shape"),
        ("--dim batch=1 --variant a --dim length=2 --variant b --dim length=2", 1, "same input"),
    ],
)
def test_bad_variants(modelc, flags, status, message):
    assert message in modelc("inspect", modelc.save(MODEL), *flags.split(), status=status).stderr


def test_a_donated_input_is_read_before_it_is_overwritten(modelc):
    path, inputs = modelc.save(STEP), [normal(4), np.arange(4, dtype=np.float32), normal(2)]
    assert inspect(modelc, path, "--donate", "state=next")["inputs"][0]["donated_to"] == 0
    assert_close(modelc.run(path, inputs, "--donate", "state=next"), reference(STEP, inputs))


@pytest.mark.parametrize(
    ("donations", "status", "message"),
    [
        ("state", 2, "INPUT=OUTPUT"),
        ("past=next", 1, "there is no input 'past': the inputs are state, x, z"),
        ("state=present", 1, "there is no output 'present': the outputs are next, y"),
        ("z=y", 1, "the input is f32[2] and the output is f32[4]"),
        ("state=next x=next", 1, "input 'state' is donated to output 'next' already"),
        ("state=next state=y", 1, "input 'state' is donated to output 'next' already"),
    ],
)
def test_bad_donations(modelc, donations, status, message):
    flags = [f"--donate={donation}" for donation in donations.split()]
    assert message in modelc("inspect", modelc.save(STEP), *flags, status=status).stderr


@pytest.mark.parametrize("target", TARGETS)
def test_a_donated_cache_is_updated_in_place(modelc, target):
    graph = """(float[1, 2, 512, 8] cache, float[1, 2, 1, 8] row, int64[1] at)
        => (float[] updated, float[] y) {
        updated = TensorScatter (cache, row, at)
        y = Attention (row, updated, updated)
    }"""
    model = parse(graph, opset=24)
    path, inputs = modelc.save(model), [normal(1, 2, 512, 8), normal(1, 2, 1, 8), np.array([7])]
    flags = ["--donate", "cache=updated", *target]
    feeds = dict(zip(["cache", "row", "at"], inputs, strict=True))
    assert_close(modelc.run(path, inputs, *flags), ReferenceEvaluator(model).run(None, feeds))
    report = inspect(modelc, path, *(flag for flag in flags if flag != "--emulate"))
    assert report["arena_bytes"] < inputs[0].nbytes
    # A run skips this copy when it is given the same memory for both.
    copies = [(step["copy"], step["to"]) for step in report["steps"] if "copy" in step]
    assert copies == [("input 0", "output 0")]


def test_variants_take_the_memory_of_one(modelc):
    weights = normal(2048, 2048, scale=0.1)
    model = parse(
        """(float[batch, 2048] x) => (float[] y) {
            scaled = Mul (w, half)
            folded = Reshape (scaled, shape)
            y = MatMul (x, folded)
        }""",
        w=weights.reshape(-1),
        half=np.float32(0.5),
        shape=np.array(weights.shape),
    )

    def peak_bytes(sizes):
        command = [sys.executable, "-c", big_weights.MEASURE, MODELC, "compile", modelc.save(model)]
        command += ["--dim", f"batch={sizes}", "-o", "model.mcx"]
        return 1024 * int(subprocess.check_output(command, cwd=modelc.folder))

    one = peak_bytes("64")
    assert peak_bytes("64,65,66,67,68,69,70,71") < one + 3 * weights.nbytes
    for batch in (64, 71):
        inputs = [normal(batch, 2048)]
        assert_close(modelc.run("model.mcx", inputs), reference(model, inputs), atol=1e-4)
