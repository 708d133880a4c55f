"""What `run` writes: annotated pictures and videos, the progress bar, and failures to write."""

import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import (
    SOURCE_ROOT,
    assert_box_drawn,
    count_frames,
    draw_balls,
    failure,
    limit_file_size,
    parse_lines,
    read_frames,
    read_video,
    run,
    save_balls,
    started,
    tidlinfer,
)
from PIL import Image
from usb_camera import CENTRES, plug_in
from watching import running

ENDLESS = ["test:ball", "--max-frames", 2_000_000_000]


@pytest.mark.parametrize(
    ("name", "kind"), [("a.png", "PNG"), ("a.JPG", "JPEG"), ("a.webp", "WEBP")]
)
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_picture_is_annotated(name, kind, mode):
    draw_balls([(100, 80), (250, 180)], (321, 243)).convert(mode).save("in.png")
    (line,) = run("ball", "in.png", "--output", name)
    picture = Image.open(name)
    assert (picture.format, picture.size, len(line["objects"])) == (kind, (321, 243), 2)
    for found in line["objects"]:
        assert_box_drawn(picture.convert("RGB"), found["box"])


@pytest.mark.parametrize("name", ["in.png", "in.jpg"])
def test_picture_without_findings_has_the_photos_pixels(name):
    pixels = np.random.default_rng(1).integers(0, 256, (31, 45, 3), np.uint8)
    Image.fromarray(pixels).save(name, subsampling=0)
    run("ball", name, "--threshold", 1, "--output", "out.png")
    np.testing.assert_array_equal(Image.open("out.png"), Image.open(name))


@pytest.mark.parametrize("extension", ["mp4", "mov", "mkv", "webm", "avi"])
def test_video_is_annotated_and_plays(clip, extension):
    done = tidlinfer("run", "ball", clip, "--output", f"out.{extension}")
    lines = parse_lines(done.stdout)
    assert (len(lines), done.stderr) == (10, "")
    for line, frame in zip(lines, read_video(f"out.{extension}", 320, 240), strict=True):
        assert_box_drawn(frame, line["objects"][0]["box"])


@pytest.mark.parametrize("extension", ["mp4", "webm", "avi"])
def test_video_of_odd_and_changing_size_without_times(extension):
    with open("in.mjpeg", "wb") as stream:
        for size in [(319, 239)] * 3 + [(160, 160)] * 3:
            draw_balls([(80, 80)], size).save(stream, "JPEG")
    lines = run("ball", "in.mjpeg", "--output", f"out.{extension}")
    assert [line["width"] for line in lines] == [319] * 3 + [160] * 3
    assert len(read_video(f"out.{extension}", 320, 240)) == 6


def test_picture_of_a_video_is_its_first_frame(clip):
    lines = run("ball", clip, "--output", "out.png")
    assert len(lines) == 10
    assert Path("out.png").read_bytes().count(b"IEND") == 1
    assert_box_drawn(Image.open("out.png"), lines[0]["objects"][0]["box"])


def test_folder_gets_a_file_for_each_input(clip):
    for folder in "ab":
        os.mkdir(folder)
    photos = ["a/x.png", "b/x.png", "x-2.png", "y.jpg"]
    for i, photo in enumerate(photos):
        save_balls(photo, [(50 + 60 * i, 100)])
    lines = run("ball", *photos, f"door={clip}", "--output", "new/out")
    names = ["x.png", "x-2.png", "x-2-2.png", "y.jpg"]
    assert set(os.listdir("new/out")) == {*names, "door.mp4"}
    for line, name in zip(lines, names, strict=False):
        assert_box_drawn(Image.open(f"new/out/{name}"), line["objects"][0]["box"])


@pytest.mark.parametrize(
    "arguments",
    [
        "in.png --output in.png",
        "in.png --output ./link.png",
        "in.png --output .",
        "in.png --output new/../",
        "other=in.png other.png --output .",
        "in.png --output model.png",
        "in.png --labels-file other.png --output other.png",
    ],
)
def test_output_never_overwrites_a_source(arguments):
    shutil.copy(SOURCE_ROOT / "models" / "ball" / "model.onnx", "model.png")
    files = [Path(name) for name in (save_balls("in.png"), save_balls("other.png"), "model.png")]
    os.symlink("in.png", "link.png")
    before = [file.read_bytes() for file in files]
    assert "overwrite" in failure("run", "--model", "model.png", *arguments.split())
    assert [file.read_bytes() for file in files] == before


