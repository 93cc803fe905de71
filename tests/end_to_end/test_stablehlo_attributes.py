"""Every operand, attribute and region of a StableHLO op is honoured or refused."""

import ml_dtypes
import numpy as np
import pytest
import xla
from jax import lax
from support import TARGETS, UNSUPPORTED, assert_close, normal

X = normal(4, 4)
TYPES = {"!m": "tensor<4x4xf32>", "!k": "tensor<4x2xf32>", "!i": "tensor<4x2xi32>"}
DOT = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]"
ALGORITHM = """algorithm = #stablehlo.dot_algorithm<lhs_precision_type = f8E5M2,
    rhs_precision_type = f8E5M2, accumulation_type = f32, lhs_component_count = 1,
    rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false>"""


def program(op, results="!m"):
    names = ", ".join(f"%r{index}" for index in range(results.count("!")))
    text = f"""func.func @main(%x: !m) -> ({results}) {{
        {names} = {op}
        return {names} : {results}
    }}
    func.func private @negate(%x: !m) -> !m {{
        %r = stablehlo.negate %x : !m
        return %r : !m
    }}"""
    for alias, tensor in TYPES.items():
        text = text.replace(alias, tensor)
    return text


def dot(attributes="", numbers=DOT, operands=2):
    return f""""stablehlo.dot_general"({", ".join(["%x"] * operands)})
        {{dot_dimension_numbers = #stablehlo.dot<{numbers}>{attributes and ", " + attributes}}}
        : ({", ".join(["!m"] * operands)}) -> !m"""


def call(target, attributes):
    return f"stablehlo.custom_call @{target}(%x) {{{attributes}}} : (!m) -> !m"


def composite(name, attributes):
    return f'stablehlo.composite "{name}" %x {{decomposition = @negate, {attributes}}} : (!m) -> !m'


REGION = "{ stablehlo.return %x : !m }"
REFUSED = [
    (dot(operands=3), "its operand 2"),
    (dot("scale = 2.0"), "'scale'"),
    (dot(numbers=f"{DOT}, lhs_ragged_dimensions = [0]"), "'lhs_ragged_dimensions'"),
    (dot("sparsity_config = #stablehlo.sparsity_config<>"), "'sparsity_config'"),
    (dot("precision_config = [#stablehlo<precision PACKED_NIBBLE>]"), "a precision other than"),
    (dot(ALGORITHM), "lhs_precision_type"),
    ('"stablehlo.add"(%x, %x, %x) : (!m, !m, !m) -> !m', "its operand 2"),
    (f'"stablehlo.negate"(%x) ({REGION}) : (!m) -> !m', "its region 0"),
    ("stablehlo.reverse %x, dims = [0], step = 2 : !m", "'step'"),
    (call("mhlo.erf", 'backend_config = "complement"'), "'backend_config'"),
    (call("mhlo.erf", "mhlo.backend_config = {scale = 2}"), "'mhlo.backend_config'"),
    (call("mhlo.erf", "mhlo.attributes = {scale = 2}"), "'scale'"),
    (call("mhlo.erf", "called_computations = [@negate]"), "'called_computations'"),
    (composite("chlo.erf", "composite_attributes = {scale = 2}, version = 1 : i32"), "'scale'"),
]


@pytest.mark.parametrize(("op", "message"), REFUSED)
def test_what_would_be_dropped_is_refused(modelc, op, message):
    forms = [program(op)]
    if op.startswith(("stablehlo.custom_call", "stablehlo.composite")) or ALGORITHM in op:
        forms += [xla.portable(program(op), version) for version in ("1.6.0", None)]
    for form in forms:
        assert message in modelc("inspect", modelc.write(form), status=UNSUPPORTED).stderr


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (dot('mhlo.frontend_attributes = {a = "b"}, precision_config = []'), X @ X),
        (
            call(
                "mhlo.tan", 'backend_config = "", called_computations = [], api_version = 1 : i32'
            ),
            np.tan(X),
        ),
        (composite("my.negate", "composite_attributes = {scale = 2}"), -X),
        (composite("chlo.erf", "version = 2 : i32"), -X),
    ],
)
def test_defaults_and_hints_are_accepted(modelc, op, expected):
    for form in program(op), xla.portable(program(op), None):
        assert_close(modelc.run(modelc.write(form), [X]), [expected])


def test_an_unknown_case_is_an_error(modelc):
    op = """"stablehlo.triangular_solve"(%x, %x) {left_side = true, lower = true,
        unit_diagonal = false, transpose_a = #stablehlo<transpose CONJUGATE>} : (!m, !m) -> !m"""
    assert "as its transpose_a" in modelc("inspect", modelc.write(program(op)), status=1).stderr


@pytest.mark.parametrize("largest", [False, True])
def test_top_k_takes_either_end(modelc, largest):
    op = f"""stablehlo.custom_call @mhlo.topk(%x)
        {{mhlo.attributes = {{k = 2, largest = {str(largest).lower()}}}}} : (!m) -> (!k, !i)"""
    tied = np.round(X) + 9
    order = np.int32(np.argsort(-tied if largest else tied, kind="stable")[:, :2])
    for form in program(op, "!k, !i"), xla.portable(program(op, "!k, !i"), None):
        outputs = modelc.run(modelc.write(form), [tied])
        assert_close(outputs, [np.take_along_axis(tied, order, 1), order])


