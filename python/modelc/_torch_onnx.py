"""Finishes the ONNX model that PyTorch's exporter has made, so that it computes what PyTorch does.

This takes the place of the exporter's optimiser, whose patterns match numbers with a tolerance: it
drops the addition in `log(x + 1e-10)`, and the product in `x * 1.000005`.
"""

from typing import Any

import numpy as np
import onnxscript.optimizer
import torch
from onnxscript import ir, opset18

from modelc._torch_tensors import is_lazy, readable


def _negated(x: Any) -> Any:
    return opset18.Neg(x)


# The ops that the exporter lacks.
TRANSLATIONS = {torch.ops.aten._neg_view.default: _negated}


def _resolve_weights(exported: Any) -> None:
    for name, value in exported.model.graph.initializers.items():
        weight = getattr(value.const_value, "raw", None)
        if isinstance(weight, torch.Tensor) and is_lazy(weight):
            exported.apply_weights({name: readable(weight)})


def _keep_double_precision(cast: Any) -> None:
    """The exporter rounds a Python float to float32, even if it then casts that to float64."""
    source, constant = cast.meta.get("node"), ir.convenience.get_const_tensor(cast.inputs[0])
    if source is None or constant is None or constant.dtype != ir.DataType.FLOAT or constant.shape:
        return
    wanted = cast.inputs[1].dtype if cast.op_type == "CastLike" else cast.attributes["to"].value
    if wanted != ir.DataType.DOUBLE:
        return
    arguments = torch.utils._pytree.tree_leaves((source.args, source.kwargs))
    with np.errstate(over="ignore"):
        exact = {a for a in arguments if isinstance(a, float) and np.float32(a) == constant.numpy()}
    if len(exact) == 1 and constant.numpy().item() not in exact:
        wide = ir.node("Constant", [], {"value": ir.tensor(np.array(exact.pop()))})
        cast.prepend(wide)
        cast.replace_input_with(0, wide.outputs[0])


def finish(exported: Any) -> None:
    _resolve_weights(exported)
    for node in list(ir.traversal.RecursiveGraphIterator(exported.model.graph)):
        if node.op_type in ("Cast", "CastLike"):
            _keep_double_precision(node)
    onnxscript.optimizer.inline(exported.model)
    onnxscript.optimizer.fold_constants(exported.model, onnx_shape_inference=True)
    onnxscript.optimizer.remove_unused_nodes(exported.model)
