#!/usr/bin/python3
"""A day's faults in minutes: eight cameras are counted, recorded and published while cameras, the
broker, the disk and the process fail and return.

A ball moves on only when its last place has been reported. So the true counts are known on a
machine of any speed, and each step measures the delay from a camera's picture to its line.

It fails unless finished segments stay unchanged and play, a fault costs a recording at most 2
seconds, the database and the broker have what was printed, the delay returns to under a second,
and memory, descriptors and threads do not grow.
"""

import argparse
import hashlib
import os
import random
import re
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import mjpeg_camera
import rtsp_camera
from harness import BALL_RADIUS, gst_launch
from watching import PATIENCE, brokering, fill_disk, free_disk, query, running, wait_until

CONFIG = """
[general]
model=ball
lines=gate: 0.5,1 0.5,0
qos=false
camera-timeout=5
output=videos/
segment-seconds=4
mqtt={broker}/day
mqtt-will-topic=day/{{source}}/status
mqtt-birth-message=online
"""
N_RTSP, N_MJPEG = 2, 6
# The ball's way in, across the line at 160.
COLUMNS = [141, 154, 166, 179]
ROW = 120
MAX_DELAY = 1
MAX_GROWTH = 0.05
# Idle threads of GLib's pools come and go. Four cameras fail in each outage, so a leak is more.
MAX_SPARE = 3
# The allocator touches most of its pages in these, and a few more until its holes settle.
MIN_WARM_UP = 2


class Usage(NamedTuple):
    megabytes: float
    descriptors: int
    threads: int

    def is_within(self, earlier):
        return (
            self.megabytes <= earlier.megabytes * (1 + MAX_GROWTH)
            and self.descriptors <= earlier.descriptors + MAX_SPARE
            and self.threads <= earlier.threads + MAX_SPARE
        )

    def __str__(self):
        return "{:.1f} MB, {} descriptors and {} threads".format(*self)


class Post:
    """A camera, with all that is known to be true of it."""

    def __init__(self, name, camera, rate):
        self.name, self.camera, self.rate = name, camera, rate
        self.path, self.totals, self.is_up = COLUMNS, Counter(), True
        # The frames that were counted while they could be recorded, and how often that ended.
        self.n_frames = self.n_cuts = 0
        camera.start()
        self.show(COLUMNS[0])

    def show(self, x):
        self.x = x
        self.camera.show(x, ROW)

    def is_shown_in(self, line):
        boxes = [found["box"] for found in line["objects"] if is_seen(found)]
        return len(boxes) == 1 and abs(boxes[0][0] + BALL_RADIUS - self.x) < 4

    def turn(self):
        """Returns the way that it has crossed."""
        self.show(self.path[-1])
        self.path = self.path[::-1]
        return "out" if self.path == COLUMNS else "in"

    def segments(self):
        return sorted(Path("videos").glob(f"{self.name}-*"))


def is_seen(found):
    return "track_id" in found and not found.get("predicted")


def totals_in(line):
    return Counter({way: line["lines"][0][way] for way in ("in", "out")})


def digest(path):
    return hashlib.sha256(path.read_bytes()).digest()


