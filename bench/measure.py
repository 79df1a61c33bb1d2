"""Times the engines on one model, in alternating rounds."""

import pickle
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import inf
from typing import Any

from bench.engines import ENGINES
from bench.suite import Case


@dataclass
class Timing:
    correct: bool
    load_ms: float = 0
    run_ms: float = inf
    memory_mb: float = 0


@dataclass
class Result:
    """One model at one thread count. An engine that could not run it has no timing, and a figure
    that was not measured is 0."""

    model: str
    threads: int
    ceiling_ms: float
    timings: dict[str, Timing] = field(default_factory=dict)
    kind: str = "All"

    def ratio(self, figure: str) -> float | None:
        """The best correct peer's figure over Lamina's: above 1, Lamina leads."""
        figures = {name: getattr(t, figure) for name, t in self.timings.items() if t.correct}
        own = figures.pop("lamina", None)
        return min(figures.values()) / own if own and figures else None


class Worker:
    """It is stopped between its turns, so that its spinning threads cannot slow the others."""

    def __init__(self, stack: ExitStack, verbose: bool) -> None:
        self.process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "bench.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if verbose else subprocess.DEVNULL,
            )
        )
        stack.callback(self.process.kill)

    def ask(self, request: object) -> Any:
        """Raises EOFError if the engine fails."""
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        self.process.stdin.write(pickle.dumps(request))
        self.process.stdin.flush()
        reply = pickle.load(self.process.stdout)
        self.process.send_signal(signal.SIGSTOP)
        return reply


@dataclass(frozen=True)
class Method:
    engines: list[str]
    rounds: int
    seconds: float
    verbose: bool


def measure(case: Case, threads: int, method: Method) -> dict[str, Timing]:
    timings: dict[str, Timing] = {}
    workers: dict[str, Worker] = {}
    with ExitStack() as stack:
        for name in method.engines:
            if case.path.suffix not in ENGINES[name].suffixes:
                continue
            worker = Worker(stack, method.verbose)
            try:
                load_ms, outputs = worker.ask((name, str(case.path), threads, case.inputs))
            except EOFError:
                continue
            timings[name] = Timing(case.accepts(outputs), load_ms)
            workers[name] = worker
        for _ in range(method.rounds):
            for name, worker in workers.items():
                run_ms, timings[name].memory_mb = worker.ask(method.seconds)
                timings[name].run_ms = min(timings[name].run_ms, run_ms)
    return timings
