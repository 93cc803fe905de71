"""Trains Transformer-XL on the bytes of a file, or evaluates it in bits a character."""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import checkpoints
import driver
import jax
import numpy as np
import transformer_xl
from progress import Progress
from workload import Tree

# As enwik8 is split.
PARTS = {"train": (0, 0.9), "valid": (0.9, 0.95), "test": (0.95, 1), "all": (0, 1)}
SMALL_STEPS, SMALL_RATE = 2000, 1e-3


def sizes_of(args: argparse.Namespace) -> tuple[transformer_xl.Sizes, int]:
    sizes = transformer_xl.SMALL if args.small else transformer_xl.BASE
    return sizes, args.batch or sizes.batch


def read_part(path: Path, part: str) -> bytes:
    text = path.read_bytes()
    start, stop = (int(share * len(text)) for share in PARTS[part])
    if stop - start < 2:
        sys.exit(f"{path}: it has {len(text)} bytes, which leaves too few for the part '{part}'")
    return text[start:stop]


def score(weights: Tree, text: bytes, args: argparse.Namespace, report: Path | None = None) -> str:
    """Predicts every byte but the first. Each row of the batch reads its own stretch of them."""
    sizes, count = sizes_of(args)
    tokens = np.frombuffer(text, np.uint8)
    stretch = math.ceil((len(tokens) - 1) / count)
    segments = math.ceil(stretch / sizes.segment)
    segments = min(segments, args.eval_batches or segments)
    predict = driver.Stopwatch(jax.jit(transformer_xl.surprises, donate_argnums=1), report)
    empty = np.zeros((count, sizes.segment, sizes.width), np.float32)
    weights, memories = jax.device_put((weights, [empty.copy() for _ in range(sizes.layers)]))
    bits, seen = 0.0, 0
    with Progress("evaluate", segments) as progress:
        for segment in range(segments):
            offsets = segment * sizes.segment + np.arange(sizes.segment)
            places = stretch * np.arange(count)[:, None] + offsets
            batch = {
                "inputs": np.int32(tokens.take(places, mode="clip")),
                "targets": np.int32(tokens.take(places + 1, mode="clip")),
            }
            filled = np.int32(min(segment, 1) * sizes.segment)
            nats, memories = predict(weights, memories, filled, batch)
            is_real = (offsets < stretch) & (places + 1 < len(tokens))
            bits += np.asarray(nats)[is_real].sum(dtype=np.float64) / math.log(2)
            seen += is_real.sum()
            progress.show(segment + 1, f"{bits / seen:.3f} bits a character")
    speed = predict.rate(count * sizes.segment, "characters")
    return f"{bits / seen:.3f} bits a character on {seen} characters, {speed}"


def train(args: argparse.Namespace) -> None:
    """Trains on the first nine tenths of the text, and then evaluates on the next twentieth."""
    text, held_out = read_part(args.text, "train"), read_part(args.text, "valid")
    driver.open_device(args)
    sizes, count = sizes_of(args)
    recipe = driver.Recipe(
        steps=args.steps or (SMALL_STEPS if args.small else transformer_xl.DECAY_STEPS),
        rate=args.rate or (SMALL_RATE if args.small else transformer_xl.LEARNING_RATE),
        warmup=0.05 if args.small else 0,
        settings={"model": "transformer-xl", "small": args.small, "batch": count},
        per_step=(count * sizes.segment, "characters"),
        describe=lambda loss: f"{loss / math.log(2):.3f} bits a character",
    )
    state = driver.train(transformer_xl.create(args.small, count, text), recipe, args)
    print("valid:", score(state["weights"], held_out, args))


def evaluate(args: argparse.Namespace) -> None:
    """Evaluates a checkpoint on a part of the text, without dropout."""
    text = read_part(args.text, args.part)
    driver.open_device(args)
    state = {"weights": transformer_xl.initial_weights(sizes_of(args)[0])}
    if args.checkpoint:
        settings = {"model": "transformer-xl", "small": args.small}
        state, _ = checkpoints.load(args.checkpoint, state, settings)
    else:
        print("no --checkpoint was given, so the weights are random")
    print(f"{args.part}:", score(state["weights"], text, args, args.report))


def simulate(args: argparse.Namespace) -> None:
    """Gives the time of one step on a simulated TPU, without computing its values."""
    sizes, count = sizes_of(args)
    workload = transformer_xl.create(args.small, count)
    state, batch = workload.state, workload.batch(0)
    step: tuple[str, Any, Tree] = "training", workload.jitted_step(), (state, batch)
    if args.inference:
        predict = jax.jit(transformer_xl.surprises, donate_argnums=1)
        step = "evaluation", predict, (state["weights"], state["memories"], state["step"], batch)
    driver.simulate(*step, (count * sizes.segment, "characters"), args)


def add_flags(command: str, add: Any) -> None:
    if command == "simulate":
        add("--inference", action="store_true", help="evaluation, instead of training")
    else:
        add("--text", type=Path, required=True, help="any file, such as enwik8")
    if command == "evaluate":
        add("--part", choices=PARTS, default="test", help="default: test, the last 5%%")


if __name__ == "__main__":
    # The gradient then needs only softmax's result. Otherwise a full step exceeds a v5e's memory.
    jax.config.update("jax_softmax_custom_jvp", True)
    driver.main(__doc__, train, evaluate, simulate, add_flags=add_flags)
