"""A message names an option as its caller spells it."""

import io

import modelc
import numpy as np
import pytest
from programs import SUM_AND_DIFFERENCE, TINY_CNN, command, python

OPEN_SHAPE = """func.func @main(%x: tensor<?xf32> loc("x")) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}"""


def npy():
    file = io.BytesIO()
    np.save(file, np.zeros(2))
    return file.getvalue()


@pytest.mark.parametrize(
    ("model", "options", "flags", "error", "in_python", "in_the_command"),
    [
        (
            SUM_AND_DIFFERENCE,
            {"target": "tpu"},
            "--target tpu",
            modelc.UnsupportedError,
            "give dims={'n': N}, or give the inputs with `inputs`",
            "give --dim n=N, or give the inputs with --input",
        ),
        (
            OPEN_SHAPE.encode(),
            {"target": "tpu"},
            "--target tpu",
            modelc.UnsupportedError,
            "': (A, B, ...)}",
            "=AxBx...",
        ),
        (
            SUM_AND_DIFFERENCE,
            {"shapes": {"x": (2, 4)}},
            "--shape x=2x4",
            modelc.InputError,
            "but `shapes` gives",
            "but --shape gives",
        ),
        (
            SUM_AND_DIFFERENCE,
            {"threads": 0},
            "--threads 0",
            modelc.UsageError,
            "`threads` must be from 1 to 1024",
            "--threads must be from 1 to 1024",
        ),
        (
            SUM_AND_DIFFERENCE,
            {"emulate": True},
            "--emulate",
            modelc.UsageError,
            "`emulate` needs target='cuda'",
            "--emulate needs --target cuda",
        ),
        (
            SUM_AND_DIFFERENCE,
            {"variants": {"v": {}}},
            "--variant v",
            modelc.UsageError,
            "'v' needs `dims` or `shapes`",
            "v needs a --dim or a --shape",
        ),
        (npy(), {}, "", modelc.InputError, "give it with `inputs`", "give it with --input"),
    ],
    ids=["dims", "shapes", "wrong_shape", "threads", "emulate", "variants", "wrong_file"],
)
def test_python_and_the_command(tmp_path, model, options, flags, error, in_python, in_the_command):
    path = tmp_path / "model"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    with pytest.raises(error) as raised:
        modelc.compile(path, **options)
    assert in_python in str(raised.value)
    assert "--" not in str(raised.value).replace(str(path), "")
    assert in_the_command in command("run", path, *flags.split()).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"n": -1}}, "`dims` gives 'n' a negative size"),
        ({"dims": {"n": []}}, "`dims` gives 'n' no size"),
        ({"dims": {"n": 1.5}}, "`dims` takes whole numbers, but got a float"),
        ({"dims": {"n": 2**64}}, "more than 64 bits"),
        ({"shapes": {"a": (2, -3)}}, "`shapes` gives 'a' a negative size"),
        ({"variants": {"v": 2}}, "`variants` takes a dict"),
        ({"variants": {"v": {"threads": 2}}}, "no option 'threads'"),
        ({"variants": {"": {"dims": {"n": 1}}}}, "needs a name"),
        ({"target": 3}, "`target` takes text, but got a int"),
        ({"dump_ir": ""}, "`dump_ir` cannot take empty text"),
    ],
)
def test_a_wrong_value(options, message):
    with pytest.raises(modelc.UsageError, match=message):
        modelc.compile(SUM_AND_DIFFERENCE, **options)


def test_names_need_no_quoting():
    """Each of these would mean something else inside a flag."""
    variants = {"-a=1,2": {"dims": {"n": np.int64(1)}}, "--dim": {"dims": {"n": 2}}}
    model = modelc.compile(SUM_AND_DIFFERENCE, variants=variants)
    assert [variant.name for variant in model.variants] == list(variants)


def test_an_artifact_refuses_what_would_change_it():
    artifact = modelc.compile(TINY_CNN).to_bytes()
    with pytest.raises(modelc.UsageError, match="with target='cpu', so target='tpu' cannot"):
        modelc.compile(artifact, target="tpu")
    with pytest.raises(modelc.UsageError, match="so `dims` cannot"):
        modelc.compile(artifact, dims={"n": 1})


def test_a_device_advises_in_keywords():
    with pytest.raises(modelc.UnsupportedError, match="again with arch='x86-64-v3'"):
        modelc.compile(TINY_CNN, arch="aarch64")(np.zeros((1, 3, 32, 32), "f4"))


def test_profile_names_its_keywords(tmp_path):
    model = modelc.compile(TINY_CNN)
    with pytest.raises(modelc.UsageError, match="`runs` must be from 1"):
        model.profile(runs=0)
    with pytest.raises(modelc.UsageError, match="`report` and `trace` both name the same file"):
        model.profile(report=tmp_path / "out", trace=tmp_path / "out")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"MODELC_ARCH": "aarch64"}, "again with MODELC_ARCH=x86-64-v3"),
        ({"MODELC_TARGET": "cuda", "MODELC_PRECISION": "f8"}, "MODELC_PRECISION=f8: there is no"),
    ],
)
def test_jax_is_advised_in_variables(variables, message):
    assert (
        message
        in python("-c", "import jax; jax.devices()", JAX_PLATFORMS="modelc", **variables).stderr
    )
