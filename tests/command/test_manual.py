"""Runs every pipeline and `tidlinfer` command that the README and the manual show.

Each runs in an empty folder, with stand-ins for its files from stand_ins.py. Cameras, windows,
hosts and boards are replaced as REWRITES says. A command that names any other host is not run,
and fails.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import (
    BUILD_ROOT,
    COMMAND,
    SOURCE_ROOT,
    TIMEOUT,
    environment,
    need_data,
    parse_json,
    run,
    tidlinfer,
)
from manual import EXAMPLES, PAGES, key_file
from rtsp_camera import filming
from stand_ins import make_files, make_hub
from usb_camera import plug_in
from watching import brokering

# A pattern for each command that cannot run here, and why.
EXCUSED = {
    r"ort-provider=tidl": "it needs a C7x board with TI's own ONNX Runtime",
    r"tidlinfer tune yolox": "it takes half a minute; tests/compare/tuned_accuracy.py does it",
    r"yolov8tensordec": "it needs GStreamer 1.28, where the analytics tests run that decoder",
}
# A pattern for commands, and the folder without which they are skipped.
OPTIONAL = {
    r"emulat": BUILD_ROOT / "tests/emulators/ti",
    r"build-onnxruntime": SOURCE_ROOT / "build-onnxruntime",
}

FRAMES = 3
PROPERTIES = r"(?: +[\w-]+=\S+)*"
# Applied in this order. {names} are filled in by `rewrite`.
REWRITES = [
    # Sources, all of which must end.
    (
        rf"\b(v4l2src|libcamerasrc|autovideosrc){PROPERTIES}",
        "videotestsrc is-live=true ! capsfilter caps=video/x-raw,format=YUY2",
    ),
    (r"\b(tidlsrc location=(/dev/|rtsp:)\S+)", rf"\1 ! identity eos-after={FRAMES + 1}"),
    (r" num-buffers=\d+| --max-frames[ =]\d+| --seconds[ =][\d.]+", ""),
    (r"\bvideotestsrc\b", f"videotestsrc num-buffers={FRAMES}"),
    (r"\btidlinfer run\b", f"tidlinfer run --max-frames {FRAMES} --reconnect-limit 0"),
    (r"\btidlinfer bench\b", "tidlinfer bench --seconds 0.05"),
    (r"/dev/video\d+", "/dev/video0"),
    # A loaded machine would skip all of so few frames.
    (r"\btidlinfer run\b", "tidlinfer run --qos false"),
    (r"\btidlinfer model=", "tidlinfer qos=false model="),
    (r"(--web |\bweb=)\S+", r"\g<1>0"),
    # Windows.
    (rf"\b(autovideo|x?v?image|wayland|glimage|kms|fpsdisplay)sink{PROPERTIES}", "fakesink"),
    (r" --show\b", ""),
    # Hosts.
    (r"rtsp://([^@/\s]*@)?[^\s'\"]+", r"rtsp://\g<1>{camera}/live"),
    (r"mqtt://([^@/\s]*@)?[^/\s'\"]+", r"mqtt://\g<1>{broker}"),
    # Places.
    (r"(\$PWD/|(?<![\w/-]))build/", "{build}/"),
    (r"\$PWD/build-", "{source}/build-"),
    (r"(?<![\w/])tests/emulate\b", "{emulate}"),
    (r"\bMODEL\b", "ball"),
    # The line for a real TI board runs on the emulator.
    (r"export TIDLINFER_TI_OPENCL=/usr/\S+\n", "{emulate} "),
]
PROGRAMS = {"export", "tidlinfer", "emulate", "gst-launch-1.0", "gst-inspect-1.0", "head", "grep"}
OTHER_HOST = re.compile(
    r"\w://(?!([^@/\s]*@)?127\.0\.0\.1:)(?!/)|\b(udp|tcp|srt|rtmp|rist)\w*(src|sink)\b"
)


@pytest.fixture(scope="module")
def surroundings():
    """The values for REWRITES, and the environment."""
    with filming("--frames", 5 * FRAMES) as camera, brokering() as broker:
        values = {"camera": f"127.0.0.1:{camera.port}", "broker": broker.address}
        values.update(build=shlex.quote(str(BUILD_ROOT)), source=shlex.quote(str(SOURCE_ROOT)))
        values.update(
            emulate=shlex.join(map(str, [SOURCE_ROOT / "tests/emulate", "--built", BUILD_ROOT]))
        )
        path = f"{COMMAND.parent}:{os.environ['PATH']}"
        variables = {"PATH": path, "GST_PLUGIN_PATH_1_0": BUILD_ROOT / "gst"}
        yield values, variables


def rewrite(text, values):
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement.format(**values), text)
    assert not OTHER_HOST.search(text), f"no stand-in for a host in: {text}"
    return text


def list_programs(script):
    for command in re.split(r"\n| \| | && ", script):
        words = [word for word in shlex.split(command) if not re.match(r"[A-Z_0-9]+=", word)]
        yield Path(words[0]).name


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example_runs(example, surroundings, server):
    for pattern, reason in EXCUSED.items():
        if re.search(pattern, example.command):
            pytest.skip(reason)
    values, variables = surroundings
    script = named = rewrite("\n".join([*example.exports, example.command]), values)
    for pattern, folder in OPTIONAL.items():
        if re.search(pattern, script) and not folder.is_dir():
            pytest.skip(f"it needs {folder}")
    assert set(list_programs(script)) <= PROGRAMS
    if config := re.search(r"--config (\S+)", script):
        Path(config[1]).write_text(keys := rewrite(key_file(example), values))
        named += "\n" + keys
    make_files(named)
    if "/dev/video0" in named:
        variables = {**variables, **plug_in(MJPG=30)}
    variables = {**variables, **make_hub(named, server)}

    shell = ["bash", "-e", "-o", "pipefail", "-c", script]
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT}
    done = subprocess.run(shell, env=environment(variables), stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    assert not re.search(r"ERROR|WARNING \*\*", done.stderr), done.stderr
    printed = done.stdout + "".join(path.read_text() for path in Path().glob("*.jsonl"))
    lines = [parse_json(line) for line in printed.splitlines() if line.startswith('{"source"')]
    assert not any("error" in line for line in lines)
    if (
        re.search(r"tidlinfer run|tidljson[^!]*! f(d|ile)sink", script)
        and "/dev/null" not in script
    ):
        assert any(line["inferred"] for line in lines)


def test_examples_are_found_and_excuses_are_needed():
    shown = sum(page.read_text().count("\ngst-launch-1.0 ") for page in PAGES)
    assert sum(example.command.startswith("gst-launch-1.0 ") for example in EXAMPLES) >= shown > 0
    for pattern in EXCUSED:
        assert any(re.search(pattern, example.command) for example in EXAMPLES), pattern


def test_readme_shows_what_the_command_prints():
    """street_bus.jpg is the file that the README links to."""
    model = need_data("models") / "yolox_nano_f32_onnx"
    shutil.copy(model / "model.onnx", "yolox_nano.onnx")
    shutil.copy(model / "labels.txt", ".")
    shutil.copy(need_data("media") / "photos/street_bus.jpg", "street.jpg")
    block = re.search(r"^\$ \S*tidlinfer run (.*?)\n(.*?)```", PAGES[0].read_text(), re.M | re.S)
    [printed], shown = run(*block[1].split(), "--device", "cpu"), parse_json(block[2])
    # The last digit may differ between instruction sets.
    for each in shown["objects"]:
        each["score"] = pytest.approx(each["score"], abs=0.00015)
        each["box"] = pytest.approx(each["box"], abs=0.015)
    assert printed == shown


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.M)
    assert sorted(listed) == sorted(page.name for page in PAGES[1:])


def test_options_in_running_text_exist():
    helps = {}
    for page in PAGES:
        for command, rest in re.findall(r"`tidlinfer ([a-z]+)\b(?!=)([^`]*)`", page.read_text()):
            if command not in helps:
                helps[command] = tidlinfer(command, "--help").stdout
            for option in re.findall(r"--[a-z-]+", rest):
                assert option in helps[command], f"{page.name}: tidlinfer {command} {option}"
