"""Small ONNX models whose answers are known."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TYPES = {
    "float32": TensorProto.FLOAT,
    "uint8": TensorProto.UINT8,
    "int8": TensorProto.INT8,
    "int16": TensorProto.INT16,
    "int32": TensorProto.INT32,
    "int64": TensorProto.INT64,
}
node = helper.make_node


def tensor(name, shape, dtype="float32"):
    return helper.make_tensor_value_info(name, TYPES[dtype], shape)


def save(path, nodes, inputs, outputs, pixel_range=None, **constants):
    initializers = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    if pixel_range:
        helper.set_model_props(model, {"Image.NominalPixelRange": pixel_range})
    onnx.save(model, str(path))
    return path


def doubler(path, shape):
    nodes = [node("Add", ["x", "x"], ["y"])]
    return save(path, nodes, [tensor("x", shape)], [tensor("y", shape)])


def colour_classifier(path, shape=(1, 3, 8, 8), pixel_range="Normalized_1_1"):
    """Its classes are red, green and blue, and it answers with the strongest."""
    nodes = [node("GlobalAveragePool", ["x"], ["mean"]), node("Flatten", ["mean"], ["y"])]
    return save(path, nodes, [tensor("x", shape)], [tensor("y", [shape[0], 3])], pixel_range)


def fixed_answer(path, *answers):
    """Gives `answers`, an output each, for every 64x64 picture."""
    nodes = [
        node("ReduceMean", ["x"], ["mean"], keepdims=0),
        node("Mul", ["mean", "zero"], ["nothing"]),
    ]
    outputs, constants = [], {"zero": np.float32(0)}
    for i, answer in enumerate(answers):
        nodes.append(node("Add", [f"answer{i}", "nothing"], [f"y{i}"]))
        outputs.append(tensor(f"y{i}", answer.shape))
        constants[f"answer{i}"] = answer.astype(np.float32)
    return save(path, nodes, [tensor("x", [1, 3, 64, 64])], outputs, "Normalized_0_1", **constants)


def two_layers(path):
    """Two convolutions with seeded weights, whose result no decoder reads."""
    nodes = [
        node("Conv", ["x", "first"], ["sums"], pads=[1, 1, 1, 1]),
        node("Relu", ["sums"], ["rectified"]),
        node("Conv", ["rectified", "second"], ["mixed"]),
        node("Reshape", ["mixed", "shape"], ["y"]),
    ]
    normal = np.random.default_rng(0).standard_normal
    weights = {"first": normal((16, 3, 3, 3), "f"), "second": normal((32, 16, 1, 1), "f")}
    ends = [tensor("x", [1, 3, 16, 16])], [tensor("y", [1, 2, 16, 16, 16])]
    return save(path, nodes, *ends, "Normalized_0_1", shape=[1, 2, 16, 16, 16], **weights)
