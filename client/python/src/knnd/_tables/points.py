"""Reads points and queries, in any form that users pass, into a Table of numbers in one unit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError
from .._inputs import Table, common_dtype
from . import arrays, columns, parse, rule, units
from .arrays import Array
from .columns import Column, Component, Source
from .parse import ANGLES
from .rule import CHOOSE, PASS_ARRAY, Choice, Rule, titles_of
from .units import DEGREE, HOUR, Unit


class IndexInfo(Protocol):
    """The description of an index, plain or sharded."""

    @property
    def metric(self) -> str: ...
    @property
    def dimensions(self) -> int: ...
    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def coordinate_unit(self) -> str | None: ...


def unit_of(index: IndexInfo) -> Unit | None:
    if index.metric == "sphere":
        return DEGREE
    return units.by_name(index.coordinate_unit) if index.coordinate_unit else None


def rows_of(given: Any, what: str) -> Array:
    """The two-dimensional form of an array, or of a lone column of vectors."""
    array = arrays.of(given, what)
    if array.values.ndim == 1 and array.values.dtype.kind in "OSU":
        column = Column("", array.values if isinstance(given, list | tuple) else given)
        array = column.block if column.parts else array
    if array.values.ndim == 0:
        arrays.numbers(array, what)  # its message suits a stray object better
    if array.values.ndim != 2 or array.values.shape[1] == 0:
        raise InvalidError(
            f"the {what} must have a row each and a column for each dimension, "
            f"not the shape {array.values.shape}"
        )
    return array


def is_empty_table(given: Any) -> bool:
    """Whether a table has names but no rows, and so no cell to tell its columns by."""
    source = columns.of_table(given, "points")
    return source is not None and source.is_named and not source.has_rows


class Reader(NamedTuple):
    """Converts the chosen coordinates to numbers."""

    what: str
    is_sphere: bool = False
    unit: Unit | None = None  # the unit to convert to; by default the columns' own
    skip_invalid: bool | None = None  # None where there is no such option
    first_row: int = 0
    names_have_units: bool = True
    is_later_part: bool = False

    def for_index(self, index: IndexInfo) -> "Reader":
        return self._replace(is_sphere=index.metric == "sphere", unit=unit_of(index))

    def read_all(self, given: Any, source: Source | None) -> Table:
        """Reads an array, or all the columns of its `source`, whatever their names say."""
        if source is None:
            return self.read_array(rows_of(given, self.what))
        table = self._replace(names_have_units=False).read_columns(rule.expanded(source.columns))
        return table if source.is_named else replace(table, columns=())

    def read_array(self, array: Array) -> Table:
        array = arrays.numbers(array, self.what, self.first_row)
        if array.mask is None and array.unit is None:
            return Table(array.values)
        if array.unit and self.unit and self.unit.columns and array.values.ndim:
            places = (np.s_[..., nth, None] for nth in range(array.values.shape[-1]))
            return self._joined([array.at(place) for place in places], is_position=True)
        return self._joined([array], is_position=True)

    def read_columns(self, taken: list[Column]) -> Table:
        if not taken:
            raise InvalidError(f"the {self.what} have no columns")
        named = [it.named_unit(self.is_sphere) if self.names_have_units else None for it in taken]
        if (block := _block_of(taken)) and (block.unit or len(set(named)) == 1):
            table = self.read_array(block._replace(unit=block.unit or named[0]))
        else:
            roles = [column.name.role_on(False) for column in taken]
            roles = list(ANGLES) if self.is_sphere and len(taken) == 2 else roles
            blocks = list(map(self._block, taken, roles, named))
            table = self._joined(blocks, all(column.is_axis(False) for column in taken))
        return replace(table, columns=titles_of(taken))

    def read_choice(self, choice: Choice, advice: str) -> Table:
        """Reads the chosen columns. If their order is in doubt, the values must show it."""
        table = self.read_columns(choice.columns)
        if not choice.is_ordered:
            first, second = table.values.T
            differ = (first < second) | (first > second)  # unlike !=, not for NaN
            if differ.any() and not ((np.abs(first) > 90) & (np.abs(first) <= 360)).any():
                raise InvalidError(
                    f"either of the columns {rule.listing(table.columns)} may be the longitude, "
                    f"which comes first; {advice}"
                )
        return table

    def _block(self, column: Column, role: str | None, unit: Unit | None) -> Array:
        array = arrays.numbers(column.coordinate(role, unit), column.what, self.first_row)
        if array.unit == HOUR:
            hours = array.values if array.mask is None else np.where(array.mask, 0, array.values)
            is_beyond = np.isfinite(hours) & (np.abs(hours) > parse.HOURS_IN_TURN)
            if is_beyond.any():
                row = int(np.argmax(is_beyond))
                raise InvalidError(
                    f"row {self.first_row + row}, column {column.title!r}: "
                    f"{hours[row]} {parse.TOO_MANY_HOURS}"
                )
        return array.at(np.s_[:, None])

    def _joined(self, blocks: list[Array], is_position: bool) -> Table:
        stated = [block.unit for block in blocks]
        target = DEGREE if self.is_sphere else self.unit or _own_unit(stated, is_position)
        for nth, unit in enumerate(stated if self.is_later_part and not self.is_sphere else ()):
            if unit and target and not units.of_column(self.unit, nth):
                raise InvalidError(f"a part has the unit {unit.name}, but the first had none")
        parts = [self._filled(it, units.of_column(target, nth)) for nth, it in enumerate(blocks)]
        if len(parts) > 1:
            dtype = common_dtype(part.dtype for part in parts)
            parts = [np.concatenate([part.T for part in parts], dtype=dtype).T]
        return Table(parts[0], unit=target if any(stated) and not self.is_sphere else None)

    def _filled(self, block: Array, target: Unit | None) -> NDArray[Any]:
        """Converts to that unit, and makes missing values NaN, so that the server skips them."""
        values, mask, unit = block
        if unit and target:
            values = units.convert(values, unit, target, self.what)
        if mask is None:
            return values
        if not self.skip_invalid:
            row = self.first_row + int(np.argmax(np.atleast_2d(mask).any(axis=1)))
            advice = "leave it out" if self.skip_invalid is None else "give skip_invalid=True"
            raise InvalidError(f"row {row} of the {self.what} is masked or missing; {advice}")
        values = values.astype(common_dtype([values.dtype]))
        values[mask] = np.nan
        return values


def _own_unit(stated: list[Unit | None], is_position: bool) -> Unit | None:
    """A position takes its first column's unit. Other columns each keep their own."""
    first = DEGREE if stated[0] == HOUR and len(stated) > 1 else stated[0]
    others = filter(None, set(stated))
    if is_position and (first is None or all(units.is_convertible(it, first) for it in others)):
        return first
    return units.joined(stated)


