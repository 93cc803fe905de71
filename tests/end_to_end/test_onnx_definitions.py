"""Corners of the operators' definitions that the onnx package's own tests leave out."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_nodes import by_definition, one_node, run
from support import TARGETS, UNSUPPORTED, assert_close, normal, parse, reference

EACH_TARGET = pytest.mark.parametrize("target", TARGETS)
X, ROW = normal(2, 4, 6), normal(6)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("Relu", [X, X], {}, "its input 1"),
        ("Relu", [X], {"slope": 2.0}, "the attribute 'slope'"),
        ("MatMul", [X, ROW, None, X], {}, "its input 3"),
        (
            "GRU",
            [X, normal(1, 6, 6), normal(1, 6, 2), *[None] * 4, normal(1, 6)],
            {},
            "its input 7",
        ),
        (
            "com.microsoft.SkipSimplifiedLayerNormalization",
            [X, X, ROW, ROW, ROW],
            {},
            "its input 4",
        ),
    ],
)
def test_what_is_not_read_is_refused(modelc, op, inputs, attributes, reason):
    model, _ = one_node(op, inputs, **attributes)
    failure = modelc("inspect", modelc.save(model), status=UNSUPPORTED)
    assert f"{op.rpartition('.')[2]} with {reason}" in failure.stderr


def test_an_input_that_is_not_read_is_refused_beside_a_size_that_depends_on_data(modelc):
    model = parse("(float[9] x) => (int64[] y) { n = NonZero (x) y = NonZero (n, x) }")
    assert "its input 1" in modelc("inspect", modelc.save(model), status=UNSUPPORTED).stderr


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("Resize", [ROW, None, np.float32([2]), np.int64([9])], {}, "both scales and sizes"),
        (
            "MaxPool",
            [X],
            {"kernel_shape": [3], "auto_pad": "VALID", "pads": [1, 1]},
            "its auto_pad gives [0, 0]",
        ),
        (
            "com.microsoft.FusedConv",
            [X, normal(2, 4, 1)],
            {"activation": "Clip"},
            "two activation_params",
        ),
        ("Attention", [X[None]] * 3, {"q_num_heads": 3}, "q_num_heads"),
        ("LayerNormalization", [X, ROW], {"stash_type": TensorProto.INT32}, "stash_type"),
    ],
)
def test_parts_that_contradict_each_other_are_an_error(modelc, op, inputs, attributes, reason):
    model, given = one_node(op, inputs, **attributes)
    assert reason in modelc("run", modelc.save(model), *modelc.input_flags(given), status=1).stderr


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Dropout", [X, np.float32(0.5)], {"seed": 3}),
        ("Resize", [ROW, np.float32([0, 1]), None, np.int64([9])], {}),
        ("MaxPool", [X], {"kernel_shape": [3], "auto_pad": "SAME_UPPER", "pads": [1, 1]}),
        (
            "NonMaxSuppression",
            [normal(1, 3, 4), normal(1, 1, 3), None, np.float32([0.5]), np.float32([0])],
            {},
        ),
    ],
)
def test_what_has_no_effect_by_definition_is_accepted(modelc, op, inputs, attributes):
    model, given = one_node(op, inputs, **attributes)
    assert_close(run(modelc, model, given), reference(model, given))


@pytest.mark.parametrize("op", ["LayerNormalization", "RMSNormalization", "GroupNormalization"])
def test_a_stash_type_of_f64_holds_squares_that_f32_cannot(modelc, op):
    x, ones = normal(2, 6) * np.float32(1e30), np.ones(6, np.float32)
    wide = x.astype(float)
    centred = wide if op == "RMSNormalization" else wide - wide.mean(1, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(1, keepdims=True))
    inputs, attributes = [x, ones], {"stash_type": TensorProto.DOUBLE}
    if op == "GroupNormalization":
        inputs, attributes = [*inputs, ones * 0], {**attributes, "num_groups": 1}
    assert_close(run(modelc, *one_node(op, inputs, **attributes)), [np.float32(expected)])


@EACH_TARGET
def test_norms_neither_overflow_nor_vanish(modelc, target):
    x = np.float32([[3e30, 4e30], [3e-30, -4e-30], [3, 4], [0, 0]])
    graph = """(float[4, 2] x) => (float[] y, float[] z) {
        y = ReduceL2 <axes = [1], keepdims = 0> (x)
        z = LpNormalization (x)
    }"""
    expected = [5e30, 5e-30, 5, 0], [[0.6, 0.8], [0.6, -0.8], [0.6, 0.8], [0, 0]]
    assert_close(run(modelc, parse(graph), [x], target), map(np.float32, expected), atol=0)


@pytest.mark.parametrize(("shape", "outputs"), [((7,), ["y"]), ((5, 1, 3), ["y", "", "", "", ""])])
def test_batch_normalization_infers_on_a_vector_and_with_unnamed_outputs(modelc, shape, outputs):
    x, parameters = normal(*shape), np.float32([[3], [1], [0.5], [3]])
    model, inputs = one_node("BatchNormalization", [x, *parameters], outputs, 9, epsilon=1.0)
    assert_close(run(modelc, model, inputs), [(x - 0.5) / 2 * 3 + 1])


@EACH_TARGET
@pytest.mark.parametrize("transform", ["align_corners", "tf_crop_and_resize"])
def test_resize_spans_the_whole_output(modelc, target, transform):
    inputs = [np.arange(15, dtype=np.float32), np.float32([0, 1]), np.float32([0.5])]
    model, _ = one_node("Resize", inputs, mode="linear", coordinate_transformation_mode=transform)
    assert_close(run(modelc, model, inputs, target), [np.linspace(0, 14, 7, dtype=np.float32)])


@EACH_TARGET
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_far_outside(modelc, target, padding):
    far = np.float32([3e38, np.inf, 1e20, 3e9, 2**22 + 0.5])
    # A reflected image repeats after 4, and otherwise all that is well outside is alike.
    near = np.float32([0, 0, 0, 0, 0.5] if padding == "reflection" else [9] * 5)

    def grid(places):
        pairs = [(sign * at, other) for at in places for sign in (1, -1) for other in (0.3, -at)]
        return np.float32(pairs).reshape(1, 1, -1, 2)

    ways = [(mode, aligns) for mode in ("linear", "nearest", "cubic") for aligns in (0, 1)]
    nodes = [
        f'y{i} = GridSample <mode = "{mode}", padding_mode = "{padding}", align_corners = {aligns}>'
        for i, (mode, aligns) in enumerate(ways)
    ]
    outputs = ", ".join(f"float[] y{i}" for i in range(len(ways)))
    body = " ".join(f"{node} (x, g)" for node in nodes)
    model = parse(f"(float[1, 2, 5, 7] x, float[1, 1, 20, 2] g) => ({outputs}) {{ {body} }}", 20)
    x = normal(1, 2, 5, 7)
    assert_close(run(modelc, model, [x, grid(far)], target), reference(model, [x, grid(near)]))


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_at_nan_is_nan(modelc, mode):
    inputs = [normal(1, 1, 3, 3), np.float32([[[[np.nan, 0]]]])]
    assert np.isnan(run(modelc, *one_node("GridSample", inputs, mode=mode))[0]).all()


@EACH_TARGET
def test_deform_conv_far_outside_sees_zeros(modelc, target):
    offsets = np.zeros((1, 2, 2, 2), np.float32)
    offsets[0, 0] = [[np.inf, -np.inf], [3e38, 0]]
    inputs = [np.ones((1, 1, 2, 2), np.float32), np.ones((1, 1, 1, 1), np.float32), offsets]
    got = run(modelc, *one_node("DeformConv", inputs), target)
    assert_close(got, [np.float32([[[[0, 0], [0, 1]]]])])


@EACH_TARGET
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        (
            "LogCumSumExp",
            [np.float32([[-np.inf, -np.inf, 1, 200, 199, np.inf, np.inf]])],
            {"axis": 1},
        ),
        ("Gemm", [X, normal(4, 3), normal(6, 1)], {"transA": 1}),
        (
            "ScatterElements",
            [np.int32([-1, 2**31 - 1]), np.int64([0, 1, 0]), np.int32([-2, 2**31 - 1, -2])],
            {"reduction": "mean"},
        ),
    ],
    ids=["LogCumSumExp", "Gemm", "ScatterElements"],
)
def test_the_newest_opset_on_every_target(modelc, target, op, inputs, attributes):
    model, inputs = one_node(op, inputs, opset=29, **attributes)
    assert_close(run(modelc, model, inputs, target), by_definition(model, inputs))


def test_a_new_operator_that_modelc_lacks_is_refused_by_name(modelc):
    model, _ = one_node("Pack", [np.uint8([1, 2])], opset=29, bits=4)
    assert "Pack, at node" in modelc("inspect", modelc.save(model), status=UNSUPPORTED).stderr
