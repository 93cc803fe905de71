"""Batches from a folder that has a folder of images for each class, as ImageNet does.

If it holds train/ and val/, those are the two parts. Otherwise every tenth image is held out.
"""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from workload import Tree

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)

Example = tuple[Path, int]


def visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


class ImageFolder:
    def __init__(self, root: Path, small: bool) -> None:
        if not root.is_dir():
            raise SystemExit(f"{root}: there is no such folder")
        training = root / "train" if (root / "train").is_dir() else root
        self.classes = [path.name for path in visible(training, "*") if path.is_dir()]
        self.training = self.examples(training)
        if training != root and (root / "val").is_dir():
            self.held_out = self.examples(root / "val")
        else:
            self.held_out = self.training[::10]
            del self.training[::10]
        if not self.training or not self.held_out:
            raise SystemExit(f"{root}: too few images: it needs a folder of them for each class")
        # Mixed, so that the first few batches are a fair sample.
        np.random.default_rng(0).shuffle(self.held_out)
        # Small images leave little to crop.
        self.size, self.least_area, self.centre = (32, 0.8, 1.0) if small else (224, 0.08, 0.875)
        self.order = functools.lru_cache(2)(
            lambda epoch: np.random.default_rng([2, epoch]).permutation(len(self.training))
        )
        self.decoders = ThreadPoolExecutor()

    def examples(self, folder: Path) -> list[Example]:
        for path in visible(folder, "*"):
            if path.is_dir() and path.name not in self.classes:
                raise SystemExit(f"{path}: the training images have no class of that name")
        return [
            (path, label)
            for label, name in enumerate(self.classes)
            for path in visible(folder / name, "**/*")
            if path.suffix.lower() in SUFFIXES
        ]

    def read(self, path: Path, random: np.random.Generator | None) -> Any:
        """A random crop, perhaps mirrored, or else the centre."""
        try:
            with Image.open(path) as file:
                image = file.convert("RGB")
        except OSError as error:
            raise SystemExit(f"{path}: cannot read it as an image: {error}") from error
        width = height = min(image.size) * self.centre
        across = down = 0.5
        if random is not None:
            area = image.width * image.height * random.uniform(self.least_area, 1)
            aspect = (4 / 3) ** random.uniform(-1, 1)
            width = min(math.sqrt(area * aspect), image.width)
            height = min(math.sqrt(area / aspect), image.height)
            across, down = random.random(2)
        left, top = (image.width - width) * across, (image.height - height) * down
        box = left, top, min(left + width, image.width), min(top + height, image.height)
        pixels = np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR, box))
        if random is not None and random.random() < 0.5:
            pixels = pixels[:, ::-1]
        return (pixels / np.float32(255) - MEAN) / DEVIATION

    def batch(self, examples: list[Example], randoms: list[Any]) -> Tree:
        paths, labels = zip(*examples, strict=True)
        images = np.stack(list(self.decoders.map(self.read, paths, randoms)))
        return {"images": images, "labels": np.array(labels, np.int32)}

    def training_batch(self, step: int, count: int) -> Tree:
        """It depends only on the step, so a resumed run sees what it would have seen."""
        places = [divmod(step * count + i, len(self.training)) for i in range(count)]
        examples = [self.training[self.order(epoch)[index]] for epoch, index in places]
        return self.batch(examples, np.random.default_rng([3, step]).spawn(count))

    def held_out_batch(self, index: int, count: int) -> Tree:
        """The last is filled up with images whose label is -1."""
        examples = self.held_out[index * count : (index + 1) * count]
        return self.batch(
            examples + [(examples[0][0], -1)] * (count - len(examples)), [None] * count
        )
