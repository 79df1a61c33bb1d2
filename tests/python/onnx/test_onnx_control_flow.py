"""Functions, branches, loops, and shapes that change."""

import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx_models import assert_matches, declare, floats, graph, ints, load, model, node

import lamina


def function(name, inputs, nodes, opset=17, **extra):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, ["out"], nodes, opsets, **extra)


def referring(source, name, to):
    source.attribute.append(AttributeProto(name=name, ref_attr_name=to, type=AttributeProto.FLOAT))
    return source


def test_functions_nest_and_pass_attributes_on():
    leak = referring(node("LeakyRelu", ["a"], ["out"]), "alpha", "slope")
    inner = function("Leak", ["a"], [leak], attribute_protos=[helper.make_attribute("slope", 0.5)])
    call = referring(node("Leak", ["a"], ["b"], domain="local"), "slope", "gradient")
    nodes = [call, node("Clip", ["b", "", "most"], ["out"])]
    outer = function("Block", ["a", "most"], nodes, attributes=["gradient"])
    calls = [
        node("Block", ["x", "top"], ["b"], domain="local", gradient=0.25, name="first"),
        node("Block", ["b"], ["y"], domain="local"),
    ]
    x = np.array([-8, 0.5, 3], np.float32)
    proto = model(calls, {"x": x}, constants={"top": np.float32(1)}, functions=[inner, outer])
    session = load(proto, simplify=False)
    assert session.run(x)[0].tolist() == [-1, 0.5, 1]
    assert session.explain().layers[0].name == "first/b/out"


def test_functions_are_told_apart_by_overload():
    functions = [
        function("F", ["a"], [node(op, ["a"], ["out"])], overload=op) for op in ("Abs", "Neg")
    ]
    calls = [node("F", ["x"], [op], domain="local", overload=op) for op in ("Abs", "Neg")]
    feed = {"x": floats(5)}
    assert_matches(model(calls, feed, ["Abs", "Neg"], functions=functions), feed)


def test_a_function_that_calls_itself_meets_the_depth_limit():
    call = node("F", ["a"], ["out"], domain="local")
    proto = model([call], {"a": floats(1)}, ["out"], functions=[function("F", ["a"], [call])])
    with pytest.raises(lamina.LimitExceeded, match="subgraph_depth"):
        load(proto)


def test_functions_that_multiply_meet_the_layer_limit():
    functions = [function("F0", ["a"], [node("Identity", ["a"], ["out"])])]
    for level in range(1, 30):
        twice = [node(f"F{level - 1}", [a], [b], domain="local") for a, b in ("ab", ("b", "out"))]
        functions.append(function(f"F{level}", ["a"], twice))
    proto = model(
        [node("F29", ["x"], ["y"], domain="local")], {"x": floats(1)}, functions=functions
    )
    with pytest.raises(lamina.LimitExceeded, match="layers"):
        load(proto, limits=lamina.Limits(layers=1000))


def branch(*nodes):
    return graph(nodes, [], [declare(nodes[-1].output[0])])


def test_nested_branches_read_outer_values_and_may_differ_in_shape():
    inner = node(
        "If",
        ["second"],
        ["inner"],
        then_branch=branch(node("Add", ["doubled", "w"], ["sum"])),
        else_branch=branch(node("Concat", ["x", "w"], ["joined"], axis=0)),
    )
    outer = node(
        "If",
        ["first"],
        ["chosen"],
        then_branch=branch(node("Add", ["x", "x"], ["doubled"]), inner),
        else_branch=branch(node("Identity", ["w"], ["same"])),
    )
    feeds = [
        {"x": floats(3), "first": np.array(first), "second": np.array(second)}
        for first in (True, False)
        for second in (True, False)
    ]
    nodes = [outer, node("Neg", ["chosen"], ["y"])]
    assert_matches(model(nodes, feeds[0], constants={"w": floats(3, seed=1)}), *feeds)


