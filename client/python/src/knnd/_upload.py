"""Loads an index from any number of parts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _codec, _inputs, _match, _region, _threads
from ._codec import Fields
from ._connection import Connection
from ._deadline import TRANSIENT_ERRORS, Deadline
from ._errors import InvalidError, LimitError, NotFoundError
from ._inputs import F32, F64, I64, REALS, Table
from ._match import Keywords, RaggedRows
from ._pool import Owner, Pool, at_most_once
from ._region import Slots
from ._results import Index, Integers, decode_index
from ._tables.points import PointReader, is_empty_table
from ._threads import CopyPool

_NAMES: dict[object, str] = {F32: "f32", F64: "f64", I64: "i64"}

# The server has this limit too, but the names of far more columns would not fit a request.
MAX_DIMENSIONS = 4096

PIECE_BYTES = 1 << 20
PIECE_ROWS = 1 << 15
WINDOW = 16
# Through a region. The server copies a piece this large on several threads, as the client does.
SHARED_PIECE_BYTES = 8 << 20
MIN_STRIPE_BYTES = 1 << 19
# Enough to keep both ends busy. More would only touch more fresh pages.
SHARED_WINDOW = 3

RawPart = tuple[Any, ArrayLike | None]  # rows and labels, not yet checked
Rows = Table | RaggedRows
Part = tuple[Rows, Integers | None]


class IndexKind(NamedTuple):
    """The metric and dtype of a new index. Either may imply the other."""

    metric: str
    dtype: str | None  # None leaves the choice of f32 or f64 to the points


def _name_of(dtype: DTypeLike) -> str:
    if isinstance(dtype, str) and dtype in _codec.DTYPES:
        return dtype
    with suppress(TypeError, ValueError, KeyError):
        return _NAMES[np.dtype(dtype).newbyteorder("<")]
    raise InvalidError(
        f"the dtype must be one of {', '.join(_codec.DTYPES)}, "
        f"or NumPy's float32, float64 or int64, not {dtype!r}"
    )


def index_kind(metric: str | None, dtype: DTypeLike | None, rows: object) -> IndexKind:
    name = None if dtype is None else _name_of(dtype)
    cause = f"dtype {name!r}"
    if isinstance(rows, Keywords):
        if name not in (None, "i64"):
            raise InvalidError(f"Keywords are i64, so they do not go with {cause}")
        name, cause = "i64", "Keywords"
    is_real = name is None or name in REALS
    if metric is None:
        metric = "euclidean" if is_real else "match"
    _inputs.choice(metric, _codec.METRICS, "metric")

    if metric == "match":
        if name in REALS:
            raise InvalidError(f"metric 'match' takes i64, tokens or text, not {cause}")
        return IndexKind(metric, name or "i64")
    if not is_real:
        raise InvalidError(f"metric {metric!r} does not go with {cause}; only 'match' does")
    if metric == "sphere":
        if name == "f32":
            raise InvalidError(f"metric 'sphere' works in f64, so it does not go with {cause}")
        return IndexKind(metric, "f64")
    return IndexKind(metric, name)


def _pair_of(part: Any, labelled: bool) -> RawPart:
    if not labelled:
        return part, None
    if isinstance(part, tuple) and len(part) == 2 and part[1] is not None:
        return part
    raise InvalidError("each part of a labelled index must be a tuple (points, labels)")


def peek(parts: Iterable[Any], labelled: bool) -> tuple[Any, Iterator[RawPart]]:
    """Returns the first part's rows, which may decide the kind of index, and all the parts."""
    given = (_pair_of(part, labelled) for part in parts)
    if (first := next(given, None)) is None:
        raise InvalidError("there are no parts; an empty index needs one with no rows")
    while is_empty_table(first[0]) and (following := next(given, None)):
        first = following
    return first[0], chain([first], given)


