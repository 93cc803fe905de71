"""PyTorch's tensors, as memory that holds their values.

A tensor's memory need not: PyTorch negates or conjugates a view by setting a bit on it, and DLPack
and the ONNX exporter pass on the memory without the bit.
"""

from typing import Any

import torch

_GPU_ALIGNMENT = 16


def is_lazy(tensor: Any) -> bool:
    """Whether its values are not those in its memory. A zero tensor has no memory at all."""
    return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())


def readable(tensor: Any) -> Any:
    """The tensor if kernels can read it where it is, and else a copy on the same device."""
    tensor = tensor.detach()
    is_misaligned = tensor.is_cuda and tensor.data_ptr() % _GPU_ALIGNMENT != 0
    if is_lazy(tensor) or is_misaligned or not tensor.is_contiguous():
        return tensor.clone(memory_format=torch.contiguous_format)
    return tensor


def writable(tensor: Any) -> Any:
    """Also tells PyTorch of the write, so that whatever relies on the old values notices."""
    if is_lazy(tensor):
        raise ValueError("its memory does not hold its values, as in a negated or conjugated view")
    torch.autograd.graph.increment_version(tensor)
    return tensor.detach()
