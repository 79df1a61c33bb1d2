"""An entry of the sweep, and the data that entries are made of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Entry:
    """A model of one operator. `write` makes its file, which only entries that run need.

    `tolerance` is a share of the peer's largest output. Quantised outputs may also be `steps`
    apart. An entry whose outputs are random has an infinite tolerance.
    """

    format: Literal["onnx", "tflite"]
    operator: str
    form: str
    write: Callable[[], bytes]
    inputs: list[Array]
    tolerance: float
    steps: int

    @property
    def name(self) -> str:
        return f"{self.format} {self.operator} {self.form}"


Entries = Iterator[Entry]


def describe(arrays: list[Array], note: str) -> str:
    """Such as "float32 1x64x56x56, 64 stride 2"."""
    shapes = ", ".join("x".join(map(str, array.shape)) or "scalar" for array in arrays[:3])
    return f"{arrays[0].dtype} {shapes} {note}".strip() if arrays else note


@cache
def _fractions() -> Array:
    return np.random.default_rng(0).random(1 << 23, np.float32)


def noise(
    shape: tuple[int, ...],
    dtype: npt.DTypeLike = np.float32,
    low: float = -2,
    high: float = 2,
    seed: int = 0,
) -> Array:
    """Uniform in [low, high), rounded down for integers. Half of all booleans are true."""
    start = 1009 * seed
    fractions = _fractions()[start : start + int(np.prod(shape))].reshape(shape)
    if np.dtype(dtype) == np.bool_:
        return np.asarray(fractions < 0.5)
    values = fractions * np.float32(high - low) + np.float32(low)
    return np.asarray(values if np.dtype(dtype).kind == "f" else np.floor(values)).astype(dtype)


def codes(shape: tuple[int, ...], dtype: npt.DTypeLike, seed: int = 0) -> Array:
    """Integers over all of an 8-bit or 16-bit type's range, but for the most negative."""
    limits = np.iinfo(np.dtype(dtype).name)
    return noise(shape, dtype, max(limits.min, -limits.max), limits.max, seed)
