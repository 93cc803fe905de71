"""Models of one ONNX node."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from support import TARGETS


def one_node(op, inputs, outputs=("y",), opset=23, **attributes):
    """A model whose inputs all arrive in the run, and those inputs. An absent one is None."""
    domain, _, name = op.rpartition(".")
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(name, names, outputs, domain=domain, **attributes)],
        name,
        [
            helper.make_tensor_value_info(port, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for port, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(port) for port in outputs if port],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), list(given.values())


def run(modelc, model, inputs, target="cpu"):
    return modelc.run(modelc.save(model), inputs, *TARGETS[target])


def by_definition(model, inputs):
    """The results of ONNX's own evaluator."""
    names = [port.name for port in model.graph.input]
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True)))
