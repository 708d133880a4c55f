"""Tracks, counts, dwell and speed from video, and the options that choose what is counted."""

from pathlib import Path

import numpy as np
import pytest
import small_models
from harness import (
    BALL_RADIUS,
    assert_balls,
    draw_balls,
    failure,
    gst_launch,
    need_data,
    run,
    save_balls,
)

GATE = ["--lines", "gate: 0.5,1 0.5,0"]
EVERYWHERE = "--zones=all: 0,0 1,0 1,1 0,1"
LABELS = [
    "--labels-file=labels.txt",
    "--fit=stretch",
    "--mean=0",
    "--std=255",
    "--channel-order=rgb",
]
VEHICLES = ["--class-groups", "vehicle: Truck, car"]


def film(paths, rate):
    np.asarray([np.asarray(draw_balls(centres)) for centres in paths]).tofile("film.rgb")
    gst_launch(
        "filesrc location=film.rgb ! rawvideoparse format=rgb width=320 height=240",
        f"framerate={rate}/1 ! videoconvert ! jpegenc quality=95 ! matroskamux",
        "! filesink location=film.mkv",
    )
    return "film.mkv"


def events(lines, kind):
    return [event for line in lines for event in line["events"] if event["type"] == kind]


def ids(lines):
    return {found["track_id"] for line in lines for found in line["objects"]}


@pytest.mark.parametrize("rate", [1, 6, 30])
def test_dwell_speed_and_events_of_a_steady_walk(rate):
    # 60 pixels a second at 32 a metre. It is in the zone from x = 80 to 240.
    video = film([[(40 + 60 * frame // rate, 100)] for frame in range(4 * rate + 1)], rate)
    lines = run(
        "ball",
        video,
        "--zones=floor: 0.25,0 0.75,0 0.75,1 0.25,1",
        "--ground=0,0=0,0 1,0=10,0 1,1=10,7.5 0,1=0,7.5",
        "--loiter-time=2",
        "--queue-length=0",
    )
    (left,), (loiter,), (queue,) = (events(lines, kind) for kind in ("exit", "loiter", "queue"))
    assert ids(lines) == {1}
    assert left["dwell"] == pytest.approx(160 / 60, abs=1 / rate)
    assert left["pts"] / 1e9 == pytest.approx(200 / 60, abs=1.1 / rate)
    assert left["speed"] == pytest.approx(60 / 32, rel=0.03)
    assert loiter["dwell"] == pytest.approx(2, abs=1.1 / rate)
    assert queue["count"] == 1


def test_limits_in_seconds_and_in_frames():
    video = film([[(100, 100)]] * 5 + [[]] * 5 + [[(100, 100)]] * 5, 5)
    for option, n_ids, n_exits in [
        ("--track", 1, 0),
        ("--track-max-time=0.5", 2, 1),
        ("--track-max-age=4", 2, 1),
        ("--zones-max-time=0.5", 1, 1),
        ("--zones-max-age=4", 1, 1),
    ]:
        lines = run("ball", video, EVERYWHERE, option)
        assert (len(ids(lines)), len(events(lines, "exit"))) == (n_ids, n_exits), option


@pytest.mark.parametrize("name", ["car_then_truck", "one_frame_a_second"])
def test_one_object_crosses_once(name):
    case = need_data("cases") / name
    lines = run(f"{case}.onnx", f"{case}.mkv", *GATE, "--zones=road: 0,0 1,0 1,1 0,1")
    assert len(ids(lines)) == 1
    assert max(line["zones"][0]["count"] for line in lines) == 1
    assert (len(events(lines, "in")), len(events(lines, "out"))) == (1, 0)


def test_a_car_on_the_edge_enters_once():
    case = need_data("cases") / "parked_on_edge"
    lines = run(f"{case}.onnx", f"{case}.mkv", "--zones=drive: 0.1,0.2 0.9,0.2 0.9,0.6 0.1,0.6")
    assert len(events(lines, "enter")) == 1 and len(events(lines, "exit")) <= 1


def test_a_pickup_is_counted_once(data):
    model, video = data / "models/yolox_nano_f32_onnx/model.onnx", need_data("cases") / "pickup.mp4"
    lines = run(model, video, "--classes=car,truck", "--lines=gate: 0.69,1 0.69,0")
    assert (len(events(lines, "in")), len(events(lines, "out"))) == (1, 0)


@pytest.fixture
def street():
    """A detector that finds a car, a truck and a person in one place, and a truck in another."""
    Path("labels.txt").write_text("person\ncar\ntruck\n")
    answer = np.zeros((1, 7, 84))
    answer[0, :4, :4] = np.transpose([(20, 20, 20, 20)] * 3 + [(50, 50, 10, 10)])
    answer[0, [5, 6, 4, 6], range(4)] = 0.9, 0.8, 0.7, 0.6
    model = small_models.fixed_answer("street.onnx", answer)
    return [model, save_balls("photo.png"), "--decoder=yolov8", *LABELS]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "car:1 truck:2 person:0 truck:2"),
        (["--track"], "car:1 person:0 truck:2"),
        (["--across-labels=false"], "car:1 truck:2 person:0 truck:2"),
        (VEHICLES, "vehicle:1 person:0 vehicle:1"),
        ([*VEHICLES, "--iou-threshold=1"], "vehicle:1 person:0 vehicle:1"),
        ([*VEHICLES, "--classes=vehicle"], "vehicle:1 vehicle:1"),
        ([*VEHICLES, "--classes=car"], "vehicle:1"),
        (["--class-groups=truck: car; people: 0;"], "truck:1 people:0 truck:1"),
    ],
)
def test_labels_of_one_object(street, options, expected):
    (line,) = run(*street, *options)
    assert " ".join(f"{one['label']}:{one['class_id']}" for one in line["objects"]) == expected


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--class-groups=car,truck", "without a name"),
        ("--class-groups=vehicle: car,lorry", 'class-groups: "lorry" is not a class'),
        ("--class-groups=a: car; b: car,truck", 'both "a" and "b"'),
        ("--class-groups=a: car; a: truck", "two groups"),
        ("--ignore=0,0 320,0 320,240", "not in pixels"),
    ],
)
def test_bad_settings_name_their_cause(street, option, cause):
    assert cause in failure("run", *street, option)


