"""Casts, and quantising in both directions."""

import numpy as np
from onnx import helper

from bench.operators.entry import Entries, codes, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import Scales, fed, result

SMALL, LARGE = (1, 576), (1, 56, 56, 64)

CASTS = {
    "float32": "float16 float64 int32 int64 uint8 bool",
    "float16": "float32 int32",
    "float64": "float32",
    "int32": "float32 int64 uint8",
    "int64": "float32 float16 int32 bool",
    "int16": "float32",
    "uint8": "float32 int32",
    "bool": "float32 int64",
}
# A shape, and the axis that has a scale for each index.
CHANNELS = [((1, 64, 56, 56), 1), (LARGE, 3), ((1, 256, 256, 3), 3)]


def casts() -> Entries:
    pairs = [(LARGE, source, to) for source, targets in CASTS.items() for to in targets.split()]
    for shape, source, to in (SMALL, "int64", "float32"), *pairs:
        x, note = noise(shape, source, 0, 100), f"to {to}"
        yield onnx("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)), note=note)
        yield tflite("CAST", fed(x), outputs=[result(np.dtype(to))], note=note)
    for shape in SMALL, LARGE:
        x = noise(shape)
        yield onnx("CastLike", x, Stored(np.float16(0)), note="to float16")
        yield onnx("BitCast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype("int32")), opset=26)
        yield tflite("BITCAST", fed(x), outputs=[result(np.int32)])
    yield tflite("BITCAST", fed(x), outputs=[result(np.uint8)], note="to uint8")


def onnx_quantization() -> Entries:
    for dtype in "uint8", "int8", "int16", "uint16":
        step, zero = np.float32(4 / 256 ** np.dtype(dtype).itemsize), np.array(3, dtype)
        for domain in ("", "com.microsoft.") if dtype.startswith("u") else ("",):
            for shape in SMALL, LARGE:
                fixed = Stored(step), Stored(zero)
                yield onnx(f"{domain}QuantizeLinear", noise(shape), *fixed, note=f"to {dtype}")
                yield onnx(f"{domain}DequantizeLinear", codes(shape, dtype), *fixed)
    for shape, axis in CHANNELS:
        count, note = shape[axis], f"along {axis}"
        fixed = Stored(noise((count,), low=0.01, high=0.03)), Stored(noise((count,), np.int8))
        yield onnx("QuantizeLinear", noise(shape), *fixed, axis=axis, note=note)
        yield onnx("DequantizeLinear", codes(shape, np.int8), *fixed, axis=axis, note=note)
    scales = Stored(noise((256, 32), low=0.01, high=0.03))
    zeros = Stored(noise((256, 32), np.int8))
    for operator, dtype in ("QuantizeLinear", "float32"), ("DequantizeLinear", "int8"):
        x = noise((256, 1024), dtype)
        yield onnx(operator, x, scales, zeros, axis=1, block_size=32, note="in blocks")
        yield onnx(operator, x, np.array(0.02, np.float32), np.array(3, np.int8))
    yield onnx("DequantizeLinear", noise(LARGE, np.int32, -1e6, 1e6), Stored(np.float32(1e-3)))
    half = Stored(np.float16(0.02)), Stored(np.int8(3))
    yield onnx("QuantizeLinear", noise(LARGE, np.float16), *half, note="to int8", steps=1)
    yield onnx("DequantizeLinear", codes(LARGE, np.int8), *half, note="to float16")
    for shape in SMALL, LARGE:
        yield onnx("DynamicQuantizeLinear", noise(shape), outputs=3, steps=1)


def tflite_quantization() -> Entries:
    for shape, dtype in (SMALL, "int8"), (LARGE, "int8"), (LARGE, "uint8"), (LARGE, "int16"):
        x = activations(shape, dtype)
        to_codes = [result(np.dtype(dtype), x.scales)]
        yield tflite("QUANTIZE", activations(shape), outputs=to_codes, note=f"to {dtype}")
        yield tflite("DEQUANTIZE", x, outputs=[result(np.float32)])
    for pair in "int8 int8", "uint8 int8", "int8 uint8", "int16 int8", "int8 int16", "int16 int16":
        source, to = pair.split()
        y = result(np.dtype(to), Scales(5 / 256 ** np.dtype(to).itemsize, 128 * (to == "uint8")))
        yield tflite("QUANTIZE", activations(LARGE, source), outputs=[y], note=f"to {to}")
    for shape, axis in CHANNELS:
        scales, note = Scales(noise((shape[axis],), low=0.01, high=0.03), 0, axis), f"along {axis}"
        x = fed(codes(shape, np.int8), scales)
        yield tflite("QUANTIZE", activations(shape), outputs=[result(np.int8, scales)], note=note)
        yield tflite("DEQUANTIZE", x, outputs=[result(np.float32)], note=note)
    yield tflite("DEQUANTIZE", activations(LARGE, np.float16), outputs=[result(np.float32)])
    for shape in SMALL, LARGE:
        yield tflite("FAKE_QUANT", activations(shape), min=-1.5, max=1.5, num_bits=8)


def entries() -> Entries:
    yield from casts()
    yield from onnx_quantization()
    yield from tflite_quantization()
