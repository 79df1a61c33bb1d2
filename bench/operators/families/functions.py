"""Activations, and other functions of one element."""

from typing import Any

import numpy as np

from bench.operators.entry import Array, Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import Scales, Tensor, fed, result

SMALL, LARGE = (1, 576), (1, 56, 56, 64)

ONNX = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor Gelu
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu com.microsoft.FastGelu
    com.microsoft.Gelu com.microsoft.QuickGelu"""
ONNX_TYPES = {
    "float16": "Erf Exp Gelu Neg Relu Sigmoid Sqrt Tanh",
    "float64": "Abs Exp Floor Log Neg Reciprocal Relu Round Sigmoid Sin Sqrt Tanh",
    "int32": "Abs BitwiseNot Neg Relu Sign",
    "int64": "Abs BitwiseNot Neg Sign",
    "int8": "Abs Relu",
    "bool": "Not",
}

TFLITE = """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG RELU RELU6
    RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH"""
TFLITE_TYPES = {
    "int8": "ABS ELU EXP GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC RELU RELU6 RSQRT TANH",
    "uint8": "HARD_SWISH LOGISTIC RELU6",
    "int16": "ABS EXP LEAKY_RELU LOGISTIC RELU RELU6 RSQRT TANH",
    "int32": "NEG SIGN",
    "bool": "LOGICAL_NOT",
}
TFLITE_OPTIONS: dict[str, dict[str, Any]] = {"LEAKY_RELU": {"alpha": 0.1}}

DOMAINS = {"acosh": (1.0, 8.0), "tan": (-1.5, 1.5)}
DOMAINS |= dict.fromkeys(["acos", "asin", "atanh"], (-0.99, 0.99))
DOMAINS |= dict.fromkeys(["log", "reciprocal", "rsqrt", "sqrt"], (0.1, 8.0))


def argument(operator: str, shape: tuple[int, ...], dtype: str) -> Array:
    reach = 4 if dtype.startswith("float") else 100
    return noise(shape, dtype, *DOMAINS.get(operator.lower(), (-reach, reach)))


def onnx_entries() -> Entries:
    for operator in ONNX.split():
        opset = 22 if operator == "Dropout" else 23
        for shape in SMALL, LARGE:
            yield onnx(operator, argument(operator, shape, "float32"), opset=opset)
    for dtype, operators in ONNX_TYPES.items():
        for operator in operators.split():
            yield onnx(operator, argument(operator, LARGE, dtype), tolerance=2e-3)
    for shape in SMALL, LARGE:
        x, bias = noise(shape), Stored(noise(shape[-1:], seed=1))
        yield onnx("Swish", x, opset=24)
        yield onnx("com.microsoft.BiasGelu", x, bias)
        yield onnx("Clip", x, Stored(np.float32(0)), Stored(np.float32(1)))
        image = noise((1, 3, 8, 8) if shape == SMALL else (1, 3, 224, 224))
        yield onnx("ImageScaler", image, scale=0.5, bias=[0.1, 0.2, 0.3], opset=9)
        yield onnx("Scale", x, scale=0.5, opset=9)
        for operator in "Affine", "ParametricSoftplus", "ScaledTanh":
            yield onnx(operator, x, alpha=1.5, beta=0.5, opset=9)
    yield onnx("Gelu", x, approximate="tanh", note="tanh")
    yield onnx("com.microsoft.FastGelu", x, bias, note="with a bias")
    yield onnx("Sin", x * 3e4, note="of large angles")
    yield onnx("Clip", x, np.zeros((), np.float32), np.ones((), np.float32))
    for dtype in "float16", "int32", "int64", "uint8":
        low, high = (Stored(np.array(bound, dtype)) for bound in (10, 50))
        yield onnx("Clip", noise(LARGE, dtype, 0, 100), low, high)
    for operator in "QLinearLeakyRelu", "QLinearSigmoid":
        scale, zero = Stored(np.float32(1 / 32)), Stored(np.uint8(128))
        for shape in SMALL, LARGE:
            x = noise(shape, np.uint8, 0, 256)
            yield onnx(f"com.microsoft.{operator}", x, scale, zero, scale, zero, steps=1)


def quantized(operator: str, dtype: str) -> tuple[Tensor, Tensor]:
    """The input and the output, with the scales that LiteRT demands of some functions."""
    x = activations(LARGE, dtype)
    count = 256 ** np.dtype(dtype).itemsize
    if operator.lower() in DOMAINS:
        x = fed(noise(LARGE, dtype, count // 16, count // 2 - 1), Scales(4 / count))
    if dtype == "int16":
        fixed = operator in ("LOGISTIC", "TANH")
        return x, result(np.dtype(dtype), Scales(2.0**-15) if fixed else x.scales)
    lowest = np.iinfo(dtype).min
    scales = {"LOGISTIC": Scales(1 / 256, lowest), "TANH": Scales(1 / 128, lowest + 128)}
    return x, result(np.dtype(dtype), scales.get(operator, Scales(1 / 48, lowest + 100)))


def tflite_entries() -> Entries:
    for operator in TFLITE.split():
        for shape in SMALL, LARGE:
            x = fed(argument(operator, shape, "float32"))
            yield tflite(operator, x, **TFLITE_OPTIONS.get(operator, {}))
    for dtype, operators in TFLITE_TYPES.items():
        for operator in operators.split():
            x, y = fed(argument(operator, LARGE, dtype)), result(np.dtype(dtype))
            if dtype not in ("int32", "bool"):
                x, y = quantized(operator, dtype)
            # LiteRT interpolates its 16-bit functions from 513 values.
            steps = 64 if dtype == "int16" else 1
            options = TFLITE_OPTIONS.get(operator, {})
            yield tflite(operator, x, outputs=[y], steps=steps, **options)


def entries() -> Entries:
    yield from onnx_entries()
    yield from tflite_entries()
