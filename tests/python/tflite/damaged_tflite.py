"""Files with a few bytes changed, and the feeds that the whole ones took."""

import struct

import numpy as np
import test_tflite_compressed as compressed
from ai_edge_litert import schema_py_generated as schema
from damage import places_outside
from operator_cases import FAMILIES

from tools.tflite_builder import Op, Scales, fed, result, serialize

EDGES = [0, 1, 2, 3, 9, -1, -2, 2**16, 2**31 - 1, -(2**31)]


def mutants(rng, data, count):
    """A few bytes, or aligned words, replaced by values that tend to be edge cases."""
    model = schema.Model.GetRootAs(data)
    buffers = map(model.Buffers, range(model.BuffersLength()))
    weights = [each.DataAsNumpy().tobytes() for each in buffers if each.DataLength()]
    places = places_outside(data, weights)[8:-3]
    for _ in range(count):
        changed = bytearray(data)
        for at in rng.choice(places, rng.integers(1, 4)):
            if rng.random() < 0.5:
                changed[at] = rng.integers(256)
            else:
                struct.pack_into("<i", changed, at // 4 * 4, rng.choice(EDGES))
        yield bytes(changed)


def operators(rng, cases, count):
    """`count` mutants each of some of every family's cases."""
    for family in FAMILIES:
        offered = list(family(rng))
        for index in rng.integers(len(offered), size=cases):
            graphs = offered[index].graphs
            feeds = [x.values for x in graphs[0].inputs]
            yield from ((data, feeds) for data in mutants(rng, serialize(*graphs), count))


def compressed_weights(rng, count):
    """Large enough to stay in 4 or 8 bits, with a scale for each block or each row."""
    rows = np.int32([5, 263, 0])
    lookup = Op("EMBEDDING_LOOKUP", [fed(rows), compressed.weights(4)], [result(np.float32)])
    wholes = [
        (compressed.with_blocks(compressed.blockwise_dense()), compressed.X),
        (compressed.with_blocks(lookup), rows),
    ]
    for bits in (4, 8):
        dense = compressed.blockwise_dense()
        dense.inputs[1] = compressed.weights(bits, Scales(np.float32(compressed.SCALES[:, 0])))
        wholes.append((compressed.file_of(dense), compressed.X))
    for whole, feed in wholes:
        yield from ((data, [feed]) for data in mutants(rng, whole, count))
