"""Counts AArch64 instructions a run, beside each format's own engine: `make count-arm64`."""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

import lamina
from bench import generation
from bench.engines import Arrays
from bench.suite import find_models, read_case
from bench.tables import figure, table

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
SYSTEM = BUILD / "arm64-peers"
CACHED_TOKENS = 64


@dataclass(frozen=True)
class Core:
    emulated: str
    # The peers choose their kernels by this, and not only by the features.
    part: str


CORES = {
    "A72": Core("cortex-a72", "0xd08"),
    "A76": Core("cortex-a76", "0xd0b"),
    "X3": Core("max,sve=off,sme=off", "0xd4e"),
}


def describe_to_guest(core: Core) -> None:
    """QEMU shows the guest these files in place of this machine's."""
    facts = {"processor\t": 0, "CPU implementer\t": "0x41", "CPU architecture": 8}
    facts |= {"CPU variant\t": "0x0", "CPU part\t": core.part, "CPU revision\t": 0}
    files = {f"sys/devices/system/cpu/{name}": "0" for name in ("online", "possible", "present")}
    files["proc/cpuinfo"] = "".join(f"{name}: {value}\n" for name, value in facts.items())
    for name, text in files.items():
        (SYSTEM / name).parent.mkdir(parents=True, exist_ok=True)
        (SYSTEM / name).write_text(text + "\n")


def count(core: Core, *command: str | Path) -> int | None:
    """The instructions of the command's last run; nothing if it fails."""
    settings = {
        "LD_LIBRARY_PATH": BUILD / "arm64-sysroot/usr/lib/aarch64-linux-gnu",
        "PYTHONHOME": SYSTEM / "usr",
        "PYTHONPATH": SYSTEM / "wheels",
        "OPENBLAS_NUM_THREADS": 1,
        "ORT_DISABLE_TELEMETRY": 1,
    }
    qemu: list[str | Path] = ["qemu-aarch64", "-cpu", core.emulated, "-L", SYSTEM]
    qemu += ["-plugin", BUILD / "release/lib/libinstruction_counter.so"]
    qemu += [word for name, value in settings.items() for word in ("-E", f"{name}={value}")]
    result = subprocess.run([*qemu, *command], capture_output=True, text=True, check=False)
    return int(result.stdout.split()[-1]) if result.returncode == 0 else None


def decoder_inputs(tokens: int, past: int) -> Arrays:
    given = generation.feeds(np.resize(generation.SENTENCE, tokens).tolist(), past)
    arrays = []
    for port in lamina.load(generation.MODEL).inputs:
        if port.name in given:
            arrays.append(given[port.name])
        else:
            _, heads, _, depth = port.shape or ()
            arrays.append(np.zeros((1, heads or 0, past, depth or 0), np.float32))
    return arrays


def cases(patterns: list[str]) -> Iterator[tuple[str, Path, list[Arrays]]]:
    """Each with the inputs of some runs, of which the last is counted."""
    corpus = os.environ.get("LAMINA_CORPUS")
    for name, path in find_models(Path(corpus) if corpus else None, ROOT / "models").items():
        if any(fnmatch(name, pattern) for pattern in patterns):
            yield name, path, [read_case(path).inputs] * 2
    if "decode" in patterns:
        pasts = range(CACHED_TOKENS - 2, CACHED_TOKENS + 1)
        yield "decode", generation.MODEL, [decoder_inputs(1, past) for past in pasts]
    if "prefill" in patterns:
        yield "prefill", generation.MODEL, [decoder_inputs(16, 0)] * 2


def saved(runs: list[Arrays], folder: Path) -> list[Path]:
    folders = [Path(tempfile.mkdtemp(dir=folder)) for _ in runs]
    for own, arrays in zip(folders, runs, strict=True):
        for index, array in enumerate(arrays):
            np.save(own / f"input_{index}.npy", array)
    return folders


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser("python -m bench.instructions", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", metavar="PATTERN", help="names or wildcards; `decode` or `prefill`")
    add("--cores", nargs="+", default=list(CORES), choices=CORES)
    add("--fast-math", action="store_true", help="set FastMathEnabled in Lamina")
    arguments = parser.parse_args()
    models = [(name, path, saved(runs, folder)) for name, path, runs in cases(arguments.models)]
    rows = [[f"`{name}`"] for name, _, _ in models] + [["Geometric mean (worst)"]]
    own = [BUILD / "arm64/bin/run_lamina"]
    peer = [SYSTEM / "usr/bin/python3.11", Path(__file__).with_name("run_peer.py")]
    for core in map(CORES.__getitem__, arguments.cores):
        describe_to_guest(core)
        ratios = []
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            counts = [
                (
                    pool.submit(count, core, *own, path, str(arguments.fast_math), *runs),
                    pool.submit(count, core, *peer, path, *runs),
                )
                for _, path, runs in models
            ]
        for row, futures in zip(rows, counts, strict=False):
            ours, theirs = (future.result() for future in futures)
            ratios += [theirs / ours] if ours and theirs else []
            row.append(f"{figure(ours / 1e6)} ({ratios[-1]:.2f})" if ours and theirs else "failed")
        rows[-1].append(f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})")
    print(table(["Millions of instructions (the peer's over Lamina's)", *arguments.cores], rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
