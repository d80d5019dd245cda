"""The columns of any library's table: what each holds, and its cells as numbers."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._errors import InvalidError
from . import arrays, cells, names, units
from .arrays import Array
from .names import ANGLES, AXES, FRAMES, LATITUDE, LONGITUDE
from .units import DEGREE, HOUR, Unit

# How many cells of text are looked at for a sign or a hemisphere.
SAMPLE = 100
# What pandas writes its index to, in a table of Arrow.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Claim(NamedTuple):
    """A column's claim to a role."""

    role: str
    frame: str
    rank: tuple[bool, bool]  # whether it is qualified, and whether it is text; the least is best


class Column:
    """It is read only as far as is needed, since most of a wide table is never taken."""

    def __init__(self, title: str, source: Any, unit: Unit | None = None) -> None:
        self.title, self.name = title, names.parse(title)
        self._source, self.stated = source, unit

    def renamed(self, title: str, is_sphere: bool) -> "Column":
        """It keeps the unit that its old name gave."""
        other = copy(self)
        other.title, other.name, other.stated = title, names.parse(title), self.unit(is_sphere)
        return other

    @cached_property
    def array(self) -> Array:
        return arrays.of(self._source, self.what)

    @property
    def what(self) -> str:
        return f"values of {self.title!r}" if self.title else "values"

    def _rows(self, rows: slice) -> Array:
        return arrays.of(self._source[rows], self.what)

    def _cells(self) -> Iterator[Any]:
        """Those that are not missing."""
        start, size = 0, 1
        while len((part := self._rows(slice(start, start + size))).values):
            values = part.values
            is_absent = (
                np.isnan(values) if values.dtype.kind == "f" else np.zeros_like(values, bool)
            )
            is_absent = is_absent if part.mask is None else is_absent | part.mask
            present = values[~is_absent.all(axis=tuple(range(1, values.ndim)))]
            yield from (cell for cell in map(cells.plain, present) if cell is not None)
            start, size = start + size, size * 16

    @property
    def has_rows(self) -> bool:
        return len(self._rows(slice(1)).values) > 0

    @cached_property
    def _first(self) -> Any:
        """With no rows, a cell of the column's type."""
        if not self.has_rows:
            blank = self._rows(slice(0)).values
            return np.zeros(blank.shape[1:], blank.dtype)[()] if blank.dtype.kind != "O" else 0.0
        return next(self._cells(), None)

    @property
    def is_empty(self) -> bool:
        return self._first is None

    @cached_property
    def is_numeric(self) -> bool:
        first = self._first
        if isinstance(first, np.ndarray):
            return first.ndim == 0  # a quantity
        is_time = isinstance(first, np.timedelta64)  # which NumPy counts among the integers
        return isinstance(first, (*arrays.NUMBERS, complex, np.complexfloating)) and not is_time

    @property
    def is_numeric_text(self) -> bool:
        return isinstance(self._first, str) and cells.is_number(self._first)

    @property
    def is_integral(self) -> bool:
        if not isinstance(self._first, float):
            return isinstance(self._first, Integral)
        # One missing cell makes pandas read integers as floats.
        values, mask, _ = self.array
        if values.dtype.kind != "f" or (mask is None and not np.isnan(values).any()):
            return False
        return not (np.abs(values - np.rint(values)) > 0).any()

    @cached_property
    def angles(self) -> list[cells.Angle]:
        """The first cells, if it holds angles as text."""
        if not isinstance(self._first, str) or cells.angle(self._first) is None:
            return []
        texts = (cell for cell in islice(self._cells(), SAMPLE) if isinstance(cell, str))
        return [angle for angle in map(cells.angle, texts) if angle]

    @property
    def is_point(self) -> bool:
        return cells.is_point(self._first)

    @property
    def is_geographic(self) -> bool:
        """Whether its points say that they are longitudes and latitudes."""
        return self.is_point and self._first.upper().startswith("SRID=4326;")

    @cached_property
    def parts(self) -> list["Column"]:
        """The columns of a vector or a point, or else none."""
        length = cells.length(self._first, needs_brackets=not self.name.has("position"))
        if length < 2:
            return []
        if self.is_point:
            titles = [f"{self.title}.{axis}" for axis in AXES[:length]]
        else:
            titles = [f"{self.title}[{nth}]" for nth in range(length)]
        return [Part(title, self, nth) for nth, title in enumerate(titles)]

    def claim(self, is_sphere: bool) -> Claim | None:
        name, role = self.name, self.name.role_on(is_sphere)
        if self.is_empty or self.parts:
            return None
        told = next((each.role for each in self.angles if each.role and not each.is_bare), None)
        if told and (role is None or (name.is_qualified and role != told)):
            return Claim(told, FRAMES[0], (True, True))
        if role and (self.is_numeric or self.angles or not name.is_qualified):
            return Claim(role, name.frame, (name.is_qualified, not self.is_numeric))
        return None

    def unit(self, is_sphere: bool) -> Unit | None:
        """That of its table's header or its name. Only a position's name has one."""
        return self.stated or (self.name.unit if self.name.role_on(is_sphere) else None)

    def numbers(self, role: str | None, unit: Unit | None, first_row: int) -> Array:
        """Of one coordinate. The `unit` holds unless the column states its own."""
        array = self.array._replace(unit=self.array.unit or unit)
        if array.values.dtype.kind in "OSU" and isinstance(self._first, str):
            array = self._from_text(array, role)
        return arrays.numbers(array, self.what, first_row)

    def _from_text(self, array: Array, role: str | None) -> Array:
        unit = array.unit
        is_marked = any(each.unit or each.is_sexagesimal for each in self.angles)
        if (role not in ANGLES and not is_marked) or (unit and unit.kind != "angle"):
            return self._parsed(array, cells.number)._replace(unit=unit)
        sexagesimal: Unit | None = HOUR if self.name.has("hours") else DEGREE
        if role != LATITUDE and self.name.role != LONGITUDE:
            sexagesimal = DEGREE if any(each.is_signed for each in self.angles) else None
        read = partial(cells.degrees, role=role, unit=unit, sexagesimal=sexagesimal)
        return self._parsed(array, read)._replace(unit=DEGREE if unit or is_marked else None)

    def _parsed(self, array: Array, read: Callable[[Any], Any], types: type = str) -> Array:
        """Reads each cell of those types."""
        found, is_present = [], np.zeros(len(array.values), bool)
        for row, cell in enumerate(map(cells.plain, array.values)):
            if cell is None or (array.mask is not None and array.mask[row]):
                continue
            is_present[row] = True
            try:
                found.append(read(cell) if isinstance(cell, types) else cell)
            except ValueError as fault:
                raise InvalidError(
                    f"row {row}, column {self.title!r}: {str(cell)[:60]!r} {fault}"
                ) from None
        return arrays.of(found, self.what).spread(is_present)

    @cached_property
    def block(self) -> Array:
        """A vector's cells, a row each."""
        array = self.array
        if array.values.ndim == 2:
            return array
        block = self._stacked(array) or self._parsed(array, self._vector, object)
        return block._replace(unit=block.unit or array.unit)

    def _stacked(self, array: Array) -> Array | None:
        """Without a loop over the rows, if they are all lists of one length."""
        if not isinstance(self._first, str):
            is_present = np.ones(len(array.values), bool) if array.mask is None else ~array.mask
            with suppress(InvalidError):
                block = arrays.of(array.values[is_present].tolist(), self.what)
                if block.values.shape[1:] == (len(self.parts),):
                    return block.spread(is_present)
        return None

    def _vector(self, cell: Any) -> Any:
        if len(vector := cells.vector(cell)) != len(self.parts):
            raise ValueError(f"has {len(vector)} numbers, but the first has {len(self.parts)}")
        return vector


