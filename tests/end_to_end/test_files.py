"""Files as people have them: those that must work as a clean one does, and the wrong ones."""

import bz2
import ctypes
import gzip
import io
import lzma
import pickle
import re
import struct
import tarfile
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from oversized import F32, calls, function, of_type, safetensors
from support import TINY_CNN, UNSUPPORTED, assert_close, normal, parse

STORED = Path("tests/end_to_end/testdata").absolute()
CHIP = (STORED / "chip_without_links.textproto").read_text()
TABLES = (STORED / "tables.v1.textproto").read_text()
PROGRAM = "// Négation.\n" + function(f"%y = stablehlo.negate %x : {F32}")
X = normal(2, 3, 4)
ODD_NAMES = ["no extension", "modèle é/été 模型.txt", "-1.npy", "a=b.onnx", "x.MCX"]
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n"


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), version)
    return file.getvalue()


def with_shorter_header(contents):
    """Takes one space out of a header of version 1, which leaves the elements unaligned."""
    return contents[:8] + bytes([contents[8] - 1]) + contents[9:].replace(b" \n", b"\n", 1)


def zipped(entries, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return file.getvalue()


def zipped_as_over_2_gib(entries):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        return zipped(entries, zipfile.ZIP_DEFLATED)


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return file.getvalue()


def identity(modelc, kind):
    return modelc.write(of_type(f"tensor<{kind}>"))


def through(modelc, kind, contents, status=0):
    """Runs a file of data through a model that returns its input."""
    flags = "--input", modelc.write(contents, "data"), "--output-dir=out"
    return modelc("run", identity(modelc, kind), *flags, status=status).stderr


def assert_refused(done, name, message):
    assert done.returncode == 1, done.stderr
    assert re.fullmatch(f"modelc: .*{name}: .*{message}.*\n", done.stderr)
    assert len(done.stderr) < 300


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (PROGRAM, ["file"]),
        (TABLES, ["file"]),
        (CHIP, [TINY_CNN, "--target=tpu", "--arch=file"]),
    ],
    ids=["stablehlo", "tables", "chip"],
)
def test_text_from_windows(modelc, text, arguments, encoding):
    modelc.write(text, "file")
    clean = modelc("run", *arguments).stdout
    mark = "\ufeff" * encoding.endswith("-be")
    modelc.write((mark + text.replace("\n", "\r\n")).encode(encoding), "file")
    assert modelc("run", *arguments).stdout == clean


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_serves_for_any_file(modelc, name):
    def place(folder, contents=None):
        path = modelc.folder / folder / name
        path.parent.mkdir(parents=True)
        if contents:
            path.write_bytes(contents)
        return path

    model = parse("(float[2, 3, 4] x) => (float[] y) { y = Add (x, w) }", w=2 * X)
    source, artifact = place("a"), place("b")
    onnx.save(
        model, source, "protobuf", save_as_external_data=True, location="é w", size_threshold=0
    )
    chip, data = place("c", CHIP.encode()), place("d", npy(X))
    modelc("compile", source, "--target=tpu", "--arch", chip, "-o", artifact)
    modelc("run", artifact, "--input", data, "--output-dir", place("e"))
    assert_close([np.load(modelc.folder / "e" / name / "output_0.npy")], [3 * X])
    modelc("run", place("f", PROGRAM.encode()))
    modelc("inspect", place("g", TABLES.encode()))