@dataclass(frozen=True)
class Upload:
    name: str
    kind: IndexKind
    points: PointReader
    box: ArrayLike | None
    tree: bool
    gram: int | None
    ignore_case: bool
    temporary: bool

    def part_of(self, points: Any, labels: ArrayLike | None) -> Part:
        rows = self._rows_of(points)
        if labels is None:
            return rows, None
        skipped = rows.skipped() if self.points.skip_invalid and isinstance(rows, Table) else None
        return rows, _inputs.labels(labels, len(rows), skipped)

    def run(
        self, pool: Pool, deadline: Deadline, parts: Iterator[Part], expected_rows: int | None
    ) -> Index:
        first = next(parts)
        dtype = self._dtype_for(first[0])
        begin = self._begin(first, dtype, expected_rows)
        upload = None
        while True:
            try:
                owner = (
                    pool.open_owner(deadline) if self.temporary else pool.temporaries.get(self.name)
                )
                with pool.lease(deadline, owner) as connection:
                    request = connection.send({"upload_begin": begin})
                    connection.receive_last("done")
                    upload = request
                    sender = PieceSender(connection, upload, dtype, begin["expected_rows"])
                    for part in chain([first], parts):
                        self._check(part[0], first[0], dtype)
                        sender.append(*part)
                    return self._commit(connection, upload, pool, owner)
            except (*TRANSIENT_ERRORS, NotFoundError) as failure:  # not found: the owner was lost
                if upload is not None:  # an upload ends with its connection
                    raise
                deadline.back_off(failure)

    def _commit(
        self, connection: Connection, upload: int, pool: Pool, owner: Owner | None
    ) -> Index:
        """Commits, and records whether the name is now temporary. In doubt it is taken to be, so
        that it cannot lead to a public index."""
        _await_replies(connection, 0)
        timeout_ms, reply = connection.deadline.timeout_ms, None
        try:
            connection.send({"upload_commit": {"upload": upload}}, timeout_ms)
            with at_most_once("the load may have taken effect"):
                reply = connection.receive()
        finally:
            if owner is not None and (reply is None or reply.message.error is None):
                if self.temporary:
                    pool.temporaries[self.name] = owner
                elif reply is not None:
                    pool.temporaries.pop(self.name, None)
        return decode_index(reply.body("index"))

    def _rows_of(self, given: Any) -> Rows:
        if isinstance(given, Keywords):
            if self.kind.dtype != "i64":
                raise InvalidError("a part is Keywords, but the first did not make an index of i64")
            return _match.of_keywords(given)
        if self.kind.dtype == "i64":
            return _match.table_of(given, "rows", self.points.titles, are_chosen=True)
        if self.kind.metric == "match":
            return _match.of_text(given, "rows")
        return self.points.next_part(given)

    def _dtype_for(self, first: Rows) -> np.dtype[Any]:
        """The dtype in which the rows are sent."""
        if self.kind.metric == "match" or isinstance(first, RaggedRows):
            return I64
        return first.dtype if self.kind.dtype is None else _inputs.REALS[self.kind.dtype]

    def _begin(self, first: Part, dtype: np.dtype[Any], expected_rows: int | None) -> Fields:
        table, labels = first
        if table.dimensions > MAX_DIMENSIONS:
            raise LimitError(
                f"the rows have {table.dimensions} columns, "
                f"but an index has 1 to {MAX_DIMENSIONS} dimensions"
            )
        named, unit = self.kind.dtype, table.unit if isinstance(table, Table) else None
        return {
            "name": _inputs.index_name(self.name),
            "dtype": _codec.DTYPES[named] if named else _inputs.WIRE_DTYPES[dtype],
            "dimensions": table.dimensions,
            "metric": _codec.METRICS[self.kind.metric],
            "columns": table.columns or self.points.titles,
            "skip_invalid": self.points.skip_invalid,
            "expected_rows": _inputs.integer(expected_rows or 0, "expected_rows", 0, 64),
            "box": None if self.box is None else _inputs.box(self.box, table.dimensions, unit),
            "labelled": labels is not None,
            "gram": None if self.gram is None else _inputs.integer(self.gram, "gram", 1, 32),
            # These fields are left out unless set, for a server that does not know them.
            "temporary": self.temporary or None,
            "tree": self.tree or None,
            "ignore_case": self.ignore_case or None,
            "coordinate_unit": unit and unit.name,
        }

    def _check(self, table: Rows, first: Rows, dtype: np.dtype[Any]) -> None:
        if table.dimensions != first.dimensions:
            raise InvalidError(
                f"a part has {table.dimensions} columns, but the first had {first.dimensions}"
            )
        if table.columns and first.columns and table.columns != first.columns:
            raise InvalidError(
                f"a part has the columns {table.columns}, but the first had {first.columns}"
            )
        is_narrowed = isinstance(table, Table) and (dtype, table.dtype) == (F32, F64)
        if is_narrowed and self.kind.dtype is None:
            raise InvalidError("a part needs float64, but the first was float32; give a dtype")


