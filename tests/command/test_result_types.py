"""Turned boxes, text, embeddings and maps, and the crops that are turned upright for them."""

import base64
from pathlib import Path

import numpy as np
import pytest
from harness import failure, gst_launch, run
from PIL import Image, ImageColor
from result_models import (
    f32,
    pixels_as_embedding,
    red_plane,
    text_finder,
    text_reader,
    text_reader_with_dictionary,
    turned_box_finder,
    video_matting,
    with_head,
)
from small_models import fixed_answer, node, save, tensor

pytestmark = pytest.mark.usefixtures("in_empty_folder")

UNIT = ["--mean=0", "--std=255", "--channel-order=rgb"]
INKS = {"R": "#f00", "G": "#0f0", "B": "#00f", " ": "#fff", ".": "#a0a0a0"}
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def turn(points, degrees):
    """Clockwise as it is shown."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ np.array([[cosine, sine], [-sine, cosine]])


def corners(x, y, width, height, degrees):
    return turn(SQUARE * [width, height], degrees) + np.array([x, y])


def write(picture, word, x, y, degrees):
    """A bar of squares, 40 pixels a side, that `text_reader` reads."""
    pixels = np.array(picture)
    at = turn(np.dstack(np.indices(pixels.shape[:2])[::-1]) + 0.5 - [x, y], -degrees)
    letters = np.where(np.abs(at[..., 1]) < 20, (at[..., 0] + 20 * len(word)) // 40, -1)
    for i, letter in enumerate(word):
        pixels[letters == i] = ImageColor.getrgb(INKS[letter])
    picture.paste(Image.fromarray(pixels))


@pytest.fixture
def text_models():
    text_finder("find.onnx")
    text_reader_with_dictionary("read.onnx")


@pytest.mark.usefixtures("text_models")
@pytest.mark.parametrize("options", [[], ["--tiles=2x1"]])
def test_text_is_found_and_read_at_any_angle(options):
    bars = {"RG.G B": (200, 100, 0), "BRGR": (480, 330, 20), "GBBR": (850, 300, 90)}
    picture = Image.new("RGB", (960, 640))
    for word, place in bars.items():
        write(picture, word, *place)
    picture.save("sign.png")
    Path("labels.txt").write_text("of\nanother\nmodel\n")

    (line,) = run("find.onnx", "sign.png", *options, "--then", "read.onnx", "--track")
    found = sorted(line["objects"], key=lambda found: found["box"][0])
    assert [each["text"] for each in found] == ["RGG B", "BRGR", "GBR"]
    for each, (word, (x, y, degrees)) in zip(found, bars.items(), strict=True):
        width = 40 * len(word)
        growth = 1.6 * width * 40 / (width + 40)
        expected = corners(x, y, width + growth, 40 + growth, degrees)
        # The corners of pixels stick out of a slanting bar, and the growth doubles that.
        assert np.abs(each["corners"] - expected).max() < 2
        assert each["label"] == "text" and each["text_score"] > 0.8 and "track_id" in each


@pytest.mark.usefixtures("text_models")
def test_a_line_with_more_letters_than_the_reader_has_steps_is_read_in_parts():
    word = "RGBGRBRGRBGBRBGRGBRGBGBRGRBRBGRGBRBGBRGRGBRB"
    picture = Image.new("RGB", (1920, 800))
    write(picture, word, 960, 400, 20)
    picture.save("turned.png")
    (line,) = run("find.onnx", "turned.png", "--then", "read.onnx")
    assert [each["text"] for each in line["objects"]] == [word]

    picture = Image.new("RGB", (40 * len(word), 40))
    write(picture, word, 20 * len(word), 20, 0)
    picture.save("whole.png")
    tags = Image.Exif()
    tags[0x112] = 6
    picture.rotate(90, expand=True).save("sideways.jpg", exif=tags, quality=100, subsampling=0)
    for line in run("read.onnx", "whole.png", "sideways.jpg"):
        assert line["text"] == word and "letters" not in line


def test_a_dictionary_may_come_from_a_file_and_is_needed():
    picture = Image.new("RGB", (160, 40))
    write(picture, "BR G", 80, 20, 0)
    picture.save("word.png")
    text_reader("read.onnx")
    Path("keys.txt").write_text("0\n#\n中\n")
    assert run("read.onnx", "word.png", "--labels-file=keys.txt")[0]["text"] == "中0 #"
    assert "dictionary" in failure("run", "read.onnx", "word.png", "--decoder=ctc")


@pytest.mark.parametrize(("symbols", "text"), [(" \nA\nB\n", "A B"), ("A\nB\n \n", "BA")])
def test_a_space_in_a_dictionary_is_a_symbol(symbols, text):
    """PP-OCR's Latin dictionary starts with one. Its columns are a blank, each line and a space."""
    Image.new("RGB", (64, 64)).save("line.png")
    fixed_answer("read.onnx", np.eye(5)[None, [2, 0, 1, 3]])
    Path("labels.txt").write_text(symbols)
    assert run("read.onnx", "line.png", "--decoder=ctc", *UNIT)[0]["text"] == text


