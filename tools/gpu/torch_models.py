"""The functions of jax_models.py, as a user of PyTorch would write them."""

from collections.abc import Callable

import torch

F = torch.nn.functional
Tensors = dict[str, torch.Tensor]
Convolution = Callable[[str, torch.Tensor, int], torch.Tensor]

# As in examples/training/resnet.py, which cannot be imported without JAX.
LEARNING_RATE, MOMENTUM, L2, NORM_MOMENTUM = 0.01, 0.9, 1e-4, 0.9
HEAD_WIDTH = 64


def resnet_features(images: torch.Tensor, blocks: list[str], conv: Convolution) -> torch.Tensor:
    """Tensors are channels-last in memory, as cuDNN prefers."""
    x = F.max_pool2d(conv("stem", images.permute(0, 3, 1, 2), 2).relu_(), 3, 2, 1)
    for block in blocks:
        first = block.endswith(".0")
        stride = 2 if first and block != "0.0" else 1
        y = conv(f"{block}.narrow", x, 1).relu_()
        y = conv(f"{block}.widen", conv(f"{block}.spatial", y, stride).relu_(), 1)
        x = (y + (conv(f"{block}.shortcut", x, stride) if first else x)).relu_()
    return x.mean((2, 3))


def blocks_of(t: Tensors) -> list[str]:
    return sorted({name.split(".narrow")[0][-3:] for name in t if ".narrow" in name})


def resnet_inference(t: Tensors) -> torch.Tensor:
    def conv(name: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        kernel = t[f"{name}.kernel"].permute(0, 3, 1, 2)
        return F.conv2d(x, kernel, t[f"{name}.bias"], stride, kernel.shape[2] // 2)

    features = resnet_features(t["images"], blocks_of(t), conv)
    return F.linear(features, t["head.matrix"], t["head.bias"])


def resnet_loss(t: Tensors) -> torch.Tensor:
    """Updates the running averages. Its kernels are OIHW."""

    def conv(name: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        kernel, scale, shift = (
            t[f"weights/layers/{name}/{part}"] for part in ("kernel", "scale", "shift")
        )
        mean, variance = t[f"averages/{name}/0"], t[f"averages/{name}/1"]
        y = F.conv2d(x, kernel, None, stride, kernel.shape[2] // 2)
        return F.batch_norm(y, mean, variance, scale, shift, True, 1 - NORM_MOMENTUM)

    features = resnet_features(t["images"], blocks_of(t), conv)
    logits = features @ t["weights/head/matrix"] + t["weights/head/bias"]
    return F.cross_entropy(logits, t["labels"].long())


def bert(t: Tensors) -> torch.Tensor:
    def dense(name: str, x: torch.Tensor) -> torch.Tensor:
        return F.linear(x, t[f"{name}.matrix"], t[f"{name}.bias"])

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(x, x.shape[-1:], t[f"{name}.scale"], t[f"{name}.shift"])

    x = norm("embedded", F.embedding(t["tokens"], t["words"]) + t["positions"])
    for layer in range(len([name for name in t if name.endswith(".q.bias")])):
        q, k, v = (
            dense(f"{layer}.{part}", x).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)
            for part in "qkv"
        )
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = norm(f"{layer}.attended", x + dense(f"{layer}.out", mixed))
        hidden = F.gelu(dense(f"{layer}.up", x), approximate="tanh")
        x = norm(f"{layer}.fed", x + dense(f"{layer}.down", hidden))
    return x


FORWARD: dict[str, Callable[[Tensors], torch.Tensor]] = {
    "gemm": lambda t: t["a"] @ t["b"],
    "copy": lambda t: t["x"].clone(),
    "bias_gelu_add": lambda t: F.gelu(t["x"] + t["shift"], approximate="tanh") + t["residual"],
    "softmax": lambda t: t["x"].softmax(-1),
    "layer_norm": lambda t: F.layer_norm(t["x"], t["scale"].shape, t["scale"], t["shift"]),
    "column_sum": lambda t: (t["x"] * t["x"]).sum(0),
    "transpose": lambda t: t["x"].T.contiguous(),
    "attention": lambda t: F.scaled_dot_product_attention(t["q"], t["k"], t["v"]),
    "causal_attention": lambda t: F.scaled_dot_product_attention(
        t["q"], t["k"], t["v"], is_causal=True
    ),
    "resnet_inference": resnet_inference,
    "resnet_training": resnet_loss,
    "bert": bert,
}


class Trainer:
    """Steps resnet_loss with PyTorch's own optimiser. It lays the kernels in `t` out for that."""

    def __init__(self, t: Tensors) -> None:
        self._weights = {}
        for name in [name for name in t if name.startswith("weights/")]:
            if t[name].ndim == 4:
                t[name] = t[name].permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
            self._weights[name] = t[name].requires_grad_()
        self._decayed: list[torch.Tensor] = []
        others: list[torch.Tensor] = []
        for name, weight in self._weights.items():
            (others if name.endswith(("scale", "shift")) else self._decayed).append(weight)
        groups = [{"params": self._decayed, "weight_decay": L2}, {"params": others}]
        self._optimizer = torch.optim.SGD(groups, LEARNING_RATE, MOMENTUM, nesterov=True)

    def step(self, loss: torch.Tensor) -> torch.Tensor:
        """Gives the loss with its L2 term."""
        self._optimizer.zero_grad()
        loss.backward()
        with torch.no_grad():
            whole = loss + L2 / 2 * torch.stack(torch._foreach_norm(self._decayed)).square().sum()
        self._optimizer.step()
        return whole

    def state(self) -> Tensors:
        """Without the averages, whose variances PyTorch defines otherwise."""
        state = dict(self._weights)
        for name, weight in self._weights.items():
            velocity = self._optimizer.state[weight]["momentum_buffer"]
            state[name.replace("weights", "velocity", 1)] = velocity
        return {
            n: value.permute(2, 3, 1, 0) if value.ndim == 4 else value for n, value in state.items()
        }
