"""Matrix products, and the forms in which a file stores weights."""

from dataclasses import replace
from itertools import product

import numpy as np
from tflite_oracle import Case

from tools.tflite_builder import Graph, Op, Scales, constant, result, sparse

from .common import (
    CLAMPS,
    F32,
    HYBRID,
    I32,
    Q8,
    Q16,
    REAL,
    SAME,
    bias_for,
    case,
    data,
    family,
    like,
    out,
    symmetric,
    weights_for,
)
from .images import product_steps, window_options


@family
def fully_connected(rng):
    shapes = [((3, 12), False), ((2, 3, 12), True), ((2, 3, 12), False), ((2, 2, 3, 2), False)]
    for kind, axis in product(REAL, (None, 0)):
        for (shape, keep), activation in zip(shapes, CLAMPS, strict=True):
            x, w = data(rng, kind, shape, -1, 1.5), weights_for(rng, kind, (7, 12), axis)
            options = {"keep_num_dims": keep, "fused_activation_function": activation}
            for bias in ([bias_for(rng, x, w, 7)], [None], []):
                inputs = [x, w, *bias]
                yield case("FULLY_CONNECTED", inputs, out(kind), options, steps=product_steps(kind))


@family
def hybrid_products(rng):
    x = data(rng, F32, (3, 16))
    for axis, asymmetric in product((None, 0), (False, True)):
        w = symmetric(rng, (7, 16), axis)
        options = {"asymmetric_quantize_inputs": asymmetric}
        yield case("FULLY_CONNECTED", [x, w, bias_for(rng, x, w, 7)], out(F32), options, **HYBRID)
    mislabelled = replace(symmetric(rng, (7, 16)), type="UINT8")
    yield case(
        "FULLY_CONNECTED", [x, mislabelled, None], out(F32), {"keep_num_dims": False}, **HYBRID
    )
    yield case("BATCH_MATMUL", [x, symmetric(rng, (16, 5))], out(F32), {"adj_x": False}, **HYBRID)


@family
def batch_matmul(rng):
    batches = [((), ()), ((2, 3), (2, 3)), ((2, 1), (3,)), ((3,), ())]
    for kind, (adj_x, adj_y) in product((F32, Q8, Q16), product((False, True), repeat=2)):
        for batch_a, batch_b in batches:
            a = data(rng, kind, batch_a + ((5, 4) if adj_x else (4, 5)), -1, 1.5)
            b = data(rng, kind, batch_b + ((6, 5) if adj_y else (5, 6)), -1, 0.7)
            options = {"adj_x": adj_x, "adj_y": adj_y}
            yield case("BATCH_MATMUL", [a, b], out(kind), options, steps=product_steps(kind))
    a, b = data(rng, Q8, (2, 4, 5)), symmetric(rng, (2, 6, 5))
    sums = result(I32, Scales(F32(a.scales.scale) * F32(b.scales.scale)))
    yield case("BATCH_MATMUL", [a, b], sums, {"adj_y": True}, steps=0)


def packed(rng, shape, bits, axis=None):
    """Random signed weights of fewer than eight bits."""
    count = -(-int(np.prod(shape)) * bits // 8)
    scales = symmetric(rng, shape, axis, magnitude=2 ** (8 - bits)).scales
    stored = constant(rng.integers(0, 256, count, np.uint8), scales)
    return replace(stored, type=f"INT{bits}", shape=shape)


@family
def weights_of_few_bits(rng):
    options = window_options(SAME, (1, 1), CLAMPS[0], (1, 1))
    x = data(rng, Q8, (1, 4, 4, 5), -1, 1)
    for name, shape, axis in (("CONV_2D", (5, 3, 3, 5), 0), ("DEPTHWISE_CONV_2D", (1, 3, 3, 5), 3)):
        w = packed(rng, shape, 4, axis)
        yield case(name, [x, w, bias_for(rng, x, w, 5)], out(Q8, -8, 8), options)
    for bits in (4, 2):
        x, w = data(rng, Q8, (3, 12), -1, 1), packed(rng, (7, 12), bits, 0)
        inputs = [x, w, bias_for(rng, x, w, 7)]
        yield case("FULLY_CONNECTED", inputs, out(Q8), {"keep_num_dims": False})
        yield case("DEQUANTIZE", [packed(rng, (3, 5), bits)], out(F32))


def mostly_zero(rng, dtype, shape):
    return constant((rng.integers(-99, 99, shape) * (rng.random(shape) < 0.15)).astype(dtype))


@family
def sparse_weights(rng):
    layouts = [
        ((6, 8), [0, 1], {1}, {}, 8),
        ((6, 8), [1, 0], {0, 1}, {}, 16),
        ((6, 8), [0, 1, 2], {1}, {1: 4}, 32),
        ((6, 8), [0, 1, 2, 3], {1}, {0: 2, 1: 2}, 8),
        ((4, 1, 3, 8), [0, 1, 2, 3, 4], {3}, {0: 2}, 16),
    ]
    for dtype, (shape, *layout) in product((F32, np.float16, np.int8), layouts):
        weights = sparse(mostly_zero(rng, dtype, shape), *layout)
        yield case("DENSIFY", [weights], like(weights))
    weights = sparse(mostly_zero(rng, F32, (6, 8)), *layouts[0][1:])
    inputs = [data(rng, F32, (3, 8)), weights, None]
    yield case("FULLY_CONNECTED", inputs, out(F32), {"keep_num_dims": False})


@family
def float16_weights(rng):
    stored, weights = constant(rng.uniform(-1, 1, (7, 12)).astype(np.float16)), out(F32)
    inputs = [data(rng, F32, (3, 12)), weights, None]
    dense = Op("FULLY_CONNECTED", inputs, [out(F32)], {"keep_num_dims": False})
    yield Case([Graph([Op("DEQUANTIZE", [stored], [weights]), dense])])


@family
def embedding_lookup(rng):
    rows = data(rng, I32, (5,), 0, 8)
    tables = [
        weights_for(rng, F32, (9, 2, 4)),
        symmetric(rng, (9, 2, 4)),
        symmetric(rng, (9, 4), 0),
    ]
    for stored in (*tables, packed(rng, (9, 4), 4, 0)):
        yield case("EMBEDDING_LOOKUP", [rows, stored], out(F32))
    yield case("EMBEDDING_LOOKUP", [rows, tables[1]], like(tables[1]), steps=0)
