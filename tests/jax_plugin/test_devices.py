"""pmap and shard_map on several devices in one process, against XLA:CPU."""

import functools

import jax
import jax.numpy as jnp
import modelc
import numpy as np
import pytest
from device_programs import PROGRAMS, grid, line, place, spread
from jax.experimental import serialize_executable
from jax.sharding import PartitionSpec as P
from platforms import TARGETS, normal, open_devices, python


@functools.cache
def on_xla(name):
    return jax.tree.leaves(PROGRAMS[name](jax.devices("cpu")))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_results_of_xla(name, target):
    results = jax.tree.leaves(PROGRAMS[name](open_devices(target, 4)))
    for got, wanted in zip(results, on_xla(name), strict=True):
        assert got.dtype == wanted.dtype
        assert not isinstance(got, jax.Array) or got.devices() <= set(open_devices(target, 4))
        np.testing.assert_allclose(np.float32(got), np.float32(wanted), 2e-5, 2e-5)


def test_a_broadcast_from_one_device():
    """XLA:CPU has none."""
    from_third = spread(line(open_devices("cpu", 4)), P("i"), P("i"))(
        lambda x: jax.lax.pbroadcast(x, "i", 2)
    )
    assert from_third(np.arange(4.0)).tolist() == [2] * 4


def test_the_environment_says_how_many_devices_there_are():
    script = "import jax; print(jax.device_count(), jax.pmap(jax.numpy.sum)(jax.numpy.eye(3)))"
    assert python("-c", script, MODELC_DEVICES=3).stdout == "3 [1. 1. 1.]\n"
    assert "must be from 1 to 1024" in python("-c", script, MODELC_DEVICES=0, status=1).stderr


def test_each_device_also_works_alone():
    first, *_, last = open_devices("cpu", 4)
    x = jax.device_put(np.arange(3.0), last) * 2
    assert (x.devices(), x.tolist()) == ({last}, [0, 2, 4])
    y = jax.device_put(x, first) + 1
    assert (y.devices(), y.tolist()) == ({first}, [1, 3, 5])


def test_a_program_that_needs_automatic_partitioning_is_refused():
    mesh = grid(open_devices("cpu", 4))
    x = place(normal(4, 4), mesh, "i")
    with pytest.raises(Exception, match=r"automatic partitioning.*reads a sharded array"):
        jax.jit(lambda x: x @ x)(x)
    partly = jax.shard_map(jnp.sin, mesh=mesh, in_specs=P("i"), out_specs=P("i"), axis_names={"i"})
    with pytest.raises(Exception, match=r"automatic partitioning.*leaves some axes"):
        jax.jit(partly)(x)
    np.testing.assert_array_equal(x[1], normal(4, 4)[1])


def test_devices_that_part_ways_get_an_error():
    @spread(line(open_devices("cpu", 4)), P("i"), P("i"))
    def run(x):
        return jax.lax.cond(x[0] > 0, lambda: x + jax.lax.psum(x, "i"), lambda: x)

    with pytest.raises(Exception, match="a collective that another will never reach"):
        run(np.float32([1, 1, -1, 1])).block_until_ready()
    assert run(np.ones(4, np.float32)).tolist() == [5] * 4


def test_a_donated_array_keeps_its_memory_and_an_executable_can_be_stored():
    devices = open_devices("cpu", 4)
    mesh = line(devices)
    step = spread(mesh, P("i"), P("i"), donate_argnums=0)(lambda x: x + jax.lax.psum(x, "i"))
    x = step(place(np.ones((8, 3), np.float32), mesh, "i"))
    addresses = [shard.data.unsafe_buffer_pointer() for shard in x.addressable_shards]
    stored = serialize_executable.serialize(step.lower(x).compile())
    loaded = serialize_executable.deserialize_and_load(*stored, devices[0].client, devices)
    y = loaded(x)
    assert [shard.data.unsafe_buffer_pointer() for shard in y.addressable_shards] == addresses
    assert np.all(np.asarray(y) == 25)


PROFILE = """
import jax, modelc.jax, numpy as np

total = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")
for size in 1 << 10, 1 << 21:
    with modelc.jax.profile() as profile:
        total(np.ones((4, size), np.float32))
    assert "all_reduce" in profile.table()
    assert '"links"' in profile.trace()
    print(profile.cycles)
"""


def test_a_profile_of_a_slice_counts_the_links():
    printed = python("-c", PROFILE, MODELC_TARGET="tpu", MODELC_DEVICES=4).stdout
    small, large = map(int, printed.split())
    assert large > 4 * small


def test_an_export_for_several_devices_keeps_its_unused_arguments():
    mesh = jax.sharding.AbstractMesh((2,), ("i",))
    total = jax.shard_map(lambda x: jax.lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
    x = jax.ShapeDtypeStruct((4,), np.float32, sharding=jax.NamedSharding(mesh, P("i")))
    exported = jax.export.export(jax.jit(lambda _, x: total(x)))(np.float32(0), x)
    (result,) = modelc.compile(exported)(np.float32(0), np.float32([1, 2, 4, 8]))
    assert result.tolist() == [5, 10]
