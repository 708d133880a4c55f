"""Help, wrong usage, and models that cannot be loaded."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import small_models
from harness import BUILD_ROOT, SOURCE_ROOT, environment, failure, tidlinfer
from small_models import node, tensor

COMMANDS = ["run", "eval", "bench", "inspect", "tune", "devices", "check", "fetch"]
AFTER_MODEL = {
    "run": ["test:ball"],
    "eval": ["--input", "x.npy", "--output-dir", "out"],
    "bench": [],
    "inspect": [],
    "tune": ["test:ball"],
}


def test_version():
    assert re.fullmatch(r"tidlinfer \d+\.\d+\.\d+\n", tidlinfer("--version").stdout)


def test_help_lists_the_commands():
    assert re.findall(r"^  ([a-z]+) +[A-Z]", tidlinfer("--help").stdout, re.M) == COMMANDS


def test_no_argument_gives_the_help_as_an_error():
    done = tidlinfer(status=2)
    assert (done.stdout, done.stderr) == ("", tidlinfer("--help").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    done = tidlinfer(command, "--help", env={"LC_ALL": "C"})
    assert f"tidlinfer {command} [OPTION" in done.stdout
    assert not done.stderr


def test_help_of_run_has_examples_and_common_options_first():
    text = tidlinfer("run", "--help").stdout
    options = re.findall(r"^  (?:-\w, )?(--[a-z-]+)", text, re.M)
    assert len(options) == len(set(options))
    assert options.index("--threshold") < options.index("--margin") < options.index("--layer-map")
    examples = text.partition("Examples:")[2].partition("\n\n")[0]
    assert set() < set(re.findall(r"--[a-z-]+", examples)) < set(options)


def test_each_property_is_an_option():
    listing = subprocess.check_output(
        ["gst-inspect-1.0", "tidlinfer"],
        env=environment({"GST_PLUGIN_PATH_1_0": BUILD_ROOT / "gst", "LC_ALL": "C"}),
        text=True,
    )
    properties = set(re.findall(r"^  ([a-z-]+) *: .*\n +flags: readable, writable", listing, re.M))
    assert {"mean", "qos", "tiles"} < properties
    options = set(re.findall(r"--([a-z-]+)=", tidlinfer("run", "--help").stdout))
    assert properties - options == {"name", "parent"}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("walk", "walk"),
        ("--walk", "--walk"),
        ("run", "MODEL"),
        ("run ball", "INPUT"),
        ("run ball test:ball --colour red", "--colour"),
        ("run --colour ball test:ball", "--colour"),
        ("run --threshold ball test:ball --fit stretch", "threshold must be"),
        ("run ball test:ball -x", "-x"),
        ("run ball test:ball --name x", "--name"),
        ("run ball test:ball --stats x", "--stats"),
        ("run ball test:ball --threshold", "--threshold"),
        ("run ball test:ball --threshold 7", "threshold"),
        ("run ball test:ball --threshold 0,5", "threshold"),
        ("run ball test:ball --mean 1,2", "mean"),
        ("run ball test:ball --fit snug", "letterbox"),
        ("run ball test:ball --qos maybe", "qos"),
        ("run ball test:ball --inference-interval 0", "inference-interval"),
        ("run ball test:ball --inference-interval 2x", "inference-interval"),
        ("run ball test:ball --max-frames -1", "--max-frames"),
        ("run ball test:ball --output out.doc", ".mp4"),
        ("run ball test:ball test:snow --output out.mp4", "folder"),
        ("eval ball --output-dir out", "--input"),
        ("eval ball --input x.npy", "--output-dir"),
        ("eval ball --input a.npy b.npy --input c.npy --output-dir out", "--input"),
        ("tune ball", "INPUT"),
        ("tune ball test:ball --agreement 100", "--agreement"),
        ("tune ball test:ball --seconds 0", "--seconds"),
        ("tune ball test:ball --track-max-age 3", "track-max-age"),
        ("bench", "MODEL"),
        ("bench --colour ball", "--colour"),
        ("bench ball ball", "too many"),
        ("bench ball --seconds 0", "--seconds"),
        ("bench ball --seconds nan", "--seconds"),
        ("bench ball --batch-size many", "batch-size"),
        ("inspect ball --colour red", "colour"),
        ("inspect ball --json --dump import", "JSON"),
        ("devices cpu", "too many"),
        ("devices --device cpu", "--device"),
        ("fetch a b", "too many"),
    ],
)
def test_wrong_usage(arguments, named):
    assert named in failure(*arguments.split(), status=2)
    assert not list(Path().iterdir())


def write_missing(path):
    return ["No such file"]


def write_empty(path):
    path.touch()
    return ["empty"]


def write_truncated(path):
    whole = (SOURCE_ROOT / "models" / "ball" / "model.onnx").read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    return ["truncated"]


def write_unsupported(path):
    nodes = [node("Det", ["x"], ["a"]), node("Relu", ["a"], ["b"]), node("Bernoulli", ["b"], ["y"])]
    small_models.save(path, nodes, [tensor("x", [1, 3, 8, 8])], [tensor("y", [1, 3])])
    return ["Det", "Bernoulli"]


@pytest.mark.parametrize("command", AFTER_MODEL)
@pytest.mark.parametrize("write", [write_missing, write_empty, write_truncated, write_unsupported])
def test_bad_model_is_named_with_the_cause(command, write):
    path = Path('a "modèle".onnx')
    causes = write(path)
    np.save("x.npy", np.zeros((1, 3, 8, 8), np.float32))
    message = failure(command, path, *AFTER_MODEL[command], env={"LC_ALL": "C"})
    assert all(word in message for word in [str(path), *causes])


@pytest.mark.parametrize("command", ["run", "bench", "inspect"])
def test_absent_device_is_named(command):
    assert "cpu.9999" in failure(command, "ball", *AFTER_MODEL[command], "--device", "cpu.9999")
