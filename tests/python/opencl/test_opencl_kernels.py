"""A sample of each kernel's cases. `full_check.py` has many more."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from on_device import be_a_phone, conform, driver, in_new_process, load, multiply, whole_numbers

import lamina

# Saving a program makes PoCL compile it a second time.
UNSAVED = {"CacheEnabled": False}
RUN_BY_THE_RUNTIME = {"Deferred", "If", "Merge", "Switch", "While"}


def test_the_layers_in_the_manual_conform(build, root):
    sample = ["--cases", "0", "--cases-per-type", "3", "--jobs", "1"]
    report = conform(build, *sample, "--option", "GpuAcc.CacheEnabled=false")
    table = (root / "docs/gpu.md").read_text().split("## Layers")[1].split("##")[0]
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))
    accepted = {layer for layer, cases in report["layers"].items() if cases > 0}
    assert accepted - RUN_BY_THE_RUNTIME == set(listed)


def quantize_near_ties():
    random = np.random.default_rng(1)
    for scale in np.exp(random.uniform(-20, 20, 40)).astype(np.float32):
        ties = (np.arange(-128, 127, dtype=np.float32) + 0.5) * scale
        x = (ties.view(np.int32) + np.arange(-2, 3, dtype=np.int32)[:, None]).view(np.float32)
        graph = lamina.Graph()
        layer = lamina.Quantize(type=np.int8, quantization=lamina.Quantization(float(scale), 0))
        graph.add_output("y", graph.add(layer, [graph.add_input("x", lamina.TensorInfo(x.shape))]))
        assert_array_equal(load(graph, **UNSAVED).run([x])[0], np.rint(x / scale))


def test_quantising_divides_with_correct_rounding():
    in_new_process(quantize_near_ties)


def clamp_nan():
    x = np.float32([np.nan, -9, np.inf])
    for function, a, b in [("Relu", 0, 0), ("Clamp", 0, 1), ("HardSigmoid", 1, 0)]:
        graph = lamina.Graph()
        source = graph.add_input("x", lamina.TensorInfo(x.shape))
        twice = graph.add(lamina.ElementwiseBinary(operation="Add"), [source, source])
        for name, tensor in [("alone", source), ("fused", twice)]:
            graph.add_output(
                name, graph.add(lamina.Activation(function=function, a=a, b=b), [tensor])
            )
        for found in load(graph, **UNSAVED).run([x]):
            assert_array_equal(found, [np.nan, 0, np.inf if function == "Relu" else 1])


def test_nan_passes_a_clamp_fused_or_not():
    in_new_process(clamp_nan)


def run_a_residual_block(exposes_sum):
    random = np.random.default_rng(2)
    x, weights, slopes = (random.normal(size=s).astype(np.float32) for s in [(5, 9), (9, 9), 9])
    graph = lamina.Graph()
    source = graph.add_input("x", lamina.TensorInfo(x.shape))
    product = graph.add(lamina.FullyConnected(), [source, graph.add_constant(weights)])
    rectified = graph.add(lamina.Activation(function="Relu"), [product])
    total = graph.add(lamina.ElementwiseBinary(operation="Add"), [source, rectified])
    graph.add_output("y", graph.add(lamina.Prelu(), [total, graph.add_constant(slopes)]))
    if exposes_sum:
        graph.add_output("sum", total)

    session = load(graph, **UNSAVED)
    y = x + np.maximum(x @ weights.T, 0)
    for found, wanted in zip(session.run([x]), [np.where(y < 0, y * slopes, y), y], strict=False):
        assert_allclose(found, wanted, atol=1e-5)
    return session.explain().workloads[0].kernel


def test_an_epilogue_is_fused_as_far_as_nothing_else_reads_it():
    assert in_new_process(run_a_residual_block, exposes_sum=False) == "opencl_x1"
    assert in_new_process(run_a_residual_block, exposes_sum=True) == "opencl_x2"


def fuse_a_sigmoid():
    x, weights = whole_numbers(5, 3, 9)
    assert_allclose(
        multiply(x, weights, "Sigmoid", **UNSAVED), 1 / (1 + np.exp(-x @ weights.T)), rtol=1e-6
    )


def test_any_activation_is_fused():
    in_new_process(fuse_a_sigmoid)


def multiply_on_a_phone():
    be_a_phone()
    for sizes, kernel in [
        ((250, 70, 123), b"tiled_product"),
        ((30, 132, 64), b"tiled_product"),
        ((1, 70, 123), b"sliced_product"),
    ]:
        x, weights = whole_numbers(*sizes)
        assert_array_equal(multiply(x, weights, **UNSAVED), x @ weights.T)
        assert (driver.last_kernel, driver.last_group) == (kernel, 128)
    with pytest.raises(lamina.InvalidArgument, match="'3x3'; the tiles are 128x128, "):
        multiply(x, weights, Tile="3x3")


def test_a_device_with_local_memory_uses_it_within_its_limits(mock):
    in_new_process(multiply_on_a_phone)
