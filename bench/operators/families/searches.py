"""Operators that find the largest, the non-zero or the distinct elements."""

import numpy as np

from bench.operators.entry import Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import fed, result

# The shape, its type, k and the axis.
TOP_K = [
    ((1, 10), "f4", 3, -1),
    ((1, 1000), "f4", 5, -1),
    ((1, 1000), "u1", 5, -1),
    ((1, 150000), "f4", 50, -1),
    ((1, 24000), "f4", 300, -1),
    ((1, 24000), "f4", 6000, -1),
    ((1, 8400), "f4", 8400, -1),
    ((1, 8400), "i4", 100, -1),
    ((1, 8400), "i8", 1000, -1),
    ((128, 1000), "f4", 1, -1),
    ((256, 1024), "f4", 20, -1),
    ((256, 1024), "i1", 20, -1),
    ((4096, 8), "f4", 2, -1),
    ((512, 64), "f4", 8, -1),
    ((256, 100), "f4", 100, -1),
    ((1, 80, 40, 40), "f4", 1, 1),
    ((1, 192, 16, 20), "f4", 3, 1),
    ((1000, 64), "f4", 100, 0),
    ((8400, 3), "f4", 10, 0),
]
# The shape, and the share of its elements that are kept.
MASKS = [((32,), 0.5), ((65536,), 0.5), ((262144,), 0.01), ((256, 256), 0.5), ((8, 96, 96), 0.1)]


def top_k() -> Entries:
    for shape, dtype, k, axis in TOP_K:
        x = activations(shape, dtype) if dtype[1] == "1" else fed(noise(shape, dtype, -1e6, 1e6))
        note = f"{k} along {axis}"
        yield onnx("TopK", x.values, Stored([k]), axis=axis, outputs=2, note=note)
        if axis == -1:
            outputs = [result(x.type, x.scales), result(np.int32)]
            yield tflite("TOPK_V2", x, k, outputs=outputs, note=note)
    rising = np.sort(noise((1, 24000)))
    yield onnx("TopK", rising, Stored([100]), outputs=2, note="100 of a sorted line")
    yield onnx("TopK", noise((1, 8400), "f8"), Stored([100]), largest=0, outputs=2, note="least")


def masks() -> Entries:
    for shape, share in MASKS:
        mask, note = noise(shape, low=0, high=1) < share, f"keeping {share:.0%}"
        for x in mask, mask.astype(np.float32):
            yield onnx("NonZero", x, note=note)
            yield tflite("WHERE", fed(x), outputs=[result(np.int64)], note=note)
        yield onnx("Compress", noise(shape), mask.ravel(), note=note)
    for shape, axis in ((8400, 85), 0), ((8400, 4), 0), ((256, 1024), 1):
        mask = noise((shape[axis],), np.bool_)
        yield onnx("Compress", noise(shape), mask, axis=axis, note=f"along {axis}")


def uniques() -> Entries:
    for count, kinds, dtype in (16, 8, "i8"), (16384, 100, "i8"), (8192, 8192, "f4"):
        x, note = noise((count,), np.int32, 0, kinds).astype(dtype), f"of {kinds} values"
        for is_sorted in 0, 1:
            yield onnx("Unique", x, outputs=4, sorted=is_sorted, note=f"{note}, sorted {is_sorted}")
        outputs = [result(x.dtype), result(np.int32)]
        yield tflite("UNIQUE", fed(x), outputs=outputs, idx_out_type=2, note=note)
    yield onnx("Unique", noise((4096, 3), np.int64, 0, 12), outputs=4, axis=0, note="rows")


def entries() -> Entries:
    for part in top_k, masks, uniques:
        yield from part()
