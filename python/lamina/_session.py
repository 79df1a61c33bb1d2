"""Running a model."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from lamina import _core
from lamina._errors import InvalidArgument
from lamina._inputs import arrange_inputs, in_order, to_destination, to_input
from lamina._model import Limits, Model, Source
from lamina._outputs import Outputs
from lamina._pickles import check_version, versioned
from lamina._reports import Report, WorkloadRun
from lamina._stored import StoredModel
from lamina._support import Settings
from lamina._tensors import Array, DataType, PortInfo, ShapeLike, dense

__all__ = ["Session", "load"]


class DLPackArray(Protocol):
    def __dlpack__(self) -> Any: ...


Input: TypeAlias = ArrayLike | DLPackArray
Inputs: TypeAlias = Input | Sequence[Input] | Mapping[str, Input]
Destinations: TypeAlias = DLPackArray | Sequence[DLPackArray | None] | Mapping[str, DLPackArray]
Observer: TypeAlias = Callable[[WorkloadRun], object]


def _was_copied(given: Any, array: Array) -> bool:
    """Whether `array` is a copy of something that a run's outputs could overwrite."""
    if array is given or np.isscalar(given):
        return False
    if not hasattr(given, "__dlpack__"):
        return True
    original = given if isinstance(given, np.ndarray) else np.from_dlpack(given)
    return not np.may_share_memory(array, original)


