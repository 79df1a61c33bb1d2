"""The sweep's entries. Each module here is a family of operators, and has an `entries()`."""

import importlib
import pkgutil

from bench.operators.entry import Entries

FAMILIES = [module.name for module in pkgutil.iter_modules(__path__)]


def entries_of(family: str) -> Entries:
    yield from importlib.import_module(f"{__name__}.{family}").entries()
