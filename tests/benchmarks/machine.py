"""What the benchmarks need to know of the machine."""

import ctypes
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from modelc_runtime import BIN

LIBC = ctypes.CDLL(None)
TINY_MODEL = Path(__file__).parents[2] / "examples/tiny_cnn.onnx"


class Roofs(NamedTuple):
    flops: float
    bandwidth: float


def cpu_info(*fields: str) -> str:
    """The first that /proc/cpuinfo has of `fields`, which differ between architectures."""
    pattern = rf"^(?:{'|'.join(fields)})\s*: (.*)"
    found = re.search(pattern, Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def cpu_features() -> set[str]:
    return set(cpu_info("flags", "Features").split())


def description() -> str:
    widest = [name for name in ("avx512f", "avx2", "asimd") if name in cpu_features()][:1]
    return ", ".join([cpu_info("model name"), *widest])


def cpus(count: int) -> list[int]:
    """That many of the available CPUs, on different cores as long as there are some."""

    def place_in_core(cpu: int) -> tuple[bool, int]:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.exists() and int(re.split("[,-]", siblings.read_text())[0]) != cpu, cpu

    return sorted(os.sched_getaffinity(0), key=place_in_core)[:count]


def keep_freed_memory() -> None:
    """A library that allocates in every run would otherwise fault in fresh pages every time.

    PyTorch's guide advises another allocator for that reason.
    """
    trim_threshold, most_mappings = -1, -4  # Of <malloc.h>.
    LIBC.mallopt(trim_threshold, -1)
    LIBC.mallopt(most_mappings, 0)


def release_freed_memory() -> None:
    LIBC.malloc_trim(0)


def roofs(threads: int, flags: Sequence[str] = (), tries: int = 3) -> Roofs:
    """The best that `modelc profile` measures, for code as wide as `flags` ask for."""
    reports = []
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch) / "report.html"
        command = [BIN / "tools/modelc", "profile", TINY_MODEL, "--runs=1", "-o", page]
        for _ in range(tries):
            done = subprocess.run(
                [*map(str, command), f"--threads={threads}", *flags], capture_output=True, text=True
            )
            if done.returncode != 0:
                raise SystemExit(done.stderr.strip())
            reports.append(page.read_text())

    def best(key: str) -> float:
        values = re.findall(rf'"{key}":\s*([-+.\w]+)', "".join(reports))
        return float(max(map(json.loads, values)))

    return Roofs(best("peakFlops"), best("peakBandwidth"))
