"""`--events`: snapshots and clips, in the folder, the database and the broker."""

import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BALL_RADIUS,
    SOURCE_ROOT,
    bright_centre,
    draw_balls,
    gst_launch,
    limit_file_size,
    parse_lines,
    read_video,
    run,
    tidlinfer,
)
from PIL import Image
from rtsp_camera import filming
from watching import CALM, brokering, query, running, wait_until

RATE = 10
GATE = ["--lines", "gate: 0,0.5 1,0.5"]
SHORT = ["--events-seconds-before", 1, "--events-seconds-after", 1]
# The ball is there from 3 s to 4.5 s. Its foot passes the gate, at 120, at about 3.75 s.
FIRST, STEPS = 30, range(30, 190, 10)
X264 = "x264enc key-int-max=5 bframes=2 ! h264parse"


def walk_down(path, encoder="openh264enc gop-size=5 ! h264parse"):
    scenes = [[]] * FIRST + [[(160, y)] for y in STEPS] + [[]] * 50
    Path("frames").write_bytes(b"".join(draw_balls(x).convert("L").tobytes() for x in scenes))
    gst_launch(
        f"filesrc location=frames ! rawvideoparse format=gray8 framerate={RATE}/1",
        f"! videoconvert ! video/x-raw,format=I420 ! {encoder} ! qtmux ! filesink",
        f"location={path}",
    )
    return path


def captures(lines, kind=None):
    found = [line["capture"] for line in lines if "capture" in line]
    return [capture for capture in found if kind in (None, capture["type"])]


def ball_rows(frames):
    return [round(bright_centre(x)[1] / 10) * 10 if x.max() > 200 else None for x in frames]


def assert_shows_ball(path):
    picture = np.asarray(Image.open(path).convert("RGB"))
    assert (picture.min(axis=2) > 128).sum() == pytest.approx(np.pi * BALL_RADIUS**2, rel=0.1)


def assert_clip(capture):
    """It has the whole walk, from at least a second before, at the offset that it claims."""
    frames = read_video(capture["clip"], 320, 240)
    rows = ball_rows(frames)
    start = rows.index(STEPS[0])
    assert rows[start : start + len(STEPS)] == list(STEPS)
    assert RATE <= start <= 3 * RATE and RATE <= len(rows) - start - len(STEPS) <= 2 * RATE
    assert capture["clip_offset"] == pytest.approx(start / RATE, abs=0.11)
    return frames[start]


@pytest.mark.parametrize("encoder", ["openh264enc gop-size=5 ! h264parse", X264, "jpegenc"])
def test_track_and_crossing_of_a_video(encoder):
    if os.system(f"gst-inspect-1.0 --exists {encoder.split()[0]}"):
        pytest.skip(f"{encoder} is not installed")
    video = walk_down("walk.mov", encoder)
    lines = run("ball", f"door={video}", *GATE, *SHORT, "--events", "kept", "--database", "a.db")
    (track,), (crossing,) = captures(lines, "track"), captures(lines, "in")
    assert len(captures(lines)) == 2
    assert (track["label"], track["track_id"], track["stream_time"]) == ("ball", 1, 3 * 10**9)
    assert crossing["name"] == "gate" and 3.6e9 <= crossing["stream_time"] <= 4e9
    assert crossing["clip"] == track["clip"]
    assert_shows_ball(track["snapshot"])
    assert_shows_ball(crossing["snapshot"])
    first = assert_clip(track)
    if encoder != "jpegenc":  # It is cut, not encoded again.
        assert np.array_equal(first, read_video(video, 320, 240)[FIRST])

    paths = {track["snapshot"], crossing["snapshot"], track["clip"]}
    assert {str(path.absolute()) for path in Path("kept").iterdir()} == paths
    assert all(os.stat(path).st_mode & 0o007 == 0 for path in paths)
    assert query("a.db", "SELECT source, type, name, snapshot, clip FROM captures ORDER BY id") == [
        ("door", x["type"], x.get("name", ""), x["snapshot"], x["clip"]) for x in captures(lines)
    ]
    assert query("a.db", "SELECT type, count FROM totals") == [("in", 1)]


