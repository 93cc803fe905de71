"""The operator tests of the onnx package, and the table of operators in the docs."""

import copy
import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import node_cases
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx_nodes import by_definition
from support import UNSUPPORTED, assert_close, reference

COMMON_TYPES = {
    *(getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)),
    *(TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE),
}
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")
# Two units in the last place.
HALF_TOLERANCES = {TensorProto.FLOAT16: 2e-3, TensorProto.BFLOAT16: 2**-6}
# The outputs stored with these are at fault. Each is held to another, and does not count as a pass.
MISTAKEN = {
    # It counts what ceil_mode lets a window overhang as padding, which the model does not have.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": reference,
    # They store what LogSoftmax gives, but their graphs add 1 to the small terms, and so lose them.
    "test_logsoftmax_small_log_probability_.*_expanded(_ver18)?": by_definition,
}
LEAST_PASSES = 1849
OLDEST_OPSET = 7


@pytest.fixture(scope="module")
def cases():
    return node_cases.load()


def counts(case):
    """Whether it has tensors of the common types alone, and no random output."""
    graph = case.model.graph
    types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    return types <= COMMON_TYPES and not RANDOM.fullmatch(case.name)


def arrays(tensors):
    return [numpy_helper.to_array(tensor) for tensor in tensors]


def input_flags(modelc, case):
    flags = []
    for index, tensor in enumerate(case.inputs):
        flags += ["--input", modelc.write(tensor.SerializeToString(), f"input_{index}.pb")]
    return flags


def passes(modelc, case):
    path = modelc.save(case.model)
    for stale in modelc.folder.glob("out/*"):
        stale.unlink()
    done = modelc("run", path, *input_flags(modelc, case), "--output-dir", "out", status=None)
    # Inputs of other types fail first, but then the model alone must be refused.
    alone = modelc("inspect", path, status=None) if done.returncode == 1 else done
    if alone.returncode == UNSUPPORTED:
        return False
    assert done.returncode == 0, done.stderr
    if RANDOM.fullmatch(case.name):  # test_onnx_draws.py checks their values.
        kinds = [(array.dtype, array.shape) for array in arrays(case.outputs)]
        assert [(array.dtype, array.shape) for array in modelc.outputs()] == kinds
        return True
    oracle = next((how for name, how in MISTAKEN.items() if re.fullmatch(name, case.name)), None)
    expected = oracle(case.model, arrays(case.inputs)) if oracle else arrays(case.outputs)
    rtol = max(case.rtol, *(HALF_TOLERANCES.get(tensor.data_type, 0) for tensor in case.outputs))
    # Some stored zeros hold rounding errors. A case whose atol is 0 is about tiny results.
    assert_close(modelc.outputs(), expected, rtol=rtol, atol=1e-6 if case.atol else 0)
    return not oracle


def test_each_case_passes_or_is_refused(modelc, cases):
    verdicts, faults = Counter(), {}
    for case in cases:
        try:
            verdicts[passes(modelc, case)] += counts(case)
        except AssertionError as error:
            faults[case.name] = " ".join(str(error).split())[:300]
    print(f"{verdicts[True]} of {verdicts.total()} pass")
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
    assert verdicts[True] >= LEAST_PASSES


def test_each_operator_takes_its_defaults_and_refuses_a_further_input(modelc, cases):
    listed = set(re.findall(r"\w+", Path("docs/models.md").read_text().split("Model-local")[0]))
    for case in cases:
        node, *others = case.model.graph.node
        if others or node.domain or node.op_type not in listed or not counts(case):
            continue
        if (opset := case.model.opset_import[0].version) < OLDEST_OPSET:
            continue
        listed.remove(node.op_type)
        model = copy.deepcopy(case.model)
        node = model.graph.node[0]
        schema = onnx.defs.get_schema(node.op_type, opset)
        given = {attribute.name for attribute in node.attribute}
        for name, attribute in schema.attributes.items():
            if attribute.default_value.type and name not in given:
                node.attribute.append(attribute.default_value)
        assert passes(modelc, replace(case, model=model)), case.name
        if case.inputs and schema.max_input < 100:  # Otherwise it takes any number.
            node.input.extend([""] * (schema.max_input + 5 - len(node.input)) + [node.input[0]])
            flags = input_flags(modelc, case)
            failure = modelc("inspect", modelc.save(model), *flags, status=UNSUPPORTED)
            assert f"its input {len(node.input) - 1}" in failure.stderr


def test_the_docs_hold_the_table_that_the_importer_prints():
    table = subprocess.check_output("compiler/frontend/onnx/operator_table", text=True)
    assert f"\n{table}\n" in Path("docs/models.md").read_text()
