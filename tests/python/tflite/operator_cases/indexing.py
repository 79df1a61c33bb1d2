from itertools import product

import numpy as np
from tflite_oracle import Case

from tools.tflite_builder import Graph, Op, fed, result

from .common import F32, I32, I64, Q8, QU8, REAL, STORED, case, data, family, fixed, like, out


def indices(rng, shape, limit, dtype=I32):
    return fed(np.asarray(rng.integers(0, limit, shape), dtype))


@family
def gathering(rng):
    picks = [
        ((), 0, 0, I32),
        ((2, 5), -1, 0, I64),
        ((3, 2), 2, 1, np.int16),
        ((3, 4, 2), 2, -1, I32),
    ]
    for kind in (*STORED, bool):
        x = data(rng, kind, (3, 4, 5))
        for shape, axis, batch, dtype in picks:
            options = {"axis": axis, "batch_dims": batch}
            yield case("GATHER", [x, indices(rng, shape, 3, dtype)], like(x), options, steps=0)
        for shape, dtype in (((4, 1), I32), ((2, 2, 2), I64), ((3,), np.int16)):
            yield case("GATHER_ND", [x, indices(rng, shape, 3, dtype)], like(x), steps=0)


@family
def scattering(rng):
    for kind in (F32, I32, I64):
        inputs = [indices(rng, (2, 5, 2), 3), data(rng, kind, (2, 5, 4)), [3, 3, 4]]
        yield case("SCATTER_ND", inputs, out(kind))
        places = [(2, [5], ()), ([0, 3], [5], ()), ([[0, 1], [2, 0], [2, 3]], [3, 4], (3,))]
        for at, shape, values in places:
            inputs = [fed(at), shape, data(rng, kind, values), data(rng, kind, ())]
            yield case("SPARSE_TO_DENSE", inputs, out(kind), {"validate_indices": True})


@family
def segments(rng):
    for kind in (F32, I32):
        x = data(rng, kind, (6, 2, 3))
        yield case("SEGMENT_SUM", [x, [0, 0, 1, 2, 2, 2]], out(kind))
        ids = ([3, 0, -1, 3, 0, 1], rng.integers(-2, 4, (6, 2)).tolist())
        for name, members in product(("SUM", "PROD", "MAX", "MIN"), ids):
            # An empty segment's extreme is the largest float, so these two must match exactly.
            exact = {"relative": 0} if name in ("MAX", "MIN") else {}
            yield case("UNSORTED_SEGMENT_" + name, [x, fed(members), 5], out(kind), **exact)


@family
def dynamic_update_slice(rng):
    updates = [
        ((2, 2, 3), [1, 3, 1]),
        ((4, 1, 6), [0, 9, 2]),
        ((1, 5, 6), [-3, 0, 0]),
        ((4, 5, 6), [1, 1, 1]),
    ]
    for kind, (shape, start) in product((F32, Q8, I32, I64, bool), updates):
        x = data(rng, kind, (4, 5, 6))
        yield case(
            "DYNAMIC_UPDATE_SLICE", [x, data(rng, kind, shape), fed(start)], like(x), steps=0
        )


@family
def diagonals(rng):
    for kind in (F32, I32, I64):
        yield case("MATRIX_DIAG", [data(rng, kind, (2, 3))], out(kind))
        for shape in ((2, 3, 3), (2, 3, 5), (2, 4, 3)):
            inputs = [data(rng, kind, shape), data(rng, kind, (2, 3))]
            yield case("MATRIX_SET_DIAG", inputs, out(kind))


@family
def reverse_sequence(rng):
    for kind, (time, batch), dtype in product((F32, QU8, I32), ((1, 0), (0, 2)), (I32, I64)):
        x, lengths = data(rng, kind, (4, 4, 4)), fed(np.array([3, 0, 4, 1], dtype))
        options = {"seq_dim": time, "batch_dim": batch}
        yield case("REVERSE_SEQUENCE", [x, lengths], like(x), options, steps=0)


@family
def one_hot(rng):
    for kind, axis in product((F32, I32, bool), (-1, 0, 1)):
        on, off = (fed(np.asarray(value, kind)) for value in (3, 0))
        yield case(
            "ONE_HOT", [data(rng, I32, (2, 5), -1, 4), 4, on, off], out(kind), {"axis": axis}
        )


@family
def shapes_that_depend_on_data(rng):
    for kind, shape in product((bool, F32, I32), ((9,), (3, 2, 4))):
        yield case("WHERE", [data(rng, kind, shape, -1, 1)], out(I64))
    yield case("WHERE", [fed([False, False])], out(I64))
    for kind, (index, code) in product((*REAL, I32, I64), ((I32, 2), (I64, 4))):
        x = data(rng, kind, (5,))
        x = fed(rng.choice(x.values, 12), x.scales)
        yield case("UNIQUE", [x], [like(x), out(index)], {"idx_out_type": code}, steps=0)


@family
def generators(rng):
    for kind in (*STORED[:2], I32, I64, bool):
        value = data(rng, kind, ())
        yield case("FILL", [[2, 3], value], like(value), steps=0)
    for kind in (F32, I32, I64):
        yield case("ZEROS_LIKE", [data(rng, kind, (2, 3))], out(kind))
    for bounds in ((1, 10, 3), (5, -3, -2), (4, 4, 1), (0.0, 0.9, 0.3), (1.0, -0.2, -0.1)):
        start = fed(bounds[0])
        yield case("RANGE", [fixed(start), *bounds[1:]], like(start))
    for shape in ((), (2, 0, 3)):
        x = data(rng, F32, shape)
        yield case("RANK", [x], out(I32))
        for kind, code in ((I32, 2), (I64, 4)):
            yield case("SHAPE", [x], out(kind), {"out_type": code})


@family
def computed_shapes(rng):
    """A flatten, as Keras writes it."""
    x, shape, batch, target = data(rng, F32, (2, 3, 4)), out(I32), out(I32), out(I32)
    flat = result(F32)
    ops = [
        Op("SHAPE", [x], [shape], {"out_type": 2}),
        Op("STRIDED_SLICE", [shape, [0], [1], [1]], [batch], {"shrink_axis_mask": 1}),
        Op("PACK", [batch, -1], [target], {"values_count": 2}),
        Op("RESHAPE", [x, target], [flat]),
        Op("SOFTMAX", [flat], [out(F32)], {"beta": 1.0}),
    ]
    yield Case([Graph(ops)])
