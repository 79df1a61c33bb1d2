"""One session at many shapes, for which the model is simplified only once."""

import os

import numpy as np
import onnx
import pytest
from corpus_folders import arrays, folders, model_path
from free_graphs import FreeGraph
from onnx_models import assert_matches, declare, floats, free_model, ints, load, model, node, oracle

import lamina

GRAPHS = 20_000 if os.environ.get("LAMINA_EXHAUSTIVE") else 600
ARCHITECTURES = ("convnextv2", "deberta", "qwen3", "roberta", "wavlm")


def assert_close(found, expected, where):
    for ours, theirs in zip(found, expected, strict=True):
        error = 1e-4 * max(1, np.abs(theirs).max(initial=0))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=error, strict=True, err_msg=where)


@pytest.mark.parametrize("part", range(4))
def test_random_graphs_match_the_unsimplified_reference_at_every_shape(part):
    compared = shared = 0
    for seed in range(part, GRAPHS, 4):
        sample = FreeGraph(seed)
        reference = load(sample.proto, backends="CpuRef", simplify=False)
        session = load(sample.proto)
        for inputs in sample.runs():
            try:
                expected = reference.run(inputs)
            except lamina.InvalidArgument:
                continue
            assert_close(session.run(inputs), expected, f"seed {seed}, {[x.shape for x in inputs]}")
            compared += 1
            shared += not session.explain().simplified_for_each_shape
    assert compared > GRAPHS
    assert shared > 0.8 * compared


def export_runs(folder):
    (stored,) = arrays(folder, "input")
    free = [
        d.dim_param for d in onnx.load(model_path(folder)).graph.input[0].type.tensor_type.shape.dim
    ]
    for batch, scale in [(2, 1), (1, 0.6), (3, 1.5), (1, 1), (2, 0.8), (1, 2)]:
        lengths = [
            int(n * scale) if name else n for n, name in zip(stored.shape, free, strict=True)
        ]
        yield np.resize(stored, [batch, *lengths[1:]])


@pytest.mark.parametrize("name", folders("field/exports"))
def test_exports_are_right_at_every_shape_whatever_came_before(corpus, name):
    path = model_path(corpus / name)
    runs = list(export_runs(corpus / name))
    forwards, backwards = lamina.load(path, threads=1), lamina.load(path, threads=1)
    results = [forwards.run(x) for x in runs]
    for x, found in reversed(list(zip(runs, results, strict=True))):
        assert_close(found, oracle(str(path), {"x": x}), str(x.shape))
        for ours, again in zip(found, backwards.run(x), strict=True):
            np.testing.assert_array_equal(ours, again)
        if any(architecture in name for architecture in ARCHITECTURES):
            assert backwards.explain().simplified_for_each_shape == ""


def convolutions(shape):
    nodes = [
        node("Conv", ["x", "a"], ["p"], pads=[1] * 4),
        node("Relu", ["p"], ["q"]),
        node("Conv", ["q", "b"], ["r"], pads=[1] * 4, group=16),
        node("Conv", ["r", "c"], ["s"]),
        node("Add", ["s", "q"], ["y"]),
    ]
    weights = {"a": floats(16, 16, 3, 3), "b": floats(16, 1, 3, 3), "c": floats(16, 16, 1, 1)}
    return model(nodes, [declare("x", shape=shape)], constants=weights)


@pytest.mark.parametrize("threads", [1, 2])
def test_reused_steps_give_the_bits_of_a_model_of_fixed_shape(threads):
    free = load(convolutions([1, 16, "h", "w"]), threads=threads)
    for size in [(8, 8), (9, 7), (2, 3), (40, 41), (43, 39), (1, 1), (90, 70), (12, 30), (8, 9)]:
        x = floats(1, 16, *size)
        fixed = load(convolutions(x.shape), threads=threads)
        np.testing.assert_array_equal(free.run(x)[0], fixed.run(x)[0])
        assert [w.macs for w in free.explain().layers] == [w.macs for w in fixed.explain().layers]


