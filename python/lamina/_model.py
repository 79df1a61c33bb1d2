"""Loading a model."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

from lamina import _core
from lamina._errors import InvalidArgument
from lamina._graph import Graph, Memory
from lamina._inputs import in_order
from lamina._layer import LAYER_CLASSES
from lamina._metadata import Metadata
from lamina._pickles import check_version, versioned
from lamina._plugins import load_missing, plugin_files
from lamina._reports import Report
from lamina._stored import StoredModel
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
    # A pickle from before these fields finds their defaults here.
    weight_cache: bytes = b""
    kv_cache: int = 0


def _as_dict(given: Mapping[str, Value] | None, what: str) -> dict[str, Value]:
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgument(f"{what} must be a dict, not {type(given).__name__}")
    return dict(given or {})


def _as_folder(given: str | os.PathLike[str] | None) -> bytes:
    if given is None:
        return b""
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InvalidArgument(f"weight_cache must be a folder's path or None, not {given!r}")
    return os.fsencode(os.path.abspath(given))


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
        weight_cache: str | os.PathLike[str] | None = None,
        kv_cache: int | None = None,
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
            _as_folder(weight_cache),
            0 if kv_cache is None else kv_cache,
        )
        if isinstance(source, Graph):
            self._load(source.copy())
        elif isinstance(source, bytes | bytearray | memoryview):
            self._load(StoredModel(Memory(source)))
        elif isinstance(source, str | os.PathLike):
            self._load(StoredModel.sharing(_core.read_file(os.fsencode(source), self._options)))
        else:
            found = type(source).__name__
            raise InvalidArgument(f"a model comes from a path, bytes or a Graph, not {found}")

    def _load(self, source: Graph | StoredModel) -> None:
        if isinstance(source, Graph):
            self._core = _core.load_graph(source._core, self._options)
        else:
            self._core = source._core.load(self._options)
        # It is kept so that nothing done with the model later depends on a file's name.
        self._source = source
        self._other_signatures: dict[str, Model] = {}

    def _read_graph(self) -> _core.Graph:
        if isinstance(self._source, Graph):
            return self._source._core
        return self._source._core.read_graph(self._options)

    @property
    def inputs(self) -> tuple[PortInfo, ...]:
        """Each input's name, shape, type and quantisation, in order."""
        return self._core.inputs()

    @property
    def outputs(self) -> tuple[PortInfo, ...]:
        """Each output's name, shape, type and quantisation, in order."""
        return self._core.outputs()

    @property
    def metadata(self) -> Metadata:
        """What the file says about itself."""
        return self._core.metadata()

    @property
    def threads(self) -> int:
        """The threads that each session runs on, the caller's included."""
        return self._core.threads()

    @property
    def signatures(self) -> tuple[str, ...]:
        """The names of a TFLite file's signatures. Any other model has none."""
        if isinstance(self._source, Graph):
            return ()
        return self._source._core.signatures(self._options)

    def for_signature(
        self,
        name: str,
        *,
        shapes: Mapping[str, ShapeLike] | None = None,
        pins: Mapping[str, str] | None = None,
    ) -> "Model":
        """The model for another signature of the same file, which is not opened again.

        It has this model's options, except those that name its inputs or layers: `shapes`, and pins
        by name. Without `shapes` or `pins`, a signature is loaded only the first time.
        """
        if not isinstance(name, str):
            raise InvalidArgument(f"a signature's name is a string, not {type(name).__name__}")
        if isinstance(self._source, Graph):
            raise InvalidArgument(f"a model made from a Graph has no signature {name!r}")
        is_plain = shapes is None and pins is None
        if is_plain and name in self._other_signatures:
            return self._other_signatures[name]
        if pins is None:
            types = {layer._type_name for layer in LAYER_CLASSES.values()}
            pins = {key: backend for key, backend in self._options.pins.items() if key in types}
        model = Model.__new__(Model)
        model._options = replace(
            self._options,
            signature=name,
            shapes=copy.deepcopy(_as_dict(shapes, "shapes")),
            pins=_as_dict(pins, "pins"),
        )
        model._load(self._source)
        if is_plain:
            self._other_signatures[name] = model
        return model

    def explain(self, shapes: Sequence[ShapeLike] | Mapping[str, ShapeLike] = ()) -> Report:
        """The plan for these input shapes, in order or by name, or for the usual ones."""
        if isinstance(shapes, Mapping):
            usual = {port.name: port.usual_shape for port in self.inputs}
            shapes = in_order({**usual, **shapes}, self.inputs, "input")
        return self._core.explain(shapes)

    def __getstate__(self) -> dict[str, Any]:
        plugins = plugin_files(self._options.backends or ())
        return versioned(source=self._source, options=self._options, plugins=plugins)

    def __setstate__(self, state: dict[str, Any] | tuple[Any, ...]) -> None:
        if isinstance(state, tuple):  # Version 1.
            source, self._options, plugins = state
            if isinstance(source, Memory):
                source = StoredModel(source)
        else:
            check_version(state)
            source, self._options, plugins = state["source"], state["options"], state["plugins"]
        load_missing(plugins)
        self._load(source)

    def __repr__(self) -> str:
        return f"<lamina.Model {list(self.inputs)} -> {list(self.outputs)}>"