def test_photo_cannot_become_a_video():
    assert ".png" in failure("run", "ball", save_balls("in.png"), "--output", "out.mp4", status=2)


@pytest.mark.parametrize("name", ["out.png", "out.mp4", "out.mkv", "out.avi"])
def test_full_disk_is_an_error(clip, name):
    os.symlink("/dev/full", name)
    message = tidlinfer("run", "ball", clip, "--output", name, status=1).stderr
    assert message.count("\n") == 1 and name in message and "space" in message


def test_disk_that_fills_up_ends_the_run():
    run("ball", "test:ball", "--max-frames", 1)  # GStreamer's registry is written without a limit.
    done = tidlinfer(
        "run", "ball", *ENDLESS, "-o", "out.avi", status=1, preexec_fn=limit_file_size(50_000)
    )
    assert "out.avi" in done.stderr


def test_output_in_a_missing_folder():
    assert "no/out.png" in failure("run", "ball", save_balls("in.png"), "--output", "no/out.png")


def test_closed_pipe_is_an_error_and_leaves_a_playable_file():
    with started("run", "ball", *ENDLESS, "--output", "out.mp4") as process:
        process.stdout.readline()
        process.stdout.close()
        assert "Broken pipe" in process.stderr.read()
        assert process.wait() == 1
    assert len(read_video("out.mp4", 640, 480)) >= 1


def test_closed_standard_output_is_an_error():
    arguments = ["run", "ball", save_balls("in.png"), "--output", "out.png"]
    assert "standard output" in failure(*arguments, preexec_fn=lambda: os.close(1))
    assert Image.open("out.png").size == (320, 240)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_leaves_a_playable_file(stop):
    with started("run", "ball", *ENDLESS, "never=test:snow", "--output", "out") as process:
        first = process.stdout.readline()
        process.send_signal(stop)
        lines = parse_lines(first + process.stdout.read())
        assert process.wait() == 0
    assert os.listdir("out") == ["ball.mp4"]
    assert len(read_video("out/ball.mp4", 640, 480)) == len(lines)


@pytest.fixture
def display(monkeypatch):
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is needed for a window")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "320x240x24", "-noreset", "-nocursor"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield
        server.terminate()


def test_video_is_shown_and_written(display, clip):
    assert len(run("ball", clip, "--show", "--output", "out.mp4")) == count_frames("out.mp4") == 10


def test_camera_is_shown(display):
    with running("ball", "usb=/dev/video0", "--show", env=plug_in(MJPG=15)) as service:
        service.wait_for_frames("usb", 10)
        (screen,) = read_frames(320, 240, "ximagesrc num-buffers=1 show-pointer=false")
        assert service.end() == 0
    x, y = CENTRES["MJPG"]
    assert screen[y, x].min() > 200 and screen[10, 10].max() < 50


def test_photo_stays_on_the_screen(display):
    with started("run", "ball", save_balls("in.png"), "--show") as process:
        (line,) = parse_lines(process.stdout.readline())
        (screen,) = read_frames(320, 240, "ximagesrc num-buffers=1 show-pointer=false")
        assert_box_drawn(screen, line["objects"][0]["box"])
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_show_without_a_display():
    headless = {"DISPLAY": None, "WAYLAND_DISPLAY": None}
    assert "display" in failure("run", "ball", "test:ball", "--show", env=headless)


def test_progress_bar_only_on_a_terminal():
    assert not tidlinfer("run", "ball", "test:ball", "--max-frames", 30).stderr

    terminal, far_end = pty.openpty()
    with open(os.devnull, "w") as null, open(terminal, "rb", buffering=0) as screen:
        options = {"stdout": null, "stderr": far_end, "env": {"TERM": "xterm"}}
        with started("run", "ball", *ENDLESS, **options) as process:
            os.close(far_end)
            shown = b""
            while b"frames" not in shown:
                shown += screen.read(100)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 0
    assert shown.startswith(b"\r[.") and b"0%" in shown


def test_tags_do_not_hide_each_other():
    def pixels_of_each_track(centres):
        run("ball", save_balls("in.png", centres), "--track", "-o", "out.png")
        picture = np.asarray(Image.open("out.png").convert("RGB"))
        colours = [(0x19, 0xD3, 0xA2), (0xFF, 0x5A, 0x5F)]
        return [(picture == colour).all(axis=2).sum() for colour in colours]

    apart = pixels_of_each_track([(60, 100), (200, 100)])
    assert min(apart) > 800
    assert pixels_of_each_track([(100, 100), (150, 100)]) == pytest.approx(apart, rel=0.15)
