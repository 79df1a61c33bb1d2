"""StableHLO's and the random operators, where LiteRT is no oracle."""

import numpy as np
import pytest
from operator_cases.stablehlo import scatter, windows

import lamina
from tools.tflite_builder import Graph, Op, combiner, fed, result, serialize

X = fed(np.arange(12, dtype=np.float32).reshape(3, 4))
ROWS = {
    "offset_dims": [1],
    "collapsed_slice_dims": [0],
    "start_index_map": [0],
    "index_vector_dim": 1,
    "slice_sizes": [1, 4],
}


def run(*graphs):
    return lamina.load(serialize(*graphs)).run([x.values for x in graphs[0].inputs])[0]


def gather(indices, **options):
    return Graph([Op("STABLEHLO_GATHER", [X, fed(indices)], [result(np.float32)], ROWS | options)])


def test_a_gather_moves_corners_inside_and_may_leave_out_their_axis():
    np.testing.assert_array_equal(run(gather([-5, 1, 2**31 - 1])), X.values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slice_sizes": [1, 5]}, r"slices of \[1, 5\]"),
        ({"slice_sizes": [2, 4]}, r"slices of \[2, 4\]"),
        ({"slice_sizes": [1]}, "slice_sizes"),
        ({"slice_sizes": [1, 2**40]}, "out of range"),
        ({"start_index_map": [2]}, "start_index_map"),
        ({"start_index_map": [0, 0]}, "start_index_map"),
        ({"start_index_map": [0, 1]}, "1 coordinates for 2 axes"),
        ({"offset_dims": [2]}, "offset_dims"),
        ({"offset_dims": []}, "offset_dims"),
        ({"index_vector_dim": 3}, "index_vector_dim is 3"),
    ],
)
def test_a_gather_that_does_not_fit_is_invalid(options, message):
    with pytest.raises(lamina.InvalidModel, match=message):
        run(gather([[0]], **options))


def test_updates_that_do_not_fit_are_invalid():
    case = scatter(X, np.int32([[0], [1]]), X, None, [1], [0], [0], 1)
    with pytest.raises(lamina.InvalidModel, match="do not fit"):
        run(*case.graphs)


def test_a_window_must_have_cells_and_a_plain_subgraph():
    with pytest.raises(lamina.InvalidModel, match="window_dimensions"):
        run(*windows(X, 0, "ADD", [1, 0]).graphs)
    with pytest.raises(lamina.UnsupportedModel, match="not one sum"):
        run(windows(X, 0, "ADD", [1, 2]).graphs[0], combiner("SUB", np.float32))


def test_numbers_without_a_seed_differ_between_operators_runs_and_sessions():
    ops = [Op("RANDOM_UNIFORM", [[8]], [result(np.float32)]) for _ in range(2)]
    file = serialize(Graph(ops, outputs=[op.outputs[0] for op in ops]))
    sessions = [lamina.load(file) for _ in range(2)]
    draws = [y.tobytes() for session in sessions * 2 for y in session.run([])]
    assert len(set(draws)) == 8
