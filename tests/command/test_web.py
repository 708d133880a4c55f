"""`run --web`: its API, who may use it, its metrics, and the page in a browser."""

import base64
import csv
import ctypes
import io
import json
import os
import re
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from browser import browsing
from harness import (
    COMMAND,
    TIMEOUT,
    assert_box_drawn,
    bright_centre,
    failure,
    need_program,
    save_balls,
)
from mjpeg_camera import MjpegCamera
from PIL import Image
from watching import CALM, running

pytestmark = pytest.mark.skipif(
    b"libsoup-3.0.so" not in COMMAND.read_bytes(), reason="the build has no libsoup"
)

# The camera's ball stands at 0.5,0.583.
MIDDLE = "0.3,0.3 0.7,0.3 0.7,0.8 0.3,0.8"
CORNER = "0,0 0.1,0 0,0.1"
ODD = '=1+1 <img src=x> "é" \\n'


class Site:
    def __init__(self, service):
        self.service = service
        service.wait_until(lambda: "the page is at" in service.log())
        self.url, port = re.search(r"(http://127\.0\.0\.1:(\d+))/", service.log()).groups()
        self.port = int(port)

    def ask(self, path, method="GET", body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)) as connection:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.body = response.read()
        return response

    def get(self, path):
        response = self.ask(path)
        assert response.status == 200, response.body
        return json.loads(response.body)

    def camera(self, index=0):
        return self.get("/api/state")["cameras"][index]

    def put(self, key, text, revision=None, **headers):
        revision = revision or self.camera()["shapes"][key]["revision"]
        path = f"/api/cameras/0/{key}?revision={revision}"
        response = self.ask(path, "PUT", text.encode(errors="surrogateescape"), **headers)
        return response.status, response.body.decode()

    def wait_for_zones(self, **counts):
        def last():
            return {zone["name"]: zone["count"] for zone in self.service.lines[-1].get("zones", [])}

        self.service.wait_until(lambda: self.service.lines and last() == counts)


@contextmanager
def serving(*arguments, **options):
    with running("--web", 0, *CALM, *arguments, **options) as service:
        yield Site(service)
        assert service.end() == 0, service.log()
        assert "WARNING" not in service.log()


@pytest.fixture
def camera():
    camera = MjpegCamera()
    camera.start()
    yield camera
    camera.kill()


def write_config(camera, keys=""):
    path = Path("shop.conf")
    path.write_text(f"[general]\nmodel=ball\ndatabase=a.db\n[door]\ninput={camera.url()}\n{keys}")
    return path


def insert(table, *rows):
    with closing(sqlite3.connect("a.db", timeout=TIMEOUT)) as database, database:
        for row in rows:
            places = ", ".join("?" * len(row))
            database.execute(
                f"INSERT INTO {table}({', '.join(row)}) VALUES({places})", [*row.values()]
            )


