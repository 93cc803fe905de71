"""The package as a whole: what it brings into a process."""

import re
import subprocess
from pathlib import Path

from modelc import _native
from programs import TINY_CNN, run_script


def describe_native(*flags):
    return subprocess.check_output(["llvm-readelf-22", *flags, _native.__file__], text=True)


def test_running_a_model_imports_no_framework():
    run_script(f"""
        import sys, modelc, numpy
        modelc.compile("{TINY_CNN}")(numpy.zeros((1, 3, 32, 32), "f4"))
        assert not sys.modules.keys() & {{"jax", "ml_dtypes", "onnx", "torch"}}
    """)


def test_it_needs_only_the_libraries_that_every_linux_has():
    needed = set(re.findall(r"\[(lib[^.]+)\.so", describe_native("--dynamic")))
    assert {"libc"} <= needed <= {"libc", "libm", "libgcc_s", "libstdc++", "libz"}


def test_it_exports_only_its_entry_points():
    rows = [line.split() for line in describe_native("--dyn-syms").splitlines()]
    symbols = [(row[7], row[6]) for row in rows if len(row) == 8 and row[0][:-1].isdigit()]
    defined = {name for name, section in symbols if section != "UND"}
    assert defined == {"PyInit__native", "GetPjrtApi"}
    assert not [name for name, _ in symbols if re.search("absl|protobuf|mlir", name)]


def test_the_stub_agrees_with_the_native_module():
    stub = Path(_native.__file__).with_name("_native.pyi").read_text()
    for owner in _native, _native.Memory, _native.Executable, _native.Recording:
        indent = "" if owner is _native else "    "
        part = stub.split(f"class {owner.__name__}:")[-1].split("@final")[0] if indent else stub
        bound = {name for name in vars(owner) if name[0].islower()}
        assert bound == set(re.findall(rf"^{indent}def (\w+)", part, re.MULTILINE))


def test_a_forked_process_runs_compiles_and_closes():
    run_script("""
        import os, warnings, modelc
        from programs import TINY_CNN, normal
        warnings.simplefilter("ignore", DeprecationWarning)
        image = normal(1, 3, 32, 32)
        used, unused = (modelc.compile(TINY_CNN, threads=2) for _ in range(2))
        (wanted,), _ = used(image), unused(image)
        if os.fork() == 0:
            fresh = modelc.compile(TINY_CNN, arch="x86-64-v3")
            same = (used(image)[0] == wanted).all() and abs(fresh(image)[0] - wanted).max() < 1e-5
            used.close(), unused.close()
            os._exit(0 if same else 1)
        assert os.wait()[1] == 0
    """)


def test_python_exits_cleanly_while_a_daemon_thread_runs():
    run_script("""
        import threading, time, modelc
        from programs import TINY_CNN, normal
        model, image = modelc.compile(TINY_CNN), normal(1, 3, 32, 32)
        def serve():
            while True:
                model(image)
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)
    """)
