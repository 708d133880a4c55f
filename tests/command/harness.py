"""Runs the command as a user does, and makes and reads pictures without it."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

SOURCE_ROOT = Path(__file__).resolve().parents[2]
BUILD_ROOT = Path(os.environ.get("G_TEST_BUILDDIR", SOURCE_ROOT / "build")).absolute()
COMMAND = BUILD_ROOT / "tools" / "tidlinfer"
DATA = Path(os.environ.get("TIDLINFER_TEST_DATA", SOURCE_ROOT.parent / "shared/data")).resolve()
BALL_RADIUS = 20
# Only there to turn a hang into a failure.
TIMEOUT = 600


def need_data(name):
    """A folder of the reference data. Without it the test skips or, with CI=true, fails."""
    if not (DATA / name).is_dir():
        is_wanted = os.environ.get("TIDLINFER_TEST_DATA") != "none"
        stop = pytest.fail if is_wanted and os.environ.get("CI") == "true" else pytest.skip
        stop(f"no reference data in {DATA / name}; set TIDLINFER_TEST_DATA")
    return DATA / name


def need_program(name):
    """Its path. Without it the test skips or, with CI=true, fails."""
    path = shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


def environment(changes=None):
    """A value of None removes a variable. GLib's warnings about misuse end the command."""
    # No test downloads the default detector by accident.
    variables = {"HF_ENDPOINT": "none://hub", **os.environ}
    variables |= {"G_DEBUG": "fatal-criticals", "no_proxy": "127.0.0.1"}
    variables.update(changes or {})
    return {name: str(value) for name, value in variables.items() if value is not None}


@contextmanager
def started(*arguments, env=None, prefix=(), **options):
    options = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        **options,
    }
    with subprocess.Popen(
        [str(word) for word in (*prefix, COMMAND, *arguments)],
        env=environment(env),
        encoding="utf-8",
        errors="surrogateescape",
        **options,
    ) as process:
        watchdog = threading.Timer(TIMEOUT, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def tidlinfer(*arguments, status=0, **options):
    with started(*arguments, **options) as process:
        stdout, stderr = process.communicate()
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


def failure(*arguments, status=1, **options):
    """The one line with which the command refuses."""
    done = tidlinfer(*arguments, status=status, **options)
    assert not done.stdout
    assert done.stderr.startswith("tidlinfer: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def limit_file_size(size):
    """For `preexec_fn`: writing fails as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def comma_locale(folder, name="de_DE", character_set="ISO-8859-1"):
    """Builds a locale that has a decimal comma, and gives the variables that choose it."""
    subprocess.run(["localedef", "-i", name, "-f", character_set, folder / name], check=True)
    variables = {"LOCPATH": folder, "LC_ALL": name}
    assert (
        subprocess.check_output(["locale", "decimal_point"], env=environment(variables)) == b",\n"
    )
    return variables


def parse_json(text):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def parse_lines(text):
    assert not text or text.endswith("\n")
    return [parse_json(line) for line in text.split("\n")[:-1]]


def run(*arguments, **options):
    """The lines that `tidlinfer run` prints."""
    return parse_lines(tidlinfer("run", *arguments, **options).stdout)


def gst_launch(*parts):
    """A part that starts with `location=` stays one word."""
    words = [
        word
        for part in parts
        for word in ([part] if part.startswith("location=") else part.split())
    ]
    subprocess.run(["gst-launch-1.0", "-q", *words], check=True, timeout=TIMEOUT, env=environment())


def read_frames(width, height, *source):
    """The RGB frames that the start of a pipeline gives. `width` must be a multiple of 4."""
    with tempfile.NamedTemporaryFile() as raw:
        caps = f"video/x-raw,format=RGB,width={width},height={height}"
        gst_launch(*source, f"! videoconvert ! {caps} ! filesink", f"location={raw.name}")
        return np.fromfile(raw.name, np.uint8).reshape(-1, height, width, 3)


def read_video(path, width, height):
    """The file must have no sound: with a track left unlinked, decodebin may never end."""
    return read_frames(width, height, "filesrc", f"location={path}", "! decodebin ! video/x-raw")


def count_frames(path):
    return len(read_frames(16, 16, "filesrc", f"location={path}", "! decodebin ! videoscale"))


def draw_balls(centres, size=(320, 240)):
    picture = Image.new("RGB", size)
    for x, y in centres:
        corners = (x - BALL_RADIUS, y - BALL_RADIUS, x + BALL_RADIUS - 1, y + BALL_RADIUS - 1)
        ImageDraw.Draw(picture).ellipse(corners, fill="white")
    return picture


def save_balls(path, centres=((100, 80),), size=(320, 240)):
    draw_balls(centres, size).save(path)
    return path


def bright_centre(frame):
    rows, columns = np.nonzero(frame.min(axis=2) > 128)
    return columns.mean() + 0.5, rows.mean() + 0.5


def assert_balls(line, centres):
    """The line has a ball's box around each centre, and no other."""
    found = sorted(found["box"] for found in line["objects"])
    expected = sorted(
        [x - BALL_RADIUS, y - BALL_RADIUS, 2 * BALL_RADIUS, 2 * BALL_RADIUS] for x, y in centres
    )
    assert len(found) == len(expected), line
    assert np.abs(np.subtract(found, expected)).max(initial=0) < 4, (found, expected)
    assert all(found["label"] == "ball" for found in line["objects"])


def assert_box_drawn(frame, box):
    """Each side of the box has colour along it, in a frame that was grey."""
    colour = np.ptp(np.asarray(frame, int), axis=2) > 40
    x, y, width, height = box
    left, top, right, bottom = (round(edge) for edge in (x, y, x + width, y + height))

    def near(edge):
        return slice(max(edge - 3, 0), edge + 3)

    for row in (top, bottom):
        assert colour[near(row), left:right].any(axis=0).mean() > 0.8
    for column in (left, right):
        assert colour[top:bottom, near(column)].any(axis=1).mean() > 0.8
    assert colour.mean() < 0.1
