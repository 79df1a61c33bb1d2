"""The exceptions of `lamina/error.h`, each carrying the library's message."""

__all__ = [
    "BackendError",
    "Cancelled",
    "Error",
    "FileError",
    "InvalidArgument",
    "InvalidModel",
    "LimitExceeded",
    "OutOfMemory",
    "RunError",
    "UnsupportedModel",
]


class Error(Exception):
    """The base of every exception that Lamina raises."""

    def __init_subclass__(cls) -> None:
        # Tracebacks show the name by which the class is caught.
        if cls.__module__ == __name__:
            cls.__module__ = "lamina"


class InvalidModel(Error, ValueError):
    """A file is not a well-formed model, or a layer breaks its own definition."""


class UnsupportedModel(Error):
    """The model is valid, but none of the listed backends accepts some of its layers."""


class InvalidArgument(Error, ValueError):
    """The caller passed something wrong: an unknown backend, an input of the wrong shape."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class LimitExceeded(Error):
    """The model needs more than `Limits` allows."""


class OutOfMemory(Error, MemoryError):
    """The system gave no more memory. The model and its sessions stay usable."""


class BackendError(Error):
    """A backend cannot start, or cannot compile what it accepted."""


class RunError(Error):
    """A layer failed on the data that it was given, such as an index out of range."""


class Cancelled(Error):
    """The run passed its timeout. The session stays usable."""
