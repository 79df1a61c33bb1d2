"""Reductions, searches for an extreme, and running sums and products."""

from collections.abc import Iterator

import numpy as np

from bench.operators.entry import Array, Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import Scales, Tensor, fed, result

Form = tuple[tuple[int, ...], list[int]]

SMALL: Form = (4, 144), [1]
ROWS: Form = (256, 768), [1]
MIDDLE: Form = (8, 196, 128), [1]
ONE_AXIS: list[Form] = [
    ((512, 1024), [0]),
    ((1, 21, 128, 128), [1]),
    ((128, 128, 21), [2]),
    ((65536, 3), [1]),
    ((65536, 3), [0]),
    ((200000,), [0]),
]
SEVERAL_AXES: list[Form] = [
    ((1, 56, 56, 64), [1, 2]),
    ((1, 1280, 7, 7), [2, 3]),
    ((8, 32, 28, 28), [0, 2, 3]),
]

# Each operator's types. The first is timed in more forms than the others.
ONNX = {
    "ArgMax ArgMin": "float32 float16 float64 int32 uint8",
    "CumProd": "float32",
    "CumSum": "float32 float64 int32 int64",
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare": "float32",
    "ReduceMax ReduceMin": "float32 int32 int64 uint8 bool",
    "ReduceMean": "float32 float16 float64 int32",
    "ReduceProd": "float32 int64",
    "ReduceSum": "float32 float16 float64 int32 int64",
}
TFLITE = {
    "ARG_MAX ARG_MIN": "float32 int8 int32",
    "CUMSUM": "float32 int32 int64",
    "MEAN": "float32 int8 uint8 int16 int32",
    "REDUCE_ALL REDUCE_ANY": "bool",
    "REDUCE_MAX REDUCE_MIN": "float32 int8 int16 int32",
    "REDUCE_PROD": "float32 int32",
    "SUM": "float32 int8 int32 int64",
}
AWKWARD = [
    "ArgMax",
    "CumSum",
    "ReduceMax",
    "ReduceMean",
    "ReduceSum",
    "ARG_MAX",
    "CUMSUM",
    "MEAN",
    "REDUCE_MAX",
    "SUM",
]


def takes_one_axis(operator: str) -> bool:
    return operator.lower().startswith(("arg", "cum"))


def forms(table: dict[str, str]) -> Iterator[tuple[str, str, tuple[int, ...], list[int]]]:
    for operators, types in table.items():
        for operator in operators.split():
            for index, dtype in enumerate(types.split()):
                chosen = [ROWS, MIDDLE, SMALL] if index == 0 else [ROWS, MIDDLE]
                if operator in AWKWARD and (index == 0 or dtype == "int8"):
                    chosen += ONE_AXIS if takes_one_axis(operator) else ONE_AXIS + SEVERAL_AXES
                for shape, axes in chosen:
                    yield operator, dtype, shape, axes


def terms(operator: str, dtype: str, shape: tuple[int, ...]) -> Array:
    is_float = dtype.startswith("float")
    if "prod" in operator.lower():
        return noise(shape, dtype, *((0.99, 1.01) if is_float else (1, 2.01)))
    return noise(shape, dtype, 0, 2 if is_float else 100)


def onnx_entries() -> Entries:
    for operator, dtype, shape, axes in forms(ONNX):
        x, note = terms(operator, dtype, shape), f"along {axes}"
        if operator.startswith("Arg"):
            yield onnx(operator, x, axis=axes[0], note=note)
        else:
            along = Stored(np.array(axes[0] if takes_one_axis(operator) else axes, np.int64))
            yield onnx(operator, x, along, note=note, opset=26 if operator == "CumProd" else 23)
    x = noise(ROWS[0])
    yield onnx("CumSum", x, Stored(np.int64(1)), exclusive=1, reverse=1, note="exclusive, reversed")


def tflite_entries() -> Entries:
    for operator, dtype, shape, axes in forms(TFLITE):
        x: Tensor = fed(terms(operator, dtype, shape))
        if dtype in ("int8", "uint8", "int16"):
            x = activations(shape, dtype)
        y, note = result(np.dtype(dtype), x.scales), f"along {axes}"
        if operator.startswith("ARG"):
            yield tflite(operator, x, axes[0], outputs=[result(np.int32)], note=note, output_type=2)
        elif operator == "CUMSUM":
            yield tflite(operator, x, axes[0], note=note, exclusive=False)
        else:
            if x.scales and operator == "SUM":
                y = result(np.dtype(dtype), Scales(0.5))
            yield tflite(operator, x, axes, outputs=[y], note=note, keep_dims=True)


def entries() -> Entries:
    yield from onnx_entries()
    yield from tflite_entries()
