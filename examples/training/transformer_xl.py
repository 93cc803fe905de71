"""Transformer-XL (Dai et al. 2019), which run_transformer_xl.py trains.

As a script, this exports a step on the bytes of this file.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workload import Tree, Workload, main

VOCABULARY = 256
DROPOUT = 0.1
LEARNING_RATE = 2.5e-4
DECAY_STEPS = 400_000
MAX_GRADIENT_NORM = 0.25
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    heads: int
    hidden: int
    segment: int  # The memory is as long.
    batch: int


BASE = Sizes(layers=12, width=512, heads=8, hidden=2048, segment=512, batch=22)
SMALL = Sizes(layers=4, width=128, heads=4, hidden=512, segment=64, batch=8)


def initial_weights(sizes: Sizes) -> Tree:
    normal = functools.partial(np.random.default_rng(0).normal, 0, 0.02)
    width, head = sizes.width, (sizes.heads, sizes.width // sizes.heads)

    def layer() -> Tree:
        return {
            **{
                name: normal((width, width))
                for name in ("query", "key", "value", "position", "output")
            },
            "expand": (normal((width, sizes.hidden)), np.zeros(sizes.hidden)),
            "contract": (normal((sizes.hidden, width)), np.zeros(width)),
            "norms": [(np.ones(width), np.zeros(width)) for _ in range(2)],
        }

    weights = {
        "embedding": normal((VOCABULARY, width)),
        "content_bias": normal(head),
        "position_bias": normal(head),
        "layers": [layer() for _ in range(sizes.layers)],
    }
    return jax.tree.map(np.float32, weights)


def layer_norm(x: jax.Array, scale: jax.Array, shift: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * scale + shift


def relative_shift(scores: jax.Array) -> jax.Array:
    """out[i, j] = scores[i, j + queries - 1 - i]"""
    *batch, queries, keys = scores.shape
    padded = jnp.pad(scores, [(0, 0)] * len(batch) + [(0, 0), (1, 0)])
    return padded.reshape(*batch, keys + 1, queries)[..., 1:, :].reshape(scores.shape)


def attention(
    weights: Tree, layer: Tree, x: jax.Array, memory: jax.Array, filled: jax.Array
) -> jax.Array:
    """Only the last `filled` places of the memory hold anything."""
    context = jnp.concatenate([memory, x], axis=1)
    queries, keys, width = x.shape[1], context.shape[1], x.shape[2]
    angles = jnp.arange(keys - 1, -1, -1)[:, None] / 10_000 ** (jnp.arange(0, width, 2) / width)
    sinusoids = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=1).astype(x.dtype)

    def heads(inputs: jax.Array, name: str) -> jax.Array:
        return jnp.reshape(
            inputs @ layer[name], (*inputs.shape[:-1], *weights["content_bias"].shape)
        )

    query = heads(x, "query")
    content = jnp.einsum("bihd,bjhd->bhij", query + weights["content_bias"], heads(context, "key"))
    position = jnp.einsum(
        "bihd,jhd->bhij", query + weights["position_bias"], heads(sinusoids, "position")
    )
    scores = (content + relative_shift(position)) * query.shape[-1] ** -0.5
    place = jnp.arange(keys) - memory.shape[1]
    visible = (place <= jnp.arange(queries)[:, None]) & (place >= -filled)
    shares = jax.nn.softmax(jnp.where(visible, scores, -1e30))
    mixed = jnp.einsum("bhij,bjhd->bihd", shares, heads(context, "value"))
    return jnp.matmul(mixed.reshape(x.shape), layer["output"])


def surprises(
    weights: Tree,
    memories: Tree,
    filled: jax.Array,
    batch: Tree,
    dropout: Callable[[jax.Array], jax.Array] = lambda x: x,
) -> tuple[jax.Array, Tree]:
    """Gives each target's loss in nats, and each layer's input, which is its next memory."""
    embedding = weights["embedding"]
    x = dropout(jnp.take(embedding, batch["inputs"], axis=0) * embedding.shape[1] ** 0.5)
    inputs = []
    for layer, memory in zip(weights["layers"], memories, strict=True):
        inputs.append(lax.stop_gradient(x))
        attended = attention(weights, layer, x, memory, filled)
        x = layer_norm(x + dropout(attended), *layer["norms"][0])
        hidden = dropout(jax.nn.relu(x @ layer["expand"][0] + layer["expand"][1]))
        x = layer_norm(
            x + dropout(hidden @ layer["contract"][0] + layer["contract"][1]), *layer["norms"][1]
        )
    likelihoods = jax.nn.log_softmax(dropout(x) @ embedding.T)
    return -jnp.take_along_axis(likelihoods, batch["targets"][..., None], axis=2)[..., 0], inputs


def loss(weights: Tree, state: Tree, batch: Tree) -> tuple[jax.Array, Tree]:
    key = jax.random.fold_in(jax.random.key(0), state["step"])
    keys = iter(jax.random.split(key, 3 * len(weights["layers"]) + 2))

    def dropout(x: jax.Array) -> jax.Array:
        kept = jax.random.bernoulli(next(keys), np.float32(1 - DROPOUT), x.shape)
        return jnp.where(kept, x / (1 - DROPOUT), 0)

    filled = jnp.minimum(state["step"], 1) * batch["inputs"].shape[1]
    losses, memories = surprises(weights, state["memories"], filled, batch, dropout)
    return losses.mean(), memories


def update(state: Tree, gradients: Tree, memories: Tree, rate: Any = None) -> Tree:
    """Adam, with clipped gradients. Without a `rate`, it follows the paper's cosine decay."""
    step = state["step"] + 1
    norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradients)))
    gradients = jax.tree.map(lambda g: g * jnp.minimum(MAX_GRADIENT_NORM / norm, 1), gradients)
    first = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, state["first"], gradients)
    second = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, state["second"], gradients)
    if rate is None:
        rate = LEARNING_RATE * (1 + jnp.cos(jnp.pi * step / DECAY_STEPS)) / 2
    rate *= jnp.sqrt(1 - BETA2**step) / (1 - BETA1**step)
    weights = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) + EPSILON), state["weights"], first, second
    )
    return {
        "weights": weights,
        "first": first,
        "second": second,
        "memories": memories,
        "step": step,
    }


def create(small: bool, batch_size: int | None = None, data: bytes | None = None) -> Workload:
    sizes = SMALL if small else BASE
    count = batch_size or sizes.batch
    text = np.frombuffer(data or Path(__file__).read_bytes(), np.uint8)

    def batch(step: int) -> Tree:
        """Each row reads on from where it stopped."""
        starts = np.arange(count) * (len(text) // count) + step * sizes.segment
        tokens = text[(starts[:, None] + np.arange(sizes.segment + 1)) % len(text)]
        return {"inputs": np.int32(tokens[:, :-1]), "targets": np.int32(tokens[:, 1:])}

    weights = initial_weights(sizes)
    state = {
        "weights": weights,
        "first": jax.tree.map(np.zeros_like, weights),
        "second": jax.tree.map(np.zeros_like, weights),
        "memories": [
            np.zeros((count, sizes.segment, sizes.width), np.float32) for _ in range(sizes.layers)
        ],
        "step": np.zeros((), np.int32),
    }
    return Workload(state, batch, loss, update)


if __name__ == "__main__":
    main(create, __doc__)
