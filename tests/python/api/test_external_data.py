"""ONNX models whose weights are in other files."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from api_models import onnx_adding

import lamina

ZEROS = np.zeros(1024, np.float32)
THREES = np.full(1024, 3, np.float32).tobytes()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def adding_what_is_in(location):
    proto = onnx_adding(0)
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], location)
    proto.graph.initializer[0].ClearField("raw_data")
    return proto.SerializeToString()


def cached(root, location, store="blobs"):
    """A model as Hugging Face's cache keeps it, and the file that holds its weights."""
    model = write(root / store / "a1", adding_what_is_in(location))
    return link(root / "snapshots/main/onnx/m.onnx", model), write(root / store / "b2", THREES)


@pytest.mark.parametrize("location", ["m.onnx_data", "weights/w.bin"])
def test_a_model_loads_from_a_hugging_face_cache(tmp_path, monkeypatch, location):
    path, weights = cached(tmp_path, location)
    link(path.parent / location, weights)
    monkeypatch.chdir(path.parent)
    for name in (path, path.name):
        assert (lamina.load(name).run(ZEROS)["y"] == 3).all()


def assert_outside(path):
    with pytest.raises(lamina.InvalidModel, match=r"tensor 'w'.*outside the model's folder"):
        lamina.load(path)


@pytest.mark.parametrize("target", ["token", "other/blobs/b2", "blobs/below/b2", "blobs/onward"])
def test_a_cached_model_follows_no_link_to_anywhere_else(tmp_path, target):
    path, _ = cached(tmp_path, "w.bin")
    for name in ("token", "other/blobs/b2", "blobs/below/b2"):
        write(tmp_path / name, THREES)
    link(tmp_path / "blobs/onward", tmp_path / "token")
    link(path.parent / "w.bin", tmp_path / target)
    assert_outside(path)


@pytest.mark.parametrize("location", ["../../../blobs/b2", "{}/blobs/b2", "all/b2", "../w.bin"])
def test_a_cached_model_reaches_a_blob_only_by_a_link_in_its_folder(tmp_path, location):
    path, weights = cached(tmp_path, location.format(tmp_path))
    link(path.parent / "all", weights.parent)
    link(path.parent.parent / "w.bin", weights)
    assert_outside(path)


def test_links_into_any_other_folder_are_refused(tmp_path):
    path, weights = cached(tmp_path, "w.bin", store="downloads")
    link(path.parent / "w.bin", weights)
    assert_outside(path)


def test_a_model_that_is_not_among_the_blobs_cannot_read_them(tmp_path):
    _, weights = cached(tmp_path, "w.bin")
    link(tmp_path / "mine/w.bin", weights)
    assert_outside(write(tmp_path / "mine/m.onnx", adding_what_is_in("w.bin")))


@pytest.fixture
def path(tmp_path):
    """y = x + 3 + 40, from two parts of one file: a large one and a small one."""
    proto = onnx_adding(3)
    proto.graph.node[0].output[0] = "between"
    proto.graph.node.append(onnx.helper.make_node("Add", ["between", "small"], ["y"]))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([40]), "small"))
    path = tmp_path / "m.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_holds_the_external_data_once(path, protocol):
    session = lamina.load(path)
    for file in list(path.parent.iterdir()):
        file.unlink()
    pickled = pickle.dumps(pickle.loads(pickle.dumps(session, protocol)))
    assert pickled.count(THREES) == 1
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).run([0.0] * 1024)[0].max())"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled) == b"43.0\n"


def test_pickling_need_not_copy_the_weights(path):
    model, first, second = lamina.Model(path), [], []
    pickled = pickle.dumps(model, 5, buffer_callback=first.append)
    pickle.dumps(model, 5, buffer_callback=second.append)
    assert THREES not in pickled
    assert all(map(np.shares_memory, map(np.asarray, first), map(np.asarray, second)))
    assert (lamina.Session(pickle.loads(pickled, buffers=first)).run(ZEROS)["y"] == 43).all()


def test_compare_judges_the_weights_that_were_loaded(path):
    model = lamina.Model(path)
    path.with_name("w.bin").write_bytes(np.full(1025, np.nan, np.float32).tobytes())
    assert lamina.compare(model, ZEROS)
    path.unlink()
    assert lamina.compare(model, ZEROS)
