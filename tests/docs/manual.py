"""The manual's pages, and the fenced blocks in them."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}

_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}.md:{self.line}"

    def commands(self):
        """Of a shell block, without their comments."""
        lines = self.text.replace("\\\n", "").splitlines()
        return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]


def blocks(page):
    text = PAGES[page].read_text()
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, found[2], textwrap.dedent(found[3]))
        for found in _FENCE.finditer(text)
    ]


def all_blocks(*languages):
    return [block for page in PAGES for block in blocks(page) if not languages or block.language in languages]


def code_spans(page):
    """What stands between backticks in the prose and the tables."""
    prose = _FENCE.sub("", PAGES[page].read_text())
    return [" ".join(span.replace("\\|", "|").split()) for span in re.findall(r"`([^`]+)`", prose)]


def guides(share):
    """A third of the pages that have something to run. xdist spreads tests by their file."""
    return list(dict.fromkeys(block.page for block in all_blocks("sh", "python", "sql")))[share::3]
