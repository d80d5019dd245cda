"""Units: those of column_names.txt, and any of astropy's."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError

EARTH_RADIUS = 6371008.8

_LIST = resources.files("knnd").joinpath("column_names.txt").read_text("utf-8")


def lines_of(kind: str) -> list[list[str]]:
    """The words of each line of that class in the list."""
    return [words[1:] for words in map(str.split, _LIST.splitlines()) if words[:1] == [kind]]


@dataclass(frozen=True)
class Unit:
    name: str  # as an index stores it
    kind: str | None = None  # if the list has it
    size: float = 1
    native: Any = field(default=None, compare=False)  # astropy's own object


@cache
def _spellings() -> dict[str, Unit]:
    exact = {
        spelling: Unit(spellings[0], kind, float(size))
        for kind, size, *spellings in lines_of("unit")
        for spelling in spellings
    }
    return {spelling.lower(): unit for spelling, unit in reversed(exact.items())} | exact


def spelled(text: str) -> Unit | None:
    return _spellings().get(text) or _spellings().get(text.lower())


def named(name: str) -> Unit:
    return replace(spelled(name) or Unit(name), name=name)


DEGREE, HOUR, METRE, RADIAN = map(named, ("deg", "hourangle", "m", "rad"))


def stated(given: Any) -> Unit | None:
    """Of a string or a unit of astropy, either of which may be blank."""
    text = "" if given is None else str(given).strip("[](){}'\" \t")
    if not text:
        return None
    unit = spelled(text) or Unit(str(given).strip())
    if not hasattr(given, "physical_type"):
        return unit
    # Catalogues give right ascensions in "h", but to astropy that is a time.
    is_time = unit == HOUR and given.physical_type == "time"
    return replace(unit, name=text if is_time else unit.name, native=given)


def _converted(values: Any, unit: Unit, target: Unit) -> NDArray[Any] | None:
    if unit.name == target.name:
        return np.asarray(values)
    doubles = np.asarray(values, np.float64)
    with suppress(TypeError, ValueError):  # astropy's UnitsError is both
        if unit.native is not None:
            to = target.name if target.native is None else target.native
            return np.asarray(unit.native.to(to, doubles))
        if target.native is not None and target.kind is None:
            return np.asarray(doubles / target.native.to(unit.name))
    if unit.kind is not None and unit.kind == target.kind:
        return np.asarray(doubles * unit.size / target.size)
    return None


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
    """A length is measured along the Earth."""
    if target.kind == "angle" and is_convertible(unit, METRE):
        values, unit = convert(values, unit, METRE, what) / EARTH_RADIUS, RADIAN
    elif target.kind == "length" and is_convertible(unit, RADIAN):
        values, unit = convert(values, unit, RADIAN, what) * EARTH_RADIUS, METRE
    return convert(values, unit, target, what)
