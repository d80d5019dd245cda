"""Which shards a query needs, by a tree of the boxes around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._results import Integers
from ._cuts import halves
from ._index import Shard
from ._space import Doubles, Space

Visits = Iterator[tuple[int, Integers]]  # a shard's number, and the rows to ask it about


@dataclass(frozen=True, eq=False)
class Node:
    low: Doubles
    high: Doubles
    under: "tuple[Node, Node] | int"  # or a shard's number


def _tree(shards: Sequence[Shard], numbers: range) -> Node | None:
    """It has the shape of the cuts, less the empty shards."""
    if len(numbers) == 1:
        shard = shards[numbers[0]]
        low, high = np.array(shard._low), np.array(shard._high)
        return Node(low, high, numbers[0]) if shard.points else None
    one, other = (_tree(shards, half) for half in halves(numbers))
    if one is None or other is None:
        return one or other
    return Node(np.minimum(one.low, other.low), np.maximum(one.high, other.high), (one, other))


class Router:
    def __init__(self, space: Space, shards: Sequence[Shard]) -> None:
        self._space = space
        self._root = _tree(shards, range(len(shards)))

    def homes(self, places: Doubles, rows: Integers, bounds: Doubles) -> Visits:
        """Sends each row to one shard near it, unless its bound does not reach that."""
        waiting = [(self._root, rows)] if self._root else []
        while waiting:
            node, rows = waiting.pop()
            here = places[rows]
            if isinstance(node.under, int):
                if len(rows := rows[self._floors(here, node) <= bounds[rows]]):
                    yield node.under, rows
            elif len(rows):
                one, other = node.under
                is_first = self._floors(here, one) <= self._floors(here, other)
                waiting += [(other, rows[~is_first]), (one, rows[is_first])]

    def reached(self, places: Doubles, rows: Integers, bounds: Doubles) -> Visits:
        """Sends each row to every shard that may hold a key up to its bound, inclusive.

        The caller may lower bounds between visits.
        """
        waiting = [(self._root, rows)] if self._root else []
        while waiting:
            node, rows = waiting.pop()
            rows = rows[self._floors(places[rows], node) <= bounds[rows]]
            if len(rows) == 0:
                continue
            if isinstance(node.under, int):
                yield node.under, rows
            else:
                waiting += [(child, rows) for child in reversed(node.under)]

    def _floors(self, places: Doubles, node: Node) -> Doubles:
        return self._space.floors(places, node.low, node.high)
