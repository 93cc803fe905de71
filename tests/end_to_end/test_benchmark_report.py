"""`tools/benchmark inference` must show losses and failures, and notice wrong outputs."""

import math

import inference_results
import numpy as np
import onnx
import pytest
import reference
from inference_cases import Case
from inference_results import Results, Row


def row(case, seconds, failures=None):
    errors = dict.fromkeys(seconds, 1e-6)
    return Row(case, 2, 1e9, 1e11, 1, 0.01, 4e7, seconds, {}, errors, failures or {})


def test_compares_with_the_fastest_peer_of_each_case(tmp_path):
    results = Results("a CPU", [], {"onnxruntime": "1", "iree": "2"})
    results.add(row("vit", {"modelc": 0.9, "onnxruntime": 0.9}))
    results.add(row("vit", {"modelc": 0.02, "onnxruntime": 0.01}, {"iree": "no such op"}))
    results.add(row("resnet50", {"modelc": 0.01, "onnxruntime": 0.09, "iree": 0.08}))
    results.write(tmp_path / "results.json")
    results = Results.read(tmp_path / "results.json")

    lines = inference_results.markdown(results).splitlines()
    assert lines[4:7] == [
        "| ResNet-50 | **10.0** | 90.0 | 80.0 | 8.00x | 100% |",
        "| ViT-B/16 | 20.0 | **10.0** | cannot | **0.50x, a loss** | 50% |",
        "| Geometric mean |  |  |  | 2.00x |  |",
    ]
    assert "- IREE cannot run ViT-B/16: no such op" in lines
    inference_results.draw(results, tmp_path / "chart.svg")
    chart = (tmp_path / "chart.svg").read_text()
    assert "0.50x ONNX Runtime" in chart
    assert chart.count(inference_results.LOSS) == 1


def test_a_case_that_modelc_fails_leaves_no_mean():
    rows = [row("vit", {"modelc": 1, "iree": 2}), row("gpt2", {"iree": 1}, {"modelc": "wrong"})]
    assert inference_results.mean_speed(rows) is None


def test_counts_nominal_flops_and_measures_errors(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 17]>
        net (float[batch_size, 4, 5, 5] image) => (float[batch_size, 6, 3, 7] y) {
          c = Conv <group = 2> (image, kernel)
          y = MatMul(c, matrix)
        }""")
    for name, shape in {"kernel": (6, 2, 3, 3), "matrix": (3, 7)}.items():
        weight = np.ones(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, tmp_path / "net.onnx")
    case = Case("net", "net", lambda: {"image": np.ones((2, 4, 5, 5), np.float32)})
    reference.write(case, tmp_path / "net.onnx", tmp_path)
    assert int((tmp_path / "flops.txt").read_text()) == 2 * 2 * 6 * 3 * (3 * 18 + 7 * 3)

    y = np.full((2, 6, 3, 7), 54, np.float32)
    assert reference.error(case, [y], tmp_path) == 0
    assert reference.error(case, [y[0]], tmp_path) == math.inf
    for wrong, error in (27, 0.5), (np.nan, math.inf):
        y[1, 2, 0, 3] = wrong
        assert reference.error(case, [y], tmp_path) == pytest.approx(error)
