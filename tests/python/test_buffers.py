"""Tensors on the device: their lifetimes, donation, and DLPack."""

import gc
import time
from pathlib import Path

import modelc
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import ACCUMULATE, TINY_CNN, normal, parse, run_script

X = normal(1000)


def accumulator(**options):
    return modelc.compile(ACCUMULATE, [X], donate={"state": "next"}, **options)


def thread_count():
    return len(list(Path("/proc/self/task").iterdir()))


@pytest.fixture(autouse=True)
def _without_the_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def test_closing_or_dropping_returns_the_memory_at_once(where):
    model = accumulator(**where)
    with model.buffer(X) as buffer:
        other = model.buffer(X)
        assert model.memory == (2 * X.nbytes, 2 * X.nbytes)
    assert buffer.closed
    assert model.memory.live_bytes == X.nbytes
    del other
    assert model.memory.live_bytes == 0
    buffer.close()
    for use in buffer.numpy, lambda: model(buffer, X), lambda: np.from_dlpack(buffer):
        with pytest.raises(modelc.UsageError, match="the buffer is closed"):
            use()


def test_closing_or_dropping_a_model_ends_its_threads():
    image, before = normal(1, 3, 32, 32), thread_count()
    modelc.compile(TINY_CNN, threads=3)(image)
    with modelc.compile(TINY_CNN, threads=3) as model:
        (result,) = model.on_device(image)
        running = thread_count()
    assert running > before
    # Linux lists a thread for a moment after it is joined.
    assert any(thread_count() <= before or time.sleep(0.01) for _ in range(1000))
    assert result.numpy().sum() == pytest.approx(1)
    with pytest.raises(modelc.UsageError, match="the model is closed"):
        model(image)


def test_donated_state_is_updated_in_place(where):
    model = accumulator(**where)
    state, x = model.buffer(np.zeros_like(X)), model.buffer(np.ones_like(X))
    for _ in range(50):
        old, (state,) = state, model.on_device(state, x)
        assert old.closed
    assert_array_equal(state, 50)
    assert not x.closed
    assert model.memory.peak_bytes < 3 * X.nbytes


def test_live_bytes_stay_flat(where):
    model = modelc.compile(ACCUMULATE, [X], **where)
    state, seen = model.buffer(X), set()
    for seed in range(50):
        (state,) = model.on_device(state, normal(1000, seed=seed))
        seen.add(model.memory.live_bytes)
    assert len(seen) == 1


def test_donation_spares_memory_that_something_else_sees():
    model = accumulator()
    state = model.buffer(X)
    view = np.from_dlpack(state)
    (state,) = model.on_device(state, X)
    assert_array_equal(view, X)
    assert_array_equal(model.on_device(state, state)[0], 4 * X)


def test_a_refused_call_keeps_the_donated_buffer():
    model, emulated = accumulator(), accumulator(target="cuda", emulate=True)
    state = model.buffer(X)
    with pytest.raises(modelc.InputError, match="input 'x'"):
        model.on_device(state, X[1:])
    with pytest.raises(modelc.InputError, match="another device"):
        model.on_device(state, emulated.buffer(X))
    assert_array_equal(state, X)


# Each adds 1 to the state, and then takes an element of it.
STEPS = {
    "the index is an input": "y = Gather(next, at)",
    "the index is computed": "sums = CumSum(at, zero) y = Gather(next, sums)",
    "the index depends on the new state": (
        "least = ArgMin(next) index = Add(at, least) y = Gather(next, index)"
    ),
}


def checked_step(name, **options):
    graph = (
        "(float[1000] state, int64[1] at) => (float[1000] next, float[1] y)"
        f"{{ next = Add(state, one) {STEPS[name]} }}"
    )
    model = parse(graph, one=np.float32(1), zero=np.int64(0))
    return modelc.compile(model, donate={"state": "next"}, **options)


