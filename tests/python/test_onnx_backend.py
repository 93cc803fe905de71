"""modelc.onnx, under the onnx package's own runner.

tests/end_to_end has all of the operator tests. These are a few of each kind that the runner has.
"""

import unittest
import warnings

import modelc
import modelc.onnx
import numpy as np
import onnx.backend.test
import pytest
from numpy.testing import assert_array_equal
from onnx.helper import make_node
from programs import LOOKUP, SUM_AND_DIFFERENCE, normal, parse

CASES = """
    add add_uint8 and2d argmax_keepdims_example cast_FLOAT_to_BFLOAT16 clip constant
    expand_dim_changed gemm_all_attributes if layer_normalization_2d_axis0 loop11 nonzero_example
    reduce_sum_keepdims_example reshape_zero_dim slice_neg_steps split_variable_parts_2d_opset18
    unique_sorted_without_axis where_example expand_shape_model1 sign_model single_relu_model
"""

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Of making the cases.
    runner = onnx.backend.test.BackendTest(modelc.onnx, __name__)
RUNNER = [runner.tests]  # In a list, so that pytest does not collect all of its cases.


@pytest.mark.parametrize("case", CASES.split())
def test_with_onnxs_runner(case):
    name = f"test_{case}_cpu"
    result = unittest.TestResult()
    RUNNER[0](name).run(result)
    for _, text in result.errors + result.failures + result.skipped:
        pytest.fail(text)
    assert result.testsRun == 1


def test_a_prepared_model_follows_shapes():
    prepared = modelc.onnx.prepare(SUM_AND_DIFFERENCE)
    for rows in 1, 4, 1:
        x, y = normal(rows, 3), normal(rows, 3, seed=1)
        assert_array_equal(prepared.run([x, y])[1], x - y)
        assert_array_equal(prepared.run({"y": x, "x": y})["difference"], y - x)


def test_a_prepared_model_follows_values_that_decide_shapes(cache):
    model = parse("(float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    prepared = modelc.onnx.prepare(model)
    for shape in (2, 3), (3, 2), (2, 3), (1, 6):
        assert prepared.run([normal(6), np.array(shape)])[0].shape == shape
    assert len(list(cache.rglob("*.mcx"))) == 2  # For the first value, and for all.


def test_a_bad_value_is_rejected_each_time():
    prepared = modelc.onnx.prepare(LOOKUP)
    for _ in range(2):
        with pytest.raises(modelc.RejectedError):
            prepared.run([normal(4), np.array([0, 9])])


def test_one_node():
    x, most = normal(5), np.float32(0)
    (y,) = modelc.onnx.run_node(make_node("Clip", ["x", "", "most"], ["y"]), [x, most])
    assert_array_equal(y, np.minimum(x, 0))
    old = make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert modelc.onnx.run_node(old, [x], opset_version=11, target="tpu")[0].shape == (1, 5)


def test_devices():
    assert modelc.onnx.supports_device("CPU")
    assert not modelc.onnx.supports_device("FPGA")
    x = normal(1, 3)
    outputs = modelc.onnx.run_model(SUM_AND_DIFFERENCE, [x, x], "CUDA", emulate=True)
    assert_array_equal(outputs[0], 2 * x)
