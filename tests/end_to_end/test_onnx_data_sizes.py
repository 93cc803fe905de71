"""Selections, loops and sequences whose sizes only a run knows, against ONNX Runtime."""

import json

import numpy as np
import pytest
from support import TARGETS, UNSUPPORTED, assert_close, normal, parse, reference

OPEN_TARGETS = pytest.mark.parametrize("target", ["cpu", "cuda"])
EACH_TARGET = pytest.mark.parametrize("target", TARGETS)
CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "first": [0],
    "second": [1],
    "three": [3],
    "yes": np.array(True),
    "forever": np.int64(2**63 - 1),
    "cut": np.float32(0.5),
}


def assert_serves(modelc, graph, runs, target="cpu", **weights):
    """One artifact, compiled with no sizes, gives ONNX Runtime's outputs for all the inputs."""
    model = parse(graph, **CONSTANTS, **weights)
    flags = [flag for flag in TARGETS[target] if flag != "--emulate"]
    modelc("compile", modelc.save(model), *flags, "-o", "model.mcx")
    for inputs in runs:
        assert_close(modelc.run("model.mcx", inputs, *TARGETS[target]), reference(model, inputs))


@OPEN_TARGETS
def test_selections_take_open_inputs(modelc, target):
    graph = """(float[n, 3] x) => (int64[] at, float[] kept, float[] both, float[] best,
                                   float[] values, int64[] firsts, int64[] groups, int64[] sizes) {
        marks = Greater (x, cut)
        at = NonZero (marks)
        again = NonZero (marks)
        column = Gather <axis = 1> (marks, zero)
        kept = Compress <axis = 0> (x, column)
        p = Transpose (at)
        q = Transpose (again)
        a = GatherND (x, p)
        b = GatherND (x, q)
        both = Mul (a, b)
        count = Shape (a)
        k = Min (count, three)
        best, order = TopK (a, k)
        rounded = Round (x)
        values, firsts, groups, sizes = Unique <sorted = 0> (rounded)
    }"""
    assert_serves(modelc, graph, [[normal(40, 3)], [normal(1, 3) + 2], [normal(5, 3) - 9]], target)


@OPEN_TARGETS
def test_suppression_takes_any_number_of_boxes(modelc, target):
    graph = """(float[b, n, 4] boxes, float[b, c, n] scores) => (int64[] few, int64[] all) {
        few = NonMaxSuppression (boxes, scores, three, cut, cut)
        all = NonMaxSuppression <center_point_box = 1> (sized, scores, forever, cut)
        sized = Abs (boxes)
    }"""
    shapes = [(2, 3, 17), (1, 1, 1), (1, 2, 0)] + ([(1, 1, 3000)] if target == "cpu" else [])
    runs = [[normal(b, n, 4), normal(b, c, n)] for b, c, n in shapes]
    assert_serves(modelc, graph, [*runs, [normal(1, 9, 4), normal(1, 2, 9) - 9]], target)


@EACH_TARGET
def test_branches_may_differ_in_size(modelc, target):
    graph = """(float[6, 2] x) => (float[] y, float[] sum) {
        top = ReduceMax <keepdims = 0> (x)
        c = Greater (top, cut)
        y = If (c) <
            then_branch = a () => (float[] p) {
                column = Gather <axis = 1> (x, zero)
                marks = Greater (column, cut)
                p = Compress <axis = 0> (x, marks)
            },
            else_branch = b () => (float[] q) { q = Transpose (x) }>
        sum = ReduceSum (y, first)
    }"""
    assert_serves(modelc, graph, [[normal(6, 2) + shift] for shift in (0.5, -9, 9)], target)


GROWING = """(float[2] x) => (float[] y, float[] tops) {
    y, tops = Loop (most, yes, x) <
        body = b (int64 i, bool c, float[] now) => (bool go, float[] next, float top) {
            top = ReduceSum <keepdims = 0> (now)
            more = Abs (x)
            next = Concat <axis = 0> (now, more)
            go = Less (top, limit)
        }>
}"""


