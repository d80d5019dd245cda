"""Parsers for a table's text: column names, and cells that hold angles, vectors or points.

Names are read by the words of column_names.txt, which knn is compiled with too.
"""

import datetime
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from . import arrays
from .units import DEGREE, HOUR, Unit, by_spelling, lines_of

LONGITUDE, LATITUDE = ANGLES = "longitude", "latitude"
AXES = "x", "y", "z"
FRAMES = "usual", "galactic", "ecliptic", "b1950"

# Anything beyond ASCII is a letter.
_WORD = re.compile(r"[0-9]+|[^\0-@\[-`{-\x7f]+")
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_][A-Z])(?=[A-Z][a-z])")

_DIGITS = r"(?:\d+\.?\d*|\.\d+)"
_DECIMAL = rf"[-+]?(?:{_DIGITS}(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_NUMBER = re.compile(_DECIMAL, re.I)
_FORMATTED_NUMBER = re.compile(r"[-+]?[$€£]?\d+(?:[,' ]\d{3})*(?:[.,]\d+)? ?[%$€£]?")  # 1,000 or 5%
_FRACTION = re.compile(r"(?<![\d.])\d+\.\d+(?![\d.])")  # unlike a date or a version
_PADDED = re.compile(r"\+|-?0\d")  # a sexagesimal field may start so, but no number of a list
_VECTOR = re.compile(rf"[\[({{]\s*{_DECIMAL}[\s,;]+{_DECIMAL}(?:[\s,;].*)?[\])}}]", re.I | re.S)
# A whole value of a list, as NumPy 2 prints it: np.float64(0.5).
_NUMPY_SCALAR = re.compile(r"(?<![^\s\[({,;])np\.(?:float|u?int)\d+\(([^\s(),;]+)\)(?![^\s\])},;])")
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


@cache
def _words_of(kind: str) -> frozenset[str]:
    return frozenset(word for line in lines_of(kind) for word in line)


def _has(kind: str, word: str) -> bool:
    return word in _words_of(kind)


def _ends(kind: str, word: str) -> bool:
    endings = (f"*{word[start:]}" for start in range(len(word)))
    return not _has("ordinary", word) and not _words_of(kind).isdisjoint(endings)


@dataclass(frozen=True)
class Name:
    """What a column's name says about its contents."""

    words: tuple[str, ...]  # in lower case, without the unit
    unit: Unit | None
    role: str | None = None  # one of ANGLES or AXES
    frame: str = FRAMES[0]
    is_qualified: bool = False
    is_vague: bool = False  # the name is one word of the class "vague"

    def has(self, *kinds: str) -> bool:
        return any(_has(kind, word) for kind in kinds for word in self.words)

    def role_on(self, is_sphere: bool) -> str | None:
        return None if self.is_vague and self.role in ANGLES and not is_sphere else self.role

    @property
    def is_identifier(self) -> bool:
        return self.has("identifier")

    @property
    def is_own_identifier(self) -> bool:
        """Whether it identifies this table's rows, as `id` does and `brand_id` does not."""
        return self.is_identifier and len(self._letters) == 1

    @property
    def is_serial(self) -> bool:
        return any(_has("serial", word) or _ends("serial", word) for word in self.words[-1:])

    @property
    def is_position(self) -> bool:
        """Whether it names the position, like `text_embedding` but not `embedding_model`."""
        return any(_has("position", word) for word in self._letters[-1:])

    @property
    def is_height(self) -> bool:
        significant = [word for word in self.words if not _is_neutral(word)]
        return len(significant) == 1 and _has("height", significant[0])

    @property
    def _letters(self) -> list[str]:
        return [word for word in self.words if not word.isdigit()]


def _is_neutral(word: str) -> bool:
    """Whether a word leaves a position's name as it is. The `b` of `lon_b` names no frame."""
    is_frame = any(_has(frame, word) for frame in FRAMES) and not _has("vague", word)
    return is_frame or _has("filler", word)


def _with_role(words: tuple[str, ...], unit: Unit | None) -> Name:
    for role in (*ANGLES, *AXES):
        for nth, word in enumerate(words):
            is_exact = _has(role, word)
            if not is_exact and not _ends(role, word):
                continue
            others = words[:nth] + words[nth + 1 :]
            is_plain = all(map(_is_neutral, others))
            if not is_plain and (role in AXES or _has("vague", word)):
                continue
            significant = [word, *filter(_is_neutral, others)]
            frames = (frame for frame in FRAMES if any(_has(frame, each) for each in significant))
            is_vague = _has("vague", word) and not others
            is_qualified = is_vague or not (is_plain and is_exact)
            return Name(words, unit, role, next(frames, FRAMES[0]), is_qualified, is_vague)
    return Name(words, unit)


