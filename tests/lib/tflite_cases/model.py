"""Builds small TFLite files, and records what LiteRT's reference kernels make of them."""

import io
import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def pack(files, method=zipfile.ZIP_DEFLATED, prefix=b""):
    """A ZIP archive whose offsets count from the start of `prefix`."""
    buffer = io.BytesIO(prefix)
    with zipfile.ZipFile(buffer, "a") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def table(kind, **fields):
    result = getattr(schema, kind + "T")()
    for key, value in fields.items():
        assert hasattr(result, key), key
        setattr(result, key, value)
    return result


class Model:
    """Tensors are passed as their indices. A `quant` is (scales, zero points[, axis])."""

    def __init__(self):
        self.random = np.random.default_rng(1)
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model = table("Model", version=3, subgraphs=[self.graph], operatorCodes=[])
        self.model.buffers = [table("Buffer")]
        self.feeds = []
        self.types = []

    def values(self, shape, dtype, low=-3, high=3):
        if dtype in ("int8", "uint8"):
            low, high = max(np.iinfo(dtype).min, -127), np.iinfo(dtype).max + 1
        if dtype == "bool":
            low, high = 0, 2
        if dtype.startswith("float"):
            return (np.round(self.random.uniform(low, high, shape) * 64) / 64).astype(dtype)
        return self.random.integers(low, high, shape).astype(dtype)

    def tensor(self, shape, dtype, quant=None):
        index = len(self.types)
        kind = getattr(schema.TensorType, dtype.upper())
        tensor = table("Tensor", shape=list(shape), type=kind, name=f"t{index}")
        if quant:
            scales = np.atleast_1d(np.float32(quant[0]))
            tensor.quantization = table(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=np.full(len(scales), quant[1], np.int64),
                quantizedDimension=quant[2] if len(quant) > 2 else 0,
            )
        self.graph.tensors.append(tensor)
        self.types.append((dtype, quant))
        return index

    def input(self, shape, dtype="float32", quant=None, data=None, **bounds):
        data = self.values(shape, dtype, **bounds) if data is None else np.array(data, dtype)
        self.feeds.append(data.reshape(shape))
        self.graph.inputs.append(self.tensor(shape, dtype, quant))
        return self.graph.inputs[-1]

    def constant(self, data, dtype="int32", quant=None):
        data = np.array(data, dtype)
        index = self.tensor(data.shape, dtype, quant)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(data.tobytes(), np.uint8)))
        return index

    def weights(self, shape, dtype="float32", quant=None, **bounds):
        return self.constant(self.values(shape, dtype, **bounds), dtype, quant)

    def op(self, name, inputs, options=None, out=None, custom=None, **fields):
        """`out` is (dtype, quant) or a list of such; by default, those of the first input.

        An input that is not an index becomes an int32 constant. No shapes are stored.
        """
        inputs = [i if isinstance(i, int) else self.constant(i) for i in inputs]
        out = out or self.types[inputs[0]]
        outputs = [self.tensor([], *kind) for kind in (out if isinstance(out, list) else [out])]
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        code.version = 2 if name == "BROADCAST_TO" else 1
        operator = table("Operator", inputs=inputs, outputs=outputs)
        operator.opcodeIndex = len(self.model.operatorCodes)
        if number == schema.BuiltinOperator.CUSTOM:
            code.customCode = name
            operator.customOptions = list(custom or b"")
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
            operator.builtinOptions = table(options + "Options", **fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs if isinstance(out, list) else outputs[0]

    def file(self):
        """The outputs are the results that nothing reads."""
        read = {i for operator in self.graph.operators for i in operator.inputs}
        written = [i for operator in self.graph.operators for i in operator.outputs]
        self.graph.outputs = [i for i in written if i not in read]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def run(self, kernels=OpResolverType.BUILTIN_REF):
        interpreter = Interpreter(model_content=self.file(), experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        for index, data in zip(self.graph.inputs, self.feeds, strict=True):
            interpreter.set_tensor(index, data)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in self.graph.outputs]
