"""Calls return before their runs finish, and nothing but time shows it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from modelc import embedding as e
from platforms import normal, open_device, open_devices, python

X = normal(4, 6)
TABLES = e.Embeddings(
    {"f": e.Feature(e.Table(name="t", vocabulary_size=8, width=2, optimizer=e.SGD()))}
)


@jax.jit
def count_to(x, limit):
    """Gives x + limit, and takes as long as it is told."""
    return x + jax.lax.fori_loop(0, limit, lambda _, total: total + 1, 0)


def slowly(x):
    return count_to(x, 300) - 300


def test_a_call_returns_while_its_run_goes_on():
    script = """if True:
        import os, jax
        endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x > 0, lambda x: x * x, x))
        first = endless(1.0)
        second = jax.jit(lambda x: x + 1, donate_argnums=0)(first + 1)
        second.copy_to_host_async()
        print(first.is_ready(), second.is_ready(), flush=True)
        os._exit(0)
    """
    for target in "cpu", "tpu", "cuda":
        assert python("-c", script, MODELC_TARGET=target).stdout == "False False\n"


def test_every_way_to_read_an_array_waits_for_it(device):
    values = np.arange(6, dtype=np.int32)
    cpu = jax.devices("cpu")[0]
    for read in (
        np.asarray,
        jax.device_get,
        lambda y: y.tolist(),
        lambda y: jax.device_put(y, cpu),
        lambda y: jax.device_put(y, device, may_alias=False),
        lambda y: (y.copy_to_host_async(), y)[1],
    ):
        np.testing.assert_array_equal(read(count_to(values, 500)), values + 500)


def test_unfinished_runs_update_their_state_in_place(device):
    step = jax.jit(lambda x: count_to(x, 50), donate_argnums=0)
    state = step(jnp.zeros(1 << 16, jnp.int32))
    address, doubles = state.unsafe_buffer_pointer(), []
    for _ in range(5):
        doubles.append(state[:2] * 2)  # It must see the value before the next update.
        state = step(state)
    assert state.unsafe_buffer_pointer() == address
    assert [int(double[0]) for double in doubles] == [100, 200, 300, 400, 500]


def test_a_copy_that_is_waiting_gets_the_value_before_a_donation():
    first, second = open_devices("cpu", 2)
    pending = count_to(jax.device_put(np.int32([1, 2]), first), 100_000)
    copy = jax.device_put(pending, second)
    jax.jit(lambda x: -x, donate_argnums=0)(pending).block_until_ready()
    assert (copy + 1).tolist() == [100_002, 100_003]


def test_a_loop_in_python_does_not_pile_up_results():
    device = open_device("cpu")
    step = jax.jit(lambda x: jnp.sin(x) + 1)
    state = jax.device_put(np.zeros(16 << 20, np.float32), device)
    before, most = device.memory_stats()["bytes_in_use"], 0
    for _ in range(12):
        state = step(state)
        most = max(most, device.memory_stats()["bytes_in_use"] - before)
    state.block_until_ready()
    assert most <= 2 * state.nbytes


def test_an_error_reaches_what_depends_on_it_and_costs_no_donor(device):
    state = TABLES.initialise()
    lookup = jax.jit(lambda state, ids: TABLES.lookup(state, {"f": ids})["f"])
    update = jax.jit(lambda weights, rows: weights + rows.sum(), donate_argnums=0)
    weights = jnp.asarray(X)
    for _ in range(3):  # Later rounds are quick enough to run on the calling thread.
        rows = lookup(state, slowly(np.int32([8])))
        doubled = rows * 2
        with pytest.raises(Exception, match="table 't' has 8 rows"):
            update(weights, doubled)
        for failed in rows, doubled, lookup(state, np.int32([8])):
            for read in jax.block_until_ready, np.asarray:
                with pytest.raises(Exception, match="table 't' has 8 rows"):
                    read(failed)
        np.testing.assert_array_equal(lookup(state, np.int32([7]))[0], state.tensors["t"][7])
    np.testing.assert_array_equal(weights + 0, X)


def test_an_eager_update_raises_at_the_call(device):
    state = TABLES.initialise()
    with pytest.raises(Exception, match="table 't' has 8 rows"):
        TABLES.update(state, {"f": slowly(np.int32([8]))}, {"f": np.ones((1, 2), np.float32)})


def test_a_fork_and_the_end_of_the_program_find_runs_complete():
    script = """if True:
        import os, warnings, jax
        warnings.simplefilter("ignore")
        count = jax.jit(lambda n: jax.lax.fori_loop(0, n, lambda _, total: total + 2, 0))
        pending = count(500_000)
        if (child := os.fork()) == 0:
            print(int(pending), int(count(3)), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        unread = count(500_000)
    """
    assert python("-c", script).stdout == "1000000 6\n"
