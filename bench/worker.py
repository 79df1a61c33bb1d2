"""One engine on one model, in a process of its own. It talks pickles on stdin and stdout."""

import importlib
import os
import pickle
import statistics
import sys
import time
from pathlib import Path

from bench.engines import ENGINES, Run


def memory_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def time_round(run: Run, seconds: float) -> float:
    """The median milliseconds of at least two runs."""
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while (start := time.perf_counter()) < stop or len(times) < 2:
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median_low(times)


def main() -> None:
    # Engines print to the standard output, so the replies get a copy of it to themselves.
    with os.fdopen(os.dup(1), "wb", buffering=0) as replies:
        os.dup2(2, 1)
        name, path, threads, inputs = pickle.load(sys.stdin.buffer)
        engine = ENGINES[name]
        module = importlib.import_module(engine.module)
        if name.endswith("+lamina"):
            importlib.import_module("lamina")  # No engine's time or memory includes its import.
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        idle_mb = memory_mb("VmRSS")
        start = time.perf_counter()
        run = engine.load(module, path, threads, inputs)
        outputs = run()
        replies.write(pickle.dumps((1000 * (time.perf_counter() - start), list(outputs))))
        while True:
            milliseconds = time_round(run, pickle.load(sys.stdin.buffer))
            replies.write(pickle.dumps((milliseconds, memory_mb("VmHWM") - idle_mb)))


if __name__ == "__main__":
    main()
