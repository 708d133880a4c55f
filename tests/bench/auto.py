#!/usr/bin/env python3
"""Compares `auto` with `cpu` beside a bad GPU, which is the emulated driver on PoCL.

The two run as processes that take short turns, each stopped with its children during the other's,
so that the machine's drift is the same for both. The rates count from each one's start, and the
GPU is looked for at once, so they have all that it costs to join.
"""

import argparse
import os
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# A pool's clock does not count a stop that is this long.
TURN = 0.4
SHORT_FRAMES, SHORT_RUNS = 30, 15
# Each has the driver's habits, and the cache that it fills before it is measured, if any.
CASES = {
    "one kernel wrong": ("wrong=conv1x1_2", "wrong"),
    "sleeps a minute to compile": ("build-sleep=60000", None),
    "burns a minute to compile": ("build-burn=60000", None),
    "spins 0.1 ms for each launch": ("launch-burn=100", "right"),
    "sleeps 3 ms for each launch": ("launch-sleep=3000", "right"),
}


def send(process, number):
    os.kill(process.pid, number)
    for children in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                os.killpg(int(child), number)


def take_turns(commands, environment, seconds):
    """Returns each one's frames a second, wrong frames and devices."""
    processes, times = [None] * len(commands), [0.0] * len(commands)
    try:
        for _ in range(round(seconds / TURN)):
            for i, command in enumerate(commands):
                start = time.monotonic()
                if processes[i] is None:
                    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                    processes[i] = subprocess.Popen(command, env=environment, **pipes)
                send(processes[i], signal.SIGCONT)
                time.sleep(TURN)
                send(processes[i], signal.SIGSTOP)
                times[i] += time.monotonic() - start
    finally:
        for process in filter(None, processes):
            process.stdin.close()
            send(process, signal.SIGCONT)
    figures = []
    for process, taken in zip(processes, times, strict=True):
        frames, wrong, *devices = process.stdout.read().split()
        process.wait()
        figures.append((int(frames) / taken, int(wrong), " ".join(devices)))
    return figures


def time_to_exit(command, environment):
    """Returns the milliseconds of the clock and of the processor."""
    start = time.monotonic()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return 1e3 * (time.monotonic() - start), 1e3 * (usage.ru_utime + usage.ru_stime)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = ROOT.parent / "shared/data/models/mobilenet_v2_f32_onnx/model.onnx"
    parser.add_argument("model", nargs="?", default=str(default), help="a float32 model")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seconds", type=float, default=10, help="for each side of each case")
    parser.add_argument("--only", default="", help="a word of the cases to run")
    arguments = parser.parse_args()
    build, model = arguments.build.resolve(), arguments.model
    bench = [str(build / "tests/bench/bench-auto"), model]

    def with_gpu(habits):
        driver = str(build / "tests/opencl/libfaulty-icd.so")
        pocl = {"POCL_WORK_GROUP_SPECIALIZATION": "0"}
        return {**os.environ, **pocl, "OCL_ICD_VENDORS": driver, "ICD_HABITS": "gpu " + habits}

    with tempfile.TemporaryDirectory() as folder:
        for name, (habits, cache) in CASES.items():
            if arguments.only not in name:
                continue
            options = f"opencl-kernels=vector,join-after=0,opencl-cache={folder}/{cache}"
            if cache:
                inspect = [build / "tools/tidlinfer", "inspect", model, "--device-options", options]
                environment = {**with_gpu(habits), "TIDLINFER_PREPARE": ""}
                subprocess.run(inspect, env=environment, capture_output=True, check=True)
            commands = [[*bench, device, options] for device in ("cpu", "auto")]
            (alone, _, _), (rate, wrong, gpu) = take_turns(
                commands, with_gpu(habits), arguments.seconds
            )
            print(
                f"{name}: {rate / alone:.1%} of cpu's {alone:.0f} frames a second, "
                f"{wrong} wrong; {gpu}",
                flush=True,
            )

        runs = {"cpu": [], "auto": []}
        for _ in range(SHORT_RUNS):
            for device, times in runs.items():
                command = [*bench, device, f"opencl-cache={folder}/short", str(SHORT_FRAMES)]
                times.append(time_to_exit(command, with_gpu("build-burn=60000")))
        for device, times in runs.items():
            wall, processor = map(statistics.median, zip(*times, strict=True))
            print(
                f"{SHORT_FRAMES} frames with {device}, from start to exit: {wall:.0f} ms, "
                f"and {processor:.0f} ms of processor time"
            )


if __name__ == "__main__":
    main()
