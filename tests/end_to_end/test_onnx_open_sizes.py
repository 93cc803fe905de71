"""Operators on open sizes: each model is compiled once, with no flag, and run at several sizes."""

import json

import numpy as np
import pytest
from support import TARGETS, UNSUPPORTED, assert_close, normal, parse, reference

EACH_TARGET = pytest.mark.parametrize("target", ["cpu", "cuda"])
END = np.iinfo(np.int64).max
# Any of these that a graph names becomes an initializer.
CONSTANTS = {
    **{f"i{n}": np.int64(n) for n in range(4)},
    **{f"v{n}": [n] for n in range(5)},
    **{f"m{n}": [-n] for n in range(1, 4)},
    "end": [END],
    "begin": [-END],
    "half": np.float32(0.5),
}


def model_of(inputs, nodes, opset=19, **weights):
    """Each name that starts with `y` is an output."""
    for mark in "(),":
        nodes = nodes.replace(mark, f" {mark} ")
    names = dict.fromkeys(nodes.split())
    constants = {name: value for name, value in CONSTANTS.items() if name in names}
    model = parse(f"({inputs}) => () {{ {nodes} }}", opset, **constants, **weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    for name in names:
        if name.startswith("y"):
            model.graph.output.add(name=name)
    return model


def compile_open(modelc, model, target="cpu"):
    modelc("compile", modelc.save(model), f"--target={target}", "-o", "model.mcx")


def assert_matches_open(modelc, model, runs, target="cpu"):
    compile_open(modelc, model, target)
    for inputs in runs:
        assert_close(modelc.run("model.mcx", inputs, *TARGETS[target]), reference(model, inputs))


def failure_of(modelc, inputs):
    return modelc("run", "model.mcx", *modelc.input_flags(inputs), status=1).stderr


@EACH_TARGET
def test_shapes_are_computed_from_open_sizes(modelc, target):
    nodes = """
        shape = Shape (x) rows = Shape <end = 1> (x) n = Gather (shape, i1) list = Unsqueeze (n, v0)
        y_size = Size (x)
        heads = Concat <axis = 0> (rows, list, v2, v3) y_heads = Reshape <allowzero = 1> (x, heads)
        flat = Concat <axis = 0> (m1, v3) y_flat = Reshape (x, flat)
        y_range = Range (i1, n, i2)
        wanted = Concat <axis = 0> (rows, m1, v1) is_open = Equal (wanted, m1)
        grown = Where (is_open, v1, wanted) y_expanded = Expand (row, grown)
        y_filled = ConstantOfShape <value = int64[1] {7}> (shape)
        repeats = Concat <axis = 0> (v2, rows, v1) y_tiled = Tile (x, repeats)
        y_joined = Concat <axis = 1> (x, x)
        both = Concat <axis = 0> (list, list) y_front, y_back = Split <axis = 1> (y_joined, both)
        real = Cast <to = 1> (list) halved = Mul (real, half) up = Ceil (halved)
        whole = Cast <to = 7> (up) y_halved = ConstantOfShape (whole)
        pads = Concat <axis = 0> (v0, v1, v0, v0, rows, v0) y_padded = Pad (x, pads)
        y_sums = CumSum <reverse = 1> (x, i1)
        y_lower = Trilu <upper = 0> (x)
    """
    model = model_of("float[batch, n, 6] x", nodes, row=normal(6))
    shapes = [(1, 1), (3, 17), (2, 0), (0, 2)]
    assert_matches_open(modelc, model, [[normal(*shape, 6)] for shape in shapes], target)


def test_the_first_matrix_of_an_open_batch_is_broadcast_in_a_product(modelc):
    nodes = "first = Slice (x, v0, v1, v0) y_left = MatMul (first, x) y_right = MatMul (x, first)"
    model = model_of("float[batch, 4, 4] x", nodes)
    assert_matches_open(modelc, model, [[normal(batch, 4, 4)] for batch in (1, 3)])


def test_sizes_that_are_computed_in_floats_round_as_floats_do(modelc):
    nodes = """
        n = Size (x) real = Cast <to = 1> (n) y_range = Range (zero, real, step)
        product = Mul (real, new_rate) quotient = Div (product, old_rate) up = Ceil (quotient)
        length = Cast <to = 7> (up) y_resampled = Range (i0, length, i1)
    """
    numbers = {"zero": 0, "step": 0.7, "new_rate": 22050, "old_rate": 16000}
    model = model_of("float[n] x", nodes, **{k: np.float32(v) for k, v in numbers.items()})
    compile_open(modelc, model)
    # Only the shapes, since ONNX Runtime adds up the steps of a Range, and drifts.
    for n in (0, 7, 48841):
        inputs = [normal(n)]
        shapes = [y.shape for y in modelc.run("model.mcx", inputs)]
        assert shapes == [y.shape for y in reference(model, inputs)]


@EACH_TARGET
def test_slices_clamp_to_an_open_axis(modelc, target):
    nodes = """
        n = Shape <start = 1> (x)
        y_tail = Slice (x, v1, end, v1) y_head = Slice (x, v0, m1, v1)
        y_steps = Sub (y_tail, y_head)
        y_last = Slice (x, m1, end, v1) y_centred = Sub (x, y_last)
        y_some = Slice (x, v2, v4, v1) y_end = Slice (x, m3, m1, v1)
        y_odd = Slice (x, v1, end, v1, v2)
        y_reversed = Slice (x, m1, begin, v1, m1) y_back = Slice (x, v4, v0, v1, m2)
        y_table = Slice (table, v0, n)
    """
    model = model_of("float[2, n] x", nodes, table=normal(8))
    assert_matches_open(modelc, model, [[normal(2, n)] for n in (0, 1, 3, 11)], target)


@EACH_TARGET
def test_windows_slide_over_open_images(modelc, target):
    nodes = """
        y_conv = Conv <pads = [1, 1, 1, 1], strides = [2, 1]> (x, w)
        y_same = Conv <auto_pad = "SAME_UPPER", strides = [2, 3]> (x, w)
        y_up = ConvTranspose <strides = [2, 3], pads = [1, 0, 1, 1], output_padding = [1, 0]> (x, w)
        y_max, y_places = MaxPool <kernel_shape = [3, 2], strides = [2, 2],
                                   auto_pad = "SAME_LOWER"> (x)
        y_ceil = MaxPool <kernel_shape = [2, 3], strides = [2, 2], pads = [1, 1, 1, 1],
                          ceil_mode = 1> (x)
        y_mean = AveragePool <kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER"> (x)
        y_all = GlobalAveragePool (x)
        y_norm = InstanceNormalization (x, scale, scale)
    """
    model = model_of("float[b, 2, h, w] x", nodes, w=normal(2, 2, 3, 3), scale=normal(2))
    shapes = [(1, 2, 1, 1), (2, 2, 7, 10), (1, 2, 6, 5)]
    assert_matches_open(modelc, model, [[normal(*shape)] for shape in shapes], target)


@EACH_TARGET
def test_open_images_are_resized_and_sampled(modelc, target):
    nodes = """
        y_near = Resize <mode = "nearest"> (x, , twice)
        y_odd = Resize <mode = "linear"> (x, , odd)
        front = Shape <end = 2> (x) sides = Shape <start = 1, end = 3> (grid)
        sizes = Concat <axis = 0> (front, sides)
        y_sized = Resize <mode = "linear",
                          coordinate_transformation_mode = "align_corners"> (x, , , sizes)
        y_smooth = Resize <mode = "linear", antialias = 1> (x, , , sizes)
        y_sampled = GridSample <padding_mode = "reflection"> (x, grid)
        y_regions = RoiAlign <output_height = 2, sampling_ratio = 2> (x, boxes, images)
        y_mirrored = Pad <mode = "reflect"> (x, pads)
    """
    model = model_of(
        "float[1, 2, h, w] x, float[1, p, q, 2] grid, float[r, 4] boxes, int64[r] images",
        nodes,
        twice=np.float32([1, 1, 2, 2]),
        odd=np.float32([1, 1, 0.7, 1.3]),
        pads=[0, 0, 1, 0, 0, 0, 0, 1],
    )
    runs = [
        [normal(1, 2, h, w), normal(1, p, q, 2), abs(normal(r, 4)), np.zeros(r, np.int64)]
        for h, w, p, q, r in [(2, 3, 1, 5, 0), (10, 7, 4, 9, 3)]
    ]
    assert_matches_open(modelc, model, runs, target)


@EACH_TARGET
def test_products_reductions_and_lookups_take_open_sizes(modelc, target):
    nodes = """
        t = Transpose <perm = [0, 2, 1]> (x) scores = MatMul (x, t) y_weights = Softmax (scores)
        y_gram = Einsum <equation = "bni,bnj->bij"> (x, x)
        y_mean = ReduceMean (x, v1) y_best = ArgMax <axis = 1> (x)
        y_norm = LayerNormalization (x, scale)
        y_last = Gather <axis = 1> (x, m1) y_picked = Gather <axis = 1> (x, at)
        y_written = ScatterElements <axis = 1, reduction = "add"> (x, y_best, y_mean)
        y_hot = OneHot (at, i3, values)
        q, step, zero = DynamicQuantizeLinear (x) y_integers = MatMulInteger (q, bytes, zero)
        signal = Flatten (x) y_spectrum = STFT (signal, i2, scale)
    """
    weights = {"scale": normal(4), "values": normal(2), "bytes": np.ones((4, 3), np.uint8)}
    model = model_of("float[b, n, 4] x, int64[k] at", nodes, **weights)
    runs = [[normal(1, 1, 4), np.int64([])], [normal(2, 19, 4), np.int64([2, -1, 0])]]
    assert_matches_open(modelc, model, runs, target)


@EACH_TARGET
def test_sizes_may_be_inputs(modelc, target):
    nodes = """
        y_reshaped = Reshape (x, to)
        y_cut = Slice (x, start, stop, v1)
        first = Squeeze (start) y_range = Range (i2, first, delta)
        pads = Concat <axis = 0> (v0, v1, v0, pad) y_padded = Pad (x, pads)
        y_scaled = Resize (x, , scales)
    """
    inputs = "float[2, 6] x, int64[2] to, int64[1] start, int64[1] stop, int64 delta, int64[1] pad"
    model = model_of(inputs + ", float[2] scales", nodes)
    runs = [
        [normal(2, 6), *map(np.array, integers), np.float32(scales)]
        for *integers, scales in [
            ([3, -1], [1], [END], -1, [2], [1, 2]),
            ([0, 6], [-4], [-1], -2, [-3], [1.5, 0.5]),
            ([-1, 1], [9], [2], 3, [0], [1, 1]),
        ]
    ]
    assert_matches_open(modelc, model, runs, target)
    if target == "cpu":
        assert "cannot reshape" in failure_of(modelc, [runs[0][0], [5, 2], *runs[0][2:]])


@EACH_TARGET
def test_attention_operators_take_a_growing_cache(modelc, target):
    nodes = """
        y, y_keys, y_values = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x, , past, past)
        y_padded, y_k, y_v = com.microsoft.MultiHeadAttention <num_heads = 2>
            (x, x, x, , mask, , past, past)
        length = Shape <start = 1> (mask) scalar = Squeeze (length) total = Cast <to = 6> (scalar)
        used = ReduceSum <keepdims = 0> (mask, v1) last = Sub (used, one)
        y_grouped, y_cache, values = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 2, do_rotary = 1>
            (x, x, x, past, past, last, total, angles, angles)
    """
    inputs = "float[b, n, 32] x, float[b, 2, p, 16] past, int32[b, total] mask"
    model = model_of(inputs, nodes, 23, one=np.int32(1), angles=normal(40, 8))
    runs = [
        [normal(b, n, 32), normal(b, 2, p, 16), np.ones((b, p + n), np.int32)]
        for b, n, p in [(2, 5, 0), (1, 1, 5), (3, 1, 33)]
    ]
    assert_matches_open(modelc, model, runs, target)


DECODER = """
    k = Concat <axis = 2> (past, q) t = Transpose <perm = [0, 1, 3, 2]> (k) s = MatMul (q, t)
    wide = Unsqueeze (mask, axes) masked = Add (s, wide) p = Softmax (masked) y = MatMul (p, k)
"""


def test_sizes_that_the_model_forces_equal_become_one(modelc):
    inputs = "float[b, 2, n, 16] q, float[?, 2, past, ?] past, float[rows, total] mask"
    model = model_of(inputs, DECODER, axes=[1, 2])
    runs = [
        [normal(b, 2, n, 16), normal(b, 2, past, 16), normal(b, past + n)]
        for b, n, past in [(1, 5, 0), (2, 1, 40)]
    ]
    assert_matches_open(modelc, model, runs)
    kernels = json.loads(modelc("inspect", "model.mcx", "--json").stdout)["kernels"]
    assert "attention" in [kernel["emitter"] for kernel in kernels]
    assert "'mask'" in failure_of(modelc, [*runs[1][:2], normal(2, 40)])


def test_what_the_importer_assumes_is_checked(modelc):
    nodes = """
        n = Shape (x) rows = Slice (table, v0, n) y_sum = Add (x, rows)
        y_third = Gather (x, i2) column = Unsqueeze (other, v1) y_squeezed = Squeeze (column)
    """
    model = model_of("float[n] x, float[m] other", nodes, table=normal(8))
    assert_matches_open(modelc, model, [[normal(8), normal(2)]])
    assert "must be equal" in failure_of(modelc, [normal(9), normal(2)])
    assert "out of range" in failure_of(modelc, [normal(2), normal(2)])
    assert "give the node its axes" in failure_of(modelc, [normal(4), normal(1)])


def test_a_refusal_lists_everything_and_says_what_to_do(modelc):
    nodes = """
        a = custom.Foo (x) b = Relu <slope = 1> (a) y_cast = Cast <to = 17> (b)
        y_spectrum = DFT (x)
    """
    model = model_of("float[1, n, 1] x, string[1] words", nodes)
    error = modelc("compile", modelc.save(model), "-o", "model.mcx", status=UNSUPPORTED).stderr
    for line in [
        "the operator custom.Foo, at node 'a'",
        "the element type STRING, at input 'words'",
        "Relu with the attribute 'slope', at node 'b'",
        "the element type FLOAT8E4M3FN, at node 'y_cast'",
        "DFT with the open size n, at node 'y_spectrum': give --dim n=N",
        "Export the model again",
    ]:
        assert line in error
