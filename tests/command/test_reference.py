"""Public models on real photos and video, against the results of their own runtimes."""

import gzip
import shutil
from pathlib import Path

import coco
import numpy as np
import pytest
from harness import (
    BUILD_ROOT,
    DATA,
    count_frames,
    gst_launch,
    parse_json,
    parse_lines,
    run,
    tidlinfer,
)
from PIL import Image

INFOS = {
    path.parent.name: parse_json(path.read_text())
    for path in sorted(DATA.glob("models/*/info.json"))
}
SCALINGS = {"mnist_f32_onnx": "unit", "mobilenet_v2_f32_onnx": "imagenet"}
YOLOX = "yolox_nano_f32_onnx"
CLIP = "media/video/pedestrians_576p.mp4"
SHARE_TOLERANCE = 0.03


def tolerances(info):
    """How far a score may be off, and how much boxes must overlap. The TFLite references were
    scaled by another method, and in a quantised model one different rounding spreads."""
    return (0.02, 0.95) if info["name"].endswith("f32_onnx") else (0.15, 0.75)


def models(wanted=lambda info: True):
    """Without the data, a case that the `data` fixture skips."""
    return [name for name, info in INFOS.items() if wanted(info)] or ["no data"]


def alone(data, name):
    """Copies a model into a folder with only its labels, and its scaling if it hides that."""
    info = INFOS[name]
    Path(name).mkdir(exist_ok=True)
    for file in (info["file"], "labels.txt"):
        shutil.copy(data / "models" / name / file, name)
    if name in SCALINGS:
        Path(name, "model.modelinfo").write_text(f"[tidlinfer]\nnormalize={SCALINGS[name]}\n")
    return f"{name}/{info['file']}"


def box_of(expected):
    left, top, right, bottom = expected["box_xyxy"]
    return left, top, right - left, bottom - top


def check_classes(line, info):
    found, expected = line["classes"][0], info["result"][0]
    assert (found["label"], found["class_id"]) == (expected["label"], expected["class_id"])
    assert found["score"] == pytest.approx(expected["score"], abs=tolerances(info)[0])


def check_points(found, points, size):
    assert len(found["keypoints"]) == len(points)
    distances = np.hypot(*(np.array(found["keypoints"])[:, :2] - points).T)
    assert np.median(distances) < 0.05 * size and distances.max() < 0.15 * size


def check_objects(line, info):
    """An object that scores close to the threshold may come or go."""
    margin, min_overlap = tolerances(info)
    sure = info["threshold"] + margin
    unmatched = list(line["objects"])
    for expected in info["result"]:
        box = box_of(expected)
        same = [found for found in unmatched if found["class_id"] == expected["class_id"]]
        found = max(same, key=lambda found: coco.overlap(found["box"], box), default=None)
        if not found or coco.overlap(found["box"], box) < min_overlap:
            assert expected["score"] < sure and expected is not info["result"][0], line
            continue
        unmatched.remove(found)
        assert found["label"] == expected["label"]
        assert found["score"] == pytest.approx(expected["score"], abs=tolerances(info)[0])
        points = [(point["x"], point["y"]) for point in expected.get("keypoints", [])]
        if points := points or expected.get("landmarks_xy"):
            check_points(found, points, box[3])
    assert all(found["score"] < sure for found in unmatched)


def check_pose(line, info):
    (found,), (expected,) = line["objects"], info["result"]
    assert found["score"] == pytest.approx(expected["score"], abs=tolerances(info)[0])
    points = np.array([(point["x"], point["y"]) for point in expected["keypoints"]])
    check_points(found, points, np.ptp(points[:, 1]))


def check_segments(line, info):
    found = {segment["label"]: segment["score"] for segment in line["segments"]}
    expected = {segment["label"]: segment["pixel_share"] for segment in info["result"]}
    for label in (found.keys() | expected.keys()) - {"background"}:
        assert found.get(label, 0) == pytest.approx(expected.get(label, 0), abs=SHARE_TOLERANCE)


CHECKS = {
    "classification": check_classes,
    "detection": check_objects,
    "face": check_objects,
    "pose": check_pose,
    "segmentation": check_segments,
}


@pytest.mark.parametrize("name", models())
def test_model_gives_its_result_from_its_photo(data, name):
    info = INFOS[name]
    (line,) = run(alone(data, name), data / info["photo"])
    CHECKS[info["task"]](line, info)


