"""Past a limit, a file is refused quickly and in little memory. Within it, the model works."""

import numpy as np
import oversized as big
import pytest
from oversized import F32
from support import assert_close

MANY = 100_000
# A hang or a glut ends the process, far above what any of these needs.
CAPS = f"--cpu=60 --as={1 << 30}"
NESTS, OPS, RANK = "nests more than 1024 deep", "more than 1000000 ops", "more than 64 dimensions"
DEEP, REPEATS, ELEMENTS = "more than 256 deep", "repeats its parts", "2^44 elements"
OVERFLOWS = "tensor<4294967296x4294967296xf32>"
BRACKETS = "[" * MANY + "]" * MANY
# Each of Shardy's attributes that holds others, as attribute 2, which holds itself.
SDY_CYCLES = [
    (2, 1, 2, 0),
    (4, 0, 5),
    (6, 2, 0),
    (15, 1, 1, 2),
    *((c, 1, 2) for c in (0, 5, 7, 16)),
]

MODELS = {
    "modules": (lambda: "module {" * MANY + "}" * MANY, NESTS),
    "unclosed_modules": (lambda: "module {" * MANY, NESTS),
    "regions": (lambda: big.nested_cases(MANY), NESTS),
    "regions_that_parse": (lambda: big.nested_cases(500), DEEP),
    "modules_that_parse": (lambda: "module {" * 1024 + "}" * 1024, "no function called main"),
    "attributes": (lambda: big.annotated(BRACKETS), NESTS),
    "types": (lambda: big.of_type("tuple<" * MANY + ">" * MANY), NESTS),
    "operators": (lambda: big.annotated(f"affine_map<(i) -> ({'- ' * MANY}i)>"), "affine_map"),
    "aliases": (lambda: big.aliases("!", F32, "tuple<@>", MANY) + "module {}", NESTS),
    "doubling_types": (
        lambda: big.aliases("!", F32, "tuple<@, @>", 60) + big.of_type("!a60"),
        REPEATS,
    ),
    "doubling_attributes": (
        lambda: big.annotated("#a60", big.aliases("#", "1 : i32", "[@, @]", 60)),
        REPEATS,
    ),
    "wide_tuple": (lambda: big.of_type(f"tuple<{', '.join([F32] * MANY)}>"), "65536 tensors"),
    "wide_tuple_of_aliases": (
        lambda: (
            big.aliases("!", F32, "tuple<@, @>", 15) + big.of_type(f"tuple<{'!a15, ' * MANY}!a0>")
        ),
        "65536 tensors",
    ),
    "locations": (lambda: big.located('loc("g"(@))', MANY), NESTS),
    "calls": (lambda: big.calls(1000), DEEP),
    "doubling_calls": (lambda: big.calls(60, each=2), OPS),
    "ops": (lambda: big.function("%0 = a.b\n" * 1_000_001), OPS),
    "results": (
        lambda: big.function("".join(f'"a.b"(%r{i}#{MANY}) : (i1) -> ()\n' for i in range(MANY))),
        "more results",
    ),
    "rank": (lambda: big.of_type(f"tensor<{'1x' * MANY}f32>"), RANK),
    "spaced_rank": (lambda: big.of_type(f"tensor<{'1 x ' * 65}f32>"), RANK),
    "input": (lambda: big.of_type(OVERFLOWS), ELEMENTS),
    "splat": (lambda: big.made("constant dense<1.0>", OVERFLOWS), ELEMENTS),
    "iota": (lambda: big.made("iota dim = 0", OVERFLOWS), ELEMENTS),
    "bytecode_modules": (lambda: big.bytecode(MANY), NESTS),
    "bytecode_that_parses": (lambda: big.bytecode(1024), "no function called main"),
    "bytecode_attributes": (lambda: big.bytecode_arrays(MANY), NESTS),
    "bytecode_doubling": (lambda: big.bytecode_arrays(60, width=2), REPEATS),
    "bytecode_types": (lambda: big.bytecode_tuples(MANY), NESTS),
    "bytecode_cycle": (lambda: big.bytecode(attributes=[big.numbers(0, 1, 2)]), NESTS),
    **{
        f"sdy_cycle_{fields[0]}": (
            lambda fields=fields: big.bytecode(attributes=[big.numbers(*fields)], dialect="sdy"),
            NESTS,
        )
        for fields in SDY_CYCLES
    },
    "bytecode_text": (
        lambda: big.bytecode(attributes=[f"{BRACKETS}\0".encode()], text=True),
        NESTS,
    ),
    "bytecode_count": (lambda: big.bytecode(attributes=[big.numbers(0, 1 << 40)]), "damaged"),
    "bytecode_uses_that_parse": (lambda: big.bytecode_swapping_uses(1), "no function called main"),
    "bytecode_next_use": (lambda: big.bytecode_swapping_uses(2), "damaged"),
    "bytecode_far_use": (lambda: big.bytecode_swapping_uses(1 << 31), "damaged"),
    "bytecode_words": (
        lambda: big.bytecode(attributes=[big.numbers(9, 0, 1 << 40)], types=[big.numbers(8)]),
        "no function called main",
    ),
    "bytecode_tensor": (
        lambda: big.bytecode(
            attributes=[big.numbers(18, 1, 8, *[0] * 8)],
            types=[big.numbers(5), big.numbers(13, 1, 2 << 30, 0)],
        ),
        "does not fit its type",
    ),
    "onnx_subgraphs": (lambda: big.nested_ifs(MANY), "nest more than 31 deep"),
    "onnx_calls": (lambda: big.onnx_calls(1000), DEEP),
    "onnx_recursion": (lambda: big.onnx_calls(2, each=2, last="f1"), "call itself"),
    "onnx_doubling_calls": (lambda: big.onnx_calls(60, each=2), OPS),
    "onnx_nodes": (lambda: big.onnx_empty_nodes(10_000_000), OPS),
    "onnx_size": (lambda: big.onnx_expanded(1 << 32, 1 << 32), ELEMENTS),
    "onnx_rank": (lambda: big.onnx_long_shape(65), RANK),
    "onnx_list": (lambda: big.onnx_long_shape(1 << 40), "65536 integers"),
    "onnx_shape_work": (lambda: big.onnx_costly_shape(1 << 40), "256 MiB to compute"),
    "onnx_sparse": (lambda: big.onnx_sparse(1 << 32), "expands to more than 256 MiB"),
    "tables": (lambda: "table {" * MANY, "line 1"),
}

