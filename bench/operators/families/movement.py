"""Operators that rearrange a tensor by a fixed rule."""

import numpy as np

from bench.operators.entry import Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite
from tools.tflite_builder import fed, result

Shape = tuple[int, ...]

SMALL, LARGE, PICTURE = (1, 8, 8, 16), (1, 56, 56, 128), (1, 320, 320, 3)
IMAGES: list[tuple[Shape, str]] = [
    (SMALL, "f4"),
    (LARGE, "f4"),
    (LARGE, "i1"),
    (PICTURE, "f4"),
    (PICTURE, "u1"),
]
TRANSPOSES = [
    ((16, 24), (1, 0), "f4"),
    ((768, 512), (1, 0), "f4 f2 i1 i8"),
    (LARGE, (0, 3, 1, 2), "f4 i1"),
    (PICTURE, (0, 3, 1, 2), "f4 f2 u1"),
    ((1, 3, 320, 320), (0, 2, 3, 1), "f4 f2 u1"),
    (PICTURE, (0, 2, 1, 3), "f4 u1"),
    ((1, 384, 12, 64), (0, 2, 1, 3), "f4"),
    ((1, 384, 12, 64), (0, 2, 3, 1), "f4"),
    ((1, 3, 85, 40, 40), (0, 1, 3, 4, 2), "f4"),
    ((16, 2, 2, 80, 80), (0, 3, 1, 4, 2), "f4"),
    ((8192, 6, 5), (0, 2, 1), "f4"),
]
# A shape, its type, and each axis's start, end and step.
SLICES = [
    ((4, 32), "f4", [(1, 3, 1), (8, 24, 1)]),
    ((384, 2304), "f4", [(0, 384, 1), (768, 1536, 1)]),
    ((8400, 85), "f4", [(0, 8400, 1), (0, 4, 1)]),
    ((65536, 4), "f4", [(0, 65536, 1), (2, 3, 1)]),
    ((320, 320, 3), "u1", [(40, 280, 1), (40, 280, 1), (0, 3, 1)]),
    ((3, 640, 640), "f4", [(0, 3, 1), (1, 640, 2), (1, 640, 2)]),
    ((640, 640, 3), "u1", [(0, 640, 2), (0, 640, 2), (0, 3, 1)]),
    ((320, 320, 3), "f4", [(0, 320, 1), (0, 320, 1), (2, -4, -1)]),
    ((512, 512), "f4", [(0, 512, 1), (511, -513, -1)]),
]
TILES = [
    ((4, 8), (2, 3)),
    ((128, 256), (4, 2)),
    ((256, 256, 1), (1, 1, 3)),
    ((1, 2), (512, 256)),
    ((16384, 3), (1, 4)),
]
BROADCASTS = [
    ((1, 8), (4, 8)),
    ((1, 768), (384, 768)),
    ((384, 1), (384, 768)),
    ((65536, 1), (65536, 3)),
    ((1, 3), (65536, 3)),
    ((4, 1, 128, 64), (4, 8, 128, 64)),
]
# The shape of each piece, its type, how many there are, and the axis.
PIECES = [
    ((1, 16), "f4", 2, 1),
    ((1, 64, 56, 56), "f4", 2, 1),
    ((1, 56, 56, 32), "f4", 4, 3),
    ((1, 56, 56, 32), "i1", 4, 3),
    ((320, 320, 1), "f4", 3, 2),
    ((320, 320, 1), "u1", 3, 2),
    ((32768, 2), "f4", 2, 1),
    ((1, 256), "f4", 32, 0),
]


def channels_first(shape: Shape) -> Shape:
    return (shape[0], shape[-1], *shape[1:-1])


def reshapes() -> Entries:
    for shape in SMALL, LARGE:
        x, tensor = noise(shape), activations(shape)
        yield onnx("Identity", x)
        yield onnx("Reshape", x, Stored([-1, shape[-1]]))
        yield onnx("Flatten", x)
        yield onnx("Squeeze", x, Stored([0]))
        yield onnx("Unsqueeze", x, Stored([1]))
        yield tflite("RESHAPE", tensor, [-1, shape[-1]])
        yield tflite("SQUEEZE", tensor, squeeze_dims=[0])
        yield tflite("EXPAND_DIMS", tensor, 1)


def transposes() -> Entries:
    for shape, order, types in TRANSPOSES:
        for dtype in types.split():
            yield onnx("Transpose", noise(shape, dtype), perm=order, note=f"by {order}")
            if dtype != "f2":
                yield tflite("TRANSPOSE", activations(shape, dtype), order, note=f"by {order}")


def joins() -> Entries:
    for shape, dtype, count, axis in PIECES:
        note = f"{count} along {axis}"
        arrays = [noise(shape, dtype, seed=seed) for seed in range(count)]
        tensors = [activations(shape, dtype, seed) for seed in range(count)]
        yield onnx("Concat", *arrays, axis=axis, note=note)
        yield tflite("CONCATENATION", *tensors, axis=axis, note=note)
        yield tflite("PACK", *tensors, axis=axis, values_count=count, note=note)


