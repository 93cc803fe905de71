"""modelc.embedding: against NumPy on each target, as an artifact, and with bad input."""

import functools
import re

import jax
import jax.numpy as jnp
import modelc
import numpy as np
import pytest
from embedding_reference import Reference
from jax.sharding import Mesh
from modelc import embedding as e
from platforms import TARGETS, open_device, open_devices

ROWS, USED_ROWS, EXAMPLES, BAG = 40, 25, 6, 4


def row_wise_adagrad(rows, slots, gradients, rate, step):
    norms = slots["norms"] + (gradients**2).mean(-1, keepdims=True)
    return rows - rate * gradients / norms**0.5, {"norms": norms, "seen": 0 * rows + step}


OPTIMIZERS = {
    "global": None,
    "sgd": e.SGD({5: 0.1, 20: 0.02, 60: 0.05}, clip_weight=(-0.4, None)),
    "adagrad": e.Adagrad(0.1, clip_gradient=(-0.5, 0.7)),
    "adam": e.Adam(lambda step: 0.02 * (1 - 0.999 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))),
    "ftrl": e.Ftrl(0.1, l1=0.2, l2=0.1, beta=0.3),
    "ftrl with a power": e.Ftrl(power=-0.7, clip_weight=(-0.01, 0.01)),
    "custom": e.Custom(
        0.1,
        function=row_wise_adagrad,
        slots={"seen": e.Slot(-1), "norms": e.Slot(0.1, width=1)},
        clip_weight=(-0.6, 0.6),
    ),
}


def features_for(optimizer):
    """Each combiner with and without weights, and sequences that are cut and padded."""
    features = {}
    for width, combiner in ((3, "sum"), (16, "mean"), (21, "sqrtn")):
        table = e.Table(combiner, ROWS, width, combiner=combiner, optimizer=optimizer)
        features[combiner] = e.Feature(table)
        features[f"weighted {combiner}"] = e.Feature(table, weighted=True)
    features["cut"] = e.Feature(table, sequence_length=BAG - 1)
    features["padded"] = e.Feature(table, sequence_length=BAG + 2, weighted=True)
    return features


def batch_for(features, step):
    random = np.random.default_rng(step)
    ids, gradients, weights = {}, {}, {}
    for name, feature in features.items():
        ids[name] = random.integers(-8, USED_ROWS, (EXAMPLES, BAG), np.int32)
        ids[name][step % EXAMPLES] = -1
        gradients[name] = random.standard_normal(feature.activation_shape(EXAMPLES), np.float32)
        if feature.weighted:
            weights[name] = np.float32(random.uniform(0.2, 2, (EXAMPLES, BAG)))
            weights[name][ids[name] < 0] = np.nan
    return ids, gradients, weights


def host(tree):
    return jax.tree.map(np.array, tree)


def assert_near(got, wanted):
    assert got.keys() == wanted.keys()
    for name, array in wanted.items():
        limit = 2e-5 * max(np.abs(array).max(), 1)
        np.testing.assert_allclose(got[name], array, 0, limit, equal_nan=False, err_msg=name)


def jitted_step(tables):
    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, ids, gradients, weights):
        return tables.lookup(state, ids, weights), tables.update(state, ids, gradients, weights)

    return step


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_100_steps_match_numpy_and_leave_other_rows_alone(device, optimizer):
    features = features_for(OPTIMIZERS[optimizer])
    tables = e.Embeddings(features, e.SGD())
    state, step = tables.initialise(), jitted_step(tables)
    first = host(state.tensors)
    reference = Reference(features, e.SGD(), first)
    for number in range(100):
        ids, gradients, weights = batch_for(features, number)
        activations, state = step(state, ids, gradients, weights)
        assert_near(activations, reference.lookup(ids, weights))
        reference.update(ids, gradients, weights)
        if number in (0, 99):
            assert_near(state.tensors, reference.tensors)
            for name, tensor in host(state.tensors).items():
                others = sorted(set(range(ROWS)) - reference.touched[name.split("/")[0]])
                assert tensor[others].tobytes() == first[name][others].tobytes()
    assert state.step == 100


def test_initial_rows_are_truncated_normal_and_follow_the_seed(device):
    tables = e.Embeddings(
        {name: e.Feature(e.Table(name, 500, 64)) for name in "ab"}, e.Adagrad(initial_accumulator=2)
    )
    tensors = host(tables.initialise(1).tensors)
    assert 0.24 < np.abs(tensors["a"]).max() <= 2 / 8
    assert tensors["a"].std() == pytest.approx(0.8796 / 8, rel=0.02)
    assert abs(np.corrcoef(tensors["a"].ravel(), tensors["b"].ravel())[0, 1]) < 0.03
    assert np.all(tensors["a/accumulator"] == 2)
    assert np.array_equal(tables.initialise(1).tensors["a"], tensors["a"])
    assert not np.array_equal(tables.initialise(2).tensors["a"], tensors["a"])


