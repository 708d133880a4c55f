"""The SQLite store of events and totals."""

import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from harness import (
    BUILD_ROOT,
    SOURCE_ROOT,
    count_frames,
    draw_balls,
    environment,
    failure,
    gst_launch,
    limit_file_size,
    parse_lines,
    run,
    tidlinfer,
)
from rtsp_camera import filming, lap
from surface import plugin_links
from watching import fill_disk, free_disk, query, running

pytestmark = pytest.mark.skipif(not plugin_links("libsqlite3.so"), reason="SQLite is needed")

VERSION_1 = SOURCE_ROOT / "tests/command/stored/counts-1.db"
SHAPES = ["--lines", "gate: 0,0.5 1,0.5", "--zones", "floor: 0,0.667 1,0.667 1,1 0,1"]
SERVICE = "[general]\nmodel=ball\nqos=false\ncamera-timeout=100\nlines=gate: 0,0.5 1,0.5\n"
NOON, EARLIER = "2026-03-01T12:00:00.040Z", "2026-03-01T11:59:58.999Z"
EVENTS = [
    {"type": "in", "name": "gate", "track_id": 1, "label": "ball", "speed": 1.5},
    {"type": "out", "name": "gate", "track_id": 1, "label": "ball"},
    {"type": "in", "name": "gate", "track_id": 2**40, "label": "car"},
    {"type": "enter", "name": "floor", "track_id": 3, "label": "ball"},
    {"type": "loiter", "name": "floor", "track_id": 3, "label": "ball", "dwell": 30},
    {"type": "queue", "name": "floor", "count": 4},
    {
        "type": "exit",
        "name": "floor",
        "track_id": 3,
        "label": "ball",
        "dwell": 0.5,
        "time": EARLIER,
    },
]
# The rows of those, and of VERSION_1.
STORED = [
    (1, NOON, "door", "gate", "in", "ball", 1, 7000, None, 1.5, None),
    (2, NOON, "door", "gate", "out", "ball", 1, 7000, None, None, None),
    (3, NOON, "door", "gate", "in", "car", 2**40, 7000, None, None, None),
    (4, NOON, "door", "floor", "enter", "ball", 3, 7000, None, None, None),
    (5, NOON, "door", "floor", "loiter", "ball", 3, 7000, 30, None, None),
    (6, NOON, "door", "floor", "queue", "", None, 7000, None, None, 4),
    (7, EARLIER, "door", "floor", "exit", "ball", 3, 7000, 0.5, None, None),
]


def store_lines(path):
    line = {"source": "door", "time": NOON, "stream_time": 7000, "events": EVENTS}
    Path("lines").write_text(json.dumps(line) + "\n")
    gst_launch(
        f"--gst-plugin-load={BUILD_ROOT}/gst/libgsttidlinfer.so",
        f"filesrc location=lines ! application/x-ndjson ! tidlsqlitesink location={path}",
    )


@pytest.fixture(scope="module")
def laps(tmp_path_factory):
    """A video in which the ball goes down across the gate and back up, and then down again."""
    folder = tmp_path_factory.mktemp("laps")
    for number, centre in enumerate((lap(160) * 2)[:19]):
        draw_balls([centre]).save(folder / f"{number}.jpg")
    gst_launch(
        "multifilesrc caps=image/jpeg,framerate=10/1",
        f"location={folder}/%d.jpg",
        "! jpegdec ! jpegenc ! matroskamux ! filesink",
        f"location={folder}/laps.mkv",
    )
    return folder / "laps.mkv"


def gate(line):
    (shape,) = line["lines"]
    return shape["in"], shape["out"]


def stored_gate(path, source="door"):
    sql = "SELECT type, sum(count) FROM totals WHERE source = ? AND name = 'gate' GROUP BY type"
    totals = dict(query(path, sql, source))
    return totals.get("in", 0), totals.get("out", 0)


def assert_whole(path):
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    events = Counter(query(path, "SELECT source, name, type, label FROM events"))
    assert events == {row[:4]: row[4] for row in query(path, "SELECT * FROM totals")}