@pytest.mark.parametrize(
    ("symbols", "shape", "text"),
    [
        ("AB7_", (1, 6, 4), "AAB7"),
        ("AB7_", (1, 24), "AAB7"),
        ("AB7-", (6, 1, 4), "AB7"),
        (["<blank>", "X", "Y", "Z"], (1, 6, 4), "XZYZ"),
    ],
)
def test_a_whole_dictionary_says_where_the_blank_is(symbols, shape, text):
    Image.new("RGB", (64, 64)).save("plate.png")
    fixed_answer("read.onnx", np.eye(4)[[0, 0, 1, 3, 2, 3]].reshape(shape))
    Path("labels.txt").write_text("\n".join(symbols))
    assert run("read.onnx", "plate.png", "--decoder=ctc", *UNIT)[0]["text"] == text


def test_end_to_end_turned_boxes_of_a_group_are_one():
    """The model gives one thing as a car and as a truck, and a truck that crosses it."""
    rows = np.zeros((1, 10, 7))
    rows[0, :3] = [
        [32, 32, 40, 6, 0.9, 0, 0.5],
        [32, 32, 40, 6, 0.8, 1, 0.5],
        [32, 32, 40, 6, 0.7, 1, -0.5],
    ]
    Image.new("RGB", (64, 64)).save("a.png")
    arguments = fixed_answer("obb.onnx", rows), "a.png", "--decoder=yolov8-obb"
    for options, scores in ([], [0.9, 0.8, 0.7]), (["--class-groups=vehicle: 0,1"], [0.9, 0.7]):
        assert [each["score"] for each in run(*arguments, *options)[0]["objects"]] == scores


def test_turned_boxes_are_suppressed_as_turned():
    """The first two cross, with the same upright box. The third lies almost on the first."""
    rows = [
        [32, 32, 40, 6, 0.9, 0, np.radians(30)],
        [32, 32, 6, 40, 0.8, 0, np.radians(60)],
        [33, 32, 40, 6, 0.7, 0, np.radians(31)],
        [33, 32, 40, 6, 0, 0.6, np.radians(31)],
    ]
    turned_box_finder("obb.onnx", rows)
    Image.new("RGB", (128, 96)).save("a.png")
    (line,) = run("obb.onnx", "a.png")
    assert [(each["class_id"], each["score"]) for each in line["objects"]] == [
        (0, 0.9),
        (0, 0.8),
        (1, 0.6),
    ]
    for each, degrees in zip(line["objects"][:2], (30, -30), strict=True):
        expected = corners(64, 48, 80, 12, degrees)
        assert np.allclose(each["corners"], expected, atol=0.01)
        assert np.allclose(each["box"], [*expected.min(0), *np.ptp(expected, axis=0)], atol=0.01)


def ramp(size=128):
    """Red is twice x and green twice y, so a pixel says where it came from."""
    y, x = np.mgrid[:size, :size] * 2 + 1
    return Image.fromarray(np.dstack([x, y, np.full_like(x, 200)]).astype(np.uint8))


def places_seen(found, width, height):
    red, green, blue = np.reshape(found["embedding"], (3, height, width))
    return np.dstack([red, green]) / blue.mean() * 100


