"""Indices that arrive as data are checked, whichever backend takes the layer."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina

DATA = np.float32([[0, 1, 2], [3, 4, 5]])
NINE = np.float32([9])

# The layer, indices that address axis 1 of DATA with `i`, any updates, and the result for 2 or -1.
LAYERS = {
    "Gather": (lamina.Gather(axis=1), lambda i: [0, i], None, [[0, 2], [3, 5]]),
    "batched Gather": (lamina.Gather(axis=1, batch_dims=1), lambda i: [0, i], None, [0, 5]),
    "GatherNd": (lamina.GatherNd(), lambda i: [[0, 0], [1, i]], None, [0, 5]),
    "batched GatherNd": (lamina.GatherNd(batch_dims=1), lambda i: [[0], [i]], None, [0, 5]),
    "GatherElements": (lamina.GatherElements(axis=1), lambda i: [[0], [i]], None, [[0], [5]]),
    "ScatterNd": (lamina.ScatterNd(), lambda i: [[1, i]], NINE, [[0, 1, 2], [3, 4, 9]]),
    "adding ScatterNd": (
        lamina.ScatterNd(function="Add"),
        lambda i: [[1, i]],
        NINE,
        [[0, 1, 2], [3, 4, 14]],
    ),
    "ScatterElements": (
        lamina.ScatterElements(axis=1),
        lambda i: [[i]],
        NINE[None],
        [[0, 1, 9], [3, 4, 5]],
    ),
    "multiplying ScatterElements": (
        lamina.ScatterElements(axis=1, function="Mul"),
        lambda i: [[i]],
        NINE[None],
        [[0, 1, 18], [3, 4, 5]],
    ),
}

every_backend = pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
every_index_type = pytest.mark.parametrize("dtype", [np.int32, np.int64])


def far_indices(dtype):
    """The type's limits, and for int64 an index whose lower half is in range."""
    return [np.iinfo(dtype).min, np.iinfo(dtype).max, *([1 << 32] if dtype == np.int64 else [])]


def load(layer, inputs, backend, threads=1, constant=False):
    """CpuRef stands behind a backend that refuses the layer."""
    graph = lamina.Graph()
    tensors = [
        graph.add_constant(x)
        if constant
        else graph.add_input(f"x{slot}", lamina.TensorInfo(x.shape, x.dtype))
        for slot, x in enumerate(inputs)
    ]
    graph.add_output("y", graph.add(layer, tensors, name="lookup"))
    return lamina.load(graph, list(dict.fromkeys([backend, "CpuRef"])), threads)


@every_backend
@every_index_type
@pytest.mark.parametrize("name", LAYERS)
def test_a_bad_index_fails_the_run_and_not_the_session(name, dtype, backend):
    layer, indices, updates, expected = LAYERS[name]

    def inputs(index):
        return [DATA, np.array(indices(index), dtype), *([] if updates is None else [updates])]

    session = load(layer, inputs(0), backend)
    for bad in [3, -4, *far_indices(dtype)]:
        message = f"'lookup'.*index {bad} is out of range for axis 1, of extent 3"
        with pytest.raises(lamina.RunError, match=message):
            session.run(inputs(bad))
        for good in (2, -1):
            assert_array_equal(session.run(inputs(good))[0], expected)


@every_backend
@every_index_type
def test_one_hot_leaves_every_cell_off_for_a_bad_index(dtype, backend):
    inputs = [np.array([1, 3, -1, *far_indices(dtype)], dtype), NINE, np.float32([0])]
    found = load(lamina.OneHot(depth=3), inputs, backend).run(inputs)[0]
    assert_array_equal(found[0], [0, 9, 0])
    assert not found[1:].any()


@every_backend
def test_an_empty_axis_has_no_good_index(backend):
    inputs = [np.zeros((0, 3), np.float32), np.int32([0])]
    with pytest.raises(lamina.RunError, match="index 0 is out of range for axis 0, of extent 0"):
        load(lamina.Gather(), inputs, backend).run(inputs)


def test_a_bad_index_is_reported_from_any_thread():
    data, good = np.float32([7, 8]), np.ones(100_000, np.int32)
    session = load(lamina.Gather(), [data, good], "CpuAcc", threads=3)
    assert session.explain().layers[0].backend == "CpuAcc"
    for place in (0, 50_000, -1):
        bad = good.copy()
        bad[place] = 2
        with pytest.raises(lamina.RunError, match="index 2 is out of range"):
            session.run([data, bad])
        assert (session.run([data, good])[0] == 8).all()


def test_a_bad_constant_index_makes_the_model_invalid():
    with pytest.raises(lamina.InvalidModel, match=r"'lookup'.*index 2 is out of range"):
        load(lamina.Gather(), [DATA, np.int32([2])], "CpuAcc", constant=True).run([])
