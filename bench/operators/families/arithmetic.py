"""Elementwise operators of several inputs: arithmetic, comparisons, logic and selection."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.operators.entry import Array, Entries, codes, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import Scales, Tensor, constant, fed, result

Shape = tuple[int, ...]

SMALL, LARGE = (1, 576), (1, 56, 56, 64)
BROADCASTS = [
    (LARGE, ()),
    (LARGE, (64,)),
    ((1, 64, 56, 56), (64, 1, 1)),
    ((1, 1024, 14, 14), (1024, 1, 1)),
    ((1, 256, 256, 3), (3,)),
    ((1, 256, 256, 3), (1, 256, 256, 1)),
    ((2, 12, 96, 96), (2, 1, 1, 96)),
    ((448, 1), (1, 448)),
    ((200, 1, 4), (1, 200, 4)),
]

# Each operator's types. The first is timed at both sizes.
ONNX = {
    "Add": "float32 float16 float64 int32 int64 uint8",
    "And Or Xor": "bool",
    "BitShift": "uint32 uint8 uint64",
    "BitwiseAnd BitwiseOr BitwiseXor": "int32 int64 uint8",
    "Div Mul Sub Max Min Pow Mod": "float32 float16 float64 int32 int64",
    "Equal": "int64 float32 int32 bool",
    "Greater Less": "float32 float16 float64 int32 int64",
    "GreaterOrEqual LessOrEqual": "float32 int64",
    "Mean Sum": "float32",
    "PRelu": "float32 float16",
}
TFLITE = {
    "ADD MUL SUB": "float32 int8 uint8 int16 int32 int64",
    "ADD_N DIV FLOOR_DIV FLOOR_MOD POW": "float32 int32",
    "ATAN2": "float32 float64",
    "BITWISE_XOR RIGHT_SHIFT STABLEHLO_SHIFT_LEFT": "int32",
    "EQUAL NOT_EQUAL": "int32 float32 int8 int64 bool",
    "GREATER GREATER_EQUAL LESS LESS_EQUAL": "float32 int8 int32 int64",
    "LOGICAL_AND LOGICAL_OR": "bool",
    "MAXIMUM MINIMUM": "float32 int8 int16 int32",
    "PRELU": "float32 int8",
    "SQUARED_DIFFERENCE": "float32 int8 int32",
    "STABLEHLO_ADD STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY": "float32",
    "STABLEHLO_AND": "int32 bool",
}
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]


def forms(table: dict[str, str], broadcast: list[str]) -> Iterator[tuple[str, str, Shape, Shape]]:
    """`broadcast` has the operators and types that are also timed in awkward forms."""
    for operators, types in table.items():
        for operator in operators.split():
            yield operator, types.split()[0], SMALL, SMALL
            for dtype in types.split():
                yield operator, dtype, LARGE, LARGE
    for case in broadcast:
        operator, dtype = case.split()
        for first, second in BROADCASTS:
            if operator.lower() != "prelu" or np.broadcast_shapes(first, second) == first:
                yield operator, dtype, first, second


def operands(operator: str, dtype: str, first: Shape, second: Shape) -> list[Array]:
    name = operator.lower()
    reach = 2 if dtype.startswith("float") else 100
    a, b = (0 if dtype.startswith("u") else -reach, reach), (reach / 8, reach)
    if "pow" in name:
        a, b = (1, 4), (0, 4)
    if "shift" in name:
        b = (0, 8)
    return [noise(first, dtype, *a), noise(second, dtype, *b, seed=1)]


def onnx_entries() -> Entries:
    awkward = ["Add float32", "Mul float32", "Mul float16", "Less int64", "PRelu float32"]
    for operator, dtype, first, second in forms(ONNX, awkward):
        attributes: dict[str, Any] = {"direction": "RIGHT"} if operator == "BitShift" else {}
        if operator == "Mod" and dtype.startswith("float"):
            attributes["fmod"] = 1
        yield onnx(operator, *operands(operator, dtype, first, second), **attributes)
    for exponent in 2, 3, 0.5, 0.3:
        x = noise(LARGE, low=0)
        yield onnx("Pow", x, Stored(np.float32(exponent)), note=f"to {exponent}")
    for operator in "Div", "Mod":
        yield onnx(operator, noise(LARGE, np.int64, 0, 1e6), Stored(np.int64(80)), note="by 80")
    for operator in "Max", "Mean", "Min", "Sum":
        yield onnx(operator, *(noise(LARGE, seed=seed) for seed in range(4)), note="and one more")
    for dtype in "float32", "float16", "int64", "uint8":
        x, y = operands("Where", dtype, LARGE, LARGE)
        yield onnx("Where", noise(LARGE, bool, seed=2), x, y, note=f"of {dtype}")
    yield onnx("Where", noise(SMALL, bool), noise(SMALL, seed=1), noise(SMALL, seed=2))
    yield onnx("Where", noise((128, 128), bool), noise((12, 128, 128)), Stored(np.float32(-1e9)))


def qlinear_entries() -> Entries:
    for dtype in "uint8", "int8":
        zero = Stored(np.array(np.iinfo(dtype).min + 120, dtype))
        fine, coarse = (Stored(np.float32(0.02)), zero), (Stored(np.float32(0.03)), zero)
        for first, second in (SMALL, SMALL), (LARGE, LARGE), *BROADCASTS[1:3]:
            a, b = codes(first, dtype), codes(second, dtype, seed=1)
            for operator in "QLinearAdd", "QLinearMul":
                yield onnx(f"com.microsoft.{operator}", a, *fine, b, *coarse, *coarse, steps=1)
        for shape in SMALL, LARGE:
            a, b = codes(shape, dtype), codes(shape, dtype, seed=1)
            inputs = noise(shape, bool, seed=2), a, *fine, b, *coarse, *coarse
            yield onnx("com.microsoft.QLinearWhere", *inputs, note=f"of {dtype}", steps=1)
            parts = a, *fine, b, *coarse
            yield onnx("com.microsoft.QLinearConcat", *coarse, *parts, axis=-1, steps=1)


def tensors(operator: str, dtype: str, first: Shape, second: Shape) -> list[Tensor]:
    if dtype in ("int8", "uint8", "int16"):
        return [activations(first, dtype), activations(second, dtype, seed=1)]
    return [fed(x) for x in operands(operator, dtype, first, second)]


def tflite_entries() -> Entries:
    awkward = ["ADD float32", "ADD int8", "MUL int8", "MUL int16", "PRELU float32"]
    for operator, dtype, first, second in forms(TFLITE, awkward):
        a, b = tensors(operator, dtype, first, second)
        y = result(bool) if operator in COMPARISONS else result(np.dtype(dtype), a.scales)
        if a.scales and operator not in (*COMPARISONS, "MAXIMUM", "MINIMUM"):
            y = result(np.dtype(dtype), Scales(a.scales.scale * 1.7, a.scales.zero_point))
        note = ""
        if operator == "PRELU":
            b, note = constant(b.values, b.scales), f"slope {'x'.join(map(str, second)) or 1}"
        yield tflite(operator, a, b, outputs=[y], note=note)
    for dtype in "float32", "int8":
        pair = tensors("ADD", dtype, LARGE, LARGE)
        yield tflite("ADD", *pair, fused_activation_function=1, note="with ReLU")
    for operator in "SELECT", "SELECT_V2":
        for dtype, shape in ("float32", SMALL), *((t, LARGE) for t in ("float32", "int8", "int64")):
            a, b = tensors(operator, dtype, shape, shape)
            condition, y = fed(noise(shape, bool, seed=2)), result(np.dtype(dtype), a.scales)
            yield tflite(operator, condition, a, b, outputs=[y], note=f"of {dtype}")
    mask, scores = fed(noise((128, 128), bool)), activations((12, 128, 128))
    yield tflite("SELECT_V2", mask, scores, np.float32(-1e9), outputs=[result(np.float32)])
    for shape, count in (SMALL, 8), ((256, 256), 8), ((256, 256), 100), ((64, 256), 1000):
        yield tflite(
            "BUCKETIZE",
            activations(shape),
            outputs=[result(np.int32)],
            note=f"{count} boundaries",
            boundaries=np.linspace(-2, 2, count).tolist(),
        )


def entries() -> Entries:
    yield from onnx_entries()
    yield from qlinear_entries()
    yield from tflite_entries()
