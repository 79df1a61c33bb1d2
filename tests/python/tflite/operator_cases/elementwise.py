from itertools import permutations, product

import numpy as np
from tflite_oracle import OPTIMIZED

from tools.tflite_builder import Scales, fed, result

from .common import (
    CLAMPS,
    F32,
    I32,
    I64,
    Q8,
    Q16,
    QU8,
    QUANTIZED,
    REAL,
    case,
    data,
    family,
    fixed,
    like,
    out,
)

BROADCASTS = [((2, 3, 5), (2, 3, 5)), ((1, 2, 3, 17), (17,)), ((), (4,)), ((2, 1, 3, 1), (4, 1, 5))]


@family
def arithmetic(rng):
    kinds = {"ADD": (*REAL, I32, I64), "SUB": (*REAL, I32, I64), "MUL": (*REAL, I32, I64)}
    for name, accepted in kinds.items():
        for kind, (shapes, activation) in product(accepted, zip(BROADCASTS, CLAMPS, strict=True)):
            inputs = [data(rng, kind, shapes[0]), data(rng, kind, shapes[1], -2, 3)]
            options = {"fused_activation_function": activation}
            if name != "MUL":
                options["pot_scale_int16"] = False
            yield case(name, inputs, out(kind, -7, 9), options)


@family
def division(rng):
    kinds = {"DIV": (F32, I32, QU8), "FLOOR_DIV": (F32, I32), "FLOOR_MOD": (F32, I32, I64)}
    for name, accepted in kinds.items():
        for kind, (a, b), sign in product(accepted, BROADCASTS[:2], (1, -1)):
            divisor = data(rng, kind, b, *sorted((sign, 5 * sign)))
            # LiteRT's uint8 kernel overflows a shift when the quotient is far below one step.
            dividend = data(rng, kind, a, 3 if kind == QU8 else -20, 20)
            yield case(name, [dividend, divisor], out(kind, -20, 20))


@family
def other_binary_operators(rng):
    for a, b in BROADCASTS:
        for name, kind in product(("MAXIMUM", "MINIMUM"), (*REAL, I32, I64)):
            yield case(name, [data(rng, kind, a), data(rng, kind, b)], out(kind))
        for kind in (F32, I32, Q8):
            inputs = [data(rng, kind, a), data(rng, kind, b, -1, 2)]
            yield case("SQUARED_DIFFERENCE", inputs, out(kind, 0, 36))
        for kind in (F32, I32):
            yield case("POW", [data(rng, kind, a, 1, 4), data(rng, kind, b, 0, 3)], out(kind))
        for name in ("LOGICAL_AND", "LOGICAL_OR"):
            yield case(name, [data(rng, bool, a), data(rng, bool, b)], out(bool))
    for kind in (F32, np.float64):
        yield case("ATAN2", [data(rng, kind, (3, 7)), data(rng, kind, (3, 7))], out(kind))
    for kind in (F32, I32):
        yield case("ADD_N", [data(rng, kind, (2, 5)) for _ in range(4)], out(kind))


@family
def bit_operators(rng):
    for dtype in (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32):
        limits = np.iinfo(dtype)
        a, b = (fed(rng.integers(limits.min, limits.max, (3, 9), dtype)) for _ in range(2))
        yield case("BITWISE_XOR", [a, b], result(dtype))
        yield case("RIGHT_SHIFT", [a, fed(rng.integers(0, 8, 9, dtype))], result(dtype))


@family
def stablehlo_operators(rng):
    for name, kind in product(("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"), (F32, I32)):
        inputs = [data(rng, kind, (2, 5)), data(rng, kind, (2, 5))]
        yield case("STABLEHLO_" + name, inputs, out(kind), kernels=OPTIMIZED)
    for name, kind in (("AND", bool), ("AND", I32), ("SHIFT_LEFT", I32)):
        inputs = [data(rng, kind, (2, 5), 0, 99), data(rng, kind, (2, 5), 0, 9)]
        yield case("STABLEHLO_" + name, inputs, out(kind), kernels=OPTIMIZED)


@family
def comparisons(rng):
    names = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    for name, kind in product(names, (F32, I32, I64, Q8, QU8)):
        a = data(rng, kind, (4, 9))
        yield case(name, [a, fed(a.values[1], a.scales)], out(bool))
    for name in names[:2]:
        yield case(name, [data(rng, bool, (4, 9)), data(rng, bool, (9,))], out(bool))


def every_value(rng, kind, low, high):
    """Enough values to meet nearly all those of an 8-bit type."""
    return data(rng, kind, (3, 301), low, high)


