"""ONNX models whose shapes, offsets or branches change from run to run, with their inputs."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
WIDTH = 48
RUNS = 200


@dataclass
class Stream:
    """A model, and the inputs of one run after another. No two have the same shapes and values."""

    model: bytes
    runs: list[list[Array]]


class Builder:
    """Subgraphs share their parent's constants and counter of names."""

    def __init__(self, parent: "Builder | None" = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = parent.constants if parent else []
        self.names: Iterator[int] = parent.names if parent else itertools.count()
        self.random: np.random.Generator = parent.random if parent else np.random.default_rng(0)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{next(self.names)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: Any, dtype: type = np.int64) -> str:
        name = f"c{next(self.names)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def normal(self, *shape: int) -> Array:
        return self.random.standard_normal(shape, np.float32)

    def weights(self, *shape: int) -> str:
        return self.constant(self.normal(*shape) * (2 / np.prod(shape[1:])) ** 0.5, np.float32)

    def dense(self, x: str) -> str:
        product = self.add("MatMul", x, self.weights(WIDTH, WIDTH))
        return self.add("Relu", self.add("Add", product, self.weights(WIDTH)))

    def graph(self, inputs: list[onnx.ValueInfoProto], *outputs: str) -> onnx.GraphProto:
        ports = [helper.make_empty_tensor_value_info(output) for output in outputs]
        return helper.make_graph(self.nodes, "graph", inputs, ports)

    def model(self, inputs: list[onnx.ValueInfoProto], output: str) -> bytes:
        graph = self.graph(inputs, output)
        graph.initializer.extend(self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return bytes(model.SerializeToString())

    def shuffled(self, first: int) -> list[int]:
        return [first + int(size) for size in self.random.permutation(RUNS)]


def port(name: str, *shape: int | str, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def sliced_loop() -> Stream:
    net = Builder()
    body = Builder(net)
    first = body.add("Unsqueeze", "turn", body.constant([0]))
    row = body.add("Slice", "x", first, body.add("Add", first, body.constant([1])))
    state = body.add("Tanh", body.dense(body.add("Add", row, "state")))
    arguments = [port("turn", kind=TensorProto.INT64), port("going", kind=TensorProto.BOOL)]
    graph = body.graph([*arguments, port("state", 1, WIDTH)], body.add("Identity", "going"), state)
    turns = net.add("Gather", net.add("Shape", "x"), net.constant(0))
    last = net.add("Loop", turns, "", net.weights(1, WIDTH), body=graph)
    runs = [[net.normal(rows, WIDTH)] for rows in net.shuffled(1)]
    return Stream(net.model([port("x", "rows", WIDTH)], last), runs)


def offset_slice() -> Stream:
    net = Builder()
    y = net.add("Slice", "x", "offset", net.add("Add", "offset", net.constant([16])))
    inputs = [port("x", 256, WIDTH), port("offset", 1, kind=TensorProto.INT64)]
    runs = [[net.normal(256, WIDTH), np.array([offset])] for offset in net.shuffled(0)]
    return Stream(net.model(inputs, net.dense(net.dense(y))), runs)


def branches() -> Stream:
    net, x = Builder(), "x"
    for _ in range(40):
        score = net.add("MatMul", x, net.weights(WIDTH, 1))
        left, right = Builder(net), Builder(net)
        x = net.add(
            "If",
            net.add("Greater", score, net.constant(0, np.float32)),
            then_branch=left.graph([], left.dense(x)),
            else_branch=right.graph([], right.dense(x)),
        )
    runs = [[net.normal(1, WIDTH)] for _ in range(RUNS)]
    return Stream(net.model([port("x", 1, WIDTH)], x), runs)


def selections() -> Stream:
    """Each selection keeps about five rows in six."""
    net, x, keys = Builder(), "x", "keys"
    for column in range(8):
        scores = net.add("Gather", keys, net.constant(column), axis=1)
        kept = net.add("NonZero", net.add("Greater", scores, net.constant(-1, np.float32)))
        rows = net.add("Squeeze", kept, net.constant([0]))
        x, keys = net.dense(net.add("Gather", x, rows)), net.add("Gather", keys, rows)
    runs = [[net.normal(256, WIDTH), net.normal(256, 8)] for _ in range(RUNS)]
    return Stream(net.model([port("x", 256, WIDTH), port("keys", 256, 8)], x), runs)


def dense_layers() -> Stream:
    net, x = Builder(), "x"
    for _ in range(10):
        x = net.dense(x)
    runs = [[net.normal(rows, WIDTH)] for rows in net.shuffled(1)]
    return Stream(net.model([port("x", "rows", WIDTH)], x), runs)


def small_cnn() -> Stream:
    net, x = Builder(), "x"
    for channels in (3, 16, 16, 16):
        x = net.add("Relu", net.add("Conv", x, net.weights(16, channels, 3, 3), pads=[1] * 4))
    y = net.add("GlobalAveragePool", x)
    runs = [[net.normal(1, 3, 8 + size // 14, 8 + size % 14)] for size in net.shuffled(0)]
    return Stream(net.model([port("x", 1, 3, "height", "width")], y), runs)


def export(folder: Path) -> Stream:
    """The stored input, repeated or cut along its free axes to half or up to twice their length."""
    model = onnx.load(folder / "model.onnx")
    stored = np.load(folder / "input_0.npy")
    free = [bool(dim.dim_param) for dim in model.graph.input[0].type.tensor_type.shape.dim]
    sizes = [
        range(1, 9) if axis == 0 else np.unique(np.linspace(extent // 2, 2 * extent, 25, dtype=int))
        for axis, extent in enumerate(stored.shape)
    ]
    choices = [sizes[axis] if free[axis] else [size] for axis, size in enumerate(stored.shape)]
    shapes = np.random.default_rng(0).permutation(list(itertools.product(*choices)))
    runs = [[np.resize(stored, shape)] for shape in shapes if shape[0] <= 3 or sum(free) == 1]
    return Stream(model.SerializeToString(), runs)


def sentences(folder: Path) -> Stream:
    """The stored tokens, cut to each length that is a multiple of four."""
    stored = [np.load(path) for path in sorted(folder.glob("input_*.npy"))]
    lengths = np.random.default_rng(0).permutation(range(4, stored[0].shape[1] + 1, 4))
    runs = [[array[:, :length].copy() for array in stored] for length in lengths]
    return Stream((folder / "model.onnx").read_bytes(), runs)


STREAMS: dict[str, Callable[[], Stream]] = {
    "loop that slices by its counter": sliced_loop,
    "slice at an offset": offset_slice,
    "40 branches": branches,
    "8 NonZero selections": selections,
    "10 dense layers": dense_layers,
    "CNN of 16 channels": small_cnn,
}