def count_all_frames(paths):
    """In one process for many files, since there are hundreds."""
    for start in range(0, len(paths), 16):
        decode = "! decodebin ! videoscale ! video/x-raw,width=16,height=16 ! filesink"
        gst_launch(
            *(
                f"filesrc location={path} {decode} location={path.name}.yuv"
                for path in paths[start : start + 16]
            )
        )
    return [Path(f"{path.name}.yuv").stat().st_size // (16 * 16 * 3 // 2) for path in paths]


class Day:
    def __init__(self, stack, seed):
        self.stack, self.random = stack, random.Random(seed)
        self.broker = stack.enter_context(brokering(persistent=True))
        kinds = N_RTSP * [(rtsp_camera.Camera, rtsp_camera.RATE)]
        kinds += N_MJPEG * [(mjpeg_camera.MjpegCamera, mjpeg_camera.RATE)]
        self.posts = []
        for number, (make, rate) in enumerate(kinds):
            self.posts.append(Post(f"camera{number}", make(), rate))
            stack.callback(self.posts[-1].camera.kill)
        groups = "".join(f"[{post.name}]\ninput={post.camera.url()}\n" for post in self.posts)
        Path("day.conf").write_text(CONFIG.format(broker=self.broker.url) + groups)
        self.finished, self.delays = {}, []

    # Following the service

    def follow(self):
        for line in self.service.lines[self.n_read :]:
            self.n_read += 1
            self.latest[line["source"]] = line
            self.unpublished.add((line["source"], line["frame"], line["time"]))
            (post,) = (post for post in self.posts if post.name == line["source"])
            post.n_frames += self.has_room

    def wait_for(self, condition, posts=None):
        def lagging():
            self.follow()
            return [post.name for post in posts or self.posts if not condition(post)]

        wait_until(
            lambda: not lagging() or self.service.process.poll() is not None,
            lambda: f"{lagging()} in {self.latest}\n{self.service.log()}",
        )
        assert self.service.process.poll() is None, self.service.log()

    def await_balls(self, posts):
        self.wait_for(
            lambda post: post.name in self.latest and post.is_shown_in(self.latest[post.name]),
            posts,
        )

    def await_status(self, status, posts):
        def has_it(post):
            return self.broker.texts(f"day/{post.name}/status")[-1:] == [status]

        wait_until(lambda: all(map(has_it, posts)), self.service.log)

    def cross(self):
        """Returns the longest delay."""
        posts, delays = [post for post in self.posts if post.is_up], []
        for step in range(1, len(COLUMNS)):
            start = time.monotonic()
            for post in posts:
                post.show(post.path[step])
            self.await_balls(posts)
            delays.append(time.monotonic() - start)
        for post in posts:
            post.totals[post.turn()] += 1
        self.wait_for(lambda post: totals_in(self.latest[post.name]) == post.totals, posts)
        return max(delays)

    def stored_totals(self, post):
        (path,) = Path(".state").glob("tidlinfer/day-*.db")
        sql = "SELECT type, count FROM totals WHERE source = ?"
        return Counter(dict(query(path, sql, post.name)))

    def note_segments(self):
        """While the service runs, it may still write each camera's newest."""
        end = -1 if self.service.process.poll() is None else None
        for post in self.posts:
            for path in post.segments()[:end]:
                if path not in self.finished:
                    self.finished[path] = digest(path)

    def await_health(self):
        """Everything is back: status, delay, recording, the database and the broker's lines."""
        newest = {post.name: post.segments()[-1:] for post in self.posts}
        self.await_status("online", self.posts)
        self.await_balls(self.posts)
        deadline = time.monotonic() + PATIENCE
        while (delay := self.cross()) >= MAX_DELAY:
            assert time.monotonic() < deadline, f"the delay stays at {delay:.1f} s"
        self.delays.append(delay)
        self.wait_for(lambda post: post.segments()[-1:] != newest[post.name])
        self.wait_for(lambda post: self.stored_totals(post) == post.totals)
        self.note_segments()
        missing, self.unpublished = self.unpublished, set()
        assert {source for source, _, _ in missing} == {post.name for post in self.posts}
        wait_until(lambda: missing <= self.broker_lines(), self.service.log)

    def broker_lines(self):
        lines = (line for post in self.posts for line in self.broker.lines(f"day/{post.name}"))
        return {(line["source"], line["frame"], line["time"]) for line in lines}

    def measure_usage(self):
        """Over half a second, since a segment's end frees its encoder for a moment."""
        folder, samples = Path(f"/proc/{self.service.process.pid}"), []
        for _ in range(10):
            kilobytes = int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1])
            counts = (len(os.listdir(folder / name)) for name in ("fd", "task"))
            samples.append((kilobytes / 1000, *counts))
            time.sleep(0.05)
        return Usage(*map(median_high, zip(*samples, strict=True)))

    def await_usage(self, earlier):
        """A backlog drains, and a leak does not."""
        deadline = time.monotonic() + PATIENCE
        while not (usage := self.measure_usage()).is_within(earlier):
            assert time.monotonic() < deadline, f"{earlier} have become {usage}"
        return usage

    # Faults

    def start(self):
        variables = {"XDG_STATE_HOME": Path(".state").absolute()}
        self.service = self.stack.enter_context(running("--config", "day.conf", env=variables))
        self.latest, self.unpublished, self.n_read, self.has_room = {}, set(), 0, True
        self.await_balls(self.posts)

    def kill_in_mid_crossing(self):
        """The kill comes as the first camera counts. The others may or may not have."""
        for post in self.posts:
            post.show(post.path[1])
        self.await_balls(self.posts)
        for post in self.posts:
            post.show(post.path[2])
        self.service.wait_until(
            lambda: any(line["events"] for line in self.service.lines[self.n_read :])
        )
        self.service.end(signal.SIGKILL)
        self.follow()
        self.note_segments()
        self.await_status("offline", self.posts)
        printed, ways = self.latest, [post.turn() for post in self.posts]
        self.start()
        for post, way in zip(self.posts, ways, strict=True):
            restored = totals_in(self.service.lines_of(post.name)[0])
            assert totals_in(printed[post.name]) <= restored <= post.totals + Counter([way])
            post.totals = restored
            post.n_cuts += 1

    @contextmanager
    def cameras_down(self):
        dead = [
            self.random.choice(self.posts[:N_RTSP]),
            *self.random.sample(self.posts[N_RTSP:], 3),
        ]
        dead[-1].camera.freeze()
        for post in dead[:-1]:
            post.camera.kill()
        for post in dead:
            post.is_up = False
        yield dead
        dead[-1].camera.kill()
        for post in dead:
            del self.latest[post.name]
            post.camera.start()
            post.show(post.x)
            post.is_up = True

    @contextmanager
    def broker_down(self):
        self.broker.stop()
        yield
        self.broker.start()

    @contextmanager
    def disk_full(self):
        before = len(self.service.log())
        self.follow()
        self.has_room = False
        fill_disk(self.service.process)
        yield
        self.wait_for(lambda _: "Cannot write to the database" in self.service.log()[before:])
        free_disk(self.service.process)
        self.follow()
        self.has_room = True
        for post in self.posts:
            post.n_cuts += 1

    def suffer(self):
        """The faults overlap, and counting goes on through them."""
        with self.cameras_down() as dead:
            with self.broker_down(), self.disk_full():
                self.cross()
            self.service.process.send_signal(signal.SIGSTOP)
            time.sleep(1.5)
            self.service.process.send_signal(signal.SIGCONT)
            self.await_status("offline", dead)
            self.await_status("online", [post for post in self.posts if post.is_up])
            self.follow()
        self.await_health()

    # The verdict

    def check_recordings(self):
        assert all(digest(path) == known for path, known in self.finished.items())
        paths = sorted(Path("videos").iterdir())
        frames = dict(zip(paths, count_all_frames(paths), strict=True))
        assert all(frames[path] > 0 for path in self.finished)
        # A cut takes the last second, and a new attempt comes within one.
        owed = {post: post.n_frames - 2 * post.rate * post.n_cuts for post in self.posts}
        assert sum(owed.values()) > sum(post.n_frames for post in self.posts) / 4
        for post in self.posts:
            assert len(self.finished.keys() & post.segments()) > post.n_cuts, post.name
            recorded = sum(frames[path] for path in post.segments())
            assert recorded >= owed[post], (post.name, recorded, owed[post])
        return f"{len(paths)} segments hold {sum(frames.values())} frames"

    def check_counts(self):
        (path,) = Path(".state").glob("tidlinfer/day-*.db")
        assert query(path, "PRAGMA integrity_check") == [("ok",)]
        for post in self.posts:
            events = query(path, "SELECT type FROM events WHERE source = ?", post.name)
            assert Counter(way for (way,) in events) == self.stored_totals(post) == post.totals
            assert post.totals["in"] > 0 and post.totals["out"] > 0
        return f"{sum(post.totals.total() for post in self.posts)} crossings are stored"


def live_through(kills, outages, seed=0):
    """In the working folder. Returns a report."""
    warm_up = max(MIN_WARM_UP, outages // 2)
    assert kills > 0 and outages > warm_up
    with ExitStack() as stack:
        day = Day(stack, seed)
        day.start()
        day.cross()
        for _ in range(warm_up):
            day.suffer()
        early = day.measure_usage()
        for _ in range(outages - warm_up):
            day.suffer()
        late = day.await_usage(early)
        for _ in range(kills):
            day.kill_in_mid_crossing()
            day.cross()
        assert day.service.end() == 0, day.service.log()
        day.follow()
        day.note_segments()
        day.await_status("offline", day.posts)
    return [
        day.check_counts(),
        day.check_recordings(),
        f"the delay after each outage returns to at most {max(day.delays):.2f} s",
        f"{early} after outage {warm_up}; {late} after the last",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--outages", type=int, default=40, help="from 3 to 60")
    parser.add_argument("--seed", type=int, default=0, help="chooses the cameras that fail")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print(*live_through(options.kills, options.outages, options.seed), sep="\n")