def positions():
    nodes = [
        node("Shape", ["x"], ["length"], start=1, end=2),
        node("Slice", ["table", "zero", "length"], ["rows"]),
        node("Add", ["x", "rows"], ["sum"], name="add_positions"),
        node("Mul", ["sum", "mask"], ["y"]),
    ]
    inputs = [
        declare("x", shape=["batch", "length", 2]),
        declare("mask", shape=["batch", "length", 1]),
    ]
    outputs = [declare("y", shape=["batch", "length", 2])]
    return model(nodes, inputs, outputs, {"table": floats(40, 2), "zero": ints(0)})


def test_ports_show_the_names_of_their_axes():
    session = load(positions())
    assert (
        session.inputs[0].axis_names == session.outputs[0].axis_names == ("batch", "length", None)
    )
    assert str(session.inputs[1]) == "float32 [batch, length, 1]"
    assert load(positions(), shapes={"x": [1, None, 2]}).inputs[0].axis_names == (
        None,
        "length",
        None,
    )


def test_a_shape_that_does_not_fit_names_its_axis_and_leaves_the_session_usable():
    session = load(positions())
    blame = r"^input 'x' has 41 along axis 1 \('length'\), input 'mask' has 41 [^,]*, which .*'add_"
    with pytest.raises(lamina.InvalidArgument, match=blame):
        session.run([floats(3, 41, 2), floats(3, 41, 1)])
    with pytest.raises(
        lamina.InvalidArgument, match=r"^input 'x' has 3 along axis 0 .*'mask' has 2"
    ):
        session.run([floats(3, 32, 2), floats(2, 32, 1)])
    feeds = {"x": floats(3, 40, 2), "mask": floats(1, 40, 1)}
    assert_close(session.run(feeds), oracle(positions(), feeds), "")


@pytest.mark.parametrize("shape", [["batch", "length"], None])
def test_an_unknown_operator_is_reported_at_load(shape):
    nodes = [node("Relu", ["x"], ["r"]), node("Nonesuch", ["r"], ["y"], domain="local")]
    with pytest.raises(lamina.UnsupportedModel, match="Nonesuch"):
        load(model(nodes, [declare("x", shape=shape)]))


def test_a_broken_requirement_is_reported_at_load():
    proto = model([node("Det", ["x"], ["y"])], [declare("x", np.float64, ["batch", 2, 2])])
    with pytest.raises(lamina.UnsupportedModel, match="runs on CpuRef, not CpuAcc"):
        load(proto, require="CpuAcc")


def test_the_report_says_why_a_model_is_simplified_for_each_shape():
    nodes = [node("Squeeze", ["x"], ["s"], name="squeeze"), node("Relu", ["s"], ["y"])]
    session = load(model(nodes, [declare("x", shape=["batch", 3])]))
    assert session.run(floats(2, 3))[0].shape == (2, 3)
    assert session.explain().simplified_for_each_shape == ""
    assert session.run(floats(1, 3))[0].shape == (3,)
    assert "'s' is float32 [3], not float32 [?, 3]" in session.explain().simplified_for_each_shape


@pytest.mark.parametrize("steps", [(1, 1), (2, 1), (1, -1), (-2, 3)])
@pytest.mark.parametrize("axes", [(0, 1), (1, 2), (2, 0)])
def test_a_slice_takes_its_bounds_from_the_run(axes, steps):
    nodes = [
        node("Slice", ["x", "starts", "ends", "axes", "steps"], ["s"]),
        node("Neg", ["s"], ["y"]),
    ]
    bounds = np.random.default_rng(0).integers(-7, 8, (40, 2, 2))
    feeds = [{"x": floats(4, 5, 3), "starts": starts, "ends": ends} for starts, ends in bounds]
    constants = {"axes": ints(*axes), "steps": ints(*steps)}
    assert_matches(model(nodes, feeds[0], constants=constants), *feeds)


def with_target(operator):
    inputs = [declare("x", shape=["rows", 4]), declare("target", np.int64, [2])]
    return model([node(operator, ["x", "target"], ["r"]), node("Neg", ["r"], ["y"])], inputs)


