"""Reads the folders of the corpus."""

import json
import os
from pathlib import Path

import numpy as np


def folders(*kinds, holding="case.json"):
    """Without a corpus, one placeholder, which the `corpus` fixture skips."""
    root = os.environ.get("LAMINA_CORPUS")
    if not root:
        return ["corpus"]
    found = [case.parent for kind in kinds for case in Path(root).glob(f"{kind}/*/{holding}")]
    return sorted(str(folder.relative_to(root)) for folder in found)


def model_path(folder):
    return next(path for path in folder.glob("model.*") if path.suffix in (".tflite", ".onnx"))


def arrays(folder, stem):
    count = len(list(folder.glob(f"{stem}_*.npy")))
    return [np.load(folder / f"{stem}_{index}.npy") for index in range(count)]


def description(folder):
    return json.loads((folder / "case.json").read_text())


def assert_within_tolerance(outputs, folder):
    case = description(folder)
    expected = arrays(folder, "output")
    for found, wanted, tolerance in zip(outputs, expected, case["tolerance"], strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        ranked = "compare_first" in case and found.ndim > 1
        compared = np.s_[:, : case["compare_first"]] if ranked else ...
        np.testing.assert_allclose(
            found[compared].astype(np.float64), wanted[compared], rtol=0, atol=tolerance
        )
