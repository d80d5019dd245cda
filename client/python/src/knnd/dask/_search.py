"""Searches a sharded index, with a task for each chunk of queries.

Each task merges the shards' answers into the one that a single daemon would give. A shard's rows
ascend, so it orders by key and then by the row in the whole array, as the merges do.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _inputs
from .._client import Client
from .._errors import InvalidError, NotFoundError, StaleError
from .._inputs import Table
from .._question import UnitConverter, checked_radii, has_signed_distances
from .._results import Doubles, Integers, Lists, Neighbours, Reals
from .._tables.arrays import Mask
from .._tables.points import for_index
from ._catalogue import Catalogue
from ._graph import Chunks, Graph, Rows, as_read, keys_of
from ._index import Index
from ._routing import Router, Routes, geometry_of
from ._servers import Servers, error_context, shard_title

T = TypeVar("T")

# The most in one task: queries, and queries × k.
MAX_TASK_ROWS = 1 << 18
MAX_TASK_RESULTS = 1 << 22


@dataclass(frozen=True, eq=False)
class SearchContext:
    """What all the chunks of a search share."""

    servers: Servers
    index: Index
    unit: str | None
    skip_invalid: bool
    is_self_join: bool

    def converter(self, queries: Table) -> UnitConverter:
        signed = has_signed_distances(self.index)  # a query that reaches no shard meets no check
        return UnitConverter(lambda: self.index, self.unit, queries, self.skip_invalid, signed)


class Batch:
    """One chunk of queries, inside the task that answers it. Rows are numbered within the chunk."""

    def __init__(self, context: SearchContext, rows: Rows, chunk: Any) -> None:
        self.index, self.is_self_join = context.index, context.is_self_join
        self.first_row, self.size = rows.first, rows.count
        self.geometry = geometry_of(context.index)
        self._context = context
        self._router = Router(self.geometry, context.index.shards)
        self._clients: dict[str, Client] = {}

        table = rows.table(chunk, "queries")
        self._converter = context.converter(table)
        # A self-join's rows are converted as they were for the load.
        dtype = self.geometry.dtype if self.is_self_join else table.dtype
        self._queries = table.rows(0, self.size, dtype)
        valid = self.geometry.valid(self._queries, self.first_row, context.skip_invalid)
        if not valid.all():
            self._queries = np.where(valid[:, None], self._queries, dtype.type(1))  # not sent
        self.valid_rows: Integers = np.flatnonzero(valid)
        self._positions = self._router.positions(self._queries)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def radii(self, radius: ArrayLike) -> Doubles:
        radii: Doubles = checked_radii(radius, self._converter)
        return radii

    def bounds(self, distances: ArrayLike) -> Doubles:
        """Converts distances to an upper bound on each row's keys."""
        return np.full(self.size, self.geometry.upper_bounds(distances, self._context.unit))

    def nearest_shards(self, bounds: Doubles) -> Routes:
        return self._router.nearest_shards(self._positions, self.valid_rows, bounds)

    def shards_in_range(self, bounds: Doubles) -> Routes:
        return self._router.shards_in_range(self._positions, self.valid_rows, bounds)

    def call_shard(
        self, method: Callable[..., T], number: int, rows: Integers, *question: Any, **options: Any
    ) -> T:
        """Calls a method of knnd.Client on the shard's own generation."""
        servers, shard = self._context.servers, self.index.shards[number]
        with error_context(shard_title(self.index.name, number, shard.server)):
            if shard.server not in servers.addresses:  # an unknown server must not get our token
                raise NotFoundError("it was loaded there, and none of the servers given has it")
            if shard.server not in self._clients:
                self._clients[shard.server] = servers.await_connection(shard.server)
            options |= {"unit": self._context.unit, "generation": shard.generation}
            client = self._clients[shard.server]
            return method(client, shard.name, self._queries[rows], *question, **options)

    @cached_property
    def own_bounds(self) -> tuple[Doubles, Doubles]:
        """The least and the greatest that each row's key to itself can be: 0, except under dot."""
        return self.geometry.own_keys(self._queries)

    def own_distances(self, in_doubt: Mask) -> Doubles:
        """Each row's distance to itself: exact if it is `in_doubt`, and otherwise a lower bound."""
        least, most = self.own_bounds
        distances, sought = least.copy(), np.zeros(self.size, bool)
        sought[self.valid_rows] = in_doubt[self.valid_rows]
        for number, shard in enumerate(self.index.shards):
            if shard.points and len(rows := np.flatnonzero(sought)):
                find = partial(_find_own, self.first_row + rows)
                distances_there = self.call_shard(find, number, rows, most[rows])
                sought[rows] = np.isnan(distances_there)
                distances[rows] = distances_there
        self.check_own(~sought)
        return distances

    def check_own_keys(self, rows: Integers, keys: Reals, may_be_absent: Mask) -> None:
        """Checks the keys at which those rows found their own ids, and that no other had to."""
        least, most = self.own_bounds
        is_plausible = may_be_absent.copy()
        is_plausible[rows] = (least[rows] <= keys) & (keys <= most[rows])
        self.check_own(is_plausible)

    def check_own(self, is_plausible: Mask) -> None:
        """Refuses a self-join of points that were not loaded, which would drop true neighbours."""
        if len(mismatched := self.valid_rows[~is_plausible[self.valid_rows]]):
            raise self.not_loaded_error(f"row {self.first_row + mismatched[0]}")

    def not_loaded_error(self, which: str) -> InvalidError:
        return InvalidError(f"{which} of OwnRows is not as it was loaded into '{self.index.name}'")