@pytest.mark.parametrize(
    ("target", "most"), [("cpu", 2**63 - 1), ("cuda", 2**63 - 1), ("cpu", 50), ("tpu", 50)]
)
def test_a_state_grows_until_the_data_ends_the_loop(modelc, target, most):
    runs = [[np.float32([step, step])] for step in (0.25, 2, 20)]
    assert_serves(modelc, GROWING, runs, target, most=np.int64(most), limit=np.float32(19))


@OPEN_TARGETS
def test_a_decoder_grows_its_caches_within_a_loop(modelc, target):
    graph = """(float[b, t, 8] x, int64 n) => (float[] keys, float[] values, float[] outputs) {
        start = Gather <axis = 1> (x, first)
        keys, values, last, outputs = Loop (n, yes, x, x, start) <
            body = f (int64 i, bool c, float[] k, float[] v, float[] q)
                => (bool go, float[] more_k, float[] more_v, float[] next, float[] seen) {
                key = MatMul (q, w)
                more_k = Concat <axis = 1> (k, key)
                more_v = Concat <axis = 1> (v, q)
                columns = Transpose <perm = [0, 2, 1]> (more_k)
                scores = MatMul (q, columns)
                shares = Softmax (scores)
                next = MatMul (shares, more_v)
                seen = Neg (next)
                go = Less (i, twenty)
            }>
    }"""
    runs = [[normal(2, 3, 8), np.array(30)], [normal(1, 1, 8), np.array(2)]]
    assert_serves(modelc, graph, runs, target, w=normal(8, 8, scale=0.3), twenty=np.int64(20))


@EACH_TARGET
def test_states_that_start_alike_may_part_later(modelc, target):
    graph = """(float[2] x, float[5] y, int64 n) => (float[] a, float[] b, float[] c) {
        a, b, c = Loop (n, , x, x, x) <body = f (int64 i, bool go, float[] p, float[] q, float[] r)
            => (bool on, float[] s, float[] t, float[] u) {
            on = Identity (go)
            s = Neg (y)
            t = Neg (p)
            u = Neg (q)
        }>
    }"""
    assert_serves(modelc, graph, [[normal(2), normal(5), np.array(n)] for n in range(4)], target)


def test_the_tpu_refuses_a_size_without_a_bound(modelc):
    model = parse(GROWING, **CONSTANTS, most=CONSTANTS["forever"], limit=np.float32(19))
    failure = modelc("inspect", modelc.save(model), "--target=tpu", status=UNSUPPORTED)
    assert "has no bound" in failure.stderr


@EACH_TARGET
def test_a_state_that_shrinks_keeps_its_bound(modelc, target):
    graph = """(float[30] x, int64 n) => (float[] y) {
        y = Loop (n, , x) <body = b (int64 i, bool c, float[] now) => (bool go, float[] next) {
            go = Identity (c)
            mean = ReduceMean (now)
            marks = Greater (now, mean)
            next = Compress (now, marks)
        }>
    }"""
    assert_serves(modelc, graph, [[normal(30), np.array(n)] for n in (0, 1, 3)], target)
    ports = json.loads(modelc("inspect", "model.mcx", "--json").stdout)["outputs"]
    assert ports[0]["shape"] == [30]


@EACH_TARGET
def test_long_stacks_grow_as_turns_fill_them(modelc, target):
    graph = """(float[40] x, int64 last) => (float[] rows) {
        rows = Loop (most, yes) <body = b (int64 i, bool c) => (bool go, float[40] row) {
            scale = Cast <to = 1> (i)
            row = Mul (x, scale)
            go = Less (i, last)
        }>
    }"""
    runs = [[normal(40), np.array(last)] for last in (0, 15, 16, 50)]
    assert_serves(modelc, graph, runs, target, most=np.int64(2000))


@EACH_TARGET
def test_a_loop_is_unrolled_if_its_turn_decides_a_size(modelc, target):
    graph = """(float[1] x) => (float[] y) {
        y = Loop (four, , x) <body = b (int64 i, bool c, float[] now) => (bool go, float[] next) {
            go = Identity (c)
            steps = Range (zero, i, one)
            floats = Cast <to = 1> (steps)
            sum = ReduceSum (floats)
            next = Add (now, sum)
        }>
    }"""
    assert_serves(modelc, graph, [[normal(1)]], target, four=np.int64(4))