@pytest.mark.parametrize(
    ("groups", "name", "count"),
    [
        ("vehicle: car,truck", "Vehicle", 2),
        ("vehicle: car,truck", "person", 1),
        ("people: person; truck: car", "truck", 2),
    ],
)
def test_object_class_names_a_group(street, groups, name, count):
    (line,) = run(*street, EVERYWHERE, "--class-groups", groups, "--object-class", name)
    assert line["zones"][0]["count"] == count


@pytest.mark.parametrize("name", ["car", "2"])
def test_object_class_cannot_name_a_class_in_a_group(street, name):
    message = failure("run", *street, EVERYWHERE, *VEHICLES, "--object-class", name)
    assert f'object-class: class-groups reports "{name}" as "vehicle"' in message


def test_bad_ground_is_refused():
    assert "four points" in failure("run", "ball", "test:ball", "--ground=0,0=0,0", status=2)


@pytest.mark.parametrize("answer", [[0.4, 0.35, 0.25], np.log([4, 3.5, 2.5])])
def test_a_classifier_adds_up_a_group(street, answer):
    model = small_models.fixed_answer("kinds.onnx", np.array([answer]))
    (line,) = run(model, "photo.png", "--decoder=classification", *LABELS, *VEHICLES)
    assert [one["label"] for one in line["classes"]] == ["vehicle", "person"]
    assert [one["score"] for one in line["classes"]] == pytest.approx([0.6, 0.4], abs=1e-3)


def test_the_segments_of_a_group_are_joined(street):
    rows = np.eye(3)[[0, 0, 1, 1, 1, 2, 2, 2]].T
    model = small_models.fixed_answer("parts.onnx", np.tile(rows[None, :, :, None], 8))
    (line,) = run(model, "photo.png", "--decoder=segmentation", *LABELS, *VEHICLES)
    vehicle, person = line["segments"]
    assert (vehicle["label"], vehicle["score"], person["score"]) == ("vehicle", 0.75, 0.25)
    assert 0 not in vehicle["counts"]


@pytest.mark.parametrize("tiles", ["1x1", "2x1"])
def test_what_stands_in_an_ignored_area_is_left_out(tiles):
    # The last one's middle is in an area, but its feet are not.
    kept = [(250, 180), (60, 125 - BALL_RADIUS // 2)]
    photo = save_balls("photo.png", [(60, 40), (250, 50), *kept])
    areas = "0,0 0.5,0 0.5,0.5 0,0.5; poster: 0.6,0 1,0 1,0.4 0.6,0.4"
    (line,) = run("ball", photo, "--ignore", areas, "--tiles", tiles)
    assert_balls(line, kept)
