"""The plugin as an application sees it: the manual's examples, and whole pipelines."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BALL_RADIUS,
    BUILD_ROOT,
    SOURCE_ROOT,
    TIMEOUT,
    assert_balls,
    assert_box_drawn,
    bright_centre,
    draw_balls,
    environment,
    gst_launch,
    parse_lines,
    read_frames,
)


@pytest.fixture(autouse=True)
def with_plugin(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("GST_PLUGIN_PATH_1_0", str(BUILD_ROOT / "gst"))
    monkeypatch.setenv("GST_REGISTRY_1_0", str(tmp_path_factory.getbasetemp() / "registry.bin"))


def words_printed(*command):
    output = subprocess.check_output(command, env=environment(), timeout=TIMEOUT, text=True)
    return [line.split() for line in output.splitlines()]


def film(paths):
    """The start of a pipeline that plays balls at the given centres, a list of them a frame."""
    Path("film.rgb").write_bytes(b"".join(draw_balls(centres).tobytes() for centres in paths))
    return "filesrc location=film.rgb ! rawvideoparse format=rgb width=320 height=240"


def json_lines(*pipeline):
    gst_launch(*pipeline, "! tidljson ! filesink location=lines.json")
    return parse_lines(Path("lines.json").read_text())


def test_python_and_c_read_objects_and_tensors():
    printed = words_printed(sys.executable, SOURCE_ROOT / "docs/examples/read_meta.py")
    frames = read_frames(320, 240, "videotestsrc pattern=ball num-buffers=3")
    assert len(printed) == 3 * len(frames)
    for number, frame in enumerate(frames):
        found, region, tensor = printed[3 * number : 3 * number + 3]
        assert (found[1], region[1]) == ("ball", "0")
        for words in (found, region):
            box = [float(word) for word in words[2:]]
            assert_balls({"objects": [{"label": "ball", "box": box}]}, [bright_centre(frame)])
        assert tensor[1:5] == ["float32", "1", "1680", "6"]

    from_c = words_printed(BUILD_ROOT / "tests/command/read-meta")
    assert from_c == [words for words in printed if words[0] != "region"]


@pytest.mark.parametrize("interval", [1, 3])
def test_crossing_balls_keep_their_ids(interval):
    paths = [[(40 + 6 * t, 60 + 3 * t), (280 - 6 * t, 60 + 3 * t)] for t in range(40)]
    lines = json_lines(
        film(paths), f"! tidlinfer model=ball inference-interval={interval} ! tidltrack"
    )
    assert [line["inferred"] for line in lines] == [t % interval == 0 for t in range(len(paths))]

    pairs = set()
    for t, (line, centres) in enumerate(zip(lines, paths, strict=True)):
        # Speed is unknown before the second look, and balls that touch may be found as one.
        if t < interval or abs(centres[0][0] - centres[1][0]) < 4 * BALL_RADIUS:
            continue
        assert_balls(line, centres)
        for found in line["objects"]:
            assert found.get("predicted", False) != line["inferred"]
            ball = np.argmin([abs(x - BALL_RADIUS - found["box"][0]) for x, _ in centres])
            pairs.add((ball, found["track_id"]))
    assert len(pairs) == 2 and {track for _, track in pairs} == {1, 2}


def test_boxes_follow_a_scaler_that_adds_borders():
    (line,) = json_lines(
        film([[(100, 80)]]),
        "! tidlinfer model=ball ! videoconvert ! videoscale",
        "! video/x-raw,format=I420,width=320,height=400,pixel-aspect-ratio=1/1",
    )
    assert_balls(line, [(100, 160)])


def test_boxes_follow_a_crop_that_moves_no_pixels():
    (line,) = json_lines(
        film([[(100, 80), (280, 200)]]), "! tidlinfer model=ball ! videocrop left=40 right=100"
    )
    assert_balls(line, [(60, 80)])


def test_overlay_holds_boxes_and_spares_the_other_branch():
    frames = read_frames(
        320,
        240,
        film([[(100, 80)]] * 3),
        "! tidlinfer model=ball inference-interval=3 ! tee name=both",
        "! queue ! filesink location=clean.rgb both. ! queue ! tidloverlay",
    )
    assert len(frames) == 3
    for frame in frames:
        assert_box_drawn(frame, (80, 60, 40, 40))
    assert Path("clean.rgb").read_bytes() == Path("film.rgb").read_bytes()
