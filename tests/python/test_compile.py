"""modelc.compile and modelc.load: each kind of source, the options, the cache and the errors."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import modelc
import numpy as np
import onnx
import onnx.reference
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import (
    ACCUMULATE,
    SUM_AND_DIFFERENCE,
    TINY_CNN,
    command,
    identity,
    normal,
    parse,
)

IMAGE = normal(1, 3, 32, 32)
RESHAPE = parse("(float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")


def scaled(factors):
    return parse("(float[100] x) => (float[100] y) { y = Mul(x, w) }", w=factors)


@pytest.mark.parametrize(
    "read",
    [
        str,
        Path,
        onnx.load,
        lambda p: Path(p).read_bytes(),
        lambda p: bytearray(Path(p).read_bytes()),
    ],
)
def test_each_form_of_an_onnx_model(read):
    wanted = onnx.reference.ReferenceEvaluator(TINY_CNN).run(None, {"image": IMAGE})
    assert_allclose(modelc.compile(read(TINY_CNN))(IMAGE), wanted, rtol=1e-4)


def test_the_signature():
    model = modelc.compile(SUM_AND_DIFFERENCE, dims={"n": 2}, target="tpu", arch="v4")
    assert (model.target, model.arch, model.precision) == ("tpu", "v4", "bf16")
    assert model.inputs == tuple(modelc.Port(name, np.dtype("f4"), (2, 3)) for name in "xy")
    assert "(x: f32[2x3], y: f32[2x3]) -> (sum: f32[2x3], difference: f32[2x3])" in repr(model)


@pytest.mark.parametrize("options", [{}, {"winograd": False}, {"winograd": True}])
def test_a_nan_leaves_its_window_only_with_winograd(options):
    graph = "(float[1,64,32,32] x) => (float[1,64,30,30] y) { y = Conv(x, w) }"
    model = modelc.compile(parse(graph, w=normal(64, 64, 3, 3)), arch="x86-64-v3", **options)
    image = normal(1, 64, 32, 32)
    image[0, 0, 10, 10] = np.nan
    assert (np.isnan(model(image)[0]).sum() > 64 * 9) == options.get("winograd", False)


@pytest.mark.parametrize("platforms", [["tpu"], ["cpu"], ["cpu", "tpu"]])
def test_a_jax_export_takes_every_leaf(platforms):
    def function(params, unused, x):
        return {"y": jnp.tanh(x @ params["w"] + params["b"])}

    arguments = {"w": normal(3, 4), "b": normal(4)}, np.int32(1), normal(2, 3)
    model = modelc.compile(jax.export.export(jax.jit(function), platforms=platforms)(*arguments))
    assert_allclose(model(*jax.tree.leaves(arguments))[0], function(*arguments)["y"], atol=1e-6)


def test_a_jax_export_keeps_its_64_bits_outside_that_mode():
    x = np.int64([2**32 + 7])
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(lambda x, unused: x + 1))(x, x)
    assert modelc.compile(exported)(x, x)[0].tolist() == [2**32 + 8]


def test_a_jax_export_with_a_symbolic_shape():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3"), np.float32)
    exported = jax.export.export(jax.jit(lambda x, unused: x.sum(0)))(spec, spec)
    x = normal(5, 3)
    assert_allclose(modelc.compile(exported, [x, x])(x, x)[0], x.sum(0), rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"dims": {"n": np.int64(2)}},
        {"shapes": {"y": (2, 3)}},
        {"inputs": [normal(2, 3)]},
        {"inputs": {"y": jnp.ones((2, 3))}},
    ],
)
def test_ways_to_fix_shapes(options):
    assert modelc.compile(SUM_AND_DIFFERENCE, **options).outputs[0].shape == (2, 3)


def test_inputs_pick_a_variant(where):
    variants = {"few": {"dims": {"n": [1, 2]}}, "many": {"shapes": {"x": [5, 3]}}}
    model = modelc.compile(SUM_AND_DIFFERENCE, variants=variants, **where)
    assert [variant.name for variant in model.variants] == ["few,n=1", "few,n=2", "many"]
    for rows in 5, 1, 2, 5:
        x = normal(rows, 3)
        assert_array_equal(model(x, x)["sum"], 2 * x)
        assert_array_equal(model.on_device(x, x)["sum"].numpy(), 2 * x)
    with pytest.raises(modelc.InputError, match=r"in many, input 'x' is f32\[5x3\], but .*\[3x3\]"):
        model(normal(3, 3), normal(3, 3))


def test_saving_and_loading(tmp_path, where):
    model, path = modelc.compile(TINY_CNN, **where), tmp_path / "caf\udce9.mcx"
    model.save(path)
    assert path.read_bytes() == model.to_bytes()
    for source in path, model.to_bytes():
        assert_array_equal(modelc.load(source, emulate=where["emulate"])(IMAGE), model(IMAGE))
    assert command("inspect", path).returncode == 0


def test_a_model_for_another_machine_compiles_and_saves(tmp_path):
    model = modelc.compile(TINY_CNN, target="cuda")
    model.save(tmp_path / "gpu.mcx")
    for _ in range(2):
        with pytest.raises(modelc.UnsupportedError, match="emulate"):
            model(IMAGE)
    assert modelc.load(tmp_path / "gpu.mcx", emulate=True)(IMAGE)[0].shape == (1, 10)


def test_variables_give_the_default_target(monkeypatch):
    monkeypatch.setenv("MODELC_TARGET", "tpu")
    monkeypatch.setenv("MODELC_ARCH", "v3")
    assert modelc.compile(identity("f32")).arch == "v3"
    assert modelc.compile(identity("f32"), target="cpu").target == "cpu"


def test_dumping_skips_the_cache(tmp_path):
    modelc.compile(TINY_CNN)
    modelc.compile(TINY_CNN, dump_ir=tmp_path / "ir")
    assert (tmp_path / "ir/0-imported.mlir").exists()


def test_threads_compile_at_once():
    def check(seed):
        factors = normal(100, seed=seed)
        assert_array_equal(modelc.compile(scaled(factors))(np.ones(100, "f4"))[0], factors)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [0, 1, 2, 3] * 3))


def test_the_cache_serves_other_examples_of_one_shape(cache):
    for seed in range(3):
        modelc.compile(ACCUMULATE, [normal(4, seed=seed)])
    assert len(list(cache.glob("*.mcx"))) == 1


def test_external_data_is_found_beside_the_model_and_is_part_of_the_key(tmp_path):
    path, ones = tmp_path / "model.onnx", np.ones(100, "f4")
    onnx.save(scaled(ones), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    for factors in ones, normal(100):
        (tmp_path / "w.bin").write_bytes(factors.tobytes())
        assert_array_equal(modelc.compile(path)(ones)[0], factors)
    with pytest.raises(modelc.Error, match="by its path"):
        modelc.compile(path.read_bytes())


def test_the_cache_tells_apart_all_that_decides_the_code(cache):
    factors, x = normal(100), normal(6)
    for last in 1, 2:
        factors[-1] = last
        assert modelc.compile(scaled(factors))(np.ones(100, "f4"))[0][-1] == last
    for shape in [2, 3], [3, 2]:
        assert modelc.compile(RESHAPE, [x, shape])(x, shape)[0].shape == tuple(shape)
    for donate in {}, {"state": "next"}:
        model = modelc.compile(ACCUMULATE, [x], donate=donate)
        assert model.inputs[0].donated_to == (0 if donate else None)
    for name in "ab":
        model = modelc.compile(ACCUMULATE, variants={name: {"dims": {"n": 6}}})
        assert model.variants[0].name == name
    assert modelc.compile(ACCUMULATE, [x], target="tpu").target == "tpu"
    assert len(list(cache.glob("*.mcx"))) == 9


@pytest.mark.parametrize(
    ("model", "options", "error", "status"),
    [
        (b"\x00\xffrubbish", {}, modelc.InputError, 1),
        (b"", {}, modelc.InputError, 1),
        (None, {}, modelc.FileError, 1),
        (SUM_AND_DIFFERENCE, {"target": "fpga"}, modelc.UsageError, 2),
        (SUM_AND_DIFFERENCE, {"precision": "f8"}, modelc.UsageError, 2),
        (identity("f8E5M2").encode(), {}, modelc.UnsupportedError, 3),
    ],
)
def test_errors_have_the_commands_messages(tmp_path, model, options, error, status):
    path = tmp_path / "model"
    if model is not None:
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    with pytest.raises(error) as raised:
        modelc.compile(path, **options)
    done = command("run", path, *(f"--{k}={v}" for k, v in options.items()))
    assert (done.returncode, done.stderr) == (status, f"modelc: {raised.value}\n")
    assert type(pickle.loads(pickle.dumps(raised.value))) is error


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: modelc.compile(3), modelc.UsageError, "cannot compile a int"),
        (lambda: modelc.compile(b""), modelc.InputError, "empty"),
        (lambda: modelc.compile(TINY_CNN, dim={}), modelc.UsageError, "no option 'dim'"),
        (lambda: modelc.compile(TINY_CNN, dims=[1]), modelc.UsageError, "must be a dict"),
        (lambda: modelc.compile(TINY_CNN, IMAGE), modelc.UsageError, "a list or a dict"),
        (lambda: modelc.compile(TINY_CNN, [normal(2)]), modelc.InputError, r"gives f32\[2\]"),
        (lambda: modelc.compile(TINY_CNN, [["a"]]), modelc.InputError, "element type"),
        (lambda: modelc.compile(TINY_CNN, emulate=True), modelc.UsageError, "needs target='cuda'"),
        (lambda: modelc.compile(TINY_CNN + "\0.txt"), modelc.UsageError, "null character"),
        (lambda: modelc.compile(TINY_CNN).save("/no/such/folder"), modelc.FileError, "No such"),
        (lambda: modelc.load(TINY_CNN), modelc.ArtifactError, "tiny_cnn.onnx"),
        (lambda: modelc.load(b""), modelc.ArtifactError, "artifact"),
        (lambda: modelc.load(modelc.compile(TINY_CNN).to_bytes()[:-1]), modelc.ArtifactError, "."),
    ],
)
def test_misuse(call, error, text):
    with pytest.raises(error, match=text):
        call()