def grid_within(quad, width, height):
    down, across = (np.mgrid[:height, :width] + 0.5)[..., None]
    return quad[0] + across / width * (quad[1] - quad[0]) + down / height * (quad[3] - quad[0])


@pytest.mark.parametrize(
    ("options", "quad"),
    [
        (["--align=corners"], corners(64, 60, 60, 24, 25)),
        (["--align=corners", "--crop-margin=0.25", "--resize=area"], corners(64, 60, 90, 36, 25)),
        (["--crop-margin=0.1"], corners(64, 60, 78, 58, 0)),
    ],
)
def test_the_crop_of_a_turned_box(options, quad):
    turned_box_finder("obb.onnx", [[32, 30, 30, 12, 0.9, 0, np.radians(25)]])
    pixels_as_embedding("see.onnx", (16, 8))
    ramp().save("a.png")
    (line,) = run("obb.onnx", "a.png", "--then", "see.onnx", *UNIT, *options)
    assert np.abs(places_seen(line["objects"][0], 16, 8) - grid_within(quad, 16, 8)).max() < 0.3


@pytest.mark.parametrize("exif", [1, 5])
def test_a_face_is_aligned_by_its_landmarks(exif):
    wanted = [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366]]
    wanted += [[41.5493, 92.3655], [70.7299, 92.2041]]
    # Those count from the middle of the first pixel.
    landmarks = turn((np.array(wanted) - 55.5) * 0.7, -35) + np.array([60, 66])
    answer = np.zeros((1, 84, 20))
    answer[0, 0] = [30, 33, 20, 24, 0.9, *np.c_[landmarks / 2, np.ones(5)].ravel()]
    fixed_answer("faces.onnx", answer)
    pixels_as_embedding("see.onnx", (112, 112))
    tags = Image.Exif()
    tags[0x112] = exif
    picture = ramp() if exif == 1 else ramp().transpose(Image.Transpose.TRANSPOSE)
    picture.save("a.jpg", exif=tags, quality=100, subsampling=0)
    (line,) = run("faces.onnx", "--decoder=yolov8-pose", "a.jpg", "--then", "see.onnx", *UNIT)
    expected = grid_within(corners(60, 66, 112 * 0.7, 112 * 0.7, -35), 112, 112)
    assert np.abs(places_seen(line["objects"][0], 112, 112) - expected).mean() < 0.4
    assert np.abs((places_seen(line["objects"][0], 112, 112) - expected).mean((0, 1))).max() < 0.2


def cells_of(grid):
    if "counts" in grid:
        cells = np.repeat(np.arange(len(grid["counts"])) % 2, grid["counts"])
        return cells.reshape(grid["size"], order="F")
    levels = np.frombuffer(base64.b64decode(grid["data"]), "<u2").reshape(grid["size"])
    return grid["min"] + levels / 65535 * (grid["max"] - grid["min"])


def test_what_is_found_in_a_turned_crop_is_in_the_frames_pixels():
    turned_box_finder("obb.onnx", [[32, 30, 32, 16, 0.9, 0, np.radians(25)]])
    answer = np.zeros((1, 8, 84))
    answer[0, :, 0] = [48, 32, 32, 32, 0.8, 64, 0, 1]
    fixed_answer("part.onnx", answer)
    red_plane("depth.onnx", "Relu")
    red_plane("half.onnx", "Sub", "Sigmoid", k=f32(0.5))
    ramp().save("a.png")
    turned = [*UNIT, "--align=corners", "--fit=stretch"]
    stages = ["depth.onnx"], ["half.onnx"], ["part.onnx", "--decoder=yolov8-pose"]
    (line,) = run("obb.onnx", "a.png", *[w for s in stages for w in ("--then", *s, *turned)])
    whole, part = line["objects"]
    centre = turn(np.array([16, 0]), 25) + np.array([64, 60])
    assert np.allclose(part["corners"], corners(*centre, 32, 16, 25), atol=0.02)
    assert np.allclose(part["keypoints"][0][:2], whole["corners"][1], atol=0.02)

    (foreground,) = (each for each in whole["segments"] if each["label"] == "foreground")
    for grid in whole["depth"], foreground:
        x, y, width, height = grid["box"]
        at = grid_within(
            corners(x + width / 2, y + height / 2, width, height, 0), *grid["size"][::-1]
        )
        reach = np.abs(turn(at - [64, 60], -25) / [32, 16]).max(axis=2)
        red = at[..., 0] * 2 / 255
        inside = (reach < 0.95) & (np.abs(red - 0.5) > 0.01)
        expected = red > 0.5 if grid is foreground else red
        assert np.abs(cells_of(grid) - expected)[inside].max() < 0.005
        assert not cells_of(grid)[reach > 1.01].any()


