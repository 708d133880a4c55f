"""Builds ResNet-18 as ONNX from the weights of timm/resnet18.a1_in1k on Hugging Face."""

import json
import os
import urllib.request
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

WEIGHTS = "timm/resnet18.a1_in1k/resolve/main/model.safetensors"


def download_weights() -> dict[str, np.ndarray]:
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    with urllib.request.urlopen(f"{hub}/{WEIGHTS}", timeout=60) as response:
        data = response.read()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(
            data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]], "<f4"
        ).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def build(path: Path) -> None:
    weights = download_weights()
    nodes, constants = [], []

    def node(op, inputs, **attributes):
        for index, value in enumerate(inputs):
            if not isinstance(value, str):
                inputs[index] = f"w{len(constants)}"
                constants.append(numpy_helper.from_array(value, inputs[index]))
        name = f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(x, name, norm, stride=1):
        """Fold the batch normalisation in, as PyTorch's exporter does."""
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        return node(
            "Conv", [x, kernel, bias], strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4
        )

    x = node("Relu", [conv("input", "conv1", "bn1", 2)])
    x = node("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = node("Relu", [conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1)])
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = node("Relu", [node("Add", [y, x])])
    x = node("Flatten", [node("GlobalAveragePool", [x])])
    x = node("Gemm", [x, weights["fc.weight"], weights["fc.bias"]], transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 1000])],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
