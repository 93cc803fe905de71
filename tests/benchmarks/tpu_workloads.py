"""The programs that were measured on real TPUs, as StableHLO. Weights are inputs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Shape = tuple[int, ...]


def product(m: int, k: int, n: int, element: str) -> str:
    a, b, c = (f"tensor<{rows}x{columns}x{element}>" for rows, columns in [(m, k), (k, n), (m, n)])
    return f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({a}, {b}) -> {c}
      return %c : {c}
    }}"""


class Layers:
    """Makes an input of each tensor that is asked for, and remembers the reductions."""

    def __init__(self, inputs: Iterator[jax.Array] | None = None) -> None:
        self.shapes: list[Shape] = []
        self.reductions: list[jax.Array] = []
        self._inputs = inputs

    def tensor(self, *shape: int) -> jax.Array:
        self.shapes.append(shape)
        return next(self._inputs) if self._inputs else jnp.zeros(shape, jnp.float32)

    def reduce(self, function: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
        self.reductions.append(function(x, axis=-1))
        return self.reductions[-1][..., None]

    def conv(self, x: jax.Array, features: int, size: int, stride: int, padding: int) -> jax.Array:
        kernel = self.tensor(size, size, x.shape[-1], features)
        layouts = ("NHWC", "HWIO", "NHWC")
        pads = [(padding, padding)] * 2
        return lax.conv_general_dilated(x, kernel, (stride,) * 2, pads, dimension_numbers=layouts)

    def dense(self, x: jax.Array, features: int) -> jax.Array:
        return x @ self.tensor(x.shape[-1], features) + self.tensor(features)

    def softmax(self, x: jax.Array) -> jax.Array:
        powers = jnp.exp(x - self.reduce(jnp.max, x))
        return powers / self.reduce(jnp.sum, powers)

    def layer_norm(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        centred = x - self.reduce(jnp.sum, x) / width
        variance = self.reduce(jnp.sum, centred * centred) / width
        return centred * lax.rsqrt(variance + 1e-5) * self.tensor(width) + self.tensor(width)

    def attention(self, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        return self.softmax(jnp.einsum("hid,hjd->hij", q, k) * q.shape[-1] ** -0.5) @ v

    def bert(self, width: int, heads: int) -> jax.Array:
        x = self.tensor(512, width)
        q, k, v = (self.dense(x, width).reshape(512, heads, -1).swapaxes(0, 1) for _ in range(3))
        mixed = self.attention(q, k, v).swapaxes(0, 1).reshape(x.shape)
        x = self.layer_norm(x + self.dense(mixed, width))
        return self.layer_norm(x + self.dense(jax.nn.gelu(self.dense(x, 4 * width)), width))

    def resnet(self, blocks: Shape, bottleneck: bool) -> jax.Array:
        def layer(x: jax.Array, features: int, size: int, stride: int = 1) -> jax.Array:
            y = self.conv(x, features, size, stride, size // 2)
            return y * self.tensor(features) + self.tensor(features)

        x = jax.nn.relu(layer(self.tensor(1, 224, 224, 3), 64, 7, 2))
        pads = ((0, 0), (1, 1), (1, 1), (0, 0))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), pads)
        for stage, count in enumerate(blocks):
            width = 64 << stage
            for block in range(count):
                stride = 2 if stage > 0 and block == 0 else 1
                y = jax.nn.relu(layer(x, width, 1)) if bottleneck else x
                y = jax.nn.relu(layer(y, width, 3, stride))
                y = layer(y, 4 * width, 1) if bottleneck else layer(y, width, 3)
                x = jax.nn.relu(y + (x if x.shape == y.shape else layer(x, y.shape[-1], 1, stride)))
        return self.dense(x.mean((1, 2)), 1000)


def build(name: str, layers: Layers) -> jax.Array:
    models: dict[str, Callable[[], jax.Array]] = {
        "resnet18": lambda: layers.resnet((2, 2, 2, 2), bottleneck=False),
        "resnet50": lambda: layers.resnet((3, 4, 6, 3), bottleneck=True),
        "bert_base": lambda: layers.bert(768, 12),
        "bert_large": lambda: layers.bert(1024, 16),
        "bert_xlarge": lambda: layers.bert(2048, 32),
    }
    if name in models:
        return models[name]()
    kind, numbers = name.split("_")
    sizes = [int(number) for number in numbers.split("x")]
    if kind == "gemm":
        return layers.tensor(*sizes[:2]) @ layers.tensor(*sizes[1:])
    if kind == "conv":
        return layers.conv(layers.tensor(*sizes[:4]), *sizes[4:])
    if kind == "attention":
        return layers.attention(*(layers.tensor(*sizes) for _ in range(3)))
    return {"softmax": layers.softmax, "layernorm": layers.layer_norm}[kind](layers.tensor(*sizes))


def named(name: str, stores_reductions: bool) -> str:
    """A row of v3_cycles.csv. A reduction that is a result gets a kernel of its own."""
    sizing = Layers()
    jax.eval_shape(functools.partial(build, name, sizing))

    def program(*inputs: jax.Array) -> Any:
        layers = Layers(iter(inputs))
        return build(name, layers), layers.reductions if stores_reductions else []

    inputs = jax.eval_shape(lambda: [jnp.zeros(shape, jnp.float32) for shape in sizing.shapes])
    return str(jax.export.export(jax.jit(program), platforms=["tpu"])(*inputs).mlir_module())
