"""The commands, their flags, and what they do with bad input."""

import json
import struct
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import TINY_CNN, UNSUPPORTED, assert_close, normal, parse, reference

IMAGE = normal(1, 3, 32, 32)
SUBTRACT = parse("(float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { y = Sub (a, b) }")
A, B = normal(2, 3), normal(2, 3, scale=5)


def test_an_artifact_gives_the_same_in_the_tool_and_in_c(modelc):
    modelc("compile", TINY_CNN, "-o", "tiny.mcx")
    outputs = modelc.run("tiny.mcx", [IMAGE])
    assert_close(outputs, reference(onnx.load(TINY_CNN), [IMAGE]))
    IMAGE.tofile(modelc.folder / "in.bin")
    example = Path("examples/run_model").absolute()
    subprocess.run([example, "tiny.mcx", "in.bin", "out.bin"], cwd=modelc.folder, check=True)
    assert (modelc.folder / "out.bin").read_bytes() == outputs[0].tobytes()


def test_the_training_example_finds_its_answer():
    printed = subprocess.check_output(
        ["examples/train_linear", "examples/linear_step.mcx"], text=True
    )
    assert "weights: 1.00 2.00 3.00 4.00" in printed


@pytest.mark.parametrize("path", ["examples/run_model", "libmodelc_runtime.so"])
def test_the_runtime_holds_no_compiler(path):
    contents = Path(path).read_bytes()
    assert len(contents) < 2_000_000  # With the TPU simulator and the PTX emulator.
    assert b"libLLVM" not in contents
    assert b"mlir" not in contents


def test_compiling_is_reproducible(modelc, monkeypatch):
    monkeypatch.delenv("MODELC_KERNEL_CACHE", raising=False)
    modelc("compile", TINY_CNN, "-o", "a.mcx")
    modelc("compile", TINY_CNN, "-o", "b.mcx", "--dump-ir", "ir")
    assert (modelc.folder / "a.mcx").read_bytes() == (modelc.folder / "b.mcx").read_bytes()
    assert 'loc("relu")' in (modelc.folder / "ir/0-imported.mlir").read_text()
    assert any("vfmadd" in path.read_text() for path in modelc.folder.glob("ir/*.s"))


def test_code_for_another_cpu_runs_or_is_refused(modelc):
    modelc("compile", TINY_CNN, "--arch", "x86-64-v4", "-o", "wide.mcx", "--dump-ir", "ir")
    assert any("%zmm" in path.read_text() for path in modelc.folder.glob("ir/*.s"))
    if "avx512vl" in Path("/proc/cpuinfo").read_text():
        assert_close(modelc.run("wide.mcx", [IMAGE]), reference(onnx.load(TINY_CNN), [IMAGE]))
    else:
        assert "--arch x86-64-v3" in modelc("run", "wide.mcx", status=UNSUPPORTED).stderr


def test_code_for_another_architecture_is_compiled_and_inspected_but_not_run(modelc):
    modelc("compile", TINY_CNN, "--arch", "aarch64", "-o", "arm.mcx")
    assert "aarch64" in modelc("inspect", "arm.mcx").stdout
    for arguments in (["arm.mcx"], [TINY_CNN, "--arch", "aarch64"]):
        refused = modelc("run", *arguments, status=UNSUPPORTED)
        assert "the code is for aarch64, but this CPU is x86-64" in refused.stderr


def test_reports(modelc):
    run = modelc("run", TINY_CNN)
    assert "probabilities: f32[1x10]" in run.stdout
    assert "random" in run.stderr
    bench = json.loads(modelc("bench", TINY_CNN, "--runs", 5, "--json").stdout)
    assert bench.keys() >= {"median_ms", "p90_ms", "p99_ms", "compile_s", "arena_bytes"}
    assert bench["runs"] == 5
    assert "conv_" in modelc("profile", TINY_CNN, "--runs", 2).stdout
    assert "stored because a contraction reads it" in modelc("inspect", TINY_CNN).stdout
    report = json.loads(modelc("inspect", TINY_CNN, "--json").stdout)
    assert report["inputs"] == [{"name": "image", "dtype": "f32", "shape": [1, 3, 32, 32]}]


def test_check_names_the_first_op_that_differs(modelc):
    graph = """(float[3] x) => (float[] y) {
        same = Neg (x)
        cancelling = ReduceSum (same)
        later = Neg (cancelling)
        y = Abs (later)
    }"""
    flags = modelc.input_flags([np.float32([1e9, -1e9, 1])])
    error = modelc("check", modelc.save(parse(graph)), *flags, status=1).stderr
    assert "reduce, at node 'cancelling'" in error


