"""Finds a ball in a NumPy picture, with the engine alone."""

import gi
import numpy as np

gi.require_version("TidlInfer", "1.0")
from gi.repository import GLib, TidlInfer  # noqa: E402

options = TidlInfer.Options.new()
options.set("threshold", "0.6")
model = TidlInfer.Model.load("ball", options)
description = TidlInfer.Description.new(model, options)
stream = TidlInfer.Stream.new(TidlInfer.Pool.new(model, options))

y, x = np.ogrid[:240, :320]
picture = np.zeros((240, 320, 3), np.uint8)
picture[(x - 100) ** 2 + (y - 80) ** 2 < 20**2] = 255
image = TidlInfer.Image.new_from_bytes("RGB", 320, 240, GLib.Bytes.new(picture.tobytes()))

stream.push_image(description, image, None)
result = stream.pop()
if error := result.get_error():
    raise error
for found in result.list_objects():
    print(found.label, *map(round, (found.box.x, found.box.y, found.box.width, found.box.height)))
