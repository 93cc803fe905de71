#!/usr/bin/env python3
"""Fits the constants of the CUDA contraction's cost model to tables from `modelc sweep`.

The model estimates a tile's time as a sum of terms, each a constant times an amount. It only
compares the tiles of one kernel, so each kernel gets a scale of its own, and the first constant
stays 1. The fit is by least squares on the logarithms of the times.
"""

import argparse
import dataclasses
import json
import math
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

# The choices that the estimate makes. A candidate that changes another is no test of it.
TILE_CHOICES = {"tile_rows", "tile_columns"}
# Each constant is sought within this factor of its present value.
REACH = 1024

Constants = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Tile:
    amounts: dict[str, float]  # By the name of their constant.
    ms: float  # Of all the kernel's launches.

    def estimate(self, constants: Constants) -> float:
        return sum(constants[name] * amount for name, amount in self.amounts.items())


Kernel = Sequence[Tile]


def tile_candidates(kernel: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for candidate in kernel["candidates"]:
        if "terms" in candidate and "ms" in candidate and set(candidate["changed"]) <= TILE_CHOICES:
            yield candidate


def read_table(path: Path) -> tuple[list[Kernel], Constants]:
    """Gives the kernels that have several timed tiles, and the constants that the sweep had."""
    table = json.loads(path.read_text())
    if table["emulated"]:
        raise ValueError("it is from the emulator, so it has no times: sweep on a GPU")
    kernels: list[Kernel] = []
    constants: Constants = {}
    for kernel in table["kernels"]:
        tiles = []
        for candidate in tile_candidates(kernel):
            constants |= {term["name"]: term["constant"] for term in candidate["terms"]}
            amounts = {term["name"]: term["amount"] for term in candidate["terms"]}
            if not 0 < candidate["ms"] < math.inf:
                raise ValueError(f"a time of {kernel['name']} is {candidate['ms']}")
            tiles.append(Tile(amounts, candidate["ms"] * kernel["launches"]))
        if len(tiles) > 1:
            kernels.append(tiles)
    return kernels, constants


def misfit(kernels: Sequence[Kernel], constants: Constants) -> float:
    """The sum of the squared logarithmic errors, with the best scale for each kernel."""
    total = 0.0
    for tiles in kernels:
        errors = [math.log(tile.ms / tile.estimate(constants)) for tile in tiles]
        scale = statistics.fmean(errors)
        total += sum((error - scale) ** 2 for error in errors)
    return total


def regret(kernels: Sequence[Kernel], constants: Constants) -> float:
    """The share by which the tiles that the constants choose are slower than the fastest ones."""
    chosen = sum(min(tiles, key=lambda tile: tile.estimate(constants)).ms for tiles in kernels)
    return chosen / sum(min(tile.ms for tile in tiles) for tiles in kernels) - 1


def fit(kernels: Sequence[Kernel], present: Constants) -> Constants:
    """Multiplies or divides one constant at a time while that helps, by ever smaller factors."""
    best, factor = present, 4.0
    while factor > 1.0001:
        trials = [
            best | {name: best[name] * step}
            for name in list(present)[1:]
            for step in (factor, 1 / factor)
            if present[name] / REACH <= best[name] * step <= present[name] * REACH
        ]
        leader = min(trials, key=lambda constants: misfit(kernels, constants), default=best)
        if misfit(kernels, leader) < misfit(kernels, best) - 1e-12:
            best = leader
        else:
            factor = math.sqrt(factor)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, metavar="TABLE.json", help="from one GPU")
    kernels: list[Kernel] = []
    present: Constants = {}
    for path in parser.parse_args().tables:
        try:
            more, constants = read_table(path)
        except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError):
            raise SystemExit(f"{path}: it is not a table from `modelc sweep -o`") from None
        except (OSError, ValueError) as error:
            raise SystemExit(f"{path}: {error}") from None
        kernels += more
        present |= constants
    if not kernels:
        raise SystemExit(
            "no contraction has times for two tiles: sweep with --target cuda, or for longer"
        )

    fitted = fit(kernels, present)
    print(f"{sum(map(len, kernels))} tiles of {len(kernels)} kernels")
    for name in list(present)[1:]:
        print(f"{name}: {present[name]:.4g} -> {fitted[name]:.4g}")
    before, after = regret(kernels, present), regret(kernels, fitted)
    print(f"regret: {before:.1%} -> {after:.1%}")
    if after >= before:
        print("The fitted constants choose no faster tiles, so keep the present ones.")


if __name__ == "__main__":
    main()
