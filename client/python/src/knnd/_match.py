"""A search of a match index."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _runs, _schema
from ._codec import Fields
from ._connection import Connection, Reply
from ._errors import InvalidError, misfit
from ._inputs import Table
from ._piece import array_of
from ._question import Portion
from ._results import UNKNOWN, Index, Matches, too_new
from ._runs import I64, ITEM, U32, Items, Runs
from ._search import Pipeline, Span

U8 = np.dtype("u1")


@dataclass(frozen=True)
class Around:
    """Rows of integers. They become items a request at a time, to bound the memory."""

    table: Table
    tolerances: NDArray[Any]
    weights: NDArray[Any]

    def __len__(self) -> int:
        return len(self.table)


def source_of(
    index: Index, queries: Any, tolerance: ArrayLike | None, weights: ArrayLike | None
) -> Runs | Around:
    if UNKNOWN in (index.dtype, index.metric):
        raise too_new(index.name, "dtype or metric")
    if index.metric != "match":
        raise InvalidError(
            f"index '{index.name}' is a {index.metric} index of points; use query(), or load it "
            "with metric='match'"
        )
    if index.dtype != "i64" or isinstance(queries, Items):
        if tolerance is not None or weights is not None:
            raise InvalidError("a tolerance and weights are only for a table of integers")
        if index.dtype == "i64":
            return _runs.of_items(queries)
        return _runs.of_text(queries, f"queries of an index of {index.dtype}")

    table = _runs.table_of(queries, "queries", index.columns)
    if table.dimensions != index.dimensions:
        raise InvalidError(
            f"the queries have {table.dimensions} columns, "
            f"but index '{index.name}' has {index.dimensions}"
        )
    reach = _runs.within(0 if tolerance is None else tolerance, "tolerance", I64, table.dimensions)
    if (reach < 0).any():
        raise InvalidError("the tolerance cannot be negative")
    weights = _runs.within(1 if weights is None else weights, "weights", U32, table.dimensions)
    return Around(table, reach, weights)


@dataclass(frozen=True)
class Wishes:
    name: str
    generation: int
    dtype: str
    source: Runs | Around
    k: int
    candidates: int
    row_numbers: bool

    @property
    def rows(self) -> int:
        return len(self.source)

    def rows_per_request(self, first: int, portion: Portion, connection: Connection) -> int:
        most = min(portion.rows, portion.results // self.k + 1)
        if isinstance(self.source, Runs):
            return self.source.fitting(first, most, connection.rows_per_request(1, portion.bytes))
        row_bytes = U32.itemsize + self.source.table.dimensions * ITEM.itemsize
        return min(most, connection.rows_per_request(row_bytes, portion.bytes))

    def about(self, first: int, end: int, generation: int) -> Fields:
        runs, rows = self.source, (first, end)
        if isinstance(runs, Around):
            runs = _runs.around(runs.table.rows(first, end, I64), runs.tolerances, runs.weights)
            rows = 0, end - first
        match = {
            "name": self.name,
            "generation": generation,
            "k": self.k,
            "dtype": _schema.DTYPES[self.dtype],
            "lengths": runs.lengths(*rows),
            "queries": runs.cut(runs.units, *rows),
            "first_row": first,
            "row_numbers": self.row_numbers,
            "candidates": self.candidates,
        }
        return {"match": match}


class Piece(NamedTuple):
    first: int
    counts: NDArray[Any]
    columns: list[NDArray[Any]]  # ids and scores; and for text, distances and their exactness


class Matching(Pipeline[Wishes]):
    def _answer(self, reply: Reply, span: Span) -> Piece:
        said, wishes = reply.body("matches"), self.question
        counts = array_of(said.counts, U32, len(said.counts) // U32.itemsize)
        total, awaited = int(counts.sum(dtype=I64)), span.end - span.first
        fits = len(counts) <= awaited if reply.message.more else len(counts) == awaited
        if said.first_row != span.first or not fits or counts.max(initial=0) > wishes.k:
            raise misfit()
        if said.labels and wishes.row_numbers:
            raise misfit()
        ids = array_of(said.labels, I64, total) if said.labels else array_of(said.ids, U32, total)
        arrays = [ids, array_of(said.scores, U32, total)]
        if wishes.dtype == "text":
            arrays += array_of(said.distances, U32, total), array_of(said.exact, U8, total)
        piece = Piece(span.first, counts, arrays)
        self._pin(said.generation)
        span.first += len(counts)
        if len(counts):
            self.patience.progress()
        return piece

    def gather(self) -> Matches:
        rows, k = self.question.rows, self.question.k
        paddings = [-1, 0, -1, False] if self.question.dtype == "text" else [-1, 0]
        counts = np.zeros(rows, I64)
        tables: list[NDArray[Any]] = []
        with closing(self.answers()) as answers:
            for piece, release in answers:
                # Only now, when the server has accepted k.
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
