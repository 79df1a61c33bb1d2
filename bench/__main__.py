"""Times Lamina beside its peers: `make bench`, or `python -m bench --help`."""

import argparse
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import lamina
from bench import changing, generation, report
from bench.arguments import ROOT, chosen_models, common_parser
from bench.engines import ENGINES, PEERS
from bench.measure import Method, Result, measure
from bench.suite import Case, classify, read_case

RESULTS_HEADING = "\n## Results\n"


def parse_arguments() -> argparse.Namespace:
    parser = common_parser("python -m bench", __doc__)
    add = parser.add_argument
    add("--peers", nargs="*", default=PEERS, choices=PEERS)
    add("--write-docs", action="store_true", help="put the results in the manual and the README")
    add("--report", type=Path, metavar="FILE", help="write the results, and the machine's details")
    return parser.parse_args()


def version_of(engine: str) -> str:
    return lamina.__version__ if engine == "lamina" else version(ENGINES[engine].package)


def describe_machine(engines: list[str], ceiling: lamina.Ceiling) -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{ENGINES[name].title} {version_of(name)}" for name in engines)
    return (
        f"{found[1] if found else platform.machine()}, {len(os.sched_getaffinity(0))} cores, each "
        f"with a ceiling of {ceiling.float32 / 1e9:.0f} GMAC/s in float32 and "
        f"{ceiling.int8 / 1e9:.0f} in int8.\n{versions}."
    )


def machine_details() -> str:
    """What tells one board or build from another, and nothing that names its owner."""
    commands = [
        ["git", "-C", str(ROOT), "describe", "--always", "--dirty"],
        ["uname", "--kernel-release", "--machine"],
        ["lscpu"],
        ["lscpu", "--extended"],
        ["free", "--human"],
    ]
    texts = [
        subprocess.run(c, capture_output=True, text=True, check=False).stdout for c in commands
    ]
    texts.append(f"CpuAcc: {lamina.default_options('CpuAcc')}\n")
    return "## The machine\n\n```text\n" + "\n".join(texts) + "```\n"


def survey(case: Case) -> tuple[int, bool]:
    """The model's multiply-adds, and whether they are quantised."""
    session = lamina.load(case.path, threads=1)
    session.run(case.inputs)
    macs = sum(workload.macs for workload in session.explain().workloads)
    return macs, any(port.quantization for port in session.inputs)


def run_suite(
    models: dict[str, Path], counts: list[int], method: Method
) -> tuple[list[Result], lamina.Ceiling]:
    measured = []
    ceilings = []
    for name, path in models.items():
        print(name, file=sys.stderr)
        case = read_case(path)
        try:
            work = survey(case)
        except lamina.UnsupportedModel:
            work = (0, False)  # The other models are still timed, and this one counts as failed.
        measured += [(name, threads, work, measure(case, threads, method)) for threads in counts]
        ceilings.append(lamina.measure_ceiling())
    # The best of all, since a shared machine is seldom quiet for long.
    best = max(ceilings, key=lambda ceiling: ceiling.int8)
    results = []
    for name, threads, (macs, is_quantized), timings in measured:
        rate = threads * (best.int8 if is_quantized else best.float32)
        results.append(Result(name, threads, 1000 * macs / rate, timings, classify(name)))
    return results, best


def write_docs(machine: str, results: list[Result], tables: str) -> None:
    """Rewrites the results in the manual, and the README's table."""
    page = ROOT / "docs/performance.md"
    method = page.read_text().partition(RESULTS_HEADING)[0]
    picture = "![Each model's speed-up over its fastest peer, by class](performance.svg)"
    page.write_text(f"{method}{RESULTS_HEADING}\n{machine}\n\n{picture}\n\n{tables}\n")
    page.with_suffix(".svg").write_text(report.chart(results))
    readme = ROOT / "README.md"
    headline = report.headline(results) + "\n"
    readme.write_text(re.sub(r"\| Class \|.*\n(\|.*\n)*", lambda _: headline, readme.read_text()))


def main() -> int:
    arguments = parse_arguments()
    models = chosen_models(arguments.models)
    method = Method(
        ["lamina", *arguments.peers], arguments.rounds, arguments.seconds, arguments.verbose
    )
    results, ceiling = run_suite(models, arguments.threads, method)
    machine = describe_machine(method.engines, ceiling)
    details = [report.details(results, method.engines)]
    if arguments.models == ["*"]:
        streams = changing.measure()
        results += [stream.result() for stream in streams]
        details += ["### Microseconds a run, when each is new", changing.markdown(streams)]
    if arguments.models == ["*"] and generation.MODEL.exists():
        speeds = generation.measure(arguments.threads)
        results += generation.results(speeds)
        details += ["### Tokens a second, for the prompt / after it", generation.markdown(speeds)]
    tables = "\n\n".join([report.summary(results), *details])
    print(machine, tables, sep="\n\n")
    if arguments.write_docs:
        write_docs(machine, results, tables)
    if arguments.report:
        parts = ["# Lamina's benchmark", machine, tables, machine_details()]
        arguments.report.write_text("\n\n".join(parts))
        print("Wrote", arguments.report)
    wrong = {
        r.model for r in results if "lamina" not in r.timings or not r.timings["lamina"].correct
    }
    if wrong:
        print("Lamina failed or is out of tolerance on", *sorted(wrong), file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
