"""The operator tests of the onnx package, and the table of operators in the docs."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto
from support import UNSUPPORTED, assert_close

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())
COMMON_TYPES = {
    *(getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)),
    *(TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE),
}
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")
# The outputs stored with these wrap around, where the standard says to saturate. They are held to
# the standard, and do not count as passes.
MISTAKEN = re.compile(r"test_qlinearmatmul_[23]D_int8_float(16|32)")
LEAST_PASSES = 1417


def tensors(case, kind):
    return sorted(
        case.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda p: int(p.stem.split("_")[1])
    )


def arrays(case, kind):
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in tensors(case, kind)]


def saturating_product(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero):
    real = (a.astype(float) - a_zero) * a_scale @ ((b.astype(float) - b_zero) * b_scale)
    return np.clip(np.rint(real / scale) + zero, -128, 127).astype(np.int8)


def counts(case):
    """Whether it has tensors of the common types alone, and no random output."""
    graph = onnx.load(case / "model.onnx").graph
    types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    return types <= COMMON_TYPES and not RANDOM.fullmatch(case.name)


def passes(modelc, case):
    flags = [flag for path in tensors(case, "input") for flag in ("--input", path)]
    for stale in modelc.folder.glob("out/*"):
        stale.unlink()
    done = modelc("run", case / "model.onnx", *flags, "--output-dir", "out", status=None)
    # Inputs that are not tensors fail first, but then the model alone must be refused.
    alone = modelc("inspect", case / "model.onnx", status=None) if done.returncode == 1 else done
    if alone.returncode == UNSUPPORTED:
        return False
    assert done.returncode == 0, done.stderr
    if MISTAKEN.fullmatch(case.name):
        assert_close(modelc.outputs(), [saturating_product(*arrays(case, "input"))])
        return False
    expected = arrays(case, "output")
    is_half = any(array.dtype == np.float16 for array in expected)
    assert_close(modelc.outputs(), expected, rtol=2e-3 if is_half else 1e-3, atol=1e-6)
    return True


def test_each_case_passes_or_is_refused(modelc):
    verdicts, faults = Counter(), {}
    for case in CASES:
        try:
            verdicts[passes(modelc, case)] += counts(case)
        except AssertionError as error:
            faults[case.name] = " ".join(str(error).split())[:300]
    print(f"{verdicts[True]} of {verdicts.total()} pass")
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
    assert verdicts[True] >= LEAST_PASSES


def test_the_docs_hold_the_table_that_the_importer_prints():
    table = subprocess.check_output("compiler/frontend/onnx/operator_table", text=True)
    assert f"\n{table}\n" in Path("docs/onnx.md").read_text()