def write_safetensors(path, **arrays):
    header, data = {}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.mark.parametrize(
    "inputs",
    [
        ["a.npy", "b.npy"],
        ["b=b.npy", "a.npy"],
        ["a.pb", "fortran.npy"],
        ["a=named.npz", "big_endian.npy"],
        ["named.npz"],
        ["unnamed.npz"],
        ["both.safetensors"],
    ],
)
def test_input_files(modelc, inputs):
    folder = modelc.folder
    np.save(folder / "a.npy", A)
    np.save(folder / "b.npy", B)
    np.save(folder / "fortran.npy", np.asfortranarray(B))
    np.save(folder / "big_endian.npy", B.astype(">f4"))
    np.savez_compressed(folder / "named.npz", b=B, a=A)
    np.savez(folder / "unnamed.npz", A, B)
    onnx.save_tensor(onnx.numpy_helper.from_array(A), folder / "a.pb")
    write_safetensors(folder / "both.safetensors", b=B, a=A)
    modelc(
        "run", modelc.save(SUBTRACT), *(f"--input={name}" for name in inputs), "--output-dir=out"
    )
    assert_close(modelc.outputs(), [A - B])


@pytest.mark.parametrize("flags", [["--dim", "n=5"], ["--shape", "b=5x3"]])
def test_flags_fix_open_sizes(modelc, flags):
    assert "y: f32[5x3]" in modelc("run", modelc.save(SUBTRACT), *flags).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run absent.onnx", 1, "absent.onnx: cannot"),
        ("run empty", 1, "empty: the file is empty"),
        ("run cut.onnx", 1, "cut.onnx: this ONNX model is cut short"),
        ("run cut.mcx", 1, "cut.mcx: "),
        ("run a.npy", 1, "a.npy: this is not a model"),
        ("run model.onnx", 1, "give --dim n=N"),
        ("run model.onnx --dim m=1", 1, "the named dimensions are n"),
        ("run model.onnx --shape a=2x4", 1, "input 'a' is f32[n x 3], but --shape gives f32[2x4]"),
        ("run model.onnx --input a.npy", 1, "input 'b' is f32[2x3], but no --input gives it"),
        ("run model.onnx --input c=a.npy", 1, "the inputs are a, b"),
        (
            "run model.onnx --input a.npy --input long.npy",
            1,
            "with n = 2, but long.npy gives f32[4x3]",
        ),
        ("run model.onnx --input cut.npy", 1, "cut.npy: this .npy file is cut short"),
        (
            "run model.mcx --input long.npy --input a.npy",
            1,
            "is f32[2x3], but long.npy gives f32[4x3]",
        ),
        ("run model.mcx --dim n=3", 2, "compiled already"),
        ("run model.mcx --target tpu", 2, "compiled already with --target cpu"),
        ("run model.mcx --precision bf16", 2, "compiled already with --precision f32"),
        ("run model.onnx --thread 2", 2, "did you mean --threads?"),
        ("run model.onnx --threads 0", 2, "--threads"),
        ("run model.onnx --arch pentium", 2, "x86-64-v3"),
        ("run", 2, "needs a model"),
        ("launch model.onnx", 2, "no command 'launch'"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(modelc, arguments, status, message):
    folder = modelc.folder
    modelc("compile", modelc.save(SUBTRACT), "--dim", "n=2", "-o", "model.mcx")
    np.save(folder / "a.npy", A)
    np.save(folder / "long.npy", normal(4, 3))
    (folder / "empty").touch()
    for whole in (TINY_CNN, folder / "model.mcx", folder / "a.npy"):
        (folder / "cut").with_suffix(whole.suffix).write_bytes(whole.read_bytes()[:-20])
    before = set(folder.iterdir())
    error = modelc(*arguments.split(), "--output-dir", "out", status=status).stderr
    assert message in error
    assert error.count("\n") == 1
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("compiled", "agreeing", "contradicting"),
    [
        ("", "--target=cpu --precision=f32", "--target=tpu --precision=bf16"),
        ("--target=tpu", "--target=tpu --precision=bf16", "--target=cpu --precision=f32"),
        ("--target=tpu --precision=f32", "--precision=f32", "--precision=bf16"),
    ],
)
def test_flags_must_agree_with_an_artifact(modelc, compiled, agreeing, contradicting):
    modelc("compile", TINY_CNN, *compiled.split(), "-o", "tiny.mcx")
    printed = modelc("run", "tiny.mcx").stdout
    for flag in agreeing.split():
        assert modelc("run", "tiny.mcx", flag).stdout == printed
    for flag in contradicting.split():
        assert "compiled already with" in modelc("run", "tiny.mcx", flag, status=2).stderr


