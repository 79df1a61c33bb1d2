"""Weights and biases for entries of convolutions and matrix products."""

import numpy as np
import numpy.typing as npt

from bench.operators.entry import Array, codes, noise
from bench.operators.onnx_entry import Input, Stored
from tools.tflite_builder import Scales, Tensor, constant, result

INPUT_SCALE = 2 / 128


def float_weights(shape: tuple[int, ...], depth: int, dtype: npt.DTypeLike = np.float32) -> Array:
    """A sum of `depth` products with them is about as large as its inputs."""
    return noise(shape, dtype, -(depth**-0.5), depth**-0.5, seed=1)


def weight_scale(depth: int) -> float:
    return float(depth**-0.5 / 128)


def tflite_filter(
    x: Tensor, shape: tuple[int, ...], depth: int, axis: int = 0, hybrid: bool = False
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The weights, bias and outputs that a converter gives a layer whose input is `x`."""
    channels = shape[axis]
    outputs = [result(x.type, x.scales)]
    scales = np.full(channels, weight_scale(depth))
    weights = constant(codes(shape, np.int8, 1), Scales(scales, 0, axis))
    if x.scales is None:
        floats = constant(float_weights(shape, depth))
        return weights if hybrid else floats, constant(noise((channels,))), outputs
    if x.type == "UINT8":
        scales = scales[0]
        weights = constant(codes(shape, np.uint8, 1), Scales(scales, 125))
    bias = noise((channels,), np.int64 if x.type == "INT16" else np.int32, -999, 999)
    return weights, constant(bias, Scales(scales * x.scales.scale)), outputs


def quantization(scale: float, zero_point: np.generic) -> list[Input]:
    """The two inputs that follow a tensor of an ONNX QLinear operator."""
    return [Stored(np.float32(scale)), Stored(zero_point)]
