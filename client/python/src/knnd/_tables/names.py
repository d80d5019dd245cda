"""What a column's name says, by the list of words that knn is compiled with."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from .units import HOUR, Unit, lines_of, spelled

LONGITUDE, LATITUDE = ANGLES = "longitude", "latitude"
AXES = "x", "y", "z"
FRAMES = "usual", "galactic", "ecliptic", "b1950"

# Anything beyond ASCII is a letter.
_WORD = re.compile(r"[0-9]+|[^\0-@\[-`{-\x7f]+")
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_][A-Z])(?=[A-Z][a-z])")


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
    words: tuple[str, ...]  # in lower case, without the unit
    unit: Unit | None
    role: str | None = None  # one of ANGLES or AXES
    frame: str = FRAMES[0]
    is_qualified: bool = False
    is_vague: bool = False  # such a word alone

    def has(self, *kinds: str) -> bool:
        return any(_has(kind, word) for kind in kinds for word in self.words)

    def role_on(self, is_sphere: bool) -> str | None:
        return None if self.is_vague and self.role in ANGLES and not is_sphere else self.role

    @property
    def is_identifier(self) -> bool:
        return self.has("identifier")

    @property
    def is_own_identifier(self) -> bool:
        """Unlike `brand_id`, `id` is no other table's."""
        return self.is_identifier and len(self._letters) == 1

    @property
    def is_serial(self) -> bool:
        return any(_has("serial", word) or _ends("serial", word) for word in self.words[-1:])

    @property
    def is_position(self) -> bool:
        """As `text_embedding` is, but not `embedding_model`."""
        return any(_has("position", word) for word in self._letters[-1:])

    @property
    def is_height(self) -> bool:
        telling = [word for word in self.words if not _is_neutral(word)]
        return len(telling) == 1 and _has("height", telling[0])

    @property
    def _letters(self) -> list[str]:
        return [word for word in self.words if not word.isdigit()]


def _is_neutral(word: str) -> bool:
    """Whether it leaves a position's name as it is. The `b` of `lon_b` names no frame."""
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
            telling = [word, *filter(_is_neutral, others)]
            frames = (frame for frame in FRAMES if any(_has(frame, each) for each in telling))
            is_vague = _has("vague", word) and not others
            is_qualified = is_vague or not (is_plain and is_exact)
            return Name(words, unit, role, next(frames, FRAMES[0]), is_qualified, is_vague)
    return Name(words, unit)


def _inner_unit(name: Name) -> Unit | None:
    """Of a longitude or a latitude, as in `ra_rad_j2000` and `RArad`."""
    for unit in (spelled(word) for word in name.words if len(word) >= 3):
        if unit and unit.kind == "angle" and (unit != HOUR or name.role == LONGITUDE):
            return unit
    return None


@lru_cache(maxsize=16)
def have_units(titles: tuple[str, ...]) -> bool:
    return any(parse(title).unit for title in titles)


@lru_cache(maxsize=1 << 14)
def parse(text: str) -> Name:
    text = unicodedata.normalize("NFC", text)
    written = [word for run in _WORD.findall(text) for word in _CAPITAL.split(run)]
    whole = Name(tuple(word.lower() for word in written), None)
    name = whole
    is_run_on = any(_has(role, word) for role in ANGLES for word in whole.words[-1:])  # RArad
    if len(written) > 1 and not is_run_on and (unit := spelled(written[-1])):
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
