import numpy as np
from tflite_oracle import OPTIMIZED, Case

from tools.tflite_builder import Graph, Op, fed, result

from .common import F32, I32, data, family, fixed, out


def argument(tensor):
    """A subgraph's input for `tensor`."""
    return result(tensor.type, tensor.scales, tensor.shape)


def binary_graph(name, *tensors, options=None):
    inputs = [argument(tensor) for tensor in tensors]
    return Graph([Op(name, inputs, [out(F32)], options or {})], inputs)


def branch_options(then, otherwise):
    return {"then_subgraph_index": then, "else_subgraph_index": otherwise}


@family
def branches(rng):
    a, b = data(rng, F32, (2, 3)), fixed(data(rng, F32, (2, 3)))
    for condition in (True, [False]):
        picked = out(F32)
        main = Graph(
            [
                Op("IF", [fed(condition), a, b], [picked], branch_options(1, 2)),
                Op("ABS", [picked], [out(F32)]),
            ]
        )
        yield Case(
            [
                main,
                binary_graph("MUL", a, b),
                binary_graph("CONCATENATION", a, b, options={"axis": 1}),
            ]
        )


def loop(turns, state, weights, step):
    """Applies `step` to the state and the weights, which the body hands on unchanged."""
    carried = [weights, fed(0), fed(turns), state]
    tested = [argument(tensor) for tensor in carried]
    condition = Graph([Op("LESS", tested[1:3], [out(bool)])], tested)
    w, count, limit, before = (argument(tensor) for tensor in carried)
    counted, after = out(I32), out(F32)
    ops = [Op("ADD", [count, 1], [counted]), step(before, w, after)]
    body = Graph(ops, [w, count, limit, before], [w, counted, limit, after])
    options = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    main = Graph([Op("WHILE", carried, [argument(tensor) for tensor in carried], options)])
    return [main, condition, body]


def multiply(state, weights, output):
    return Op("FULLY_CONNECTED", [state, weights, None], [output], {"keep_num_dims": False})


def grow(state, weights, output):
    return Op("CONCATENATION", [state, weights], [output], {"axis": 0})


@family
def loops(rng):
    for turns in (0, 1, 4):
        for step in (multiply, grow):
            weights = fixed(data(rng, F32, (3, 3), -1, 1))
            yield Case(loop(turns, data(rng, F32, (2, 3)), weights, step))


@family
def composites(rng):
    a, b = data(rng, F32, (2, 3)), data(rng, F32, (2, 3))
    options = {
        "name": "example.product",
        "decomposition_subgraph_index": 1,
        "composite_attributes": [0, 0, 1, 0, 0, 36, 1],  # An empty map.
        "version": 1,
    }
    main = Graph([Op("STABLEHLO_COMPOSITE", [a, b], [result(F32, shape=(2, 3))], options)])
    yield Case([main, binary_graph("MUL", a, b)], kernels=OPTIMIZED)


def handle(name):
    return Op("VAR_HANDLE", [], [result("RESOURCE")], {"shared_name": name, "container": ""})


def accumulator(x, initial):
    """Adds `x` to a variable, and gives the variable before and after."""
    total, at_start = handle("total"), handle("total")
    before, added, after = (result(F32, shape=x.shape) for _ in range(3))
    ops = [
        Op("CALL_ONCE", [], [], {"init_subgraph_index": 1}),
        total,
        Op("READ_VARIABLE", total.outputs, [before]),
        Op("ADD", [before, x], [added]),
        Op("ASSIGN_VARIABLE", [*total.outputs, added], []),
        Op("READ_VARIABLE", total.outputs, [after]),
    ]
    once = Graph([at_start, Op("ASSIGN_VARIABLE", [*at_start.outputs, initial], [])])
    return [Graph(ops, outputs=[before, after]), once]


@family
def resource_variables(rng):
    yield Case(accumulator(data(rng, F32, (2, 3)), np.ones((2, 3), F32)), runs=3)
