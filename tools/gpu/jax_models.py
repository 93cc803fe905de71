"""The cases, and their functions in JAX. modelc compiles the very same functions."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import resnet
from cases import Array, Case, Port
from jax import lax
from workload import Tree, Workload

Arrays = dict[str, jax.Array]
DTYPES = {"f32": jnp.float32, "f16": jnp.float16, "bf16": jnp.bfloat16, "i32": jnp.int32}
# Of ‖error‖ / ‖reference‖ for one operation, by the narrowest arithmetic in it.
TOLERANCES = {"f32": 1e-4, "tf32": 2e-3, "f16": 2e-3, "bf16": 1e-2}
HEAD_WIDTH = 64


def normalize(x: jax.Array, scale: jax.Array, shift: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    centred = wide - wide.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return (centred * lax.rsqrt(variance + 1e-5) * scale + shift).astype(x.dtype)


def attend(q: jax.Array, k: jax.Array, v: jax.Array, causal: bool = False) -> jax.Array:
    scores = jnp.einsum("bhid,bhjd->bhij", q, k, preferred_element_type=jnp.float32)
    scores *= q.shape[-1] ** -0.5
    if causal:
        scores = jnp.where(jnp.tri(q.shape[2], dtype=bool), scores, -jnp.inf)
    return jnp.einsum("bhij,bhjd->bhid", jax.nn.softmax(scores).astype(v.dtype), v)


def resnet_inference(t: Arrays) -> jax.Array:
    """Batch norm is folded into the kernels and biases."""

    def conv(name: str, x: jax.Array, stride: int = 1) -> jax.Array:
        kernel = t[f"{name}.kernel"]
        padding = [(kernel.shape[1] // 2,) * 2] * 2
        layouts = ("NHWC", "OHWI", "NHWC")
        y = lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layouts)
        return y + t[f"{name}.bias"]

    x = jax.nn.relu(conv("stem", t["images"], 2))
    pads = ((0, 0), (1, 1), (1, 1), (0, 0))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), pads)
    for block in sorted(name[:3] for name in t if name.endswith("narrow.bias")):
        first = block.endswith(".0")
        stride = 2 if first and block != "0.0" else 1
        y = jax.nn.relu(conv(f"{block}.narrow", x))
        y = conv(f"{block}.widen", jax.nn.relu(conv(f"{block}.spatial", y, stride)))
        x = jax.nn.relu(y + (conv(f"{block}.shortcut", x, stride) if first else x))
    return x.mean((1, 2)) @ t["head.matrix"].T + t["head.bias"]


def bert(t: Arrays) -> jax.Array:
    def dense(name: str, x: jax.Array) -> jax.Array:
        return jnp.einsum("bsi,oi->bso", x, t[f"{name}.matrix"]) + t[f"{name}.bias"]

    def norm(name: str, x: jax.Array) -> jax.Array:
        return normalize(x, t[f"{name}.scale"], t[f"{name}.shift"])

    x = norm("embedded", t["words"][t["tokens"]] + t["positions"])
    for layer in range(sum(name.endswith(".q.bias") for name in t)):
        q, k, v = (
            dense(f"{layer}.{part}", x).reshape(*x.shape[:2], -1, HEAD_WIDTH).swapaxes(1, 2)
            for part in "qkv"
        )
        mixed = attend(q, k, v).swapaxes(1, 2).reshape(x.shape)
        x = norm(f"{layer}.attended", x + dense(f"{layer}.out", mixed))
        hidden = jax.nn.gelu(dense(f"{layer}.up", x).astype(jnp.float32)).astype(x.dtype)
        x = norm(f"{layer}.fed", x + dense(f"{layer}.down", hidden))
    return x


FORWARD: dict[str, Callable[[Arrays], jax.Array]] = {
    "gemm": lambda t: t["a"] @ t["b"],
    "copy": lambda t: jnp.copy(t["x"]),
    "bias_gelu_add": lambda t: jax.nn.gelu(t["x"] + t["shift"]) + t["residual"],
    "softmax": lambda t: jax.nn.softmax(t["x"]),
    "layer_norm": lambda t: normalize(t["x"], t["scale"], t["shift"]),
    "column_sum": lambda t: (t["x"] * t["x"]).sum(0),
    "transpose": lambda t: t["x"].T,
    "attention": lambda t: attend(t["q"], t["k"], t["v"]),
    "causal_attention": lambda t: attend(t["q"], t["k"], t["v"], causal=True),
    "resnet_inference": resnet_inference,
    "bert": bert,
}


@functools.cache
def training(small: bool) -> Workload:
    return resnet.create(small, 8 if small else 64)


def flatten(tree: Tree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def jitted(case: Case) -> Any:
    def function(state: Arrays, inputs: Arrays) -> tuple[Arrays, Arrays]:
        if case.model in FORWARD:
            return {}, {"result": FORWARD[case.model](inputs)}
        workload = training(case.small)
        leaves = [state[name] for name in flatten(workload.state)]
        nested, loss = workload.step(
            jax.tree.unflatten(jax.tree.structure(workload.state), leaves), inputs
        )
        return flatten(nested), {"loss": loss}

    return jax.jit(function, donate_argnums=0, keep_unused=True)


def gemm_cases(small: bool) -> Iterator[Case]:
    size = 128 if small else 4096
    for name, m, k, n, arithmetic in [
        *((f"gemm_{arithmetic}", size, size, size, arithmetic) for arithmetic in TOLERANCES),
        ("gemm_bf16_ragged", size - 3, size + 8, size - 24, "bf16"),
        ("gemm_bf16_skinny", 16, 4 * size, size, "bf16"),
    ]:
        dtype, precision = ("f32", "tf32") if arithmetic == "tf32" else (arithmetic, "f32")
        inputs = {"a": Port((m, k), dtype), "b": Port((k, n), dtype, k**-0.5)}
        yield Case(name, "gemm", inputs, TOLERANCES[arithmetic], small, precision, 2 * m * k * n)


def memory_cases(small: bool) -> Iterator[Case]:
    rows, columns = (64, 256) if small else (32768, 4096)
    x, row = Port((rows, columns), "f32"), Port((columns,), "f32")
    for name, others in {
        "copy": {},
        "bias_gelu_add": {"shift": row, "residual": x},
        "softmax": {},
        "layer_norm": {"scale": row, "shift": row},
        "column_sum": {},
        "transpose": {},
    }.items():
        yield Case(name, name, {"x": x} | others, TOLERANCES["f32"], small, memory_bound=True)


def attention_cases(small: bool) -> Iterator[Case]:
    shape = (1, 2, 128, HEAD_WIDTH) if small else (4, 16, 2048, HEAD_WIDTH)
    inputs = dict.fromkeys("qkv", Port(shape, "bf16"))
    flops = 4 * math.prod(shape) * shape[2]
    for name, share in {"attention": 1, "causal_attention": 0.5}.items():
        yield Case(name, name, inputs, TOLERANCES["bf16"], small, flops=share * flops)


def dense_ports(name: str, inputs: int, outputs: int) -> dict[str, Port]:
    return {
        f"{name}.matrix": Port((outputs, inputs), "bf16", 0.5 * inputs**-0.5),
        f"{name}.bias": Port((outputs,), "bf16", 0.1),
    }


def branch_gain(name: str) -> float:
    """Residual branches end small, as in a trained network. Otherwise rounding errors explode."""
    return 0.2 if "widen" in name else 1


def resnet_inference_cases(small: bool) -> Iterator[Case]:
    weights = training(small).state["weights"]
    ports = dense_ports("head", *weights["head"]["matrix"].shape)
    for name, layer in weights["layers"].items():
        size, _, inputs, outputs = layer["kernel"].shape
        deviation = branch_gain(name) * math.sqrt(2 / (size * size * inputs))
        ports[f"{name}.kernel"] = Port((outputs, size, size, inputs), "bf16", deviation)
        ports[f"{name}.bias"] = Port((outputs,), "bf16", 0.1)
    side = 32 if small else 224
    for name, batch in {"resnet50": 2 if small else 32, "resnet50_batch_1": 1}.items():
        images = {"images": Port((batch, side, side, 3), "bf16")}
        yield Case(name, "resnet_inference", ports | images, 5e-2, small)


def bert_case(small: bool) -> Case:
    batch, length, width, layers, words = (2, 32, 128, 2, 99) if small else (8, 512, 768, 12, 30522)
    ports = {
        "tokens": Port((batch, length), "i32", words),
        "words": Port((words, width), "bf16"),
        "positions": Port((length, width), "bf16"),
    }
    norms = ["embedded"]
    for layer in range(layers):
        for part in ("q", "k", "v", "out"):
            ports |= dense_ports(f"{layer}.{part}", width, width)
        ports |= dense_ports(f"{layer}.up", width, 4 * width)
        ports |= dense_ports(f"{layer}.down", 4 * width, width)
        norms += [f"{layer}.attended", f"{layer}.fed"]
    for name in norms:
        ports[f"{name}.scale"] = Port((width,), "bf16", 0.1, mean=1)
        ports[f"{name}.shift"] = Port((width,), "bf16", 0.1)
    return Case("bert", "bert", ports, 5e-2, small)


def initial_port(name: str, example: Array) -> Port:
    """A rounding that takes a ReLU across zero changes that element's whole gradient. The shifts
    keep most of them away from it, or at full depth tf32 alone would move the gradients by 10%."""
    if name.startswith("weights") and name.endswith("scale"):
        return Port(example.shape, "f32", 0, branch_gain(name))
    if name.startswith("weights") and name.endswith("shift") and "widen" not in name:
        return Port(example.shape, "f32", 0, 2)
    return Port(example.shape, "f32", float(example.std()), float(example.mean()))


def resnet_training_case(small: bool) -> Case:
    """In tf32, which is what PyTorch and JAX give f32 convolutions on a GPU."""
    workload = training(small)
    state = {name: initial_port(name, value) for name, value in flatten(workload.state).items()}
    images = workload.batch(0)["images"].shape
    inputs = {"images": Port(images, "f32"), "labels": Port(images[:1], "i32", resnet.CLASSES)}
    return Case("resnet50_training", "resnet_training", inputs, 0.1, small, "tf32", state=state)


def all_cases(small: bool) -> list[Case]:
    cases = [
        *gemm_cases(small),
        *memory_cases(small),
        *attention_cases(small),
        *resnet_inference_cases(small),
        bert_case(small),
        resnet_training_case(small),
    ]
    with_tma = (
        "gemm_tf32",
        "gemm_bf16",
        "gemm_bf16_ragged",
        "attention",
        "causal_attention",
        "bert",
    )
    return cases + [
        dataclasses.replace(case, name=f"{case.name}_tma", uses_tma=True)
        for case in cases
        if case.name in with_tma
    ]
