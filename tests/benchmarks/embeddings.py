"""Times a lookup and an Adagrad update of one table. `tools/benchmark embeddings` runs it."""

import argparse
import itertools
import os
import sys
from collections.abc import Callable
from typing import Any

import docs_page
import jax
import jax.numpy as jnp
import machine
import numpy as np
import torch
from modelc import embedding
from timing import median_seconds, speed_cell, table

WIDTH, EXAMPLES, BAG, RATE, BATCHES = 64, 1024, 16, 0.1, 64
SIZES = (1_000_000, 10_000_000)
GRADIENTS = np.random.default_rng(0).standard_normal((EXAMPLES, WIDTH), np.float32)


def batches(rows: int, skew: float) -> list[Any]:
    """More rows than a cache holds. With a skew above 1, a few ids come often."""
    uniform = np.random.default_rng(1).random((BATCHES, EXAMPLES, BAG))
    return list(((rows * uniform**skew).astype(np.int64) * 7919 % rows).astype(np.int32))


class Jitted:
    """Takes steps on a donated state."""

    def __init__(self, step: Callable[..., Any], state: Any, ids: list[Any]) -> None:
        self.state, self._ids = state, itertools.cycle(jax.device_put(ids))
        self._gradients = jax.device_put(GRADIENTS)
        lowered = jax.jit(step, donate_argnums=0).lower(state, ids[0], GRADIENTS)
        self._step = lowered.compile()
        self.arena = self._step.memory_analysis().temp_size_in_bytes  # type: ignore[union-attr]

    def __call__(self) -> None:
        activations, self.state = self._step(self.state, next(self._ids), self._gradients)
        activations.block_until_ready()


def with_tables(rows: int, ids: list[Any]) -> Jitted:
    feature = embedding.Feature(embedding.Table("t", rows, WIDTH, combiner="sum"))
    tables = embedding.Embeddings({"f": feature}, embedding.Adagrad(RATE))

    def step(state: embedding.State, ids: jax.Array, gradients: jax.Array) -> tuple[Any, Any]:
        batch = {"f": ids}
        return tables.lookup(state, batch)["f"], tables.update(state, batch, {"f": gradients})

    return Jitted(step, tables.initialise(), ids)


def in_plain_jax(rows: int, ids: list[Any]) -> Jitted:
    def step(state: Any, ids: jax.Array, gradients: jax.Array) -> tuple[Any, Any]:
        weights, accumulators = state
        each = jnp.broadcast_to(gradients[:, None], (*ids.shape, WIDTH))
        accumulators = accumulators.at[ids].add(each**2)
        updated = weights.at[ids].add(-RATE * each / jnp.sqrt(accumulators[ids]))
        return weights[ids].sum(1), (updated, accumulators)

    return Jitted(step, (jnp.zeros((rows, WIDTH)), jnp.full((rows, WIDTH), 0.1)), ids)


def scaling(name: str, create: Callable[[int, list[Any]], Jitted]) -> list[str]:
    rivals = [create(rows, batches(rows, skew=1)) for rows in SIZES]
    small, large = median_seconds(rivals, rounds=5, runs=BATCHES)
    times = f"{1e3 * small:.2f} ms", f"{1e3 * large:.2f} ms"
    return [name, *times, f"{large / small:.2f}", f"{rivals[1].arena / 1e6:.1f} MB"]


def against_pytorch(name: str, skew: float) -> list[str]:
    ids = batches(SIZES[0], skew)
    ours = with_tables(SIZES[0], ids)
    first = torch.from_numpy(np.array(ours.state.tensors["t"]))
    bags = torch.nn.EmbeddingBag.from_pretrained(first, freeze=False, mode="sum", sparse=True)
    optimizer = torch.optim.Adagrad(bags.parameters(), RATE, initial_accumulator_value=0.1, eps=0)
    their_ids, gradients = itertools.cycle(map(torch.from_numpy, ids)), torch.from_numpy(GRADIENTS)

    def theirs() -> None:
        optimizer.zero_grad()
        bags(next(their_ids)).backward(gradients)
        optimizer.step()

    own, peer = median_seconds([ours, theirs], rounds=5, runs=BATCHES // 2)
    error = np.abs(ours.state.tensors["t"] - bags.weight.detach().numpy()).max()
    if not error < 1e-4:
        sys.exit(f"after the same steps, the tables differ by {error:.0e}")
    return [name, f"{1e3 * own:.2f} ms", f"{1e3 * peer:.2f} ms", speed_cell(peer / own)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    docs_page.add_option(parser)
    args = parser.parse_args()
    jax.config.update("jax_platforms", "modelc")
    machine.keep_freed_memory()
    torch.sparse.check_sparse_tensor_invariants.disable()

    sizes = [f"{rows:,} rows" for rows in SIZES]
    ways = {"`modelc.embedding`": with_tables, "Plain JAX": in_plain_jax}
    skews = {"Uniform": 1, "Skewed": 8}
    parts = [
        f"On {len(os.sched_getaffinity(0))} threads, with PyTorch {torch.__version__}.",
        table(["Step", *sizes, "Ratio", "Arena"], itertools.starmap(scaling, ways.items())),
        table(
            ["Ids", "modelc", "PyTorch", "Speed"], itertools.starmap(against_pytorch, skews.items())
        ),
    ]
    docs_page.show(args, "embeddings", "\n\n".join(parts))


if __name__ == "__main__":
    main()
