#!/usr/bin/python3
"""Writes src/knnd/_schema.py from proto/knnd.proto. Needs protoc-c and Python's protobuf.

The output is plain tables and is committed, so the package needs neither of those.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)

HERE = Path(__file__).resolve().parent
PROTO = HERE.parents[1] / "proto/knnd.proto"
OUTPUT = HERE / "src/knnd/_schema.py"
LINE_LENGTH = 100

HEADER = '''\
# Generated from proto/knnd.proto. Do not edit: run client/python/generate_schema.py
"""The protocol's messages and enums, as tables."""
'''


def describe(proto: Path) -> FileDescriptorProto:
    with tempfile.TemporaryDirectory() as folder:
        descriptors = Path(folder, "descriptors")
        options = f"--proto_path={proto.parent}", f"--descriptor_set_out={descriptors}"
        subprocess.run(["protoc-c", *options, proto], check=True)
        return FileDescriptorSet.FromString(descriptors.read_bytes()).file[0]


def field_entry(field: FieldDescriptorProto) -> str:
    if field.type == field.TYPE_MESSAGE:
        kind = field.type_name.rpartition(".")[2]
    else:
        kind = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return f'"{field.name}": ({field.number}, "{kind}", {field.label == field.LABEL_REPEATED})'


def table(name: str, entries: list[str]) -> Iterator[str]:
    """The lines of one message or enum, as ruff would format them."""
    line = f'    "{name}": {{{", ".join(entries)}}},'
    if len(line) <= LINE_LENGTH:
        yield line
    else:
        yield from (f'    "{name}": {{', *(f"        {entry}," for entry in entries), "    },")


def lines(schema: FileDescriptorProto) -> Iterator[str]:
    yield HEADER
    yield '# A field\'s number, its type (a scalar, "enum" or a message), and if it repeats.'
    yield "MESSAGES: dict[str, dict[str, tuple[int, str, bool]]] = {"
    for message in schema.message_type:
        yield from table(message.name, [field_entry(field) for field in message.field])
    yield "}\n"
    yield "# Values are named in lower case, without their enum's prefix."
    yield "ENUMS: dict[str, dict[str, int]] = {"
    for enum in schema.enum_type:
        prefix = re.sub(r"\B(?=[A-Z])", "_", enum.name).lower() + "_"
        values = [f'"{it.name.lower().removeprefix(prefix)}": {it.number}' for it in enum.value]
        yield from table(enum.name, values)
    yield "}\n"


def generate() -> str:
    return "\n".join(lines(describe(PROTO)))


if __name__ == "__main__":
    OUTPUT.write_text(generate())