@OPEN_TARGETS
def test_sequences_of_open_length(modelc, target):
    graph = """(float[n, 2] x, int64[n] repeats) => (float[] y, float[] z, float[] last, int64 m) {
        rows = SplitToSequence <keepdims = 0> (x)
        length = SequenceLength (rows)
        empty = SequenceEmpty ()
        even, ragged = Loop (length, yes, empty, empty) <
            body = b (int64 i, bool c, seq(float[]) s, seq(float[]) t)
                => (bool go, seq(float[]) u, seq(float[]) v) {
                go = Identity (c)
                row = SequenceAt (rows, i)
                u = SequenceInsert (s, row)
                at = Unsqueeze (i, first)
                times = Gather (repeats, at)
                shape = Concat <axis = 0> (times, second)
                repeated = Expand (row, shape)
                v = SequenceInsert (t, repeated)
            }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (even)
        z = ConcatFromSequence <axis = 0> (ragged)
        triples = SplitToSequence (z, size)
        last = SequenceAt (triples, back)
        m = SequenceLength (triples)
    }"""
    runs = [[normal(len(counts), 2), np.array(counts)] for counts in ([2, 1, 4], [3])]
    assert_serves(modelc, graph, runs, target, size=np.int64(3), back=np.int64(-1))


@OPEN_TARGETS
def test_scan_and_recurrent_layers_take_any_batch_and_length(modelc, target):
    graph = """(float[t, b, 3] x, int32[b] lengths)
        => (float[] y, float[] h, float[] g, float[] z) {
        y, h = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r, , lengths)
        g = GRU <hidden_size = 4> (x, v, s)
        start = Gather (x, zero)
        end, z = Scan (start, x) <num_scan_inputs = 1, scan_input_directions = [1],
            body = f (float[] now, float[] row) => (float[] next, float[] seen) {
                next = Add (now, row)
                seen = Neg (next)
            }>
    }"""
    weights = {"w": normal(2, 16, 3), "r": normal(2, 16, 4), "v": normal(1, 12, 3)}
    runs = [[normal(5, 3, 3), np.int32([5, 2, 4])], [normal(1, 1, 3), np.int32([1])]]
    assert_serves(modelc, graph, runs, target, s=normal(1, 12, 4), **weights)


# Each of these reads `rows`, of [n, 4], whose padding on the TPU must not show.
PADDED_USES = """
    t = Transpose (rows)
    gram = MatMul (t, rows)
    weights = Softmax <axis = 0> (rows)
    sums = CumSum <reverse = 1> (rows, zero)
    twice = Tile (rows, twos)
    framed = Pad (rows, pads, cut)
    image = Unsqueeze (t, first)
    smooth = Conv <pads = [1, 1], strides = [2]> (image, filters)
    pooled = MaxPool <kernel_shape = [3], pads = [1, 1]> (image)
    tail = Slice (rows, back, ends, first)
"""


@EACH_TARGET
def test_any_operator_takes_a_size_that_depends_on_data(modelc, target):
    names = ["gram", "weights", "sums", "twice", "framed", "smooth", "pooled", "tail"]
    graph = f"""(float[9, 4] x) => ({", ".join(f"float[] {name}" for name in names)}) {{
        column = Gather <axis = 1> (x, zero)
        marks = Greater (column, cut)
        rows = Compress <axis = 0> (x, marks)
        {PADDED_USES}
    }}"""
    runs = []
    for kept in ([4], [1, 2, 7], range(9)):
        x = np.full((9, 4), np.nan, np.float32)
        x[kept] = normal(len(kept), 4)
        x[kept, 0] = 1
        runs.append([x])
    lists = {"twos": [2, 2], "pads": [1, 0, 2, 1], "back": [-2], "ends": [99]}
    assert_serves(modelc, graph, runs, target, filters=normal(2, 4, 3), **lists)
