"""Decides which shard holds a point, and which shards a query needs.

The geometry follows the daemon's metrics, but computes no answer. It only says where to ask, so it
need not round as the daemon does: each bound is widened by more than both can err.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _results
from .._errors import InvalidError
from .._inputs import F32, REALS
from .._results import UNKNOWN, Doubles, Integers, too_new_error
from .._tables.arrays import Mask
from .._tables.units import EARTH_RADIUS
from ._index import Index, Shard

HALF_TURNS = {
    "deg": 180.0,
    "arcmin": 180.0 * 60,
    "arcsec": 180.0 * 3600,
    "km": np.pi * EARTH_RADIUS / 1000,
    "m": np.pi * EARTH_RADIUS,
}

# Routing looks at this many axes at most. With more it would take longer than to ask every shard.
MAX_ROUTED_AXES = 64

Routes = Iterator[tuple[int, Integers]]  # a shard's number, and the rows to ask it about


@dataclass(frozen=True)
class Geometry:
    """A metric's rules: which rows are valid, where they lie, and bounds on their keys."""

    metric: str
    dtype: np.dtype[Any]
    dimensions: int
    box: tuple[float, ...] | None

    def rounded(self, values: ArrayLike) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(self.dtype, copy=False)

    def valid(self, points: NDArray[Any], first_row: int, skip_invalid: bool) -> Mask:
        """Which rows the daemon would take. Raises for any other, unless it is to be skipped."""
        valid: Mask = self._in_range(points).all(axis=1)
        if self.metric == "sphere":
            valid &= np.abs(points[:, 1]) <= 90
        elif self.metric == "cosine":
            valid &= self.rounded(points).any(axis=1)
        if not skip_invalid and not valid.all():
            at = int(np.argmin(valid))
            raise self._invalid_row_error(points[at], first_row + at)
        return valid

    def _invalid_row_error(self, point: NDArray[Any], row: int) -> InvalidError:
        """The error that the daemon would give for this row."""
        if not (in_range := self._in_range(point)).all():
            column = int(np.argmin(in_range))
            fault = (
                "is NaN"
                if np.isnan(point[column])
                else f"{point[column]:g} is outside the range of an "
                f"f{8 * self.dtype.itemsize} index, ±{self._largest:g}"
            )
            return InvalidError(f"row {row}, column {column}: the coordinate {fault}")
        if self.metric == "sphere":
            return InvalidError(
                f"row {row}: the latitude {point[1]:.17g} is beyond ±90; the columns may be "
                "swapped, as longitude (RA) must come first"
            )
        return InvalidError(f"row {row}: a zero vector has no direction, so no cosine distance")

    def positions(self, points: NDArray[Any]) -> Doubles:
        """Valid rows as routing sees them: wrapped into [0, L), or as unit vectors.

        Under dot every shard is searched, so all lie at one place, and are shared out by row.
        """
        if self.metric == "dot":
            return np.zeros((len(points), 1))
        positions: Doubles = self.rounded(points).astype(np.float64)
        if self.metric == "sphere":
            longitude, latitude = np.radians(np.fmod(positions, 360)).T
            across = np.cos(latitude)
            return np.column_stack(
                [np.cos(longitude) * across, np.sin(longitude) * across, np.sin(latitude)]
            )
        if self.metric == "cosine":
            # Scaled first, or the squares may underflow.
            positions /= np.abs(positions).max(axis=1, keepdims=True)
            positions /= np.linalg.norm(positions, axis=1, keepdims=True)
        for axis, period in enumerate(self.box or ()):
            if period < np.inf:
                positions[:, axis] %= period
        return positions

    def lower_bounds(self, positions: Doubles, low: Doubles, high: Doubles) -> Doubles:
        """For each position, a lower bound on the daemon's key to any point in that box."""
        if self.metric == "dot":
            return np.full(len(positions), -np.inf)
        below, above = low - positions, positions - high
        gaps = np.maximum(below, above)
        # Wrapping and scaling err by a share of the period or of 1, however small the gap.
        if self.box is not None:
            periods = np.array(self.box)
            gaps = np.minimum(gaps, periods + np.minimum(below, above))
            gaps -= self._rounding * np.where(periods < np.inf, periods, 0)
        elif self.metric in ("cosine", "sphere"):
            gaps -= self._rounding
        np.maximum(gaps, 0, out=gaps)

        keys: Doubles
        if self.metric == "chebyshev":
            keys = gaps.max(axis=1)
        elif self.metric == "manhattan":
            keys = gaps.sum(axis=1)
        else:
            keys = np.einsum("ij,ij->i", gaps, gaps)
        return keys * (1 - self._rounding) - self._underflow

    def upper_bounds(self, distances: ArrayLike, unit: str | None) -> Doubles:
        """For each distance, an upper bound on the keys that the daemon reports as within it."""
        keys: Doubles = self.rounded(distances).astype(np.float64)
        if self.metric == "dot":
            return keys
        with np.errstate(over="ignore"):
            if self.metric == "euclidean":
                keys = keys**2
            elif self.metric == "cosine":
                keys = 2 * keys
            elif self.metric == "sphere":
                share = np.minimum(keys / HALF_TURNS[unit or "deg"], 1)
                keys = (2 * np.sin(share * np.pi / 2)) ** 2
            return keys * (1 + self._rounding) + self._underflow

    def own_keys(self, points: NDArray[Any]) -> tuple[Doubles, Doubles]:
        """Bounds on each valid row's key to itself, which is also its distance."""
        if self.metric != "dot":
            return np.zeros(len(points)), np.zeros(len(points))
        squares = np.einsum("ij,ij->i", points, points, dtype=np.float64)
        error = squares * self._rounding + self._underflow * points.any(axis=1)
        return -squares - error, np.minimum(error - squares, 0)

    def _in_range(self, values: NDArray[Any]) -> Mask:
        return np.asarray(np.abs(values) <= np.float64(self._largest))

    @property
    def _largest(self) -> float:
        return 1e17 if self.dtype == F32 else 1e150

    @property
    def _rounding(self) -> float:
        """A bound on relative error. A key or a length rounds once for each dimension and a few
        times besides, each time by half an epsilon. This allows for 16 times that."""
        return 8 * (self.dimensions + 8) * float(np.finfo(self.dtype).eps)

    @property
    def _underflow(self) -> float:
        """A bound on absolute error, since a device may flush each step of a key to zero."""
        return 8 * self.dimensions * float(np.finfo(self.dtype).tiny)


