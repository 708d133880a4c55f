#!/usr/bin/python3
"""Compiles models' tiled kernels for GPUs that the machine need not have.

It lists each kernel's registers, local memory and spills, and fails if one lacks registers or
does not compile.

Intel's GPUs need `ocloc`; NVIDIA's need clang, the libclc of its release, and `ptxas`.
Any OpenCL driver must be installed too, since `tidlinfer inspect` wants a device.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBCLC = "/usr/lib/clc/nvptx64--nvidiacl.bc"
OPTIONS = ["-cl-std=CL1.2", "-w", "-cl-denorms-are-zero"]
# Older releases of ocloc have the instruction, but not the extension that names it.
INTEL_DOTS = """int __builtin_IB_dp4a_ss(int, int, int) __attribute__((const));
#define dot_acc_sat_4x8packed_ss_int(a, b, sum) __builtin_IB_dp4a_ss(sum, a, b)
"""
# libclc has no functions of float16. clang contracts the sum into an fma. An overload of vload()
# would hide clang's own, so those are defined by their mangled names.
NVIDIA_HALVES = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define fma(a, b, c) ((a) * (b) + (c))
#define convert_float(x) ((float)(x))
#define convert_half(x) ((half)(x))
""" + "".join(
    f"""#define convert_float{n}(x) __builtin_convertvector(x, float{n})
#define convert_half{n}(x) __builtin_convertvector(x, half{n})
typedef half{n} unaligned{n} __attribute__((aligned(2)));
half{n} load{n}(size_t i, const global half *p) __asm__("_Z6vload{n}mPU3AS1KDh");
half{n} load{n}(size_t i, const global half *p) {{ return ((const global unaligned{n} *)p)[i]; }}
void store{n}(half{n} x, size_t i, global half *p) __asm__("_Z7vstore{n}Dv{n}_DhmPU3AS1Dh");
void store{n}(half{n} x, size_t i, global half *p) {{ ((global unaligned{n} *)p)[i] = x; }}
"""
    for n in (2, 4, 8)
)
FORMS = {
    "plain": ("none", "auto"),
    "stored": ("none", "half"),
    "half": ("fp16", "half"),
    "dot": ("dot", "auto"),
}


@dataclass
class Usage:
    registers: str
    local_bytes: int
    spilled_bytes: int  # With arrays that did not stay in registers.
    multiply_adds: float  # Their share of the instructions in the loop that has most.
    # It had registers left, and spilled so that a unit holds one more work-group.
    by_choice: bool = False


def run(command: list[str], folder: Path, variables: dict[str, str] | None = None) -> str:
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | (variables or {}), stderr=subprocess.STDOUT, text=True
    )


def number(pattern: str, text: str) -> int:
    return sum(int(found) for found in re.findall(pattern, text))


def loop_share(assembly: str, jump: str, multiply_add: str) -> float:
    lines = [line.strip() for line in re.sub(r"//.*", "", assembly).splitlines() if line.strip()]
    labels = {line[:-1]: i for i, line in enumerate(lines) if line.endswith(":")}
    best = (0, 0.0)
    for end, line in enumerate(lines):
        if (found := re.search(jump, line)) and (start := labels.get(found[1], end)) < end:
            loop = [text for text in lines[start : end + 1] if not text.endswith(":")]
            products = sum(bool(re.search(multiply_add, text)) for text in loop)
            best = max(best, (products, products / len(loop)))
    return best[1]


def for_intel(folder: Path, target: str) -> Usage:
    (folder / "kernel.cl").write_text(INTEL_DOTS + (folder / "kernel.cl").read_text())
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
    source = (folder / "kernel.cl").read_text()
    if "cl_khr_fp16" in source:
        (folder / "kernel.cl").write_text(NVIDIA_HALVES + source)
    command = [clang, "-x", "cl", "-target", "nvptx64--nvidiacl", "-march=sm_75", "-O3", *OPTIONS]
    for option in (
        "-cl-ext=+cl_khr_fp16",
        "-finclude-default-header",
        "-mlink-builtin-bitcode",
        LIBCLC,
    ):
        command += ["-Xclang", option]
    run([*command, "-S", "kernel.cl", "-o", "kernel.ptx"], folder)
    # clang 15 does not pass on the size of the work-group, which bounds the registers.
    size = number(r"reqd_work_group_size\((\d+)", (folder / "kernel.cl").read_text())
    command = ["ptxas", "-v", f"-arch={target}", "kernel.ptx"] + [f"-maxntid={size}"] * (size > 0)
    report = run(command, folder)
    stack = r"(\d+) bytes stack frame"
    spills = number(stack, report) > 0
    return Usage(
        str(number(r"Used (\d+) registers", report)),
        number(r"(\d+) bytes smem", report),
        number(stack, report),
        loop_share((folder / "kernel.ptx").read_text(), r"\bbra\S*\s+(\S+);", r"^fma\."),
        spills and number(stack, run([*command, "-minnctapersm=1"], folder)) == 0,
    )


def kernels_of(
    arguments: argparse.Namespace, model: Path, form: str, target: str
) -> Iterator[tuple[str, str]]:
    """Each kernel's name and source, with what the program has before its first kernel."""
    features, precision = FORMS[form]
    features += "+registers" if target.startswith("sm_") else ""
    for tile in arguments.tiles:
        settings = f"opencl-kernels=tiled,opencl-features={features},opencl-tile={tile}"
        command = [arguments.build / "tools/tidlinfer", "inspect", model, "--device", "opencl"]
        command += ["--device-options", settings, "--precision", precision]
        command += ["--batch-size", arguments.batch_size, "--dump", arguments.stage]
        preamble, *kernels = re.split(
            r"(?m)^(?=kernel )", subprocess.check_output(command, text=True)
        )
        for kernel in kernels:
            yield re.findall(r"void (\w+)", kernel)[0], preamble + kernel


def check(arguments: argparse.Namespace, name: str, source: str, target: str) -> bool:
    # Neither libclc nor Skylake has dot products.
    if target.startswith(("sm_", "skl")) and "4x8packed" in source:
        return True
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
    fails = usage.spilled_bytes > 0 and not usage.by_choice
    remark = "  SPILLS" if fails else "  for occupancy" if usage.by_choice else ""
    print(
        f"{name:56} {target:8} {usage.registers:>9} {usage.local_bytes:6} {usage.spilled_bytes:7}"
        f" {usage.multiply_adds:13.0%}{remark}",
        flush=True,
    )
    return not fails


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
    seen: set[tuple[str, str]] = set()
    kinds: Counter[tuple[str, str, str]] = Counter()
    failures = 0
    for model, form, target in product(arguments.models, arguments.forms, arguments.targets):
        for name, source in kernels_of(arguments, model, form, target):
            text, kind = source.rpartition(name)[2], (target, form, name.rpartition("_")[0])
            enough = 0 < arguments.most <= kinds[kind]
            if (target, text) in seen or enough or not re.search(arguments.match, name):
                continue
            seen.add((target, text))
            kinds[kind] += 1
            failures += not check(arguments, name, source, target)
    print(f"{len(seen)} compiled, {failures} failures")
    return int(failures > 0 or not seen)


if __name__ == "__main__":
    sys.exit(main())
