"""The columns of any library's table: what each holds, and its cells as numbers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._errors import InvalidError
from . import arrays, parse, units
from .arrays import Array
from .parse import ANGLES, AXES, FRAMES, LATITUDE, LONGITUDE
from .units import DEGREE, HOUR, Unit

# How many cells of text are looked at, to tell what a column holds.
SAMPLED_CELLS = 100
# A column of text is taken for numbers if it has at most this many words for each number.
MAX_WORDS_PER_NUMBER = 3


class Candidate(NamedTuple):
    """A role that a column may have, and how well it fits."""

    role: str
    frame: str
    rank: tuple[bool, bool, bool]  # whether it is empty, qualified, text; the least is best


class Column:
    """One column, read only as far as is needed, since most of a wide table is never used."""

    def __init__(self, title: str, source: Any, unit: Unit | None = None) -> None:
        self.title, self.name = title, parse.column_name(title)
        self._source, self._unit = source, unit

    def renamed(self, title: str) -> "Column":
        other = copy(self)
        other.title, other.name = title, parse.column_name(title)
        return other

    @cached_property
    def array(self) -> Array:
        array = arrays.of(self._source, self.what)
        return array._replace(unit=array.unit or self._unit)

    @property
    def what(self) -> str:
        return f"values of {self.title!r}" if self.title else "values"

    def _rows(self, rows: slice) -> Array:
        return arrays.of(self._source[rows], self.what)

    def _cells(self) -> Iterator[Any]:
        """Yields the cells that are not missing."""
        start, size = 0, 1
        while len((part := self._rows(slice(start, start + size))).values):
            values = part.values
            is_absent = (
                np.isnan(values) if values.dtype.kind == "f" else np.zeros_like(values, bool)
            )
            is_absent = is_absent if part.mask is None else is_absent | part.mask
            present = values[~is_absent.all(axis=tuple(range(1, values.ndim)))]
            yield from (cell for cell in map(parse.plain, present) if cell is not None)
            start, size = start + size, size * 16

    @property
    def has_rows(self) -> bool:
        return len(self._rows(slice(1)).values) > 0

    @cached_property
    def _first(self) -> Any:
        """The first cell that is not missing; or with no rows, a zero of the column's type."""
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
    def is_boolean(self) -> bool:
        return isinstance(self._first, bool | np.bool_)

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
    def _texts(self) -> list[str]:
        """The first cells, if the column starts with text."""
        if not isinstance(self._first, str):
            return []
        return list(map(str, islice(self._cells(), SAMPLED_CELLS)))

    @property
    def number_as_text(self) -> str | None:
        """An example cell, if the column holds numbers as text."""
        numbers = list(filter(parse.resembles_number, self._texts))
        words = len(self._texts) - len(numbers)
        return numbers[0] if numbers and words <= MAX_WORDS_PER_NUMBER * len(numbers) else None

    @cached_property
    def angles(self) -> list[parse.Angle]:
        """The first cells, parsed, if the column holds angles as text."""
        if not isinstance(self._first, str) or parse.angle(self._first) is None:
            return []
        return [angle for angle in map(parse.angle, self._texts) if angle]

    def has_hemispheres(self, role: str) -> bool:
        letters = {"N", "S"} if role == LATITUDE else {"E", "W"}
        return bool(self._texts) and set(self._texts) <= letters

    @cached_property
    def _has_fractions(self) -> bool:
        return 2 * sum(map(parse.has_fractions, self._texts)) > len(self._texts)

    @property
    def looks_like_position(self) -> bool:
        return not self.is_numeric and (
            self.name.is_position
            or self._has_fractions
            or parse.is_nested(self._first)
            or any(
                it.is_declination or (it.role == LATITUDE and not it.is_bare) for it in self.angles
            )
        )

    @property
    def is_point(self) -> bool:
        return parse.is_point(self._first)

    @property
    def is_geographic(self) -> bool:
        """Whether its points say that they are longitudes and latitudes."""
        return self.is_point and self._first.upper().startswith("SRID=4326;")

    @cached_property
    def parts(self) -> list["Column"]:
        """The components of a column of vectors or points, and otherwise an empty list."""
        may_be_bare = self.name.is_position or self._has_fractions
        length = parse.length(self._first, needs_brackets=not may_be_bare)
        if length < 2:
            return []
        if self.is_point:
            titles = [f"{self.title}.{axis}" for axis in AXES[:length]]
        else:
            titles = [f"{self.title}[{nth}]" for nth in range(length)]
        return [Component(title, self, nth) for nth, title in enumerate(titles)]

    def candidate(self, is_sphere: bool) -> Candidate | None:
        name, role = self.name, self.name.role_on(is_sphere)
        if self.parts:
            return None
        shown = next((each.role for each in self.angles if each.role and not each.is_bare), None)
        if shown and (role is None or (name.is_qualified and role != shown)):
            return Candidate(shown, FRAMES[0], (False, True, True))
        if role and (self.is_numeric or self.angles or self.is_empty or not name.is_qualified):
            return Candidate(
                role, name.frame, (self.is_empty, name.is_qualified, not self.is_numeric)
            )
        return None

    def is_axis(self, is_sphere: bool) -> bool:
        """Whether its name makes it part of a position."""
        return bool(self.name.role_on(is_sphere)) or self.name.is_height

    def named_unit(self, is_sphere: bool) -> Unit | None:
        """The unit in the column's name, which counts only if it names part of a position."""
        return self.name.unit if self.is_axis(is_sphere) else None

    def coordinate(self, role: str | None, unit: Unit | None) -> Array:
        """The values, with any text parsed. `unit` applies unless the column declares its own."""
        unit = self.array.unit or unit
        array = self.array._replace(unit=units.of_longitude(unit) if role == LONGITUDE else unit)
        is_text = array.values.dtype.kind in "OSU" and isinstance(self._first, str | None)
        return self._from_text(array, role) if is_text else array

    def _sexagesimal_unit(self, role: str | None, unit: Unit | None) -> Unit | None:
        """Hours, degrees or None. A declared "deg" proves nothing: catalogues use it for hours."""
        if self.name.unit and self.name.unit.kind == "angle":
            return self.name.unit
        if role != LATITUDE and self.name.has("hours"):
            return HOUR if unit in (None, HOUR) else None
        is_signed = any(each.is_signed for each in self.angles)
        is_degrees = role == LATITUDE or self.name.role == LONGITUDE or is_signed
        return unit or (DEGREE if is_degrees else None)

    def _from_text(self, array: Array, role: str | None) -> Array:
        unit = array.unit
        is_marked = any(each.unit or each.is_sexagesimal for each in self.angles)
        if (role not in ANGLES and not is_marked) or (unit and unit.kind != "angle"):
            return self._parsed(array, parse.number)._replace(unit=unit)
        sexagesimal = self._sexagesimal_unit(role, unit)
        read = partial(parse.degrees, role=role, unit=unit, sexagesimal=sexagesimal)
        return self._parsed(array, read)._replace(unit=DEGREE if unit or is_marked else None)

    def _parsed(self, array: Array, read: Callable[[Any], Any], types: type = str) -> Array:
        """Applies `read` to each cell of those types, and masks the missing cells."""
        found, is_present = [], np.zeros(len(array.values), bool)
        for row, cell in enumerate(map(parse.plain, array.values)):
            if cell is None or (array.mask is not None and array.mask[row]):
                continue
            is_present[row] = True
            try:
                found.append(read(cell) if isinstance(cell, types) else cell)
            except ValueError as fault:
                raise InvalidError(
                    f"row {row}, column {self.title!r}: {str(cell)[:60]!r} {fault}"
                ) from None
        return arrays.of(found, self.what).with_gaps(is_present)

    @cached_property
    def block(self) -> Array:
        """A column of vectors as a two-dimensional array."""
        array = self.array
        if array.values.ndim == 2:
            return array
        block = self._stacked(array) or self._parsed(array, self._vector, object)
        return block._replace(unit=block.unit or array.unit)

    def _stacked(self, array: Array) -> Array | None:
        """The fast path of `block`, for cells that are all lists of one length."""
        if not isinstance(self._first, str):
            is_present = np.ones(len(array.values), bool) if array.mask is None else ~array.mask
            with suppress(InvalidError):
                block = arrays.of(array.values[is_present].tolist(), self.what)
                if block.values.shape[1:] == (len(self.parts),):
                    return block.with_gaps(is_present)
        return None

    def _vector(self, cell: Any) -> Any:
        if len(vector := parse.vector(cell)) != len(self.parts):
            raise ValueError(f"has {len(vector)} numbers, but the first has {len(self.parts)}")
        return vector


