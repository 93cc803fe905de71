"""The com.microsoft operators, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import AttributeProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from support import assert_close, normal, reference

NUMBERS = np.random.default_rng(0)
X, ROW, LENGTHS = normal(2, 5, 32), normal(32), np.int32([5, 3])
MASK = (np.arange(5) < LENGTHS[:, None]).astype(np.int32)
ANGLES = np.cos(normal(20, 8)), np.sin(normal(20, 8))


def floats(*shape, scale=1.0):
    return NUMBERS.normal(0, scale, shape).astype(np.float32)


def u8(*shape):
    return NUMBERS.integers(0, 256, shape, np.uint8)


def i8(*shape):
    """Small enough that ONNX Runtime does not saturate on a CPU without VNNI."""
    return NUMBERS.integers(-60, 60, shape, np.int8)


def quantised(*shape, scale=0.02):
    return [u8(*shape), np.float32(scale), np.uint8(120)]


def case(op, *inputs, outputs="y", **attributes):
    """`outputs` has a letter for each, or _ for one that is left out."""
    return pytest.param(op, inputs, outputs, attributes, id=op)


def projecting(mask=None, past=None, bias=None, **attributes):
    inputs = X, floats(32, 96, scale=0.2), floats(96), mask, past, bias
    return case(
        "Attention", *inputs, num_heads=4, outputs="y" if past is None else "yp", **attributes
    )


def grouped(length, past, total, lengths, *more, **attributes):
    batch = len(lengths)
    fresh = floats(batch, length, 64), floats(batch, length, 32), floats(batch, length, 32)
    is_used = (np.arange(past) < np.int32(lengths)[:, None] - length)[:, None, :, None]
    cache = [floats(batch, 2, past, 16) * is_used if past else None for _ in "kv"]
    counts = np.int32(lengths) - 1, np.int32(total)
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": "ykv", **attributes}
    return case("GroupQueryAttention", *fresh, *cache, *counts, *more, **attributes)


RESULT = np.float32(0.03), np.uint8(100)
TABLES = floats(9, 32), floats(7, 32), floats(2, 32)
CASES = [
    case("Gelu", X),
    case("FastGelu", X, ROW),
    case("BiasGelu", X, ROW),
    case("QuickGelu", X),
    case(
        "SkipLayerNormalization", X, floats(2, 5, 32), ROW, floats(32), floats(32), outputs="ymis"
    ),
    case("SkipLayerNormalization", X, floats(5, 32), ROW, outputs="y__s", epsilon=0.1),
    case(
        "SkipSimplifiedLayerNormalization", X, -X / 3, ROW, floats(32), outputs="ymis", epsilon=0.1
    ),
    case("EmbedLayerNormalization", MASK * 8, MASK, *TABLES, ROW, ROW, MASK, outputs="yms"),
    case(
        "EmbedLayerNormalization",
        MASK,
        None,
        *TABLES[:2],
        None,
        ROW,
        ROW,
        None,
        MASK * 6,
        outputs="ym",
    ),
    case("FusedMatMul", X, floats(2, 7, 32), transB=1, alpha=0.5),
    case("FusedMatMul", X, floats(5, 2, 3), transA=1, transBatchA=1),
    case(
        "FusedGemm",
        X[0],
        floats(32, 6),
        floats(6),
        alpha=2.0,
        activation="LeakyRelu",
        activation_alpha=0.1,
    ),
    case(
        "FusedConv", X, floats(3, 5, 2), floats(3), activation="Clip", activation_params=[0.0, 1.0]
    ),
    case(
        "FusedConv",
        X,
        floats(5, 5, 1),
        None,
        X,
        activation="HardSigmoid",
        activation_params=[0.3, 0.4],
    ),
    projecting(),
    projecting(LENGTHS, scale=0.2),
    projecting(np.int32([5, 4, 1, 2])),
    projecting(MASK, bias=floats(1, 4, 5, 5)),
    projecting(np.repeat(MASK[:, None], 5, 1), mask_filter_value=-3.0),
    projecting(past=floats(2, 2, 4, 3, 8), unidirectional=1),
    projecting(qkv_hidden_sizes=[24, 24, 48]),
    case("MultiHeadAttention", X, -X, X * X, floats(96), MASK, floats(2, 1, 5, 5), num_heads=2),
    case("MultiHeadAttention", X, floats(2, 2, 7, 16), floats(2, 2, 7, 16), num_heads=2),
    case(
        "MultiHeadAttention",
        X,
        -X,
        X,
        None,
        None,
        None,
        floats(2, 4, 3, 8),
        floats(2, 4, 3, 8),
        num_heads=4,
        unidirectional=1,
        outputs="ykv",
    ),
    case("RotaryEmbedding", X, np.int64([3]), *ANGLES),
    case(
        "RotaryEmbedding",
        floats(2, 3, 5, 20),
        MASK.astype(np.int64) * 9,
        *ANGLES,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=3,
    ),
    grouped(5, 0, 5, [5, 5], *ANGLES, do_rotary=1),
    grouped(1, 6, 7, [7, 7], *ANGLES, do_rotary=1, rotary_interleaved=1),
    grouped(3, 4, 7, [7], local_window_size=3, softcap=2.0),
    grouped(1, 9, 6, [6, 3]),
    grouped(4, 0, 4, [4], None, None, None, floats(1, 4, 4, 4), floats(4)),
    case(
        "QAttention",
        u8(2, 5, 32),
        i8(32, 96),
        floats(96),
        np.float32(0.01),
        np.float32(0.01),
        LENGTHS,
        np.uint8(128),
        np.int8(0),
        num_heads=4,
    ),
    case(
        "QEmbedLayerNormalization",
        *(MASK * 8, MASK, u8(9, 32), u8(7, 32), u8(2, 32), u8(32), u8(32), MASK),
        *np.float32([0.01, 0.02, 0.03, 0.02, 0.01]),
        *u8(5),
        outputs="ym",
    ),
    case("DynamicQuantizeMatMul", X, i8(32, 9), floats(9), i8(9), floats(9)),
    case("MatMulIntegerToFloat", u8(2, 5, 32), i8(32, 9), np.float32(0.1), floats(9), np.uint8(9)),
    case("MatMulNBits", floats(3, 40), u8(7, 3, 8), floats(7, 3), K=40, N=7, bits=4, block_size=16),
    case(
        "MatMulNBits",
        X,
        u8(7, 1, 16),
        floats(7, 1),
        u8(7, 1),
        None,
        floats(7),
        K=32,
        N=7,
        bits=4,
        block_size=32,
    ),
    case(
        "QGemm",
        *quantised(4, 9),
        i8(6, 9),
        np.float32(0.01),
        np.int8(2),
        np.int32([90] * 6),
        *RESULT,
        transB=1,
        alpha=0.5,
    ),
    case("QLinearAdd", *quantised(3, 20), *quantised(20, scale=0.01), *RESULT),
    case("QLinearMul", *quantised(3, 20), *quantised(3, 1), *RESULT),
    case("QLinearSigmoid", *quantised(50), *RESULT),
    case("QLinearLeakyRelu", *quantised(50), *RESULT, alpha=0.3),
    case("QLinearSoftmax", *quantised(4, 9), np.float32(1 / 256), np.uint8(0), opset=13),
    case("QLinearGlobalAveragePool", *quantised(2, 3, 4, 5), *RESULT, channels_last=1),
    case(
        "QLinearAveragePool", *quantised(2, 3, 6, 5), *RESULT, kernel_shape=[3, 2], strides=[2, 1]
    ),
    case("QLinearConcat", *RESULT, *quantised(2, 3), *quantised(2, 4, scale=0.05), axis=1),
    case("QLinearWhere", MASK > 0, *quantised(2, 5), *quantised(5, scale=0.05), *RESULT),
]


def model_of(op, inputs, outputs, attributes):
    """Only the first input arrives in the run."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    results = [letter.strip("_") for letter in outputs]
    first = np.asarray(inputs[0])
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain="com.microsoft", **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                "x0", helper.np_dtype_to_tensor_dtype(first.dtype), first.shape
            )
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [
            numpy_helper.from_array(np.asarray(x), n)
            for x, n in zip(inputs[1:], names[1:], strict=True)
            if n
        ],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), CASES)
