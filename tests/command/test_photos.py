"""Photos as cameras and editors save them, by every way in. Pillow says what a viewer shows."""

import io
import resource
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BUILD_ROOT,
    TIMEOUT,
    assert_balls,
    bright_centre,
    draw_balls,
    environment,
    failure,
    parse_lines,
    run,
    tidlinfer,
)
from PIL import Image, ImageOps
from small_models import colour_classifier

ORIENTATION = 0x112
# The ball of `sideways()` is stored at 60,50 in 300x240.
UPRIGHT = (190, 60)
WITH_PLUGIN = {"GST_PLUGIN_PATH": BUILD_ROOT / "gst"}


def encode(picture, kind="JPEG", **options):
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return content.getvalue()


def sideways(kind="JPEG", orientation=6, **options):
    exif = Image.Exif()
    # A long description puts the picture's size past the first block that a pipe gives.
    exif.update({0x10E: "x" * 30000, 0x132: "0000:00:00 00:00:00", ORIENTATION: orientation})
    return encode(draw_balls([(60, 50)], (300, 240)), kind, exif=exif.tobytes(), **options)


def sideways_heif(name):
    """With EXIF as well, as phones write it. heif-enc sets no rotation, so a property that is not
    needed becomes one: three quarters anticlockwise."""
    Path("source.jpg").write_bytes(sideways())
    options = ["--avif", "-p", "speed=9"] if name.endswith("avif") else ["-p", "preset=ultrafast"]
    words = ["heif-enc", *options, "source.jpg", "-o", name]
    subprocess.run(words, check=True, capture_output=True)
    return Path(name).read_bytes().replace(b"pixi\0", b"irot\3", 1)


def launch(description):
    words = ["gst-launch-1.0", "-q", *description.split()]
    done = subprocess.run(
        words, env=environment(WITH_PLUGIN), capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def decoded(source, model="ball"):
    return parse_lines(
        launch(f"{source} ! decodebin ! tidlinfer model={model} ! tidljson ! fdsink")
    )


def piped(content, status=0):
    """Through a real pipe, in which nothing can be sought."""
    Path("piped").write_bytes(content)
    with subprocess.Popen(["cat", "piped"], stdout=subprocess.PIPE) as writer:
        return tidlinfer("run", "ball", "-", stdin=writer.stdout, status=status)


def assert_upright(lines):
    for line in lines:
        assert (line["width"], line["height"], line["pts"]) == (240, 300, 0), line
        assert_balls(line, [UPRIGHT])


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tiff", "heic", "avif"])
def test_photo_is_upright_by_every_way_in(server, extension):
    name = f"a.{extension}"
    kind = {"jpg": "JPEG", "heic": None, "avif": None}.get(extension, extension)
    content = sideways(kind) if kind else sideways_heif(name)
    Path(name).write_bytes(content)
    server.routes[f"/{name}"] = server.routes["/get"] = lambda request: request.answer(200, content)
    lines = run("ball", name, f"{server.url}/{name}", f"{server.url}/get")
    lines += parse_lines(piped(content).stdout) + decoded(f"filesrc location={name}")
    assert len(lines) == 5
    assert_upright(lines)


def test_every_orientation_of_a_tiff():
    names = [f"{orientation}.tif" for orientation in range(1, 9)]
    for orientation, name in enumerate(names, 1):
        Path(name).write_bytes(sideways("TIFF", orientation))
    for orientation, line in enumerate(run("ball", *names), 1):
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(sideways("PNG", orientation))))
        assert (line["width"], line["height"]) == upright.size
        assert_balls(line, [bright_centre(np.asarray(upright))])


def test_exif_that_points_to_itself():
    entries = struct.pack(">HHHIHHHHII", 2, ORIENTATION, 3, 1, 6, 0, 0x8769, 4, 1, 8)
    exif = b"Exif\0\0MM\0*\0\0\0\x08" + entries + bytes(4)
    for name in ("a.jpg", "a.png"):
        draw_balls([(60, 50)], (300, 240)).save(name, exif=exif)
    assert_upright(run("ball", "a.jpg", "a.png"))


