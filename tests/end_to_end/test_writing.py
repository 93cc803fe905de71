"""Writing loses nothing: not through a full disk or a kill, and not the files that were read."""

import contextlib
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import oversized
import pytest
from support import MODELC, TINY_CNN, normal, parse

TWO_OUTPUTS = """func.func @main(%a: tensor<f32>, %b: tensor<999xf32>)
    -> (tensor<f32>, tensor<999xf32>) { return %a, %b : tensor<f32>, tensor<999xf32> }"""


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        (["compile", TINY_CNN, "--target=tpu", "-o", "out/a"], ["a"]),
        (["compile", TINY_CNN, "-o", "out/a"], ["a"]),
        (["run", "model", "--output-dir=out"], ["output_0.npy", "output_1.npy"]),
        (["profile", TINY_CNN, "--target=tpu", "-o", "out/a", "--trace=out/b"], ["a", "b"]),
        (["profile", TINY_CNN, "--target=tpu", "--trace=out/b"], ["b"]),
        (["inspect", "model", "--target=tpu", "--dump-ir=out"], []),
    ],
)
def test_a_full_disk(modelc, arguments, files):
    modelc.write(TWO_OUTPUTS)
    out = modelc.folder / "out"
    out.mkdir()
    for name in files:
        (out / name).write_text("old")
    if not files:
        modelc(*arguments)
    before = contents_of(out)
    done = modelc.limited("--fsize=200", *arguments)
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert contents_of(out) == before


def test_a_full_standard_output():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [MODELC, "run", TINY_CNN], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert done.returncode == 1
    assert b"cannot write to standard output" in done.stderr


def is_writing_in(process, folder):
    with contextlib.suppress(OSError):  # It closes files while they are listed.
        return any(
            file.readlink().is_relative_to(folder)
            for file in Path(f"/proc/{process.pid}/fd").iterdir()
        )
    return False


def test_a_kill(modelc):
    size = 1 << 26
    model = modelc.write(oversized.made("iota dim = 0", f"tensor<{size}xi8>"))
    out = modelc.folder.resolve() / "out"
    out.mkdir()
    # On a busy machine it may finish before it is seen writing. The new file must then be whole.
    for _ in range(20):
        (out / "output_0.npy").write_text("old")
        with subprocess.Popen(
            [MODELC, "run", model, "--output-dir=out"], cwd=modelc.folder
        ) as process:
            while process.poll() is None and not is_writing_in(process, out):
                pass
            process.kill()
        if (out / "output_0.npy").stat().st_size != size + 128:
            break
    assert process.returncode == -signal.SIGKILL
    assert (out / "output_0.npy").read_text() == "old"


def test_a_replaced_file_keeps_its_permissions_and_its_links(modelc):
    real = modelc.folder / ("x" * 255)
    real.touch(0o600)
    (modelc.folder / "link").symlink_to(real)
    modelc("compile", TINY_CNN, "-o", "link")
    modelc("run", real)
    assert real.stat().st_mode & 0o777 == 0o600
    assert len(list(modelc.folder.iterdir())) == 2


def test_a_dangling_link_is_written_through(modelc):
    (modelc.folder / "links").mkdir()
    (modelc.folder / "links/first").symlink_to("second")
    (modelc.folder / "links/second").symlink_to("../real")
    done = modelc("compile", TINY_CNN, "-o", "links/first", "--header", "real", status=2)
    assert "the same file" in done.stderr
    modelc("compile", TINY_CNN, "-o", "links/first")
    assert all(path.is_symlink() for path in (modelc.folder / "links").iterdir())
    modelc("run", "real")


@pytest.mark.parametrize("target", ["link", "missing/real"])
def test_a_link_that_leads_nowhere_stays(modelc, target):
    (modelc.folder / "link").symlink_to(target)
    assert "cannot write it" in modelc("compile", TINY_CNN, "-o", "link", status=1).stderr
    assert (modelc.folder / "link").readlink() == Path(target)


@pytest.mark.parametrize(
    ("arguments", "what"),
    [
        ("compile model.onnx -o w", "the model's weights"),
        ("compile model.onnx -o unused", "the model's weights"),
        ("compile model.onnx -o soft", "the model's weights"),
        ("compile model.onnx -o hard", "the model's weights"),
        ("compile model.onnx -o lib.a --header w", "the model's weights"),
        ("profile model.onnx --trace w", "the model's weights"),
        ("run model.onnx --input output_0.npy --output-dir .", "an input"),
        ("inspect 0-imported.mlir --dump-ir .", "the model"),
    ],
)
def test_no_file_that_was_read_is_written_over(modelc, arguments, what):
    graph = "(float[999] x) => (float[999] y) { y = Mul(x, w) }"
    model = parse(graph, w=normal(999), unused=normal(999))
    path = modelc.folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False)
    (modelc.folder / "soft").symlink_to("w")
    (modelc.folder / "hard").hardlink_to(modelc.folder / "w")
    np.save(modelc.folder / "output_0.npy", normal(999))
    modelc.write(TWO_OUTPUTS, "0-imported.mlir")
    before = contents_of(modelc.folder)
    assert modelc(*arguments.split(), status=2).stderr.endswith(f"would overwrite {what}\n")
    assert contents_of(modelc.folder) == before
