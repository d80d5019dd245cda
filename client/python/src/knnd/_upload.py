"""Loading an index from any number of chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _columns, _inputs, _runs, _schema
from ._codec import Fields
from ._connection import Connection
from ._errors import InvalidError
from ._inputs import F32, F64, Table
from ._patience import PASSING, Patience
from ._pool import Pool, only_once
from ._results import Index, Integers, index_of
from ._runs import I64, Keywords, Runs

PIECE_BYTES = 1 << 20
PIECE_RUNS = 1 << 15
WINDOW = 16
TEXTUAL = "tokens", "text"

Rows = Table | Runs
Chunk = tuple[Rows, Integers | None]


@dataclass(frozen=True)
class Upload:
    name: str
    metric: str
    box: ArrayLike | None
    dtype: DTypeLike | None
    columns: Sequence[str] | None
    skip_invalid: bool
    gram: int | None

    def chunk_of(self, points: Any, labels: ArrayLike | None) -> Chunk:
        rows = self._rows_of(points)
        return rows, None if labels is None else _inputs.labels(labels, len(rows))

    def chunks_of(self, given: Iterable[Any], labelled: bool) -> Iterator[Chunk]:
        for each in given:
            if not labelled:
                yield self.chunk_of(each, None)
            elif isinstance(each, tuple) and len(each) == 2 and each[1] is not None:
                yield self.chunk_of(*each)
            else:
                raise InvalidError(
                    "each chunk of a labelled index must be a tuple (points, labels)"
                )

    def run(
        self, pool: Pool, patience: Patience, chunks: Iterator[Chunk], expected_rows: int | None
    ) -> Index:
        if (first := next(chunks, None)) is None:
            raise InvalidError("there are no chunks; an empty index needs one with no rows")
        dtype = self._dtype_for(first[0])
        begin = self._begin(first, dtype, expected_rows)
        upload = None
        while True:
            try:
                with pool.lease(patience) as connection:
                    request = connection.send({"upload_begin": begin})
                    connection.receive_last("done")
                    upload = request
                    for chunk in chain([first], chunks):
                        self._check(chunk[0], first[0], dtype)
                        _append(connection, upload, chunk, dtype)
                    return _commit(connection, upload)
            except PASSING as failure:
                if upload is not None:  # it ended with its connection
                    raise
                patience.pause(failure)

    @property
    def _is_textual(self) -> bool:
        return isinstance(self.dtype, str) and self.dtype in TEXTUAL

    def _rows_of(self, given: Any) -> Rows:
        if self.metric != "match":
            if self._is_textual or isinstance(given, Keywords):
                raise InvalidError("keywords, tokens and text need metric='match'")
            return Table.of(given)
        if self._is_textual:
            return _runs.of_text(given, "rows")
        if self.dtype is not None and self.dtype not in ("i64", "int64", np.int64, int):
            raise InvalidError(f"to match, the dtype is i64, tokens or text, not {self.dtype!r}")
        if isinstance(given, Keywords):
            return _runs.of_keywords(given)
        return _runs.table_of(given, "rows")

    def _dtype_for(self, first: Rows) -> np.dtype[Any]:
        if self.metric == "match" or isinstance(first, Runs):
            return I64
        dtype = first.dtype if self.dtype is None else _inputs.real_type(self.dtype)
        return F64 if self.metric == "sphere" else dtype

    def _begin(self, first: Chunk, dtype: np.dtype[Any], expected_rows: int | None) -> Fields:
        table, labels = first
        to_match = _schema.TYPES[str(self.dtype) if self._is_textual else "i64"]
        return {
            "name": _inputs.index_name(self.name),
            "dtype": _inputs.WIRE_TYPES.get(dtype, to_match),
            "dimensions": table.dimensions,
            "metric": _inputs.choice(self.metric, _schema.METRICS, "metric"),
            "columns": self._names(table),
            "skip_invalid": bool(self.skip_invalid),
            "expected_rows": _inputs.whole(expected_rows or 0, "expected_rows", 0, 64),
            "box": None if self.box is None else _inputs.box(self.box, table.dimensions),
            "labelled": labels is not None,
            "gram": None if self.gram is None else _inputs.whole(self.gram, "gram", 1, 32),
        }

    def _names(self, table: Rows) -> _columns.Names:
        names = table.columns if self.columns is None else tuple(self.columns)
        if isinstance(self.columns, str | set) or not all(isinstance(each, str) for each in names):
            raise InvalidError("the columns must be a list of names")
        _columns.check_order(table.columns, names)  # unlike knn's option, ours picks none
        if self.metric == "sphere":
            _columns.check_sphere(table.columns)
            _columns.check_sphere(names)
        return names

    def _check(self, table: Rows, first: Rows, dtype: np.dtype[Any]) -> None:
        if table.dimensions != first.dimensions:
            raise InvalidError(
                f"a chunk has {table.dimensions} columns, but the first had {first.dimensions}"
            )
        if table.columns and first.columns and table.columns != first.columns:
            raise InvalidError(
                f"a chunk has the columns {table.columns}, but the first had {first.columns}"
            )
        if self.dtype is None and isinstance(table, Table) and (dtype, table.dtype) == (F32, F64):
            raise InvalidError("a chunk needs float64, but the first was float32; give a dtype")


def _settle(connection: Connection, most_open: int) -> None:
    while connection.open_requests > most_open:
        connection.receive_last("done")


def _cut(
    connection: Connection, rows: Rows, first: int, dtype: np.dtype[Any], label_bytes: int
) -> tuple[int, Fields]:
    """As many rows from `first` as a piece holds, and where they end."""
    if isinstance(rows, Table):
        row_bytes = rows.dimensions * dtype.itemsize + label_bytes
        end = first + connection.rows_per_request(row_bytes, PIECE_BYTES)
        return end, {"coordinates": rows.rows(first, end, dtype)}
    room = connection.rows_per_request(1, PIECE_BYTES)
    end = first + rows.fitting(first, PIECE_RUNS, room, label_bytes)
    return end, {
        "coordinates": rows.cut(rows.units, first, end),
        "lengths": rows.lengths(first, end),
        "columns": None if rows.places is None else rows.cut(rows.places, first, end),
    }


def _append(connection: Connection, upload: int, chunk: Chunk, dtype: np.dtype[Any]) -> None:
    (rows, labels), end = chunk, 0
    while (first := end) < len(rows):
        _settle(connection, WINDOW - 1)
        end, piece = _cut(connection, rows, first, dtype, 0 if labels is None else labels.itemsize)
        labelling = None if labels is None else labels[first:end]
        connection.send({"upload_piece": {"upload": upload, "labels": labelling, **piece}})
        connection.flush()  # the next chunk may reuse this one's memory


def _commit(connection: Connection, upload: int) -> Index:
    _settle(connection, 0)
    timeout_ms = connection.patience.timeout_ms
    connection.send({"timeout_ms": timeout_ms, "upload_commit": {"upload": upload}})
    with only_once("the load may have taken effect"):
        reply = connection.receive()
    return index_of(reply.body("index"))
