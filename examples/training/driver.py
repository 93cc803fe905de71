"""What the two programs share: their flags, the device, and the training loop."""

import argparse
import contextlib
import math
import os
import signal
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import checkpoints
import jax
import numpy as np
from progress import Progress
from workload import Tree, Workload

Command = Callable[[argparse.Namespace], None]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def main(
    description: str | None, *commands: Command, add_flags: Callable[[str, Any], None]
) -> None:
    """Each function is a command of its name."""
    parser = argparse.ArgumentParser(description=description)
    choices = parser.add_subparsers(required=True)
    for command in commands:
        name = command.__name__
        flags = choices.add_parser(name, help=command.__doc__, description=command.__doc__)
        flags.set_defaults(command=command)
        add = flags.add_argument
        add("--small", action="store_true", help="a model that trains in seconds")
        add("--batch", type=positive, help="the batch size")
        add("--arch", help="as for the modelc command, such as v5e")
        add("--report", type=Path, help="on tpu, where to write the HTML report of one step")
        if name != "simulate":
            add("--target", choices=["cpu", "cuda", "tpu"], help="default: MODELC_TARGET, or cpu")
            add("--emulate", action="store_true", help="run cuda without a GPU")
            add("--checkpoint", type=Path, help="a .npz file to read and, in training, to write")
            add("--eval-batches", type=positive, help="evaluate on at most this many batches")
        if name == "train":
            add("--steps", type=positive, help="the length of the run, and so of its schedule")
            add("--stop-at", type=positive, help="pause after this step")
            add("--rate", type=float, help="the peak learning rate")
            add("--save-every", type=positive, default=500, help="steps between checkpoints")
        add_flags(name, add)
    args = parser.parse_args()
    try:
        args.command(args)
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def open_device(args: argparse.Namespace) -> bool:
    """Uses modelc unless JAX_PLATFORMS names another platform. Says whether it is on a TPU."""
    variables = {"TARGET": args.target, "ARCH": args.arch, "EMULATE": args.emulate and "1"}
    given = {f"MODELC_{name}": value for name, value in variables.items() if value}
    os.environ.update(given)
    if given or not os.environ.get("JAX_PLATFORMS"):
        jax.config.update("jax_platforms", "modelc")
    device = jax.devices()[0]
    print(f"device: {device.platform}, {device.device_kind}")
    if args.report and not is_simulated():
        sys.exit("--report needs --target tpu")
    return is_simulated() or device.platform == "tpu"


def is_simulated() -> bool:
    return getattr(jax.devices()[0], "target", None) == "tpu"


class Stopwatch:
    """Times the calls of a jitted function, in simulated seconds if it runs on a simulator."""

    def __init__(self, function: Any, report: Path | None = None) -> None:
        self.function, self.report = function, report
        self.compiled: Any = None
        self.seconds: list[float] = []
        self.unit = "simulated second" if is_simulated() else "second"

    def __call__(self, *arguments: Tree) -> Tree:
        if self.compiled is None:
            print("compiling", file=sys.stderr)
            self.compiled = self.function.lower(*arguments).compile()
        if is_simulated():
            import modelc.jax

            with modelc.jax.profile(None if self.seconds else self.report) as profile:
                results = self.compiled(*arguments)
            self.seconds.append(profile.seconds)
        else:
            start = time.perf_counter()
            results = jax.block_until_ready(self.compiled(*arguments))
            self.seconds.append(time.perf_counter() - start)
        return results

    def rate(self, count: int, things: str, latest: int = 0) -> str:
        """If each call handles `count` things."""
        return f"{count / statistics.fmean(self.seconds[-latest:]):,.1f} {things} a {self.unit}"


def prefetched(make: Callable[[int], Tree], indices: range) -> Iterator[Tree]:
    """Makes the next batch while the device works on this one."""
    with ThreadPoolExecutor(1) as pool:
        ahead = deque(pool.submit(make, index) for index in indices[:1])
        for index in indices[1:]:
            ahead.append(pool.submit(make, index))
            yield ahead.popleft().result()
        yield from (last.result() for last in ahead)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Notes the first Ctrl-C or SIGTERM, so that the step can end and be saved. A second acts."""
    received: list[int] = []

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        received.append(number)
        restore()

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        restore()


@dataclass(frozen=True)
class Recipe:
    steps: int
    rate: float
    warmup: float
    """The share of the steps over which the rate rises. A cosine then takes it to zero."""
    settings: checkpoints.Settings
    per_step: tuple[int, str]
    """Such as (128, "images")."""
    describe: Callable[[float], str]
    """Puts a loss in words."""

    def rate_at(self, step: int) -> np.float32:
        rising = min(1, (step + 1) / max(1, self.warmup * self.steps))
        return np.float32(self.rate * rising * (1 + math.cos(math.pi * step / self.steps)) / 2)


def train(workload: Workload, recipe: Recipe, args: argparse.Namespace) -> Tree:
    """Resumes from the checkpoint if it exists, and gives the final state."""
    state, step = workload.state, 0
    if args.checkpoint and args.checkpoint.exists():
        state, step = checkpoints.load(args.checkpoint, state, recipe.settings)
        print(f"resuming after step {step}")
    elif args.checkpoint:
        args.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    steps = range(step, min(recipe.steps, args.stop_at or recipe.steps))
    state = jax.device_put(state)
    take_step = Stopwatch(workload.jitted_step(), args.report)
    losses: deque[float] = deque(maxlen=50)

    with deferred_signals() as signals, Progress("train", steps.stop, step) as progress:
        for batch in prefetched(workload.batch, steps):
            state, loss = take_step(state, batch, recipe.rate_at(step))
            step += 1
            losses.append(float(loss))
            if not math.isfinite(losses[-1]):
                sys.exit(f"the loss is {losses[-1]} at step {step}: try a lower --rate")
            recent = recipe.describe(statistics.fmean(losses))
            progress.show(step, f"{recent}, {take_step.rate(*recipe.per_step, len(losses))}")
            is_last = bool(signals) or step == steps.stop
            if args.checkpoint and (is_last or step % args.save_every == 0):
                checkpoints.save(args.checkpoint, state, step, recipe.settings)
            if is_last:
                break

    if losses:
        print(f"step {step}: {recent}, {take_step.rate(*recipe.per_step)}")
    if signals:
        print("interrupted" + (": the same command resumes" if args.checkpoint else ""))
        sys.exit(128 + signals[0])
    return state


def simulate(
    title: str, jitted: Any, arguments: Tree, per_step: tuple[int, str], args: Any
) -> None:
    """Computes no values, so a full setting takes about as long as compiling it."""
    import modelc

    jax.config.update("jax_platforms", "cpu")
    exported = jax.export.export(jitted, platforms=["tpu"])(*arguments)
    arch = args.arch or os.environ.get("MODELC_ARCH") or "v6e"
    try:
        with modelc.compile(exported, target="tpu", arch=arch) as model:
            profile = model.profile(report=args.report)
    except modelc.Error as error:
        sys.exit(str(error))
    count, things = per_step
    print(
        f"{title} on {arch}: {profile.cycles:,} cycles, {1e3 * profile.seconds:.3f} ms, "
        f"{count / profile.seconds:,.0f} {things} a simulated second"
    )
