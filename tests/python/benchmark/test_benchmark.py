import platform
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from bench import report
from bench.engines import bind_litert
from bench.measure import Method, Result, Timing, measure
from bench.suite import Case


def result(model, kind="Vision", **run_ms):
    timings = {name: Timing(ms > 0, 1.0, abs(ms), 1.0) for name, ms in run_ms.items()}
    return Result(model, 1, 1.0, timings, kind)


def test_only_correct_peers_count():
    results = [
        result("a", lamina=2.0, litert=8.0, openvino=-1.0),
        result("b & c", lamina=2.0, litert=3.0, openvino=2.0),
        result("alone", lamina=2.0),
        result("d", "Speech", lamina=2.0, litert=1.0),
    ]
    assert "| Vision | 3 | 2.00 (1.00) |" in report.summary(results)
    assert "| Speech | 1 | 0.50 (0.50) |" in report.summary(results)
    assert report.headline(results).splitlines()[2:] == [
        "| Vision | 2 | 2.00 | 2.50 | 1.00 |",
        "| Speech | 1 | 0.50 | 0.50 | 0.50 |",
    ]
    details = report.details(results, ["lamina", "litert", "openvino"])
    assert "| `a` | 2.00 | 8.00 | (1.00) | 4.00 | 50% |" in details
    assert "b & c" in ElementTree.fromstring(report.chart(results)).itertext()


@pytest.mark.parametrize(("error", "correct"), [(0, True), (9, False)])
def test_engines_run_in_their_own_processes_and_are_checked(root, error, correct, monkeypatch):
    monkeypatch.chdir(root)
    path = root / "examples/digits/digits.tflite"
    interpreter = Interpreter(str(path))
    inputs = [np.zeros(port["shape"], port["dtype"]) for port in interpreter.get_input_details()]
    expected = [array.astype(float) + error for array in bind_litert(interpreter, inputs)()]
    method = Method(["lamina", "litert", "onnxruntime"], rounds=1, seconds=0, verbose=True)
    timings = measure(Case(path, inputs, expected, [4]), 1, method)
    assert {name: t.correct for name, t in timings.items()} == {
        "lamina": correct,
        "litert": correct,
    }


def test_the_report_holds_results_and_the_machine_but_not_its_name(root, tmp_path, monkeypatch):
    folder = tmp_path / "models/digits"
    folder.mkdir(parents=True)
    model = shutil.copy(root / "examples/digits/digits.tflite", folder / "model.tflite")
    image = np.zeros((1, 16, 16, 1), np.int8)
    np.save(folder / "input_0.npy", image)
    np.save(folder / "output_0.npy", bind_litert(Interpreter(str(model)), [image])()[0])
    (folder / "case.json").write_text('{"tolerance": [4]}')
    monkeypatch.setenv("LAMINA_CORPUS", str(tmp_path))
    command = [sys.executable, "-m", "bench", "--models", "digits", "--peers", "litert"]
    command += ["--rounds", "1", "--seconds", "0", "--report", tmp_path / "report.md"]
    subprocess.run(command, cwd=root, check=True)
    text = (tmp_path / "report.md").read_text()
    assert "| `digits` |" in text
    assert "Architecture:" in text
    assert "InstructionSet" in text
    assert platform.node() not in text.split()
