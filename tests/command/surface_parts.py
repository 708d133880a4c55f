"""Collects the public surface from the build. Each function yields a part's items, as text."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import small_models
from harness import (
    BUILD_ROOT,
    SOURCE_ROOT,
    TIMEOUT,
    environment,
    parse_json,
    save_balls,
    started,
    tidlinfer,
)
from small_models import node, tensor

LIBRARIES = ["lib/libtidlinfer.so", "bindings/libtidlinfer-gst.so", "lib/compat/libtidl_api.so.1"]
CORE, C = "{http://www.gtk.org/introspection/core/1.0}", "{http://www.gtk.org/introspection/c/1.0}"
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean"}
VARIABLE = re.compile(r'"((?:TIDL|TIDLINFER|HF|XILINX|SSL_CERT)_[A-Z_0-9]+|[A-Z]+_CA_BUNDLE)"')


def complaint(*arguments):
    with started(*arguments) as process:
        return "".join(process.communicate())


def choices(message):
    found = re.search(r"(?:choose from|one of) (.*?)(?:, not |$)", message)
    return found[1].split(", ") if found else []


def symbols():
    for path in LIBRARIES:
        listing = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", BUILD_ROOT / path]
        for name in subprocess.check_output(listing, text=True).split():
            yield f"{Path(path).name.partition('.')[0]} {name}"


def c_type(element):
    typed = next(child for child in element if child.tag in (CORE + "type", CORE + "array"))
    transfer = element.get("transfer-ownership", "none")
    note = "" if transfer == "none" else f" (transfer {transfer})"
    return typed.get(C + "type", typed.get("name", "array")) + note


def prototypes(namespace):
    for element in namespace.iter():
        result = element.find(CORE + "return-value")
        if result is not None:
            parameters = [c_type(each) for each in element.findall(f"{CORE}parameters/*")]
            parameters += ["GError**"] * (element.get("throws") == "1")
            name = element.get(C + "identifier", element.get(C + "type"))
            yield f"{name}({', '.join(parameters)}): {c_type(result)}"


def api():
    for path in sorted(BUILD_ROOT.glob("bindings/*.gir")):
        namespace = ElementTree.parse(path).find(CORE + "namespace")
        yield from prototypes(namespace)
        for member in namespace.iter(CORE + "member"):
            yield f"{member.get(C + 'identifier')} = {member.get('value')}"
        for record in namespace.findall(CORE + "record"):
            for place, field in enumerate(record.findall(CORE + "field")):
                name = record.get(C + "type")
                yield f"{name} field {place}, {field.get('name')}: {c_type(field)}"


@functools.cache
def from_gstreamer():
    """The elements run in a process of their own, which alone finds the plugin."""
    script = Path(__file__).resolve().with_name("surface_elements.py")
    variables = environment({"GST_PLUGIN_PATH_1_0": BUILD_ROOT / "gst"})
    variables["GST_REGISTRY_1_0"] = str(BUILD_ROOT / "tests/command/surface.bin")
    return parse_json(
        subprocess.check_output([sys.executable, script], env=variables, timeout=TIMEOUT)
    )


@functools.cache
def helps():
    names = re.findall(r"^  ([a-z]+) +[A-Z]", tidlinfer("--help").stdout, re.M)
    return {name: tidlinfer(name, "--help").stdout for name in names}


def option_names():
    return sorted(set(re.findall(r"--([a-z][a-z-]*[a-z])[=\s]", "".join(helps().values()))))


def commands():
    """A default is in brackets at the end of an option's line."""
    yield from re.findall(r"^  (?:-\w, )?(--\w+)", tidlinfer("--help").stdout, re.M)
    for name, text in helps().items():
        yield name
        for letter, option, value, rest in re.findall(
            r"^  (?:(-\w), )?(--[\w-]+)(=?)(.*)", text, re.M
        ):
            default = "".join(f" = {found}" for found in re.findall(r" \((\S+)\)$", rest))
            yield f"{name} {option}: {'value' if value else 'flag'}{default}"
            if letter:
                yield f"{name} {letter}: {option}"


def library_options():
    """Those of tidlinfer_options_set(), with the words that they take: the decoders, for one."""
    own = helps()["inspect"].partition("Properties")[0]
    for name in option_names():
        if re.search(rf"^  (-\w, )?--{name}\b", own, re.M) or name == "model":
            continue
        message = complaint("inspect", "absent.onnx", f"--{name}=?")
        if "there is no option" not in message:
            yield name
            yield from (f"{name}={word}" for word in choices(message))


