"""Files that list their nodes out of order, or an initializer twice."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_models import assert_matches, assert_outputs, declare, floats, graph, load, model, node

import lamina

X = floats(3)
DIAMOND = [
    node("Neg", ["x"], ["a"]),
    node("Abs", ["a"], ["b"]),
    node("Mul", ["a", "a"], ["c"]),
    node("Sub", ["b", "c"], ["y"]),
]


def test_nodes_may_come_in_any_order():
    for nodes in itertools.permutations(DIAMOND):
        assert_outputs(load(model(nodes, {"x": X})).run(X), [np.abs(X) - X * X])


def test_so_may_a_functions():
    opsets = [helper.make_opsetid("", 17)]
    function = helper.make_function("local", "F", ["x"], ["y"], DIAMOND[::-1], opsets)
    proto = model([node("F", ["x"], ["y"], domain="local")], {"x": X}, functions=[function])
    assert_outputs(load(proto).run(X), [np.abs(X) - X * X])


def test_a_branch_waits_for_what_its_subgraphs_read():
    def choice(name, taken):
        other = graph([node("Abs", ["x"], [f"{name}_else"])], [], [declare(f"{name}_else")])
        return node("If", ["go"], [name], then_branch=taken, else_branch=other)

    inner = graph(
        [node("Add", ["b", "late"], ["c"]), node("Exp", ["x"], ["b"])], [], [declare("c")]
    )
    outer = graph([node("Neg", ["d"], ["e"]), choice("d", inner)], [], [declare("e")])
    feed = {"x": X, "go": np.array(True)}
    proto = model([choice("y", outer), node("Sin", ["x"], ["late"])], feed)
    assert_outputs(load(proto).run(feed), [-(np.exp(X) + np.sin(X))])


def test_a_long_chain_may_be_backwards():
    count = 20_000
    nodes = [node("Identity", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(count))]
    assert_outputs(load(model(nodes, {"t0": X}, [f"t{count}"])).run(X), [X])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("b", r"layer 'b' \(Abs\): its input 'a' depends on its own output, in a cycle"),
        ("nowhere", r"layer 'a' \(Neg\): nothing defines its input 'nowhere'"),
    ],
)
def test_the_node_that_holds_the_others_up_is_named(source, message):
    nodes = [
        node("Add", ["x", "b"], ["y"]),
        node("Abs", ["a"], ["b"]),
        node("Neg", [source], ["a"]),
    ]
    with pytest.raises(lamina.InvalidModel, match=message):
        load(model(nodes, {"x": X}))


def stored_twice(second):
    proto = model([node("Add", ["x", "w"], ["y"])], {"x": X}, constants={"w": X})
    proto.graph.initializer.append(numpy_helper.from_array(second, "w"))
    return proto


def test_an_initializer_may_be_stored_twice():
    assert_matches(stored_twice(X), {"x": X})


@pytest.mark.parametrize("second", [-X, X.reshape(1, 3), X.view(np.int32)])
def test_but_not_with_another_value(second):
    with pytest.raises(lamina.InvalidModel, match="'w' is defined twice, with different values"):
        load(stored_twice(second))
