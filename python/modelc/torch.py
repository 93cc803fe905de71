"""A back end of torch.compile, for inference: torch.compile(module, backend="modelc").

`options` takes the keywords of modelc.compile, and `freeze`. If that is true, the parameters become
constants of the compiled code, which is faster, and a change to one compiles it again.
"""

import copy
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, cast

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

import modelc
from modelc._shapes import PerShape
from modelc._torch_ops import DECOMPOSITIONS
from modelc._torch_tensors import is_lazy, readable


class _Specialised(torch.nn.Module):
    """A graph as a function of the tensors at `open_places`, with its other arguments fixed.

    Tracing it records its results, with fake tensors for those that the model has to compute.
    """

    def __init__(self, graph: Any, arguments: Sequence[Any], open_places: list[int]) -> None:
        super().__init__()
        # Under the name `graph`, which an exported module has too, its constants would be lost.
        self.function = graph
        self.fixed = [None if isinstance(a, torch.Tensor) else a for a in arguments]
        self.open_places = open_places
        for place, argument in enumerate(arguments):
            if isinstance(argument, torch.Tensor) and place not in open_places:
                self.register_buffer(f"constant_{place}", _resolved(argument))
        # In closures, since exporting restores the module's attributes.
        results: list[Any] = []
        self.record = results.extend
        self.results: Callable[[], list[Any]] = lambda: results

    def forward(self, *tensors: Any) -> list[Any]:
        given = dict(zip(self.open_places, tensors, strict=True))
        results = self.function(
            *(given.get(i, getattr(self, f"constant_{i}", a)) for i, a in enumerate(self.fixed))
        )
        self.record(results)
        return [result for result in results if isinstance(result, torch.Tensor)]


class _Program:
    """A graph, compiled for the shapes and the numbers of one call."""

    def __init__(
        self, graph: Any, arguments: Sequence[Any], frozen: set[int], options: Mapping[str, Any]
    ) -> None:
        tensors = [i for i, argument in enumerate(arguments) if isinstance(argument, torch.Tensor)]
        self.places = [place for place in tensors if place not in frozen]
        module = _Specialised(graph, arguments, self.places)
        if any(arguments[place].is_cuda for place in tensors):
            options = {"target": "cuda", **options}
        self.model = modelc.compile(module, [arguments[place] for place in self.places], **options)
        self.results = module.results()

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        layouts = [result for result in self.results if isinstance(result, torch.Tensor)]
        dense = [torch.empty(t.shape, dtype=t.dtype, device=t.device) for t in layouts]
        inputs = (_as_real(arguments[place]) for place in self.places)
        self.model.run_into(list(map(_as_real, dense)), *inputs)
        computed = map(_with_strides, dense, layouts)
        return [next(computed) if isinstance(r, torch.Tensor) else r for r in self.results]


class _Kept(NamedTuple):
    program: _Program
    versions: list[int]
    """PyTorch's count of the writes to each frozen weight."""
    watches: list[Any]
    """They drop the program when a frozen weight is freed, before another takes its address."""


def _resolved(tensor: Any) -> Any:
    return readable(tensor) if is_lazy(tensor) else tensor.detach()


def _as_real(tensor: Any) -> Any:
    """The exporter makes pairs of reals of complex numbers."""
    return torch.view_as_real(_resolved(tensor)) if tensor.is_complex() else tensor


def _with_strides(dense: Any, layout: Any) -> Any:
    """PyTorch rebuilds views of a result from the strides that it traced."""
    strides = layout.stride()
    if strides == dense.stride():
        return dense
    result = dense.new_empty_strided(dense.shape, strides)
    unexpanded = tuple(slice(1 if stride == 0 else None) for stride in strides)
    result[unexpanded] = dense[unexpanded]
    return result


