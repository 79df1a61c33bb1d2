from itertools import product

import numpy as np

from tools.tflite_builder import constant, fed

from .common import F32, I32, I64, Q8, QU8, REAL, STORED, case, data, family, fixed, like, out


def moved(rng, name, shape, parameters=(), options=None, kinds=STORED):
    """An operator that rearranges its first input, in each type."""
    for kind in kinds:
        x = data(rng, kind, shape, -40, 50)
        yield case(name, [x, *parameters], like(x), options, steps=0)


def wide(values):
    return np.array(values, I64)


@family
def reshaping(rng):
    yield from moved(rng, "RESHAPE", (2, 3, 4), [[4, -1]], kinds=(*STORED, bool))
    yield from moved(rng, "RESHAPE", (2, 3, 4), options={"new_shape": [-1, 2, 2]})
    yield from moved(rng, "RESHAPE", (1, 1), [[]])
    yield from moved(rng, "RESHAPE", (1, 1), options={"new_shape": [0]})
    for axes in ([], [0], [-2, 0]):
        yield from moved(rng, "SQUEEZE", (1, 3, 1, 2), options={"squeeze_dims": axes})
    for axis in (0, [2], -1, wide(-3)):
        yield from moved(rng, "EXPAND_DIMS", (2, 3), [axis])
    # The stored integers pass through, whatever the output's scale.
    yield case("RESHAPE", [data(rng, Q8, (2, 3)), [6]], out(Q8, 0, 1), steps=0)


@family
def transposing(rng):
    for order in ([1, 0], [2, 0, 1], [0, -1, 1, 2], [5, 3, 0, 1, 4, 2]):
        yield from moved(rng, "TRANSPOSE", (2, 3, 4, 5, 1, 2)[: len(order)], [order])
    for axes in ([0], [-1], [1, 2]):
        yield from moved(rng, "REVERSE_V2", (2, 3, 4), [axes])


@family
def joining(rng):
    for kind, axis in product((*STORED, bool), (0, 1, -1)):
        shapes = [np.insert([2, 3], axis % 3, extent) for extent in (1, 4, 2)]
        parts = [data(rng, kind, tuple(shape)) for shape in shapes]
        yield case("CONCATENATION", parts, like(parts[0]), {"axis": axis}, steps=0)
    for kind, axis in product(STORED, (0, 1, -1)):
        parts = [data(rng, kind, (2, 4)) for _ in range(3)]
        yield case("PACK", parts, like(parts[0]), {"axis": axis, "values_count": 3}, steps=0)
    parts = [data(rng, QU8, (2, 9), -1, 1), data(rng, QU8, (2, 9), 0, 6)]
    yield case("CONCATENATION", parts, out(QU8, -1, 5), {"axis": 1})


@family
def splitting(rng):
    for kind, axis in product((*REAL, I32), (0, 1, -1)):
        x = data(rng, kind, (6, 6, 6))
        for name, inputs in (("SPLIT", [axis, x]), ("SPLIT_V", [x, [1, -1, 3], axis])):
            yield case(name, inputs, [like(x) for _ in range(3)], {"num_splits": 3}, steps=0)
        yield case("UNPACK", [x], [like(x) for _ in range(6)], {"axis": axis, "num": 6}, steps=0)


@family
def slicing(rng):
    yield from moved(rng, "SLICE", (4, 5, 6), [[1, 0, 2], [2, -1, 3]], kinds=(*STORED, bool))
    yield from moved(rng, "SLICE", (4, 5), [wide([4, 1]), wide([0, -1])])
    yield from moved(
        rng, "STRIDED_SLICE", (4, 5, 6), [[1, -1, 0], [9, 0, 6], [1, -2, 4]], {"begin_mask": 0}
    )
    masks = [
        {"begin_mask": 5, "end_mask": 2},
        {"shrink_axis_mask": 1, "end_mask": 4},
        {"ellipsis_mask": 2},
        {"new_axis_mask": 2},
        {"new_axis_mask": 1, "ellipsis_mask": 2, "shrink_axis_mask": 4},
    ]
    for options in masks:
        bounds = [[1, 1, 2], [2, 3, 3], [1, 1, 1]]
        yield from moved(rng, "STRIDED_SLICE", (4, 5, 6, 7), bounds, options, (F32,))
    yield from moved(rng, "STRIDED_SLICE", (4, 5, 6), bounds, {"offset": True}, (F32,))
    for _ in range(60):
        bounds = [*rng.integers(-7, 8, (2, 3)).tolist(), rng.choice([-3, -1, 1, 2], 3).tolist()]
        options = {"begin_mask": rng.integers(8), "end_mask": rng.integers(8)}
        yield from moved(rng, "STRIDED_SLICE", (4, 5, 6), bounds, options, (I32,))


