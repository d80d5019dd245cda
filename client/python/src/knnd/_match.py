"""Match indexes: their rows and queries in the wire's forms, and their search."""

import io
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _codec, _inputs
from ._codec import Fields
from ._connection import Connection, Reply
from ._errors import InvalidError, LimitError, unexpected_reply
from ._inputs import I64, U32, Table
from ._pipeline import Pipeline, Span
from ._question import RequestLimits
from ._results import UNKNOWN, Index, Matches, too_new_error
from ._search import array_of, ids_of
from ._tables import arrays, points, rule
from ._tables.columns import of_table

U8 = np.dtype("u1")
ITEM = np.dtype([("low", I64), ("high", I64), ("column", U32), ("weight", U32)])
ADVICE = {
    "u": "; make hashes signed, by .view('i8')",
    "U": "; give categories integer codes, or load strings with dtype='text' or 'tokens'",
}


@dataclass(frozen=True, eq=False)
class Keywords:
    """Rows to load, with any number of values in each of `dimensions` columns. Row i has those
    from `offsets[i]` to `offsets[i + 1]`."""

    offsets: ArrayLike
    values: ArrayLike
    _: KW_ONLY
    columns: ArrayLike = 0
    dimensions: int = 1


@dataclass(frozen=True, eq=False)
class Items:
    """Queries, laid out as Keywords are. A row that has a keyword in an item's column, from `low`
    to `high` inclusive, scores its weight."""

    offsets: ArrayLike
    low: ArrayLike
    high: ArrayLike
    _: KW_ONLY
    columns: ArrayLike = 0
    weights: ArrayLike = 1


def _fits(value: Any) -> bool:
    if isinstance(value, float):
        return value.is_integer() and abs(value) < 2**53
    return isinstance(value, int | np.integer) and -(2**63) <= int(value) < 2**63


def integers(given: Any, what: str) -> NDArray[Any]:
    """An array of any shape, whose values int64 holds exactly. An integer array is not copied."""
    array = _inputs.unmasked(arrays.of(given, what), what)
    if type(given) in (list, tuple) and array.dtype.kind == "f":
        array = np.array(given, object)  # the floats may have rounded some integers
    kind = array.dtype.kind
    if kind in "bi" or (kind == "u" and int(array.max(initial=0)) >> 63 == 0):
        return array
    if kind == "f":
        largest = 2.0 ** min(np.finfo(array.dtype).nmant + 1, 63)
        fits = (np.abs(array) < largest) & (np.rint(array) == array)
    elif kind == "u":
        fits = array < np.uint64(2**63)
    else:
        fits = np.fromiter(map(_fits, array.flat), bool, array.size).reshape(array.shape)
    if fits.all():
        return array.astype(I64)
    place = tuple(np.argwhere(~fits)[0].tolist())
    advice = ADVICE.get(kind, ADVICE["U"] if isinstance(array[place], str) else "")
    raise InvalidError(
        f"the {what} must be exact integers that fit int64, "
        f"but that at {list(place)} is {array[place]!s:.40}{advice}"
    )


def broadcast(given: ArrayLike, what: str, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """An array of `count` integers, from one for all or one for each."""
    array, limits = integers(given, what), np.iinfo(dtype)
    if array.shape not in ((), (count,)):
        raise InvalidError(f"the {what} must be one number or {count}, not the shape {array.shape}")
    if array.size and not limits.min <= int(array.min()) <= int(array.max()) <= limits.max:
        raise InvalidError(f"the {what} cannot be negative, or that large")
    return np.broadcast_to(array.astype(dtype, copy=False), count)


def table_of(given: Any, what: str, titles: tuple[str, ...], are_chosen: bool = False) -> Table:
    """Takes a table's columns of those names if it has them all, and otherwise all but its ids.

    The titles are an index's, or `are_chosen` by a load, which may also rename all the columns.
    """
    if (source := of_table(given, what)) is None:
        return Table(points.rows_of(integers(given, what), what).values)
    if titles and are_chosen:
        choice = rule.pick_columns(source, titles)
        taken = choice.columns if choice else rule.expanded(source.columns)
        names = rule.titles_of(taken) if choice else titles
    else:
        found = (
            rule.all_found(rule.find_columns(titles, source.columns)) if source.is_named else None
        )
        rest = [it for it in source.columns if not it.name.is_own_identifier]
        taken = rule.expanded(found or rest)
        names = rule.titles_of(taken) if source.is_named else ()
        if found is None:
            rule.check_order(names, titles)
    # Column by column, since a common type could be a float.
    values = np.empty((len(given), len(taken)), I64, order="F")
    for nth, column in enumerate(taken):
        values[:, nth] = integers(column.array, f"{what}' {column.what}")
    return Table(points.rows_of(values, what).values, names)


@dataclass(frozen=True)
class RaggedRows:
    """Rows of any lengths, stored end to end. Their elements are bytes, values or items."""

    starts: NDArray[np.int64]  # one for each row, and then the end
    elements: NDArray[Any]
    value_columns: NDArray[Any] | None = None  # the column of each value
    dimensions: int = 1
    columns: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.starts) - 1

    def rows_that_fit(self, first: int, max_rows: int, room: int, per_row: int = 0) -> int:
        """How many rows from `first` fit in `room` bytes: from 1 to `max_rows`."""
        unit = self.elements.itemsize + (
            0 if self.value_columns is None else self.value_columns.itemsize
        )
        starts = self.starts[first : first + max_rows + 1]
        sizes = (starts - starts[0]) * unit + np.arange(len(starts)) * (U32.itemsize + per_row)
        return max(int(np.searchsorted(sizes, room, "right")) - 1, 1)

    def lengths(self, first: int, end: int) -> NDArray[Any]:
        lengths = np.diff(self.starts[first : end + 1])
        if lengths.max(initial=0) >> 32:
            raise LimitError("a row is far above the limit of a request")
        return lengths.astype(U32)

    def bytes_of(self, array: NDArray[Any], first: int, end: int) -> NDArray[np.uint8]:
        """Those rows' part of `array`, which is `elements` or `value_columns`."""
        part = array[self.starts[first] : self.starts[min(end, len(self))]]
        return np.ascontiguousarray(part).view(np.uint8)