@pytest.mark.parametrize(
    ("last", "name", "options", "key", "value"),
    [
        (["Relu"], "y", [], "depth", lambda red: red),
        (["Relu"], "y", ["--tiles=2x2"], "depth", lambda red: red),
        (["Relu"], "y", ["--fit=letterbox"], "depth", lambda red: red),
        (["Sigmoid", "Mul"], "y", [], "depth", lambda red: 20 / (1 + np.exp(-red))),
        (["Sigmoid"], "y", ["--decoder=map"], "matte", lambda red: 1 / (1 + np.exp(-red))),
        (["Sigmoid"], "alpha", [], "matte", lambda red: 1 / (1 + np.exp(-red))),
        (["Neg"], "anomaly_map", [], "anomaly", lambda red: -red),
        (["Neg"], "y", ["--decoder=map"], "map", lambda red: -red),
    ],
)
def test_maps(last, name, options, key, value):
    red_plane("map.onnx", *last, name=name, k=f32(20))
    ramp().crop((0, 0, 128, 64)).save("a.png")
    (line,) = run("map.onnx", "a.png", *UNIT, *options)
    assert line[key]["box"] == [0, 0, 128, 64]
    cells = cells_of(line[key])
    expected = value((np.arange(cells.shape[1]) + 0.5) / cells.shape[1] * 256 / 255)
    assert np.abs(cells - expected).max() < 0.01 * np.ptp(expected)


def red_clip(path):
    source = "videotestsrc num-buffers=4 pattern=red ! video/x-raw,format=RGB,width=64,height=36"
    gst_launch(source, "! pngenc snapshot=false ! qtmux ! filesink", f"location={path}")


def opacities(lines):
    return [np.unique(cells_of(line["matte"]).round(3)).item() for line in lines]


@pytest.mark.parametrize(
    ("options", "size"),
    [([], [720, 1280]), (["--input-size=64x36", "--batch-size=2"], [36, 64])],
)
def test_a_video_carries_state_and_each_file_starts_afresh(options, size):
    video_matting("matting.onnx")
    red_clip("red.mov")
    lines = run("matting.onnx", "red.mov", "red.mov", *options)
    assert sorted(opacities(lines)) == sorted(2 * [0.5, 0.75, 0.875, 0.938])
    assert lines[0]["matte"]["size"] == size


@pytest.mark.parametrize("state", [("h0", "hn"), ("prev_memory.1", "memory.1"), ("c", "new_c")])
def test_photos_share_no_state(state):
    video_matting("matting.onnx", state)
    for name in "abc":
        Image.new("RGB", (64, 36), "red").save(f"{name}.png")
    lines = run("matting.onnx", "--input-size=64x36", "a.png", "b.png", "c.png")
    assert opacities(lines) == [0.5, 0.5, 0.5]


@pytest.mark.parametrize("options", [[], ["--tiles=2x1"]])
def test_objects_share_no_state(options):
    video_matting("matting.onnx")
    turned_box_finder("obb.onnx", [[32, 32, 32, 16, 0.9, 0, 0]])
    red_clip("red.mov")
    lines = run("obb.onnx", "red.mov", "--then", "matting.onnx", "--input-size=32x32", *options)
    assert opacities(line["objects"][0] for line in lines) == 4 * [0.5]


@pytest.mark.parametrize("names", [("right_in", "right_out"), ("r1i", "r2o")])
def test_an_input_whose_name_does_not_show_state_is_refused(names):
    video_matting("matting.onnx", names)
    Image.new("RGB", (64, 36)).save("a.png")
    assert names[0] in failure("run", "matting.onnx", "--input-size=64x36", "a.png")