def png(width, height, depth, colour_type, compressed):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        b"IDAT" + compressed,
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.mark.parametrize(
    ("colour_type", "stored", "shown"),
    [
        (2, [70, 160, 240], [70, 160, 240]),
        (6, [70, 160, 240, 255], [70, 160, 240]),
        (0, [90], [90] * 3),
        (4, [90, 255], [90] * 3),
    ],
)
def test_png_of_16_bits_keeps_its_colour(colour_type, stored, shown):
    row = b"\0" + b"".join(bytes([value, 0x80]) for value in stored) * 9
    Path("a.png").write_bytes(png(9, 8, 16, colour_type, zlib.compress(row * 8)))
    Image.new("RGB", (9, 8), tuple(shown)).save("b.png")
    settings = ["decoder=classification", "threshold=0", "mean=0", "std=64", "channel-order=rgb"]
    colour_classifier("m.onnx")
    deep, plain = run("m.onnx", "a.png", "b.png", *(f"--{setting}" for setting in settings))
    (launched,) = decoded("filesrc location=a.png", " ".join(["m.onnx", *settings]))
    assert len(plain["classes"]) == 3 and deep["classes"] == launched["classes"] == plain["classes"]


def test_video_of_16_bit_pngs_is_refused():
    frame = png(16, 16, 16, 2, zlib.compress(bytes(16 * (1 + 16 * 6))))
    header = f"--frame\r\nContent-Type: image/png\r\nContent-Length: {len(frame)}\r\n\r\n"
    Path("frames").write_bytes((header.encode() + frame + b"\r\n") * 20)
    assert "16-bit PNGs" in failure("run", "ball", "frames")


@pytest.mark.parametrize("header", [b"P6 16 16 65535\n", b"P6\n# 1 2 3\n16 16\n1023\n"])
def test_ppm_of_16_bits_is_refused(header):
    Path("a.ppm").write_bytes(header + bytes(16 * 16 * 6))
    assert "16-bit PPM" in failure("run", "ball", "a.ppm")


def huge(kind, side):
    """Only the header is whole, which is all that may be read."""
    if kind == "png":
        return png(side, side, 8, 2, zlib.compress(bytes(3 * side + 1) * 40))
    content = bytearray(encode(draw_balls([]), {"jpg": "JPEG", "bmp": "BMP"}[kind]))
    if kind == "jpg":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into("<ii", content, 18, side, side)
    return bytes(content)


@pytest.mark.parametrize("kind", ["png", "jpg", "bmp"])
@pytest.mark.parametrize("word", ["huge", "-"])
def test_huge_picture_is_refused_under_a_cap_on_memory(kind, word):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    Path("huge").write_bytes(huge(kind, 30000))
    with open("huge", "rb") as file:
        options = {"stdin": file, "preexec_fn": cap, "env": {"MALLOC_ARENA_MAX": 1}}
        message = failure("run", "ball", word, "--device=cpu.0", **options)
    assert "30000x30000 is past the limit" in message


def test_what_a_camera_appends_is_no_frame():
    preview = encode(draw_balls([(30, 30)], (80, 60)))
    photo = sideways()
    announced = photo[:2] + b"\xff\xe2\0\x08MPF\0\0\0" + photo[2:] + preview
    clip = b"\0\0\0\x18ftypmp42" + bytes(100) + preview[:300]
    lines = parse_lines(piped(announced + announced + clip).stdout)
    assert len(lines) == 2
    for line in lines:
        assert_balls(line, [UPRIGHT])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
def test_files_one_after_another_are_a_frame_each(kind):
    centres = [(50, 60), (150, 100), (250, 140)]
    for i, centre in enumerate(centres):
        Path(f"{i}.img").write_bytes(encode(draw_balls([centre]), kind))
    for line, centre in zip(decoded("multifilesrc location=%d.img"), centres, strict=True):
        assert_balls(line, [centre])


def test_damaged_picture_among_several_is_told():
    first, second, third = (encode(draw_balls([(x, 100)])) for x in (50, 150, 250))
    done = piped(first + b"\r\n" * 100 + second[:-300] + third, status=1)
    for line, x in zip(parse_lines(done.stdout), (50, 250), strict=True):
        assert_balls(line, [(x, 100)])
    assert "1 of its 3 pictures" in done.stderr and "truncated" in done.stderr


def test_truncated_photo_of_any_format_is_refused():
    contents = {kind: sideways(kind) for kind in ("JPEG", "PNG", "WEBP", "BMP", "TIFF")}
    contents["heic"] = sideways_heif("a.heic")
    for name, content in contents.items():
        Path(name).write_bytes(content[: {"WEBP": 300, "heic": 800}.get(name, -500)])
    done = tidlinfer("run", "ball", *contents, status=1)
    assert not done.stdout
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == list(contents)


def test_other_programs_keep_their_decoders():
    Path("a.jpg").write_bytes(sideways())
    launch("filesrc location=a.jpg ! decodebin ! video/x-raw,format=I420,width=300 ! fakesink")
