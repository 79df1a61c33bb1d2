from itertools import product

import numpy as np
from tflite_oracle import OPTIMIZED, Case

from tools.tflite_builder import Graph, Op, Scales, result

from .common import F32, I32, I64, Q8, Q16, QU8, REAL, case, data, family, like, out

AXES = [([1, 2], True), ([1, 2], False), ([-1], False), ([0, 3, -1], True), ([], False), (2, False)]


@family
def reductions(rng):
    # The kinds, and the output's range.
    table = {
        "MEAN": ((*REAL, I32, I64), (-3, 4)),
        "SUM": ((*REAL, I32, I64), (-20, 30)),
        "REDUCE_MAX": ((*REAL, I32, I64), (-4, 4)),
        "REDUCE_MIN": ((*REAL, I32, I64), (-4, 4)),
        "REDUCE_PROD": ((F32, I32, I64), (0, 1)),
        "REDUCE_ANY": ((bool,), (0, 1)),
        "REDUCE_ALL": ((bool,), (0, 1)),
    }
    for name, (kinds, image) in table.items():
        for kind, (axes, keep) in product(kinds, AXES):
            x = data(rng, kind, (2, 3, 4, 3))
            yield case(name, [x, axes], out(kind, *image), {"keep_dims": keep})


@family
def rankings(rng):
    codes = {I32: 2, I64: 4}
    for name, kind in product(("ARG_MAX", "ARG_MIN"), (F32, Q8, QU8, I32, bool)):
        for axis, index in ((0, I32), ([-1], I64), (1, I64)):
            x = data(rng, kind, (3, 9, 4))
            yield case(name, [x, axis], out(index), {"output_type": codes[index]})
    for kind, k, index in product((*REAL, I32, I64), (1, 4, 9), (I32, np.int16)):
        x = data(rng, kind, (2, 3, 9))
        yield case("TOPK_V2", [x, k], [like(x), result(index)], steps=0)


@family
def cumulative_sums(rng):
    flags = (False, True)
    for kind, axis, exclusive, reverse in product((F32, I32, I64), (0, -1), flags, flags):
        options = {"exclusive": exclusive, "reverse": reverse}
        yield case("CUMSUM", [data(rng, kind, (3, 2, 5)), axis], out(kind), options)


@family
def softmax(rng):
    outputs = {F32: None, Q8: Scales(2**-8, -128), QU8: Scales(2**-8), Q16: Scales(2**-15)}
    for kind, shape, beta in product(REAL, ((9,), (2, 3, 4, 17)), (1.0, 0.4)):
        # LiteRT's int16 kernel interpolates e^x and 1 / x in tables.
        steps = 8 if kind == Q16 else 1
        y = result(kind, outputs[kind])
        yield case("SOFTMAX", [data(rng, kind, shape)], y, {"beta": beta}, steps=steps)
    y = result(Q16, Scales(2**-16, -32768))
    yield case("SOFTMAX", [data(rng, Q8, (3, 9))], y, {"beta": 1.0}, steps=16)
    for kind, scales in {F32: None, Q8: Scales(2**-4, 127), QU8: Scales(2**-4, 255)}.items():
        yield case("LOG_SOFTMAX", [data(rng, kind, (2, 3, 17))], result(kind, scales))


@family
def normalizations(rng):
    for kind, scales in {F32: None, Q8: Scales(2**-7), QU8: Scales(2**-7, 128)}.items():
        options = {"fused_activation_function": 0}
        yield case("L2_NORMALIZATION", [data(rng, kind, (2, 3, 9))], result(kind, scales), options)
    yield case("L2_NORMALIZATION", [data(rng, F32, (2, 9), -1e-8, 1e-8)], out(F32), options)
    for radius, beta in ((0, 0.5), (2, 0.75), (20, 1.0)):
        options = {"radius": radius, "bias": 1.5, "alpha": 0.3, "beta": beta}
        x = data(rng, F32, (1, 2, 3, 9))
        # LiteRT's reference kernel, unlike its others, leaves out the window's last channel.
        yield case("LOCAL_RESPONSE_NORMALIZATION", [x], out(F32), options, kernels=OPTIMIZED)


@family
def spectra(rng):
    shapes = [((3, 1, 25), [1, 32]), ((2, 5, 9), [4, 8]), ((3, 6), [8, 16])]
    shapes += [((2, 3, 6), [1, 4]), ((1, 8000), [1, 8192])]
    for (shape, lengths), part in product(shapes, ("REAL", "IMAG", "COMPLEX_ABS")):
        spectrum, wider, flat = (result("COMPLEX64") for _ in range(3))
        ops = [
            Op("RFFT2D", [data(rng, F32, shape), lengths], [spectrum]),
            Op("EXPAND_DIMS", [spectrum, -1], [wider]),
            Op("RESHAPE", [wider, [-1, lengths[1] // 2 + 1]], [flat]),
            Op(part, [flat], [out(F32)]),
        ]
        yield Case([Graph(ops)])
