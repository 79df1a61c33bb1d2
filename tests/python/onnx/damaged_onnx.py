"""Files with a byte changed, and the feeds that the whole ones took."""

import ml_dtypes
import test_onnx_compressed as compressed
import test_onnx_generation as generation
from damage import places_outside
from onnx_models import floats, ints, model, node

EDGES = [0, 1, 2, 3, 9, 127, 255]


def mutants(rng, proto, count):
    data = proto.SerializeToString()
    places = places_outside(data, [each.raw_data for each in proto.graph.initializer])
    for at in rng.choice(places, count):
        yield data[:at] + bytes([rng.choice(EDGES)]) + data[at + 1 :]


def image_layers():
    nodes = [
        node("Conv", ["x", "w"], ["a"], pads=[1, 1, 1, 1], strides=[2, 1]),
        node("MaxPool", ["a"], ["b", "at"], kernel_shape=[2, 2]),
        node("Resize", ["b", "", "", "sizes"], ["c"], mode="cubic"),
        node("Einsum", ["c", "c"], ["y"], equation="abcd,...d->ab"),
    ]
    constants = {"w": floats(1, 1, 2, 2), "sizes": ints(1, 1, 3, 5)}
    feed = {"x": floats(1, 1, 4, 4)}
    return model(nodes, feed, ["y", "at"], constants), feed


def matmul_nbits():
    extra = {"z": compressed.packed(compressed.WIDTH, 4), "b": floats(compressed.WIDTH)}
    return compressed.nbits(extra=extra, accuracy_level=4), {"x": compressed.X}


def blocked_dequantization():
    shape = compressed.DEPTH, compressed.WIDTH
    weights, constants = compressed.dequantized(ml_dtypes.int4, shape, 0, 32)
    nodes = [weights, node("MatMul", ["x", "w"], ["y"])]
    return compressed.build(nodes, compressed.FREE, constants), {"x": compressed.X}


def blocked_lookup():
    rows = compressed.WIDTH
    constants = {"q": compressed.packed(rows, 128), "s": compressed.scales(rows, 16)}
    constants["z"] = compressed.packed(rows, 8)
    return compressed.lookup(constants, bits=4), {"i": ints([8, -9, 3])}


def decoder():
    past = floats(1, generation.HEADS, 2, generation.DEPTH)
    feed = generation.feed(2, 1) | dict.fromkeys(generation.PAST, past)
    return generation.decoder(generation.ATTENTIONS["grouped"]), feed


# Each gives a model and its feed.
WHOLES = [image_layers, matmul_nbits, blocked_dequantization, blocked_lookup, decoder]