@pytest.mark.parametrize("name", STEPS)
def test_a_rejected_run_leaves_the_donated_state_as_it_was(where, name):
    model, first = checked_step(name, **where), np.arange(1000, dtype="f4")
    state, y = model.buffer(first), np.empty(1, "f4")
    with pytest.raises(modelc.RejectedError, match="range"):
        model.on_device(state, [1000])
    assert_array_equal(state, first)
    with pytest.raises(modelc.RejectedError, match="range"):
        model.run_into([state, y], state, [1000])
    assert_array_equal(state, first)
    after, y = model.on_device(state, [5])
    assert state.closed
    assert_array_equal(after, first + 1)
    assert_array_equal(y, [6])


@pytest.mark.parametrize("name", list(STEPS)[:2])
def test_a_check_that_can_come_first_costs_no_copy_of_the_state(name):
    model = checked_step(name)
    model.on_device(model.buffer(X), [5])
    assert model.memory.peak_bytes < 1.5 * X.nbytes


def test_a_view_outlives_the_buffer_and_the_model():
    with accumulator() as model, model.buffer(X) as buffer:
        view = np.from_dlpack(buffer)
        view[0] = 7
        assert buffer.numpy()[0] == 7
    assert_array_equal(view[1:], X[1:])


def test_buffers_pass_between_models(where):
    (doubled,) = accumulator(**where).on_device(X, X)
    assert_array_equal(accumulator(**where)(doubled, X)[0], 2 * X + X)


def test_an_emulated_gpus_memory_is_not_exported():
    with pytest.raises(BufferError, match="emulated"):
        np.from_dlpack(accumulator(target="cuda", emulate=True).buffer(X))


def test_another_librarys_gpu_arrays_are_used_in_place():
    script = """
        import modelc, numpy as np, pytest
        from programs import ACCUMULATE, Foreign
        x = np.arange(8, dtype="f4")
        model = modelc.compile(ACCUMULATE, [x], target="cuda", donate={"state": "next"})
        state = model.buffer(x)
        assert state.__dlpack_device__() == (2, 0)
        model.run_into([Foreign(state)], Foreign(state), x)
        assert (model.on_device(Foreign(state), x)[0].numpy() == 3 * x).all()
        assert (state.numpy() == 2 * x).all()
        assert model.profile([state, x], runs=1).kernels
        with pytest.raises(modelc.InputError, match="another device"):
            modelc.compile(ACCUMULATE, [x])(Foreign(state), x)
    """
    run_script(script, LD_LIBRARY_PATH="backends/cuda/device")


def test_another_librarys_gpu_arrays_may_lie_anyhow_and_serve_everywhere():
    script = """
        import modelc, numpy as np, pytest
        from numpy.testing import assert_array_equal
        from programs import SUM_AND_DIFFERENCE, GpuView, identity, normal
        whole = normal(4, 6)
        model = modelc.compile(SUM_AND_DIFFERENCE, dims={"n": 2}, target="cuda")
        memory, on_cpu = model.buffer(whole), modelc.compile(identity("f32"))
        dense, shifted = (whole.ravel()[at : at + 6].reshape(2, 3) for at in (0, 1))
        repeated = np.broadcast_to(whole[1, :3], (2, 3))
        for x in dense, shifted, whole[:3, :2].T, whole[::2, 1::2], whole[::-2, ::-2], repeated:
            given = GpuView(memory, whole, x)
            assert_array_equal(model(given, dense)[0], x + dense)
            assert_array_equal(model.on_device(dense, given)[1], dense - x)
            assert_array_equal(model.buffer(given), x)
            assert_array_equal(on_cpu.buffer(given), x)
            assert modelc.compile(SUM_AND_DIFFERENCE, [given]).inputs[0].shape == (2, 3)
            assert model.profile([given, given], runs=1).kernels
            if x is not dense:
                with pytest.raises(modelc.InputError, match="aligned and row-major"):
                    model.run_into([given, np.empty_like(dense)], dense, dense)
    """
    run_script(script, LD_LIBRARY_PATH="backends/cuda/device")
