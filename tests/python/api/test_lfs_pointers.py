"""A clone made without Git LFS holds pointers in place of its large files."""

import numpy as np
import onnx
import pytest
from api_models import onnx_adding

import lamina

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5e" * 32 + b"\nsize 4096\n"
ADVICE = "it is a Git LFS pointer.*git lfs pull"


def test_a_model_that_is_a_pointer(tmp_path):
    (tmp_path / "m.tflite").write_bytes(POINTER)
    with pytest.raises(lamina.InvalidModel, match=rf"m\.tflite.*{ADVICE}"):
        lamina.load(tmp_path / "m.tflite")
    with pytest.raises(lamina.InvalidModel, match=ADVICE):
        lamina.load(POINTER)


@pytest.mark.parametrize("elements", [1, 1024], ids=["shorter", "longer"])
def test_external_data_that_are_a_pointer(tmp_path, elements):
    proto, weights = onnx_adding(0), np.ones(elements, np.float32)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "w"))
    path = tmp_path / "m.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    (tmp_path / "w.bin").write_bytes(POINTER)
    with pytest.raises(lamina.FileError, match=rf"w\.bin.*{ADVICE}"):
        lamina.load(path)
