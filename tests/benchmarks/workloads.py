"""Runs the programs of examples/training: how they learn on real data, and their simulated times.

The images are Fashion-MNIST's, from Debian's package. The text is Python's reference manual.
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data import topics

import numpy as np
from PIL import Image
from timing import print_header

PROGRAMS = Path(__file__).parents[2] / "examples/training"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
CHIPS = ["v3", "v4", "v5e"]


def run(program: str, *arguments: object) -> str:
    command = [sys.executable, f"{PROGRAMS}/run_{program}.py", *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def write_image_folder(root: Path) -> None:
    def read(name: str, header_bytes: int) -> np.ndarray:
        data = gzip.decompress((FASHION_MNIST / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    for part, prefix in (("train", "train"), ("val", "t10k")):
        images = read(f"{prefix}-images-idx3", 16).reshape(-1, 28, 28)
        for index, label in enumerate(read(f"{prefix}-labels-idx1", 8)):
            (folder := root / part / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(folder / f"{index}.png")


def learn(targets: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        images, text = Path(scratch) / "images", Path(scratch) / "manual.txt"
        write_image_folder(images)
        text.write_text("\n".join(topics.topics.values()), encoding="utf-8")
        for target in targets:
            flags = "train", "--small", "--target", target, "--steps"
            print(run("resnet", *flags, 1000, "--data", images, "--eval-batches", 125), flush=True)
            print(run("transformer_xl", *flags, 300, "--text", text), flush=True)


def simulate() -> None:
    print_header("Step", *CHIPS)
    for program in ("resnet", "transformer_xl"):
        for flags in ([], ["--inference"]):
            lines = [run(program, "simulate", "--arch", chip, *flags) for chip in CHIPS]
            cells = [re.sub(r".* cycles, | a simulated second\n", "", line) for line in lines]
            print(f"| {program} {lines[0].split()[0]} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["learn", "simulate"])
    parser.add_argument("--targets", nargs="+", default=["cpu", "tpu"], help="on which to learn")
    args = parser.parse_args()
    if args.part == "learn":
        learn(args.targets)
    else:
        simulate()
