"""CPU time to load, plan, run once and unload models of 1,000 to 100,000 layers."""

import argparse
import time
from pathlib import Path

import numpy as np

import lamina
from bench.growth.networks import IMAGE, NETWORKS, PINS
from bench.growth.writers import WRITERS


def model_file(folder: Path, name: str, form: str, count: int) -> Path:
    """Writing a model takes far longer than loading it, so the files are kept."""
    path = folder / f"{name}-{count}.{form}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(WRITERS[form](NETWORKS[name](count)))
    return path


def cpu_seconds(path: Path, pins: dict[str, str]) -> float:
    image = np.ones(IMAGE, np.float32)
    start = time.process_time()
    session = lamina.load(path, threads=1, pins=pins)
    session.run({port.name: image for port in session.inputs})
    del session
    return time.process_time() - start


def cell(path: Path, pins: dict[str, str], count: int, rounds: int) -> str:
    try:
        return f"{min(cpu_seconds(path, pins) for _ in range(rounds)) / count * 1e6:.0f}"
    except lamina.LimitExceeded:
        return "refused"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--layers", nargs="+", type=int, default=[1000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts")
    parser.add_argument("--folder", type=Path, default="build/growth", help="for the models")
    options = parser.parse_args()
    columns = [(form, count) for form in WRITERS for count in options.layers]
    print("Microseconds for each layer\n")
    print("| Network |", " | ".join(f"{form} {count:,}" for form, count in columns), "|")
    print("| --- |" + " --: |" * len(columns))
    for name in options.networks:
        paths = [(model_file(options.folder, name, form, count), count) for form, count in columns]
        cells = [cell(path, PINS.get(name, {}), count, options.rounds) for path, count in paths]
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