@family
def unary_operators(rng):
    # The kinds, the input's range and the output's.
    table = {
        "ABS": ((F32, Q8, Q16, I32), (-4, 3), (0, 4)),
        "CEIL": ((F32,), (-4, 4), (0, 1)),
        "COS": ((F32,), (-9, 9), (0, 1)),
        "EXP": ((F32, Q8), (-4, 2), (0, 7.5)),
        "FLOOR": ((F32,), (-4, 4), (0, 1)),
        "LOG": ((F32, Q8), (0.1, 9), (-2.5, 2.5)),
        "LOGICAL_NOT": ((bool,), (0, 1), (0, 1)),
        "NEG": ((F32, I32, I64), (-4, 4), (0, 1)),
        "ROUND": ((F32,), (-4, 4), (0, 1)),
        "RSQRT": ((F32, Q8), (0.1, 9), (0, 3.2)),
        "SIGN": ((F32, np.float64, I32), (-4, 4), (0, 1)),
        "SIN": ((F32,), (-9, 9), (0, 1)),
        "SQRT": ((F32, Q8), (0, 9), (0, 3)),
        "SQUARE": ((F32,), (-4, 4), (0, 1)),
    }
    for name, (kinds, domain, image) in table.items():
        for kind in kinds:
            yield case(name, [every_value(rng, kind, *domain)], out(kind, *image))
    yield case("ROUND", [fed([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])], out(F32))


@family
def activations(rng):
    table = {
        "ELU": ((F32, Q8), {}),
        "GELU": ((F32, Q8, QU8), {"approximate": False}),
        "HARD_SWISH": ((F32, Q8, QU8), {}),
        "LEAKY_RELU": (REAL, {"alpha": 0.3}),
        "RELU": (REAL, {}),
        "RELU6": (REAL, {}),
        "RELU_0_TO_1": ((F32, Q8, QU8), {}),
        "RELU_N1_TO_1": ((F32, Q8, QU8), {}),
    }
    for name, (kinds, options) in table.items():
        for kind in kinds:
            yield case(name, [every_value(rng, kind, -6, 8)], out(kind, -2, 8), options)
    yield case("GELU", [every_value(rng, F32, -6, 8)], out(F32), {"approximate": True})


@family
def sigmoids(rng):
    outputs = {
        "LOGISTIC": {F32: None, Q8: Scales(2**-8, -128), QU8: Scales(2**-8), Q16: Scales(2**-15)},
        "TANH": {F32: None, Q8: Scales(2**-7), QU8: Scales(2**-7, 128), Q16: Scales(2**-15)},
    }
    for name, kind in product(outputs, REAL):
        # LiteRT's int16 kernels interpolate in a table of 256 entries.
        steps = 8 if kind == Q16 else 1
        x = every_value(rng, kind, -6, 8)
        yield case(name, [x], result(kind, outputs[name][kind]), steps=steps)


@family
def prelu(rng):
    for kind, shape in product((F32, Q8, QU8), ((1, 1, 5), (5,), (2, 3, 4, 5))):
        slopes = fixed(data(rng, kind, shape, -1, 2))
        yield case("PRELU", [data(rng, kind, (2, 3, 4, 5)), slopes], out(kind, -8, 5))


@family
def selection(rng):
    for kind in (*REAL, I32, I64, bool):
        a, b = data(rng, kind, (3, 2, 3)), data(rng, kind, (3, 2, 3))
        for shape in ((3, 2, 3), (3,), ()):
            yield case("SELECT", [data(rng, bool, shape), a, b], like(a))
        yield case("SELECT_V2", [data(rng, bool, (3,)), a, data(rng, kind, (2, 1))], like(a))


@family
def bucketize(rng):
    for kind in (F32, np.float64, I32, I64):
        options = {"boundaries": [-2.0, 0.0, 0.5, 3.0]}
        yield case("BUCKETIZE", [data(rng, kind, (4, 9))], out(I32), options)


@family
def casts(rng):
    types = (F32, np.float16, np.float64, I32, I64, np.int8, np.uint8, np.int16, np.uint32, bool)
    for source, target in permutations(types, 2):
        values = (rng.uniform(0, 100, 12) * (rng.random(12) < 0.8)).astype(source)
        yield case("CAST", [fed(values)], result(target))
    yield case("CAST", [fed([-2.7, -0.5, 0.5, 2.7])], result(I32))
    yield case("CAST", [fed([-200, 300, 70000])], result(np.int8))
    for source, target, shape in ((F32, I32, (3,)), (I32, np.uint8, (3,)), (np.int16, I32, (3, 2))):
        yield case("BITCAST", [fed(rng.uniform(-999, 999, shape).astype(source))], result(target))


@family
def quantization(rng):
    for kind in QUANTIZED:
        yield case("QUANTIZE", [every_value(rng, F32, -5, 5)], out(kind, -3, 4))
        yield case("DEQUANTIZE", [every_value(rng, kind, -3, 4)], out(F32))
    for source, target in ((Q8, QU8), (QU8, Q8), (Q8, Q8), (QU8, QU8), (Q16, Q8), (Q8, Q16)):
        yield case("QUANTIZE", [every_value(rng, source, -5, 5)], out(target, -3, 4))
    per_axis = Scales([0.1, 0.02, 0.5], [3, -4, 0], axis=1)
    yield case("QUANTIZE", [data(rng, F32, (2, 3, 4))], result(Q8, per_axis, (2, 3, 4)))
    yield case("DEQUANTIZE", [fed(data(rng, Q8, (2, 3, 4)).values, per_axis)], out(F32))
    yield case("DEQUANTIZE", [data(rng, np.float16, (2, 9))], out(F32))
    for bits in (4, 8, 16):
        options = {"min": -1.3, "max": 2.9, "num_bits": bits}
        yield case("FAKE_QUANT", [data(rng, F32, (2, 19))], out(F32), options)
