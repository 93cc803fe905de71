"""ResNet-50, which run_resnet.py trains. As a script, this exports a step on synthetic images."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workload import Tree, Workload, main

CLASSES = 1000
LEARNING_RATE = 0.01
MOMENTUM = 0.9
L2 = 1e-4
NORM_MOMENTUM = 0.9
NORM_EPSILON = 1e-5


def initial_weights(blocks: tuple[int, ...], base: int, classes: int) -> Tree:
    random = np.random.default_rng(0)

    def layer(size: int, inputs: int, outputs: int) -> Tree:
        deviation = np.sqrt(2 / (size * size * inputs))
        kernel = random.normal(0, deviation, (size, size, inputs, outputs))
        return {"kernel": kernel, "scale": np.ones(outputs), "shift": np.zeros(outputs)}

    layers, channels = {"stem": layer(7, 3, base)}, base
    for stage, count in enumerate(blocks):
        width = base << stage
        layers[f"{stage}.0.shortcut"] = layer(1, channels, 4 * width)
        for block in range(count):
            layers[f"{stage}.{block}.narrow"] = layer(1, channels, width)
            layers[f"{stage}.{block}.spatial"] = layer(3, width, width)
            layers[f"{stage}.{block}.widen"] = layer(1, width, 4 * width)
            channels = 4 * width
    head = {"matrix": random.normal(0, 0.01, (channels, classes)), "bias": np.zeros(classes)}
    return jax.tree.map(np.float32, {"layers": layers, "head": head})


def forward(weights: Tree, images: jax.Array, averages: Tree = None) -> tuple[jax.Array, Tree]:
    """Gives the logits, and each batch norm's mean and variance: `averages`, or else the batch's.

    Activations have the type of the images. Sums over them have that of the weights.
    """
    narrow, wide = images.dtype, weights["head"]["bias"].dtype
    statistics = {}

    def conv_norm(name: str, x: jax.Array, stride: int = 1) -> jax.Array:
        layer = weights["layers"][name]
        padding = [(len(layer["kernel"]) // 2,) * 2] * 2
        layouts = ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(
            x, layer["kernel"].astype(narrow), (stride, stride), padding, dimension_numbers=layouts
        ).astype(wide)
        if averages is None:
            mean = x.mean((0, 1, 2))
            variance = jnp.maximum((x * x).mean((0, 1, 2)) - mean * mean, 0)
        else:
            mean, variance = averages[name]
        statistics[name] = mean, variance
        scale = lax.rsqrt(variance + NORM_EPSILON) * layer["scale"]
        return jnp.asarray((x - mean) * scale + layer["shift"], narrow)

    x = jax.nn.relu(conv_norm("stem", images, stride=2))
    x = lax.reduce_window(
        x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
    )
    for stage in range(4):
        for block in itertools.count():
            name = f"{stage}.{block}"
            if f"{name}.narrow" not in weights["layers"]:
                break
            stride = 2 if stage > 0 and block == 0 else 1
            y = jax.nn.relu(conv_norm(f"{name}.narrow", x))
            y = jax.nn.relu(conv_norm(f"{name}.spatial", y, stride))
            y = conv_norm(f"{name}.widen", y)
            x = jax.nn.relu(y + (conv_norm(f"{name}.shortcut", x, stride) if block == 0 else x))
    return x.mean((1, 2), wide) @ weights["head"]["matrix"] + weights["head"]["bias"], statistics


def loss(weights: Tree, state: Tree, batch: Tree, dtype: Any = None) -> tuple[jax.Array, Tree]:
    logits, statistics = forward(weights, jnp.asarray(batch["images"], dtype))
    chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), batch["labels"][:, None], axis=1)
    decayed = [layer["kernel"] for layer in weights["layers"].values()] + [
        *weights["head"].values()
    ]
    return L2 / 2 * sum(jnp.sum(w * w) for w in decayed) - chosen.mean(), statistics


def update(state: Tree, gradients: Tree, statistics: Tree, rate: Any = LEARNING_RATE) -> Tree:
    """Nesterov's momentum."""
    velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, state["velocity"], gradients)
    weights = jax.tree.map(
        lambda w, v, g: w - rate * (g + MOMENTUM * v),
        state["weights"],
        velocity,
        gradients,
    )
    averages = jax.tree.map(
        lambda old, new: NORM_MOMENTUM * old + (1 - NORM_MOMENTUM) * new,
        state["averages"],
        statistics,
    )
    return {"weights": weights, "velocity": velocity, "averages": averages}


def create(
    small: bool, batch_size: int | None = None, classes: int = CLASSES, dtype: Any = None
) -> Workload:
    """`dtype` is that of the activations, if it is not that of the images."""
    size, count = 32 if small else 224, batch_size or 8
    blocks, base = ((1, 1, 1, 1), 16) if small else ((3, 4, 6, 3), 64)
    weights = initial_weights(blocks, base, classes)
    averages = {
        name: (layer["shift"].copy(), layer["scale"].copy())
        for name, layer in weights["layers"].items()
    }
    patterns = np.random.default_rng(0).standard_normal((10, size, size, 3), np.float32)

    def batch(step: int) -> Tree:
        """Each image is the pattern of its class, with noise."""
        random = np.random.default_rng([1, step])
        labels = random.integers(len(patterns), size=count, dtype=np.int32)
        noise = random.standard_normal((count, size, size, 3), np.float32)
        return {"images": patterns[labels] + noise / 2, "labels": labels}

    state = {
        "weights": weights,
        "velocity": jax.tree.map(np.zeros_like, weights),
        "averages": averages,
    }
    return Workload(state, batch, functools.partial(loss, dtype=dtype), update)


if __name__ == "__main__":
    main(create, __doc__)