@family
def slicing_by_length(rng):
    yield from moved(rng, "STRIDED_SLICE", (5,), [[-2], [2], [1]], {"offset": True})
    # LiteRT leaves its output unwritten unless the slice ends within the axis.
    bounds = [(-7, 3, 2), (-4, 4, 1), (2, 3, 2), (-1, -3, -1), (9, -4, -2), (-2, -1, -1)]
    for (first, second), mask in product(product(bounds, repeat=2), (0, 2)):
        options = {"offset": True, "begin_mask": mask}
        lists = np.transpose([first, second]).tolist()
        yield from moved(rng, "STRIDED_SLICE", (5, 6), lists, options, (I32,))


@family
def padding(rng):
    amounts = [[0, 1], [2, 0], [1, 2], [0, 3]]
    yield from moved(rng, "PAD", (1, 3, 4, 5), [amounts])
    yield from moved(rng, "PAD", (3,), [wide([[2, 1]])])
    for kind in STORED:
        x = data(rng, kind, (1, 3, 4, 5))
        yield case("PADV2", [x, amounts, fixed(data(rng, kind, ()))], like(x), steps=0)
    for mode in (0, 1):
        yield from moved(rng, "MIRROR_PAD", (2, 3, 4, 5), [amounts], {"mode": mode})
    for dilations in ([2, 1, 3], [1, 1, 1]):
        x = data(rng, F32, (3, 2, 4))
        yield case("DILATE", [x, dilations, constant(1.5)], like(x))


@family
def mixing_stored_values_of_other_scales(rng):
    for kind in (Q8, QU8):

        def mixed(name, *inputs, kind=kind):
            return case(name, list(inputs), out(kind, -5, 1), steps=0)

        matrix, row = data(rng, kind, (2, 2), -1, 5), data(rng, kind, (2,), -3, 5)
        one = fixed(data(rng, kind, (), -4, 2))
        yield mixed("PAD", matrix, [[1, 0], [0, 2]])
        yield mixed("MATRIX_SET_DIAG", matrix, row)
        yield mixed("SPARSE_TO_DENSE", [2, 0], [4], row, one)
    cache, update = data(rng, Q8, (4,), -1, 5), data(rng, Q8, (2,), -3, 5)
    yield case("DYNAMIC_UPDATE_SLICE", [cache, update, [1]], out(Q8, -5, 1), steps=0)


@family
def repeating(rng):
    yield from moved(rng, "TILE", (2, 1, 3), [[2, 3, 1]], kinds=(F32, Q8, QU8, I32, I64, bool))
    yield from moved(rng, "TILE", (2,), [wide([3])], kinds=(F32,))
    yield from moved(rng, "BROADCAST_TO", (3, 1), [[2, 3, 4]], kinds=(*STORED, bool))
    for dtype in (I32, I64):
        shapes = [fed(np.array(shape, dtype)) for shape in ([3, 1, 5], [4, 1])]
        yield case("BROADCAST_ARGS", shapes, out(dtype))


@family
def blocks(rng):
    kinds = (F32, Q8, QU8, I32, I64)
    for size in (2, 3):
        options = {"block_size": size}
        yield from moved(rng, "SPACE_TO_DEPTH", (2, 6, 12, 3), options=options, kinds=kinds)
        yield from moved(rng, "DEPTH_TO_SPACE", (2, 2, 3, 36), options=options, kinds=kinds)
    for block, margins, shape in (
        ([2, 3], [[1, 0], [2, 2]], (6, 5, 5, 3)),
        ([2], [[0, 1]], (2, 5, 3)),
    ):
        yield from moved(rng, "SPACE_TO_BATCH_ND", shape, [block, margins])
        yield from moved(rng, "BATCH_TO_SPACE_ND", shape, [block, margins])
