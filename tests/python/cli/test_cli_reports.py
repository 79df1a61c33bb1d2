"""`explain`, `bench`, `profile` and `backends`, and the flags that commands share."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import (
    LAMINA,
    MODEL,
    SEVEN,
    counting_loop,
    declare,
    echo,
    error,
    node,
    parsed,
    saved,
    text,
    write_model,
)

# The demo's layers. Multiply-adds are output pixels x filters x taps.
LAYERS = [
    ("strokes", "Convolution2d", 7 * 7 * 16 * 16),
    ("curves", "Convolution2d", 5 * 5 * 32 * 144),
    ("parts", "Convolution2d", 3 * 3 * 32 * 288),
    ("classes", "Reshape", 0),
    ("classes", "FullyConnected", 10 * 288),
    ("probabilities", "Softmax", 0),
]


def product(dtype=np.float32, name="dense"):
    dense = node("MatMul", ["x", "w"], ["y"], name=name)
    ports = [declare("x", dtype, ["n", 4])], [declare("y", dtype)]
    return write_model([dense], *ports, w=np.ones((4, 5), dtype))


def unplaceable():
    nodes = [
        node("Mystery", ["x"], ["a"], name="first", domain="vendor"),
        node("Relu", ["x"], ["b"], name="fine"),
        node("Riddle", ["x"], ["c"], name="second", domain="vendor"),
    ]
    return write_model(nodes, [declare("x", shape=[2])], [declare(y, shape=[2]) for y in "abc"])


@pytest.mark.parametrize(("flags", "backend"), [([], "CpuAcc"), (["--backends=CpuRef"], "CpuRef")])
def test_explain_lists_each_layer(flags, backend):
    report = parsed("explain", MODEL, *flags)
    assert [(x["name"], x["type"], x["macs"]) for x in report["layers"]] == LAYERS
    assert all((x["backend"], x["refusals"]) == (backend, []) for x in report["layers"])
    assert report["partitions"] == 1


def test_explain_gives_the_reasons_for_a_fallback():
    model = product(np.float64)
    (layer,) = parsed("explain", model)["layers"]
    (refusal,) = layer["refusals"]
    assert (layer["backend"], refusal["backend"]) == ("CpuRef", "CpuAcc")
    assert "float64" in refusal["reasons"][0]
    assert refusal["reasons"][0] in text("explain", model)


def test_explain_prints_every_blocker_and_exits_with_1():
    model = unplaceable()
    layers = {x["name"]: x for x in parsed("explain", model, status=1)["layers"]}
    assert [name for name, x in layers.items() if x["backend"] is None] == ["first", "second"]
    assert [x["backend"] for x in layers["first"]["refusals"]] == ["CpuAcc", "CpuRef"]
    shown = text("explain", model, status=1)
    assert all(part in shown for part in ["2 of its 3 layers", "Mystery", "Riddle", "fine"])


@pytest.mark.parametrize("command", ["run", "bench", "profile"])
def test_a_model_that_cannot_be_placed_exits_with_1(command):
    message = error(command, unplaceable(), status=1)
    assert all(part in message for part in ["'model.onnx'", "'first'", "'second'"])


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ([], 1),
        (["--shape", "x=7x4"], 7),
        (["-i", "x.npy"], 3),
        (["--shape=x=?x4", "-i", "x.npy"], 3),
    ],
)
def test_a_free_extent_comes_from_a_flag_or_a_file(flags, rows):
    saved(np.zeros((3, 4)))
    model = product()
    assert sum(x["macs"] for x in parsed("explain", *flags, model)["layers"]) == rows * 20
    assert parsed("bench", *flags, model, "--runs", 1)["inputs"][0]["shape"] == [rows, 4]


def test_explain_follows_a_run_when_values_decide_the_plan():
    nodes = [
        node("NonZero", ["x"], ["where"]),
        node("Cast", ["where"], ["row"], to=onnx.TensorProto.FLOAT),
        node("MatMul", ["w", "row"], ["y"]),
    ]
    model = write_model(nodes, [declare("x", shape=[4])], [declare("y")], w=np.ones((5, 1), "f4"))
    layers = parsed("explain", model, "-i", saved([1.0, 0, 1, 1]))["layers"]
    assert sum(x["macs"] for x in layers) == 5 * 3


def test_a_failure_on_made_up_inputs_says_so():
    conv = node("Conv", ["x", "w"], ["y"])
    ports = [declare("x", shape=[1, 1, "n"])], [declare("y")]
    model = write_model([conv], *ports, w=np.ones((1, 1, 9), "f4"))
    assert "-i or --shape: 'x' as float32 [1, 1, 1]" in error("bench", model)
    assert "made up" not in error("bench", model, "-i", saved(np.zeros((1, 1, 2))))


def test_no_simplify_keeps_the_files_layers():
    nodes = [node("Neg", ["c"], ["d"], name="folded"), node("Add", ["x", "d"], ["y"], name="kept")]
    model = write_model(nodes, [declare("x", shape=[1])], [declare("y")], c=np.float32(1))
    assert [x["name"] for x in parsed("explain", model)["layers"]] == ["kept"]
    assert len(parsed("explain", model, "--no-simplify")["layers"]) == 2


def test_names_stay_text():
    name = b'\x1b[2J"\\\n\xc2\x9b\xff{}\xc3\xa9'
    model = Path(product(name="#" * len(name)))
    model.write_bytes(model.read_bytes().replace(b"#" * len(name), name))
    for command in [["explain"], ["profile", "--runs=1", "--trace=trace.json"]]:
        assert r'\x1b[2J"\\x0a\xc2\x9b\xff{}é' in text(*command, model)
    raw = text("explain", model, "--json")
    assert raw.isascii()
    assert json.loads(raw)["layers"][0]["name"] == name.decode(errors="replace")
    (event,) = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert event["name"] == name.decode(errors="replace")


def test_long_names_are_cut_only_on_a_terminal():
    model = product(name="é" * 200)
    assert "é" * 200 in text("explain", model)
    screen, terminal = os.openpty()
    subprocess.run([LAMINA, "explain", model], stdout=terminal, check=True)
    os.close(terminal)
    with open(screen, encoding="utf-8") as lines:
        row = next(line for line in lines if "é" in line)
    assert row.endswith("é...\n") and len(row) <= 81


def test_bench_reports_its_figures():
    found = parsed("bench", "--threads", 2, MODEL, "--runs", 7, "-i", SEVEN)
    assert (found["runs"], found["threads"]) == (7, 2)
    assert 0 < found["min_ms"] <= found["median_ms"] <= found["p90_ms"]
    assert found["load_ms"] > 0
    assert parsed("bench", MODEL, "--seconds", 1e-9)["runs"] == 5


@pytest.mark.parametrize("command", ["bench", "profile"])
def test_an_outputs_length_may_change_between_runs(command):
    nodes = [
        node("RandomUniformLike", ["x"], ["noise"]),
        node("Round", ["noise"], ["coins"]),
        node("NonZero", ["coins"], ["y"]),
    ]
    model = write_model(nodes, [declare("x", shape=[1000])], [declare("y", np.int64)])
    assert parsed(command, model, "--runs", 8)["runs"] == 8


def test_peak_memory_is_the_commands_own():
    ballast = np.ones(100_000_000, np.uint8)
    assert 1 < parsed("bench", MODEL, "--runs", 1)["peak_rss_mb"] < ballast.size / 1e6
    assert parsed("bench", echo([5_000_000]), "--runs", 1)["peak_rss_mb"] > 40


def test_bench_refuses_to_make_up_a_huge_input():
    assert "the limit is" in error("bench", echo(["n"]), "--shape", "x=100000000000")


def test_profile_covers_every_layer_and_multiply_add():
    found = parsed("profile", MODEL, "--runs", 3, "--threads", 1, "--trace", "trace.json")
    workloads = found["workloads"]
    assert {name for x in workloads for name in x["layers"]} == {name for name, *_ in LAYERS}
    assert sum(x["macs"] for x in workloads) == sum(macs for *_, macs in LAYERS)
    assert found["total_ms"] == pytest.approx(sum(x["ms"] for x in workloads) + found["between_ms"])
    first = workloads[0]
    assert first["gmacs_per_s"] == pytest.approx(first["macs"] / first["ms"] / 1e6)
    ceiling = found["ceiling_gmacs_per_s"]["int8"]
    assert first["ceiling_share"] == pytest.approx(first["gmacs_per_s"] / ceiling)

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [x["args"]["layers"] for x in events] == [x["layers"] for x in workloads]
    assert all(x["ph"] == "X" and x["ts"] >= 0 for x in events)
    assert [x["ts"] for x in events] == sorted(x["ts"] for x in events)


def test_profile_adds_up_a_loops_turns():
    found = parsed("profile", counting_loop(), "-i", saved(6), "--runs", 2, "--slowest")
    assert [x["calls"] for x in found["workloads"] if "step" in x["layers"]] == [6]
    times = [x["ms"] for x in found["workloads"]]
    assert times == sorted(times, reverse=True)


def test_backends_are_listed():
    found = {x["id"]: x for x in parsed("backends")}
    for name in ["CpuAcc", "CpuRef"]:
        backend = found[name]
        assert (backend["available"], backend["reason"], backend["cache_files"]) == (True, "", 0)
        assert backend["capabilities"]["NonConstWeights"] is True
        assert f"{name}: available" in text("backends")


def test_options_reach_their_backend():
    option = "--option", "CpuAcc.NumberOfThreads=3"
    (backend,) = parsed("backends", "--backends", "CpuAcc", *option)
    assert backend["options"]["NumberOfThreads"] == 3
    assert parsed("bench", MODEL, "--runs", 1, *option)["threads"] == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no command is given; begin with one of run, explain"),
        (["rum", MODEL], "'rum' is not a command"),
        (["run"], "MODEL is required"),
        (["run", MODEL, "--fast"], "--fast"),
        (["run", MODEL, "-i"], "--input"),
        (["run", MODEL, "--threads", "-1"], "--threads: found '-1', expected a whole number"),
        (["run", MODEL, "--timeout", "nan"], "--timeout: found 'nan'"),
        (["run", MODEL, "--backends", "CpuAcc,Npu"], "found 'Npu', expected one of"),
        (["run", MODEL, "--shape", "image=1,2"], "as in ids=1x128"),
        (["run", MODEL, "--shape", "other=1x2"], "'other'"),
        (["run", MODEL, "--signature", "other"], "'other'"),
        (["run", MODEL, "--option", "FastMathEnabled=1"], "BACKEND.NAME=VALUE"),
        (["run", MODEL, "--option", "CpuAcc.Fast=1"], "no option 'Fast'; it has FastMathEnabled"),
        (["run", MODEL, "--option", "CpuAcc.FastMathEnabled=2"], "true or false"),
        (["bench", MODEL, "--runs", "0"], "from 1 to"),
        (["profile", MODEL, "--runs", "1", "--trace", "no/t.json"], "cannot write 'no/t.json'"),
    ],
)
def test_bad_usage_exits_with_2(arguments, cause):
    assert cause in error(*arguments)


def test_the_version_is_the_projects(root):
    name, version = text("--version").split()
    assert f"project({name} VERSION {version} " in (root / "CMakeLists.txt").read_text()


@pytest.mark.parametrize("command", ["run", "explain", "compare", "bench", "profile", "backends"])
def test_the_manual_covers_every_flag(root, command):
    manual = (root / "docs/cli.md").read_text()
    lines = text(command, "--help").splitlines()
    flags = [line.split()[0].split(",")[0] for line in lines if line.startswith("  -")]
    assert [flag for flag in flags if f"`{flag}" not in manual] == ["-h"]
