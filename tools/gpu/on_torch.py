"""Runs a case with PyTorch."""

import torch
from cases import Array, Case, Contender, make_input
from torch_models import FORWARD, Tensors, Trainer

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i32": torch.int32}


def prepare(case: Case, exact: bool, compiled: bool) -> Contender:
    """If `exact`, all arithmetic is f32."""
    on_gpu = torch.cuda.is_available()
    tf32 = case.precision == "tf32" and not exact
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = not exact
    tensors: Tensors = {}
    for name, port in (case.state | case.inputs).items():
        tensor = torch.from_numpy(make_input(name, port)).to("cuda" if on_gpu else "cpu")
        tensors[name] = tensor if exact else tensor.to(DTYPES[port.dtype])
    function = FORWARD[case.model]
    if compiled:
        torch.compiler.reset()  # Cases share functions, and each may be recompiled only so often.
        function = torch.compile(function, dynamic=False)
    trainer = Trainer(tensors) if case.state else None
    outputs: Tensors = {}

    def run() -> None:
        if trainer:
            outputs["loss"] = trainer.step(function(tensors))
        else:
            outputs["result"] = function(tensors)
        if on_gpu:
            torch.cuda.synchronize()

    def results() -> dict[str, Array]:
        named = outputs | (trainer.state() if trainer else {})
        return {name: value.detach().float().cpu().numpy() for name, value in named.items()}

    return Contender(torch.cuda.get_device_name() if on_gpu else "cpu", run, results)