def test_a_failed_compile_keeps_the_old_artifact(modelc):
    (modelc.folder / "out.mcx").write_text("old")
    modelc("compile", modelc.save(SUBTRACT), "--dim=absent=1", "-o", "out.mcx", status=1)
    assert (modelc.folder / "out.mcx").read_text() == "old"


def test_lists_every_unsupported_operator(modelc):
    graph = (
        "(float[n] x) => (float[] y) { a = custom.Foo (x) b = custom.Foo (a) y = custom.Bar (b) }"
    )
    error = modelc("run", modelc.save(parse(graph)), status=UNSUPPORTED).stderr
    assert "custom.Foo, at node 'a' and 1 more" in error
    assert "custom.Bar, at node 'y'" in error


def test_refuses_an_attribute_that_it_does_not_know(modelc):
    model = parse("(float[2] x) => (float[2] y) { y = Relu <slope = 1> (x) }")
    assert "'slope'" in modelc("run", modelc.save(model), status=UNSUPPORTED).stderr


def test_a_bad_graph_names_its_node(modelc):
    model = parse("(float[2] a, float[3] b) => (float[] sum) { sum = Add (a, b) }")
    assert "node 'sum': shapes [2] and [3]" in modelc("run", modelc.save(model), status=1).stderr


def test_an_index_out_of_range_fails_the_run(modelc):
    model = parse("(int64[2] i) => (float[] y) { y = Gather (table, i) }", table=normal(4))
    error = modelc("run", modelc.save(model), *modelc.input_flags([[1, 4]]), status=1).stderr
    assert "node 'y': an index is out of range" in error


def test_a_value_that_decides_a_rank_is_asked_for(modelc):
    model = parse("(float[2, 1] x, int64[1] axes) => (float[] y) { y = Squeeze (x, axes) }")
    error = modelc("run", modelc.save(model), status=1).stderr
    assert "'axes' decides a shape: give it with --input" in error


def test_a_value_that_decides_a_shape_is_checked(modelc):
    model = modelc.save(
        parse("(float[2, 3] x, int64[2] to) => (float[] y) { y = Reshape (x, to) }")
    )
    modelc("compile", model, *modelc.input_flags([A, [3, 2]]), "-o", "model.mcx")
    assert modelc.run("model.mcx", [B, [3, 2]])[0].shape == (3, 2)
    assert (
        "differs" in modelc("run", "model.mcx", *modelc.input_flags([A, [6, 1]]), status=1).stderr
    )


@pytest.mark.parametrize(
    "command", ["compile", "run", "bench", "profile", "sweep", "check", "inspect"]
)
def test_help(modelc, command):
    assert command in modelc("--help").stdout
    assert f"Example:\n  modelc {command} " in modelc(command, "--help").stdout


def test_version(modelc):
    version = tomllib.loads(Path("pyproject.toml").read_text())["project"]["version"]
    assert modelc("--version").stdout == f"modelc {version}\n"


def test_compiling_needs_no_temporary_folder(modelc, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(modelc.folder / "missing"))
    assert "f32[1x10]" in modelc("run", TINY_CNN).stdout


@pytest.mark.parametrize("target", ["cpu", "cuda", "tpu"])
def test_a_compile_that_runs_out_of_memory_says_so(modelc, target):
    for megabytes in range(256, 0, -16):
        flags = f"--target={target}", "-o", "out"
        done = modelc.limited(f"--as={megabytes << 20}", "compile", TINY_CNN, *flags)
        if done.returncode != 0:
            break
    assert (done.returncode, done.stderr) == (1, "modelc: out of memory\n")


def test_an_output_whose_size_depends_on_data_is_shown_without_its_shape(modelc):
    path = modelc.save(parse("(float[2, 3] x) => (int64[] y) { y = NonZero (x) }"))
    flags = modelc.input_flags([np.float32([[0, 1, 0], [0, 0, 5]])])
    assert modelc("run", path, *flags).stdout == "y: i64[2x2] = [0, 1, 1, 2]\n"
    assert modelc("check", path, *flags).stdout.count("matches") == 1
    assert "y: at most i64[2x6]" in modelc("inspect", path).stdout
    (output,) = json.loads(modelc("inspect", path, "--json").stdout)["outputs"]
    assert output["bounded"]