def test_a_branch_that_is_not_taken_need_not_fit_the_shapes():
    choice = node(
        "If",
        ["is_row"],
        ["y"],
        then_branch=branch(node("Squeeze", ["x", "zero"], ["squeezed"])),
        else_branch=branch(node("Relu", ["x"], ["kept"])),
    )
    nodes = [node("Shape", ["x"], ["rows"], end=1), node("Equal", ["rows", "one"], ["is_row"])]
    constants = {"zero": ints(0), "one": ints(1)}
    proto = model([*nodes, choice], [declare("x", shape=["n", 3])], constants=constants)
    assert_matches(proto, {"x": floats(1, 3)}, {"x": floats(2, 3)})
    fixed = load(proto, shapes={"x": (2, 3)})
    assert fixed.run(floats(2, 3))[0].shape == (2, 3)


def growing_loop(count, condition):
    """Appends `x` to a list until that is longer than five, and keeps each turn's number."""
    nodes = [
        node("Concat", ["list", "x"], ["longer"], axis=0),
        node("Size", ["longer"], ["length"]),
        node("LessOrEqual", ["length", "five"], ["goes_on"]),
        node("Mul", ["turn", "five"], ["multiple"]),
    ]
    inputs = [declare("turn", np.int64, []), declare("go", bool, []), declare("list")]
    outputs = [declare("goes_on", bool), declare("longer"), declare("multiple", np.int64, [])]
    loop = node("Loop", [count, condition, "x"], ["y", "all"], body=graph(nodes, inputs, outputs))
    declared = [declare("x", shape=[2]), declare("most", np.int64, []), declare("start", bool, [])]
    return model([loop], declared, ["y", "all"], {"five": np.int64(5)})


def loop_feed(most, start):
    return {"x": floats(2), "most": np.array(most), "start": np.array(start)}


@pytest.mark.parametrize("count", ["most", ""])
def test_loops_end_on_their_count_or_their_condition(count):
    feeds = [loop_feed(most, start) for most in (0, 1, 9) for start in (True, False)]
    assert_matches(growing_loop(count, "start"), *feeds)


def test_a_loop_without_a_first_condition_ignores_its_bodys():
    y, multiples = load(growing_loop("most", "")).run(loop_feed(4, True))
    assert (y.shape, multiples.tolist()) == ((10,), [0, 5, 10, 15])


def test_a_loop_that_never_ends_can_be_cancelled():
    inputs = [declare("turn", np.int64, []), declare("go", bool, []), declare("value")]
    body = graph([node("Neg", ["value"], ["next"])], inputs, ["go", "next"])
    proto = model([node("Loop", ["", "", "x"], ["y"], body=body)], {"x": floats(2)})
    with pytest.raises(lamina.Cancelled):
        load(proto).run(floats(2), timeout=0.01)


def counted_loop(nodes, outputs, counter=(), condition=()):
    """Turns once for each row of `x`, and stacks `outputs`."""
    inputs = [declare("turn", np.int64, counter), declare("go", bool, condition)]
    body = graph([node("Identity", ["go"], ["again"]), *nodes], inputs, ["again", *outputs])
    names = [f"y{i}" for i in range(len(outputs))]
    outer = [
        node("Shape", ["x"], ["rows"], end=1),
        node("Loop", ["rows", "yes"], names, body=body),
    ]
    constants = {"yes": np.ones(condition, bool), "zero": ints(0), "one": ints(1)}
    return model(outer, [declare("x", shape=["n", 4])], names, constants)


ROW_OF_THE_TURN = [
    node("Unsqueeze", ["turn", "zero"], ["first"]),
    node("Add", ["first", "one"], ["last"]),
    node("Slice", ["x", "first", "last", "zero"], ["cut"]),
    node("Squeeze", ["cut", "zero"], ["row"]),
]
FIRST_ROW = [node("Slice", ["x", "zero", "one"], ["cut"]), ROW_OF_THE_TURN[-1]]


@pytest.mark.parametrize("nodes", [ROW_OF_THE_TURN, FIRST_ROW], ids=["waits", "does not fit"])
def test_a_loop_that_takes_no_turn_keeps_the_declared_shape(nodes):
    proto = counted_loop(nodes, [declare("row", shape=[4])])
    assert_matches(proto, {"x": floats(0, 4)}, {"x": floats(3, 4)})
    assert load(proto, shapes={"x": (0, 4)}).run(floats(0, 4))[0].shape == (0, 4)