def geometry_of(index: Index | _results.Index) -> Geometry:
    if UNKNOWN in (index.dtype, index.metric):  # routing by a guess would lose neighbours
        raise too_new_error(index.name, "dtype or metric")
    return Geometry(index.metric, REALS[index.dtype], index.dimensions, index.box)


@dataclass(frozen=True)
class Split:
    """A k-d split of space. Points that lie on it are divided by row, to share out duplicates."""

    axis: int
    value: float
    row: int
    below: "Split | int"  # or a shard's number
    above: "Split | int"


def halves(shards: range) -> tuple[range, range]:
    return shards[: len(shards) // 2], shards[len(shards) // 2 :]


def choose_splits(positions: Doubles, rows: Integers, shards: range) -> Split | int:
    """Builds k-d splits that give each shard an equal share of a sample."""
    if len(shards) == 1 or len(rows) == 0:
        return shards[0]
    axis = int(np.argmax(positions.std(axis=0)))
    lower, upper = halves(shards)
    order = np.lexsort((rows, positions[:, axis]))
    below, above = np.split(order, [len(rows) * len(lower) // len(shards)])
    return Split(
        axis,
        float(positions[above[0], axis]),
        int(rows[above[0]]),
        choose_splits(positions[below], rows[below], lower),
        choose_splits(positions[above], rows[above], upper),
    )


def assign_shards(splits: Split | int, positions: Doubles, rows: Integers) -> NDArray[np.int32]:
    """Returns each point's shard."""
    shards = np.empty(len(rows), np.int32)
    waiting = [(splits, np.arange(len(rows)))]
    while waiting:
        split, which = waiting.pop()
        if isinstance(split, int):
            shards[which] = split
        elif len(which):
            values = positions[which, split.axis]
            is_below = (values < split.value) | (
                (values == split.value) & (rows[which] < split.row)
            )
            waiting += [(split.below, which[is_below]), (split.above, which[~is_below])]
    return shards


@dataclass(frozen=True, eq=False)
class Node:
    low: Doubles
    high: Doubles
    children: "tuple[Node, Node] | int"  # or a shard's number


def _routed_axes(shards: Sequence[Shard]) -> Integers:
    """The axes along which the shards lie furthest apart. Any axes give a true lower bound."""
    middles = [np.add(shard._low, shard._high) / 2 for shard in shards if shard.points]
    spreads = np.ptp(middles, axis=0) if middles else np.empty(0)
    return np.sort(np.argsort(-spreads, kind="stable")[:MAX_ROUTED_AXES])


def _tree(shards: Sequence[Shard], numbers: range, axes: Integers) -> Node | None:
    """A tree of the shards' bounding boxes, in the shape of the splits but without empty shards."""
    if len(numbers) == 1:
        shard = shards[numbers[0]]
        if shard.points == 0:
            return None
        return Node(np.take(shard._low, axes), np.take(shard._high, axes), numbers[0])
    one, other = (_tree(shards, half, axes) for half in halves(numbers))
    if one is None or other is None:
        return one or other
    return Node(np.minimum(one.low, other.low), np.maximum(one.high, other.high), (one, other))


class Router:
    def __init__(self, geometry: Geometry, shards: Sequence[Shard]) -> None:
        self._axes = _routed_axes(shards)
        box = geometry.box and tuple(geometry.box[axis] for axis in self._axes)
        self._whole, self._routed = geometry, replace(geometry, box=box)
        self._root = _tree(shards, range(len(shards)), self._axes)

    def positions(self, points: NDArray[Any]) -> Doubles:
        """Valid rows as the methods below take them."""
        return self._whole.positions(points)[:, self._axes]

    def nearest_shards(self, positions: Doubles, rows: Integers, bounds: Doubles) -> Routes:
        """Sends each row to one shard near it, unless its bound does not reach that."""
        waiting = [(self._root, rows)] if self._root else []
        while waiting:
            node, rows = waiting.pop()
            here = positions[rows]
            if isinstance(node.children, int):
                if len(rows := rows[self._lower_bounds(here, node) <= bounds[rows]]):
                    yield node.children, rows
            elif len(rows):
                one, other = node.children
                is_first = self._lower_bounds(here, one) <= self._lower_bounds(here, other)
                waiting += [(other, rows[~is_first]), (one, rows[is_first])]

    def shards_in_range(self, positions: Doubles, rows: Integers, bounds: Doubles) -> Routes:
        """Sends each row to every shard that may hold a key up to its bound, inclusive.

        The caller may lower bounds between visits.
        """
        waiting = [(self._root, rows)] if self._root else []
        while waiting:
            node, rows = waiting.pop()
            rows = rows[self._lower_bounds(positions[rows], node) <= bounds[rows]]
            if len(rows) == 0:
                continue
            if isinstance(node.children, int):
                yield node.children, rows
            else:
                waiting += [(child, rows) for child in reversed(node.children)]

    def _lower_bounds(self, positions: Doubles, node: Node) -> Doubles:
        return self._routed.lower_bounds(positions, node.low, node.high)
