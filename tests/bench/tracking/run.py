"""Prints the figures of docs/tracking.md. It needs the packages in requirements.txt."""

import argparse
from functools import partial
from pathlib import Path

import counts
import mot
import numpy as np
import runners

ROOT = Path(__file__).resolve().parents[3]
# The tracker's numbers were fitted to the other MOT17 sequences.
HELD_OUT = ["MOT17-04-val", "MOT17-11-val", "MOT17-13-val"]


def print_row(*cells: object) -> None:
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def compare_trackers(arguments: argparse.Namespace) -> None:
    folder = arguments.data / "sets/mot"
    mot17 = [path.name for path in sorted(folder.glob("MOT17-*"))]
    others = [name for name in mot.MOT15 if name.startswith("TUD")]
    whole = [mot.load(folder / name) for name in mot17 + others]
    trackers = {"`tidltrack`": partial(runners.run_ours, arguments.build)}
    trackers |= {name: partial(runners.run_peer, name) for name in arguments.peers}
    for step in arguments.steps:
        sequences = [sequence.thinned(step) for sequence in whole]
        columns = "HOTA", "IDF1", "Switches", "HOTA, held out", "HOTA, TUD", "µs a frame"
        print_heading(f"1 frame in {step}", *columns)
        for name, track in trackers.items():
            results, seconds = zip(*map(track, sequences), strict=True)
            scores = mot.score(sequences, list(results))
            print_row(
                name,
                *mot.combine(scores, mot17),
                mot.combine(scores, HELD_OUT)[0],
                mot.combine(scores, others)[0],
                round(1e6 * sum(seconds) / sum(sequence.length for sequence in sequences)),
            )


def compare_counts(arguments: argparse.Namespace) -> None:
    print_heading("YOLOX-Nano", "Gates, %", "Any lines, %", "Zones, %", "Ids counted")
    measure = partial(counts.measure_counts, arguments.build, arguments.data, arguments.seed)
    for name, model, options in [
        ("At its defaults", counts.FLOAT_MODEL, ""),
        ("`inference-interval=3`", counts.FLOAT_MODEL, "--inference-interval=3"),
        ("`resize=area`, held out", counts.FLOAT_MODEL, "--resize=area"),
        ("In 8 bits, held out", counts.QUANTISED_MODEL, ""),
    ]:
        print_row(name, *measure(model, options))


def compare_crowds(arguments: argparse.Namespace) -> None:
    print_heading("Detections a frame", "µs a frame")
    crowd = mot.load(arguments.data / "sets/mot/MOT17-04-val")
    for sequence in crowd, crowd.repeated(5, 2):
        seconds = min(runners.run_ours(arguments.build, sequence)[1] for _ in range(5))
        sums = len(sequence.detections), 1e6 * seconds
        print_row(*(round(total / sequence.length) for total in sums))


def compare_speeds(arguments: argparse.Namespace) -> None:
    print_heading("Metres a second", "Lower quartile", "Median", "Upper quartile", "99%")
    both = counts.measure_speeds(arguments.build, arguments.data)
    for name, speeds in zip(("`speed`", "The truth"), both, strict=True):
        print_row(name, *(f"{speed:.2f}" for speed in np.percentile(speeds, (25, 50, 75, 99))))


def main() -> None:
    tables = {
        "tracks": compare_trackers,
        "counts": compare_counts,
        "speeds": compare_speeds,
        "crowds": compare_crowds,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--peers", nargs="*", choices=runners.PEERS, default=list(runners.PEERS))
    parser.add_argument("--steps", nargs="+", type=int, default=[1, 6], help="use every Nth frame")
    parser.add_argument("--seed", type=int, default=1, help="of the lines and zones")
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments)


if __name__ == "__main__":
    main()
