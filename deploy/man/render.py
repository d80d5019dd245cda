#!/usr/bin/env python3
"""Prints a man page, made of an outline, a page of docs/, and a program's --help.

It knows the Markdown that docs/ uses. General converters keep a table as a table, and ours have
paragraphs in their cells, which no terminal is wide enough for. Here each row becomes an entry.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from string import Template

BLOCK = re.compile(r"^```.*?^```$|(?:^[^\n]+\n?)+", re.MULTILINE | re.DOTALL)
ITEM = re.compile(r"^(-|\d+\.) ", re.MULTILINE)
LINK = re.compile(r"\[([^]]+)\]\(([^)#]*)[^)]*\)")
FONTS = re.compile(r"`([^`]+)`|\*\*(.+?)\*\*|\*(\w.*?)\*")
# roff would take these for its own syntax, or print lookalikes that a shell does not accept.
LITERALS = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "^": r"\(ha"}
# No hyphens inside names, and no stretched spaces. The macros restore both from HY and AD.
RAGGED = (".nr HY 0", ".nh", ".ds AD l", ".ad l")


def escape(text: str) -> str:
    return "".join(LITERALS.get(c, c) if c.isascii() else rf"\[u{ord(c):04X}]" for c in text)


def line(roff: str) -> str:
    """Text that cannot be taken for a request."""
    return rf"\&{roff}" if roff.startswith(".") else roff


def cite(link: re.Match[str]) -> str:
    """A link's text, with the name of the other page that it leads to, if any."""
    text, target = link.groups()
    return f"{text} ({target})" if target.endswith(".md") else text


def prose(markdown: str) -> str:
    plain, *spans = FONTS.split(LINK.sub(cite, " ".join(markdown.split())))
    roff = escape(plain)
    while spans:
        code, strong, emphasis, plain, *spans = spans
        font = "I" if emphasis else "B"
        span = code or (strong or emphasis).replace("`", "")
        roff += rf"\f{font}{escape(span)}\fR{escape(plain)}"
    return line(roff)


def cells(row: str) -> list[str]:
    return [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]]


def table(block: str) -> Iterator[str]:
    (_, *headings), _, *rows = map(cells, block.splitlines())
    for tag, *row in rows:
        yield from (".TP", prose(tag))
        for heading, cell in zip(headings, row, strict=True):
            if cell:
                yield from (prose(f"*{heading}:* {cell}" if heading else cell), ".br")


def items(block: str) -> Iterator[str]:
    _, *parts = ITEM.split(block)
    for mark, text in zip(parts[::2], parts[1::2], strict=True):
        yield from (r".IP \(bu 3" if mark == "-" else f".IP {mark} 3", prose(text))


def render(block: str) -> Iterator[str]:
    if block.startswith("```"):
        yield from (".PP", ".EX", *(line(escape(text)) for text in block.splitlines()[1:-1]), ".EE")
    elif block.startswith("## "):
        yield f".SH {prose(block[3:].replace('`', '').upper())}"
    elif block.startswith("### "):
        yield f".SS {prose(block[4:])}"
    elif block.startswith("|"):
        yield from table(block)
    elif ITEM.match(block):
        yield from items(block)
    elif not block.startswith("# "):
        yield from (".PP", prose(block))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outline", type=Path, help="NAME.SECTION.md, with $fields to fill in")
    parser.add_argument("pages", type=Path, nargs="+")
    parser.add_argument("--program")
    for field in ("--version", "--confdir", "--docdir"):
        parser.add_argument(field, required=True)
    options = parser.parse_args()

    first, *more = (page.read_text(encoding="utf-8") for page in options.pages)
    # A further page's title becomes that of a section.
    fields = vars(options) | {"page": "\n#".join([first, *more])}
    if options.program:
        usage = subprocess.check_output([options.program, "--help"], encoding="utf-8")
        fields["help"] = f"```\n{usage}```"
    markdown = Template(options.outline.read_text(encoding="utf-8")).substitute(fields)

    name, section = options.outline.stem.upper().rsplit(".", 1)
    made = time.gmtime(float(os.environ.get("SOURCE_DATE_EPOCH", time.time())))
    title = f'.TH {name} {section} {time.strftime("%F", made)} "knnd {options.version}"'
    body = (roff for block in BLOCK.findall(markdown) for roff in render(block))
    sys.stdout.writelines(f"{roff}\n" for roff in (title, *RAGGED, *body))


if __name__ == "__main__":
    main()
