"""Operators that read at positions which arrive as data."""

import numpy as np

from bench.operators.entry import Entries, codes, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import Scales, constant, fed, result

# The data's shape and type, the indices' shape, and the axis.
GATHERS = [
    ((16, 8), "f4", (4,), 0),
    ((4096, 256), "f4", (1, 512), 0),
    ((4096, 256), "i1", (1, 512), 0),
    ((8400, 4), "f4", (4096,), 0),
    ((256, 3), "u1", (256, 256), 0),
    ((65536,), "f4", (65536,), 0),
    ((65536,), "i8", (65536,), 0),
    ((512, 512), "f4", (256,), 1),
    ((320, 320, 3), "f4", (3,), 2),
    ((320, 320, 3), "u1", (3,), 2),
    ((8400, 85), "f4", (), 1),
    ((12, 128, 64), "f4", (128,), 1),
]
ELEMENTS = [
    ((4, 8), (4, 3), 1),
    ((12, 128, 512), (12, 128, 128), 2),
    ((8400, 80), (300, 80), 0),
    ((32, 4096, 3), (32, 1024, 3), 1),
    ((4096, 100), (4096, 1), 1),
]
# The data's shape, how many tuples there are, and how many axes each addresses.
TUPLES = [
    ((8, 16), 4, 1),
    ((2048, 256), 1024, 1),
    ((256, 256), 32768, 2),
    ((256, 256, 3), 32768, 2),
    ((4, 64, 64, 32), 8192, 3),
]


def lookups() -> Entries:
    for rows, width, count in (64, 32, 4), (4096, 256, 512):
        ids, note = noise((count,), np.int32, 0, rows), f"of {rows}x{width}"
        table, real = codes((rows, width), np.int8), [result(np.float32)]
        yield tflite("EMBEDDING_LOOKUP", fed(ids), noise(table.shape), outputs=real, note=note)
        for scales in Scales(0.01), Scales(noise((rows,), low=0.01, high=0.02)):
            yield tflite(
                "EMBEDDING_LOOKUP",
                fed(ids),
                constant(table, scales),
                outputs=real,
                note=f"{note} int8, {np.size(scales.scale)} scales",
            )
        for bits in 4, 8:
            yield onnx(
                "com.microsoft.GatherBlockQuantized",
                Stored(codes((rows, width * bits // 8), np.uint8)),
                ids.astype(np.int64),
                Stored(noise((rows, width // 32))),
                bits=bits,
                block_size=32,
                note=f"{note}, {bits} bits",
            )


def entries() -> Entries:
    for shape, dtype, listed, axis in GATHERS:
        x, indices = activations(shape, dtype), noise(listed, np.int32, 0, shape[axis])
        yield onnx("Gather", x.values, indices.astype(np.int64), axis=axis, note=f"along {axis}")
        yield tflite("GATHER", x, fed(indices), axis=axis, note=f"along {axis}")
    indices = noise((64, 256), np.int32, 0, 1024)
    yield tflite("GATHER", activations((64, 1024, 4)), fed(indices), axis=1, batch_dims=1)
    for shape, listed, axis in ELEMENTS:
        indices = noise(listed, np.int64, 0, shape[axis])
        yield onnx("GatherElements", noise(shape), indices, axis=axis, note=f"along {axis}")
    for shape, count, depth in TUPLES:
        columns = [noise((count,), np.int32, 0, extent, extent) for extent in shape[:depth]]
        indices = np.stack([np.roll(column, i) for i, column in enumerate(columns)], -1)
        yield onnx("GatherND", noise(shape), indices.astype(np.int64))
        yield tflite("GATHER_ND", activations(shape), fed(indices))
    yield onnx("GatherND", noise((16, 512, 64)), noise((16, 128, 1), "i8", 0, 512), batch_dims=1)
    yield from lookups()
