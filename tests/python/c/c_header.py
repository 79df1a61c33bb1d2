"""The C header as text."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
HEADER = (ROOT / "include/lamina/c.h").read_text()
LIBRARY = ROOT / "build/release/lib/liblamina_c.so.1"


def declarations(header):
    """Without comments, directives or the lines for C++."""
    return re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif|#[^\n]*", "", header, flags=re.DOTALL)


def functions(header):
    """Each function's parameters, by name."""
    found = re.findall(r"\b(lamina_\w+)\((.*?)\);", declarations(header), re.DOTALL)
    return {name: [part.strip() for part in inside.split(",")] for name, inside in found}
