"""PyTorch's programs reach the compiler through its own exporter, as ONNX."""

import importlib.util
import logging
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from modelc._arrays import as_input
from modelc._errors import UnsupportedError, UsageError
from modelc._model import Inputs, split

# The exporter patches PyTorch while it works.
_exporting = threading.RLock()


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the exporter's notes on its own workings, such as that torchvision is absent."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ["torch.onnx", "onnx_ir"])}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


def trace(module: Any, inputs: Inputs | None, open_axes: Sequence[Sequence[int]] = ()) -> Any:
    """An ExportedProgram of the module as it computes in eval mode.

    For a module that takes `*inputs`, `open_axes` may list the axes of each that should stay open.
    """
    if inputs is None:
        raise UsageError("a PyTorch module needs example inputs: modelc.compile(module, [x])")

    # Each is a copy: of one tensor that is given twice, the trace would read only one.
    def example(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.detach().clone()
        if not (hasattr(value, "__array__") or hasattr(value, "__dlpack__")):
            return value
        array = np.array(as_input(value, "an example"))
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    args, kwargs = torch.utils._pytree.tree_map(example, split(inputs))
    axes = tuple(dict.fromkeys(each, torch.export.Dim.AUTO) for each in open_axes)
    shapes = (axes,) if any(axes) else None
    with _exporting, _quietly(), _evaluating(module):
        try:
            return torch.export.export(
                module, tuple(args), dict(kwargs), dynamic_shapes=shapes, strict=False
            )
        except GuardOnDataDependentSymNode as error:
            raise UnsupportedError(
                "the module has data-dependent control flow, which PyTorch cannot export: "
                'use torch.compile(module, backend="modelc")'
            ) from error
        except Exception as error:  # Each op that needs a fixed size fails in a way of its own.
            if shapes is None:
                raise
            raise UnsupportedError(f"PyTorch cannot export it with open sizes: {error}") from error


def _check_is_pure(program: Any) -> None:
    signature = program.graph_signature
    for name in (*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()):
        raise UnsupportedError(
            f"the module changes '{name}' in place, which a compiled model cannot: "
            'use torch.compile(module, backend="modelc")'
        )


@contextmanager
def onnx_file(model: Any, inputs: Inputs | None) -> Iterator[Path]:
    """A temporary file of an ExportedProgram, or of a module as it computes in eval mode."""
    if importlib.util.find_spec("onnxscript") is None:
        raise UnsupportedError("PyTorch needs a further package to export: pip install onnxscript")
    from modelc._torch_onnx import TRANSLATIONS, finish

    with tempfile.TemporaryDirectory(prefix="modelc-") as folder:
        path = Path(folder, f"{type(model).__name__}.onnx")
        with _exporting, _quietly():
            program = trace(model, inputs) if isinstance(model, torch.nn.Module) else model
            try:
                exported = torch.onnx.export(
                    program,
                    dynamo=True,
                    verbose=False,
                    optimize=False,
                    custom_translation_table=TRANSLATIONS,
                )
            except torch.onnx.OnnxExporterError as error:
                cause: BaseException = error
                while cause.__cause__ is not None:
                    cause = cause.__cause__
                raise UnsupportedError(f"PyTorch cannot express this in ONNX: {cause}") from error
            _check_is_pure(exported.exported_program)
            finish(exported)
            exported.save(path)
        yield path
