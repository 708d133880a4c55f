"""Records ONNX Runtime's outputs in the case files: record.py cases/*.txt.

A case is a run of lines:

    case NAME OPSET
    input NAME TYPE NUMBERS     an input of the model, and what it is fed
    const NAME TYPE NUMBERS     an initializer
    node y = Op(x) name=value   as for test_onnx_node()
    output NAME TYPE NUMBERS    what it must give; write only "output NAME TYPE" for a new case
    refused REASON              the model is sound, but tidlinfer must refuse it

NUMBERS is "1.5", "[1,2]" or "2x2[1,2,3,4]". In a new case, "2x2[?]" asks for random numbers.
The test suite does not run this; it needs the onnx and onnxruntime packages.
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper


def parse_numbers(dtype, text, generator):
    dims, bracket, values = text.partition("[")
    if not bracket:
        return np.array(text, np.float64 if "float" in dtype else np.int64).astype(dtype)
    shape = [int(dim) for dim in dims.split("x")] if dims else [-1]
    if values != "?]":
        return np.array(json.loads("[" + values)).astype(dtype).reshape(shape)
    if "float" in dtype:
        return (generator.integers(-16, 17, shape) / 8).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


def format_numbers(array):
    values = ",".join(
        f"{value:.7g}" if array.dtype.kind == "f" else str(int(value)) for value in array.flat
    )
    if array.ndim == 0:
        return values
    return ("x".join(map(str, array.shape)) if array.ndim > 1 else "") + f"[{values}]"


def parse_node(text):
    outputs, _, call = text.partition(" = ")
    name, _, rest = call.partition("(")
    inputs, _, settings = rest.partition(")")
    domain, _, op = name.rpartition(".")
    attributes = {}
    for setting in settings.split():
        key, value = setting.split("=")
        attributes[key] = json.loads(value) if value[0] in "[-0123456789" else value
    names = [name.strip() for name in inputs.split(",")] if inputs else []
    return helper.make_node(op, names, outputs.split(", "), domain=domain, **attributes)


def declare(name, dtype, shape=None):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def run(opset, nodes, tensors, outputs):
    inputs = [declare(name, x.dtype, x.shape) for name, x in tensors["input"].items()]
    constants = [numpy_helper.from_array(x, name) for name, x in tensors["const"].items()]
    graph = helper.make_graph(nodes, "case", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, tensors["input"])


def record_case(lines):
    header = next(line for line in lines if line.startswith("case "))
    generator = np.random.default_rng(zlib.crc32(header.encode()))
    nodes, outputs, tensors = [], {}, {"input": {}, "const": {}}
    for index, line in enumerate(lines):
        keyword, *words = line.split()
        if keyword in tensors:
            array = tensors[keyword][words[0]] = parse_numbers(words[1], words[2], generator)
            lines[index] = line.replace(words[2], format_numbers(array)) if "?" in line else line
        elif keyword == "node":
            nodes.append(parse_node(line.removeprefix("node ")))
        elif keyword == "output":
            outputs[index] = words[:2]
    declared = [declare(*words) for words in outputs.values()]
    results = run(int(header.split()[2]), nodes, tensors, declared)
    for (index, words), result in zip(outputs.items(), results, strict=True):
        lines[index] = " ".join(["output", *words, format_numbers(result)])
    return "\n".join(lines)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        cases = [
            record_case(text.splitlines()) if "\nnode " in text else text
            for text in path.read_text().strip().split("\n\n")
        ]
        path.write_text("\n\n".join(cases) + "\n")
