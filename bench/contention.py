"""How the time of a run grows when threads outnumber the cores that are free for them."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import lamina

MODELS = ["mlperf_tiny_vww_int8", "face_landmark", "mobilenet_v2_int8"]
CORES = sorted(os.sched_getaffinity(0))
ROUNDS = 5
SECONDS = 0.3


@dataclass(frozen=True)
class Setting:
    threads: int
    sessions: int = 1
    busy_processes: int = 0
    # The session starts its threads on all cores, and they are then moved to one.
    squeezed: bool = False


SETTINGS = {
    "A thread for each core": Setting(len(CORES)),
    "8 threads for each core": Setting(8 * len(CORES)),
    "4 sessions at once": Setting(len(CORES), sessions=4),
    "A busy process on each core": Setting(len(CORES), busy_processes=len(CORES)),
    "Confined to one core": Setting(len(CORES), squeezed=True),
}


def confine_threads(cores: list[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):  # It has just ended.
            os.sched_setaffinity(int(thread.name), cores)


def seconds_per_run(folder: Path, setting: Setting) -> float:
    """The mean over all sessions' runs, since a median would hide the stalls."""
    image = np.load(folder / "input_0.npy")
    model = lamina.Model(folder / "model.tflite", threads=setting.threads)
    sessions = [lamina.Session(model) for _ in range(setting.sessions)]
    for session in sessions:
        session.run(image)

    def count_runs(session: lamina.Session) -> int:
        runs = 0
        while runs == 0 or time.perf_counter() < start + SECONDS:
            session.run(image)
            runs += 1
        return runs

    with ExitStack() as stack:
        for _ in range(setting.busy_processes):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        if setting.squeezed:
            confine_threads(CORES[:1])
            stack.callback(confine_threads, CORES)
        pool = stack.enter_context(ThreadPoolExecutor(setting.sessions))
        start = time.perf_counter()
        runs = sum(pool.map(count_runs, sessions))
        return (time.perf_counter() - start) / runs


def main() -> None:
    print(
        f"The time of a run on {len(CORES)} cores, where one thread on an idle machine takes 1.\n"
    )
    print("| Model |", " | ".join(SETTINGS), "|\n| --- |" + " --: |" * len(SETTINGS))
    for name in MODELS:
        folder = Path(os.environ["LAMINA_CORPUS"]) / "models" / name
        settings = [Setting(1), *SETTINGS.values()]
        rounds = [[seconds_per_run(folder, setting) for setting in settings] for _ in range(ROUNDS)]
        alone, *others = np.median(rounds, axis=0)
        print(f"| `{name}` |", " | ".join(f"{other / alone:.2f}" for other in others), "|")


if __name__ == "__main__":
    main()
