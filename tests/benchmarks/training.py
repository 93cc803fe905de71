"""Compares training steps with XLA:CPU. `tools/benchmark training` runs it."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import resnet
import transformer_xl
from modelc_runtime import Artifact, compile_model
from timing import median_seconds, print_header
from workload import Tree, Workload, export

# Transformer-XL's own batch of 22 needs over 20 GB.
WORKLOADS: dict[str, tuple[Callable[[bool, int], Workload], int]] = {
    "resnet50": (resnet.create, 8),
    "transformer-xl": (transformer_xl.create, 2),
}


def compile_jax(jitted: Any, arguments: Tree, scratch: Path) -> tuple[Artifact, float]:
    (scratch / "model.mlirbc").write_bytes(export(jitted, *arguments))
    seconds = compile_model(scratch / "model.mlirbc", scratch / "model.mcx")
    return Artifact(scratch / "model.mcx", threads=0), seconds


def distance(got: Tree, wanted: Tree) -> float:
    """The norm of the difference, as a share of the norm of `wanted`."""
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True)
    squares = np.sum(
        [
            [np.sum(np.square(np.float64(a) - b)), np.sum(np.square(np.float64(b)))]
            for a, b in pairs
        ],
        0,
    )
    return float(np.sqrt(squares[0] / squares[1]))


def both_gradients(workload: Workload, arguments: Tree, scratch: Path) -> tuple[Tree, Tree]:
    """The loss and the gradients, from modelc and from XLA."""
    jitted = jax.jit(workload.gradients, keep_unused=True)
    ours = compile_jax(jitted, arguments, scratch)[0].run(jax.tree.leaves(arguments))
    return ours, jax.tree.leaves(jax.device_get(jitted(*arguments)))


def compare_gradients(name: str, workload: Workload, scratch: Path) -> bool:
    """A deep network amplifies rounding, so only the comparison in f64 can be tight."""
    arguments = workload.state, workload.batch(0)
    ours, theirs = both_gradients(workload, arguments, scratch)
    with jax.enable_x64():
        wide = jax.tree.map(lambda a: np.float64(a) if a.dtype == np.float32 else a, arguments)
        our_wide, exact = both_gradients(workload, wide, scratch)
    wide_error = distance(our_wide[1:], exact[1:])
    own_error, their_error = distance(ours[1:], exact[1:]), distance(theirs[1:], exact[1:])
    print(
        f"| {name} | {ours[0]:.6f} | {theirs[0]:.6f} | {wide_error:.0e} "
        f"| {own_error:.1e} | {their_error:.1e} |",
        flush=True,
    )
    return distance(ours[0], theirs[0]) < 1e-5 and wide_error < 1e-6 and own_error < 3 * their_error


def compare_speed(name: str, workload: Workload, scratch: Path, rounds: int) -> None:
    state, batch = jax.tree.map(np.copy, workload.state), workload.batch(0)
    ours, our_seconds = compile_jax(workload.jitted_step(), (state, batch), scratch)
    lowered = workload.jitted_step().lower(state, batch)
    start = time.perf_counter()
    theirs = lowered.compile()
    their_seconds = time.perf_counter() - start
    their_state = jax.tree.map(jax.numpy.array, state)

    def their_step() -> None:
        nonlocal their_state
        their_state, loss = theirs(their_state, batch)
        loss.block_until_ready()

    inputs = jax.tree.leaves((state, batch))
    own, peer = median_seconds([lambda: ours.run(inputs), their_step], rounds, runs=2)
    temporaries = theirs.memory_analysis().temp_size_in_bytes
    print(
        f"| {name} | {own:.2f} s | {peer:.2f} s | {peer / own:.2f}x "
        f"| {ours.report['arena_bytes'] / 1e6:.0f} MB | {temporaries / 1e6:.0f} MB "
        f"| {our_seconds:.1f} s | {their_seconds:.1f} s |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    workloads = {
        name: create(False, batch)
        for name, (create, batch) in WORKLOADS.items()
        if name in args.models
    }

    print(f"{len(os.sched_getaffinity(0))} threads, JAX {jax.__version__}\n")
    with tempfile.TemporaryDirectory() as scratch:
        print_header(
            "Step",
            "modelc",
            "XLA",
            "Speed",
            "Arena",
            "XLA's temporaries",
            "Compile",
            "XLA's compile",
        )
        for name, workload in workloads.items():
            compare_speed(name, workload, Path(scratch), args.rounds)
        print()
        print_header(
            "Step", "Loss", "XLA's loss", "Error in f64", "Error in f32", "XLA's error in f32"
        )
        agree = [
            compare_gradients(name, workload, Path(scratch)) for name, workload in workloads.items()
        ]
    if not all(agree):
        sys.exit("a loss or a gradient differs by more than rounding explains")


if __name__ == "__main__":
    main()
