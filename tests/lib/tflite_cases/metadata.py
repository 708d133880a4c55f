"""A model with TFLite's metadata, which LiteRT has no classes for, and with label files."""

import flatbuffers
import numpy as np
from model import Model, pack, table


def write(builder, value):
    """A dict is a table by field id, an int a byte, and a list a vector of tables."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [write(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    inner = {k: write(builder, v) for k, v in value.items() if not isinstance(v, (int, float))}
    builder.StartObject(max(value) + 1)
    for key, field in value.items():
        if key in inner:
            builder.PrependUOffsetTRelativeSlot(key, inner[key], 0)
        elif isinstance(field, int):
            builder.PrependUint8Slot(key, field, 0)
        else:
            builder.PrependFloat32Slot(key, field, 0)
    return builder.EndObject()


def described_model():
    normalization = {0: np.float32([123.675, 116.28, 103.53]), 1: np.float32([127.5])}
    image = {3: {0: 2, 1: {0: 1}}, 4: [{0: 1, 1: normalization}]}
    files = [{0: "notes.txt", 2: 1}, {0: "de.txt", 2: 2, 3: "de"}, {0: "en.txt", 2: 2, 3: "en"}]
    scores = {4: [{0: 3, 1: {0: 0.3}}], 6: files}
    builder = flatbuffers.Builder()
    builder.Finish(write(builder, {3: [{2: [image], 3: [scores]}]}), b"M001")

    m = Model()
    m.op("MEAN", [m.input([1, 4, 4, 3]), [1, 2]], "Reducer")
    m.model.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=len(m.model.buffers))]
    m.model.buffers.append(table("Buffer", data=list(builder.Output())))
    # Simply appended, so its offsets count from its own start.
    texts = {"notes.txt": "", "de.txt": "rot\ngrün\nblau\n", "en.txt": "red\ngreen\nblue\n"}
    return m.file() + pack(texts)
