"""Cells that are not plain numbers: angles, vectors and points."""

import datetime
import re
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from . import arrays
from .names import LATITUDE, LONGITUDE
from .units import DEGREE, HOUR, Unit

_DIGITS = r"(?:\d+\.?\d*|\.\d+)"
_DECIMAL = rf"[-+]?(?:{_DIGITS}(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_NUMBER = re.compile(_DECIMAL, re.I)
_SPOILT = re.compile(r"[-+]?[$€£]?\d+(?:[,' ]\d{3})*(?:[.,]\d+)? ?[%$€£]?")  # 1,000 or 5%
_FRACTION = re.compile(r"(?<![\d.])\d+\.\d+(?![\d.])")  # unlike a date or a version
_PADDED = re.compile(r"\+|-?0\d")  # as sexagesimal fields are, and no list's numbers
_VECTOR = re.compile(rf"[\[({{]\s*{_DECIMAL}[\s,;]+{_DECIMAL}(?:[\s,;].*)?[\])}}]", re.I | re.S)
_POINT = re.compile(r"(?:SRID=\d+;)?POINT\s*(Z?M?)\s*(?:EMPTY|\((.*)\))", re.I)
_ANGLE = re.compile(
    rf"""(?P<before>[NSEW])?\s*(?P<sign>[-+\u2212])?\s*
    (?P<whole>{_DIGITS})\s*(?P<mark>[hd°º])?
    (?:(?:(?<=[hd°º\s])|:)\s*(?P<minutes>{_DIGITS})\s*[m'\u2032\u2019]?
       (?:(?:(?<=[m'\u2032\u2019\s])|:)\s*(?P<seconds>{_DIGITS})\s*(?:[s"\u2033\u201d]|'')?)?
    )?\s*(?P<after>[NSEW])?""",
    re.X,
)
_ROLES = {"N": LATITUDE, "S": LATITUDE, "E": LONGITUDE, "W": LONGITUDE, "h": LONGITUDE}
_MISSING = {"", "na", "n/a", "nan", "null", "none", "\\n", "#n/a", "?", "-", "--", "[]"}
_BRACKETS = "[]", "()", "{}"

HOURS_IN_TURN = 24
TOO_MANY_HOURS = "is beyond 24 hours; if it is in degrees, end the column's name in '_deg'"


def plain(cell: Any) -> Any:
    """A cell of text, or a geometry, as a bare string. One that is missing is None."""
    cell = getattr(cell, "wkt", cell)
    if isinstance(cell, datetime.time):  # as Arrow reads a right ascension
        cell = cell.isoformat()
    elif isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        text = cell.strip()
        is_empty_point = text[-5:].upper() == "EMPTY" and _POINT.fullmatch(text)
        return None if text.lower() in _MISSING or is_empty_point else text
    if isinstance(cell, list | np.ndarray) and getattr(cell, "ndim", 1) == 1 and len(cell) == 0:
        return None
    return None if arrays.is_null(cell) or (isinstance(cell, float) and cell != cell) else cell


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def resembles_number(text: str) -> bool:
    return is_number(text) or _SPOILT.fullmatch(text) is not None


def has_fractions(text: str) -> bool:
    """Two or more, as a position has."""
    return len(list(islice(_FRACTION.finditer(text), 2))) == 2


def is_nested(cell: Any) -> bool:
    """Whether it is a record, a list of lists, or an object of astropy's."""
    if isinstance(cell, list | tuple | np.ndarray):
        return len(cell) > 0 and isinstance(cell[0], list | tuple | np.ndarray | dict | np.void)
    return isinstance(cell, dict | np.void) or arrays.library_of(cell) == "astropy"


def number(text: str) -> float | int:
    """An integer stays one, so that its rounding is noticed."""
    if not is_number(text):
        raise ValueError("is not a number")
    return int(text) if text.lstrip("+-").isdigit() else float(text)


class Angle(NamedTuple):
    value: float
    unit: Unit | None  # if its marks tell
    role: str | None  # if its hemisphere or its hours tell
    is_sexagesimal: bool
    is_signed: bool
    is_declination: bool  # signed and sexagesimal, and unlike a time zone: +02:00
    is_bare: bool  # a whole number with no marks, which may as well be a seat: 12E
    is_sound: bool