def test_events_are_kept_and_totals_go_on(laps):
    name = "it's\"; DROP TABLE totals; -- 门"
    arguments = ["ball", f"{name}={laps}", *SHAPES, "--database", "new/a.db"]
    first = run(*arguments, preexec_fn=lambda: os.umask(0))
    assert (gate(first[0]), gate(first[-1])) == ((0, 0), (2, 1))
    columns = "source, name, type, label, track_id"
    events = [event for line in first for event in line["events"]]
    assert query("new/a.db", f"SELECT {columns} FROM events ORDER BY id") == [
        (name, event["name"], event["type"], "ball", event["track_id"]) for event in events
    ]
    dwells = query("new/a.db", "SELECT dwell FROM events WHERE type = 'exit'")
    assert dwells == [(event["dwell"],) for event in events if event["type"] == "exit"] != []
    ((age,),) = query("new/a.db", "SELECT max(abs(julianday() - julianday(time))) FROM events")
    assert age < 1 / 24
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in ("new", "new/a.db")] == [0o750, 0o640]

    Path("names.txt").write_text("orb\n")
    second = run(*arguments, "--labels-file", "names.txt", f"other={laps}", "--only-changes")
    again, other = ([line for line in second if line["source"] == each] for each in (name, "other"))
    assert (gate(again[0]), gate(again[-1]), gate(other[-1])) == ((2, 1), (4, 2), (2, 1))
    assert again[-1]["lines"][0]["classes"] == [
        {"label": label, "in": 2, "out": 1} for label in ("ball", "orb")
    ]
    assert_whole("new/a.db")


def test_loitering_and_queues_are_kept(laps):
    rules = ["--loiter-time", 0.5, "--queue-length", 0, "--zones", "all: 0,0 1,0 1,1 0,1"]
    lines = run("ball", laps, *rules, "--database", "a.db")
    keys = ["type", "track_id", "dwell", "count"]
    events = [tuple(map(event.get, keys)) for line in lines for event in line["events"]]
    assert query("a.db", f"SELECT {', '.join(keys)} FROM events") == events
    assert {"loiter", "queue"} < {event[0] for event in events}


def test_pipeline_gets_its_totals_back(laps):
    shutil.copy(VERSION_1, "a.db")
    shutil.copy(laps, "laps.mkv")
    pipeline = (
        "filesrc location=laps.mkv ! decodebin ! tidlinfer model=ball ! tidltrack ! tidlzones"
        ' lines="gate:0,0.5\t1,0.5" ! tee name=v ! queue ! fakesink v. ! queue ! tidljson'
        " source=door ! tee name=t ! fdsink async=false t. ! queue ! tidlsqlitesink location=a.db"
    )
    variables = environment({"GST_PLUGIN_PATH_1_0": BUILD_ROOT / "gst"})
    command = ["gst-launch-1.0", "-q", *pipeline.replace("\t", "\\ ").split()]
    lines = parse_lines(subprocess.check_output(command, env=variables, text=True))
    assert (gate(lines[0]), gate(lines[-1])) == ((2, 1), (4, 2)) == ((2, 1), stored_gate("a.db"))


def test_file_of_version_1_opens(laps):
    shutil.copy(VERSION_1, "a.db")
    assert query("a.db", "PRAGMA user_version") == [(1,)]
    assert query("a.db", "SELECT * FROM events") == STORED
    lines = run("ball", f"door={laps}", *SHAPES, "--database", "a.db")
    assert (gate(lines[0]), gate(lines[-1])) == ((2, 1), (4, 2))
    after = query("a.db", "SELECT * FROM events")
    assert after[: len(STORED)] == STORED and len(after) > len(STORED)
    assert_whole("a.db")


def test_every_kind_of_event_is_stored():
    store_lines("a.db")
    assert query("a.db", "SELECT * FROM events") == STORED
    assert_whole("a.db")


@pytest.mark.parametrize(
    ("start", "sql", "named"),
    [
        (VERSION_1.read_bytes(), "PRAGMA user_version = 1000", "version 1000"),
        (b"", "CREATE TABLE totals (mine)", "no database of tidlinfer's"),
        (b"", "PRAGMA application_id = 7; PRAGMA user_version = 1", "no database of tidlinfer's"),
        (b"A letter that is long enough to have a header.\n" * 50, "", "no database"),
        (b"x", "", "no database"),
        (VERSION_1.read_bytes()[:5000], "", "damaged"),
    ],
    ids=["newer", "tables", "application", "text", "byte", "cut"],
)
def test_other_file_is_refused_and_left_alone(start, sql, named):
    Path("a.db").write_bytes(start)
    if sql:
        with closing(sqlite3.connect("a.db")) as database:
            database.executescript(sql)
    before = Path("a.db").read_bytes()
    message = failure("run", "ball", "test:ball", "--database", "a.db")
    assert "a.db" in message and named in message
    assert Path("a.db").read_bytes() == before


def test_database_is_no_other_file_of_the_run():
    arguments = ["run", "ball", "test:ball", "--database", "a.db"]
    assert "overwrite" in failure(*arguments, "--trace-file", "./a.db")
    assert "is a folder" in failure(*arguments[:-1], ".")
    os.symlink("new.db", "link.db")
    run(*arguments[1:-1], "link.db", "--max-frames", 1)
    assert query("new.db", "PRAGMA user_version") == [(2,)]
    Path("file").touch()
    assert "Not a directory" in failure(*arguments[:-1], "file/a.db")


