"""The Python package: the one that tests/pip-install has installed, or else that of the build."""

import ctypes
import importlib
import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import result_models
import small_models
from harness import BUILD_ROOT, SOURCE_ROOT, assert_balls, draw_balls, run
from PIL import Image
from small_models import node, tensor

if "TIDLINFER_TEST_INSTALLED" not in os.environ:
    ctypes.CDLL(BUILD_ROOT / "lib/libtidlinfer.so")
    sys.path.insert(0, str(SOURCE_ROOT / "bindings/python"))
package = importlib.import_module("tidlinfer")


@pytest.fixture(scope="module")
def ball():
    return package.Model("ball")


def assert_found(result, centres):
    assert_balls({"objects": [vars(found) for found in result.objects]}, centres)


def test_example(capsys):
    runpy.run_path(SOURCE_ROOT / "docs/examples/detect.py")
    label, *box = capsys.readouterr().out.split()
    assert_balls({"objects": [{"label": label, "box": [*map(int, box)]}]}, [(100, 80)])


def test_any_layout_of_a_picture(ball):
    picture = draw_balls([(60, 80), (250, 100)])
    for same in picture, picture.convert("L"), picture.convert("RGBA"), np.asfortranarray(picture):
        assert_found(ball(same), [(60, 80), (250, 100)])
    result = ball(np.asarray(picture)[::-1, :200])
    assert_found(result, [(60, 160)])
    (found,) = result.objects
    assert result.boxes.tolist() == [[*found.box]]
    assert (result.scores.tolist(), result.class_ids.tolist()) == ([found.score], [0])
    assert ball(np.zeros((9, 9), np.uint8)).boxes.shape == (0, 4)


def test_results_keep_their_order_while_the_array_is_reused(ball):
    centres = [(x, 120) for x in range(40, 300, 20)]

    def film(frame):
        for centre in centres:
            frame[:] = draw_balls([centre])
            yield frame

    in_turn = list(ball.map(film(np.empty((240, 320, 3), np.uint8))))
    with ThreadPoolExecutor(4) as threads:
        at_once = list(threads.map(ball, (draw_balls([centre]) for centre in centres)))
    for result, centre in zip(in_turn + at_once, centres * 2, strict=True):
        assert_found(result, [centre])


def test_tensors():
    ends = [tensor("a", [2, 3]), tensor("b", [3])], [tensor("sum", [2, 3])]
    model = package.Model(small_models.save("add.onnx", [node("Add", ["a", "b"], ["sum"])], *ends))
    a, b = np.arange(6, dtype=">f4").reshape(3, 2).T, np.float32([10, 20, 30])
    assert model.run(a, b)["sum"].tolist() == [[10, 22, 34], [11, 23, 35]]
    with pytest.raises(package.Error, match="float64"):
        model.run(a, np.zeros(3))


def test_text_in_either_channel_order():
    model = package.Model(result_models.text_reader_with_dictionary("reader.onnx"))
    picture = np.zeros((48, 320, 3), np.uint8)
    picture[:, 40:100, 0] = picture[:, 200:260, 1] = 255
    assert (model(picture).whole.text, model(picture, "bgr").whole.text) == ("RG", "BG")


def test_map():
    path = result_models.red_plane("red.onnx", "Sigmoid")
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[:16, :, 0] = 255
    (grid,) = package.Model(path, decoder="map", normalize="unit")(picture).whole.maps.values()
    assert grid.box == (0, 0, 64, 64)
    assert grid.values == pytest.approx(1 / (1 + np.exp(picture[..., 0] / -255)), abs=1e-3)


def test_classes_keypoints_and_masks_are_those_of_the_command(data):
    photo = Image.open(data / "media/photos/people_sidewalk.jpg").convert("RGB")
    photo.save("photo.ppm")

    def both(name):
        path = data / "models" / name / "model.tflite"
        return package.Model(path)(photo), *run(path, "photo.ppm")

    result, line = both("mobilenet_v1_025_f32_tflite")
    assert [each.label for each in result.classes] == [each["label"] for each in line["classes"]]
    result, line = both("movenet_lightning_i8_tflite")
    points = np.reshape(line["objects"][0]["keypoints"], (17, 3))
    assert result.objects[0].keypoints == pytest.approx(points, abs=0.01)
    result, line = both("deeplabv3_257_f32_tflite")
    assert len(result.segments) > 1
    for segment, printed in zip(result.segments, line["segments"], strict=True):
        cells = np.repeat(np.arange(len(printed["counts"])) % 2, printed["counts"])
        assert np.array_equal(segment.mask.values, cells.reshape(printed["size"], order="F"))


def test_options_and_errors(ball):
    picture = draw_balls([(60, 80)])
    assert not package.Model("ball", threshold=1, attach_tensors=False, classes=["ball"])(
        picture
    ).tensors
    for code, named, call in [
        ("file", "nowhere", lambda: package.Model("nowhere.onnx")),
        ("setting", "treshold", lambda: package.Model("ball", treshold=1)),
        ("input", "float64", lambda: ball(np.zeros((8, 8, 3)))),
        ("input", "channels", lambda: ball(np.zeros((3, 8, 8), np.uint8))),
        ("input", "side", lambda: ball(np.zeros((0, 8, 3), np.uint8))),
    ]:
        with pytest.raises(package.Error, match=named) as raised:
            call()
        assert raised.value.code == code


def test_forked_child_is_told_and_does_not_hang(ball):
    if (child := os.fork()) == 0:
        try:
            ball(draw_balls([]))
        finally:
            os._exit(0 if "fork" in str(sys.exc_info()[1]) else 1)
    assert os.waitpid(child, 0)[1] == 0