def doubled_columns():
    """A reshape to [rows of x, twice the length of w]."""
    nodes = [
        node("Shape", ["x"], ["rows"], end=1),
        node("Shape", ["w"], ["half"]),
        node("Add", ["half", "half"], ["columns"]),
        node("Concat", ["rows", "columns"], ["target"], axis=0),
        node("Reshape", ["x", "target"], ["y"]),
    ]
    return model(nodes, [declare("x", shape=["rows", 4]), declare("w", shape=["half"])])


def test_a_computed_extent_is_not_taken_from_the_others():
    feeds = [{"x": floats(rows, 4), "w": floats(half)} for rows, half in [(3, 2), (0, 3), (0, 2)]]
    session = assert_matches(doubled_columns(), *feeds)
    with pytest.raises(lamina.InvalidArgument, match="cannot be reshaped"):
        session.run([floats(3, 4), floats(3)])


@pytest.mark.parametrize("operator", ["Reshape", "Expand"])
def test_a_target_that_does_not_fit_is_an_error(operator):
    session = assert_matches(with_target(operator), {"x": floats(3, 4), "target": ints(3, 4)})
    with pytest.raises(lamina.InvalidArgument, match=f"'r' .{operator}"):
        session.run([floats(3, 4), ints(3, 5)])


def test_a_refusal_after_a_computed_target_names_the_layer():
    nodes = [node("Reshape", ["x", "target"], ["r"]), node("LogSoftmax", ["r"], ["y"], name="log")]
    inputs = [declare("x", np.float64, ["rows", 4]), declare("target", np.int64, [1])]
    with pytest.raises(lamina.UnsupportedModel, match="'log'"):
        load(model(nodes, inputs), backends="CpuAcc").run([np.ones((3, 4)), ints(12)])


def test_extents_that_depend_on_rounding_are_the_same_on_every_path():
    nodes = [node("Shape", ["x"], ["t0"]), node("Cast", ["t0"], ["t1"], to=1)]
    nodes += [node("Log", ["t1"], ["t2"]), node("Exp", ["t2"], ["t3"])]
    nodes += [node("Cast", ["t3"], ["t4"], to=7), node("ConstantOfShape", ["t4"], ["y"])]
    proto = model(nodes, [declare("x", shape=["n"])])
    session, reference = load(proto), load(proto, backends="CpuRef", simplify=False)
    for x in map(floats, range(1, 60)):
        assert session.run(x)[0].shape == reference.run(x)[0].shape


def test_a_range_takes_its_start_from_the_run():
    bounds = [(3, 7), (9, 13), (5, 5), (7, 3), (2**63 - 2, 1 - 2**63)]
    feeds = [{"start": np.array(start), "limit": np.array(limit)} for start, limit in bounds]
    nodes = [node("Range", ["start", "limit", "one"], ["y"])]
    assert_matches(model(nodes, feeds[0], constants={"one": np.array(1)}), *feeds)


def test_like_layers_share_work_only_while_their_tensors_are_alike():
    """Three towers of the same layers. Two have one input, and other constants or fields."""
    nodes = []
    for name, source, alpha, bias in [("p", "a", 1, "u"), ("q", "b", 1, "u"), ("r", "a", 2, "v")]:
        nodes += [
            node("Softmax", [source], [f"{name}1"], axis=0),
            node("Concat", [f"{name}1", bias], [f"{name}2"], axis=0),
            node("Elu", [f"{name}2"], [f"{name}3"], alpha=float(alpha)),
            node("Transpose", [f"{name}3"], [name]),
        ]
    lengths = [(3, 3), (4, 4), (5, 6), (7, 7), (7, 8), (9, 8), (8, 8), (4, 9)]
    feeds = [{"a": floats(a, 20), "b": floats(b, 20, seed=1)} for a, b in lengths]
    constants = {"u": floats(2, 20), "v": floats(2, 20, seed=1)}
    axes = {"a": {0: "n"}, "b": {0: "m"}}
    assert_matches(free_model(nodes, feeds[0], axes, "pqr", constants), *feeds)
