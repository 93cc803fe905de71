"""Embedding tables as a text proto, through the command."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import TARGETS

EXAMPLE = Path("examples/tables.textproto").absolute()
SMALL = """# One table.
optimizer { sgd {} learning_rate: 0.5 }
table { name: "t" vocabulary_size: ROWS width: 4 combiner: SUM }
feature { name: "f" table: "t" }
"""


def small(modelc, rows=5, width=4):
    return modelc.write(SMALL.replace("ROWS", str(rows)).replace("width: 4", f"width: {width}"))


@pytest.mark.parametrize("target", TARGETS)
def test_inputs_pick_the_lookup_or_the_update(modelc, target):
    def run(status=0, **more):
        inputs = {"step": np.int32(3), "t": table, "ids/f": np.int64([[1, 1], [4, -1]])}
        np.savez(modelc.folder / "in.npz", **inputs | {f"{k}/f": v for k, v in more.items()})
        flags = "--input=in.npz", "--output-dir=out", *TARGETS[target]
        return modelc("run", small(modelc), *flags, status=status).stderr

    table = np.arange(20, dtype=np.float32).reshape(5, 4)
    run()
    np.testing.assert_array_equal(modelc.outputs()[2], [2 * table[1], table[4]])
    run(gradients=np.float32([[1] * 4, [6] * 4]))
    step, updated, _ = modelc.outputs()
    assert step == 4
    np.testing.assert_array_equal(updated, table - np.float32([[0], [1], [0], [0], [3]]))
    wide, slopes = np.int64([[0, 2**32 + 1]]), np.ones((1, 4), np.float32)
    assert "table 't' has 5 rows" in run(status=1, ids=wide)
    assert "table 't' has 5 rows" in run(status=1, ids=wide, gradients=slopes)
    assert "does not fit i64" in run(status=1, ids=np.uint64([[0, 2**63 + 1]]))
    run(ids=np.int64([[0, 1 - 2**32]]))
    np.testing.assert_array_equal(modelc.outputs()[2], table[:1])


def test_the_example_has_a_fused_lookup_and_agrees_with_the_interpreter(modelc):
    modelc("check", EXAMPLE)
    modelc("compile", EXAMPLE, "-o", "tables.mcx")
    report = json.loads(modelc("inspect", "tables.mcx", "--variant=lookup", "--json").stdout)
    kernels = [report["kernels"][step["kernel"]] for step in report["steps"] if "kernel" in step]
    assert sum("gather" in kernel["ops"] for kernel in kernels) == 3
    assert report["arena_bytes"] < 16384


def test_a_list_of_batch_sizes_gives_each_its_programs(modelc):
    flags = "--dim=batch=1,8", "--dim=f_ids=2", "--json"
    variants = json.loads(modelc("inspect", small(modelc), *flags).stdout)["variants"]
    assert [variant["variant"] for variant in variants] == [
        *(f"{program},batch={size}" for size in (1, 8) for program in ("lookup", "update")),
        "initialise",
    ]
    assert "--dim batch=N" in modelc("inspect", small(modelc), status=1).stderr


@pytest.mark.parametrize("program", ["lookup", "update"])
def test_the_tpu_is_charged_for_the_rows_and_not_for_the_table(modelc, program):
    """Neither table fits VMEM, into which a small one is moved whole."""

    def cycles(rows, batch):
        flags = "--target=tpu", f"--dim=batch={batch}", "--dim=f_ids=4"
        modelc("compile", small(modelc, rows, width=64), *flags, "-o", "tables.mcx")
        report = modelc("bench", "tables.mcx", f"--variant={program}", "--json").stdout
        return json.loads(report)["simulated_cycles"]

    assert cycles(10_000_000, 64) < 1.1 * cycles(1_000_000, 64)
    assert cycles(1_000_000, 4096) > 10 * cycles(1_000_000, 64)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("width: 4", "width: -4", "table 't': width must be from 1"),
        ("width: 4", "wide: 4", 'line 3: Message type "modelc.embedding.Table" has no field'),
        ('table: "t"', 'table: "u"', "feature 'f': there is no table 'u'"),
        ('name: "t"', 'name: "step"', "there is no table 't'"),
        ("optimizer", "optimiser", 'no field named "optimiser"'),
        ("sgd {}", "", "table 't': it needs an optimizer"),
        ("sgd {}", 'custom { function: "module {" }', "the update function of table 't': line 1"),
        ("feature {", 'table { name: "t" } feature {', "table 't': the name is taken"),
    ],
)
def test_a_bad_configuration_is_reported(modelc, old, new, message):
    path = modelc.write(SMALL.replace("ROWS", "5").replace(old, new))
    assert message in modelc("inspect", path, "--dim=batch=1", "--dim=f_ids=1", status=1).stderr


def test_a_byte_order_mark_and_crlf_change_nothing(modelc):
    text = EXAMPLE.read_bytes()
    saved = modelc.write(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    reports = [json.loads(modelc("inspect", path, "--json").stdout) for path in (saved, EXAMPLE)]
    assert reports[0]["variants"] == reports[1]["variants"]
