"""`tools/benchmark big_weights` at an eighth of its size."""

import big_weights


def test_weights_are_never_in_memory_twice(tmp_path):
    weights = big_weights.write_weights(tmp_path, 24)
    for kind in big_weights.KINDS:
        assert max(big_weights.peaks(tmp_path, kind, weights)) < big_weights.LIMIT, kind
    (tmp_path / "weights").unlink()
