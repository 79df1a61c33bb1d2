"""Variables that branches and loops use."""

import numpy as np
from tflite_oracle import OPTIMIZED, Case

from tools.tflite_builder import Graph, Op, fed, result, variable

from .common import F32, I32, TANH, data, family, fixed
from .control_flow import accumulator, argument, branch_options, handle

LOOP = {"cond_subgraph_index": 2, "body_subgraph_index": 3}


def vector():
    return result(F32, shape=(3,))


def start(**values):
    """The subgraph that gives the variables their first values."""
    ops = []
    for name, value in values.items():
        named = handle(name)
        ops += [named, Op("ASSIGN_VARIABLE", [*named.outputs, np.full(3, value, F32)], [])]
    return Graph(ops)


def update(variable_handle, name, x, y):
    """Operators that combine a variable with `x`, and leave the result in it and in `y`."""
    before = vector()
    return [
        Op("READ_VARIABLE", [variable_handle], [before]),
        Op(name, [before, x], [y]),
        Op("ASSIGN_VARIABLE", [variable_handle, y], []),
    ]


def main_graph(ops, outputs, *names):
    """Also gives the variables as `ops` leave them."""
    ops = [Op("CALL_ONCE", [], [], {"init_subgraph_index": 1}), *ops]
    for name in names:
        named, value = handle(name), vector()
        ops += [named, Op("READ_VARIABLE", named.outputs, [value])]
        outputs = [*outputs, value]
    return Graph(ops, outputs=outputs)


def counted(turns, carried, step):
    """A WHILE, its condition and its body. `step` gives the body's operators and next values."""
    tested, taken, given = ([argument(x) for x in (fed(0), *carried)] for _ in range(3))
    condition = Graph([Op("LESS", [tested[0], turns], [result(bool)])], tested)
    ops, following = step(*taken[1:])
    count = result(I32)
    body = Graph([*ops, Op("ADD", [taken[0], 1], [count])], taken, [count, *following])
    return Op("WHILE", [fed(0), *carried], given, LOOP), condition, body


def branch(name, operator):
    x, y, named = vector(), vector(), handle(name)
    return Graph([named, *update(named.outputs[0], operator, x, y)], [x], [y])


@family
def variables_in_loops(rng):
    def own_handle(x):
        graph = branch("total", "ADD")
        graph.ops[2].inputs[1] = x
        return graph.ops, graph.outputs

    def given_handle(x, passed):
        y = vector()
        return update(passed, "SUB", x, y), [y, passed]

    for turns in 0, 3:
        loop, *graphs = counted(turns, [data(rng, F32, (3,))], own_handle)
        yield Case([main_graph([loop], loop.outputs, "total"), start(total=1), *graphs], runs=3)
        named = handle("total")
        loop, *graphs = counted(turns, [data(rng, F32, (3,)), *named.outputs], given_handle)
        last = vector()
        ops = [named, loop, Op("READ_VARIABLE", loop.outputs[2:], [last])]
        yield Case([main_graph(ops, [loop.outputs[1], last]), start(total=1), *graphs], runs=3)


@family
def variables_in_branches(rng):
    for taken in True, False:
        choice = Op("IF", [fed(taken), data(rng, F32, (3,))], [vector()], branch_options(2, 3))
        main = main_graph([choice], choice.outputs, "a", "b")
        yield Case([main, start(a=1, b=2), branch("a", "ADD"), branch("b", "MUL")], runs=3)

    def alternate(x):
        is_large, y, first = result(bool), vector(), result(F32)
        return [
            Op("REDUCE_MAX", [x, [0]], [first], {"keep_dims": False}),
            Op("GREATER", [first, 0.0], [is_large]),
            Op("IF", [is_large, x], [y], branch_options(4, 5)),
        ], [y]

    loop, *graphs = counted(4, [fed(F32([1, 2, 3]))], alternate)
    main = main_graph([loop], loop.outputs, "a", "b")
    yield Case([main, start(a=-1, b=-2), *graphs, branch("a", "SUB"), branch("b", "ADD")], runs=3)


@family
def operators_with_state_in_loops(rng):
    def recurrent(x):
        weights = [fixed(data(rng, F32, shape, -1, 1)) for shape in ((3, 3), (3, 3), (3,))]
        y, options = result(F32, shape=(1, 3)), {"fused_activation_function": TANH}
        return [Op("RNN", [x, *weights, variable(F32, (1, 3))], [y], options)], [y]

    def noisy(x):
        noise, y = result(F32), result(F32, shape=(1, 3))
        draw = Op("RANDOM_UNIFORM", [[1, 3]], [noise], {"seed": 5, "seed2": 6})
        return [draw, Op("ADD", [x, noise], [y])], [y]

    # In each run, LiteRT repeats the numbers of the first.
    for step, runs in (recurrent, 3), (noisy, 1):
        loop, *graphs = counted(3, [data(rng, F32, (1, 3))], step)
        yield Case(
            [main_graph([loop], loop.outputs), start(a=0), *graphs], runs=runs, kernels=OPTIMIZED
        )


@family
def computed_initial_values(rng):
    for name, inputs in ("FILL", [[3], 2.5]), ("DEQUANTIZE", [np.float16([1, -2, 0.5])]):
        first = vector()
        main, once = accumulator(data(rng, F32, (3,)), first)
        once.ops.insert(0, Op(name, inputs, [first]))
        yield Case([main, once], runs=3)
