"""Times each host with Lamina's plug-in, beside the plain host and Lamina alone."""

import statistics
import sys

from bench.arguments import chosen_models, common_parser
from bench.engines import ENGINES, HOSTS
from bench.measure import Method, Result, measure
from bench.report import cell, ratio_text
from bench.suite import read_case
from bench.tables import table


def engines_of(host: str) -> list[str]:
    return [host, f"{host}+lamina", "lamina"]


def gain(result: Result, host: str, over: str) -> float | None:
    """The time of the engine `over`, divided by that of the host with the plug-in."""
    plugged, other = result.timings.get(f"{host}+lamina"), result.timings.get(over)
    return other.run_ms / plugged.run_ms if plugged and other else None


def markdown(results: list[Result], host: str) -> str:
    engines = engines_of(host)
    rows = [
        [result.model, *(cell(result, engine, "run_ms") for engine in engines)]
        + [ratio_text(gain(result, host, over)) for over in (host, "lamina")]
        + [cell(result, engine, "load_ms") for engine in engines[:2]]
        for result in results
    ]
    gains = [[ratio for r in results if (ratio := gain(r, host, o))] for o in (host, "lamina")]
    for title, summarize in (("Geometric mean", statistics.geometric_mean), ("Worst", min)):
        figures = [ratio_text(summarize(ratios) if ratios else None) for ratios in gains]
        rows.append([title, "", "", "", *figures, "", ""])
    titles = [f"{ENGINES[engine].title}, ms" for engine in engines]
    speeds = ["Speed over the host's", "Over Lamina's"]
    return table(["Model", *titles, *speeds, "Host's load, ms", "With Lamina"], rows)


def main() -> int:
    parser = common_parser("python -m bench.hosts", __doc__)
    parser.add_argument("--hosts", nargs="+", default=list(HOSTS), choices=list(HOSTS))
    arguments = parser.parse_args()
    models = chosen_models(arguments.models)
    wrong = set()
    for host in arguments.hosts:
        method = Method(engines_of(host), arguments.rounds, arguments.seconds, arguments.verbose)
        for threads in arguments.threads:
            results = []
            for name, path in models.items():
                if path.suffix not in ENGINES[host].suffixes:
                    continue
                print(name, file=sys.stderr)
                timings = measure(read_case(path), threads, method)
                results.append(Result(name, threads, 0, timings))
                plugged = timings.get(f"{host}+lamina")
                if host in timings and not (plugged and plugged.correct):
                    wrong.add(name)
            print(f"\n{ENGINES[host].title}, threads: {threads}\n\n{markdown(results, host)}")
    if wrong:
        print("The plug-in failed or is out of tolerance on", *sorted(wrong), file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
