"""The format of pickled models and sessions.

Stored pickles must open in every later release. They name the classes that they hold, private ones
included, so each must stay importable from its module and take the arguments or state it did.

Version 1 carries no number. In it a model's state is a tuple, and a session's is a list.
"""

import pickle
from typing import Any

from lamina import _core

VERSION = 2


def versioned(**fields: Any) -> dict[str, Any]:
    return {"version": VERSION, **fields}


def check_version(state: dict[str, Any]) -> None:
    if state["version"] > VERSION:
        raise pickle.UnpicklingError(
            f"the pickle has format version {state['version']}, "
            f"but Lamina {_core.version} reads only up to {VERSION}"
        )
