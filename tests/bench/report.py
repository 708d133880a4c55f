"""Turns the benchmark's figures into Markdown tables and a chart."""

import html
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from models import Group, Model

US, HALF, TUNED = "tidlinfer", "half", "tuned"
OUR_ENGINES = (US, HALF, TUNED)
# Ends the name of a peer whose default precision is not the model's own.
DEFAULT = ", default"
Engines = dict[str, list[float]]
Figures = dict[str, dict[Model, Engines]]

RATES = {"throughput", "pipeline"}
MARKER = "<!-- tests/bench/run --docs -->"


@dataclass(frozen=True)
class Row:
    title: str
    measure: str
    groups: tuple[Group, ...] = tuple(Group)
    engine: str = US


FLOATS = (Group.LARGE_FLOAT, Group.SMALL_FLOAT)
SUMMARY = [
    Row("Today's models, float32 against float32", "one-core", (Group.LARGE_FLOAT,)),
    Row("Small models, float32 against float32", "one-core", (Group.SMALL_FLOAT,)),
    Row("Today's models, `half` against the peers' default", "one-core", FLOATS[:1], HALF),
    Row("Small models, `half` against the peers' default", "one-core", FLOATS[1:], HALF),
    Row("Tuned detectors against the peers' default on the float file", "one-core", FLOATS, TUNED),
    Row("Today's quantised files, against the same files", "one-core", (Group.LARGE_QUANTISED,)),
    Row("Small 8-bit files, against the same files", "one-core", (Group.SMALL_QUANTISED,)),
    Row("All cores, frames a second", "throughput"),
    Row("All cores, time for one frame", "latency"),
    Row("1080p NV12 frame to results, against `videoconvertscale` and a peer", "frame"),
    Row("The pipeline's frames a second, against the pool with preprocessing", "pipeline"),
    Row("Opening a model to its first result, against ONNX Runtime", "load"),
    Row("Peak memory, against ONNX Runtime", "memory"),
]
HEADINGS = {
    "throughput": "Frames a second",
    "latency": "One frame",
    "frame": "From 1080p",
    "load": "Load",
    "memory": "Memory",
}


def figure(rounds: list[float]) -> float:
    """The ratio of two such means is also the mean of the rounds' own ratios."""
    return statistics.geometric_mean(rounds)


def rivals(engines: Engines, ours: str) -> list[str]:
    """Only `half` and tuned models meet a peer's default precision."""
    others = [name for name in engines if name not in OUR_ENGINES]
    if ours == US:
        return [name for name in others if not name.endswith(DEFAULT)]
    return [name for name in others if name + DEFAULT not in others]


def ratio(measure: str, engines: Engines, ours: str = US) -> float | None:
    """How many times better than the best rival."""
    if ours not in engines or not rivals(engines, ours):
        return None
    sign = 1 if measure in RATES else -1
    return min((figure(engines[ours]) / figure(engines[x])) ** sign for x in rivals(engines, ours))


