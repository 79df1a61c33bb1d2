"""Tiny tensors cost little, whatever numbers their shapes and descriptors hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from one_layer import graph_of

import lamina

HUGE = 1 << 40
INT32_MAX = (1 << 31) - 1

on_the_cpu = pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def run(layer, inputs, backend="CpuRef"):
    """On two threads, for which the planner sets scratch space aside ahead of time."""
    session = lamina.load(graph_of(layer, inputs), backend, 2, simplify=False)
    return session.run([x for x in inputs if x is not None])


@pytest.mark.parametrize(
    ("backend", "layer", "shapes"),
    [
        ("CpuRef", lamina.TopK(k=1, index_type=np.int64), [(0, HUGE)]),
        ("CpuRef", lamina.Convolution2d(), [(0, 1, 1, 0), (HUGE, 1, 1, 0)]),
        ("CpuRef", lamina.Attention(), [(0, 0), (HUGE, 0), (HUGE, 0)]),
        ("CpuAcc", lamina.Attention(), [(0, 1, HUGE)] * 3),
        ("CpuAcc", lamina.Normalization(), [(0, HUGE)]),
        ("CpuAcc", lamina.Resize(size=(1, 1), method="Bilinear"), [(0, 1, 1, HUGE)]),
        ("CpuAcc", lamina.Pooling2d(), [(0, HUGE, 1, 1)]),
    ],
)
def test_a_layer_that_gives_nothing_needs_nothing(backend, layer, shapes):
    assert run(layer, [zeros(*shape) for shape in shapes], backend)[0].size == 0


def test_suppression_without_samples_holds_no_boxes():
    layer = lamina.NonMaxSuppression(max_per_class=1)
    selected, count = run(layer, [zeros(0, HUGE, 4), zeros(0, 1, HUGE)])
    assert (selected.shape, count) == ((0, 3), 0)


@on_the_cpu
def test_a_detector_without_boxes_holds_no_classes(backend):
    layer = lamina.DetectionPostProcess(classes=INT32_MAX)
    inputs = [zeros(1, 0, 4), zeros(1, 0, INT32_MAX), zeros(0, 4)]
    assert_array_equal(run(layer, inputs, backend)[3], [0])


@on_the_cpu
def test_a_convolution_of_no_channels_gives_its_bias(backend):
    inputs = [zeros(1, 1, 1, 0), zeros(1, 3, 3, 0), np.float32([5])]
    assert_array_equal(run(lamina.Convolution2d(padding="Same"), inputs, backend)[0], [[[[5]]]])


@pytest.mark.parametrize(
    ("slot", "image", "window"), [(0, (1 << 24, 1 << 24), (1, 1)), (1, (1, 1), (1 << 24, 1 << 24))]
)
def test_a_convolution_walks_no_endless_empty_cells(slot, image, window):
    layer = lamina.Convolution2d(strides=(1 << 24, 1 << 24), padding="Same")
    with pytest.raises(lamina.InvalidModel, match=f"input {slot} .* at most 1048576 cells"):
        graph_of(layer, [zeros(1, *image, 0), zeros(1, *window, 0)])


@pytest.mark.parametrize(
    ("fields", "window", "expected"),
    [
        (
            {"pad_before": (65536, 0), "pad_after": (0, 65536), "strides": (65536, 65536)},
            1,
            [0, 0, 7, 0],
        ),
        ({"padding": "Same", "dilations": (256, 256)}, 257, [7]),
    ],
)
def test_gigabytes_of_padding_are_left_to_the_reference(fields, window, expected):
    layer = lamina.Convolution2d(**fields)
    inputs = [zeros(1, 1, 1, 1) + 7, zeros(1, window, window, 1) + 1]
    with pytest.raises(lamina.UnsupportedModel, match="the padding or the dilated window"):
        run(layer, inputs, "CpuAcc")
    assert_array_equal(run(layer, inputs, "CpuAcc,CpuRef")[0].ravel(), expected)


def test_an_lstm_takes_no_endless_empty_steps():
    states = [zeros(1, 0), zeros(1, 1)]
    gates = [zeros(1, 0)] * 8 + [zeros(1)] * 4
    inputs = [zeros(1, HUGE, 0), *states, *gates, *[None] * 7, zeros(0, 1)]
    with pytest.raises(lamina.InvalidModel, match=r"projection_weights.* not empty"):
        graph_of(lamina.UnidirectionalSequenceLstm(), inputs)


def test_an_unused_pad_cannot_hide_the_size_of_a_window():
    hidden = {"pad_before": (-INT32_MAX, 0), "pad_after": (-INT32_MAX, 0)}
    layer = lamina.Pooling2d(window=(INT32_MAX, 1), padding="Same", **hidden)
    with pytest.raises(lamina.InvalidModel, match="a leading pad is -2147483647"):
        graph_of(layer, [zeros(1, 2, 1, 1)])


def test_a_window_far_larger_than_the_image_pools_the_image():
    layer = lamina.Pooling2d(function="Average", window=(INT32_MAX, INT32_MAX), padding="Same")
    image = np.float32([1, 2, 3, 6]).reshape(1, 2, 2, 1)
    assert_array_equal(run(layer, [image], "CpuAcc,CpuRef")[0].ravel(), [3, 3, 3, 3])


@on_the_cpu
@pytest.mark.parametrize(("operation", "expected"), [("Max", -128), ("Min", 127), ("Mean", 3)])
def test_reducing_nothing_does_not_depend_on_the_scales(operation, expected, backend):
    x = zeros(0, dtype=np.int8)
    tiny, vast = lamina.Quantization(1e-30, 0), lamina.Quantization(1e30, 3)
    graph = graph_of(lamina.Reduce(operation=operation), [x], [tiny], vast)
    assert lamina.load(graph, backend, 1, simplify=False).run([x])[0] == expected


@pytest.mark.parametrize("slot", [0, 1])
def test_a_large_adjugate_is_refused(slot):
    layer = lamina.BatchMatMul(adjoint_a=slot == 0, adjoint_b=slot == 1)
    identity = np.eye(32, dtype=np.float32)
    assert_array_equal(run(layer, [identity, identity])[0], identity)
    with pytest.raises(lamina.UnsupportedModel, match=f"input {slot} .* at most 32"):
        run(layer, [zeros(33, 33), zeros(33, 33)])
