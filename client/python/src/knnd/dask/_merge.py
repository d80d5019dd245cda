"""Answers a batch as one daemon would, from the answers of the shards that it reaches.

A shard's rows ascend, so it orders by key and then by the row in the whole array. So do these.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._client import Client
from .._results import Integers, Lists, Neighbours, Reals
from ._batch import Batch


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
