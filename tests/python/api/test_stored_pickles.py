"""Pickles that earlier releases wrote must open, whole.

The files in `pickles/v1` were written by Lamina 0.1.0, from the tests' own models. Never write them
again: if one stops opening, the fault is in the package.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from api_models import floats, running_total

import lamina


@pytest.fixture(params=[False, True], ids=["as stored", "pickled again"])
def stored(request):
    def open_pickle(name):
        value = pickle.loads((Path(__file__).parent / f"pickles/v1/{name}.pickle").read_bytes())
        return pickle.loads(pickle.dumps(value)) if request.param else value

    return open_pickle


def test_a_model_keeps_its_file_and_every_option(stored):
    """`onnx_adding(3)`."""
    model = stored("onnx_model")
    assert (lamina.Session(model).run(np.zeros((2, 1024), np.float32))["y"] == 3).all()
    assert (model.threads, model.inputs[0].shape) == (3, (None, 1024))
    assert {layer.backend for layer in model.explain([(1, 1024)]).layers} == {"CpuRef"}
    assert lamina.compare(model, np.zeros((1, 1024), np.float32))
    assert (model.metadata.format, model.metadata.graph_name) == ("onnx", "add")
    options = model._options
    assert (options.simplify, options.adapt, options.max_partitions) == (False, False, 2)
    assert (options.require, options.backend_options) == (
        "CpuRef",
        {"CpuAcc": {"FastMathEnabled": True}},
    )
    with pytest.raises(lamina.LimitExceeded, match="tensor_bytes"):
        model.explain([(100, 1024)])


def test_a_session_of_a_graph_keeps_its_state(stored):
    """`running_total()`, after adding 5."""
    session = stored("graph_session")
    assert session.run(floats(1))["total"] == 6
    session.reset()
    assert session.run(floats(1))["total"] == 1


def test_a_session_keeps_its_subgraphs(stored):
    """`count_up()`."""
    assert stored("loop_session").run(4)["count"] == 4


def test_a_model_keeps_its_quantisation_and_its_layers_fields(stored):
    """The largest of each two int8 values, of scale 0.5 and zero point 1."""
    session = lamina.Session(stored("quantized_model"))
    assert session.outputs[0].quantization == lamina.Quantization(0.5, 1)
    assert session.run(floats(1, 2, 4, 3).reshape(1, 1, 4, 1))[0].ravel().tolist() == [5, 9]


# These are the signature `get` of files in `test_tflite_signatures.py`, after one run on [[1, 2]].
@pytest.mark.parametrize(
    ("name", "get", "add"),
    [
        ("initializer_each", [102, 104], [11, 12]),
        ("two_initializers", [102, 104], [11, 12]),
        ("variable_tensors", [13, 16], [14, 18]),
    ],
)
def test_a_session_of_one_signature_keeps_its_variables(stored, name, get, add):
    session, x = stored(name), floats([1, 2])
    assert (-session.run(x)["y"]).tolist() == [get]
    assert (-session.for_signature("add").run(x)["y"]).tolist() == [add]


def test_a_later_format_is_named(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(lamina._pickles, "VERSION", 99)
        pickled = pickle.dumps(lamina.load(running_total()))
    with pytest.raises(pickle.UnpicklingError, match="format version 99"):
        pickle.loads(pickled)
