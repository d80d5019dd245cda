"""Divides space among shards, by k-d cuts that give each an equal share of a sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._results import Integers
from ._space import Doubles


@dataclass(frozen=True)
class Cut:
    """Points that lie on it are divided by row, so that no heap of duplicates fills a shard."""

    axis: int
    value: float
    row: int
    below: "Cut | int"  # or a shard's number
    above: "Cut | int"


def halves(shards: range) -> tuple[range, range]:
    return shards[: len(shards) // 2], shards[len(shards) // 2 :]


def choose(places: Doubles, rows: Integers, shards: range) -> Cut | int:
    if len(shards) == 1 or len(rows) == 0:
        return shards[0]
    axis = int(np.argmax(places.std(axis=0)))
    lower, upper = halves(shards)
    order = np.lexsort((rows, places[:, axis]))
    below, above = np.split(order, [len(rows) * len(lower) // len(shards)])
    return Cut(
        axis,
        float(places[above[0], axis]),
        int(rows[above[0]]),
        choose(places[below], rows[below], lower),
        choose(places[above], rows[above], upper),
    )


def assign(cuts: Cut | int, places: Doubles, rows: Integers) -> NDArray[np.int32]:
    """Each point's shard."""
    shards = np.empty(len(rows), np.int32)
    waiting = [(cuts, np.arange(len(rows)))]
    while waiting:
        cut, which = waiting.pop()
        if isinstance(cut, int):
            shards[which] = cut
        elif len(which):
            values = places[which, cut.axis]
            is_below = (values < cut.value) | ((values == cut.value) & (rows[which] < cut.row))
            waiting += [(cut.below, which[is_below]), (cut.above, which[~is_below])]
    return shards
