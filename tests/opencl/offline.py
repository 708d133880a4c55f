#!/usr/bin/python3
"""Compiles models' tiled kernels for GPUs that the machine need not have.

It lists each kernel's registers, local memory and spills, and fails if one spills or does not
compile. Intel's GPUs need `ocloc`; NVIDIA's need clang, the libclc of its release, and `ptxas`.
Any OpenCL driver must be installed too, since `tidlinfer inspect` wants a device.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBCLC = "/usr/lib/clc/nvptx64--nvidiacl.bc"
OPTIONS = ["-cl-std=CL1.2", "-w", "-cl-denorms-are-zero"]
FORMS = {
    "plain": ("none", "auto"),
    "half": ("fp16", "half"),
    "dot": ("dot", "auto"),
}


@dataclass
class Usage:
    registers: str
    local_bytes: int
    spilled_bytes: int  # With arrays that did not stay in registers.
    multiply_adds: float  # Their share of the instructions in the loop that has most.


def run(command: list[str], folder: Path, variables: dict[str, str] | None = None) -> str:
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | (variables or {}), stderr=subprocess.STDOUT, text=True
    )


def number(pattern: str, text: str) -> int:
    return sum(int(found) for found in re.findall(pattern, text))


def loop_share(assembly: str, jump: str, product: str) -> float:
    lines = [line.strip() for line in re.sub(r"//.*", "", assembly).splitlines() if line.strip()]
    labels = {line[:-1]: i for i, line in enumerate(lines) if line.endswith(":")}
    best = (0, 0.0)
    for end, line in enumerate(lines):
        if (found := re.search(jump, line)) and (start := labels.get(found[1], end)) < end:
            loop = [text for text in lines[start : end + 1] if not text.endswith(":")]
            products = sum(bool(re.search(product, text)) for text in loop)
            best = max(best, (products, products / len(loop)))
    return best[1]


def for_intel(folder: Path, target: str) -> Usage:
    run(
        [
            "ocloc",
            "compile",
            "-file",
            "kernel.cl",
            "-device",
            target,
            "-options",
            " ".join(OPTIONS),
        ],
        folder,
        {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(folder)},
    )
    # The compiler may try several widths, and again after a spill. The last report is what it kept.
    report = max(folder.glob("*.cos"), key=lambda path: path.stat().st_mtime_ns)
    tokens, assembly = report.read_text(), report.with_suffix(".asm").read_text()
    return Usage(
        f"SIMD{number(r'LargestCompiledSIMDSize = ([0-9]+)', tokens)}",
        number(r"TotalInlineLocalMemorySize = (\d+)", tokens),
        number(r"PerThread(?:PrivateMemorySize|ScratchSpace) ?= (\d+)", tokens)
        or number(r"//\.spill size (\d+)", assembly),
        loop_share(assembly, r"\b(?:while|jmpi|goto\.b)\b.*\s(\w+)$", r"\b(mad|dp4a) .*:h?f|dp4a"),
    )


def for_nvidia(folder: Path, target: str, clang: str) -> Usage:
    command = [clang, "-x", "cl", "-target", "nvptx64--nvidiacl", "-march=sm_75", "-O3", *OPTIONS]
    for option in ("-finclude-default-header", "-mlink-builtin-bitcode", LIBCLC):
        command += ["-Xclang", option]
    run([*command, "-S", "kernel.cl", "-o", "kernel.ptx"], folder)
    # clang 15 does not pass on the size of the work-group, which bounds the registers.
    size = number(r"reqd_work_group_size\((\d+)", (folder / "kernel.cl").read_text())
    report = run(["ptxas", "-v", f"-arch={target}", f"-maxntid={size}", "kernel.ptx"], folder)
    return Usage(
        str(number(r"Used (\d+) registers", report)),
        number(r"(\d+) bytes smem", report),
        number(r"(\d+) bytes stack frame", report),
        loop_share((folder / "kernel.ptx").read_text(), r"\bbra\S*\s+(\S+);", r"^fma\."),
    )


def kernels_of(arguments: argparse.Namespace, model: Path, form: str) -> Iterator[tuple[str, str]]:
    """Each kernel's name and source, with all that the program has before it but other kernels."""
    features, precision = FORMS[form]
    for tile in arguments.tiles:
        settings = f"opencl-kernels=tiled,opencl-features={features},opencl-tile={tile}"
        command = [arguments.build / "tools/tidlinfer", "inspect", model, "--device", "opencl"]
        command += ["--device-options", settings, "--precision", precision]
        command += ["--batch-size", arguments.batch_size, "--dump", arguments.stage]
        preamble = ""
        for part in re.split(
            r"(?ms)^(kernel .*?^}\n)(?:\n|\Z)", subprocess.check_output(command).decode()
        ):
            if found := re.match(r"kernel .*\nvoid (\w+)", part):
                yield found[1], preamble + part
            else:
                preamble += part


def check(arguments: argparse.Namespace, name: str, source: str, target: str) -> bool:
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        (folder / "kernel.cl").write_text(source)
        try:
            usage = (
                for_nvidia(folder, target, arguments.clang)
                if target.startswith("sm_")
                else for_intel(folder, target)
            )
        except subprocess.CalledProcessError as error:
            print(f"{name:56} {target:8} FAILED\n{error.output}", flush=True)
            return False
    print(
        f"{name:56} {target:8} {usage.registers:>9} {usage.local_bytes:6} {usage.spilled_bytes:7}"
        f" {usage.multiply_adds:13.0%}{'  SPILLS' if usage.spilled_bytes else ''}",
        flush=True,
    )
    return usage.spilled_bytes == 0


def words(text: str) -> list[str]:
    return text.split(",")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--targets", default="skl,tgllp,dg2-g10,sm_86", type=words)
    parser.add_argument("--forms", default=",".join(FORMS), type=words)
    parser.add_argument("--match", default="", help="a pattern in the kernels' names")
    parser.add_argument("--most", default=0, type=int, help="kernels for each kind and tile")
    parser.add_argument("--tiles", default="auto", type=words, help="values of opencl-tile")
    parser.add_argument("--stage", default="variants", choices=["variants", "kernels"])
    parser.add_argument("--batch-size", default="0")
    parser.add_argument("--clang", default="clang-15")
    parser.add_argument("--build", default=ROOT / "build", type=Path)
    arguments = parser.parse_args()

    print(f"{'Kernel':56} {'Target':8} Registers  Local Spilled Multiply-adds")
    seen: set[str] = set()
    kinds: list[tuple[str, str]] = []
    failures = 0
    for model in arguments.models:
        for form in arguments.forms:
            for name, source in kernels_of(arguments, model, form):
                body, kind = source.rpartition(name)[2], (form, name.rpartition("_")[0])
                enough = 0 < arguments.most <= kinds.count(kind)
                if body in seen or enough or not re.search(arguments.match, name):
                    continue
                seen.add(body)
                kinds.append(kind)
                failures += sum(
                    not check(arguments, name, source, target) for target in arguments.targets
                )
    print(f"{len(seen)} kernels, {failures} failures")
    return int(failures > 0 or not seen)


if __name__ == "__main__":
    sys.exit(main())