def angle(text: str) -> Angle | None:
    if (found := _ANGLE.fullmatch(text)) is None:
        return None
    hemisphere = found["before"] or found["after"]
    parts = [part for part in found.group("whole", "minutes", "seconds") if part]
    if "." in "".join(parts[:-1]) or (found["before"] and found["after"]):
        return None
    is_negative = hemisphere in ("S", "W") or found["sign"] in ("-", "\u2212")
    size = sum(float(part) * 60 ** (len(parts) - 1 - nth) for nth, part in enumerate(parts))
    return Angle(
        (-size if is_negative else size) / 60 ** (len(parts) - 1),
        HOUR if found["mark"] == "h" else DEGREE if found["mark"] or hemisphere else None,
        _ROLES.get(hemisphere or found["mark"]),
        is_sexagesimal=len(parts) > 1,
        is_signed=bool(found["sign"]),
        is_declination=bool(found["sign"]) and len(parts) >= (2 if found["mark"] else 3),
        is_bare=len(parts) == 1 and not found["mark"] and "." not in parts[0],
        is_sound=all(float(part) <= 60 for part in parts[1:])
        and not (hemisphere and found["sign"]),
    )


def degrees(text: str, role: str | None, unit: Unit | None, sexagesimal: Unit | None) -> float:
    """`unit` is that of decimal cells, and `sexagesimal` that of the others, if it is known."""
    unit = unit or DEGREE
    if is_number(text):
        value = float(text)
    elif (found := angle(text)) is None or not found.is_sound:
        raise ValueError("is not a number or an angle")
    elif role is not None and found.role not in (None, role):
        raise ValueError(f"is a {found.role}, not a {role}")
    else:
        value, unit = found.value, found.unit or (sexagesimal if found.is_sexagesimal else unit)
    if unit is None:
        raise ValueError(
            "may be in hours or degrees; tell its unit by naming the column 'ra_hours' or 'ra_deg'"
        )
    if unit == HOUR and abs(value) > HOURS_IN_TURN:
        raise ValueError(TOO_MANY_HOURS)
    return value * unit.size


def is_point(cell: Any) -> bool:
    return isinstance(cell, str) and _POINT.fullmatch(cell) is not None


def _words(text: str) -> list[str]:
    """Of a vector, or of a point without its measure."""
    if point := _POINT.fullmatch(text):
        words = point[2].split()
        return words[:-1] if point[1].upper().endswith("M") or len(words) == 4 else words
    if text[0] + text[-1] in _BRACKETS:
        text = text[1:-1]
    # Only one kind of separator is taken, since in [0,5 0,25] the other is a decimal mark.
    separator = next((mark for mark in ",;" if mark in text), None)
    return [word.strip() for word in text.strip().removesuffix(",").split(separator)]


def _is_list(text: str, words: list[str]) -> bool:
    is_bare = text[0] + text[-1] not in _BRACKETS and not is_point(text)
    return all(map(is_number, words)) and not (is_bare and any(map(_PADDED.match, words)))


def vector(cell: Any) -> Any:
    if isinstance(cell, list | tuple | np.ndarray):
        return cell
    if not isinstance(cell, str) or not _is_list(cell, words := _words(cell)):
        raise ValueError("is not a vector of numbers")
    return [number(word) for word in words]


def length(cell: Any, needs_brackets: bool) -> int:
    """Of a vector or a point, and otherwise 0."""
    if isinstance(cell, str):
        words = _words(cell)
        is_bare = not needs_brackets and _is_list(cell, words)
        return len(words) if is_bare or is_point(cell) or _VECTOR.fullmatch(cell) else 0
    if isinstance(cell, np.ndarray) and cell.dtype.kind != "O":
        return len(cell) if cell.ndim == 1 and cell.dtype.kind in arrays.REAL_KINDS else 0
    if isinstance(cell, list | tuple | np.ndarray) and getattr(cell, "ndim", 1) == 1:
        is_numeric = all(each is None or isinstance(each, arrays.NUMBERS) for each in cell)
        return len(cell) if is_numeric else 0
    return 0
