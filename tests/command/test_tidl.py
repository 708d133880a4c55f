"""TI's sample models through the command, with nothing set but their labels."""

import numpy as np
import pytest
from harness import count_frames, failure, gst_launch, read_video, run

# Read off the clip's first frames by eye: left, top, right and bottom.
VAN = (654, 45, 720, 100)
ROAD = (540, 190, 620, 230)
GRASS = (50, 350, 300, 450)
SIZE = (768, 576)


def config(data, name):
    return data / f"tidl/test/testvecs/config/infer/tidl_config_{name}.txt"


def labels(data, name):
    return "--labels-file", data / "tidl/labels" / name


@pytest.fixture(scope="module")
def street(data, tmp_path_factory):
    """The start of a real clip, as one Motion JPEG file."""
    path = tmp_path_factory.mktemp("street") / "street.mkv"
    gst_launch(
        "filesrc",
        f"location={data / 'media/video/pedestrians_576p.mp4'}",
        "! decodebin ! identity eos-after=3 ! jpegenc ! matroskamux ! filesink",
        f"location={path}",
    )
    return path


def draw(data, street, model, names):
    """The lines, and how much the last frame's pixels were changed."""
    lines = run(config(data, model), street, *labels(data, names), "--output", "drawn.mkv")
    assert len(lines) == count_frames(street) > 1
    before, after = (read_video(path, *SIZE)[-1].astype(int) for path in (street, "drawn.mkv"))
    return lines, np.abs(after - before).max(axis=2)


def inside(change, corners, margin=0):
    left, top, right, bottom = corners
    return change[top + margin : bottom - margin, left + margin : right - margin]


def test_jacintonet_names_the_cat_as_tis_manual_does(data):
    photo = next((data / "tidl/test/testvecs/input/objects").glob("cat*"))
    (line,) = run(config(data, "j11_v2"), photo, *labels(data, "imagenet.txt"))
    best = {found["label"]: found["score"] for found in line["classes"][:3]}
    assert list(best) == ["tabby", "Egyptian_cat", "tiger_cat"]
    assert list(best.values()) == pytest.approx([0.53, 0.21, 0.18], abs=0.08)


def test_jdetnet_draws_a_box_round_the_van(data, street):
    lines, change = draw(data, street, "jdetnet", "jdetnet_objects.json")
    for line in lines:
        boxes = [found["box"] for found in line["objects"] if found["label"] == "vehicle"]
        corners = np.array([(x, y, x + width, y + height) for x, y, width, height in boxes])
        assert np.abs(corners - VAN).max(axis=1).min() < 8
    left, _, right, bottom = VAN
    assert (change[bottom - 8 : bottom + 8, left:right].max(axis=0) > 60).mean() > 0.8
    assert inside(change, GRASS).mean() < 10


def test_jsegnet_paints_the_road_and_the_van(data, street):
    lines, change = draw(data, street, "jseg21_tiscapes", "jseg21_objects.json")
    for line in lines:
        assert {"road", "vehicle", "pedestrian"} <= {found["label"] for found in line["segments"]}
    assert inside(change, ROAD).mean() > 25
    assert inside(change, VAN, margin=12).mean() > 25
    assert inside(change, GRASS).mean() < 10


def test_a_net_file_is_not_mistaken_for_its_config(data):
    net = data / "tidl/test/testvecs/config/tidl_models/tidl_net_mnist_lenet.bin"
    assert "give the config" in failure("inspect", net)
