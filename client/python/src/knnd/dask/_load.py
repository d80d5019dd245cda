"""Loads a sharded index: one pass over the array checks and samples it, and another sends it.

Every task may be run again, since a shard's upload replaces that shard with the same bytes.
"""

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
from ._catalogue import Catalogue, Version
from ._graph import Chunks, Graph, Key, Rows
from ._index import Index, Shard, generation_of
from ._routing import Geometry, geometry_of
from ._servers import Servers, error_context, shard_title

# With more tiny points than this, f32 is widened without a check.
MAX_TINY_POINTS = 1 << 16

FAN_OUT = 16
JOINS_PER_SHARD = 8  # so that a joined block is about an eighth of a shard

# An upload lives on one connection, so one worker holds a whole shard. A server gets as many
# shards as keep each to about this size, which is also far below a daemon's 2³² rows.
SHARD_BYTES = 1 << 30
# A shard's share of the sample: enough to size it within a few percent, unless the whole sample
# would then pass SAMPLE_BYTES.
MAX_SAMPLED, MIN_SAMPLED = 4096, 64
SAMPLE_BYTES = 1 << 27


class TinyPoints(NamedTuple):
    """The points that could be so near another that their squared gap underflows.

    Two such points differ only in coordinates that are tiny or 0. So each either has a tiny
    coordinate, or equals a point that has one, with 0 in its place: zeroed_matches() finds those.
    """

    points: NDArray[Any]  # distinct, and at most one more than MAX_TINY_POINTS
    largest: NDArray[Any]  # the largest of all points, if any, which shows the daemon their scale


