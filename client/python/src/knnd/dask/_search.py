"""A search, as a task for each chunk of its queries."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from .. import _inputs
from .._errors import InvalidError, StaleError
from .._inputs import Table
from .._tables.points import for_index
from ._batch import Batch, Target
from ._catalogue import Catalogue
from ._chunks import Chunks, Rows, as_read
from ._graph import Graph, keys_of
from ._index import Index, space_of
from ._servers import Servers

# The most in one task: queries, and queries × k.
MOST_ROWS = 1 << 18
MOST_RESULTS = 1 << 22


@dataclass(frozen=True, eq=False)
class OwnRows:
    """In place of queries, makes a self-join: of the array that was loaded, or of its rows from
    `first_row`. Daemons do not give points back, so it must be given again."""

    points: Any
    _: KW_ONLY
    first_row: int = 0


class Search:
    """Pins the shards that the index has now."""

    def __init__(
        self,
        servers: Servers,
        name: str,
        queries: Any,
        unit: str | None,
        skip_invalid: bool,
        generation: int,
        k: int = 1,
    ) -> None:
        generation = _inputs.whole(generation, "the generation", 0, 64)
        self._catalogue = Catalogue(servers)
        self.index = self._catalogue.read(name)
        if generation not in (0, self.index.generation):
            raise StaleError(
                f"index '{name}' was replaced: it is generation {self.index.generation:016x}, "
                f"not {generation:016x}"
            )
        self.space = space_of(self.index)
        is_self_join = isinstance(queries, OwnRows)
        skip_invalid = bool(skip_invalid) or (is_self_join and self.index.points < self.index.rows)
        self.target = Target(servers, self.index, unit, skip_invalid, is_self_join)
        own = queries if isinstance(queries, OwnRows) else OwnRows(queries)
        self._first_row = _inputs.whole(own.first_row, "first_row", 0, 63)
        read = partial(_read, self.target)
        self.chunks = Chunks.of(own.points, "queries", read, min(MOST_ROWS, MOST_RESULTS // k))
        self.scale = self.target.scale(self.chunks.blank)
        self._check(self.index)

    def _check(self, index: Index) -> None:
        blank, rows = self.chunks.blank, len(self.chunks)
        if blank.dimensions != index.dimensions:
            raise InvalidError(
                f"the queries have {blank.dimensions} dimensions, "
                f"but index '{index.name}' has {index.dimensions}"
            )
        if self.target.is_self_join and self._first_row + rows > index.rows:
            raise InvalidError(
                f"index '{index.name}' has {index.rows} rows, "
                f"so not {rows} of them from row {self._first_row}"
            )

    def rehearse(self, method: Callable[..., Any], *question: Any, **options: Any) -> None:
        """Has a daemon judge the question now, about no rows: a task may never ask one."""
        shard = int(np.argmax(self._catalogue.present(self.index)))
        with closing(Batch(self.target, Rows(0, 0, as_read), self.chunks.blank.values)) as batch:
            batch.ask(method, shard, batch.asked, *question, **options)

    def radii(self, radius: Any) -> Any:
        """One number, or an array in the queries' chunks."""
        if not isinstance(radius, da.Array) or radius.ndim == 0:
            radius, mask, _ = given = self.scale.converted(radius, "radii")
            if not (self.target.skip_invalid and radius.ndim):
                radius = _inputs.distances(given, "radii")
            elif mask is not None:  # only a task knows which rows are skipped
                radius = np.where(mask, np.nan, radius)
        return self.chunks.beside(radius, "radius") if radius.ndim else float(radius)

    def array(
        self, answer: Callable[..., Any], question: Any, dtype: DTypeLike, width: int | None = None
    ) -> da.Array:
        """Each chunk is `answer(batch, question)`, where a question that is an array is cut too.

        It has an element for each query, or else `width` of them.
        """
        is_cut = isinstance(question, da.Array)
        graph = Graph(self.chunks.array, *([question] if is_cut else []))
        target = graph.share("target", self.target)
        sizes = self.chunks.sizes
        questions = keys_of(question) if is_cut else [graph.share("ask", question)] * len(sizes)
        for rows, chunk, asked in zip(
            self.chunks.rows(self._first_row), keys_of(self.chunks.array), questions, strict=True
        ):
            graph.add("search", partial(_run, answer, rows), target, chunk, asked)
        chunks = sizes if width is None else (width,) * len(sizes)
        meta = np.empty(0, dtype)
        return da.Array(graph.layers("search"), graph.name("search"), (chunks,), meta=meta)


def _read(target: Target, given: Any, first_row: int) -> Table:
    return for_index(
        given, lambda: target.index, target.skip_invalid, first_row, target.is_self_join
    )


def _run(answer: Callable[..., Any], rows: Rows, target: Target, chunk: Any, question: Any) -> Any:
    with closing(Batch(target, rows, chunk)) as batch:
        return answer(batch, question)
