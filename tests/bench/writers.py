"""Tables as the bytes of each binary format that knn reads, for benchmarks, tests and fuzzing."""

import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

LAS_POINT_SIZES = [20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67]
PLY_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
PLY_TYPES |= {"f4": "float", "f8": "double"}
FITS_FORMS = {"u1": "B", "i2": "I", "i4": "J", "i8": "K", "f4": "E", "f8": "D"}
FITS_BLOCK = 2880


def records(**columns: ArrayLike) -> Array:
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    table = np.empty(
        len(next(iter(arrays.values()))), [(n, a.dtype, a.shape[1:]) for n, a in arrays.items()]
    )
    for name, array in arrays.items():
        table[name] = array
    return table


def npy(array: ArrayLike, version: tuple[int, int] | None = None) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)  # type: ignore[no-untyped-call]
    return file.getvalue()


def vecs(table: Array) -> bytes:
    return records(length=np.full(len(table), table.shape[1], "<i4"), values=table).tobytes()


def fbin(table: Array) -> bytes:
    return struct.pack("<II", *table.shape) + table.tobytes()


def las(
    integers: Array,
    scales: Sequence[float] = (0.001,) * 3,
    offsets: Sequence[float] = (0,) * 3,
    *,
    minor: int = 2,
    kind: int = 0,
    extra: int = 0,
    trailer: bytes = b"",
    withheld: Sequence[bool] | bool = False,
) -> bytes:
    """Each point's coordinates are followed by the bytes 12, 13 and so on, but for that flag."""
    size = LAS_POINT_SIZES[kind] + extra
    rest = np.tile(np.arange(12, size, dtype="u1"), (len(integers), 1))
    flag = 0x80 if kind < 6 else 0x04
    rest[:, 3] = np.where(withheld, 15 | flag, 15 & ~flag)
    points = records(at=integers.astype("<i4"), rest=rest).tobytes()
    header_size = {3: 235, 4: 375}.get(minor, 227)
    projection = bytes(54)
    start = header_size + len(projection)
    legacy_count = len(integers) if kind < 6 else 0
    header = b"LASF" + bytes(20) + bytes([1, minor]) + bytes(68)
    header += struct.pack("<HIIBHI20x", header_size, start, 1, kind, size, legacy_count)
    header += struct.pack("<6d48x", *scales, *offsets)
    trailer_at = start + len(points) if trailer else 0
    header += struct.pack("<QQIQ120x", 0, trailer_at, bool(trailer), len(integers))
    return header[:header_size] + projection + points + trailer


def ply(vertices: Array, encoding: str, faces: int = 0, faces_first: bool = False) -> bytes:
    names = vertices.dtype.names or ()
    heads = [
        f"element vertex {len(vertices)}\n"
        + "".join(f"property {PLY_TYPES[vertices.dtype[n].str[1:]]} {n}\n" for n in names),
        f"element face {faces}\nproperty list uchar int vertex_indices\n",
    ]
    if encoding == "ascii":
        rows = "".join(" ".join(map(repr, row)) + "\n" for row in vertices.tolist())
        bodies = [rows.encode(), b"3 0 1 2\n" * faces]
    else:
        order = ">" if "big" in encoding else "<"
        swapped = vertices.astype([(n, order + vertices.dtype[n].str[1:]) for n in names])
        bodies = [swapped.tobytes(), struct.pack(order + "B3i", 3, 0, 1, 2) * faces]
    if faces_first:
        heads.reverse()
        bodies.reverse()
    header = f"ply\nformat {encoding} 1.0\ncomment a test\n{''.join(heads)}end_header\n"
    return header.encode() + b"".join(bodies)


def fits(table: Array) -> bytes:
    """A binary table of plain numbers."""

    def pad(content: bytes, filler: bytes) -> bytes:
        return content + filler * (-len(content) % FITS_BLOCK)

    def header(**keys: object) -> bytes:
        cards = [f"{key:8}= {value!s:>20}" for key, value in keys.items()]
        return pad("".join(card.ljust(80) for card in [*cards, "END"]).encode(), b" ")

    def text(value: str) -> str:
        return f"'{value:8}'".ljust(20)

    names = table.dtype.names or ()
    columns = {}
    for number, name in enumerate(names, 1):
        columns[f"TTYPE{number}"] = text(name)
        columns[f"TFORM{number}"] = text(FITS_FORMS[table.dtype[name].str[1:]])
    shape = {"BITPIX": 8, "NAXIS": 2, "NAXIS1": table.itemsize, "NAXIS2": len(table)}
    counts = {"PCOUNT": 0, "GCOUNT": 1, "TFIELDS": len(names)}
    return (
        header(SIMPLE="T", BITPIX=8, NAXIS=0, EXTEND="T")
        + header(XTENSION=text("BINTABLE"), **shape, **counts, **columns)
        + pad(table.astype(table.dtype.newbyteorder(">")).tobytes(), b"\0")
    )
