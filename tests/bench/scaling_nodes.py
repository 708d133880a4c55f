"""Generated graphs of growing size, for scaling.py. Their tensors are tiny, so that the figures are
those of the engine's own work for each node."""

import subprocess
from functools import partial

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

COLUMNS = ["Graph", "Nodes", "Import, ms", "Compile, ms", "First run, ms", "Memory, MiB"]
SIZES = [1_000, 10_000, 100_000]
CHANNELS = 8


class Graph:
    def __init__(self):
        self.model = helper.make_model(
            onnx.GraphProto(), opset_imports=[helper.make_opsetid("", 13)]
        )
        self.graph = self.model.graph
        shape = [1, CHANNELS, 4, 4]
        self.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))

    def constant(self, array):
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def add(self, operator, *inputs):
        name = f"t{len(self.graph.node)}"
        self.graph.node.add(op_type=operator, input=inputs, output=[name])
        return name

    def convolve(self, x):
        return self.add("Conv", x, self.constant(np.eye(CHANNELS, dtype="f4")[:, :, None, None]))


def chain(graph, size):
    """Residual blocks, one after another."""
    x = "x"
    for _ in range(size // 4):
        x = graph.add("Tanh", graph.add("Add", x, graph.add("Relu", graph.convolve(x))))
    return x


def quantized_chain(graph, size):
    """The passes rewrite most of its nodes."""
    x, scale, zero = "x", graph.constant(np.float32(0.1)), graph.constant(np.uint8(128))
    for i in range(size // 3):
        x = graph.add("DequantizeLinear", graph.add("QuantizeLinear", x, scale, zero), scale, zero)
        x = graph.convolve(x) if i % 2 else graph.add("Tanh", x)
    return x


def concatenation(graph, size):
    """Branches from one input to one node."""
    y = graph.add("Concat", *[graph.add("Relu", graph.convolve("x")) for _ in range(size // 2)])
    graph.graph.node[-1].attribute.append(helper.make_attribute("axis", 1))
    return y


def largest_of_branches(graph, size):
    """All of whose results are needed at one time."""
    y, *others = [graph.convolve("x") for _ in range(size // 2)]
    for other in others:
        y = graph.add("Max", y, other)
    return y


def prepare(shape, build, folder, size):
    graph = Graph()
    graph.graph.output.append(helper.make_empty_tensor_value_info(shape(graph, size)))
    onnx.save(graph.model, str(folder / "model.onnx"))

    def run():
        command = [build / "tests/bench/bench-start", folder / "model.onnx", "--stages"]
        *milliseconds, kib = map(float, subprocess.check_output(command).split())
        return [*milliseconds, kib / 1024]

    return run


CASES = {
    "Chain": partial(prepare, chain),
    "8-bit chain": partial(prepare, quantized_chain),
    "Wide, concatenated": partial(prepare, concatenation),
    "Wide, all live": partial(prepare, largest_of_branches),
}
