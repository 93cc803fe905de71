"""Downloads or exports the models that open_models.py checks.

The detectors are torchvision's, with open image sizes. Their weights are seeded, and their scores
are spread out so that they find some boxes and few scores tie.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from torchvision.models import detection

OPSET = 17
PUBLISHED = {
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}
SEEDED = {"weights": None, "weights_backbone": None, "num_classes": 6}
# The first two resize a picture's shorter side to `min_size`. Their default is 800, which is slow.
RESIZING = {"min_size": 256, "max_size": 416}


def calibrate(model: Any, spreads: dict[torch.nn.Module, float]) -> Any:
    """Gives the batch norms real statistics, and each of some layers a standard deviation."""

    def rescale(layer: Any, _: Any, output: torch.Tensor) -> torch.Tensor:
        factor = spreads[layer] / (output - layer.bias.mean()).std()
        layer.weight *= factor
        hooks.pop(layer).remove()
        return output * factor

    model.eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    hooks = {layer: layer.register_forward_hook(rescale) for layer in spreads}
    with torch.no_grad():
        model(list(torch.rand(2, 3, 200, 260)))
    return model.eval()


def faster_rcnn() -> Any:
    model = detection.fasterrcnn_resnet50_fpn(**SEEDED, **RESIZING)
    rpn, boxes = model.rpn.head, model.roi_heads.box_predictor
    spreads = {rpn.cls_logits: 2, rpn.bbox_pred: 0.3, boxes.cls_score: 2, boxes.bbox_pred: 1}
    return calibrate(model, spreads)


def retinanet() -> Any:
    model = detection.retinanet_resnet50_fpn(**SEEDED, **RESIZING)
    head = model.head
    spreads = {head.classification_head.cls_logits: 1, head.regression_head.bbox_reg: 0.3}
    return calibrate(model, spreads)


def ssdlite() -> Any:
    model = detection.ssdlite320_mobilenet_v3_large(**SEEDED)
    return calibrate(model, {block[-1]: 1 for block in model.head.classification_head.module_list})


DETECTORS: dict[str, Callable[[], Any]] = {
    "faster_rcnn": faster_rcnn,
    "retinanet": retinanet,
    "ssdlite": ssdlite,
}


class WhisperStep(torch.nn.Module):
    """Whisper-tiny's decoder. Its cache is the keys and values of each layer: first those of the
    past tokens, and then those of the sound."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(
            "openai/whisper-tiny", attn_implementation="eager"
        )

    def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        own, sound = transformers.DynamicCache(), transformers.DynamicCache()
        for index in range(0, len(past), 2):
            layer = transformers.DynamicLayer()
            layer.keys, layer.values, layer.is_initialized = past[index], past[index + 1], True
            (own if index < len(past) // 2 else sound).layers.append(layer)
        # The encoder's states are not read, since the cache has their keys and values.
        states = self.model.model.decoder(
            ids,
            encoder_hidden_states=torch.zeros(1, 1, self.model.config.d_model),
            cache=transformers.EncoderDecoderCache(own, sound),
            use_cache=True,
        ).last_hidden_state
        present = (part for layer in own.layers for part in (layer.keys, layer.values))
        return self.model.proj_out(states), *present


def export_whisper(path: Path) -> None:
    lengths = {f"{kind}_{index}": kind for kind in ("past", "sound") for index in range(8)}
    torch.onnx.export(
        WhisperStep().eval(),
        (torch.zeros(2, 3, dtype=torch.int64), *(torch.zeros(2, 6, 5, 64) for _ in lengths)),
        path,
        dynamo=False,
        opset_version=OPSET,
        input_names=["input_ids", *lengths],
        dynamic_axes={
            "input_ids": {0: "batch", 1: "tokens"},
            **{name: {0: "batch", 2: length} for name, length in lengths.items()},
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in [*PUBLISHED, *DETECTORS, "whisper"]:
        path = args.folder / f"{name}.onnx"
        if path.exists():
            continue
        if name in PUBLISHED:
            shutil.copyfile(huggingface_hub.hf_hub_download(*PUBLISHED[name]), path)
            continue
        if name == "whisper":
            export_whisper(path)
            continue
        torch.manual_seed(0)
        torch.onnx.export(
            DETECTORS[name](),
            (torch.rand(1, 3, 200, 260),),
            path,
            dynamo=False,
            opset_version=OPSET,
            input_names=["image"],
            dynamic_axes={"image": {2: "height", 3: "width"}},
        )


if __name__ == "__main__":
    main()
