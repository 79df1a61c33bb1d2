"""Gaps hold the output's real zero, in operators where LiteRT refuses or writes a stored 0."""

import numpy as np
import pytest

import lamina
from tools.tflite_builder import Graph, Op, Scales, fed, result, serialize

ZERO = 20
X = np.int8([3, 5])


def stored(*shape):
    return fed(X.reshape(shape), Scales(0.5, -7))


@pytest.mark.parametrize("backends", ["CpuAcc,CpuRef", "CpuRef"])
@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("SPACE_TO_BATCH_ND", [stored(1, 2, 1), [1], [[1, 0]]], [[[ZERO], [3], [5]]]),
        ("MATRIX_DIAG", [stored(2)], [[3, ZERO], [ZERO, 5]]),
        ("SCATTER_ND", [[[2], [0]], stored(2), [3]], [5, ZERO, 3]),
    ],
)
def test_gaps_hold_the_outputs_zero_point(name, inputs, expected, backends):
    graph = Graph([Op(name, inputs, [result(np.int8, Scales(0.5, ZERO))])])
    session = lamina.load(serialize(graph), backends=backends)
    assert session.run([graph.inputs[0].values])[0].tolist() == expected