def test_zone_is_drawn_in_a_browser_and_counts_after_a_restart(camera, server):
    config = write_config(camera, "# The way in.\n")
    with browsing("Asia/Kolkata") as browser:
        browser.resize(1280, 900)
        with serving("--config", config) as site:
            browser.open(site.url)
            browser.wait_until("document.querySelector('.cover')?.hidden")
            browser.click("#add-zones")
            browser.call("Input.insertText", text=ODD)
            for corner in (0.3, 0.3), (0.7, 0.3), (0.7, 0.8), (0.3, 0.8), (0.3, 0.3):
                browser.click(".stage", *corner)
            browser.wait_for_texts(".tag > *", [ODD, "1"])

            browser.resize(390, 800, is_phone=True)
            browser.click("#add-lines")
            browser.swipe(".stage", (0.1, 0.9), (0.9, 0.9))
            browser.wait_for_texts("#shapes b", ["1", "0 in · 0 out"])
            assert browser.evaluate("document.documentElement.scrollWidth") == 390

        zones, lines = re.search(r"zones=(.*)\nlines=(.*)\n# The way", config.read_text()).groups()
        for text, name, points in (zones, ODD, MIDDLE), (lines, "line 1", "0.1,0.9 0.9,0.9"):
            found, wanted = (re.split("[ ,]", each) for each in (text.split(": ")[1], points))
            assert text.startswith(name + ": ")
            assert np.float32(found) == pytest.approx(np.float32(wanted), abs=0.005)

        # In India these are 23:59 on the day before, and 00:00, 00:59 and 01:00.
        row = {"source": "door", "name": ODD, "type": "in", "label": "@a;+b"}
        times = ["18:29:59.999", "18:30:00.000", "19:29:59.999", "19:30:00.000"]
        insert("events", *({"time": f"2024-02-29T{time}Z", **row} for time in times))
        with serving("--config", config) as site:
            browser.open(site.url)
            browser.wait_until(f"location.port == {site.port}")
            browser.wait_for_texts(".tag.zones > *", [ODD, "1"])
            browser.evaluate("date.value = '2024-03-01'; date.onchange()")
            browser.wait_for_texts(".figure", ["3in", "0out"])
            heights = browser.evaluate("[...bars.querySelectorAll('.in')].map(i => i.style.height)")
            assert heights == ["50%", "25%"] + ["0%"] * 22
            browser.call("Page.setDownloadBehavior", behavior="allow", downloadPath=os.getcwd())
            browser.click("#export")
            exported = Path("counts-2024-03-01.csv")
            site.service.wait_until(lambda: exported.exists() and exported.stat().st_size)
            cells = ["UTC+05:30", "door", "'" + ODD, "in", "'@a;'+b"]
            assert list(csv.reader(exported.read_text().splitlines()))[1:] == [
                ["2024-03-01 00:00", *cells, "2"],
                ["2024-03-01 01:00", *cells, "1"],
            ]
            assert not browser.list_faults()
            asked = [
                each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")
            ]
            assert all(re.match(r"(blob:)?http://127\.0\.0\.1:|data:", url) for url in asked)

            server.routes["/"] = b"<!DOCTYPE html><title>another</title>"
            browser.open(server.url)
            browser.wait_until("document.title == 'another'")
            assert browser.evaluate(f"""Promise.allSettled([
                fetch('{site.url}/api/state'),
                fetch('{site.url}/api/cameras/0/zones', {{method: 'PUT'}}),
                Object.assign(new Image(), {{src: '{site.url}/api/cameras/0/picture'}}).decode(),
            ]).then(all => all.every(each => each.status == 'rejected'))""")


def test_picture_has_the_boxes_and_ignoring_applies_at_once(camera):
    with serving("ball", camera.url()) as site:
        site.service.wait_for_frames(camera.url(), 2)
        # No frame is kept until somebody asks.
        assert site.ask("/api/cameras/0/picture").status == 204
        site.service.wait_for_frames(camera.url(), 2)
        picture = np.asarray(Image.open(io.BytesIO(site.ask("/api/cameras/0/picture").body)))
        assert picture.shape == (240, 320, 3)
        assert bright_centre(picture[102:138]) == pytest.approx((160, 18), abs=2)
        assert_box_drawn(picture, site.service.lines[-1]["objects"][0]["box"])

        assert site.put("ignore", MIDDLE) == (
            202,
            "there is no key file; start the command with --config",
        )
        site.service.wait_until(lambda: not site.service.lines[-1]["objects"])
        assert site.get("/api/events") == {"events": [], "captures": []}


