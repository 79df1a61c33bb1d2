"""Times one entry on one thread, in Lamina and in its format's own engine."""

import time
from dataclasses import dataclass

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import lamina
from bench.engines import Arrays, Run, bind_litert
from bench.operators.entry import Entry

TURN_SECONDS = 0.002
# Entries that take longer than this in all get fewer rounds.
ENTRY_SECONDS = 0.5


@dataclass(frozen=True)
class Timing:
    name: str
    own_us: float
    peer_us: float
    reference_layers: list[str]

    @property
    def speed_up(self) -> float:
        return self.peer_us / self.own_us


def load_peer(entry: Entry, file: bytes) -> Run:
    if entry.format == "tflite":
        return bind_litert(Interpreter(model_content=file, num_threads=1), entry.inputs)
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    feeds = dict(zip((port.name for port in session.get_inputs()), entry.inputs, strict=True))
    names = [port.name for port in session.get_outputs()]
    return lambda: session.run(names, feeds)


def check_outputs(entry: Entry, found: Arrays, expected: Arrays) -> None:
    for own, other in zip(found, expected, strict=True):
        if (own.dtype, own.shape) != (other.dtype, other.shape):
            raise ValueError(f"{own.dtype} {own.shape} should be {other.dtype} {other.shape}")
        if np.isfinite(entry.tolerance) and not np.array_equal(own, other):
            wanted = other.astype(np.float64)
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            error = entry.tolerance * largest if other.dtype.kind == "f" else entry.steps
            np.testing.assert_allclose(own.astype(np.float64), wanted, rtol=0, atol=error)


def turn(run: Run, calls: int) -> float:
    """Processor time, so that other programs disturb it less."""
    start = time.thread_time()
    for _ in range(calls):
        run()
    return (time.thread_time() - start) / calls


def time_entry(entry: Entry, rounds: int) -> Timing:
    file = entry.write()
    session = lamina.load(file, threads=1)
    runs: list[Run] = [lambda: session.run(entry.inputs), load_peer(entry, file)]
    check_outputs(entry, runs[0](), runs[1]())
    best = [turn(run, 1) for run in runs]
    calls = [1 + int(TURN_SECONDS / seconds) for seconds in best]
    for _ in range(min(rounds, 1 + int(ENTRY_SECONDS / sum(best)))):
        best = [min(b, turn(run, n)) for b, run, n in zip(best, runs, calls, strict=True)]
    slow = {layer.type for layer in session.explain().layers if layer.backend == "CpuRef"}
    return Timing(entry.name, 1e6 * best[0], 1e6 * best[1], sorted(slow))