def _find_own(own: Integers, client: Client, *question: Any, **options: Any) -> Doubles:
    """The distance at which each row lists its own id, or NaN. The lists may be of any length."""
    distances = np.full(len(own), np.nan)
    for piece in client.radius_pieces(*question, **options):
        rows = piece.first_row + np.repeat(np.arange(len(piece.counts)), piece.counts)
        is_own = piece.ids == own[rows]
        distances[rows[is_own]] = piece.distances[is_own]
    return distances


class TopK:
    """Each row's k nearest so far, padded."""

    def __init__(self, rows: int, k: int, dtype: np.dtype[Any]) -> None:
        self.ids = np.full((rows, k), -1, np.int64)
        self.distances = np.full((rows, k), np.inf, dtype)
        self.keys = np.full((rows, k), np.inf, dtype)

    def start(self, rows: Integers, found: Neighbours) -> None:
        for ours, theirs in self._paired(found):
            ours[rows, : theirs.shape[1]] = theirs

    def merge(self, rows: Integers, found: Neighbours) -> None:
        improves = found.keys[:, 0] <= self.keys[rows, -1]
        rows = rows[improves]
        ids, distances, keys = (
            np.hstack([ours[rows], theirs[improves]]) for ours, theirs in self._paired(found)
        )
        order = np.lexsort((ids, keys))[:, : self.ids.shape[1]]
        for ours, both in ((self.ids, ids), (self.distances, distances), (self.keys, keys)):
            ours[rows] = np.take_along_axis(both, order, axis=1)

    def leave_out_own(self, batch: Batch, max_distance: float) -> None:
        """Drops each row's own id; or its last, if it is skipped, displaced or out of reach."""
        own, (_, most) = batch.first_row + np.arange(batch.size), batch.own_bounds
        leaving, last = self.ids == own[:, None], self.keys[:, -1]
        is_displaced = (last < most) | ((last == most) & (self.ids[:, -1] < own))
        may_be_absent = is_displaced | (batch.bounds(max_distance) < most)
        batch.check_own_keys(np.nonzero(leaving)[0], self.keys[leaving], may_be_absent)
        leaving[~leaving.any(axis=1), -1] = True
        shape = batch.size, self.ids.shape[1] - 1
        self.ids, self.distances, self.keys = (
            table[~leaving].reshape(shape) for table in (self.ids, self.distances, self.keys)
        )

    def _paired(self, found: Neighbours) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        return [(self.ids, found.ids), (self.distances, found.distances), (self.keys, found.keys)]


