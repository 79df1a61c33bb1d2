"""What the commands that time whole models have in common."""

import argparse
import os
import sys
from fnmatch import fnmatch
from pathlib import Path

import lamina
from bench.suite import find_models

ROOT = Path(__file__).resolve().parents[1]


def common_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(command, description=description)
    add = parser.add_argument
    add("--models", nargs="+", default=["*"], metavar="PATTERN", help="names or wildcards")
    counts = sorted({1, lamina.Model(ROOT / "examples/digits/digits.tflite").threads})
    add("--threads", nargs="+", type=int, default=counts, metavar="N", help="default: %(default)s")
    add("--rounds", type=int, default=16, help="turns that each engine gets (default: 16)")
    add("--seconds", type=float, default=0.06, help="the length of a turn (default: 0.06)")
    add("--verbose", action="store_true", help="show what the engines print, and why they fail")
    return parser


def chosen_models(patterns: list[str]) -> dict[str, Path]:
    corpus = os.environ.get("LAMINA_CORPUS")
    models = find_models(Path(corpus) if corpus else None, ROOT / "models")
    names = [name for name in models if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names:
        sys.exit(f"no model matches; there are: {', '.join(models) or 'none (try `make models`)'}")
    return {name: models[name] for name in names}
