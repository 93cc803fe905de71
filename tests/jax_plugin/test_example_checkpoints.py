"""The checkpoints of the programs in examples/training."""

import checkpoints
import jax.numpy as jnp
import numpy as np
import pytest

STATE = {"count": np.int64([5_000_000_000]), "weights": np.arange(5000).astype(jnp.bfloat16)}


def test_the_state_comes_back_whole_and_a_link_stays_one(tmp_path):
    (link := tmp_path / "latest.npz").symlink_to("run.npz")
    checkpoints.save(link, STATE, 2**40, {})
    state, step = checkpoints.load(tmp_path / "run.npz", STATE, {})
    assert (step, link.is_symlink()) == (2**40, True)
    for name, wanted in STATE.items():
        np.testing.assert_array_equal(state[name], wanted, strict=True)


@pytest.mark.parametrize(("old", "new"), [(b"(5000,)", b"(1000,)"), (b"\x80\x45" * 4, bytes(8))])
def test_damage_is_noticed(tmp_path, old, new):
    checkpoints.save(path := tmp_path / "run.npz", STATE, 1, {})
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(SystemExit, match="it is damaged"):
        checkpoints.load(path, STATE, {})
