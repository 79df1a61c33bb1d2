import pickle

import numpy as np
import onnx
import pytest
from api_models import floats, onnx_adding, running_total

import lamina


def product(dtype):
    graph = lamina.Graph()
    inputs = [graph.add_input("x", lamina.TensorInfo([1, 4], dtype))]
    inputs.append(graph.add_constant(np.ones((2, 4), dtype)))
    graph.add_output("y", graph.add(lamina.FullyConnected(), inputs, name='"><b>'))
    return lamina.Model(graph)


def test_a_cause_has_a_fix_that_works():
    (cause,) = product("float64").explain().diagnose().causes
    assert (cause.backend, cause.layers, cause.macs, cause.seconds) == (
        "CpuAcc",
        ('"><b>',),
        8,
        None,
    )
    assert cause.fixes == ("CpuAcc would take this layer with float32 input",)
    assert product("float32").explain().diagnose().causes == ()


def test_measure_gives_times():
    diagnosis = lamina.measure(product("float64"), np.ones((1, 4)))
    assert diagnosis.shares[0].seconds == diagnosis.seconds[0] > 0


def test_a_notebook_gets_the_page_or_if_that_is_too_large_the_text():
    report = product("float64").explain()
    framed = report._repr_html_()
    assert framed.startswith("<iframe") and "&lt;svg" in framed and framed.count("<") == 2
    graph = lamina.Graph()
    x = graph.add_input("x", lamina.TensorInfo((1,), "float32"))
    for _ in range(5001):
        x = graph.add(lamina.Floor(), [x])
    graph.add_output("y", x)
    plain = lamina.Model(graph, simplify=False).explain()._repr_html_()
    assert "a page can draw 5000" in plain and plain.count("<") == 2


def test_a_report_pickles_without_its_backends():
    report = product("float64").explain()
    copy = pickle.loads(pickle.dumps(report))
    assert copy == report
    with pytest.raises(lamina.InvalidArgument, match="explain the model again"):
        copy.diagnose()


def test_compare_takes_a_graph_with_state_and_finds_an_infinity():
    model = lamina.Model(running_total())
    assert lamina.compare(model, floats(1)).outputs == {"total": 0}
    failed = lamina.compare(model, floats(np.inf))
    assert not failed and failed.first_non_finite == failed.workloads[0].workload.layers[0]


@pytest.mark.parametrize("external", [False, True])
def test_compare_takes_a_file(tmp_path, external):
    onnx.save(onnx_adding(2), tmp_path / "add.onnx", save_as_external_data=external)
    result = lamina.compare(lamina.Model(tmp_path / "add.onnx"), np.zeros(1024, np.float32))
    assert result and [x.workload.backend for x in result.workloads] == ["CpuAcc"]


def test_compare_checks_its_inputs():
    with pytest.raises(lamina.InvalidArgument, match=r"\[1, 4\]"):
        lamina.compare(product("float32"), np.ones((3, 3), np.float32))
