"""The search behind KDTree and the transformers, which draws a radius's boundary as SciPy does.

SciPy and scikit-learn take a point if its plain sum of squares is at most r × r. The server sums
with fused operations and compares the root with r, so the two can disagree about a point within a
few units in the last place of the boundary. The server therefore decides all but a thin shell, and
the points in the shell are measured again here. Across a side of a periodic box, those libraries
round a gap as coarsely as the box's length, so there the shell is thicker.
"""

import os
import sys
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _access
from ._client import RETRY_TIME, Client, drop_index
from ._deadline import Deadline
from ._errors import Error, InvalidError, NotFoundError
from ._question import MAX_BINS
from ._results import Doubles, Integers, Lists

T = TypeVar("T")

# A finaliser must not hold a program up for long.
DROP_SECONDS = 5

_clients: weakref.WeakValueDictionary[Hashable, Client] = weakref.WeakValueDictionary()


def _shared_client(server: Client | str | None) -> Client:
    """A client shared by all with the same settings. A given one may be closed, so it is copied."""
    key: Hashable
    if isinstance(server, Client):
        key = settings = server._pool.access, server.timeout, server.retry_time
    else:
        access = _access.resolve(server, None, None, None, None, None, None, None)
        settings = access, None, RETRY_TIME
        # The key has the variables for TLS, because no two SSLContexts are equal.
        tls = frozenset(each for each in os.environ.items() if each[0].startswith("KNND_TLS"))
        key = access.address, access.token, access.shared_memory, tls
    return _clients.get(key) or _clients.setdefault(key, Client(*settings))


def _drop(client: Client, names: set[str]) -> None:
    """Drops the indexes that this process loaded. A forked child leaves its parent's alone."""
    deadline = Deadline(DROP_SECONDS)
    for name in list(names):
        owner = client._pool.temporaries.get(name)
        if owner is not None and not owner.is_inherited and not owner.is_lost():
            with suppress(Error):
                drop_index(client._pool, deadline, name)
        client._pool.temporaries.pop(name, None)


class TempIndex:
    """Points that stay on a server while this object lives, as a temporary index for each metric.

    A pickle holds only the points, and loads them when it is first used.
    """

    def __init__(self, points: Doubles, box: Doubles | None, server: Client | str | None) -> None:
        points.flags.writeable = False  # they must stay equal to the server's copy
        self.points, self.box, self._server = points, box, server
        self._prefix = f"python-{uuid.uuid4().hex}"
        self._names: set[str] = set()  # the indexes that it has tried to load
        self._client: Client | None = None
        self._finalisers: list[Callable[[], object]] = []
        self._is_closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return TempIndex, (self.points, self.box, self._server)

    def close(self) -> None:
        self._is_closed, self._client = True, None
        for finaliser in self._finalisers:
            finaliser()

    def _connected(self) -> Client:
        if self._is_closed:
            raise InvalidError("it has been closed")
        if (client := self._client) is None:
            client = self._client = _shared_client(self._server)
            finaliser = weakref.finalize(self, _drop, client, self._names)
            finaliser.atexit = False  # temporary indexes end with the process anyway
            self._finalisers.append(finaliser)
        return client

    def load(self, metric: str) -> None:
        client, name = self._connected(), f"{self._prefix}-{metric}"
        self._names.add(name)  # before the load, which may take effect even if interrupted
        try:
            client.load(name, self.points, metric=metric, box=self.box, temporary=True)
        finally:
            if self._is_closed:  # by another thread, meanwhile
                _drop(client, self._names)

    def call(self, metric: str, search: Callable[[Client, str], T]) -> T:
        """Calls `search`, after loading the index if the server lacks it: at first, after a
        restart, or because the parent process that loaded it has dropped it or ended."""
        client, name = self._connected(), f"{self._prefix}-{metric}"
        while True:
            if name in client._pool.temporaries:
                try:
                    return search(client, name)
                except NotFoundError:
                    pass
            self.load(metric)


def _are_small_integers(points: Doubles) -> bool:
    """Whether every sum of squared gaps is exact, and no two such sums have the same root."""
    largest = 2.0**24 / np.sqrt(points.shape[-1])
    return all(
        (part == np.rint(part)).all() and (np.abs(part) <= largest).all()
        for part in (points[:16], points)  # the first few settle it for most data
    )


def _rows_at(lists: Lists, positions: NDArray[Any]) -> Integers:
    """The query row of the neighbour at each of those positions."""
    return np.searchsorted(lists.offsets, positions, "right") - 1 + lists.first_row


