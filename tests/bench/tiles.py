#!/usr/bin/python3
"""A detector's AP50 on 1080p mosaics of COCO pictures, with and without tiles."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "command"))
import coco  # noqa: E402

WIDTH, HEIGHT = 1920, 1080


def make_mosaics(pictures, truths, columns, rows, folder):
    """Fits each picture into a cell, and returns the truths in the mosaics' pixels."""
    width, height, moved = WIDTH // columns, HEIGHT // rows, []
    for first in range(0, len(pictures), columns * rows):
        mosaic, path = Image.new("RGB", (WIDTH, HEIGHT), (114,) * 3), folder / f"{first}.png"
        for cell, source in enumerate(pictures[first : first + columns * rows]):
            picture = Image.open(source).convert("RGB")
            scale = min(width / picture.width, height / picture.height)
            size = round(picture.width * scale), round(picture.height * scale)
            left, top = cell % columns * width, cell // columns * height
            mosaic.paste(picture.resize(size, Image.Resampling.LANCZOS), (left, top))
            for truth in truths:
                if truth.image == source.name:
                    x, y, w, h = (scale * number for number in truth.box)
                    moved.append(truth._replace(image=str(path), box=(left + x, top + y, w, h)))
        mosaic.save(path, compress_level=1)
    return moved


def detect(model, mosaics, tiles):
    command = [ROOT / "build/tools/tidlinfer", "run", model, *mosaics, f"--tiles={tiles}"]
    command += ["--threshold=0.01", "--max-detections=3000"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [
        coco.Detection(line["source"], found["class_id"], tuple(found["box"]), found["score"])
        for line in map(json.loads, output.splitlines())
        for found in line["objects"]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a detector of COCO's 80 classes")
    parser.add_argument("set", type=Path, help="a folder with images/ and boxes.tsv")
    parser.add_argument("--grid", default="4x3", help="the pictures in a mosaic")
    parser.add_argument("--tiles", nargs="+", default=["1x1", "2x1", "3x2", "5x3"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truths = make_mosaics(
            sorted((options.set / "images").iterdir()),
            coco.read_truths(options.set / "boxes.tsv"),
            *map(int, options.grid.split("x")),
            folder,
        )
        for tiles in options.tiles:
            found = detect(options.model, sorted(folder.iterdir()), tiles)
            print(f"tiles={tiles}: AP50 {coco.ap50(found, truths):.1f}", flush=True)


if __name__ == "__main__":
    main()
