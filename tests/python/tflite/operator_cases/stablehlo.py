import numpy as np
from tflite_oracle import OPTIMIZED, Case

from tools.tflite_builder import Graph, Op, combiner, fed, result

from .common import F32, I32, I64, Q8, case, data, family, like
from .control_flow import binary_graph


def windows(x, initial, body, sizes, strides=None, padding=None, dilations=None, steps=None):
    ones = [1] * len(sizes)
    options = {
        "window_dimensions": sizes,
        "window_strides": strides or ones,
        "base_dilations": steps or ones,
        "window_dilations": dilations or ones,
        "padding": padding or [0, 0] * len(sizes),
        "body_subgraph_index": 1,
    }
    start = np.asarray(initial, x.values.dtype)
    op = Op("STABLEHLO_REDUCE_WINDOW", [x, start], [like(x)], options)
    return Case([Graph([op]), combiner(body, x.type)], steps=0, kernels=OPTIMIZED)


@family
def stablehlo_windows(rng):
    image, same = data(rng, F32, (2, 9, 10, 3)), [0, 0, 1, 1, 1, 1, 0, 0]
    for body, initial in ("ADD", 0), ("ADD", 1.5), ("MAXIMUM", -np.inf), ("MAXIMUM", 3):
        yield windows(image, initial, body, [1, 3, 3, 1], [1, 2, 2, 1], same)
        yield windows(image, initial, body, [1, 1, 2, 2], [1, 1, 2, 1])
        yield windows(image, initial, body, [1, 2, 2, 1], padding=[0, 0, 3, 0, -1, 2, 0, 0])
        yield windows(image, initial, body, [1, 2, 3, 1], dilations=[1, 3, 2, 1], padding=same)
        yield windows(image, initial, body, [2, 3, 5, 1], [1, 3, 2, 2])
    # A running sum, as JAX writes it.
    yield windows(data(rng, F32, (3, 45)), 0, "ADD", [1, 45], padding=[0, 0, 44, 0])
    yield windows(image, 0, "ADD", [1, 10, 1, 1])
    for kind in F32, I32, I64:
        x = data(rng, kind, (7, 8), -2, 2)
        for body, initial in ("MUL", 1), ("MINIMUM", 1), ("ADD", -2):
            yield windows(x, initial, body, [3, 2], [2, 1], [1, -2, 0, 3], [2, 1], [2, 3])
            yield windows(x, initial, body, [7, 4], [1, 4])
    yield windows(data(rng, Q8, (5, 6)), -128, "MAXIMUM", [2, 3], padding=[1, 0, 1, 1])
    for body, initial in ("LOGICAL_AND", True), ("LOGICAL_OR", False):
        yield windows(data(rng, bool, (5, 6)), initial, body, [2, 2], padding=[0, 1, 1, 0])


@family
def plain_windows(rng):
    for function, kind in enumerate((F32, I32, I64, F32, bool, bool), 1):
        x = data(rng, kind, (6, 7, 2))
        initial = np.asarray(function != 6, x.values.dtype)
        for lists in ([2, 2, 1], [2, 1, 1], [1, 1, 1]), ([1, 3, 2], [3, 2, 1], [1, 2, 1]):
            inputs = [x, initial, *(np.array(each, I64) for each in lists)]
            options = {"reduce_function": function}
            yield case("REDUCE_WINDOW", inputs, like(x), options, kernels=OPTIMIZED)


@family
def stablehlo_pads(rng):
    for kind in F32, I64, Q8, bool:
        x = data(rng, kind, (3, 4))
        for low, high, interior in (
            ([1, 0], [2, 3], [0, 0]),
            ([0, 1], [1, 0], [2, 1]),
            ([-1, 2], [1, -3], [1, 2]),
            ([-2, 0], [0, -1], [0, 0]),
        ):
            options = {
                "edge_padding_low": low,
                "edge_padding_high": high,
                "interior_padding": interior,
            }
            inputs = [x, np.asarray(1, x.values.dtype)]
            yield case("STABLEHLO_PAD", inputs, like(x), options, steps=0, kernels=OPTIMIZED)


@family
def stablehlo_gathers(rng):
    for kind, index_type in (F32, I32), (I32, I64):
        x = data(rng, kind, (5, 4, 6))
        # The indices' shape, the axis of their coordinates, what those address, and the slices.
        for shape, vector, addressed, sizes, collapsed, offsets in (
            ((7, 1), 1, [0], [1, 4, 6], [0], [1, 2]),
            ((2, 3, 1), 2, [1], [5, 1, 6], [1], [0, 3]),
            ((3, 2), 1, [2, 0], [2, 3, 4], [], [1, 2, 3]),
            ((3, 2, 4), 0, [0, 1, 2], [1, 1, 1], [0, 1, 2], []),
            ((2, 2, 3), 1, [1, 2], [3, 2, 1], [2], [0, 2]),
            ((4, 1), 1, [2], [1, 2, 6], [0], [0, 1]),
        ):
            options = {
                "offset_dims": offsets,
                "collapsed_slice_dims": collapsed,
                "start_index_map": addressed,
                "index_vector_dim": vector,
                "slice_sizes": sizes,
            }
            corners = fed(rng.integers(0, 8, shape).astype(index_type))
            # LiteRT checks the stored rank.
            y = result(kind, shape=(1,) * (len(shape) - 1 + len(offsets)))
            yield case("STABLEHLO_GATHER", [x, corners], y, options, kernels=OPTIMIZED)


def scatter(x, corners, updates, body, windows, inserted, addressed, vector):
    options = {
        "update_window_dims": windows,
        "inserted_window_dims": inserted,
        "scatter_dims_to_operand_dims": addressed,
        "index_vector_dim": vector,
        "update_computation_subgraph_index": 1,
    }
    op = Op("STABLEHLO_SCATTER", [x, fed(corners), updates], [like(x)], options)
    return Case([Graph([op]), combiner(body and f"STABLEHLO_{body}", x.type)], kernels=OPTIMIZED)


@family
def stablehlo_scatters(rng):
    for body in None, "ADD", "MULTIPLY", "MAXIMUM", "MINIMUM":
        for kind, index_type in (F32, I32), (I32, I64):
            x = data(rng, kind, (5, 4, 3))
            # Some corners repeat, and some blocks lie outside, wholly or in part.
            for corners, updates, *axes in (
                ([[3], [9], [0], [3], [-1]], (5, 4, 3), [1, 2], [0], [0], 1),
                ([[7], [5]], (2, 4, 3), [1, 2], [0], [0], 1),
                ([[2], [0], [4]], (5, 3, 3), [0, 2], [1], [1], 1),
                ([[2, 0], [-1, 4]], (2, 2, 3, 2), [1, 2, 3], [], [2, 0], 1),
                ([[4, 0], [1, 3], [2, 2]], (2,), [], [0, 1, 2], [0, 1, 2], 0),
                ([1, 2], (2, 3), [0, 1], [0], [0, 1], 0),
            ):
                corners = np.array(corners, index_type)
                yield scatter(x, corners, data(rng, kind, updates), body, *axes)


@family
def stablehlo_cases(rng):
    a, b = data(rng, F32, (2, 3)), data(rng, F32, (2, 3))
    branches = [binary_graph(name, a, b) for name in ("ADD", "MUL", "MAXIMUM")]
    for index in -1, 0, 1, 2, 3, 4:
        options = {"branch_subgraph_indices": [2, 1, 3, 1]}
        op = Op("STABLEHLO_CASE", [fed(index), a, b], [result(F32, shape=(2, 3))], options)
        yield Case([Graph([op]), *branches], kernels=OPTIMIZED)
