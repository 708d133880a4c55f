#!/usr/bin/python3
"""Compares the OpenCL back end with the cpu back end, on the cores that this process may use."""

import argparse
import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def rate(arguments: argparse.Namespace, model: Path, device: str) -> float:
    # PoCL counts all of the machine's cores, whatever the affinity.
    cores = {"POCL_MAX_PTHREAD_COUNT": str(len(os.sched_getaffinity(0)))}
    command = [arguments.build / "tools/tidlinfer", "bench", model, "--json", "--device", device]
    command += ["--seconds", str(arguments.seconds)]
    return float(json.loads(subprocess.check_output(command, env=cores | os.environ))["fps"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--device", default="opencl")
    parser.add_argument("--build", default=ROOT / "build", type=Path)
    parser.add_argument("--seconds", default=2.0, type=float)
    parser.add_argument("--rounds", default=3, type=int, help="the best of each side counts")
    arguments = parser.parse_args()
    print(f"| Model | `{arguments.device}`, frames/s | `cpu`, frames/s | Ratio |")
    print("| --- | --- | --- | --- |")
    for model in arguments.models:
        rounds = [
            (rate(arguments, model, arguments.device), rate(arguments, model, "cpu"))
            for _ in range(arguments.rounds)
        ]
        ours, host = (max(rates) for rates in zip(*rounds, strict=True))
        print(f"| {model.parent.name}/{model.name} | {ours:.0f} | {host:.0f} | {ours / host:.2f} |")


if __name__ == "__main__":
    main()
