"""Matrix products."""

import numpy as np

from bench.operators.entry import Entries, codes, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from bench.operators.weights import (
    INPUT_SCALE,
    float_weights,
    quantization,
    tflite_filter,
    weight_scale,
)
from tools.tflite_builder import Scales, result

INT64 = 4  # In TFLite's schema.
# Rows, depth and columns.
DENSE = [(1, 64, 10), (1, 1024, 1000), (128, 384, 1536), (8192, 64, 1), (16384, 3, 3)]
# Operands that both arrive in the run.
PAIRS = [
    ((4, 8), (8, 4)),
    ((12, 128, 64), (12, 64, 128)),
    ((12, 1, 64), (12, 64, 512)),
    ((1, 1024), (1024, 512)),
    ((512, 1024), (1024, 1)),
    ((4096, 3, 3), (4096, 3, 3)),
    ((64, 64), (32, 64, 100)),
]
EINSUMS: list[tuple[str, list[tuple[int, ...]]]] = [
    ("i,i", [(64,), (64,)]),
    ("bhid,bhjd->bhij", [(1, 8, 128, 64), (1, 8, 128, 64)]),
    ("bqc,bchw->bqhw", [(1, 100, 128), (1, 128, 32, 32)]),
    ("bi,bj->bij", [(8, 256), (8, 256)]),
    ("bij,bij->bi", [(8, 256, 256), (8, 256, 256)]),
    ("bii->bi", [(64, 64, 64)]),
]


def onnx_dense(rows: int, depth: int, columns: int) -> Entries:
    x, note = noise((rows, depth)), f"to {columns}"
    weights, bias = float_weights((depth, columns), depth), Stored(noise((columns,)))
    yield onnx("MatMul", x, Stored(weights), note=note)
    halves = x.astype(np.float16), Stored(weights.astype(np.float16))
    yield onnx("MatMul", *halves, note=note, tolerance=3e-3)
    yield onnx("Gemm", x, Stored(weights.T), bias, note=note, transB=1)
    yield onnx("com.microsoft.FusedGemm", x, Stored(weights), bias, note=note, activation="Relu")

    q, stored = codes((rows, depth), np.uint8), Stored(codes((depth, columns), np.int8, 1))
    data = quantization(INPUT_SCALE, np.uint8(125))
    matrix = quantization(weight_scale(depth), np.int8(0))
    yield onnx("QLinearMatMul", q, *data, stored, *matrix, *data, note=note, steps=1)
    yield onnx("com.microsoft.QGemm", q, *data, stored, *matrix, None, *data, note=note, steps=1)
    yield onnx("MatMulInteger", q, stored, data[1], note=note)
    yield onnx(
        "com.microsoft.MatMulIntegerToFloat", q, stored, data[0], matrix[0], data[1], note=note
    )
    yield onnx("com.microsoft.DynamicQuantizeMatMul", x, stored, matrix[0], note=note)
    if depth % 32 or columns == 1:
        return
    packed = codes((columns, depth // 32, 16), np.uint8)
    scales = Stored(noise((columns * depth // 32,), low=0.01, high=0.02))
    for level in 0, 4:
        yield onnx(
            "com.microsoft.MatMulNBits",
            x,
            Stored(packed),
            scales,
            note=f"{note} level {level}",
            tolerance=0.01,
            K=depth,
            N=columns,
            bits=4,
            block_size=32,
            accuracy_level=level,
        )
    yield onnx(
        "com.microsoft.MatMulBnb4",
        x,
        Stored(packed.ravel()),
        scales,
        note=note,
        K=depth,
        N=columns,
        block_size=32,
        quant_type=1,
    )


def onnx_products() -> Entries:
    for sizes in DENSE:
        yield from onnx_dense(*sizes)
    for a, b in PAIRS:
        yield onnx("MatMul", noise(a), noise(b))
    for a, b in PAIRS[:2]:
        yield onnx("com.microsoft.FusedMatMul", noise(a), noise(a), transB=1, alpha=0.125)
        yield onnx("MatMulInteger", codes(a, np.uint8), codes(b, np.int8))
        for dtype in np.float64, np.int32, np.int64:
            yield onnx("MatMul", noise(a, dtype, -9, 9), noise(b, dtype, -9, 9))
    yield onnx("Gemm", noise((256, 128)), noise((256, 192)), noise((128, 192)), transA=1, beta=0.5)
    for equation, shapes in EINSUMS:
        yield onnx("Einsum", *map(noise, shapes), note=equation, equation=equation)
    for shape in (3, 3), (2048, 3, 3), (4, 64, 64):
        yield onnx("Det", noise(shape) / np.float32(shape[-1] ** 0.5))


def tflite_products() -> Entries:
    for rows, depth, columns in DENSE:
        for dtype in "float32", "int8", "uint8", "int16", "hybrid":
            hybrid = dtype == "hybrid"
            x = activations((rows, depth), "float32" if hybrid else dtype)
            weights, bias, _ = tflite_filter(x, (columns, depth), depth, hybrid=hybrid)
            yield tflite(
                "FULLY_CONNECTED",
                x,
                weights,
                bias,
                note=f"to {columns}{' hybrid' * hybrid}",
                tolerance=0.02 if hybrid else 1e-3,
                steps=2 if dtype == "int16" else 1,
                quantized_bias_type=INT64 if dtype == "int16" else 0,
            )
    for a, b in PAIRS:
        yield tflite("BATCH_MATMUL", activations(a), activations(b))
    for a, b in PAIRS[:3]:
        keys = activations((*b[:-2], b[-1], b[-2]))
        yield tflite("BATCH_MATMUL", activations(a), keys, note="transposed", adj_y=True)
        for kind, scale in (np.int8, 0.25), (np.int16, 0.002):
            outputs = [result(kind, Scales(scale))]
            yield tflite(
                "BATCH_MATMUL", activations(a, kind), activations(b, kind), outputs=outputs, steps=2
            )


def entries() -> Entries:
    yield from onnx_products()
    yield from tflite_products()