def test_an_id_beyond_the_vocabulary_names_the_table_and_changes_nothing(device):
    features = features_for(e.Adam())
    tables = e.Embeddings(features)
    state, step = tables.initialise(), jitted_step(tables)
    before = host(state)
    ids, gradients, weights = batch_for(features, 0)
    ids["weighted mean"][3, 2] = ROWS
    with pytest.raises(Exception, match="table 'mean' has 40 rows, but feature 'weighted mean'"):
        step(state, ids, gradients, weights)
    jax.tree.map(np.testing.assert_array_equal, host(state), before)
    assert step(state, *batch_for(features, 0))[1].step == 1


def assert_refuses_wide_ids(tables, wrap, beyond, padding):
    """The low 32 bits of each of these ids are 7."""
    lookup, update = wrap(tables.lookup), wrap(tables.update)
    state, gradients = tables.initialise(), {"f": np.ones((2, 2), np.float32)}
    for ids in beyond:
        with pytest.raises(Exception, match="table 't' has 8 rows"):
            jax.block_until_ready(lookup(state, {"f": ids}))
        with pytest.raises(Exception, match="table 't' has 8 rows"):
            jax.block_until_ready(update(state, {"f": ids}, gradients))
    table = host(state.tensors["t"])
    for ids in padding:
        np.testing.assert_array_equal(lookup(state, {"f": ids})["f"], [table[1], [0, 0]])
        changed = host(update(state, {"f": ids}, gradients).tensors["t"]) != table
        assert np.flatnonzero(changed.any(1)).tolist() == [1]


@pytest.mark.parametrize("devices", [1, 2])
def test_an_id_is_not_cut_to_32_bits(devices):
    mesh = Mesh(open_devices("cpu", 2), ["x"]) if devices > 1 else None
    tables = e.Embeddings({"f": e.Feature(e.Table("t", 8, 2))}, e.SGD(), mesh)
    beyond = [np.int64([1, 2**32 + 7]), np.uint64([[1], [2**63 + 7]])]
    padding = [np.int64([1, 7 - 2**32])]
    lists = [[1, 2**32 + 7], [[1], [2**64 + 7]], [np.int64(1), np.int64(2**32 + 7)], [*beyond[1]]]

    def as_constants(method):
        return lambda state, ids, *rest: jax.jit(lambda state: method(state, ids, *rest))(state)

    with jax.default_device(None if mesh else open_device("cpu")):
        with jax.enable_x64(True):
            assert_refuses_wide_ids(tables, jax.jit, beyond, padding)
            wide = jnp.asarray(beyond[0])
        everything = [*beyond, *lists, wide], [*padding, [1, 7 - 2**32]]
        assert_refuses_wide_ids(tables, lambda method: method, *everything)
        assert_refuses_wide_ids(tables, as_constants, beyond, padding)


@pytest.mark.parametrize("seed", [np.int64(2**32 + 1), 2**32, np.int32(-1)])
def test_a_seed_is_not_cut_to_32_bits(seed):
    with pytest.raises(modelc.InputError, match="the seed must be from 0 to 4294967295"):
        table_with().initialise(seed)


def test_a_bad_id_in_a_later_step_of_one_call_changes_nothing(device):
    """Both in a loop, and where the ids come from what the call has written."""
    tables = e.Embeddings({"f": e.Feature(e.Table("t", 8, 2))}, e.SGD(1))

    def update(state, ids):
        return tables.update(state, {"f": ids}, {"f": jnp.ones((1, 2))})

    def loop(state, batches):
        return jax.lax.scan(lambda state, ids: (update(state, ids), None), state, batches)[0]

    def chain(state, batches):
        state = update(state, batches[0])
        return update(state, batches[1] + (state.tensors["t"][:1, 0] > 100))

    for steps in loop, chain:
        state, run = tables.initialise(), jax.jit(steps, donate_argnums=0)
        before = host(state)
        with pytest.raises(Exception, match="table 't' has 8 rows"):
            run(state, np.int32([[0], [8]]))
        jax.tree.map(np.testing.assert_array_equal, host(state), before)
        assert run(state, np.int32([[0], [7]])).step == 2


