"""From what callers pass to the arrays that a model takes, refusing whatever is ambiguous."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lamina._errors import InvalidArgument
from lamina._tensors import Array, PortInfo, dense


def in_order(given: Any, ports: Sequence[PortInfo], role: str) -> list[Any]:
    """One item for each port, from a dict by name, a list in order, or a lone item."""
    if isinstance(given, (list, tuple)):
        items = list(given)
    elif isinstance(given, np.ndarray) or not isinstance(given, Mapping):
        items = [given]
    else:
        return _by_name(given, [port.name for port in ports], role)
    if len(items) != len(ports):
        names = [port.name for port in ports]
        raise InvalidArgument(f"expected an array for each {role} of {names}, but got {len(items)}")
    return items


def arrange_inputs(given: Any, ports: Sequence[PortInfo]) -> list[Any]:
    """As `in_order`, except that a list of numbers may itself be a model's only input."""
    if len(ports) == 1 and isinstance(given, list | tuple):
        first: Any = given
        depth = 0
        while isinstance(first, list | tuple):
            depth, first = depth + 1, first[0] if first else 0
        shape = ports[0].shape
        if np.isscalar(first) and (len(given) != 1 if shape is None else depth == len(shape)):
            return [given]
    return in_order(given, ports, "input")


def to_input(value: Any, port: PortInfo) -> Array:
    """`value` in the port's type, if that means the same numbers."""
    what = f"input {port.name!r}"
    if value is None:
        raise InvalidArgument(f"{what} is missing; it takes {port}")
    array = _to_numpy(value, what)
    if array.dtype == port.dtype:
        return dense(array, port.dtype)
    found, wanted = _kind(array.dtype), _kind(port.dtype)
    # Python's own numbers have no type that the caller chose.
    untyped = isinstance(value, list | tuple | int)
    if array.dtype.newbyteorder() == port.dtype or (untyped and array.size == 0):
        return dense(array, port.dtype)
    if port.quantization:
        if found == "f":
            return port.quantize(array)
        advice = f"; pass real values as floats, or stored ones as {port.type}"
    elif found == wanted or (untyped and (found, wanted) == ("i", "f")):
        return _narrowed(array, port, what)
    else:
        advice = ""
    raise InvalidArgument(f"{what} is {array.dtype}, but the model takes {port}{advice}")


def to_destination(value: Any, port: PortInfo) -> Array:
    """A view through which to write into the caller's `value`."""
    if type(value) is np.ndarray and value.dtype == port.dtype and value.flags.writeable:
        return value
    what = f"out for {port.name!r}"
    if not hasattr(value, "__dlpack__"):
        raise InvalidArgument(f"{what} must be an array, not {type(value).__name__}")
    array = _to_numpy(value, what)
    if array.dtype != port.dtype:
        raise InvalidArgument(f"{what} is {array.dtype}, but the model gives {port}")
    if not array.flags.writeable:
        raise InvalidArgument(f"{what} is read-only")
    return array


def _by_name(given: Mapping[str, Any], names: list[str], role: str) -> list[Any]:
    known = set(names)
    for name in given:
        if name not in known:
            raise InvalidArgument(f"there is no {role} {name!r}; the {role}s are {names}")
    if len(known) < len(names):
        raise InvalidArgument(f"the {role}s {names} share a name, so pass them as a list")
    return [given.get(name) for name in names]


def _to_numpy(value: Any, what: str) -> Array:
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return np.from_dlpack(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgument(f"{what} is not an array in the CPU's memory: {error}") from error


def _kind(dtype: np.dtype[Any]) -> str:
    return "f" if dtype.name == "bfloat16" else dtype.kind.replace("u", "i")


def _narrowed(array: Array, port: PortInfo, what: str) -> Array:
    with np.errstate(over="ignore"):
        result = dense(array, port.dtype)
    lost = np.isinf(result) & ~np.isinf(array) if _kind(port.dtype) == "f" else result != array
    if lost.any():
        raise InvalidArgument(f"{what} holds {array[lost][0]}, which does not fit {port.type}")
    return result
