"""The findings of a diagnosis: what runs where, why not, and what would fix it."""

from dataclasses import dataclass

__all__ = ["Cause", "Share"]


@dataclass(frozen=True)
class Share:
    """The layers that one backend runs, or with `backend` None those that nobody accepts."""

    backend: str | None
    layers: tuple[str, ...]
    macs: float
    seconds: float | None


@dataclass(frozen=True)
class Cause:
    """The layers that one backend refuses for the same reasons.

    The backend has accepted each of `fixes` for every one of them. `blocks` says that one of them
    has no backend at all.
    """

    backend: str
    reasons: tuple[str, ...]
    fixes: tuple[str, ...]
    blocks: bool
    layers: tuple[str, ...]
    macs: float
    seconds: float | None
