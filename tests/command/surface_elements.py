"""Prints, as JSON, what the elements declare, and the fields and lines that real pipelines give."""

import json

import gi
import numpy as np
from small_models import fixed_answer

gi.require_versions({"Gst": "1.0", "GstVideo": "1.0"})
from gi.repository import GObject, Gst, GstVideo  # noqa: E402

CAPS = "video/x-raw,format=RGB,width=64,height=64,framerate=30/1"
INFER = "tidlinfer qos=false device=cpu mean=0 std=255 channel-order=rgb fit=stretch"
CLASSIFY = f"{INFER} model=classes.onnx decoder=classification"
SEGMENT = f"{INFER} model=segments.onnx decoder=segmentation"
OUTLINE = f"{INFER} model=masks.onnx decoder=yolov8-seg"
EACH = "inference-region=roi-list"
# Between them, they give every field and key that is not always there.
PIPELINES = [
    f"videotestsrc is-live=true num-buffers=4 ! {CAPS} ! {INFER} model=poses.onnx"
    " decoder=yolov8-pose inference-interval=2 post-messages=true ! tidltrack"
    ' ! tidlzones zones="all: 0,0 1,0 1,1 0,1" lines="door: 0,0.5 1,0.5"',
    f"videotestsrc num-buffers=1 ! {CAPS} ! {OUTLINE} ! {CLASSIFY} {EACH} ! {SEGMENT} {EACH}"
    f" ! {OUTLINE} {EACH} ! {CLASSIFY} ! {SEGMENT}",
    f"videotestsrc is-live=true num-buffers=16 ! {CAPS} ! {INFER} model=poses.onnx"
    " decoder=yolov8-pose ! tidltrack ! tidlzones name=moving loiter-time=0.1 queue-length=0"
    ' ground="0,0=0,0 1,0=1,0 1,1=1,1 0,1=0,1" zones="a: 0,0 1,0 1,1 0,1"',
    "videotestsrc pattern=ball num-buffers=20 ! tidlinfer model=ball qos=false device=cpu"
    ' ! tidltrack ! tidlzones lines="gate: 0.6,1 0.6,0"',
    f"videotestsrc pattern=black num-buffers=40 ! {CAPS} ! {CLASSIFY} skip-still=true",
    f"videotestsrc num-buffers=1 ! {CAPS} ! {OUTLINE} max-detections=1",
    f"appsrc name=damaged format=time caps={CAPS} ! {CLASSIFY} ! {CLASSIFY} {EACH}",
]


def make_models():
    def detections(n_rows):
        """A sure object and a weak one, of the only class."""
        answer = np.ones((1, n_rows, 84))
        answer[0, 4] = 0
        answer[0, :5, :2] = [[16, 48], [16, 48], [20, 20], [20, 20], [0.9, 0.15]]
        return answer

    fixed_answer("poses.onnx", detections(5 + 17 * 3))
    fixed_answer("masks.onnx", detections(5 + 32), np.ones((1, 32, 16, 16)))
    fixed_answer("classes.onnx", np.array([[0.1, 0.9]]))
    fixed_answer("segments.onnx", np.arange(3 * 8 * 8).reshape(1, 3, 8, 8))


def declarations(factory):
    name, element = factory.get_name(), factory.create(None)
    yield name
    for template in factory.get_static_pad_templates():
        media = template.get_caps().to_string().replace(";", ",").partition(",")[0]
        yield f"{name} pad {template.name_template}: {media}"
    for spec in element.list_properties():
        if spec.owner_type != element.__gtype__:
            continue
        default = getattr(spec, "default_value", None)
        if GObject.type_is_a(spec.value_type, GObject.TYPE_ENUM):
            for number, value in type(default).__enum_values__.items():
                yield f"{name} property {spec.name}={value.value_nick}: {number}"
            default = default.value_nick
        flags = {"r": GObject.ParamFlags.READABLE, "w": GObject.ParamFlags.WRITABLE}
        access = "".join(letter for letter, flag in flags.items() if spec.flags & flag)
        yield f"{name} property {spec.name}: {spec.value_type.name}, {access} = {default!r}"
    for signal in GObject.signal_list_names(element.__gtype__):
        query = GObject.signal_query(signal, element.__gtype__)
        parameters = ", ".join(each.name for each in query.param_types)
        yield f"{name} signal {signal}({parameters}): {query.return_type.name}"