def nearest(batch: Batch, k: int, max_distance: float, ids_only: bool, keys: bool) -> Neighbours:
    k += batch.is_self_join
    best, bounds = TopK(batch.size, k, batch.geometry.dtype), batch.bounds(max_distance)

    def query_shard(shard: int, rows: Integers) -> Neighbours:
        most = min(k, batch.index.shards[shard].points)
        distance_limit = min(max_distance, float(best.distances[rows, -1].max()))
        return batch.call_shard(
            Client.query, shard, rows, most, max_distance=distance_limit, keys=True
        )

    first_shards = np.full(batch.size, -1)
    for shard, rows in batch.nearest_shards(bounds):
        best.start(rows, query_shard(shard, rows))
        first_shards[rows] = shard
    np.minimum(bounds, best.keys[:, -1], out=bounds)
    for shard, in_range in batch.shards_in_range(bounds):
        if len(rows := in_range[first_shards[in_range] != shard]):
            best.merge(rows, query_shard(shard, rows))
            bounds[rows] = np.minimum(bounds[rows], best.keys[rows, -1])

    if batch.is_self_join:
        best.leave_out_own(batch, max_distance)
    return Neighbours(
        ids=best.ids,
        counts=(best.ids >= 0).sum(axis=1, dtype=np.int64),
        generation=batch.index.generation,
        _distances=None if ids_only else best.distances,
        _keys=best.keys if keys else None,
    )


def kth(batch: Batch, k: int, max_distance: float) -> Reals:
    return nearest(batch, k, max_distance, ids_only=False, keys=False).distances[:, -1].copy()


def _of_rows(radii: Doubles, rows: Integers) -> Doubles:
    return radii[rows] if radii.ndim else radii


def lists(batch: Batch, radius: ArrayLike, ids_only: bool, keys: bool) -> Lists:
    radii = batch.radii(radius)
    no_ids, no_reals = np.empty(0, np.int64), np.empty(0, batch.geometry.dtype)
    parts = [(no_ids, no_ids, no_reals, no_reals)]
    sources = np.zeros(batch.size, np.int32)  # how many shards have neighbours of each row
    for shard, rows in batch.shards_in_range(batch.bounds(radii)):
        found = batch.call_shard(Client.radius, shard, rows, _of_rows(radii, rows), keys=True)
        parts.append((np.repeat(rows, found.counts), found.ids, found.distances, found.keys))
        sources[rows] += found.counts > 0
    owners, ids, distances, all_keys = map(np.concatenate, zip(*parts, strict=True))
    del parts

    # Most lists come from one shard, and are in order already.
    order = np.argsort(owners, kind="stable")
    is_mixed = sources[owners[order]] > 1
    mixed = order[is_mixed]
    order[is_mixed] = mixed[np.lexsort((ids[mixed], all_keys[mixed], owners[mixed]))]

    if batch.is_self_join:
        is_own = ids == batch.first_row + owners
        may_be_absent = batch.bounds(radii) < batch.own_bounds[1]
        batch.check_own_keys(owners[is_own], all_keys[is_own], may_be_absent)
        order = order[~is_own[order]]
    return Lists(
        ids=ids[order],
        offsets=np.searchsorted(owners[order], np.arange(batch.size + 1)),
        generation=batch.index.generation,
        first_row=batch.first_row,
        continued=False,
        _distances=None if ids_only else distances[order],
        _keys=all_keys[order] if keys else None,
    )


def counts(batch: Batch, radius: ArrayLike) -> Integers:
    radii = batch.radii(radius)
    found = np.zeros(batch.size, np.int64)
    for shard, rows in batch.shards_in_range(batch.bounds(radii)):
        found[rows] += batch.call_shard(Client.count, shard, rows, _of_rows(radii, rows))
    if batch.is_self_join:
        (least, most), reach = batch.own_bounds, batch.geometry.rounded(radii).astype(np.float64)
        is_within = batch.own_distances((least <= reach) & (reach < most)) <= reach
        found[batch.valid_rows] -= is_within[batch.valid_rows]
        batch.check_own(found >= 0)
    return found


def pair_counts(batch: Batch, edges: Doubles) -> Integers:
    """The pairs below the first edge, those in each bin, and then the number of valid rows.

    The pairs above the last edge are all the others, including those in shards that were skipped.
    """
    found = np.zeros(len(edges), np.int64)
    for shard, rows in batch.shards_in_range(batch.bounds(edges[-1])):
        pairs = batch.call_shard(Client.pairs, shard, rows, edges)
        found += [pairs.below, *pairs.counts]
    if batch.is_self_join:
        rounded = batch.geometry.rounded(edges)
        first, last = (rounded.searchsorted(bound, "right") for bound in batch.own_bounds)
        own_bins = rounded.searchsorted(batch.own_distances(first != last), "right")
        found -= np.bincount(own_bins[batch.valid_rows], minlength=len(edges) + 1)[:-1]
        if (found < 0).any():
            raise batch.not_loaded_error(f"a row from {batch.first_row} on")
    return np.append(found, len(batch.valid_rows))


