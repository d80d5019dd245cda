"""Searches a sharded index, with a task for each chunk of queries."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _inputs
from .._client import Client
from .._errors import InvalidError, NotFoundError, StaleError
from .._inputs import Table
from .._question import Scale, within
from .._results import Integers, Lists, Neighbours, Reals
from .._tables.points import for_index
from ._catalogue import Catalogue
from ._graph import Chunks, Graph, Rows, as_read, keys_of
from ._index import Index
from ._routing import Doubles, Mask, Router, Visits, space_of
from ._servers import Servers, naming, shard_title

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Target:
    """What all the chunks of a search share."""

    servers: Servers
    index: Index
    unit: str | None
    skip_invalid: bool
    is_self_join: bool

    def scale(self, queries: Table) -> Scale:
        return Scale(lambda: self.index, self.unit, queries, self.skip_invalid)


class Batch:
    """Rows are numbered within the chunk here. `asked` are those that can have neighbours."""

    def __init__(self, target: Target, rows: Rows, chunk: Any) -> None:
        self.index, self.is_self_join = target.index, target.is_self_join
        self.first_row, self.size = rows.first, rows.count
        self.space = space_of(target.index)
        self._target = target
        self._router = Router(self.space, target.index.shards)
        self._clients: dict[str, Client] = {}

        table = rows.table(chunk, "queries")
        self._scale = target.scale(table)
        # A self-join's rows are converted as they were for the load.
        dtype = self.space.dtype if self.is_self_join else table.dtype
        self._queries = table.rows(0, self.size, dtype)
        valid = self.space.valid(self._queries)
        if not valid.all():
            if not target.skip_invalid:
                at = int(np.argmin(valid))
                raise self.space.refusal(self._queries[at], self.first_row + at)
            self._queries = np.where(valid[:, None], self._queries, dtype.type(1))  # never asked
        self.asked: Integers = np.flatnonzero(valid)
        self._places = self.space.places(self._queries)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def radii(self, radius: ArrayLike) -> Doubles:
        radii: Doubles = within(radius, self._scale)["radius"]
        return radii

    def bounds(self, distances: ArrayLike) -> Doubles:
        """As a key for each row."""
        return np.full(self.size, self.space.ceilings(distances, self._target.unit))

    def homes(self, bounds: Doubles) -> Visits:
        return self._router.homes(self._places, self.asked, bounds)

    def reached(self, bounds: Doubles) -> Visits:
        return self._router.reached(self._places, self.asked, bounds)

    def ask(
        self, method: Callable[..., T], number: int, rows: Integers, *question: Any, **options: Any
    ) -> T:
        """Calls a method of knnd.Client on the shard's own generation."""
        servers, shard = self._target.servers, self.index.shards[number]
        with naming(shard_title(self.index.name, number, shard.server)):
            if shard.server not in servers.addresses:  # so it must not be sent our token
                raise NotFoundError("it was loaded there, and none of the servers given has it")
            if shard.server not in self._clients:
                self._clients[shard.server] = servers.await_connection(shard.server)
            options |= {"unit": self._target.unit, "generation": shard.generation}
            client = self._clients[shard.server]
            return method(client, shard.name, self._queries[rows], *question, **options)

    def check_own(self, finds_itself: Mask) -> None:
        """A self-join of other points than were loaded would leave out true neighbours."""
        if len(strangers := self.asked[~finds_itself[self.asked]]):
            raise self.stranger(f"row {self.first_row + strangers[0]}")

    def stranger(self, which: str) -> InvalidError:
        return InvalidError(f"{which} of OwnRows is not as it was loaded into '{self.index.name}'")


