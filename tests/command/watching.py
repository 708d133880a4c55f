"""Follows what a running process prints, and a Mosquitto broker on the loopback interface."""

import os
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from harness import TIMEOUT, parse_json, started

# Only there to turn a hang into a failure.
PATIENCE = TIMEOUT / 5
# A loaded machine must neither skip nor drop a frame, nor take a camera for lost.
NO_DROPS = ["--qos", "false", "--max-delay", 100]
CALM = [*NO_DROPS, "--camera-timeout", 100]


def wait_until(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)


def collect(stream, into, convert=str):
    thread = threading.Thread(target=lambda: [into.append(convert(line)) for line in stream])
    thread.start()
    return thread


class Service:
    """A `tidlinfer run` that goes on until it is stopped."""

    def __init__(self, process):
        self.process, self.lines, self.messages = process, [], []
        self.readers = [
            collect(process.stdout, self.lines, parse_json),
            collect(process.stderr, self.messages),
        ]

    def log(self):
        return "".join(self.messages)

    def lines_of(self, source):
        return [line for line in self.lines[:] if line["source"] == source]

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None, self.log)
        assert condition(), self.log()

    def wait_for_frames(self, source, count=1):
        goal = len(self.lines_of(source)) + count
        self.wait_until(lambda: len(self.lines_of(source)) >= goal)

    def end(self, stop=signal.SIGTERM):
        self.process.send_signal(stop)
        for reader in self.readers:
            reader.join()
        return self.process.wait()


@contextmanager
def running(*arguments, **options):
    with started("run", *arguments, **options) as process:
        service = Service(process)
        try:
            yield service
        finally:
            service.end(signal.SIGKILL)


def fill_disk(process, size=0):
    """From now on each write of the process fails, past that size of its file."""
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def free_disk(process):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def query(path, sql, *values):
    with closing(sqlite3.connect(path, timeout=PATIENCE)) as database:
        return database.execute(sql, values).fetchall()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def background(*command, **options):
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Broker:
    """`messages` has the topic and text of all that was published."""

    def __init__(self):
        self.port, self.messages, self.command = free_port(), [], None
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"mqtt://{self.address}"

    def start(self):
        self.process = subprocess.Popen(self.command)
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def take(self, line):
        """A snapshot is left in hexadecimal."""
        topic, _, digits = line.removesuffix("\n").partition("\t")
        return topic, digits if topic.endswith("/snapshot") else bytes.fromhex(digits).decode()

    def texts(self, topic):
        return [text for found, text in self.messages[:] if found == topic]

    def lines(self, topic):
        return [parse_json(text) for text in self.texts(topic)]


@contextmanager
def brokering(password=None, persistent=False):
    """With a password, only the user `me` gets in. A persistent one keeps what it has confirmed
    through a restart."""
    program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
    if not program or not shutil.which("mosquitto_sub"):
        pytest.skip("Mosquitto and its clients are needed")
    broker = Broker()
    login = ["-u", "me", "-P", password] if password else []
    client = ["-h", "127.0.0.1", "-p", broker.port, "-q", 1, *login]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)  # Mosquitto gives up root.
        access = "allow_anonymous true"
        if password:
            make = ["mosquitto_passwd", "-b", "-c", folder / "users", "me", password]
            subprocess.run(make, check=True, capture_output=True)
            (folder / "users").chmod(0o644)
            access = f"password_file {folder}/users"
        if persistent:
            folder.chmod(0o777)
            access += f"\npersistence true\npersistence_location {folder}/\nmax_queued_messages 0"
        (folder / "conf").write_text(f"listener {broker.port} 127.0.0.1\n{access}\nlog_dest none\n")
        broker.command = [program, "-c", folder / "conf"]
        stack.callback(broker.stop)
        broker.start()

        greet = ["mosquitto_pub", *client, "-t", "ready", "-m", "-", "-r"]
        subprocess.run([str(word) for word in greet], check=True)
        listen = ["mosquitto_sub", *client, "-t", "#", "-F", r"%t\t%x"]
        listen += ["-c", "-i", "listener"] if persistent else []
        listener = stack.enter_context(background(*listen, stdout=subprocess.PIPE))
        assert listener.stdout.readline() == "ready\t2d\n"
        stack.callback(collect(listener.stdout, broker.messages, broker.take).join)
        stack.callback(listener.kill)
        yield broker
