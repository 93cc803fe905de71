"""The onnx package's tests of single operators, which it generates when they are loaded."""

import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests


@dataclass
class Case:
    """Sequences and optionals are missing from its inputs and outputs."""

    name: str
    model: onnx.ModelProto
    inputs: list[onnx.TensorProto]
    outputs: list[onnx.TensorProto]
    rtol: float
    atol: float


def tensors(values: list[object]) -> list[onnx.TensorProto]:
    return [
        value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
        for value in values
        if isinstance(value, onnx.TensorProto | np.ndarray | np.generic)
    ]


def load() -> list[Case]:
    with warnings.catch_warnings(action="ignore"):  # Some overflow on purpose.
        tests = load_model_tests(kind="node")
    cases = [
        Case(test.name, test.model, *map(tensors, test.data_sets[0]), test.rtol, test.atol)
        for test in tests
    ]
    return sorted(cases, key=lambda case: case.name)
