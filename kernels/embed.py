#!/usr/bin/env python3
"""embed.py OUTPUT.c KERNEL.cl...

Writes each kernel, with its headers inlined, as the C array kernel_NAME.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'#include "(.+)"')


def expand(path: Path) -> Iterator[str]:
    """The file's lines, marked so that a compiler's messages name the right place."""
    yield f'#line 1 "{path.name}"'
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if included := INCLUDE.match(line):
            yield from expand(TOP / included[1])
            yield f'#line {number + 1} "{path.name}"'
        else:
            yield line


def main() -> None:
    output, *kernels = map(Path, sys.argv[1:])
    text = '#include "kernels/sources.h"\n'
    for kernel in kernels:
        source = "\n".join(expand(kernel)).encode("ascii") + b"\n\0"
        text += f"const char kernel_{kernel.stem}[] = {{{','.join(map(str, source))}}};\n"
    output.write_text(text, encoding="ascii")


if __name__ == "__main__":
    main()
