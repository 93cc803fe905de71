"""Assembles generated PTX with NVIDIA's ptxas, and reads the machine code."""

import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ARCHITECTURES = ("sm_80", "sm_90", "sm_90a", "sm_90a+tma")
PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")


def sections(text: str, heading: str) -> dict[str, str]:
    """What follows each match of `heading`, by the name that it captures."""
    parts = re.split(heading, text)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def disassemble(cubin: Path) -> dict[str, str]:
    """The code of each entry."""
    nvdisasm = next(Path(sysconfig.get_path("platlib")).glob("nvidia/*/bin/nvdisasm"))
    code = subprocess.check_output([nvdisasm, "--print-code", "--no-dataflow", cubin], text=True)
    return sections(code, r"(?m)^\.text\.(\w+):")


def assemble(files: list[Path], arch: str, cubin: Path) -> subprocess.CompletedProcess[str]:
    target = arch.partition("+")[0]
    command = [str(PTXAS), f"-arch={target}", "--verbose", *map(str, files), "-o", str(cubin)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def product_faults(
    files: list[Path], log: str, cubin: Path, arch: str, precision: str
) -> Iterator[str]:
    yield from re.findall(r".*Potential Performance Loss.*", log)
    product = r"HGMMA\.64x\d+x16\.F32\.BF16" if "sm_90a" in arch else r"HMMA\.16816\.F32\.BF16"
    logs = sections(log, r"Compiling entry function '(\w+)'")
    code = disassemble(cubin) if precision == "bf16" else None
    for file in files:
        entries = re.findall(r"\.entry (\w+)", file.read_text())
        log = "".join(logs[entry] for entry in entries)
        if set(re.findall(r"(\d+) bytes spill", log)) != {"0"}:
            yield f"{file.stem} spills: {log}"
        if code is not None and not any(re.search(product, code[name]) for name in entries):
            yield f"{file.stem} does not use the tensor cores"


def faults(report: dict[str, Any], dump: Path, arch: str, precision: str) -> Iterator[str]:
    """Takes what `inspect --json --dump-ir` printed and wrote."""
    # Many at a time, since nvdisasm takes far longer to start than to read a kernel. One with a
    # table goes alone, since ptxas crashes on two tables of one name.
    batches: dict[tuple[bool, Path | None], list[Path]] = {}
    for kernel in report["kernels"]:
        file = dump / f"{kernel['name']}.ptx"
        is_product = kernel["emitter"] in ("contraction", "attention") or (
            kernel["emitter"] == "bundle" and "dot" in kernel["ops"]
        )
        has_table = "\n.global " in file.read_text()
        batches.setdefault((is_product, file if has_table else None), []).append(file)
    cubin = dump / "kernels.cubin"
    for (is_product, _), files in batches.items():
        done = assemble(files, arch, cubin)
        if done.returncode != 0:
            yield f"not all kernels assemble: {done.stderr}"
        elif is_product:
            yield from product_faults(files, done.stderr, cubin, arch, precision)