def keys():
    """Each option's name is tried as a key. The unknown key after it stops `run` in any case."""
    shutil.copy(SOURCE_ROOT / "models/ball/model.onnx", "model.onnx")
    for name in option_names():
        line = "" if name == "input" else f"{name}=1\n"
        Path("a.conf").write_text(f"[general]\nmodel=ball\n[a]\ninput=test:ball\n{line}unknown=1")
        message = complaint("run", "--config", "a.conf")
        if f"there is no key {name} " not in message:
            yield f"run {'[general]' if '[general]' in message else '[CAMERA]'} {name}"
        Path("model.modelinfo").write_text(f"[tidlinfer]\n{name}=1\n")
        if f'"{name}" is not an option' not in complaint("inspect", "model.onnx", "--device=cpu.0"):
            yield f"modelinfo [tidlinfer] {name}"


def devices():
    for kind in choices(complaint("inspect", "ball", "--device=?")):
        yield f"kind {kind}"
    for name in choices(complaint("inspect", "ball", "--device=cpu", "--device-options=?=1")):
        yield f"option {name}"


def variables():
    """From the sources, since no run shows them. Where a name ends in _, EVE or DSP follows."""
    for folder in ("lib", "gst", "tools/command"):
        for path in (SOURCE_ROOT / folder).rglob("*.[ch]"):
            yield from VARIABLE.findall(path.read_text())


def meson_options():
    text = (SOURCE_ROOT / "meson_options.txt").read_text()
    found = re.findall(r"^option\('([\w-]+)',\s+type: '(\w+)',\s+value: ([^,]+)", text, re.M)
    assert len(found) == text.count("option("), "each option starts with its type and value"
    return (f"{name}: {kind} = {default}" for name, kind, default in found)


def json_keys(path, value):
    if value is not None:
        yield f"{path}: {JSON_TYPES.get(type(value), 'number')}"
    if isinstance(value, dict):
        for key, item in value.items():
            # The kinds of arithmetic depend on the processor.
            yield from json_keys(f"{path}.{'*' if path.endswith('peak_gmacs') else key}", item)
    for item in value if isinstance(value, list) else []:
        yield from json_keys(f"{path}[]", item)


def reports():
    """Between them, the runs give every key that is not always there."""
    nodes = [
        node("DequantizeLinear", ["x", "s", "z"], ["real"]),
        node("QuantizeLinear", ["real", "s", "z"], ["y"]),
    ]
    ends = [tensor("x", [7], "uint8")], [tensor("y", [7], "uint8")]
    small_models.save("bytes.onnx", nodes, *ends, s=np.float32(0.5), z=np.uint8(3))
    small_models.two_layers("layers.onnx")
    save_balls("ball.png")
    for arguments in [
        "inspect ball --device cpu --classes ball",
        "inspect bytes.onnx --device cpu",
        "inspect ball ball.png --device cpu --normalize unit",
        "bench ball --device cpu --seconds 0.01 --profile",
        "tune layers.onnx test:snow --max-frames 20 --force",
        "inspect layers.onnx --device cpu",
        "devices",
        "check cpu",
        "fetch",
    ]:
        words = arguments.split()
        done = tidlinfer(*words, "--json", env={"TIDLINFER_XCLBIN": None})
        yield from json_keys(words[0], parse_json(done.stdout))
    Path("ball-20200101T000000Z-event.jpg").touch()
    os.utime("ball-20200101T000000Z-event.jpg", (0, 0))
    events = ["--max-frames", 40, "--lines", "a: 0,0.5 1,0.5", "--events", ".", "--keep-days", 1]
    for line in tidlinfer("run", "ball", "ball=test:ball", *events).stdout.splitlines():
        if "frame" not in parse_json(line):
            yield from json_keys("tidlevents", parse_json(line))
    if (board := BUILD_ROOT / "tests/emulators/ti/libti-opencl.so").exists():
        env = {
            "TIDLINFER_TI_OPENCL": board,
            "TIDLINFER_EMULATOR_FAULTS": "eve.0:wrong:code=8,eve.1:fail",
            "TIDLINFER_XCLBIN": None,
        }
        done = tidlinfer("check", "eve.0-1,fpga", "--json", env=env, status=1)
        yield from json_keys("check", parse_json(done.stdout))
    for line in from_gstreamer()["lines"]:
        yield from json_keys("tidljson", line)


PARTS = {
    "api": api,
    "command": commands,
    "device": devices,
    "element": lambda: from_gstreamer()["elements"],
    "field": lambda: from_gstreamer()["fields"],
    "json": reports,
    "key": keys,
    "meson": meson_options,
    "option": library_options,
    "symbol": symbols,
    "variable": variables,
}