def _inner_unit(name: Name) -> Unit | None:
    """The unit inside the name of a longitude or a latitude, as in `ra_rad_j2000` and `RArad`."""
    for unit in (by_spelling(word) for word in name.words if len(word) >= 3):
        if unit and unit.kind == "angle" and (unit != HOUR or name.role == LONGITUDE):
            return unit
    return None


@lru_cache(maxsize=16)
def have_units(titles: tuple[str, ...]) -> bool:
    return any(column_name(title).unit for title in titles)


@lru_cache(maxsize=1 << 14)
def column_name(text: str) -> Name:
    text = unicodedata.normalize("NFC", text)
    written = [word for run in _WORD.findall(text) for word in _CAPITAL.split(run)]
    whole = Name(tuple(word.lower() for word in written), None)
    name = whole
    is_run_on = any(_has(role, word) for role in ANGLES for word in whole.words[-1:])  # RArad
    if len(written) > 1 and not is_run_on and (unit := by_spelling(written[-1])):
        name = Name(whole.words[:-1], unit)
        role = _with_role(name.words, unit).role
        is_radius = whole.words[-1] == "rad" and not role
        name = whole if is_radius or (unit == HOUR and role != LONGITUDE) else name
    if name.has("spoiler", "identifier") or text.startswith("e_"):
        return name
    found = _with_role(name.words, name.unit)
    if found.role not in ANGLES:
        return found
    if name.unit is None:
        return replace(found, unit=_inner_unit(found))
    return found if name.unit.kind == "angle" else name  # Länge (cm)


def plain(cell: Any) -> Any:
    """Normalises a cell: text or a geometry becomes a stripped string, and a missing value None."""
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
    return is_number(text) or _FORMATTED_NUMBER.fullmatch(text) is not None


def has_fractions(text: str) -> bool:
    """Whether the text has two or more decimal fractions, as a position does."""
    return len(list(islice(_FRACTION.finditer(text), 2))) == 2


def is_nested(cell: Any) -> bool:
    """Whether the cell is a record, a list of lists, or an object of astropy's."""
    if isinstance(cell, list | tuple | np.ndarray):
        return len(cell) > 0 and isinstance(cell[0], list | tuple | np.ndarray | dict | np.void)
    return isinstance(cell, dict | np.void) or arrays.library_of(cell) == "astropy"


def number(text: str) -> float | int:
    """Parses a number. An integer stays one, so that its rounding can be detected."""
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
    is_valid: bool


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
        is_valid=all(float(part) <= 60 for part in parts[1:])
        and not (hemisphere and found["sign"]),
    )


def degrees(text: str, role: str | None, unit: Unit | None, sexagesimal: Unit | None) -> float:
    """Parses an angle. `unit` is for decimal cells, and `sexagesimal`, if known, for the others."""
    unit = unit or DEGREE
    if is_number(text):
        value = float(text)
    elif (found := angle(text)) is None or not found.is_valid:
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


def _untyped(text: str) -> str:
    return _NUMPY_SCALAR.sub(r"\1", text) if "np." in text else text  # the pattern scans slowly


def _words(text: str) -> list[str]:
    """The numbers, as text, of a vector or of a point without its measure."""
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
    if not isinstance(cell, str) or not _is_list(text := _untyped(cell), words := _words(text)):
        raise ValueError("is not a vector of numbers")
    return [number(word) for word in words]


def length(cell: Any, needs_brackets: bool) -> int:
    """The number of components of a vector or a point, and otherwise 0."""
    if isinstance(cell, str):
        cell = _untyped(cell)
        words = _words(cell)
        is_bare = not needs_brackets and _is_list(cell, words)
        return len(words) if is_bare or is_point(cell) or _VECTOR.fullmatch(cell) else 0
    if isinstance(cell, np.ndarray) and cell.dtype.kind != "O":
        return len(cell) if cell.ndim == 1 and cell.dtype.kind in arrays.REAL_KINDS else 0
    if isinstance(cell, list | tuple | np.ndarray) and getattr(cell, "ndim", 1) == 1:
        is_numeric = all(each is None or isinstance(each, arrays.NUMBERS) for each in cell)
        return len(cell) if is_numeric else 0
    return 0
