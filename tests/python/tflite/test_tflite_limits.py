"""Small TFLite files that ask for a lot."""

import re

import numpy as np
import pytest
from memory_cap import capped_error

import lamina
from tools.tflite_builder import (
    Graph,
    Op,
    Tensor,
    constant,
    fed,
    result,
    serialize,
    sparse,
    variable,
)

F32 = np.float32
GIB_OF_FLOATS = 1 << 28


def mostly_zero(elements):
    """Stored in a few bytes."""
    weights = sparse(constant(np.eye(1, 4, dtype=F32)), [0, 1], {1}, {}, 32)
    weights.shape = (1, elements)
    return weights


def each_giving_an_output(operator, tensors):
    ops = [Op(operator, [tensor], [result(F32)]) for tensor in tensors]
    return serialize(Graph(ops, outputs=[op.outputs[0] for op in ops]))


def sparse_constants(count, elements):
    return each_giving_an_output("DENSIFY", [mostly_zero(elements) for _ in range(count)])


def variables(count, elements):
    return each_giving_an_output("NEG", [variable(F32, (elements,)) for _ in range(count)])


def filled(elements):
    return serialize(Graph([Op("FILL", [[elements], F32(1)], [result(F32, name="filled")])]))


def loops(count, body_layers):
    """So many loops that share one body. An odd number of layers makes a negative input stop it."""
    x = fed(F32(0))
    options = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    main = Graph([Op("WHILE", [x], [result(F32)], options) for _ in range(count)])
    condition = Graph([Op("LESS", [fed(F32(0)), F32(0)], [result(bool)])])
    steps = [fed(F32(0)), *(result(F32) for _ in range(body_layers))]
    body = Graph([Op("NEG", [steps[i]], [steps[i + 1]]) for i in range(body_layers)])
    return serialize(main, condition, body)


def saved(folder, data):
    (folder / "m.tflite").write_bytes(data)
    return folder / "m.tflite"


@pytest.mark.parametrize(
    ("make", "limit", "finding"),
    [
        (
            lambda: sparse_constants(1, 5 * GIB_OF_FLOATS),
            "tensor_bytes",
            "tensor 't0'.* 5368709120 bytes",
        ),
        (
            lambda: sparse_constants(17, GIB_OF_FLOATS),
            "memory_bytes",
            "tensor 't.*'.* 18253611008 bytes",
        ),
        (
            lambda: variables(1, 5 * GIB_OF_FLOATS),
            "tensor_bytes",
            "variable 't0'.* 5368709120 bytes",
        ),
        (lambda: variables(6, GIB_OF_FLOATS), "memory_bytes", "variable 't10'.* 19327352832 bytes"),
        (lambda: filled(5 * GIB_OF_FLOATS), "tensor_bytes", "layer 'filled'.* 5368709120 bytes"),
        (
            lambda: each_giving_an_output("NEG", [Tensor("FLOAT32", (1 << 20, 1 << 20), "fed")]),
            "tensor_bytes",
            "input 't0'.* 4398046511104 bytes",
        ),
    ],
)
def test_past_a_limit_the_refusal_needs_no_memory(make, limit, finding, tmp_path):
    message = capped_error("bench", saved(tmp_path, make()))
    default = getattr(lamina.Limits(), limit)
    assert re.search(f"{finding}; the limit is {default} .*--limit {limit}=", message)


@pytest.mark.parametrize(
    "make", [lambda n: sparse_constants(1, n), lambda n: variables(1, n), filled]
)
def test_within_the_limits_but_past_the_cap_is_an_error(make, tmp_path):
    assert "out of memory" in capped_error("bench", saved(tmp_path, make(3 * GIB_OF_FLOATS)))


def test_a_file_past_the_limit_is_not_read(tmp_path):
    path = saved(tmp_path, filled(1))
    with path.open("r+b") as file:
        file.truncate(17 << 30)
    assert f"with {17 << 30} bytes for '{path}'" in capped_error("explain", path)
    with pytest.raises(lamina.LimitExceeded, match=r"Limits\.memory_bytes"):
        lamina.load(path)


def test_loops_cannot_multiply_a_shared_body():
    limits = lamina.Limits(layers=1000)
    assert lamina.load(loops(2, 101), limits=limits).run(F32(-3))[0] == 3
    with pytest.raises(lamina.LimitExceeded, match=r"Limits\.layers"):
        lamina.load(loops(20, 101), limits=limits).run(F32(-3))
