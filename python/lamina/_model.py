"""Loading a model."""

import contextlib
import copy
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias, TypeVar

from lamina import _core
from lamina._errors import FileError, InvalidArgument, InvalidModel
from lamina._graph import Graph, Memory
from lamina._inputs import in_order
from lamina._plugins import load_missing, plugin_files
from lamina._reports import Report
from lamina._support import Settings, backend_list
from lamina._tensors import PortInfo, ShapeLike

__all__ = ["Limits", "Model"]

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Graph
Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a model may ask for before `LimitExceeded` is raised."""

    tensor_bytes: int = _core.default_limits[0]
    memory_bytes: int = _core.default_limits[1]
    layers: int = _core.default_limits[2]
    subgraph_depth: int = _core.default_limits[3]
    folding_work: int = _core.default_limits[4]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Integral):
                raise InvalidArgument(f"{name} must be an integer, not {value!r}")


@dataclass(frozen=True)
class Options:
    backends: list[str] | None
    threads: int
    shapes: dict[str, ShapeLike]
    signature: str
    simplify: bool
    adapt: bool
    backend_options: dict[str, Settings]
    pins: dict[str, str]
    require: str | None
    max_partitions: int | None
    limits: Limits


def _as_dict(given: Mapping[str, Value] | None, what: str) -> dict[str, Value]:
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgument(f"{what} must be a dict, not {type(given).__name__}")
    return dict(given or {})


class Model:
    """A graph with its backends, packed weights and plans, which any number of sessions share.

    The arguments are those of `load`. A model with layers that no backend accepts can still be made
    and explained; `Session(model)` then raises `UnsupportedModel`.
    """

    def __init__(
        self,
        source: Source,
        backends: str | Sequence[str] | None = None,
        threads: int | None = None,
        *,
        shapes: Mapping[str, ShapeLike] | None = None,
        signature: str | None = None,
        simplify: bool = True,
        adapt: bool = True,
        backend_options: Mapping[str, Settings] | None = None,
        pins: Mapping[str, str] | None = None,
        require: str | None = None,
        max_partitions: int | None = None,
        limits: Limits | None = None,
    ) -> None:
        if limits is not None and not isinstance(limits, Limits):
            raise InvalidArgument(f"limits must be a lamina.Limits, not {type(limits).__name__}")
        self._options = Options(
            None if backends is None else backend_list(backends),
            0 if threads is None else threads,
            copy.deepcopy(_as_dict(shapes, "shapes")),
            signature or "",
            simplify,
            adapt,
            {
                backend: _as_dict(options, f"backend_options[{backend!r}]")
                for backend, options in _as_dict(backend_options, "backend_options").items()
            },
            _as_dict(pins, "pins"),
            require,
            max_partitions,
            limits or Limits(),
        )
        # What the model was made from is kept, so that a pickle never depends on a file.
        self._source: Graph | Memory | None = None
        if isinstance(source, Graph):
            self._load(source.copy())
        elif isinstance(source, bytes | bytearray | memoryview):
            self._load(Memory(source))
        elif isinstance(source, str | os.PathLike):
            self._load_file(os.fsencode(source))
        else:
            found = type(source).__name__
            raise InvalidArgument(f"a model comes from a path, bytes or a Graph, not {found}")

    def _load(self, source: Graph | Memory) -> None:
        if isinstance(source, Graph):
            self._core = _core.load_graph(source._core, self._options)
        else:
            self._core = _core.load_memory(source._core, self._options)
        self._source = source

    def _load_file(self, path: bytes) -> None:
        if os.path.isfile(path) and os.path.getsize(path) <= self._options.limits.memory_bytes:
            with contextlib.suppress(OSError, InvalidModel, FileError):
                return self._load(Memory.read(path))
        # By its path, the library finds a model's external data, or names the file in its error.
        self._core = _core.load_file(path, self._options)
        self._path = os.path.abspath(path)
        return None

    def _read_graph(self) -> _core.Graph:
        if self._source is None:
            return _core.read_file(self._path, self._options)
        if isinstance(self._source, Graph):
            return self._source._core
        return _core.read_memory(self._source._core, self._options)

    @property
    def inputs(self) -> tuple[PortInfo, ...]:
        """Each input's name, shape, type and quantisation, in order."""
        return self._core.inputs()

    @property
    def outputs(self) -> tuple[PortInfo, ...]:
        """Each output's name, shape, type and quantisation, in order."""
        return self._core.outputs()

    @property
    def threads(self) -> int:
        """The threads that each session runs on, the caller's included."""
        return self._core.threads()

    def explain(self, shapes: Sequence[ShapeLike] | Mapping[str, ShapeLike] = ()) -> Report:
        """The plan for these input shapes, in order or by name, or for the usual ones."""
        if isinstance(shapes, Mapping):
            usual = {port.name: port.usual_shape for port in self.inputs}
            shapes = in_order({**usual, **shapes}, self.inputs, "input")
        return self._core.explain(shapes)

    def __getstate__(self) -> tuple[Graph | Memory, Options, dict[str, bytes]]:
        if self._source is None:
            raise pickle.PicklingError(
                "a model whose weights are in external files cannot be pickled; "
                "pass its path, and load it in each process"
            )
        return self._source, self._options, plugin_files(self._options.backends or ())

    def __setstate__(self, state: tuple[Graph | Memory, Options, dict[str, bytes]]) -> None:
        source, self._options, plugins = state
        load_missing(plugins)
        self._load(source)

    def __repr__(self) -> str:
        return f"<lamina.Model {list(self.inputs)} -> {list(self.outputs)}>"
