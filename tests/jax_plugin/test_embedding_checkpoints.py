"""Checkpoints of embedding tables, and the recommender that resumes from them."""

import itertools
import re
import signal
from pathlib import Path

import jax
import jax.numpy as jnp
import modelc
import numpy as np
import pytest
import safetensors.numpy
from jax.sharding import Mesh
from modelc import embedding as e
from platforms import TARGETS, normal, open_device, open_devices, python

DLRM = Path("examples/training/run_dlrm.py").absolute()
STORED = Path("tests/jax_plugin/testdata/tables_v1.safetensors").absolute()
STORED_V2 = STORED.with_name("tables_v2.safetensors")
# Runs a script, and is killed when half of its third checkpoint is on the disk.
KILLED_WHILE_SAVING = """
import os, runpy, signal, sys
import safetensors.numpy

save, paths = safetensors.numpy.save_file, []

def save_and_die(tensors, path, metadata):
    save(tensors, path, metadata)
    paths.append(path)
    if len(paths) == 3:
        os.truncate(path, os.path.getsize(path) // 2)
        os.kill(os.getpid(), signal.SIGKILL)

safetensors.numpy.save_file = save_and_die
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(open_device("cpu")):
        yield


def mesh_of(count):
    return Mesh(open_devices("cpu", 8)[:count], ["x"]) if count else None


def tables_with(optimizer, rows=3, mesh=None):
    return e.Embeddings({"f": e.Feature(e.Table("t", rows, 2))}, optimizer, mesh)


def test_a_checkpoint_gives_back_every_bit(tmp_path):
    tables = tables_with(e.Adam())
    state = tables.update(tables.initialise(), {"f": np.int32([1])}, {"f": np.ones((1, 2))})
    extra = {
        "layers": [jnp.arange(3, dtype=jnp.bfloat16), jnp.ones((2, 3)).T],
        "count": jnp.int32(4),
    }
    path = tmp_path / "é tables"
    e.save(path, state, extra)
    restored = e.restore(path, tables, jax.eval_shape(lambda: extra))
    jax.tree.map(np.testing.assert_array_equal, restored, (state, extra))
    assert e.restore(path, tables)[0].step == 1
    assert list(tmp_path.iterdir()) == [path]
    path.chmod(0o640)
    e.save(path, state)
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_checkpoint_restores_on_any_number_of_devices(tmp_path):
    """Neither 2 nor 3 divides the rows, and 8 devices are more than there are rows."""
    ids, gradients = {"f": np.arange(24, dtype=np.int32) % 5}, {"f": normal(24, 2)}
    alone = tables_with(e.Adam(), 5)
    expected, path = alone.initialise(), tmp_path / "tables"
    e.save(path, expected, {"bias": np.float32([1, 2])})
    for count in (3, 8, 2):
        tables = tables_with(e.Adam(), 5, mesh_of(count))
        with jax.default_device(None):
            state, extra = e.restore(path, tables, {"bias": np.zeros(2, np.float32)})
            assert len(state.tensors["t"].devices()) == len(extra["bias"].devices()) == count
            e.save(path, tables.update(state, ids, gradients), extra)
        expected = alone.update(expected, ids, gradients)
    restored = e.restore(path, alone, {"bias": np.zeros(2, np.float32)})
    jax.tree.map(np.testing.assert_array_equal, restored, (expected, {"bias": np.float32([1, 2])}))


def stored_extra():
    """What the stored file of version 2 holds."""
    return {
        "bias": np.float32([-1, 1]),
        "examples": 5_000_000_000,
        "key": jax.random.key(7),
        "phase": np.complex128([1 + 0.1j]),
    }


@pytest.mark.parametrize("devices", [0, 2])
@pytest.mark.parametrize("path", [STORED, STORED_V2], ids=["version 1", "version 2"])
def test_a_stored_checkpoint_opens(path, devices):
    tables = tables_with(e.Adagrad(), mesh=mesh_of(devices))
    state, extra = e.restore(path, tables, {"bias": np.zeros(2, np.float32)})
    assert state.step == 12
    assert state.tensors["t"].tolist()[:3] == [[0, 1], [2, 3], [4, 5]]
    assert state.tensors["t/accumulator"].tolist()[:3] == [[0.5, 0.5]] * 3
    assert extra["bias"].tolist() == [-1, 1]


def test_the_stored_checkpoint_of_version_2_has_its_other_leaves():
    _, extra = e.restore(STORED_V2, tables_with(e.Adagrad()), stored_extra())
    assert extra == {**stored_extra(), "bias": extra["bias"]}


def test_wide_values_in_a_checkpoint_of_version_1_come_back_whole(tmp_path):
    wide = {"/['count']": np.array(5_000_000_000), "/['times']": np.array([0.1])}
    tensors = safetensors.numpy.load_file(STORED) | wide
    metadata = {"format": "modelc.embedding", "version": "1"}
    safetensors.numpy.save_file(tensors, tmp_path / "old", metadata)
    like = {"count": 0, "times": np.zeros(1)}
    _, extra = e.restore(tmp_path / "old", tables_with(e.Adagrad()), like)
    assert (extra["count"], extra["times"].tolist()) == (5_000_000_000, [0.1])


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("devices", [0, 2])
def test_extra_comes_back_whole(tmp_path, devices, x64):
    numbers = [5_000_000_000, -(2**63), 2**64 - 1, 0.1, 1e300, 0.1j, True]
    arrays = [
        np.int64([5_000_000_000, -1]),
        np.uint64(2**64 - 1),
        np.float64(0.1),
        np.array([[0.1, 1e300], [2, 3]]).T,
        np.zeros((0, 2)),
        np.complex128([0.1 + 2j]),
        np.complex64(1j),
        np.array(1.5, jnp.bfloat16),
    ]
    keys = [jax.random.key(1), jax.random.split(jax.random.key(2, impl="rbg"), 3)]
    tables, path = tables_with(e.SGD(), mesh=mesh_of(devices)), tmp_path / "tables"
    like = [type(n)() for n in numbers], arrays, jax.eval_shape(lambda: keys)
    with jax.default_device(None), jax.enable_x64(x64):
        state, extra = e.State(np.int32(0), {"t": normal(3, 2)}), (numbers, arrays, keys)
        for _ in range(2):  # What was restored can be saved again.
            e.save(path, state, extra)
            state, extra = e.restore(path, tables, like)
    assert list(map(repr, extra[0])) == list(map(repr, numbers))
    for got, wanted in zip(extra[1], arrays, strict=True):
        np.testing.assert_array_equal(np.asarray(got), wanted, strict=True)
    for got, wanted in zip(extra[2], keys, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(jax.random.key_data(got), jax.random.key_data(wanted))
        assert len(got.devices()) == (devices or 1)


def test_a_leaf_is_never_converted_to_fit(tmp_path):
    tables, path = tables_with(e.SGD()), tmp_path / "tables"
    e.save(path, tables.initialise(), [np.int64(2**40), jax.random.key(0), jnp.int32(3)])
    assert e.restore(path, tables, [0, None, 0])[1] == [2**40, None, 3]
    for like in [jnp.int32(0)], [0.0], [None, jax.random.PRNGKey(0)], [None, 0]:
        with pytest.raises(modelc.InputError, match="in the checkpoint, but must be"):
            e.restore(path, tables, like)


@pytest.mark.parametrize("leaf", [2**64, "text", object(), np.datetime64("2020-01-01")])
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path, leaf):
    (path := tmp_path / "tables").write_text("old")
    with pytest.raises(modelc.InputError, match=re.escape("cannot save '/['odd']'")):
        e.save(path, tables_with(e.SGD()).initialise(), {"odd": leaf})
    assert path.read_text() == "old"


@pytest.mark.parametrize("devices", [0, 3])
def test_a_zeroed_block_is_noticed(tmp_path, devices):
    """The table is read in several pieces, whose ends are not those of the shards."""
    rows, path = 5_000_000, tmp_path / "tables"
    table = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
    tables = tables_with(e.SGD(), rows, mesh_of(devices))
    e.save(path, e.State(np.int32(0), {"t": table}))
    assert np.array_equal(np.asarray(e.restore(path, tables)[0].tensors["t"])[:rows], table)
    with path.open("r+b") as file:
        file.seek(table.nbytes // 2)
        file.write(bytes(1 << 16))
    with pytest.raises(modelc.ArtifactError, match="damaged: 't' does not match its checksum"):
        e.restore(path, tables)


def test_damage_to_any_byte_is_noticed(tmp_path):
    """Also in the header, and in a leaf that is not asked for. 3 turns the version into 1."""
    tables, whole, path = tables_with(e.Adagrad()), STORED_V2.read_bytes(), tmp_path / "tables"
    for at, flipped in itertools.product(range(len(whole)), (1, 3, 15)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ flipped]) + whole[at + 1 :])
        with pytest.raises(modelc.ArtifactError):
            e.restore(path, tables)


def test_files_that_do_not_fit_are_refused(tmp_path):
    def refused(error, message, tables=None):
        with pytest.raises(error, match=re.escape(message)):
            e.restore(path, tables or tables_with(e.Adagrad()))

    path = tmp_path / "tables"
    refused(modelc.FileError, "cannot read it")
    path.write_bytes(STORED.read_bytes())
    refused(
        modelc.InputError, "'t' is float32[3, 2] in the checkpoint", tables_with(e.Adagrad(), 4)
    )
    refused(modelc.InputError, "has 't/accumulator', which the tables lack", tables_with(e.SGD()))
    refused(modelc.InputError, "has no 't/linear'", tables_with(e.Ftrl()))
    path.write_bytes(STORED.read_bytes()[:-1])
    refused(modelc.ArtifactError, "damaged")
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    refused(modelc.ArtifactError, "git lfs pull")
    tensors = safetensors.numpy.load_file(STORED)
    safetensors.numpy.save_file(tensors, path)
    refused(modelc.ArtifactError, "not a checkpoint of embedding tables")
    safetensors.numpy.save_file(tensors, path, {"format": "modelc.embedding", "version": "3"})
    refused(modelc.ArtifactError, "upgrade modelc")
    with pytest.raises(modelc.FileError, match="cannot write it"):
        e.save(tmp_path / "missing/tables", tables_with(e.SGD()).initialise())


def test_the_recommender_learns():
    losses = re.findall(r"loss (\S+)", python(DLRM).stdout)
    assert float(losses[-1]) < 0.5 < float(losses[0])


@pytest.mark.parametrize(("target", "ranks"), [*((target, 1) for target in TARGETS), ("cpu", 2)])
def test_training_that_was_killed_while_saving_resumes_to_the_same_bits(tmp_path, target, ranks):
    def train(name, *before, status=0):
        flags = "--steps=8", "--every=2", "--batch=16", "--checkpoint", tmp_path / name
        return python(
            *before, DLRM, *flags, status=status, ranks=ranks, MODELC_TARGET=target
        ).stdout

    train("whole")
    killed = -signal.SIGKILL if ranks == 1 else 128 + signal.SIGKILL
    assert train("killed", "-c", KILLED_WHILE_SAVING, status=killed).count("step") == 2
    assert train("killed").startswith("step 6:")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed", "whole"]
    whole, resumed = (safetensors.numpy.load_file(tmp_path / name) for name in ("whole", "killed"))
    jax.tree.map(np.testing.assert_array_equal, resumed, whole)
