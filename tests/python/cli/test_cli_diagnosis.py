"""`explain`'s verdict, `compare` and `run --dump`."""

import contextlib
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import (
    LAMINA,
    MODEL,
    counting_loop,
    declare,
    error,
    node,
    parsed,
    saved,
    text,
    write_model,
)


def mixed(count=2):
    """A float32 product, then in float64 a LogSoftmax and `count` products of 16 multiply-adds."""
    nodes = [
        node("MatMul", ["x", "narrow"], ["a"], name="fast"),
        node("Cast", ["a"], ["b"], name="widen", to=onnx.TensorProto.DOUBLE),
        node("LogSoftmax", ["b"], ["t0"], name="log"),
        *(node("MatMul", [f"t{i}", "w"], [f"t{i + 1}"], name=f"slow{i}") for i in range(count)),
    ]
    ports = [declare("x", shape=[1, 4])], [declare(f"t{count}", np.float64)]
    return write_model(nodes, *ports, narrow=np.eye(4, dtype="f4"), w=np.eye(4))


def test_refusals_are_grouped_ranked_and_fixed():
    report = parsed("explain", mixed())
    first = report["causes"][0]
    assert (first["layers"], first["macs"], first["ms"]) == (["slow0", "slow1"], 32, None)
    assert first["fixes"] == ["CpuAcc would take this layer with float32 input"]
    assert report["layers"][-1]["refusals"][0]["fixes"] == first["fixes"]
    assert ["log"] in [cause["layers"] for cause in report["causes"][1:]]
    assert [(x["backend"], x["macs"]) for x in report["shares"]] == [("CpuAcc", 16), ("CpuRef", 32)]
    assert report["weight_bytes"] == 16 * 4 + 16 * 8


def test_a_thousand_layers_take_one_screen_unless_all_are_asked_for():
    model = mixed(1000)
    brief = text("explain", model)
    assert len(brief.splitlines()) < 30 and "and 997 more" in brief
    assert "slow999" in text("explain", model, "--all")


def test_measure_times_every_layer():
    report = parsed("explain", mixed(), "--measure")
    times = [layer["ms"] for layer in report["layers"]]
    assert min(times) > 0
    assert sum(x["ms"] for x in report["shares"]) == pytest.approx(sum(times))


@pytest.mark.parametrize(
    ("flag", "met", "broken", "named"),
    [
        ("--require", "CpuRef", "CpuAcc", "'slow1'"),
        ("--max-partitions", 1, 1, "starts a partition"),
    ],
)
def test_a_broken_requirement_exits_with_1(flag, met, broken, named):
    model = mixed()
    assert named in text("explain", model, flag, broken, "--measure", status=1)
    assert parsed("explain", model, flag, broken, status=1)["violations"]
    assert not parsed("explain", model, flag, met, "--backends=CpuRef")["violations"]


def test_compare_finds_quantised_results_exact():
    result = parsed("compare", MODEL)
    assert result["first_divergence"] is None
    assert {(x["own_error"], x["tolerance"]) for x in result["workloads"]} == {(0, 0)}


def test_compare_names_the_first_layer_out_of_tolerance():
    nodes = [node("Neg", ["x"], ["a"], name="exact"), node("MatMul", ["a", "w"], ["y"], name="sum")]
    weights = np.random.default_rng(0).normal(size=(512, 32)).astype("f4")
    model = write_model(nodes, [declare("x", shape=[1, 512])], [declare("y")], w=weights)
    assert parsed("compare", model)["first_divergence"] is None
    assert parsed("compare", model, "--tolerance=0", status=1)["first_divergence"] == "sum"
    assert "divergence is at 'sum'" in text("compare", model, "--tolerance=0", status=1)


def test_compare_names_the_first_nan():
    nodes = [
        node("Neg", ["x"], ["a"], name="negate"),
        node("Sqrt", ["a"], ["b"], name="root"),
        node("Neg", ["b"], ["y"], name="after"),
    ]
    model = write_model(nodes, [declare("x", shape=[2])], [declare("y")])
    result = parsed("compare", model, "-i", saved([1.0, -1.0]), status=1)
    assert (result["first_non_finite"], result["first_divergence"]) == ("root", None)


def test_compare_enters_loops():
    result = parsed("compare", counting_loop(), "-i", saved(3))
    assert sum("step" in x["layers"] for x in result["workloads"]) == 1


def test_compare_refuses_bad_flags():
    assert "Nope" in error("compare", MODEL, "--against", "Nope")
    assert "-1" in error("compare", MODEL, "--tolerance=-1")


def test_dump_saves_intermediates_under_safe_names():
    names = ["../../up\x1b", "x" * 500]
    nodes = [node("Neg", ["x"], ["a"], name=names[0]), node("Relu", ["a"], ["y"], name=names[1])]
    model = write_model(nodes, [declare("x", shape=[2])], [declare("y")])
    text("run", model, "-i", saved([1.0, -2.0]), "--backends=CpuRef", "--dump", "dump")
    index = json.loads(Path("dump/index.json").read_text())
    assert [x["name"] for x in index] == names
    assert sorted(os.listdir("dump")) == ["0000_______up_.npy", index[1]["file"], "index.json"]
    assert [np.load(f"dump/{x['file']}").tolist() for x in index] == [[-1, 2], [0, 2]]


@pytest.mark.parametrize(
    ("arguments", "task"), [(["compare"], b"comparing"), (["explain", "--measure"], b"measuring")]
)
def test_progress_shows_on_a_terminal(arguments, task):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([LAMINA, *arguments, MODEL], stdout=theirs, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    assert b"\r\x1b[K" + task in shown
