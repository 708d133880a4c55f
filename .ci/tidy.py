"""Runs clang-tidy on C files, once each, with the flags of the first build that compiles it.

Usage: tidy.py --build FOLDER [--build FOLDER...] FILE...
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# What bears on the meaning of the code. Clang lacks some of GCC's other flags.
KEPT_FLAG = re.compile(r"-[DIUm]|-std=|--sysroot=|-isystem.")
CROSS_COMPILER = re.compile(r"(\w+-linux-\w+)-gcc$")
# Unbounded, the path-sensitive analysis of this tree takes longer than all the tests.
ANALYZER_LIMITS = ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow,max-nodes=5000"]
# No build in CI compiles these with the rest, so each borrows a neighbour's flags.
NEIGHBOURS = {
    "tools/command/web/web_none.c": "tools/command/web/web.c",
    "gst/overlay/text_none.c": "gst/overlay/text_pango.c",
    "tests/support/tsan.c": "tests/support/data.c",
}
# Each of these files has a fallback for when the macro is not defined.
FALLBACKS = {"gst/photo/decode.c": "TDL_HAVE_HEIF", "tools/command/hub/download.c": "TDL_HAVE_CURL"}


class Job(NamedTuple):
    source: Path
    folder: Path
    flags: list[str]


def clang_flags(command: list[str]) -> list[str]:
    targets = [f"--target={match[1]}" for match in map(CROSS_COMPILER.search, command[:2]) if match]
    return targets + [word for word in command if KEPT_FLAG.match(word)]


def read_builds(folders: list[Path]) -> dict[Path, Job]:
    jobs: dict[Path, Job] = {}
    for folder in folders:
        for entry in json.loads((folder / "compile_commands.json").read_text(encoding="utf-8")):
            command = shlex.split(entry["command"])
            source = (folder / entry["file"]).resolve()
            # The AVX-512 emulator is put before files that are also compiled without it.
            if "emulators/avx512.h" not in command:
                jobs.setdefault(source, Job(source, folder, clang_flags(command)))
    return jobs


def is_clean(job: Job) -> bool:
    # A relative path makes those of the headers relative too, as .clang-tidy's filter expects.
    source = os.path.relpath(job.source, job.folder)
    command = ["clang-tidy", "--quiet", source, "--", *job.flags, *ANALYZER_LIMITS]
    done = subprocess.run(command, cwd=job.folder, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, action="append", required=True)
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()
    compiled = read_builds(arguments.build)

    jobs, all_found = [], True
    for name in arguments.files:
        job = compiled.get(Path(NEIGHBOURS.get(name, name)).resolve())
        if job is None:
            print(f"{name}: none of these builds compiles it, so it cannot be checked", flush=True)
            all_found = False
            continue
        jobs.append(job._replace(source=Path(name).resolve()))
        if name in FALLBACKS:
            jobs.append(job._replace(flags=[*job.flags, f"-U{FALLBACKS[name]}"]))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, jobs))
    return 0 if all_found and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
