"""Checks the inner loops of the NEON matrix kernels in a build, and prints TAP.

Usage: loops.py aarch64|arm LIBRARY...

No loop may spill a register. The loop of each full tile must reach 80% of the multiply-add rate of
llvm-mca's Cortex-A72, which is a static estimate: every load hits the cache. On ARMv7 that is asked
of the tile of two vectors; the others, which take up a layer's odd vector, only give their figures.
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict

LEAST_SHARE = 0.8
ITERATIONS = 200
TRIPLES = {"aarch64": "aarch64-linux-gnu", "arm": "thumbv7a-linux-gnueabihf"}
MULTIPLY_ADD = re.compile(r"(fmla|smlal2?|sdot|vmla\.f32|vmlal\.s16)\s.*\]$|usmmla\s")
BRANCH = re.compile(r"(b|b\.?(eq|ne|[gl][te]|hi|l[os]|hs|mi|pl)|[ct]bn?z)(\.w)?\s.*?0x([0-9a-f]+)")
SPILL = re.compile(r"v?(st|push|pop)|.*\b(sp|x29)\b")


def llvm(tool, *arguments, text=None):
    program = shutil.which(f"llvm-{tool}-14") or f"llvm-{tool}"
    done = subprocess.run(
        [program, *arguments], input=text, capture_output=True, text=True, check=False
    )
    # llvm-mca drops a line that it cannot read, and still succeeds.
    if done.returncode != 0 or "error" in done.stderr:
        sys.exit(f"{program} failed:\n{done.stderr}")
    return done.stdout


def read_kernels(triple, libraries):
    """Maps each matrix kernel's name to its instructions, by address."""
    kernels = defaultdict(dict)
    file = function = ""
    features = "--mattr=+neon,+dotprod,+fullfp16,+i8mm"
    options = ["-d", "--no-show-raw-insn", f"--triple={triple}", features]
    for line in llvm("objdump", *options, *libraries).splitlines():
        if found := re.search(r"(?:arm|portable)_(\w+)\.c\.o\)?:\s+file format", line):
            file = found[1]
        elif found := re.match(r"[0-9a-f]+ <([^$].*)>:", line):
            function = found[1]
        elif function.startswith("gemm_") and (found := re.match(r"\s+([0-9a-f]+):\s+(.*)", line)):
            instruction = re.split(r"//|@", found[2])[0].strip()
            kernels[f"{file}/{function}"][int(found[1], 16)] = instruction
    return kernels


def multiply_adds(loop):
    return [line for line in loop if MULTIPLY_ADD.match(line)]


def inner_loops(code):
    """The loops that multiply by lanes and have no other branch, each without its own."""
    for end, instruction in code.items():
        if branch := BRANCH.match(instruction):
            body = [line for at, line in code.items() if int(branch[4], 16) <= at < end]
            if multiply_adds(body) and not any(map(BRANCH.match, body)):
                yield body


def simulate(triple, lines, figure):
    options = [f"-mtriple={triple}", "-mcpu=cortex-a72", f"-iterations={ITERATIONS}"]
    report = llvm("mca", *options, text="\n".join(lines) + "\n")
    return float(re.search(rf"{figure}:\s+([0-9.]+)", report)[1])


def rate(triple, loop):
    """The loop's multiply-adds in a cycle, and the most that the core's multipliers can do."""
    products = multiply_adds(loop)
    branch = "b.ne ." if triple.startswith("aarch64") else "bne ."
    cycles = simulate(triple, [*loop, branch], "Total Cycles") / ITERATIONS
    least_cycles = simulate(triple, products, "Block RThroughput")
    return 4 * len(products) / cycles, 4 * len(products) / least_cycles


def spills(loop):
    return [line for line in loop if SPILL.match(line)]


def check_kernel(triple, name, code):
    loops = list(inner_loops(code))
    spilled = [line for loop in loops for line in spills(loop)]
    yield bool(loops) and not spilled, f"{name}: {len(loops)} loops, {len(spilled)} spills"
    # The Cortex-A72 has no dot product, and no float16.
    if loops and not re.search("neondot|fp16|i8mm", name):
        reached, peak = rate(triple, max(loops, key=lambda loop: len(multiply_adds(loop))))
        figures = f"{reached:.2f} of {peak:.2f} multiply-adds a cycle, {reached / peak:.0%}"
        if triple == TRIPLES["aarch64"] or name.endswith("gemm_2"):
            yield reached >= LEAST_SHARE * peak, f"{name}: {figures}"
        else:
            print(f"# {name}: {figures}")


def check_the_checks(triple, code):
    """Spoils a real loop in two ways."""
    loop = max(inner_loops(code), key=len)
    reached, peak = rate(triple, multiply_adds(loop)[:1] * len(loop))
    yield reached < LEAST_SHARE * peak, "a loop with a single sum is too slow"
    reload = "ldr q0, [sp, #16]" if triple.startswith("aarch64") else "vldr d0, [sp, #16]"
    yield spills([*loop, reload]) == [*spills(loop), reload], "a load from the stack is a spill"


def main():
    family, *libraries = sys.argv[1:]
    triple = TRIPLES[family]
    kernels = read_kernels(triple, libraries)
    sets = ["float_neon", "integer_neon", *(["integer_neondot"] if family == "aarch64" else [])]
    # An older compiler lacks this one.
    sets += ["integer_neoni8mm"] if any("neoni8mm" in path for path in libraries) else []
    widths = range(1, 5 if family == "aarch64" else 4)
    results = [
        result
        for name in (f"{kernel_set}/gemm_{width}" for kernel_set in sets for width in widths)
        for result in check_kernel(triple, name, kernels[name])
    ]
    for name in (name for name in kernels if name.startswith("half_neonfp16/")):
        results += check_kernel(triple, name, kernels[name])
    results += check_the_checks(triple, kernels["float_neon/gemm_2"])
    print(f"1..{len(results)}")
    for number, (passed, text) in enumerate(results, 1):
        print("ok" if passed else "not ok", number, text)
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