class Part(Column):
    """One column of a vector, or of a table that is a single array."""

    def __init__(self, title: str, whole: Column, nth: int) -> None:
        super().__init__(title, None, whole.stated)
        self.whole, self.nth = whole, nth

    @cached_property
    def array(self) -> Array:
        return self.whole.block.at(np.s_[:, self.nth])

    def _rows(self, rows: slice) -> Array:
        return self.whole.block.at((rows, self.nth))

    @cached_property
    def parts(self) -> list[Column]:
        return []

    def claim(self, is_sphere: bool) -> Claim | None:
        if self.whole.title:
            roles = (*ANGLES, "z") if self.whole.is_geographic else AXES
            return Claim(roles[self.nth], FRAMES[0], (True, False)) if self.whole.is_point else None
        return super().claim(is_sphere) if self.name.role else None

    def unit(self, is_sphere: bool) -> Unit | None:
        if self.whole.title:
            is_position = self.whole.name.has("position", "preferred")
            return self.stated or (self.whole.name.unit if is_position else None)
        return super().unit(is_sphere)


class Columns(NamedTuple):
    columns: list[Column]
    is_named: bool

    @property
    def has_rows(self) -> bool:
        return all(column.has_rows for column in self.columns[:1])


def of_array(array: Any, titles: list[str]) -> list[Column]:
    whole = Column("", array)
    return [Part(title, whole, nth) for nth, title in enumerate(titles)]


