"""Cameras that are locked, down, lost or silent."""

import base64
import re
import signal
import time
from pathlib import Path

import pytest
from harness import assert_balls, failure, gst_launch, parse_lines, read_video, run, tidlinfer
from rtsp_camera import SIZE, filming, lap
from stand_ins import make_video
from test_run_inputs import jpeg_of_ball
from usb_camera import CENTRES, plug_in, unplug
from watching import CALM, NO_DROPS, PATIENCE, free_port, running

PASSWORD = "s3/c r@et#?"


@pytest.fixture(scope="module")
def locked():
    with filming("--walking", "--password", PASSWORD) as camera:
        yield camera


def assert_no_password(text):
    for secret in ["s3/c", "s3%2Fc", "r@et", base64.b64encode(f"me:{PASSWORD}".encode()).decode()]:
        assert secret not in text


@pytest.mark.parametrize("way", ["typed", "escaped", "file", "config"])
def test_password_reaches_the_camera_alone(locked, way):
    Path("secret").write_text(PASSWORD + "\r\n")
    Path("cameras.conf").write_text(f"[door]\ninput={locked.url(f'me:{PASSWORD}@')}\n")
    arguments = {
        "typed": [locked.url(f"me:{PASSWORD}@")],
        "escaped": [locked.url("me:s3%2Fc%20r%40et%23%3F@")],
        "file": [locked.url("me@"), "--password-file", "secret"],
        "config": ["--config", "cameras.conf"],
    }[way]
    debug = {"GST_DEBUG": "3,rtsp*:9,uri*:9,GST_PROPERTIES:9", "G_MESSAGES_DEBUG": "all"}
    done = tidlinfer("run", "ball", *arguments, *CALM, "--max-frames", 2, "-o", "out/", env=debug)
    lines = parse_lines(done.stdout)
    source = "door" if way == "config" else locked.url("me@")
    assert [(line["source"], len(line["objects"])) for line in lines] == [(source, 1)] * 2
    assert all("time" in line for line in lines)
    assert "DESCRIBE" in done.stderr
    assert_no_password(done.stdout + done.stderr + str(list(Path("out").iterdir())))


@pytest.mark.parametrize("path", ["/live?user=me&pwd=s3/c", "/user=me_password=s3/c_channel=1"])
def test_password_in_a_parameter_stays_out_of_the_log_file(locked, path):
    url = locked.url().replace("/live", path)
    debug = {"GST_DEBUG": "rtsp*:9,uri*:9", "GST_DEBUG_FILE": "debug.log"}
    message = failure("run", "ball", url, "--reconnect-limit", 0, env=debug)
    log = Path("debug.log").read_text()
    assert "DESCRIBE" in log and "127.0.0.1" in message and "user=me" not in log + message
    assert_no_password(log + message)


@pytest.mark.parametrize("start", ["", "rtsp:/", '"rtsp://'])
def test_password_in_a_mistyped_address(start):
    message = failure("run", "ball", f"{start}me:r@et@127.0.0.1/live")
    assert "me@127.0.0.1/live" in message


# Whichever @ ends the password, or if none does, the host is 127.0.0.1.
@pytest.mark.parametrize(
    "rest",
    [
        "127.0.0.1:s3cret@127.0.0.1:{port}/hidden@127.0.0.1:{port}/live",
        "127.0.0.1:s3cret@127.0.0.1:{port}/hid den/@127.0.0.1:{port}",
        "127.0.0.1:s3cret@127.0.0.1:{port}?hidden=@127.0.0.1:{port}",
        "127.0.0.1:{port}/hidden@127.0.0.1:{port}/live",
    ],
)
def test_ambiguous_address_is_refused(server, rest):
    rest = rest.format(port=server.server_port)
    Path("a.conf").write_text(f"[door]\ninput=http://{rest}\n")
    Path("b.conf").write_text(f"[general]\nmqtt-uri=mqtt://{rest}\n")
    hub = {"HF_ENDPOINT": f"http://{rest}", "XDG_CACHE_HOME": Path.cwd()}
    for named, arguments in {
        "input 2": ["run", "ball", server.url, f"http://{rest}"],
        "input 1": ["run", "ball", f"door=rtsp://{rest}"],
        "a.conf:1: the input of [door]": ["run", "ball", "--config", "a.conf"],
        "broker": ["run", "ball", "test:ball", "--mqtt", f"mqtt://{rest}"],
        "b.conf:2": ["run", "ball", "test:ball", "--config", "b.conf"],
        "HF_ENDPOINT": ["fetch", "yunet"],
    }.items():
        message = failure(*arguments, status=2, env=hub)
        assert named in message and "ambiguous" in message and "%40" in message
        assert not re.search(r"s3cret|hid|127", message)
    assert not server.requests


def test_ambiguous_address_in_the_wrong_place_is_refused_without_its_password():
    rest = "127.0.0.1:s3cret@127.0.0.1/hidden@127.0.0.1/live"
    for message in (failure("run", "ball", rest), failure("devices", f"rtsp://{rest}", status=2)):
        assert "127.0.0.1@127.0.0.1/live" in message


def test_wrong_password_is_not_tried_again(locked):
    message = failure("run", "ball", locked.url("me:s3/c-wrong@"), *CALM)
    assert "Unauthorized" in message
    assert_no_password(message)


