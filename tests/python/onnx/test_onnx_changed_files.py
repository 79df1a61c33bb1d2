"""Nothing refers to a small model's files once it is loaded."""

import pickle

import onnx
import pytest
from changed_files import assert_multiplies, assert_unchanged_by, overwrite, truncate, whole_numbers
from onnx_models import declare, model, node

WEIGHTS = whole_numbers(64, 96)
PRODUCT = model(
    [node("MatMul", ["x", "w"], ["y"])], [declare("x", shape=["n", 64])], constants={"w": WEIGHTS}
)

pytestmark = [
    pytest.mark.parametrize("change", [truncate, overwrite]),
    pytest.mark.parametrize("backend", ["CpuAcc", "CpuRef"]),
]


def test_a_session_and_its_pickle_outlive_the_file(change, backend, tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(PRODUCT, path)
    session = assert_unchanged_by(change, path, [path], WEIGHTS, backend)
    assert_multiplies(pickle.loads(pickle.dumps(session)), WEIGHTS, rows=7)


def test_a_session_and_its_pickle_outlive_the_external_data(change, backend, tmp_path):
    path, data = tmp_path / "m.onnx", tmp_path / "w.bin"
    proto = onnx.ModelProto.FromString(PRODUCT.SerializeToString())
    onnx.save(proto, path, save_as_external_data=True, location=data.name)
    assert data.stat().st_size == WEIGHTS.nbytes
    session = assert_unchanged_by(change, path, [path, data], WEIGHTS, backend)
    assert_multiplies(pickle.loads(pickle.dumps(session)), WEIGHTS, rows=7)