def test_captures_are_served_by_id(camera):
    Path("a.jpg").write_bytes(b"picture")
    Path("a.mp4").write_bytes(b"0123456789")
    config = write_config(camera, "events=events\n")
    with serving("--config", config) as site:
        row = {"time": "2024-01-01T00:00:00.000Z", "type": "in", "name": "gate", "label": "ball"}
        row |= {"source": "door", "track_id": 1, "score": 1, "snapshot": os.path.abspath("a.jpg")}
        insert(
            "captures",
            row | {"id": 101, "clip": os.path.abspath("a.mp4")},
            row | {"id": 102, "snapshot": "/gone.jpg", "clip": os.path.abspath(config)},
            row | {"id": 103, "source": "another"},
            row | {"id": 104, "time": "2999-01-01T00:00:00.000Z"},  # The clock was wrong.
        )
        listed = {each["id"]: each["snapshot"] for each in site.get("/api/events")["captures"]}
        assert [listed.get(number) for number in (101, 102, 103)] == [True, False, None]
        folder = "/api/cameras/0/captures/"
        assert site.ask(folder + "101.jpg").body == b"picture"
        for wanted, status, body in [
            ("2-4", 206, b"234"),
            ("7-99", 206, b"789"),
            ("-2", 206, b"89"),
            ("0-1,0-1", 200, b"0123456789"),
        ]:
            response = site.ask(folder + "101.mp4", Range=f"bytes={wanted}")
            assert (response.status, response.body) == (status, body)
        for name in "102.jpg", "102.mp4", "103.jpg", "a.jpg":
            assert site.ask(folder + name).status == 404

    with serving("--config", config, "--blur", "ball") as site:
        insert("captures", row | {"id": 1000})
        listed = [each["id"] for each in site.get("/api/events")["captures"]]
        for number, is_shown in (101, False), (104, False), (1000, True):
            assert (number in listed) == is_shown
            assert site.ask(f"{folder}{number}.jpg").status == (200 if is_shown else 404)
        site.service.wait_until(lambda: site.ask("/api/cameras/0/picture").status == 200)
        site.service.wait_for_frames("door", 2)
        picture = Image.open(io.BytesIO(site.ask("/api/cameras/0/picture").body)).convert("L")
        # The corner of the ball's box, which the camera shows black.
        assert np.asarray(picture)[135:137, 175:177].min() > 20


def test_saving_keeps_the_rest_of_the_file(camera):
    start = "\ufeff; Mine\r\n[general]\r\nmodel=ball\r\nlines=all: 0,0.9 1,0.9\r\n"
    start += f"\r\n[ door ]\r\ninput={camera.url()}"
    real = Path("real.conf")
    real.write_bytes(f"{start}\r\n # zones=no\r\n  Zones = old: {CORNER}\r\n\r\n# End".encode())
    real.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(real, 12, 34)
    before = real.stat()
    Path("shop.conf").symlink_to(real)
    with serving("--config", "shop.conf") as site:
        real.write_bytes(real.read_bytes() + b", edited")
        stale = site.camera()["shapes"]["zones"]["revision"]
        assert site.put("zones", f"new: {MIDDLE}") == site.put("lines", "") == (200, "")
        site.wait_for_zones(new=1)
        saved = f"{start}\r\n # zones=no\r\n  Zones = new: {MIDDLE}\r\nlines=\r\n\r\n# End, edited"
        after = real.stat()
        assert (after.st_mode, after.st_uid, after.st_gid) == (
            before.st_mode,
            before.st_uid,
            before.st_gid,
        )
        assert sorted(Path().glob("*.conf*")) == [real, Path("shop.conf")]

        assert site.put("zones", "", stale)[0] == 409
        for bad in "a: 0,0", f"a\noutput=b: {CORNER}", f"a\rb: {CORNER}", f"\udcff: {CORNER}", "\0":
            assert site.put("zones", bad)[0] == 400
        assert site.put("zones", " " * 300_000)[0] == 413
        assert real.read_bytes() == saved.encode()

        # An edit of the same key wins.
        real.write_bytes(edited := saved.replace("new", "typed").encode())
        assert site.put("zones", f"drawn: {MIDDLE}")[0] == 409
        site.wait_for_zones(typed=1)
        assert real.read_bytes() == edited
        real.write_text("[general]\n")
        assert site.put("zones", "") == (
            202,
            "cannot write shop.conf: it no longer has this camera's group",
        )


def obey_permissions():
    """Root's next program lacks CAP_DAC_OVERRIDE."""
    ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


def test_read_only_key_file_is_told(camera):
    config = write_config(camera)
    config.chmod(0o444)
    with serving("--config", config, preexec_fn=obey_permissions) as site:
        status, cause = site.put("zones", f"till: {MIDDLE}")
        assert status == 202 and re.search("shop.conf: Permission denied.*ReadWritePaths", cause)
        site.wait_for_zones(till=1)
    assert "till" not in config.read_text()