def _check_is_deterministic(graph: Any) -> None:
    for node in graph.graph.nodes:
        draws = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        # Attention has the tag for its dropout, even if it has none.
        if draws and not ("attention" in str(node.target) and not _dropout_of(node)):
            raise modelc.UnsupportedError(
                f"modelc does not support {node.target}, which draws from PyTorch's generator: "
                "call eval() on the module, or pass the random numbers in"
            )


def _dropout_of(node: Any) -> float:
    names = (argument.name for argument in node.target._schema.arguments)
    return float({**dict(zip(names, node.args, strict=False)), **node.kwargs}.get("dropout_p", 0))


def _is_tensor(node: Any) -> bool:
    return isinstance(node, torch.fx.Node) and isinstance(node.meta.get("val"), torch.Tensor)


def _drop_saved_tensors(graph: Any, first: int) -> None:
    """The results from `first` on are for the backward pass, which never runs."""
    output = graph.graph.output_node()
    results = list(output.args[0])
    with graph.graph.inserting_before(output):
        for place in range(first, len(results)):
            if _is_tensor(results[place]):
                results[place] = graph.graph.call_function(torch.ops.aten.zeros.default, ([],))
    output.args = (tuple(results),)
    graph.graph.eliminate_dead_code()
    graph.recompile()


def _signature(argument: Any) -> tuple[Any, ...]:
    if isinstance(argument, torch.Tensor):
        return argument.shape, argument.stride(), argument.dtype, argument.device
    return type(argument), repr(argument)  # As numbers, -0.0 equals 0.0, and a NaN not itself.


def _compile_forward(graph: Any, options: Mapping[str, Any]) -> Callable[..., list[Any]]:
    metadata = torch._guards.TracingContext.get().fw_metadata
    # The copy shares the constants: PyTorch calls this in a mode in which tensors cannot be copied.
    graph = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))
    _drop_saved_tensors(graph, metadata.num_forward)
    _check_is_deterministic(graph)
    if not any(map(_is_tensor, graph.graph.output_node().args[0])):
        return cast("Callable[..., list[Any]]", graph)  # It only does arithmetic on sizes.
    options = dict(options)
    parameters = metadata.static_input_indices if options.pop("freeze", False) else ()
    unchanging = set(parameters) - set(metadata.mutated_inp_runtime_indices)
    programs: PerShape[_Kept] = PerShape()

    def run(*arguments: Any) -> list[Any]:
        # PyTorch does not count the changes to a tensor that was made in inference mode.
        frozen = {place for place in unchanging if not arguments[place].is_inference()}
        weights = [arguments[place] for place in frozen]
        key = *map(_signature, arguments), *(weight.data_ptr() for weight in weights)
        versions = [weight._version for weight in weights]
        with programs.compiling:
            kept = programs.get(key)
            if kept is None or kept.versions != versions:
                # PyTorch calls this in modes, kept for each thread, in which it cannot export.
                with ThreadPoolExecutor(1) as fresh:
                    made = fresh.submit(_Program, graph, arguments, frozen, options)
                watches = [
                    weakref.ref(weight.untyped_storage(), lambda _: programs.discard(key))
                    for weight in weights
                ]
                kept = _Kept(made.result(), versions, watches)
                programs.put(key, kept, kept.program.model)
        return kept.program(arguments)

    return run


def _refuse_backward(*_: Any) -> Any:
    raise modelc.UnsupportedError(
        "the modelc back end of torch.compile is for inference, and computes no gradients"
    )


def backend(
    graph: Any,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """torch.compile calls this for each graph that it captures. `mode` only tunes Inductor."""
    # This leaves to PyTorch the writes to inputs, and the results that are views.
    compiler = aot_autograd(
        fw_compiler=lambda forward, _: make_boxed_func(_compile_forward(forward, options or {})),
        bw_compiler=lambda *_: make_boxed_func(_refuse_backward),
        decompositions=DECOMPOSITIONS,
    )
    compiled: Callable[..., Any] = compiler(graph, inputs)
    return compiled
