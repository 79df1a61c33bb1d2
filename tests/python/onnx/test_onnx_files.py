"""External data, files that are broken, and operators that have no translation."""

import contextlib

import damaged_onnx
import numpy as np
import onnx
import pytest
from onnx_models import assert_outputs, declare, floats, ints, load, model, node
from test_onnx_generation import feed as decoder_feed

import lamina
from lamina import onnx_backend

X = floats(2, 40)
WEIGHTS = floats(40, 40)


def dense_model():
    return model([node("MatMul", ["x", "w"], ["y"], name="dense")], {"x": X}, ["y"], {"w": WEIGHTS})


def save_with_external_weights(folder, **entries):
    proto = dense_model()
    weights = proto.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_external_data_as_the_onnx_package_writes_them(tmp_path, monkeypatch):
    onnx.save(dense_model(), tmp_path / "model.onnx", save_as_external_data=True, location="w.bin")
    monkeypatch.chdir(tmp_path)
    session = lamina.load("model.onnx")
    (tmp_path / "w.bin").unlink()
    assert_outputs(session.run(X), [X @ WEIGHTS])


def test_external_data_past_four_gigabytes_in_a_subfolder(tmp_path):
    offset = 2**32 + 3
    (tmp_path / "data").mkdir()
    with open(tmp_path / "data/w.bin", "wb") as file:
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    path = save_with_external_weights(tmp_path, location="data/w.bin", offset=offset)
    assert_outputs(lamina.load(path).run(X), [X @ WEIGHTS])


@pytest.mark.parametrize("location", ["../w.bin", "{}/w.bin", "link", "up/w.bin", "../model2/w"])
def test_external_data_outside_the_folder_are_not_read(tmp_path, location):
    (tmp_path / "model2").mkdir()
    for outside in "w.bin", "model2/w":
        (tmp_path / outside).write_bytes(WEIGHTS.tobytes())
    path = save_with_external_weights(tmp_path / "model", location=location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "w.bin")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(lamina.InvalidModel, match=r"tensor 'w'.*outside the model's folder"):
        lamina.load(path)


@pytest.mark.parametrize(
    ("entries", "error", "message"),
    [
        ({"location": "absent.bin"}, lamina.FileError, "absent.bin"),
        ({"location": "w.bin", "offset": 4}, lamina.FileError, "6400 are wanted at offset 4"),
        ({"location": "w.bin", "offset": -4}, lamina.InvalidModel, "offset .* is '-4'"),
        ({"location": "w.bin", "length": 8}, lamina.InvalidModel, "8 bytes"),
        ({}, lamina.InvalidModel, "no location"),
    ],
)
def test_wrong_external_data(tmp_path, entries, error, message):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    with pytest.raises(error, match=f"tensor 'w'.*{message}"):
        lamina.load(save_with_external_weights(tmp_path, **entries))


def test_a_model_from_memory_has_no_external_data(tmp_path):
    with pytest.raises(lamina.FileError, match="loaded from memory"):
        lamina.load(save_with_external_weights(tmp_path, location="w.bin").read_bytes())


def test_initializers_that_are_listed_as_inputs_are_not_fed():
    proto = dense_model()
    proto.graph.input.insert(0, declare("w", shape=WEIGHTS.shape))
    assert [port.name for port in load(proto).inputs] == ["x"]


@pytest.mark.parametrize(
    "content",
    [b"", b"\x08\x07", b"plain text\n", b"\x89PNG\r\n\x1a\n", bytes(64), b"\x08\x07\x3a\x7f\x0a"],
)
def test_foreign_files(content):
    with pytest.raises(lamina.InvalidModel, match="neither a TFLite nor an ONNX model"):
        lamina.load(content)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (node("Relu", ["nowhere"], ["y"]), "its input 'nowhere'"),
        (node("Add", ["x"], ["y"]), r"input 1 \(B\) is missing"),
        (node("Concat", ["x", "x"], ["y"]), "attribute 'axis' is missing"),
        (node("Softmax", ["x"], ["y"], axis=1.0), "'axis' is a float instead of an integer"),
        (node("Softmax", ["x"], ["y"], axis=2), "axis 2"),
        (node("Reshape", ["x", "three"], ["y"]), r"\[3\]"),
        (node("Unsqueeze", ["x"], ["y"], axes=[1, -3]), "axis 1 is listed twice"),
        (node("Einsum", ["x"], ["y"], equation="ijk"), "'ijk' does not fit"),
        (node("Range", ["three", "three", "half"], ["y"]), "int64, int64 and float32"),
        (node("Clip", ["x", "x"], ["y"]), r"min is .*\[2, 40\].*one value is expected"),
        (node("If", ["x"], ["y"]), "it has no then_branch"),
        (node("Relu", ["x"], ["x"]), "its output 'x' is already defined"),
    ],
)
def test_a_malformed_node_is_named_with_its_fault(broken, message):
    broken.name = "culprit"
    with pytest.raises(lamina.InvalidModel, match=f"'culprit'.*{message}"):
        load(model([broken], {"x": X}, constants={"three": ints(3), "half": np.float32(0.5)}))


