"""Exports well-known architectures with both of PyTorch's exporters, for zoo.py to check.

Each comes at full size, pretrained where the weights can be downloaded, and in a small version with
seeded weights. A folder gets `inputs.npz`, `weights.txt`, and a model for each exporter that works.
"""

import argparse
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import timm
import torch
import transformers

SEEDED = "seeded"
PUBLISHED_INT8 = {
    "sentence-transformers/all-MiniLM-L6-v2": (
        "Xenova/all-MiniLM-L6-v2",
        "onnx/model_quantized.onnx",
    )
}
TEXT = {"vocab_size": 500, "bos_token_id": 1, "eos_token_id": 2}
SMALL_ENCODER = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 80,
}
SMALL_ENCODER_DECODER = {
    "d_model": 32,
    **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
}


@dataclass
class Model:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    weights: str = SEEDED


class Positional(torch.nn.Module):
    """Gives a transformers model the plain tensor signature that exporting needs."""

    def __init__(self, model: torch.nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def image(side: int) -> torch.Tensor:
    return torch.randn(1, 3, side, side)


def tokens(length: int) -> dict[str, torch.Tensor]:
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[1, length * 3 // 4 :] = 0
    return {"input_ids": torch.randint(3, 500, (2, length)), "attention_mask": mask}


def calibrated(module: torch.nn.Module, side: int) -> torch.nn.Module:
    """Gives fresh batch norms real statistics, without which the signal would fade to nothing."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.randn(4, 3, side, side))
    return module


def pretrained_or_calibrated(name: str) -> Model:
    try:
        return Model(
            timm.create_model(name, pretrained=True), {"image": image(224)}, f"timm/{name}"
        )
    except OSError:
        return Model(calibrated(timm.create_model(name), 224), {"image": image(224)})


def from_timm(name: str, small: bool, small_name: str, **settings: object) -> Model:
    if not small:
        return pretrained_or_calibrated(name)
    module = timm.create_model(small_name, num_classes=10, **settings)
    return Model(calibrated(module, 64), {"image": image(64)})


def from_transformers(
    kind: Any,
    name: str,
    reduced: dict[str, Any] | None,
    inputs: dict[str, torch.Tensor],
    outputs: list[str],
) -> Model:
    model = kind(kind.config_class(**reduced)) if reduced else kind.from_pretrained(name)
    model.config.use_cache = False
    return Model(Positional(model, list(inputs), outputs), inputs, SEEDED if reduced else name)


def mobilenet_v2(small: bool) -> Model:
    return from_timm("mobilenetv2_100.ra_in1k", small, "mobilenetv2_035")


def efficientnet_b0(small: bool) -> Model:
    return from_timm("efficientnet_b0.ra_in1k", small, "tinynet_e")


def convnext(small: bool) -> Model:
    return from_timm("convnext_tiny.fb_in1k", small, "test_convnext", ls_init_value=0.5)


def vit(small: bool) -> Model:
    return from_transformers(
        transformers.ViTForImageClassification,
        "google/vit-base-patch16-224",
        {**SMALL_ENCODER, "image_size": 64} if small else None,
        {"pixel_values": image(64 if small else 224)},
        ["logits"],
    )


def detr(small: bool) -> Model:
    side = 96 if small else 480
    mask = torch.ones(1, side, side, dtype=torch.int64)
    mask[..., side * 2 // 3 :] = 0
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 16, 32, 32], depths=[1] * 4, out_features=["stage4"]
    )
    reduced = {**SMALL_ENCODER_DECODER, "backbone_config": backbone, "num_queries": 10}
    return from_transformers(
        transformers.DetrForObjectDetection,
        "facebook/detr-resnet-50",
        reduced if small else None,
        {"pixel_values": image(side), "pixel_mask": mask},
        ["logits", "pred_boxes"],
    )


def bert(small: bool) -> Model:
    return from_transformers(
        transformers.BertModel,
        "google-bert/bert-base-uncased",
        {**SMALL_ENCODER, **TEXT} if small else None,
        tokens(16 if small else 128),
        ["last_hidden_state", "pooler_output"],
    )


def t5(small: bool) -> Model:
    reduced = {**TEXT, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
    return from_transformers(
        transformers.T5ForConditionalGeneration,
        "google-t5/t5-small",
        reduced if small else None,
        {**tokens(16 if small else 48), "decoder_input_ids": torch.randint(500, (2, 9))},
        ["logits"],
    )


def whisper(small: bool) -> Model:
    reduced = {**SMALL_ENCODER_DECODER, **TEXT, "pad_token_id": 0, "max_source_positions": 30}
    return from_transformers(
        transformers.WhisperForConditionalGeneration,
        "openai/whisper-tiny",
        reduced if small else None,
        {
            "input_features": torch.randn(1, 80, 60 if small else 3000),
            "decoder_input_ids": torch.randint(500, (1, 9)),
        },
        ["logits"],
    )


def gpt2(small: bool) -> Model:
    return from_transformers(
        transformers.GPT2LMHeadModel,
        "openai-community/gpt2",
        {**TEXT, "n_embd": 48, "n_layer": 2, "n_head": 4} if small else None,
        tokens(16 if small else 32),
        ["logits"],
    )


def lstm(small: bool) -> Model:
    width, length = (12, 7) if small else (256, 100)
    module = torch.nn.LSTM(width, width, num_layers=2, bidirectional=True, batch_first=True)
    return Model(module, {"signal": torch.randn(3, length, width)})


def minilm(small: bool) -> Model:
    return from_transformers(
        transformers.BertModel,
        "sentence-transformers/all-MiniLM-L6-v2",
        {**SMALL_ENCODER, **TEXT} if small else None,
        tokens(16 if small else 128),
        ["last_hidden_state"],
    )


MODELS: dict[str, Callable[[bool], Model]] = {
    build.__name__: build
    for build in (
        *(mobilenet_v2, efficientnet_b0, convnext, vit, detr),
        *(bert, t5, whisper, gpt2, lstm, minilm),
    )
}


def export(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    arrays = {name: tensor.numpy() for name, tensor in model.inputs.items()}
    np.savez(folder / "inputs.npz", allow_pickle=False, **arrays)
    for exporter in ("torchscript", "dynamo"):
        try:
            torch.onnx.export(
                model.module.eval(),
                tuple(model.inputs.values()),
                str(folder / f"{exporter}.onnx"),
                input_names=list(model.inputs),
                dynamo=exporter == "dynamo",
                verbose=False,
            )
        except Exception as error:  # An exporter fails in any way that the traced code does.
            print(f"{folder.name}: {exporter} fails: {str(error)[:200]}", file=sys.stderr)
    if model.weights in PUBLISHED_INT8:
        published = huggingface_hub.hf_hub_download(*PUBLISHED_INT8[model.weights])
        shutil.copyfile(published, folder / "int8-published.onnx")
    (folder / "weights.txt").write_text(model.weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--sizes", nargs="+", choices=["small", "full"], default=["small", "full"])
    args = parser.parse_args()
    for size in args.sizes:
        for name in args.models:
            folder = args.folder / size / name
            if not (folder / "weights.txt").exists():
                torch.manual_seed(0)
                export(MODELS[name](size == "small"), folder)


if __name__ == "__main__":
    main()
