"""Times runners in turns, each in a process of its own that is pinned to its CPUs."""

import gc
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import machine
import numpy as np
from numpy.typing import NDArray
from runners import Job, Run, Runner

T = TypeVar("T")
TURN_SECONDS = 0.2
# A peer that takes this many times as long as the fastest gets only every fourth turn.
FAR_BEHIND = 1.5

loaded: list[Run] = []  # In a worker, the model that it times.


class Worker:
    def __init__(self, cpus: Collection[int]) -> None:
        self.cpus = cpus
        self.pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        if self.pool is None:
            self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        own = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.cpus)  # A process starts here, and inherits that.
        try:
            answer = self.pool.submit(guarded, function, *arguments)
        finally:
            os.sched_setaffinity(0, own)
        try:
            return answer.result()
        except BrokenProcessPool:
            self.close()
            raise

    def close(self) -> None:
        if self.pool is not None:
            self.pool.shutdown()
        self.pool = None


class Refusal(Exception):
    """Why a runner cannot run a case. A library's own exception may not survive pickling."""


def guarded(function: Callable[..., T], *arguments: object) -> T:
    try:
        return function(*arguments)
    except Exception as error:
        raise Refusal((str(error).strip() or repr(error)).splitlines()[0][:200]) from error
    finally:
        wait_until_idle()


def wait_until_idle() -> None:
    """Thread pools spin after their work, which would slow the next runner."""
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.01)
        if time.process_time() - busy < 0.001:
            return


def load(runner: Runner, job: Job, threads: int) -> list[NDArray[Any]]:
    """Returns the outputs of a first run, which is not timed."""
    machine.keep_freed_memory()
    loaded[:] = [runner.load(job, threads)]
    return [np.array(output) for output in loaded[0]()]


def unload() -> None:
    loaded.clear()
    gc.collect()
    machine.release_freed_memory()


def turn() -> list[float]:
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        loaded[0]()
        times.append(time.perf_counter() - start)
    return times


def take_turns(workers: dict[str, Worker], seconds: float, rounds: int) -> dict[str, list[float]]:
    """Goes on for `rounds`, and until the first worker, which is never left out, had `seconds`."""
    times: dict[str, list[float]] = {name: [] for name in workers}
    first, *peers = workers
    done, spent, behind = 0, 0.0, set[str]()
    while done < rounds or spent < seconds:
        for name, worker in workers.items():
            if name not in behind or done % 4 == 0:
                new = worker.call(turn)
                times[name] += new[1:] or new  # The first run finds the caches full of a rival.
                spent += sum(new) if name == first else 0
        medians = {name: statistics.median(times[name]) for name in peers}
        behind = {name for name in peers if medians[name] > FAR_BEHIND * min(medians.values())}
        done += 1
    return times
