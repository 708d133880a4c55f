"""COCO's average precision at an overlap of 0.5, as pycocotools computes it."""

import csv
from collections import defaultdict
from typing import NamedTuple

import numpy as np

MAX_DETECTIONS = 100


class Truth(NamedTuple):
    image: str
    category: int
    box: tuple  # x, y, width, height
    is_crowd: bool


class Detection(NamedTuple):
    image: str
    category: int
    box: tuple
    score: float


def read_truths(path):
    with open(path, newline="", encoding="utf-8") as file:
        return [
            Truth(
                row["file"],
                int(row["class_id"]),
                tuple(float(row[key]) for key in "xywh"),
                row["iscrowd"] == "1",
            )
            for row in csv.DictReader(file, delimiter="\t")
        ]


def overlap(box, other, is_crowd=False):
    """Intersection over union; against a crowd, the share of `box` that lies inside it."""
    width = min(box[0] + box[2], other[0] + other[2]) - max(box[0], other[0])
    height = min(box[1] + box[3], other[1] + other[3]) - max(box[1], other[1])
    if width <= 0 or height <= 0:
        return 0.0
    common, area = width * height, box[2] * box[3]
    return common / (area if is_crowd else area + other[2] * other[3] - common)


def match(detections, truths):
    """Yields (score, is a hit) for one image and category, leaving out what lies in a crowd."""
    free = [truth.box for truth in truths if not truth.is_crowd]
    crowds = [truth.box for truth in truths if truth.is_crowd]
    for found in sorted(detections, key=lambda found: -found.score)[:MAX_DETECTIONS]:
        overlaps = [overlap(found.box, box) for box in free]
        if max(overlaps, default=0) >= 0.5:
            del free[np.argmax(overlaps)]
            yield found.score, True
        elif all(overlap(found.box, crowd, is_crowd=True) < 0.5 for crowd in crowds):
            yield found.score, False


def average_precision(outcomes, n_targets):
    hits = np.cumsum([is_hit for _, is_hit in sorted(outcomes, key=lambda outcome: -outcome[0])])
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return best_from_here[np.searchsorted(hits / n_targets, np.linspace(0, 1, 101))].mean()


def ap50(detections, truths):
    """In percent: the mean over the categories that have a target."""
    cases = defaultdict(lambda: ([], []))
    for side, items in enumerate((detections, truths)):
        for item in items:
            cases[item.category, item.image][side].append(item)
    outcomes, n_targets = defaultdict(list), defaultdict(int)
    for (category, _), (found, wanted) in sorted(cases.items()):
        outcomes[category] += match(found, wanted)
        n_targets[category] += sum(not truth.is_crowd for truth in wanted)
    return 100 * np.mean([average_precision(outcomes[c], n) for c, n in n_targets.items() if n])
