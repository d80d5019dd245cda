"""A protobuf codec driven by the schema's tables. Unlike stock protobuf, it copies no array."""

import struct
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from ._errors import ProtocolError
from ._schema import ENUMS, MESSAGES

# A message to send: values by field name. None is left out, and `bytes` are contiguous arrays.
Fields = Mapping[str, Any]
# A received message, with an attribute for every field. An absent submessage is None.
Message = SimpleNamespace
Part = bytearray | memoryview
Bytes = bytes | memoryview

VARINT, EIGHT_BYTES, DELIMITED, FOUR_BYTES = 0, 1, 2, 5
# A shorter array is cheaper to copy than to send by itself.
MIN_BORROWED_BYTES = 1 << 16

# The wire type and default of each scalar type that the protocol uses.
_SCALARS: dict[str, tuple[int, object]] = {
    "uint32": (VARINT, 0),
    "uint64": (VARINT, 0),
    "enum": (VARINT, 0),
    "bool": (VARINT, False),
    "fixed64": (EIGHT_BYTES, 0),
    "double": (EIGHT_BYTES, 0.0),
    "string": (DELIMITED, ""),
    "bytes": (DELIMITED, b""),
}
_FIXED = {"fixed64": struct.Struct("<Q"), "double": struct.Struct("<d")}


def _enum(name: str) -> dict[str, int]:
    return {value: number for value, number in ENUMS[name].items() if value != "unspecified"}


# The values of enums, by the names that users give them.
DTYPES, METRICS, PLACEMENTS, DETAILS = map(_enum, ("Dtype", "Metric", "Placement", "Detail"))
UNITS = {
    "deg": ENUMS["Unit"]["degrees"],
    "arcmin": ENUMS["Unit"]["arcminutes"],
    "arcsec": ENUMS["Unit"]["arcseconds"],
    "km": ENUMS["Unit"]["kilometres"],
    "m": ENUMS["Unit"]["metres"],
}


def _varint(value: int) -> bytearray:
    data = bytearray()
    while value > 0x7F:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)
    return data


def encode(kind: str, fields: Fields) -> list[Part]:
    """Returns the encoded message in parts, of which the long arrays are borrowed, not copied.

    No part is empty, because a connection takes a write of no bytes for a full socket.
    """
    return _encode(_WRITERS[kind], fields)


def _encode(writers: dict[str, Any], fields: Fields) -> list[Part]:
    parts: list[Part] = []
    tail = bytearray()
    contents: Any
    for name, value in fields.items():
        if value is None:
            continue
        tag, form, inner = writers[name]
        tail += tag
        if form == "varint":
            number, contents = value, ()
        elif form == "message":
            contents = _encode(inner, value)
            number = len(contents[0]) if len(contents) == 1 else sum(map(len, contents))
        elif form == "string":
            contents = (value.encode(),)
            number = len(contents[0])
        elif form == "bytes":
            contents = (memoryview(value),)
            number = contents[0].nbytes
        elif form == "fixed":
            tail += inner.pack(value)
            continue
        else:
            tail += b"".join(part for each in value for part in _encode(inner, {name: each}))
            continue

        if number < 0x80:
            tail.append(number)
        else:
            tail += _varint(number)
        for part in contents:
            if number < MIN_BORROWED_BYTES:
                tail += part
            else:
                parts += filter(None, (tail, memoryview(part).cast("B")))
                tail = bytearray()
    if tail:
        parts.append(tail)
    return parts


def _malformed() -> ProtocolError:
    return ProtocolError("the server sent a malformed reply")


