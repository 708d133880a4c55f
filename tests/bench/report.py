"""Turns the benchmark's figures into Markdown tables and a chart."""

import html
import re
import statistics
from pathlib import Path

US = "tidlinfer"
Engines = dict[str, list[float]]
Figures = dict[str, dict[str, Engines]]

RATES = {"throughput", "scaling", "pipeline"}
TITLES = {
    "one-core": "One core, time for a frame",
    "throughput": "All cores, frames a second",
    "latency": "All cores, time for one frame",
    "frame": "One core, 1080p NV12 frame to results, against `videoconvertscale` and a peer",
    "preprocessing": "1080p NV12 to a 416x416 input, against `videoconvertscale`",
    "scaling": "All cores against one, frames a second",
    "pipeline": "The pipeline's frames a second, against the pool with preprocessing",
    "load": "Opening a model to its first result, against ONNX Runtime",
    "memory": "Peak memory, against ONNX Runtime",
}
HEADINGS = {
    "one-core": "One core",
    "throughput": "Frames a second",
    "latency": "One frame",
    "frame": "From 1080p",
    "load": "Load",
    "memory": "Memory",
}


def is_8_bit(model: str) -> bool:
    return not re.search("_f(16|32)_", model)


def ratio(measure: str, engines: Engines) -> float:
    """How many times better than the best other engine: the median over rounds, against each."""
    sign = 1 if measure in RATES else -1
    return min(
        statistics.median(
            (ours / theirs) ** sign for ours, theirs in zip(engines[US], figures, strict=True)
        )
        for name, figures in engines.items()
        if name != US
    )


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] + ["---:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def summary(figures: Figures) -> str:
    rows = []
    for measure in (name for name in TITLES if name in figures):
        groups = {}
        for model, engines in figures[measure].items():
            kind = ", 8-bit models" if is_8_bit(model) else ", float models"
            title = TITLES[measure] + kind * (measure == "one-core")
            groups.setdefault(title, []).append(ratio(measure, engines))
        for title, ratios in groups.items():
            rows.append([title, f"{statistics.geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x"])
    return table(["Measure", "Geometric mean", "Worst model"], rows)


def by_model(figures: Figures) -> str:
    measures = [name for name in HEADINGS if name in figures]
    times = figures.get("one-core", {})
    engines = list(dict.fromkeys(name for row in times.values() for name in row))
    models = dict.fromkeys(model for name in measures for model in figures[name])
    rows = []
    for model in sorted(models, key=lambda name: (is_8_bit(name), name)):
        cells = [times[model].get(name) for name in engines]
        cells = [f"{statistics.median(cell):.2f}" if cell else "-" for cell in cells]
        for name in measures:
            row = figures[name].get(model)
            cells.append(f"{ratio(name, row):.2f}x" if row else "-")
        rows.append([model, *cells])
    return table(
        ["Model", *(f"{name}, ms" for name in engines), *map(HEADINGS.get, measures)], rows
    )


def tables(figures: Figures, caption: str) -> str:
    return "\n\n".join([caption, summary(figures), by_model(figures)])


def chart(figures: Figures, machine: str) -> str:
    """A bar for each model: its speed on one core, where the fastest peer's is 1."""
    ratios = {model: ratio("one-core", row) for model, row in figures["one-core"].items()}
    left, top, step, unit = 230, 56, 20, 420 / max(*ratios.values(), 1)
    bottom = top + step * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22" font-size="15" font-weight="bold">'
        "Speed on one core, against the fastest of ONNX Runtime, OpenVINO and LiteRT</text>",
        f'<text x="12" y="40" fill="#555">{html.escape(machine)}. Orange is 8-bit.</text>',
    ]
    for row, model in enumerate(sorted(ratios, key=lambda name: (is_8_bit(name), -ratios[name]))):
        y, width = top + row * step, ratios[model] * unit
        colour = "#e08a2e" if is_8_bit(model) else "#3572b0"
        parts += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{html.escape(model)}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>',
            f'<text x="{left + width + 6:.0f}" y="{y + 12}">{ratios[model]:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.0f} {top - 4}V{bottom + 2}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{left + unit:.0f}" y="{bottom + 16}" text-anchor="middle">fastest peer</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def write_docs(docs: Path, text: str, figures: Figures, machine: str) -> None:
    page = docs / "speed.md"
    before, _, after = page.read_text().split("<!-- tests/bench/run --docs -->")
    page.write_text("<!-- tests/bench/run --docs -->".join([before, f"\n{text}\n", after]))
    (docs / "speed.svg").write_text(chart(figures, machine))
