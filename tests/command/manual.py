"""Finds the pipelines and `tidlinfer` commands that the README and the manual show."""

import re
from dataclasses import dataclass

from harness import SOURCE_ROOT

PAGES = [SOURCE_ROOT / "README.md", *sorted((SOURCE_ROOT / "docs").glob("*.md"))]
OTHER_LANGUAGES = {"c", "python", "json", "ini"}
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
# A line, with those that a backslash joins to it.
LINE = re.compile(r"(?:.*\\\n)*.+")
SHOWN = re.compile(r"gst-(launch|inspect)-1\.0 |\btidlinfer +(?:[a-z]+|--\w+)(?: |$)")


@dataclass
class Example:
    page: str
    line: int
    command: str
    exports: list  # The `export` lines before it in its block.
    text: str  # The whole page.

    def __str__(self):
        return f"{self.page}:{self.line}"


def read_examples(page):
    text = page.read_text()
    for block in BLOCK.finditer(text):
        exports = []
        for found in LINE.finditer(block[2]) if block[1] not in OTHER_LANGUAGES else []:
            command = re.sub(r"\s*\\\n\s*", " ", found[0]).strip().removeprefix("$ ")
            command = re.sub(r"(^|\s+)# .*", "", command)
            if command.startswith("export "):
                exports.append(command)
            elif SHOWN.search(command):
                line = text.count("\n", 0, block.start(2) + found.start()) + 1
                yield Example(page.name, line, command, exports[:], text)


def key_file(example):
    """The page's first block that has a [general] group."""
    return next(body for _, body in BLOCK.findall(example.text) if "[general]" in body)


EXAMPLES = [example for page in PAGES for example in read_examples(page)]
