"""Operators that ONNX Runtime had in its own domain before ONNX had them."""

import numpy as np

from bench.operators.entry import Entries, noise
from bench.operators.onnx_entry import Stored, onnx


def entries() -> Entries:
    for side in 8, 384:
        x = noise((side, side))
        yield onnx("com.microsoft.ExpandDims", x, Stored(np.int32(1)))
        yield onnx("com.microsoft.GatherND", x, noise((side, 1), np.int32, 0, side))
        yield onnx("com.microsoft.Range", np.array(0), np.array(side * side), note=f"to {side**2}")
        yield onnx("com.microsoft.TransposeMatMul", x, noise(x.shape, seed=1), transA=1)
        yield onnx("com.microsoft.Trilu", x, upper=0)
