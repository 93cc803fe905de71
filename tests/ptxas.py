"""Assembles generated PTX with NVIDIA's ptxas, and reads the machine code."""

import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ARCHITECTURES = ("sm_80", "sm_90")
PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")


def disassemble(cubin: Path) -> str:
    nvdisasm = next(Path(sysconfig.get_path("platlib")).glob("nvidia/*/bin/nvdisasm"))
    return subprocess.check_output([nvdisasm, "--print-code", "--no-dataflow", cubin], text=True)


def faults(report: dict[str, Any], dump: Path, arch: str, precision: str) -> Iterator[str]:
    """Takes what `inspect --json --dump-ir` printed and wrote."""
    for kernel in report["kernels"]:
        name = kernel["name"]
        cubin = dump / f"{name}.cubin"
        command = [str(PTXAS), f"-arch={arch}", "--verbose", f"{dump / name}.ptx", "-o", str(cubin)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            yield f"{name} does not assemble: {done.stderr}"
        elif kernel["emitter"] in ("contraction", "attention"):
            if set(re.findall(r"(\d+) bytes spill", done.stderr)) != {"0"}:
                yield f"{name} spills: {done.stderr}"
            if precision == "bf16" and "HMMA.16816.F32.BF16" not in disassemble(cubin):
                yield f"{name} does not use the tensor cores"
