"""A malformed file gets an exception that names the fault, and never a crash."""

import contextlib

import damaged_tflite
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from operator_cases.control_flow import argument, branch_options

import lamina
from tools.tflite_builder import (
    Graph,
    Op,
    Scales,
    constant,
    fed,
    model_table,
    pack,
    result,
    serialize,
    sparse,
    table,
    variable,
)

F32 = np.float32
SMALL = lamina.Limits(tensor_bytes=1 << 16, memory_bytes=1 << 20, layers=1000)


def dense_model():
    x = fed(np.ones((1, 4), np.int8), Scales(0.5), name="x")
    weights = constant(np.ones((3, 4), np.int8), Scales([1, 2, 3]), name="w")
    y = result(np.int8, Scales(0.5), name="y")
    return model_table(Graph([Op("FULLY_CONNECTED", [x, weights, None], [y])]))


def alter(model, path, value):
    """Sets a field by a path such as "subgraphs.0.inputs"."""
    *parents, last = path.split(".")
    for step in parents:
        model = model[int(step)] if step.isdigit() else getattr(model, step)
    setattr(model, last, value)


OP, W = "subgraphs.0.operators.0.", "subgraphs.0.tensors.1."


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 4, "has version 4"),
        ("subgraphs", [], "holds no graph"),
        ("subgraphs.0.inputs", [3], "an input of the graph is tensor 3, but the graph has 3"),
        ("subgraphs.0.inputs", [0, 0], "tensor 'x' is an input twice"),
        ("subgraphs.0.inputs", [], "tensor 'x' is read before anything gives it a value"),
        ("subgraphs.0.outputs", [-1], "an output of the graph is tensor -1"),
        ("signatureDefs", [table("SignatureDef", subgraph_index=1)], "names subgraph 1"),
        (OP + "opcodeIndex", 1, "operator 0: it has operator code 1"),
        (OP + "inputs", [0, -2], "operator 0: an input is tensor -2"),
        (OP + "inputs", [0], r"operator 0 \(FULLY_CONNECTED\): layer 'y': input 1 is missing"),
        (OP + "inputs", [2, 1], "tensor 'y' is read before"),
        (OP + "outputs", [], "output 0 is missing"),
        (OP + "outputs", [2, 2], "it has 2 outputs; 1 are expected"),
        (OP + "intermediates", [7], "an intermediate is tensor 7"),
        (W + "buffer", 2, "tensor 'w': it names buffer 2"),
        (W + "shape", [3, 5], r"tensor 'w': its data have 12 bytes, but int8 \[3, 5\]"),
        (W + "shape", [3, -4], "tensor 'w': extent -4"),
        (W + "shape", [3, 2**30, 2**30], "tensor 'w': .* too many elements"),
        (W + "type", schema.TensorType.INT4, "tensor 'w': its data have 12 bytes"),
        (W + "quantization.scale", [1, -2, 3], "tensor 'w': scale -2"),
        (W + "quantization.zeroPoint", [0, 0], "tensor 'w': there are 3 scales for 2"),
        (W + "quantization.zeroPoint", [2**40], "tensor 'w': a zero point is 1099511627776"),
        (W + "quantization.quantizedDimension", 1, "tensor 'w': 3 scales along axis 1 do not fit"),
        ("buffers.1.offset", 2**64 - 1, "tensor 'w': .* past the end of the file"),
    ],
)
def test_a_fault_is_named_with_its_value(path, value, message):
    model = dense_model()
    alter(model, path, value)
    with pytest.raises(lamina.InvalidModel, match=message):
        lamina.Model(pack(model))


def densifying():
    weights = sparse(constant(np.eye(2, 4, dtype=F32)), [0, 1, 2], {1}, {1: 2}, 32)
    return model_table(Graph([Op("DENSIFY", [weights], [result(F32)])]))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("traversalOrder", [0, 1, 1], "does not visit each of 3 axes once"),
        ("blockMap", [], "3 levels in an order of 3, for 2 axes and 0 block axes"),
        ("blockMap", [2], "do not divide axis 2"),
        ("dimMetadata.2.denseSize", 3, "blocks of 3 do not divide"),
        ("dimMetadata.0.denseSize", 9, "a dense level has 9 cells"),
        ("dimMetadata.1.arrayIndices.values", [0, 2], "sparse index 2 is not below 2"),
        ("dimMetadata.1.arraySegments.values", [0, 3, 2], "segment bounds"),
        ("dimMetadata.1.arraySegments", None, "sparse indices are missing"),
    ],
)
def test_sparsity_that_does_not_fit_is_named(path, value, message):
    model = densifying()
    alter(model, "subgraphs.0.tensors.0.sparsity." + path, value)
    with pytest.raises(lamina.InvalidModel, match=message):
        lamina.Model(pack(model))


