"""Pooling, and the operators that undo it."""

import math
from typing import Any

import numpy as np

from bench.operators.entry import Entries, codes, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite

# Shape, window, stride and padding, which are alike along every spatial axis.
WINDOWS: list[tuple[tuple[int, ...], int, int, int]] = [
    ((1, 8, 8, 8), 2, 2, 0),
    ((1, 64, 112, 112), 3, 2, 1),
    ((1, 64, 56, 56), 2, 2, 0),
    ((1, 256, 14, 14), 3, 1, 1),
    ((1, 128, 20, 20), 13, 1, 6),
    ((1, 1, 320, 320), 3, 1, 1),
    ((1, 3, 224, 224), 2, 2, 0),
    ((1, 3, 224, 224), 16, 16, 0),
    ((1, 64, 2000), 4, 4, 0),
    ((1, 1, 48000), 400, 160, 0),
    ((1, 16, 16, 32, 32), 2, 2, 0),
    ((1, 16, 8, 28, 28), 3, 1, 1),
]
GLOBAL_SHAPES = [(1, 16, 4, 4), (1, 1280, 7, 7), (1, 32, 112, 112), (1, 256, 500)]


def window_of(
    shape: tuple[int, ...], size: int, stride: int, pad: int, note: str = ""
) -> dict[str, Any]:
    axes = len(shape) - 2
    return {
        "kernel_shape": [size] * axes,
        "strides": [stride] * axes,
        "pads": [pad] * 2 * axes,
        "note": f"by {size}, stride {stride} {note}".strip(),
    }


def onnx_entries() -> Entries:
    for form in WINDOWS:
        for operator in "MaxPool", "AveragePool":
            yield onnx(operator, noise(form[0]), **window_of(*form))
    for form in WINDOWS[0], WINDOWS[2], WINDOWS[6], WINDOWS[10]:
        image, window = noise(form[0]), window_of(*form)
        yield onnx("MaxPool", image, outputs=2, **window_of(*form, "with indices"))
        yield onnx("MaxPool", codes(form[0], np.uint8), **window)
        yield onnx("LpPool", image, **window)
    image = noise((1, 32, 40, 40))
    yield onnx("MaxPool", image, dilations=[2, 2], **window_of(image.shape, 3, 1, 2, "dilated"))
    yield onnx("LpPool", image, p=3, **window_of(image.shape, 3, 1, 2, "p of 3"))
    for shape in GLOBAL_SHAPES:
        for operator in "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool":
            yield onnx(operator, noise(shape), opset=21)


def quantized_entries() -> Entries:
    scales = [Stored(np.float32(0.02)), Stored(np.uint8(125))] * 2
    for form in WINDOWS[0], WINDOWS[2], WINDOWS[3]:
        for is_last in 0, 1:
            shape = (1, *form[0][2:], form[0][1]) if is_last else form[0]
            image = codes(shape, np.uint8)
            options: dict[str, Any] = {"channels_last": is_last, "steps": 1}
            yield onnx(
                "com.microsoft.QLinearAveragePool",
                image,
                *scales,
                **window_of(*form, "channels last" * is_last) | options,
            )
            yield onnx(
                "com.microsoft.QLinearGlobalAveragePool",
                image,
                *scales,
                note="channels last" * is_last,
                **options,
            )


def undoing_entries() -> Entries:
    for channels, side in (8, 4), (64, 56):
        shape = (1, channels, side, side)
        cells = np.arange(4 * math.prod(shape)).reshape(1, channels, 2 * side, 2 * side)
        places = cells[..., ::2, ::2] + noise(shape, np.int64, 0, 2)
        yield onnx("MaxUnpool", noise(shape), places, kernel_shape=[2, 2], strides=[2, 2])
    for channels, side, size, stride, pad in (
        (2, 8, 3, 1, 1),
        (32, 56, 3, 1, 1),
        (48, 28, 3, 2, 1),
        (3, 224, 16, 16, 0),
    ):
        windows = ((side + 2 * pad - size) // stride + 1) ** 2
        columns = noise((1, channels * size * size, windows))
        yield onnx(
            "Col2Im",
            columns,
            Stored([side] * 2),
            Stored([size] * 2),
            note=f"stride {stride}",
            strides=[stride] * 2,
            pads=[pad] * 4,
        )
    yield onnx(
        "Col2Im",
        noise((1, 512, 100)),
        Stored([1, 13184]),
        Stored([1, 512]),
        note="overlap-add",
        strides=[1, 128],
    )


def tflite_entries() -> Entries:
    for (batch, channels, *image), size, stride, pad in WINDOWS[:8]:
        shape = (batch, *image, channels)
        options: dict[str, Any] = {
            "filter_height": size,
            "filter_width": size,
            "stride_h": stride,
            "stride_w": stride,
            "padding": 0 if pad else 1,
            "note": f"by {size}, stride {stride}",
        }
        for dtype in (np.float32, np.int8, np.int16)[: 3 if channels in (8, 64) else 2]:
            for operator in "MAX_POOL_2D", "AVERAGE_POOL_2D":
                yield tflite(operator, activations(shape, dtype), **options)
        if size <= 3:
            yield tflite("L2_POOL_2D", activations(shape), **options)


def entries() -> Entries:
    yield from onnx_entries()
    yield from quantized_entries()
    yield from undoing_entries()
    yield from tflite_entries()
