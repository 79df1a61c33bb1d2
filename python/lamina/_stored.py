"""What a model keeps of its files."""

from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._graph import Memory


class StoredModel:
    """A model's file and the external data that loading it has read."""

    def __init__(
        self, file: Memory, external_data: Sequence[tuple[bytes, int, Memory]] = ()
    ) -> None:
        parts = [(location, offset, part._core) for location, offset, part in external_data]
        self._core = _core.StoredModel(file._core, parts)

    @classmethod
    def sharing(cls, core: _core.StoredModel) -> "StoredModel":
        stored = cls.__new__(cls)
        stored._core = core
        return stored

    def __reduce__(self) -> tuple[Any, ...]:
        parts = [
            (location, offset, Memory.sharing(part))
            for location, offset, part in self._core.external_data()
        ]
        return StoredModel, (Memory.sharing(self._core.memory()), parts)
