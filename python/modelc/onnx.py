"""modelc as an onnx.backend. This module serves as one, and so does its class Backend.

The keywords of `prepare`, `run_model` and `run_node` are those of modelc.compile.
"""

import contextlib
import copy
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import modelc
from modelc._arrays import Array, as_input
from modelc._model import Inputs, split
from modelc._shapes import PerShape, note_compiling_each_shape


class Prepared(base.BackendRep):
    """Compiles the model when it first runs, and leaves open the sizes that change.

    If they cannot stay open, it compiles for each shape, and for each value that decides one.
    """

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        for port in model.graph.input:
            if not port.type.HasField("tensor_type"):
                raise modelc.UnsupportedError(
                    f"modelc does not support input '{port.name}', which is not a tensor"
                )
        self._model, self._options = copy.deepcopy(model), options
        self._compiled: PerShape[modelc.Model] = PerShape()
        self._open: modelc.Model | None = None
        self._may_be_open = True
        weights = {weight.name for weight in model.graph.initializer}
        self._has_open_inputs = any(
            not dim.HasField("dim_value") or dim.dim_value < 0
            for port in model.graph.input
            if port.name not in weights
            for dim in port.type.tensor_type.shape.dim
        )

    def run(self, inputs: Any, **_: Any) -> modelc.Outputs[Array]:
        """Takes a list of arrays, a dict of them by name, or one array."""
        ordered, by_name = split(inputs if isinstance(inputs, Mapping | Sequence) else [inputs])
        values = [as_input(value, "an input") for value in ordered]
        named = {name: as_input(value, f"input '{name}'") for name, value in by_name.items()}
        if self._open is not None:
            return self._open(*values, **named)
        key = *named, *((array.dtype, array.shape) for array in (*values, *named.values()))
        if (compiled := self._compiled.get(key)) is not None:
            # If a value that decides a shape is not why, the run below is rejected too.
            with contextlib.suppress(modelc.RejectedError):
                return compiled(*values, **named)
        with self._compiled.compiling:
            sizes_change = self._has_open_inputs or compiled is not None
            compiled = self._open or self._compile(key, named or values, sizes_change)
        return compiled(*values, **named)

    def _compile(self, key: Hashable, examples: Inputs, sizes_change: bool) -> modelc.Model:
        refusal = None
        if sizes_change and self._may_be_open:
            try:
                self._open = modelc.compile(self._model, **self._options)
                return self._open
            # The second is for an input whose rank is unknown, or whose value must be known.
            except (modelc.UnsupportedError, modelc.InputError) as error:
                refusal = error
        compiled = modelc.compile(self._model, examples, **self._options)
        self._compiled.put(key, compiled, compiled)
        if refusal is not None:
            note_compiling_each_shape(refusal)
            self._may_be_open = False
        return compiled


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        if device not in ("CPU", "CUDA", "CUDA:0"):
            raise modelc.UnsupportedError(f"there is no device '{device}': use CPU or CUDA")
        # onnx's test runner passes its tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("atol", "rtol")}
        return Prepared(model, options if device == "CPU" else {**options, "target": "cuda"})

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> modelc.Outputs[Array]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> modelc.Outputs[Array]:
        if not isinstance(inputs, Mapping):
            names = [name for name in node.input if name]
            if len(names) != len(inputs):
                raise modelc.InputError(
                    f"the node has {len(names)} input(s), but {len(inputs)} were given"
                )
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                for n, a in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    @functools.cache
    def supports_device(cls, device: str) -> bool:
        try:
            cls.run_node(helper.make_node("Neg", ["x"], ["y"]), [np.ones(1, np.float32)], device)
        except modelc.UnsupportedError:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
