"""Fourier transforms, resizing, sampling and pooling, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import (
    assert_matches,
    floats,
    free_model,
    ints,
    layer_types,
    load,
    microsoft,
    model,
    node,
)

COORDINATES = "coordinate_transformation_mode"
on_the_cpu = pytest.mark.parametrize("backends", ["CpuAcc", "CpuRef"])


def f32(*values):
    return np.array(values, np.float32)


def one_node(op, x, *constants, opset=20, outputs=("y",), make=node, **attributes):
    """The first input is fed. The others are initializers, or left out if None."""
    named = {f"c{i}": value for i, value in enumerate(constants) if value is not None}
    inputs = ["x", *(f"c{i}" if f"c{i}" in named else "" for i in range(len(constants)))]
    return model([make(op, inputs, outputs, **attributes)], {"x": x}, outputs, named, opset)


def check(op, x, *constants, **options):
    """Also that nothing falls back."""
    session = assert_matches(one_node(op, x, *constants, **options), {"x": x})
    assert {layer.backend for layer in session.explain().layers} == {"CpuAcc"}
    return session


def as_complex(parts):
    return parts[..., 0] + 1j * (parts[..., 1] if parts.shape[-1] == 2 else 0)


def transformed(x, length, backends, **attributes):
    return load(one_node("DFT", x, np.int64(length), **attributes), backends=backends).run([x])[0]


@on_the_cpu
@pytest.mark.parametrize("length", [1, 2, 3, 7, 30, 49, 400, 1009, 2018, 32768])
def test_transforms_of_any_length_match_numpy(length, backends):
    def assert_close(found, expected):
        assert_allclose(as_complex(found), expected, rtol=0, atol=2e-6 * abs(expected).max())

    for parts in 1, 2:
        x = floats(2, length, parts)
        signal = as_complex(x.astype(np.float64))
        assert_close(transformed(x, length, backends), np.fft.fft(signal))
        assert_close(transformed(x, length, backends, inverse=1), np.fft.ifft(signal))
        found = transformed(x, length, backends, inverse=1, onesided=1)
        assert_close(found, np.fft.irfft(signal, length))
    x = floats(2, length // 2 + 1, 1)
    found = transformed(x, length, backends, onesided=1)
    assert_close(found, np.fft.rfft(x[..., 0].astype(np.float64), length))


@on_the_cpu
@pytest.mark.parametrize("length", [16, 20, 21, 22, 400])
def test_a_real_signal_has_no_phase_at_zero_and_nyquist(length, backends):
    found = transformed(floats(5, length, 1), length, backends, onesided=1)
    ends = found[:, [0, -1 if length % 2 == 0 else 0], 1]
    assert not ends.any()
    assert not np.signbit(ends).any()


@on_the_cpu
@pytest.mark.parametrize("length", [16, 20, 400])
def test_a_steady_signal_has_a_phase_at_every_frequency(length, backends):
    steady = np.ones((1, length, 1), np.float32) * f32(0.25, -3, 0)[:, None, None]
    found = transformed(steady, length, backends, onesided=1)
    assert np.isfinite(np.arctan(found[:2, :, 1] / found[:2, :, 0])).all()
    assert_allclose(as_complex(found), np.fft.rfft(steady[..., 0]), atol=1e-3)
    assert not found[2].any()


def test_frames_of_a_signal_of_any_length():
    feeds = [{"x": floats(2, samples, 1)} for samples in (20, 57, 90)]
    nodes = [node("STFT", ["x", "step", "window"], ["y"])]
    constants = {"step": np.int64(6), "window": floats(16, seed=1)}
    session = assert_matches(
        free_model(nodes, feeds[0], {"x": {1: "n"}}, constants=constants), *feeds
    )
    assert layer_types(session) == ["FourierTransform"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_lines_and_volumes_of_any_size_are_resampled(mode):
    for shape, scales in ((2, 9, 7), f32(1, 1, 1.5)), ((1, 2, 3, 4, 7), f32(1, 1, 2, 0.5, 1.75)):
        feeds = [{"x": floats(*shape[:-1], length)} for length in (7, 8, 13)]
        nodes = [node("Resize", ["x", "", "scales"], ["y"], mode=mode)]
        axes = {"x": {len(shape) - 1: "n"}}
        proto = free_model(nodes, feeds[0], axes, constants={"scales": scales})
        assert set(layer_types(assert_matches(proto, *feeds))) == {"Resample"}


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
def test_ties_at_a_scale_that_float32_rounds(coordinates, rounding):
    x = np.arange(300, dtype=np.float32).reshape(1, 1, 300)
    for scale in 0.3, 0.6, 0.7, 1.1, 1.2, 1.3, 2.6:
        check(
            "Resize", x, None, f32(1, 1, scale), nearest_mode=rounding, **{COORDINATES: coordinates}
        )


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_filters_and_crops(mode):
    x = floats(1, 3, 21, 26)
    for antialias, exclude in (1, 0), (1, 1), (0, int(mode == "cubic")):
        options = {"mode": mode, "antialias": antialias, "exclude_outside": exclude}
        check("Resize", x, None, None, ints(1, 3, 8, 11), **options)
    crop = {COORDINATES: "tf_crop_and_resize", "extrapolation_value": 3.0}
    check(
        "Resize", x, f32(0, 0, -0.2, 0.9, 1, 1, 0.7, 0.1), None, ints(1, 3, 9, 7), mode=mode, **crop
    )


@on_the_cpu
def test_resized_bytes_are_rounded_and_clamped(backends):
    x = np.array([[[0, 255, 255, 10]]], np.uint8)
    options = {"mode": "cubic", COORDINATES: "asymmetric"}
    found = load(one_node("Resize", x, None, f32(1, 1, 2), **options), backends=backends).run([x])
    # Halfway, the four nearest cells weigh -3, 19, 19 and -3 thirty-seconds.
    assert_array_equal(found[0], [[[0, 128, 255, 255, 255, 132, 10, 0]]])


@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
def test_grids_in_volumes_and_cubic_grids(outside):
    check("GridSample", floats(2, 5, 3, 4, 6), floats(2, 2, 3, 7, 3), padding_mode=outside)
    grid = floats(2, 3, 7, 2).clip(-1, 1)
    check(
        "GridSample", floats(2, 1, 5, 6), grid, mode="cubic", padding_mode=outside, align_corners=1
    )


@pytest.mark.parametrize("size", [[2, 3, 5, 1], [2, 3, 4, 5, 6]])
def test_affine_grids(size):
    check("AffineGrid", floats(2, len(size) - 2, len(size) - 1), ints(*size))


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 1), (2, 4)])
def test_deformable_convolutions(groups, offset_groups):
    weights = floats(6, 4 // groups, 3, 2, seed=1)
    offsets = floats(2, 12 * offset_groups, 3, 6, seed=2)
    mask = floats(2, 6 * offset_groups, 3, 6, seed=3)
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 1, 1, 1], "group": groups}
    x = floats(2, 4, 5, 6)
    check("DeformConv", x, weights, offsets, floats(6), mask, offset_group=offset_groups, **options)


BOXES = f32([0, 0, 11, 9], [3, 1, 4.4, 8], [-9, 2, 25, 3], [30, 30, 40, 40], [-300, -200, 300, 250])


@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_regions_within_and_beyond_the_image(coordinates):
    options = {
        "output_height": 2,
        "output_width": 3,
        "spatial_scale": 0.5,
        COORDINATES: coordinates,
    }
    for mode, ratio in ("avg", 0), ("avg", 3), ("max", 1):
        x = floats(2, 5, 6, 7)
        check("RoiAlign", x, BOXES, ints(1, 0, 1, 0, 1), mode=mode, sampling_ratio=ratio, **options)


def test_maxima_of_regions():
    regions = np.hstack([f32(1, 0, 1, 0, 1)[:, None], BOXES])
    proto = one_node(
        "MaxRoiPool", floats(2, 5, 6, 7), regions, pooled_shape=[2, 3], spatial_scale=0.5
    )
    assert_matches(proto, {"x": floats(2, 5, 6, 7)})


@on_the_cpu
def test_a_vast_region_takes_no_longer_than_the_image(backends):
    x = np.ones((1, 1, 4, 4), np.float32)
    boxes = f32([-1e30, -1e30, 1e30, 1e30], [0, 0, np.inf, 2], [np.nan] * 4, [-1e6, 0, 1e6, 4])
    found = load(one_node("RoiAlign", x, boxes, ints(0, 0, 0, 0)), backends=backends).run([x])[0]
    # The last has two million columns of samples, and five lie within a cell of the image.
    assert_allclose(found.ravel(), [0, 0, 0, 5 / 2e6], rtol=0.25, atol=1e-20)


@pytest.mark.parametrize(("block", "stride"), [(3, 1), (3, 2), (8, 8), (10, 3)])
def test_windows_add_back_into_their_image(block, stride):
    windows = ((16 + 2 - block) // stride + 1) * ((24 + 3 - block) // stride + 1)
    x = floats(2, 2 * block * block, windows)
    check("Col2Im", x, ints(16, 24), ints(block, block), strides=[stride] * 2, pads=[1, 2, 1, 1])


@pytest.mark.parametrize("shape", [(2, 3, 41), (2, 17, 6, 7), (1, 2, 9, 40), (1, 5, 4, 6, 7)])
def test_pools_of_any_rank(shape):
    axes = len(shape) - 2
    window = {"kernel_shape": [3] * axes, "strides": [2] * axes, "pads": [1] * 2 * axes}
    x = floats(*shape)
    for order in 0, 1:
        check("MaxPool", x.round(), outputs=["y", "at"], storage_order=order, **window)
    check("MaxPool", (x * 20).astype(np.int8), **window)
    check("AveragePool", x, **window)
    for p in 1, 2:
        check("LpPool", x, p=p, **window)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_a_window_may_overhang_by_less_than_a_stride(op):
    check(op, floats(1, 4, 2, 8), kernel_shape=[3, 2], strides=[3, 2])
    check(op, floats(1, 4, 2, 9), kernel_shape=[4, 2], strides=[2, 2], pads=[1, 0, 0, 0])


def test_a_valid_pool_ignores_its_pads():
    check("AveragePool", floats(1, 1, 4, 4), auto_pad="VALID", kernel_shape=[2, 2], pads=[1] * 4)


def test_a_lone_pool_or_resize_of_wide_planes_needs_no_transpose():
    x = floats(2, 6, 5, 40)
    for session in (
        check("MaxPool", x, kernel_shape=[2, 2]),
        check("Resize", x, None, f32(1, 1, 2, 2)),
    ):
        assert "Transpose" not in layer_types(session)


def test_quantised_pools_with_channels_last():
    x = np.random.default_rng(0).integers(0, 256, (2, 6, 6, 5), np.uint8)
    scales = [np.float32(0.02), np.uint8(125), np.float32(0.0137), np.uint8(120)]
    pools = {"QLinearAveragePool": {"kernel_shape": [3, 3]}, "QLinearGlobalAveragePool": {}}
    for op, window in pools.items():
        session = check(op, x, *scales, make=microsoft, channels_last=1, **window)
        assert "Transpose" not in layer_types(session)