def test_full_disk_at_the_start_keeps_the_totals(laps):
    run("ball", "test:ball", "--max-frames", 1)  # GStreamer's registry is written without a limit.
    shutil.copy(VERSION_1, "a.db")
    arguments = ["run", "ball", f"door={laps}", *SHAPES[:2], "--database", "a.db"]
    done = tidlinfer(*arguments, status=1, preexec_fn=limit_file_size(0))
    assert gate(parse_lines(done.stdout)[-1]) == (4, 2)
    assert "did not get 3 events" in done.stderr and stored_gate("a.db") == (2, 1)


def test_service_outlives_a_lock_a_full_disk_and_a_kill():
    with filming("--walking") as camera:
        Path("shop.conf").write_text(f"{SERVICE}[door]\ninput={camera.url()}\n")
        with running("--config", "shop.conf") as service:

            def await_crossing():
                count = sum(gate(service.lines[-1]))
                service.wait_until(lambda: sum(gate(service.lines[-1])) > count)
                return count + 1

            service.wait_for_frames("door")
            (path,) = Path(os.environ["XDG_STATE_HOME"]).glob("tidlinfer/shop-*.db")
            with closing(sqlite3.connect(path, timeout=60)) as other:
                other.execute("BEGIN IMMEDIATE")
                await_crossing()
                service.wait_for_frames("door", 3)
                fill_disk(service.process)
            service.wait_until(lambda: "Cannot write to the database" in service.log())
            counted = await_crossing()
            free_disk(service.process)
            service.wait_until(lambda: sum(stored_gate(path)) >= counted)
            service.end(signal.SIGKILL)
        lines = run("--config", "shop.conf", "--max-frames", 1)
    assert gate(lines[0]) == stored_gate(path) and sum(gate(lines[0])) >= counted
    assert_whole(path)


def test_recordings_leave_room_for_the_counts():
    """On a real disk of 16 MiB, which only the service sees, and which is nearly full."""
    os.mkdir("disk")
    mount = "mount -t tmpfs -o size=16m none disk && fallocate -l 15400K disk/other"
    private = ["unshare", "-rm", "sh", "-c", f'{mount} && exec "$@"', "-"]
    if subprocess.run([*private, "true"], capture_output=True).returncode != 0:
        pytest.skip("a mount namespace is needed")
    options = [*SHAPES[:2], "--qos", "false", "--database", "disk/a.db", "-o", "disk/a.avi"]
    with (
        filming("--walking") as camera,
        running("ball", f"door={camera.url()}", *options, prefix=private) as service,
    ):
        disk = Path(f"/proc/{service.process.pid}/cwd/disk")
        service.wait_until(lambda: "nearly full" in service.log())
        goal = sum(gate(service.lines[-1])) + 1
        service.wait_until(lambda: sum(gate(service.lines[-1])) >= goal)
        (disk / "other").unlink()
        service.wait_until(lambda: "Recording again" in service.log())
        assert count_frames(disk / "a.avi") > 0
        service.end()
    assert "database" not in service.log()


def test_renamed_file_keeps_its_events_and_a_new_one_gets_the_totals():
    shutil.copy(VERSION_1, "a.db")
    with filming("--walking") as camera:
        options = [*SHAPES[:2], "--qos", "false", "--database", "a.db"]
        with running("ball", f"door={camera.url()}", *options) as service:
            service.wait_until(lambda: any(line["events"] for line in service.lines[:]))
            os.rename("a.db", "old.db")
            service.wait_until(Path("a.db").exists)
            assert service.end() == 0
    assert stored_gate("a.db") == gate(service.lines[-1])
    old, new = (len(query(path, "SELECT * FROM events")) for path in ("old.db", "a.db"))
    assert old + new == len(STORED) + sum(len(line["events"]) for line in service.lines)
    assert_whole("old.db")


def test_default_is_for_cameras_and_can_be_done_without(laps):
    state = Path(os.environ["XDG_STATE_HOME"])
    Path("a.conf").write_text(f"{SERVICE}[door]\ninput={laps}\n")
    assert [gate(run("--config", "a.conf")[-1]) for _ in range(2)] == [(2, 1)] * 2
    with filming() as camera:
        Path("a.conf").write_text(f"{SERVICE}max-frames=1\n[door]\ninput={camera.url()}\n")
        run("--config", "a.conf", "--database", "")
        assert not state.exists()
        state.touch()
        done = tidlinfer("run", "--config", "a.conf")
    assert "totals will start from 0" in done.stderr and len(parse_lines(done.stdout)) == 1
