"""The results as Markdown tables and an SVG chart."""

import math
import statistics
from collections.abc import Iterable
from html import escape

from bench.engines import ENGINES
from bench.measure import Result


def figure(value: float) -> str:
    """Three significant digits."""
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def cell(result: Result, engine: str, name: str) -> str:
    timing = result.timings.get(engine)
    if timing is None:
        return ""
    text = figure(getattr(timing, name))
    return text if timing.correct else f"({text})"


def ratio_text(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}"


def by_threads(results: list[Result]) -> dict[str, list[Result]]:
    counts = sorted({result.threads for result in results})
    return {
        f"{count} thread{'s' * (count > 1)}": [r for r in results if r.threads == count]
        for count in counts
    }


def summary(results: list[Result]) -> str:
    """For each class of model, the geometric mean of a ratio and, in brackets, the worst."""
    groups = by_threads(results)
    first = next(iter(groups.values()))

    def spread(group: list[Result], kind: str, name: str) -> str:
        ratios = [ratio for r in group if r.kind == kind and (ratio := r.ratio(name))]
        return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else ""

    def row(kind: str) -> list[str]:
        speeds = [spread(group, kind, "run_ms") for group in groups.values()]
        rest = [spread(first, kind, name) for name in ("load_ms", "memory_mb")]
        return [kind, str(sum(r.kind == kind for r in first)), *speeds, *rest]

    header = ["Class", "Models", *(f"Run, {title}" for title in groups), "Load", "Memory"]
    return table(header, map(row, sorted({result.kind for result in results})))


def run_times(results: list[Result], engines: list[str]) -> str:
    def row(result: Result) -> list[str]:
        own = result.timings.get("lamina")
        share = f"{result.ceiling_ms / own.run_ms:.0%}" if own else ""
        times = [cell(result, engine, "run_ms") for engine in engines]
        return [f"`{result.model}`", *times, ratio_text(result.ratio("run_ms")), share]

    titles = [ENGINES[engine].title for engine in engines]
    return table(["Model", *titles, "Speed-up", "Of ceiling"], map(row, results))


def costs(results: list[Result], engines: list[str]) -> str:
    def both(result: Result, engine: str) -> str:
        return " / ".join(filter(None, (cell(result, engine, x) for x in ("load_ms", "memory_mb"))))

    rows = ([f"`{r.model}`", *(both(r, engine) for engine in engines)] for r in results)
    return table(["Model", *(ENGINES[engine].title for engine in engines)], rows)


def markdown(results: list[Result], engines: list[str]) -> str:
    groups = by_threads(results)
    parts = [summary(results)]
    for title, group in groups.items():
        parts += [f"### Milliseconds a run, {title}", run_times(group, engines)]
    title, group = next(iter(groups.items()))
    parts += [f"### Load and first run in ms / peak memory in MB, {title}", costs(group, engines)]
    return "\n\n".join(parts)


def chart(results: list[Result]) -> str:
    """A bar for each speed-up, on a logarithmic axis."""
    colours = ["#2a6fb0", "#e08a1e", "#3b9c5f", "#9a5fb8"]
    models = list(dict.fromkeys(result.model for result in results))
    groups = by_threads(results)
    row_height, top, width = 8 * len(groups) + 6, 50, 760
    bottom = top + row_height * len(models)

    def x(ratio: float) -> float:
        return 440 + 72 * math.log2(min(max(ratio, 0.125), 16))

    def text(left: float, y: float, words: str, anchor: str, fill: str = "#222") -> str:
        place = f'x="{left:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
        return f'<text {place} fill="{fill}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 25}"',
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(10, 20, "Lamina's speed-up over the fastest peer", "start"),
    ]
    for tick in (0.125, 0.25, 0.5, 1, 2, 4, 8, 16):
        parts.append(f'<path d="M{x(tick):.0f} {top - 5}V{bottom}" stroke="#bbb"/>')
        parts.append(text(x(tick), bottom + 15, f"{tick}x", "middle"))
    for row, model in enumerate(models):
        parts.append(text(200, top + row_height * (row + 0.5), model, "end"))
    for index, (title, group) in enumerate(groups.items()):
        colour = colours[index % len(colours)]
        parts.append(text(x(1) + 90 * index, 38, f"■ {title}", "start", colour))
        for result in group:
            if ratio := result.ratio("run_ms"):
                y = top + row_height * models.index(result.model) + 8 * index + 4
                parts.append(
                    f'<path d="M{x(1):.0f} {y}H{x(ratio):.0f}" stroke="{colour}" stroke-width="7"/>'
                )
    return "\n".join([*parts, "</svg>\n"])
