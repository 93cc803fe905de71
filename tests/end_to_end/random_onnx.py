"""Seeded random ONNX graphs. ONNX Runtime runs each node as it is added, which gives its shape."""

import contextlib
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors
from support import reference

REFUSALS = (
    ort_errors.Fail,
    ort_errors.InvalidArgument,
    ort_errors.InvalidGraph,
    ort_errors.NotImplemented,
    ort_errors.RuntimeException,
)


class Unfit(Exception):
    """The node that was drawn cannot be built."""


@dataclass(eq=False)
class Tensor:
    name: str
    value: np.ndarray
    # Whether any correct program gives these very bits. Only then may a step function read it.
    exact: bool = True

    @property
    def shape(self):
        return self.value.shape

    @property
    def rank(self):
        return self.value.ndim


class Graph(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.opset = self.choice([7, 9, 10, 11, 12, 13, 16, 17, 18, 19, 20, 21, 22, 23, 24])
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.results = [], [], [], []

    def since(self, opset):
        if self.opset < opset:
            raise Unfit

    def flag(self):
        return self.randint(0, 1)

    def sizes(self, rank, least=1, most=6):
        return [self.randint(least, most) for _ in range(rank)]

    def axis(self, rank):
        return self.randrange(-rank if self.opset >= 11 else 0, rank)

    def constant(self, value):
        self.constants.append(Tensor(f"c{len(self.constants)}", np.asarray(value)))
        return self.constants[-1]

    def given(self, value):
        """An input or a constant, so that the folder and the kernels meet the same cases."""
        if self.random() < 0.3:
            return self.constant(value)
        self.inputs.append(Tensor(f"x{len(self.inputs)}", np.asarray(value)))
        return self.inputs[-1]

    def floats(self, *shape, scale=1.0):
        return self.given((self.numbers.integers(-8, 9, shape) * (scale / 4)).astype(np.float32))

    def integers(self, shape, low, high, dtype=np.int64):
        return self.given(self.numbers.integers(low, high, shape).astype(dtype))

    def pick(self, least=0, most=4, exact=False, empty=False):
        """A recent f32 result with a rank in that range, or else a new tensor."""
        fitting = [
            tensor
            for tensor in self.results[-4:]
            if tensor.value.dtype == np.float32
            and least <= tensor.rank <= most
            and (tensor.exact or not exact)
            and (tensor.value.size > 0 or empty)
        ]
        if fitting and self.random() < 0.85:
            return self.choice(fitting)
        shape = self.sizes(self.randint(least, most), least=0 if empty and self.flag() else 1)
        if shape and self.random() < 0.3:
            shape[self.randrange(len(shape))] = self.randint(7, 19)
        return self.floats(*shape)

    def add(self, op, *inputs, outputs=1, exact=False, **attributes):
        """An input that is no Tensor becomes a constant. An attribute of None is left out."""
        inputs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        present = list(dict.fromkeys(x for x in inputs if x))
        names = [f"y{len(self.nodes)}_{index}" for index in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], names, **attributes)
        try:
            values = reference(self.model([node], present, [], names), [x.value for x in present])
        except REFUSALS as error:
            raise Unfit from error
        if any(v.size > 20_000 or not np.all(np.abs(v.astype(float)) < 1e3) for v in values):
            raise Unfit
        exact = exact and all(x.exact for x in present)
        results = [Tensor(name, value, exact) for name, value in zip(names, values, strict=True)]
        self.nodes.append(node)
        self.results += results
        return results[0] if outputs == 1 else results

    def model(self, nodes, inputs, constants, outputs):
        graph = helper.make_graph(
            nodes,
            "random",
            [
                helper.make_tensor_value_info(
                    x.name, helper.np_dtype_to_tensor_dtype(x.value.dtype), x.shape
                )
                for x in inputs
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [onnx.numpy_helper.from_array(x.value, x.name) for x in constants],
        )
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)]
        )


def random_model(seed, steps, count=8):
    """A model of `count` draws from `steps`, with its inputs and ONNX Runtime's outputs."""
    g = Graph(seed)
    while count > 0:
        with contextlib.suppress(Unfit):
            g.choice(steps)(g)
            count -= 1
    read = {name for node in g.nodes for name in node.input}
    inputs, constants = ([x for x in group if x.name in read] for group in (g.inputs, g.constants))
    outputs = [x for x in g.results if x.name not in read]
    model = g.model(g.nodes, inputs, constants, [x.name for x in outputs])
    return model, [x.value for x in inputs], [x.value for x in outputs]
