"""Values that decide shapes, those that only seem to, and sizes that depend on data."""

import numpy as np
import pytest
from support import TARGETS, assert_matches, normal, parse

EACH_TARGET = pytest.mark.parametrize("target", TARGETS)


def test_a_window_that_only_moves_leaves_its_position_an_input(modelc):
    graph = """(float[10, 3] x, int64 at) => (float[] y, int64[] positions) {
        after = Add (at, four)
        positions = Range (at, after, one)
        start = Unsqueeze (at, first)
        end = Unsqueeze (after, first)
        y = Slice (x, start, end)
    }"""
    model = parse(graph, four=np.int64(4), one=np.int64(1), first=[0])
    assert_matches(modelc, model, *([normal(10, 3), np.array(at)] for at in (2, 6, 0)))
    flags = modelc.input_flags([normal(10, 3), np.array(7)])
    assert (
        "a slice of 4 leaves an axis of size 10"
        in modelc("run", "model.mcx", *flags, status=1).stderr
    )
    assert_matches(modelc, model, [normal(10, 3), np.array(7)])


def test_the_axis_of_a_running_sum_stays_an_input(modelc):
    model = parse("(float[3, 4] x, int64 axis) => (float[] y) { y = CumSum (x, axis) }")
    assert_matches(modelc, model, *([normal(3, 4), np.array(axis)] for axis in (0, -1)))


# Each reads `rows`, which is [n, 4], or `at`, which is [2, n], where n depends on the data.
USES = {
    "arithmetic": "a = Exp (rows) b = Mul (a, rows) y = Add (b, bias)",
    "cast_like": "a = CastLike (one, rows) b = CastLike (kept, a) y = Add (a, b)",
    "transposed": "y = Transpose (rows)",
    "reshaped": "t = Transpose (rows) y = Reshape (t, pairs)",
    "flattened": "u = Unsqueeze (rows, first) y = Flatten <axis = 2> (u)",
    "by_shape": "n = Shape <end = 1> (rows) s = Concat <axis = 0> (n, twos) y = Reshape (rows, s)",
    "filled": "s = Shape (rows) y = ConstantOfShape (s)",
    "expanded": "s = Shape (rows) y = Expand (bias, s)",
    "counted": "n = Size (kept) r = Range (zero, n, one) y = Cast <to = 1> (r)",
    "summed": "y = ReduceSum (rows, first)",
    "largest": "y = ReduceMax <axes = [1], keepdims = 0> (rows)",
    "layer": "p = MatMul (rows, w) y = Softmax (p)",
    "stacked": "y = Concat <axis = 0> (rows, x, rows)",
    "side_by_side": "y = Concat <axis = 1> (rows, rows)",
    "leading": "y = Slice (rows, first, three)",
    "columns": "y = Slice (rows, second, three, second)",
    "picked": "t = Transpose (at) y = GatherND (x, t)",
    "assigned": """t = Transpose (at) n = Shape <end = 1> (t) flat = Reshape (x, open)
                   v = Slice (flat, first, n) y = ScatterND (x, t, v)""",
    "spread": """ones = Cast <to = 7> (column) n = ReduceSum (ones) s = Concat <axis = 0> (n, three)
                 y = Expand (cut, s)""",
    "best": """n = Shape <end = 1> (rows) both = Concat <axis = 0> (n, three) k = ReduceMin (both)
               y, order = TopK <axis = 0> (rows, k)""",
    "sorted": """n = Shape <end = 1> (rows) v, order = TopK <axis = 0, largest = 0> (rows, n)
                 y = GatherElements (rows, order)""",
    "from_the_end": """n = Size (kept) r = Range (zero, n, one) b = Sub (r, n)
                       i = Unsqueeze (b, second) y = GatherND (rows, i)""",
    "filtered_again": """c = Gather <axis = 1> (rows, one) m = Less (c, cut)
                         y = Compress <axis = 0> (rows, m)""",
    "filtered_by_more": """t = Gather (at, zero) m = GreaterOrEqual (t, zero)
                           y = Compress <axis = 0> (rows, m)""",
}


@pytest.mark.parametrize("use", USES)
@EACH_TARGET
def test_sizes_that_depend_on_data_go_on_through(modelc, use, target):
    graph = f"""(float[20, 4] x) => (float[] y) {{
        marks = Greater (x, cut)
        at = NonZero (marks)
        column = Gather <axis = 1> (marks, zero)
        found = NonZero (column)
        kept = Squeeze (found, first)
        rows = Gather (x, kept)
        {USES[use]}
    }}"""
    lists = {
        "first": [0],
        "second": [1],
        "three": [3],
        "twos": [2, 2],
        "pairs": [2, -1],
        "open": [-1],
    }
    scalars = {"zero": np.int64(0), "one": np.int64(1), "cut": np.float32(0.5)}
    model = parse(graph, bias=normal(4), w=normal(4, 5), **lists, **scalars)
    x = normal(20, 4)
    assert_matches(modelc, model, [x], [x - 1.2], [x + 9], [x - 9], target=target)


@EACH_TARGET
def test_a_detector_keeps_the_boxes_that_survive(modelc, target):
    graph = """(float[1, 70, 4] boxes, float[1, 3, 70] scores, float[1] overlap)
        => (int64[] picks, float[] kept) {
        picks = NonMaxSuppression (boxes, scores, most, overlap, least)
        which = Gather <axis = 1> (picks, two)
        kept = Gather <axis = 1> (boxes, which)
    }"""
    model = parse(graph, most=[12], least=np.float32([0.2]), two=np.int64(2))
    runs = [
        [normal(1, 70, 4), normal(1, 3, 70) + shift, np.float32([overlap])]
        for shift, overlap in ((0, 0.1), (-1.5, 0.5), (-9, 0.5))
    ]
    assert_matches(modelc, model, *runs, target=target)


def test_the_places_of_a_constant_have_a_fixed_size(modelc):
    graph = "(float[2, 3] x) => (float[] y) { at = NonZero (m) r = Squeeze (at) y = Tile (x, r) }"
    assert_matches(modelc, parse(graph, m=[0, 1, 0, 1]), [normal(2, 3)])
