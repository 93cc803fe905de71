"""The random operators: their distributions, and what their numbers depend on."""

import math

import numpy as np
import pytest
from support import TARGETS, assert_close, normal, parse

COUNT = 20_000
# Kolmogorov and Smirnov's distance, which a true sample exceeds once in 10,000 times.
MOST_DISTANCE = 2.23 / math.sqrt(COUNT)


def assert_distributed(sample, cumulative):
    shares = cumulative(np.sort(sample.astype(np.float64).ravel()))
    assert abs(shares - np.arange(COUNT) / COUNT).max() < MOST_DISTANCE


def assert_share(marks, chance):
    assert abs(marks.mean() - chance) <= 4 * math.sqrt(chance * (1 - chance) / marks.size)


def test_each_operator_has_its_distribution(modelc):
    graph = f"""(float[n] x) => (float[] uniform, double[] wide, float16[] narrow, float[] bell,
                                 bool[] coins, int32[] classes, float[] dropped, bool[] kept) {{
        uniform = RandomUniformLike <low = -1.0, high = 3.0> (x)
        wide = RandomNormal <shape = [{COUNT}], dtype = 11> ()
        narrow = RandomUniform <shape = [{COUNT}], dtype = 10> ()
        bell = RandomNormalLike <mean = 2.0, scale = 3.0> (x)
        coins = Bernoulli <dtype = 9> (x)
        classes = Multinomial <sample_size = {COUNT}> (scores)
        dropped, kept = Dropout (x, ratio, trains)
    }}"""
    scores = np.float32([[math.log(3) + 50, -np.inf, 50]])
    model = parse(graph, scores=scores, ratio=np.float32(0.75), trains=True)
    modelc("compile", modelc.save(model), "-o", "model.mcx")
    x = np.full(COUNT, 0.2, np.float32)
    uniform, wide, narrow, bell, coins, classes, dropped, kept = modelc.run("model.mcx", [x])
    standard = np.vectorize(lambda z: (1 + math.erf(z / math.sqrt(2))) / 2)
    assert_distributed(uniform, lambda u: (u + 1) / 4)
    assert_distributed(narrow, lambda u: u)
    assert narrow.max() < 1
    assert_distributed(wide, standard)
    assert_distributed(bell, lambda z: standard((z - 2) / 3))
    assert_share(coins, 0.2)
    for number, chance in enumerate([0.75, 0, 0.25]):
        assert_share(classes == number, chance)
    assert_share(kept, 0.25)
    assert_close([dropped], [x * kept * 4])
    assert_share((uniform > 1) == (bell > 2), 0.5)


DRAWS = """(float[5] x) => (float[] a, float[] b, float[] c, float[] d, float[] turns) {
    a = RandomUniformLike (x)
    b = RandomUniformLike (x)
    c = RandomUniformLike <seed = 1.0> (x)
    d = RandomUniformLike <seed = 1.0> (x)
    turns = Loop (three, yes) <body = turn (int64 i, bool go) => (bool on, float[5] row) {
        on = Identity (go)
        row = RandomUniformLike (x)
    }>
}"""


@pytest.mark.parametrize("target", TARGETS)
def test_numbers_depend_on_the_seed_the_node_and_the_turn_alone(modelc, target):
    path = modelc.save(parse(DRAWS, three=np.int64(3), yes=True))
    a, b, c, d, turns = drawn = modelc.run(path, [normal(5)], *TARGETS[target])
    np.testing.assert_array_equal(c, d)
    others = modelc.run(path, [normal(5)], "--seed=7", *TARGETS[target])
    assert len(np.unique([a, b, c, *turns, *others[:3], *others[4]])) == 12 * 5
    assert_close(drawn, modelc.run(path, [normal(5) + 1], "--threads=1"), rtol=0, atol=0)


def test_dropout_may_be_told_in_the_run_whether_it_trains(modelc):
    graph = (
        "(float[99] x, float ratio, bool trains) => (float[] y) { y = Dropout (x, ratio, trains) }"
    )
    x = normal(99)
    flags = modelc.input_flags([x, np.float32(0.5), False])
    modelc("compile", modelc.save(parse(graph)), *flags, "-o", "model.mcx")
    np.testing.assert_array_equal(modelc.run("model.mcx", [x, np.float32(0.5), False])[0], x)
    assert set(modelc.run("model.mcx", [x, np.float32(0.5), True])[0] / x) == {0, 2}
    flags = modelc.input_flags([x, np.float32(1), True])
    assert "needs a ratio" in modelc("run", "model.mcx", *flags, status=1).stderr
