#!/usr/bin/python3
"""What --skip-still saves on an emulated RTSP camera, and that it changes no count.

It needs FFmpeg with libx264, and the reference data.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "command"))
from harness import DATA, run
from rtsp_camera import filming
from watching import CALM, running

MODEL = DATA / "models/yolox_nano_f32_onnx/model.onnx"
PHOTO, VIDEOS = DATA / "media/photos/dog_bicycle_truck.jpg", DATA / "media/video"
STILL_1080P = "[0]scale=1920:1080,format=yuv420p,loop=-1:1,fps=15"
# New in each frame, with a standard deviation of about 3 levels.
NOISE = "noise=c0s=5:allf=t"
ENCODINGS = {
    "fixed-quality": "-qp 28",
    "variable-rate": "-crf 23",
    "constant-rate": "-b:v 2M -maxrate 2M -bufsize 2M",
}
WARM_UP = 10
STILLNESS = 20
LINES = "--lines=down: 0.5,0 0.5,1; across: 0,0.6 1,0.6"


def encode(path, inputs, filters, rate, encoding):
    """As a camera does: no B-frames, and a key frame every 2 seconds."""
    if not path.exists():
        words = [word for name in inputs for word in ("-i", name)]
        words += ["-filter_complex", filters, "-c:v", "libx264", "-preset", "veryfast", "-bf", "0"]
        words += ["-g", str(2 * rate), "-sc_threshold", "0", *ENCODINGS[encoding].split()]
        subprocess.run(["ffmpeg", "-v", "error", *words, path], check=True)
    return path


def processor_time(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cost(options, folder):
    length = WARM_UP + options.seconds + 4
    filters = f"{STILL_1080P},{NOISE},trim=duration={length}"
    for encoding in options.encoding or ENCODINGS:
        path = folder / f"{encoding}-{length}.mp4"
        encode(path, [PHOTO], filters, 15, encoding)
        if options.only_encode:
            continue
        with ExitStack() as stack:
            url = stack.enter_context(filming("--file", path)).url()
            services = [
                stack.enter_context(running(MODEL, url, "--track", *CALM, f"--skip-still={skip}"))
                for skip in ("false", "true")
            ]
            services[0].wait_until(lambda services=services: services[0].lines)
            time.sleep(WARM_UP)
            before = [processor_time(service.process) for service in services]
            time.sleep(options.seconds)
            without, skipping = (
                (processor_time(service.process) - start) / options.seconds
                for service, start in zip(services, before, strict=True)
            )
        rate = path.stat().st_size * 8 / length / 1e6
        print(f"{encoding}, {rate:.1f} Mbit/s: {without:.3f} s a second without, ", end="")
        print(f"{skipping:.3f} with: 1/{without / skipping:.1f}", flush=True)
    return True


def compare(name, source):
    totals, shares = [], []
    for skip in ("false", "true"):
        lines = run(MODEL, source, LINES, *CALM, f"--skip-still={skip}")
        totals.append([(line["in"], line["out"]) for line in lines[-1]["lines"]])
        shares.append(f"{sum(line['inferred'] for line in lines)} of {len(lines)}")
    print(f"{name}: {totals[0]} without, {totals[1]} with; {shares[1]} inferred", flush=True)
    return totals[0] == totals[1] and any(map(any, totals[0]))


def counts(options, folder):
    clips = [path for path in sorted(VIDEOS.glob("*.mp4")) if options.only in path.name]
    same = [compare(path.name, path) for path in clips]
    after_stillness = f"tpad=start_duration={STILLNESS}:start_mode=clone,{NOISE}"
    films = [
        encode(folder / f"still-{path.name}", [path], after_stillness, 10, "fixed-quality")
        for path in clips
        if "1080p" not in path.name
    ]
    if options.only in "small-slow":
        # In a frozen scene, a person a tenth of its height starts to move by half a pixel a frame.
        walk = "trim=end_frame=1,loop=-1:1,fps=10,trim=duration=24,split[yard][copy];"
        walk += "[copy]crop=52:90:636:236,scale=-2:60[person];"
        walk += "[yard][person]overlay=x='335+5*max(t-12,0)':y=230:format=yuv444,"
        walk += f"format=yuv420p,{NOISE}"
        inputs = [VIDEOS / "pedestrians_576p.mp4"]
        films.append(encode(folder / "small-slow.mp4", inputs, walk, 10, "fixed-quality"))
    # In the still 1080p scene, a person passes a gap between two key frames.
    dash = f"{STILL_1080P},trim=duration=12,split[yard][copy];[copy]crop=260:150:830:900[gap];"
    dash += "[1]trim=end_frame=1,crop=52:90:636:236,scale=-2:150[person];"
    dash += "[gap][person]overlay=x='220*(t-8.5)'[walk];"
    dash += f"[yard][walk]overlay=830:900,{NOISE}"
    films += [
        encode(
            folder / f"brief-{name}.mp4", [PHOTO, VIDEOS / "pedestrians_576p.mp4"], dash, 15, name
        )
        for name in ("fixed-quality", "variable-rate")
        if options.only in f"brief-{name}"
    ]
    for path in films:
        with filming("--file", path) as camera:
            same.append(compare(f"{path.name} from a camera", camera.url()))
    return all(same)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the encoded videos here")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("cost", help="processor time for a still 1080p camera")
    command.add_argument("--encoding", choices=ENCODINGS, action="append")
    command.add_argument("--seconds", type=int, default=20)
    command.add_argument("--only-encode", action="store_true")
    command.set_defaults(function=cost)
    command = commands.add_parser("counts", help="line counts with and without")
    command.add_argument("--only", default="", help="a part of the videos' names")
    command.set_defaults(function=counts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if options.function(options, options.folder or Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