def _untitled(array: Array) -> Source:
    return Source(columns.of_array(array, [""] * array.values.shape[1]), is_named=False)


def _block_of(taken: list[Column]) -> Array | None:
    """A view of the columns, if they lie side by side in one array and so need no copy."""
    first = taken[0]
    if not isinstance(first, Component) or not all(
        isinstance(each, Component) and each.whole is first.whole and each.nth == nth
        for nth, each in enumerate(taken, first.nth)
    ):
        return None
    return first.whole.block.at(np.s_[:, first.nth : first.nth + len(taken)])


def by_position(given: Any, what: str, unit: Unit | None = None) -> Table:
    """Reads every column, whatever its name, as SciPy and scikit-learn do."""
    source = columns.of_table(given, what)
    if source is not None and source.sky_coords:
        raise InvalidError(
            f"the {what} cannot be a SkyCoord, whose angles are not flat; load it with "
            "metric='sphere', or give its cartesian.xyz.T"
        )
    return Reader(what, unit=unit).read_all(given, source)


def _plain_floats(given: Any) -> NDArray[Any] | None:
    """Reads what needs no closer look, which would slow a lone query: NumPy's own array of floats,
    a list of Python's floats, or a list of just one of these."""
    if type(given) is np.ndarray:
        return given if given.dtype.kind == "f" else None
    if type(given) not in (list, tuple) or not given:
        return None
    if type(given[0]) is float:
        return np.array(given) if set(map(type, given)) == {float} else None
    point = _plain_floats(given[0]) if len(given) == 1 else None
    return None if point is None else point[None]


def any_shape(given: Any, what: str, unit: Unit | None) -> NDArray[Any]:
    """As by_position(), for an array of any shape, with points along its last axis."""
    if (plain := _plain_floats(given)) is not None:
        return plain
    if columns.of_table(given, what) is not None:
        return by_position(given, what, unit).values
    return Reader(what, unit=unit).read_array(arrays.of(given, what)).values


def for_index(
    given: Any,
    describe: Callable[[], IndexInfo],
    skip_invalid: bool,
    first_row: int = 0,
    were_loaded: bool = False,
) -> Table:
    """Reads queries. `describe` is called only if they are a table or have a unit.

    If they `were_loaded` into the index, that load settled which column is the longitude.
    """
    if (plain := _plain_floats(given)) is not None and plain.ndim == 2 and plain.size:
        return Table(plain)
    reader = Reader("queries", False, None, skip_invalid, first_row)
    if columns.is_uniform_frame(given):
        # The usual frame skips the look at each column, which would slow a lone query.
        titles = tuple(given.columns.tolist())
        is_named = all(type(title) is str for title in titles)
        if is_named and titles == describe().columns and not parse.have_units(titles):
            return reader.read_array(Array(np.asarray(given)))
    if (source := columns.of_table(given, reader.what)) is None:
        array = arrays.numbers(rows_of(given, reader.what), reader.what, first_row)
        return (reader.for_index(describe()) if array.unit else reader).read_array(array)
    index = describe()
    reader = reader.for_index(index)
    if not source.is_named:
        return reader.read_all(given, source)
    if not source.has_rows:  # and so no cell to tell a vector by
        return Table(np.empty((0, index.dimensions)), unit=reader.unit)
    choice = Rule(source, index.metric, PASS_ARRAY).for_index(index.columns, index.dimensions)
    if reader.unit is None and titles_of(choice.columns) == index.columns:
        reader = reader._replace(names_have_units=False)  # or the load would have kept one
    return reader.read_choice(Choice(choice.columns) if were_loaded else choice, PASS_ARRAY)