SAME_DATA = {
    "version_2": npy(X, (2, 0)),
    "version_3": npy(X, (3, 0)),
    "python_2": npy(X).replace(b"(2, 3, 4), }   ", b"(2L, 3L, 4L), }"),
    "fortran_and_big_endian": npy(np.asfortranarray(X.astype(">f4"))),
    "compressed": zipped({"arr_0.npy": npy(np.asfortranarray(X))}, zipfile.ZIP_DEFLATED),
    "zip64": zipped_as_over_2_gib({"arr_0.npy": npy(X)}),
    "zipped_big_endian": zipped({"arr_0.npy": npy(X.astype(">f4"))}),
    "zipped_unaligned": zipped({"arr_0.npy": with_shorter_header(npy(X))}),
    "from_macos": zipped({"arr_0.npy": npy(X), "__MACOSX/": "", "__MACOSX/._arr_0.npy": "?"}),
    "pb": onnx.numpy_helper.from_array(X).SerializeToString(),
    "safetensors": safetensors(
        '{"input_0": {"dtype": "F32", "shape": [2, 3, 4], "data_offsets": [0, 96]}}', X.tobytes()
    ),
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_data_in_any_form(modelc, form):
    assert through(modelc, "2x3x4xf32", SAME_DATA[form]) == ""
    assert modelc.outputs()[0].tobytes() == X.tobytes()


@pytest.mark.parametrize(
    ("values", "given", "kind", "wanted"),
    [
        ([0.1, -0.0, np.nan, -np.inf, 1e-50], ">f8", "f32", "f4"),
        ([0.1, 1 + 2**-11 + 2**-40, 65504], "f8", "f16", "f2"),
        ([0.1, -3e38], "f8", "bf16", ml_dtypes.bfloat16),
        ([0.1], "f4", "f64", "f8"),
        ([0.1 + 2j], "c16", "complex<f32>", "c8"),
        ([-(2**31), 2**31 - 1], "i8", "i32", "i4"),
        ([0, 255], "i8", "ui8", "u1"),
        ([0, 1], "i8", "i1", "?"),
        ([-5], "i4", "i64", "i8"),
        ([-(2**24), 2**62], "i8", "f32", "f4"),
    ],
)
def test_data_is_converted_with_a_notice(modelc, values, given, kind, wanted):
    notice = through(modelc, f"?x{kind}", npy(np.array(values, given)))
    assert re.fullmatch(r"modelc: data, as input 'input_0', is converted from \w+ to \w+\n", notice)
    assert modelc.outputs()[0].tobytes() == np.array(values, given).astype(wanted).tobytes()


def test_the_notice_counts_floats_that_overflow(modelc):
    assert "2 element(s) became infinite" in through(modelc, "3xf32", npy([1e39, -1e300, np.inf]))


@pytest.mark.parametrize(
    ("value", "given", "kind"),
    [
        (2**31, "i8", "i32"),
        (-129, "i8", "i8"),
        (-1, "i8", "ui64"),
        (2**63, "u8", "i64"),
        (2, "i8", "i1"),
        (2**24 + 1, "i8", "f32"),
        (2**63 - 1, "i8", "f64"),
    ],
)
def test_an_integer_that_does_not_fit_is_refused(modelc, value, given, kind):
    message = f"data, as input 'input_0': its element 1 is {value}, which does not fit"
    assert message in through(modelc, f"2x{kind}", npy(np.array([0, value], given)), status=1)
    modelc("compile", "model", "-o", "model.mcx")
    assert message in modelc("run", "model.mcx", "--input=data", status=1).stderr
    assert not (modelc.folder / "out").exists()


@pytest.mark.parametrize(("given", "kind"), [("f8", "i32"), ("u1", "f32"), ("c8", "f32")])
def test_another_kind_of_number_is_refused(modelc, given, kind):
    assert f"is {kind}[1], but data gives" in through(
        modelc, f"1x{kind}", npy(np.ones(1, given)), 1
    )


def test_converted_data_decides_shapes_and_picks_variants(modelc):
    graph = "(float[n] x, int64[2] to) => (float[] y) { y = Reshape (x, to) }"
    inputs = [np.arange(6.0), np.int32([3, -1])]
    flags = modelc.input_flags(inputs)
    assert "matches" in modelc("check", modelc.save(parse(graph)), *flags).stdout
    modelc("compile", "model.onnx", "--dim=n=3,6", "--input=to=input_1.npy", "-o", "model.mcx")
    assert_close(modelc.run("model.mcx", inputs), [np.arange(6, dtype="f4").reshape(3, 2)])


SAVED_MODEL = b"\x08\x01\x12\x8a\x01\x0a\x87\x01\x22\x05serve" + bytes(128)
PAGE = '\n<!DOCTYPE html><html><script type="module">vocabulary_size</script></html>'
# The contents, what the message says, and what it adds for a model.
WRONG = {
    "empty": (b"", "the file is empty", ""),
    "blank": ("\ufeff\r\n", "the file is empty", ""),
    "zeros": (bytes(5000), "zeros", "cut short"),
    "lfs": (LFS, "Git LFS pointer.*git lfs pull", ""),
    "lfs_from_windows": ("\ufeff" + LFS.replace("\n", "\r\n"), "Git LFS pointer", ""),
    "html": (PAGE, "HTML page: download", ""),
    "xml": ('<?xml version="1.0"?><Error>AccessDenied</Error>', "XML", ""),
    "json": ('{"error": "no such module"}', "JSON", ""),
    "pickle": (pickle.dumps({"weight": [1.0]}, 2), "pickle", "torch.onnx.export"),
    "pytorch": (zipped({"m/data.pkl": b"\x80\2", "m/data/0": ""}), "PyTorch", "torch.onnx.export"),
    "saved_model": (SAVED_MODEL, "SavedModel.*tf2onnx", ""),
    "zipped_saved_model": (zipped({"m/saved_model.pb": SAVED_MODEL}), "SavedModel", ""),
    "graph_def": (b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "TensorFlow graph.*tf2onnx", ""),
    "keras": (zipped({"config.json": "{}", "model.weights.h5": ""}), "Keras", "model.export"),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5", "model.export"),
    "tflite": (b"\x1c\0\0\0TFL3" + bytes(99), "TensorFlow Lite.*tf2onnx", ""),
    "ort": (b"\x14\0\0\0ORTM" + bytes(99), "ONNX Runtime", ""),
    "gguf": (b"GGUF\3\0\0\0", "GGUF", ""),
    "hlo": ("HloModule jit_f, is_scheduled=true // module", "HLO.*StableHLO", ""),
    "gzip": (gzip.compress(PROGRAM.encode(), mtime=0), "gzip file: unpack", ""),
    "bzip2": (bz2.compress(b"model"), "unpack", ""),
    "xz": (lzma.compress(b"model"), "unpack", ""),
    "zip": (zipped({"model.onnx": "?"}), "zip archive: unpack", ""),
    "tar": (tarred(), "tar archive: unpack", ""),
    "image": (b"\xff\xd8\xff\xe0\0\x10JFIF", "image.*numpy.save", ""),
    "unmarked_utf_16": (PROGRAM.encode("utf-16-le"), "save it as UTF-8", ""),
    "utf_32": (PROGRAM.encode("utf-32"), "save it as UTF-8", ""),
}


@pytest.mark.parametrize("kind", WRONG)
def test_a_wrong_file_is_named_for_what_it_is(modelc, kind):
    contents, message, advice = WRONG[kind]
    name = modelc.write(contents, "wrong.onnx")
    assert_refused(modelc.execute("run", name), name, f"{message}.*{advice}")
    for flags in ["--input", name], ["--target=tpu", "--arch", name]:
        assert_refused(modelc.execute("run", TINY_CNN, *flags), name, message)


def c_api_errors(path):
    """The messages of loading it by its name, and from memory."""
    library = ctypes.CDLL(str(Path("libmodelc_runtime.so").absolute()))
    library.modelc_error_message.restype = ctypes.c_char_p
    contents, model = path.read_bytes(), ctypes.c_void_p()
    for load, arguments in [
        (library.modelc_model_load, [bytes(path)]),
        (library.modelc_model_load_bytes, [contents, ctypes.c_size_t(len(contents))]),
    ]:
        load.restype = ctypes.c_void_p
        error = ctypes.c_void_p(load(*arguments, ctypes.byref(model)))
        assert error.value
        assert not model.value
        yield library.modelc_error_message(error).decode()
        library.modelc_error_release(error)


def test_the_c_api_names_a_wrong_file(modelc):
    artifact = (STORED / "layer.v2.cpu.mcx").read_bytes()
    others = [TINY_CNN.read_bytes(), *(contents for contents, _, _ in WRONG.values() if contents)]
    for contents, message in [
        *((other, "not a modelc artifact: `modelc inspect` says what it is") for other in others),
        (b"", "the file is empty"),
        (artifact[:-1], "cut short"),
        (artifact[:-1] + b"?", "damaged"),
        ((STORED / "future.mcx").read_bytes(), "upgrade modelc"),
    ]:
        for error in c_api_errors(modelc.folder / modelc.write(contents, "modèle é")):
            assert re.search(message, error)


def test_a_saved_models_folder(modelc):
    (modelc.folder / "m").mkdir()
    assert_refused(modelc.execute("run", "m"), "m", "folder")
    modelc.write(SAVED_MODEL, "m/saved_model.pb")
    assert_refused(modelc.execute("run", "m"), "m", "SavedModel.*tf2onnx")


@pytest.mark.parametrize(
    ("contents", "flags", "message"),
    [
        (npy(X), [], "a NumPy array: give it with --input"),
        (SAME_DATA["compressed"], [], "a NumPy archive: give it with --input"),
        (SAME_DATA["pb"], [], "an ONNX tensor: give it with --input"),
        (SAME_DATA["safetensors"], [], "tensors and no graph"),
        (CHIP, [], "a chip file: give it with --target tpu --arch"),
        (TINY_CNN.read_bytes(), [TINY_CNN, "--input"], "an ONNX model"),
        (PROGRAM, [TINY_CNN, "--target=tpu", "--arch"], "MLIR text"),
        (npy(np.array([{}])), [TINY_CNN, "--input"], "Python objects"),
        (npy(np.zeros(1, "f4,i4")), [TINY_CNN, "--input"], "records"),
        (zipped({"x.npy": npy(X)}, zipfile.ZIP_BZIP2), [TINY_CNN, "--input"], "savez_compressed"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_good_file_in_the_wrong_place(modelc, contents, flags, message):
    assert_refused(modelc.execute("run", *flags, modelc.write(contents, "file")), "file", message)


def test_a_signature_by_chance_does_no_harm(modelc):
    model = onnx.load(TINY_CNN)
    model.producer_name, model.doc_string = "ORTModule", "<html> module vocabulary_size"
    modelc("run", modelc.save(model))
    modelc("run", modelc.write("// HloModule <html> clock_mhz vocabulary_size\n" + PROGRAM))
    modelc("run", modelc.write(calls(1).replace("f1", "affine_map")))
    unsupported = "// ir_version: 1\n" + PROGRAM.replace("f32", "i4")
    assert "the type i4" in modelc("run", modelc.write(unsupported), status=UNSUPPORTED).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_mistake_in_a_whole_text_is_only_that(modelc, encoding):
    name = modelc.write(CHIP.replace("bubble:", "bubbles:").encode(encoding), "chip")
    done = modelc.execute("run", TINY_CNN, "--target=tpu", "--arch", name)
    assert_refused(done, name, "no field named")
    assert "cut short" not in done.stderr


WHOLE = {
    "onnx": ([], TINY_CNN.read_bytes()),
    "stablehlo": ([], PROGRAM.encode()),
    "mcx": ([], (STORED / "layer.v2.cpu.mcx").read_bytes()),
    **{
        form: ([TINY_CNN, "--input"], SAME_DATA[form])
        for form in ("version_2", "compressed", "zip64", "pb", "safetensors")
    },
}


@pytest.mark.parametrize("kind", WHOLE)
def test_a_cut_file(modelc, kind):
    flags, whole = WHOLE[kind]
    for size in 35, len(whole) // 2, len(whole) - 3:
        name = modelc.write(whole[:size], "cut")
        assert_refused(modelc.execute("run", *flags, name), name, "cut short")


def test_cut_text_protos(modelc):
    name = modelc.write(TABLES[:-20], "cut")
    assert_refused(modelc.execute("run", name), name, "line 5: .*cut short")
    modelc.write(CHIP[: CHIP.index("1200")], name)
    done = modelc.execute("run", TINY_CNN, "--target=tpu", "--arch", name)
    assert_refused(done, name, "line 20: .*cut short")


def test_a_damaged_artifact(modelc):
    whole = WHOLE["mcx"][1]
    flipped = (
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in (8, 60, 4200, len(whole) - 1)
    )
    for contents in *flipped, whole + b"\n", whole.replace(b"\r\n", b"\n"), whole[:6]:
        name = modelc.write(contents, "bad")
        assert_refused(modelc.execute("run", name), name, "the artifact is damaged")


def test_a_damaged_archive(modelc):
    whole = zipped({"arr_0.npy": npy(X)})
    assert "damaged" in through(
        modelc, "f32", whole.replace(struct.pack("f", X[0, 0, 0]), b"????"), 1
    )


def test_an_encrypted_archive(modelc):
    contents = bytearray(zipped({"arr_0.npy": npy(X)}))
    contents[contents.rindex(b"PK\1\2") + 8] |= 1
    assert "it is encrypted" in through(modelc, "f32", bytes(contents), 1)


def test_a_cyclic_graph(modelc):
    graph = "(float x) => (float y) { a = Add (x, y) y = Neg (a) }"
    assert_refused(modelc.execute("run", modelc.save(parse(graph))), "model.onnx", "cycle")
    body = f"%a = stablehlo.add %x, %y : {F32}\n%y = stablehlo.negate %a : {F32}"
    assert_refused(modelc.execute("run", modelc.write(function(body))), "model", "cycle")