def test_camera_that_is_down_is_waited_for():
    with filming("--walking") as camera:
        camera.kill()
        with running("ball", f"door={camera.url()}", *CALM, "--max-frames", 3) as service:
            service.wait_until(lambda: "trying again" in service.log())
            camera.start()
            assert service.process.wait() == 0
            service.end()
    assert [line["frame"] for line in service.lines] == [0, 1, 2]
    assert ["door" in line for line in service.messages] == [True, True]
    assert "connected" in service.messages[1]


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_camera_that_is_off_is_told_in_plain_words(scheme):
    url = f"{scheme}://127.0.0.1:{free_port()}/live"
    assert "connect" in failure("run", "ball", url, "--reconnect-limit", 0)


def test_waiting_has_a_limit_and_can_be_stopped():
    url = f"rtsp://127.0.0.1:{free_port()}/live"
    assert url in failure("run", "ball", url, "--reconnect-limit", 0)
    done = tidlinfer("run", "ball", url, "--reconnect-limit", 0.5, status=1)
    assert ["trying again" in line for line in done.stderr.splitlines()] == [True, False]
    with running("ball", url, "--output", "out.mp4") as service:
        service.wait_until(lambda: "trying again" in service.log())
        assert service.end() == 0
    assert not Path("out.mp4").exists()


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_silent_camera_is_reconnected_and_its_file_plays(extension):
    options = [*NO_DROPS, "--camera-timeout", 2, "--output", f"out.{extension}"]
    with filming("--walking") as camera, running("ball", f"a={camera.url()}", *options) as service:
        service.wait_for_frames("a", 3)
        service.messages.clear()
        camera.process.send_signal(signal.SIGSTOP)
        service.wait_until(lambda: "no frame came for 2 s" in service.log())
        camera.process.send_signal(signal.SIGCONT)
        service.wait_for_frames("a", 5)
        # Stopping must not wait for a camera that does not answer.
        camera.process.send_signal(signal.SIGSTOP)
        assert service.end(signal.SIGINT) == 0
    lines = service.lines
    assert [line["frame"] for line in lines] == list(range(len(lines)))
    assert sorted(line["pts"] for line in lines) == [line["pts"] for line in lines]
    assert len(read_video(f"out.{extension}", *SIZE)) == len(lines)


def test_web_camera_that_hangs_up_is_reconnected(server):
    def camera(request):
        kind = "multipart/x-mixed-replace; boundary=frame"
        request.answer(200, headers={"Content-Type": kind, "Content-Length": None})
        picture = jpeg_of_ball(lap(100)[len(server.requests)])
        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(picture)}\r\n\r\n"
        request.wfile.write((head.encode() + picture + b"\r\n") * 4 + b"--frame--\r\n")

    server.routes["/camera"] = camera
    lines = run("ball", f"{server.url}/camera", *CALM, "--max-frames", 10, "--output", "out.mp4")
    assert len(lines) == len(read_video("out.mp4", *SIZE)) == 10
    for line in lines:
        assert_balls(line, [lap(100)[1 + line["frame"] // 4]])


def test_recording_on_the_web_is_read_once(server, clip):
    server.routes["/download"] = clip.read_bytes()
    assert len(run("ball", f"{server.url}/download", *CALM)) == 10


@pytest.mark.parametrize(
    ("rates", "options", "chosen"),
    [
        ({"YUYV": 30}, [], "YUYV"),
        ({"MJPG": 30}, [], "MJPG"),
        ({"YUYV": 10}, [], "YUYV"),
        ({"YUYV": 5, "MJPG": 30}, [], "MJPG"),
        ({"YUYV": 10, "MJPG": 30}, ["--camera-caps", "video/x-raw,width=320"], "YUYV"),
    ],
)
def test_local_camera(rates, options, chosen):
    lines = run("ball", "/dev/video0", *CALM, *options, "--max-frames", 3, env=plug_in(**rates))
    assert len(lines) == 3
    for line in lines:
        assert_balls(line, [CENTRES[chosen]])
        assert "time" in line


def test_format_that_a_local_camera_lacks():
    arguments = ["run", "ball", "/dev/video0", "--camera-caps", "image/jpeg"]
    assert "--camera-caps" in failure(*arguments, env=plug_in(YUYV=30))


def test_local_camera_is_unplugged_and_comes_back():
    with running("ball", "usb=/dev/video0", *CALM, env=plug_in(MJPG=15)) as service:
        service.wait_for_frames("usb")
        unplug("MJPG")
        service.wait_until(lambda: "trying again" in service.log())
        plug_in(MJPG=15)
        service.wait_until(lambda: "connected" in service.log())
        service.wait_for_frames("usb")
        assert service.end() == 0


def test_recording_on_an_rtsp_server_is_read_once():
    make_video("short.mp4")
    with filming("--file", "short.mp4") as camera:
        assert len(run("ball", camera.url(), *NO_DROPS, "--camera-timeout", 5)) == 3


def test_recording_whose_last_frames_are_late_is_whole():
    gst_launch(
        "videotestsrc num-buffers=10 ! video/x-raw,format=I420,framerate=10/1 ! openh264enc",
        "! h264parse ! mp4mux ! filesink location=second.mp4",
    )
    with filming("--file", "second.mp4") as camera, running("ball", camera.url(), *CALM) as service:
        service.wait_until(lambda: len(service.lines) >= 3)
        camera.process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        camera.process.send_signal(signal.SIGCONT)
        assert service.process.wait(PATIENCE) == 0
    assert len(service.lines) == 10