def show_ratio(value: float | None) -> str:
    return f"{value:.2f}x" if value is not None else "-"


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] + ["---:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def summary(figures: Figures) -> str:
    rows = []
    for row in SUMMARY:
        ratios = [
            value
            for model, engines in figures.get(row.measure, {}).items()
            if model.group in row.groups and (value := ratio(row.measure, engines, row.engine))
        ]
        if ratios:
            rows.append(
                [row.title, *map(show_ratio, [statistics.geometric_mean(ratios), min(ratios)])]
            )
    return table(["Measure", "Geometric mean", "Lowest model"], rows)


def in_order(models) -> list[Model]:
    return sorted(models, key=lambda model: (list(Group).index(model.group), model.name))


def time_cell(engines: Engines, name: str) -> str:
    if name not in engines:
        return "-"
    ms = figure(engines[name])
    text = f"{ms:.{3 if ms < 1 else 2 if ms < 10 else 1}f}"
    return text + (f" ({show_ratio(ratio('one-core', engines, name))})" * (name in OUR_ENGINES))


def times(figures: Figures, wanted: Callable[[Model], bool], own: str) -> str:
    rows = {model: row for model, row in figures["one-core"].items() if wanted(model)}
    names = {name for row in rows.values() for name in row}
    names = [*(x for x in OUR_ENGINES if x in names), *sorted(names - set(OUR_ENGINES))]
    headings = {US: f"{US}, {own}", HALF: "`half`", TUNED: "Tuned"}
    return table(
        ["Model, ms on one core", *(headings.get(name, name) for name in names)],
        [[model.name, *(time_cell(rows[model], x) for x in names)] for model in in_order(rows)],
    )


def other_measures(figures: Figures) -> str:
    measures = [name for name in HEADINGS if name in figures]
    rows = [
        [model.name, *(show_ratio(ratio(x, figures[x].get(model, {}))) for x in measures)]
        for model in in_order({model for name in measures for model in figures[name]})
    ]
    return table(["Model, in its own precision", *map(HEADINGS.get, measures)], rows)


def plain_evaluators(figures: Figures) -> str:
    share, name = max((max(row[US]), model.name) for model, row in figures["profile"].items())
    return f"The largest share that a `_reference` step takes is {share:.1%}, in {name}."


def tables(figures: Figures, caption: str) -> str:
    parts = [caption, summary(figures)]
    if "one-core" in figures:
        parts.append(times(figures, lambda model: model.is_float, "float32"))
        parts.append(times(figures, lambda model: not model.is_float, "8 bits"))
    if figures.keys() & HEADINGS.keys():
        parts.append(other_measures(figures))
    if "profile" in figures:
        parts.append(plain_evaluators(figures))
    return "\n\n".join(parts)


def chart(figures: Figures, machine: str) -> str:
    """Bars for each model: its speed on one core, where the fastest peer's is 1."""
    rows = figures["one-core"]
    bars = [
        (model, name, value)
        for model in in_order(rows)
        for name in OUR_ENGINES
        if (value := ratio("one-core", rows[model], name))
    ]
    left, top, step, unit = 230, 56, 14, 420 / max(value for _, _, value in bars)
    parts, y = [], top
    for model, name, value in bars:
        if name == US:
            y += step // 2
            label = html.escape(model.name)
            parts.append(f'<text x="{left - 8}" y="{y + 10}" text-anchor="end">{label}</text>')
        is_8_bit = name == TUNED or not model.is_float
        colour = "#e08a2e" if is_8_bit else "#3572b0" if name == US else "#4aa179"
        label = show_ratio(value) + f" {name}" * (name != US)
        parts += [
            f'<rect x="{left}" y="{y}" width="{value * unit:.0f}" height="12" fill="{colour}"/>',
            f'<text x="{left + value * unit + 6:.0f}" y="{y + 10}">{label}</text>',
        ]
        y += step
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{y + 28}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            '<text x="12" y="22" font-size="15" font-weight="bold">'
            "Speed on one core, against the fastest of ONNX Runtime, OpenVINO and LiteRT</text>",
            f'<text x="12" y="40" fill="#555">{html.escape(machine)}. '
            "Blue is float32, green 16 bits, orange 8.</text>",
            *parts,
            f'<path d="M{left + unit:.0f} {top}V{y + 2}" stroke="#222" stroke-dasharray="3"/>',
            f'<text x="{left + unit:.0f}" y="{y + 16}" text-anchor="middle">fastest peer</text>',
            "</svg>\n",
        ]
    )


def write_docs(docs: Path, text: str, figures: Figures, machine: str) -> None:
    page = docs / "speed.md"
    before, _, after = page.read_text().split(MARKER)
    page.write_text(MARKER.join([before, f"\n{text}\n", after]))
    (docs / "speed.svg").write_text(chart(figures, machine))
