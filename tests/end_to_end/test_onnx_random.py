"""Seeded random graphs against ONNX Runtime. MODELC_SEEDS=FIRST:END tries others."""

import os

import numpy as np
import pytest
from random_onnx import random_model
from random_steps import STEPS
from support import TARGETS, assert_close

SEEDS = {"cpu": "0:200", "tpu": "200:240", "cuda": "240:280"}


@pytest.mark.parametrize("target", TARGETS)
def test_random_graphs_match_onnx_runtime(modelc, target):
    faults = {}
    for seed in range(*map(int, os.environ.get("MODELC_SEEDS", SEEDS[target]).split(":"))):
        model, inputs, expected = random_model(seed, STEPS)
        name = "the run"
        try:
            outputs = modelc.run(modelc.save(model), inputs, *TARGETS[target])
            for port, got, wanted in zip(model.graph.output, outputs, expected, strict=True):
                name = next(n.op_type for n in model.graph.node if port.name in n.output)
                largest = np.abs(wanted.astype(float)).max(initial=1)
                assert_close([got], [wanted], atol=1e-4 * largest)
        except AssertionError as error:
            faults[seed] = f"{name}: {' '.join(str(error).split())[:200]}"
    assert not faults, "\n".join(f"seed {seed}: {fault}" for seed, fault in faults.items())
