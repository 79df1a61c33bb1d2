"""Operators that take positions or counts as data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_models import ints, load, model, node

import lamina

LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
VECTOR = np.float32([1, 2, 3])

every_list = pytest.mark.parametrize("backends", ["CpuRef", "CpuAcc,CpuRef"])

# The inputs, of which "i" is fed; the attributes; and the result for each value. None is an error.
OPERATORS = {
    "Gather": ({"x": VECTOR, "i": (1,)}, {}, {3: None, LEAST: None, MOST: None, -1: [3]}),
    "OneHot": (
        {"i": (), "depth": ints(2), "values": np.float32([0, 9])},
        {},
        {2: [0, 0], -3: [0, 0], LEAST: [0, 0], MOST: [0, 0], -1: [0, 9]},
    ),
    "ReverseSequence": (
        {"x": VECTOR[:, None], "i": (1,)},
        {},
        {4: None, MOST: None, LEAST: [[1], [2], [3]], 2: [[2], [1], [3]]},
    ),
    "MaxUnpool": (
        {"x": np.float32([[[7]]]), "i": (1, 1, 1)},
        {"kernel_shape": [2]},
        {2: None, LEAST: None, MOST: None, 1: [[[0, 7]]]},
    ),
    "NegativeLogLikelihoodLoss": (
        {"x": VECTOR[None], "i": (1,)},
        {},
        {3: None, LEAST: None, MOST: None, 1: -2},
    ),
    "RoiAlign": (
        {"x": np.float32([[[[5]]], [[[7]]]]), "rois": np.float32([[0, 0, 1, 1]]), "i": (1,)},
        {},
        {2: None, LEAST: None, MOST: None, 1: [[[[7]]]]},
    ),
    "TensorScatter": (
        {"cache": VECTOR[None, :, None], "update": np.float32([[[8], [9]]]), "i": (1,)},
        {},
        {2: None, LEAST: None, MOST: None, 1: [[[1], [8], [9]]]},
    ),
    "Slice": (
        {"x": VECTOR, "i": (1,), "end": ints(MOST)},
        {},
        {4: [], MOST: [], LEAST: [1, 2, 3], -1: [3]},
    ),
    "TopK": ({"x": VECTOR, "i": (1,)}, {}, {4: None, -1: None, LEAST: None, MOST: None, 2: [3, 2]}),
}


@every_list
@pytest.mark.parametrize("name", OPERATORS)
def test_a_value_out_of_range_is_an_error_or_is_clamped(name, backends):
    inputs, attributes, results = OPERATORS[name]
    constants = {key: value for key, value in inputs.items() if key != "i"}
    outputs = ["y", "indices"] if name == "TopK" else ["y"]
    operator = node(name, list(inputs), outputs, "lookup", **attributes)
    proto = model([operator], {"i": np.zeros(inputs["i"], np.int64)}, ["y"], constants, opset=24)
    session = load(proto, backends=backends)
    for value, expected in results.items():
        feeds = [np.full(inputs["i"], value, np.int64)]
        if expected is None:
            with pytest.raises(lamina.Error, match=r"'lookup.*\d.* out of range"):
                session.run(feeds)
        else:
            assert_array_equal(session.run(feeds)[0], expected)


@every_list
@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0, 0, 2]), ("border", [1, 3, 2])])
def test_a_grid_may_point_anywhere(padding, expected, backends):
    grid = np.float32([-1e30, 1e30, 0, -np.inf, np.inf, np.nan]).reshape(1, 6, 1)
    operator = node("GridSample", ["x", "grid"], ["y"], mode="nearest", padding_mode=padding)
    proto = model([operator], {"grid": grid}, constants={"x": VECTOR[None, None]}, opset=20)
    found = load(proto, backends=backends).run([grid])[0].ravel()
    assert_array_equal(found[:5], expected + expected[:2])
    assert found[5] in (0, *VECTOR)
