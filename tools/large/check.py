"""Checks the models that export.py wrote against ONNX Runtime, and how Lamina plans them.

Usage: check.py FOLDER [NAME...]. It exits with 1 if a target is missed.
"""

import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lamina

# ONNX Runtime reads this as it loads, and would otherwise report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

Feed = dict[str, np.ndarray[Any, Any]]

MODELS = [
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v2_pruned",
    "vit_base",
    "whisper_tiny_encoder",
    "minilm",
]
SENTENCE_LENGTHS = [1, 2, 3, 7, 16, 33, 64, 127, 128, 200, 256]


def tokens(batch: int, length: int) -> Feed:
    """Sentences of which all but the first end in padding."""
    generator = np.random.default_rng([batch, length])
    lengths = np.append(length, generator.integers(1, length + 1, batch - 1))
    return {
        "input_ids": generator.integers(0, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": generator.integers(0, 2, (batch, length)),
    }


def feeds(name: str, session: lamina.Session) -> Iterator[Feed]:
    if name == "minilm":
        yield from (tokens(batch, length) for batch in (1, 8) for length in SENTENCE_LENGTHS)
    else:
        (port,) = session.inputs
        shape = [extent or 1 for extent in port.shape or ()]
        yield {port.name: np.random.default_rng(0).standard_normal(shape, np.float32)}


def accelerated_share(report: lamina.Report) -> float:
    accelerated = sum(layer.macs for layer in report.layers if layer.backend == "CpuAcc")
    return accelerated / sum(layer.macs for layer in report.layers)


def transposes_between_convolutions(report: lamina.Report) -> int:
    types = [layer.type for layer in report.layers]
    convolutions = [index for index, name in enumerate(types) if "Convolution" in name]
    return types[min(convolutions, default=0) : max(convolutions, default=0)].count("Transpose")


def check_model(name: str, path: Path) -> bool:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    oracle = onnxruntime.InferenceSession(path, options)
    session = lamina.load(path)
    errors, shares, transposes = [], [], 0
    for feed in feeds(name, session):
        for found, expected in zip(session.run(feed), oracle.run(None, feed), strict=True):
            assert found.shape == expected.shape
            errors.append(np.abs(found - expected).max() / np.abs(expected).max())
        report = session.explain()
        shares.append(accelerated_share(report))
        transposes += transposes_between_convolutions(report)
    error = float(np.max(errors))
    return verdict(
        error <= 1e-4 and min(shares) >= 0.99 and transposes == 0,
        f"{name}: error {error:.1e} of the largest output, {min(shares):.2%} of multiply-adds on "
        f"CpuAcc, {transposes} transposes between convolutions",
    )


def processor_seconds(session: lamina.Session, feed: Feed) -> float:
    start = time.process_time()
    session.run(feed)
    return time.process_time() - start


def check_replanning_time(path: Path) -> bool:
    """A first run at a new length takes longer than a second by the time to plan it."""
    session = lamina.load(path, threads=1)
    session.run(tokens(1, 64))
    sentences = [tokens(1, length) for length in range(2, 42)]
    extra = [processor_seconds(session, s) - processor_seconds(session, s) for s in sentences]
    milliseconds = 1e3 * statistics.median(extra)
    return verdict(milliseconds < 5, f"minilm: {milliseconds:.1f} ms to plan a new length")


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def check_replanning_memory(path: Path) -> bool:
    """Planning alone, since a session's arena rightly grows to its largest input."""
    model = lamina.Model(path, threads=1)
    shapes = [(batch, length) for batch in range(1, 5) for length in range(1, 251)]
    readings = []
    for index in np.random.default_rng(0).permutation(len(shapes)):
        model.explain([shapes[index]] * len(model.inputs))
        readings.append(resident_megabytes())
    # By then the cache of plans is full.
    settled, last = readings[99], readings[-1]
    return verdict(
        last < 1.02 * settled,
        f"minilm: {settled:.0f} MB resident after 100 shapes, {last:.0f} MB after {len(shapes)}",
    )


def verdict(holds: bool, finding: str) -> bool:
    print("ok    " if holds else "MISSED", finding, flush=True)
    return holds


def main(folder: Path, names: list[str]) -> bool:
    results = []
    # Memory is read first, before other models have left free space in the heap.
    if "minilm" in names:
        path = folder / "minilm/model.onnx"
        results += [check_replanning_memory(path), check_replanning_time(path)]
    results += [check_model(name, folder / name / "model.onnx") for name in names]
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1]), sys.argv[2:] or MODELS) else 1)
