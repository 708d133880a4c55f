"""The stages after the network, on frames with more and more objects."""

import subprocess
from functools import partial

COLUMNS = ["Stage", "Objects", "A frame, µs", "Peak, MiB"]
SIZES = [100, 1000, 10000]


def prepare(stage, build, _folder, size):
    def run():
        command = [build / "tests/bench/bench-objects", stage, str(size)]
        milliseconds, kib = map(float, subprocess.check_output(command).split())
        return [1000 * milliseconds, kib / 1024]

    return run


CASES = {
    "Suppression, 4 boxes an object": partial(prepare, "suppress"),
    "Merging 4x4 tiles": partial(prepare, "merge"),
    "Tracking": partial(prepare, "track"),
    "2 zones and 2 lines": partial(prepare, "zones"),
}