class Boundary:
    """Searches that decide the points on a radius's boundary as another library does.

    A `limit` is the largest key that is inside: r × r, or r where nothing is squared. `lanes` is
    the number of interleaved sums in which that library adds squares.
    """

    def __init__(self, index: TempIndex, metric: str, lanes: int = 1) -> None:
        self._index, self._metric, self._lanes = index, metric, lanes
        self._is_squared = metric == "euclidean"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Stored pickles may have the index under either name."""
        vars(self).update(state, _index=state.get("_index") or state["_resident"])

    def close(self) -> None:
        self._index.close()

    @cached_property
    def _is_lattice(self) -> bool:
        points, box = self._index.points, self._index.box
        return _are_small_integers(points) and (box is None or _are_small_integers(box))

    def limit(self, radius: Any) -> Doubles:
        with np.errstate(over="ignore"):
            return np.asarray(np.square(radius) if self._is_squared else radius, np.float64)

    def _shell(self, queries: Doubles, limit: Doubles) -> tuple[Doubles, Doubles]:
        """The reported distances up to which a point is surely inside, and possibly inside."""
        box = self._index.box
        if not self._is_squared and box is None:
            return limit, limit
        root = np.sqrt if self._is_squared else np.asarray
        if self._is_lattice and _are_small_integers(queries):
            radius = root(np.floor(limit))
            return radius, radius
        epsilon = np.finfo(np.float64).eps
        radius, slack = root(limit), (queries.shape[1] + 4) * epsilon
        wrap_error = 0 if box is None else box.sum() * epsilon
        return np.maximum(radius * (1 - slack) - wrap_error, 0), radius * (1 + slack) + wrap_error

    def _plain_keys(self, queries: Doubles, ids: Integers) -> Doubles:
        gaps, box = np.abs(self._index.points[ids] - queries), self._index.box
        if box is not None:
            gaps = np.minimum(gaps, np.where(box > 0, box, np.inf) - gaps)
        if self._metric == "chebyshev":
            return np.asarray(gaps.max(axis=1))
        terms, lanes = list((np.square(gaps) if self._is_squared else gaps).T), self._lanes
        interleaved = len(terms) // lanes * lanes
        terms[:interleaved] = [sum(terms[lane:interleaved:lanes]) for lane in range(lanes)]
        return np.asarray(sum(terms))

    def _false_positives(
        self, found: Lists, queries: Doubles, limit: Doubles, inner: Doubles
    ) -> Integers:
        """The positions of the neighbours that the other library would leave out."""
        rows = slice(found.first_row, found.first_row + len(found.counts))
        bound = np.repeat(inner[rows], found.counts) if inner.ndim else inner
        uncertain = np.flatnonzero(found.distances > bound)
        their_rows = _rows_at(found, uncertain)
        keys = self._plain_keys(queries[their_rows], found.ids[uncertain])
        return uncertain[keys > (limit[their_rows] if limit.ndim else limit)]

    def lists(self, queries: Doubles, limit: Doubles) -> tuple[Integers, Integers, Doubles]:
        """Offsets, ids and distances, nearest first. There is one limit, or one for each row."""
        inner, outer = self._shell(queries, limit)
        found = self._index.call(
            self._metric, lambda client, name: client.radius(name, queries, outer)
        )
        outside = self._false_positives(found, queries, limit, inner)
        offsets = found.offsets - np.searchsorted(outside, found.offsets)
        return offsets, np.delete(found.ids, outside), np.delete(found.distances, outside)

    def counts(self, queries: Doubles, limit: Doubles) -> Integers:
        inner, outer = self._shell(queries, limit)

        def count(client: Client, name: str) -> Integers:
            counts = client.count(name, queries, outer)
            if np.array_equal(inner, outer):
                return counts
            rows = np.flatnonzero(counts != client.count(name, queries, inner))
            some = queries[rows]
            its_limit, low, high = (
                each[rows] if each.ndim else each for each in (limit, inner, outer)
            )
            for piece in client.radius_pieces(name, some, high):
                outside = self._false_positives(piece, some, its_limit, low)
                np.subtract.at(counts, rows[_rows_at(piece, outside)], 1)
            return counts

        return self._index.call(self._metric, count)

    def totals(self, queries: Doubles, limits: Doubles) -> Integers:
        """How many pairs are inside each limit."""
        edges = np.nextafter(self._shell(queries, limits), np.inf)  # a bin leaves out its top
        distinct = np.unique(edges)

        def count_below(client: Client, name: str) -> Iterator[Integers]:
            for first in range(0, len(distinct), MAX_BINS):
                some = np.append(0, distinct[first : first + MAX_BINS])
                yield client.pairs(name, queries, some).counts.cumsum()

        below = self._index.call(self._metric, lambda *where: list(count_below(*where)))
        inner, outer = np.concatenate([np.empty(0, np.int64), *below])[
            np.searchsorted(distinct, edges)
        ]
        for nth in np.flatnonzero(inner != outer):
            inner[nth] = self.counts(queries, limits[nth]).sum()
        return np.asarray(inner)

    def _nearest_within(self, queries: Doubles, k: int, reach: float) -> tuple[Integers, Doubles]:
        found = self._index.call(
            self._metric, lambda client, name: client.query(name, queries, k, max_distance=reach)
        )
        return found.ids, np.asarray(found.distances, np.float64)

    def nearest(self, queries: Doubles, k: int, bound: float) -> tuple[Integers, Doubles]:
        """The ids and distances of the k nearest that are closer than the bound, padded."""
        if bound == np.inf:
            return self._nearest_within(queries, k, np.inf)
        limit = np.asarray(np.nextafter(self.limit(bound), -np.inf))
        if limit < 0:
            return np.full((len(queries), k), -1), np.full((len(queries), k), np.inf)
        inner, outer = self._shell(queries, limit)
        ids, distances = self._nearest_within(queries, k, float(outer))
        if inner == outer:
            return ids, distances

        # A false positive may have displaced a point that is inside, so its row is searched again.
        rows, ranks = np.nonzero((distances > inner) & (ids >= 0))
        rows = np.unique(rows[self._plain_keys(queries[rows], ids[rows, ranks]) > limit])
        offsets, inside, their_distances = self.lists(queries[rows], limit)
        positions = offsets[:-1, None] + np.arange(k)
        positions[positions >= offsets[1:, None]] = -1
        ids[rows] = np.append(inside, -1)[positions]
        distances[rows] = np.append(their_distances, np.inf)[positions]
        return ids, distances


# Stored pickles may name these modules, and this class.
Resident = TempIndex
sys.modules["knnd._resident"] = sys.modules["knnd._boundary"] = sys.modules[__name__]
