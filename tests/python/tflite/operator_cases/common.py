from dataclasses import replace

import numpy as np
from tflite_oracle import Case

from tools.tflite_builder import Graph, Op, Scales, Tensor, constant, fed, result

F32, I32, I64 = np.float32, np.int32, np.int64
# Kinds of data: the types above, bool, and these quantised ones.
Q8, QU8, Q16 = np.int8, np.uint8, np.int16
QUANTIZED = (Q8, QU8, Q16)
REAL = (F32, *QUANTIZED)
STORED = (*REAL, I32, I64)

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
CLAMPS = (NONE, RELU, RELU_N1_TO_1, RELU6)

FAMILIES = []


def family(generator):
    FAMILIES.append(generator)
    return generator


def scales_for(kind, low, high):
    """As a converter would choose them: int16 is symmetric."""
    if kind not in QUANTIZED:
        return None
    if kind == Q16:
        return Scales(max(-low, high) / 32767)
    low, high = min(low, 0), max(high, 0)
    scale = (high - low) / 255
    return Scales(scale, np.iinfo(kind).min + round(-low / scale))


def data(rng, kind, shape, low=-4, high=4):
    """A fed tensor whose real values lie from `low` to `high`."""
    if kind is bool:
        return fed(np.asarray(rng.random(shape) < 0.5))
    scales = scales_for(kind, low, high)
    values = rng.uniform(low, high, shape)
    if scales:
        limits = np.iinfo(kind)
        values = np.clip(values / scales.scale + scales.zero_point, limits.min, limits.max)
    return fed(np.asarray(values if np.dtype(kind).kind == "f" else np.rint(values), kind), scales)


def fixed(tensor):
    return replace(tensor, role="constant")


def out(kind, low=-4, high=4):
    return result(kind, scales_for(kind, low, high))


def like(tensor):
    return result(tensor.type, tensor.scales)


def case(name, inputs, outputs, options=None, intermediates=(), **tolerance):
    outputs = [outputs] if isinstance(outputs, Tensor) else outputs
    op = Op(name, inputs, outputs, options or {}, list(intermediates))
    return Case([Graph([op])], **tolerance)


def symmetric(rng, shape, axis=None, kind=Q8, magnitude=1.0):
    """Constant weights with zero point 0, and a scale for each index along `axis`."""
    limit = np.iinfo(kind).max
    count = 1 if axis is None else shape[axis]
    scales = Scales(rng.uniform(0.4, 1, count) * magnitude / limit, axis=axis or 0)
    return constant(rng.integers(-limit, limit + 1, shape).astype(kind), scales)


def weights_for(rng, kind, shape, axis=None):
    if kind in (F32, QU8):
        return fixed(data(rng, kind, shape, -0.9, 1))
    return symmetric(rng, shape, axis)


def bias_for(rng, x, weights, count):
    values = rng.uniform(-1, 1, count)
    if not x.scales:
        return constant(values.astype(F32))
    scale = F32(x.scales.scale) * np.asarray(weights.scales.scale, F32)
    return constant(
        np.rint(values / scale).astype(I64 if x.type == "INT16" else I32), Scales(scale)
    )


# LiteRT quantises the data of a hybrid operator to 8 bits on the fly; Lamina keeps them as floats.
HYBRID = {"relative": 0.02}