def _take_varint(data: Bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 0x7F:
        if shift == 63:
            raise _malformed()
        value |= (byte & 0x7F) << shift
        at += 1
        shift += 7
    return (value | byte << shift) & (1 << 64) - 1, at + 1


def decode(kind: str, data: Bytes) -> Message:
    """Decodes a message, whose `bytes` fields are slices of `data`. Unknown fields are ignored."""
    message_type, readers = _READERS[kind]
    message = message_type()
    found, at, end = message.__dict__, 0, len(data)
    value: Any
    try:
        while at < end:
            tag = data[at]
            at += 1
            if tag > 0x7F:
                tag, at = _take_varint(data, at - 1)
            wire_type = tag & 7
            if wire_type == DELIMITED or wire_type == VARINT:  # noqa: SIM109 (a tuple is slower)
                value = data[at]
                at += 1
                if value > 0x7F:
                    value, at = _take_varint(data, at - 1)
                if wire_type == DELIMITED:
                    value = data[at : (at := at + value)]
            elif wire_type == EIGHT_BYTES:
                value = data[at : (at := at + 8)]
            elif wire_type == FOUR_BYTES:
                value = data[at : (at := at + 4)]
            else:
                raise _malformed()

            if tag in readers:
                name, convert, repeated = readers[tag]
                if repeated:
                    found.setdefault(name, []).extend(convert(value))
                else:
                    found[name] = convert(value) if convert else value
            elif any(known >> 3 == tag >> 3 for known in readers):
                raise _malformed()
    except (IndexError, struct.error):
        raise _malformed() from None
    if at > end:
        raise _malformed()
    return message


# The tables that encode() and decode() run on, which spare them all work that depends on no value.

# By a field's name: its encoded tag, its form, and the struct or the table for what it holds.
_WRITERS: dict[str, dict[str, tuple[bytes, str, Any]]] = {kind: {} for kind in MESSAGES}
# By a field's tag: its name, the conversion of its raw value if it needs one, and if it repeats.
Readers = dict[int, tuple[str, Any, bool]]


def _wire_type(kind: str) -> int:
    return DELIMITED if kind in MESSAGES else _SCALARS[kind][0]


def _writer(name: str, number: int, kind: str, repeated: bool) -> tuple[bytes, str, Any]:
    if repeated:
        return b"", "repeated", {name: _writer(name, number, kind, False)}
    tag = bytes(_varint(number << 3 | _wire_type(kind)))
    if kind in MESSAGES:
        return tag, "message", _WRITERS[kind]
    if kind in _FIXED:
        return tag, "fixed", _FIXED[kind]
    return tag, "varint" if _wire_type(kind) == VARINT else kind, None


def _conversion(kind: str) -> Callable[[Any], Any] | None:
    if kind in MESSAGES:
        return partial(decode, kind)
    if fixed := _FIXED.get(kind):
        return lambda raw: fixed.unpack(raw)[0]
    if kind == "string":
        return lambda raw: str(raw, "utf-8", "replace")
    return bool if kind == "bool" else None


def _readers(name: str, number: int, kind: str, repeated: bool) -> Readers:
    tag, convert = number << 3 | _wire_type(kind), _conversion(kind)
    if not repeated:
        return {tag: (name, convert, False)}
    if fixed := _FIXED.get(kind):  # which may be packed
        reader = name, lambda raw: [value for (value,) in fixed.iter_unpack(raw)], True
        return {tag: reader, number << 3 | DELIMITED: reader}
    if _wire_type(kind) == VARINT:
        raise NotImplementedError(f"the field {name} needs packed varints")
    return {tag: (name, lambda raw: [convert(raw) if convert else raw], True)}


def _tabulate(kind: str) -> tuple[type[Message], Readers]:
    """Fills in a message's writers. Returns its class, which has the defaults, and its readers."""
    defaults: dict[str, object] = {}
    readers: Readers = {}
    for name, (number, of, repeated) in MESSAGES[kind].items():
        _WRITERS[kind][name] = _writer(name, number, of, repeated)
        readers |= _readers(name, number, of, repeated)
        defaults[name] = () if repeated else None if of in MESSAGES else _SCALARS[of][1]
    return type(kind, (Message,), defaults), readers


_READERS = {kind: _tabulate(kind) for kind in MESSAGES}
