#!/usr/bin/env python3
"""embed.py HEADER SOURCE DEPFILE

Embeds every .cl file under this folder in the daemon. kernels/kernel.h has the types.

For NAME.cl it writes NAME_source: the text, with its headers inlined. For each kernel it expands
the list of parameters into `struct NAME_args`, so that the host names its arguments as the kernel
does. A list that several kernels start with is `#define NAME_ARGUMENTS`, and becomes their first
member.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

KERNELS = Path(__file__).resolve().parent
INCLUDE = re.compile(r'#include "(.+)"')
SHARED_LIST = re.compile(r"^#define (\w+)_ARGUMENTS\b(.*)", re.MULTILINE)
KERNEL = re.compile(r"^GROUP_KERNEL (\w+)\((.*?)\)", re.MULTILINE | re.DOTALL)

# The parameters of each kernel and shared list, as (host type, name).
Lists = dict[str, list[tuple[str, str]]]


def expand(path: Path, included: set[Path]) -> Iterator[str]:
    """The file's lines, marked so that a compiler's messages name the right place."""
    included.add(path)
    yield f'#line 1 "{path.name}"'
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if header := INCLUDE.match(line):
            yield from expand(KERNELS.parent / header[1], included)
            yield f'#line {number + 1} "{path.name}"'
        else:
            yield line


def host_member(parameter: str) -> tuple[str, str]:
    words = parameter.replace("*", " ").split()
    if words[-1].endswith("_ARGUMENTS"):
        name = words[-1].removesuffix("_ARGUMENTS").lower()
        return f"struct {name}_args", name
    kinds = {"global": "cl_mem", "local": "size_t", "uint": "cl_uint"}
    return (" ".join(words[:2]) if words[0] == "struct" else kinds[words[0]]), words[-1]


def add_lists(text: str, lists: Lists) -> None:
    text = text.replace("\\\n", " ")
    for name, parameters in SHARED_LIST.findall(text) + KERNEL.findall(text):
        if parameters == f"{name.upper()}_ARGUMENTS":
            continue
        members = [host_member(parameter) for parameter in parameters.split(",")]
        if any(kind.endswith("_args") for kind, _ in members[1:]):
            sys.exit(f"embed.py: {name} has a shared list that is not its first parameter")
        if lists.setdefault(name.lower(), members) != members:
            sys.exit(f"embed.py: {name} has two lists of parameters")


def parameters_of(kernel: str, name: str, lists: Lists, path: str = "") -> Iterator[str]:
    for kind, member in lists[name]:
        if kind.endswith("_args"):
            yield from parameters_of(kernel, member, lists, f"{path}{member}.")
        else:
            size = "LOCAL_MEMORY" if kind == "size_t" else f"sizeof({kind})"
            yield f"{{offsetof(struct {kernel}_args, {path}{member}), {size}}}"


def main() -> None:
    header_path, source_path, depfile = map(Path, sys.argv[1:])
    header = '#pragma once\n#include "kernels/kernel.h"\n'
    source = f'#include "{header_path.name}"\n'
    lists: Lists = {}
    kernels: list[str] = []
    files = sorted(KERNELS.glob("*/*.cl"))
    # With the folders, so that a new file is noticed.
    read = {KERNELS, *(file.parent for file in files)}

    for file in files:
        text = "\n".join(expand(file, read)) + "\n"
        add_lists(text, lists)
        names = [name for name, _ in KERNEL.findall(text)]
        kernels += names
        characters = ",".join(map(str, text.encode("ascii") + b"\0"))
        signatures = ", ".join(f"&{name}_kernel" for name in names)
        uses_subgroups = int("    SUBGROUP_BEGIN(" in text)
        header += f"extern const struct source {file.stem}_source;\n"
        source += (
            f"const struct source {file.stem}_source = "
            f"{{(const char[]){{{characters}}}, {{{signatures}}}, {uses_subgroups}}};\n"
        )
    for name, members in lists.items():
        fields = "".join(f"    {kind} {member};\n" for kind, member in members)
        header += f"struct {name}_args {{\n{fields}}};\n"
    for name in dict.fromkeys(kernels):
        parameters = list(parameters_of(name, name, lists))
        header += f"extern const struct signature {name}_kernel;\n"
        source += (
            f'const struct signature {name}_kernel = {{"{name}", {len(parameters)}, '
            f"(const struct parameter[]){{{', '.join(parameters)}}}}};\n"
        )

    header_path.write_text(header, encoding="ascii")
    source_path.write_text(source, encoding="ascii")
    paths = " ".join(str(path).replace(" ", "\\ ") for path in sorted(read))
    depfile.write_text(f"{header_path}: {paths}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
