"""The training examples in their small settings, against XLA:CPU.

These follow the first steps. tests/jax_plugin/test_workloads.py checks that a long run learns.
"""

import functools
import subprocess
import sys

import jax
import numpy as np
import pytest
import resnet
import transformer_xl
from modelc_runtime import Artifact
from workload import export

STEPS = 16

pytestmark = pytest.mark.parametrize("example", [resnet, transformer_xl])


def load(modelc, jitted, *arguments, target="cpu"):
    model = modelc.write(export(jitted, *arguments))
    modelc("compile", model, "--target", target, "-o", "model.mcx")
    return Artifact(modelc.folder / "model.mcx", threads=2)


def test_the_loss_and_every_gradient_match(modelc, example):
    workload = example.create(small=True)
    jitted = jax.jit(workload.gradients, keep_unused=True)
    # In f32, a ReLU that rounds the other way would change gradients far more than rounding does.
    with jax.enable_x64():
        arguments = jax.tree.map(
            lambda a: np.float64(a) if a.dtype == np.float32 else a,
            (workload.state, workload.batch(0)),
        )
        ours = load(modelc, jitted, *arguments).run(jax.tree.leaves(arguments))
        theirs = jax.tree.leaves(jax.device_get(jitted(*arguments)))
    for got, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-9 * np.abs(wanted).max())


@functools.cache
def losses_with_xla(example):
    workload = example.create(small=True)
    step, state, losses = workload.jitted_step(), jax.tree.map(np.copy, workload.state), []
    for index in range(STEPS):
        state, loss = step(state, workload.batch(index))
        losses.append(float(loss))
    return losses


# A TPU multiplies in bf16, so its first losses are further from XLA's.
@pytest.mark.parametrize(("target", "first_losses"), [("cpu", 1e-3), ("tpu", 1e-2)])
def test_the_loss_falls_as_it_does_with_xla(modelc, example, target, first_losses):
    workload = example.create(small=True)
    step = workload.jitted_step()
    artifact = load(modelc, step, workload.state, workload.batch(0), target=target)
    state = [np.copy(leaf) for leaf in jax.tree.leaves(workload.state)]
    batches = (jax.tree.leaves(workload.batch(index)) for index in range(STEPS))
    ours = [float(artifact.run(state + batch)[-1]) for batch in batches]
    theirs = losses_with_xla(example)
    np.testing.assert_allclose(ours[:3], theirs[:3], rtol=first_losses)
    # Rounding soon takes ResNet's single losses apart, but not their mean.
    fall = theirs[0] - np.mean(theirs[STEPS // 2 :])
    assert fall > theirs[0] / 10
    assert ours[0] - np.mean(ours[STEPS // 2 :]) == pytest.approx(fall, rel=0.03)


def test_the_script_writes_a_step_that_the_command_runs(modelc, example):
    subprocess.run([sys.executable, example.__file__, modelc.folder, "--small"], check=True)
    assert "median" in modelc("bench", "step.mlirbc", "--input", "inputs.npz", "--runs", 2).stdout
