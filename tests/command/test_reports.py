"""`bench`, `inspect` and `devices`. No test judges a speed."""

import os
from pathlib import Path

import numpy as np
import pytest
import small_models
from harness import failure, parse_json, tidlinfer
from small_models import node, tensor

QUICK = ["--seconds", 0.02]
CONV_MACS = 8 * 3 * 3 * 3 * 14 * 14


def report(*arguments, **options):
    return parse_json(tidlinfer(*arguments, "--json", **options).stdout)


@pytest.fixture
def conv():
    name = 'in "quotes"\x1f\\'
    nodes = [node("Conv", [name, "w"], ["y"], name="first")]
    ends = [tensor(name, [1, 3, 16, 16])], [tensor("y", [1, 8, 14, 14])]
    return small_models.save("model.onnx", nodes, *ends, w=np.ones((8, 3, 3, 3), np.float32))


def test_bench_keys(conv):
    figures = report("bench", conv, *QUICK)
    assert all(figures[key] > 0 for key in ["ms", "fps", "load_ms"])
    assert figures["devices"] == [f"cpu.{i}" for i in range(len(figures["devices"]))]
    text = tidlinfer("bench", conv, *QUICK).stdout
    assert [line.split()[0] for line in text.splitlines()] == [
        *["ms", "fps", "load_ms", "isa", "devices", "precision"]
    ]


def test_bench_obeys_the_device_and_the_instruction_set(conv):
    figures = report("bench", conv, *QUICK, "--device=CPU.0", env={"TIDLINFER_CPU_ISA": "c"})
    assert (figures["devices"], figures["isa"]) == (["cpu.0"], "c")


@pytest.mark.parametrize(
    "options", ["--batch-size 5 --batch-timeout 2000000000", "--performance-hint latency"]
)
def test_bench_ends_with_any_pool(conv, options):
    assert report("bench", conv, *QUICK, *options.split())["fps"] > 0


@pytest.mark.parametrize("dtype", small_models.TYPES)
def test_bench_feeds_the_models_own_type(dtype):
    nodes = [node("Cast", ["x"], ["y"], to=small_models.TYPES["float32"])]
    small_models.save("model.onnx", nodes, [tensor("x", [2, 5], dtype)], [tensor("y", [2, 5])])
    assert report("bench", "model.onnx", *QUICK)["runs"] >= 3


def test_profile_adds_up(conv):
    profile = report("bench", conv, *QUICK, "--profile")["profile"]
    for rows in (profile["nodes"], profile["kernels"]):
        assert sum(row["macs"] for row in rows) == profile["total"]["macs"] == CONV_MACS
        assert sum(row["share"] for row in rows) == pytest.approx(1)
    row = max(profile["nodes"], key=lambda row: row["macs"])
    assert row["bytes"] > 0
    assert row["gmacs"] == pytest.approx(CONV_MACS / row["ms"] / 1e6)
    assert row["of_peak"] == pytest.approx(row["gmacs"] / profile["peak_gmacs"][row["arithmetic"]])
    assert row["kernel"] in tidlinfer("bench", conv, *QUICK, "--profile").stdout


def test_inspect_gives_the_tensors_and_plans(conv):
    facts = report("inspect", conv)
    assert (facts["format"], facts["macs"]) == ("onnx", CONV_MACS)
    assert facts["inputs"] == [
        {"name": 'in "quotes"\x1f\\', "dtype": "float32", "shape": [1, 3, 16, 16]}
    ]
    assert facts["outputs"][0]["shape"] == [1, 8, 14, 14]
    assert facts["plans"][0]["groups"]
    assert "float32 [1, 8, 14, 14]" in tidlinfer("inspect", conv).stdout


def test_inspect_says_where_each_value_came_from():
    model = small_models.colour_classifier("model.onnx")
    Path("model.modelinfo").write_text("[modelinfo]\nversion=1.0\n[tidlinfer]\nfit=letterbox\n")
    description = report("inspect", model, "--channel-order", "bgr")["description"]
    assert description["channel-order"] == {"value": "bgr", "origin": "property"}
    assert description["fit"] == {"value": "letterbox", "origin": "modelinfo"}
    assert description["decoder"] == {"value": "classification", "origin": "guess"}
    assert ["fit", "letterbox", "(modelinfo)"] in [
        line.split() for line in tidlinfer("inspect", model).stdout.splitlines()
    ]


def test_inspect_takes_a_model_that_is_not_for_pictures():
    facts = report("inspect", small_models.doubler("model.onnx", [7]))
    assert facts["inputs"][0]["shape"] == [7]
    assert facts["description_error"] and "description" not in facts


def test_inspect_dumps_the_graph(conv):
    assert "conv" in tidlinfer("inspect", conv, "--dump", "import").stdout.lower()
    assert tidlinfer("inspect", conv, "--dump=import", "--graphviz").stdout.startswith("digraph")
    assert "import" in failure("inspect", conv, "--dump", "nowhere")


def test_devices_lists_the_cores_that_may_be_used():
    core = min(os.sched_getaffinity(0))
    kinds = report("devices", preexec_fn=lambda: os.sched_setaffinity(0, {core}))
    devices = {kind["kind"]: kind["devices"] for kind in kinds}
    assert [(device["name"], device["auto"]) for device in devices["cpu"]] == [("cpu.0", True)]
    assert not any(device["auto"] for device in devices["ref"])
    assert "cpu.0" in tidlinfer("devices").stdout


@pytest.mark.parametrize("arguments", ["devices", "inspect ball", "bench ball --seconds 0.01"])
def test_gstreamer_is_not_started(arguments):
    registry = Path("registry.bin").absolute()
    tidlinfer(*arguments.split(), env={"GST_REGISTRY_1_0": registry})
    assert not registry.exists()
