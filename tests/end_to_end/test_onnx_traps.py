"""The kinds of fault that compilers have shipped, on every target and in the constant folder.

Rewrites that ignore an attribute are left to the random graphs, which vary them all.
"""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import TARGETS, assert_close, normal, parse, reference

WAYS = pytest.mark.parametrize("way", [*TARGETS, "folded"])


def run_all(modelc, way, bodies, inputs, oracle, **weights):
    """Each body computes `y`, in one model. They are compared with `oracle` one by one."""
    kinds = {"float32": "float", "int32": "int32", "int64": "int64"}
    ports = ", ".join(f"{kinds[x.dtype.name]}[] {name}" for name, x in inputs.items())
    models = [parse(f"({ports}) => (float[] y) {{ {body} }}", 22, **weights) for body in bodies]
    whole = parse(
        f"({'' if way == 'folded' else ports}) => () {{}}",
        22,
        **weights,
        **(inputs if way == "folded" else {}),
    )
    for number, model in enumerate(models):
        model.graph.output[0].ClearField("type")
        own = {name: f"{name}_{number}" for node in model.graph.node for name in node.output}
        for node in model.graph.node:
            copy = whole.graph.node.add()
            copy.CopyFrom(node)
            for names in (copy.input, copy.output):
                names[:] = [own.get(name, name) for name in names]
        whole.graph.output.add(name=own["y"])
    given = [] if way == "folded" else list(inputs.values())
    outputs = modelc.run(modelc.save(whole), given, *TARGETS.get(way, ()))
    for body, model, got in zip(bodies, models, outputs, strict=True):
        try:
            assert_close([got], oracle(model, inputs))
        except AssertionError as error:
            pytest.fail(f"{body}: {error}")


def by_onnx_runtime(model, inputs):
    return reference(model, list(inputs.values()))


