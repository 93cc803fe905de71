"""--weights: an artifact with replaced weights equals one that was compiled with them."""

import json
from pathlib import Path

import numpy as np
import pytest
from oversized import safetensors
from support import TARGETS, assert_close, normal, parse, reference

STORED = Path("tests/end_to_end/testdata").absolute()
TYPES = {"float32": "F32", "float16": "F16", "int64": "I64"}

# Each weight is moved, sliced, converted or packed in a way of its own, and `tied` in two.
LAYERS = """(float[n, 3, 6, 6] x, int64[5] ids) => (float[] y, float[] z) {
    features = Conv(x, filters, bias)
    flat = Flatten(features)
    hidden = Gemm<transB = 1>(flat, matrix, offsets)
    wide = Cast<to = 1>(narrow)
    turned = Transpose<perm = [2, 0, 1]>(wide)
    left, right = Split<axis = 0>(turned)
    gate = MatMul(hidden, left)
    value = MatMul(hidden, right)
    y = Mul(gate, value)
    rows = Gather(tied, ids)
    back = Transpose(tied)
    z = MatMul(rows, back)
}"""
SHAPES = {
    "filters": (5, 3, 3, 3),
    "bias": (5,),
    "matrix": (19, 80),
    "offsets": (19,),
    "narrow": (19, 7, 2),
    "tied": (37, 9),
}


def drawn(seed):
    random = np.random.default_rng(seed)
    return {
        name: random.normal(0, 0.2, shape).astype("f2" if name == "narrow" else "f4")
        for name, shape in SHAPES.items()
    }


def file_of(modelc, **arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": TYPES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": offsets,
        }
        data += array.tobytes()
    return modelc.write(safetensors(json.dumps(header), data), "new.safetensors")


def refusals(modelc, artifact):
    weights = json.loads(modelc("inspect", artifact, "--json").stdout)["weights"]
    return {w["name"]: w["not_replaceable_because"] for w in weights if not w["replaceable"]}


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--dim=n=1,20", "--precision=bf16"],
        ["--dim=n=20", "--target=cuda", "--precision=bf16"],
        ["--dim=n=2", "--target=tpu"],
    ],
    ids=" ".join,
)
def test_the_artifact_is_the_one_that_the_compiler_would_make(modelc, flags):
    for name, seed in ("old.mcx", 0), ("wanted.mcx", 1):
        modelc("compile", modelc.save(parse(LAYERS, **drawn(seed))), *flags, "-o", name)
    assert refusals(modelc, "old.mcx") == {}
    modelc("compile", "old.mcx", "--weights", file_of(modelc, **drawn(1)), "-o", "got.mcx")
    assert (modelc.folder / "got.mcx").read_bytes() == (modelc.folder / "wanted.mcx").read_bytes()


@pytest.mark.parametrize("target", TARGETS)
def test_a_run_with_some_weights_replaced(modelc, target):
    inputs, some = [normal(2, 3, 6, 6), np.arange(5)], {"tied": drawn(1)["tied"]}
    flags = "--weights", file_of(modelc, **some), *TARGETS[target]
    got = modelc.run(modelc.save(parse(LAYERS, **drawn(0))), inputs, *flags)
    assert_close(got, reference(parse(LAYERS, **drawn(0) | some), inputs))


FOLDING = """(float[1, 3, 6, 6] x) => (float[] y) {
    features = Conv(x, filters)
    scaled = Mul(features, scale)
    flat = Reshape(scaled, shape)
    first = MatMul(flat, twin)
    squared = Mul(flat, flat)
    second = MatMul(squared, other_twin)
    both = Add(first, second)
    shifted = Add(both, even)
    once = Mul(shifted, also_summed)
    total = ReduceSum(also_summed)
    more = Add(once, total)
    y = MatMul(more, free)
}"""
FOLDED = {
    "filters": normal(5, 3, 3, 3),
    "scale": normal(5, 1, 1),
    "shape": np.array([1, 80]),
    "twin": normal(80, 4),
    "other_twin": normal(80, 4),
    "even": np.ones(4, "f4"),
    "also_summed": normal(4),
    "free": normal(4, 3),
}


@pytest.fixture
def folded(modelc):
    modelc("compile", modelc.save(parse(FOLDING, **FOLDED)), "-o", "model.mcx")
    return "model.mcx"


def test_inspect_says_which_cannot_be_replaced(modelc, folded):
    wanted = {
        "filters": "folded",
        "scale": "folded",
        "shape": "list of integers",
        "twin": "same values as 'other_twin'",
        "other_twin": "same values as 'twin'",
        "even": "no two different elements",
        "also_summed": "folded",
    }
    reasons = refusals(modelc, folded)
    assert reasons.keys() == wanted.keys()
    assert all(wanted[name] in reason for name, reason in reasons.items()), reasons
    text = modelc("inspect", folded).stdout
    assert "8 named weights, of which --weights can replace 1" in text
    assert "scale: f32[5x1x1], cannot be replaced because its values were folded" in text


def test_a_weight_that_cannot_be_replaced_may_be_given_unchanged(modelc, folded):
    new, x = FOLDED | {"free": 1 - FOLDED["free"]}, normal(1, 3, 6, 6, scale=0.1)
    got = modelc.run(folded, [x], "--weights", file_of(modelc, **new))
    assert_close(got, reference(parse(FOLDING, **new), [x]), atol=1e-3)


def test_the_error_lists_all_that_does_not_fit(modelc, folded):
    wrong = {
        "nobody": normal(1),
        "free": normal(3, 4),
        "even": np.ones(4, "f2"),
        "twin": 2 * FOLDED["twin"],
    }
    flags = "--weights", file_of(modelc, **wrong), "-o", "new.mcx"
    error = modelc("compile", folded, *flags, status=1).stderr
    assert "new.safetensors: 4 of its tensors do not fit" in error
    assert "no weight 'nobody'" in error
    assert "'free' is f32[4x3], but the file gives f32[3x4]" in error
    assert "'even' is f32[4], but the file gives f16[4]" in error
    assert "'twin' cannot be replaced, because" in error
    assert not (modelc.folder / "new.mcx").exists()


def test_wrong_files(modelc, folded):
    new = file_of(modelc, free=FOLDED["free"])
    assert "is no .safetensors" in modelc("run", folded, "--weights=model.onnx", status=1).stderr
    assert "absent" in modelc("run", folded, "--weights=absent", status=1).stderr
    assert "overwrite" in modelc("compile", folded, "--weights", new, "-o", new, status=2).stderr
    stored = STORED / "layer.v2.cpu.mcx"
    assert "names no weights" in modelc("run", stored, "--weights", new, status=1).stderr
