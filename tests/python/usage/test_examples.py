"""Each example in both languages. Those that need `make models` or photos skip without them."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(params=["python", "cpp"])
def run_example(request, root, build):
    def run(name, *args):
        python = [sys.executable, f"examples/{name}.py"]
        program = python if request.param == "python" else [build / "examples" / name]
        return subprocess.check_output([*program, *args], cwd=root, text=True).splitlines()

    return run


@pytest.fixture
def photos(root, corpus):
    if not (root / "models/resnet18.onnx").exists():
        pytest.skip("`make models` has not been run")
    return corpus / "models/images"


def test_build_graph_computes_exclusive_or(run_example):
    assert run_example("build_graph") == ["0", "1", "1", "0"]


def test_ask_backend_shows_a_yes_and_a_no(run_example):
    lines = run_example("ask_backend")
    assert lines[:3] == ["float32 [1, ?, ?, 32]", "CpuAcc accepts", "CpuRef accepts"]
    assert lines[4].startswith("CpuAcc refuses: input 0 is float64")


def test_classify_sees_coffee(run_example, photos):
    assert "espresso" in run_example("classify", photos / "coffee.png")[0]


def test_find_faces_boxes_the_one_face(run_example, photos, tmp_path):
    (line,) = run_example("find_faces", photos / "grace_hopper.bmp", tmp_path / "faces.png")
    x, y = map(int, line.removeprefix("face at ").split(","))
    # Between her eyes and her mouth.
    assert 240 < x < 290
    assert 190 < y < 280
    rows, columns = np.nonzero(
        (np.asarray(Image.open(tmp_path / "faces.png")) == (0, 255, 0)).all(2)
    )
    assert (columns.mean(), rows.mean()) == pytest.approx((x, y), abs=2)
    assert run_example("find_faces", photos / "coffee.png", tmp_path / "none.png") == []


def test_chat_remembers_the_conversation(root):
    if not (root / "models/smollm2_q4.onnx").exists():
        pytest.skip("`make models` has not been run")
    messages = ["What is the capital of France?", "Which country did I ask about?"]
    chat = [sys.executable, "examples/chat.py", "--tokens", "16", *messages]
    first, *_, last = subprocess.check_output(chat, cwd=root, text=True).splitlines()
    assert "Paris" in first
    assert "France" in last
