"""modelc and its peers, each set up as its own documentation advises.

A runner imports its library only when it is used, in a process of its own (see turns.py).
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from inference_cases import Case
from modelc_runtime import Artifact

Run = Callable[[], Sequence[Any]]
"""Computes the outputs, which NumPy can convert, and waits for them."""


@dataclass(frozen=True)
class Job:
    case: Case
    model: Path
    folder: Path
    """For the runner's compiled files."""


class Runner:
    title: str
    package: str

    def version(self) -> str:
        return metadata.version(self.package)

    def load(self, job: Job, threads: int) -> Run:
        raise NotImplementedError


class Compiler(Runner):
    """A peer that takes long enough to compile for its files to be kept."""

    settings: object = None
    compiles_for_threads = False
    """What the files depend on, besides the case, the version and the CPU."""

    def compile(self, job: Job) -> None:
        raise NotImplementedError


class Modelc(Runner):
    title = "modelc"

    def load(self, job: Job, threads: int) -> Run:
        artifact, feeds = Artifact(job.folder / "model.mcx", threads), job.case.inputs()
        inputs = [feeds[port["name"]] for port in artifact.report["inputs"]]
        return lambda: artifact.run(inputs)


class OnnxRuntime(Runner):
    title, package = "ONNX Runtime", "onnxruntime"

    def load(self, job: Job, threads: int) -> Run:
        import onnxruntime
        import reference

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        session, feeds = reference.session(job.case, job.model, options), job.case.inputs()
        return lambda: session.run(None, feeds)


class OpenVino(Runner):
    title, package = "OpenVINO", "openvino"

    def load(self, job: Job, threads: int) -> Run:
        # Where that import fails, OpenVINO sends nothing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        core, feeds = openvino.Core(), job.case.inputs()
        model = core.read_model(job.model)
        model.reshape({name: list(array.shape) for name, array in feeds.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()


class Iree(Compiler):
    title, package = "IREE", "iree-base-compiler"
    settings = (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-opt-level=O3",
        "--iree-opt-data-tiling",
        "--iree-global-opt-use-im2col-for-convs",  # Its direct convolutions are far slower.
        "--iree-llvmcpu-enable-ukernels=all",
        "--iree-llvmcpu-stack-allocation-limit=1048576",  # By default it refuses the transformers.
    )

    def compile(self, job: Job) -> None:
        import reference

        def tool(name: str, *arguments: str | Path) -> None:
            command = [Path(sys.executable).with_name(name), *arguments]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                errors = [line for line in done.stderr.splitlines() if "error: " in line]
                reason = errors[0].split("error: ")[1] if errors else f"status {done.returncode}"
                raise RuntimeError(f"`{name}` fails: {reason.removesuffix(':')}")

        with tempfile.TemporaryDirectory() as scratch:
            static, imported = Path(scratch) / "static.onnx", Path(scratch) / "model.mlir"
            reference.write_static_model(job.case, job.model, static)
            tool("iree-import-onnx", static, "--opset-version=17", "-o", imported)
            tool("iree-compile", imported, *self.settings, "-o", job.folder / "model.vmfb")

    def load(self, job: Job, threads: int) -> Run:
        cpus = ",".join(map(str, os.sched_getaffinity(0)))
        flags = f"--task_topology_cpu_ids={cpus} --task_worker_stack_size={2 << 20}"
        os.environ["IREE_PY_RUNTIME_FLAGS"] = flags
        import iree.runtime as runtime

        config = runtime.Config("local-task" if threads > 1 else "local-sync")
        module = runtime.VmModule.mmap(config.vm_instance, str(job.folder / "model.vmfb"))
        name = next(name for name in module.function_names if not name.startswith("__"))
        function = runtime.load_vm_module(module, config)[name.removesuffix("$async")]
        inputs = [runtime.asdevicearray(config.device, x) for x in job.case.inputs().values()]
        return lambda: several(function(*inputs))


def several(outputs: Any) -> Sequence[Any]:
    return outputs if isinstance(outputs, tuple | list) else [outputs]


def tensors(case: Case) -> tuple[Any, ...]:
    import torch

    return tuple(map(torch.from_numpy, case.inputs().values()))


def channels_last(case: Case) -> tuple[Any, ...]:
    import torch

    named = zip(case.inputs(), tensors(case), strict=True)
    return tuple(x.to(memory_format=torch.channels_last) if n == "image" else x for n, x in named)


def torch_module(case: Case) -> Any:
    if case.quantised:
        raise NotImplementedError("it reads no quantised ONNX model")
    import export_models

    return export_models.create(case.model, attention="sdpa")


class Xla(Compiler):
    """The weights are constants, so that XLA rearranges them once, while it compiles."""

    title, package = "XLA", "jax"
    settings = len(os.sched_getaffinity(0))  # It splits its loops for the CPUs that compile them.

    def compile(self, job: Job) -> None:
        module = torch_module(job.case)
        import jax
        import torch
        import torchax.export
        from jax.experimental import serialize_executable

        program = torch.export.export(module, tensors(job.case))
        weights, function = torchax.export.exported_program_to_jax(program)
        jitted = jax.jit(lambda *inputs: function(weights, inputs))
        compiled = jitted.lower(*job.case.inputs().values()).compile()
        saved = pickle.dumps(serialize_executable.serialize(compiled))
        (job.folder / "executable.pickle").write_bytes(saved)

    def load(self, job: Job, threads: int) -> Run:
        import jax  # It starts a thread for each CPU of its affinity.
        from jax.experimental import serialize_executable

        saved = pickle.loads((job.folder / "executable.pickle").read_bytes())
        compiled = serialize_executable.deserialize_and_load(*saved)
        inputs = jax.device_put(list(job.case.inputs().values()))
        return lambda: jax.block_until_ready(compiled(*inputs))


class PyTorch(Compiler):
    """AOTInductor is the compiler behind `torch.compile`, with a result that can be kept."""

    title, package = "PyTorch", "torch"
    settings = (("freezing", True), ("cpp.dynamic_threads", True))
    compiles_for_threads = True  # On another number, it would pack its weights again in each run.

    def compile(self, job: Job) -> None:
        module = torch_module(job.case)
        import torch
        from torch._inductor import aoti_compile_and_package

        with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = scratch  # It would keep a copy of the weights.
            module = module.to(memory_format=torch.channels_last)
            aoti_compile_and_package(
                torch.export.export(module, channels_last(job.case)),
                package_path=str(job.folder / "model.pt2"),
                inductor_configs=dict(self.settings),
            )

    def load(self, job: Job, threads: int) -> Run:
        import torch
        from torch._inductor import aoti_load_package

        torch.set_num_threads(threads)
        model = aoti_load_package(str(job.folder / "model.pt2"), run_single_threaded=True)
        inputs = channels_last(job.case)
        return torch.inference_mode()(lambda: several(model(*inputs)))  # type: ignore[no-any-return]


PEERS: dict[str, Runner] = {
    "onnxruntime": OnnxRuntime(),
    "openvino": OpenVino(),
    "iree": Iree(),
    "xla": Xla(),
    "pytorch": PyTorch(),
}
RUNNERS = {"modelc": Modelc(), **PEERS}
