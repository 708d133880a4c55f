"""Prints the objects and tensors of each frame."""

import gi
import numpy as np

gi.require_version("Gst", "1.0")
gi.require_version("GstVideo", "1.0")
from gi.repository import Gst, GstVideo  # noqa: E402

Gst.init([])
pipeline = Gst.parse_launch(
    "videotestsrc pattern=ball num-buffers=3 ! video/x-raw,width=320,height=240"
    " ! tidlinfer model=ball ! appsink name=sink sync=false"
)
if pipeline.set_state(Gst.State.PLAYING) == Gst.StateChangeReturn.FAILURE:
    raise SystemExit("the pipeline cannot start")

while sample := pipeline.get_by_name("sink").emit("pull-sample"):
    buffer = sample.get_buffer()
    # The structures inside `meta` are borrowed from it, so keep it while you use them.
    meta = buffer.get_custom_meta("TidlInferMeta").get_structure()

    for found in meta.get_value("objects"):
        box = [round(found.get_value(key)) for key in ("x", "y", "width", "height")]
        print("object", found.get_value("label"), *box)
        region = GstVideo.buffer_get_video_region_of_interest_meta_id(buffer, found.get_value("id"))
        print("region", region.id, region.x, region.y, region.w, region.h)

    for entry in meta.get_value("entries"):
        for tensor in entry.get_value("tensors"):
            data = tensor.get_value("data")
            array = np.frombuffer(data.extract_dup(0, data.get_size()), tensor.get_value("type"))
            array = array.reshape(tensor.get_value("dims"))
            print("tensor", array.dtype, *array.shape, f"{array.max():.3f}")

pipeline.set_state(Gst.State.NULL)
