"""Nothing refers to a small file once it is loaded."""

import pickle

import numpy as np
import pytest
from changed_files import assert_multiplies, assert_unchanged_by, overwrite, truncate, whole_numbers

from tools.tflite_builder import Graph, Op, constant, fed, result, serialize

WEIGHTS = whole_numbers(64, 96)

pytestmark = [
    pytest.mark.parametrize("change", [truncate, overwrite]),
    pytest.mark.parametrize("backend", ["CpuAcc", "CpuRef"]),
]


@pytest.fixture
def path(tmp_path):
    x = fed(whole_numbers(1, 64), signature=(-1, 64))
    dense = Op("FULLY_CONNECTED", [x, constant(WEIGHTS.T), None], [result(np.float32)])
    (tmp_path / "m.tflite").write_bytes(serialize(Graph([dense])))
    return tmp_path / "m.tflite"


def test_a_session_and_its_pickle_outlive_the_file(change, backend, path):
    session = assert_unchanged_by(change, path, [path], WEIGHTS, backend)
    assert_multiplies(pickle.loads(pickle.dumps(session)), WEIGHTS, rows=7)
