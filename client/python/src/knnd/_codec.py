"""A protobuf codec driven by the schema's tables. Unlike stock protobuf, it copies no array."""

import struct
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from ._errors import ProtocolError
from ._schema import ENUMS, MESSAGES

# A message to send: values by field name. None is left out, and `bytes` are contiguous arrays.
Fields = Mapping[str, Any]
# A received message, with an attribute for every field. An absent submessage is None.
Message = SimpleNamespace
Part = bytearray | memoryview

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
    "bytes": (DELIMITED, memoryview(b"")),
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


class Field(NamedTuple):
    name: str
    number: int
    kind: str
    repeated: bool
    wire_type: int
    default: object


def _field(name: str, number: int, kind: str, repeated: bool) -> Field:
    wire_type, default = (DELIMITED, None) if kind in MESSAGES else _SCALARS[kind]
    if repeated and wire_type == VARINT:
        raise NotImplementedError(f"the field {name} needs packed varints")
    return Field(name, number, kind, repeated, wire_type, () if repeated else default)


_BY_NAME = {
    kind: {name: _field(name, *entry) for name, entry in entries.items()}
    for kind, entries in MESSAGES.items()
}
_BY_NUMBER = {kind: {it.number: it for it in fields.values()} for kind, fields in _BY_NAME.items()}
_DEFAULTS = {
    kind: {it.name: it.default for it in fields.values()} for kind, fields in _BY_NAME.items()
}


def _put_varint(to: bytearray, value: int) -> None:
    while value > 0x7F:
        to.append(value & 0x7F | 0x80)
        value >>= 7
    to.append(value)


def _contents(kind: str, value: Any) -> list[Part]:
    if kind == "string":
        return [memoryview(value.encode())]
    if kind == "bytes":
        return [memoryview(value).cast("B")] if len(value) else []
    return encode(kind, value)


def encode(kind: str, fields: Fields) -> list[Part]:
    """Returns the encoded message in parts, of which the long arrays are borrowed, not copied.

    No part is empty, because a connection takes a write of no bytes for a full socket.
    """
    tail = bytearray()
    parts: list[Part] = [tail]
    for name, given in fields.items():
        if given is None:
            continue
        field = _BY_NAME[kind][name]
        wire_type = field.wire_type
        for value in given if field.repeated else (given,):
            _put_varint(tail, field.number << 3 | wire_type)
            if wire_type == VARINT:
                _put_varint(tail, value)
            elif wire_type == EIGHT_BYTES:
                tail += _FIXED[field.kind].pack(value)
            else:
                contents = _contents(field.kind, value)
                _put_varint(tail, sum(map(len, contents)))
                for part in contents:
                    if len(part) < MIN_BORROWED_BYTES:
                        tail += part
                    else:
                        tail = bytearray()
                        parts += part, tail
    return [part for part in parts if part]


def _malformed() -> ProtocolError:
    return ProtocolError("the server sent a malformed reply")


def _take_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for nth, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * nth
        if byte < 0x80:
            return value & (1 << 64) - 1, at + nth + 1
    raise _malformed()


def _records(data: memoryview) -> Iterator[tuple[int, int, Any]]:
    """The number, wire type and raw value of each field."""
    at = 0
    while at < len(data):
        tag, at = _take_varint(data, at)
        wire_type = tag & 7
        if wire_type == VARINT:
            value, at = _take_varint(data, at)
            yield tag >> 3, wire_type, value
            continue
        if wire_type == DELIMITED:
            size, at = _take_varint(data, at)
        elif wire_type in (EIGHT_BYTES, FOUR_BYTES):
            size = 8 if wire_type == EIGHT_BYTES else 4
        else:
            raise _malformed()
        if size > len(data) - at:
            raise _malformed()
        yield tag >> 3, wire_type, data[at : at + size]
        at += size


def _values(field: Field, wire_type: int, raw: Any) -> list[Any]:
    """The values in one record: several if the field is packed, and otherwise one."""
    is_packed = field.repeated and wire_type == DELIMITED
    if field.kind in _FIXED and (wire_type == EIGHT_BYTES or is_packed) and len(raw) % 8 == 0:
        return [value for (value,) in _FIXED[field.kind].iter_unpack(raw)]
    if wire_type != field.wire_type:
        raise _malformed()
    if field.kind in MESSAGES:
        return [decode(field.kind, raw)]
    if field.kind == "string":
        return [str(raw, "utf-8", "replace")]
    return [bool(raw) if field.kind == "bool" else raw]


def decode(kind: str, data: memoryview) -> Message:
    """Decodes a message, whose `bytes` fields are views of `data`. Unknown fields are ignored."""
    found: dict[str, Any] = {}
    for number, wire_type, raw in _records(data):
        if field := _BY_NUMBER[kind].get(number):
            values = _values(field, wire_type, raw)
            if field.repeated:
                found.setdefault(field.name, []).extend(values)
            else:
                found[field.name] = values[0]
    return Message(**_DEFAULTS[kind] | found)