class Session:
    """The memory, threads and recurrent state for running a model.

    Threads that share a session take turns; to run side by side, each makes `Session(model)`.
    A session survives `fork`, and pickles with its options and state.
    """

    model: Model
    inputs: tuple[PortInfo, ...]
    """Each input's name, shape, type and quantisation, in order."""
    outputs: tuple[PortInfo, ...]
    """Each output's name, shape, type and quantisation, in order."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise InvalidArgument(f"Session takes a Model, not {type(model).__name__}; see load")
        self._open(model, None)

    def _open(self, model: Model, owner: "Session | None") -> None:
        """`owner` is the session whose state this one shares, and the one that pickles it."""
        self._owner = owner
        self.model, self.inputs, self.outputs = model, model.inputs, model.outputs
        input_names = tuple({port.name: None for port in self.inputs})
        output_names = tuple(port.name for port in self.outputs)
        sharing = None if owner is None else owner._core
        self._core: _core.Session = _core.Session(model._core, sharing, input_names, output_names)

    def for_signature(
        self,
        name: str,
        *,
        shapes: Mapping[str, ShapeLike] | None = None,
        pins: Mapping[str, str] | None = None,
    ) -> "Session":
        """A session for another signature of a TFLite file, which shares this one's variables.

        Running, resetting or setting the state of either changes both, and threads that use them
        take turns. The arguments are those of `Model.for_signature`.
        """
        model = self.model.for_signature(name, shapes=shapes, pins=pins)
        return _sharing_state(model, self._owner or self)

    def run(
        self,
        inputs: Inputs = (),
        *,
        out: Destinations | None = None,
        timeout: float | None = None,
        observer: Observer | None = None,
    ) -> Outputs:
        """Runs the model on one array, a list in input order, or a dict by name.

        Contiguous NumPy and DLPack arrays of the input's type are not copied. Floats for a
        quantised input are quantised; quantised outputs hold the stored integers.

        Args:
            out: Arrays to write the outputs into, given as inputs are. Any left out are allocated.
                One may also be an input, which a failed run leaves as it was.
            timeout: Seconds after which the run ends with `Cancelled`. Ctrl-C ends it too.
            observer: Called after each workload with its time and outputs.
        """
        if timeout is not None and not timeout > 0:
            raise InvalidArgument(f"timeout must be a positive number of seconds, not {timeout}")
        if out is not None:
            return self._run_into(inputs, out, timeout or 0.0, observer)
        outputs = self._core.run(inputs, None, timeout or 0.0, observer, True)
        if outputs is None:
            return self._convert_and_run(inputs, None, timeout or 0.0, observer, True)
        return outputs

    def profile(self, inputs: Inputs = ()) -> list[WorkloadRun]:
        """Runs the model as `run` does, and returns each workload with the time that it took."""
        runs: list[WorkloadRun] = []
        self._convert_and_run(inputs, None, 0.0, runs.append, False)
        return runs

    def explain(self) -> Report:
        """The plan that the last run followed, or before any run the plan for the usual shapes."""
        return self._core.explain()

    def reset(self) -> None:
        """Returns the recurrent state to its initial value, and empties the key-value cache."""
        self._core.reset()

    @property
    def cached_length(self) -> int:
        """The positions that the cache of the option `kv_cache` holds."""
        return self._core.cached_length()

    def rewind(self, length: int) -> None:
        """Forgets all but the first `length` positions of that cache."""
        self._core.rewind(length)

    def state(self) -> list[Array]:
        """A copy of the recurrent state, which covers all the signatures of a TFLite file."""
        return self._core.state()

    def set_state(self, state: Sequence[Array]) -> None:
        """Puts back what `state` returned."""
        self._core.set_state(_dense_state(state))

    def _convert_and_run(
        self, inputs: Inputs, buffers: list[Array | None] | None, *options: Any
    ) -> Outputs:
        given = arrange_inputs(inputs, self.inputs)
        arrays = list(map(to_input, given, self.inputs))
        # After a failure the extension puts back the inputs that it was given. It cannot tell
        # whether a buffer holds the original of one that was converted.
        saved = []
        if buffers and any(map(_was_copied, given, arrays)):
            saved = [(buffer, buffer.copy()) for buffer in buffers if buffer is not None]
        try:
            return cast(Outputs, self._core.run(arrays, buffers, *options))
        except BaseException:
            for buffer, values in saved:
                buffer[...] = values
            raise

    def _run_into(
        self, inputs: Inputs, out: Destinations, timeout: float, observer: Observer | None
    ) -> Outputs:
        buffers = in_order(out, self.outputs, "output")
        # The library writes only to dense arrays, so the others get a stand-in.
        strided = {}
        for index, value in enumerate(buffers):
            if value is not None:
                array = buffers[index] = to_destination(value, self.outputs[index])
                if not array.flags.carray:
                    strided[index], buffers[index] = array, np.empty(array.shape, array.dtype)
        outputs = self._core.run(inputs, buffers, timeout, observer, True)
        if outputs is None:
            outputs = self._convert_and_run(inputs, buffers, timeout, observer, True)
        for index, array in strided.items():
            array[...] = buffers[index]
        return outputs

    def __copy__(self) -> "Session":
        other = Session(self.model)
        other.set_state(self.state())
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        if self._owner is not None:
            return _sharing_state, (self.model, self._owner)
        return Session, (self.model,), versioned(state=self.state())

    def __setstate__(self, state: dict[str, Any] | list[Array]) -> None:
        source = self.model._source
        if isinstance(state, dict):
            check_version(state)
            self.set_state(state["state"])
        elif isinstance(source, StoredModel):
            # Version 1 holds only the variables of the signature that was loaded.
            self.set_state(source._core.complete_state(_dense_state(state), self.model._options))
        else:
            self.set_state(state)

    def __repr__(self) -> str:
        return f"<lamina.Session {list(self.inputs)} -> {list(self.outputs)}>"


def _sharing_state(model: Model, owner: Session) -> Session:
    session = Session.__new__(Session)
    session._open(model, owner)
    return session


def _dense_state(state: Sequence[Array]) -> list[Array]:
    return [dense(array, DataType(array.dtype).dtype) for array in map(np.asarray, state)]


def load(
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
) -> Session:
    """Loads a model and returns a session that is ready to run it.

    Args:
        source: The path or the bytes of a TFLite or ONNX file, or a `Graph`.
        backends: In order of preference, as a list or "A,B". The default is CpuAcc, then CpuRef.
        threads: The default is one for each core that the process may use, but for little ones.
        shapes: Replaces the shapes that the file declares, by input name. None frees an extent.
        signature: Which of a TFLite file's signatures to load; by default its main graph.
            `Session.for_signature` gives the others.
        simplify: Whether to fold constants and rewrite the graph before backends are asked.
        adapt: Whether a refused layer is offered again in other forms that give the same result.
        backend_options: Each backend's options, as `{backend: {name: value}}`.
        pins: `{layer: backend}` sends a layer, by name or type, to one of `backends`.
        require: The backend that every layer must run on.
        max_partitions: The most runs of consecutive layers on one backend that a plan may have.
        limits: How much memory, folding work and how many layers the model may ask for.
        weight_cache: A folder in which packed weights are kept, for later loads to map.
        kv_cache: Keeps a decoder's key-value cache in the session, with room for so many positions.
            The model's `past` inputs and `present` outputs are then left out.

    Raises:
        FileError, InvalidModel: The file cannot be read, or is not a valid model.
        UnsupportedModel: No backend accepts some layers, or the plan breaks `require` or
            `max_partitions`. `Model(...).explain()` still works.
    """
    model = Model(
        source,
        backends,
        threads,
        shapes=shapes,
        signature=signature,
        simplify=simplify,
        adapt=adapt,
        backend_options=backend_options,
        pins=pins,
        require=require,
        max_partitions=max_partitions,
        limits=limits,
        weight_cache=weight_cache,
        kv_cache=kv_cache,
    )
    return Session(model)