def test_a_loop_that_takes_no_turn_keeps_a_shape_that_only_planning_shows():
    nodes = [*ROW_OF_THE_TURN, node("Gather", ["x", "turn"], ["picked"])]
    proto = counted_loop(nodes, [declare("row", shape=[4]), "picked"])
    assert_matches(proto, {"x": floats(0, 4)})


def test_a_scan_over_nothing_keeps_the_declared_shape():
    nodes = [node("Expand", ["w", "shape"], ["item"])]
    body = graph(nodes, [declare("shape", np.int64, [2])], [declare("item", shape=[2, 3])])
    scan = node("Scan", ["shapes"], ["y"], body=body, num_scan_inputs=1)
    proto = model([scan], [declare("shapes", np.int64, ["n", 2])], constants={"w": floats(3)})
    assert load(proto).run(np.zeros((0, 2), np.int64))[0].shape == (0, 2, 3)


@pytest.mark.parametrize(("counter", "condition"), [([1], []), ([], [1]), ([1], [1])])
def test_a_loops_counter_and_condition_have_the_ranks_that_its_body_declares(counter, condition):
    nodes = [node("Gather", ["x", "turn"], ["row"]), node("Not", ["go"], ["stop"])]
    assert_matches(counted_loop(nodes, ["row", "stop"], counter, condition), {"x": floats(3, 4)})


def test_scans_follow_their_axes_and_directions():
    nodes = [node("Add", ["sum", "a"], ["next"]), node("Mul", ["next", "w"], ["item"])]
    body = graph(nodes, [declare("sum"), declare("a")], [declare("next"), declare("item")])
    layout = {"scan_input_axes": [1], "scan_input_directions": [1]}
    layout |= {"scan_output_axes": [-1], "scan_output_directions": [1]}
    scan = node("Scan", ["w", "x"], ["total", "y"], body=body, num_scan_inputs=1, **layout)
    inputs = [declare("w", shape=[3]), declare("x", shape=[3, "n"])]
    feeds = [{"w": floats(3), "x": floats(3, n)} for n in (4, 1)]
    assert_matches(model([scan], inputs, ["total", "y"]), *feeds)


def flattening_model():
    nodes = [
        node("Conv", ["x", "w"], ["features"]),
        node("Shape", ["features"], ["shape"]),
        node("Gather", ["shape", "zero"], ["batch"]),
        node("Concat", ["batch", "rest"], ["flat"], axis=0),
        node("Reshape", ["features", "flat"], ["y"]),
    ]
    constants = {"w": floats(4, 2, 3, 3), "zero": ints(0), "rest": ints(-1)}
    inputs = [declare("x", shape=["batch", 2, "height", "width"])]
    return model(nodes, inputs, [declare("y", shape=["batch", "features"])], constants)


def test_symbolic_dimensions_follow_the_input():
    shapes = [(1, 2, 5, 5), (3, 2, 4, 9), (1, 2, 5, 5)]
    session = assert_matches(flattening_model(), *({"x": floats(*shape)} for shape in shapes))
    assert session.inputs[0].shape == (None, 2, None, None)
    assert (session.outputs[0].shape, session.outputs[0].dtype) == ((None, None), np.float32)


def test_stated_shapes_replace_declared_ones():
    proto = model([node("Relu", ["x"], ["y"])], {"x": floats(1, 3)}, [declare("y", shape=[1, 3])])
    session = load(proto, shapes={"x": (None, 3)})
    assert session.run(floats(4, 3))[0].shape == (4, 3)
    assert session.outputs[0].shape == (None, None)


def test_shapes_that_depend_on_data():
    nodes = [
        node("Greater", ["x", "zero"], ["positive"]),
        node("NonZero", ["positive"], ["at"]),
        node("Compress", ["x", "positive"], ["kept"], axis=0),
        node("Unique", ["kept"], ["values", "first", "inverse", "counts"], sorted=0),
    ]
    feeds = [{"x": (3 * floats(12, seed=seed)).round()} for seed in range(4)]
    outputs = ["at", "values", "first", "inverse", "counts"]
    assert_matches(model(nodes, feeds[0], outputs, {"zero": np.float32(0)}), *feeds)
