"""One graph that torch.compile has captured, as a compiled model.

PyTorch gives a graph symbolic sizes once it has seen them change, or if it is asked to. Those are
the *open dimensions* of the graph's tensors. A program either leaves them open, or fixes them at
the sizes of one call.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

import modelc
from modelc._torch_export import trace
from modelc._torch_tensors import is_lazy, readable

_SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool


class Dimension(NamedTuple):
    place: int
    """Of a tensor among the graph's arguments."""
    axis: int


class Signature:
    """What may change from call to call of one program."""

    def __init__(self, graph: Any = None) -> None:
        """Without a graph, nothing may."""
        nodes = graph.graph.find_nodes(op="placeholder") if graph else []
        values = [node.meta.get("val") for node in nodes]
        symbols = {
            Dimension(place, axis): size.node.expr
            for place, value in enumerate(values)
            if isinstance(value, torch.Tensor)
            for axis, size in enumerate(value.shape)
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number
        }
        self.open = list(symbols)
        sources = {symbol: dimension for dimension, symbol in symbols.items()}
        self.sizes = {
            place: sources[value.node.expr]
            for place, value in enumerate(values)
            if isinstance(value, torch.SymInt) and value.node.expr in sources
        }
        """The integer arguments that only repeat an open dimension."""
        self._unused = {place for place, node in enumerate(nodes) if not node.users}

    def key(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """Calls with equal keys differ only in what may change."""
        parts: list[Any] = []
        for place, argument in enumerate(arguments):
            if isinstance(argument, torch.Tensor):
                parts.append(
                    [*argument.shape, _order_of(argument), argument.dtype, argument.device]
                )
            elif place in self.sizes or place in self._unused:
                parts.append([])
            else:  # As numbers, -0.0 equals 0.0, and a NaN not itself.
                parts.append([type(argument), repr(argument)])
        for place, axis in self.open:
            parts[place][axis] = None
        return tuple(map(tuple, parts))


def _order_of(tensor: Any) -> tuple[int, ...]:
    """Of its dimensions in memory, which results inherit."""
    strides = tensor.stride()
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


class _Specialised(torch.nn.Module):
    """A graph as a function of the tensors at `places`.

    Its other arguments are fixed, or are sizes of those. Tracing it records its inputs and its
    results, with fake tensors for those that the model has to compute.
    """

    def __init__(
        self, graph: Any, arguments: Sequence[Any], places: list[int], signature: Signature
    ) -> None:
        super().__init__()
        # Under the name `graph`, which an exported module has too, its constants would be lost.
        self.function = graph
        self.fixed = [None if isinstance(a, torch.Tensor) else a for a in arguments]
        self.places, self.sizes = places, signature.sizes
        for place, argument in enumerate(arguments):
            if isinstance(argument, torch.Tensor) and place not in places:
                self.register_buffer(f"constant_{place}", _resolved(argument))
        # In closures, since exporting restores the module's attributes.
        traces: list[tuple[list[Any], list[Any]]] = []
        self.record = traces.append
        self.traced: Callable[[], tuple[list[Any], list[Any]]] = traces.pop

    def forward(self, *tensors: Any) -> list[Any]:
        given = dict(zip(self.places, tensors, strict=True))
        arguments: list[Any] = [
            given.get(i, getattr(self, f"constant_{i}", a)) for i, a in enumerate(self.fixed)
        ]
        for place, source in self.sizes.items():
            arguments[place] = arguments[source.place].shape[source.axis]
        results = self.function(*arguments)
        self.record((arguments, list(results)))
        return [result for result in results if isinstance(result, torch.Tensor)]


class _Layout(NamedTuple):
    shape: list[int]
    strides: tuple[int, ...]
    dtype: Any
    device: Any


class Program:
    """A graph, compiled for the calls that have the same key as `arguments`."""

    def __init__(
        self,
        graph: Any,
        arguments: Sequence[Any],
        frozen: set[int],
        signature: Signature,
        options: Mapping[str, Any],
    ) -> None:
        tensors = [i for i, argument in enumerate(arguments) if isinstance(argument, torch.Tensor)]
        self._places = [place for place in tensors if place not in frozen]
        self._open = [dimension for dimension in signature.open if dimension.place not in frozen]
        if any(arguments[place].is_cuda for place in tensors):
            options = {"target": "cuda", **options}
        module = _Specialised(graph, arguments, self._places, signature)
        open_axes = [[a for p, a in self._open if p == place] for place in self._places]
        exported = trace(module, [arguments[place] for place in self._places], open_axes)
        self.model = modelc.compile(exported, **options)

        traced, self._results = module.traced()
        self._symbols = [traced[place].shape[axis] for place, axis in self._open]
        self._assumptions = _assumptions_about(self._symbols)
        self._results_at = functools.lru_cache(1024)(
            functools.partial(_results_at, self._results, self._symbols, self._assumptions)
        )

    def serves(self, arguments: Sequence[Any]) -> bool:
        """Exporting may assume more about the open sizes than torch.compile has checked."""
        return self._results_at(self._sizes_of(arguments)) is not None

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        results = self._results_at(self._sizes_of(arguments))
        assert results is not None
        layouts = [result for result in results if isinstance(result, _Layout)]
        dense = [torch.empty(t.shape, dtype=t.dtype, device=t.device) for t in layouts]
        inputs = (_as_real(arguments[place]) for place in self._places)
        if any(port.depends_on_data for port in self.model.outputs):
            # The exporter has hidden how the inputs' shapes decide the results'.
            for tensor, buffer in zip(dense, self.model.on_device(*inputs), strict=True):
                _as_real(tensor).copy_(torch.from_dlpack(buffer))
        else:
            self.model.run_into(list(map(_as_real, dense)), *inputs)
        computed = map(_with_strides, dense, layouts)
        return [next(computed) if isinstance(r, _Layout) else r for r in results]

    def _sizes_of(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        return tuple(arguments[place].shape[axis] for place, axis in self._open)


def _assumptions_about(symbols: list[Any]) -> Callable[[Sequence[int]], bool]:
    """Tells whether the trace that made these sizes holds for others."""
    symbolic = [symbol for symbol in symbols if isinstance(symbol, torch.SymInt)]
    environment: Any = symbolic[0].node.shape_env if symbolic else None
    code = environment and environment.produce_guards_expression(symbols, ignore_static=False)
    if not code:
        return lambda sizes: all(
            isinstance(symbol, torch.SymInt) or symbol == size
            for symbol, size in zip(symbols, sizes, strict=True)
        )
    return lambda sizes: bool(environment.evaluate_guards_expression(code, sizes))


def _results_at(
    results: list[Any],
    symbols: list[Any],
    assumptions: Callable[[Sequence[int]], bool],
    sizes: tuple[int, ...],
) -> list[Any] | None:
    """The traced results for these sizes, with a layout for each tensor."""
    if not assumptions(sizes):
        return None
    values = {
        symbol.node.expr: size
        for symbol, size in zip(symbols, sizes, strict=True)
        if isinstance(symbol, torch.SymInt) and not symbol.node.expr.is_number
    }

    def evaluate(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            shape, strides = map(evaluate, value.shape), map(evaluate, value.stride())
            return _Layout(list(shape), tuple(strides), value.dtype, value.device)
        if isinstance(value, _SYMBOLIC):
            return value.node.pytype(value.node.expr.xreplace(values))
        return value

    return list(map(evaluate, results))


def _resolved(tensor: Any) -> Any:
    return readable(tensor) if is_lazy(tensor) else tensor.detach()


def _as_real(tensor: Any) -> Any:
    """The exporter makes pairs of reals of complex numbers."""
    return torch.view_as_real(_resolved(tensor)) if tensor.is_complex() else tensor


def _with_strides(dense: Any, layout: _Layout) -> Any:
    """PyTorch rebuilds views of a result from the strides that it traced."""
    if layout.strides == dense.stride():
        return dense
    result = dense.new_empty_strided(dense.shape, layout.strides)
    unexpanded = tuple(slice(1 if stride == 0 else None) for stride in layout.strides)
    result[unexpanded] = dense[unexpanded]
    return result
