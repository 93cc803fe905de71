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
from modelc._shapes import PerShape, note_compiling_each_shape
from modelc._torch_ops import DECOMPOSITIONS
from modelc._torch_program import Program, Signature


class _Kept(NamedTuple):
    program: Program
    versions: list[int]
    """PyTorch's count of the writes to each frozen weight."""
    watches: list[Any]
    """They drop the program when a frozen weight is freed, before another takes its address."""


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


class _Programs:
    """Those of one graph. If its open dimensions can stay open, one program serves every shape."""

    def __init__(self, graph: Any, unchanging: set[int], options: Mapping[str, Any]) -> None:
        self._graph, self._unchanging, self._options = graph, unchanging, options
        self._open, self._fixed = Signature(graph), Signature()
        self._kept: PerShape[_Kept] = PerShape()

    def __call__(self, *arguments: Any) -> list[Any]:
        with self._kept.compiling:
            program = self._open_program(arguments) or self._program(self._fixed, arguments)
        return program(arguments)

    def _open_program(self, arguments: Sequence[Any]) -> Program | None:
        if not self._open.open:
            return None
        try:
            program = self._program(self._open, arguments)
        except modelc.UnsupportedError as error:
            program = self._program(self._fixed, arguments)  # It fails too if sizes are not why.
            note_compiling_each_shape(error)
            self._open = self._fixed
            return program
        return program if program.serves(arguments) else None

    def _program(self, signature: Signature, arguments: Sequence[Any]) -> Program:
        # PyTorch does not count the changes to a tensor that was made in inference mode.
        frozen = {place for place in self._unchanging if not arguments[place].is_inference()}
        weights = [arguments[place] for place in frozen]
        key = *signature.key(arguments), *((w.data_ptr(), w.shape, w.stride()) for w in weights)
        versions = [weight._version for weight in weights]
        programs = self._kept
        kept = programs.get(key)
        if kept is None or kept.versions != versions:
            # PyTorch calls this in modes, kept for each thread, in which it cannot export.
            with ThreadPoolExecutor(1) as fresh:
                made = fresh.submit(
                    Program, self._graph, arguments, frozen, signature, self._options
                )
            watches = [
                weakref.ref(weight.untyped_storage(), lambda _: programs.discard(key))
                for weight in weights
            ]
            kept = _Kept(made.result(), versions, watches)
            programs.put(key, kept, kept.program.model)
        return kept.program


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
    return _Programs(graph, unchanging, options)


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
