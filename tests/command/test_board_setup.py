"""Follows the set-up of docs/eve-and-dsp.md, with the emulator in place of TI's OpenCL.

`tools/with-gstreamer 1.14` runs this, since it has the compiler and libraries of the boards'
images. They stand for what `apt-get` would install.
"""

import os
import re
import subprocess
from pathlib import Path

from harness import BUILD_ROOT, SOURCE_ROOT, environment, parse_json
from manual import BLOCK, LINE
from stand_ins import make_files

IMAGE = Path(f"{BUILD_ROOT}-prefix")
PAGE = (SOURCE_ROOT / "docs/eve-and-dsp.md").read_text()


def commands(heading):
    block = BLOCK.search(PAGE, PAGE.index(f"### {heading}\n"))[2]
    return [re.sub(r"\s*\\\n\s*", " ", line) for line in LINE.findall(block)]


def test_page_can_be_followed(tmp_path):
    installed = tmp_path / "usr"
    variables = environment(
        {
            "PATH": f"{installed}/bin:{tmp_path}/python/bin:{IMAGE}/bin:{os.environ['PATH']}",
            "CC": IMAGE / "bin/x86_64-conda-linux-gnu-gcc",
            # Debugging data and unrolled x86 kernels take long, and say nothing of a board.
            "CFLAGS": f"-isystem {IMAGE}/include -g0 -DTDL_KEEP_LOOPS",
            "LDFLAGS": f"-Wl,--allow-shlib-undefined,-rpath,{IMAGE}/lib",
            "PKG_CONFIG_LIBDIR": IMAGE / "lib/pkgconfig",
            "GST_PLUGIN_PATH_1_0": installed / "lib/gstreamer-1.0",
            "GST_REGISTRY_1_0": tmp_path / "registry.bin",
        }
    )

    def shell(script):
        done = subprocess.run(
            ["bash", "-ec", script], env=variables, capture_output=True, text=True, timeout=1200
        )
        assert done.returncode == 0, f"{script}\n{done.stdout[-4000:]}{done.stderr}"
        return done.stdout

    assert shell("$CC -dumpversion").startswith("8.")
    assert "GStreamer 1.14." in shell("gst-launch-1.0 --version")
    shell("python3 -m venv python")

    packages, *steps = commands("Building on Debian 10")
    listed = (SOURCE_ROOT / "tools/packages.txt").read_text().split()
    assert set(packages.removeprefix("apt-get install ").split()) - {"python3-pip"} <= set(listed)
    for step in steps:
        shell(step.replace("--prefix=/usr", f"'{SOURCE_ROOT}' --prefix='{installed}' --libdir=lib"))
    assert shell("meson --version") == "0.61.5\n"
    assert f"{IMAGE}/lib/libgstreamer-1.0" in shell("ldd $(command -v tidlinfer)")

    export, *steps = commands("Running")
    variable = re.fullmatch(r"export (\w+)=/usr/\S+", export)[1]
    variables[variable] = str(BUILD_ROOT / "tests/emulators/ti/libti-opencl.so")
    make_files("\n".join(steps))
    devices, *_, photo, pipeline = map(shell, steps)
    assert all(core in devices for core in ("eve.0", "eve.3", "dsp.0", "dsp.1"))
    for printed, frames in (photo, 1), (pipeline, 10):
        lines = [parse_json(line) for line in printed.splitlines()]
        assert len(lines) == frames
        assert all(line["inferred"] and line["classes"] for line in lines)