class Best:
    """Each row's nearest so far, padded."""

    def __init__(self, rows: int, k: int, dtype: np.dtype[Any]) -> None:
        self.ids = np.full((rows, k), -1, np.int64)
        self.distances = np.full((rows, k), np.inf, dtype)
        self.keys = np.full((rows, k), np.inf, dtype)

    def start(self, rows: Integers, found: Neighbours) -> None:
        for ours, theirs in self._beside(found):
            ours[rows, : theirs.shape[1]] = theirs

    def merge(self, rows: Integers, found: Neighbours) -> None:
        matters = found.keys[:, 0] <= self.keys[rows, -1]
        rows = rows[matters]
        ids, distances, keys = (
            np.hstack([ours[rows], theirs[matters]]) for ours, theirs in self._beside(found)
        )
        order = np.lexsort((ids, keys))[:, : self.ids.shape[1]]
        for ours, both in ((self.ids, ids), (self.distances, distances), (self.keys, keys)):
            ours[rows] = np.take_along_axis(both, order, axis=1)

    def leave_out_own(self, batch: Batch) -> None:
        """Or the last, where duplicates with smaller ids have crowded a row's own out."""
        own = batch.first_row + np.arange(batch.size)
        leaving = (self.ids == own[:, None]) & (self.keys == 0)
        leaving[:, -1] |= (self.keys[:, -1] == 0) & (self.ids[:, -1] < own)
        has_one = leaving.any(axis=1)
        batch.check_own(has_one)
        leaving[~has_one, -1] = True  # skipped rows
        shape = batch.size, self.ids.shape[1] - 1
        self.ids, self.distances, self.keys = (
            table[~leaving].reshape(shape) for table in (self.ids, self.distances, self.keys)
        )

    def _beside(self, found: Neighbours) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        return [(self.ids, found.ids), (self.distances, found.distances), (self.keys, found.keys)]


def nearest(batch: Batch, k: int, max_distance: float, ids_only: bool, keys: bool) -> Neighbours:
    k += batch.is_self_join
    best, bounds = Best(batch.size, k, batch.space.dtype), batch.bounds(max_distance)

    def ask(shard: int, rows: Integers) -> Neighbours:
        most = min(k, batch.index.shards[shard].points)
        reach = min(max_distance, float(best.distances[rows, -1].max()))
        return batch.ask(Client.query, shard, rows, most, max_distance=reach, keys=True)

    homes = np.full(batch.size, -1)
    for shard, rows in batch.homes(bounds):
        best.start(rows, ask(shard, rows))
        homes[rows] = shard
    np.minimum(bounds, best.keys[:, -1], out=bounds)
    for shard, reached in batch.reached(bounds):
        if len(rows := reached[homes[reached] != shard]):
            best.merge(rows, ask(shard, rows))
            bounds[rows] = np.minimum(bounds[rows], best.keys[rows, -1])

    if batch.is_self_join:
        best.leave_out_own(batch)
    return Neighbours(
        ids=best.ids,
        counts=(best.ids >= 0).sum(axis=1, dtype=np.int64),
        generation=batch.index.generation,
        _distances=None if ids_only else best.distances,
        _keys=best.keys if keys else None,
    )


def kth(batch: Batch, k: int, max_distance: float) -> Reals:
    return nearest(batch, k, max_distance, ids_only=False, keys=False).distances[:, -1].copy()


def _of_rows(radii: NDArray[np.float64], rows: Integers) -> NDArray[np.float64]:
    return radii[rows] if radii.ndim else radii


def lists(batch: Batch, radius: ArrayLike, ids_only: bool, keys: bool) -> Lists:
    radii = batch.radii(radius)
    no_ids, no_reals = np.empty(0, np.int64), np.empty(0, batch.space.dtype)
    parts = [(no_ids, no_ids, no_reals, no_reals)]
    sources = np.zeros(batch.size, np.int32)  # how many shards have neighbours of each row
    for shard, rows in batch.reached(batch.bounds(radii)):
        found = batch.ask(Client.radius, shard, rows, _of_rows(radii, rows), keys=True)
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
        is_own = (ids == batch.first_row + owners) & (all_keys == 0)
        batch.check_own(np.bincount(owners[is_own], minlength=batch.size) > 0)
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
    for shard, rows in batch.reached(batch.bounds(radii)):
        found[rows] += batch.ask(Client.count, shard, rows, _of_rows(radii, rows))
    if batch.is_self_join:
        batch.check_own(found > 0)
        found[batch.asked] -= 1
    return found


def tally(batch: Batch, edges: NDArray[np.float64]) -> Integers:
    """The pairs below the first edge, those in each bin, and then how many rows were asked.

    The pairs above are all the others, in shards that were skipped too.
    """
    found = np.zeros(len(edges), np.int64)
    for shard, rows in batch.reached(batch.bounds(edges[-1])):
        pairs = batch.ask(Client.pairs, shard, rows, edges)
        found += [pairs.below, *pairs.counts]
    own_bin = np.count_nonzero(batch.space.rounded(edges) == 0)
    if batch.is_self_join and own_bin < len(found):
        found[own_bin] -= len(batch.asked)
        if found[own_bin] < 0:
            raise batch.stranger(f"a row from {batch.first_row} on")
    return np.append(found, len(batch.asked))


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
