"""Programs for several devices through the command: in one process, under mpirun and as a slice."""

import json
import subprocess
from pathlib import Path

import collectives
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xla
from collectives import GLOBAL, Case, module, op_text
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P
from mpi import mpirun
from support import MODELC, TARGETS, UNSUPPORTED, assert_close, normal

V4 = Path("backends/tpu/chips/v4.textproto").absolute()
MATRIX = "tensor<4x2xf32>"


def under_mpirun(modelc, ranks, *arguments, status=0):
    command = [*mpirun(ranks), MODELC, *arguments]
    done = subprocess.run(command, cwd=modelc.folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("target", TARGETS)
def test_every_collective_follows_the_specification(modelc, target):
    outputs = modelc.run(modelc.write(collectives.program()), collectives.INPUTS, *TARGETS[target])
    assert_close(outputs, collectives.OUTPUTS, 0, 0)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_every_collective_works_between_processes(modelc, target):
    flags = *modelc.input_flags(collectives.INPUTS), "--output-dir=out", *TARGETS[target]
    printed = under_mpirun(modelc, 4, "run", modelc.write(collectives.program()), *flags).stdout
    assert printed.count("output_0:") == 1
    assert_close(modelc.outputs(), collectives.OUTPUTS, 0, 0)


def test_ranks_bench_together_and_their_number_must_fit(modelc):
    modelc("compile", modelc.write(collectives.program(collectives.CASES[:1])), "-o", "m.mcx")
    assert json.loads(under_mpirun(modelc, 4, "bench", "m.mcx", "--json").stdout)["devices"] == 4
    error = under_mpirun(modelc, 2, "run", "m.mcx", status=1).stderr
    assert "the model is for 4 devices, but mpirun started 2 ranks" in error


def test_portable_bytecode_has_the_same_collectives(modelc):
    """StableHLO's own verifier takes no groups of unequal sizes or of none."""
    kept = [
        i for i, case in enumerate(collectives.CASES) if case.rows and "-1" not in str(case.rows)
    ]
    program = collectives.program([collectives.CASES[i] for i in kept])
    inputs = [collectives.INPUTS[i] for i in kept]
    outputs = modelc.run(modelc.write(xla.portable(program, None)), inputs)
    assert_close(outputs, [collectives.OUTPUTS[i] for i in [*kept, -2, -1]], 0, 0)


@pytest.mark.parametrize("groups", [[[2, 0], [1, 3]], [[3, 1, 2]]])
def test_a_root_that_is_known_only_at_run_time(modelc, groups):
    pair, vector = "tensor<2xi32>", "tensor<3xf32>"
    rows = f"replica_groups = dense<{groups}> : tensor<{len(groups)}x{len(groups[0])}xi64>"
    add = """({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32> })"""
    types = f"({vector}, {vector}, {pair}) -> ({vector}, {vector})"
    body = f"""
        %0, %1 = "stablehlo.collective_broadcast"(%x, %x, %roots) {{{rows}, has_dynamic_root}}
            : {types}
        %2, %3 = "stablehlo.collective_reduce"(%x, %x, %roots) {add} {{{rows}, has_dynamic_root}}
            : {types}
        %4 = "stablehlo.collective_reduce"(%x) {add} {{{rows}}} : ({vector}) -> {vector}"""
    results = {f"%{index}": vector for index in range(5)}
    program = module([f"%x: {vector}", f"%roots: {pair}"], body, results, 4, 1)
    x, expected = normal(4, 3), np.zeros((5, 4, 3), np.float32)
    for group in groups:
        expected[0, group], expected[1, group] = x[group[1]], x[group[0]]
        expected[[2, 3, 4], [group[1], group[0], group[0]]] = x[group].sum(0)
    assert_close(modelc.run(modelc.write(program), [x, np.int32([[1, 0]] * 4)]), expected)


@pytest.mark.parametrize("axes", [["z"], ["x", "x"], ["x(3)2"], ["x(1)2", "x(1)2"]])
def test_replica_groups_must_name_distinct_axes(modelc, axes):
    case = Case("all_reduce", collectives.along({"x": 4}, *axes), GLOBAL, [], combiner="add")
    error = modelc("inspect", modelc.write(collectives.program([case])), status=1).stderr
    assert "must name distinct axes" in error


def sharded(function, mesh, in_specs, out_specs, *arguments):
    shapes = [
        jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, spec))
        for x, spec in zip(arguments, in_specs, strict=True)
    ]
    on_each = jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs)
    return xla.export(on_each, *shapes)


def test_the_mesh_gives_the_devices_when_no_argument_is_sharded(modelc):
    def total(x):
        return jax.lax.psum(x, "i")

    on_each = jax.shard_map(total, mesh=AbstractMesh((3,), ("i",)), in_specs=P("i"), out_specs=P())
    x = normal(6)
    program = jax.export.export(jax.jit(on_each))(x).mlir_module_serialized
    assert_close(modelc.run(modelc.write(program), [x]), [x.reshape(3, 2).sum(0)])


