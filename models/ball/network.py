"""The detector's layers, described once and run either in JAX or into an ONNX graph."""

from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from onnx import helper, numpy_helper

HEIGHT, WIDTH = 256, 320
STRIDES = (8, 16, 32)
STEM, TRUNK, HIDDEN = 20, 24, 38  # Channels.
ROW = 6  # tx, ty, tw, th, objectness, class score.

# A layer is one matrix: a row per kernel tap and input channel, then a row of biases.
Weights = dict[str, jax.Array]
T = TypeVar("T")


class Ops(Protocol[T]):
    """The operators that the network is made of."""

    def conv(self, name: str, x: T, channels: int, kernel: int = 1, stride: int = 1) -> T: ...
    def depthwise(self, name: str, x: T) -> T: ...
    def relu(self, x: T) -> T: ...
    def add(self, x: T, y: T) -> T: ...
    def upsample(self, x: T) -> T: ...


def detector(ops: Ops[T], images: T) -> list[T]:
    """Return the raw predictions for each of STRIDES."""

    def block(name: str, x: T) -> T:
        y = ops.relu(ops.conv(f"{name}.in", ops.depthwise(f"{name}.dw", x), HIDDEN))
        return ops.add(x, ops.conv(f"{name}.out", y, TRUNK))

    stem = ops.relu(ops.conv("stem", images, STEM, 4, 4))
    fine = block("b8", block("a8", ops.relu(ops.conv("down8", stem, TRUNK, 3, 2))))
    middle = block("b16", block("a16", ops.conv("down16", fine, TRUNK, 2, 2)))
    coarse = block("b32", block("a32", ops.conv("down32", middle, TRUNK, 2, 2)))
    # Context from the coarser grids tells a small ball from a piece of something larger.
    middle = block("c16", ops.add(middle, ops.upsample(coarse)))
    fine = block("c8", ops.add(fine, ops.upsample(middle)))
    grids = zip(STRIDES, (fine, middle, coarse), strict=True)
    return [ops.conv(f"head{stride}", x, ROW) for stride, x in grids]


