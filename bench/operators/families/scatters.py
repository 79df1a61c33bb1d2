"""Operators that write at positions which arrive as data."""

import numpy as np

from bench.operators.entry import Array, Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import fed, result

# The data's shape, how many tuples there are, and how many axes each addresses.
TUPLES = [
    ((8, 16), 4, 1),
    ((2048, 128), 1024, 1),
    ((256, 256), 32768, 2),
    ((256, 256, 3), 16384, 2),
]
ELEMENTS = [
    ((4, 8), (4, 3), 1),
    ((256, 1000), (256, 100), 1),
    ((1024, 64), (4096, 64), 0),
    ((4096,), (65536,), 0),
]
# The data's shape, and the number of segments.
SEGMENTS = [((16, 8), 4), ((4096, 64), 512), ((65536,), 256), ((32768, 3), 1024)]
UPDATES = [
    ((4, 16), (1, 16), [2, 0]),
    ((1, 4, 1024, 64), (1, 4, 1, 64), [0, 0, 100, 0]),
    ((1, 4, 64, 1024), (1, 4, 64, 1), [0, 0, 0, 100]),
    ((320, 320, 3), (160, 160, 3), [50, 70, 0]),
]


def distinct_tuples(extents: tuple[int, ...], count: int) -> Array:
    cells = np.random.default_rng(0).permutation(int(np.prod(extents)))[:count]
    return np.stack(np.unravel_index(cells, extents), -1)


def tuple_scatters() -> Entries:
    for shape, count, depth in TUPLES:
        indices = distinct_tuples(shape[:depth], count)
        updates = noise((count, *shape[depth:]), seed=1)
        for reduction in "none", "add", "max":
            yield onnx(
                "ScatterND", noise(shape), indices, updates, reduction=reduction, note=reduction
            )
        narrow, real = fed(indices.astype(np.int32)), [result(np.float32)]
        yield tflite("SCATTER_ND", narrow, fed(updates), shape, outputs=real)
        if depth == len(shape) or count < 10:
            listed = shape[:depth], fed(noise((count,))), np.float32(0)
            yield tflite("SPARSE_TO_DENSE", narrow, *listed, outputs=real)


def element_scatters() -> Entries:
    for shape, listed, axis in ELEMENTS:
        indices = noise(listed, np.int64, 0, shape[axis])
        for reduction, dtype in ("none", "f4"), ("add", "f4"), ("max", "f4"), ("add", "i8"):
            inputs = noise(shape, dtype), indices, noise(listed, dtype, seed=1)
            yield onnx("ScatterElements", *inputs, axis=axis, reduction=reduction, note=reduction)
        yield onnx("Scatter", noise(shape), indices, noise(listed, seed=1), axis=axis, opset=9)


def segments() -> Entries:
    for shape, count in SEGMENTS:
        x, ids = activations(shape), noise(shape[:1], np.int32, 0, count)
        yield tflite("SEGMENT_SUM", x, fed(np.sort(ids)))
        for function in "SUM", "PROD", "MAX", "MIN":
            yield tflite(f"UNSORTED_SEGMENT_{function}", x, fed(ids), count)


def updates() -> Entries:
    for shape, part, start in UPDATES:
        yield tflite("DYNAMIC_UPDATE_SLICE", activations(shape), activations(part), fed(start))
    for shape, rows in ((1, 2, 16, 8), 1), ((2, 4, 512, 64), 1), ((2, 4, 512, 64), 128):
        inputs = noise(shape), noise((*shape[:2], rows, shape[3])), np.full(shape[0], 5)
        for mode in "linear", "circular":
            yield onnx("TensorScatter", *inputs, mode=mode, opset=24, note=mode)


def one_hots() -> Entries:
    for count, depth, axis in (4, 10, -1), (256, 1000, -1), (65536, 3, -1), (16384, 21, 0):
        ids, note = noise((count,), np.int32, 0, depth), f"of {depth} along {axis}"
        values = Stored(np.array([0, 1], np.float32))
        yield onnx("OneHot", ids.astype(np.int64), Stored(depth), values, axis=axis, note=note)
        real = [result(np.float32)]
        yield tflite("ONE_HOT", fed(ids), depth, 1.0, 0.0, axis=axis, outputs=real, note=note)


def entries() -> Entries:
    for part in tuple_scatters, element_scatters, segments, updates, one_hots:
        yield from part()