class Component(Column):
    """One column of a vector, or of a table that is a single array."""

    def __init__(self, title: str, whole: Column, nth: int) -> None:
        super().__init__(title, None)
        self.whole, self.nth = whole, nth

    @cached_property
    def array(self) -> Array:
        return self.whole.block.at(np.s_[:, self.nth])

    def _rows(self, rows: slice) -> Array:
        return self.whole.block.at((rows, self.nth))

    @cached_property
    def parts(self) -> list[Column]:
        return []

    def candidate(self, is_sphere: bool) -> Candidate | None:
        if not self.whole.title:
            return super().candidate(is_sphere) if self.name.role else None
        if not self.whole.is_point:
            return None
        roles = (*ANGLES, "z") if self.whole.is_geographic else AXES
        return Candidate(roles[self.nth], FRAMES[0], (False, True, False))

    def is_axis(self, is_sphere: bool) -> bool:
        return bool(self.whole.title) or super().is_axis(is_sphere)

    def named_unit(self, is_sphere: bool) -> Unit | None:
        if self.whole.title:
            return self.whole.name.unit if self.whole.name.has("position", "preferred") else None
        return super().named_unit(is_sphere)


@dataclass(frozen=True)
class Source:
    """A table's columns, before any are chosen."""

    columns: list[Column]
    is_named: bool = True
    index: Sequence[str] = ()  # the names of a frame's index, which is no column
    sky_coords: Mapping[str, list[Column]] = field(default_factory=dict)  # by the SkyCoord's name

    @property
    def has_rows(self) -> bool:
        return all(column.has_rows for column in self.columns[:1])


