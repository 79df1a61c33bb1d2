"""Large files, whose weights are read when a plan wants them."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from changed_files import overwrite, truncate
from large_models import Lookup
from onnx import TensorProto, helper

import lamina

LOOKUP = Lookup()
MIB = 1 << 20


@pytest.fixture(params=["raw_data", "float_data", "external"])
def files(request, tmp_path):
    """The model, and the file that holds its weights."""
    return tmp_path / "m.onnx", LOOKUP.save(tmp_path / "m.onnx", request.param)


def replace(path):
    path.with_name("new").write_bytes(b"something else")
    path.with_name("new").rename(path)


@pytest.mark.parametrize("change", [os.unlink, replace])
def test_deleting_or_replacing_the_file_changes_nothing(files, change):
    model = lamina.Model(files[0])
    for file in set(files):
        change(file)
    LOOKUP.check(lamina.Session(model))
    LOOKUP.check(lamina.Session(pickle.loads(pickle.dumps(model))))
    assert model.signatures == ()
    assert lamina.compare(model, np.int64([3]))


@pytest.mark.parametrize("change", [truncate, overwrite])
def test_a_file_that_is_changed_in_place_is_never_read(files, change):
    path, weights = files
    model = lamina.Model(path)
    change(weights)
    for use in (lamina.Session, pickle.dumps, lambda model: lamina.compare(model, np.int64([3]))):
        with pytest.raises(lamina.FileError, match=f"{weights.name}.*modified in place"):
            use(model)


def test_a_session_needs_the_file_for_no_new_shape(files):
    session = lamina.load(files[0])
    truncate(files[1])
    for count in (1, 2, 700, 3, 0, 100, 1):
        LOOKUP.check(session, count)
    for count in range(400):  # More plans than a model keeps.
        session.run(np.zeros(count, np.int64))
    LOOKUP.check(lamina.Session(session.model), 32)


def test_weights_outlast_the_plans_that_read_them(tmp_path):
    """Plans that take one branch evict all those that took the other."""
    port, node = helper.make_tensor_value_info, helper.make_node
    looks_up = [node("Gather", ["table", "words"], ["rows"]), node("MatMul", ["rows", "w0"], ["a"])]
    negates = [node("Neg", ["b200"], ["b"])]
    long_chain = [node("Cast", ["words"], ["b0"], to=TensorProto.FLOAT)]
    long_chain += [node("Neg", [f"b{i}"], [f"b{i + 1}"]) for i in range(200)]
    branches = {
        name: helper.make_graph(nodes, name, [], [port(nodes[-1].output[0], 1, None)])
        for name, nodes in [("then_branch", looks_up), ("else_branch", negates)]
    }
    proto = LOOKUP.proto()
    del proto.graph.node[:], proto.graph.output[1:]
    proto.graph.node.extend([*long_chain, node("If", ["wanted"], ["y0"], **branches)])
    proto.graph.input.append(port("wanted", TensorProto.BOOL, []))
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    session = lamina.load(tmp_path / "m.onnx", simplify=False)
    for count in (2, 3):
        session.run([np.arange(count), True])
    truncate(tmp_path / "m.onnx")
    for count in range(1, 30):
        session.run([np.arange(count), False])
    result = session.run([np.arange(4), True])[0]
    np.testing.assert_array_equal(result, LOOKUP.table[:4] @ LOOKUP.matrices[0])


def test_the_file_is_closed_with_its_model(files):
    def is_open():
        return any(link.resolve() == files[1] for link in Path("/proc/self/fd").iterdir())

    session = lamina.load(files[0])
    assert is_open()
    del session
    assert not is_open()


@pytest.mark.parametrize("padding", range(4))
def test_weights_in_memory_may_lie_at_any_address(padding):
    proto = LOOKUP.proto()
    proto.producer_name = "x" * (1 + padding)
    LOOKUP.check(lamina.load(proto.SerializeToString()))


def test_the_limit_on_memory_counts_weights_in_a_file_once(files):
    size = files[1].stat().st_size
    LOOKUP.check(lamina.load(files[0], limits=lamina.Limits(memory_bytes=size + 3 * MIB)))
    with pytest.raises(lamina.LimitExceeded, match="memory_bytes"):
        lamina.load(files[0], limits=lamina.Limits(memory_bytes=size - MIB))


def printed_by(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return [int(word) for word in subprocess.check_output(command).split()]


def test_memory_holds_the_weights_once_and_is_given_back(tmp_path):
    script = """
import re, sys, lamina
def kib(name): return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before = kib("VmRSS")
session = lamina.load(sys.argv[1], threads=1)
session.run([0, 1])
del session
print(kib("VmHWM") - before, kib("VmRSS") - before)
"""
    size = Lookup(matrices=96).save(tmp_path / "m.onnx").stat().st_size
    peak, left = printed_by(script, tmp_path / "m.onnx")
    assert peak * 1024 < 1.25 * size
    assert left * 1024 < 0.25 * size


def test_more_models_load_than_the_process_has_descriptors(tmp_path):
    script = """
import resource, sys, lamina
resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
models = [lamina.Model(sys.argv[1], threads=1) for _ in range(20)]
print(*(int(lamina.Session(models[i]).run([7])[0][0, 0]) for i in (0, -1)))
"""
    expected = LOOKUP.table[7] @ LOOKUP.matrices[0][:, 0]
    assert printed_by(script, LOOKUP.save(tmp_path / "m.onnx")) == [expected, expected]
