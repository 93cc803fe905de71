"""Ops that the exporter lacks or expands badly, in terms of simpler ones.

The fused ones are those that nn's transformer modules call for inference.
"""

from typing import Any

import torch
from torch.nn import functional

_PADDING_MASK = 1


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True
        )
    )
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _PADDING_MASK else mask
        scores = scores.masked_fill(hidden.bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (use_gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    masking = dict(zip(("mask", "mask_type"), rest[15:], strict=False))

    def attend(y: Any) -> Any:
        return _attention(y, y, y, width, heads, *projections, **masking)[0]

    def feed(y: Any) -> Any:
        activate = functional.gelu if use_gelu else functional.relu
        return functional.linear(activate(functional.linear(y, *up)), *down)

    for part, norm in zip((attend, feed), norms, strict=True):
        if norm_first:
            x = x + part(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + part(x), [width], *norm, epsilon)
    return x


def _index_put(x: Any, indices: Any, value: Any, accumulate: bool = False) -> Any:
    """For `x[mask] = number`, the exporter would make a tensor whose size depends on data."""
    *whole, mask = indices
    if value.dim() or mask is None or mask.dtype != torch.bool or any(i is not None for i in whole):
        return NotImplemented
    mask = mask.reshape(*mask.shape, *[1] * (x.dim() - len(whole) - mask.dim()))
    return torch.where(mask, x + value if accumulate else value.to(x.dtype), x)


DECOMPOSITIONS = {
    torch.ops.aten.index_put.default: _index_put,
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
