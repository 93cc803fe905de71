"""Trains ResNet-50 or runs it, on a folder of images or on synthetic ones."""

import argparse
import dataclasses
import math
from pathlib import Path
from typing import Any

import checkpoints
import driver
import jax
import jax.numpy as jnp
import numpy as np
import resnet
from progress import Progress
from workload import Tree, Workload

TRAINING_BATCH, INFERENCE_BATCH, SMALL_BATCH = 128, 32, 8
EPOCHS, SMALL_STEPS, SYNTHETIC_STEPS, SYNTHETIC_BATCHES = 90, 3000, 200, 20


class Task:
    """The model and its data. On a TPU, activations are bf16."""

    def __init__(self, args: argparse.Namespace, full_batch: int, on_tpu: bool) -> None:
        self.count = args.batch or (SMALL_BATCH if args.small else full_batch)
        self.dtype = jnp.bfloat16 if on_tpu else jnp.float32
        self.folder = None
        if getattr(args, "data", None):
            from image_folder import ImageFolder  # It needs Pillow.

            self.folder = ImageFolder(args.data, args.small)
        classes = self.folder.classes if self.folder else None
        self.settings = {"model": "resnet", "small": args.small, "classes": classes}
        self.workload: Workload = resnet.create(
            args.small, self.count, len(classes) if classes else resnet.CLASSES, self.dtype
        )
        if folder := self.folder:
            self.workload = dataclasses.replace(
                self.workload, batch=lambda step: folder.training_batch(step, self.count)
            )

    def logits(self, state: Tree, images: jax.Array) -> jax.Array:
        return resnet.forward(state["weights"], images.astype(self.dtype), state["averages"])[0]

    def held_out_batch(self, index: int) -> Tree:
        if self.folder:
            return self.folder.held_out_batch(index, self.count)
        return self.workload.batch(2**32 + index)

    def evaluate(self, state: Tree, most_batches: int | None, report: Path | None = None) -> None:
        batches = most_batches or SYNTHETIC_BATCHES
        if self.folder:
            batches = math.ceil(len(self.folder.held_out) / self.count)
            batches = min(batches, most_batches or batches)
        classify = driver.Stopwatch(jax.jit(self.logits), report)
        state, seen, right = jax.device_put(model_of(state)), 0, 0
        with Progress("infer", batches) as progress:
            for done, batch in enumerate(driver.prefetched(self.held_out_batch, range(batches)), 1):
                guesses = np.argmax(np.asarray(classify(state, batch["images"])), axis=1)
                seen += np.sum(batch["labels"] >= 0)
                right += np.sum(guesses == batch["labels"])
                progress.show(done, f"accuracy {right / seen:.1%}")
        if batches > 1:
            del classify.seconds[0]  # It touched its memory for the first time.
        ms = 1e3 * np.array(classify.seconds)
        percentiles = ", ".join(f"p{p} {np.percentile(ms, p):.3f}" for p in (50, 90, 95, 99))
        print(f"held out: accuracy {right / seen:.1%} on {seen} images")
        print(f"inference: {classify.rate(self.count, 'images')}")
        print(f"latency of a batch of {self.count}, in ms: mean {ms.mean():.3f}, {percentiles}")


def model_of(state: Tree) -> Tree:
    return {part: state[part] for part in ("weights", "averages")}


def train(args: argparse.Namespace) -> None:
    """Trains, and then classifies the held-out images."""
    task = Task(args, TRAINING_BATCH, driver.open_device(args))
    steps = SYNTHETIC_STEPS
    if task.folder:
        steps = math.ceil(EPOCHS * len(task.folder.training) / task.count)
        steps = min(steps, SMALL_STEPS) if args.small else steps
    recipe = driver.Recipe(
        steps=args.steps or steps,
        rate=args.rate or (resnet.LEARNING_RATE if args.small else 0.1 * task.count / 256),
        warmup=5 / EPOCHS,
        settings={**task.settings, "batch": task.count},
        per_step=(task.count, "images"),
        describe=lambda loss: f"loss {loss:.4f}",
    )
    task.evaluate(driver.train(task.workload, recipe, args), args.eval_batches)


def infer(args: argparse.Namespace) -> None:
    """Classifies the held-out images, and times that."""
    task = Task(args, INFERENCE_BATCH, driver.open_device(args))
    state = model_of(task.workload.state)
    if args.checkpoint:
        state, _ = checkpoints.load(args.checkpoint, state, task.settings)
    else:
        print("no --checkpoint was given, so the weights are random")
    task.evaluate(state, args.eval_batches, args.report)


def simulate(args: argparse.Namespace) -> None:
    """Gives the time of one step on a simulated TPU, without computing its values."""
    task = Task(args, INFERENCE_BATCH if args.inference else TRAINING_BATCH, on_tpu=True)
    state, batch = task.workload.state, task.workload.batch(0)
    if args.inference:
        step = "inference", jax.jit(task.logits), (model_of(state), batch["images"])
    else:
        step = "training", task.workload.jitted_step(), (state, batch)
    driver.simulate(*step, (task.count, "images"), args)


def add_flags(command: str, add: Any) -> None:
    if command == "simulate":
        add("--inference", action="store_true", help="instead of training")
    else:
        add("--data", type=Path, help="a folder with a folder of images for each class")


if __name__ == "__main__":
    driver.main(__doc__, train, infer, simulate, add_flags=add_flags)
