from dataclasses import replace

from tools.tflite_builder import Scales, constant, result

from .common import (
    F32,
    I32,
    I64,
    NONE,
    Q16,
    QU8,
    RELU,
    bias_for,
    case,
    data,
    family,
    like,
    out,
    weights_for,
)

IDLE = Scales(0.5, 3)


@family
def wide_integers_with_scales(rng):
    for kind in I32, I64:
        x, other = replace(data(rng, kind, (2, 3), -90, 90), scales=IDLE), data(rng, kind, (3,))
        for name in "ADD", "SUB", "MUL", "MAXIMUM":
            yield case(name, [x, other], result(kind), steps=0)
            yield case(name, [other, x], like(x), steps=0)
        yield case("LESS", [x, other], result(bool))
        yield case("CAST", [x], result(F32))
        yield case("SUM", [x, constant([1], IDLE)], like(x), {"keep_dims": False}, steps=0)
        yield case("CONCATENATION", [x, x], like(x), {"axis": 1}, steps=0)
    yield case("GATHER", [data(rng, F32, (4, 3)), constant([2, 0], IDLE)], out(F32), {"axis": 0})


@family
def products_of_another_width(rng):
    x, weights = data(rng, QU8, (3, 16)), weights_for(rng, QU8, (5, 16))
    for activation in NONE, RELU:
        inputs = [x, weights, bias_for(rng, x, weights, 5)]
        options = {"fused_activation_function": activation}
        yield case("FULLY_CONNECTED", inputs, out(Q16, -8, 8), options)
