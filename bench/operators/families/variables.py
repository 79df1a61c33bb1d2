"""TFLite's resource variables."""

import numpy as np

from bench.operators.entry import Entries, noise
from bench.operators.tflite_entry import tflite_graph
from tools.tflite_builder import Graph, Op, Tensor, fed, result

Shape = tuple[int, ...]


def handle() -> Op:
    return Op("VAR_HANDLE", [], [result("RESOURCE")], {"shared_name": "held", "container": ""})


def initializer(shape: Shape) -> Graph:
    named = handle()
    return Graph([named, Op("ASSIGN_VARIABLE", [*named.outputs, noise(shape, seed=1)], [])])


def access(x: Tensor, y: Tensor, keeps: str | None) -> list[Op]:
    """`y` is the greater of `x` and the variable, which then keeps "x", "y" or its own value."""
    named, held = handle(), result(np.float32, shape=y.shape)
    ops = [named, Op("READ_VARIABLE", named.outputs, [held]), Op("MAXIMUM", [held, x], [y])]
    if keeps:
        ops.append(Op("ASSIGN_VARIABLE", [*named.outputs, x if keeps == "x" else y], []))
    return ops


def in_a_loop(x: Tensor, turns: int) -> tuple[Op, Graph, Graph]:
    tested, taken, given, last = (
        [result(np.int32), result(np.float32, shape=x.shape)] for _ in range(4)
    )
    condition = Graph([Op("LESS", [tested[0], turns], [result(np.bool_)])], tested)
    count = Op("ADD", [taken[0], 1], given[:1], {"fused_activation_function": 0})
    body = Graph([count, *access(taken[1], given[1], "y")], taken, given)
    options = {"cond_subgraph_index": 2, "body_subgraph_index": 3}
    return Op("WHILE", [0, x], last, options), condition, body


def entries() -> Entries:
    once = Op("CALL_ONCE", [], [], {"init_subgraph_index": 1})
    for shape in (1, 64), (128, 1536):
        x, y = fed(noise(shape)), result(np.float32, shape=shape)
        for operator, keeps in (
            ("READ_VARIABLE", None),
            ("CALL_ONCE", None),
            ("ASSIGN_VARIABLE", "x"),
            ("VAR_HANDLE", "y"),
        ):
            main = Graph([once, *access(x, y, keeps)], outputs=[y])
            yield tflite_graph(operator, main, initializer(shape))
        loop, *graphs = in_a_loop(x, 16)
        main = Graph([once, loop], outputs=loop.outputs[1:])
        yield tflite_graph("ASSIGN_VARIABLE", main, initializer(shape), *graphs, note="in a loop")
