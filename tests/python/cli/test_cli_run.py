"""`lamina run`: inputs, outputs, labels and failure."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from command import (
    LAMINA,
    MODEL,
    counting_loop,
    declare,
    echo,
    error,
    node,
    outputs,
    parsed,
    saved,
    text,
    write_model,
)

SCORES = np.array([[0.125, 0.5, np.nan, -1, 0.25, 0.25, 0]], np.float32)
NAMES = ["ant", "bee, wasp", "cat", "dog", "émeu", "fox", "gnu"]


def difference(first="a", second="b"):
    inputs = [declare(first, shape=[1]), declare(second, shape=[1])]
    return write_model([node("Sub", [first, second], ["y"])], inputs, [declare("y")])


def small_then_large():
    nodes = [node("Neg", ["x"], ["small"]), node("Expand", ["x", "size"], ["large"])]
    results = [declare("small"), declare("large")]
    return write_model(nodes, [declare("x", shape=[1])], results, size=[10000])


def top(labels):
    Path("labels.txt").write_bytes(labels)
    found = parsed("run", echo(SCORES.shape), "-i", saved(SCORES), "--labels", "labels.txt")
    return [(entry["class"], entry["label"], entry["score"]) for entry in found["top"]]


@pytest.mark.parametrize(
    "files", [["5.npy", "3.npy"], ["b=3.npy", "a=5.npy"], ["3.npy", "a=5.npy"]]
)
def test_inputs_go_by_order_or_by_name(files):
    saved([5.0], "5.npy"), saved([3.0], "3.npy")
    assert outputs(difference(), "-i", files[0], "-i", files[1]) == [2]


def test_names_and_paths_may_hold_equals_signs():
    saved([5.0], "lr=5.npy"), saved([3.0], "[3,3].npy")
    assert outputs(difference("a", "a=b"), "-i", "a=b=[3,3].npy", "-i", "lr=5.npy") == [2]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["x.npy"], "no -i FILE is given for input 'b', float32 [1]"),
        (["x.npy"] * 3, "one file too many: the model takes 2 inputs: 'a', 'b'"),
        (["a=x.npy"] * 2, "input 'a' is given twice"),
        (["c=x.npy"], "'c=x.npy' is not a file, nor NAME=FILE for the model's 2 inputs: 'a', 'b'"),
        (["a=gone.npy"], "cannot read 'gone.npy': No such file"),
        (["."], "cannot read '.': Is a directory"),
    ],
)
def test_wrong_inputs_are_explained(files, cause):
    saved([1.0])
    assert cause in error("run", difference(), *(f"--input={file}" for file in files))


def test_the_summary_describes_the_values():
    arguments = "run", echo(SCORES.shape), "-i", saved(SCORES)
    assert "min -1, mean 0.020833, max 0.5 at element 1, 1 NaN" in text(*arguments)
    (output,) = parsed(*arguments)["outputs"]
    assert output == {"name": "y", "dtype": "float32", "shape": [1, 7]} | {
        "min": -1,
        "mean": 0.125 / 6,
        "max": 0.5,
        "argmax": 1,
        "nans": 1,
    }
    assert sorted(os.listdir()) == ["model.onnx", "x.npy"]


@pytest.mark.parametrize(
    ("start", "between", "end"),
    [
        ("", "\n", "\n"),
        ("", "\n", ""),
        ("\ufeff", "\r\n", "\r\n"),
        ("", "\r", "\r"),
        ("", " \t\n", "\n\n\n"),
        ("\n", "\n\n", "\n"),
    ],
)
def test_labels_give_the_top_five_however_they_are_saved(start, between, end):
    expected = [(1, 0.5), (4, 0.25), (5, 0.25), (0, 0.125), (6, 0)]
    assert top((start + between.join(NAMES) + end).encode()) == [
        (index, NAMES[index], score) for index, score in expected
    ]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("\n".join(NAMES[1:]).encode(), "has 6 labels, but no output has that many scores"),
        ("\n".join(NAMES).encode("utf-16"), "UTF-16"),
        (b"\n", "no labels"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, cause):
    Path("labels.txt").write_bytes(labels)
    flags = "-i", saved(SCORES), "--labels", "labels.txt", "-o", "out"
    assert cause in error("run", echo(SCORES.shape), *flags)
    assert not Path("out").exists()


@pytest.mark.parametrize("size", [None, 0, 7, 5000])
def test_a_missing_or_damaged_model_is_named(size):
    if size is not None:
        Path("bad.tflite").write_bytes(MODEL.read_bytes()[:size])
    assert "'bad.tflite'" in error("run", "bad.tflite", "-o", "out")
    assert not Path("out").exists()


def test_a_failed_write_leaves_nothing():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    arguments = "run", small_then_large(), "-i", saved([1.0]), "-o", "new/out/"
    assert "File too large" in error(*arguments, preexec_fn=limit_files)
    assert not Path("new").exists()


def test_a_failed_write_keeps_the_earlier_outputs():
    Path("out/output_1.npy").mkdir(parents=True)
    Path("out/output_0.npy").write_text("earlier")
    assert "it is a folder" in error("run", small_then_large(), "-i", saved([1.0]), "-o", "out")
    assert sorted(os.listdir("out")) == ["output_0.npy", "output_1.npy"]
    assert Path("out/output_0.npy").read_text() == "earlier"


def test_a_layer_that_fails_on_its_data_is_named():
    pick = node("Gather", ["table", "x"], ["y"], name="pick")
    model = write_model([pick], [declare("x", np.int64, [1])], [declare("y")], table=SCORES[0])
    assert "'pick'" in error("run", model, "-i", saved([99]), "-o", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("command", ["run", "explain", "bench", "profile"])
def test_a_timeout_ends_an_endless_loop(command):
    assert error(command, counting_loop(), "-i", saved(2**62), "--timeout", 0.02, status=1)


def test_ctrl_c_ends_an_endless_loop():
    arguments = [LAMINA, "run", counting_loop(), "-i", saved(2**62), "-o", "out"]
    # A background job inherits an ignored SIGINT.
    process = subprocess.Popen(
        arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    try:
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    finally:
        process.kill()
    assert not Path("out").exists()


def test_real_models_match_their_expected_outputs(corpus):
    for name in ["cases/input_resized", "cases/empty_tensor", "models/silero_vad_if_onnx"]:
        folder = corpus / name
        (model,) = folder.glob("model.*")
        found = outputs(model, *(f"--input={file}" for file in sorted(folder.glob("input_*"))))
        tolerances = json.loads((folder / "case.json").read_text())["tolerance"]
        for index, (ours, tolerance) in enumerate(zip(found, tolerances, strict=True)):
            expected = np.load(folder / f"output_{index}.npy")
            np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", ["mobilenet_v2_int8", "mobilenet_v2_uint8"])
def test_a_photo_is_classified_with_the_default_normalisation(corpus, name):
    images = corpus / "models/images"
    flags = "-i", images / "grace_hopper.bmp", "--labels", images / "imagenet_labels.txt"
    found = parsed("run", corpus / "models" / name / "model.tflite", *flags)
    assert found["top"][0]["label"] == "military uniform"


def test_a_weight_cache_is_filled_once():
    weights = np.arange(256 * 256, dtype=np.float32).reshape(256, 256)
    ports = [declare("x", shape=[1, 256])], [declare("y")]
    model = write_model([node("MatMul", ["x", "w"], ["y"])], *ports, w=weights)
    fifth = saved(np.eye(1, 256, 5, np.float32))
    inodes = set()
    for _ in range(2):
        (y,) = outputs(model, "-i", fifth, "--weight-cache", "packed")
        np.testing.assert_array_equal(y[0], weights[5])
        inodes |= {file.stat().st_ino for file in Path("packed").iterdir()}
    assert len(inodes) == 1
    assert "weight cache" in error("run", model, "-i", fifth, "--weight-cache", model)
