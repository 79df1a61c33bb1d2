"""Everything about a tensor but its values."""

import enum
import functools
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lamina import _core
from lamina._errors import InvalidArgument

__all__ = ["DataType", "PortInfo", "Quantization", "TensorInfo"]

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int | None, ...] | None
ShapeLike: TypeAlias = Sequence[int | None] | None


class DataType(str, enum.Enum):
    """How an element is stored. Each member is a string, NumPy's name for the type.

    `DataType(np.int8)` converts from anything that NumPy takes for a dtype.
    """

    Float32 = "float32"
    Float16 = "float16"
    BFloat16 = "bfloat16"
    Float64 = "float64"
    Int8 = "int8"
    UInt8 = "uint8"
    Int16 = "int16"
    UInt16 = "uint16"
    Int32 = "int32"
    UInt32 = "uint32"
    Int64 = "int64"
    UInt64 = "uint64"
    Bool = "bool"
    Int4 = "int4"
    UInt4 = "uint4"

    __str__ = str.__str__

    @classmethod
    def _missing_(cls, value: Any) -> "DataType":
        try:
            return {member.value: member for member in cls}[np.dtype(value).name]
        except (KeyError, TypeError):
            raise InvalidArgument(f"the types are {', '.join(cls)}, not {value!r}") from None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype. That of bfloat16 comes from the `ml_dtypes` package."""
        if self in (DataType.Int4, DataType.UInt4):
            raise InvalidArgument(f"no array holds {self}; Bitcast makes it from pairs in uint8")
        if self is DataType.BFloat16:
            importlib.import_module("ml_dtypes")
        return np.dtype(str(self.value))


@dataclass(frozen=True, init=False)
class Quantization:
    """Maps stored integers to real values: real = scale * (stored - zero point).

    Give one scale for the whole tensor, or one for each index along `axis`.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0) -> None:
        scales = np.asarray(scale, np.float32).ravel().tolist()
        zero_points = np.ravel(zero_point).tolist()
        if len(zero_points) == 1:
            zero_points *= len(scales)
        self.__dict__.update(
            scales=tuple(scales),
            zero_points=tuple(zero_points),
            axis=axis if len(scales) > 1 else 0,
        )

    @property
    def is_per_axis(self) -> bool:
        """Whether there is more than one scale."""
        return len(self.scales) > 1

    @property
    def scale(self) -> float:
        """The scale of a tensor that has only one."""
        self._require_per_tensor()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        """The zero point of a tensor that has only one."""
        self._require_per_tensor()
        return self.zero_points[0]

    def _require_per_tensor(self) -> None:
        if self.is_per_axis:
            raise InvalidArgument(f"there are {self}; use scales and zero_points")

    def __str__(self) -> str:
        if self.is_per_axis:
            return f"{len(self.scales)} scales along axis {self.axis}"
        return f"scale {np.float32(self.scale)!s}, zero point {self.zero_point}"


@dataclass(frozen=True, init=False)
class TensorInfo:
    """A tensor's shape, type and quantisation, and whether its values are known at planning.

    An unknown extent is None (-1 is accepted too), as is a shape of unknown rank.
    """

    shape: Shape
    type: DataType
    quantization: Quantization | None
    constant: bool

    def __init__(
        self,
        shape: ShapeLike,
        type: DTypeLike = DataType.Float32,
        quantization: Quantization | None = None,
        constant: bool = False,
    ) -> None:
        self.__dict__.update(
            shape=None if shape is None else tuple(None if n == -1 else n for n in shape),
            type=DataType(type),
            quantization=quantization,
            constant=constant,
        )

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the stored values."""
        return self.type.dtype

    def quantize(self, reals: ArrayLike) -> Array:
        """The values that a tensor like this one stores for these real numbers.

        Numbers outside its range are clamped. NaN raises InvalidArgument, unless the type has one.
        """
        array = np.asarray(reals)
        source = TensorInfo(None, "float32" if array.dtype == np.float32 else "float64")
        array = dense(array, source.dtype)
        self._check_reals(array, source)
        return _core.convert(array, source, self)

    def _check_reals(self, array: Array, source: "TensorInfo") -> None:
        if self.dtype.kind in "iub" and np.isnan(array).any():
            raise InvalidArgument(f"the array holds nan, which {self.type} cannot store")

    def dequantize(self, stored: Array) -> NDArray[np.float32]:
        """The real numbers that the stored values of a tensor like this one stand for."""
        if stored.dtype != self.dtype:
            raise InvalidArgument(f"the array is {stored.dtype}, but the tensor is {self}")
        return _core.convert(dense(stored, self.dtype), self, TensorInfo(None))

    def _extents(self) -> list[object]:
        return ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]

    def __str__(self) -> str:
        text = f"{self.type} [{', '.join(map(str, self._extents()))}]"
        return f"{text} ({self.quantization})" if self.quantization else text


@dataclass(frozen=True, init=False, repr=False)
class PortInfo(TensorInfo):
    """An input or output of a model. An input's `usual_shape` is planned for by default.

    `axis_names` has, for each axis, what the file calls it if it is free, and otherwise None.
    Its `quantize` also refuses numbers that are plainly on another scale than the port's.
    """

    name: str
    usual_shape: Shape
    axis_names: tuple[str | None, ...]

    def __init__(
        self, name: str, info: TensorInfo, usual_shape: Shape, axis_names: Sequence[str] = ()
    ) -> None:
        names = tuple(axis or None for axis in axis_names) or (None,) * len(info.shape or ())
        self.__dict__.update(vars(info), name=name, usual_shape=usual_shape, axis_names=names)

    def _extents(self) -> list[object]:
        extents = super()._extents()
        for axis, name in enumerate(self.axis_names):
            extents[axis] = name or extents[axis]
        return extents

    def _check_reals(self, array: Array, source: TensorInfo) -> None:
        if not self.quantization:
            super()._check_reals(array, source)
        elif fault := _core.quantization_fault(array, source, self):
            raise InvalidArgument(f"the array for {self.name!r} holds {fault}")

    def __repr__(self) -> str:
        return f"<{self.name!r}: {self}>"


def dense(array: Array, dtype: np.dtype[Any]) -> Array:
    """The array as the library needs it, copied only if it is not so already."""
    result = np.asarray(array, dtype, order="C")
    return result if result.flags.aligned else result.copy()
