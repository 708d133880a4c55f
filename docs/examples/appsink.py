"""Reads each frame's objects and tensors as NumPy arrays."""

import gi
import numpy as np

gi.require_version("Gst", "1.0")
gi.require_version("TidlInferGst", "1.0")
from gi.repository import Gst, TidlInferGst  # noqa: E402

Gst.init([])
pipeline = Gst.parse_launch(
    "videotestsrc pattern=ball num-buffers=3 ! video/x-raw,width=320,height=240"
    " ! tidlinfer model=ball ! tidltrack ! appsink name=sink sync=false"
)
if pipeline.set_state(Gst.State.PLAYING) == Gst.StateChangeReturn.FAILURE:
    raise SystemExit("the pipeline cannot start")

while sample := pipeline.get_by_name("sink").emit("pull-sample"):
    frame = TidlInferGst.Frame.new(sample.get_buffer(), sample.get_caps())

    objects = frame.list_objects()
    boxes = np.array([(o.box.x, o.box.y, o.box.width, o.box.height) for o in objects])
    for index, (found, box) in enumerate(zip(objects, boxes.round(), strict=True)):
        print(found.label, frame.get_track_id(index), *box.astype(int))

    for tensor in frame.list_tensors(-1):
        array = np.frombuffer(tensor.get_data().get_data(), tensor.get_dtype())
        array = array.reshape(tensor.get_dims())
        print("tensor", array.dtype, *array.shape, f"{array.max():.3f}")

pipeline.set_state(Gst.State.NULL)
