"""Runs a case's artifact through the C API, on tensors that stay on the device."""

import contextlib
import ctypes
from ctypes import byref, c_size_t, c_void_p

import numpy as np
from cases import ARCHS, BUNDLE, Array, Case, Contender, Port, decode, encode, make_input

UNSUPPORTED = 4


class LoadOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("emulate", ctypes.c_int32))


class Device(ctypes.Structure):
    _fields_ = (
        ("target", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("emulated", ctypes.c_int32),
    )


class UnsupportedError(RuntimeError):
    pass


library = ctypes.CDLL(str(BUNDLE / "lib/libmodelc_runtime.so"))
library.modelc_error_message.restype = ctypes.c_char_p
library.modelc_model_device.restype = ctypes.POINTER(Device)


def call(name: str, *arguments: object) -> None:
    function = getattr(library, name)
    function.restype = c_void_p
    if (error := c_void_p(function(*arguments))).value:
        kind = UnsupportedError if library.modelc_error_code(error) == UNSUPPORTED else RuntimeError
        message = library.modelc_error_message(error).decode()
        library.modelc_error_release(error)
        raise kind(message)


def load(case: Case, arch: str, emulate: bool) -> c_void_p:
    model, options = c_void_p(), LoadOptions(ctypes.sizeof(LoadOptions), emulate)
    call("modelc_model_load_with_options", bytes(case.artifact(arch)), byref(options), byref(model))
    return model


def load_best(case: Case, emulate: bool) -> c_void_p:
    """The artifact for the newest architecture that the device has."""
    *newer, oldest = [arch for arch in ARCHS if case.artifact(arch).exists()]
    for arch in newer:
        with contextlib.suppress(UnsupportedError):
            return load(case, arch, emulate)
    return load(case, oldest, emulate)


def prepare(case: Case, emulate: bool, handles: contextlib.ExitStack) -> Contender:
    model, context = load_best(case, emulate), c_void_p()
    handles.callback(library.modelc_model_release, model)
    call("modelc_context_create", model, None, byref(context))
    handles.callback(library.modelc_context_release, context)

    def upload(data: Array) -> c_void_p:
        tensor = c_void_p()
        call("modelc_tensor_create", model, data.ctypes, c_size_t(data.nbytes), byref(tensor))
        handles.callback(library.modelc_tensor_release, tensor)
        return tensor

    def download(tensor: c_void_p, port: Port) -> Array:
        data = np.empty(port.bytes, np.uint8)
        call("modelc_tensor_read", tensor, data.ctypes, c_size_t(port.bytes))
        return decode(data, port.dtype)

    state, inputs = (
        [upload(encode(make_input(name, port), port.dtype)) for name, port in ports.items()]
        for ports in (case.state, case.inputs)
    )
    # NaN, so that an element which no kernel writes fails the check.
    outputs = [upload(np.full(port.bytes, 0xFF, np.uint8)) for port in case.outputs.values()]
    arguments: list[object] = [context]
    for tensors in (state + inputs, state + outputs):
        arguments += [(c_void_p * len(tensors))(*tensors), c_size_t(len(tensors))]
    ports = case.state | case.outputs
    device = library.modelc_model_device(model).contents
    return Contender(
        "emulator" if device.emulated else device.name.decode(),
        lambda: call("modelc_context_run_tensors", *arguments),
        lambda: {n: download(t, ports[n]) for n, t in zip(ports, state + outputs, strict=True)},
    )
