"""Compares tidlinfer with its peers, interleaved on the same models, and prints the ratios."""

import argparse
import json
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import ours
import peers
import report
from report import DEFAULT, HALF, TUNED, US

import models
from models import DATA, HERE, Model

ALL_CORES = os.sched_getaffinity(0)
ONE_CORE = {max(ALL_CORES)}
UNSCALED = ("mobilenet_v2_f32_onnx",)
# For the measures that start a process in each round.
FEW_ROUNDS = 3
PROCESS_SECONDS = 0.15
TURN_SECONDS = 0.025
Loaded = dict[str, list[peers.Infer]]


@dataclass
class Bench:
    build: Path
    rounds: int
    seconds: float
    # From measure to model to engine to its figure in each round.
    figures: report.Figures = field(default_factory=dict)

    def output_of(self, program: str, *arguments) -> str:
        environment = {**os.environ, "GST_PLUGIN_PATH": str(self.build / "gst")}
        command = [self.build / program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        if done.returncode != 0:
            sys.exit(f"{program} failed: {done.stderr}")
        return done.stdout

    def frames_a_second(self, *what) -> float:
        frames = self.build / "bench" / "frames.nv12"
        if not frames.exists():
            frames.parent.mkdir(exist_ok=True)
            clip = DATA / "media" / "video" / "pedestrians_1080p.mp4"
            decode = (
                "! decodebin ! videoconvert ! video/x-raw,format=NV12 ! identity eos-after=25 !"
            )
            pipeline = [
                "filesrc",
                f"location={clip}",
                *decode.split(),
                "filesink",
                f"location={frames}",
            ]
            subprocess.run(["gst-launch-1.0", "-q", *pipeline], check=True)
        return float(self.output_of("tests/bench/bench-frames", frames, PROCESS_SECONDS, *what))

    def interleave(
        self, measure: str, model: Model, engines: dict[str, Callable[[], float]], rounds: int
    ) -> None:
        """A shared machine's speed changes within a second, so the turns are short and many."""
        figures = {name: [] for name in engines}
        self.figures.setdefault(measure, {})[model] = figures
        end = time.monotonic() + self.seconds * len(engines)
        while len(figures[US]) < rounds or time.monotonic() < end:
            for name, run in engines.items():
                if len(os.sched_getaffinity(0)) > 1:
                    time.sleep(0.03)  # A peer's threads spin for a while after its last frame.
                figures[name].append(run())
        means = ", ".join(f"{name} {report.figure(x):.3g}" for name, x in figures.items())
        print(f"{model.name}, {measure}: {means}", file=sys.stderr)

    def time_engines(self, measure: str, model: Model, loaded: Loaded, timer) -> None:
        runs = {name: partial(timer, infers, TURN_SECONDS) for name, infers in loaded.items()}
        self.interleave(measure, model, runs, self.rounds)


def one_core(bench: Bench, model: Model) -> None:
    os.sched_setaffinity(0, ALL_CORES)
    tuned = models.tuned_copy(bench.build, model) if model.is_tuned else None
    os.sched_setaffinity(0, ONE_CORE)
    loaded = {US: ours.load(bench.build, model.path, 1, precision="model")}
    loaded |= peers.load_all(model.path, 1, 1)
    default = peers.openvino_default_precision()
    if model.is_float:
        loaded[HALF] = ours.load(bench.build, model.path, 1, precision="half")
    if model.is_float and "OpenVINO" in loaded and default != "f32":
        loaded["OpenVINO" + DEFAULT] = peers.warmed_up(
            peers.load_openvino(model.path, 1, 1, default)
        )
    if tuned is not None:
        loaded[TUNED] = ours.load(bench.build, tuned, 1)
    bench.time_engines("one-core", model, loaded, peers.median_ms)


def latency(bench: Bench, model: Model) -> None:
    loaded = {US: ours.load(bench.build, model.path, 1, performance_hint="latency")}
    loaded |= peers.load_all(model.path, len(ALL_CORES), 1)
    bench.time_engines("latency", model, loaded, peers.median_ms)


def throughput(bench: Bench, model: Model) -> None:
    loaded = {US: ours.load(bench.build, model.path, len(ALL_CORES))}
    loaded |= peers.load_all(model.path, 1, len(ALL_CORES))
    bench.time_engines("throughput", model, loaded, peers.frames_a_second)


def profile(bench: Bench, model: Model) -> None:
    """The largest share of the time that a step without a kernel takes."""
    arguments = ["--device=cpu.0", "--seconds", PROCESS_SECONDS, "--profile", "--json"]
    steps = json.loads(bench.output_of("tools/tidlinfer", "bench", model.path, *arguments))
    shares = [x["share"] for x in steps["profile"]["nodes"] if x["kernel"].endswith("_reference")]
    bench.figures.setdefault("profile", {})[model] = {US: [max(shares, default=0)]}


def frame_to_results(bench: Bench, model: Model) -> None:
    """A peer is charged only for scaling and inference, not for normalising or decoding."""
    if not model.is_small:
        return
    os.sched_setaffinity(0, ONE_CORE)
    options = [f"--normalize={word}" for word in normalize_word(model)]
    inspected = bench.output_of("tools/tidlinfer", "inspect", model.path, "--json", *options)
    values = json.loads(inspected)["description"]
    width, height = values["input-size"]["value"].split("x")
    letterboxed = values["fit"]["value"].startswith("letterbox")
    caps = f"video/x-raw,format=RGB,width={width},height={height}"
    scaler = [
        "videoconvertscale",
        "n-threads=1",
        "!",
        caps + ",pixel-aspect-ratio=1/1" * letterboxed,
    ]

    def frame_ms(*elements: str) -> float:
        return 1000 / bench.frames_a_second("pipeline", *elements)

    def scale_and_infer(infers: list[peers.Infer]) -> float:
        return frame_ms(*scaler) + peers.median_ms(infers, PROCESS_SECONDS)

    runs = {US: lambda: frame_ms(*element(model))}
    for name, infers in peers.load_all(model.path, 1, 1).items():
        runs[name] = partial(scale_and_infer, infers)
    bench.interleave("frame", model, runs, FEW_ROUNDS)


def normalize_word(model: Model) -> list[str]:
    """The word for `normalize`, if the model's file does not show its scaling."""
    return ["imagenet"] if model.name in UNSCALED else []


def element(model: Model) -> list[str]:
    return [
        "tidlinfer",
        f"model={model.path}",
        *(f"normalize={word}" for word in normalize_word(model)),
    ]


def pipeline(bench: Bench, model: Model) -> None:
    if not model.is_small:
        return
    runs = {
        US: lambda: bench.frames_a_second("pipeline", *element(model)),
        "pool alone": lambda: bench.frames_a_second("pool", model.path, *normalize_word(model)),
    }
    bench.interleave("pipeline", model, runs, FEW_ROUNDS)


def start_up(bench: Bench, model: Model) -> None:
    """Each in a new process, less what that process holds before it opens the model."""
    if model.path.suffix != ".onnx":
        return
    os.sched_setaffinity(0, ONE_CORE)

    programs = {
        US: [bench.build / "tests/bench/bench-start", model.path],
        "ONNX Runtime": [sys.executable, HERE / "peers.py", model.path],
    }
    memory = {name: [] for name in programs}
    bench.figures.setdefault("memory", {})[model] = memory

    def load_ms(name: str) -> float:
        ms, kib = map(float, subprocess.check_output(programs[name]).split())
        memory[name].append(kib)
        return ms

    bench.interleave("load", model, {name: partial(load_ms, name) for name in programs}, FEW_ROUNDS)


MEASURES = {
    "one-core": one_core,
    "throughput": throughput,
    "latency": latency,
    "frame": frame_to_results,
    "pipeline": pipeline,
    "start-up": start_up,
    "profile": profile,
}


def measure_all(bench: Bench, name: str, chosen: list[Model]) -> report.Figures:
    for model in chosen:
        MEASURES[name](bench, model)
    return bench.figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="part of a model's name")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", action="append", choices=MEASURES)
    parser.add_argument("--rounds", type=int, default=7, help="the fewest")
    parser.add_argument("--seconds", type=float, default=0.7, help="the least for each engine")
    parser.add_argument("--docs", action="store_true", help="rewrite the docs' tables and chart")
    args = parser.parse_args()
    if args.docs and (args.models or args.only):
        parser.error("the docs show a whole run")

    bench = Bench(args.build.resolve(), args.rounds, args.seconds)
    known = models.exported_models(bench.build / "bench" / "models") + models.small_models()
    chosen = [model for model in known if any(part in model.name for part in args.models or [""])]
    if not chosen:
        parser.error("no model has such a name")
    for name in (name for name in MEASURES if name in (args.only or MEASURES)):
        # A process each, since OpenVINO keeps to the cores that it found at its first use.
        with ProcessPoolExecutor(1) as process:
            bench.figures = process.submit(measure_all, bench, name, chosen).result()

    devices = json.loads(bench.output_of("tools/tidlinfer", "devices", "--json"))
    machine = f"{len(ALL_CORES)} cores of {devices[0]['devices'][0]['description']}"
    caption = (
        f"Measured on {machine}, against {peers.versions()}. "
        f"OpenVINO's default precision is {peers.openvino_default_precision()} there."
    )
    text = report.tables(bench.figures, textwrap.fill(caption, 100))
    print(text)
    if args.docs:
        report.write_docs(HERE.parents[1] / "docs", text, bench.figures, machine)


if __name__ == "__main__":
    main()