@pytest.mark.parametrize("target", TARGETS)
def test_sharded_tables_match_numpy_and_a_bad_id_on_one_device_changes_none(target):
    """3 devices do not divide the rows."""

    def whole(state):
        return {name: tensor[:ROWS] for name, tensor in host(state.tensors).items()}

    features = features_for(OPTIMIZERS["custom" if target == "cpu" else "adagrad"])
    tables = e.Embeddings(features, mesh=Mesh(open_devices(target, 3), ["x"]))
    state, step = tables.initialise(), jitted_step(tables)
    with jax.default_device(open_device(target)):
        np.testing.assert_equal(whole(state), whole(e.Embeddings(features).initialise()))
    reference = Reference(features, None, whole(state))
    for number in range(10):
        ids, gradients, weights = batch_for(features, number)
        activations, state = step(state, ids, gradients, weights)
        assert_near(activations, reference.lookup(ids, weights))
        reference.update(ids, gradients, weights)
    before = whole(state)
    assert_near(before, reference.tensors)
    ids["mean"][5, 0] = ROWS
    with pytest.raises(Exception, match="table 'mean' has 40 rows, but feature 'mean'"):
        step(state, ids, gradients, weights)
    np.testing.assert_equal(whole(state), before)
    assert step(state, *batch_for(features, 0))[1].step == 11


def test_the_text_of_sharded_tables_compiles_to_an_artifact_for_all_devices():
    mesh = Mesh(open_devices("cpu", 3), ["x"])
    tables = e.Embeddings({"f": e.Feature(e.Table("t", 6, 2, combiner="sum"))}, e.SGD(1), mesh)
    model = modelc.compile(tables.text_proto(3, {"f": 2}))
    rows, ids = np.arange(12, dtype=np.float32).reshape(6, 2), np.int64([[5, 0], [-1, 2], [5, 5]])
    given = {"step": np.int32(0), "t": rows, "ids/f": ids}
    looked_up = model(**given, **{"gradients/f": np.zeros(0, np.float32)})[2]
    assert looked_up.tolist() == [[10, 12], [4, 5], [20, 22]]
    updated = model(**given, **{"gradients/f": np.ones((3, 2), np.float32)})[1]
    assert (rows - updated)[:, 0].tolist() == [1, 0, 1, 0, 0, 3]


def test_padding_reads_no_row_and_weights_may_cancel():
    with jax.default_device(open_device("cpu")):
        tables = e.Embeddings({"f": e.Feature(e.Table("t", 3, 2), weighted=True)}, e.SGD())
        state = e.State(jnp.int32(0), {"t": jnp.array([[np.nan, np.inf], [1, 2], [3, 4]])})
        ids, weights = np.array([[-1, 1], [1, 2]]), np.array([[1, 1], [1, -1]])
        assert tables.lookup(state, {"f": ids}, {"f": weights})["f"].tolist() == [[1, 2], [0, 0]]


@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (1, 1)])
def test_a_batch_may_have_no_ids(device, shape):
    tables = e.Embeddings({"f": e.Feature(e.Table("t", 1, 1))}, e.Adam())
    state, ids = tables.initialise(), {"f": np.full(shape, -1, np.int8)}
    gradients = {"f": np.ones((shape[0], 1))}
    np.testing.assert_array_equal(tables.lookup(state, ids)["f"], 0 * gradients["f"])
    updated = tables.update(state, ids, gradients)
    jax.tree.map(np.testing.assert_array_equal, updated, state._replace(step=1))


def plain_adagrad(state, ids, gradients):
    rows, accumulators = state
    accumulators = accumulators.at[ids].add(gradients**2)
    return rows.at[ids].add(-0.1 * gradients / jnp.sqrt(accumulators[ids])), accumulators


def test_no_temporary_grows_with_the_table(device):
    def temporaries(rows):
        table = e.Table("t", rows, 32, optimizer=e.Adagrad())
        custom = e.Table("u", rows, 32, optimizer=OPTIMIZERS["custom"])
        tables = e.Embeddings({"f": e.Feature(table), "g": e.Feature(custom)})
        ids, gradients = np.zeros((64, 8), np.int32), np.zeros((64, 32), np.float32)
        batch = {"f": ids, "g": ids}, {"f": gradients, "g": gradients}, {}
        matrix = jax.ShapeDtypeStruct((rows, 32), np.float32)
        programs = [
            jitted_step(tables).lower(tables.state_shapes(), *batch),
            jax.jit(plain_adagrad, donate_argnums=0).lower((matrix, matrix), ids[:, 0], gradients),
        ]
        return [program.compile().memory_analysis().temp_size_in_bytes for program in programs]

    assert temporaries(10_000_000) == temporaries(1_000_000)
    assert max(temporaries(10_000_000)) < 2e6


