#!/usr/bin/python3
"""Compares float ONNX models of one picture on an OpenCL device with ONNX Runtime.

Each must also have 99% of its multiply-adds on the device and at most two cuts, both alone and as
a GPU beside `cpu`.

Scores that differ only by rounding may leave a TopK in either order, and all rows after it then
change places. In that case the device's scores must agree with ONNX Runtime's, its indices must be
exactly the top of its own scores, and ONNX Runtime runs again with those indices.
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import models

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 1e-4


class MismatchError(Exception):
    pass


def photo(height: int, width: int) -> np.ndarray:
    """From 0 to 1. Noise drives seeded weights so far that ONNX Runtime disagrees with itself."""
    with gzip.open(models.DATA / "models/yolox_nano_f32_onnx/ref/input.npy.gz") as file:
        pixels: np.ndarray = np.load(file) / np.float32(255)
    for axis, size in ((2, height), (3, width)):
        pixels = pixels.take(np.arange(size) * pixels.shape[axis] // size, axis)
    return pixels


def run_onnxruntime(model: onnx.ModelProto, x: np.ndarray) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return session.run(None, {session.get_inputs()[0].name: x})


def tidlinfer(arguments: argparse.Namespace, verb: str, *rest: str | Path) -> str:
    command = [arguments.build / "tools/tidlinfer", verb, *rest, "--device", arguments.device]
    command += ["--device-options", f"opencl-kernels={arguments.kernels},{arguments.options}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise MismatchError(done.stderr.strip())
    return done.stdout


def run_device(arguments: argparse.Namespace, path: Path, x: np.ndarray) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "x.npy", x)
        tidlinfer(arguments, "eval", path, "--decoder=none", "-i", folder / "x.npy", "-o", folder)
        count = len(list(folder.glob("output_*.npy")))
        return [np.load(folder / f"output_{i}.npy") for i in range(count)]


def scale(tensor: np.ndarray) -> np.ndarray:
    """Along the longest axis only, since boxes and scores may share a tensor."""
    largest: np.ndarray = np.abs(tensor).max(int(np.argmax(tensor.shape)), keepdims=True)
    return np.maximum(largest, 1)


def difference(ours: list[np.ndarray], theirs: list[np.ndarray]) -> float:
    """The largest, as a share of the scale. NaN counts as infinite."""
    if [a.shape for a in ours] != [b.shape for b in theirs]:
        raise MismatchError("the outputs have other shapes")
    shares = [(np.abs(a - b) / scale(b)).max() for a, b in zip(ours, theirs, strict=True)]
    return float(np.nan_to_num(shares, nan=np.inf).max())


def with_outputs(model: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    return copy


def attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((a.i for a in node.attribute if a.name == name), default)


def check_ranking(node: onnx.NodeProto, scores: np.ndarray, indices: np.ndarray) -> None:
    axis = attribute(node, "axis", -1)
    keys = -scores if attribute(node, "largest", 1) else scores
    best = np.argsort(keys, axis, kind="stable").take(range(indices.shape[axis]), axis)
    if not np.array_equal(best, indices):
        raise MismatchError(f"{node.name} does not give the top of its own scores")


def force_ranking(model: onnx.ModelProto, top_k: onnx.NodeProto, indices: np.ndarray) -> None:
    node = next(node for node in model.graph.node if node.output == top_k.output)
    values, name = top_k.output
    model.graph.initializer.append(numpy_helper.from_array(indices.astype(np.int64), name))
    axis = attribute(top_k, "axis", -1)
    node.CopyFrom(helper.make_node("GatherElements", [top_k.input[0], name], [values], axis=axis))


def with_same_ties(
    arguments: argparse.Namespace, model: onnx.ModelProto, x: np.ndarray
) -> tuple[list[np.ndarray], float]:
    """ONNX Runtime's outputs with the device's rankings, and the difference of the scores."""
    nodes = [node for node in model.graph.node if node.op_type == "TopK"]
    count, inputs = len(model.graph.output), [node.input[0] for node in nodes]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        onnx.save(with_outputs(model, inputs + [node.output[1] for node in nodes]), path)
        seen = run_device(arguments, path, x)[count:]
    scores, rankings = seen[: len(nodes)], seen[len(nodes) :]
    forced = with_outputs(model, inputs)
    for node, own_scores, indices in zip(nodes, scores, rankings, strict=True):
        check_ranking(node, own_scores, indices)
        force_ranking(forced, node, indices)
    theirs = run_onnxruntime(forced, x)
    return theirs[:count], difference(scores, theirs[count:])


def check_plans(arguments: argparse.Namespace, path: Path) -> str:
    command = [arguments.build / "tests/lib/test-reference_models", f"--plans={path}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    plans = re.findall(r"(\w+) has ([\d.]+%) of the multiply-adds; cuts: (\d+)", done.stdout)
    if done.returncode != 0 or not plans:
        raise MismatchError(f"its plans are refused: {done.stdout}{done.stderr}")
    launches = tidlinfer(arguments, "inspect", path, "--dump=launches").count(" groups of ")
    return "; ".join(
        [*(f"{kind} {share}, {cuts} cuts" for kind, share, cuts in plans), f"{launches} launches"]
    )


def check(arguments: argparse.Namespace, path: Path) -> str:
    report = check_plans(arguments, path)
    model = onnx.load(path)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    x = photo(dims[2].dim_value, dims[3].dim_value)
    ours = run_device(arguments, path, x)
    worst = difference(ours, run_onnxruntime(model, x))
    if worst > TOLERANCE and any(node.op_type == "TopK" for node in model.graph.node):
        theirs, of_scores = with_same_ties(arguments, model, x)
        worst = max(difference(ours, theirs), of_scores)
        report += "; near ties rank otherwise"
    report += f"; differs by {worst:.1e}"
    if worst > TOLERANCE:
        raise MismatchError(report)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--device", default="opencl.0")
    parser.add_argument("--kernels", default="auto", choices=["auto", "tiled", "vector"])
    parser.add_argument("--options", default="load-deadline=1800000,deadline=1800000")
    parser.add_argument("--build", default=ROOT / "build", type=Path)
    arguments = parser.parse_args()
    failed = False
    for path in arguments.models:
        try:
            print(f"ok {path}: {check(arguments, path)}", flush=True)
        except MismatchError as error:
            print(f"FAILED {path}: {error}", flush=True)
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
