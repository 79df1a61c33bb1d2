"""Operators whose indices reach a gather or a scatter by way of arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina
from tools.tflite_builder import Graph, Op, fed, result, serialize

LEAST, MOST = np.iinfo(np.int32).min, np.iinfo(np.int32).max
VECTOR = np.float32([1, 2, 3])

every_list = pytest.mark.parametrize("backends", ["CpuRef", "CpuAcc,CpuRef"])

# The inputs around the fed indices, the options, and the result for each index; None is an error.
OPERATORS = {
    "EMBEDDING_LOOKUP": (
        lambda i: [fed([i]), VECTOR[:, None]],
        {},
        {3: None, -4: None, LEAST: None, MOST: None, 1: [[2]]},
    ),
    "SCATTER_ND": (
        lambda i: [fed([[i]]), [7.0], [3]],
        {},
        {3: None, -4: None, LEAST: None, MOST: None, 1: [0, 7, 0]},
    ),
    "SPARSE_TO_DENSE": (
        lambda i: [fed([i]), [3], [7.0], 5.0],
        {},
        {3: None, -4: None, LEAST: None, MOST: None, 1: [5, 7, 5]},
    ),
    "UNSORTED_SEGMENT_SUM": (
        lambda i: [VECTOR, fed([0, 1, i]), 2],
        {},
        {2: None, MOST: None, -1: [1, 2], LEAST: [1, 2], 1: [1, 5]},
    ),
    "REVERSE_SEQUENCE": (
        lambda i: [VECTOR[None], fed([i])],
        {"seq_dim": 1, "batch_dim": 0},
        {4: None, MOST: None, -1: [[1, 2, 3]], LEAST: [[1, 2, 3]], 3: [[3, 2, 1]]},
    ),
    "DYNAMIC_UPDATE_SLICE": (
        lambda i: [VECTOR, [8.0, 9.0], fed([i])],
        {},
        {2: [1, 8, 9], MOST: [1, 8, 9], -1: [8, 9, 3], LEAST: [8, 9, 3]},
    ),
}


def load(op, backends):
    return lamina.load(serialize(Graph([op])), backends, 1)


@every_list
@pytest.mark.parametrize("name", OPERATORS)
def test_an_index_is_an_error_or_is_clamped(name, backends):
    inputs, options, results = OPERATORS[name]
    session = load(Op(name, inputs(0), [result(np.float32, name="found")], options), backends)
    for index, expected in results.items():
        feeds = [x.values for x in Graph([Op(name, inputs(index), [])]).inputs]
        if expected is None:
            # A length is not itself an index; the one before it is.
            named = index - 1 if name == "REVERSE_SEQUENCE" else index
            with pytest.raises(lamina.RunError, match=rf"'found.*index {named} is out of range"):
                session.run(feeds)
        else:
            assert_array_equal(session.run(feeds)[0], expected)


@every_list
def test_a_segment_id_cannot_ask_for_any_amount_of_memory(backends):
    session = load(Op("SEGMENT_SUM", [VECTOR, fed([0, 0, 1])], [result(np.float32)]), backends)
    with pytest.raises(lamina.LimitExceeded):
        session.run([np.int32([0, 0, MOST])])
    assert_array_equal(session.run([np.int32([0, 0, 1])])[0], [3, 3])


@every_list
def test_a_count_of_boxes_is_checked(backends):
    inputs = [np.float32([[0, 0, 1, 1]]), [0.9], fed(1), 0.5, 0.0]
    op = Op("NON_MAX_SUPPRESSION_V4", inputs, [result(np.int32), result(np.int32)])
    session = load(op, backends)
    for count in (-1, LEAST):
        with pytest.raises(lamina.Error, match=f"max_boxes is {count}"):
            session.run([np.array(count, np.int32)])
    with pytest.raises(lamina.LimitExceeded):
        session.run([np.array(MOST, np.int32)])
    assert [x.tolist() for x in session.run([np.array(2, np.int32)])] == [[0, 0], 1]
