"""Points and queries as they were given, read into a Table of numbers in one unit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError
from .._inputs import Table, holding
from . import arrays, columns, names, rule, units
from .arrays import Array
from .columns import Column, Columns, Part
from .names import ANGLES
from .rule import CHOOSE, PASS_ARRAY, Choice, Rule, titles_of
from .units import DEGREE, Unit


class Described(Protocol):
    """An index, plain or sharded."""

    @property
    def metric(self) -> str: ...
    @property
    def dimensions(self) -> int: ...
    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def coordinate_unit(self) -> str | None: ...


def unit_of(index: Described) -> Unit | None:
    if index.metric == "sphere":
        return DEGREE
    return units.named(index.coordinate_unit) if index.coordinate_unit else None


def rows_of(given: Any, what: str) -> Array:
    """Of an array, or of a lone column of vectors."""
    array = arrays.of(given, what)
    if array.values.ndim == 1 and array.values.dtype.kind in "OSU":
        column = Column("", array.values if isinstance(given, list | tuple) else given)
        array = column.block if column.parts else array
    if array.values.ndim == 0:
        arrays.numbers(array, what)  # which has the better message for a stray object
    if array.values.ndim != 2 or array.values.shape[1] == 0:
        raise InvalidError(
            f"the {what} must have a row each and a column for each dimension, "
            f"not the shape {array.values.shape}"
        )
    return array


def _picked(table: Columns, titles: tuple[str, ...], is_sphere: bool) -> list[Column] | None:
    """The columns of those names; or None if they are new names for all of them."""
    found = rule.look_up(titles, table.columns) if table.is_named else []
    if chosen := rule.whole(found):
        return rule.expanded(chosen, is_sphere)
    if found and len(titles) != len(rule.expanded(table.columns)):
        absent = [title for title, column in zip(titles, found, strict=True) if column is None]
        raise InvalidError(
            f"the table has no one column {absent[0]!r}, but "
            f"{rule.listing(titles_of(table.columns))}"
            if absent
            else "the columns name one twice"
        )
    return None


class Reader(NamedTuple):
    """Makes numbers of the coordinates that have been chosen."""

    what: str
    is_sphere: bool = False
    unit: Unit | None = None  # to convert to; by default the first coordinate's
    skip_invalid: bool | None = None  # None where there is no such option
    first_row: int = 0

    def towards(self, index: Described) -> "Reader":
        return self._replace(is_sphere=index.metric == "sphere", unit=unit_of(index))

    def unnamed(self, given: Any, table: Columns | None) -> Table:
        """An array; or all the columns of its `table`, with no regard to their names."""
        if table is None:
            return self.array(rows_of(given, self.what))
        taken = rule.expanded(table.columns)
        return replace(self.columns(taken, [each.stated for each in taken]), columns=())

    def array(self, array: Array) -> Table:
        array = arrays.numbers(array, self.what, self.first_row)
        if array.mask is None and array.unit is None:
            return Table(array.values)
        return self._joined([array])

    def columns(self, taken: list[Column], stated: list[Unit | None] | None = None) -> Table:
        """`stated` has the units for those that have none, by default from their names."""
        if not taken:
            raise InvalidError(f"the {self.what} have no columns")
        stated = stated or [column.unit(self.is_sphere) for column in taken]
        if (block := _block_of(taken)) and (block.unit or len(set(stated)) == 1):
            table = self.array(block._replace(unit=block.unit or stated[0]))
        else:
            roles = [column.name.role_on(False) for column in taken]
            roles = list(ANGLES) if self.is_sphere and len(taken) == 2 else roles
            blocks = [
                column.numbers(role, unit, self.first_row).at(np.s_[:, None])
                for column, role, unit in zip(taken, roles, stated, strict=True)
            ]
            table = self._joined(blocks)
        return replace(table, columns=titles_of(taken))

    def choice(self, choice: Choice, advice: str) -> Table:
        table = self.columns(choice.columns)
        if not choice.is_ordered:
            first, second = table.values.T
            differ = (first < second) | (first > second)  # unlike !=, not for NaN
            if differ.any() and not ((np.abs(first) > 90) & (np.abs(first) <= 360)).any():
                raise InvalidError(
                    f"either of the columns {rule.listing(table.columns)} may be the longitude, "
                    f"which comes first; {advice}"
                )
        return table

    def _joined(self, blocks: list[Array]) -> Table:
        """Features that differ in kind, as a mass and a speed do, stay as they are."""
        stated = [block.unit for block in blocks if block.unit]
        target = DEGREE if self.is_sphere else self.unit
        if target is None and blocks[0].unit:
            is_mixed = not all(units.is_convertible(unit, stated[0]) for unit in set(stated))
            target = None if is_mixed else stated[0]
        parts = [self._filled(block, target) for block in blocks]
        if len(parts) > 1:
            dtype = holding(part.dtype for part in parts)
            parts = [np.concatenate([part.T for part in parts], dtype=dtype).T]
        return Table(parts[0], unit=target if stated and not self.is_sphere else None)

    def _filled(self, block: Array, target: Unit | None) -> NDArray[Any]:
        """In that unit, with NaN for what is missing, which the server then skips."""
        values, mask, unit = block
        if unit and target:
            values = units.convert(values, unit, target, self.what)
        if mask is None:
            return values
        if not self.skip_invalid:
            row = self.first_row + int(np.argmax(np.atleast_2d(mask).any(axis=1)))
            advice = "leave it out" if self.skip_invalid is None else "give skip_invalid=True"
            raise InvalidError(f"row {row} of the {self.what} is masked or missing; {advice}")
        values = values.astype(holding([values.dtype]))
        values[mask] = np.nan
        return values


def _untitled(array: Array) -> Columns:
    return Columns(columns.of_array(array, [""] * array.values.shape[1]), False)


def _block_of(taken: list[Column]) -> Array | None:
    """Columns that are side by side in one array of numbers need no copy."""
    first = taken[0]
    if not isinstance(first, Part) or not all(
        isinstance(each, Part) and each.whole is first.whole and each.nth == nth
        for nth, each in enumerate(taken, first.nth)
    ):
        return None
    return first.whole.block.at(np.s_[:, first.nth : first.nth + len(taken)])


def by_position(given: Any, what: str, unit: Unit | None = None) -> Table:
    """Every column, whatever its name, as SciPy and scikit-learn take them."""
    return Reader(what, unit=unit).unnamed(given, columns.of_table(given, what))


def any_shape(given: Any, what: str, unit: Unit | None) -> NDArray[Any]:
    """The same, for an array of points along its last axis."""
    if columns.of_table(given, what) is not None:
        return by_position(given, what, unit).values
    return Reader(what, unit=unit).array(arrays.of(given, what)).values


def for_index(
    given: Any, describe: Callable[[], Described], skip_invalid: bool, first_row: int = 0
) -> Table:
    """Queries. The index is described only if they have names or a unit."""
    if type(given) is np.ndarray and given.dtype.kind == "f" and given.ndim == 2 and given.size:
        return Table(given)
    reader = Reader("queries", False, None, skip_invalid, first_row)
    if columns.is_uniform_frame(given):
        # The usual frame needs no look at each column, which a lone query would feel.
        titles = tuple(given.columns.tolist())
        is_named = all(type(title) is str for title in titles)
        if is_named and titles == describe().columns and not names.have_units(titles):
            return reader.array(Array(np.asarray(given)))
    table = columns.of_table(given, reader.what)
    if table is None or not table.is_named:
        found = reader.unnamed(given, table)
        return reader.towards(describe()).unnamed(given, table) if found.unit else found
    index = describe()
    if not table.has_rows:  # and so no cell to tell a vector by
        return Table(np.empty((0, index.dimensions)), unit=unit_of(index))
    chooser = Rule(table.columns, index.metric, PASS_ARRAY)
    choice = chooser.for_index(index.columns, index.dimensions)
    return reader.towards(index).choice(choice, PASS_ARRAY)


class Points:
    """Reads the parts of one load. The first settles the columns and the unit."""

    def __init__(
        self, metric: str | None, box: object, titles: Sequence[str] | None, skip_invalid: bool
    ) -> None:
        self.titles = () if titles is None else tuple(titles)
        if isinstance(titles, str | set) or not all(isinstance(it, str) for it in self.titles):
            raise InvalidError("the columns must be a list of names")
        self.skip_invalid = bool(skip_invalid)
        self._metric, self._is_default = metric or "euclidean", metric is None and box is None
        self._reader = Reader("points", metric == "sphere", skip_invalid=self.skip_invalid)
        self._rows = 0
        self._first: Table | None = None
        self._offered: set[str] = set()  # the first part's columns that were not empty

    def next_part(self, given: Any) -> Table:
        try:
            # A shard's parts have been read already.
            table = given if isinstance(given, Table) else self.read(given)
        except InvalidError as refusal:
            if self._rows == 0:
                raise
            raise InvalidError(f"in the part from row {self._rows}: {refusal}") from None
        self._rows += len(table)
        return table

    def read(self, given: Any, first_row: int = 0) -> Table:
        first = self._first
        unit = None if first is None else first.unit
        reader = self._reader._replace(unit=unit, first_row=first_row)
        table = self._read(given, reader)
        if first is None:
            self._first = replace(table, values=table.values[:0].copy())
        elif table.unit and not first.unit:
            raise InvalidError(f"a part has the unit {table.unit.name}, but the first had none")
        return table

    def _read(self, given: Any, reader: Reader) -> Table:
        table = columns.of_table(given, reader.what)
        if table is not None and self._first is not None and not table.has_rows:
            return self._first
        if self.titles:
            return self._chosen(table or _untitled(rows_of(given, reader.what)), reader)
        if table is None or not table.is_named:
            return reader.unnamed(given, table)
        return reader.choice(self._by_rule(table.columns), CHOOSE)

    def _by_rule(self, found: list[Column]) -> Choice:
        offered = {column.title for column in found if not column.is_empty}
        earlier = self._first.columns if self._first is not None else ()
        again = rule.whole(rule.look_up(earlier, found)) if earlier else None
        if again and offered <= self._offered and not rule.cuts_a_vector(again):
            return Choice(again)
        chooser = Rule(found, self._metric, CHOOSE)
        if self._is_default:
            chooser.require_no_angles()
        choice = chooser.position()
        if not earlier:
            self._offered = offered
        return Choice(again) if again and set(again) == set(choice.columns) else choice

    def _chosen(self, table: Columns, reader: Reader) -> Table:
        if chosen := _picked(table, self.titles, reader.is_sphere):
            return reader.columns(self._checked(chosen))
        taken = rule.expanded(table.columns)
        if len(taken) != len(self.titles):
            raise InvalidError(f"there are {len(taken)} columns, but {len(self.titles)} names")
        rule.check_places(titles_of(taken), self.titles)
        renamed = [
            column.renamed(title, reader.is_sphere)
            for column, title in zip(taken, self.titles, strict=True)
        ]
        # Not swapped, since the queries are likely to be arrays of the same layout.
        for each in (renamed, taken):
            if self._checked(each) != each:
                raise InvalidError(
                    f"the columns are {rule.listing(titles_of(each))}, "
                    "but a sphere takes longitude first"
                )
        return reader.columns(renamed)

    def _checked(self, chosen: list[Column]) -> list[Column]:
        chooser = Rule(chosen, self._metric, CHOOSE)
        if self._is_default:
            chooser.require_no_angles()
        return chooser.longitude_first() if self._reader.is_sphere else chosen
