"""Small models with the structure of real ones, against ONNX Runtime."""

import json

import pytest
from onnx_models import encoder_layer, residual_block
from support import assert_close, normal, parse, reference


@pytest.mark.parametrize("build", [residual_block, encoder_layer])
def test_matches_onnx_runtime_on_any_number_of_threads(modelc, build):
    model, inputs = build()
    outputs = modelc.run(modelc.save(model), inputs, "--threads", 1)
    assert_close(outputs, reference(model, inputs))
    assert modelc.run("model.onnx", inputs, "--threads", 5)[0].tobytes() == outputs[0].tobytes()
    assert "matches" in modelc("check", "model.onnx", *modelc.input_flags(inputs)).stdout


def test_shape_arithmetic_leaves_no_kernel(modelc):
    model, inputs = encoder_layer()
    report = modelc("inspect", modelc.save(model), *modelc.input_flags(inputs), "--json")
    nodes = {node for step in json.loads(report.stdout)["steps"] for node in step["nodes"]}
    assert "weights" in nodes
    assert not nodes & {"sizes", "split", "whole"}


@pytest.mark.parametrize("a", [(5,), (1, 5), (7, 5), (3, 7, 5), (2, 1, 7, 5)])
@pytest.mark.parametrize("b", [(5,), (5, 9), (3, 5, 9), (1, 5, 1), (2, 3, 5, 20)])
def test_matmul_broadcasts(modelc, a, b):
    model = parse("(float[] a, float[] b) => (float[] y) { y = MatMul (a, b) }")
    inputs = [normal(*a), normal(*b)]
    assert_close(modelc.run(modelc.save(model), inputs), [inputs[0] @ inputs[1]])


@pytest.mark.parametrize("count_pads", [0, 1])
@pytest.mark.parametrize("pads", [[0, 0], [1, 0], [2, 2]])
@pytest.mark.parametrize("size", [5, 6])
def test_overhang_is_not_padding(modelc, count_pads, pads, size):
    graph = f"""(float[1, 2, {size}] x) => (float[] y) {{
        y = AveragePool <kernel_shape = [3], strides = [2], pads = {pads}, ceil_mode = 1,
                         count_include_pad = {count_pads}> (x)
    }}"""
    model, inputs = parse(graph, opset=19), [normal(1, 2, size)]
    assert_close(modelc.run(modelc.save(model), inputs), reference(model, inputs))


def test_an_old_softmax_spans_the_trailing_axes(modelc):
    model = parse("(float[2, 3, 4] x) => (float[] y) { y = Softmax (x) }", opset=11)
    assert_close(
        modelc.run(modelc.save(model), [normal(2, 3, 4)]), reference(model, [normal(2, 3, 4)])
    )
