"""The tasks that carry points from their chunks to their shards, in order of row.

A piece of every chunk for every shard would be too many tasks. So points go first to one of a few
groups of shards, where the pieces are joined again, and so on down.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._results import Integers
from ._graph import Graph, Key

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
