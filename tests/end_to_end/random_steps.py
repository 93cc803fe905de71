"""What random ONNX graphs are made of. Each step adds a node or a few, with random attributes."""

import math

import numpy as np
from onnx import TensorProto

STEPS = []


def step(function):
    STEPS.append(function)
    return function


def ints(values):
    return np.array(values, np.int64)


def with_axes(g, op, x, axes, moved_in, **attributes):
    if g.opset >= moved_in:
        return g.add(op, x, ints(axes), **attributes)
    return g.add(op, x, axes=axes or None, **attributes)


@step
def activation(g):
    alpha = {"alpha": g.choice([0.1, 0.5, 2.0])}
    op, attributes = g.choice(
        [(op, alpha) for op in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu")]
        + [
            (op, {})
            for op in [
                "Relu",
                "Abs",
                "Neg",
                "Tanh",
                "Sigmoid",
                "Softplus",
                "Softsign",
                "Erf",
                "Sin",
                "Cos",
            ]
        ]
        + [(op, {}) for op in ["Atan", "Asinh", "Sinh", "Cosh", "HardSwish", "Mish", "Gelu"]]
    )
    g.add(op, g.pick(empty=True), exact=op in ("Relu", "Abs", "Neg"), **attributes)


@step
def step_function(g):
    op = g.choice(["Floor", "Ceil", "Round", "Sign", "ThresholdedRelu", "Shrink"])
    g.add(op, g.pick(exact=True, empty=True), exact=True)


@step
def arithmetic(g):
    x = g.pick(empty=True)
    shape = [g.choice([size, 1]) for size in x.shape[g.randint(0, x.rank) :]]
    special = np.full(shape, g.choice([0, 1, -1, 2]), np.float32)
    operands = [x, g.choice([g.floats(*shape), special, x])]
    g.shuffle(operands)
    op = g.choice(["Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean"])
    g.add(op, *operands, exact=op in ("Max", "Min"))


@step
def integer_arithmetic(g):
    dtype = g.choice([np.int32, np.int64, np.int8, np.uint8])
    shape = g.sizes(2)
    divisors = g.numbers.choice([2, 3, 7] if dtype == np.uint8 else [-7, -2, 3, 5], shape[1:])
    op, attributes = g.choice([("Mod", {"fmod": g.flag()}), ("Div", {}), ("Sub", {}), ("Mul", {})])
    dividends = g.integers(shape, -20, 20, dtype)
    y = g.add(op, dividends, g.given(divisors.astype(dtype)), exact=True, **attributes)
    g.add("Cast", y, to=TensorProto.FLOAT, exact=True)


@step
def cast_chain(g):
    x = g.pick(exact=True, empty=True)
    kinds = [TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT]
    for kind in [*g.choices(kinds, k=g.randint(1, 3)), TensorProto.FLOAT]:
        x = g.add("Cast", x, to=kind, exact=True)


@step
def where(g):
    x = g.pick(exact=True)
    marks = g.add(g.choice(["Less", "Greater", "Equal"]), x, g.floats(*x.shape[1:]), exact=True)
    g.add("Where", marks, x, g.floats(), exact=True)


@step
def reshape(g):
    x = g.pick(1, empty=True)
    match g.randrange(5):
        case 0:
            g.add("Transpose", x, perm=g.sample(range(x.rank), x.rank), exact=True)
        case 1:
            g.add("Flatten", x, axis=g.axis(x.rank), exact=True)
        case 2:
            g.add("Reshape", x, ints([*g.sample(x.shape[1:], x.rank - 1), -1]), exact=True)
        case 3:
            with_axes(g, "Unsqueeze", x, [g.axis(x.rank + 1)], 13, exact=True)
        case 4:
            g.add("Tile", x, ints(g.sizes(x.rank, 1, 2)), exact=True)


@step
def slices(g):
    x = g.pick(1, empty=True)
    axes = g.sample(range(x.rank), g.randint(1, x.rank))
    starts, ends = (g.sizes(len(axes), -7, 7) for _ in range(2))
    if g.opset < 10:
        return g.add("Slice", x, starts=starts, ends=ends, axes=axes, exact=True)
    steps = g.choices([1, 1, 2, -1, -3], k=len(axes))
    return g.add("Slice", x, *map(ints, (starts, ends, axes, steps)), exact=True)


@step
def concat(g):
    x = g.pick(1, empty=True)
    axis = g.axis(x.rank)
    shape = list(x.shape)
    shape[axis] = g.randint(0, 3)
    g.add("Concat", *g.sample([x, x, g.floats(*shape)], g.randint(1, 3)), axis=axis, exact=True)


def padded(g, x, pads, mode="constant", value=0.0):
    if g.opset < 11:
        return g.add("Pad", x, pads=pads, mode=mode, value=value, exact=True)
    return g.add("Pad", x, ints(pads), g.given(np.float32(value)), mode=mode, exact=True)


@step
def pad(g):
    mode = g.choice(["constant", "edge", "reflect", *["wrap"] * (g.opset >= 19)])
    x = g.pick(1, empty=mode == "constant")
    pads = [g.randint(0, 2 if mode == "constant" else size - 1) for size in x.shape * 2]
    padded(g, x, pads, mode, g.choice([0.0, 1.5]))


@step
def reduction(g):
    op = g.choice(["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"])
    x = g.pick(1, empty=op == "Sum")
    axes = g.sample(range(x.rank), g.randint(0, x.rank))
    moved_in = 13 if op == "Sum" else 18
    with_axes(g, "Reduce" + op, x, axes, moved_in, keepdims=g.flag(), exact=op in ("Max", "Min"))


@step
def along_axis(g):
    op = g.choice(["Softmax", "LogSoftmax", "LpNormalization", "Hardmax", "ArgMax", "ArgMin"])
    x = g.pick(1, exact=op in ("Hardmax", "ArgMax", "ArgMin", "LpNormalization"))
    last = g.flag() if op.startswith("Arg") and g.opset >= 12 else None
    g.add(op, x, axis=g.axis(x.rank), select_last_index=last)


@step
def cumulative_sum(g):
    x = g.pick(1)
    g.add("CumSum", x, g.given(np.int64(g.axis(x.rank))), reverse=g.flag(), exclusive=g.flag())


@step
def top_k(g):
    g.since(11)
    x = g.pick(1, exact=True)
    axis = g.axis(x.rank)
    k = ints([g.randint(1, x.shape[axis])])
    g.add("TopK", x, k, axis=axis, largest=g.flag(), outputs=2, exact=True)


@step
def normalisation(g):
    x = g.pick(3, exact=True)
    channel, last = ([g.floats(x.shape[dim]) for _ in range(3)] for dim in (1, -1))
    epsilon = g.choice([0.01, 0.3])
    match g.randrange(6):
        case 0:
            variance = np.abs(channel[0].value)
            g.add("BatchNormalization", x, *channel, variance, epsilon=epsilon)
        case 1:
            g.add("InstanceNormalization", x, *channel[:2], epsilon=epsilon)
        case 2:
            g.since(17)
            g.add("LayerNormalization", x, *last[:2], epsilon=epsilon, outputs=g.randint(1, 3))
        case 3:
            g.add("RMSNormalization", x, last[0], epsilon=epsilon)
        case 4:
            g.since(21)
            groups = math.gcd(x.shape[1], 6)
            g.add("GroupNormalization", x, *channel[:2], num_groups=groups, epsilon=epsilon)
        case 5:
            g.add("LRN", x, size=g.choice([1, 3, 5]), alpha=0.5, beta=0.6, bias=2.0)


@step
def matmul(g):
    x = g.pick(1, empty=True)
    if g.flag():
        x = g.add("Transpose", x, perm=g.sample(range(x.rank), x.rank))
    batch = [g.choice([size, 1]) for size in x.shape[g.randint(0, x.rank) : -2]]
    y = g.add("MatMul", x, g.floats(*batch, x.shape[-1], g.randint(1, 20), scale=0.25))
    if g.flag():
        g.add(g.choice(["Add", "Mul", "Sub"]), y, g.floats(y.shape[-1]))


@step
def gemm(g):
    x, turns_a, turns_b, width = g.pick(2, 2), g.flag(), g.flag(), g.randint(1, 20)
    weights = g.floats(*[x.shape[1 - turns_a], width][:: -1 if turns_b else 1])
    bias = g.floats(*g.choice([[], [width], [x.shape[turns_a], 1]]))
    scales = {"alpha": g.choice([1.0, 0.5]), "beta": g.choice([1.0, -2.0])}
    g.add("Gemm", x, weights, bias, transA=turns_a, transB=turns_b, **scales)


@step
def einsum(g):
    sizes = dict(zip("abcD", g.sizes(4), strict=True))
    terms = ["".join(g.choices("abcD", k=g.randint(1, 3))) for _ in range(g.randint(1, 3))]
    used = sorted(set("".join(terms)))
    output = "->" + "".join(g.sample(used, g.randint(0, len(used))))
    operands = [g.floats(*(sizes[label] for label in term)) for term in terms]
    g.add("Einsum", *operands, equation=",".join(terms) + output)


def sliding(g, rank, dilates=True):
    window = g.sizes(rank, 1, 3)
    attributes = {"kernel_shape": window, "strides": g.sizes(rank, 1, 3)}
    if g.random() < 0.2:
        # ONNX Runtime pads by less than nothing when the stride exceeds the window.
        attributes["strides"] = [g.randint(1, size) for size in window]
        return attributes | {"auto_pad": g.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    attributes["pads"] = [g.randrange(size) for size in window * 2]
    return attributes | {"dilations": g.sizes(rank, 1, 2) if dilates else None}


def image(g, exact=False):
    """Its sides are no shorter than a window."""
    x = g.pick(3, 5, exact)
    growth = [0, 0, *(max(5 - size, 0) for size in x.shape[2:])]
    return padded(g, x, [0] * x.rank + growth) if any(growth) else x


@step
def convolution(g):
    x = image(g)
    channels, attributes = x.shape[1], sliding(g, x.rank - 2)
    groups = g.choice([1, channels, math.gcd(channels, 2)])
    features = groups * g.randint(1, 5)
    shape, op = [features, channels // groups], g.choice(["Conv", "ConvTranspose"])
    if op == "ConvTranspose":
        shape = [channels, features // groups]
        if "pads" in attributes:
            attributes["output_padding"] = [g.randrange(s) for s in attributes["strides"]]
    weights = g.floats(*shape, *attributes["kernel_shape"], scale=0.25)
    y = g.add(op, x, weights, g.choice([None, g.floats(features)]), group=groups, **attributes)
    if g.flag():
        g.add(
            g.choice(["Mul", "Add"]), y, g.floats(*g.choice([[features], [1]]), *[1] * (x.rank - 2))
        )


@step
def pooling(g):
    op, dilates_since = g.choice([("MaxPool", 10), ("AveragePool", 19), ("LpPool", 18)])
    has_indices = op == "MaxPool" and g.flag()
    x = image(g, exact=has_indices)
    attributes = sliding(g, x.rank - 2, g.opset >= dilates_since)
    # With dilations, ONNX Runtime counts the padding of the wrong axis.
    if op == "AveragePool" and max(attributes.get("dilations") or [1]) == 1:
        attributes["count_include_pad"] = g.flag()
    # Before opset 19, ONNX Runtime counts the overhang as padding.
    if "pads" in attributes and g.opset >= dilates_since:
        attributes["ceil_mode"] = g.flag()
    if has_indices:
        attributes |= {"outputs": 2, "storage_order": g.flag()}
    g.add(op, x, exact=op == "MaxPool", **attributes)


@step
def resize(g):
    x = g.pick(4, 4)
    scales = np.float32([1, 1, *g.choices([0.5, 0.6, 1, 1.5, 2, 3], k=2)])
    if min(x.shape[2:]) < 2:
        scales = np.maximum(scales, 1)
    mode = g.choice(["nearest", "linear", *["cubic"] * (g.opset >= 11)])
    if g.opset < 9:
        return g.add("Upsample", x, scales=scales.tolist(), mode=mode)
    if g.opset < 11:
        return g.add("Upsample" if g.opset == 9 else "Resize", x, scales, mode=mode)
    transforms = ["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"]
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": g.choice(transforms),
        "nearest_mode": g.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "exclude_outside": g.flag() if mode == "cubic" else None,
    }
    none = np.float32([])
    if g.flag():
        return g.add("Resize", x, none, none, ints([*x.shape[:2], *g.sizes(2, 2, 9)]), **attributes)
    return g.add("Resize", x, none, scales, **attributes)


@step
def grid_sample(g):
    x = g.pick(4, 4)
    mode = g.choice(["nearest", *(("bi" if g.opset < 20 else "") + m for m in ("linear", "cubic"))])
    grid = g.given(g.numbers.uniform(-1.4, 1.4, [x.shape[0], *g.sizes(2), 2]).astype(np.float32))
    paddings = ["zeros", "border", *["reflection"] * (min(x.shape[2:]) > 1)]
    g.add("GridSample", x, grid, mode=mode, padding_mode=g.choice(paddings), align_corners=g.flag())


@step
def regions(g):
    x, count = g.pick(4, 4), g.randint(1, 4)
    corners = np.sort(g.numbers.uniform(0, 9, [count, 2, 2]), axis=1).reshape(count, 4)
    images = g.integers([count], 0, x.shape[0])
    if g.flag():
        rois = g.given(np.column_stack([images.value, corners]).astype(np.float32))
        return g.add("MaxRoiPool", x, rois, pooled_shape=g.sizes(2, 1, 3), spatial_scale=0.7)
    attributes = {"output_height": g.randint(1, 3), "output_width": 2, "spatial_scale": 0.7}
    transform = g.choice(["half_pixel", "output_half_pixel"]) if g.opset >= 16 else None
    return g.add(
        "RoiAlign",
        *(x, g.given(corners.astype(np.float32)), images),
        mode=g.choice(["avg", "max"]),
        sampling_ratio=g.randint(0, 2),
        coordinate_transformation_mode=transform,
        **attributes,
    )


@step
def gather(g):
    x = g.pick(1)
    axis = g.axis(x.rank)
    size = x.shape[axis]
    match g.randrange(3):
        case 0:
            indices = g.integers(g.sizes(g.randint(0, 2), 0, 3), -size, size)
            g.add("Gather", x, indices, axis=axis, exact=True)
        case 1:
            indices = g.integers([g.randint(1, n) for n in x.shape], -size, size)
            g.add("GatherElements", x, indices, axis=axis, exact=True)
        case 2:
            depth = g.randint(1, x.rank)
            g.add("GatherND", x, g.integers([3, depth], 0, x.shape[:depth]), exact=True)


@step
def scatter(g):
    """The updates come from the very tensor that they are written into."""
    x = g.pick(1)
    how = g.choice(["add", "mul", "max", "min", None]) if g.opset >= 18 else None
    count = g.randint(1, x.shape[0])
    rows = (g.choices if how else g.sample)(range(x.shape[0]), k=count)
    updates = g.add("Gather", x, ints(range(count)), exact=True)
    if g.flag():
        return g.add("ScatterND", x, g.given(ints(rows)[:, None]), updates, reduction=how)
    indices = np.broadcast_to(ints(rows).reshape(-1, *[1] * (x.rank - 1)), updates.shape)
    op = "Scatter" if g.opset < 11 else "ScatterElements"
    return g.add(op, x, g.given(indices.copy()), updates, reduction=how)


@step
def blocks(g):
    x = g.floats(g.randint(1, 2), 8, 2 * g.randint(1, 3), 4)
    mode = g.choice(["DCR", "CRD"]) if g.opset >= 11 else None
    op, attributes = g.choice([("DepthToSpace", {"mode": mode}), ("SpaceToDepth", {})])
    g.add(op, x, blocksize=2, exact=True, **attributes)


@step
def recurrent(g):
    op, gates, functions = g.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    x, width = g.pick(3, 3), g.randint(1, 9)
    direction = g.choice(["forward", "reverse", "bidirectional"])
    sides = 2 if direction == "bidirectional" else 1
    weights = [g.floats(sides, gates * width, size, scale=0.25) for size in (x.shape[2], width)]
    optional = [
        g.floats(sides, 2 * gates * width),
        g.integers([x.shape[1]], 1, x.shape[0] + 1, np.int32),
        g.floats(sides, x.shape[1], width),
    ]
    attributes = {"direction": direction, "hidden_size": width, "clip": g.choice([None, 1.5])}
    if op == "LSTM":
        optional += [g.floats(sides, x.shape[1], width), g.floats(sides, 3 * width)]
        attributes["input_forget"] = g.flag()
    if op == "GRU":
        attributes["linear_before_reset"] = g.flag()
    if g.flag():
        attributes["activations"] = g.choices(["Tanh", "Sigmoid", "Softsign"], k=functions * sides)
    optional = [g.choice([None, tensor]) for tensor in optional]
    g.add(op, x, *weights, *optional, outputs=3 if op == "LSTM" else 2, **attributes)


@step
def quantised_product(g):
    g.since(13)
    x = g.pick(2, exact=True)
    kind = g.choice([np.uint8, np.int8])
    parameters = np.float32(0.25), g.integers([], 3, 9, kind)
    integers = g.add("QuantizeLinear", x, *parameters, exact=True)
    # Larger weights would saturate in ONNX Runtime, on a CPU without VNNI.
    weights = g.integers([x.shape[-1], g.randint(2, 20)], -2, 3, np.int8)
    zeros = g.integers(weights.shape[1:], -1, 2, np.int8)
    if g.flag():
        return g.add("MatMulInteger", integers, weights, parameters[1], zeros)
    scales = np.float32(g.choices([0.125, 0.5], k=weights.shape[1]))
    factors = [
        g.add("DequantizeLinear", integers, *parameters),
        g.add("DequantizeLinear", weights, scales, zeros, axis=1),
    ]
    return g.add("MatMul", *factors)


@step
def selection(g):
    """The results are never f32, so that no later step meets a size that depends on data."""
    x = g.add("Cast", g.pick(1, exact=True), to=TensorProto.INT64, exact=True)
    axis = g.choice([None, g.axis(x.rank)])
    match g.randrange(3):
        case 0:
            g.add("NonZero", x)
        case 1:
            marks = g.integers([x.value.size if axis is None else x.shape[axis]], 0, 2, bool)
            g.add("Compress", x, marks, axis=axis)
        case 2:
            g.add("Unique", x, axis=axis, sorted=g.flag(), outputs=4)
