"""Compiles ONNX, StableHLO, JAX and PyTorch models for a CPU, an NVIDIA GPU or a simulated TPU."""

from modelc import _native as _native