@dataclass
class JaxOps:
    """Runs the network on channel-last arrays, creating the weights that are missing."""

    weights: Weights
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def layer(self, name: str, inputs: int, channels: int) -> tuple[jax.Array, jax.Array]:
        if name not in self.weights:
            # Without normalisation layers, residual branches and heads must start small.
            gain = 0.1 if name.startswith("head") else 0.4 if name.endswith(".out") else 1.1
            matrix = self.rng.normal(0, gain / np.sqrt(inputs), (inputs + 1, channels))
            # Inputs are mostly positive: a filter with a negative sum would start out dead.
            matrix -= matrix[:-1].mean(axis=0)
            matrix[-1] = (0.5, 0.5, 0.7, 0.7, -4, 0) if name.startswith("head") else 0
            self.weights[name] = jnp.asarray(matrix, jnp.float32)
        return self.weights[name][:-1], self.weights[name][-1]

    def conv(
        self, name: str, x: jax.Array, channels: int, kernel: int = 1, stride: int = 1
    ) -> jax.Array:
        matrix, bias = self.layer(name, kernel * kernel * x.shape[-1], channels)
        if kernel > stride:
            taps = matrix.reshape(kernel, kernel, -1, channels)
            pads, layout = [(kernel // 2, kernel // 2)] * 2, ("NHWC", "HWIO", "NHWC")
            return bias + jax.lax.conv_general_dilated(
                x, taps, (stride, stride), pads, dimension_numbers=layout
            )
        # Patches that do not overlap need only a matrix product, which trains faster.
        count, rows, cols = x.shape[0], x.shape[1] // stride, x.shape[2] // stride
        patches = x.reshape(count, rows, stride, cols, -1).swapaxes(2, 3)
        return (patches.reshape(-1, len(matrix)) @ matrix + bias).reshape(count, rows, cols, -1)

    def depthwise(self, name: str, x: jax.Array) -> jax.Array:
        # XLA's grouped convolution is slow on a CPU; a diagonal dense one is not.
        _, _, _, channels = x.shape
        taps, bias = self.layer(name, 9, channels)
        dense = taps.reshape(3, 3, 1, channels) * jnp.eye(channels)
        layout = ("NHWC", "HWIO", "NHWC")
        return bias + jax.lax.conv_general_dilated(
            x, dense, (1, 1), "SAME", dimension_numbers=layout
        )

    def relu(self, x: jax.Array) -> jax.Array:
        return jnp.maximum(x, 0)

    def add(self, x: jax.Array, y: jax.Array) -> jax.Array:
        return x + y

    def upsample(self, x: jax.Array) -> jax.Array:
        return x.repeat(2, axis=1).repeat(2, axis=2)


@dataclass
class OnnxOps:
    """Collects ONNX nodes; a tensor is its name."""

    weights: Weights
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[str, onnx.TensorProto] = field(default_factory=dict)

    def node(self, op: str, inputs: list[str], **attributes: int | str | list[int]) -> str:
        node = helper.make_node(op, inputs, [f"t{len(self.nodes)}"])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return str(node.output[0])

    def constant(self, name: str, value: np.typing.ArrayLike, dtype: str = "float32") -> str:
        self.constants[name] = numpy_helper.from_array(np.asarray(value, dtype), name)
        return name

    def conv_node(
        self, name: str, x: str, matrix: jax.Array, kernel: int, stride: int, group: int = 1
    ) -> str:
        taps = matrix[:-1].reshape(kernel, kernel, -1, matrix.shape[1]).transpose(3, 2, 0, 1)
        return self.node(
            "Conv",
            [x, self.constant(f"{name}.w", taps), self.constant(f"{name}.b", matrix[-1])],
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2 if kernel > stride else 0] * 4,
            group=group,
        )

    def conv(self, name: str, x: str, channels: int, kernel: int = 1, stride: int = 1) -> str:
        if not name.startswith("head"):
            return self.conv_node(name, x, self.weights[name], kernel, stride)
        # Two convolutions, since only the scores pass through the sigmoid.
        box = self.conv_node(f"{name}.box", x, self.weights[name][:, :4], kernel, stride)
        scores = self.conv_node(f"{name}.score", x, self.weights[name][:, 4:], kernel, stride)
        return self.node("Concat", [box, self.node("Sigmoid", [scores])], axis=1)

    def depthwise(self, name: str, x: str) -> str:
        return self.conv_node(name, x, self.weights[name], 3, 1, self.weights[name].shape[1])

    def relu(self, x: str) -> str:
        return self.node("Relu", [x])

    def add(self, x: str, y: str) -> str:
        return self.node("Add", [x, y])

    def upsample(self, x: str) -> str:
        return self.node(
            "Resize",
            [x, "", self.constant("twice", [1, 1, 2, 2])],
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )


def to_onnx(weights: Weights) -> onnx.ModelProto:
    """Return the detector as an opset 13 model with YOLOX's output layout."""
    ops = OnnxOps(weights)
    cells = [(HEIGHT // stride) * (WIDTH // stride) for stride in STRIDES]
    grids = [
        ops.node("Reshape", [grid, ops.constant(f"shape{count}", [1, ROW, count], "int64")])
        for grid, count in zip(detector(ops, "images"), cells, strict=True)
    ]
    ops.node("Transpose", [ops.node("Concat", grids, axis=2)], perm=[0, 2, 1])
    ops.nodes[-1].output[0] = "output"
    graph = helper.make_graph(
        ops.nodes,
        "ball",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, HEIGHT, WIDTH])],
        [helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, [1, sum(cells), ROW])],
        list(ops.constants.values()),
    )
    # IR version 7 is the one of opset 13, so old runtimes load the file too.
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    onnx.checker.check_model(model, full_check=True)
    return model