@pytest.mark.parametrize("target", ["cpu", "tpu", "cuda"])
def test_the_text_compiles_to_an_artifact_that_does_the_same(target):
    features = features_for(OPTIMIZERS["custom"])
    tables = e.Embeddings(features)
    text = tables.text_proto(EXAMPLES, dict.fromkeys(features, BAG), seed=7)
    model = modelc.compile(text, target=target, emulate=target == "cuda")
    assert [variant.name for variant in model.variants] == ["lookup", "update", "initialise"]

    def run(**given):
        empty = {port.name: np.zeros(0, port.dtype) for port in model.inputs}
        outputs = model(**empty | given)
        return {port.name: output for port, output in zip(model.outputs, outputs, strict=True)}

    state = {name: array for name, array in run().items() if "activations/" not in name}
    with jax.default_device(open_device(target)):
        jax.tree.map(
            np.testing.assert_array_equal, tables.initialise(7).tensors["sum"], state["sum"]
        )
    reference = Reference(features, None, {n: t for n, t in state.items() if n != "step"})
    ids, gradients, weights = batch_for(features, 0)
    batch = {f"ids/{name}": np.int64(array) for name, array in ids.items()}
    batch |= {f"weights/{name}": array for name, array in weights.items()}
    outputs = run(**state, **batch)
    assert_near({n: outputs[f"activations/{n}"] for n in features}, reference.lookup(ids, weights))
    slopes = {f"gradients/{name}": array for name, array in gradients.items()}
    outputs = run(**state, **batch, **slopes)
    reference.update(ids, gradients, weights)
    assert_near({name: outputs[name] for name in reference.tensors}, reference.tensors)
    assert outputs["step"] == 1

    before = host(state)
    batch["ids/cut"][0, BAG - 1] = ROWS
    none = [np.zeros(0, np.float32) for _ in features]
    with pytest.raises(modelc.RejectedError, match="table 'sqrtn'"):
        model.run_into([*state.values(), *none], **state, **batch, **slopes)
    jax.tree.map(np.testing.assert_array_equal, state, before)


def table_with(**changes):
    fields = {"name": 'é "t"', "vocabulary_size": 5, "width": 2, "optimizer": e.SGD()}
    return e.Embeddings({"f": e.Feature(e.Table(**fields | changes))})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 0}, "width must be from 1"),
        ({"vocabulary_size": 1e6}, "vocabulary_size must be an integer"),
        ({"vocabulary_size": 2**31}, "vocabulary_size must be from 1 to 2147483647"),
        ({"combiner": "max"}, "there is no combiner 'max'"),
        ({"optimizer": None}, "it needs an optimizer"),
        ({"optimizer": e.SGD(-1)}, "learning_rate must be finite and at least 0"),
        ({"optimizer": e.SGD(np.nan)}, "learning_rate must be finite"),
        ({"optimizer": e.SGD({})}, "a schedule needs either points or a function"),
        ({"optimizer": e.SGD(clip_weight=(1, 0))}, "cannot clip from 1 to 0"),
        ({"optimizer": e.Adam(beta2=1)}, "a beta must be at least 0 and below 1"),
        ({"optimizer": e.Adagrad(initial_accumulator=0)}, "initial_accumulator must be"),
        ({"optimizer": e.Ftrl({0: 0, 9: 1})}, "learning_rate must be finite and above 0"),
        ({"optimizer": e.Custom(function=lambda r, *_: (r, {"x": r}))}, "its function gives"),
    ],
)
def test_a_bad_configuration_names_the_table(changes, message):
    with pytest.raises(modelc.InputError, match=re.escape(f"table 'é \"t\"': {message}")):
        table_with(**changes)


def test_operands_and_functions_that_do_not_fit_are_reported():
    ids, gradients = {"f": np.zeros(3, np.int32)}, {"f": np.zeros((3, 2))}
    with jax.default_device(open_device("cpu")):
        tables = table_with(name="t")
        state = tables.initialise()
        with pytest.raises(modelc.InputError, match=r"ids must be given for \['f'\]"):
            tables.lookup(state, {"g": ids["f"]})
        with pytest.raises(Exception, match="ids of feature 'f' of table 't' must be integers"):
            tables.lookup(state, gradients)
        with pytest.raises(Exception, match=r"gradient of feature 'f' must be f32\[3x2\]"):
            tables.update(state, ids, {"f": np.zeros((3, 4))})
        with pytest.raises(Exception, match=r"table 't' must be f32\[6x2\]"):
            table_with(name="t", vocabulary_size=6).lookup(state, ids)
        narrow = table_with(name="t", optimizer=e.Custom(function=lambda r, *_: (r[:, :1], {})))
        with pytest.raises(
            Exception, match=r"update function of table 't': .*must give f32\[3x2\]"
        ):
            narrow.update(state, ids, gradients)
