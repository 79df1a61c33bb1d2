"""TopK and Unique against NumPy, on data that steer CpuAcc down each of its paths."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from one_layer import assert_matches_reference, graph_of, run_layer

import lamina

TYPES = [np.float32, np.float64, np.float16, np.uint8, np.int16, np.uint32, np.int64]


def patterns(shape, dtype):
    rng = np.random.default_rng(0)
    count = int(np.prod(shape))
    if np.dtype(dtype).kind == "f":
        spread = rng.normal(size=count).astype(dtype)
        ends = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
    else:
        limits = np.iinfo(dtype)
        spread = rng.integers(limits.min, limits.max, count, dtype)
        ends = np.array([limits.min, limits.max], dtype)
    # In the periodic one, the best all lie in a few of the groups that CpuAcc samples.
    periodic = np.where(np.arange(count) % 16 == 0, np.sort(spread)[::-1], spread.min())
    sparse = np.where(rng.random(count) < 0.002, spread, 0)
    mixed = np.where(rng.random(count) < 0.1, rng.choice(ends, count), spread)
    for values in spread, np.sort(spread), periodic, sparse, mixed, rng.choice(ends, count):
        yield values.astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((5003,), 0, 7),
        ((5003,), 0, 300),
        ((5003,), 0, 2500),
        ((3, 301), 1, 301),
        ((2003, 9), 1, 3),
        ((2, 203, 67), 1, 8),
        ((1501, 19), 0, 40),
        ((3001, 3), 0, 2),
    ],
)
def test_top_k_is_the_start_of_a_stable_sort(shape, axis, k, dtype):
    for index, x in enumerate(patterns(shape, dtype)):
        function = ["Max", "Min"][(index + k) % 2]
        ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
        order = np.argsort(-ranks if function == "Max" else ranks, axis, kind="stable")
        layer = lamina.TopK(k, axis, function, np.int64)
        assert_array_equal(run_layer(layer, [x])[1], np.take(order, range(k), axis))
        assert_matches_reference(graph_of(layer, [x]), [x])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("is_sorted", [True, False])
def test_unique_agrees_with_numpy(is_sorted, dtype):
    layer = lamina.Unique(is_sorted)
    for x in patterns((3001,), dtype):
        _, firsts, inverse, counts = np.unique(x, True, True, True)
        order = np.arange(len(firsts)) if is_sorted else np.argsort(firsts)
        *lists, count = run_layer(layer, [x])
        assert count == len(firsts)
        assert_array_equal(lists[0][:count], x[firsts[order]])
        assert_array_equal(lists[1][:count], firsts[order])
        assert_array_equal(order[lists[2]], inverse)
        assert_array_equal(lists[3][:count], counts[order])
        assert_matches_reference(graph_of(layer, [x]), [x])


def test_unique_orders_rows_as_a_dictionary_does():
    x = np.random.default_rng(0).integers(-2, 3, (700, 2, 2))
    rows, *_, count = run_layer(lamina.Unique(), [x])
    assert_array_equal(rows[:count], np.unique(x, axis=0))
    assert_matches_reference(graph_of(lamina.Unique(), [x]), [x])
