"""Calling a model on the host's arrays."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import ml_dtypes
import modelc
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import (
    ACCUMULATE,
    LOOKUP,
    SUM_AND_DIFFERENCE,
    TINY_CNN,
    Foreign,
    identity,
    normal,
    parse,
)

X, Y = normal(2, 3), normal(2, 3, seed=1)
TYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{"i1": bool, "bf16": ml_dtypes.bfloat16, "complex<f32>": "c8", "complex<f64>": "c16"},
}

# Counts up to its input.
WAIT = """
func.func @main(%flag: tensor<i32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %count = stablehlo.while(%i = %zero) : tensor<i32> cond {
    %more = stablehlo.compare LT, %i, %flag : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  return %count : tensor<i32>
}"""


@pytest.fixture
def model():
    return modelc.compile(SUM_AND_DIFFERENCE, [X])


def test_by_position_and_by_name(where):
    model = modelc.compile(SUM_AND_DIFFERENCE, [X], **where)
    for outputs in model(X, Y), model(y=Y, x=X), model(Y, x=X):
        assert_array_equal(outputs, [X + Y, X - Y])
        assert outputs["difference"] is outputs[1] is outputs[-1:][0]


@pytest.mark.parametrize(("element", "dtype"), TYPES.items())
def test_every_element_type(element, dtype):
    model, x = modelc.compile(identity(f"3x{element}")), np.arange(6).astype(dtype)[::2]
    with model.buffer(x) as buffer:
        for given in x, x.copy(), buffer, Foreign(buffer):
            (y,) = model(given)
            assert y.dtype == dtype
            assert_array_equal(y, x)


def test_jax_arrays_in_bfloat16():
    x = jnp.array([1.5, -2, 3], jnp.bfloat16)
    model = modelc.compile(identity("3xbf16"))
    assert_array_equal(model(x)[0], x)
    assert_array_equal(jnp.from_dlpack(model.on_device(x)[0]), x)


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
@pytest.mark.parametrize(
    "x",
    [
        normal(3, 2).T,
        normal(4, 9)[1::2, ::3],
        normal(2, 3)[::-1, ::-1],
        np.broadcast_to(normal(3), (2, 3)),
        np.frombuffer(X.tobytes(), "f4").reshape(2, 3),
        np.frombuffer(b"x" + X.tobytes(), "f4", offset=1).reshape(2, 3),
    ],
)
def test_any_strides(model, wrap, x):
    assert_array_equal(model(wrap(x), Y)[0], x + Y)


def test_other_byte_orders_and_fields_of_records(model):
    records = np.zeros((2, 3), [("tag", "u1"), ("value", "f4")])
    records["value"] = Y
    assert_array_equal(model(X.astype(">f4"), records["value"])[0], X + Y)


def test_empty_arrays(where):
    model, x = modelc.compile(SUM_AND_DIFFERENCE, dims={"n": 0}, **where), normal(0, 3)
    assert model(x, Foreign(x))[0].shape == (0, 3)
    assert model.on_device(x, model.buffer(x))[0].numpy().shape == (0, 3)


def test_pythons_numbers_take_the_inputs_type_if_they_fit():
    assert modelc.compile(identity("f32"))(0.1)[0] == np.float32(0.1)
    model = modelc.compile(identity("2xi8"))
    assert_array_equal(model([1, -128])[0], [1, -128])
    for wrong in [1, 128], [1, 0.5], [1, 1j], [1, None], [1, [2]]:
        with pytest.raises(modelc.InputError, match="input"):
            model(wrong)


def test_pythons_numbers_are_never_narrowed():
    assert modelc.compile(identity("2xui64"))([2**63 + 1, 1])[0].tolist() == [2**63 + 1, 1]
    integers, floats = modelc.compile(identity("2xi64")), modelc.compile(identity("2xf32"))
    assert integers([2**53 + 1, 1.0])[0].tolist() == [2**53 + 1, 1]
    assert floats([-np.inf, 1e38])[0].tolist() == [-np.inf, np.float32(1e38)]
    for wrong in [2**63, 1], [2.0**63, 1], [2**64 + 7, 1], [np.nan, 1]:
        with pytest.raises(modelc.InputError, match="input"):
            integers(wrong)
    with pytest.raises(modelc.InputError, match="input"):
        floats([1e300, 1])


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
def test_dense_arrays_are_not_copied(wrap):
    state, x = np.zeros(1 << 20, "f4"), np.ones(1 << 20, "f4")
    model = modelc.compile(ACCUMULATE, [x], donate={"state": "next"})
    tracemalloc.start()
    for _ in range(3):
        model.run_into([wrap(state)], wrap(state), wrap(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(state, 3)
    assert max(peak, model.memory.peak_bytes) < x.nbytes / 10


def test_a_call_leaves_a_donated_array_alone(where):
    state = normal(4)
    model = modelc.compile(ACCUMULATE, [state], donate={"state": "next"}, **where)
    assert_array_equal(model(state, state)[0], 2 * normal(4))
    assert_array_equal(model.on_device(state, state)[0], 2 * normal(4))
    assert_array_equal(state, normal(4))


def test_outputs_by_name(where):
    model = modelc.compile(SUM_AND_DIFFERENCE, [X], **where)
    total, difference = np.empty_like(X), model.buffer(X)
    model.run_into({"difference": difference, "sum": total}, X, y=Y)
    assert_array_equal([total, difference.numpy()], [X + Y, X - Y])


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (X, "overlaps"),
        (normal(3, 2).T, "row-major"),
        (X.tolist(), "writable"),
        (np.frombuffer(X.tobytes(), "f4").reshape(2, 3), "writable"),
        (Foreign(np.frombuffer(X.tobytes(), "f4").reshape(2, 3)), "writable"),
        (normal(3, 2), r"output 'sum' is f32\[2x3\], but the array is f32\[3x2\]"),
    ],
)
def test_unfit_outputs(model, output, text):
    with pytest.raises(modelc.InputError, match=text):
        model.run_into([output, np.empty_like(X)], X, Y)


@pytest.mark.parametrize(
    ("values", "named", "text"),
    [
        ([X], {}, r"has 2 input\(s\), but 1 were given: 'y' is missing"),
        ([X, X], {"x": X}, r"has 2 input\(s\), but 3 were given"),
        ([X], {"z": X}, "there is no input 'z': the inputs are x, y"),
        ([X, X.T], {}, r"input 'y' is f32\[2x3\], but the array is f32\[3x2\]"),
        ([X, X.astype("f8")], {}, r"the array is f64\[2x3\]"),
        ([X, None], {}, r"the array is object\[\]"),
        ([X, jnp.zeros((2, 3), jnp.float8_e5m2)], {}, "input 'y'"),
    ],
)
def test_unfit_inputs(model, values, named, text):
    with pytest.raises(modelc.InputError, match=text):
        model(*values, **named)


def test_an_output_whose_size_depends_on_data(where):
    nonzero = parse("(float[2, 3] x) => (int64[2, ?] at) { at = NonZero(x) }")
    model = modelc.compile(nonzero, **where)
    assert list(map(str, model.outputs)) == ["at: at most i64[2x6]"]
    for x in np.maximum(X, 0), 0 * X:
        for (at,) in model(x), model.on_device(x):
            assert_array_equal(at, np.array(np.nonzero(x)), strict=True)
    (at,) = model.on_device(np.eye(2, 3, dtype="f4"))
    assert_array_equal(modelc.compile(identity("2x2xi64"), **where)(at)[0], [[0, 1], [0, 1]])
    with pytest.raises(modelc.UsageError, match="depends on data"):
        model.run_into([np.empty((2, 6), "i8")], X)


def test_a_rejected_run_leaves_the_model_usable(where):
    model, table = modelc.compile(LOOKUP, **where), normal(4)
    with pytest.raises(modelc.RejectedError, match="range"):
        model(table, [0, 4])
    assert_array_equal(model(table, [3, 0])[0], table[[3, 0]])


def test_other_threads_work_during_a_run_which_reads_the_array_itself():
    model, limit = modelc.compile(WAIT), np.array(2**31 - 1, "i4")
    runner = ThreadPoolExecutor(1).submit(model, limit)
    while model.memory.live_bytes == 0:  # The run has its arena once it has let go of the GIL.
        time.sleep(0.001)
    model.close()
    limit[...] = 0
    assert runner.result()[0] < 2**31 - 1


def test_threads_share_a_model(where):
    model = modelc.compile(TINY_CNN, **where)
    images = [normal(1, 3, 32, 32, seed=seed) for seed in range(4)]
    wanted, repeats = list(map(model, images)), 100 if where["target"] == "cpu" else 2
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model, images * repeats)), wanted * repeats)
