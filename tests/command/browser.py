"""Drives headless Chromium through its DevTools protocol, over a pair of pipes."""

import base64
import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import need_program
from watching import wait_until

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # It cannot start as root with one.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    """One tab. `events` has all that it has reported."""

    def __init__(self, commands, answers):
        self.commands, self.answers = commands, answers
        self.unread, self.count, self.events, self.session = b"", 0, [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            more = os.read(self.answers, 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **parameters):
        self.count += 1
        command = {"id": self.count, "method": method, "params": parameters, **self.session}
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while (message := self.receive()).get("id") != self.count:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def reported(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, script):
        options = {"returnByValue": True, "awaitPromise": True}
        answer = self.call("Runtime.evaluate", expression=script, **options)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, script):
        wait_until(
            lambda: self.evaluate(script),
            lambda: (script, self.evaluate("document.body.innerText"), self.list_faults()),
        )

    def list_faults(self):
        """Exceptions, and what the page's security policy has stopped."""
        entries = [each["entry"] for each in self.reported("Log.entryAdded")]
        stopped = [entry for entry in entries if entry["source"] == "security"]
        return self.reported("Runtime.exceptionThrown") + stopped

    def open(self, url):
        self.call("Page.navigate", url=url)

    def resize(self, width, height, is_phone=False):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setTouchEmulationEnabled", enabled=is_phone)

    def wait_for_texts(self, selector, texts):
        found = f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)"
        self.wait_until(f"JSON.stringify({found}) === JSON.stringify({json.dumps(texts)})")

    def locate(self, selector, x, y):
        """A place in an element, from 0,0 to 1,1."""
        element = f"document.querySelector({selector!r})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'nearest'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        return {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}

    def click(self, selector, x=0.5, y=0.5):
        place = self.locate(selector, x, y)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def swipe(self, selector, start, end):
        for kind, places in ("touchStart", [start]), ("touchMove", [end]), ("touchEnd", []):
            points = [self.locate(selector, *place) for place in places]
            self.call("Input.dispatchTouchEvent", type=kind, touchPoints=points)

    def save_screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextmanager
def browsing(time_zone="UTC"):
    program = need_program("chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # It wants the pipes as descriptors 3 and 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]
        with subprocess.Popen(
            [*shell, program, *FLAGS, f"--user-data-dir={home}"],
            env={"PATH": os.environ["PATH"], "HOME": home, "TZ": time_zone},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                yield Browser(process.stdin.fileno(), process.stdout.fileno())
            finally:
                os.killpg(process.pid, signal.SIGKILL)
