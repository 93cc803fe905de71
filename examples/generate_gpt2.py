"""Generates text from GPT-2, with a key-value cache of fixed size that is updated in place.

    pip install . onnx huggingface_hub safetensors tokenizers
    python examples/generate_gpt2.py "The meaning of life is"

The model is compiled once, into two variants that share their weights: one reads the prompt in
chunks, and the other takes a token at a time.
"""

import argparse
import itertools
import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import modelc
import numpy as np
import onnx
from numpy.typing import NDArray

CHUNK = 16


def layer(index: int, before: str, epsilon: float) -> str:
    """In ONNX's text syntax. A name that starts with @ is this layer's own."""
    text = f"""
        @normed = LayerNormalization <epsilon = {epsilon:.9f}> ({before}, @ln_1_weight, @ln_1_bias)
        @projected = Gemm (@normed, @attn_c_attn_weight, @attn_c_attn_bias)
        @headed = Reshape (@projected, heads_shape)
        @by_head = Transpose <perm = [0, 2, 1, 3]> (@headed)
        @q, @k, @v = Split <axis = 1, num_outputs = 3> (@by_head)
        @next_keys = TensorScatter (@keys, @k, start)
        @next_values = TensorScatter (@values, @v, start)
        @mixed = Attention (@q, @next_keys, @next_values, visible)
        @by_token = Transpose <perm = [0, 2, 1, 3]> (@mixed)
        @joined = Reshape (@by_token, rows_shape)
        @attended = Gemm (@joined, @attn_c_proj_weight, @attn_c_proj_bias)
        @middle = Add ({before}, @attended)
        @renormed = LayerNormalization <epsilon = {epsilon:.9f}> (@middle, @ln_2_weight, @ln_2_bias)
        @wide = Gemm (@renormed, @mlp_c_fc_weight, @mlp_c_fc_bias)
        @active = Gelu <approximate = "tanh"> (@wide)
        @narrow = Gemm (@active, @mlp_c_proj_weight, @mlp_c_proj_bias)
        @output = Add (@middle, @narrow)
    """
    return text.replace("@", f"h_{index}_")


def to_onnx(
    config: Mapping[str, Any], weights: Mapping[str, NDArray[Any]], room: int
) -> onnx.ModelProto:
    """Takes tokens, the first one's position and the caches. Gives the last token's logits."""
    layers, heads, width = config["n_layer"], config["n_head"], config["n_embd"]
    epsilon = config["layer_norm_epsilon"]
    cache = f"float[1, {heads}, {room}, {width // heads}]"
    caches = [f"{cache} h_{i}_@{kind}" for i in range(layers) for kind in ("keys", "values")]
    states = ["embedded", *(f"h_{i}_output" for i in range(layers))]
    model = onnx.parser.parse_model(f"""
        <ir_version: 11, opset_import: ["" : 24]>
        gpt2 (int64[length] tokens, int64[1] start, {", ".join(caches).replace("@", "")})
            => (float[] logits, {", ".join(caches).replace("@", "next_")}) {{
            count = Size (tokens)
            offsets = Range (zero, count, one)
            positions = Add (offsets, start)
            column = Unsqueeze (positions, last)
            visible = LessOrEqual (slots, column)
            words = Gather (wte_weight, tokens)
            places = Gather (wpe_weight, positions)
            embedded = Add (words, places)
            {"".join(layer(i, states[i], epsilon) for i in range(layers))}
            final = Gather ({states[-1]}, last)
            normed = LayerNormalization <epsilon = {epsilon:.9f}> (final, ln_f_weight, ln_f_bias)
            logits = Gemm <transB = 1> (normed, wte_weight)
        }}""")
    constants: dict[str, Any] = {
        "zero": 0,
        "one": 1,
        "last": [-1],
        "slots": range(room),
        "heads_shape": [1, -1, 3 * heads, width // heads],
        "rows_shape": [-1, width],
    }
    for name, array in weights.items():
        constants[name.removeprefix("transformer.").replace(".", "_")] = array
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & constants.keys()):
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(constants[name]), name)
        )
    return model


def compile_gpt2(proto: onnx.ModelProto, target: str = "cpu") -> modelc.Model:
    caches = zip(proto.graph.input[2:], proto.graph.output[1:], strict=True)
    return modelc.compile(
        proto,
        target=target,
        precision="f32",
        variants={"decode": {"dims": {"length": 1}}, "prefill": {"dims": {"length": CHUNK}}},
        donate={before.name: after.name for before, after in caches},
    )


def generate(model: modelc.Model, prompt: Sequence[int]) -> Iterator[int]:
    """Yields the likeliest next token, until the cache is full."""
    caches = [model.buffer(np.zeros(port.shape, np.float32)) for port in model.inputs[2:]]
    tokens, start, room = list(prompt), 0, int(model.inputs[2].shape[2])
    while len(tokens) <= room:
        end = start + (CHUNK if len(tokens) - start >= CHUNK else 1)
        logits, *caches = model.on_device(np.array(tokens[start:end]), np.array([start]), *caches)
        start = end
        if start == len(tokens):
            tokens.append(int(logits.numpy().argmax()))
            yield tokens[-1]


def generate_with_transformers(name: str, prompt: Sequence[int], count: int) -> list[int]:
    import torch
    import transformers

    model = transformers.GPT2LMHeadModel.from_pretrained(name)
    tokens = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return list(tokens[0, len(prompt) :].tolist())


def main() -> None:
    import huggingface_hub
    import safetensors.numpy
    import tokenizers

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=64, help="how many to generate, at most")
    parser.add_argument("--model", default="openai-community/gpt2", help="on the Hugging Face hub")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--compare", action="store_true", help="check against transformers")
    flags = parser.parse_args()

    def fetch(name: str) -> str:
        return str(huggingface_hub.hf_hub_download(flags.model, name))

    config = json.loads(Path(fetch("config.json")).read_text())
    tokenizer = tokenizers.Tokenizer.from_file(fetch("tokenizer.json"))
    prompt = tokenizer.encode(flags.prompt).ids
    room = max(len(prompt) + flags.tokens, CHUNK)
    if not prompt or flags.tokens < 1 or room > config["n_positions"]:
        parser.error(
            f"give a prompt and --tokens, of {config['n_positions']} tokens in all at most"
        )
    weights = safetensors.numpy.load_file(fetch("model.safetensors"))
    model = compile_gpt2(to_onnx(config, weights, room), flags.target)

    tokens, began = [], time.perf_counter()
    for token in itertools.islice(generate(model, prompt), flags.tokens):
        tokens.append(token)
        if token == config["eos_token_id"]:
            break
    pace = len(tokens) / (time.perf_counter() - began)
    print(flags.prompt + tokenizer.decode(tokens))
    print(f"{len(tokens)} tokens, {pace:.1f} a second", file=sys.stderr)
    if flags.compare:
        if tokens != generate_with_transformers(flags.model, prompt, flags.tokens):
            sys.exit("transformers gives other tokens")
        print("transformers gives the same tokens", file=sys.stderr)


if __name__ == "__main__":
    main()
