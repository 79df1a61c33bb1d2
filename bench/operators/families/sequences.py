"""Sequences and optionals, within models that take and give tensors."""

import numpy as np
from onnx import parser

from bench.operators.entry import Array, Entries, Entry, noise
from bench.operators.onnx_entry import Input, Stored, onnx_graph

SPLIT = "s = SplitToSequence(x)"
JOIN = "y = ConcatFromSequence<axis = 0>(t)"


def model(operator: str, nodes: str, x: Array, note: str = "", count: int = 1) -> Entry:
    """The nodes read the tensor `x` and the constant `one`, or `n`, which each run gives."""
    graph = parser.parse_graph(f"g () => () {{ {nodes} }}")
    inputs: dict[str, Input] = {"x": x, "n": np.array(count), "one": Stored(np.int64(1))}
    return onnx_graph(operator, graph.node, inputs, ["y"], note)


def loop(start: str, step: str) -> str:
    """Takes `n` turns, in which `step` makes the sequence `after` from `before` and `i`."""
    return f"""first = {start}
        t = Loop(n, "", first) <body = b (int64 i, bool go, seq(float) before)
            => (bool on, seq(float) after) {{ on = Identity(go) {step} }}>"""


def sequences(x: Array) -> Entries:
    count = len(x)
    for axis in 0, -1:
        split = f"s = SplitToSequence<axis = {axis}, keepdims = 0>(x)"
        for position, note in ("one", "fixed"), ("n", "given"):
            nodes = f"{split} y = SequenceAt(s, {position})"
            yield model("SequenceAt", nodes, x, f"axis {axis}, {note} position")
        nodes = f"{split} y = ConcatFromSequence<axis = 1, new_axis = 1>(s)"
        yield model("SplitToSequence", nodes, x, f"axis {axis}")
    yield model("SequenceLength", f"{SPLIT} y = SequenceLength(s)", x)
    yield model("SequenceConstruct", f"t = SequenceConstruct(x, x, x) {JOIN}", x)
    nodes = f"{SPLIT} y = ConcatFromSequence<axis = -1, new_axis = 1>(s)"
    yield model("ConcatFromSequence", nodes, x, "to a last axis")
    yield model("SequenceEmpty", f"s = SequenceEmpty() t = SequenceInsert(s, x) {JOIN}", x)
    yield model("SequenceErase", f"{SPLIT} t = SequenceErase(s, n) {JOIN}", x)
    nodes = loop("SplitToSequence(x)", "after = SequenceErase(before)")
    yield model("SequenceErase", f"{nodes} {JOIN}", x, "in a loop", count - 1)
    item = "a = SequenceAt(s, i) b = Tanh(a)"
    for position, note in ("", "at the end"), (", zero", "at the front"):
        step = (
            f"{item} zero = Constant<value_int = 0>() after = SequenceInsert(before, b{position})"
        )
        nodes = f"{SPLIT} {loop('SequenceEmpty()', step)} {JOIN}"
        yield model("SequenceInsert", nodes, x, f"{note} in a loop", count)
    body = "b (float[] a) => (float[] b) { b = Tanh(a) }"
    yield model("SequenceMap", f"{SPLIT} t = SequenceMap(s) <body = {body}> {JOIN}", x)


def optionals(x: Array) -> Entries:
    yield model("Optional", "o = Optional(x) y = OptionalGetElement(o)", x)
    maybe = """c = Equal(n, one)
        o = If(c) <then_branch = a () => (optional(float[]) some) { some = Optional(x) },
            else_branch = b () => (optional(float[]) none) { none = Optional<type = float[]>() }>"""
    yield model("OptionalHasElement", f"{maybe} y = OptionalHasElement(o)", x, "from a branch")
    yield model("OptionalGetElement", f"{maybe} y = OptionalGetElement(o)", x, "from a branch")


def entries() -> Entries:
    for shape in (4, 2, 8), (200, 8, 128):
        yield from sequences(noise(shape))
        yield from optionals(noise(shape))