def test_the_precision_of_a_plain_dot_survives_bytecode(modelc):
    text = program("stablehlo.dot %x, %x, precision = [HIGHEST, HIGHEST] : (!m, !m) -> !m")
    outputs = modelc.run(modelc.write(xla.portable(text, None)), [X], "--target=tpu")
    assert_close(outputs, [X @ X], 1e-6, 1e-6)


@pytest.mark.parametrize("form", ["pretty", "generic", "bytecode"])
def test_a_dot_algorithm_rounds_and_sums_as_it_says(modelc, form):
    presets = "BF16_BF16_F32 F16_F16_F32 TF32_TF32_F32 F16_F16_F16 BF16_BF16_F32_X6 F64_F64_F64"

    def function(a, b):
        return [lax.dot(a, b, precision=lax.DotAlgorithmPreset[name]) for name in presets.split()]

    def product(dtype):
        return np.float32(np.float64(a.astype(dtype)) @ np.float64(b.astype(dtype)))

    a, b = normal(3, 8), normal(8, 5)
    halves = product(np.float16)  # In this range, tf32 has the digits of f16.
    expected = [product(ml_dtypes.bfloat16), halves, halves, np.float32(np.float16(halves))]
    outputs = modelc.run(modelc.write(xla.forms_of(xla.export(function, a, b))[form]), [a, b])
    assert_close(outputs, [*expected, product(np.float32), product(np.float32)], 1e-6, 1e-6)


def test_a_dot_algorithm_sums_in_f64(modelc):
    text = program(dot(ALGORITHM.replace("f8E5M2", "f64").replace("f32", "f64")))
    x = np.float32([[1e8, 1, -1e8, 1], [1, 1, 1, 1], [1e8, 1, 1, 1], [1, 1, 1, 1]])
    assert_close(modelc.run(modelc.write(text), [x]), [np.float32(np.float64(x) @ x)], 1e-7, 0)


FUNCTIONS = [
    "cbrt",
    "cos",
    "exp",
    "expm1",
    "log",
    "log1p",
    "logistic",
    "rsqrt",
    "sin",
    "sqrt",
    "tan",
    "tanh",
]


def exact(name, x):
    x = np.longdouble(x)
    others = {"logistic": lambda x: 1 / (1 + np.exp(-x)), "rsqrt": lambda x: 1 / np.sqrt(x)}
    return (others.get(name) or getattr(np, name))(x)


@pytest.mark.parametrize(
    ("target", "dtype", "ulps"),
    [
        *[("cpu", np.float32, ulps) for ulps in (1, 2, 3)],
        *[(target, np.float32, 5) for target in TARGETS],
        ("cpu", np.float16, 1),
        ("cpu", np.float64, 5),
    ],
)
def test_a_tolerance_is_met(modelc, target, dtype, ulps):
    def function(x):
        return [getattr(lax, name)(x, accuracy=lax.Tolerance(ulps=ulps)) for name in FUNCTIONS]

    x = np.random.default_rng(0).uniform(0.01, 9, 5000).astype(dtype)
    model = modelc.write(xla.export(function, x).mlir_module_serialized)
    for name, got in zip(FUNCTIONS, modelc.run(model, [x], *TARGETS[target]), strict=True):
        wanted = exact(name, x)
        allowed = ulps * np.finfo(dtype).eps * np.maximum(abs(wanted), np.finfo(dtype).tiny)
        assert (abs(got - wanted) <= allowed).all(), name


@pytest.mark.parametrize(
    ("dtype", "accuracy", "flags", "message"),
    [
        (np.float32, lax.Tolerance(rtol=1e-9), [], "it can meet ulps = 1"),
        (np.float32, lax.Tolerance(atol=1.0), [], "it can meet ulps = 1"),
        (np.float64, lax.Tolerance(ulps=1), [], "it can meet ulps = 2"),
        (np.complex64, lax.Tolerance(ulps=9), [], "for operands of this type"),
        (np.float32, lax.Tolerance(ulps=1), ["--target=tpu"], "f64"),
    ],
)
def test_a_tolerance_that_cannot_be_met_is_refused(modelc, dtype, accuracy, flags, message):
    exported = xla.export(lambda x: lax.exp(x, accuracy=accuracy), X.astype(dtype))
    for form in xla.forms_of(exported).values():
        assert message in modelc("inspect", modelc.write(form), *flags, status=UNSUPPORTED).stderr


def test_a_loose_accuracy_needs_no_f64(modelc):
    def function(x):
        highest = lax.exp(x, accuracy=lax.AccuracyMode.HIGHEST)
        return highest + lax.tanh(x, accuracy=lax.Tolerance(atol=1e-6))

    for form in xla.forms_of(xla.export(function, X)).values():
        outputs = modelc.run(modelc.write(form), [X], *TARGETS["tpu"])
        assert_close(outputs, [np.exp(X) + np.tanh(X)])
