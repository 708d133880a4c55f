"""Prints how many test cases passed, failed and were skipped, from Meson's testlog.json."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

TAP_CASE = re.compile(r"^(not )?ok\b(.*)$", re.MULTILINE)
TAP_DIRECTIVE = re.compile(r"(?<!\\)#\s*(SKIP|TODO)", re.IGNORECASE)


def count_cases(result: str, output: str) -> Counter[str]:
    """Counts the cases of one test program. One that does not speak TAP is a single case."""
    counts: Counter[str] = Counter()
    for failed, description in TAP_CASE.findall(output):
        if TAP_DIRECTIVE.search(description):
            counts["skipped"] += 1
        else:
            counts["failed" if failed else "passed"] += 1

    outcome = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}.get(result, "failed")
    # A program that crashed or timed out has no line for the case that it was in.
    if not counts or (outcome == "failed" and not counts["failed"]):
        counts[outcome] += 1
    return counts


def main() -> None:
    total: Counter[str] = Counter()
    for line in Path(sys.argv[1]).read_text(encoding="utf-8", errors="replace").split("\n"):
        if line:
            program = json.loads(line)
            total += count_cases(program["result"], program.get("stdout") or "")
    print(total["passed"], total["failed"], total["skipped"])


if __name__ == "__main__":
    main()
