"""Branches, loops, sequences and model-local functions, against ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from support import TARGETS, UNSUPPORTED, assert_matches, normal, parse

EACH_TARGET = pytest.mark.parametrize("target", TARGETS)
TRUE, FALSE = np.array(True), np.array(False)


def has_branches(modelc, inputs):
    report = modelc("inspect", "model.onnx", *modelc.input_flags(inputs), "--json")
    return any("go_to" in step for step in json.loads(report.stdout)["steps"])


@EACH_TARGET
def test_a_condition_stays_an_input_if_the_branches_agree(modelc, target):
    graph = """(bool c, float[3, 4] x) => (float[] y, float[] z) {
        y = If (c) <
            then_branch = yes () => (float[] a) { a = MatMul (x, w) },
            else_branch = no () => (float[] b) { b = Relu (late) }>
        late = Neg (x)
        z = Add (w, w)
    }"""
    x = normal(3, 4)
    assert_matches(modelc, parse(graph, w=normal(4, 4)), [TRUE, x], [FALSE, x], target=target)


BRANCHES_DIFFER = """(bool c, float[3, 4] x) => (float[] y) {
    y = If (c) <
        then_branch = yes () => (float[] a) { a = Transpose (x) },
        else_branch = no () => (float[] b) { b = Concat <axis = 0> (x, x) }>
}"""


def test_a_condition_decides_a_shape_if_the_branches_differ(modelc):
    for condition in (TRUE, FALSE):
        assert_matches(modelc, parse(BRANCHES_DIFFER), [condition, normal(3, 4)])
    failure = modelc("run", "model.mcx", *modelc.input_flags([TRUE, normal(3, 4)]), status=1)
    assert "input 'c' decides a shape" in failure.stderr


def test_branches_whose_ranks_differ_by_data_are_refused(modelc):
    graph = BRANCHES_DIFFER.replace("bool c", "float[100] d").replace(
        "y = If", "m = ReduceMax (d) c = Cast <to = 9> (m) y = If"
    )
    graph = graph.replace("Transpose", "ReduceMax <keepdims = 0>")
    failure = modelc("run", modelc.save(parse(graph)), status=UNSUPPORTED)
    assert "If with branches of different ranks" in failure.stderr


def test_a_branch_that_the_shapes_rule_out_is_never_imported(modelc):
    graph = """(float[3, n] x) => (float[] y) {
        size = Shape <start = 1> (x)
        c = Equal (size, one)
        y = If (c) <
            then_branch = yes () => (float[] a) { s = Squeeze (x, one) a = custom.Unknown (s) },
            else_branch = no () => (float[] b) { b = Identity (x) }>
    }"""
    path = modelc.save(parse(graph, one=[1]))
    np.testing.assert_array_equal(modelc.run(path, [normal(3, 2)])[0], normal(3, 2))
    assert "custom.Unknown" in modelc("run", path, "--dim", "n=1", status=UNSUPPORTED).stderr


@EACH_TARGET
def test_a_count_stays_an_input_if_nothing_is_stacked(modelc, target):
    graph = """(int64 n, float[6, 4] x) => (float[] y) {
        y = Loop (n, , zeros) <body = b (int64 i, bool c, float[] sum) => (bool go, float[] more) {
            go = Identity (c)
            start = Unsqueeze (i, first)
            end = Add (start, two)
            rows = Slice (x, start, end, first)
            more = Add (sum, rows)
        }>
    }"""
    model = parse(graph, zeros=np.zeros((2, 4), np.float32), first=[0], two=[2])
    runs = [[np.array(n), normal(6, 4)] for n in (3, 0, 5)]
    assert_matches(modelc, model, *runs, target=target)
    assert has_branches(modelc, runs[0])


@EACH_TARGET
def test_a_loop_that_stops_early_stacks_only_its_rounds(modelc, target):
    graph = """(float[100] x) => (float[] last, float[] all) {
        last, all = Loop (most, yes, x) <
            body = b (int64 i, bool c, float[] now) => (bool go, float[] next, float[] seen) {
                next = Add (now, now)
                seen = Neg (now)
                top = ReduceMax <keepdims = 0> (next)
                go = Less (top, limit)
            }>
    }"""
    model = parse(graph, most=np.int64(8), yes=TRUE, limit=np.float32(20))
    assert_matches(modelc, model, *([normal(100) * k] for k in (1, 100, 0)), target=target)


@EACH_TARGET
@pytest.mark.parametrize(("counter", "condition"), [("[1]", ""), ("", "[1]"), ("[1]", "[1]")])
def test_a_body_may_declare_its_counter_and_condition_as_vectors(
    modelc, target, counter, condition
):
    graph = f"""(float[3] x) => (float[] y, int64[] rounds) {{
        y, rounds = Loop (three, yes, x) <
            body = b (int64{counter} i, bool{condition} c, float[3] now)
                => (bool{condition} go, float[3] next, int64{counter} round) {{
                go = Identity (c)
                round = Identity (i)
                next = Add (now, now)
            }}>
    }}"""
    model = parse(graph, three=np.int64(3), yes=[True] if condition else TRUE)
    assert_matches(modelc, model, [normal(3)], target=target)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (
            "y = Scan (x, x) <num_scan_inputs = 1, body = b (float[3] s, float r) => (float[3] t) {"
            " u = Add (s, r) t = MatMul (u, r) }>",
            "cannot multiply a scalar",
        ),
        (
            "z, y = If (c) <then_branch = a () => (float[3] p) { p = Neg (x) },"
            " else_branch = b () => (float[3] q) { q = Abs (x) }>",
            "more outputs than its branches",
        ),
        (
            "z, y = Loop (, c, x) <body = b (int64 i, bool go, float[3] s)"
            " => (bool go, float[3] t) { t = Neg (s) }>",
            "more outputs than its body",
        ),
    ],
    ids=["Scan", "If", "Loop"],
)
def test_a_subgraph_that_does_not_fit_its_node_is_an_error(modelc, node, reason):
    path = modelc.save(parse(f"(bool c, float[3] x) => (float[] y) {{ {node} }}"))
    assert reason in modelc("inspect", path, status=1).stderr


def test_a_loop_whose_shapes_grow_is_unrolled(modelc):
    graph = """(float[2] x) => (float[] y, float[] z) {
        empty = SequenceEmpty ()
        y, list = Loop (forever, yes, x, empty) <
            body = b (int64 i, bool c, float[] now, seq(float[]) s)
                => (bool go, float[] next, seq(float[]) t) {
                next = Concat <axis = 0> (now, x)
                t = SequenceInsert (s, next)
                go = Less (i, three)
            }>
        z = ConcatFromSequence <axis = 0> (list)
    }"""
    model = parse(graph, forever=np.int64(2**63 - 1), yes=TRUE, three=np.int64(3))
    assert_matches(modelc, model, [normal(2)])
    assert not has_branches(modelc, [normal(2)])


@EACH_TARGET
def test_scan_follows_its_axes_and_directions(modelc, target):
    graph = """(float[3] s, float[3, 5] a, float[5, 3] b) => (float[] t, float[] y, float[] z) {
        t, y, z = Scan (s, a, b) <
            num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = f (float[3] now, float[3] p, float[3] q)
                => (float[3] next, float[3] u, float[3] v) {
                u = Mul (now, p)
                next = Add (u, q)
                v = Neg (next)
            }>
    }"""
    assert_matches(modelc, parse(graph), [normal(3), normal(3, 5), normal(5, 3)], target=target)


def test_sequences_of_known_length(modelc):
    graph = """(float[7, 2] x, int64 at) => (float[] y, float[] z, int64 n) {
        parts = SplitToSequence (x, three)
        fewer = SequenceErase (parts)
        mapped = SequenceMap (fewer, x) <body = f (float[] p, float[] all) => (float[] q) {
            top = ReduceMax (all)
            q = Mul (p, top)
        }>
        y = SequenceAt (mapped, at)
        more = SequenceInsert (mapped, y, back)
        z = ConcatFromSequence <axis = -1, new_axis = 1> (more)
        n = SequenceLength (parts)
    }"""
    model = parse(graph, three=np.int64(3), back=np.int64(-1))
    assert_matches(modelc, model, *([normal(7, 2), np.array(at)] for at in (0, -1)))


def with_functions(graph, *functions):
    model = parse(graph, opset=18)
    header = '<domain: "custom", opset_import: ["" : 18, "custom" : 1]>'
    model.functions.extend(onnx.parser.parse_function(header + text) for text in functions)
    return model


def test_functions_pass_on_their_attributes(modelc):
    graph = """(float[9] x) => (float[] y, float[] z) {
        y = custom.Twice <slope = 0.5> (x)
        z = custom.Leak (x)
    }"""
    model = with_functions(
        graph,
        "Leak <a: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @a> (x) }",
        """Twice <slope> (x) => (y) {
            once = custom.Leak <a: float = @slope> (x)
            y = custom.Leak <a: float = @slope> (once)
        }""",
    )
    assert_matches(modelc, model, [normal(9)])


def test_a_function_that_calls_itself_is_an_error(modelc):
    graph = "(float[9] x) => (float[] y) { y = custom.F (x) }"
    path = modelc.save(with_functions(graph, "F (x) => (y) { y = custom.F (x) }"))
    assert "does a function call itself?" in modelc("run", path, status=1).stderr
