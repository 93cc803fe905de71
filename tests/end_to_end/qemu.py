"""Stands in for the command on AArch64: it compiles here, and the runtime runs under qemu."""

import argparse
import io
import subprocess
from pathlib import Path

import numpy as np
import onnx
from support import Modelc

RUN_ON_QEMU = Path("tests/aarch64/run_on_qemu.sh").absolute()
# In the order of modelc_dtype, which starts at 1.
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8", "c8", "c16"]

FLAGS = argparse.ArgumentParser(allow_abbrev=False)
FLAGS.add_argument("--input", action="append", default=[])
FLAGS.add_argument("--output-dir")
FLAGS.add_argument("--threads", default="2")
FLAGS.add_argument("--target", default="cpu")


def encode(path):
    is_proto = path.suffix == ".pb"
    array = onnx.numpy_helper.to_array(onnx.load_tensor(path)) if is_proto else np.load(path)
    return f"0 {array.nbytes} {' '.join(map(str, array.shape))}\n".encode() + array.tobytes()


def decode(data):
    stream = io.BytesIO(data)
    while line := stream.readline():
        dtype, size, *shape = map(int, line.split())
        yield np.frombuffer(stream.read(size), DTYPES[dtype - 1]).reshape(shape)


class ModelcOnQemu(Modelc):
    """Takes over `compile`, and each `run` on the CPU that is given inputs or asked for outputs."""

    def __init__(self, folder, arch="aarch64"):
        super().__init__(folder)
        self.arch = arch

    def execute(self, command, *arguments):
        flags, (model, *rest) = FLAGS.parse_known_args(arguments)
        if flags.target == "cpu" and command == "compile":
            return super().execute(command, *arguments, "--arch", self.arch)
        if flags.target != "cpu" or command != "run" or not (flags.input or flags.output_dir):
            return super().execute(command, *arguments)
        if not model.endswith(".mcx"):
            inputs = [f"--input={path}" for path in flags.input]
            done = self.execute("compile", model, *rest, *inputs, "-o", "on_qemu.mcx")
            if done.returncode != 0:
                return done
            model = "on_qemu.mcx"
        return self.run_artifact(model, flags)

    def run_artifact(self, artifact, flags):
        done = subprocess.run(
            [RUN_ON_QEMU, self.arch, artifact, flags.threads],
            input=b"".join(encode(self.folder / path) for path in flags.input),
            cwd=self.folder,
            capture_output=True,
            check=False,
        )
        if done.returncode == 0 and flags.output_dir:
            (self.folder / flags.output_dir).mkdir(exist_ok=True)
            for index, array in enumerate(decode(done.stdout)):
                np.save(self.folder / flags.output_dir / f"output_{index}.npy", array)
        return subprocess.CompletedProcess(done.args, done.returncode, "", done.stderr.decode())
