"""Compiles ONNX, StableHLO, JAX and PyTorch models for a CPU, an NVIDIA GPU or a simulated TPU.

>>> model = modelc.compile("resnet50.onnx", dims={"batch_size": 1})
>>> (logits,) = model(image)
"""

from modelc._arrays import Buffer
from modelc._compile import compile, load
from modelc._errors import (
    ArtifactError,
    Error,
    FileError,
    InputError,
    OutOfMemoryError,
    RejectedError,
    UnsupportedError,
    UsageError,
)
from modelc._model import MemoryUse, Model, Outputs, Port, Variant, Weight
from modelc._options import Options, RunOptions, Sizes
from modelc._profile import KernelTime, Profile

__all__ = [
    "ArtifactError",
    "Buffer",
    "Error",
    "FileError",
    "InputError",
    "KernelTime",
    "MemoryUse",
    "Model",
    "Options",
    "OutOfMemoryError",
    "Outputs",
    "Port",
    "Profile",
    "RejectedError",
    "RunOptions",
    "Sizes",
    "UnsupportedError",
    "UsageError",
    "Variant",
    "Weight",
    "compile",
    "load",
]

# Tracebacks and pickles then say modelc.InputError.
for _name in __all__:
    if _name.endswith("Error"):
        globals()[_name].__module__ = __name__
