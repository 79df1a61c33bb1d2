"""Softmaxes, losses and normalisations."""

from typing import Any

import numpy as np
from onnx import helper

from bench.operators.entry import Entries, Entry, codes, noise
from bench.operators.onnx_entry import Input, Stored, onnx, onnx_graph
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import Scales, result

# A shape, and the axis that is normalised.
ROWS = [((1, 1000), -1), ((12, 128, 128), -1), ((4, 32000), -1), ((8400, 21), -1), ((65536, 2), -1)]
LINES = [*ROWS, ((1, 21, 96, 96), 1), ((1, 16, 4, 2100), 1), ((512, 384), 0)]
TOKENS: list[tuple[int, ...]] = [(1, 1, 576), (1, 256, 768), (1, 3136, 64), (1, 16384, 8)]
IMAGES = [(1, 16, 8, 8), (1, 64, 56, 56), (1, 512, 14, 14), (1, 3, 256, 256), (1, 128, 2000)]


def vectors(count: int, length: int, dtype: str = "float32") -> list[Input]:
    return [Stored(noise((length,), dtype, 0.5, 1.5, seed)) for seed in range(1, count + 1)]


def onnx_softmaxes() -> Entries:
    for shape, axis in LINES:
        x, note = noise(shape), f"along {axis}"
        for operator in "Softmax", "LogSoftmax", "Hardmax", "LpNormalization":
            yield onnx(operator, x, axis=axis, note=note)
        steps = Stored(np.float32(0.05)), Stored(np.uint8(128))
        shares = Stored(np.float32(1 / 256)), Stored(np.uint8(0))
        inputs = codes(shape, np.uint8), *steps, *shares
        yield qlinear_softmax(inputs, axis, note)
    yield onnx("LpNormalization", noise((256, 768)), p=1, note="p 1")
    for dtype in "float16", "float64":
        yield onnx("Softmax", noise(ROWS[1][0], dtype), tolerance=2e-3)
    for shape in (8, 10), (256, 1000), (1, 21, 96, 96):
        labels = noise(shape[:1] + shape[2:], np.int64, 0, shape[1])
        for operator in "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss":
            yield onnx(operator, noise(shape), labels)


def qlinear_softmax(inputs: tuple[Input, ...], axis: int, note: str) -> Entry:
    """Its attribute `opset` has the name of an argument of `onnx`."""
    named = {f"x{slot}": x for slot, x in enumerate(inputs)}
    node = helper.make_node(
        "QLinearSoftmax", list(named), ["y"], domain="com.microsoft", axis=axis, opset=13
    )
    return onnx_graph("com.microsoft.QLinearSoftmax", [node], named, ["y"], note, steps=1)


def channels_last_instances(shape: tuple[int, ...]) -> Entry:
    """As it runs between convolutions."""
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("InstanceNormalization", ["planes", "gamma", "beta"], ["normal"]),
        helper.make_node("Transpose", ["normal"], ["y"], perm=[0, 2, 3, 1]),
    ]
    gamma, beta = vectors(2, shape[-1])
    inputs = {"x": noise(shape), "gamma": gamma, "beta": beta}
    return onnx_graph("InstanceNormalization", nodes, inputs, ["y"], "between transposes")


def onnx_normalizations() -> Entries:
    for shape, dtype in [*((shape, "float32") for shape in TOKENS), (TOKENS[1], "float16")]:
        x, skip = noise(shape, dtype), noise(shape, dtype, seed=9)
        gamma, beta, bias = vectors(3, shape[-1], dtype)
        inputs = {
            "LayerNormalization": [x, gamma, beta],
            "RMSNormalization": [x, gamma],
            "SimplifiedLayerNormalization": [x, gamma],
            "com.microsoft.SkipLayerNormalization": [x, skip, gamma, beta, bias],
            "com.microsoft.SkipSimplifiedLayerNormalization": [x, skip, gamma],
        }
        for operator, own in inputs.items():
            yield onnx(operator, *own, tolerance=2e-3)
    for shape in IMAGES:
        x, channels = noise(shape), shape[1]
        yield onnx("BatchNormalization", x, *vectors(4, channels))
        yield onnx("InstanceNormalization", x, *vectors(2, channels))
        yield onnx("GroupNormalization", x, *vectors(2, channels), num_groups=min(channels, 8))
        if len(shape) == 4:
            yield onnx("MeanVarianceNormalization", x)
            yield onnx("LRN", x, size=5)
    for shape in (1, 56, 56, 64), (1, 1, 2000, 256):
        yield channels_last_instances(shape)
    yield onnx("BatchNormalization", noise((256, 768)), *vectors(4, 768))


def embeddings() -> Entries:
    width = 384
    shapes = [(4000, width), (512, width), (2, width), (width,), (width,)]
    for length in 8, 256:
        ids = [noise((1, length), np.int32, 0, limit) for limit in (4000, 2)]
        mask = np.ones((1, length), np.int32)
        floats = [Stored(noise(shape, seed=seed)) for seed, shape in enumerate(shapes)]
        yield onnx("com.microsoft.EmbedLayerNormalization", *ids, *floats, mask, outputs=2)
        stored = [Stored(codes(shape, np.uint8, seed)) for seed, shape in enumerate(shapes)]
        scales = [Stored(np.float32(0.01))] * 5 + [Stored(np.uint8(128))] * 5
        inputs: list[Input] = [*ids, *stored, mask, *scales]
        yield onnx("com.microsoft.QEmbedLayerNormalization", *inputs, outputs=2, epsilon=1e-5)


def tflite_entries() -> Entries:
    outputs = {
        "SOFTMAX": {
            "int8": Scales(1 / 256, -128),
            "uint8": Scales(1 / 256),
            "int16": Scales(2**-15),
        },
        "LOG_SOFTMAX": {"int8": Scales(1 / 16, 127)},
        "L2_NORMALIZATION": {"int8": Scales(1 / 128), "uint8": Scales(1 / 128, 128)},
    }
    for operator, scales in outputs.items():
        options: dict[str, Any] = {"beta": 1.0} if operator == "SOFTMAX" else {}
        for dtype in "float32", *scales:
            for shape, _ in ROWS[:2] if dtype == "uint8" else ROWS:
                x, y = activations(shape, dtype), result(np.dtype(dtype), scales.get(dtype))
                # LiteRT interpolates its 16-bit exponential from 513 values.
                steps = 32 if dtype == "int16" else 1
                yield tflite(operator, x, outputs=[y], steps=steps, **options)
    for shape in (1, 8, 8, 16), (1, 56, 56, 64), (1, 256, 256, 3):
        x = activations(shape)
        yield tflite("LOCAL_RESPONSE_NORMALIZATION", x, radius=2, bias=1.0, alpha=1e-4, beta=0.75)


def entries() -> Entries:
    yield from onnx_softmaxes()
    yield from onnx_normalizations()
    yield from embeddings()
    yield from tflite_entries()