def _starts_of(offsets: ArrayLike) -> NDArray[np.int64]:
    starts = integers(offsets, "offsets").astype(I64)
    if starts.ndim != 1 or len(starts) == 0 or starts[0] != 0 or (starts[1:] < starts[:-1]).any():
        raise InvalidError("the offsets must be a list that starts at 0 and never falls")
    return starts


def of_keywords(given: Keywords) -> RaggedRows:
    starts = _starts_of(given.offsets)
    return RaggedRows(
        starts,
        broadcast(given.values, "values", I64, starts[-1]),
        broadcast(given.columns, "columns", U32, starts[-1]),
        _inputs.integer(given.dimensions, "dimensions", 1, 32),
    )


def of_items(given: Items) -> RaggedRows:
    starts = _starts_of(given.offsets)
    low, high = (broadcast(each, "bounds", I64, starts[-1]) for each in (given.low, given.high))
    items = np.empty(len(low), ITEM)
    items["low"], items["high"] = low, high
    items["column"] = broadcast(given.columns, "columns", U32, len(items))
    items["weight"] = broadcast(given.weights, "weights", U32, len(items))
    return RaggedRows(starts, items)


def of_text(given: Any, what: str) -> RaggedRows:
    if isinstance(given, io.IOBase):
        raise InvalidError("a file's lines keep their endings; give its read().splitlines()")
    is_table = getattr(given, "ndim", 1) != 1
    if (
        isinstance(given, str | bytes | set | Mapping)
        or is_table
        or not isinstance(given, Iterable)
    ):
        raise InvalidError(f"the {what} must be a list of strings, one for each row")
    lines = []
    if arrays.library_of(given) == "pyarrow":
        given = given.to_pylist()
    for row, line in enumerate(given):
        if not isinstance(line, str | bytes):
            raise InvalidError(f"the {what} must be strings, but row {row} is {line!r:.40}")
        # Invalid UTF-8 is sent as it is, so that the server's error names the row.
        lines.append(line.encode(errors="surrogatepass") if isinstance(line, str) else line)
    starts = np.cumsum([0, *map(len, lines)], dtype=I64)
    return RaggedRows(starts, np.frombuffer(b"".join(lines), np.uint8))


@dataclass(frozen=True)
class ToleranceRows:
    """Queries as rows of integers. They become items a request at a time, to bound the memory."""

    table: Table
    tolerances: NDArray[Any]
    weights: NDArray[Any]

    def __len__(self) -> int:
        return len(self.table)

    def items(self, first: int, end: int) -> RaggedRows:
        """Makes an item of each value, whose range is the value ± its column's tolerance."""
        values, limits = self.table.rows(first, end, I64), np.iinfo(I64)
        items, (rows, columns) = np.empty(values.shape, ITEM), values.shape
        items["low"] = np.maximum(values, limits.min + self.tolerances) - self.tolerances
        items["high"] = np.minimum(values, limits.max - self.tolerances) + self.tolerances
        items["column"], items["weight"] = np.arange(columns), self.weights
        return RaggedRows(np.arange(rows + 1) * columns, items.ravel())


