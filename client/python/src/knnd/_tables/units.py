"""Units and their conversion: those of column_names.txt, and any of astropy's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError

EARTH_RADIUS = 6371008.8
MAX_BYTES = 63  # the limit of an index's coordinate_unit

_LIST = resources.files("knnd").joinpath("column_names.txt").read_text("utf-8")


def lines_of(kind: str) -> list[list[str]]:
    """The words of each line of that class in column_names.txt."""
    return [words[1:] for words in map(str.split, _LIST.splitlines()) if words[:1] == [kind]]


@dataclass(frozen=True)
class Unit:
    name: str  # as an index stores it
    kind: str | None = None  # such as "length", if column_names.txt has the unit
    size: float = 1
    native: Any = field(default=None, compare=False)  # astropy's own object
    columns: tuple["Unit | None", ...] = ()  # each column's unit, if they differ


@cache
def _spellings() -> dict[str, Unit]:
    exact = {
        spelling: Unit(spellings[0], kind, float(size))
        for kind, size, *spellings in lines_of("unit")
        for spelling in spellings
    }
    return {spelling.lower(): unit for spelling, unit in reversed(exact.items())} | exact


def by_spelling(text: str) -> Unit | None:
    return _spellings().get(text) or _spellings().get(text.lower())


DEGREE, HOUR, METRE, MILE, RADIAN = (_spellings()[it] for it in ("deg", "h", "m", "mi", "rad"))


def _known(text: str) -> Unit | None:
    """Looks up a unit, but not "h" or "hours", which are times except in a longitude."""
    unit = by_spelling(text)
    return None if unit == HOUR and text != HOUR.name else unit


def of_longitude(unit: Unit | None) -> Unit | None:
    return HOUR if unit and by_spelling(unit.name) == HOUR else unit


def by_name(name: str) -> Unit:
    """Parses a unit's name, as an index stores it."""
    if "," in name:
        return Unit(name, columns=tuple(by_name(it) if it else None for it in name.split(",")))
    return replace(_known(name) or Unit(name), name=name)


def joined(each: Sequence[Unit | None]) -> Unit | None:
    """The unit that all the columns share, or else a compound one that lists theirs."""
    texts = [unit.name if unit else "" for unit in each]
    return each[0] if len(set(texts)) == 1 else Unit(",".join(texts), columns=tuple(each))


def of_column(unit: Unit | None, nth: int) -> Unit | None:
    return unit.columns[nth] if unit and nth < len(unit.columns) else unit


def declared(given: Any) -> Unit | None:
    """The unit that a column declares, as a string or astropy's object. None if it is blank."""
    text = "" if given is None else str(given).strip("[](){}'\" \t")
    if not text:
        return None
    unit = _known(text) or Unit(text if by_spelling(text) else str(given).strip())
    return replace(unit, native=given) if hasattr(given, "physical_type") else unit


def _converted(values: Any, unit: Unit, target: Unit) -> NDArray[Any] | None:
    if unit.name == target.name:
        return np.asarray(values)
    if unit.columns or target.columns:
        return None
    doubles = np.asarray(values, np.float64)
    with suppress(TypeError, ValueError):  # astropy's UnitsError is both
        if unit.native is not None:
            to = target.name if target.native is None else target.native
            return np.asarray(unit.native.to(to, doubles))
        if target.native is not None and target.kind is None:
            return np.asarray(doubles / target.native.to(unit.name))
    if unit.kind is not None and unit.kind == target.kind:
        return np.asarray(doubles * unit.size / target.size)
    # astropy cannot parse every name that it writes, such as "Mpc / littleh".
    (head, _, rest), (its_head, _, its_rest) = unit.name.partition(" "), target.name.partition(" ")
    return (
        _converted(values, by_name(head), by_name(its_head)) if rest and rest == its_rest else None
    )


def is_convertible(unit: Unit, target: Unit) -> bool:
    return _converted(1.0, unit, target) is not None


def convert(values: Any, unit: Unit, target: Unit | None, what: str) -> NDArray[Any]:
    if target is None:
        raise InvalidError(
            f"the unit of the {what} is {unit.name}, but there is none to convert that to; "
            "give plain numbers"
        )
    if (converted := _converted(values, unit, target)) is None:
        raise InvalidError(
            f"the unit of the {what} is {unit.name}, which cannot be converted to {target.name}"
        )
    return converted


def convert_arc(values: Any, unit: Unit, target: Unit, what: str) -> NDArray[Any]:
    """Converts a distance on a sphere, where a length is measured along the Earth."""
    metres = _converted(1.0, unit, METRE)
    if metres is not None and not 1e-3 <= metres <= MILE.size:
        raise InvalidError(
            f"the unit of the {what} is {unit.name}, but a sphere measures lengths along the "
            "Earth; give an angle"
        )
    if target.kind == "angle" and metres is not None:
        values, unit = convert(values, unit, METRE, what) / EARTH_RADIUS, RADIAN
    elif target.kind == "length" and is_convertible(unit, RADIAN):
        values, unit = convert(values, unit, RADIAN, what) * EARTH_RADIUS, METRE
    return convert(values, unit, target, what)
