"""Lamina beside ONNX Runtime on one thread, when every run has a shape or a value that is new."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import lamina
from bench.changing_models import STREAMS, Stream, export
from bench.report import figure, table


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def one_round(ort: Any, stream: Stream) -> list[list[float]]:
    """With new sessions: for each run but the first, Lamina's seconds, the peer's, and Lamina's
    when the run is repeated."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    peer = ort.InferenceSession(stream.model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in peer.get_inputs()]
    session = lamina.load(stream.model, threads=1)
    rows = []
    results: list[tuple[Any, Any]] = []
    for inputs in stream.runs:
        feeds = dict(zip(names, inputs, strict=True))
        own, found = timed(partial(session.run, feeds))
        again, _ = timed(partial(session.run, feeds))
        other, expected = timed(partial(peer.run, None, feeds))
        rows.append([own, other, again])
        results += zip(found, expected, strict=True)
    for mine, theirs in results:
        error = 1e-3 * np.abs(theirs).max(initial=0)
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=error, strict=True)
    return rows[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the models whose names hold one")
    parser.add_argument("--rounds", type=int, default=5, help="each run counts at its fastest")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    streams = dict(STREAMS)
    if corpus := os.environ.get("LAMINA_CORPUS"):
        for folder in sorted(Path(corpus).glob("field/exports/*")):
            streams[folder.name.removesuffix("_onnx")] = partial(export, folder)
    rows = []
    for name, make in streams.items():
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        stream = make()
        rounds = [one_round(onnxruntime, stream) for _ in range(arguments.rounds)]
        own, other, again = 1e6 * np.min(rounds, axis=0).mean(axis=0)
        rows.append([name, *map(figure, (own, again, other)), f"{other / own:.2f}"])
    print(table(["Model", "Lamina, µs", "Repeated", "ONNX Runtime", "Speed-up"], rows))


if __name__ == "__main__":
    main()