class PointReader:
    """Reads the parts of one load. The first settles the columns and the unit."""

    def __init__(
        self, metric: str | None, box: object, titles: Sequence[str] | None, skip_invalid: bool
    ) -> None:
        is_list = isinstance(titles, Iterable) and not isinstance(titles, str | set)
        self.titles = tuple(titles) if titles is not None and is_list else ()
        if not (is_list or titles is None) or not all(isinstance(it, str) for it in self.titles):
            raise InvalidError("the columns must be a list of names")
        self.skip_invalid = bool(skip_invalid)
        self._metric, self._is_default = metric or "euclidean", metric is None and box is None
        self._reader = Reader("points", metric == "sphere", skip_invalid=self.skip_invalid)
        self._rows = 0
        self._first: Table | None = None
        self._filled: set[str] = set()  # the first part's columns that were not empty

    def next_part(self, given: Any) -> Table:
        try:
            # A shard's parts have been read already.
            table = given if isinstance(given, Table) else self.read(given)
        except InvalidError as failure:
            if self._rows == 0:
                raise
            raise InvalidError(f"in the part from row {self._rows}: {failure}") from None
        self._rows += len(table)
        return table

    def read(self, given: Any, first_row: int = 0) -> Table:
        first = self._first
        unit = None if first is None else first.unit
        reader = self._reader._replace(
            unit=unit, first_row=first_row, is_later_part=first is not None
        )
        table = self._read(given, reader)
        if first is not None:
            return table
        if table.unit and table.unit.columns and len(table.unit.name.encode()) > units.MAX_BYTES:
            raise InvalidError(
                f"the columns' units take more than the {units.MAX_BYTES} bytes that an index "
                "keeps; give plain values, as an array"
            )
        self._first = replace(table, values=table.values[:0].copy())
        return table

    def _read(self, given: Any, reader: Reader) -> Table:
        source = columns.of_table(given, reader.what)
        if source is not None and self._first is not None and not source.has_rows:
            return self._first
        if self.titles:
            return self._read_titled(source or _untitled(rows_of(given, reader.what)), reader)
        if source is None or not source.is_named:
            return reader.read_all(given, source)
        return reader.read_choice(self._by_rule(source), CHOOSE)

    def _as_first(self, source: Source) -> list[Column] | None:
        """The columns that the first part gave, if this is a later one and has them."""
        if self._first is None or not source.is_named:
            return None
        found = rule.all_found(rule.find_columns(self._first.columns, source.columns))
        return None if found is None or rule.truncates_vector(found) else found

    def _by_rule(self, source: Source) -> Choice:
        """Chooses a part's columns. A later part gives the first's, even where they are empty.

        But if it has values in a column where the first had none, the rule is asked again: it may
        now choose others, such as a z, and the load is then refused rather than left without it.
        """
        filled = {column.title for column in source.columns if not column.is_empty}
        if self._first is None:
            self._filled = filled
        same = self._as_first(source)
        if same and filled <= self._filled:
            return Choice(same)
        choice = self._rule(source).position()
        return Choice(same) if same and set(same) == set(choice.columns) else choice

    def _read_titled(self, source: Source, reader: Reader) -> Table:
        if same := self._as_first(source):
            return reader.read_columns(same)
        if choice := rule.pick_columns(source, self.titles, reader.is_sphere):
            is_swapped = self._rule(Source(choice.columns)).is_latitude_first()
            return reader.read_choice(
                Choice(choice.columns[::-1]) if is_swapped else choice, CHOOSE
            )
        taken = rule.expanded(source.columns)
        renamed = [column.renamed(title) for column, title in zip(taken, self.titles, strict=True)]
        # Not swapped, since the queries are likely to be arrays of the same layout.
        for each in (renamed, taken):
            if self._rule(Source(each)).is_latitude_first():
                raise InvalidError(
                    f"the columns are {rule.listing(titles_of(each))}, "
                    "but a sphere takes longitude first"
                )
        for column in renamed if reader.is_sphere else ():
            if column.name.unit not in (None, DEGREE) and column.is_numeric:
                raise InvalidError(
                    f"a sphere takes degrees, and the name {column.title!r} converts nothing; "
                    "convert the values, and leave the unit out of the name"
                )
        return reader._replace(names_have_units=False).read_columns(renamed)

    def _rule(self, source: Source) -> Rule:
        """The rule for a table. Refuses a longitude and a latitude that were given no metric."""
        chooser = Rule(source, self._metric, CHOOSE)
        if self._is_default:
            chooser.require_no_angles()
        return chooser
