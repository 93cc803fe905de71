"""Downloads and exports the models of inference_cases.py as ONNX files.

Needs PyTorch, timm and transformers; `tools/benchmark` installs them.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import export_zoo
import huggingface_hub
import torch
import transformers
from export_zoo import PUBLISHED_INT8, Positional
from inference_cases import CASES, cache_names, symbolic_axes

OPSET = 17
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": PUBLISHED_INT8[MINILM],
}
OUTPUTS = {
    "bert": ["last_hidden_state", "pooler_output"],
    "gpt2": ["logits", *cache_names("present")],
}


class Decoder(torch.nn.Module):
    """One step of GPT-2, with its cache as plain tensors in the order that Optimum exports."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for keys, values in zip(past[::2], past[1::2], strict=True):
            layer = transformers.DynamicLayer()
            # Its own `update` would first copy them, by joining them to an empty tensor.
            layer.keys, layer.values, layer.is_initialized = keys, values, True
            cache.layers.append(layer)
        result = self.model(ids, past_key_values=cache, attention_mask=mask, position_ids=positions)
        return result.logits, *(
            part for layer in cache.layers for part in (layer.keys, layer.values)
        )


def encoder(name: str, outputs: list[str]) -> torch.nn.Module:
    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    return Positional(transformers.BertModel.from_pretrained(name), inputs, outputs)


MODULES: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet50": lambda: export_zoo.pretrained_or_calibrated("resnet50.a1_in1k").module,
    "mobilenet": lambda: export_zoo.mobilenet_v2(small=False).module,
    "efficientnet": lambda: export_zoo.efficientnet_b0(small=False).module,
    "vit": lambda: export_zoo.vit(small=False).module,
    "bert": lambda: encoder("google-bert/bert-base-uncased", OUTPUTS["bert"]),
    "minilm": lambda: encoder(MINILM, ["last_hidden_state"]),
    "gpt2": Decoder,
}


def create(name: str, attention: str) -> Any:
    """The PyTorch module that `name` is exported from, with the same weights every time."""
    torch.manual_seed(0)
    module = MODULES[name]().eval().requires_grad_(False)
    if hasattr(module, "model"):
        module.model.set_attn_implementation(attention)
    return module


def export(name: str, path: Path) -> None:
    inputs = next(case for case in CASES.values() if case.model == name).inputs()
    torch.onnx.export(
        create(name, "eager"),
        tuple(map(torch.from_numpy, inputs.values())),
        str(path),
        input_names=list(inputs),
        output_names=OUTPUTS.get(name, ["logits"]),
        dynamic_axes=symbolic_axes(inputs),
        opset_version=OPSET,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=[*(MODULES | PUBLISHED)])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        path = args.folder / f"{name}.onnx"
        if path.exists():
            continue
        partial = path.with_suffix(".partial")
        if name in PUBLISHED:
            shutil.copyfile(huggingface_hub.hf_hub_download(*PUBLISHED[name]), partial)
        else:
            export(name, partial)
        partial.rename(path)


if __name__ == "__main__":
    main()