def of_array(array: Any, titles: list[str]) -> list[Column]:
    whole = Column("", array)
    return [Component(title, whole, nth) for nth, title in enumerate(titles)]


def missing(title: str, rows: int) -> Column:
    """A column of missing values, in float32 so that it widens no other."""
    return Column(title, np.full(rows, np.nan, np.float32))


def _is_frame(given: Any) -> bool:
    return hasattr(type(given), "iloc") and getattr(given, "ndim", None) == 2


def is_uniform_frame(given: Any) -> bool:
    """Whether a frame holds numbers of one dtype, and so becomes an array without a copy."""
    dtypes = set(given.dtypes.tolist()) if _is_frame(given) else ()
    return len(dtypes) == 1 and all(_is_plain(it) and it.kind in arrays.REAL_KINDS for it in dtypes)


def _titles(labels: Sequence[Any]) -> tuple[list[str], bool]:
    """The titles of pandas' labels, and whether any is a string. A MultiIndex's are tuples."""
    levels = [label if isinstance(label, tuple) else (label,) for label in labels]
    titles = ["_".join(filter(None, map(str, each))) for each in levels]
    return titles, any(isinstance(level, str) for each in levels for level in each)


def _of_frame(frame: Any) -> Source | None:
    titles, is_named = _titles(frame.columns.tolist())
    index = [name for name in frame.index.names if isinstance(name, str)]
    if is_uniform_frame(frame):
        return Source(of_array(np.asarray(frame), titles), index=index) if is_named else None
    sources = (
        series.to_numpy() if _is_plain(series.dtype) else series.array
        for _, series in frame.items()
    )
    return Source(list(map(Column, titles, sources)), is_named, index)


