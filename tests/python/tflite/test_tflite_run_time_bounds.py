"""Slices of a tensor of fixed shape, whose bounds arrive with each run."""

import numpy as np
import pytest
from tflite_oracle import assert_close, run_litert

import lamina
from tools.tflite_builder import Graph, Op, fed, result, serialize

X = np.arange(60, dtype=np.float32).reshape(4, 5, 3)


def sliced(name, *more, **options):
    bounds = [fed(np.int32([0, 0, 0])), fed(np.int32([1, 1, 1]))]
    return serialize(Graph([Op(name, [fed(X), *bounds, *more], [result(np.float32)], options)]))


def assert_matches(data, bounds):
    session = lamina.load(data, threads=1)
    for begin, end in bounds:
        feeds = [X, np.int32(begin), np.int32(end)]
        assert_close(session.run(feeds)[0], run_litert(data, feeds)[0][0])
    return session


def test_slice():
    random = np.random.default_rng(0)
    begins = random.integers(0, X.shape, (30, 3))
    sizes = random.integers(-1, X.shape - begins + 1)
    session = assert_matches(sliced("SLICE"), zip(begins, sizes, strict=True))
    assert [layer.backend for layer in session.explain().layers] == ["runtime"]
    with pytest.raises(lamina.InvalidModel, match="begin 3 and size 2 do not fit axis 0"):
        session.run([X, np.int32([3, 0, 0]), np.int32([2, 1, 1])])


@pytest.mark.parametrize("strides", [[1, 1, 1], [1, 2, 1], [-1, 1, 2]])
@pytest.mark.parametrize(
    "masks", [{}, {"begin_mask": 5, "end_mask": 6}, {"shrink_axis_mask": 2, "end_mask": 4}], ids=str
)
def test_strided_slice(strides, masks):
    random = np.random.default_rng(0)
    bounds = zip(random.integers(-3, 3, (20, 3)), random.integers(-6, 7, (20, 3)), strict=True)
    assert_matches(sliced("STRIDED_SLICE", np.int32(strides), **masks), bounds)
