"""Prints how processor time and peak memory grow with ten times the load, as Markdown tables.

Each figure is the least of several runs, and is followed by its ratio to the row above.
"""

import argparse
import tempfile
from pathlib import Path

import scaling_nodes
import scaling_objects
import scaling_pipelines

# Each subject is a module with these:
#   COLUMNS  the headings: the case, its size, and then each figure
#   SIZES    each ten times the one before; or from each case's name to such a list
#   CASES    from name to a function of (build folder, scratch folder, size). That prepares the
#            case, and returns a function which runs it once and returns the figures.
SUBJECTS = {
    "nodes": scaling_nodes,
    "objects": scaling_objects,
    "pipelines": scaling_pipelines,
}


def print_row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def format_figure(figure, earlier):
    text = f"{figure:.1f}" if figure < 100 else f"{figure:,.0f}"
    return f"{text} ({figure / earlier:.1f}x)" if earlier else text


def print_table(subject, build, runs):
    print_row(subject.COLUMNS)
    print_row(["---"] + ["---:"] * (len(subject.COLUMNS) - 1))
    for name, prepare in subject.CASES.items():
        earlier = [None] * (len(subject.COLUMNS) - 2)
        for size in subject.SIZES[name] if isinstance(subject.SIZES, dict) else subject.SIZES:
            with tempfile.TemporaryDirectory() as folder:
                run = prepare(build, Path(folder), size)
                least = [min(column) for column in zip(*(run() for _ in range(runs)), strict=True)]
            print_row([name, f"{size:,}", *map(format_figure, least, earlier)])
            earlier = least
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=SUBJECTS, action="append", help="a subject; all without")
    arguments = parser.parse_args()
    for name in arguments.only or SUBJECTS:
        print_table(SUBJECTS[name], arguments.build, arguments.runs)


if __name__ == "__main__":
    main()
