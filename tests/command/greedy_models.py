"""ONNX files that ask for more than they should. Most are a few hundred bytes long."""

from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from small_models import node, tensor

PICTURE = [1, 3, 8, 8]


def model(nodes, shape=PICTURE, outputs=("y",), functions=(), dtype="float32", **constants):
    initializers = [
        value if isinstance(value, TensorProto) else numpy_helper.from_array(np.array(value), name)
        for name, value in constants.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", [tensor("x", shape, dtype)], results, initializers)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=list(functions))


def function(name, nodes, attributes=()):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, list(attributes))


def call(name, source, result, **attributes):
    return node(name, [source], [result], domain="local", **attributes)


def chain(operator, count, *operands, **attributes):
    names = ["x", *(f"t{i}" for i in range(count - 1)), "y"]
    return [node(operator, [a, *operands], [b], **attributes) for a, b in pairwise(names)]


def doubling(innermost, levels=28):
    """Each function calls the one before it twice."""
    functions = [function("f0", innermost)]
    for level in range(levels):
        calls = [call(f"f{level}", "a", "t"), call(f"f{level}", "t", "b")]
        functions.append(function(f"f{level + 1}", calls))
    return model([call(f"f{levels}", "x", "y")], functions=functions)


def huge_input():
    return model(chain("Relu", 1), [1, 3, 100000, 100000])


def input_whose_size_wraps():
    return model(chain("Relu", 1), [1 << 16, 1 << 16, 1 << 16, 1 << 16])


def huge_initializer():
    empty = TensorProto(name="w", dims=[1 << 40, 1 << 24], data_type=TensorProto.FLOAT)
    return model(chain("Add", 1, "w"), w=empty)


def huge_expansion():
    return model(chain("Expand", 1, "dims"), dims=[1 << 30, 3, 8, 8])


def huge_resize():
    nodes = [node("Resize", ["x", "", "scales"], ["y"])]
    return model(nodes, scales=np.float32([1, 1, 1e5, 1e5]))


def many_dimensions():
    return model(chain("Relu", 1), [1] * 100)


def many_large_tensors():
    nodes = [node("Softmax", ["x"], [f"t{i}"]) for i in range(50)]
    nodes.append(node("Sum", [f"t{i}" for i in range(50)], ["y"]))
    return model(nodes, [1, 3, 8192, 8192])


def shared_weights():
    nodes = [node("ConstantOfShape", ["dims"], ["w"]), *chain("MatMul", 2000, "w")]
    return model(nodes, [1, 1024], dims=[1024, 1024])


def endless_products():
    return model(chain("MatMul", 100, "x"), [10000, 10000])


def endless_pooling():
    nodes = chain("MaxPool", 1, kernel_shape=[8001, 8001], pads=[4000] * 4)
    return model(nodes, [1, 1, 8000, 8000])


def huge_scratch():
    nodes = [node("TopK", ["x", "k"], ["y", "places"])]
    return model(nodes, [1 << 29], dtype="uint8", k=[1])


def huge_range():
    nodes = [node("Range", ["zero", "end", "one"], ["y"])]
    return model(nodes, zero=0, end=100_000_000, one=1)


def huge_sparse_tensor():
    made = model(chain("Add", 1, "w"), [1])
    values = numpy_helper.from_array(np.float32([1]), "w")
    places = numpy_helper.from_array(np.int64([0]))
    made.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [1 << 27]))
    return made


def refused_after_the_most_folding():
    """Computes slow constants for as long as it is let, and only then asks for too much."""
    nodes = [node("Expand", ["one", "dims"], ["t0"])]
    nodes += [node("Erf", [f"t{i}"], [f"t{i + 1}"]) for i in range(200)]
    nodes.append(node("Expand", ["t200", "huge"], ["y"]))
    return model(nodes, one=np.float32(1), dims=[500_000], huge=[1 << 20, 1])


def many_nodes():
    """The nodes are written as bytes, which takes far less time."""
    one = onnx.GraphProto(node=chain("Relu", 1)).SerializeToString()
    made = model([])
    made.graph.MergeFromString(one * 200_001)
    return made


def many_nodes_from_calls():
    return doubling([node("Relu", ["a"], ["b"])])


def many_tensors_from_calls():
    nodes = [node("Mish" if i % 2 else "Softsign", [f"t{i}"], [f"t{i + 1}"]) for i in range(50)]
    return doubling([node("Relu", ["a"], ["t0"]), *nodes, node("Relu", ["t50"], ["b"])])


def repeated_constant():
    large = helper.make_tensor("c", TensorProto.INT64, [50_000], [0] * 50_000)
    return doubling([node("Constant", [], ["b"], value=large)])


def endless_recursion():
    return model([call("f", "x", "y")], functions=[function("f", [call("f", "a", "b")])])


def deep_branches():
    made = model([], yes=True)
    graph = made.graph
    for _ in range(40):
        branching = graph.node.add(op_type="If", input=["yes"], output=["y"])
        graph = branching.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
    return made


def many_attributes():
    return model(chain("Relu", 1, **{f"a{i}": i for i in range(300)}))


def many_outputs():
    return model(chain("Relu", 1), outputs=["y"] * 5000)


PAST_A_LIMIT = {
    huge_input: "limit of 1 GiB",
    input_whose_size_wraps: "limit of 1 GiB",
    huge_initializer: "limit of 1 GiB",
    huge_expansion: "limit of 1 GiB",
    huge_resize: "limit of 1 GiB",
    many_dimensions: "100 dimensions; the limit is 8",
    many_large_tensors: "limit of 4 GiB",
    shared_weights: "limit of 4 GiB",
    endless_products: "limit of 50 trillion operations",
    endless_pooling: "limit of 50 trillion operations",
    huge_scratch: "scratch memory for it is past the limit",
    huge_range: "constants that the model computes are past the limit",
    huge_sparse_tensor: "constants that the model computes are past the limit",
    refused_after_the_most_folding: "limit of 1 GiB",
    many_nodes: "limit of 200000 nodes",
    many_nodes_from_calls: "limit of 200000 nodes",
    many_tensors_from_calls: "limit of [0-9]+ (nodes|tensors)",
    repeated_constant: "limit of 16 MiB",
    endless_recursion: "limit of 32 nested",
    deep_branches: "limit of 32 nested",
    many_attributes: "limit of 256 attributes",
    many_outputs: "limit of 4096 inputs or outputs",
}

WORK_UP_TO_IT = [
    refused_after_the_most_folding,
    many_nodes,
    many_nodes_from_calls,
    many_tensors_from_calls,
    repeated_constant,
]


def large_picture():
    return model(chain("Softmax", 3), [1, 3, 8192, 8192])


def large_scratch():
    """The tensors fit, but not what the plain evaluator, which this type needs, takes to sort."""
    nodes = [node("Expand", ["x", "dims"], ["t"]), node("TopK", ["t", "k"], ["y", "places"])]
    return model(nodes, [1], dtype="int16", dims=[1 << 26], k=[1])


def large_pooling_tables():
    nodes = [
        node("Expand", ["x", "dims"], ["t"]),
        node("MaxPool", ["t"], ["y"], kernel_shape=[2, 1]),
    ]
    return model(nodes, [1, 1, 1, 1], dims=[1, 1, 67_000_000, 1])


# They keep to the limits, and would run with more memory than 1 GiB.
PAST_THE_MEMORY = [large_picture, large_scratch, large_pooling_tables]
