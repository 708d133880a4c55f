"""`--blur`. The pictures are chequered, and a part counts as hidden if its chequers are gone."""

from pathlib import Path

import numpy as np
import pytest
from harness import (
    BUILD_ROOT,
    draw_balls,
    failure,
    gst_launch,
    read_frames,
    read_video,
    run,
    tidlinfer,
)
from PIL import Image
from result_models import turned_box_finder
from small_models import colour_classifier, fixed_answer, node, save, tensor

ROWS, COLUMNS = np.mgrid[:240, :320]
CHEQUERS = (ROWS // 2 + COLUMNS // 2) % 2 * 40
DIM = 95
BALL, FAR = np.s_[68:92, 88:112], np.s_[160:230, 200:300]


def in_rgb(grey):
    return np.dstack([grey] * 3).astype(np.uint8)


def scene(centres):
    balls = np.asarray(draw_balls(centres).convert("L")) > 0
    return in_rgb(np.where(balls, 215, 0) + CHEQUERS)


def detail(part):
    """1 where the chequers are whole, and 0 where they are gone."""
    grey = np.asarray(part, float).reshape(*np.shape(part)[:2], -1).mean(axis=2)
    return np.median(np.abs(grey[:, 2:-2] - (grey[:, 4:] + grey[:, :-4]) / 2)) / 40


def through(scenes, elements, pixel_format="I420"):
    Path("in").write_bytes(b"".join(x.tobytes() for x in scenes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GST_PLUGIN_PATH", str(BUILD_ROOT / "gst"))
        return read_frames(
            320,
            240,
            "filesrc location=in ! rawvideoparse format=rgb framerate=10/1 ! videoconvert",
            f"! video/x-raw,format={pixel_format} ! {elements}",
        )


@pytest.mark.parametrize("pixel_format", ["I420", "NV12", "YUY2", "BGRx", "GRAY8", "P010_10LE"])
def test_object_is_hidden_and_the_rest_is_not(pixel_format):
    (plain,) = through([scene([(100, 80)])], "identity", pixel_format)
    (frame,) = through([scene([(100, 80)])], "tidlinfer model=ball ! tidlblur", pixel_format)
    assert detail(plain[BALL]) > 0.8 and detail(frame[60:100, 80:120]) < 0.2
    outside = np.hypot(ROWS - 80, COLUMNS - 100) > 45
    assert np.array_equal(frame[outside], plain[outside])


def test_frame_that_nobody_looked_at_is_hidden_whole():
    scenes = [scene([(100, 80)])] * 4
    frames = through(scenes, "tidlinfer model=ball inference-interval=2 ! tidltrack ! tidlblur")
    assert [np.ptp(frame) < 4 for frame in frames] == [False, True, False, True]
    assert all(np.ptp(frame) < 4 for frame in through(scenes, "tidlblur"))


def test_place_of_a_missed_object_stays_hidden_for_a_while():
    scenes = [scene([(100, 80)])] + [scene([])] * 5
    frames = through(scenes, "tidlinfer model=ball ! tidlblur hold-time=0.35")
    assert [detail(frame[BALL]) < 0.2 for frame in frames] == [True] * 4 + [False] * 2


def test_predicted_or_doubtful_object_is_hidden():
    """The last ball is too dim to pass the threshold."""
    dim = np.minimum(scene([(100, 80)]), in_rgb(DIM + CHEQUERS))
    Image.fromarray(dim).save("dim.png")
    assert not run("ball", "dim.png", "--threshold", 0.93)[0]["objects"]
    for tracker in ("tidltrack", "identity"):
        elements = f"tidlinfer model=ball threshold=0.93 ! {tracker} ! tidlblur hold-time=0"
        frames = through([scene([(100, 80)])] * 3 + [dim], elements)
        assert detail(frames[-1][BALL]) < 0.2 and detail(frames[-1][FAR]) > 0.8


def test_object_in_an_ignored_area_is_hidden_but_not_reported():
    Image.fromarray(scene([(100, 80)])).save("a.png")
    ignore = ["--ignore", "street: 0,0 1,0 1,0.6 0,0.6"]
    (line,) = run("ball", "a.png", *ignore, "--track", "--blur", "ball", "-o", "out.png")
    picture = np.asarray(Image.open("out.png"))
    assert not line["objects"] and detail(picture[BALL]) < 0.2 and detail(picture[FAR]) > 0.8


def test_movement_in_an_ignored_area_is_not_taken_for_stillness():
    scenes = [scene([])] * 15 + [scene([(100, 80)])] * 15
    infer = r"tidlinfer model=ball skip-still=true ignore=street:0,0\ 1,0\ 1,0.6\ 0,0.6"
    frames = through(scenes, f"{infer} ! tidlblur")
    assert [detail(frame[BALL]) < 0.2 for frame in frames] == [False] * 15 + [True] * 15
    assert all(detail(frame[FAR]) > 0.8 for frame in frames)


def test_background_by_a_soft_matte():
    """The model's matte is the picture's brightness, which rises from left to right."""
    nodes = [node("ReduceMean", ["x"], ["matte"], axes=[1])]
    save("m.onnx", nodes, [tensor("x", [1, 3, 24, 32])], [tensor("matte", None)])
    ramp = in_rgb(np.clip((COLUMNS - 110) * 2.15, 0, 215) + CHEQUERS)
    infer = "tidlinfer model=m.onnx normalize=unit resize=area decoder=map"
    (frame,) = through([ramp], f"{infer} ! tidlblur background=true", "RGB")
    shown = [detail(frame[:, left : left + 20]) for left in (20, 150, 280)]
    assert shown == pytest.approx([20 / 255, 0.5, 235 / 255], abs=0.1)


def test_background_by_box():
    (frame,) = through([scene([(100, 80)])], "tidlinfer model=ball ! tidlblur background=true")
    assert detail(frame[BALL]) > 0.8 and detail(frame[FAR]) < 0.1


def test_nothing_unblurred_is_stored():
    Path("in").write_bytes(b"".join(scene([(100, 80)]).tobytes() for _ in range(8)))
    gst_launch(
        "filesrc location=in ! rawvideoparse format=rgb framerate=10/1 ! videoconvert",
        "! video/x-raw,format=I420 ! openh264enc qp-max=10 bitrate=5000000 ! h264parse ! mp4mux",
        "! filesink location=a.mp4",
    )
    assert detail(read_video("a.mp4", 320, 240)[0][BALL]) > 0.8
    lines = run("ball", "a.mp4", "--blur", "ball", "--events", "kept", "-o", "out.mp4")
    (capture,) = (line["capture"] for line in lines if "capture" in line)
    for path in ("out.mp4", capture["clip"]):
        frames = read_video(path, 320, 240)
        assert len(frames) == 8
        assert all(detail(x[BALL]) < 0.2 and detail(x[FAR]) > 0.5 for x in frames)
    snapshot = np.asarray(Image.open(capture["snapshot"]))
    y, x = (size // 2 for size in snapshot.shape[:2])
    assert detail(snapshot[y - 12 : y + 12, x - 12 : x + 12]) < 0.2


def test_label_that_the_model_lacks_is_refused():
    assert '"face"' in failure("run", "ball", "test:ball", "--blur", "face", "-o", "out.mp4")
    assert not Path("out.mp4").exists()


def test_setting_without_blur_is_refused():
    assert "needs --blur" in failure("run", "ball", "test:ball", "--blur-shape", "mask", status=2)


def test_label_that_classes_leaves_out_is_refused():
    rows = np.zeros((1, 6, 84))
    rows[0, :, 0] = 32, 32, 20, 20, 0, 0.9
    Path("labels.txt").write_text("car\nperson\n")
    Image.fromarray(scene([])).save("in.png")
    arguments = fixed_answer("m.onnx", rows), "in.png", "--decoder", "yolov8", "--blur", "person"
    arguments += "--labels-file", "labels.txt", "-o", "out.png", "--classes"
    assert "classes leaves it out" in tidlinfer("run", *arguments, "car", status=1).stderr
    assert not Path("out.png").exists()
    run(*arguments, "car,person")
    assert detail(np.asarray(Image.open("out.png"))[95:145, 125:195]) < 0.2


@pytest.mark.parametrize("decoder", ["classification", "none"])
def test_frame_in_which_no_model_looks_for_objects_is_hidden_whole(decoder):
    Image.fromarray(scene([])).save("in.png")
    model = colour_classifier("m.onnx")
    done = tidlinfer("run", model, "in.png", "--decoder", decoder, "--blur", "all", "-o", "out.png")
    assert detail(np.asarray(Image.open("out.png"))[FAR]) < 0.2
    assert "no model looks for objects" in done.stderr


def is_hidden_whole(model, *options):
    Image.fromarray(scene([])).save("in.png")
    done = tidlinfer("run", model, "in.png", *options, "--blur", "all", "-o", "out.png")
    is_grey = detail(np.asarray(Image.open("out.png"))[FAR]) < 0.2
    assert ("max-detections" in done.stderr) == is_grey
    return is_grey


@pytest.mark.parametrize("people", [300, 301])
def test_crowd_past_the_default_limit_is_hidden_whole(people):
    """Each is found twice, and the repeats do not count."""
    rows = np.zeros((1, 5, 700))
    for i in range(2 * people):
        rows[0, :, i] = 2 + i // 2 % 20 * 2, 12 + i // 40 * 2, 1, 1, 0.9 - i % 2 * 0.2
    assert is_hidden_whole(fixed_answer("m.onnx", rows), "--decoder", "yolov8") == (people > 300)


@pytest.mark.parametrize("people", [7, 8])
def test_frame_that_fills_the_models_own_list_is_hidden_whole(people):
    rows = np.array([[[8 * i, 20, 8 * i + 4, 24, 0.9 if i < people else 0.2, 0] for i in range(8)]])
    assert is_hidden_whole(fixed_answer("m.onnx", rows), "--decoder", "yolo-e2e") == (people == 8)


@pytest.mark.parametrize("limit", [1, 2])
def test_turned_boxes_past_the_limit_are_hidden_whole(limit):
    turned_box_finder("m.onnx", [[x, 32, 8, 8, 0.9, 0, 0] for x in (16, 48, 48)])
    assert is_hidden_whole("m.onnx", "--max-detections", limit) == (limit == 1)


def test_objects_of_all_tiles_count_towards_the_limit():
    turned_box_finder("m.onnx", [[32, 32, 4, 4, 0.9, 0, 0]])
    assert is_hidden_whole("m.onnx", "--tiles", "2x2", "--max-detections", 2)
    assert not is_hidden_whole("m.onnx", "--tiles", "2x2")