def splits() -> Entries:
    for shape, dtype, count, axis in PIECES:
        note = f"{count} along {axis}"
        whole = (*shape[:axis], count * shape[axis], *shape[axis + 1 :])
        x, sizes = activations(whole, dtype), [shape[axis]] * count
        pieces = [result(x.type, x.scales) for _ in sizes]
        yield onnx("Split", x.values, Stored(sizes), outputs=count, axis=axis, note=note)
        yield tflite("SPLIT", axis, x, outputs=pieces, num_splits=count, note=note)
        yield tflite("SPLIT_V", x, sizes, axis, outputs=pieces, num_splits=count, note=note)
        if shape[axis] == 1:
            yield tflite("UNPACK", x, outputs=pieces, num=count, axis=axis, note=note)


def slices() -> Entries:
    for shape, dtype, bounds in SLICES:
        note = ",".join(":".join(map(str, axis)) for axis in bounds)
        starts, ends, steps = np.array(bounds).T
        x = activations(shape, dtype)
        lists = starts, ends, np.arange(len(shape)), steps
        yield onnx("Slice", x.values, *map(Stored, lists), note=note)
        yield tflite("STRIDED_SLICE", x, starts.tolist(), ends.tolist(), steps.tolist(), note=note)
        if (steps == 1).all():
            yield tflite("SLICE", x, starts.tolist(), (ends - starts).tolist(), note=note)
            yield onnx("Slice", x.values, starts, ends, note=f"{note} at run time")
            yield onnx("DynamicSlice", x.values, Stored(starts), Stored(ends), opset=9, note=note)
    for shape in SMALL, LARGE:
        yield onnx("Crop", noise(channels_first(shape)), border=[1, 2, 1, 2], opset=9)
    for shape, target in (SMALL, [6, 12]), (PICTURE, [224, 224]), (PICTURE, [224, 384]):
        yield onnx("CenterCropPad", noise(shape), Stored(target), axes=[1, 2], note=f"to {target}")


def pads() -> Entries:
    pairs = [[0, 0], [3, 3], [3, 3], [0, 0]]
    for shape, dtype in IMAGES:
        x = activations(shape, dtype)
        yield tflite("PAD", x, pairs)
        yield tflite("PAD", x, [[0, 0]] * 3 + [[0, 1]], note="a channel")
        for mode in 0, 1:
            yield tflite("MIRROR_PAD", x, pairs, mode=mode, note=f"mode {mode}")
        if dtype == "f4":
            yield tflite("PADV2", x, pairs, np.float32(-1))
    for shape, dtype, amounts in (
        (channels_first(SMALL), "f4", [0, 0, 1, 1] * 2),
        (channels_first(LARGE), "f4", [0, 0, 1, 1] * 2),
        (channels_first(PICTURE), "u1", [0, 0, 4, 4] * 2),
        (PICTURE, "f4", [0, 4, 4, 0] * 2),
        ((1, 1, 160000), "f4", [0, 0, 200] * 2),
        ((1, 512, 200), "f4", [0, 0, 6, 0, 0, 0]),
    ):
        for name in "constant", "reflect", "edge", "wrap":
            yield onnx("Pad", noise(shape, dtype, 0), Stored(amounts), mode=name, note=name)


def repeats() -> Entries:
    for shape, multiples in TILES:
        yield onnx("Tile", noise(shape), Stored(multiples), note=f"by {multiples}")
        yield tflite("TILE", activations(shape), multiples, note=f"by {multiples}")
    for shape, target in BROADCASTS:
        for dtype in "f4", "?":
            yield onnx("Expand", noise(shape, dtype), Stored(target), note=f"to {target}")
        yield tflite("BROADCAST_TO", activations(shape), target, note=f"to {target}")


def blocks() -> Entries:
    for shape, dtype in IMAGES:
        batch, height, width, channels = shape
        deep = (batch, height // 2, width // 2, 4 * channels)
        x, margins = activations(shape, dtype), [[2, 2], [2, 2]]
        yield tflite("SPACE_TO_DEPTH", x, block_size=2)
        yield tflite("DEPTH_TO_SPACE", activations(deep, dtype), block_size=2)
        yield tflite("SPACE_TO_BATCH_ND", x, [2, 2], margins)
        batches = activations((4, *deep[1:3], channels), dtype)
        yield tflite("BATCH_TO_SPACE_ND", batches, [2, 2], margins)
        if dtype == "f4":
            yield onnx("SpaceToDepth", noise(channels_first(shape)), blocksize=2)
    for shape, block in ((1, 16, 8, 8), 2), ((1, 128, 56, 56), 2), ((1, 27, 112, 112), 3):
        for mode in "DCR", "CRD":
            yield onnx("DepthToSpace", noise(shape), blocksize=block, mode=mode, note=mode)


def reversals() -> Entries:
    for shape, dtype in IMAGES:
        for axis in 2, 3:
            yield tflite("REVERSE_V2", activations(shape, dtype), [axis], note=f"along {axis}")
    for shape in (8, 2, 16), (200, 8, 256), (2000, 32):
        x, lengths = activations(shape), noise(shape[1:2], np.int64, 1, shape[0])
        yield onnx("ReverseSequence", x.values, lengths)
        yield tflite("REVERSE_SEQUENCE", x, fed(lengths), seq_dim=0, batch_dim=1)


def dilations() -> Entries:
    for shape in SMALL, (1, 56, 56, 32), (1, 160, 160, 3):
        yield tflite("DILATE", activations(shape), [1, 2, 2, 1], np.float32(0))


def entries() -> Entries:
    for part in reshapes, transposes, joins, splits, slices, pads, repeats, blocks, reversals:
        yield from part()
    yield from dilations()
