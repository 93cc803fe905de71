"""Models whose dimensions stay open, their seeds, and replacing their weights."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import modelc
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import ACCUMULATE, SUM_AND_DIFFERENCE, normal, parse, run_script

W = normal(3, 5)
TWICE = parse(
    "(float[batch, ?, 3] x) => (float[] y) { both = Concat<axis = 1>(x, x) y = MatMul(both, w) }",
    w=W,
)
COUNT = parse(
    "(float[n] x, int64 stop) => (float[] y, int64[] z) { y = Neg(x) z = Range(zero, stop, one) }",
    zero=0,
    one=1,
)


@pytest.fixture(params=["cpu", "cuda"])
def where(request):
    return {"target": request.param, "emulate": request.param == "cuda"}


def twice(x, w=W):
    return np.concatenate([x, x], 1) @ w


def test_each_kind_of_call_takes_any_sizes(where):
    model = modelc.load(modelc.compile(TWICE, **where).to_bytes(), emulate=where["emulate"])
    assert model.inputs[0].shape == ("batch", "x_dim1", 3)
    assert str(model.outputs[0]) == "y: f32[batch, 2*x_dim1, 5]"
    for batch, length in (2, 7), (1, 1), (0, 4), (3, 0), (5, 33):
        x = normal(batch, length, 3)
        into = np.empty((batch, 2 * length, 5), "f4")
        model.run_into([into], x)
        for got in into, model(x=x)["y"], model.on_device(model.buffer(x))[0].numpy():
            assert_allclose(got, twice(x), atol=1e-5, strict=True)


def test_threads_run_different_sizes_at_once():
    model, xs = modelc.compile(TWICE), [normal(2, length, 3) for length in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(xs, pool.map(model, xs), strict=True):
            assert_allclose(y, twice(x), atol=1e-5)


def test_the_cache_tells_apart_the_sizes_of_two_processes(cache):
    for name in "rows", "columns", "rows":
        shown = run_script(f"""
            import modelc
            from programs import parse
            model = parse("(float[{name}] x) => (float[] y) {{ y = Neg(x) }}")
            print(modelc.compile(model).inputs[0])
        """)
        assert shown == f"x: f32[{name}]\n"
    assert len(list(cache.glob("*.mcx"))) == 2


def test_shapes_that_do_not_fit():
    model, x = modelc.compile(SUM_AND_DIFFERENCE), normal(2, 3)
    with pytest.raises(modelc.InputError, match=r"'y' is f32\[n, 3\], but the array is f32\[2x4\]"):
        model(x, normal(2, 4))
    for call in model, model.on_device:
        with pytest.raises(modelc.InputError, match=r"input 'y'.*n is 2"):
            call(x, normal(5, 3))
    with pytest.raises(modelc.InputError, match=r"output 'sum' is f32\[2x3\], but"):
        model.run_into([normal(3, 3), normal(2, 3)], x, x)
    assert_array_equal(model(x, x)[0], 2 * x)


def test_given_sizes_still_fix_and_are_preferred():
    assert modelc.compile(TWICE, [normal(2, 4, 3)]).inputs[0].shape == (2, 4, 3)
    variants = {"any": {"dims": {"batch": 1}}, "short": {"dims": {"batch": 1, "x_dim1": 2}}}
    model = modelc.compile(TWICE, variants=variants)
    assert [each.inputs[0].shape for each in model.variants] == [(1, "x_dim1", 3), (1, 2, 3)]
    for length, suffix in (3, "_v0"), (2, "_v1"), (4, "_v0"):
        x = normal(1, length, 3)
        assert_allclose(model(x)[0], twice(x), atol=1e-5)
        assert any(kernel.name.endswith(suffix) for kernel in model.profile([x], runs=1).kernels)
    with pytest.raises(modelc.UsageError, match="needs `inputs`"):
        model.profile()


def test_an_output_whose_size_depends_on_data(where):
    model, x = modelc.compile(COUNT, **where), normal(3)
    assert [port.depends_on_data for port in model.outputs] == [False, True]
    results = {stop: model(x, stop) for stop in (4, 0, 300)}
    for stop, (y, z) in results.items():
        assert_array_equal(y, -x)
        for got in z, model(model.buffer(x), stop)[1], model.on_device(x, stop)[1].numpy():
            assert_array_equal(got, np.arange(stop), strict=True)
    with pytest.raises(modelc.UsageError, match="depends on data"):
        model.run_into([x.copy(), np.arange(4)], x, 4)


def test_an_open_input_is_donated(where):
    model = modelc.compile(ACCUMULATE, donate={"state": "next"}, **where)
    for x in normal(5), normal(70):
        first = model.buffer(x)
        (state,) = model.on_device(first, x)
        assert first.closed
        assert_array_equal(state.numpy(), 2 * x)


def test_the_seed_decides_the_random_numbers():
    noise, x = parse("(float[n] x) => (float[n] y) { y = RandomNormalLike(x) }"), normal(9)
    model = modelc.compile(noise, seed=2**64 - 1)
    (first,) = model(x)
    assert_array_equal(model(x)[0], first)
    model.seed = 1
    assert not np.any(model(x)[0] == first)
    assert_array_equal(modelc.load(model.to_bytes(), seed=1)(x)[0], model(x)[0])
    with pytest.raises(modelc.UsageError, match="`seed` must be from 0"):
        model.seed = -1


def test_weights_are_replaced_when_loading(tmp_path):
    new, x, path = normal(3, 5, seed=1), normal(2, 4, 3), tmp_path / "new.safetensors"
    header = json.dumps({"w": {"dtype": "F32", "shape": [3, 5], "data_offsets": [0, 60]}})
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + new.tobytes())
    model = modelc.compile(TWICE)
    assert model.weights == (modelc.Weight("w", np.dtype("f4"), (3, 5), None),)
    for tuned in modelc.load(model.to_bytes(), weights=path), modelc.compile(TWICE, weights=path):
        assert_allclose(modelc.load(tuned.to_bytes())(x)[0], twice(x, new), atol=1e-5)
    assert_allclose(modelc.compile(TWICE)(x)[0], twice(x), atol=1e-5)  # The cache has the old ones.
    with pytest.raises(modelc.FileError, match="absent"):
        modelc.load(model.to_bytes(), weights=tmp_path / "absent")
