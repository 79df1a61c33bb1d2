import json
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from api_models import FOREVER, count_up, floats, onnx_adding, running_total, sum_and_difference

import lamina

ZEROS = np.zeros(1024, np.float32)


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture
def path(tmp_path):
    onnx.save(onnx_adding(1), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_model_comes_from_a_path_or_bytes(path, form):
    assert (lamina.load(form(path)).run(ZEROS)["y"] == 1).all()


def test_a_file_name_need_not_be_utf8(path):
    renamed = path.rename(path.with_name(os.fsdecode(b"\xff.onnx")))
    assert (lamina.load(renamed).run(ZEROS)["y"] == 1).all()


def test_changing_the_bytes_afterwards_changes_nothing(path):
    data = bytearray(path.read_bytes())
    session = lamina.load(data)
    data[:] = bytes(len(data))
    assert (session.run(ZEROS)["y"] == 1).all()


def test_errors_are_typed_and_name_the_file(path):
    with pytest.raises(lamina.FileError, match=r"absent\.onnx"):
        lamina.load(path.with_name("absent.onnx"))
    with pytest.raises(lamina.FileError):
        lamina.load(path.parent)
    for content in (path.read_bytes()[:100], b""):
        path.write_bytes(content)
        with pytest.raises(lamina.InvalidModel, match=r"model\.onnx"):
            lamina.load(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backends": ["Npu"]}, "Npu.*CpuRef"),
        ({"threads": -1}, "threads is -1"),
        ({"threads": 1.5}, "threads must be an integer"),
        ({"shapes": {"c": [1]}}, "inputs are.*a.*b"),
        ({"backend_options": {"CpuRef": {"Turbo": True}}}, "Turbo"),
        ({"backend_options": {"InstructionSet": "AVX2"}}, "InstructionSet.* must be a dict"),
        ({"backend_options": "CpuRef"}, "backend_options must be a dict, not str"),
        ({"shapes": [1, 3]}, "shapes must be a dict, not list"),
        ({"pins": "CpuRef"}, "pins must be a dict, not str"),
        ({"limits": {"layers": 3}}, "limits must be a lamina.Limits, not dict"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(lamina.InvalidArgument, match=message):
        lamina.load(sum_and_difference(), **options)


def test_limits_are_enforced():
    with pytest.raises(lamina.LimitExceeded):
        lamina.load(sum_and_difference([1000]), limits=lamina.Limits(tensor_bytes=100))


def test_a_limit_is_an_integer():
    with pytest.raises(lamina.InvalidArgument, match="memory_bytes must be an integer, not '2GiB'"):
        lamina.Limits(memory_bytes="2GiB")


def test_ports_describe_the_model():
    model = lamina.Model(sum_and_difference([None, 3]), "CpuRef", 3)
    a = model.inputs[0]
    assert (a.name, a.shape, a.usual_shape, a.quantization) == ("a", (None, 3), (1, 3), None)
    assert a.type == a.dtype.name == "float32"
    assert repr(model.outputs[1]) == "<'difference': float32 [?, 3]>"
    assert model.threads == 3


def test_a_model_that_cannot_be_placed_can_be_explained():
    graph, info = lamina.Graph(), lamina.TensorInfo([2])
    x = graph.add_input("x", info)
    graph.add_output("y", graph.add(lamina.StandIn("Warp", outputs=[info]), [x], name="odd\x1b[2J"))
    with pytest.raises(lamina.UnsupportedModel, match="Warp"):
        lamina.load(graph)
    report = lamina.Model(graph).explain()
    (layer,) = report.layers
    assert not report.is_placed
    assert (layer.name, layer.backend) == ("odd\x1b[2J", None)
    assert [support.backend for support in layer.refusals] == ["CpuAcc", "CpuRef"]
    assert "odd\\x1b[2J" in str(report)
    assert "CpuRef refuses" in str(report)


def test_a_model_is_explained_for_given_shapes():
    graph = lamina.Graph()
    inputs = [
        graph.add_input("x", lamina.TensorInfo([None, 3])),
        graph.add_constant([[1.0] * 3] * 2),
    ]
    graph.add_output("y", graph.add(lamina.FullyConnected(), inputs))
    model = lamina.Model(graph)
    assert [model.explain(s).layers[0].macs for s in ([], [(5, 3)], {"x": (7, 3)})] == [6, 30, 42]


def test_a_pickle_needs_no_file(path):
    session = lamina.load(path)
    onnx.save(onnx_adding(2), path)
    pickled = pickle.dumps(session)
    path.unlink()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).run([0.0] * 1024)[0].max())"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled) == b"1.0\n"


def test_a_pickle_keeps_options_and_state():
    session = lamina.load(running_total(), ["CpuRef"], 3)
    session.run(floats(5))
    copy = round_trip(session)
    assert copy.run(floats(1))[0] == 6
    assert copy.model.threads == 3
    assert {layer.backend for layer in copy.explain().layers} == {"CpuRef"}
    assert session.run(floats(2))[0] == 7


def test_subgraphs_and_errors_pickle():
    session = round_trip(lamina.load(count_up()))
    assert session.run(4)[0] == 4
    with pytest.raises(lamina.Cancelled) as caught:
        session.run(FOREVER, timeout=0.001)
    assert type(round_trip(caught.value)) is lamina.Cancelled


def test_a_real_model_matches_after_pickling(corpus):
    folder = corpus / "models/mlperf_tiny_resnet_int8"
    session = round_trip(lamina.load(folder / "model.tflite"))
    (scores,) = session.run(np.load(folder / "input_0.npy"))
    (tolerance,) = json.loads((folder / "case.json").read_text())["tolerance"]
    assert np.abs(scores.astype(int) - np.load(folder / "output_0.npy")).max() <= tolerance


@pytest.mark.parametrize("order", [1, -1])
def test_lamina_imports_before_or_after_other_engines(path, order):
    modules = ["lamina", "onnx, onnxruntime, ai_edge_litert.interpreter"][::order]
    script = f"""
import {", ".join(modules)}, numpy, sys
model = onnx.load(sys.argv[1])
model.ir_version = 10
feed = {{"x": numpy.ones(1024, "float32")}}
print(lamina.load(sys.argv[1]).run(feed)[0][0])
print(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0][0])
"""
    assert subprocess.check_output([sys.executable, "-c", script, path]).split() == [b"2.0"] * 2
