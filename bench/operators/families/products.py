"""Matrix products."""

import numpy as np

from bench.operators.entry import Entries, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite


def entries() -> Entries:
    for rows, depth, columns in (1, 64, 10), (128, 384, 1536):
        weights = noise((depth, columns), seed=1)
        yield onnx("MatMul", noise((rows, depth)), Stored(weights), note=f"to {columns}")
        x = activations((rows, depth), np.float32)
        yield tflite("FULLY_CONNECTED", x, weights.T.copy(), None, note=f"to {columns}")
