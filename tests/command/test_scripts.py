"""tools/run and tools/test, copied into a tree where the programs that install and build are
stand-ins that only record their arguments. The command itself is the real one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    COMMAND,
    SOURCE_ROOT,
    TIMEOUT,
    assert_balls,
    count_frames,
    environment,
    parse_lines,
    save_balls,
)


class Tree:
    def __init__(self, folder, hub):
        self.root, self.bin, self.log = folder / "a clone", folder / "bin", folder / "calls"
        self.hub = hub
        for part in ("tools", ".ci"):
            shutil.copytree(SOURCE_ROOT / part, self.root / part)
        (self.root / "build" / "tools").mkdir(parents=True)
        (self.root / "build" / "tools" / "tidlinfer").symlink_to(COMMAND)
        self.bin.mkdir()
        for name in ("apt-get", "meson", "ninja"):
            self.stand_in(name)
        self.stand_in("sudo", 'exec "$@"')
        self.stand_in("dpkg-query", "echo installed")

    def stand_in(self, name, body=""):
        (self.bin / name).write_text(f'#!/bin/sh\necho {name} "$@" >>"{self.log}"\n{body}\n')
        (self.bin / name).chmod(0o755)

    def calls(self, name):
        return [line for line in self.log.read_text().splitlines() if line.startswith(name)]

    def run(self, script, *arguments):
        changes = {
            "PATH": f"{self.bin}:{os.environ['PATH']}",
            "HF_ENDPOINT": self.hub,
            "XDG_CACHE_HOME": self.root / "cache",
        }
        return subprocess.run(
            ["bash", self.root / script, *arguments],
            env=environment(changes),
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )


@pytest.fixture
def tree(tmp_path, server):
    return Tree(tmp_path, server.url)


def test_run_without_arguments_falls_back_and_ends(tree):
    if list(Path("/dev").glob("video*")):
        pytest.skip("this would turn the machine's camera on")
    done = tree.run("tools/run")
    video = tree.root / "build" / "annotated" / "ball.mp4"
    assert done.returncode == 0, done.stderr
    assert all(words in done.stderr for words in ["test pattern", "built-in", str(video)])
    assert len(parse_lines(done.stdout)) == count_frames(video) == 300
    assert not tree.calls("apt-get") and not tree.calls("sudo")


def test_run_takes_paths_from_the_current_folder(tree):
    done = tree.run("tools/run", "ball", save_balls("a b.png", [(70, 90)]), "--threshold", "0.4")
    assert_balls(*parse_lines(done.stdout), [(70, 90)])
    assert str(tree.root / "build" / "annotated" / "a b.png") in done.stderr


def test_run_lets_options_replace_its_defaults(tree):
    if list(Path("/dev").glob("video*")):
        pytest.skip("this would turn the machine's camera on")
    done = tree.run("tools/run", "--max-frames=2", "-o", "mine.avi")
    assert len(parse_lines(done.stdout)) == count_frames("mine.avi") == 2, done.stderr


def test_run_adds_nothing_to_a_key_file(tree):
    Path("a.conf").write_text("[general]\nmodel=ball\n[door]\ninput=test:ball\nmax-frames=1\n")
    done = tree.run("tools/run", "--config", "a.conf")
    assert [line["source"] for line in parse_lines(done.stdout)] == ["door"], done.stderr
    assert not (tree.root / "build" / "annotated").exists()


def test_run_takes_a_tidl_config_for_the_model(tree, server):
    done = tree.run("tools/run", "tidl_config.txt", save_balls("a.png"))
    assert done.returncode == 1 and "tidl_config.txt" in done.stderr and not server.requests


def test_run_on_a_photo_needs_the_default_detector(tree, server):
    done = tree.run("tools/run", save_balls("a.png"))
    assert (done.returncode, len(server.requests)) == (1, 1)
    assert "Name a model" in done.stderr


def test_only_what_is_missing_is_installed(tree):
    tree.stand_in(
        "dpkg-query", 'case "$*" in *pytest | *meson | *tidy) ;; *) echo installed ;; esac'
    )
    done = tree.run("tools/test", "--suite", "lib")
    assert done.returncode == 0
    assert tree.calls("apt-get")[-1].endswith("--no-install-recommends meson python3-pytest")
    assert "meson python3-pytest" in done.stderr
    assert ("sudo" in done.stderr) == bool(tree.calls("sudo")) == (os.geteuid() != 0)
    assert tree.calls("meson test")[0].endswith("--suite lib")


@pytest.mark.parametrize("script", ["tools/run", "tools/test"])
def test_failed_build_stops_the_script(tree, script):
    tree.stand_in("ninja", "exit 1")
    done = tree.run(script)
    assert done.returncode == 1 and not done.stdout and not tree.calls("meson test")


@pytest.mark.parametrize(
    ("result", "output", "counts"),
    [
        ("OK", "1..3\nok 1 a\nok 2 b # SKIP no data\nok 3 c\n", "2 0 1"),
        ("FAIL", "ok 1 a\nnot ok 2 b\n# ok\nnot ok 3 c\n", "1 2 0"),
        ("ERROR", "1..5\nok 1 a\n", "1 1 0"),
        ("TIMEOUT", "", "0 1 0"),
        ("OK", "okay", "1 0 0"),
        ("SKIP", "1..0 # SKIP\n", "0 0 1"),
    ],
)
def test_ci_counts_cases(result, output, counts):
    Path("log.json").write_text(json.dumps({"result": result, "stdout": output}) + "\n")
    script = SOURCE_ROOT / ".ci" / "count_tests.py"
    assert subprocess.check_output([sys.executable, script, "log.json"], text=True) == counts + "\n"