@pytest.mark.parametrize("form", ["pretty", "generic", "bytecode"])
def test_an_exported_shard_map_takes_and_gives_whole_tensors(modelc, form):
    def product(a, b):
        return jax.lax.psum(a @ b, "k"), a + 1

    a, b = normal(6, 8), normal(8, 5)
    specs = (P("m", "k"), P("k")), (P("m"), P("m", "k"))
    exported = sharded(product, AbstractMesh((2, 3), ("k", "m")), *specs, a, b)
    assert_close(modelc.run(modelc.write(xla.forms_of(exported)[form]), [a, b]), [a @ b, a + 1])
    assert "f32[2x4], a shard of f32[6x8]" in modelc("inspect", "model").stdout


def test_what_needs_a_partitioner_or_the_interpreter_is_refused(modelc):
    rows = NamedSharding(AbstractMesh((2,), ("x",)), P("x"))
    exported = xla.export(jnp.sum, jax.ShapeDtypeStruct((4, 3), np.float32, sharding=rows))
    error = modelc("run", modelc.write(exported.mlir_module()), status=UNSUPPORTED).stderr
    assert "automatic partitioning" in error
    assert "jax.shard_map" in error
    path = modelc.write(collectives.program(collectives.CASES[:1]))
    assert "only programs for one device" in modelc("check", path, status=UNSUPPORTED).stderr


@pytest.mark.parametrize(
    ("op", "rows", "attributes", "message"),
    [
        ("all_reduce", [[0, 2]], "", "names a device beyond the program's 2"),
        ("all_reduce", [[0, 1], [1, 2]], GLOBAL, "needs each device once"),
        ("all_gather", [[0, -1, -1], [1, 2, 3]], f"all_gather_dim = 0, {GLOBAL}", "of one size"),
        ("reduce_scatter", [[0, 1, 2, 3]], f"scatter_dimension = 1, {GLOBAL}", "cut 2 into 4"),
        ("all_to_all", [[0, 1]], collectives.SWAP.replace("= 2", "= 4"), "as its split_count"),
        ("collective_permute", [[0, 1], [1, 1]], "", "sends to a device twice"),
    ],
)
def test_groups_that_make_no_sense_are_reported(modelc, op, rows, attributes, message):
    case = Case(op, rows, attributes, [], combiner="add" if "reduce" in op else "")
    program = module([f"%x: {MATRIX}"], f"%y = {op_text(case, '%x', MATRIX)}", {"%y": MATRIX})
    assert message in modelc("inspect", modelc.write(program), status=1).stderr


def perceptron_step(chips, width):
    def step(weights, x):
        def loss(weights):
            y = x
            for layer in range(6):
                y = jnp.tanh(y @ weights[layer])
            return jax.lax.pmean(y.mean(), "x")

        return [w - g for w, g in zip(weights, jax.grad(loss)(weights), strict=True)]

    mesh = AbstractMesh((chips,), ("x",))
    weight = jax.ShapeDtypeStruct((width, width), np.float32, sharding=NamedSharding(mesh, P()))
    x = jax.ShapeDtypeStruct((chips * 4096, width), np.float32)
    on_each = jax.shard_map(step, mesh=mesh, in_specs=(P(), P("x")), out_specs=P())
    return xla.export(on_each, [weight] * 6, x).mlir_module_serialized


def traced(modelc, program, arch):
    """The slices on the links, and those of the kernels."""
    modelc("profile", modelc.write(program), "--target=tpu", "--arch", arch, "--trace=trace.json")
    events = json.loads((modelc.folder / "trace.json").read_text())["traceEvents"]
    (links,) = [e["tid"] for e in events if e.get("args", {}).get("name") == "links"]
    slices = [event for event in events if event["ph"] == "X" and event["pid"] == 1]
    return [s for s in slices if s["tid"] == links], [s for s in slices if s["tid"] != links]


def test_small_gradients_are_summed_together_and_large_ones_beside_the_kernels(modelc):
    (together,), _ = traced(modelc, perceptron_step(8, 64), "v4")
    assert (together["name"], together["args"]["tensors"]) == ("all_reduce", 6)
    transfers, kernels = traced(modelc, perceptron_step(8, 1024), "v4")
    assert len(transfers) == 6
    first, end = transfers[0]["ts"], transfers[0]["ts"] + transfers[0]["dur"]
    assert any(k["name"].startswith("dot") and first - 1e-3 <= k["ts"] < end for k in kernels)


def test_the_links_of_the_chip_file_decide_the_time(modelc):
    def chip(*changes):
        text = V4.read_text()
        for old, new in changes:
            text = text.replace(old, new)
        return modelc.write(text, "chip.textproto")

    program = perceptron_step(8, 1024)
    slow = chip(("link_gb_per_s: 50", "link_gb_per_s: 0.5"))
    transfer = traced(modelc, program, slow)[0][0]
    # Each chip sends 7/8 of the bytes twice, over six links.
    least = 2 * 7 / 8 * transfer["args"]["bytes"] / (6 * 0.5e3)
    assert transfer["dur"] == pytest.approx(least, rel=0.01)
    alone = chip(("links: 6", ""), ("link_gb_per_s: 50", ""))
    error = modelc("bench", "model", "--target=tpu", "--arch", alone, status=1).stderr
    assert "its chip file has no links" in error
