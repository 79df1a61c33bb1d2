"""Branches and loops."""

from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from onnx import GraphProto, NodeProto, TensorProto, helper

from bench.operators.entry import Entries, Entry, noise
from bench.operators.onnx_entry import Input, Stored, onnx_graph
from bench.operators.tflite_entry import activations, tflite_graph
from tools.tflite_builder import Graph, Op, Tensor, fed, result

# Turns, samples and units.
Size = tuple[int, int, int]
SIZES: list[Size] = [(4, 1, 8), (100, 1, 64), (32, 16, 256)]
# The names of a subgraph's ports give their types.
TYPES = {"turn": TensorProto.INT64, "go": TensorProto.BOOL}


def node(operator: str, inputs: str, outputs: str, **attributes: Any) -> NodeProto:
    return helper.make_node(operator, inputs.split(), outputs.split(), **attributes)


def subgraph(inputs: str, outputs: str, *nodes: NodeProto) -> GraphProto:
    def port(name: str) -> Any:
        kind = TYPES.get(name.partition("_")[0])
        return helper.make_tensor_value_info(name, kind or TensorProto.FLOAT, [] if kind else None)

    ports = [[port(name) for name in names.split()] for names in (inputs, outputs)]
    return helper.make_graph(nodes, "inner", ports[0], ports[1])


def matrix(units: int, seed: int) -> Any:
    return noise((units, units), seed=seed) / np.float32(2 * units**0.5)


def onnx_loops(size: Size) -> Entries:
    turns, samples, units = size
    cell = [
        node("MatMul", "row w", "a"),
        node("MatMul", "h r", "b"),
        node("Add", "a b", "sum"),
        node("Tanh", "sum", "next"),
        node("Identity", "next", "item"),
    ]
    inputs: dict[str, Input] = {
        "x": noise(size),
        "first": noise((samples, units)),
        "w": Stored(matrix(units, 1)),
        "r": Stored(matrix(units, 2)),
    }
    body = subgraph("h row", "next item", *cell)
    scan = node("Scan", "first x", "last y", body=body, num_scan_inputs=1)
    yield onnx_graph("Scan", [scan], inputs, scan.output, "cell")

    inputs |= {"most": Stored(turns), "go": Stored(True)}
    start = node("Identity", "go_in", "go_on"), node("Gather", "x turn", "row")
    body = subgraph("turn go_in h", "go_on next item", *start, *cell)
    loop = node("Loop", "most go first", "last y", body=body)
    yield onnx_graph("Loop", [loop], inputs, loop.output, "cell")

    body = subgraph(
        "turn go_in h",
        "go_on next",
        node("Add", "h step", "next"),
        node("ReduceMin", "next", "least", keepdims=0),
        node("Less", "least limit", "go_on"),
    )
    loop = node("Loop", "most go first", "last", body=body)
    inputs = {name: inputs[name] for name in ("first", "most", "go")}
    inputs |= {"step": Stored(np.float32(1)), "limit": Stored(np.float32(turns / 2))}
    yield onnx_graph("Loop", [loop], inputs, loop.output, f"until a limit of {turns // 2}")

    body = subgraph("turn go_in h", "go_on next", *start, node("Concat", "h row", "next", axis=0))
    loop = node("Loop", "most go first", "last", body=body)
    inputs = {"x": noise(size), **{name: inputs[name] for name in ("first", "most", "go")}}
    yield onnx_graph("Loop", [loop], inputs, loop.output, "growing")


def onnx_if(shape: tuple[int, ...]) -> Entry:
    branches = {
        "then_branch": subgraph("", "a", node("Relu", "x", "a")),
        "else_branch": subgraph("", "b", node("Neg", "x", "b")),
    }
    inputs: dict[str, Input] = {"x": noise(shape), "go": np.array(True)}
    return onnx_graph("If", [node("If", "go", "y", **branches)], inputs, ["y"])


class Writer:
    """Collects a TFLite subgraph whose inputs are like `arguments`."""

    def __init__(self, arguments: list[Tensor]) -> None:
        self.inputs = [result(x.type, shape=x.shape) for x in arguments]
        self.ops: list[Op] = []

    def add(self, name: str, like: Tensor, *inputs: Any, **options: Any) -> Tensor:
        output = result(like.type, shape=like.shape, signature=like.signature)
        self.ops.append(Op(name, list(inputs), [output], options))
        return output

    def graph(self, *outputs: Tensor) -> Graph:
        return Graph(self.ops, self.inputs, list(outputs))


def tflite_while(size: Size, collects: str) -> Entry:
    """A recurrent cell, as Keras writes it."""
    turns, samples, units = size
    arguments = [fed(0), activations((samples, units)), activations(size), activations(size)]
    test = Writer(arguments)
    condition = test.graph(test.add("LESS", result(np.bool_), test.inputs[0], turns))

    body = Writer(arguments)
    turn, h, kept, x = body.inputs
    later = body.add("ADD", turn, turn, 1)
    a = body.add("FULLY_CONNECTED", h, body.add("GATHER", h, x, turn), matrix(units, 1), None)
    b = body.add("FULLY_CONNECTED", h, h, matrix(units, 2), None)
    state = body.add("TANH", h, body.add("ADD", h, a, b))
    row = body.add("RESHAPE", result(np.float32, shape=(1, samples, units)), state, [1, *size[1:]])

    def place(index: Tensor, rest: int) -> Tensor:
        first = body.add("RESHAPE", result(np.int32, shape=(1,)), index, [1])
        return body.add("CONCATENATION", result(np.int32, shape=(3,)), first, [rest] * 2, axis=0)

    if collects == "slices":
        rows = result(np.float32, shape=(1, *size[1:]), signature=(-1, -1, -1))
        before = body.add("SLICE", rows, kept, [0, 0, 0], place(turn, -1))
        after = body.add("SLICE", rows, kept, place(later, 0), [-1] * 3)
        kept = body.add("CONCATENATION", x, before, row, after, axis=0)
    else:
        kept = body.add("DYNAMIC_UPDATE_SLICE", x, kept, row, place(turn, 0))

    results = Writer(arguments).inputs
    loop = Op("WHILE", arguments, results, {"cond_subgraph_index": 1, "body_subgraph_index": 2})
    main = Graph([loop], outputs=results[1:3])
    turn_graph = body.graph(later, state, kept, x)
    return tflite_graph("WHILE", main, condition, turn_graph, note=f"collecting by {collects}")


def tflite_calls(shape: tuple[int, ...]) -> Entries:
    x = activations(shape)

    def branch(name: str) -> Graph:
        inner = Writer([x])
        return inner.graph(inner.add(name, x, inner.inputs[0]))

    options: dict[str, Any] = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    op = Op("IF", [fed([True]), x], [result(np.float32)], options)
    yield tflite_graph("IF", Graph([op]), branch("RELU"), branch("NEG"))
    options = {"name": "test.relu", "decomposition_subgraph_index": 1}
    options["composite_attributes"] = list(flexbuffers.Dumps({}))
    op = Op("STABLEHLO_COMPOSITE", [x], [result(np.float32, shape=shape)], options)
    yield tflite_graph(op.name, Graph([op]), branch("RELU"))


def entries() -> Entries:
    for size in SIZES:
        yield from onnx_loops(size)
        yield tflite_while(size, "slices")
        yield tflite_while(size, "updates")
    for shape in (1, 64), (256, 1024):
        yield onnx_if(shape)
        yield from tflite_calls(shape)
