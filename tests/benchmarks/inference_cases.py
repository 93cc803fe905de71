"""The cases of the inference benchmark: a model of export_models.py, and seeded inputs for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]
GPT2_LAYERS, GPT2_HEADS, GPT2_HEAD_WIDTH = 12, 12, 64


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    inputs: Callable[[], Inputs]
    quantised: bool = False


def images(batch: int = 1) -> Inputs:
    return {"image": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def text(tokens: int = 128) -> Inputs:
    """It ends in padding, without which an exporter would drop the mask."""
    positions = np.arange(tokens)[None]
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, (1, tokens)),
        "attention_mask": (positions < tokens - 8).astype(np.int64),
        "token_type_ids": (positions >= tokens // 2).astype(np.int64),
    }


def cache_names(prefix: str) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for layer in range(GPT2_LAYERS) for part in ("key", "value")]


def next_token(cached: int = 128) -> Inputs:
    random, shape = np.random.default_rng(0), (1, GPT2_HEADS, cached, GPT2_HEAD_WIDTH)
    return {
        "input_ids": np.array([[464]]),
        "attention_mask": (np.arange(cached + 1)[None] >= 8).astype(np.int64),
        "position_ids": np.array([[cached - 8]]),
        **{
            name: random.standard_normal(shape, np.float32)
            for name in cache_names("past_key_values")
        },
    }


def symbolic_axes(inputs: Inputs) -> dict[str, dict[int, str]]:
    """The sizes that the ONNX files leave open, by the names that Optimum gives them."""

    def lengths(name: str) -> dict[int, str]:
        if name.startswith("past"):
            return {2: "past_sequence_length"}
        if name == "attention_mask" and "past_key_values.0.key" in inputs:
            return {1: "total_sequence_length"}
        return {} if name == "image" else {1: "sequence_length"}

    return {name: {0: "batch_size", **lengths(name)} for name in inputs}


CASES = {
    "resnet50": Case("ResNet-50", "resnet50", images),
    "resnet50-b32": Case("ResNet-50, batch 32", "resnet50", partial(images, 32)),
    "mobilenet": Case("MobileNetV2", "mobilenet", images),
    "efficientnet": Case("EfficientNet-B0", "efficientnet", images),
    "vit": Case("ViT-B/16", "vit", images),
    "bert128": Case("BERT-base, 128 tokens", "bert", text),
    "bert512": Case("BERT-base, 512 tokens", "bert", partial(text, 512)),
    "minilm": Case("MiniLM", "minilm", text),
    "gpt2": Case("GPT-2 decoding", "gpt2", next_token),
    "minilm-int8": Case("MiniLM, int8", "minilm-int8", text, quantised=True),
}