def by_numpy(model, inputs):
    """ONNX's own evaluator, for where ONNX Runtime loses a NaN, or crashes on an empty tensor."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, inputs)


@WAYS
def test_nan_and_infinity_are_never_lost(modelc, way):
    x = normal(1, 3, 4, 4)
    x[0, 0, 0, 1], x[0, 1, 2, 2], x[0, 2, 3, 0] = np.nan, np.inf, -np.inf
    bodies = [
        *(f"y = {op} (x, zero)" for op in ("Mul", "Max", "Min", "Clip")),
        *(f"y = {op} (x, x)" for op in ("Sub", "Div", "Equal", "LessOrEqual")),
        *(f"y = {op} (x)" for op in ("Relu", "Tanh", "Abs", "HardSigmoid", "Softmax", "IsNaN")),
        *(f"y = Reduce{op} (x, last)" for op in ("Max", "Min", "Sum", "Mean", "Prod")),
        "y = Div (zero, x)",
        "y = MatMul (x, zeros)",
        "p = MatMul (x, w) y = Mul (p, zero)",
        "p = MatMul (w, w) y = Mul (p, x)",
        "l = Less (x, zero) y = Not (l)",
        "y = CumSum (x, three)",
        "y = ArgMax <axis = 3> (x)",
    ]
    weights = {"zero": np.float32(0), "zeros": np.zeros((4, 4), np.float32), "w": normal(4, 4)}
    lists = {"last": [3], "three": np.int64(3)}
    run_all(modelc, way, bodies, {"x": x}, by_numpy, **weights, **lists)


@WAYS
def test_empty_tensors(modelc, way):
    inputs = {"e": normal(2, 0, 3), "x": normal(2, 4, 3), "none": np.zeros(0, np.int64)}
    bodies = [
        *(f"y = Reduce{op} (e, one)" for op in ("Sum", "Prod", "Max", "Min", "L2", "LogSum")),
        *(f"y = {op} (e)" for op in ("Exp", "Softmax", "Transpose", "Shape", "NonZero")),
        "y = Concat <axis = 1> (e, x, e)",
        "y = Pad (e, pads, seven)",
        "y = Tile (e, twice)",
        "t = Transpose <perm = [0, 2, 1]> (e) p = MatMul (t, e) y = Add (p, seven)",
        "a = Squeeze (one) y = CumSum (e, a)",
        "y = Slice (x, one, one, one)",
        "y = Unique (none)",
        "depth = Squeeze (one) y = OneHot (none, depth, pair)",
    ]
    lists = {"one": [1], "pads": [0, 1, 0, 0, 1, 1], "twice": [2, 2, 2]}
    run_all(modelc, way, bodies, inputs, by_numpy, seven=np.float32(7), pair=normal(2), **lists)
    bodies = [
        "y, i = TopK <axis = 1> (x, zero)",
        "y = Gather <axis = 1> (x, none)",
        "y = Gather <axis = 1> (e, none)",
        "i = Cast <to = 7> (e) y = ScatterElements <axis = 1> (x, i, e)",
        "i = Cast <to = 7> (e) y = GatherElements <axis = 1> (x, i)",
    ]
    run_all(modelc, way, bodies, inputs, by_onnx_runtime, zero=[0])


@WAYS
def test_integer_rules_and_casts(modelc, way):
    inputs = {
        "a": np.int32([-7, 7, -7, 7, 0, 300, -300, 2**31 - 1]),
        "b": np.int32([2, -2, -2, 2, 5, 7, 7, -3]),
        "x": np.float32([-2.5, -1.5, -0.5, -0.0, 0.25, 0.5, 1.5, 2.5]),
    }
    bodies = [
        *(f"y = {op} (a, b)" for op in ("Div", "Mod", "Mod <fmod = 1>", "Mul", "BitwiseXor")),
        "d = Div (a, b) y = Mul (d, b)",
        "f = Cast <to = 1> (b) y = Mod <fmod = 1> (x, f)",
        *(f"n = Cast <to = {via}> (a) y = Cast <to = 6> (n)" for via in (2, 3, 5, 9)),
        *(f"n = Cast <to = {via}> (x) y = Cast <to = 1> (n)" for via in (6, 9, 10)),
        "y = Round (x)",
        "y = QuantizeLinear (x, tiny)",
    ]
    run_all(modelc, way, bodies, inputs, by_onnx_runtime, tiny=np.float32(1 / 128))


@WAYS
def test_an_update_never_reads_what_it_has_written(modelc, way):
    inputs = {"x": normal(40, 40), "order": np.random.default_rng(0).permutation(40)}
    updates = [
        "u = Identity (t)",
        "u = Transpose (t)",
        "u = Gather (t, order)",
        "u = Slice (t, last, before, rows, last)",
        "u = MatMul (t, t)",
        "u = CumSum (t, rows)",
    ]
    uses = [
        "i = Unsqueeze (order, last) y = ScatterND (t, i, u)",
        'i = Unsqueeze (order, last) s = ScatterND <reduction = "add"> (t, i, u) y = Sub (s, t)',
        "y = Add (t, u)",
    ]
    bodies = [f"t = Tanh (x) {update} {use}" for update in updates for use in uses]
    run_all(modelc, way, bodies, inputs, by_onnx_runtime, last=[-1], before=[-99], rows=[0])


def test_a_coefficient_that_cancels_exactly_has_the_phase_zero(modelc):
    graph = """(float[1, 4] x) => (float[] phase, float[] plain) {
        spectrum = STFT (x, four, , four)
        real = Gather <axis = 3> (spectrum, zero)
        imaginary = Gather <axis = 3> (spectrum, one)
        slope = Div (imaginary, real)
        phase = Atan (slope)
        nothing = Sub (x, x)
        undefined = Div (nothing, nothing)
        plain = Atan (undefined)
    }"""
    model = parse(graph, zero=np.int64(0), one=np.int64(1), four=np.int64(4))
    phase, plain = modelc.run(modelc.save(model), [np.float32([[1, 1, 0, 0]])])
    assert_close([phase], [np.float32([[[0, -np.pi / 4, 0]]])])
    assert np.isnan(plain).all()
