"""An emulated camera at /dev/video0, which shows a ball at a place that tells its format."""

from pathlib import Path

import numpy as np
from harness import BUILD_ROOT, draw_balls

CENTRES = {"YUYV": (80, 60), "MJPG": (240, 180)}


def plug_in(**rates):
    """Takes the frame rate of each format, and gives the environment for a program."""
    modes = []
    for code, rate in rates.items():
        picture, path = draw_balls([CENTRES[code]]), Path(f"{code}.new")
        if code == "MJPG":
            picture.save(path, "JPEG")
        else:
            luma = np.where(np.asarray(picture.convert("L")) > 0, 235, 16)
            np.dstack([luma, np.full_like(luma, 128)]).astype(np.uint8).tofile(path)
        modes.append(f"{code} 320x240 {rate} {path.rename(f'{code}.frame').absolute()}")
    return {
        "LD_PRELOAD": "libv4l2-camera.so",  # A path here could hold no space.
        "LD_LIBRARY_PATH": BUILD_ROOT / "tests/command",
        "TDL_CAMERA_MODES": ",".join(modes),
    }


def unplug(code):
    Path(f"{code}.frame").unlink()
