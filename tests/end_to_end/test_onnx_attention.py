"""The attention operators: the order of their steps, and the unused rows of their caches."""

import json

import numpy as np
import pytest
from onnx import TensorProto
from onnx_nodes import by_definition, one_node, run
from support import TARGETS, UNSUPPORTED, assert_close, normal, reference

EACH_TARGET = pytest.mark.parametrize("target", TARGETS)
GQA, MHA = "com.microsoft.GroupQueryAttention", "com.microsoft.MultiHeadAttention"
Q, K, V = normal(3, 4, 5, 8), normal(3, 2, 12, 8), normal(3, 2, 12, 16)
LENGTHS = np.int64([9, 3, 0])
SEEN = (normal(5, 12) > 0) & (np.arange(5) != 2)[:, None]
BIAS = np.where(SEEN, normal(3, 1, 5, 12), -np.inf).astype(np.float32)


def spoiled(rows, lengths, axis=2):
    """`rows` with NaN, infinities and huge numbers along `axis`, from each sequence's length on."""
    junk = np.float32([np.nan, np.inf, -np.inf, 3e38, -1e30])
    result = np.moveaxis(rows.copy(), axis, 1)
    for sequence, length in zip(result, lengths, strict=True):
        for place in range(length, len(sequence)):
            sequence[place] = junk[place % len(junk)]
    return np.moveaxis(result, 1, axis).copy()


def emitters(modelc, model, inputs):
    report = modelc("inspect", modelc.save(model), *modelc.input_flags(inputs), "--json")
    return [kernel["emitter"] for kernel in json.loads(report.stdout)["kernels"]]


STANDARD = {
    "softcap_before_a_mask": (SEEN, None, {"softcap": 0.5}),
    "softcap_before_a_bias": (BIAS, None, {"softcap": 0.5, "is_causal": 1}),
    "causal_on_a_cache": (None, LENGTHS, {"is_causal": 1}),
    "window_on_a_cache": (SEEN[:, :10], LENGTHS, {"left_window_size": 2, "right_window_size": 1}),
    "scale_of_zero": (None, None, {"scale": 0.0}),
}


@EACH_TARGET
@pytest.mark.parametrize("name", STANDARD)
def test_attention_follows_the_standard_whatever_the_unused_rows_hold(modelc, target, name):
    mask, lengths, attributes = STANDARD[name]
    model, inputs = one_node(
        "Attention", [Q, K, V, mask, None, None, lengths], opset=25, **attributes
    )
    expected = by_definition(model, inputs)[:1]
    if lengths is not None:
        inputs[1:3] = spoiled(K, lengths), spoiled(V, lengths)
    assert_close(run(modelc, model, inputs, target), expected)


@pytest.mark.parametrize("name", [name for name in STANDARD if name != "scale_of_zero"])
def test_masked_attention_is_still_one_kernel(modelc, name):
    mask, lengths, attributes = STANDARD[name]
    inputs = [Q, K[:, [0, 0, 1, 1]], V[:, [0, 0, 1, 1]], mask, None, None, lengths]
    assert "attention" in emitters(modelc, *one_node("Attention", inputs, opset=25, **attributes))


def test_softmax_precision_rounds_the_scores(modelc):
    model, inputs = one_node(
        "Attention",
        [np.float32([[[[1]]]]), np.float32([[[[256], [257]]]]), np.float32([[[[0], [1]]]])],
        softmax_precision=TensorProto.BFLOAT16,
    )
    assert run(modelc, model, inputs)[0].item() == 0.5  # In bf16, 257 is 256.


def grouped(fresh, cache, totals, total, *more, **attributes):
    inputs = [*fresh, *cache, np.int32(totals) - 1, np.int32(total), *more]
    return one_node(GQA, inputs, ["y", "keys", "values"], num_heads=4, kv_num_heads=2, **attributes)


def tokens(count):
    return normal(3, count, 64), normal(3, count, 32), normal(3, count, 32)[::-1].copy()


CACHE = normal(3, 2, 12, 16), normal(3, 2, 12, 16)[::-1].copy()
ANGLES = np.cos(normal(12, 8)), np.sin(normal(12, 8))


@EACH_TARGET
def test_a_decoding_step_ignores_the_unused_rows_of_its_cache(modelc, target):
    totals = np.int32([9, 4, 1])
    model, inputs = grouped(tokens(1), CACHE, totals, 9)
    expected = reference(model, inputs)
    inputs[3:5] = (spoiled(rows, totals - 1) for rows in CACHE)
    assert_close(run(modelc, model, inputs, target), expected)


def test_a_step_may_bring_no_keys_of_its_own(modelc):
    fresh = tokens(1)[0], *tokens(0)[1:]
    model, inputs = grouped(fresh, CACHE, [12] * 3, 12, *ANGLES, do_rotary=1)
    assert_close(run(modelc, model, inputs), reference(model, inputs))


def test_a_prompt_is_still_one_kernel(modelc):
    inputs = [*[normal(3, 5, 32)] * 3, *CACHE, np.int32([4] * 3), np.int32(5)]
    assert "attention" in emitters(modelc, *one_node(GQA, inputs, num_heads=2, kv_num_heads=2))


@pytest.mark.parametrize(
    "attributes",
    [{"do_rotary": 1}, {"causal": 0}, {"local_window_size": 2}, {"local_window_size": 2**31 - 1}],
    ids=str,
)
def test_a_prompt_ignores_its_padding(modelc, attributes):
    totals = [5, 2, 1]
    model, inputs = grouped(tokens(5), [None, None], totals, 5, *ANGLES, **attributes)
    expected = reference(model, inputs)
    assert_close(run(modelc, model, inputs), expected)
    inputs[1:3] = (spoiled(rows, totals, axis=1) for rows in inputs[1:3])
    assert_close(run(modelc, model, inputs)[:1], expected[:1])