def test_integer_state_starts_at_its_zero_point():
    nodes = [
        node("DequantizeLinear", ["state_in", "step", "zero"], ["before"]),
        node("Conv", ["x", "red"], ["now"]),
        node("Mean", ["before", "now"], ["alpha"]),
        node("QuantizeLinear", ["alpha", "step", "zero"], ["state_out"]),
    ]
    inputs = [tensor("state_in", [1, 1, 32, 32], "int8"), tensor("x", [1, 3, 32, 32])]
    outputs = [tensor("state_out", None, "int8"), tensor("alpha", None)]
    red = f32([1, 0, 0]).reshape(1, 3, 1, 1)
    save("m.onnx", nodes, inputs, outputs, step=f32(1 / 64), zero=np.int8(-100), red=red)
    red_clip("red.mov")
    assert opacities(run("m.onnx", "red.mov", *UNIT)) == [0.5, 0.75, 0.875, 0.938]


NORM = [np.full(128, value, f32) for value in (2, 0, 0, 1)]
BATCH_NORM = node("BatchNormalization", ["layer", "n0", "n1", "n2", "n3"], ["y"])
POOLED = [node("Relu", ["planes"], ["active"]), node("GlobalAveragePool", ["active"], ["y"])]
TOKENS = [node("LpNormalization", ["tokens"], ["y"])]


@pytest.mark.parametrize(
    ("head", "name", "labels", "decoder"),
    [
        ([node("LpNormalization", ["layer"], ["y"])], "y", 0, "embedding"),
        ([BATCH_NORM], "y", 0, "embedding"),
        (POOLED, "y", 3, "embedding"),
        (TOKENS, "y", 0, "embedding"),
        ([node("Identity", ["layer"], ["image_embeds"])], "image_embeds", 0, "embedding"),
        ([node("Identity", ["layer"], ["y"])], "y", 128, "classification"),
        ([node("Identity", ["layer"], ["logits"])], "logits", 0, "classification"),
        ([node("Softmax", ["layer"], ["y"])], "y", 0, "classification"),
        (POOLED, "y", 128, "classification"),
    ],
)
def test_an_embedding_is_never_taken_for_classes(head, name, labels, decoder):
    values = np.arange(1, 129)
    tokens = np.stack([values, *16 * [-values]])[None]
    layers = {"layer": values[None], "planes": values.reshape(1, -1, 1, 1), "tokens": tokens}
    with_head("m.onnx", head, layers, [name], **{f"n{i}": each for i, each in enumerate(NORM)})
    if labels:
        Path("labels.txt").write_text("".join(f"c{i}\n" for i in range(labels)))
    Image.new("RGB", (64, 64)).save("a.png")
    (line,) = run("m.onnx", "a.png", *UNIT)
    if decoder == "classification":
        assert line["classes"][0]["class_id"] == 127 and "embedding" not in line
    else:
        assert np.allclose(line["embedding"], values / np.linalg.norm(values), atol=1e-6)
        assert not line["classes"]


@pytest.mark.parametrize("count", [3, 600_000])
def test_many_constant_indices_do_not_hide_the_head(count):
    """The indices pick the probabilities, which must not get a second softmax."""
    logits = f32([[2, 1, 0]])
    head = [
        node("Softmax", ["logits"], ["shares"], axis=1),
        node("Concat", ["logits", "shares"], ["both"], axis=1),
        node("Gather", ["both", "indices"], ["picked"], axis=1),
        node("Slice", ["picked", "start", "end", "axis"], ["y"]),
    ]
    indices = np.resize(np.int64([5, 4, 3]), count)
    with_head("m.onnx", head, {"logits": logits}, indices=indices, start=[0], end=[3], axis=[1])
    Image.new("RGB", (64, 64)).save("a.png")
    (line,) = run("m.onnx", "a.png", *UNIT)
    assert [each["class_id"] for each in line["classes"]] == [2, 1, 0]
    shares = np.exp(logits[0]) / np.exp(logits).sum()
    assert [each["score"] for each in line["classes"]] == pytest.approx(shares, abs=1e-3)
