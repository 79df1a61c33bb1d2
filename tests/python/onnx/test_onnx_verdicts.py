"""What `require` and `compare` say of whole models."""

import numpy as np
import pytest
from corpus_folders import arrays, model_path
from onnx import TensorProto
from onnx_models import declare, floats, graph, ints, load, model, node

import lamina

# In float64, CpuAcc has a kernel for the first, and none for the second.
FAST, SLOW = "Tanh", "LogSoftmax"
X = floats(3, 8)


def in_float64(operator, source, result, name):
    return [
        node("Cast", [source], [f"{name}_wide"], to=TensorProto.DOUBLE),
        node(operator, [f"{name}_wide"], [f"{name}_exact"], name=name),
        node("Cast", [f"{name}_exact"], [result], to=TensorProto.FLOAT),
    ]


def looping(operator):
    """Applies the operator to the row that the counter picks, behind some shape arithmetic."""
    nodes = [
        node("Unsqueeze", ["turn", "zero"], ["start"]),
        node("Add", ["start", "one"], ["end"]),
        node("Slice", ["x", "start", "end", "zero"], ["row"]),
        node("Shape", ["row"], ["shape"]),
        node("Reshape", ["row", "shape"], ["same"]),
        *in_float64(operator, "same", "result", "inner"),
        node("Identity", ["go"], ["again"]),
    ]
    inputs = [declare("turn", np.int64, []), declare("go", bool, [])]
    body = graph(nodes, inputs, [declare("again", bool), declare("result")])
    constants = {"turns": np.int64(3), "zero": ints(0), "one": ints(1)}
    return model([node("Loop", ["turns", ""], ["y"], body=body)], {"x": X}, constants=constants)


def branching(operator):
    """Applies the operator on the side that `X` does not take."""

    def side(name, kind):
        nodes = [
            node("Shape", ["x"], [f"{name}_shape"]),
            node("Reshape", ["x", f"{name}_shape"], [f"{name}_same"]),
            *in_float64(kind, f"{name}_same", f"{name}_result", name),
        ]
        return graph(nodes, [], [declare(f"{name}_result")])

    nodes = [
        node("ReduceMax", ["x"], ["most"], keepdims=0),
        node("Greater", ["most", "zero"], ["is_positive"]),
        node(
            "If",
            ["is_positive"],
            ["y"],
            then_branch=side("outer", FAST),
            else_branch=side("inner", operator),
        ),
    ]
    return model(nodes, {"x": X}, constants={"zero": np.float32(0)})


@pytest.mark.parametrize("build", [looping, branching])
def test_require_looks_inside_loops_and_branches(build):
    session = load(build(FAST), require="CpuAcc")
    np.testing.assert_allclose(session.run([X])[0].reshape(X.shape), np.tanh(X), atol=1e-6)
    with pytest.raises(lamina.UnsupportedModel, match=r"'inner'.* runs on CpuRef, not CpuAcc"):
        load(build(SLOW), require="CpuAcc")
    placed = {layer.name: layer.backend for layer in load(build(SLOW)).explain().layers}
    assert placed["inner"] == "CpuRef"


def test_require_passes_a_real_model_whose_branches_run_on_cpuacc(corpus):
    folder = corpus / "models/silero_vad_if_onnx"
    inputs = arrays(folder, "input")
    names = [port.name for port in lamina.load(model_path(folder)).inputs]
    shapes = {name: array.shape for name, array in zip(names, inputs, strict=True)}
    session = lamina.load(model_path(folder), require="CpuAcc", shapes=shapes)
    session.run(inputs)
    assert {workload.backend for workload in session.explain().workloads} == {"CpuAcc"}


def test_compare_fails_outputs_that_small_errors_have_taken_far_off():
    # The logistic map doubles an error in each step, and CpuAcc's sigmoid starts one.
    nodes = [node("Sigmoid", ["x"], ["v0"])]
    for step in range(40):
        nodes += [
            node("Sub", ["one", f"v{step}"], [f"rest{step}"]),
            node("Mul", [f"v{step}", f"rest{step}"], [f"product{step}"]),
            node("Mul", [f"product{step}", "four"], [f"v{step + 1}"]),
        ]
    x = floats(256)
    constants = {"one": np.float32(1), "four": np.float32(4)}
    comparison = lamina.compare(load(model(nodes, {"x": x}, ["v40"], constants)).model, [x])
    assert comparison.outputs["v40"] > 0.5
    assert not comparison
    assert (comparison.first_divergence, comparison.first_wrong_output) == (None, "v40")
    assert "output 'v40' is out of tolerance" in comparison.verdict


MASKS = {
    "given": [node("Identity", ["minus_infinity"], ["mask"])],
    "computed": [node("Log", ["keep"], ["mask"], name="log")],
}


@pytest.mark.parametrize(
    ("mask", "output", "blamed"),
    [
        ("given", "weights", None),
        ("given", "masked", None),
        ("computed", "weights", None),
        ("computed", "masked", "log"),
    ],
)
def test_compare_blames_only_an_infinity_that_arises_and_gets_out(mask, output, blamed):
    keep = np.tri(8, dtype=np.float32)
    feeds = {"x": floats(8, 8), "keep": keep}
    constants = {"minus_infinity": np.where(keep, 0, -np.inf).astype(np.float32)}
    nodes = [
        *MASKS[mask],
        node("Add", ["x", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["weights"]),
    ]
    comparison = lamina.compare(load(model(nodes, feeds, [output], constants)).model, feeds)
    assert (bool(comparison), comparison.first_non_finite) == (blamed is None, blamed)
