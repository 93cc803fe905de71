"""Threads and memory: what many models hold, running out, forking, and a GPU's streams."""

import modelc
import modelc.onnx
import pytest
from modelc import _shapes
from numpy.testing import assert_allclose
from programs import normal, parse, run_script


def test_many_shapes_share_their_threads_and_weights():
    run_script("""
        import os, modelc.onnx, numpy as np
        from programs import normal, parse, resident_bytes
        # With no rank it is compiled for each shape, and the slice is a constant that differs.
        graph = '''(float[] x) => (float[n, 1024] y) {
            rows = Shape<end = 1>(x) zero = Constant<value_ints = [0]>()
            bias = Slice(biases, zero, rows) wide = MatMul(x, w) back = Gemm<transB = 1>(wide, w)
            y = Add(back, bias) }'''
        w, biases = normal(1024, 1024) / 32, normal(99, 1024)
        prepared = modelc.onnx.prepare(parse(graph, w=w, biases=biases), threads=3)
        for rows in range(20, 37):
            x = normal(rows, 1024)
            assert np.allclose(prepared.run([x])[0], x @ w @ w.T + biases[:rows], atol=1e-3)
            if rows == 24:
                threads, resident = len(os.listdir("/proc/self/task")), resident_bytes()
        assert len(os.listdir("/proc/self/task")) <= threads
        assert resident_bytes() - resident < 6 * w.nbytes  # Each shape has two packings of it.
    """)


def test_only_the_latest_shapes_are_kept(where, monkeypatch):
    monkeypatch.setattr(_shapes, "MOST_KEPT", 3)
    monkeypatch.setattr(_shapes, "MOST_READY", 1)
    compiled, real = [], modelc.compile

    def counting(model, inputs=None, **options):
        compiled.append(inputs and len(inputs[0]))
        return real(model, inputs, **options)

    monkeypatch.setattr(modelc, "compile", counting)
    w = normal(16, 16)
    graph = "(float[n, 16] x) => (float[n, 16] y) { h = MatMul(x, w) y = MatMul(h, w) }"
    prepared = modelc.onnx.prepare(parse(graph, w=w), **where)
    for rows in 1, 2, 3, 1, 4, 3, 1, 2:
        x = normal(rows, 16)
        assert_allclose(prepared.run([x])[0], x @ w @ w, atol=1e-3)
    # The first is with open sizes, which only tpu refuses.
    assert compiled == ([None, 1, 2, 3, 4, 2] if where["target"] == "tpu" else [None])


def test_closing_the_last_model_ends_the_threads():
    run_script("""
        import os, time, modelc
        from programs import TINY_CNN, normal
        def threads():
            return len(os.listdir("/proc/self/task"))
        before = threads()
        models = [modelc.compile(TINY_CNN, threads=5) for _ in range(3)]
        for model in models:
            model(normal(1, 3, 32, 32))
        assert threads() == before + 4
        for model in models:
            model.close()
        while threads() > before:  # The system lists a thread for a moment after it is joined.
            time.sleep(0.01)
    """)


@pytest.mark.parametrize(
    "model",
    [
        "TINY_CNN",
        "parse('(float[2000] x) => (float[?] y) { y = MatMul(x, w) }', w=normal(2000, 2000))",
    ],
    ids=["small", "weights"],
)
def test_running_out_of_memory_in_a_compile_raises(model):
    printed = run_script(
        f"""
        import modelc
        from programs import TINY_CNN, memory_limit, normal, parse
        model = {model}
        model = model if isinstance(model, str) else model.SerializeToString()
        for megabytes in range(0, 400, 7):
            try:
                with memory_limit(megabytes << 20):
                    compiled = modelc.compile(model)
                break
            except MemoryError:
                print("refused")
        print(compiled(normal(*compiled.inputs[0].shape))[0].shape)
        """,
        MODELC_COMPILE_CACHE="off",
    )
    assert printed.startswith("refused")