def test_best_snapshot_is_not_one_at_the_border():
    os.mkdir("frames")
    for number, x in enumerate([5, 10, 15, 20, 30, 40, 30, 20, 15, 10, 5]):
        draw_balls([(x, 100)]).save(f"frames/{number}.png")
    gst_launch(
        "multifilesrc location=frames/%d.png caps=image/png,framerate=10/1 ! pngdec",
        "! videoconvert ! jpegenc ! avimux ! filesink location=peek.avi",
    )
    none = ["--events-seconds-before", 0, "--events-seconds-after", 0]
    (track,) = captures(run("ball", "peek.avi", "--events", "kept", *none))
    assert_shows_ball(track["snapshot"])
    assert "clip" not in track and len(os.listdir("kept")) == 1


def test_old_events_leave_the_folder_and_the_database():
    arguments = ["ball", f"door={walk_down('walk.mov')}", "--events", "kept", "--database", "a.db"]
    (old,) = captures(run(*arguments))
    recording = Path("kept/door-20200101T000000Z.mp4")
    recording.write_text("not an event")
    for path in Path("kept").iterdir():
        os.utime(path, (time.time() - 3 * 86400,) * 2)
    time.sleep(1)  # A name that is free again must not be taken for the old file.
    lines = run(*arguments, "--keep-days", 2)
    (new,) = captures(lines)
    assert {path for line in lines for path in line.get("deleted", [])} == {
        old["snapshot"],
        old["clip"],
    }
    assert query("a.db", "SELECT snapshot, clip FROM captures") == [(new["snapshot"], new["clip"])]
    assert len(os.listdir("kept")) == 3 and recording.exists()


@pytest.mark.parametrize("version", [1, 2])
def test_stored_database_opens_whole(version):
    stored = shutil.copy(SOURCE_ROOT / f"tests/command/stored/counts-{version}.db", "a.db")
    tables = ["events", "totals", "captures"][: version + 1]
    before = [query(stored, f"SELECT * FROM {table} ORDER BY 1") for table in tables]
    (track,) = captures(run("ball", walk_down("w.mov"), "--events", "kept", "--database", stored))
    after = [query(stored, f"SELECT * FROM {table} ORDER BY 1") for table in tables]
    assert all(old and new[: len(old)] == old for old, new in zip(before, after, strict=True))
    assert query(stored, "SELECT snapshot FROM captures ORDER BY id")[-1] == (track["snapshot"],)


def test_counting_goes_on_when_nothing_can_be_written():
    arguments = ["run", "ball", walk_down("walk.mov"), *GATE, "--events", "kept"]
    done = tidlinfer(*arguments, status=1, preexec_fn=limit_file_size(100))
    lines = parse_lines(done.stdout)
    assert not captures(lines) and lines[-1]["lines"][0]["in"] == 1
    assert "Cannot keep an event in" in done.stderr and "could not be kept" in done.stderr
    assert not os.listdir("kept")


@pytest.mark.parametrize("still", [[], ["--skip-still", "true"]])
def test_camera_that_is_cut_off_still_gives_its_event(still):
    with brokering() as broker, filming() as camera:
        options = [*CALM, *SHORT, *still, "--events", "kept", "--mqtt", f"{broker.url}/shop"]
        with running("ball", f"door={camera.url()}", *options) as service:
            service.wait_for_frames("door", 25)
            camera.show(100, 120)
            service.wait_until(lambda: sum(bool(x.get("objects")) for x in service.lines[:]) > 5)
            camera.kill()
            service.wait_until(lambda: captures(service.lines[:]))
            wait_until(lambda: broker.texts("shop/door/events"))
            assert service.end(signal.SIGTERM) == 0, service.log()
            camera.start()
    (track,) = captures(service.lines)
    assert captures(broker.lines("shop/door/events")) == [track]
    assert not captures(broker.lines("shop/door"))
    assert broker.texts("shop/door/snapshot") == [Path(track["snapshot"]).read_bytes().hex()]
    assert_shows_ball(track["snapshot"])
    rows = ball_rows(read_video(track["clip"], 320, 240))
    assert rows.index(120) >= RATE and rows[-3:] == [120] * 3
    assert track["clip_offset"] == pytest.approx(rows.index(120) / RATE, abs=0.15)


def test_folder_is_relative_to_the_key_file():
    Path("etc").mkdir()
    Path("etc/a.conf").write_text("[general]\nmodel=ball\nevents=kept\n[door]\ninput=test:ball\n")
    [capture] = captures(run("--config", "etc/a.conf", "--max-frames", 5))
    assert Path(capture["snapshot"]).parent.samefile("etc/kept")
