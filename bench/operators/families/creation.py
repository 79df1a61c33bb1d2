"""Operators that make a tensor from a few numbers, from a shape or from a diagonal."""

import numpy as np
from onnx import numpy_helper

from bench.operators.entry import Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite, tflite_graph
from tools.tflite_builder import Graph, Op, constant, fed, result, sparse

SHAPES = [(4, 16), (512, 512)]


def fills() -> Entries:
    value = numpy_helper.from_array(np.array([1.5], np.float32))
    for shape in SHAPES:
        note = "x".join(map(str, shape))
        yield onnx("Constant", value=numpy_helper.from_array(noise(shape)), note=note)
        yield onnx("ConstantOfShape", np.array(shape), value=value, note=note)
        yield tflite("FILL", shape, fed(1.5), note=note)
        yield tflite("FILL", fed(shape), fed(1.5), outputs=[result(np.float32)], note=note)
        yield tflite("ZEROS_LIKE", activations(shape))
    for count in 16, 100000:
        for dtype in np.int32, np.float32:
            bounds = [np.array(bound, dtype) for bound in (2, count + 2, 1)]
            yield onnx("Range", *bounds, note=f"of {count}")
            yield tflite("RANGE", *map(fed, bounds), note=f"of {count}")
        yield onnx("Range", np.array(5), np.array(count), Stored(1), note=f"of {count}")


def extents() -> Entries:
    x, listed = activations((1, 3, 8, 8)), [result(np.int32)]
    yield onnx("Shape", x.values)
    yield onnx("Size", x.values)
    yield tflite("SHAPE", x, outputs=listed, out_type=2)
    yield tflite("RANK", x, outputs=listed)
    yield tflite("BROADCAST_ARGS", fed([8, 1, 4]), fed([3, 1]))


def diagonals() -> Entries:
    for shape in (8, 8), (512, 512), (12, 128, 128), (8192, 3, 3):
        x, diagonal = activations(shape), activations(shape[:-1], seed=1)
        for dtype in np.float32, np.int64, np.bool_:
            yield onnx("Trilu", noise(shape, dtype), upper=0)
        yield onnx("Trilu", x.values, np.array(1), note="upper")
        yield tflite("MATRIX_DIAG", diagonal)
        yield tflite("MATRIX_SET_DIAG", x, diagonal)
        if len(shape) == 2:
            yield onnx("EyeLike", x.values)


def sparse_constants() -> Entries:
    for shape in SHAPES:
        dense = noise(shape) * (noise(shape, seed=1) > 1)
        weights = sparse(constant(dense), [0, 1], {1}, {}, 32)
        expanded, x = result(np.float32, shape=shape), activations((1, shape[1]))
        product = Op("FULLY_CONNECTED", [x, expanded, None], [result(np.float32)])
        graph = Graph([Op("DENSIFY", [weights], [expanded]), product])
        yield tflite_graph("DENSIFY", graph, note="before a product")


def entries() -> Entries:
    for part in fills, extents, diagonals, sparse_constants:
        yield from part()