def test_other_sites_are_refused(camera):
    names = "--web-names", "proxy.test", "--web-names", "Shop.test"
    with serving("--config", write_config(camera), *names) as site:
        for host in "localhost", f"[::1]:{site.port}", "shop.test:443":
            assert site.ask("/api/state", Host=host, Origin=f"https://{host}").status == 200
        for headers in [
            {"Host": "other.test"},
            {"Host": "127.0.0.1.other.test"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1"},
            {"Sec_Fetch_Site": "same-site"},
        ]:
            assert site.ask("/metrics", **headers).status == 403
            assert site.put("zones", f"a: {MIDDLE}", **headers)[0] == 403
        assert site.camera()["shapes"]["zones"]["list"] == []

        page = site.ask("/", Sec_Fetch_Site="cross-site")
        assert page.status == 200 and page.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        policy = page.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        for path in "/api/cameras/1/picture", "/../shop.conf", "/api/cameras/-1/events", "/%ff":
            assert site.ask(path).status in (400, 404)

        with ExitStack() as stack:
            address = "127.0.0.1", site.port
            idle = [
                stack.enter_context(socket.create_connection(address, TIMEOUT)) for _ in range(80)
            ]
            assert site.camera()["name"] == "door"
            assert idle[0].recv(1) == b""


def test_password_is_needed_and_the_cameras_is_not_served(server):
    Path("password").write_text("open: sesame\n")
    server.routes["/live"] = lambda handler: handler.answer(503)
    address = f"http://me:s3cret@{server.address}/live?key=s3cret"

    def login(text):
        return {"Authorization": "Basic " + base64.b64encode(text.encode()).decode()}

    with serving("ball", address, "--web-password-file", "password") as site:
        for path in "/", "/app.js", "/metrics", "/api/cameras/0/picture":
            assert site.ask(path).headers["WWW-Authenticate"].startswith("Basic ")
        right = login("anybody:open: sesame")
        site.service.wait_until(lambda: b'"down"' in site.ask("/api/state", **right).body)
        served = site.ask("/api/state", **right).body + site.ask("/metrics", **right).body
        assert re.search(rb"camera_up\{.*\} 0\n", served) and b"s3cret" not in served
        guesses = [site.ask("/", **login(f"me:{'open: sesame'[:n]}")).status for n in range(11)]
        assert guesses == [401] * 10 + [429]


def test_metrics(camera):
    shapes = "--zones", f"{ODD}: {MIDDLE}", "--lines", "gate: 0,0.62 1,0.62"
    with serving("ball", f"door={camera.url()}", f"yard={camera.url()}", *shapes) as site:
        site.service.wait_for_frames("door", 2)
        camera.show(160, 135)
        site.service.wait_until(lambda: site.service.lines_of("door")[-1]["lines"][0]["in"])
        text = site.ask("/metrics").body.decode()
        camera.kill()
        site.service.wait_until(lambda: site.camera()["state"] == "down")
        while_down = site.ask("/metrics").body.decode()
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    zone = json.dumps(ODD, ensure_ascii=False)
    assert samples[f'tidlinfer_zone_objects{{source="door",zone={zone}}}'] == "1"
    crossings = 'tidlinfer_line_crossings_total{source="door",line="gate",direction="%s"}'
    assert (samples[crossings % "in"], samples[crossings % "out"]) == ("1", "0")
    assert crossings % "in" + " 1" in while_down and 'objects{source="door"' not in while_down
    assert samples['tidlinfer_camera_up{source="door"}'] == "1"
    seen = float(samples['tidlinfer_last_frame_timestamp_seconds{source="door"}'])
    assert seen == pytest.approx(datetime.now().timestamp(), abs=TIMEOUT)
    subprocess.run([need_program("promtool"), "check", "metrics"], input=text.encode(), check=True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("test:ball --web 0.0.0.0:0", "--web-password-file"),
        ("test:ball --web 65536", "[HOST:]PORT"),
        ("test:ball --web :80", "[HOST:]PORT"),
        ("test:ball --web 0 --web-password-file empty", "empty"),
        ("test:ball test:ball --web 0", "NAME"),
        ("ball.png --web 0", "photos"),
        ("--config shop.conf", "[general]"),
    ],
)
def test_wrong_usage(arguments, named):
    Path("empty").write_text("\n")
    Path("shop.conf").write_text("[door]\ninput=test:ball\nweb=0\n")
    save_balls("ball.png")
    assert named in failure("run", "ball", *arguments.split(), status=2)


def test_port_in_use(server):
    assert "in use" in failure("run", "ball", "test:ball", "--web", server.address)