def test_every_truncation_that_loses_anything_is_invalid():
    data = pack(dense_model())
    for size in range(len(data.rstrip(b"\0"))):
        with pytest.raises(lamina.InvalidModel):
            lamina.Model(data[:size])


def nested(depth, last=None):
    """Each graph is an IF whose two branches are both the next one."""
    condition = fed(True)
    graphs = []
    for level in range(depth):
        target = level + 1 if last is None or level + 1 < depth else last
        op = Op("IF", [condition, condition], [result(bool)], branch_options(target, target))
        graphs.append(Graph([op]))
    inner = argument(condition)
    return serialize(*graphs, Graph([Op("LOGICAL_NOT", [inner], [result(bool)])], [inner]))


@pytest.mark.parametrize(
    ("last", "message"),
    [(0, "0 contains itself"), (2, "2 contains itself"), (9, "names subgraph 9")],
)
def test_subgraphs_must_exist_and_form_no_cycle(last, message):
    with pytest.raises(lamina.InvalidModel, match=message):
        lamina.Model(nested(3, last))


def test_shared_subgraphs_nest_up_to_the_limit():
    assert not lamina.load(nested(32)).run(np.array(True))[0]
    with pytest.raises(lamina.LimitExceeded, match="nest 33 deep; the limit is 32"):
        lamina.Model(nested(33))


def test_composites_cannot_multiply_past_the_layer_limit():
    x, graphs = fed([1.0]), []
    for level in range(1, 30):
        options, between = {"decomposition_subgraph_index": level}, result(F32, shape=(1,))
        steps = ((x, between), (between, result(F32, shape=(1,))))
        graphs.append(Graph([Op("STABLEHLO_COMPOSITE", [a], [b], options) for a, b in steps]))
    with pytest.raises(lamina.LimitExceeded, match="1001 layers or more; the limit is 1000"):
        lamina.Model(serialize(*graphs, Graph([Op("NEG", [x], [result(F32)])])), limits=SMALL)


def test_a_few_bytes_cannot_ask_for_a_huge_tensor():
    model = densifying()
    alter(model, "subgraphs.0.tensors.0.shape", [2, 2**30])
    with pytest.raises(lamina.LimitExceeded, match="takes 8589934592 bytes"):
        lamina.Model(pack(model))
    state = variable(F32, (2**20, 2**20))
    with pytest.raises(lamina.LimitExceeded, match=r"variable .* takes 4398046511104 bytes"):
        lamina.Model(serialize(Graph([Op("NEG", [state], [result(F32)])])))


def test_tables_cannot_share_one_long_name_without_bound():
    builder = flatbuffers.Builder(0)
    tensor = table("Tensor", name="n" * 10000).Pack(builder)
    graph = table("SubGraph", tensors=[Written(tensor)] * 1000)
    builder.Finish(table("Model", version=3, subgraphs=[graph]).Pack(builder), b"TFL3")
    with pytest.raises(lamina.LimitExceeded, match="16 times its own"):
        lamina.Model(bytes(builder.Output()))


class Written:
    """Stands for a table that is already in the builder."""

    def __init__(self, offset):
        self.offset = offset

    def Pack(self, _builder):
        return self.offset


def load_and_run(data, feeds, limits):
    """Whether it ran. Any failure must be one of Lamina's errors."""
    with contextlib.suppress(lamina.Error):
        lamina.load(data, threads=1, limits=limits).run(feeds, timeout=0.1)
        return True
    return False


def test_mutated_files_fail_cleanly_or_run():
    mutants = damaged_tflite.operators(np.random.default_rng(1), cases=5, count=40)
    assert {load_and_run(*mutant, SMALL) for mutant in mutants} == {False, True}


def test_mutated_compressed_weights_fail_cleanly_or_run():
    mutants = damaged_tflite.compressed_weights(np.random.default_rng(1), count=400)
    limits = lamina.Limits(tensor_bytes=1 << 20)
    assert {load_and_run(*mutant, limits) for mutant in mutants} == {False, True}