def test_a_child_that_is_forked_during_compiles_can_compile():
    run_script(
        """
        import os, signal, threading, time, warnings, modelc
        from programs import parse
        warnings.simplefilter("ignore", DeprecationWarning)
        model = parse("(float[4] x) => (float[4] y) { y = Neg(x) }").SerializeToString()
        def keep_compiling():
            while True:
                modelc.compile(model)
        for _ in range(3):
            threading.Thread(target=keep_compiling, daemon=True).start()
        for turn in range(40):
            time.sleep(turn % 7 / 1000)
            if os.fork() == 0:
                signal.alarm(30)
                os._exit(int(modelc.compile(model)([1, 2, 3, 4])[0][0]) + 1)
            assert os.wait()[1] == 0
        os._exit(0)
        """,
        MODELC_COMPILE_CACHE="off",
    )


def test_a_gpu_buffer_waits_for_writes_through_a_view():
    script = """
        import ctypes, modelc, numpy as np
        from ctypes import byref, c_size_t, c_void_p
        from programs import ACCUMULATE, Foreign
        x = np.arange(8, dtype="f4")
        model = modelc.compile(ACCUMULATE, [x], target="cuda")
        buffer = model.buffer(x)

        # Another library takes a view, and writes to it in a stream of its own.
        capsule = buffer.__dlpack__()
        tensor = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        address = c_void_p(c_void_p.from_address(tensor).value)
        del capsule
        cuda, context, stream = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_void_p()
        assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
        assert cuda.cuCtxPushCurrent_v2(context) == cuda.cuStreamCreate(byref(stream), 1) == 0
        readers = [
            buffer.numpy,
            lambda: model(buffer, 0 * x)[0],
            lambda: model(Foreign(buffer), 0 * x)[0],
            lambda: model.on_device(buffer, 0 * x)[0].numpy(),
            lambda: model.buffer(buffer).numpy(),
        ]
        for read in readers:
            x = x + 1
            source = c_void_p(x.ctypes.data)
            assert cuda.cuMemcpyHtoDAsync_v2(address, source, c_size_t(x.nbytes), stream) == 0
            assert (read() == x).all()
    """
    run_script(script, LD_LIBRARY_PATH="backends/cuda/device")


def test_the_default_architecture_is_the_gpus_own_whatever_the_cache_holds():
    script = """
        import modelc, numpy as np
        from programs import ACCUMULATE
        print(modelc.compile(ACCUMULATE, [np.zeros(8, "f4")], target="cuda", emulate=True).arch)
    """
    mock = {"LD_LIBRARY_PATH": "backends/cuda/device"}
    assert run_script(script, **mock, MOCK_CUDA_INIT_RESULT="100") == "sm_80\n"
    assert run_script(script, **mock) == "sm_90a\n"


def test_idle_jax_gives_its_memory_back():
    script = """
        import time, jax, numpy as np
        from programs import resident_bytes
        device, step = jax.devices()[0], jax.jit(lambda x: x + 1)
        x = step(np.zeros(16 << 20, np.float32))
        small = [jax.device_put(np.ones(25_000, np.float32)) for _ in range(640)]
        last = jax.device_put(np.ones(25_000, np.float32))  # The heap cannot just shrink.
        x = step(x).block_until_ready()
        stats, resident = device.memory_stats(), resident_bytes()
        assert stats["pool_bytes"] >= stats["bytes_in_use"] + x.nbytes  # The next step's block.
        del x, small
        deadline = time.monotonic() + 60
        while resident - resident_bytes() < 170 << 20:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert device.memory_stats()["pool_bytes"] == last.nbytes
    """
    run_script(script, JAX_PLATFORMS="modelc")


def test_running_out_of_memory_in_a_compile_raises_in_jax():
    script = """
        import jax, numpy as np, pytest
        from programs import memory_limit
        x = np.ones((8, 8), np.float32)
        jax.jit(lambda x: x + 1)(x)
        lowered = jax.jit(lambda x: jax.nn.softmax(x @ x)).lower(x)
        with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
            with memory_limit(1 << 20):
                lowered.compile()
        assert lowered.compile()(x)[0, 0] == 1 / 8
    """
    run_script(script, JAX_PLATFORMS="modelc", MODELC_COMPILE_CACHE="off")
