"""Convolutions of one to three dimensions, plain and transposed."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.operators.entry import Entries, Entry, codes, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite, tflite_graph
from bench.operators.weights import (
    INPUT_SCALE,
    float_weights,
    quantization,
    tflite_filter,
    weight_scale,
)
from tools.tflite_builder import Graph, Op, result

SAME, VALID = 0, 1


@dataclass(frozen=True)
class Form:
    """Its padding keeps the image's size, but for the stride."""

    size: tuple[int, ...]
    inputs: int
    outputs: int
    window: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1

    @property
    def taps(self) -> tuple[int, ...]:
        return (self.window,) * len(self.size)

    @property
    def depth(self) -> int:
        return math.prod(self.taps) * self.inputs // self.groups

    def __str__(self) -> str:
        unusual = {"stride": self.stride, "dilation": self.dilation, "groups": self.groups}
        words = [f"{name} {value}" for name, value in unusual.items() if value > 1]
        return " ".join([f"to {self.outputs} window {self.window}", *words])

    def attributes(self, pad: int | None = None) -> dict[str, Any]:
        rank = len(self.size)
        pad = self.window // 2 * self.dilation if pad is None else pad
        return {
            "note": str(self),
            "strides": [self.stride] * rank,
            "dilations": [self.dilation] * rank,
            "pads": [pad] * 2 * rank,
            "group": self.groups,
        }


IMAGES = [
    Form((8, 8), 8, 16, 3),
    Form((56, 56), 64, 64, 3),
    Form((28, 28), 96, 192, 1),
    Form((224, 224), 3, 32, 3, stride=2),
    Form((224, 224), 3, 96, 16, stride=16),
    Form((128, 128), 32, 3, 3),
    Form((256, 256), 1, 1, 5),
    Form((33, 33), 128, 64, 3, dilation=12),
    Form((28, 28), 128, 128, 3, groups=32),
    Form((7, 7), 256, 256, 3),
]
DEPTHWISE = [
    Form((8, 8), 16, 16, 3, groups=16),
    Form((56, 56), 144, 144, 3, groups=144),
    Form((56, 56), 72, 72, 5, stride=2, groups=72),
    Form((28, 28), 192, 192, 7, groups=192),
    Form((33, 33), 128, 128, 3, dilation=6, groups=128),
    Form((128, 128), 3, 3, 5, groups=3),
    Form((49, 10), 1, 8, 9, stride=2),
]
LINES = [
    Form((32,), 16, 16, 3),
    Form((1000,), 128, 128, 7, dilation=3),
    Form((16000,), 1, 64, 11, stride=5),
    Form((8000,), 32, 1, 7),
    Form((500,), 256, 256, 31, groups=256),
]
VOLUMES = [
    Form((4, 8, 8), 4, 8, 3),
    Form((16, 24, 24), 32, 32, 3),
    Form((16, 64, 64), 3, 16, 3, stride=2),
    Form((8, 28, 28), 64, 128, 1),
    Form((8, 28, 28), 48, 48, 3, groups=48),
]
TRANSPOSED = [
    Form((4, 4), 16, 16, 4, stride=2),
    Form((28, 28), 128, 64, 4, stride=2),
    Form((64, 64), 32, 2, 2, stride=2),
    Form((64, 64), 32, 3, 4, stride=2),
    Form((32, 32), 64, 64, 4, stride=2, groups=64),
    Form((250,), 256, 128, 16, stride=8),
    Form((100,), 514, 1, 512, stride=128),
    Form((8, 12, 12), 64, 32, 2, stride=2),
    Form((8, 12, 12), 32, 16, 4, stride=2),
]


