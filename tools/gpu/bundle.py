"""Packs check_gpu.py with the runtime, the conformance suite and each case's compiled artifacts."""

import argparse
import dataclasses
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import jax
import jax_models
from cases import ARCHS, Case, Port, folder_of, save_cases
from workload import export

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "bazel-bin"
MOST_BYTES = 50_000_000
# The machine's own must be used, since its driver and its Python are linked against them.
SYSTEM_LIBRARIES = re.compile(r"ld-linux|lib(c|m|gcc_s|stdc\+\+)\.so")


def copy(source: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / source.name)


def copy_binary(binary: Path, folder: Path, bundle: Path) -> None:
    copy(binary, folder)
    (folder / binary.name).chmod(0o755)
    for path in re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", binary], text=True)):
        if not SYSTEM_LIBRARIES.match(Path(path).name):
            copy(Path(path), bundle / "lib")


def compile_case(case: Case, archs: list[str], bundle: Path) -> Case:
    """Gives the case with its outputs."""
    arguments = [
        {n: jax.ShapeDtypeStruct(p.shape, jax_models.DTYPES[p.dtype]) for n, p in ports.items()}
        for ports in (case.state, case.inputs)
    ]
    function = jax_models.jitted(case)
    with tempfile.NamedTemporaryFile(suffix=f".{case.name}.mlirbc") as model:
        Path(model.name).write_bytes(export(function, *arguments))
        for arch in archs:
            suffix = "+tma" if case.uses_tma and arch == "sm_90a" else ""
            flags = ["--target", "cuda", "--arch", arch + suffix, "--precision", case.precision]
            artifact = case.artifact(arch, bundle)
            subprocess.check_call(
                [BIN / "tools/modelc", "compile", model.name, *flags, "-o", artifact]
            )
    names = {jax.numpy.dtype(dtype): name for name, dtype in jax_models.DTYPES.items()}
    _, outputs = function.eval_shape(*arguments)
    return dataclasses.replace(
        case, outputs={name: Port(x.shape, names[x.dtype]) for name, x in outputs.items()}
    )


def fill(bundle: Path, archs: list[str], only_small: bool) -> None:
    training = ROOT / "examples/training"
    for script in [
        *Path(__file__).parent.glob("*.py"),
        training / "resnet.py",
        training / "workload.py",
    ]:
        if script.name not in ("bundle.py", "script_test.py"):
            copy(script, bundle)
    copy_binary(BIN / "libmodelc_runtime.so", bundle / "lib", bundle)
    copy_binary(BIN / "tests/conformance/conformance_test", bundle / "bin", bundle)
    for artifact in (BIN / "tests/conformance").glob("*.mcx"):
        copy(artifact, bundle / "tests/conformance")
    for small in [True] if only_small else [True, False]:
        folder = folder_of(small, bundle)
        folder.mkdir()
        compiled = []
        for case in jax_models.all_cases(small):
            print(f"compiling {folder.name}/{case.name}", flush=True)
            compiled.append(compile_case(case, archs, bundle))
        save_cases(compiled, folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/gpu_bundle", description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.gz to write")
    parser.add_argument("--arch", choices=ARCHS, help="compile for this one only")
    parser.add_argument("--small", action="store_true", help="leave out the full sizes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as bundle:
        fill(Path(bundle), [args.arch] if args.arch else list(ARCHS), args.small)
        Path(bundle).chmod(0o755)
        with tarfile.open(args.archive, "w:gz", compresslevel=6) as archive:
            archive.add(bundle, "modelc-gpu")
    size = args.archive.stat().st_size
    print(f"{args.archive}: {size / 1e6:.1f} MB")
    if size > MOST_BYTES:
        raise SystemExit(f"the bundle must stay under {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
