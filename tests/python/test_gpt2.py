"""The GPT-2 example on a tiny seeded model, against NumPy with no cache."""

import generate_gpt2
import numpy as np
import pytest

LAYERS, HEADS, WIDTH, WORDS, ROOM = 2, 4, 32, 97, 48
CONFIG = {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "layer_norm_epsilon": 1e-5}


def seeded_weights():
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (ROOM, WIDTH)}
    modules = {"ln_f": (WIDTH,)}
    for i in range(LAYERS):
        modules |= {
            f"h.{i}.ln_1": (WIDTH,),
            f"h.{i}.ln_2": (WIDTH,),
            f"h.{i}.attn.c_attn": (WIDTH, 3 * WIDTH),
            f"h.{i}.attn.c_proj": (WIDTH, WIDTH),
            f"h.{i}.mlp.c_fc": (WIDTH, 4 * WIDTH),
            f"h.{i}.mlp.c_proj": (4 * WIDTH, WIDTH),
        }
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    random = np.random.default_rng(0)
    return {
        name: random.normal("ln_" in name and "weight" in name, 0.3, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def next_token(weights, tokens):
    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens].astype(np.float64) + weights["wpe.weight"][: len(tokens)]
    for h in (f"h.{i}" for i in range(LAYERS)):
        projected = dense(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn")
        q, k, v = projected.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        shares = np.tril(np.exp(q @ k.mT / np.sqrt(WIDTH / HEADS)))
        mixed = shares / shares.sum(-1, keepdims=True) @ v
        x = x + dense(mixed.transpose(1, 0, 2).reshape(x.shape), f"{h}.attn.c_proj")
        y = dense(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + dense(y, f"{h}.mlp.c_proj")
    return int((weights["wte.weight"] @ norm(x[-1], "ln_f")).argmax())


@pytest.mark.parametrize("target", ["cpu", "tpu"])
def test_greedy_tokens_match_until_the_cache_is_full(target):
    weights = seeded_weights()
    model = generate_gpt2.compile_gpt2(generate_gpt2.to_onnx(CONFIG, weights, ROOM), target)
    for length in (3, generate_gpt2.CHUNK + 2):
        prompt = list(range(5, 5 + length))
        tokens = list(prompt)
        while len(tokens) <= ROOM:
            tokens.append(next_token(weights, tokens))
        assert len(set(tokens[length:])) > 3
        assert list(generate_gpt2.generate(model, prompt)) == tokens[length:]
