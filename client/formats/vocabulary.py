#!/usr/bin/env python3
"""vocabulary.py column_names.txt OUTPUT.h

Writes the file's words and units as the initialisers that vocabulary.c needs.
"""

import sys
from pathlib import Path


def main() -> None:
    source, output = map(Path, sys.argv[1:])
    words, spellings = [], []
    for line in source.read_text(encoding="utf-8").splitlines():
        match line.partition("#")[0].split():
            case ["unit", kind, size, *names]:
                unit = f'{{"{names[0]}", UNIT_{kind.upper()}, {float(size)!r}}}'
                spellings += [f'{{"{name}", {unit}}}' for name in names]
            case [word_class, *members]:
                words += [f'{{"{word}", WORD_{word_class.upper()}}}' for word in members]
    text = f"#define WORDS {','.join(words)}\n#define SPELLINGS {','.join(spellings)}\n"
    output.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