def onnx_convolutions() -> Entries:
    for form in IMAGES + DEPTHWISE + LINES + VOLUMES:
        image = (1, form.inputs, *form.size)
        shape = (form.outputs, form.inputs // form.groups, *form.taps)
        weights, bias = float_weights(shape, form.depth), noise((form.outputs,))
        yield onnx("Conv", noise(image), Stored(weights), Stored(bias), **form.attributes())
        if form in (*IMAGES[:2], DEPTHWISE[1]):
            inputs = noise(image), Stored(weights), Stored(bias)
            yield onnx("com.microsoft.FusedConv", *inputs, activation="Relu", **form.attributes())
            halves = noise(image, np.float16), Stored(weights.astype(np.float16))
            yield onnx("Conv", *halves, tolerance=3e-3, **form.attributes())
        if form in (*IMAGES[:4], *DEPTHWISE[:2], LINES[1], VOLUMES[1]):
            x, stored = codes(image, np.uint8), Stored(codes(shape, np.int8, 1))
            data = quantization(INPUT_SCALE, np.uint8(125))
            filters = quantization(weight_scale(form.depth), np.int8(0))
            yield onnx(
                "QLinearConv", x, *data, stored, *filters, *data, steps=1, **form.attributes()
            )
            yield onnx("ConvInteger", x, stored, data[1], **form.attributes())
    for form in TRANSPOSED:
        weights = float_weights((form.inputs, form.outputs // form.groups, *form.taps), form.depth)
        attributes = form.attributes(pad=(form.window - form.stride) // 2)
        yield onnx(
            "ConvTranspose", noise((1, form.inputs, *form.size)), Stored(weights), **attributes
        )


def window_options(form: Form, axes: str = "hw") -> dict[str, Any]:
    strides = {f"stride_{axis}": form.stride for axis in axes}
    return strides | {f"dilation_{axis}_factor": form.dilation for axis in axes}


def tflite_convolution(form: Form, dtype: str, is_depthwise: bool = False) -> Entry:
    hybrid = dtype == "hybrid"
    x = activations((1, *form.size, form.inputs), "float32" if hybrid else dtype)
    options = window_options(form)
    if is_depthwise:
        name, axis, shape = "DEPTHWISE_CONV_2D", 3, (1, *form.taps, form.outputs)
        options["depth_multiplier"] = form.outputs // form.inputs
    else:
        name, axis, shape = "CONV_2D", 0, (form.outputs, *form.taps, form.inputs // form.groups)
    weights, bias, outputs = tflite_filter(x, shape, form.depth, axis, hybrid)
    return tflite(
        name,
        x,
        weights,
        bias,
        outputs=outputs,
        note=f"{form}{' hybrid' * hybrid}",
        tolerance=0.02 if hybrid else 1e-3,
        steps=2 if dtype == "int16" else 1,
        **options,
    )


def space_to_batch(dtype: str, rate: int) -> Entry:
    """How TensorFlow writes a dilated convolution."""
    x = activations((1, 33, 33, 64), dtype)
    extra = -33 % rate
    batches, image = result(x.type, x.scales), result(x.type, x.scales)
    weights, bias, sums = tflite_filter(x, (64, 3, 3, 64), 576)
    options = {"padding": VALID, "stride_h": 1, "stride_w": 1}
    ops = [
        Op("SPACE_TO_BATCH_ND", [x, [rate] * 2, [[rate, rate + extra]] * 2], [batches]),
        Op("CONV_2D", [batches, weights, bias], sums, options),
        Op("BATCH_TO_SPACE_ND", [*sums, [rate] * 2, [[0, extra]] * 2], [image]),
    ]
    return tflite_graph("CONV_2D", Graph(ops), note=f"in batches for a dilation of {rate}")


def tflite_transposed(form: Form) -> Entries:
    size = [1, *(extent * form.stride for extent in form.size), form.outputs]
    image, note = (1, *form.size, form.inputs), str(form)
    if len(form.size) == 3:
        weights = float_weights((*form.taps, form.outputs, form.inputs), form.depth)
        options = window_options(form, "dhw")
        yield tflite("CONV_3D_TRANSPOSE", size, weights, activations(image), note=note, **options)
        return
    for dtype in "float32", "int8":
        x = activations(image, dtype)
        filters, bias, _ = tflite_filter(x, (form.outputs, *form.taps, form.inputs), form.depth)
        yield tflite(
            "TRANSPOSE_CONV",
            size,
            filters,
            x,
            bias,
            note=note,
            stride_h=form.stride,
            stride_w=form.stride,
        )
        if dtype == "float32" and form.window == form.stride:
            packed = struct.pack("<3i", 1, form.stride, form.stride)
            outputs = [result(np.float32, shape=tuple(size))]
            op = Op("Convolution2DTransposeBias", [x, filters, bias], outputs, packed)
            yield tflite_graph(op.name, Graph([op]), note=note)


def tflite_convolutions() -> Entries:
    for forms in IMAGES, DEPTHWISE:
        for index, form in enumerate(forms):
            others = ["uint8", "int16", "hybrid"] if index < 3 else []
            for dtype in "float32", "int8", *others:
                yield tflite_convolution(form, dtype, forms is DEPTHWISE)
    yield space_to_batch("float32", 12)
    yield space_to_batch("int8", 2)
    for form in VOLUMES:
        if form.groups == 1:
            weights = float_weights((*form.taps, form.inputs, form.outputs), form.depth)
            x = activations((1, *form.size, form.inputs))
            yield tflite(
                "CONV_3D",
                x,
                weights,
                noise((form.outputs,)),
                note=str(form),
                **window_options(form, "dhw"),
            )
    for form in TRANSPOSED:
        if form.groups == 1 and len(form.size) > 1:
            yield from tflite_transposed(form)


def entries() -> Entries:
    yield from onnx_convolutions()
    yield from tflite_convolutions()
