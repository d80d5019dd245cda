"""Loading an index from any number of chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _columns, _inputs, _schema
from ._codec import Fields
from ._connection import Connection
from ._errors import InvalidError
from ._inputs import F32, F64, Table
from ._patience import PASSING, Patience
from ._pool import Pool, only_once
from ._results import Index, Integers, index_of

PIECE_BYTES = 1 << 20
WINDOW = 16

Chunk = tuple[Table, Integers | None]


def chunk_of(points: ArrayLike, labels: ArrayLike | None) -> Chunk:
    table = Table.of(points)
    return table, None if labels is None else _inputs.labels(labels, len(table))


def chunks_of(given: Iterable[Any], labelled: bool) -> Iterator[Chunk]:
    for each in given:
        if not labelled:
            yield chunk_of(each, None)
        elif isinstance(each, tuple) and len(each) == 2 and each[1] is not None:
            yield chunk_of(*each)
        else:
            raise InvalidError("each chunk of a labelled index must be a tuple (points, labels)")


@dataclass(frozen=True)
class Upload:
    name: str
    metric: str
    box: ArrayLike | None
    dtype: DTypeLike | None
    columns: Sequence[str] | None
    skip_invalid: bool
    expected_rows: int | None

    def run(self, pool: Pool, patience: Patience, chunks: Iterator[Chunk]) -> Index:
        if (first := next(chunks, None)) is None:
            raise InvalidError("there are no chunks; an empty index needs one with no rows")
        dtype = first[0].dtype if self.dtype is None else _inputs.real_type(self.dtype)
        if self.metric == "sphere":
            dtype = F64
        begin = self._begin(first, dtype)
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

    def _begin(self, first: Chunk, dtype: np.dtype[Any]) -> Fields:
        table, labels = first
        return {
            "name": _inputs.index_name(self.name),
            "type": _inputs.WIRE_TYPES[dtype],
            "dimensions": table.dimensions,
            "metric": _inputs.choice(self.metric, _schema.METRICS, "metric"),
            "columns": self._names(table),
            "skip_invalid": bool(self.skip_invalid),
            "expected_rows": _inputs.whole(self.expected_rows or 0, "expected_rows", 0, 64),
            "box": None if self.box is None else _inputs.box(self.box, table.dimensions),
            "labelled": labels is not None,
        }

    def _names(self, table: Table) -> _columns.Names:
        names = table.columns if self.columns is None else tuple(self.columns)
        if isinstance(self.columns, str | set) or not all(isinstance(each, str) for each in names):
            raise InvalidError("the columns must be a list of names")
        _columns.check_order(table.columns, names)  # unlike knn's option, ours picks none
        if self.metric == "sphere":
            _columns.check_sphere(table.columns)
            _columns.check_sphere(names)
        return names

    def _check(self, table: Table, first: Table, dtype: np.dtype[Any]) -> None:
        if table.dimensions != first.dimensions:
            raise InvalidError(
                f"a chunk has {table.dimensions} columns, but the first had {first.dimensions}"
            )
        if table.columns and first.columns and table.columns != first.columns:
            raise InvalidError(
                f"a chunk has the columns {table.columns}, but the first had {first.columns}"
            )
        if self.dtype is None and (dtype, table.dtype) == (F32, F64):
            raise InvalidError("a chunk needs float64, but the first was float32; give a dtype")


def _settle(connection: Connection, most_open: int) -> None:
    while connection.open_requests > most_open:
        connection.receive_last("done")


def _append(connection: Connection, upload: int, chunk: Chunk, dtype: np.dtype[Any]) -> None:
    table, labels = chunk
    row_bytes = table.dimensions * dtype.itemsize + (0 if labels is None else labels.itemsize)
    step = connection.rows_per_request(row_bytes, PIECE_BYTES)
    for first in range(0, len(table), step):
        _settle(connection, WINDOW - 1)
        piece = {
            "upload": upload,
            "coordinates": table.rows(first, first + step, dtype),
            "labels": None if labels is None else labels[first : first + step],
        }
        connection.send({"upload_piece": piece})
        connection.flush()  # the next chunk may reuse this one's memory


def _commit(connection: Connection, upload: int) -> Index:
    _settle(connection, 0)
    timeout_ms = connection.patience.timeout_ms
    connection.send({"timeout_ms": timeout_ms, "upload_commit": {"upload": upload}})
    with only_once("the load may have taken effect"):
        reply = connection.receive()
    return index_of(reply.body("index"))
