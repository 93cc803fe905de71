"""The newest JAX, through the plugin and through jax.export. The other tests use the oldest."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import modelc
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib.mlir.dialects import stablehlo

X = np.random.default_rng(0).standard_normal((16, 4), np.float32)
BOTH = ("j", "i")


def on_grid(function, devices):
    """The devices are not in order, and the axes of a collective not in the mesh's."""
    mesh = Mesh(np.reshape(devices[::-1], (2, 2)), ["i", "j"])
    spread = jax.shard_map(function, mesh=mesh, in_specs=P(BOTH), out_specs=P(BOTH))
    return jax.jit(spread), jax.device_put(X, NamedSharding(mesh, P(BOTH)))


def collectives(x, i="i", both=BOTH):
    return [
        lax.psum(x, i) + lax.pmean(x, both) + lax.pmax(x, i) + x,
        lax.all_gather(x, both, tiled=True),
        lax.psum_scatter(x, both, tiled=True),
        lax.all_to_all(x, both, 0, 1, tiled=True),
        lax.ppermute(x, i, [(0, 1)]) + lax.axis_index(both),
    ]


def solvers(x):
    left, values, right = jnp.linalg.svd(x)
    return [
        *jnp.linalg.qr(x),
        left * values[None] @ right,
        jnp.linalg.eigvalsh(x + x.T),
        jnp.linalg.solve(x + 4 * jnp.eye(4), x),
        lax.linalg.tridiagonal_solve(x[0], 0 * x[1], x[2], x),
    ]


def ordinary(x):
    def loss(weights):
        def cell(state, row):
            return jnp.tanh(state @ weights + row), jax.nn.logsumexp(state)

        return lax.scan(cell, x[0], x)[1].sum()

    noise = jax.random.normal(jax.random.key(0), x.shape)
    image = lax.conv(x[None, None], x[None, None, :2, :2], (1, 1), "SAME")[0, 0]
    return [
        jax.grad(loss)(x),
        jnp.exp2(x) + jnp.log2(abs(x)) + jnp.arcsinh(x) + noise + image,
        x.at[jnp.argmax(x, 1)].add(jnp.cumsum(jnp.sort(x), 0)),
        lax.top_k(x, 2)[0],
        abs(jnp.fft.rfft(x)),
    ]


def assert_same(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-4)


def check_the_plugin():
    def results_on(devices):
        stacked = X.reshape(4, 4, 4)
        results = jax.pmap(lambda x: collectives(x, "i", "i"), "i", devices=devices)(stacked)
        for function in collectives, solvers, ordinary:
            spread, x = on_grid(function, devices)
            results += spread(x)
        return results

    devices = jax.devices("modelc")
    assert_same(results_on(devices), results_on(jax.devices("cpu")))

    # XLA:CPU has no broadcast.
    def broadcasts(x):
        return [lax.pbroadcast(x, BOTH, root) for root in (2, jnp.int32(x[0, 0] * 0) + 2)]

    spread, x = on_grid(broadcasts, devices)
    assert_same(spread(x), [np.tile(X[8:12], (4, 1))] * 2)


def check_exports():
    for function in collectives, ordinary:
        spread, x = on_grid(function, jax.devices("cpu"))
        exported = jax.export.export(spread, platforms=["tpu"])(x)
        for program in exported, exported.mlir_module().encode():
            assert_same(modelc.compile(program)(X), spread(x))


@pytest.mark.parametrize("check", [check_the_plugin, check_exports])
def test_on_four_devices(check):
    """In a process of its own, since JAX counts its devices once."""
    variables = {"JAX_PLATFORMS": "cpu,modelc", "JAX_NUM_CPU_DEVICES": "4", "MODELC_DEVICES": "4"}
    subprocess.run(
        [sys.executable, __file__, check.__name__], env=os.environ | variables, check=True
    )


ROOTED = """module attributes {mhlo.num_replicas = 2 : i32} {
  func.func @main(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
    %root = stablehlo.constant dense<1> : tensor<1xi32>
    %square = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
        : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %sent = "stablehlo.collective_broadcast"(%square, %root)
        {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, has_dynamic_root}
        : (tensor<4x4xf32>, tensor<1xi32>) -> tensor<4x4xf32>
    %sum = "stablehlo.collective_reduce"(%x) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32>
    }) {replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>} : (tensor<4x4xf32>) -> tensor<4x4xf32>
    return %sent, %sum : tensor<4x4xf32>, tensor<4x4xf32>
  }
}"""


@pytest.mark.parametrize("version", ["1.20.0", stablehlo.get_current_version()])
def test_the_newest_ops_in_bytecode(version):
    x = X[:8].reshape(2, 4, 4)
    results = modelc.compile(stablehlo.serialize_portable_artifact_str(ROOTED, version))(x)
    assert_same(results, [[x[1] @ x[1]] * 2, [0 * x[0], x.sum(0)]])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
