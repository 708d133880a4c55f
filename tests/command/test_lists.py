"""Options that are lists: repeating them, and naming classes in them."""

from pathlib import Path

import numpy as np
import pytest
from harness import failure, run
from PIL import Image
from small_models import colour_classifier, fixed_answer

PLAIN = ["--mean=0", "--std=255", "--channel-order=rgb", "--fit=stretch"]
FIND = ["three.onnx", "grey.png", "--decoder=yolov8", "--labels-file=three.txt", *PLAIN]
NAME = ["--then", "colours.onnx", "--decoder=classification", "--threshold=0.1", *PLAIN]
ALL = "all: 0,0 1,0 1,1 0,1"


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    """A model that finds one object of each of its three classes, from left to right."""
    Image.new("RGB", (64, 64), "grey").save("grey.png")
    answer = np.zeros((1, 7, 84))
    answer[0, :4, :3] = [[10, 30, 50], [32] * 3, [10] * 3, [20] * 3]
    answer[0, 4:, :3] = np.diag([0.9, 0.8, 0.7])
    fixed_answer("three.onnx", answer)
    colour_classifier("colours.onnx")
    Path("three.txt").write_text("person\ntabby, tabby cat\nÄrztin\n")


def test_repeated_lists_are_joined():
    (line,) = run(
        *FIND,
        *["--lines", "a: 0,0.1 1,0.1", "--zones", ALL, "--classes=person", "--track"],
        *["--lines=b: 0,0.9 1,0.9;", "--classes", "2", "--zones=left: 0,0 0.3,0 0.3,1 0,1"],
        *["--lines", "c: 0,0.5 1,0.5", "--std=255", "--track"],
    )
    assert [shape["name"] for shape in line["lines"]] == ["a", "b", "c"]
    assert [(zone["name"], zone["count"]) for zone in line["zones"]] == [("all", 2), ("left", 1)]
    assert [found["class_id"] for found in line["objects"]] == [0, 2]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("output", ["run", "ball", "grey.png", "-o", "a.png", "--output=b.png"]),
        ("mqtt", ["run", "ball", "grey.png", "--mqtt=mqtt://u:s3cret@127.0.0.1:1", "--mqtt=x"]),
        ("batch-size", ["bench", "ball", "--batch-size", "1", "--batch_size=2"]),
        ("model", ["inspect", "--model=three.onnx", "--model=ball"]),
    ],
)
def test_second_value_of_another_option_is_refused(name, words):
    message = failure(*words, status=2)
    assert f"--{name} is given twice" in message and "s3cret" not in message


@pytest.mark.parametrize(
    ("names", "wanted"), [("Person", [0]), ("TABBY CAT, ärztin", [1, 2]), ("2,tabby,", [1, 2])]
)
def test_object_class_names_classes_as_classes_does(names, wanted):
    (line,) = run(*FIND, "--classes", names)
    assert [found["class_id"] for found in line["objects"]] == wanted
    (line,) = run(*FIND, "--zones", ALL, "--object-class", names, *NAME, "--object-class", names)
    assert line["zones"][0]["count"] == len(wanted)
    assert [found["class_id"] for found in line["objects"] if "classes" in found] == wanted


@pytest.mark.parametrize("user", [["--zones", ALL], NAME])
@pytest.mark.parametrize("name", ["persn", "3"])
def test_unknown_object_class_is_refused(user, name):
    message = failure("run", *FIND, *user, "--object-class", f"person,{name}")
    assert f'object-class: "{name}" is not a class' in message and '"person"' in message


def test_a_label_that_is_a_number_hides_the_class_number():
    """Such as speed limits. The name 1 would otherwise pass, and never match."""
    Path("three.txt").write_text("30\n50\n0\n")
    (line,) = run(*FIND, "--zones", ALL, "--object-class=0,50")
    assert line["zones"][0]["count"] == 2
    assert '"1" is not a class' in failure("run", *FIND, "--zones", ALL, "--object-class=1")
