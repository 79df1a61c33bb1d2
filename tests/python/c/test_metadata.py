"""What a file says about itself, in C, in Python and in the command."""

import json
import pickle
import subprocess

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from c_client import describe, ffi, items, load, text
from onnx_models import floats, model, node
from test_onnx_generation import ATTENTIONS, decoder

import lamina
from tools.tflite_builder import Graph, Op, fed, model_table, pack, result, table

TEXTS = "format description producer producer_version domain graph_name graph_description"
NOTHING = dict.fromkeys(TEXTS.split(), "") | {"version": 0, "properties": {}, "buffers": {}}
BINARY = bytes(range(256))


def in_c(data, tmp_path):
    found = describe(load(data)).metadata

    def entries(array, count):
        assert all(entry.value[entry.bytes] == b"\0" for entry in items(array, count))
        return {text(each.name): ffi.unpack(each.value, each.bytes) for each in items(array, count)}

    properties = entries(found.properties, found.property_count)
    return {name: text(getattr(found, name)) for name in TEXTS.split()} | {
        "version": found.version,
        "properties": {name: value.decode() for name, value in properties.items()},
        "buffers": entries(found.buffers, found.buffer_count),
    }


def in_python(data, tmp_path):
    return vars(lamina.Model(data).metadata)


def in_a_pickle(data, tmp_path):
    (tmp_path / "model").write_bytes(data)
    pickled = pickle.dumps(lamina.load(tmp_path / "model"))
    (tmp_path / "model").unlink()
    return vars(pickle.loads(pickle.dumps(pickle.loads(pickled).model.metadata)))


@pytest.fixture
def explain(build, tmp_path):
    def run(data, *flags):
        (tmp_path / "model").write_bytes(data)
        command = [build / "bin/lamina", "explain", tmp_path / "model", *flags]
        return subprocess.check_output(command, encoding="utf-8", timeout=60)

    return run


@pytest.fixture(params=["C", "Python", "a pickle", "the command"])
def read(request, explain, tmp_path):
    def in_the_command(data, _):
        found = json.loads(explain(data, "--json"))["metadata"]
        return found | {"buffers": {k: bytes.fromhex(v) for k, v in found["buffers"].items()}}

    readers = {"C": in_c, "Python": in_python, "a pickle": in_a_pickle}
    return lambda data: readers.get(request.param, in_the_command)(data, tmp_path)


def onnx_file(*properties):
    proto = model([node("Neg", ["x"], ["y"])], {"x": floats(2)})
    proto.producer_name, proto.producer_version = "exporter", "2.1"
    proto.domain, proto.model_version, proto.doc_string = "org.example", 2**40, "Négates.\n"
    proto.graph.doc_string = "One node"
    for key, value in properties:
        proto.metadata_props.add(key=key, value=value)
    return proto.SerializeToString()


def tflite_table(**buffers):
    graphs = [Graph([Op("NEG", [fed(floats(2))], [result(np.float32, shape=(2,))])]) for _ in "ab"]
    stored = model_table(*graphs)
    stored.description, stored.metadata = "Converted.", []
    stored.subgraphs[0].name, stored.subgraphs[1].name = "main", "other"
    for name, data in buffers.items():
        stored.metadata.append(table("Metadata", name=name, buffer=len(stored.buffers)))
        stored.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
    return stored


def test_an_onnx_file_reads_as_in_onnx_runtime(read):
    data = onnx_file(("names", "猫, 犬"), ("twice", "1"), ("twice", "2"), ("", ""), ("z", "a\0b"))
    theirs = onnxruntime.InferenceSession(data).get_modelmeta()
    assert len(theirs.custom_metadata_map) == 4
    assert read(data) == NOTHING | {
        "format": "onnx",
        "description": theirs.description,
        "producer": theirs.producer_name,
        "producer_version": "2.1",
        "domain": theirs.domain,
        "version": theirs.version,
        "graph_name": theirs.graph_name,
        "graph_description": theirs.graph_description,
        "properties": theirs.custom_metadata_map,
    }