def _await_replies(connection: Connection, max_open: int) -> None:
    while connection.open_requests > max_open:
        connection.receive_last("done")


def _copy_in_stripes(copies: CopyPool, to: NDArray[Any], values: NDArray[Any]) -> None:
    stripes = max(min(copies.threads, to.nbytes // MIN_STRIPE_BYTES), 1)
    step = -(-len(to) // stripes)
    for at in range(0, len(to), step):
        copies.submit(partial(_inputs.copy_rows, to[at : at + step], values[at : at + step]))


class PieceSender:
    """Sends the parts of an upload in pieces, through the connection's region where that pays."""

    def __init__(
        self, connection: Connection, upload: int, dtype: np.dtype[Any], expected_rows: int
    ) -> None:
        self._connection, self._upload, self._dtype = connection, upload, dtype
        self._rows_left = expected_rows
        self._slots: Slots | None = None

    def append(self, rows: Rows, labels: Integers | None) -> None:
        """Sends a part. It is no longer borrowed afterwards, so the next may reuse its memory."""
        row_bytes = 0 if labels is None else labels.itemsize
        if isinstance(rows, Table):
            row_bytes += rows.dimensions * self._dtype.itemsize
        # The rows of a match index are integers, and never go through a region.
        if (
            isinstance(rows, Table)
            and self._dtype != I64
            and (slots := self._slots_for(len(rows), row_bytes))
        ):
            self._send_shared(slots, rows, labels, row_bytes)
        else:
            self._send_inline(rows, labels, row_bytes)
        self._rows_left -= len(rows)

    def _slots_for(self, rows: int, row_bytes: int) -> Slots | None:
        connection = self._connection
        if rows * row_bytes < _region.MIN_SHARED_BYTES:
            return None
        if connection.wants_region(max(rows, self._rows_left) * row_bytes):
            _await_replies(connection, 0)
            connection.ask_for_region()
        if self._slots is None and connection.region is not None:
            self._slots = Slots(connection.region, SHARED_PIECE_BYTES)
        return self._slots if self._slots and self._slots.capacity >= row_bytes else None

    def _send_shared(
        self, slots: Slots, table: Table, labels: Integers | None, row_bytes: int
    ) -> None:
        connection = self._connection
        step = connection.rows_per_request(row_bytes, slots.capacity)
        arrays: dict[str, tuple[NDArray[Any], np.dtype[Any]]]
        arrays = {"shared_coordinates": (table.values, self._dtype)}
        if labels is not None:
            arrays["shared_labels"] = labels, I64
        with _threads.copy_pool(len(table) * row_bytes) as copies:
            for first in range(0, len(table), step):
                connection.deadline.check()  # a forked child must not write to its parent's region
                while connection.open_requests >= SHARED_WINDOW or not (slot := slots.take()):
                    connection.receive_last("done")
                piece: dict[str, Any] = {"upload": self._upload}
                for name, (whole, dtype) in arrays.items():
                    values = whole[first : first + step]
                    array, piece[name] = slot.place(values.shape, dtype)
                    _copy_in_stripes(copies, array, values)
                copies.await_all()
                connection.send({"upload_piece": piece}, slot=slot)
                connection.flush()

    def _send_inline(self, rows: Rows, labels: Integers | None, row_bytes: int) -> None:
        connection, end = self._connection, 0
        while (first := end) < len(rows):
            _await_replies(connection, WINDOW - 1)
            end, piece = self._next_piece(rows, first, row_bytes)
            labelling = None if labels is None else labels[first:end]
            fields = {"upload": self._upload, "labels": labelling, **piece}
            connection.send({"upload_piece": fields})
            connection.flush()

    def _next_piece(self, rows: Rows, first: int, row_bytes: int) -> tuple[int, Fields]:
        """Returns the end and the fields of a piece with as many rows from `first` as fit.

        For ragged rows, `row_bytes` leaves out their values.
        """
        if isinstance(rows, Table):
            end = first + self._connection.rows_per_request(row_bytes, PIECE_BYTES)
            return end, {"coordinates": rows.rows(first, end, self._dtype)}
        room = self._connection.rows_per_request(1, PIECE_BYTES)
        end = first + rows.rows_that_fit(first, PIECE_ROWS, room, row_bytes)
        columns = (
            None if rows.value_columns is None else rows.bytes_of(rows.value_columns, first, end)
        )
        values = rows.bytes_of(rows.elements, first, end)
        return end, {"coordinates": values, "lengths": rows.lengths(first, end), "columns": columns}