@pytest.mark.parametrize(
    ("extents", "error"),
    [([41, 40], lamina.InvalidModel), ([-1], lamina.InvalidModel), ([2**40], lamina.LimitExceeded)],
)
def test_a_tensor_must_fit_its_data(extents, error):
    proto = dense_model()
    proto.graph.initializer[0].dims[:] = extents
    with pytest.raises(error, match="tensor 'w'"):
        load(proto)


def test_every_blocker_shows_at_once_with_its_reason():
    nodes = [
        node("Mystery", ["x"], ["a"], domain="local"),
        node("Relu", ["a"], ["b"], colour="red"),
        node("Gelu", ["x"], ["c"], approximate="roughly"),
        node("Cast", ["x"], ["d"], to=onnx.TensorProto.STRING),
        node("Abs", ["text"], ["e"]),
        node("Neg", ["x", "x"], ["f"]),
    ]
    proto = model(nodes, {"x": X}, "bcdef", {"text": np.array(["word"], object)})
    with pytest.raises(lamina.UnsupportedModel) as refusal:
        load(proto)
    for reason in [
        "local.Mystery",
        "attribute 'colour' is unknown",
        "attribute 'approximate' is 'roughly'",
        "attribute 'to' is string",
        "input 'text' is string",
        "it has 2 inputs",
    ]:
        assert reason in str(refusal.value)
    assert not onnx_backend.is_compatible(proto)


SMALL = lamina.Limits(tensor_bytes=1 << 20)


def count_survivors(whole, count, use):
    proto, feed = whole()
    survivors = 0
    for damaged in damaged_onnx.mutants(np.random.default_rng(1), proto, count):
        with contextlib.suppress(lamina.Error):
            use(damaged, feed)
            survivors += 1
    return survivors


@pytest.mark.parametrize("whole", damaged_onnx.WHOLES)
def test_damaged_files_give_errors_and_nothing_worse(whole):
    def run(data, feed):
        lamina.load(data, threads=1, limits=SMALL).run(list(feed.values()))

    assert 0 < count_survivors(whole, 2000, run) < 2000


def test_a_damaged_decoder_keeps_its_cache_or_gives_errors():
    def generate(data, _):
        session = lamina.load(data, threads=1, limits=SMALL, kv_cache=4)
        session.run(decoder_feed(0, 3))
        session.rewind(2)
        session.set_state(session.state())
        session.run(decoder_feed(2, 1))

    assert 0 < count_survivors(damaged_onnx.decoder, 2000, generate) < 2000


def test_the_backend_interface():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA")
    assert onnx_backend.is_compatible(dense_model())
    assert_outputs([onnx_backend.run_model(dense_model(), [X])["y"]], [X @ WEIGHTS])
    clipped = onnx_backend.run_node(node("Clip", ["x", "", "most"], ["y"]), [X, np.float32(0)])
    assert_outputs(clipped, [np.minimum(X, 0)])
    with pytest.raises(lamina.InvalidArgument, match="CUDA"):
        onnx_backend.prepare(dense_model(), "CUDA")


@pytest.mark.parametrize(
    ("declared", "usual"),
    [
        (["n", 3, "h", "w"], (1, 3, 224, 224)),
        (["n", "h", 64, 1], (1, 224, 64, 1)),
        (["n", 12, "tokens", 64], (1, 12, 1, 64)),
        (["n", "tokens"], (1, 1)),
    ],
)
def test_only_an_image_is_usually_larger_than_one(declared, usual):
    session = load(model([node("Relu", ["x"], ["y"])], [declare("x", shape=declared)]))
    assert session.inputs[0].usual_shape == usual
