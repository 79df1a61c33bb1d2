"""WHILE loops that count, and collect a sequence as Keras does."""

import numpy as np
import pytest
from tflite_oracle import assert_close, run_litert

import lamina
from tools.tflite_builder import Graph, Op, fed, result, serialize

SHAPE = (6, 2, 3)
X = np.random.default_rng(0).standard_normal(SHAPE).astype(np.float32)


def collecting_loop(comparison, step, gap=1):
    """Adds each row of `x` to a state, and puts that in place of `gap` rows of `kept`."""
    outer = [fed(0), fed(X[0]), fed(-X), fed(X), fed(0)]

    def arguments():
        return [result(x.type, shape=x.shape) for x in outer]

    ops = []

    def add(name, dtype, shape, *inputs, **options):
        is_open = dtype == np.float32 and len(shape) == 3
        output = result(dtype, shape=shape, signature=(-1,) * 3 if is_open else None)
        ops.append(Op(name, list(inputs), [output], options))
        return output

    def place(index, rest):
        first = add("RESHAPE", np.int32, (1,), index, [1])
        return add("CONCATENATION", np.int32, (3,), first, [rest] * 2, axis=0)

    turn, state, kept, x, limit = inputs = arguments()
    row = add("TANH", np.float32, SHAPE[1:], add("GATHER", np.float32, SHAPE[1:], x, turn))
    total = add("ADD", np.float32, SHAPE[1:], state, row)
    pieces = [
        add("SLICE", np.float32, SHAPE, kept, [0, 0, 0], place(turn, -1)),
        add("RESHAPE", np.float32, (1, *SHAPE[1:]), total, [1, *SHAPE[1:]]),
        add(
            "SLICE",
            np.float32,
            SHAPE,
            kept,
            place(add("ADD", np.int32, (), turn, gap), 0),
            [-1] * 3,
        ),
    ]
    joined = add("CONCATENATION", np.float32, SHAPE, *pieces, axis=0)
    body = Graph(ops, inputs, [add("ADD", np.int32, (), turn, step), total, joined, x, limit])
    asked = arguments()
    condition = Graph([Op(comparison, [asked[0], asked[4]], [result(np.bool_)])], asked)
    results = arguments()
    loop = Op("WHILE", outer, results, {"cond_subgraph_index": 1, "body_subgraph_index": 2})
    return serialize(Graph([loop], outputs=results[:3]), condition, body)


def check(data, first, limit):
    feeds = [np.array(first, np.int32), X[0], -X, X, np.array(limit, np.int32)]
    session = lamina.load(data, threads=1)
    for _ in range(2):
        for found, wanted in zip(session.run(feeds), run_litert(data, feeds)[0], strict=True):
            assert_close(found, wanted)
    return {layer.type for layer in session.explain().layers}


@pytest.mark.parametrize(
    ("comparison", "first", "limit", "step"),
    [
        ("LESS", 0, 6, 1),
        ("LESS", 1, 6, 2),
        ("LESS", 3, 3, 1),
        ("LESS_EQUAL", 2, 4, 1),
        ("LESS_EQUAL", 0, 4, 2),
        ("GREATER", 5, 0, -1),
        ("GREATER_EQUAL", 5, 0, -1),
        ("GREATER_EQUAL", 5, 1, -3),
        ("NOT_EQUAL", 1, 5, 1),
    ],
)
def test_rows_are_read_and_replaced_in_place(comparison, first, limit, step):
    types = check(collecting_loop(comparison, step), first, limit)
    assert not types & {"Gather", "Concat"}


def test_slices_that_do_not_replace_one_row_run_as_they_are():
    assert "Concat" in check(collecting_loop("LESS", 1, gap=0), 0, 3)


def test_a_count_beyond_the_rows_fails():
    feeds = [np.array(0, np.int32), X[0], -X, X, np.array(2**31 - 1, np.int32)]
    with pytest.raises(lamina.Error, match="6"):
        lamina.load(collecting_loop("LESS", 1)).run(feeds)