def test_a_prompt_counts_from_its_first_position(modelc):
    positions = np.int64([[2, 9, 1, 1], [0, 1, 2, 3], [5, 5, 5, 5]])
    model, inputs = grouped(tokens(4), [None, None], [4] * 3, 4, *ANGLES, positions, do_rotary=1)
    assert_close(run(modelc, model, inputs), reference(model, inputs))


@EACH_TARGET
def test_query_seqlens_says_which_tokens_are_new(modelc, target):
    totals, counts = np.int32([9, 7, 3]), np.int32([4, 2, 0])
    more = *ANGLES, *[None] * 7, counts
    model, inputs = grouped(tokens(4), CACHE, totals, 12, *more, do_rotary=1, local_window_size=3)
    expected = reference(model, inputs)
    expected[0][np.arange(4) >= counts[:, None]] = 0  # ONNX Runtime leaves these undefined.
    inputs[:3] = (spoiled(rows, counts, axis=1) for rows in inputs[:3])
    inputs[3:5] = (spoiled(rows, totals - counts) for rows in CACHE)
    assert_close(run(modelc, model, inputs, target), expected)


def test_queries_and_keys_are_normalised_before_they_turn(modelc):
    """ONNX Runtime only does this on a GPU, so it gets them normalised already."""

    def normalised(x, weights, epsilon):
        heads = x.reshape(3, 4, -1, 16)
        scaled = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weights
        return scaled.reshape(x.shape)

    (q, k, v), weights = tokens(4), normal(2, 16)
    rest = [None, None], [4] * 3, 4, *ANGLES
    ready = normalised(q, weights[0], 0.5), normalised(k, weights[1], 2), v
    attributes = {"do_rotary": 1, "qk_norm_epsilon": 0.5, "k_norm_epsilon": 2.0}
    got = run(modelc, *grouped((q, k, v), *rest, *[None] * 5, *weights, **attributes))
    assert_close(got, reference(*grouped(ready, *rest, do_rotary=1)))


@pytest.mark.parametrize(
    ("more", "attributes", "reason"),
    [
        ([None] * 5 + [np.float32([2])], {}, "its input 12"),
        ([], {"k_quant_type": "PER_TENSOR"}, "k_quant_type = 'PER_TENSOR'"),
        ([], {"sliding_window_cache": 1}, "sliding_window_cache = 1"),
    ],
)
def test_other_kinds_of_cache_are_refused(modelc, more, attributes, reason):
    model, inputs = grouped(tokens(1), CACHE, [4] * 3, 4, *more, **attributes)
    failure = modelc("run", modelc.save(model), *modelc.input_flags(inputs), status=UNSUPPORTED)
    assert f"GroupQueryAttention with {reason}" in failure.stderr


@EACH_TARGET
@pytest.mark.parametrize("form", ["lengths", "marks"])
def test_multi_head_attention_ignores_its_padding(modelc, target, form):
    lengths = np.int32([12, 7, 1])
    mask = lengths if form == "lengths" else np.int32(np.arange(12) < lengths[:, None])
    model, inputs = one_node(MHA, [normal(3, 5, 32), *CACHE, None, mask], num_heads=2)
    expected = reference(model, inputs)
    inputs[1:3] = (spoiled(rows, lengths) for rows in CACHE)
    assert_close(run(modelc, model, inputs, target), expected)
    assert "attention" in emitters(modelc, model, inputs)


def test_a_sequence_of_no_length_gives_zeros(modelc):
    cache = [spoiled(rows, [0] * 3) for rows in CACHE]
    model, inputs = one_node(MHA, [normal(3, 5, 32), *cache, None, np.int32([0] * 3)], num_heads=2)
    assert not run(modelc, model, inputs)[0].any()


def test_causal_attention_with_padding_in_front_matches_onnx_runtime(modelc):
    marks = np.int32(np.arange(5) >= np.int32([0, 2, 4])[:, None])
    inputs = [normal(3, 5, 16), normal(16, 48, scale=0.2), normal(48), marks]
    model, inputs = one_node("com.microsoft.Attention", inputs, num_heads=2, unidirectional=1)
    # Its first queries see only padding, whose scores of about -10000 have lost their low bits.
    assert_close(run(modelc, model, inputs), reference(model, inputs), atol=2e-3)


@pytest.mark.parametrize(
    ("op", "weights", "attributes"),
    [
        ("com.microsoft.Attention", [normal(8, 24), normal(24)], {"num_heads": 2}),
        ("LSTM", [normal(2, 16, 8), normal(2, 16, 4), None], {"direction": "bidirectional"}),
    ],
    ids=["Attention", "LSTM"],
)
def test_tokens_beyond_a_length_do_not_reach_the_others(modelc, op, weights, attributes):
    x, lengths = normal(3, 6, 8), np.int32([6, 4, 1])
    layout = {"layout": 1} if op == "LSTM" else {}
    model, inputs = one_node(op, [x, *weights, lengths], **attributes, **layout)
    clean = run(modelc, model, inputs)[0]
    got = run(modelc, model, [spoiled(x, lengths, axis=1), *inputs[1:]])[0]
    is_used = np.arange(6) < lengths[:, None]
    assert np.isfinite(clean).all()
    np.testing.assert_array_equal(got[is_used], clean[is_used])