def _is_frame(given: Any) -> bool:
    return hasattr(type(given), "iloc") and getattr(given, "ndim", None) == 2


def is_uniform_frame(given: Any) -> bool:
    """Whether it has numbers of one dtype, so that it is an array at no cost."""
    dtypes = set(given.dtypes.tolist()) if _is_frame(given) else ()
    return len(dtypes) == 1 and all(_is_plain(it) and it.kind in arrays.REAL_KINDS for it in dtypes)


def _of_frame(frame: Any) -> Columns:
    labels = frame.columns.tolist()
    titles, is_named = list(map(str, labels)), any(isinstance(each, str) for each in labels)
    if is_uniform_frame(frame):
        return Columns(of_array(np.asarray(frame), titles), is_named)
    sources = (
        series.to_numpy() if _is_plain(series.dtype) else series.array
        for _, series in frame.items()
    )
    return Columns(list(map(Column, titles, sources)), is_named)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _is_sky(given: Any) -> bool:
    """Whether it is a SkyCoord, or a frame with data."""
    return hasattr(type(given), "transform_to")


def _of_sky(sky: Any, prefix: str = "") -> list[Column]:
    """The names tell the frame."""
    frame = getattr(sky, "frame", sky)
    equinox = round(frame.equinox.jyear) if frame.name.startswith("fk") else None
    titles = {
        ("icrs", None): ("ra", "dec"),
        ("fk5", 2000): ("ra", "dec"),
        ("fk4", 1950): ("ra_1950", "dec_1950"),
        ("galactic", None): ("glon", "glat"),
    }.get((frame.name, equinox), ("elon", "elat") if frame.name.endswith("ecliptic") else None)
    if titles is None or "Spherical" not in frame.representation_type.__name__:
        raise InvalidError(
            f"a SkyCoord must be spherical, and in ICRS, J2000, B1950, galactic or ecliptic "
            f"coordinates, unlike this one in {frame.name}; transform it, or pass an array"
        )
    place = frame.spherical
    return [
        Column(prefix + title, angles.reshape(-1))
        for title, angles in zip(titles, (place.lon, place.lat), strict=True)
    ]


def _squeezed(column: Any) -> Any:
    """An array of one number in each cell is no vector."""
    return column[:, 0] if column.shape[1:] == (1,) else column


def _of_astropy(title: str, column: Any) -> list[Column]:
    if _is_sky(column):
        return _of_sky(column, f"{title}.")
    return (
        [Column(title, _squeezed(column))] if isinstance(column, np.ndarray) else []
    )  # such as a Time


def _of_records(records: Any, what: str) -> list[Column]:
    if records.ndim != 1:
        raise InvalidError(f"the {what} must be a record each, not the shape {records.shape}")
    titles = records.dtype.names
    stated = getattr(getattr(records, "columns", None), "units", [None] * len(titles))  # of FITS
    return [
        Column(title, _squeezed(records[title]), units.stated(unit))
        for title, unit in zip(titles, stated, strict=True)
    ]


def of_table(given: Any, what: str) -> Columns | None:
    """None for an array, which has no columns of its own."""
    if isinstance(given, np.ndarray):
        return Columns(_of_records(given, what), True) if given.dtype.names else None
    if isinstance(given, list | tuple):
        return None
    kind, found = type(given), None
    if _is_frame(given):
        return _of_frame(given)
    if hasattr(kind, "column_names"):  # Arrow
        pairs = zip(given.column_names, given.columns, strict=True)
        found = [Column(*pair) for pair in pairs if not _PANDAS_INDEX.fullmatch(pair[0])]
    elif hasattr(kind, "get_columns"):  # polars
        found = [Column(series.name, series) for series in given.get_columns()]
    elif hasattr(kind, "itercols"):  # astropy
        found = [each for pair in given.columns.items() for each in _of_astropy(*pair)]
    elif _is_sky(given):
        found = _of_sky(given)
    elif getattr(getattr(given, "dtype", None), "names", None):  # such as a data set of HDF5
        found = _of_records(np.asarray(given), what)
    return None if found is None else Columns(found, True)