def _labels_of(row: Any) -> list[Any]:
    """The labels of a Series or a namedtuple. The latter has `_1` for a field without a name."""
    if hasattr(type(row), "iloc") and row.ndim == 1:
        return list(row.index)
    fields = getattr(row, "_fields", ())
    return [nth if name.startswith("_") else name for nth, name in enumerate(fields)]


def _of_rows(rows: Sequence[Any], what: str) -> Source | None:
    labels = _labels_of(rows[0]) if rows else []
    titles, is_named = _titles(labels)
    if not is_named:
        return None
    for nth, row in enumerate(rows):
        if _labels_of(row) != labels:
            raise InvalidError(f"row {nth} of the {what} has other names than the first")
    return Source(list(map(Column, titles, map(arrays.objects, zip(*rows, strict=True)))))


def _of_arrow(table: Any) -> Source:
    """Leaves out the index of the frame that the table was made from, unless that is a position."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    found = map(Column, table.column_names, table.columns)
    return Source([it for it in found if it.title not in index or it.name.role_on(False)])


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _is_sky(given: Any) -> bool:
    """Whether the object is a SkyCoord, or a coordinate frame with data."""
    return hasattr(type(given), "transform_to")


def _of_sky(sky: Any, prefix: str = "") -> list[Column]:
    """A SkyCoord's longitude and latitude, as columns whose names tell its frame."""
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
    """Flattens a column that has one number in each cell, which is not a vector."""
    return column[:, 0] if column.shape[1:] == (1,) else column


def _of_astropy(table: Any) -> Source:
    found, sky_coords = [], {}
    for title, column in table.columns.items():
        if _is_sky(column):
            sky_coords[title] = _of_sky(column, f"{title}.")
            found += sky_coords[title]
        elif isinstance(column, np.ndarray):
            found.append(Column(title, _squeezed(column)))
        elif not hasattr(column, "jd1"):  # a mixin that is no Time, and may hold the position
            found.append(Column(title, arrays.objects([column] * len(table))))
    return Source(found, sky_coords=sky_coords)


def _of_records(records: Any, what: str) -> Source:
    if records.ndim != 1:
        raise InvalidError(f"the {what} must be a record each, not the shape {records.shape}")
    titles, header = records.dtype.names, getattr(records, "columns", None)  # a FITS table has one
    stated, nulls = (getattr(header, key, [None] * len(titles)) for key in ("units", "nulls"))
    found = []
    for title, unit, null in zip(titles, stated, nulls, strict=True):
        values = _squeezed(records[title])
        if isinstance(null, Integral):
            values = np.ma.masked_equal(values, null)  # type: ignore[no-untyped-call]
        found.append(Column(title, values, units.declared(unit)))
    return Source(found)


def of_table(given: Any, what: str) -> Source | None:
    """The columns of any library's table, or None for a plain array."""
    if isinstance(given, np.ndarray):
        return _of_records(given, what) if given.dtype.names else None
    if isinstance(given, list | tuple):
        return _of_rows(given, what)
    if _is_frame(given):
        return _of_frame(given)
    if hasattr(type(given), "column_names"):
        return _of_arrow(given)
    if hasattr(type(given), "get_columns"):  # polars
        return Source([Column(series.name, series) for series in given.get_columns()])
    if hasattr(type(given), "itercols"):
        return _of_astropy(given)
    if _is_sky(given):
        angles = _of_sky(given)
        return Source(angles, sky_coords={"": angles})
    if getattr(getattr(given, "dtype", None), "names", None):  # such as a data set of HDF5
        return _of_records(np.asarray(given), what)
    return None
