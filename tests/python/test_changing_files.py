"""Files that change under a loaded model or during a compile, and saving over a model's own."""

import shutil

import modelc
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from programs import normal, parse, run_script

SIZE = 100_000
X = np.ones(SIZE, np.float32)


def scaled(seed):
    graph = f"(float[{SIZE}] x) => (float[{SIZE}] y) {{ y = Mul(x, w) }}"
    return parse(graph, w=normal(SIZE, seed=seed))


@pytest.fixture
def external(tmp_path):
    onnx.save(scaled(0), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("door", [modelc.load, modelc.compile])
def test_a_model_does_not_follow_its_artifact(tmp_path, where, door):
    path, other = tmp_path / "model.mcx", tmp_path / "other.mcx"
    modelc.compile(scaled(0), **where).save(path)
    modelc.compile(scaled(1), **where).save(other)
    model = door(path, emulate=where["emulate"])
    shutil.copyfile(other, path)
    assert_array_equal(model(X)[0], normal(SIZE))
    path.write_bytes(b"")
    assert_array_equal(model(X)[0], normal(SIZE))


# The first dump of IR shows that the model is imported, and its weights not yet copied.
CHANGE_DURING_A_COMPILE = """
    import os, threading, time, modelc, numpy as np, onnx
    from pathlib import Path
    from programs import normal, parse
    os.chdir("{folder}")
    layers = " ".join(f"x{{i + 1}} = MatMul(x{{i}}, w{{i}})" for i in range(4))
    weights = {{f"w{{i}}": normal(40 + i, 41 + i) for i in range(4)}}
    model = parse(f"(float[7, 40] x0) => (float[7, 44] x4) {{{{ {{layers}} }}}}", **weights)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")
    original, x = Path("weights").read_bytes(), normal(7, 40)
    (wanted,) = modelc.compile("model.onnx")(x)

    def change():
        while not Path("ir/0-imported.mlir").exists():
            time.sleep(0.001)
        Path("weights").write_bytes({contents})

    # On a busy machine the compile may end before the change. Its result must then be right.
    for _ in range(20):
        Path("weights").write_bytes(original)
        Path("ir/0-imported.mlir").unlink(missing_ok=True)
        changer = threading.Thread(target=change)
        changer.start()
        try:
            assert (modelc.compile("model.onnx", dump_ir="ir")(x)[0] == wanted).all()
        except modelc.FileError as error:
            print(error)
            break
        finally:
            changer.join()
"""


@pytest.mark.parametrize("contents", ["b''", "bytes(len(original))"])
def test_weights_that_change_during_a_compile_fail_it(tmp_path, contents):
    printed = run_script(CHANGE_DURING_A_COMPILE.format(folder=tmp_path, contents=contents))
    assert "weights: it changed while it was being read" in printed


@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_a_models_own_files_are_not_written_over(external, monkeypatch, name):
    path = external.with_name(name)
    before = path.read_bytes()
    monkeypatch.chdir(external.parent)
    models = [modelc.compile("model.onnx") for _ in ("compiled", "from the cache")]
    monkeypatch.chdir("/")
    for model in models:
        with pytest.raises(modelc.UsageError, match="would overwrite the model"):
            model.save(path)
        with pytest.raises(modelc.UsageError, match="would overwrite the model"):
            model.profile(report=path)
    assert path.read_bytes() == before


def test_an_artifact_may_be_saved_where_it_came_from(tmp_path):
    path = tmp_path / "model.mcx"
    modelc.compile(scaled(0)).save(path)
    modelc.load(path).save(path)
    assert_array_equal(modelc.load(path)(X)[0], normal(SIZE))
