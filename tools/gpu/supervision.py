"""Runs commands and workers against deadlines, so that no hang or crash stops what follows."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cases import Array

Command = Sequence[str | Path]
OUT_OF_TIME = "out of time"


@dataclass(frozen=True)
class Outcome:
    """Of one case with one contender."""

    problem: str = ""
    device: str = ""
    ms: float | None = None
    sample_file: Path | None = None

    def samples(self) -> dict[str, Array]:
        assert self.sample_file
        with np.load(self.sample_file) as file:
            return dict(file)


@dataclass(frozen=True)
class Supervisor:
    log: Path
    folder: Path
    environment: dict[str, str]

    @contextlib.contextmanager
    def _started(self, command: Command) -> Iterator[subprocess.Popen[bytes]]:
        with self.log.open("a") as log:
            print("$", *command, file=log, flush=True)
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            yield process
        finally:
            # With the compilers that it may have started.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def run(self, command: Command, deadline: float) -> tuple[int | None, str]:
        """The exit status, which is None if time ran out, and the output."""
        start, status = self.log.stat().st_size, None
        with self._started(command) as process, contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(max(0, deadline - time.monotonic()))
        return status, self.log.read_bytes()[start:].decode(errors="replace")

    def run_cases(
        self,
        worker: Callable[[list[str]], Command],
        names: list[str],
        folder: Path,
        deadline: float,
    ) -> dict[str, Outcome]:
        """`worker` gives the command that leaves these cases' files in `folder`. A case that
        crashes it, or that takes half of the time left while others wait, is given up."""
        outcomes: dict[str, Outcome] = {}
        waiting = list(names)
        while waiting and time.monotonic() < deadline:
            with self._started(worker(waiting)) as process:
                while waiting:
                    name, now = waiting.pop(0), time.monotonic()
                    limit = (now + deadline) / 2 if waiting else deadline
                    outcomes[name] = await_case(process, folder / f"{name}.json", limit)
                    if outcomes[name].problem:
                        break
        return outcomes | dict.fromkeys(waiting, Outcome(OUT_OF_TIME))


def await_case(process: subprocess.Popen[bytes], record: Path, deadline: float) -> Outcome:
    while True:
        status = process.poll()
        if record.exists():
            return Outcome(**json.loads(record.read_text()), sample_file=record.with_suffix(".npz"))
        if status is not None:
            return Outcome(f"failed: its process ended with status {status}")
        if time.monotonic() > deadline:
            return Outcome(OUT_OF_TIME)
        time.sleep(0.05)