@dataclass(frozen=True, eq=False)
class OwnRows:
    """In place of queries, makes a self-join: of the array that was loaded, or of its rows from
    `first_row`. Daemons do not give points back, so it must be given again."""

    points: Any
    _: KW_ONLY
    first_row: int = 0


class Search:
    """A search being planned, pinned to the shards that the index has now."""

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
        generation = _inputs.generation(generation)
        self._catalogue = Catalogue(servers)
        self.index = self._catalogue.read(name)
        if generation not in (0, self.index.generation):
            raise StaleError(
                f"index '{name}' was replaced: it is generation {self.index.generation:016x}, "
                f"not {generation:016x}"
            )
        self.geometry = geometry_of(self.index)
        is_self_join = isinstance(queries, OwnRows)
        skip_invalid = bool(skip_invalid) or (is_self_join and self.index.points < self.index.rows)
        self.context = SearchContext(servers, self.index, unit, skip_invalid, is_self_join)
        own = queries if isinstance(queries, OwnRows) else OwnRows(queries)
        self._first_row = _inputs.integer(own.first_row, "first_row", 0, 63)
        read = partial(_read, self.context)
        self.chunks = Chunks.of(
            own.points, "queries", read, min(MAX_TASK_ROWS, MAX_TASK_RESULTS // k)
        )
        self.converter = self.context.converter(self.chunks.meta)
        self._check(self.index)

    def _check(self, index: Index) -> None:
        meta, rows = self.chunks.meta, len(self.chunks)
        if meta.dimensions != index.dimensions:
            raise InvalidError(
                f"the queries have {meta.dimensions} dimensions, "
                f"but index '{index.name}' has {index.dimensions}"
            )
        if self.context.is_self_join and self._first_row + rows > index.rows:
            raise InvalidError(
                f"index '{index.name}' has {index.rows} rows, "
                f"so not {rows} of them from row {self._first_row}"
            )

    def validate(self, method: Callable[..., Any], *question: Any, **options: Any) -> None:
        """Has a daemon check the question now, with no rows, since a task might never send it."""
        shard = int(np.argmax(self._catalogue.present(self.index)))
        with closing(Batch(self.context, Rows(0, 0, as_read), self.chunks.meta.values)) as batch:
            batch.call_shard(method, shard, batch.valid_rows, *question, **options)

    def radii(self, radius: Any) -> Any:
        """Returns one radius, or an array of them in the queries' chunks."""
        if not isinstance(radius, da.Array) or radius.ndim == 0:
            radius, mask, _ = given = self.converter.converted(radius, "radii")
            if not (self.context.skip_invalid and radius.ndim):
                radius = _inputs.distances(given, "radii", signed=self.converter.signed)
            elif mask is not None:  # only a task knows which rows are skipped
                radius = np.where(mask, np.nan, radius)
        return self.chunks.aligned(radius, "radius") if radius.ndim else float(radius)

    def array(
        self, answer: Callable[..., Any], question: Any, dtype: DTypeLike, width: int | None = None
    ) -> da.Array:
        """An array whose chunks are `answer(batch, question)`, with an element for each query, or
        else `width` of them. A question that is an array is chunked like the queries."""
        is_chunked = isinstance(question, da.Array)
        graph = Graph(self.chunks.array, *([question] if is_chunked else []))
        context = graph.share("context", self.context)
        sizes = self.chunks.sizes
        questions = (
            keys_of(question) if is_chunked else [graph.share("question", question)] * len(sizes)
        )
        for (rows, chunk), asked in zip(self.chunks.rows(self._first_row), questions, strict=True):
            graph.add("search", partial(_run, answer, rows), context, chunk, asked)
        chunks = sizes if width is None else (width,) * len(sizes)
        meta = np.empty(0, dtype)
        return da.Array(graph.layers("search"), graph.name("search"), (chunks,), meta=meta)


def _read(context: SearchContext, given: Any, first_row: int) -> Table:
    return for_index(
        given, lambda: context.index, context.skip_invalid, first_row, context.is_self_join
    )


def _run(
    answer: Callable[..., Any], rows: Rows, context: SearchContext, chunk: Any, question: Any
) -> Any:
    with closing(Batch(context, rows, chunk)) as batch:
        return answer(batch, question)