def ap50_of(data, name, *options):
    folder = data / "sets" / "coco_val"
    photos = sorted(folder.glob("images/*.jpg"))
    lines = run(alone(data, name), *photos, "--threshold", 0.01, "--max-detections", 100, *options)
    assert len(lines) == len(photos)

    # Some models keep a place for COCO's unused categories; the set does not.
    labels = Path(name, "labels.txt").read_text().splitlines()
    categories = np.cumsum([label != "???" for label in labels]) - 1
    detections = [
        coco.Detection(Path(line["source"]).name, categories[o["class_id"]], o["box"], o["score"])
        for line in lines
        for o in line["objects"]
        if o["label"] != "???"
    ]
    return coco.ap50(detections, coco.read_truths(folder / "boxes.tsv"))


@pytest.mark.parametrize("name", models(lambda info: "coco_val_ap50" in info))
def test_ap50_is_the_references(data, name):
    reference = INFOS[name]["coco_val_ap50"]
    expected = reference["value"] if isinstance(reference, dict) else 100 * reference
    score = ap50_of(data, name)
    print(f"AP50 {score:.1f}, reference {expected:.1f}")
    assert score == pytest.approx(expected, abs=1.5)


def test_half_precision_keeps_the_ap50(data):
    full, half = (ap50_of(data, YOLOX, "--precision", word) for word in ("model", "half"))
    print(f"AP50 {half:.2f} with half, {full:.2f} in float32")
    assert half >= full - 0.3


def test_ap50_of_a_known_case():
    first, second, elsewhere = (0, 0, 10, 10), (20, 0, 10, 10), (50, 50, 10, 10)
    truths = [coco.Truth("a", 0, box, False) for box in (first, second)]
    truths += [coco.Truth("a", 0, (100, 100, 90, 90), True), coco.Truth("a", 1, first, False)]
    ranked = [(110, 110, 5, 5), first, first, elsewhere, second]
    detections = [coco.Detection("a", 0, box, 1 - i / 10) for i, box in enumerate(ranked)]
    # Class 0: precision is 1 up to recall 0.5, then 2/4. Class 1 has no detection.
    assert coco.ap50(detections, truths) == pytest.approx(100 * (51 + 50 * 0.5) / 101 / 2)


def test_yolox_photo_is_annotated(data):
    info = INFOS[YOLOX]
    photo = data / info["photo"]
    (line,) = run(data / "models" / YOLOX / "model.onnx", photo, "--output", "out.png")
    changed = np.abs(np.asarray(Image.open("out.png"), int) - Image.open(photo)).max(axis=2) > 40
    assert changed.mean() < 0.1
    for found, expected in zip(line["objects"][:3], info["result"][:3], strict=True):
        assert coco.overlap(found["box"], box_of(expected)) > 0.95
        x, y, width, height = (round(value) for value in found["box"])
        assert changed[y + height - 3 : y + height + 3, x : x + width].any(axis=0).mean() > 0.8


def test_yolox_pipeline_finds_the_people_and_writes_the_video(data, monkeypatch):
    monkeypatch.setenv("GST_PLUGIN_PATH_1_0", str(BUILD_ROOT / "gst"))
    model = alone(data, YOLOX)
    gst_launch(
        "filesrc",
        f"location={data / CLIP}",
        f"! decodebin ! tidlinfer model={model} batch-size=4 ! tee name=t",
        "! queue ! tidljson ! filesink location=out.jsonl",
        "t. ! queue ! tidloverlay ! videoconvert ! jpegenc ! avimux ! filesink location=out.avi",
    )
    lines = parse_lines(Path("out.jsonl").read_text())
    frames = count_frames(data / CLIP)
    assert [line["frame"] for line in lines] == list(range(frames))
    assert count_frames("out.avi") == frames
    assert all(any(found["label"] == "person" for found in line["objects"]) for line in lines)


def test_results_are_the_same_at_every_batch_size(data):
    arguments = [alone(data, YOLOX), data / CLIP, "--max-frames", 19]
    single, *batched = (run(*arguments, "--batch-size", size) for size in (1, 0, 2, 4, 7, 32))
    assert [line["frame"] for line in single] == list(range(19))
    assert all(lines == single for lines in batched)


def test_eval_gives_the_reference_output(data):
    def load(name):
        with gzip.open(data / "models" / YOLOX / "ref" / f"{name}.npy.gz") as file:
            return np.load(file)

    np.save("x.npy", load("input"))
    tidlinfer("eval", alone(data, YOLOX), "--input", "x.npy", "--output-dir", ".")
    tolerance = INFOS[YOLOX]["tolerance"]["max_abs"]
    np.testing.assert_allclose(np.load("output_0.npy"), load("output_0"), rtol=0, atol=tolerance)