INPUTS = {
    "size": (lambda: big.npy_header(1 << 32, 1 << 32), "too large"),
    "size_without_data": (lambda: big.npy_header(1 << 40), "cut short"),
    "rank": (lambda: big.npy_header(*[1] * MANY), RANK),
    "zip": (lambda: big.zipped_zeros(16, entries=1000), "expands to more than"),
    "zip_that_lies": (lambda: big.zipped_zeros(16, declared=1000), "damaged"),
    "zip_with_many_ends": (lambda: big.zipped_with_many_ends(20_000, 2900), ".npz file is cut"),
    "json": (lambda: big.safetensors(f'{{"a": {BRACKETS}}}'), "cut short or damaged"),
    "overlap": (lambda: big.safetensors_that_overlap(10_000), "overlap"),
}


def assert_refused(done, message):
    assert done.returncode in (1, 3), done.stderr
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert len(done.stderr) < 300


@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit(modelc, name):
    make, message = MODELS[name]
    assert_refused(modelc.limited(CAPS, "compile", modelc.write(make()), "-o", "out"), message)


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_past_a_limit(modelc, name):
    make, message = INPUTS[name]
    flags = "--input", modelc.write(make(), "data")
    assert_refused(modelc.limited(CAPS, "run", modelc.write(big.chain(1)), *flags), message)


WITHIN = {
    "regions": (lambda: big.nested_cases(255), 2),
    "calls": (lambda: big.calls(255), -2),
    "doubling_calls": (lambda: big.calls(12, each=2), 2),
    "attributes": (lambda: big.annotated("[" * 1000 + "]" * 1000), -2),
    "shared_locations": (lambda: big.located("loc(callsite(@ at @))", 400), -2),
    "chain": (lambda: big.chain(MANY), 2 * (MANY + 1)),
    "onnx_subgraphs": (lambda: big.nested_ifs(31), -2),
    "onnx_calls": (lambda: big.onnx_calls(255), -2),
    "onnx_chain": (lambda: big.onnx_chain(MANY), 2 * (MANY + 1)),
}


@pytest.mark.parametrize("name", WITHIN)
def test_a_model_within_the_limits(modelc, name):
    make, result = WITHIN[name]
    assert_close(modelc.run(modelc.write(make()), [np.float32(2)]), [np.float32(result)])


def test_the_highest_rank(modelc):
    x = np.arange(6, dtype="f4").reshape(2, *[1] * 62, 3)
    program = big.chain(1, kind=f"tensor<{'x'.join(map(str, x.shape))}xf32>")
    assert_close(modelc.run(modelc.write(program), [x]), [2 * x])


@pytest.mark.parametrize("op", ["constant dense<1>", "iota dim = 0"])
def test_a_huge_result_compiles_without_being_made(modelc, op):
    modelc("compile", modelc.write(big.made(op, f"tensor<{1 << 40}xi64>")), "-o", "huge.mcx")
    assert (modelc.folder / "huge.mcx").stat().st_size < 100_000
    assert_refused(modelc.limited(CAPS, "run", "huge.mcx", "--threads=1"), "out of memory")
