"""Loops that the runtime takes apart: counters, rows, and work that leaves the turn."""

import numpy as np
import pytest
from onnx_models import assert_matches, declare, floats, graph, ints, load, model, node

import lamina

CONSTANTS = {
    "w": floats(3, 4) / 2,
    "r": floats(4, 4) / 4,
    "go": np.array(True),
    **{name: np.int64(value) for name, value in {"one": 1, "two": 2, "four": 4}.items()},
    "zeros": ints(0),
    "ones": ints(1),
}
CELL = [
    node("MatMul", ["row", "w"], ["a"], name="from row"),
    node("MatMul", ["h", "r"], ["b"], name="from state"),
    node("Add", ["a", "b"], ["sum"]),
    node("Tanh", ["sum"], ["next"]),
    node("Neg", ["next"], ["item"]),
]
READ = node("Gather", ["x", "i"], ["row"])


def loop_of(nodes, feed, results=("next", "item"), goes_on=None):
    """The body has the turn `i` and the state `h`. Every axis of the inputs is free."""
    inputs = [declare("i", np.int64, []), declare("on", bool, []), declare("h")]
    nodes = [*nodes, goes_on or node("Identity", ["on"], ["more"])]
    body = graph(nodes, inputs, [declare("more", bool), *map(declare, results)])
    outputs = [f"y{index}" for index in range(len(results))]
    ports = [declare(name, x.dtype, [None] * x.ndim) for name, x in feed.items()]
    return model(
        [node("Loop", ["n", "go", "first"], outputs, body=body)], ports, outputs, CONSTANTS
    )


def feed_of(turns, *shape, samples=2, **others):
    return {"n": np.array(turns), "first": floats(samples, 4), "x": floats(*shape), **others}


def calls(session, feed, name):
    return sum(name in run.workload.layers for run in session.profile(feed))


ROWS = {
    "forwards": [READ],
    "backwards": [node("Sub", ["four", "i"], ["at"]), node("Gather", ["x", "at"], ["row"])],
    "offset": [node("Add", ["i", "one"], ["at"]), node("Gather", ["x", "at"], ["row"])],
    "negative": [node("Sub", ["i", "two"], ["at"]), node("Gather", ["x", "at"], ["row"])],
    "into the negative": [node("Sub", ["two", "i"], ["at"]), node("Gather", ["x", "at"], ["row"])],
    "sliced": [
        node("Unsqueeze", ["i", "zeros"], ["begin"]),
        node("Add", ["begin", "ones"], ["end"]),
        node("Slice", ["x", "begin", "end", "zeros"], ["cut"]),
        node("Squeeze", ["cut", "zeros"], ["row"]),
    ],
    "both ways": [
        node("Gather", ["x", "i"], ["early"]),
        node("Sub", ["four", "i"], ["at"]),
        node("Gather", ["x", "at"], ["late"]),
        node("Sin", ["late"], ["bent"]),
        node("Sub", ["early", "bent"], ["row"]),
    ],
    "with the counter": [
        node("Gather", ["x", "i"], ["plain"]),
        node("Cast", ["i"], ["time"], to=1),
        node("Mul", ["plain", "time"], ["row"]),
    ],
    "of a steady result": [node("Cos", ["x"], ["all"]), node("Gather", ["all", "i"], ["row"])],
    "in pieces": [
        node("Gather", ["x", "i"], ["whole"]),
        node("Split", ["whole"], ["p", "q", "s"], axis=1),
        node("Mul", ["p", "s"], ["ps"]),
        node("Concat", ["q", "ps", "s"], ["row"], axis=-1),
    ],
}


@pytest.mark.parametrize("kind", ROWS)
def test_rows_of_a_sequence(kind):
    feeds = [feed_of(5, 6, 2, 3), feed_of(2, 6, 2, 3), feed_of(5, 9, 2, 3)]
    feeds += [feed_of(4, 7, 1, 3, samples=1), feeds[0]]
    assert_matches(loop_of([*ROWS[kind], *CELL], feeds[0]), *feeds)


def test_rows_along_an_inner_axis():
    feed = feed_of(5, 2, 5, 3)
    proto = loop_of([node("Gather", ["x", "i"], ["row"], axis=1), *CELL], feed)
    assert calls(assert_matches(proto, feed, feed_of(3, 2, 7, 3)), feed, "from row") == 1


def test_what_follows_from_the_rows_runs_for_many_turns_at_once():
    feed = feed_of(300, 300, 2, 3)
    session = assert_matches(loop_of([READ, *CELL], feed), feed)
    assert (calls(session, feed, "from row"), calls(session, feed, "from state")) == (3, 300)


def test_what_never_changes_runs_once():
    feed = feed_of(7, 2, 3)
    session = assert_matches(loop_of([node("Sin", ["x"], ["row"]), *CELL], feed), feed)
    assert calls(session, feed, "from row") == 1


def test_a_row_that_is_not_there_fails_only_the_turn_that_reads_it():
    feed = feed_of(4, 3, 2, 3)
    with pytest.raises(lamina.RunError, match="3 is out of range"):
        load(loop_of([READ, *CELL], feed)).run(feed)
    stop = node("Less", ["i", "two"], ["more"])
    feed["n"] = np.array(np.iinfo(np.int64).max)
    assert_matches(loop_of([READ, *CELL], feed, goes_on=stop), feed)


def test_a_loop_that_may_end_early_looks_up_nothing_ahead():
    nodes = [node("Gather", ["ids", "i"], ["id"]), node("Gather", ["x", "id"], ["row"]), *CELL]
    feed = feed_of(4, 5, 3, ids=np.array([[0, 4], [2, 1], [99, 99], [99, 99]]))
    assert_matches(loop_of(nodes, feed, goes_on=node("Less", ["i", "one"], ["more"])), feed)
    feed["n"] = np.array(2)
    assert_matches(loop_of(nodes, feed), feed)


@pytest.mark.parametrize("turns", [0, 1, 4])
def test_a_body_may_read_the_tensor_whose_rows_it_replaces(turns):
    nodes = [
        node("ReduceMean", ["h"], ["mean"], axes=[0]),
        node("Gather", ["x", "i"], ["row"]),
        node("Add", ["mean", "row"], ["new"]),
        node("Unsqueeze", ["i", "zeros"], ["flat"]),
        node("Unsqueeze", ["flat", "zeros"], ["at"]),
        node("ScatterND", ["h", "at", "new"], ["next"]),
    ]
    feed = feed_of(turns, 4, 4, samples=5)
    session = assert_matches(loop_of(nodes, feed, ["next"]), feed, feed)
    np.testing.assert_array_equal(feed["first"], floats(5, 4))
    assert "ScatterNd" not in [layer.type for layer in session.explain().layers]


def test_a_state_that_changes_its_shape_after_some_turns():
    nodes = [
        node("Div", ["i", "two"], ["half"]),
        node("Unsqueeze", ["half", "zeros"], ["end"]),
        node("Slice", ["x", "zeros", "end"], ["rows"]),
        node("Concat", ["h", "rows"], ["joined"], axis=0),
        node("Sin", ["joined"], ["next"]),
    ]
    feed = feed_of(5, 3, 4)
    assert_matches(loop_of(nodes, feed, ["next"]), feed, feed_of(6, 4, 4, samples=1), feed)
