"""Times each operator beside its format's own engine, and prints the worst first."""

import argparse
import re
import statistics
import sys

from bench.operators.families import FAMILIES, entries_of
from bench.operators.timing import Timing, time_entry
from bench.tables import figure, table


def summary(family: str, timings: list[Timing]) -> list[str]:
    ratios = [timing.speed_up for timing in timings]
    ahead = sum(ratio >= 1 for ratio in ratios) / len(ratios)
    mean = statistics.geometric_mean(ratios)
    return [family, str(len(ratios)), f"{mean:.2f}", f"{ahead:.0%}", f"{min(ratios):.2f}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.operators", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only entries that match it")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--rounds", type=int, default=7, help="each engine counts at its fastest")
    parser.add_argument("--below", type=float, help="list only the speed-ups under this")
    arguments = parser.parse_args()

    by_family: dict[str, list[Timing]] = {}
    failures = 0
    for family in arguments.families:
        for entry in entries_of(family):
            if not re.search(arguments.pattern, entry.name):
                continue
            try:
                timing = time_entry(entry, arguments.rounds)
            except Exception as error:  # Each engine has exceptions of its own.
                failures += 1
                print(f"Failed: {entry.name}: {' '.join(str(error).split())[:400]}")
            else:
                by_family.setdefault(family, []).append(timing)
    if not by_family:
        return 1

    timings = sorted((t for each in by_family.values() for t in each), key=lambda t: t.speed_up)
    rows = [
        [
            t.name,
            figure(t.own_us),
            figure(t.peer_us),
            f"{t.speed_up:.2f}",
            " ".join(t.reference_layers),
        ]
        for t in timings
        if arguments.below is None or t.speed_up < arguments.below
    ]
    print(table(["Entry", "Lamina, µs", "Peer", "Speed-up", "On CpuRef"], rows), end="\n\n")
    rows = [summary(family, each) for family, each in (by_family | {"all": timings}).items()]
    print(table(["Family", "Entries", "Geometric mean", "At 1.0 or more", "Worst"], rows))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
