"""The training steps of examples/training as a PyTorch user would write them."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import resnet
import torch
import transformer_xl as xl
from torch.nn import functional
from workload import Tree


def tensors(tree: Tree) -> Tree:
    """Copies, with integers as wide as PyTorch's indices."""
    return jax.tree.map(lambda a: torch.tensor(np.int64(a) if a.dtype == np.int32 else a), tree)


class Step:
    """Starts from the state of the JAX program, and trains on one batch again and again."""

    optimizer: Any

    def __init__(self, state: Tree, batch: Tree, wrap: Callable[[Any], Any]) -> None:
        self.weights, self.batch = tensors(state["weights"]), tensors(batch)
        self.set_up(state)
        self.parameters = [weight.requires_grad_() for weight in jax.tree.leaves(self.weights)]
        self.wrapped_loss = wrap(self.loss)

    def __call__(self) -> float:
        self.optimizer.zero_grad()
        loss = self.wrapped_loss(training=True)
        loss.backward()
        self.update()
        return float(loss.detach())

    def set_up(self, state: Tree) -> None:
        raise NotImplementedError

    def loss(self, training: bool) -> torch.Tensor:
        raise NotImplementedError

    def update(self) -> None:
        self.optimizer.step()

    def plain_loss(self) -> float:
        """As the JAX program defines it, without dropout."""
        with torch.no_grad():
            return float(self.loss(training=False))


class ResNet(Step):
    def set_up(self, state: Tree) -> None:
        self.averages, layers = tensors(state["averages"]), self.weights["layers"].values()
        for layer in layers:
            kernel = layer["kernel"].permute(3, 2, 0, 1)
            layer["kernel"] = kernel.clone(memory_format=torch.channels_last)
        self.decayed = [*(layer["kernel"] for layer in layers), *self.weights["head"].values()]
        groups = [
            {"params": self.decayed, "weight_decay": resnet.L2},
            {"params": [layer[name] for layer in layers for name in ("scale", "shift")]},
        ]
        self.optimizer = torch.optim.SGD(
            groups, resnet.LEARNING_RATE, resnet.MOMENTUM, nesterov=True, fused=True
        )

    def conv_norm(self, name: str, x: torch.Tensor, stride: int = 1) -> torch.Tensor:
        layer = self.weights["layers"][name]
        x = functional.conv2d(x, layer["kernel"], None, stride, layer["kernel"].shape[-1] // 2)
        settings = True, 1 - resnet.NORM_MOMENTUM, resnet.NORM_EPSILON
        return functional.batch_norm(
            x, *self.averages[name], layer["scale"], layer["shift"], *settings
        )

    def loss(self, training: bool) -> torch.Tensor:
        layers, head = self.weights["layers"], self.weights["head"]
        x = self.conv_norm("stem", self.batch["images"].permute(0, 3, 1, 2), stride=2)
        x = functional.max_pool2d(x.relu_(), 3, 2, 1)
        for block in [name.removesuffix(".narrow") for name in layers if name.endswith(".narrow")]:
            first = block.endswith(".0")
            stride = 2 if first and block != "0.0" else 1
            y = self.conv_norm(f"{block}.narrow", x).relu_()
            y = self.conv_norm(f"{block}.spatial", y, stride).relu_()
            y = self.conv_norm(f"{block}.widen", y)
            x = y.add_(self.conv_norm(f"{block}.shortcut", x, stride) if first else x).relu_()
        logits = torch.addmm(head["bias"], x.mean((2, 3)), head["matrix"])
        return functional.cross_entropy(logits, self.batch["labels"])

    def plain_loss(self) -> float:
        """The optimizer's weight decay stands for a term of the loss."""
        squares = sum(float(weight.detach().double().square().sum()) for weight in self.decayed)
        return super().plain_loss() + resnet.L2 / 2 * squares


class TransformerXl(Step):
    def set_up(self, state: Tree) -> None:
        self.memories = tensors(state["memories"])
        _, segment, width = self.memories[0].shape
        distances = torch.arange(2 * segment - 1, -1, -1)[:, None]
        angles = distances / 10_000 ** (torch.arange(0, width, 2) / width)
        self.sinusoids = torch.cat([angles.sin(), angles.cos()], 1)
        self.mask = torch.full((segment, 2 * segment), -1e30).triu(segment + 1)
        self.later_mask = self.mask.clone()
        self.mask[:, :segment] = -1e30  # The memory starts empty.
        self.optimizer = torch.optim.Adam(
            jax.tree.leaves(self.weights),
            xl.LEARNING_RATE,
            (xl.BETA1, xl.BETA2),
            xl.EPSILON,
            fused=True,
        )
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, xl.DECAY_STEPS)

    def attention(self, layer: Tree, x: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        """PyTorch's fused attention has no gradient for a bias, which the positions' scores are."""
        content_bias, position_bias = (
            self.weights[name][:, None] for name in ("content_bias", "position_bias")
        )

        def heads(inputs: torch.Tensor, name: str) -> torch.Tensor:
            return (inputs @ layer[name]).unflatten(-1, (len(content_bias), -1)).transpose(-2, -3)

        context, query = torch.cat([memory, x], 1), heads(x, "query")
        scale = 1 / math.sqrt(query.shape[-1])
        scores = ((query + content_bias) * scale) @ heads(context, "key").mT
        position = ((query + position_bias) * scale) @ heads(self.sinusoids, "position").mT
        shifted = functional.pad(position, (1, 0)).flatten(-2)[..., x.shape[1] :].view_as(scores)
        mixed = (scores + shifted).add_(self.mask).softmax(-1) @ heads(context, "value")
        return mixed.transpose(1, 2).flatten(2) @ layer["output"]

    def loss(self, training: bool) -> torch.Tensor:
        def dropout(x: torch.Tensor) -> torch.Tensor:
            return functional.dropout(x, xl.DROPOUT, training)

        def dense(x: torch.Tensor, matrix: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
            return functional.linear(x, matrix.T, bias)

        embedding = self.weights["embedding"]
        width, self.layer_inputs = embedding.shape[1], []
        x = dropout(functional.embedding(self.batch["inputs"], embedding) * math.sqrt(width))
        for layer, memory in zip(self.weights["layers"], self.memories, strict=True):
            self.layer_inputs.append(x.detach())
            attended = dropout(self.attention(layer, x, memory))
            x = functional.layer_norm(x + attended, [width], *layer["norms"][0])
            hidden = dropout(dense(x, *layer["expand"]).relu())
            output = dropout(dense(hidden, *layer["contract"]))
            x = functional.layer_norm(x + output, [width], *layer["norms"][1])
        logits = functional.linear(dropout(x), embedding)
        return functional.cross_entropy(logits.flatten(0, 1), self.batch["targets"].flatten())

    def update(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters, xl.MAX_GRADIENT_NORM, foreach=True)
        super().update()
        self.schedule.step()
        self.memories, self.mask = self.layer_inputs, self.later_mask
