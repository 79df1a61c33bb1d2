"""Building a model by hand."""

from collections.abc import Sequence
from pickle import PickleBuffer
from typing import Any, NewType, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from lamina import _core
from lamina._layer import Layer, unwrap
from lamina._tensors import Quantization, ShapeLike, TensorInfo

__all__ = ["Graph", "TensorId"]

TensorId = NewType("TensorId", int)
"""Names a tensor within one graph."""


class Memory:
    """Bytes in the library's memory, which graphs and models share without a copy."""

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        view = memoryview(data)
        self._core = _core.Memory(view.nbytes)
        memoryview(self._core)[:] = view.cast("B") if view.c_contiguous else view.tobytes()

    @classmethod
    def sharing(cls, core: _core.Memory) -> "Memory":
        memory = cls.__new__(cls)
        memory._core = core
        return memory

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        view = memoryview(self._core).toreadonly()
        # From protocol 5 on, a pickler can read the bytes where they lie.
        return Memory, (PickleBuffer(view) if int(protocol) >= 5 else bytes(view),)


class Graph:
    """Layers and tensors, in an order in which they can run; `lamina.load` takes one.

    A graph is always valid: a call that would break it raises `InvalidModel` and changes nothing.
    """

    def __init__(self) -> None:
        self._core = _core.Graph()
        # Every call so far, which unpickling replays.
        self._calls: list[tuple[str, tuple[Any, ...]]] = []

    def add_input(self, name: str, info: TensorInfo, usual_shape: ShapeLike = None) -> TensorId:
        """Adds an input. By default, unknown extents are 1 in the usual shape."""
        usual = None if usual_shape is None else tuple(usual_shape)
        return TensorId(self._call("add_input", name, info, usual))

    def add_constant(
        self, value: ArrayLike, name: str = "", quantization: Quantization | None = None
    ) -> TensorId:
        """Adds a copy of `value`. Python's own floats become float32, and its integers int32."""
        return TensorId(self._call("add_constant", *_stored(value, quantization), name))

    def add(
        self,
        layer: Layer,
        inputs: Sequence[TensorId | None],
        name: str = "",
        quantization: Quantization | None = None,
    ) -> TensorId:
        """Adds a layer that has one output. None fills the slot of an absent optional input.

        A quantised output takes `quantization`, or else the first input's.
        """
        unwrap(layer)
        outputs = (quantization,) if quantization else ()
        return TensorId(self._call("add", layer, tuple(inputs), name, outputs))

    def add_multi(
        self,
        layer: Layer,
        inputs: Sequence[TensorId | None],
        name: str = "",
        quantization: Sequence[Quantization | None] = (),
    ) -> list[TensorId]:
        """Adds a layer that has any number of outputs."""
        unwrap(layer)
        return list(self._call("add_multi", layer, tuple(inputs), name, tuple(quantization)))

    def append(self, other: "Graph", inputs: Sequence[TensorId]) -> list[TensorId]:
        """Adds all of `other`'s layers, fed by `inputs`, and returns what were its outputs."""
        return list(self._call("append", other.copy(), tuple(inputs)))

    def add_output(self, name: str, tensor: TensorId) -> None:
        """Makes `tensor` an output."""
        self._call("add_output", name, tensor)

    def add_state(
        self, name: str, initial: ArrayLike, quantization: Quantization | None = None
    ) -> TensorId:
        """Adds a value that a session carries from run to run, and returns it as a run starts."""
        return TensorId(self._call("add_state", *_stored(initial, quantization), name))

    def update_state(self, current: TensorId, next: TensorId) -> None:
        """Makes `next` the value of the state variable `current` in the following run."""
        self._call("update_state", current, next)

    def set_name(self, tensor: TensorId, name: str) -> None:
        """Names a tensor."""
        self._call("set_name", tensor, name)

    def info(self, tensor: TensorId) -> TensorInfo:
        """A tensor's shape, type and quantisation, as inferred."""
        return self._core.info(tensor)

    def name(self, tensor: TensorId) -> str:
        """A tensor's name."""
        return self._core.name(tensor)

    def copy(self) -> "Graph":
        """A graph that later changes to this one do not affect. Constants are shared."""
        other = Graph()
        other._core, other._calls = self._core.copy(), self._calls.copy()
        return other

    def _call(self, method: str, *args: Any) -> Any:
        result = getattr(self._core, method)(*(getattr(arg, "_core", arg) for arg in args))
        self._calls.append((method, args))
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (), self._calls

    def __setstate__(self, calls: list[tuple[str, tuple[Any, ...]]]) -> None:
        for method, args in calls:
            self._call(method, *args)


def _stored(value: ArrayLike, quantization: Quantization | None) -> tuple[Memory, TensorInfo]:
    array = np.asarray(value)
    if not hasattr(value, "dtype") and array.dtype in (np.float64, np.int64):
        array = np.asarray(value, np.float32 if array.dtype == np.float64 else np.int32)
    info = TensorInfo(array.shape, array.dtype, quantization)
    return Memory(array.astype(info.dtype, copy=False).tobytes()), info
