"""`eval`, and the .npy files that it reads and writes."""

import struct
from pathlib import Path

import numpy as np
import pytest
import small_models
from harness import failure, tidlinfer
from small_models import node, tensor

X = np.random.default_rng(1).standard_normal((1, 3, 4, 5)).astype(np.float32)
FILES = ["--input", "x.npy", "--output-dir", "out"]


@pytest.fixture
def doubler():
    return small_models.doubler("model.onnx", X.shape)


def evaluate(model, x, *options):
    np.save("x.npy", x)
    assert not tidlinfer("eval", model, *FILES, *options).stdout
    return np.load("out/output_0.npy")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_every_form_of_npy_is_read(doubler, version, order, dtype):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X.astype(dtype, order=order), version)
    tidlinfer("eval", doubler, *FILES)
    y = np.load("out/output_0.npy")
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, 2 * X)


@pytest.mark.parametrize("inputs", ["--input a.npy b.npy", "--input a.npy --input=b.npy"])
def test_several_inputs_and_outputs_keep_their_order(inputs):
    nodes = [node("Sub", ["a", "b"], ["d"]), node("ArgMax", ["d"], ["i"], axis=1, keepdims=0)]
    outputs = [tensor("i", [1, 4, 5], "int64"), tensor("d", X.shape)]
    small_models.save("model.onnx", nodes, [tensor("a", X.shape), tensor("b", [])], outputs)
    np.save("a.npy", X)
    np.save("b.npy", np.float32(3))
    tidlinfer("eval", "model.onnx", *inputs.split(), "--output-dir", "new/folder")
    index = np.load("new/folder/output_0.npy")
    assert index.dtype == np.int64
    np.testing.assert_array_equal(index, X.argmax(axis=1))
    np.testing.assert_array_equal(np.load("new/folder/output_1.npy"), X - 3)


@pytest.mark.parametrize("shape", [(1, 3, 4, 5), (2, 3, 7, 1)])
def test_dynamic_dimensions_come_from_the_input(shape):
    model = small_models.doubler("model.onnx", ["batch", 3, "height", "width"])
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    np.testing.assert_array_equal(evaluate(model, x), 2 * x)


@pytest.mark.parametrize("device", ["ref", "auto"])
@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 100), ("int8", -28)])
def test_quantised_output_is_real(device, dtype, zero_point):
    shape = [1, 1, 16, 16]
    nodes = [
        node("DequantizeLinear", ["x", "scale", "zero"], ["real"]),
        node("Relu", ["real"], ["positive"]),
        node("QuantizeLinear", ["positive", "scale", "zero"], ["y"]),
    ]
    ends = [tensor("x", shape, dtype)], [tensor("y", shape, dtype)]
    zero = np.array(zero_point, dtype)
    small_models.save("model.onnx", nodes, *ends, scale=np.float32(0.25), zero=zero)
    x = np.arange(256).astype(dtype).reshape(shape)
    y = evaluate("model.onnx", x, "--device", device)
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, np.maximum(x.astype(int) - zero_point, 0) * 0.25)


def test_a_batch_size_does_not_make_it_wait(doubler):
    y = evaluate(doubler, X, "--batch-size", 8, "--batch-timeout", 2_000_000_000)
    np.testing.assert_array_equal(y, 2 * X)


@pytest.mark.parametrize(
    ("x", "named"),
    [
        (X.astype(np.float64), "float64"),
        (X.astype(np.uint8), "float32"),
        (X[:, :2], "4"),
        (np.array(["text"]), "U4"),
        (np.zeros(3, [("a", "f4")]), "plain array"),
    ],
)
def test_input_that_does_not_fit(doubler, x, named):
    np.save("x.npy", x)
    assert named in failure("eval", doubler, *FILES)
    assert not Path("out").exists()


def test_wrong_number_of_inputs(doubler):
    np.save("x.npy", X)
    assert "input" in failure("eval", doubler, *FILES, "--input", "x.npy")


def npy_with_shape(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(16)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(None, "No such file", id="missing"),
        pytest.param(b"", "not a .npy", id="empty"),
        pytest.param(b"PK\3\4" + bytes(40), "not a .npy", id="npz"),
        pytest.param(b"\x93NUMPY\4\0\0\0\0\0", "versions", id="version"),
        pytest.param(b"\x93NUMPY\2\0\xff\xff\xff\xff", "limit", id="huge header"),
        pytest.param(npy_with_shape("(5,)")[:30], "truncated", id="short header"),
        pytest.param(npy_with_shape("(500000000,)"), "truncated", id="short data"),
        pytest.param(npy_with_shape("(65536, 65536, 65536, 65536)"), "limit", id="overflow"),
        pytest.param(npy_with_shape("(-4,)"), "plain array", id="negative"),
        pytest.param(npy_with_shape((1,) * 40), "dimensions", id="rank"),
    ],
)
def test_bad_npy_is_named_with_the_cause(doubler, content, cause):
    if content is not None:
        Path("x.npy").write_bytes(content)
    message = failure("eval", doubler, *FILES)
    assert "x.npy" in message and cause in message
