"""The programs of examples/training, in their small settings."""

import collections
import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from pydoc_data import topics

import jax
import matplotlib
import numpy as np
import pytest
import transformer_xl
from PIL import Image, ImageDraw, ImageFont
from platforms import open_device, python

RESNET, TRANSFORMER = (
    Path(transformer_xl.__file__).with_name(f"run_{name}.py")
    for name in ("resnet", "transformer_xl")
)
TEXT = "\n".join(topics.topics.values()).encode()


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    (path := tmp_path_factory.mktemp("text") / "manual.txt").write_bytes(TEXT)
    return path


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Four letters in Matplotlib's typefaces, in several sizes."""
    root = tmp_path_factory.mktemp("letters")
    fonts = Path(matplotlib.get_data_path(), "fonts/ttf")
    for letter in "AOTX":
        (root / letter).mkdir()
        (root / letter / "notes.txt").write_text("This is no image.")
        for font in [*fonts.glob("STIXGeneral*"), *fonts.glob("DejaVuSans-*")]:
            for size in range(28, 40):
                image = Image.new("L", (44, 40))
                ImageDraw.Draw(image).text(
                    (22, 20), letter, 255, ImageFont.truetype(font, size), "mm"
                )
                image.save(root / letter / f"{font.stem}-{size}.{'png' if size % 2 else 'JPG'}")
    return root


def number(pattern, output):
    return float(re.search(pattern.replace("#", r"([\d.]+)"), output)[1])


@pytest.mark.parametrize("target", ["cpu", "tpu"])
def test_resnet_learns_and_its_checkpoint_infers(images, tmp_path, target):
    flags = "--small", "--target", target, "--data", images, "--checkpoint", tmp_path / "run.npz"
    trained = python(RESNET, "train", *flags, "--steps", 200)
    assert "200/200" in trained.stderr
    assert number("accuracy #%", trained.stdout) > 85
    assert ("images a simulated second" in trained.stdout) == (target == "tpu")
    inferred = python(RESNET, "infer", *flags).stdout
    assert re.search("held out.*", inferred)[0] in trained.stdout
    assert 0 < number("p50 #", inferred) <= number("p95 #", inferred) <= number("p99 #", inferred)


def test_transformer_xl_learns_and_its_checkpoint_evaluates(text, tmp_path):
    flags = "--small", "--text", text, "--checkpoint", tmp_path / "run.npz"
    trained = python(TRANSFORMER, "train", *flags, "--steps", 150, "--eval-batches", 8).stdout
    # No model that ignores the context can beat the entropy of single bytes.
    shares = [count / len(TEXT) for count in collections.Counter(TEXT).values()]
    assert number("valid: # bits", trained) < -sum(p * math.log2(p) for p in shares) - 0.5
    evaluated = python(TRANSFORMER, "evaluate", *flags, "--part", "valid", "--eval-batches", 8)
    assert number("valid: # bits", evaluated.stdout) == number("valid: # bits", trained)


@pytest.mark.parametrize(
    ("program", "targets"),
    [(RESNET, ["cuda"]), (TRANSFORMER, ["cuda", "tpu"])],
    ids=["resnet", "xl"],
)
def test_the_slow_targets_take_the_steps_that_the_cpu_does(text, program, targets):
    def loss(target):
        flags = ["--small", "--steps", 2, "--eval-batches", 1, "--target", target]
        flags += ["--batch", 4] if program == RESNET else ["--batch", 1, "--text", text]
        flags += ["--emulate"] * (target == "cuda")
        output = python(program, "train", *flags, MODELC_EMULATE=None).stdout
        assert f"modelc, {target}" in output
        return number("step 2: (?:loss )?#", output)

    assert [loss(target) for target in targets] == pytest.approx([loss("cpu")] * len(targets), 1e-2)


def test_an_interrupted_run_resumes_to_the_same_bits(text, tmp_path):
    def command(name):
        flags = "--small", "--text", text, "--steps", 40, "--eval-batches", 1
        return TRANSFORMER, "train", *flags, "--checkpoint", tmp_path / name

    python(*command("whole.npz"))
    python(*command("parts.npz"), "--stop-at", 3)
    with subprocess.Popen(
        [sys.executable, *map(str, command("parts.npz"))],
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "JAX_PLATFORMS": "modelc"},
    ) as process:
        next(line for line in process.stderr if line.startswith("train ["))
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert 3 < number("resuming after step #", python(*command("parts.npz")).stdout) < 40
    with np.load(tmp_path / "whole.npz") as whole, np.load(tmp_path / "parts.npz") as parts:
        for name in whole:
            np.testing.assert_array_equal(parts[name], whole[name])


def test_evaluation_carries_its_memory():
    """With one layer, the memory holds exactly what a segment twice as long would show."""
    sizes = transformer_xl.Sizes(layers=1, width=16, heads=2, hidden=16, segment=8, batch=1)
    weights = jax.tree.map(lambda w: 20 * w, transformer_xl.initial_weights(sizes))
    tokens = np.int32([list(TEXT[:17])])

    def run(memories, filled, start, stop):
        batch = {"inputs": tokens[:, start:stop], "targets": tokens[:, start + 1 : stop + 1]}
        with jax.default_device(open_device("cpu")):
            return jax.jit(transformer_xl.surprises)(weights, memories, filled, batch)

    junk = [np.ones((1, 8, 16), np.float32)]
    first, memories = run(junk, 0, 0, 8)
    second, _ = run(memories, 8, 8, 16)
    np.testing.assert_allclose(np.hstack([first, second]), run(junk, 0, 0, 16)[0], rtol=1e-3)


def test_a_step_is_simulated_without_its_values(tmp_path):
    flags = "--small", "--inference", "--arch", "v4", "--report", tmp_path / "report.html"
    assert "inference on v4" in python(RESNET, "simulate", *flags).stdout
    assert (tmp_path / "report.html").read_text().count("conv") > 10


def test_bad_input_is_named_and_a_checkpoint_is_not_overwritten(tmp_path):
    (other := tmp_path / "other.npz").write_bytes(b"precious")
    failed = python(RESNET, "train", "--small", "--checkpoint", other, status=1)
    assert "other.npz: it is damaged" in failed.stderr
    assert other.read_bytes() == b"precious"
    assert "too few images" in python(RESNET, "train", "--data", tmp_path, status=1).stderr
    assert "too few" in python(TRANSFORMER, "train", "--text", other, status=1).stderr