def fields_of(path, structure, nested=True):
    for name in map(structure.nth_field_name, range(structure.n_fields())):
        kind = structure.get_field_type(name).name
        yield f"{path}.{name}: {kind}"
        if nested and kind == "GstStructure":
            yield from fields_of(f"{path}.{name}", structure.get_value(name))
        for item in structure.get_value(name) if nested and kind == "GValueArray" else []:
            if isinstance(item, Gst.Structure):
                yield from fields_of(f"{path}.{name}[]", item)


def statistics(element):
    """`tidlmqttsink` has them without being started."""
    factory = element.get_factory()
    for name in ("stats", "mqtt-stats", "record-stats"):
        spec = element.find_property(name)
        if (
            factory.get_plugin_name() == "tidlinfer"
            and spec
            and spec.owner_type == element.__gtype__
        ):
            yield from fields_of(f"{factory.get_name()}.{name}", element.get_property(name))


def push_damaged_frame(source):
    frame = Gst.Buffer.new_wrapped(bytes(10))
    GstVideo.buffer_add_video_region_of_interest_meta(frame, "thing", 0, 0, 32, 32)
    source.emit("push-buffer", frame)
    source.emit("end-of-stream")


def move_zone_at_the_end(zones):
    """So that the object exits."""

    def on_frame(pad, probe):
        if probe.get_buffer().offset == 15:
            zones.set_property("zones", "a: 1,0 1,1 0.9,1")
        return Gst.PadProbeReturn.OK

    zones.get_static_pad("sink").add_probe(Gst.PadProbeType.BUFFER, on_frame)


def play(description, fields, lines):
    sink = "queue ! appsink sync=false async=false wait-on-eos=false"
    pipeline = Gst.parse_launch(
        f"{description} ! tee name=t ! {sink} name=frames t. ! tidljson ! {sink} name=lines"
    )
    if zones := pipeline.get_by_name("moving"):
        move_zone_at_the_end(zones)
    pipeline.set_state(Gst.State.PLAYING)
    if source := pipeline.get_by_name("damaged"):
        push_damaged_frame(source)
    wanted = Gst.MessageType.EOS | Gst.MessageType.ERROR | Gst.MessageType.ELEMENT
    while True:
        message = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, wanted)
        assert message.type != Gst.MessageType.ERROR, message.parse_error()
        if message.type == Gst.MessageType.EOS:
            break
        structure = message.get_structure()
        fields.update(fields_of(f"{structure.get_name()}.message", structure, nested=False))

    while sample := pipeline.get_by_name("frames").emit("pull-sample"):
        meta = sample.get_buffer().get_custom_meta("TidlInferMeta").get_structure()
        fields.update(fields_of("TidlInferMeta", meta))
    while sample := pipeline.get_by_name("lines").emit("pull-sample"):
        line = sample.get_buffer()
        lines.append(json.loads(line.extract_dup(0, line.get_size())))
    for element in pipeline.children:
        fields.update(statistics(element))
    pipeline.set_state(Gst.State.NULL)


def main():
    Gst.init([])
    make_models()
    elements, fields, lines = [], set(), []
    for factory in Gst.Registry.get().get_feature_list_by_plugin("tidlinfer"):
        elements += declarations(factory)
        fields.update(statistics(factory.create(None)))
    for description in PIPELINES:
        play(description, fields, lines)
    print(json.dumps({"elements": elements, "fields": sorted(fields), "lines": lines}))


main()