def test_a_tflite_files_buffers_are_bytes(read):
    buffers = {"binary": BINARY, "empty": b"", "padded": b"1.5.0\0\0\0"}
    expected = {"format": "tflite", "description": "Converted.", "graph_name": "main"}
    assert read(pack(tflite_table(**buffers))) == NOTHING | expected | {"buffers": buffers}


def test_an_entry_without_its_buffer_is_left_out_since_litert_runs_the_file():
    stored = tflite_table(kept=b"a", lost=b"b")
    stored.buffers.pop()
    Interpreter(model_content=pack(stored)).allocate_tensors()
    assert lamina.Model(pack(stored)).metadata.buffers == {"kept": b"a"}


def test_a_buffer_may_lie_behind_the_tables_but_not_beyond_the_file():
    stored = tflite_table(far=b"")
    stored.buffers[-1] = table("Buffer", offset=4096, size=256)
    data = pack(stored).ljust(4096, b"\0") + BINARY
    assert lamina.Model(data).metadata.buffers == {"far": BINARY}
    with pytest.raises(lamina.InvalidModel, match="metadata 'far': its 256 bytes at offset 4096"):
        lamina.Model(data[:-1])


def test_entries_cannot_multiply_one_buffer_without_bound():
    stored = tflite_table(large=bytes(100_000))
    stored.metadata += [table("Metadata", name=str(n), buffer=1) for n in range(100)]
    with pytest.raises(lamina.LimitExceeded, match="16 times its own"):
        lamina.Model(pack(stored))


def test_a_signature_has_its_own_graphs_name():
    stored = tflite_table()
    stored.signatureDefs = [table("SignatureDef", signature_key="second", subgraph_index=1)]
    stored.signatureDefs[0].inputs = [table("TensorMap", name="x", tensor_index=0)]
    stored.signatureDefs[0].outputs = [table("TensorMap", name="y", tensor_index=1)]
    assert lamina.Model(pack(stored), signature="second").metadata.graph_name == "other"


def test_a_cache_in_the_session_keeps_the_metadata():
    proto = decoder(ATTENTIONS["concatenated"])
    proto.producer_name = "exporter"
    assert lamina.Model(proto.SerializeToString(), kv_cache=4).metadata.producer == "exporter"


def test_a_graph_has_none():
    graph = lamina.Graph()
    graph.add_output("y", graph.add_input("x", lamina.TensorInfo([1])))
    assert vars(lamina.Model(graph).metadata) == NOTHING


def test_text_that_is_not_utf_8_is_escaped_in_python():
    data = onnx_file(("key", "@@")).replace(b"@@", b"\xff!")
    assert lamina.Model(data).metadata.properties == {"key": r"\xff!"}


def rows(printed):
    return [" ".join(line.split()) for line in printed.split("\n\n")[-1].splitlines()]


def test_the_command_shows_it_safely(explain):
    assert rows(explain(onnx_file(("alarm", "\x1b[31m"), ("long", "é" * 99)))) == [
        r"description Négates.\x0a",
        "producer exporter 2.1",
        "domain org.example",
        f"version {2**40}",
        "graph graph",
        "graph description One node",
        r"property alarm \x1b[31m",
        f"property long {'é' * 40}...",
    ]
    shown = rows(explain(pack(tflite_table(binary=BINARY, padded=b"1.5.0\0\0\0"))))
    assert shown[2:] == ["buffer binary 256 B", "buffer padded 1.5.0"]


def test_the_command_copes_with_very_many_entries(explain):
    data = onnx_file(*((str(number), "x" * 81) for number in range(50_000)))
    assert rows(explain(data))[-1] == "and 49990 more, which --all lists"
    assert rows(explain(data, "--all"))[-1] == f"property 9999 {'x' * 81}"
    assert len(json.loads(explain(data, "--json"))["metadata"]["properties"]) == 50_000
