"""What a run returns."""

from typing import Any, SupportsIndex, overload

from lamina._tensors import Array

__all__ = ["Outputs"]


class Outputs(tuple[Array, ...]):
    """A tuple of arrays that can also be indexed by name. `dict(outputs)` gives a dict."""

    _names: tuple[str, ...]
    _positions: dict[str, int] | None = None

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Array: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Array, ...]: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            positions = self._by_name()
            if key not in positions:
                raise KeyError(f"there is no output {key!r}; the outputs are {list(self._names)}")
            key = positions[key]
        return tuple.__getitem__(self, key)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._by_name()

    def _by_name(self) -> dict[str, int]:
        """Made when first wanted, so that a run does not pay for it."""
        if self._positions is None:
            positions: dict[str, int] = {}
            for position, name in enumerate(self._names):
                positions.setdefault(name, position)
            self._positions = positions
        return self._positions

    def keys(self) -> tuple[str, ...]:
        """The outputs' names, in order."""
        return self._names

    def items(self) -> list[tuple[str, Array]]:
        """Each output's name and array."""
        return list(zip(self._names, self, strict=True))

    def __repr__(self) -> str:
        return f"Outputs({dict(self.items())})"
