"""The results as Markdown tables and an SVG chart."""

import math
import statistics
from html import escape

from bench.engines import ENGINES
from bench.measure import Result
from bench.tables import figure, table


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


def speed_ups(results: list[Result]) -> dict[str, dict[str, float]]:
    """With the fewest threads, by class and by model. The best worst case comes first."""
    classes: dict[str, dict[str, float]] = {}
    for result in next(iter(by_threads(results).values())):
        if ratio := result.ratio("run_ms"):
            classes.setdefault(result.kind, {})[result.model] = ratio
    return dict(sorted(classes.items(), key=lambda item: -min(item[1].values())))


def headline(results: list[Result]) -> str:
    def row(kind: str, ratios: list[float]) -> list[str]:
        figures = (statistics.geometric_mean(ratios), statistics.median(ratios), min(ratios))
        return [kind, str(len(ratios)), *map(ratio_text, figures)]

    rows = (row(kind, list(ratios.values())) for kind, ratios in speed_ups(results).items())
    return table(["Class", "Cases", "Geometric mean", "Median", "Worst"], rows)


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

    header = ["Class", "Cases", *(f"Run, {title}" for title in groups), "Load", "Memory"]
    return table(header, map(row, speed_ups(results)))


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


def details(results: list[Result], engines: list[str]) -> str:
    groups = by_threads(results)
    parts = []
    for title, group in groups.items():
        parts += [f"### Milliseconds a run, {title}", run_times(group, engines)]
    title, group = next(iter(groups.items()))
    parts += [f"### Load and first run in ms / peak memory in MB, {title}", costs(group, engines)]
    return "\n\n".join(parts)


def chart(results: list[Result]) -> str:
    """A row for each class with a dot for each speed-up, on a logarithmic axis."""
    classes = speed_ups(results)
    row_height, top, width = 38, 44, 760
    bottom = top + row_height * len(classes)

    def x(ratio: float) -> float:
        return 330 + 80 * math.log2(min(max(ratio, 0.25), 32))

    def text(left: float, y: float, words: str, anchor: str) -> str:
        return f'<text x="{left:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    def upright(left: float, start: float, end: float, stroke: str, weight: int = 1) -> str:
        path = f"M{left:.0f} {start:.0f}V{end:.0f}"
        return f'<path d="{path}" stroke="{stroke}" stroke-width="{weight}"/>'

    title = "Speed-up over the fastest peer on one core: a dot for each case, a bar for the median"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}"',
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(12, 24, title, "start"),
    ]
    for tick in (0.25, 0.5, 1, 2, 4, 8, 16, 32):
        parts.append(upright(x(tick), top, bottom, "#555" if tick == 1 else "#ddd"))
        parts.append(text(x(tick), bottom + 18, f"{tick}x{'+' * (tick == 32)}", "middle"))
    for row, (kind, ratios) in enumerate(classes.items()):
        middle = top + row_height * (row + 0.5)
        parts.append(text(150, middle + 4, kind, "end"))
        for index, (model, ratio) in enumerate(sorted(ratios.items(), key=lambda item: item[1])):
            # Neighbours take turns above and below the line, so that they do not hide each other.
            place = f'cx="{x(ratio):.0f}" cy="{middle + 8 * ((index + 1) % 3 - 1):.0f}" r="4"'
            colour = "#2a6fb0" if ratio >= 1 else "#d9741a"
            name = f"<title>{escape(model)}</title>"
            parts.append(f'<circle {place} fill="{colour}" fill-opacity="0.8">{name}</circle>')
        median = x(statistics.median(ratios.values()))
        parts.append(upright(median, middle - 15, middle + 15, "#222", 3))
    return "\n".join([*parts, "</svg>\n"])