def queries_for(
    index: Index, queries: Any, tolerance: ArrayLike | None, weights: ArrayLike | None
) -> RaggedRows | ToleranceRows:
    if UNKNOWN in (index.dtype, index.metric):
        raise too_new_error(index.name, "dtype or metric")
    if index.metric != "match":
        raise InvalidError(
            f"index '{index.name}' is a {index.metric} index of points; use query(), or load it "
            "with metric='match'"
        )
    if index.dtype != "i64" or isinstance(queries, Items):
        if tolerance is not None or weights is not None:
            raise InvalidError("a tolerance and weights are only for a table of integers")
        if index.dtype == "i64":
            return of_items(queries)
        return of_text(queries, f"queries of an index of {index.dtype}")

    table = table_of(queries, "queries", index.columns)
    if table.dimensions != index.dimensions:
        raise InvalidError(
            f"the queries have {table.dimensions} columns, "
            f"but index '{index.name}' has {index.dimensions}"
        )
    tolerances = broadcast(
        0 if tolerance is None else tolerance, "tolerance", I64, table.dimensions
    )
    if (tolerances < 0).any():
        raise InvalidError("the tolerance cannot be negative")
    weights = broadcast(1 if weights is None else weights, "weights", U32, table.dimensions)
    return ToleranceRows(table, tolerances, weights)


@dataclass(frozen=True)
class MatchQuestion:
    name: str
    generation: int
    dtype: str
    source: RaggedRows | ToleranceRows
    k: int
    candidates: int
    row_numbers: bool

    @property
    def rows(self) -> int:
        return len(self.source)

    def rows_per_request(self, first: int, limits: RequestLimits, connection: Connection) -> int:
        max_rows = min(limits.rows, limits.results // self.k + 1)
        if isinstance(self.source, RaggedRows):
            return self.source.rows_that_fit(
                first, max_rows, connection.rows_per_request(1, limits.bytes)
            )
        row_bytes = U32.itemsize + self.source.table.dimensions * ITEM.itemsize
        return min(max_rows, connection.rows_per_request(row_bytes, limits.bytes))

    def request(self, first: int, end: int, generation: int) -> Fields:
        ragged, rows = self.source, (first, end)
        if isinstance(ragged, ToleranceRows):
            ragged, rows = ragged.items(first, end), (0, end - first)
        match = {
            "name": self.name,
            "generation": generation,
            "k": self.k,
            "dtype": _codec.DTYPES[self.dtype],
            "lengths": ragged.lengths(*rows),
            "queries": ragged.bytes_of(ragged.elements, *rows),
            "first_row": first,
            "row_numbers": self.row_numbers,
            "candidates": self.candidates,
        }
        return {"match": match}


class MatchPiece(NamedTuple):
    first: int
    counts: NDArray[Any]
    columns: list[NDArray[Any]]  # ids and scores; and for text, distances and their exactness


class MatchSearch(Pipeline[MatchQuestion]):
    def _parse_reply(self, reply: Reply, span: Span) -> MatchPiece:
        body, question = reply.body("matches"), self.question
        counts = array_of(body.counts, U32, len(body.counts) // U32.itemsize)
        total, expected = int(counts.sum(dtype=I64)), span.end - span.first
        fits = len(counts) <= expected if reply.message.more else len(counts) == expected
        if body.first_row != span.first or not fits or counts.max(initial=0) > question.k:
            raise unexpected_reply()
        arrays = [ids_of(body, question.row_numbers), array_of(body.scores, U32, total)]
        if len(arrays[0]) != total:
            raise unexpected_reply()
        if question.dtype == "text":
            arrays += array_of(body.distances, U32, total), array_of(body.exact, U8, total)
        piece = MatchPiece(span.first, counts, arrays)
        self._pin(body.generation)
        span.first += len(counts)
        if len(counts):
            self.deadline.note_progress()
        return piece

    def assemble(self) -> Matches:
        rows, k = self.question.rows, self.question.k
        paddings = [-1, 0, -1, False] if self.question.dtype == "text" else [-1, 0]
        counts = np.zeros(rows, I64)
        tables: list[NDArray[Any]] = []
        with closing(self.answers()) as answers:
            for piece, release in answers:
                # Allocated only once the server has accepted k.
                tables = tables or [np.full((rows, k), padding) for padding in paddings]
                these = slice(piece.first, piece.first + len(piece.counts))
                counts[these] = piece.counts
                present = np.arange(k) < counts[these, None]
                for table, values in zip(tables, piece.columns, strict=True):
                    table[these][present] = values
                release()
        edits = (tables[2], tables[3]) if self.question.dtype == "text" else None
        return Matches(
            ids=tables[0], scores=tables[1], counts=counts, generation=self.generation, _edits=edits
        )


# Stored pickles of Items and Keywords may name this module.
sys.modules["knnd._runs"] = sys.modules[__name__]
