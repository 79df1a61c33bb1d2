"""Random operators, and where their seeds come from."""

import os
import pickle

import numpy as np
import onnx.parser
import pytest
from onnx_models import floats, load, model, node

import lamina


def noise(**attributes):
    return model([node("RandomUniform", [], ["y"], shape=[4], **attributes)], {})


def seeded(session, seed):
    session.set_state([np.uint64(0), np.uint64(seed)])
    return session


def draw(session):
    return session.run([])[0].tobytes()


def draw_in_a_child(session):
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.write(writing, draw(session))
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading, "rb") as pipe:
        return pipe.read()


def draws_of_workers(first, make):
    """From a fork, a pickle and a new session, each twice, and then from `first` itself."""
    draws = []
    for _ in range(2):
        draws += [draw_in_a_child(first), draw(pickle.loads(pickle.dumps(first))), draw(make())]
    return [*draws, draw(first)]


def test_workers_draw_their_own_numbers_without_a_seed():
    session = load(noise())
    draws = [draw(session), *draws_of_workers(session, lambda: lamina.Session(session.model))]
    for _ in range(2):
        session.reset()
        draws.append(draw(session))
    assert len(set(draws)) == len(draws)
    assert {len(drawn) for drawn in draws} == {16}


@pytest.mark.parametrize(
    "make", [lambda: load(noise(seed=3.0)), lambda: seeded(load(noise()), 3)], ids=["file", "user"]
)
def test_workers_draw_alike_with_a_seed(make):
    assert len(set(draws_of_workers(make(), make))) == 1


def test_a_users_seed_lasts_and_serves_every_backend():
    sessions = [seeded(load(noise(), backends=b), 3) for b in ("CpuAcc,CpuRef", "CpuRef")]
    first, second = ([draw(session) for _ in range(3)] for session in sessions)
    assert first == second
    assert len({*first, draw(seeded(load(noise()), 4))}) == 4


def test_a_comparison_gives_both_sides_the_same_numbers():
    comparison = lamina.compare(load(noise()).model)
    assert comparison
    assert comparison.outputs == {"y": 0}


def test_random_operators_have_their_distributions():
    nodes = [
        node("RandomNormalLike", ["x"], ["normal"], mean=3.0, scale=2.0),
        node("RandomUniform", [], ["uniform"], shape=[20000], low=-1.0, high=5.0),
        node("Bernoulli", ["x"], ["coins"]),
    ]
    x = np.full(20000, 0.25, np.float32)
    session = seeded(load(model(nodes, {"x": x}, ["normal", "uniform", "coins"])), 1)
    normal, uniform, coins = session.run(x)
    # Each bound is about five standard errors.
    quantiles = np.quantile(normal, [0.1587, 0.5, 0.8413])
    np.testing.assert_allclose(quantiles, [1, 3, 5], atol=0.1)
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 1]), [-1, 0.5, 5], atol=0.1)
    assert coins.mean() == pytest.approx(0.25, abs=0.015)
    assert abs(np.corrcoef(uniform, coins)[0, 1]) < 0.035


def test_seeded_numbers_change_from_run_to_run_until_a_reset():
    session = load(noise(seed=1.0))
    first, second = session.run([])[0], session.run([])[0]
    assert not set(first) & set(second)
    session.reset()
    np.testing.assert_array_equal(session.run([])[0], first)


NESTED = {
    "loop": """y = Loop(three, "") <body = b (int64 turn, bool go) => (bool on, float[] drawn) {
        on = Identity(go)
        drawn = Loop(three, "") <body = c (int64 t, bool g) => (bool o, float[] inner) {
            o = Identity(g)
            inner = RandomUniform<shape = [4] SEED>()
        }>
    }>""",
    "branch": """y = Loop(three, "") <body = b (int64 i, bool go) => (bool on, float[] z) {
        on = Identity(go)
        z = If(c) <then_branch = t () => (float[] p) { p = RandomUniformLike<low = 0.0 SEED>(x) },
                   else_branch = e () => (float[] q) { q = Neg(x) }>
    }>""",
    "scan": """y = Scan(x) <num_scan_inputs = 1, body = b (float[4] row) => (float[4] z) {
        z = RandomUniformLike<low = 0.0 SEED>(row)
    }>""",
    "map": """s = SplitToSequence(x)
        t = SequenceMap(s) <body = b (float[] row) => (float[] z) {
            z = RandomUniformLike<low = 0.0 SEED>(row)
        }>
        y = ConcatFromSequence<axis = 0>(t)""",
}


@pytest.mark.parametrize("seed", ["", ", seed = 7.0"])
@pytest.mark.parametrize("nodes", NESTED.values(), ids=NESTED)
def test_each_turn_of_each_run_draws_its_own_numbers(nodes, seed):
    nodes = nodes.replace("SEED", seed)
    source = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[3, 4] x, bool c) => (y) <int64 three = {{3}}> {{ {nodes} }}""")
    sessions = [load(source), load(source, backends="CpuRef", simplify=False)]
    if not seed:
        sessions = [seeded(session, 5) for session in sessions]
    feed = [floats(3, 4), np.True_]
    first, second = (np.array([s.run(feed)[0] for _ in range(3)]) for s in sessions)
    np.testing.assert_array_equal(first, second)
    assert first.min() >= 0 and first.max() < 1
    assert len(np.unique(first)) == first.size


def test_dropout_in_training_drops_its_share_and_scales_the_rest():
    x = np.full(20000, 3, np.float32)
    nodes = [node("Dropout", ["x", "ratio", "training"], ["y", "mask"], seed=1)]
    inputs = {"x": x, "training": np.array(True)}
    session = load(model(nodes, inputs, ["y", "mask"], {"ratio": np.float32(0.25)}))
    y, mask = session.run(inputs)
    np.testing.assert_allclose(y, 4 * mask, rtol=1e-6)
    assert mask.mean() == pytest.approx(0.75, abs=0.015)
    y, mask = session.run([x, np.False_])
    assert (y == x).all() and mask.all()


def test_dropout_that_is_switched_off_needs_no_state():
    stored = {"ratio": np.float32(0.25), "training": np.False_}
    source = model([node("Dropout", ["x", *stored], ["y"])], {"x": floats(3)}, constants=stored)
    assert not load(source).state()


def test_multinomial_draws_by_the_softmax():
    shares = np.float32([[0.5, 0, 0.2, 0.3, 0], [0, 0.1, 0, 0, 0.9]])
    with np.errstate(divide="ignore"):
        x = np.log(shares) + 50
    source = model([node("Multinomial", ["x"], ["y"], sample_size=20000, seed=1.0)], {"x": x})
    (y,) = load(source).run(x)
    counts = np.array([np.bincount(row, minlength=5) for row in y])
    assert y.dtype == np.int32 and not counts[shares == 0].any()
    np.testing.assert_allclose(counts / 20000, shares, atol=0.018)
