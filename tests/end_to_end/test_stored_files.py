"""Files of every format version keep opening. Add to testdata, and never change what is there.

Each layer.vVERSION.TARGET.mcx computes y = relu(x @ W) for two rows. Version 2 also has a variant
for one row, and gives the positions in y that are not 0. In version 3, each of two devices has a
row of x, and gathers y. Version 4 pads x and W with zeros so that TMA can load them, and gives y
with that padding. Version 5 takes the rows in a counted loop, and pads them to four columns.
Version 6 takes any number of rows, and also gives the whole numbers below the largest of y.
"""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from support import TINY_CNN, assert_close

STORED = Path("tests/end_to_end/testdata").absolute()
X, W = np.float32([[1, 2, 3], [4, 0, -1]]), np.float32([[1, -1], [2, 0], [3, 1]])


def version_of(path):
    return struct.unpack_from("<Q", path.read_bytes(), 8)[0]


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("layer.*.mcx")))
def test_an_artifact_runs(modelc, name):
    _, version, target, _ = name.split(".")
    assert version == f"v{version_of(STORED / name)}"
    for x in [X, X[:1]] if version in ("v2", "v6") else [X]:
        y = np.maximum(x @ W, 0)
        expected = {"v1": [y], "v2": [y, np.array(np.nonzero(y))], "v3": [np.stack([y, y])]}
        expected["v4"] = [np.pad(y, [(0, 14), (0, 14)])]
        expected["v5"] = [np.pad(y, [(0, 0), (0, 2)])]
        expected["v6"] = [y, np.arange(y.max(), dtype=np.float32)]
        flags = ["--emulate"] if target == "cuda" else []
        assert_close(modelc.run(STORED / name, [x], *flags), expected[version])


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("layer.v[123].*.mcx")))
def test_an_artifact_from_before_schedules_has_empty_ones(modelc, name):
    kernels = json.loads(modelc("inspect", STORED / name, "--json").stdout)["kernels"]
    assert kernels
    assert all(kernel["schedule"] == {} for kernel in kernels)


@pytest.mark.parametrize(
    ("target", "kinds"),
    [
        ("cpu", {"tile_rows": int, "rows_lead": bool, "prefetch": str, "streamed_outputs": list}),
        ("cuda", {"stages": int, "overlaps_steps": bool, "units": str}),
        ("tpu", {"vector_rows": int, "double_buffers": bool, "blocks": list}),
    ],
)
def test_an_artifact_keeps_its_schedules(modelc, target, kinds):
    modelc("compile", TINY_CNN, "--target", target, "-o", "model.mcx")
    stored = json.loads(modelc("inspect", "model.mcx", "--json").stdout)["kernels"]
    fresh = json.loads(modelc("inspect", TINY_CNN, "--target", target, "--json").stdout)["kernels"]
    assert stored == fresh
    schedule = next(kernel for kernel in stored if kernel["emitter"] == "contraction")["schedule"]
    assert {name: type(schedule[name]) for name in kinds} == kinds


def test_every_version_is_stored_and_a_newer_one_is_refused(modelc):
    error = modelc("run", STORED / "future.mcx", status=1).stderr
    newest = re.search(r"version 1000, but this modelc reads up to (\d+): upgrade modelc", error)
    versions = {version_of(path) for path in STORED.glob("*.v*.mcx")}
    assert versions == set(range(1, int(newest[1]) + 1))


def test_a_chip_file_opens(modelc):
    flags = "--target=tpu", "--arch", STORED / "chip_without_links.textproto", "--json"
    bench = json.loads(modelc("bench", TINY_CNN, *flags).stdout)
    assert bench["chip"] == "v4"
    assert bench["simulated_ms"] == pytest.approx(bench["simulated_cycles"] / 1.05e6)


def test_embedding_tables_open(modelc):
    report = json.loads(modelc("inspect", STORED / "tables.v1.textproto", "--json").stdout)
    shapes = {port["name"]: port["shape"] for port in report["inputs"]}
    assert shapes["films/accumulator"] == [10, 4]
    assert shapes["weights/seen"] == [2, 3]
