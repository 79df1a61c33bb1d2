import gc
import pickle

import numpy as np
import pytest
from api_models import floats, identity, running_total, sum_and_difference
from numpy.testing import assert_array_equal

import lamina

INPUTS = (floats(5, 7), floats(1, 2))


@pytest.fixture
def session():
    return lamina.load(sum_and_difference())


def test_outputs_are_indexed_by_position_and_name(session):
    outputs = pickle.loads(pickle.dumps(session.run(INPUTS)))
    total, difference = outputs
    assert outputs["sum"] is outputs[0] is total
    assert outputs["difference"] is outputs[-1] is difference
    assert {k: v.tolist() for k, v in dict(outputs).items()} == {
        "sum": [6, 9],
        "difference": [4, 5],
    }
    assert "sum" in outputs
    with pytest.raises(KeyError, match=r"no output 'total'.*'sum', 'difference'"):
        outputs["total"]


def test_finding_an_output_by_name_does_not_search_the_others():
    comparisons = []

    class Counted(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    graph, names = lamina.Graph(), [f"y{index}" for index in range(100)]
    for index, name in enumerate([*names, "y0"]):
        graph.add_output(name, graph.add_constant([index]))
    outputs = lamina.load(graph).run()
    assert [outputs[name][0] for name in map(Counted, names) if name in outputs] == [*range(100)]
    assert len(comparisons) <= 3 * len(names)


def test_outputs_outlive_later_runs_and_the_session():
    session = lamina.load(running_total())
    kept = [session.run(floats(1))[0] for _ in range(4)]
    del session
    gc.collect()
    assert_array_equal(kept, [[1], [2], [3], [4]])


def test_an_output_shares_no_memory_with_an_input_or_a_constant():
    graph = identity(lamina.TensorInfo([2]))
    graph.add_output("constant", graph.add_constant([3.0]))
    session, x = lamina.load(graph), floats(1, 2)
    for output in session.run(x):
        output.fill(0)
    assert [output.tolist() for output in session.run(x)] == [[1, 2], [3]]


def test_out_receives_the_outputs(session):
    total, difference = floats(0, 0), floats(0, 0)
    outputs = session.run(INPUTS, out=[total, difference])
    assert outputs[0] is total
    assert_array_equal([total, difference], [[6, 9], [4, 5]])


def test_out_may_be_partial_and_strided(session):
    table = np.zeros((2, 2), np.float32)
    outputs = session.run(INPUTS, out={"difference": table[:, 1]})
    assert_array_equal(table, [[0, 4], [0, 5]])
    assert_array_equal(outputs["sum"], [6, 9])


def test_out_may_be_an_input(session):
    a, b = floats(5, 7), floats(1, 2)
    session.run([a, b], out=[a, b])
    assert_array_equal([a, b], [[6, 9], [4, 5]])


class Foreign:
    """Another library's tensor."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    ("view", "stepped"),
    [
        (lambda x: x, [[2, 3], [4, 5]]),
        (Foreign, [[2, 3], [4, 5]]),
        (lambda x: [x[0], x[1]], [[2, 3], [4, 5]]),
        (lambda x: x.T, [[2, 4], [3, 5]]),
        (lambda x: Foreign(x.T), [[2, 4], [3, 5]]),
    ],
    ids=["itself", "DLPack", "rows", "strided", "strided DLPack"],
)
def test_a_failed_run_leaves_an_input_that_is_also_out(view, stepped):
    session = lamina.load(sum_and_difference([2, 2]), "CpuRef")
    x, ones = floats([1, 2], [3, 4]), np.ones((2, 2), np.float32)

    def fail_once_written(run):
        if run.workload.layers == ("add",):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        session.run([view(x), ones], out={"sum": x}, observer=fail_once_written)
    assert_array_equal(x, [[1, 2], [3, 4]])
    session.run([view(x), ones], out={"sum": x})
    assert_array_equal(x, stepped)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"sum": np.zeros(2)}, "out for 'sum' is float64"),
        ({"sum": floats(0, 0, 0)}, r"sum.*\[2\].*\[3\]"),
        ({"sum": np.frombuffer(bytes(8), np.float32)}, "out for 'sum' is read-only"),
        ({"sum": [0.0, 0.0]}, "must be an array, not list"),
        ([floats(0, 0)] * 2, "overlaps"),
    ],
)
def test_an_unfit_out_is_refused(session, out, message):
    with pytest.raises(lamina.InvalidArgument, match=message):
        session.run(INPUTS, out=out)


def test_an_observer_sees_each_workload_and_keeps_its_outputs():
    session, runs = lamina.load(sum_and_difference(), "CpuRef"), []
    session.run(INPUTS, observer=runs.append)
    session.run([floats(0, 0), floats(0, 0)])
    seen = {run.workload.layers: run.outputs[0].tolist() for run in runs}
    assert seen == {("add",): [6, 9], ("subtract",): [4, 5]}


def test_a_profile_times_the_workloads_of_the_plan(session):
    runs = session.profile(INPUTS)
    assert tuple(run.workload for run in runs) == session.explain().workloads
    assert all(run.seconds > 0 for run in runs)


def test_state_is_carried_saved_and_reset():
    session = lamina.load(running_total())
    session.run(floats(2))
    saved = session.state()
    assert session.run(floats(3))[0] == 5
    session.set_state(saved)
    assert session.run(floats(1))[0] == 3
    session.reset()
    assert session.run(floats(1))[0] == 1


def test_any_arrangement_of_buffers_is_refused_or_right():
    graph = lamina.Graph()
    for name in "abc":
        graph.add_output(
            name, graph.add(lamina.Floor(), [graph.add_input(name, lamina.TensorInfo([2]))])
        )
    session, rng = lamina.load(graph, threads=1), np.random.default_rng(0)
    for _ in range(300):
        memory, starts = np.arange(12, dtype=np.float32) + 0.5, rng.integers(0, 11, 6)
        views = [memory[start : start + 2] for start in starts]
        if np.diff(np.sort(starts[3:])).min() < 2:
            with pytest.raises(lamina.InvalidArgument, match="overlaps"):
                session.run(views[:3], out=views[3:])
        else:
            session.run(views[:3], out=views[3:])
            assert [list(view) for view in views[3:]] == [[s, s + 1] for s in starts[:3]]
