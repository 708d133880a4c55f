"""`--home-assistant`. tests/compare/with_home_assistant.py has the descriptions judged by Home
Assistant itself."""

import re
import subprocess

from harness import failure, run
from test_events import GATE, walk_down
from watching import brokering, wait_until

NAME = 'till "1"/{{ x }} #é'


def describe(broker):
    (topic,) = {topic for topic, _ in broker.messages if topic.startswith("homeassistant/")}
    assert re.fullmatch(r"homeassistant/device/[\w-]+/config", topic, re.ASCII)
    return broker.lines(topic)[-1]


def retained(broker, topic):
    command = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "-t", topic, "-C", "1"]
    return subprocess.check_output([*command, "-N", "-W", "60"])


def test_camera_with_a_zone_a_line_and_snapshots():
    zone = ["--zones", f"{NAME}: 0,0.6 1,0.6 1,1 0,1"]
    with brokering() as broker:
        mqtt = ["--mqtt", f"{broker.url}/shop", "--home-assistant"]
        lines = run("ball", f"door={walk_down('a.mov')}", *GATE, *zone, *mqtt, "--events", "kept")
        wait_until(lambda: broker.texts("shop/door/status")[-1:] == ["offline"])
        config = describe(broker)
        entities = {entity["name"]: entity for entity in config["components"].values()}
        assert config["device"]["name"] == "door"
        assert config["availability_topic"] == "shop/door/status"
        assert broker.texts("shop/door/status")[0] == config["payload_available"]
        assert len({entity["unique_id"] for entity in entities.values()}) == len(entities)
        snapshot = retained(broker, entities.pop("snapshot")["image_topic"])
        with open([x["capture"] for x in lines if "capture" in x][-1]["snapshot"], "rb") as file:
            assert snapshot == file.read()
        assert {name: retained(broker, x["state_topic"]) for name, x in entities.items()} == {
            "gate in": b"1",
            "gate out": b"0",
            f"{NAME} count": b"0",
            f"{NAME} occupancy": b"OFF",
        }
        # A state is sent when it changes, and not for each frame.
        assert len(broker.texts(entities[f"{NAME} occupancy"]["state_topic"])) <= 3


def test_camera_without_shapes_counts_its_objects():
    with brokering() as broker:
        skipping = ["--inference-interval", 2, "--max-frames", 4]
        run("ball", "door=test:ball", *skipping, "--mqtt", broker.url, "--home-assistant")
        wait_until(lambda: broker.texts("tidlinfer/door/status")[-1:] == ["offline"])
    states = {
        x["name"]: broker.texts(x["state_topic"]) for x in describe(broker)["components"].values()
    }
    assert states == {"count": ["1"], "occupancy": ["ON"]}


def test_it_needs_a_broker():
    assert "--mqtt" in failure("run", "ball", "test:ball", "--home-assistant", status=2)
