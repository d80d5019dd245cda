"""Loads a sharded index."""

import logging
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _results
from .._errors import Error, InvalidError
from .._inputs import Table
from .._results import Integers
from . import _catalogue, _routing
from ._catalogue import Catalogue, Edition
from ._graph import Chunks, Graph, Key, Rows, keys_of
from ._index import Index, Shard, generation_of
from ._routing import Space, space_of
from ._servers import Servers, naming, shard_title

# With more of them than this, f32 is widened without a check.
MAX_TINY_POINTS = 1 << 16


class TinyPoints(NamedTuple):
    points: NDArray[Any]  # distinct, and at most one more than MOST
    largest: NDArray[Any]  # one point, if there is any, by which the daemon sees their scale


def _is_tiny(points: NDArray[Any]) -> NDArray[np.bool_]:
    """From this size up, different values are farther apart than daemon/index/underflow.c needs."""
    limits = np.finfo(points.dtype)
    return np.asarray((np.abs(points) < 8 * np.sqrt(limits.tiny) / limits.eps) & (points != 0))


def find_tiny(points: NDArray[Any]) -> TinyPoints:
    tiny = points[np.unique(np.nonzero(_is_tiny(points))[0])]
    largest = [np.argmax(np.abs(points)) // points.shape[1]] if len(points) else []
    return TinyPoints(np.unique(tiny, axis=0)[: MAX_TINY_POINTS + 1], points[largest])


def merge_tiny(found: Sequence[TinyPoints]) -> TinyPoints:
    return find_tiny(np.concatenate([points for each in found for points in each]))


def zeroed_matches(points: NDArray[Any], tiny: TinyPoints) -> NDArray[Any]:
    def records(rows: NDArray[Any]) -> NDArray[Any]:
        unsigned = np.ascontiguousarray(rows + 0)  # which makes -0 into 0
        return unsigned.view(f"V{rows.shape[1] * rows.itemsize}").ravel()

    wanted = np.where(_is_tiny(tiny.points), points.dtype.type(0), tiny.points)
    some = np.unique(points[(points == 0).any(axis=1)], axis=0)
    return np.asarray(some[np.isin(records(some), records(wanted))])


FAN_OUT = 16
JOINS_PER_SHARD = 8  # so that a joined parcel is about an eighth of one


class Parcel(NamedTuple):
    points: NDArray[Any]
    rows: Integers  # ascending
    shards: NDArray[np.int32]


class Promise(NamedTuple):
    """Of a parcel, with no row before `first_row`."""

    key: Key
    first_row: int


def deliver(
    graph: Graph, parcels: Sequence[Promise], shards: range, sample: Parcel
) -> Iterator[list[Key]]:
    """For each shard in turn, its parcels in order. The sample foretells their sizes."""
    if len(shards) == 1:
        yield [parcel.key for parcel in parcels]
        return
    ways = min(len(shards), FAN_OUT)
    bounds = [shards.start + len(shards) * nth // ways for nth in range(ways + 1)]
    groups = [range(*ends) for ends in pairwise(bounds)]
    splits = [graph.add("split", partial(_split, groups), parcel.key) for parcel in parcels]
    for nth, (group, share) in enumerate(zip(groups, _split(groups, sample), strict=True)):
        pieces = [
            Promise(graph.add("piece", operator.itemgetter(nth), split), parcel.first_row)
            for split, parcel in zip(splits, parcels, strict=True)
        ]
        if len(group) > 1:
            pieces = list(_joined(graph, pieces, share.rows, len(group) * JOINS_PER_SHARD))
        yield from deliver(graph, pieces, group, share)


def _joined(
    graph: Graph, pieces: list[Promise], sampled: Integers, count: int
) -> Iterator[Promise]:
    """About `count` runs of equal weight, because sorted input makes pieces very unequal."""

    def run_of(piece: Promise) -> int:
        return int(np.searchsorted(sampled, piece.first_row)) * count // max(len(sampled), 1)

    for _, members in groupby(pieces, run_of):
        run = list(members)
        yield Promise(graph.add("join", _join, [piece.key for piece in run]), run[0].first_row)


def _split(groups: list[range], parcel: Parcel) -> list[Parcel]:
    """Copies, so that none keeps the whole in memory."""
    masks = ((parcel.shards >= group.start) & (parcel.shards < group.stop) for group in groups)
    return [Parcel(parcel.points[mask], parcel.rows[mask], parcel.shards[mask]) for mask in masks]


def _join(parcels: list[Parcel]) -> Parcel:
    return Parcel(*map(np.concatenate, zip(*parcels, strict=True)))


# An upload lives on one connection, so one worker holds a whole shard. A server gets as many
# shards as keep each to about this size, which is also far below a daemon's 2³² rows.
SHARD_BYTES = 1 << 30
# A shard's share of the sample: enough to size it within a few percent, unless the whole sample
# would then pass SAMPLE_BYTES.
MOST_SAMPLED, FEWEST_SAMPLED = 4096, 64
SAMPLE_BYTES = 1 << 27


class Sample(NamedTuple):
    points: NDArray[Any]
    rows: Integers
    valid: int  # how many points it stands for
    tiny: TinyPoints


@dataclass(frozen=True, eq=False)
class Load:
    servers: Servers
    edition: Edition
    dtype: str
    space: Space
    blank: Table
    skip_invalid: bool

    def run(self, chunks: Chunks) -> Index | None:
        """None if a daemon would widen these points to f64, or has widened some."""
        sample = self._take_sample(chunks)
        if self._would_widen(chunks, sample.tiny):
            return None
        shards = [shard for shard in self._send(chunks, sample) if shard is not None]
        if len(shards) < self._count_shards(sample.valid):
            return None
        if sum(shard.points for shard in shards) != sample.valid:
            raise InvalidError("the points changed while they were loaded; persist() them first")
        return Index(
            name=self.edition.name,
            generation=generation_of(len(chunks), shards),
            dtype=self.dtype,
            dimensions=self.space.dimensions,
            metric=self.space.metric,
            columns=self.blank.columns,
            points=sample.valid,
            rows=len(chunks),
            box=self.space.box,
            coordinate_unit=self.blank.unit.name if self.blank.unit else None,
            shards=tuple(shards),
        )

    @property
    def _row_bytes(self) -> int:
        return self.space.dimensions * self.space.dtype.itemsize + 12  # as in a parcel

    def _count_shards(self, points: int) -> int:
        servers = len(self.servers.addresses)
        return servers * max(-(-points * self._row_bytes // (servers * SHARD_BYTES)), 1)

    def _take_sample(self, chunks: Chunks) -> Sample:
        shards = self._count_shards(len(chunks))
        each = max(min(SAMPLE_BYTES // (shards * self._row_bytes), MOST_SAMPLED), FEWEST_SAMPLED)
        rate = min(shards * each / max(len(chunks), 1), 1)
        graph = Graph(chunks.array)
        samples = [
            graph.add("sample", partial(self._sample, rate, rows), key)
            for rows, key in zip(chunks.rows(), keys_of(chunks.array), strict=True)
        ]
        sample: Sample = graph.delayed("samples", _pooled, samples).compute()
        return sample

    def _would_widen(self, chunks: Chunks, tiny: TinyPoints) -> bool:
        """Points too near for their type may land in different shards, so one daemon is shown all
        that could be. It refuses them if no type will do."""
        if len(tiny.points) == 0:
            return False
        if len(tiny.points) > MAX_TINY_POINTS:
            return self.dtype == "f32"
        graph = Graph(chunks.array)
        shared = graph.share("tiny", tiny)
        found = [
            graph.add("twins", partial(self._twins, rows), shared, key)
            for rows, key in zip(chunks.rows(), keys_of(chunks.array), strict=True)
        ]
        twins = graph.delayed("all-twins", np.concatenate, found).compute()
        points = np.concatenate([tiny.points, twins, tiny.largest])
        with (
            naming(f"among the points of '{self.edition.name}' that have tiny coordinates"),
            self.servers.await_connection(self.servers.addresses[0]) as client,
        ):
            probe = client.load("tiny", points, box=self.space.box, temporary=True)
        return probe.dtype != self.dtype

    def _send(self, chunks: Chunks, sample: Sample) -> list[Shard | None]:
        numbers = range(self._count_shards(sample.valid))
        places = self.space.places(sample.points)
        cuts = _routing.choose_splits(places, sample.rows, numbers)
        sampled = Parcel(
            sample.points, sample.rows, _routing.assign_shards(cuts, places, sample.rows)
        )

        graph = Graph(chunks.array)
        shared = graph.share("cuts", cuts)
        parcels = [
            Promise(graph.add("assign", partial(self._assign, rows), shared, key), rows.first)
            for rows, key in zip(chunks.rows(), keys_of(chunks.array), strict=True)
        ]
        uploads = [
            graph.add("upload", partial(self._try_upload, number), keys)
            for number, keys in enumerate(deliver(graph, parcels, numbers, sampled))
        ]
        shards: list[Shard | None] = graph.delayed("shards", _all_or_first_error, uploads).compute()
        return shards

    # The rest run in tasks.

    def _valid_rows(self, rows: Rows, chunk: Any) -> tuple[NDArray[Any], Integers]:
        points = rows.table(chunk, "points").rows(0, rows.count, self.space.dtype)
        valid = self.space.valid(points)
        if not valid.all():
            if not self.skip_invalid:
                at = int(np.argmin(valid))
                raise self.space.refusal(points[at], rows.first + at)
            points = points[valid]
        return points, rows.first + np.flatnonzero(valid)

    def _sample(self, rate: float, rows: Rows, chunk: Any) -> Sample:
        points, numbers = self._valid_rows(rows, chunk)
        random = np.random.default_rng(rows.first)  # so that the same load cuts the same shards
        size = random.binomial(len(points), rate)
        chosen = np.sort(random.choice(len(points), size, replace=False))
        tiny = find_tiny(points if self.space.metric == "euclidean" else points[:0])
        return Sample(points[chosen], numbers[chosen], len(points), tiny)

    def _twins(self, rows: Rows, tiny: TinyPoints, chunk: Any) -> NDArray[Any]:
        return zeroed_matches(self._valid_rows(rows, chunk)[0], tiny)

    def _assign(self, rows: Rows, cuts: _routing.Cut | int, chunk: Any) -> Parcel:
        points, numbers = self._valid_rows(rows, chunk)
        return Parcel(
            points, numbers, _routing.assign_shards(cuts, self.space.places(points), numbers)
        )

    def _try_upload(self, number: int, parcels: list[Parcel]) -> Shard | Error | None:
        """An error waits for the other uploads, or they would land after the tidying."""
        try:
            return self._upload(number, parcels)
        except Error as failure:
            return failure

    def _upload(self, number: int, parcels: list[Parcel]) -> Shard | None:
        """None if the daemon has widened it."""
        name = self.edition.piece(number)
        server = self.servers.addresses[number % len(self.servers.addresses)]
        with (
            naming(shard_title(self.edition.name, number, server)),
            self.servers.await_connection(server) as client,
        ):
            loaded = client.load_parts(
                name,
                ((replace(self.blank, values=each.points), each.rows) for each in parcels),
                metric=self.space.metric,
                box=self.space.box,
                labelled=True,
                expected_rows=sum(len(parcel.rows) for parcel in parcels),
            )
        if loaded.dtype != self.dtype:
            return None
        low, high = self._corners(parcels)
        return Shard(
            name=name,
            server=server,
            generation=loaded.generation,
            points=loaded.points,
            _low=low,
            _high=high,
        )

    def _corners(self, parcels: list[Parcel]) -> tuple[tuple[float, ...], tuple[float, ...]]:
        placed = (self.space.places(each.points) for each in parcels if len(each.points))
        boxes = np.array([(places.min(axis=0), places.max(axis=0)) for places in placed])
        if len(boxes) == 0:
            return (), ()
        return tuple(boxes.min(axis=(0, 1)).tolist()), tuple(boxes.max(axis=(0, 1)).tolist())


def _pooled(samples: list[Sample]) -> Sample:
    points, rows, valid, tiny = zip(*samples, strict=True)
    return Sample(np.concatenate(points), np.concatenate(rows), sum(valid), merge_tiny(tiny))


def _all_or_first_error(outcomes: list[Shard | Error | None]) -> list[Shard | Error | None]:
    for outcome in outcomes:
        if isinstance(outcome, Error):
            raise outcome
    return outcomes


def _claim(
    servers: Servers, edition: Edition, chunks: Chunks, options: dict[str, Any]
) -> _results.Index:
    """Starts each server's first shard empty. So the daemons judge the options and our rights
    before any point is read, and later loads see that this edition is taken."""
    for number, server in enumerate(servers.addresses):
        with naming(f"server {server}"), servers.connect(server) as client:
            blank = client.load(edition.piece(number), chunks.blank, **options)
    return blank


@contextmanager
def _tidying(name: str) -> Iterator[None]:
    """Its failure must not pass for that of the load, nor hide one."""
    try:
        yield
    except Error as failure:
        logging.getLogger("knnd").warning(
            "knnd: unused shards of '%s' may stay until its next load or drop: %s", name, failure
        )


def load(
    servers: Servers, name: str, chunks: Chunks, skip_invalid: bool, options: dict[str, Any]
) -> Index:
    edition = Catalogue(servers).next_edition(name)
    try:
        while True:
            claimed = _claim(servers, edition, chunks, options)
            space = space_of(claimed)
            attempt = Load(servers, edition, claimed.dtype, space, chunks.blank, skip_invalid)
            if index := attempt.run(chunks):
                break
            Catalogue(servers).discard(edition)
            options = options | {"dtype": "f64"}
        Catalogue(servers).confirm(edition, index)
    except BaseException:
        with _tidying(name):
            Catalogue(servers).discard(edition)
        raise
    _catalogue.publish(servers, edition, index)
    with _tidying(name):
        Catalogue(servers).sweep(name)
    return index
