"""`--pin`, `--require` and `--max-partitions`."""

import json
import os

import pytest

from command import MODEL, SEVEN, call, declare, error, node, parsed, saved, text, write_model


def on_reference(*pins, model=MODEL):
    layers = parsed("explain", model, *(f"--pin={pin}" for pin in pins))["layers"]
    return [layer["name"] for layer in layers if layer["backend"] == "CpuRef"]


def test_a_pin_takes_a_name_or_a_type_and_the_name_wins():
    assert on_reference("curves=CpuRef") == ["curves"]
    assert on_reference("curves=CpuAcc", "Convolution2d=CpuRef") == ["strokes", "parts"]


def test_the_last_pin_of_a_layer_counts():
    assert on_reference("curves=CpuRef", "curves=CpuAcc") == []


def test_a_pinned_name_may_hold_an_equals_sign():
    layer = node("Relu", ["x"], ["y"], name="a=b")
    model = write_model([layer], [declare("x", shape=[4])], [declare("y", shape=[4])])
    assert on_reference("a=b=CpuRef", model=model) == ["a=b"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--pin=curves", "as in Softmax=CpuRef"),
        ("--pin=curvs=CpuRef", "'curvs' is pinned, but is neither"),
        ("--pin=curves=GpuAcc", "'GpuAcc', which is not among the backends"),
        ("--require=GpuAcc", "'GpuAcc', which is not among the backends"),
        ("--max-partitions=0", "expected a whole number from 1"),
    ],
)
def test_bad_values_are_refused(flag, message):
    assert message in error("run", MODEL, "-i", SEVEN, flag)


def test_a_broken_requirement_fails_the_run():
    run = ["run", MODEL, "-i", SEVEN]
    text(*run, "--require=CpuAcc", "--max-partitions=1")
    assert "runs on CpuAcc, not CpuRef" in error(*run, "--require=CpuRef", status=1)
    run.append("--pin=curves=CpuRef")
    assert "3 partitions, but at most 2" in error(*run, "--max-partitions=2", status=1)


@pytest.mark.parametrize("pin", ["probabilities", "Softmax"])
def test_a_pin_excuses_its_layer_and_no_other(pin):
    text("run", MODEL, "-i", SEVEN, "--require=CpuAcc", f"--pin={pin}=CpuRef")
    flags = "--require=CpuRef", f"--pin={pin}=CpuAcc"
    violations = parsed("explain", MODEL, *flags, status=1)["violations"]
    assert len(violations) == 5
    assert not any("probabilities" in violation for violation in violations)


@pytest.mark.parametrize("command", [["run"], ["bench", "--runs=1"], ["profile", "--runs=1"]])
def test_a_named_backend_that_ran_nothing_is_reported(command):
    ports = [declare("x", "f8", [1, 1])], [declare("y", "f8")]
    model = write_model([node("Det", ["x"], ["y"], name="square")], *ports)
    flags = "-i", saved([[2.0]]), "--backends=GpuAcc,CpuAcc,CpuRef", "--json"
    result = call(*command, model, *flags, env=os.environ | {"LAMINA_OPENCL_LIBRARY": "./none.so"})
    gpu, cpu = (x["reason"] for x in json.loads(result.stdout)["idle_backends"])
    assert gpu.startswith("GpuAcc is not available") and "none.so" in gpu
    assert cpu.startswith("CpuAcc took no layer: it refused 'square'") and "float64" in cpu
    assert (result.returncode, result.stderr) == (0, f"lamina: note: {gpu}\nlamina: note: {cpu}\n")


def test_a_backend_behind_the_reference_is_reported_but_an_unneeded_fallback_is_not():
    run = "run", MODEL, "-i", SEVEN, "--backends"
    assert "CpuAcc took no layer: the order of --backends" in call(*run, "CpuRef,CpuAcc").stderr
    assert parsed(*run, "CpuAcc,CpuRef")["idle_backends"] == []
