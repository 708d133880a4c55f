"""`--skip-still` on files and cameras, and the choice of a camera's decoder."""

import shutil
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BUILD_ROOT,
    assert_balls,
    assert_box_drawn,
    draw_balls,
    gst_launch,
    parse_lines,
    read_video,
    run,
    tidlinfer,
)
from rtsp_camera import filming
from watching import CALM

PARKED = (60, 200)
SHAPES = ["--lines=gate: 0.5,1 0.5,0", "--zones=bay: 0,0.7 0.4,0.7 0.4,1 0,1"]
CLOCK = "--ignore=0.8,0 1,0 1,0.1 0.8,0.1"
JPEG = "jpegenc quality=90 ! qtmux"
H264 = "openh264enc gop-size=10 multi-thread=1 scene-change-detection=false {} ! h264parse ! mp4mux"
H265 = (
    "x265enc log-level=none speed-preset=ultrafast key-int-max=10 qp=28"
    " option-string=bframes=3:b-adapt=0:scenecut=0:open-gop={} ! h265parse ! mp4mux"
)


def film(path, scenes, rate, encoding, noise=1.0):
    """The balls of each scene, before a dark texture with sensor noise and a blinking clock."""
    random = np.random.default_rng(1)
    backdrop = np.kron(random.integers(10, 50, (60, 80)), np.ones((4, 4)))
    with Path("frames.raw").open("wb") as file:
        for number, balls in enumerate(scenes):
            frame = np.maximum(backdrop, np.asarray(draw_balls(balls).convert("L")))
            frame[8:14, 290:296] = 90 * (number // 5 % 2)
            frame += noise * random.standard_normal(frame.shape, np.float32)
            file.write(frame.clip(0, 255).astype(np.uint8).tobytes())
    gst_launch(
        "filesrc location=frames.raw ! rawvideoparse format=gray8 width=320 height=240",
        f"framerate={rate}/1 ! videoconvert ! video/x-raw,format=I420 ! {encoding} ! filesink",
        f"location={path}",
    )
    return path


def events(lines):
    return [(event["type"], line["frame"]) for line in lines for event in line["events"]]


def test_parked_ball_stays_and_a_slow_one_is_counted_after_a_long_stillness():
    scenes = [[PARKED, (140 + max(number - 80, 0) / 2, 80)] for number in range(150)]
    video = film("yard.mov", scenes, 4, JPEG)
    options = ["ball", video, *SHAPES, CLOCK, "--loiter-time=15"]
    every, lines = run(*options), run("--skip-still", *options, "--output=out.mkv")
    assert [kind for kind, _ in events(lines)] == ["enter", "loiter", "in"]
    for ours, theirs in zip(events(lines), events(every), strict=True):
        assert ours == (theirs[0], pytest.approx(theirs[1], abs=1))
    for line, balls in zip(lines, scenes, strict=True):
        assert_balls(line, balls)
        assert line["inferred"] != line.get("still", False)
        assert {found["track_id"] for found in line["objects"]} == {1, 2}
    # For a second after the start, and then every five.
    assert [line["frame"] for line in lines[:80] if line["inferred"]] == [*range(5), 24, 44, 64]
    assert all(line["inferred"] for line in lines[83:])
    assert_box_drawn(read_video("out.mkv", 320, 240)[50], [40, 180, 40, 40])


def test_cascade_and_interval_follow():
    video = film("yard.mov", [[PARKED]] * 10 + [[(200, 100)]] * 10, 4, JPEG)
    options = ["--skip-still", "--inference-interval=3", CLOCK, "--then=ball", "--crop-margin=1"]
    script = run("ball", video, *options, "--threshold=0.1")
    kinds = "".join("s" if "still" in x else "I" if x["inferred"] else "-" for x in script)
    assert kinds == "I--I--IsssI--I--Isss"
    for before, line in pairwise(script):
        if "still" in line:
            assert line["objects"] == before["objects"]
            assert any("parent_id" in found for found in line["objects"])


def test_cameras_decode_only_key_frames_and_lose_no_movement():
    # One ball comes and goes between two key frames, and the other starts to creep.
    dash = [[PARKED, (100 + 20 * (n - 62), 80)] if 62 <= n < 69 else [PARKED] for n in range(130)]
    creep = [[PARKED, (150 + max(n - 54, 0) * 0.7, 80)] for n in range(130)]
    fixed = H264.format("rate-control=off qp-min=28 qp-max=28")
    cameras = {
        "dash": (dash, "h264", fixed, 1),
        "creep": (creep, "h264", fixed, 1),
        "reordered": (dash, "h265", H265.format(0), 1),
        "open": (dash, "h265", H265.format(1), 1),
        "noisy": (dash, "h264", H264.format("rate-control=bitrate bitrate=2000000"), 5),
    }
    with ExitStack() as stack:
        inputs = []
        for name, (scenes, codec, encoding, noise) in cameras.items():
            video = film(f"{name}.mp4", scenes, 25, encoding, noise)
            camera = stack.enter_context(filming("--file", video, "--codec", codec))
            inputs.append(f"{name}={camera.url()}")
        log = {"GST_DEBUG": "tidlsrc:5", "GST_DEBUG_NO_COLOR": 1}
        options = ["--skip-still", CLOCK, *SHAPES, *CALM, "--max-frames=80"]
        done = tidlinfer("run", "ball", *inputs, *options, env=log)
    # The log tells the cameras apart only by their decoders' names.
    idle = {x.split("<")[1].split(">")[0] for x in done.stderr.splitlines() if "undecoded" in x}
    assert len(idle) == 3, done.stderr
    for name, (scenes, *_) in cameras.items():
        lines = [line for line in parse_lines(done.stdout) if line["source"] == name]
        for line, balls in zip(lines, scenes[:80], strict=True):
            assert_balls(line, balls)
        assert all(b["pts"] - a["pts"] > 5e6 for a, b in pairwise(lines))
        assert all("still" in line for line in lines[40:54]), name
        assert [kind for kind, _ in events(lines)] == ["enter", "in"], name


@pytest.mark.parametrize("n_decoded", [0, 3])
def test_hardware_decoder_comes_first_and_software_when_it_fails(n_decoded):
    Path("plugins").mkdir()
    shutil.copy(BUILD_ROOT / "tests/command/mockdecoder.plugin", "plugins/libgstmockdecoder.so")
    env = {"GST_PLUGIN_PATH_1_0": Path("plugins").absolute(), "TIDLINFER_TEST_DECODED": n_decoded}
    with filming() as camera:
        done = tidlinfer("run", "ball", camera.url(), *CALM, "--max-frames=5", env=env)
    widths = [line["width"] for line in parse_lines(done.stdout)]
    assert widths == [64] * n_decoded + [320] * (5 - n_decoded)
    assert "the hardware decoder failed, so software is used" in done.stderr
