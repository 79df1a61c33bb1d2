"""Follows the first half of docs/writing-a-backend.md, against an installed Lamina."""

import os
import re
import subprocess
import sys

import pytest
from pages import BLOCK, ROOT

PAGE = (ROOT / "docs/writing-a-backend.md").read_text().partition("\n## An accelerator")[0]
CODE = {language: code for _, language, code in BLOCK.findall(PAGE)}


@pytest.fixture
def follow(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")

    def run(source):
        (tmp_path / "CMakeLists.txt").write_text(CODE["cmake"])
        (tmp_path / "mine.cpp").write_text(source)
        return shell(CODE["sh"])

    return run


def shell(script):
    return subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, text=True)


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


IN_A_LOOP = """
model = onnx.parser.parse_model('''
    <ir_version: 10, opset_import: ["" : 17, "example" : 1]>
    cubes (int64 turns, float[length] x) => (float[length] y) {
        y = Loop(turns, "", x)
        <body = turn (int64 i, bool go, float[length] a) => (bool on, float[length] b) {
            on = Identity(go)
            cubed = example.Cube(a)
            b = Neg(cubed)
        }>
    }''')
session = lamina.load(model.SerializeToString(), "Mine,CpuAcc,CpuRef")
assert session.run([np.array(2), np.float32([1, 2])])["y"].tolist() == [1, 512]
"""

SIDE_BY_SIDE = """
model = onnx.parser.parse_model('''
    <ir_version: 10, opset_import: ["" : 17, "example" : 1]>
    cubes (float[length] x) => (float[length] y, float[length] z) {
        y = example.Cube<factor = 2.0>(x)
        z = example.Cube<factor = 3.0>(x)
    }''')
session = lamina.load(model.SerializeToString(), "Mine")
for length in range(2, 6):
    assert [out[0] for out in session.run(np.ones(length, np.float32))] == [2, 3]
"""

FROM_TFLITE = """
import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

def made(kind, **members):
    value = kind()
    vars(value).update(members)
    return value

tensors = [made(schema.TensorT, name=name, shape=[1], shapeSignature=[-1]) for name in "xy"]
options = list(flexbuffers.Dumps({"axes": [1, 2], "factor": 0.5, "mode": "fast"}))
cube = made(schema.OperatorT, inputs=[0], outputs=[1], customOptions=options)
graph = made(schema.SubGraphT, tensors=tensors, inputs=[0], outputs=[1], operators=[cube])
code = made(schema.OperatorCodeT, deprecatedBuiltinCode=32, builtinCode=32)
code.customCode = "example.Cube"
model = made(schema.ModelT, version=3, operatorCodes=[code], subgraphs=[graph])
model.buffers = [schema.BufferT()]
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b"TFL3")
session = lamina.load(bytes(builder.Output()), "Mine")
assert session.run(np.float32([2, 4]))[0].tolist() == [4, 32]
"""


def test_the_backend_conforms_and_runs_its_custom_operator(follow):
    result = follow(CODE["cpp"])
    assert result.returncode == 0, result.stdout
    assert "Mine: available" in result.stdout
    assert int(re.search(r"(\d+) accepted, \d+ refused, 0 failed", result.stdout)[1]) >= 500
    assert python(CODE["python"] + IN_A_LOOP + SIDE_BY_SIDE + FROM_TFLITE).stderr == ""
    assert "Cube takes one input" in python(CODE["python"].replace("Cube(x)", "Cube(x, x)")).stderr
    assert "liblamina" not in subprocess.check_output(["ldd", "build/libmine.so"], text=True)


def test_the_suggested_fault_is_caught_and_its_replay_loads_the_plugin(follow):
    result = follow(CODE["cpp"].replace("std::floor", "std::trunc"))
    assert result.returncode == 1
    replay = shell(re.search(r"replay: (.* --layer Floor .*)", result.stdout)[1])
    assert replay.returncode == 1 and "FAILED Floor" in replay.stdout
