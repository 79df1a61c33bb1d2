"""Every operator that Lamina loads has an entry in the sweep of bench/operators."""

import re

import numpy as np
import onnx
import onnxruntime.capi.onnxruntime_pybind11_state as onnxruntime_state
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import helper

import lamina
from bench.operators.entry import noise
from bench.operators.families import FAMILIES, entries_of
from bench.operators.onnx_entry import onnx as onnx_entry
from bench.operators.timing import check_outputs, time_entry
from tools.tflite_builder import Graph, Op, fed, result, serialize

# Operators that the format's own engine cannot run, so that there is nothing to time beside.
WITHOUT_A_PEER = {
    "onnx": dict.fromkeys(
        ["Expm1", "GeGLU", "GroupedMatMul", "Log1p", "LogCumSumExp", "Pack", "Unpack"],
        "it came in opset 29, and ONNX Runtime stops at 28",
    )
    | dict.fromkeys(["CausalConvWithState", "LinearAttention", "SwiGLU"], "it has no kernel"),
    "tflite": dict.fromkeys(
        ["MaxPoolingWithArgmax2D", "MaxUnpooling2D"], "only MediaPipe has a kernel"
    ),
}

UNKNOWN = "Lamina has no layer for it"


def is_loaded(file):
    """A known operator objects to what it is given. An unknown one never looks."""
    try:
        return UNKNOWN not in str(lamina.Model(file).explain())
    except lamina.InvalidModel:
        return True


def onnx_probe(domain, name, opset):
    node = helper.make_node(name, [], ["y"], domain=domain, no_such_attribute=1)
    graph = helper.make_graph([node], "probe", [], [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return model.SerializeToString()


def loaded_onnx_operators(root):
    schemas = [*onnx.defs.get_all_schemas(), *onnxruntime_state.get_all_operator_schema()]
    names = {(each.domain, each.name) for each in schemas}
    # The first opset has the operators that were withdrawn later.
    opsets = 1, onnx.defs.onnx_opset_version()
    return {
        f"{domain}.{name}".lstrip(".")
        for domain, name in names
        if any(is_loaded(onnx_probe(domain, name, opset)) for opset in opsets)
    }


def loaded_tflite_operators(root):
    # No schema lists the custom operators.
    sources = "".join(p.read_text() for p in (root / "src/formats/tflite/operators").iterdir())
    names = [name for name in vars(schema.BuiltinOperator) if name.isupper()]
    names += re.findall(r'"CUSTOM:(\w+)"', sources)
    text = result("STRING", shape=(1,))
    x = fed(np.ones(1, np.float32))
    return {name for name in names if is_loaded(serialize(Graph([Op(name, [x], [text])])))}


@pytest.fixture(scope="module")
def entries():
    return {(entry.format, entry.operator) for family in FAMILIES for entry in entries_of(family)}


@pytest.mark.parametrize(
    ("file_format", "find_loaded", "sample"),
    [
        ("onnx", loaded_onnx_operators, {"Conv", "Loop", "Crop", "com.microsoft.QGemm"}),
        ("tflite", loaded_tflite_operators, {"CONV_2D", "CALL_ONCE", "MaxUnpooling2D"}),
    ],
    ids=["onnx", "tflite"],
)
def test_every_loaded_operator_has_an_entry(root, entries, file_format, find_loaded, sample):
    loaded, excused = find_loaded(root), set(WITHOUT_A_PEER[file_format])
    assert sample <= loaded and not loaded & {"StringSplit", "SKIP_GRAM"}, "the probe is broken"
    timed = {operator for each, operator in entries if each == file_format}
    missing = sorted(loaded - timed - excused)
    assert not missing, f"add entries to bench/operators/families for: {' '.join(missing)}"
    assert not excused - (loaded - timed), "these need no excuse"


def test_an_entry_is_timed_only_if_its_outputs_are_right():
    entry = onnx_entry("Exp", noise((3, 50)))
    timing = time_entry(entry, rounds=1)
    assert timing.own_us > 0 and timing.peer_us > 0 and not timing.reference_layers
    right = np.exp(entry.inputs[0])
    with pytest.raises(AssertionError):
        check_outputs(entry, [right * np.float32(1.01)], [right])
    with pytest.raises(ValueError, match="should be float32"):
        check_outputs(entry, [right.astype(np.float64)], [right])