def _is_tiny(points: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks tiny values. Larger ones that differ are too far apart for the daemon to widen them."""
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
        unsigned = np.ascontiguousarray(rows + 0)  # turns -0 into 0
        return unsigned.view(f"V{rows.shape[1] * rows.itemsize}").ravel()

    wanted = np.where(_is_tiny(tiny.points), points.dtype.type(0), tiny.points)
    some = np.unique(points[(points == 0).any(axis=1)], axis=0)
    return np.asarray(some[np.isin(records(some), records(wanted))])


class Block(NamedTuple):
    """Points on their way to their shards."""

    points: NDArray[Any]
    rows: Integers  # ascending
    shards: NDArray[np.int32]


class BlockRef(NamedTuple):
    """The key of the task that makes a block, which has no row before `first_row`."""

    key: Key
    first_row: int


def shuffle(
    graph: Graph, blocks: Sequence[BlockRef], shards: range, sample: Block
) -> Iterator[list[Key]]:
    """Adds the tasks that move points to shards, and yields each shard's blocks in row order.

    A piece of every chunk for every shard would be too many tasks. So points go first to one of a
    few groups of shards, are joined again there, and so on down. The sample predicts the sizes.
    """
    if len(shards) == 1:
        yield [block.key for block in blocks]
        return
    ways = min(len(shards), FAN_OUT)
    bounds = [shards.start + len(shards) * nth // ways for nth in range(ways + 1)]
    groups = [range(*ends) for ends in pairwise(bounds)]
    splits = [graph.add("split", partial(_split, groups), block.key) for block in blocks]
    for nth, (group, share) in enumerate(zip(groups, _split(groups, sample), strict=True)):
        pieces = [
            BlockRef(graph.add("piece", operator.itemgetter(nth), split), block.first_row)
            for split, block in zip(splits, blocks, strict=True)
        ]
        if len(group) > 1:
            pieces = list(_joined(graph, pieces, share.rows, len(group) * JOINS_PER_SHARD))
        yield from shuffle(graph, pieces, group, share)


def _joined(
    graph: Graph, pieces: list[BlockRef], sampled: Integers, count: int
) -> Iterator[BlockRef]:
    """Joins the pieces into about `count` of equal size. Sorted input makes them very unequal."""

    def run_of(piece: BlockRef) -> int:
        return int(np.searchsorted(sampled, piece.first_row)) * count // max(len(sampled), 1)

    for _, members in groupby(pieces, run_of):
        run = list(members)
        yield BlockRef(graph.add("join", _join, [piece.key for piece in run]), run[0].first_row)


def _split(groups: list[range], block: Block) -> list[Block]:
    """Splits a block by group, into copies, so that none keeps the whole in memory."""
    masks = ((block.shards >= group.start) & (block.shards < group.stop) for group in groups)
    return [Block(block.points[mask], block.rows[mask], block.shards[mask]) for mask in masks]


def _join(blocks: list[Block]) -> Block:
    return Block(*map(np.concatenate, zip(*blocks, strict=True)))


class Sample(NamedTuple):
    points: NDArray[Any]
    rows: Integers
    valid: int  # how many valid points it was drawn from
    tiny: TinyPoints


@dataclass(frozen=True, eq=False)
class Load:
    servers: Servers
    version: Version
    dtype: str
    geometry: Geometry
    meta: Table
    skip_invalid: bool
    tree: bool

    def run(self, chunks: Chunks) -> Index | None:
        """Returns None if a daemon would widen these points to f64, or has widened some."""
        sample = self._take_sample(chunks)
        if self._would_widen(chunks, sample.tiny):
            return None
        shards = [shard for shard in self._send(chunks, sample) if shard is not None]
        if len(shards) < self._count_shards(sample.valid):
            return None
        if sum(shard.points for shard in shards) != sample.valid:
            raise InvalidError("the points changed while they were loaded; persist() them first")
        return Index(
            name=self.version.name,
            generation=generation_of(len(chunks), shards),
            dtype=self.dtype,
            dimensions=self.geometry.dimensions,
            metric=self.geometry.metric,
            columns=self.meta.columns,
            points=sample.valid,
            rows=len(chunks),
            box=self.geometry.box,
            coordinate_unit=self.meta.unit.name if self.meta.unit else None,
            shards=tuple(shards),
        )

    @property
    def _row_bytes(self) -> int:
        return self.geometry.dimensions * self.geometry.dtype.itemsize + 12  # in a Block

    def _count_shards(self, points: int) -> int:
        servers = len(self.servers.addresses)
        return servers * max(-(-points * self._row_bytes // (servers * SHARD_BYTES)), 1)

    def _take_sample(self, chunks: Chunks) -> Sample:
        shards = self._count_shards(len(chunks))
        each = max(min(SAMPLE_BYTES // (shards * self._row_bytes), MAX_SAMPLED), MIN_SAMPLED)
        rate = min(shards * each / max(len(chunks), 1), 1)
        graph = Graph(chunks.array)
        samples = [
            graph.add("sample", partial(self._sample, rate, rows), key)
            for rows, key in chunks.rows()
        ]
        sample: Sample = graph.delayed("samples", _merge_samples, samples).compute()
        return sample

    def _would_widen(self, chunks: Chunks, tiny: TinyPoints) -> bool:
        """Asks one daemon about all the points that may be too near for their dtype, because they
        could land in different shards. It refuses them if no dtype will do."""
        if len(tiny.points) == 0:
            return False
        if len(tiny.points) > MAX_TINY_POINTS:
            return self.dtype == "f32"
        graph = Graph(chunks.array)
        shared = graph.share("tiny", tiny)
        found = [
            graph.add("zeroed", partial(self._zeroed_matches, rows), shared, key)
            for rows, key in chunks.rows()
        ]
        zeroed = graph.delayed("all-zeroed", np.concatenate, found).compute()
        points = np.concatenate([tiny.points, zeroed, tiny.largest])
        with (
            error_context(f"among the points of '{self.version.name}' that have tiny coordinates"),
            self.servers.await_connection(self.servers.addresses[0]) as client,
        ):
            probe = client.load("tiny", points, box=self.geometry.box, temporary=True)
        return probe.dtype != self.dtype

    def _send(self, chunks: Chunks, sample: Sample) -> list[Shard | None]:
        numbers = range(self._count_shards(sample.valid))
        positions = self.geometry.positions(sample.points)
        splits = _routing.choose_splits(positions, sample.rows, numbers)
        sampled = Block(
            sample.points, sample.rows, _routing.assign_shards(splits, positions, sample.rows)
        )

        graph = Graph(chunks.array)
        shared = graph.share("splits", splits)
        blocks = [
            BlockRef(graph.add("assign", partial(self._assign, rows), shared, key), rows.first)
            for rows, key in chunks.rows()
        ]
        uploads = [
            graph.add("upload", partial(self._try_upload, number), keys)
            for number, keys in enumerate(shuffle(graph, blocks, numbers, sampled))
        ]
        shards: list[Shard | None] = graph.delayed("shards", _all_or_first_error, uploads).compute()
        return shards

    # The rest run in tasks.

    def _valid_rows(self, rows: Rows, chunk: Any) -> tuple[NDArray[Any], Integers]:
        points = rows.table(chunk, "points").rows(0, rows.count, self.geometry.dtype)
        valid = self.geometry.valid(points, rows.first, self.skip_invalid)
        return points if valid.all() else points[valid], rows.first + np.flatnonzero(valid)

    def _sample(self, rate: float, rows: Rows, chunk: Any) -> Sample:
        points, numbers = self._valid_rows(rows, chunk)
        random = np.random.default_rng(rows.first)  # so that a repeated load makes the same shards
        size = random.binomial(len(points), rate)
        chosen = np.sort(random.choice(len(points), size, replace=False))
        tiny = find_tiny(points if self.geometry.metric == "euclidean" else points[:0])
        return Sample(points[chosen], numbers[chosen], len(points), tiny)

    def _zeroed_matches(self, rows: Rows, tiny: TinyPoints, chunk: Any) -> NDArray[Any]:
        return zeroed_matches(self._valid_rows(rows, chunk)[0], tiny)

    def _assign(self, rows: Rows, splits: _routing.Split | int, chunk: Any) -> Block:
        points, numbers = self._valid_rows(rows, chunk)
        return Block(
            points,
            numbers,
            _routing.assign_shards(splits, self.geometry.positions(points), numbers),
        )

    def _try_upload(self, number: int, blocks: list[Block]) -> Shard | Error | None:
        """Returns an error rather than raise it, or other uploads could land after the cleanup."""
        try:
            return self._upload(number, blocks)
        except Error as failure:
            return failure

    def _upload(self, number: int, blocks: list[Block]) -> Shard | None:
        """Returns None if the daemon has widened the shard."""
        name = self.version.entry_name(number)
        server = self.servers.addresses[number % len(self.servers.addresses)]
        with (
            error_context(shard_title(self.version.name, number, server)),
            self.servers.await_connection(server) as client,
        ):
            loaded = client.load_parts(
                name,
                ((replace(self.meta, values=each.points), each.rows) for each in blocks),
                metric=self.geometry.metric,
                box=self.geometry.box,
                labelled=True,
                tree=self.tree,
                expected_rows=sum(len(block.rows) for block in blocks),
            )
        if loaded.dtype != self.dtype:
            return None
        low, high = self._corners(blocks)
        return Shard(
            name=name,
            server=server,
            generation=loaded.generation,
            points=loaded.points,
            _low=low,
            _high=high,
        )

    def _corners(self, blocks: list[Block]) -> tuple[tuple[float, ...], tuple[float, ...]]:
        positioned = (self.geometry.positions(each.points) for each in blocks if len(each.points))
        boxes = np.array(
            [(positions.min(axis=0), positions.max(axis=0)) for positions in positioned]
        )
        if len(boxes) == 0:
            return (), ()
        return tuple(boxes.min(axis=(0, 1)).tolist()), tuple(boxes.max(axis=(0, 1)).tolist())


def _merge_samples(samples: list[Sample]) -> Sample:
    points, rows, valid, tiny = zip(*samples, strict=True)
    return Sample(np.concatenate(points), np.concatenate(rows), sum(valid), merge_tiny(tiny))


def _all_or_first_error(outcomes: list[Shard | Error | None]) -> list[Shard | Error | None]:
    for outcome in outcomes:
        if isinstance(outcome, Error):
            raise outcome
    return outcomes


def _reserve(
    servers: Servers, version: Version, chunks: Chunks, options: dict[str, Any]
) -> _results.Index:
    """Loads each server's first shard empty. The daemons thus check the options and our rights
    before any point is read, and later loads see that this version is taken."""
    for number, server in enumerate(servers.addresses):
        with error_context(f"server {server}"), servers.connect(server) as client:
            meta = client.load(version.entry_name(number), chunks.meta, **options)
    return meta


@contextmanager
def _cleanup(name: str) -> Iterator[None]:
    """Logs a failure to clean up, which must neither fail the load nor hide its error."""
    try:
        yield
    except Error as failure:
        logging.getLogger("knnd").warning(
            "knnd: unused shards of '%s' may stay until its next load or drop: %s", name, failure
        )


def load(
    servers: Servers, name: str, chunks: Chunks, skip_invalid: bool, options: dict[str, Any]
) -> Index:
    version = Catalogue(servers).next_version(name)
    try:
        while True:
            reserved = _reserve(servers, version, chunks, options)
            geometry = geometry_of(reserved)
            attempt = Load(
                servers,
                version,
                reserved.dtype,
                geometry,
                chunks.meta,
                skip_invalid,
                options["tree"],
            )
            if index := attempt.run(chunks):
                break
            Catalogue(servers).discard(version)
            options = options | {"dtype": "f64"}
        Catalogue(servers).confirm(version, index)
    except BaseException:
        with _cleanup(name):
            Catalogue(servers).discard(version)
        raise
    _catalogue.publish(servers, version, index)
    with _cleanup(name):
        Catalogue(servers).drop_older(name)
    return index
