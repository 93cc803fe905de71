"""Compares training steps with XLA:CPU and PyTorch. `tools/benchmark training` runs it."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import docs_page
import jax
import machine
import numpy as np
import resnet
import torch
import torch_training
import transformer_xl
from modelc_runtime import Artifact, compile_model
from timing import median_seconds, speed_cell, table
from workload import Tree, Workload, export

# Transformer-XL's own batch of 22 needs over 20 GB.
WORKLOADS: dict[str, tuple[Callable[[bool, int], Workload], int, type[torch_training.Step]]] = {
    "resnet50": (resnet.create, 8, torch_training.ResNet),
    "transformer-xl": (transformer_xl.create, 2, torch_training.TransformerXl),
}
LOSS_TOLERANCE = 1e-5
SPEED_COLUMNS = (
    *("Step", "modelc", "XLA", "PyTorch", "Speed", "Arena", "XLA's temporaries"),
    *("Compile", "XLA's compile"),
)
GRADIENT_COLUMNS = (
    "Step",
    "Loss",
    "XLA's loss",
    "Error in f64",
    "Error in f32",
    "XLA's error in f32",
)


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


def compare_gradients(name: str, workload: Workload, scratch: Path) -> list[str]:
    """A deep network amplifies rounding, so only the comparison in f64 can be tight."""
    arguments = workload.state, workload.batch(0)
    ours, theirs = both_gradients(workload, arguments, scratch)
    with jax.enable_x64():
        wide = jax.tree.map(lambda a: np.float64(a) if a.dtype == np.float32 else a, arguments)
        our_wide, exact = both_gradients(workload, wide, scratch)
    wide_error = distance(our_wide[1:], exact[1:])
    own_error, their_error = distance(ours[1:], exact[1:]), distance(theirs[1:], exact[1:])
    errors = f"{wide_error:.0e}", f"{own_error:.1e}", f"{their_error:.1e}"
    row = [name, f"{ours[0]:.6f}", f"{theirs[0]:.6f}", *errors]
    check_loss(name, "modelc", float(ours[0]), float(theirs[0]))
    if not (wide_error < 1e-6 and own_error < 3 * their_error):
        sys.exit(
            f"a gradient differs by more than rounding explains:\n{table(GRADIENT_COLUMNS, [row])}"
        )
    return row


def check_loss(name: str, runner: str, got: float, wanted: float) -> None:
    print(f"{name}: {runner}'s loss is {got:.6f}, and XLA's {wanted:.6f}", file=sys.stderr)
    if not abs(got - wanted) < LOSS_TOLERANCE * wanted:
        sys.exit("they differ by more than rounding explains")


def loss_without_dropout(state: Tree, batch: Tree) -> float:
    """Of Transformer-XL's first step. PyTorch would draw other random numbers."""
    surprises = jax.jit(transformer_xl.surprises)
    return float(surprises(state["weights"], state["memories"], 0, batch)[0].mean())


def compare_speed(
    name: str, workload: Workload, scratch: Path, args: argparse.Namespace
) -> list[str]:
    state, batch = jax.tree.map(np.copy, workload.state), workload.batch(0)
    ours, our_seconds = compile_jax(workload.jitted_step(), (state, batch), scratch)
    lowered = workload.jitted_step().lower(state, batch)
    start = time.perf_counter()
    xla = lowered.compile()
    xla_seconds = time.perf_counter() - start
    xla_state, inputs = jax.tree.map(jax.numpy.array, state), jax.tree.leaves((state, batch))

    def our_step() -> float:
        return float(ours.run(inputs)[-1])

    def xla_step() -> float:
        nonlocal xla_state
        xla_state, loss = jax.block_until_ready(xla(xla_state, batch))
        return float(loss)

    wrap = torch.compile if args.torch_compile else lambda function: function
    torch_step = WORKLOADS[name][2](state, batch, wrap)
    wanted = xla_step()
    check_loss(name, "modelc", our_step(), wanted)
    if name == "transformer-xl":
        wanted = loss_without_dropout(workload.state, batch)
    check_loss(name, "PyTorch", torch_step.plain_loss(), wanted)
    torch_step()

    times = median_seconds([our_step, xla_step, torch_step], args.rounds, runs=1, warm_up=False)
    sizes = ours.report["arena_bytes"], xla.memory_analysis().temp_size_in_bytes
    return [
        name,
        *(f"{seconds:.2f} s" for seconds in times),
        speed_cell(min(times[1:]) / times[0]),
        *(f"{size / 1e6:.0f} MB" for size in sizes),
        *(f"{seconds:.1f} s" for seconds in (our_seconds, xla_seconds)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--models", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    option("--rounds", type=int, default=4, help="how many steps of each to time")
    option(
        "--torch-compile", action="store_true", help="compile PyTorch's step, which takes minutes"
    )
    option("--gradients", action="store_true", help="also compare the gradients with XLA's in f64")
    option("--small", action="store_true", help="small models, for a quick check")
    docs_page.add_option(parser)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.small and args.write_docs:
        parser.error("--write-docs needs the models at full size")
    workloads = {name: WORKLOADS[name][0](args.small, WORKLOADS[name][1]) for name in args.models}
    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    machine.keep_freed_memory()

    mode = "with `torch.compile`" if args.torch_compile else "in eager mode"
    setting = f"{threads} threads, JAX {jax.__version__}, and PyTorch {torch.__version__} {mode}."
    with tempfile.TemporaryDirectory() as scratch:
        rows = [compare_speed(*each, Path(scratch), args) for each in workloads.items()]
        docs_page.show(args, "training", f"{setting}\n\n{table(SPEED_COLUMNS, rows)}")
        if args.gradients:
            rows = [compare_gradients(*each, Path(scratch)) for each in workloads.items()]
            docs_page.show(args, "gradients", table(GRADIENT_COLUMNS, rows))


if __name__ == "__main__":
    main()
