"""Whole pipelines with more streams, objects and frames, for scaling.py. The model only repeats a
stored answer, so that the figures are those of the elements."""

import json
import os
import subprocess

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

COLUMNS = ["Load", "Count", "Time, ms", "Peak, MiB"]
SIZES = {
    "Streams": [1, 10, 100],
    "Objects a frame": [10, 100, 1_000],
    "Frames": [1_000, 10_000, 100_000],
}
STREAM = (
    "videotestsrc pattern=black num-buffers={frames} ! video/x-raw,format=I420,{size} "
    "! tidlinfer model=model.onnx decoder=yolov8 fit=stretch max-detections=1000 "
    "channel-order=rgb mean=0 std=255 model-instance-id=all ! tidltrack "
    '! tidlzones zones="left: 0,0 0.5,0 0.5,1 0,1" lines="door: 0,0.5 1,0.5" '
    "! tidloverlay ! tidljson ! {sink} "
)
SMALL, LARGE = "width=64,height=48", "width=640,height=480"


def save_model(path, objects):
    """The objects lie on a grid of 32 by 32, in YOLOv8's layout."""
    answer = np.zeros((1, 5, max(objects, 21)), "f4")
    for i in range(objects):
        answer[0, :, i] = [2 * (i % 32) + 1, 2 * (i // 32) + 1, 1.5, 1.5, 0.9]
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMin", ["x"], ["black"], keepdims=0),
            helper.make_node("Add", ["answer", "black"], ["y"]),
        ],
        "answer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 64, 64])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, answer.shape)],
        [numpy_helper.from_array(answer, "answer")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), str(path))


def prepare(build, folder, streams=1, objects=1, frames=50, size=SMALL):
    build = build.resolve()
    environment = os.environ | {
        "GST_PLUGIN_PATH_1_0": str(build / "gst"),
        "GST_REGISTRY_1_0": str(build / "tests/bench/registry.bin"),
    }

    def play(description):
        core = str(max(os.sched_getaffinity(0)))
        command = ["taskset", "-c", core, build / "tests/bench/bench-pipeline", description]
        output = subprocess.check_output(command, cwd=folder, env=environment)
        milliseconds, kib = map(float, output.split())
        return [milliseconds, kib / 1024]

    save_model(folder / "model.onnx", objects)
    play(STREAM.format(frames=1, size=size, sink="filesink location=line.json"))
    if len(json.loads((folder / "line.json").read_text())["objects"]) != objects:
        raise RuntimeError(f"the pipeline does not find {objects} objects")
    return lambda: play(streams * STREAM.format(frames=frames, size=size, sink="fakesink"))


CASES = {
    "Streams": lambda build, folder, count: prepare(build, folder, streams=count, objects=10),
    "Objects a frame": lambda build, folder, count: prepare(
        build, folder, objects=count, size=LARGE
    ),
    "Frames": lambda build, folder, count: prepare(build, folder, frames=count),
}
