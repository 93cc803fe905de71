"""What the JAX plugin adds: the cost of a call, of a tiny compile, and of a load from the cache."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import resnet
from timing import median_seconds, print_header

CALLS = 1000
MATRIX = np.ones((8, 8), np.float32)
SMALL_FUNCTIONS: dict[str, tuple[Callable[..., Any], Any]] = {
    "x + 1": (lambda x: x + 1, MATRIX),
    "tanh(x @ x).sum()": (lambda x: jnp.tanh(x @ x).sum(), MATRIX),
    "20 arrays in and out": (lambda xs: [x * 2 for x in xs], [MATRIX] * 20),
}
EAGER_OPS = [jnp.negative, jnp.exp, jnp.sum, jnp.argmax, jnp.sort, jax.nn.softmax, lambda x: x @ x]


def devices() -> list[Any]:
    return [jax.devices(platform)[0] for platform in ("modelc", "cpu")]


def compare_calls() -> None:
    def caller(function: Callable[..., Any], argument: Any) -> Callable[[], None]:
        def call() -> None:
            for _ in range(CALLS):
                result = function(argument)
            jax.block_until_ready(result)

        return call

    print_header("A call of", "modelc", "XLA:CPU", "Ratio")
    for name, (function, argument) in SMALL_FUNCTIONS.items():
        rivals = [caller(jax.jit(function), jax.device_put(argument, d)) for d in devices()]
        ours, theirs = (1e6 * s / CALLS for s in median_seconds(rivals, rounds=5, runs=5))
        print(f"| `{name}` | {ours:.1f} µs | {theirs:.1f} µs | {ours / theirs:.2f} |")


def compare_dispatch() -> None:
    def powers(x: jax.Array) -> jax.Array:
        for _ in range(12):
            x = jnp.tanh(x @ x)
        return x

    print_header("A long function", "Returns after", "At worst", "Finishes after")
    function = jax.jit(powers)
    for name, device in zip(("modelc", "XLA:CPU"), devices(), strict=True):
        matrix = jax.device_put(np.ones((1152, 1152), np.float32), device)
        function(matrix).block_until_ready()
        returned, finished = [], []
        for _ in range(20):
            start = time.perf_counter()
            result = function(matrix)
            returned.append(1e3 * (time.perf_counter() - start))
            result.block_until_ready()
            finished.append(1e3 * (time.perf_counter() - start))
        times = statistics.median(returned), max(returned), statistics.median(finished)
        print(f"| {name} | {' | '.join(f'{ms:.2f} ms' for ms in times)} |")


def seconds_to_compile(jitted: Any, *arguments: Any) -> float:
    lowered = jitted.lower(*arguments)
    start = time.perf_counter()
    lowered.compile()
    return time.perf_counter() - start


def compare_tiny_compiles() -> None:
    print_header("Compiling an eager op", "Median", "Slowest")
    for name, device in zip(("modelc", "XLA:CPU"), devices(), strict=True):
        arrays = [jax.device_put(np.ones((n, n), np.float32), device) for n in range(9, 14)]
        ms = [1e3 * seconds_to_compile(jax.jit(op), x) for op in EAGER_OPS for x in arrays]
        print(f"| {name} | {statistics.median(ms):.0f} ms | {max(ms):.0f} ms |")


def compile_resnet(mode: str) -> float:
    workload = resnet.create(small=False)
    state, batch = workload.state, workload.batch(0)
    if mode == "training":
        return seconds_to_compile(workload.jitted_step(), state, batch)
    if mode == "inference":
        return seconds_to_compile(jax.jit(resnet.forward), state["weights"], batch["images"])
    return seconds_to_compile(
        jax.jit(lambda x: resnet.forward(state["weights"], x)), batch["images"]
    )


def compare_processes() -> None:
    print_header("ResNet-50", "First process", "Second process")
    for mode in ("inference", "constant weights", "training"):
        command = [sys.executable, __file__, "--resnet", mode]
        first, second = (float(subprocess.check_output(command)) for _ in range(2))
        print(f"| {mode} | {first:.2f} s | {second:.2f} s |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resnet", help=argparse.SUPPRESS)
    mode = parser.parse_args().resnet
    jax.config.update("jax_platforms", "modelc,cpu")
    if mode:
        return print(compile_resnet(mode))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MODELC_COMPILE_CACHE"] = cache
        for compare in (compare_calls, compare_dispatch, compare_tiny_compiles, compare_processes):
            compare()
            print()


if __name__ == "__main__":
    main()
