"""Lamina beside ONNX Runtime on one thread, when every run has a shape or a value that is new."""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import lamina
from bench.changing_models import STREAMS, Stream, export, sentences
from bench.measure import Result, Timing
from bench.tables import figure, table

MINILM = Path(__file__).resolve().parents[1] / "models/minilm"
ROUNDS = 5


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


@dataclass(frozen=True)
class Times:
    """Mean microseconds for a run."""

    model: str
    own: float
    peer: float
    repeated: float

    def result(self) -> Result:
        times = {"lamina": self.own, "onnxruntime": self.peer}
        timings = {name: Timing(True, run_ms=time / 1000) for name, time in times.items()}
        return Result(self.model, 1, 0, timings, "Changing shapes")


def measure(words: Sequence[str] = (), rounds: int = ROUNDS) -> list[Times]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    streams = dict(STREAMS)
    if corpus := os.environ.get("LAMINA_CORPUS"):
        for folder in sorted(Path(corpus).glob("field/exports/*")):
            streams[folder.name.removesuffix("_onnx")] = partial(export, folder)
    if (MINILM / "model.onnx").exists():
        streams["minilm, 4 to 128 tokens"] = partial(sentences, MINILM)
    times = []
    for name, make in streams.items():
        if not words or any(word in name for word in words):
            stream = make()
            seconds = [one_round(onnxruntime, stream) for _ in range(rounds)]
            times.append(Times(name, *1e6 * np.min(seconds, axis=0).mean(axis=0)))
    return times


def markdown(times: list[Times]) -> str:
    rows = (
        [t.model, *map(figure, (t.own, t.repeated, t.peer)), f"{t.peer / t.own:.2f}"] for t in times
    )
    return table(["Model", "Lamina", "Lamina, again", "ONNX Runtime", "Speed-up"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the models whose names hold one")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="each run counts at its fastest")
    print("Microseconds a run\n", markdown(measure(**vars(parser.parse_args()))), sep="\n")