def test_matches_onnx_runtime(modelc, op, inputs, outputs, attributes):
    model, given = model_of(op, inputs, outputs, attributes), [np.asarray(inputs[0])]
    got, wanted = modelc.run(modelc.save(model), given), reference(model, given)
    if wanted[0].dtype == np.uint8:  # A tie may round either way.
        assert (got[0].dtype, got[0].shape) == (np.uint8, wanted[0].shape)
        assert np.abs(got[0].astype(int) - wanted[0]).max() <= 1
    else:
        assert_close(got, wanted, atol=1e-4)


def test_attributes_at_their_defaults_are_accepted(modelc):
    schemas = {s.name: s for s in get_all_operator_schema() if s.domain == "com.microsoft"}
    for op, inputs, outputs, attributes in {each.id: each.values for each in CASES}.values():
        model = model_of(op, inputs, outputs, attributes)
        for name, attribute in schemas[op].attributes.items():
            default = AttributeProto.FromString(attribute._default_value)
            if default.type and name not in attributes:
                model.graph.node[0].attribute.append(default)
        modelc("inspect", modelc.save(model))


def test_a_quantised_lstm_is_near_one_that_also_quantises_its_states(modelc):
    scales, zeros = np.full((2, 24), 0.003, np.float32), np.zeros((2, 24), np.int8)
    inputs = (
        X,
        i8(2, 32, 24),
        i8(2, 6, 24),
        floats(2, 48),
        *[None] * 4,
        scales,
        zeros,
        scales,
        zeros,
    )
    attributes = {"direction": "bidirectional", "hidden_size": 6}
    model = model_of("DynamicQuantizeLSTM", inputs, "yhc", attributes)
    assert_close(modelc.run(modelc.save(model), [X]), reference(model, [X]), atol=0.02)


def test_the_fusions_that_onnx_runtime_only_runs_on_a_gpu(modelc):
    def run(op, *inputs, **attributes):
        return modelc.run(modelc.save(model_of(op, inputs, "y", attributes)), inputs[:1])

    assert_close(run("BiasAdd", X, ROW, X * X), [X + ROW + X * X])
    left, right = np.split(X + ROW, 2, axis=2)
    gate = reference(model_of("Gelu", [right], "y", {}), [right])[0]
    assert_close(run("BiasSplitGelu", X, ROW), [left * gate])
    groups = X.reshape(2, 5, 4, 8)
    centred = groups - groups.mean((1, 3), keepdims=True)
    y = (centred / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)).reshape(
        2, 1, 5, 32
    ) * ROW - ROW
    assert_close(
        run("GroupNorm", X[:, None], ROW, -ROW, groups=4, activation=1), [y / (1 + np.exp(-y))]
    )
