"""The example that spreads videos over a Dask cluster."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import (
    COMMAND,
    SOURCE_ROOT,
    TIMEOUT,
    assert_balls,
    draw_balls,
    environment,
    gst_launch,
    parse_lines,
)
from watching import background, free_port, is_listening, wait_until

FRAMES = 12
# In place of the command. On the doomed worker it passes on three lines of the second video, and
# holds the rest back until that worker is gone.
WRAPPER = f"""#!/bin/bash
set -o pipefail
echo "$WORKER ${{*: -1}}" >> "$JOURNAL"
if [[ $WORKER == doomed && $(grep -c ^doomed "$JOURNAL") == 2 ]]; then
  "{COMMAND}" "$@" | {{ head -n 3; touch "$JOURNAL.half"; tail -f -s 0.1 --pid $PPID /dev/null; }}
else
  until [[ $WORKER == doomed || -e $JOURNAL.half ]]; do sleep 0.1; done
  exec "{COMMAND}" "$@"
fi
"""


def make_videos():
    """Each video's path, and where its ball is."""
    centres = {Path(f"day {i % 2}/it's {i}.mkv"): (40 + 40 * i, 100) for i in range(6)}
    for name, centre in centres.items():
        draw_balls([centre]).save("frame.jpg")
        gst_launch(
            f"filesrc location=frame.jpg ! jpegdec ! imagefreeze num-buffers={FRAMES}",
            "! jpegenc ! matroskamux ! filesink location=video.mkv",
        )
        ("videos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move("video.mkv", "videos" / name)
    return centres


def test_every_video_is_done_once_though_a_worker_is_killed():
    pytest.importorskip("distributed")
    centres = make_videos()
    Path("bin").mkdir()
    Path("bin/tidlinfer").write_text(WRAPPER)
    Path("bin/tidlinfer").chmod(0o755)
    port, journal = free_port(), Path("journal").absolute()
    address = f"tcp://127.0.0.1:{port}"
    example = [sys.executable, SOURCE_ROOT / "docs/examples/archive.py", address]
    example += ["videos", "results", "ball", "--track"]

    with ExitStack() as stack:

        def start(module, *options, **variables):
            private = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            command = [sys.executable, "-m", f"distributed.cli.{module}", *private, *options]
            variables.update(PATH=f"{Path('bin').absolute()}:{os.environ['PATH']}", JOURNAL=journal)
            variables.update(DASK_TEMPORARY_DIRECTORY=Path.cwd())
            return stack.enter_context(background(*command, env=environment(variables)))

        start("dask_scheduler", "--port", port)
        worker = ["dask_worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0]
        doomed = start(*worker, WORKER="doomed")
        wait_until(lambda: is_listening(port))
        driver = stack.enter_context(background(*example, stdout=subprocess.PIPE))
        wait_until(journal.exists)
        start(*worker, WORKER="survivor")
        wait_until(Path("journal.half").exists)
        doomed.kill()
        report = driver.communicate(timeout=TIMEOUT)[0]
        assert (driver.returncode, report.count(": done\n")) == (0, len(centres))
        runs = [line.split(" ", 1) for line in journal.read_text().splitlines()]

        # A second run does only what is new, and names what fails.
        Path("videos/bad.mp4").write_text("no video")
        again = subprocess.run(example, capture_output=True, text=True, timeout=TIMEOUT)
        assert again.returncode == 1 and "bad.mp4: tidlinfer failed" in again.stdout
        assert len(journal.read_text().splitlines()) == len(runs) + 1

    videos = [str(Path("videos", name).absolute()) for name in centres]
    _, interrupted = [video for worker, video in runs if worker == "doomed"]
    assert sorted(video for _, video in runs) == sorted([*videos, interrupted])
    results = {path for path in Path("results").rglob("*") if not path.is_dir()}
    assert results == {Path(f"results/{name}.jsonl") for name in centres}
    for (name, centre), video in zip(centres.items(), videos, strict=True):
        lines = parse_lines(Path(f"results/{name}.jsonl").read_text())
        assert [(line["source"], line["frame"]) for line in lines] == [
            (video, frame) for frame in range(FRAMES)
        ]
        for line in lines:
            assert_balls(line, [centre])
