"""Random numbers, and dropout."""

import math
from functools import partial

import numpy as np

from bench.operators.entry import Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import tflite
from tools.tflite_builder import fed, result

SHAPES = (1, 64), (1, 192, 512)
# The batch, the classes and the samples.
CHOICES = (1, 10, 1), (1, 32000, 1), (64, 1000, 1), (8, 500, 2000)
# ONNX Runtime has no kernels for the later versions of these operators.
random = partial(onnx, opset=17, tolerance=math.inf)


def onnx_entries() -> Entries:
    for shape in SHAPES:
        x, size = noise(shape, low=0, high=1), "x".join(map(str, shape))
        for name in "RandomUniform", "RandomNormal":
            yield random(name, shape=shape, note=size)
            yield random(f"{name}Like", x)
        yield random("RandomNormalLike", x, scale=0.7, seed=1.0, note="seeded")
        yield random("RandomUniformLike", x.astype(np.float64))
        yield random("Bernoulli", x)
        yield onnx("Dropout", x)
        yield onnx("Dropout", x, outputs=2, note="with its mask")
        training = Stored(np.float32(0.1)), Stored(True)
        yield random("Dropout", x, *training, outputs=2, note="in training")
    for batch, classes, count in CHOICES:
        x = noise((batch, classes))
        yield random("Multinomial", x, sample_size=count, note=f"to {count}")


def tflite_entries() -> Entries:
    for shape in SHAPES:
        size = "x".join(map(str, shape))
        for name in "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL":
            y = [result(np.float32)]
            yield tflite(name, list(shape), outputs=y, note=size, tolerance=math.inf, seed=0)
        for algorithm, note in (1, "Philox"), (2, "Threefry"):
            outputs = [result(np.uint64, shape=(2,)), result(np.uint32, shape=shape)]
            yield tflite(
                "STABLEHLO_RNG_BIT_GENERATOR",
                fed(np.array([7, 9], np.uint64)),
                outputs=outputs,
                note=f"{note} to {size}",
                algorithm=algorithm,
            )
    for batch, classes, count in CHOICES:
        x, y = fed(noise((batch, classes))), [result(np.int64)]
        yield tflite(
            "MULTINOMIAL", x, count, outputs=y, note=f"to {count}", tolerance=math.inf, seed=0
        )


def entries() -> Entries:
    yield from onnx_entries()
    yield from tflite_entries()
