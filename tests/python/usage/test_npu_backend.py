"""examples/npu-backend, and the half of docs/writing-a-backend.md that builds it."""

import json
import os
import subprocess

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization
from pages import BLOCK, ROOT

HALF = (ROOT / "docs/writing-a-backend.md").read_text().partition("\n## An accelerator")[2]
BLOCKS = [(language, code) for _, language, code in BLOCK.findall(HALF)]


@pytest.fixture
def command(build):
    # `make test-plugin-compilers` names one that Clang has built with libc++.
    plugin = os.environ.get("LAMINA_NPU_PLUGIN", build / "lib/liblamina_npu.so")

    def run(name, *arguments):
        line = [build / "bin/lamina", name, *arguments, "--plugin", plugin, "--json"]
        if name != "conform":
            line += ["--backends=SimNpu,CpuAcc,CpuRef", "--option=SimNpu.Verbose=true"]
        result = subprocess.run(line, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout), result.stderr

    return run


def share_of_npu(plan):
    macs = {share["backend"]: share["macs"] for share in plan["shares"]}
    return macs["SimNpu"] / sum(macs.values())


def test_the_guides_commands_work(prefix, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    printed = subprocess.check_output(["bash", "-ec", dict(BLOCKS)["sh"]], cwd=tmp_path, text=True)
    assert "rounds quantised products twice in fixed point" in printed
    assert "all within tolerance" in printed
    assert "on the device: convolve" in printed
    assert "SimNpu made 1 upload, 1 download and 1 wait" in printed


def test_the_guides_excerpts_are_the_examples():
    sources = "".join(path.read_text() for path in (ROOT / "examples/npu-backend").glob("*.cpp"))
    excerpts = [code for language, code in BLOCKS if language == "cpp"]
    assert excerpts
    assert all("".join(code.split()) in "".join(sources.split()) for code in excerpts)


def test_it_conforms(command):
    report, _ = command("conform", "SimNpu", "--cases=0", "--cases-per-type=2")
    assert report["layers"]["Convolution2d"] >= 2
    assert report["chains"]["long-region"] >= 2


def test_a_second_process_does_not_compile(command, tmp_path):
    run = ["run", ROOT / "examples/digits/digits.tflite", "-i", ROOT / "examples/digits/seven.png"]
    run += ["--pin", "Convolution2d=SimNpu"]
    first, first_log = command(*run, "--weight-cache", tmp_path)
    second, second_log = command(*run, "--weight-cache", tmp_path)
    assert "SimNpu compiles" in first_log
    assert "SimNpu compiles" not in second_log
    assert first["outputs"] == second["outputs"]


@pytest.mark.parametrize("name", ["mobilenet_v2_int8", "mobilenet_v2_uint8"])
def test_it_runs_a_mobilenet(command, corpus, name, tmp_path):
    folder = corpus / "models" / name
    assert share_of_npu(command("explain", folder / "model.tflite")[0]) > 0.99
    command("run", folder / "model.tflite", "-i", folder / "input_0.npy", "-o", tmp_path)
    error = np.load(tmp_path / "output_0.npy").astype(int) - np.load(folder / "output_0.npy")
    assert np.abs(error).max() <= json.loads((folder / "case.json").read_text())["tolerance"][0]


@pytest.mark.parametrize("data", ["QInt8", "QUInt8"])
def test_it_runs_a_resnet_that_onnx_runtime_has_quantised(command, data, tmp_path):
    source = ROOT / "models/resnet18/model.onnx"
    if not source.exists():
        pytest.skip("`make large-models` has not been run")
    image = source.with_name("input_0.npy")
    floats = onnxruntime.InferenceSession(source)
    feeds = [{floats.get_inputs()[0].name: np.load(image)}]
    (expected,) = floats.run(None, feeds[0])

    class OneImage(quantization.CalibrationDataReader):
        def get_next(self):
            return feeds.pop() if feeds else None

    model = tmp_path / "model.onnx"
    kind = quantization.QuantType[data]
    quantization.quantize_static(source, model, OneImage(), per_channel=True, activation_type=kind)
    assert share_of_npu(command("explain", model)[0]) > 0.99
    command("run", model, "-i", image, "-o", tmp_path / "out")
    scores = np.load(tmp_path / "out/output_0.npy")
    assert scores.argmax() == expected.argmax()
