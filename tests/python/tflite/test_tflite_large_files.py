"""A large file's weights are read when a plan wants them."""

import pickle

import numpy as np
import pytest
from changed_files import assert_multiplies, overwrite, whole_numbers

import lamina
from tools.tflite_builder import Graph, Op, constant, fed, result, serialize

WEIGHTS = whole_numbers(1024, 2048)


@pytest.fixture
def path(tmp_path):
    x = fed(whole_numbers(1, 1024), signature=(-1, 1024))
    dense = Op("FULLY_CONNECTED", [x, constant(WEIGHTS.T), None], [result(np.float32)])
    (tmp_path / "m.tflite").write_bytes(serialize(Graph([dense])))
    return tmp_path / "m.tflite"


@pytest.mark.parametrize("backend", ["CpuAcc", "CpuRef"])
def test_a_model_and_its_pickle_outlive_the_files_name(path, backend):
    model = lamina.Model(path, backend)
    path.unlink()
    assert model.signatures == ()
    assert_multiplies(lamina.Session(model), WEIGHTS, rows=3)
    assert_multiplies(lamina.Session(pickle.loads(pickle.dumps(model))), WEIGHTS, rows=1)


def test_only_weights_that_are_packed_outlive_overwriting(path):
    session, unplanned = lamina.load(path), lamina.Model(path)
    overwrite(path)
    for rows in (1, 50):
        assert_multiplies(session, WEIGHTS, rows)
    for use in (lambda: lamina.Session(unplanned), lambda: unplanned.signatures):
        with pytest.raises(lamina.FileError, match=r"m\.tflite.*modified in place"):
            use()
