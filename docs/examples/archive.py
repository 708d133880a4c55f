"""Spreads an archive of videos over a Dask cluster: VIDEOS/a/b.mp4 gives RESULTS/a/b.mp4.jsonl.

Each worker needs `tidlinfer` on its PATH, and the model and both folders under the same paths.
Run it again after an interruption, and it does only what is missing.
"""

import argparse
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from distributed import Client, as_completed

VIDEO_SUFFIXES = {".avi", ".mkv", ".mov", ".mp4", ".ts", ".webm"}
UNFINISHED = ".unfinished"


def analyse(video: Path, result: Path, drafts: Path, options: list[str]) -> None:
    """Dask repeats the tasks of a lost worker, so a result appears whole, or not at all."""
    if result.exists():
        return
    draft = drafts / uuid.uuid4().hex
    command = ["tidlinfer", "run", *options, "--", str(video)]
    # Through a pipe, so that the command ends if this worker is killed.
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run, draft.open("wb") as file:
        assert run.stdout
        shutil.copyfileobj(run.stdout, file)
        file.flush()
        os.fsync(file.fileno())
    if run.returncode != 0:
        raise RuntimeError("tidlinfer failed; the worker's log has the cause")
    result.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(result)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", help="such as tcp://head:8786")
    parser.add_argument("videos", type=lambda path: Path(path).resolve())
    parser.add_argument("results", type=lambda path: Path(path).resolve())
    parser.add_argument("options", nargs=argparse.REMAINDER, help="MODEL, and options of `run`")
    arguments = parser.parse_args()
    drafts = arguments.results / UNFINISHED
    drafts.mkdir(parents=True, exist_ok=True)

    failed = False
    with Client(arguments.scheduler) as client:
        tasks = {}
        for video in sorted(arguments.videos.rglob("*")):
            if video.suffix.lower() in VIDEO_SUFFIXES:
                result = arguments.results / f"{video.relative_to(arguments.videos)}.jsonl"
                tasks[client.submit(analyse, video, result, drafts, arguments.options)] = video
        for task in as_completed(tasks):
            error = task.exception()
            print(f"{tasks[task]}: {error or 'done'}", flush=True)
            failed |= error is not None
    shutil.rmtree(drafts)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
