#!/usr/bin/env python3
"""Tunes the detectors of the reference data on its clips and photos, and scores them on COCO.

It fails if one loses more than a point of AP50 on pictures that it was not tuned on:

    tests/compare/tuned_accuracy.py build/tools/tidlinfer ../shared/data
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "command"))
import coco

MODELS = ["yolox_nano_f32_onnx", "fastestdet_f32_onnx"]
MOST_LOSS = 1.0


def score(command, model, folder, precision):
    options = ["--threshold", "0.01", "--max-detections", "100", "--precision", precision]
    printed = subprocess.check_output([command, "run", model, folder / "images", *options])
    detections = [
        coco.Detection(Path(line["source"]).name, found["class_id"], found["box"], found["score"])
        for line in map(json.loads, printed.splitlines())
        for found in line["objects"]
    ]
    return coco.ap50(detections, coco.read_truths(folder / "boxes.tsv"))


def measure_loss(command, data, name):
    with tempfile.TemporaryDirectory() as folder:
        model = shutil.copy(data / "models" / name / "model.onnx", folder)
        inputs = [*sorted((data / "media/video").iterdir()), data / "media/photos"]
        subprocess.run([command, "tune", model, *inputs], check=True)
        exact, tuned = (score(command, model, data / "sets/coco_val", p) for p in ("model", "auto"))
    print(f"{name}: AP50 {exact:.1f} in float, and {tuned:.1f} tuned", flush=True)
    return exact - tuned


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    losses = [measure_loss(arguments.command, arguments.data, name) for name in MODELS]
    sys.exit(int(max(losses) > MOST_LOSS))


if __name__ == "__main__":
    main()
