#!/usr/bin/env python3
"""Has Home Assistant's own schemas judge the discovery messages.

The test suite does not run this, because it needs Home Assistant, and so Python 3.13 or later:

    pip install homeassistant paho-mqtt
    tests/compare/with_home_assistant.py build/tools/tidlinfer

It starts a Mosquitto on the loopback interface.
"""

import asyncio
import importlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from homeassistant import core
from homeassistant.components.mqtt.discovery import TOPIC_MATCHER, _merge_common_device_options
from homeassistant.components.mqtt.schemas import DEVICE_DISCOVERY_SCHEMA

SHAPES = ["--zones", 'till "1"/{{ x }} #é: 0,0 1,0 1,1', "--lines", "门 +: 0,0.5 1,0.5"]


def publish(command: str, folder: str) -> list[str]:
    """The retained descriptions of two cameras, each as its topic, a space and its text."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    config = Path(folder, "broker.conf")
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nlog_dest none\n")
    with subprocess.Popen(["mosquitto", "-c", config]) as broker:
        try:
            time.sleep(0.5)
            common = ["--max-frames", "9", "--mqtt", f"mqtt://127.0.0.1:{port}", "--home-assistant"]
            for options in (["a b=test:ball"], ["door=test:ball", *SHAPES, "--events", folder]):
                run = [command, "run", "ball", *options, *common]
                subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
            listen = ["-h", "127.0.0.1", "-p", port, "-t", "homeassistant/#", "-v", "-C", "2"]
            return subprocess.check_output(["mosquitto_sub", *listen], text=True).splitlines()
        finally:
            broker.terminate()


async def judge(messages: list[str], folder: str) -> None:
    core.HomeAssistant(folder)  # The schemas look for it.
    for message in messages:
        topic, text = message.split(" ", 1)
        assert TOPIC_MATCHER.match(topic.removeprefix("homeassistant/")), topic
        device = json.loads(text)
        DEVICE_DISCOVERY_SCHEMA(device)
        for entity in device["components"].values():
            _merge_common_device_options(entity, device)
            platform = importlib.import_module(
                f"homeassistant.components.mqtt.{entity['platform']}"
            )
            accepted = platform.DISCOVERY_SCHEMA({**entity, "device": device["device"]})
            # It drops the keys that it does not know.
            assert entity.keys() - {"platform"} <= accepted.keys(), entity
            print(f"{entity['platform']} {accepted['name']!r} is accepted")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(judge(publish(sys.argv[1], scratch), scratch))
